"""The four figures of a grid: what they draw, and that it can be read."""

import io
import math

import matplotlib.pyplot as plt
import numpy as np
import pytest

from scalefx import plot

pytestmark = pytest.mark.filterwarnings("error")

INF, NAN = math.inf, math.nan
FIGURES = [plot.heatmap, plot.loss_by_rate, plot.best_curves, plot.curves]
MIXED = [  # at the rates 1, 0.01 and 0.1
    [[INF, INF], [1e30, 3e30], [0.2, 0.4]],
    [[0.5, INF], [0.1, 0.1], [NAN, NAN]],
]


def marks(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return np.round(line.get_xydata()).tolist()


@pytest.mark.parametrize("draw", FIGURES)
@pytest.mark.parametrize(("scalers", "rates"), [(2, 5), (12, 60), (3, 17)])
def test_every_name_is_there_and_nothing_overlaps(draw, scalers, rates, names, grid_of, legible):
    losses = np.random.default_rng(0).lognormal(-0.5, 1, (scalers, rates, 2))
    losses[:, -1], losses[0, 0], losses[1, 0, 0] = INF, NAN, INF
    figure = draw(grid_of(losses, names=names[:scalers], stable_rates=np.full(scalers, 0.5))).figure
    texts = "".join(legible(figure)).replace(" ", "")
    assert all("".join(name.split()) in texts for name in names[:scalers])


@pytest.mark.parametrize("draw", FIGURES)
@pytest.mark.parametrize(
    ("losses", "baseline"),
    [
        ([[[INF], [INF]]], 1),
        ([[[5.0], [1e38]]], 1),
        ([[[0.5]]], 1),
        ([[[0.0], [1e-30], [0.5]]], 1),
        ([[[0.0], [0.1]]], 0),
        ([[[-3.0], [0.5], [INF]]], 1),
    ],
    ids=["all diverged", "all stalled", "one cell", "exact fit", "constant target", "negative"],
)
def test_degenerate_grids_are_drawn(draw, losses, baseline, grid_of, legible):
    texts = legible(draw(grid_of(losses, names=["mine"], baseline=baseline)).figure)
    assert any(text.startswith("mine") for text in texts)


@pytest.mark.parametrize("draw", FIGURES)
def test_it_draws_on_the_given_axes_and_changes_no_setting(draw, grid_of, legible):
    figure, (ax, other) = plt.subplots(2, figsize=(7, 6), layout="constrained")
    settings = dict(plt.rcParams)
    assert draw(grid_of(MIXED), ax=ax) is ax
    assert "learning rate" in legible(figure) or ax.get_xlabel() == "step"
    assert not other.has_data()
    assert figure.get_size_inches().tolist() == [7, 6] and len(plt.get_fignums()) == 1
    assert dict(plt.rcParams) == settings


def test_names_are_not_markup_or_mathematics_in_any_format(names, grid_of):
    figure = grid_of(np.full((12, 2, 1), 0.5), names=names).plot().figure
    files = {kind: io.BytesIO() for kind in ("png", "pdf", "svg")}
    with plt.rc_context({"svg.fonttype": "none"}):
        for kind, file in files.items():
            figure.savefig(file, format=kind)
    assert files["png"].getvalue()[1:4] == b"PNG" and files["pdf"].getvalue()[1:4] == b"PDF"
    svg = files["svg"].getvalue().decode()
    assert ">$x_1$</text>" in svg and ">&lt;script&gt;</text>" in svg and "<script" not in svg


def test_letters_come_from_any_font_that_has_them(grid_of, legible):
    # matplotlib ships this letter in STIX but not in its default font, and a missing glyph warns.
    assert "\u210a" in legible(grid_of([[[0.5]]], names=["\u210a"]).plot().figure)


def test_the_heatmap_marks_each_kind_of_cell_in_order_of_rate(grid_of):
    ax = grid_of(MIXED, [1, 0.01, 0.1], stable_rates=np.array([0.5, 7])).plot()
    assert [text.get_text() for text in ax.get_xticklabels()] == ["0.01", "0.1", "1"]
    assert marks(ax, "best rate") == [[1, 0], [0, 1]]
    assert marks(ax, "diverged") == [[2, 0]]
    assert marks(ax, "some seeds diverged") == [[2, 1]]
    assert marks(ax, "not run") == [[1, 1]]
    drawn = {collection.get_label(): collection for collection in ax.collections}
    (stalled,) = drawn["stalled"].get_paths()
    assert stalled.get_extents().bounds == (-0.5, -0.5, 1, 1) and drawn["stalled"].get_hatch()
    (edge,) = drawn["predicted stability edge"].get_segments()
    assert edge.tolist() == [[1.5, -0.5], [1.5, 0.5]]
    assert sorted(text.get_text() for text in ax.texts) == ["0.100", "0.300", "2e30"]


@pytest.mark.parametrize(("extreme", "low"), [(1e30, 0.1), (1e-30, 1e-6)])
def test_one_extreme_run_does_not_flatten_the_scale(extreme, low, grid_of):
    grid = grid_of([[[0.1], [0.5], [extreme]]])
    norm = grid.plot().collections[0].norm
    assert (norm.vmin, norm.vmax) == (low, 1)
    bottom, top = plot.loss_by_rate(grid).get_ylim()
    assert low / 10 < bottom < low and 1 < top < 10


def test_it_says_when_nothing_trained(grid_of, legible):
    grid = grid_of([[[1e6], [INF]], [[2.0], [INF]], [[2.0], [INF]]])
    assert any("nothing trained" in text for text in legible(grid.plot().figure))
    assert "a (nothing trained; off the scale, at 1e6)" in legible(plot.loss_by_rate(grid).figure)


def test_lines_are_means_in_bands_that_span_the_seeds(grid_of):
    grid = grid_of([[[0.5, 0.9], [0.2, 0.4]]], [1, 0.1])
    ax = plot.loss_by_rate(grid)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.1, 0.3], [1, 0.7]])
    band = {tuple(point) for point in ax.collections[0].get_paths()[0].vertices}
    assert band == {(0.1, 0.2), (0.1, 0.4), (1, 0.5), (1, 0.9)}
    assert list(ax.lines[-1].get_ydata()) == [1, 1]
    np.testing.assert_allclose(plot.best_curves(grid).lines[0].get_xydata(), [[0, 1.2], [10, 0.3]])


def test_small_multiples_agree_with_their_ticks(grid_of):
    ax = plot.curves(grid_of([[[0.5], [0.1]], [[0.1], [0.5]]], [1, 0.1]))
    ticks = [text for text in ax.get_yticklabels(minor=True) if text.get_text() == "0.1"]
    ends = [[line[-1] for line in row.get_segments()] for row in ax.collections[:2]]
    np.testing.assert_allclose(ends[0][0], [0.9, ticks[0].get_position()[1]])
    np.testing.assert_allclose(ends[1][1], [1.9, ticks[1].get_position()[1]])


def test_small_multiples_choose_among_many_rates(grid_of):
    losses = np.full((1, 61, 1), 0.5)
    losses[0, 37] = 0.1

    def shown(**options):
        ax = plot.curves(grid_of(losses), **options)
        return [text.get_text().split()[1] for text in ax.get_xticklabels(minor=True)]

    assert len(rates := shown()) == 8 and {"1e-6", "0.005", "1"} <= set(rates)
    assert shown(learning_rates=[0.99, 0.0101]) == ["0.01", "1"]
    with pytest.raises(ValueError, match="positive rates"):
        shown(learning_rates=[])


def test_curves_come_from_the_rows_asked_for(grid_of):
    valid = {"valid_loss": np.array([[[0.8]]]), "valid_curves": np.array([[[[0.9, 0.8]]]])}
    both = grid_of([[[0.5]]], valid_baseline=2.0, **valid)
    assert plot.best_curves(both).lines[0].get_ydata()[-1] == 0.8
    assert plot.best_curves(both, rows="training").lines[0].get_ydata()[-1] == 0.5
    with pytest.raises(ValueError, match="valid="):
        plot.curves(grid_of([[[0.5]]]), rows="validation")
