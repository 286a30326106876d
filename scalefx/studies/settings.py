"""A study's settings, which are saved, and its code, which is not."""

import dataclasses
import functools
import importlib.metadata
import platform
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import optax

from scalefx.base.checks import listing
from scalefx.base.pytree import record
from scalefx.losses import Loss, binary_cross_entropy, cross_entropy, squared_error
from scalefx.models import Dense, ModelLike, mlp
from scalefx.scalers import Scaler, center, identity, minmax, quantile, robust, standard, whiten
from scalefx.studies.dataset import Roles
from scalefx.sweeps.arguments import checked_optimizer
from scalefx.sweeps.request import Optimizer
from scalefx.training import inputs
from scalefx.training.survey import survey
from scalefx.training.targets import SIGNED, SOFTMAX

SCALERS = {
    "raw": identity(),
    "center": center(),
    "standard": standard(),
    "minmax": minmax(),
    "robust": robust(),
    "quantile": quantile("normal"),
    "whiten": whiten(),
}
OPTIMIZERS: dict[str, Optimizer] = {"sgd": optax.sgd, "adam": optax.adam}
_HIDDEN = (32,)


@record("StudySettings", eq=False)
class Settings:
    """What `compare` was asked. The model, loss and optimisers are described, not stored."""

    roles: Roles
    scalers: dict[str, Scaler]
    reference: str
    model: str
    loss: str
    optimizers: tuple[str, ...]
    custom: tuple[str, ...]  # which of "model", "loss" and "optimizers" the user supplied
    steps: tuple[int, ...]
    batch_size: int | None
    learning_rates: np.ndarray | None  # None for the automatic search
    splitting: str  # "random", "stratified", "ordered" or "given"
    grouped: bool
    seed: int


@dataclasses.dataclass(frozen=True)
class Code:
    """The functions that a study trains with. None stands for the default."""

    model: ModelLike | None
    loss: Loss | None
    optimizers: Mapping[str, Optimizer] | None

    @property
    def custom(self) -> tuple[str, ...]:
        return tuple(name for name, value in vars(self).items() if value is not None)

    def learner(self, classes: int, x: np.ndarray) -> tuple[ModelLike, Loss]:
        """The model and the loss, for so many classes (0 for numbers) and rows like `x`."""
        model = mlp(_HIDDEN) if self.model is None else self.model
        needs_all = classes > 2 or (classes == 2 and self.loss in SOFTMAX)
        if isinstance(model, Dense) and model.outputs == 1 and needs_all:
            model = dataclasses.replace(model, outputs=classes)
        if self.loss is not None:
            return model, _on_zero_and_one(self.loss) if self.loss in SIGNED else self.loss
        if not classes:
            return model, squared_error
        is_one_logit = classes == 2 and survey(model, x, None, None).outputs in ((), (1,))
        return model, binary_cross_entropy if is_one_logit else cross_entropy


@functools.cache
def _on_zero_and_one(loss: Loss) -> Loss:
    """A loss of labels -1 and +1, for classes that a study numbers 0 and 1."""
    return functools.wraps(loss)(lambda outputs, labels: loss(outputs, 2 * labels - 1))


def checked_optimizers(optimizers: Any) -> dict[str, Optimizer]:
    if not (isinstance(optimizers, Mapping) and set(map(type, optimizers)) == {str}):
        raise ValueError(
            f"optimizers must be a dict of at least one name and optimiser, got {optimizers!r}; "
            'for example {"adam": optax.adam}.'
        )
    return {name: checked_optimizer(optimizer) for name, optimizer in optimizers.items()}


def checked_budgets(steps: Any) -> tuple[int, ...]:
    budgets = np.asarray(steps, object).ravel().tolist() or [steps]
    return tuple(sorted({inputs.whole_number("steps", s, 1, inputs.MAX_STEPS) for s in budgets}))


def checked_reference(reference: str | None, scalers: Mapping[str, Scaler]) -> str:
    """By default "standard"; failing that, the first `standard()`, or else the first scaler."""
    if reference is None:
        return min(scalers, key=lambda name: (name != "standard", scalers[name] != standard()))
    if reference not in scalers:
        raise ValueError(f"reference must be one of {listing(scalers, 12)}, got {reference!r}.")
    return reference


def describe(code: Any) -> str:
    """A model or a loss in a few words."""
    if not isinstance(code, Dense):
        return getattr(code, "__name__", type(code).__name__)
    if not code.hidden:
        return "linear model"
    activation = "" if code.activation is jax.nn.relu else f" ({describe(code.activation)})"
    return f"MLP of {'-'.join(map(str, code.hidden))}{activation}"


def versions() -> dict[str, str]:
    """The versions of all that could change a result."""
    found = {"python": platform.python_version()}
    for package in ("scalefx", "jax", "jaxlib", "optax", "numpy", "scipy"):
        try:
            found[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            found[package] = "not installed"  # run from a checkout
    return found
