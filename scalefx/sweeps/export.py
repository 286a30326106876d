"""A grid's runs as a pandas table or an xarray dataset."""

from typing import TYPE_CHECKING, Any

import numpy as np

from scalefx.base.extras import require

if TYPE_CHECKING:
    from scalefx.sweeps.grid import Grid

_SPLITS = ("train", "valid", "test")
_STATUSES = ("ok", "stalled", "diverged", "unrun")
_RUN = ("scaler", "learning_rate", "seed")


def as_frame(grid: "Grid") -> Any:
    pandas = require("pandas", "export")
    scalers, rates, seeds = grid.status.shape
    status = grid.status.ravel()
    codes = np.zeros(len(status), np.int8)
    for code, kind in enumerate(_STATUSES[1:], 1):
        codes[status == kind] = code
    from_codes = pandas.Categorical.from_codes
    columns = {
        "scaler": from_codes(np.repeat(np.arange(scalers), rates * seeds), list(grid.scalers)),
        "learning_rate": np.tile(np.repeat(grid.learning_rates, seeds), scalers),
        "seed": np.tile(grid.seeds, scalers * rates),
        "status": from_codes(codes, list(_STATUSES)),
        **{name: values.flatten() for name, values in _scores(grid).items()},
    }
    return pandas.DataFrame(columns, copy=False)


def as_dataset(grid: "Grid") -> Any:
    by_run = {"status": grid.status, **_scores(grid)}
    groups = {
        _RUN: by_run,
        (*_RUN, "step"): _measured(grid, "train_curves", "valid_curves"),
        ("scaler",): _measured(grid, "stable_rates"),
        (): _measured(grid, *(f"{split}_baseline" for split in _SPLITS)),
    }
    xarray, index = require("xarray", "export"), require("pandas", "export").Index
    labels = (list(grid.scalers), *map(index, (grid.learning_rates, grid.seeds, grid.checkpoints)))
    return xarray.Dataset(
        {
            name: (axes, _read_only(values))
            for axes, group in groups.items()
            for name, values in group.items()
        },
        coords=dict(zip((*_RUN, "step"), labels, strict=True)),
        attrs=_measured(grid, "device", "batch_size"),
    )


def _read_only(values: Any) -> np.ndarray:
    """A view, so that the dataset shares the grid's memory and cannot change it."""
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view


def _scores(grid: "Grid") -> dict[str, np.ndarray]:
    measures = ("loss", "accuracy", "rmse")
    return _measured(grid, *(f"{split}_{measure}" for split in _SPLITS for measure in measures))


def _measured(grid: "Grid", *fields: str) -> dict[str, Any]:
    return {name: value for name in fields if (value := getattr(grid, name)) is not None}
