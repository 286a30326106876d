"""Age against income; codes against one-hot; and what fitting a scaler on all rows leaks."""

import numpy as np
import optax

import scalefx as sfx
from experiments.common import as_params, load, print_device, print_grid, print_table, save_figure
from scalefx import plot

EXAMPLE = load("age_income")
X, Y = np.array(EXAMPLE["x"], np.float32), np.array(EXAMPLE["y"])
START = as_params(EXAMPLE["init"])
SCALERS = {"raw": sfx.identity(), "standard": sfx.standard(ddof=1)}
MODEL, LOSS = sfx.mlp([8]), sfx.binary_cross_entropy
RATE, STEPS = 0.01, 300


def trained(z, y):
    return sfx.train(MODEL, LOSS, (z, y), optimizer=optax.sgd(RATE), steps=STEPS, params=START)


def score(run, z, y):
    logits = MODEL.apply(run.params, z)
    accuracy = np.mean((np.ravel(logits) > 0) == y)
    return {"loss": float(np.mean(LOSS(logits, y))), "accuracy": float(accuracy)}


def one_run(scaler):
    z = sfx.apply(SCALERS[scaler].fit(X), X)
    return score(trained(z, Y), z, Y)


def rate_sweep():
    rates = np.logspace(-12, 2, 29)
    return sfx.sweep(
        MODEL, LOSS, (X, Y), scalers=SCALERS, learning_rates=rates, steps=STEPS, params=START
    )


def encoding_sweep(model=MODEL, seeds=5):
    """Twelve unordered categories, each with its own chance of the outcome: 10% or 90%."""
    rng = np.random.default_rng(0)
    chances = rng.permutation([0.1, 0.9] * 6)
    codes = rng.integers(0, len(chances), (1200, 1))
    y = rng.random(len(codes)) < chances[codes[:, 0]]
    return sfx.sweep(
        model,
        LOSS,
        (codes[:600], y[:600]),
        valid=(codes[600:], y[600:]),
        scalers={
            "codes": sfx.identity(),
            "standardised codes": sfx.standard(),
            "one-hot": sfx.one_hot(),
        },
        learning_rates=np.logspace(-3, 2, 11),
        steps=STEPS,
        seeds=seeds,
    )


def leakage(splits=50, training_rows=240):
    """For each measure and split, the validation score with the scaler fitted each way."""
    scores = {"training rows": [], "all rows": []}
    for seed in range(splits):
        train, valid = np.split(np.random.default_rng(seed).permutation(len(X)), [training_rows])
        for seen, rows in (("training rows", X[train]), ("all rows", X)):
            z = sfx.apply(SCALERS["standard"].fit(rows), X)
            scores[seen].append(score(trained(z[train], Y[train]), z[valid], Y[valid]))
    return {
        measure: {seen: np.array([run[measure] for run in runs]) for seen, runs in scores.items()}
        for measure in ("loss", "accuracy")
    }


def leakage_table(training_rows):
    table = {}
    for measure, scores in leakage(training_rows=training_rows).items():
        change = scores["all rows"] - scores["training rows"]
        table[f"{measure}, {training_rows} training rows"] = {
            **{f"fit on {seen}": values.mean() for seen, values in scores.items()},
            "mean change": change.mean(),
            "its std over splits": change.std(ddof=1),
        }
    return table


def boundaries():
    table = dict(zip(EXAMPLE["columns"], X.T, strict=True))
    fitted = {name: scaler.fit(table) for name, scaler in SCALERS.items()}
    runs = {name: (stats, trained(sfx.apply(stats, table), Y)) for name, stats in fitted.items()}
    return plot.boundaries(MODEL, (table, Y), runs)


def main():
    print_device()
    print_table(f"MLP 2-8-1 at rate {RATE}", {name: one_run(name) for name in SCALERS}, ".3f")
    rates, encodings = rate_sweep(), encoding_sweep()
    print_grid("At every rate", rates)
    print_grid("Twelve unordered categories", encodings)
    print_table("Validation scores over 50 splits", leakage_table(240) | leakage_table(20), ".4f")
    save_figure("age_income", boundaries())
    save_figure("age_income_rates", rates.plot().figure)
    save_figure("age_income_encodings", plot.loss_by_rate(encodings).figure)


if __name__ == "__main__":
    main()
