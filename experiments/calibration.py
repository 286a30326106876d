"""Are the verdicts calibrated? Many studies of two scalers whose true difference is known.

Each study draws a new table and makes one comparison, which leaves the correction for many
comparisons nothing to add.
"""

import argparse

import numpy as np
import optax
from matplotlib.figure import Figure
from scipy import stats

import scalefx as sfx
from experiments.common import print_device, print_table, save_figure

ROWS = 300


def shrinking(*scale):
    return sfx.chain(sfx.standard(), sfx.fixed(scale=scale))


# The reference, the other scaler, and the weights of the two columns in the target.
SCENARIOS = {
    # Initial weights are as likely negative as positive, so only luck differs.
    "equal: opposite signs": (sfx.standard(), shrinking(-1, -1), (1, 1)),
    # Equal in the population, but each table favours one, and all its splits share that table.
    "equal: each hides one of two like columns": (shrinking(1, 1e4), shrinking(1e4, 1), (1, 1)),
    "planted: hides a weak column": (sfx.standard(), shrinking(1, 1e4), (1, 0.5)),
    "planted: hides a stronger column": (sfx.standard(), shrinking(1, 1e4), (1, 0.75)),
}


def one_study(scenario, seed):
    reference, other, weights = SCENARIOS[scenario]
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((ROWS, 2))
    study = sfx.compare(
        x,
        x @ weights + rng.standard_normal(ROWS),
        scalers={"reference": reference, "other": other},
        optimizers={"sgd": optax.sgd},
        model=sfx.mlp([8]),
        steps=100,
        seed=1000 * seed,
        progress=False,
    )
    return study.results["sgd"]["other"]


def tally(results):
    """The verdicts, beside those of a paired t-test that takes the splits to be independent."""
    verdicts = [result.verdict for result in results]
    naive = [stats.ttest_1samp(np.log(result.ratios), 0).pvalue < 0.05 for result in results]
    return {
        "studies": len(results),
        "mean ratio": stats.gmean([result.ratio for result in results]),
        **{kind: verdicts.count(kind) for kind in ("better", "worse", "tie", "failed")},
        "found by a plain t-test": int(sum(naive)),
    }


def draw(outcomes):
    figure = Figure(figsize=(4 * len(outcomes), 3.5), layout="constrained")
    axes = figure.subplots(1, len(outcomes), squeeze=False)[0]
    for ax, (scenario, results) in zip(axes, outcomes.items(), strict=True):
        results = sorted(results, key=lambda result: result.ratio)
        colours = ["0.7" if result.verdict == "tie" else "#D55E00" for result in results]
        ax.vlines(range(len(results)), *zip(*(r.interval for r in results), strict=True), colours)
        ax.axhline(1, color="black", linewidth=0.8)
        ax.set(xlabel="study, by its ratio", ylabel="95% interval of the loss ratio")
        ax.set_title(scenario, fontsize="medium")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200, help="for each scenario")
    parser.add_argument("--only", default="", help="run the scenarios whose name has this text")
    arguments = parser.parse_args()
    if not any(arguments.only in scenario for scenario in SCENARIOS):
        parser.error(f"--only matches none of {list(SCENARIOS)}")
    print_device()
    outcomes = {
        scenario: [one_study(scenario, seed) for seed in range(arguments.studies)]
        for scenario in SCENARIOS
        if arguments.only in scenario
    }
    print_table("Verdicts", {name: tally(results) for name, results in outcomes.items()}, ".3f")
    save_figure("calibration", draw(outcomes))


if __name__ == "__main__":
    main()
