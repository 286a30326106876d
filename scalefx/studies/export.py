"""A study's runs for pandas and xarray."""

from typing import TYPE_CHECKING, Any

import numpy as np

from scalefx.base.extras import require
from scalefx.studies.results import metrics_of
from scalefx.studies.splits import SIDES

if TYPE_CHECKING:
    from scalefx.studies.study import Study

_AXES = ["steps", "optimizer", "scaler", "split", "learning_rate"]


def to_frame(study: "Study") -> Any:
    pandas = require("pandas", "export")
    parts = [
        pandas.DataFrame(_runs(study, steps, optimizer, split))
        for steps, by_optimizer in study.grids.items()
        for optimizer in by_optimizer
        for split in range(len(study.splits))
    ]
    return pandas.concat(parts, ignore_index=True)


def to_xarray(study: "Study") -> Any:
    require("xarray", "export")
    settings, keys = study.settings, _AXES[:3]
    runs = to_frame(study).drop(columns="seed").set_index(_AXES).to_xarray()
    runs = runs.sel(optimizer=list(settings.optimizers), scaler=list(settings.scalers))
    runs = runs.sortby("learning_rate").assign_coords(seed=("split", list(study.seeds)))
    runs = runs.assign(status=runs.status.fillna("unrun").astype(str), chosen=runs.chosen == 1)
    results = [
        [list(by_scaler.values()) for by_scaler in by_optimizer.values()]
        for by_optimizer in study.budgets.values()
    ]
    fields = {
        "verdict": lambda result: result.verdict,
        "ratio": lambda result: result.ratio,
        "ratio_low": lambda result: result.interval[0],
        "ratio_high": lambda result: result.interval[1],
    }
    for name, field in fields.items():
        runs[name] = keys, np.vectorize(field)(results)
    return runs.assign_attrs(
        reference=study.reference, baseline_loss=study.baseline_loss, device=study.device
    )


def _runs(study: "Study", steps: int, optimizer: str, split: int) -> dict[str, Any]:
    """The columns of the runs in one grid."""
    grid = study.grids[steps][optimizer][split]
    cells = scalers, rates = np.nonzero(grid.status[..., 0] != "unrun")
    chosen = [result.learning_rates[split] for result in study.budgets[steps][optimizer].values()]
    unit = None if study.target_scales is None else study.target_scales[split]
    return {
        "steps": steps,
        "optimizer": optimizer,
        "scaler": np.array(grid.scalers)[scalers],
        "split": split,
        "learning_rate": grid.learning_rates[rates],
        "seed": study.seeds[split],
        "status": grid.status[..., 0][cells],
        "chosen": grid.learning_rates[rates] == np.array(chosen)[scalers],
        **{f"{side}_loss": getattr(grid, f"{side}_loss")[..., 0][cells] for side in SIDES},
        **{f"{side}_{study.metric}": metrics_of(grid, side, unit)[cells] for side in SIDES},
    }
