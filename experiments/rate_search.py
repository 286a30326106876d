"""Does the automatic search find what an exhaustive one does, and in how many runs?"""

import argparse

import numpy as np
from matplotlib.figure import Figure

import scalefx as sfx
from experiments.common import print_device, print_table, save_figure
from experiments.real_data import DATA, loaded

EXHAUSTIVE = np.logspace(-12, 1, 27)


def searches(data, **options):
    """For each scaler, optimiser and split that trains: the search's runs and relative losses.

    A chaotic run ends elsewhere in another sweep, so the second loss is what the exhaustive sweep
    itself reached at the rates that the search tried.
    """
    found, everything = (
        sfx.compare(data, learning_rates=rates, **options).grids[1000]
        for rates in ("auto", EXHAUSTIVE)
    )
    outcomes = []
    for optimizer in found:
        for some, every in zip(found[optimizer], everything[optimizer], strict=True):
            for name, status, losses in zip(
                some.scalers, some.status, every.mean_loss, strict=True
            ):
                best, noise = every.best(name), 1e-7 * every.baseline_loss
                if best.trained and best.loss < 0.98 * every.baseline_loss:
                    tried = some.learning_rates[status[:, 0] != "unrun"]
                    shared = np.isclose(EXHAUSTIVE[:, None] / tried, 1).any(axis=1)
                    reached = np.array([some.best(name).loss, np.nanmin(losses[shared])])
                    outcomes.append((len(tried), *(reached + noise) / (best.loss + noise)))
    return np.array(outcomes).T


def summary(runs, relative, on_same_runs):
    return {
        "searches": len(runs),
        "within 2%": int((relative <= 1.02).sum()),
        "on the same runs": int((on_same_runs <= 1.02).sum()),
        f"mean runs, of {len(EXHAUSTIVE)}": runs.mean(),
        "most runs": int(runs.max()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=DATA, help="run one data set")
    only = parser.parse_args().only
    print_device()
    outcomes = {name: searches(**loaded(name), splits=2) for name in ([only] if only else DATA)}
    rows = {name: summary(*outcome) for name, outcome in outcomes.items()}
    print_table("Automatic against exhaustive search, on validation loss", rows, ".1f")
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    ax = figure.subplots()
    runs = [runs for runs, *_ in outcomes.values()]
    ax.hist(runs, np.arange(0.5, 30), stacked=True, label=list(outcomes))
    ax.axvline(len(EXHAUSTIVE), color="black", linestyle="--", label="exhaustive")
    ax.set(xlabel="runs in a search", ylabel="searches")
    ax.legend()
    save_figure("rate_search", figure)


if __name__ == "__main__":
    main()
