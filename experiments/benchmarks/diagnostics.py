"""`diagnose` beside the same figures from NumPy, SciPy and scikit-learn.

The peers do less: they check no values, find no rank and give no advice. On tiny data that fixed
work is most of the time.
"""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
from scipy.optimize import linprog, nnls
from sklearn.svm import LinearSVC

import scalefx as sfx
from experiments.benchmarks.harness import Case

FORMS = {"NumPy": np.asarray, "JAX": jnp.asarray, "pandas": pd.DataFrame, "polars": pl.DataFrame}


def by_gram(rows):
    """Fast, but blind to eigenvalues below 1e-16 of the top one."""
    gram = rows.T @ rows if len(rows) > rows.shape[1] else rows @ rows.T
    return np.linalg.eigvalsh(gram)


def by_svd(rows):
    return np.linalg.svdvals(rows)[::-1] ** 2


def by_hand(x, eigenvalues):
    """Column figures, and the condition number before and after standardising."""
    x = np.asarray(x).astype(np.float64)
    mean, low, high = x.mean(axis=0), x.min(axis=0), x.max(axis=0)
    z = x - mean
    std = np.sqrt(np.einsum("ij,ij->j", z, z) / len(x))
    z /= std
    standardized = eigenvalues(z) if len(x) > x.shape[1] else None
    z *= z
    kurtosis = np.einsum("ij,ij->j", z, z) / len(x)
    too_fine = 2.0**-24 * np.maximum(-low, high) > 0.01 * std
    values = eigenvalues(np.column_stack([x, np.ones(len(x))]))
    values = values[values > 1e-14 * values[-1]] if eigenvalues is by_gram else values
    flags = np.abs(mean) > 3 * std, kurtosis > 15, too_fine
    return {"condition": values[-1] / values[0], "flags": flags, "standardized": standardized}


def margin_by_nnls(signed):
    target = np.append(np.zeros(signed.shape[1]), 1)
    _, residual = nnls(np.vstack([signed.T, np.ones(len(signed))]), target)
    return residual / np.sqrt(1 - residual**2) if residual > 1e-9 else None


def margin_by_svm(signed):
    """Mirrors every other row, since scikit-learn wants two classes."""
    labels = np.resize([1.0, -1.0], len(signed))
    svm = LinearSVC(C=1e6, loss="hinge", fit_intercept=False, tol=1e-5, max_iter=100_000)
    return 1 / np.linalg.norm(svm.fit(signed * labels[:, None], labels).coef_)


def margin_by_linprog(signed):
    """Enough to show that there is none."""
    free = np.zeros(signed.shape[1])
    assert linprog(free, -signed, -np.ones(len(signed)), bounds=(None, None)).status == 2


def with_margin(x, y, solver):
    signed = np.column_stack([x, np.ones(len(x))]) * (2.0 * y - 1)[:, None]
    radius = np.sqrt(np.einsum("ij,ij->i", signed, signed).max())
    return by_hand(x, by_gram) | {"radius": radius, "margin": solver(signed)}


def same_figures(found, theirs):
    np.testing.assert_allclose(found.effective_condition_number, theirs["condition"], rtol=1e-3)
    np.testing.assert_allclose(found.margin or 0, theirs.get("margin") or 0, rtol=1e-3)


def geometry(label, x, methods):
    return Case(
        f"{x.shape[0]:,} x {x.shape[1]:,}, {label}",
        lambda: sfx.diagnose(x),
        {f"NumPy {method.__name__}": lambda m=method: by_hand(x, m) for method in methods},
        same_figures,
    )


def classes(label, x, y, solvers):
    return Case(
        f"{x.shape[0]:,} x {x.shape[1]:,}, {label}",
        lambda: sfx.diagnose(x, y),
        {solver.__name__: lambda s=solver: with_margin(x, y, s) for solver in solvers},
        same_figures,
    )


def uneven(rng, shape):
    """Mild enough that the Gram matrix, the fastest peer, still gets the answer."""
    x = rng.standard_normal(shape, np.float32) + 1
    return x * rng.uniform(1, 30, shape[1]).astype(np.float32)


def cases(rng):
    for shape in [(300, 5), (100_000, 100), (500, 5_000)]:
        x = uneven(rng, shape)
        for name, form in FORMS.items():
            yield geometry(name, form(x), [by_gram])
    drawn = [(int(10 ** rng.uniform(3, 5)), int(2 ** rng.uniform(1, 9))) for _ in range(3)]
    for shape in [(1_000_000, 100), (500, 50_000), (2_000, 10_000), (5_000, 2_000), *drawn]:
        yield geometry("float32", uneven(rng, shape), [by_gram])

    x = uneven(rng, (100_000, 40))
    yield geometry(
        "with one-hot columns", np.c_[x, np.eye(9)[rng.integers(0, 9, len(x))]], [by_gram]
    )
    yield geometry("far from zero", x + np.float32(1e5), [by_svd])

    for shape in [(300, 5), (10_000, 30), (100_000, 30), (500, 5_000)]:
        x = rng.standard_normal(shape)
        scores, wide = x.sum(axis=1), shape[0] < shape[1]
        solvers = [margin_by_nnls, margin_by_svm] if wide else [margin_by_nnls]
        yield classes("separable", x, scores > 0, solvers)
        if not wide:
            solvers = [margin_by_nnls, margin_by_linprog] if len(x) <= 10_000 else solvers
            yield classes("overlapping", x, scores + rng.normal(size=len(x)) > 0, solvers)
