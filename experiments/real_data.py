"""The default study on scikit-learn's real data sets, then Adam for ten times as long."""

import argparse

import optax
from sklearn import datasets

import scalefx as sfx
from experiments.common import print_device, print_table, save_figure

# Linnerud is left out: it has 20 rows.
DATA = {
    "iris": (datasets.load_iris, {}, "classification"),
    "wine": (datasets.load_wine, {}, "classification"),
    "breast_cancer": (datasets.load_breast_cancer, {}, "classification"),
    "digits": (datasets.load_digits, {}, "classification"),
    "diabetes": (datasets.load_diabetes, {"scaled": False}, "regression"),
}
LONGER = {
    "scalers": {"raw": sfx.identity(), "standard": sfx.standard()},
    "optimizers": {"adam": optax.adam},
    "steps": 10_000,
}


def loaded(name):
    """The arguments that give `compare` a data set."""
    load, options, task = DATA[name]
    return {"data": load(return_X_y=True, **options), "task": task}


def study_of(name, **options):
    return sfx.compare(**loaded(name), **options)


def cells(results):
    """Each scaler's ratio and verdict; for the reference, its test loss."""
    return {
        scaler: f"loss {result.test_loss:.3g}"
        if result.verdict == "reference"
        else f"{result.ratio:.2f} {result.verdict}"
        for scaler, result in results.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=DATA, help="run one data set")
    only = parser.parse_args().only
    print_device()
    tables = {"sgd": {}, "adam": {}, "adam, 10,000 steps": {}}
    for name in [only] if only else DATA:
        study = study_of(name)
        print(f"\n{name}\n\n{study}")
        save_figure(f"real_data_{name}", study.plot())
        for optimizer, results in study.results.items():
            tables[optimizer][name] = cells(results)
        tables["adam, 10,000 steps"][name] = cells(study_of(name, **LONGER).results["adam"])
    for title, rows in tables.items():
        print_table(f"Test loss over that of standard: {title}", rows)


if __name__ == "__main__":
    main()
