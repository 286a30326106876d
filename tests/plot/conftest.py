import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

import scalefx as sfx

NAMES = [
    "<script>",
    "$x_1$",
    "50%",
    "a|b",
    "écart-type",
    "Стандарт",
    "_hidden",
    "\\bad{$",
    "two\nlines",
    "robust, then squashed, then whitened on the training rows, first try",
    "robust, then squashed, then whitened on the training rows, second try",
    "n" * 40,
]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def names():
    return NAMES


@pytest.fixture
def grid_of():
    """A grid from losses by scaler, rate and seed. NaN is unrun, and infinity diverged."""

    def build(losses, rates=None, names=None, baseline=1.0, **fields):
        losses = np.array(losses, float)
        kinds = [np.isnan(losses), np.isinf(losses), losses >= baseline]
        status = np.select(kinds, ["unrun", "diverged", "stalled"], "ok")
        start = np.where(np.isnan(losses), np.nan, baseline + 0.2)
        losses = np.where(np.isinf(losses), np.nan, losses)
        return sfx.Grid(
            scalers=tuple(names or "abcdefghijkl"[: len(losses)]),
            learning_rates=np.array(rates or np.logspace(-6, 0, losses.shape[1])),
            seeds=np.arange(losses.shape[2]),
            checkpoints=np.array([0, 10]),
            stats={},
            status=status,
            batch_size=None,
            device="cpu",
            train_loss=losses,
            train_baseline=baseline,
            train_curves=np.stack([start, losses], axis=-1),
            **fields,
        )

    return build


@pytest.fixture
def legible(monkeypatch):
    """Draws a figure, checks that no text is cut off or on other text, and returns the texts."""

    def check(figure):
        boxes, draw = {}, Text.draw

        def record(text, renderer):
            draw(text, renderer)
            if text.get_visible() and text.get_text():
                boxes[text] = text.get_window_extent(renderer).padded(-1)

        with monkeypatch.context() as patch:
            patch.setattr(Text, "draw", record)
            figure.canvas.draw()
        for text, box in boxes.items():
            assert figure.bbox.count_contains(box.corners()) == 4, text
            assert box.count_overlaps(list(boxes.values())) == 1, text
        return [" ".join(text.get_text().split()) for text in boxes]

    return check
