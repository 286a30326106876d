"""Figures and export, beside what a skilled user would write in matplotlib, pandas and xarray.

A figure's time runs from the grid to the bytes of a PNG, at the same size on both sides.
"""

import functools
import io

import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd
import xarray as xr
from matplotlib.colors import LogNorm

import scalefx as sfx
from experiments.benchmarks.harness import Case
from scalefx import plot

AXES = ("scaler", "learning_rate", "seed")


def made_up_grid(rng, scalers, rates, seeds):
    """Losses with a valley for each scaler: stalled at low rates, diverged at high ones."""
    rates, steps = np.logspace(-6, 1, rates), np.arange(0, 1001, 100)
    offsets = np.log10(rates)[:, None] - rng.uniform(-4, -1, (scalers, 1, 1))
    final = np.minimum(0.1 + 0.15 * offsets**2, 1.1) * rng.uniform(1, 1.1, (scalers, 1, seeds))
    final = np.where(offsets > 2, np.nan, final)
    curves = final[..., None] + (1.2 - final[..., None]) * np.exp(-steps / 100)
    curves[..., 0] = 1.2
    return sfx.Grid(
        scalers=tuple(f"scaler {index}" for index in range(scalers)),
        learning_rates=rates,
        seeds=np.arange(seeds),
        checkpoints=steps,
        stats={},
        status=np.select([np.isnan(final), final >= 1], ["diverged", "stalled"], "ok"),
        batch_size=None,
        device="cpu",
        train_loss=curves[..., -1].copy(),
        train_baseline=1.0,
        train_curves=curves,
    )


def png(figure):
    file = io.BytesIO()
    figure.savefig(file, format="png")
    plt.close(figure)
    return file.getvalue()


def heatmap(grid, figure):
    ax, loss = figure.subplots(), grid.mean_loss
    image = ax.imshow(loss, norm=LogNorm(vmax=grid.baseline_loss), aspect="auto")
    figure.colorbar(image, label="loss")
    for kind, marker in (("diverged", "x"), ("stalled", "_")):
        ax.plot(*np.nonzero((grid.status == kind).any(axis=2))[::-1], f"k{marker}", label=kind)
    ax.plot(loss.argmin(axis=1), range(len(loss)), "w*", label="best")
    if loss.shape[1] <= 17:
        for y, x in np.argwhere(np.isfinite(loss)):
            ax.text(x, y, f"{loss[y, x]:.3g}", ha="center", va="center", size=8, in_layout=False)
    shown = np.arange(loss.shape[1])[:: 1 + loss.shape[1] // 15]
    ax.set_xticks(shown, [f"{rate:.2g}" for rate in grid.learning_rates[shown]])
    ax.set_yticks(range(len(loss)), grid.scalers)
    ax.set(title="Final loss", xlabel="learning rate")
    figure.legend(loc="outside lower center", ncols=3)


def bands(grid, figure, x, runs, **labels):
    ax = figure.subplots()
    for name, losses in zip(grid.scalers, runs, strict=True):
        ax.plot(x, losses.mean(axis=1), "o-", label=name)
        ax.fill_between(x, losses.min(axis=1), losses.max(axis=1), alpha=0.2)
    ax.axhline(grid.baseline_loss, linestyle=":", label="constant predictor")
    ax.set(yscale="log", ylabel="loss", title="Loss", **labels)
    figure.legend(loc="outside right upper")


def loss_by_rate(grid, figure):
    bands(grid, figure, grid.learning_rates, grid.loss, xscale="log", xlabel="learning rate")


def best_curves(grid, figure):
    runs = grid.curves[np.arange(len(grid.scalers)), grid.mean_loss.argmin(axis=1)]
    bands(grid, figure, grid.checkpoints, runs.transpose(0, 2, 1), xlabel="step")


def curves(grid, figure):
    count = len(grid.learning_rates)
    shown = np.linspace(0, count - 1, min(count, 8)).astype(int)
    panels = figure.subplots(len(grid.scalers), len(shown), sharex=True, sharey=True)
    for (row, column), ax in np.ndenumerate(panels):
        ax.plot(grid.checkpoints, grid.curves[row, shown[column]].T)
        ax.axhline(grid.baseline_loss, linestyle=":")
    panels[0, 0].set_yscale("log")
    panels[0, 0].minorticks_off()
    for ax, name in zip(panels[:, 0], grid.scalers, strict=True):
        ax.set_ylabel(name)
    for ax, rate in zip(panels[0], grid.learning_rates[shown], strict=True):
        ax.set_title(f"{rate:.2g}")


def differences(study, figure):
    panels = figure.subplots(len(study.results), sharex=True)
    for ax, (optimizer, results) in zip(panels, study.results.items(), strict=True):
        for row, result in enumerate(results.values()):
            ax.plot(result.interval, [row, row], "k-", result.ratio, row, "ko")
            ax.plot(result.ratios, np.full(len(result.ratios), row + 0.2), ".")
            words = f"{result.ratio:.3g} {result.verdict}"
            ax.text(1.04, row, words, transform=ax.get_yaxis_transform())
        ax.axvline(1, linestyle=":")
        ax.set_yticks(range(len(results)), list(results))
        ax.set(title=optimizer, xscale="log")
    ax.set_xlabel("ratio of test losses")


def descent(data, figure):
    x, y = data
    for ax, z in zip(figure.subplots(1, 2), [x, (x - x.mean(0)) / x.std(0)], strict=True):
        hessian, best = 2 * z.T @ z / len(z), np.linalg.lstsq(z, y)[0]
        rate, path = 2 / np.trace(hessian), [np.zeros(2)]
        for _ in range(30):
            path.append(path[-1] - rate * hessian @ (path[-1] - best))
        mesh = np.stack(np.meshgrid(*[np.linspace(-4, 4, 100)] * 2), axis=-1)
        ax.contour(*(mesh + best).T, np.einsum("...i,ij,...j", mesh, hessian, mesh).T, 12)
        ax.plot(*np.transpose(path), "o-", label="path")
        ax.plot(*best, "*", label="minimum")
        ax.set(title="descent", xlabel="weight 1", ylabel="weight 2", aspect="equal")
    figure.legend(handles=ax.lines, loc="outside lower center", ncols=2)


def boundaries(model, data, trained, figure):
    x, y = data
    for ax, (name, (stats, run)) in zip(figure.subplots(1, 2), trained.items(), strict=True):
        z = sfx.apply(stats, x)
        mesh = np.stack(np.meshgrid(*np.linspace(z.min(0), z.max(0), 150).T))
        logits = np.reshape(model.apply(run.params, mesh.reshape(2, -1).T), (150, 150))
        ax.contourf(*mesh, logits, [-1e30, 0, 1e30], alpha=0.2)
        ax.contour(*mesh, logits, [0])
        for label in (0, 1):
            ax.plot(*z[y == label].T, ".", label=f"class {label}")
        ax.set(title=name, xlabel="feature 1", ylabel="feature 2")
    figure.legend(handles=ax.lines, loc="outside lower center", ncols=2)


def to_frame(grid):
    labels = [grid.scalers, grid.learning_rates, grid.seeds]
    columns = {"status": grid.status.ravel(), "train_loss": grid.train_loss.ravel()}
    return pd.DataFrame(columns, pd.MultiIndex.from_product(labels, names=AXES)).reset_index()


def to_xarray(grid):
    labels = [list(grid.scalers), grid.learning_rates, grid.seeds, grid.checkpoints]
    arrays = {
        "status": (AXES, grid.status),
        "train_loss": (AXES, grid.train_loss),
        "train_curves": ((*AXES, "step"), grid.train_curves),
        "train_baseline": grid.train_baseline,
    }
    return xr.Dataset(arrays, dict(zip((*AXES, "step"), labels, strict=True)))


def summary(grid):
    loss = grid.mean_loss
    columns = {
        "scaler": grid.scalers,
        "best rate": grid.learning_rates[loss.argmin(axis=1)],
        "loss": loss.min(axis=1),
        "rates that train": (grid.status == "ok").all(axis=2).sum(axis=1),
    }
    return pd.DataFrame(columns)


def to_html(grid):
    cells = pd.DataFrame(grid.mean_loss.T, grid.learning_rates, grid.scalers)
    return summary(grid).to_html(index=False) + cells.to_html()


def same_frame(ours, theirs):
    pd.testing.assert_frame_equal(ours.astype(theirs.dtypes), theirs)


def figure_case(peer, shape, arguments):
    """`arguments` is called on first use, so that a case that is left out trains nothing."""
    draw, arguments = getattr(plot, peer.__name__), functools.cache(arguments)

    def ours():
        return png(draw(*arguments()).figure)

    @functools.cache
    def size():
        figure = draw(*arguments()).figure
        plt.close(figure)
        return {"figsize": figure.get_size_inches(), "dpi": figure.dpi}

    def by_hand():
        figure = plt.figure(layout="constrained", **size())
        peer(*arguments(), figure)
        return png(figure)

    return Case(f"{peer.__name__}, {shape}", ours, {"matplotlib": by_hand})


def classifiers(x, y):
    model, trained = sfx.mlp([8]), {}
    for name, scaler in {"raw": sfx.identity(), "standard": sfx.standard()}.items():
        stats, options = scaler.fit(x), {"optimizer": optax.adam(0.03), "steps": 100}
        data = sfx.apply(stats, x), y
        trained[name] = stats, sfx.train(model, sfx.binary_cross_entropy, data, **options)
    return model, (x, y), trained


def export_cases(grid, shape):
    def latex():
        return summary(grid).to_latex(index=False, escape=True, caption="Best rates")

    def markdown():
        return summary(grid).to_markdown(index=False)

    frame, dataset = {"pandas": lambda: to_frame(grid)}, {"xarray": lambda: to_xarray(grid)}
    yield Case(f"to_frame, {shape}", grid.to_frame, frame, same_frame)
    yield Case(f"to_xarray, {shape}", grid.to_xarray, dataset, xr.testing.assert_equal)
    yield Case(f"to_latex, {shape}", grid.to_latex, {"pandas": latex})
    yield Case(f"to_markdown, {shape}", grid.to_markdown, {"pandas": markdown})
    yield Case(f"notebook table, {shape}", grid._repr_html_, {"pandas": lambda: to_html(grid)})


def cases(rng):
    plt.switch_backend("agg")
    drawn = int(rng.integers(3, 9)), int(rng.integers(6, 18)), int(rng.integers(2, 8))
    for shape in [(2, 5, 3), drawn, (12, 60, 5)]:
        grid = made_up_grid(rng, *shape)
        for peer in (heatmap, loss_by_rate, best_curves, curves):
            yield figure_case(peer, " x ".join(map(str, shape)), lambda grid=grid: [grid])
    x = rng.normal(size=(rng.integers(200, 2000), 2)) * [1, 8]
    y = x @ [2, 0.3] + rng.normal(size=len(x))
    yield figure_case(descent, f"{len(x):,} rows", lambda: [(x, y)])
    yield figure_case(boundaries, f"{len(x):,} rows", lambda: classifiers(x, y > 0))
    yield figure_case(differences, "7 scalers", lambda: [sfx.compare(x, y, steps=20)])
    for shape in [drawn, (10, 100, 100)]:
        yield from export_cases(made_up_grid(rng, *shape), " x ".join(map(str, shape)))
