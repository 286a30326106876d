"""`diagnose`: what the geometry of the inputs means for training, before any training."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from scalefx import scalers
from scalefx.base.checks import Name, check_row_order
from scalefx.base.presenting import Presentable, Table
from scalefx.base.tables import Matrix, read_columns, read_matrix
from scalefx.diagnostics.advice import Advice, advise, column_flags
from scalefx.diagnostics.columns import measure_columns
from scalefx.diagnostics.first_layer import FirstStep, first_step
from scalefx.diagnostics.margin import largest_margin
from scalefx.diagnostics.report import report, summary
from scalefx.diagnostics.spectrum import spectrum
from scalefx.losses import Loss
from scalefx.models import Dense, ModelLike, Params
from scalefx.scalers.moments import find_moments
from scalefx.scalers.rows import make_rows
from scalefx.training.targets import SQUARED


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Presentable):
    """What `diagnose` found; print it for a report. Arrays have one value for each column."""

    rows: int
    incomplete_rows: int
    columns: tuple[Name, ...]
    mean: np.ndarray
    std: np.ndarray
    offset: np.ndarray  # |mean| / std
    kurtosis: np.ndarray
    flags: dict[str, np.ndarray]  # for each kind of problem, the columns that have it
    rank: int
    effective_condition_number: float  # leaves out the directions in which the rows never vary
    standardized_condition_number: float | None  # not computed for wide data
    max_stable_rate: float
    rate_is_exact: bool
    advice: Advice
    # With a model:
    gradient: np.ndarray | None
    saturated: float | None
    dead: float | None
    # With two classes:
    radius: float | None
    separable: bool | None
    margin: float | None

    @property
    def condition_number(self) -> float:
        """Of the second-moment matrix with the bias included; infinite unless of full rank."""
        return self.effective_condition_number if self.rank > len(self.columns) else math.inf

    @property
    def steps(self) -> float:
        """The steps in which least squares, at its best rate, cuts its error tenfold."""
        condition = self.effective_condition_number
        if not 1 < condition < math.inf:
            return max(condition, 1.0)
        return float(np.ceil(math.log(10) / math.log1p(2 / (condition - 1))))

    @property
    def mistake_bound(self) -> float | None:
        """`(radius / margin) ** 2`, the most corrections that a perceptron can make."""
        if self.radius is None or self.margin is None:
            return None
        return (self.radius / self.margin) * (self.radius / self.margin)

    @property
    def problems(self) -> dict[Name, tuple[str, ...]]:
        """What is wrong with each column, by name."""
        return {
            name: tuple(problem for problem, found in self.flags.items() if found[index])
            for index, name in enumerate(self.columns)
        }

    @property
    def scaler(self) -> scalers.Scaler:
        """The advised scaler, ready to fit."""
        return getattr(scalers, self.advice.scaler)()

    def __repr__(self) -> str:
        return report(self)

    def _summary(self) -> Table:
        return summary(self)


def _flat_rows(matrix: Matrix) -> Matrix:
    """Rows by columns on the host. Images are flattened."""
    values = np.asarray(matrix.values)
    if not values.ndim or not values.size:
        raise ValueError(f"x must have at least one row and one column, got shape {values.shape}.")
    if values.ndim > 2:
        return Matrix(np.asarray(matrix.dense()).reshape(len(values), -1))
    return dataclasses.replace(matrix, values=values.reshape(len(values), -1))


def _read_targets(y: Any, rows: int) -> np.ndarray:
    """Numbers as they are, and text as class numbers, with NaN for missing."""
    if not np.ndim(y) or len(y) != rows:
        raise ValueError(f"y must have one target for each of {rows:,} rows, got {np.shape(y)}.")
    if np.shape(y)[1:] not in ((), (1,)):
        return np.asarray(read_matrix(y).dense())
    (column,) = read_columns(y).values()
    if column.kind != "text":
        plain = column.data.dtype.kind in "biuf" and column.levels is None
        return column.data if plain and column.absent is None else column.values
    codes = column.categories()[1]
    return np.where(codes < 0, np.nan, codes) if column.missing.any() else codes


def _complete_rows(matrix: Matrix, y: np.ndarray | None) -> tuple[Matrix, np.ndarray | None]:
    complete = ~np.isnan(matrix.values).any(axis=1)
    if y is not None:
        complete &= ~np.isnan(y).reshape(len(y), -1).any(axis=1)
    if not complete.any():
        raise ValueError("Every row has a missing value in x or y. Fill x with impute() first.")
    kept = dataclasses.replace(matrix, values=matrix.values[complete])
    return kept, None if y is None else y[complete]


def _signs(y: np.ndarray | None) -> np.ndarray | None:
    """-1 and +1 for targets that take exactly two values."""
    if y is None or y.ndim > 1:
        return None
    first = y == y[0]
    others = y[~first]
    return np.where(first, 1.0, -1.0) if len(others) and (others == others[0]).all() else None


def diagnose(
    x: Any,
    y: Any = None,
    *,
    model: ModelLike | None = None,
    loss: Loss | None = None,
    params: Params = None,
    seed: int = 0,
) -> Diagnosis:
    """Says how well `x`, raw or scaled, suits gradient descent, and which scaler it calls for.

    `x` is an array or a table; rows with missing values are left out and counted. Targets `y` of
    two classes add the perceptron's margin. A `model` and a `loss` add figures at the weights
    `params`, or at those that `train` draws from `seed`.

    >>> import scalefx as sfx
    >>> found = sfx.diagnose({"age": [25, 35, 45, 55], "income": [30e3, 80e3, 50e3, 90e3]})
    >>> f"{found.condition_number:.2g}", f"{found.max_stable_rate:.2g}", found.advice.scaler
    ('6.2e+10', '2.2e-10', 'standard')
    """
    if (model is None) != (loss is None) or (model is None and params is not None):
        raise ValueError("Pass model= and loss= together; params= needs them both.")
    if model is not None and y is None:
        raise ValueError("A model's loss needs targets: pass y.")
    if any(isinstance(value, jax.core.Tracer) for value in (x, y)):
        raise ValueError("diagnose works on the host; call it outside jit and vmap.")
    check_row_order("y", y, x)
    given = read_matrix(x)
    matrix = _flat_rows(given)
    total = len(matrix.values)
    y = None if y is None else _read_targets(y, total)

    rows = make_rows(matrix, 0, None)
    extremes, moments = find_moments(rows)
    extremes.check(rows.layout)
    missing = moments.count.value < total
    if missing.any() or (y is not None and np.isnan(y).any()):
        matrix, y = _complete_rows(matrix, y)
        rows = make_rows(matrix, 0, None)
        extremes, moments = find_moments(rows)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        columns, data, correlation = measure_columns(rows, extremes, moments)
        eigenvalues = spectrum(data, correlation)
        signs = _signs(y)
        margin = None if signs is None else largest_margin(data, signs, eigenvalues.rank)
        radius = None if signs is None else data.radius()

    exact = model is None or (isinstance(model, Dense) and not model.hidden and loss in SQUARED)
    first, outputs = FirstStep(), 1 if y is None else y.size // len(y)
    if model is not None and loss is not None:
        inputs = (
            matrix if given.values.ndim <= 2 else matrix.values.reshape(-1, *given.values.shape[1:])
        )
        first = first_step(model, loss, params, seed, inputs, y, with_curvature=not exact)
    curvature = 2 * eigenvalues.top / outputs if first.curvature is None else first.curvature

    flags = column_flags(columns) | {
        "dependent": data.spread_out(eigenvalues.dependent, False),
        "missing values": missing,
    }
    return Diagnosis(
        rows=data.rows,
        incomplete_rows=total - data.rows,
        columns=rows.layout.labels,
        mean=columns.mean,
        std=columns.std,
        offset=columns.offset,
        kurtosis=columns.kurtosis,
        flags=flags,
        rank=eigenvalues.rank,
        effective_condition_number=eigenvalues.condition,
        standardized_condition_number=eigenvalues.standardized_condition,
        max_stable_rate=2 / curvature if curvature > 0 else math.inf,
        rate_is_exact=exact,
        advice=advise(
            columns, flags["heavy-tailed"], data.rows, eigenvalues.standardized_condition
        ),
        gradient=first.gradient,
        saturated=first.saturated,
        dead=first.dead,
        radius=radius,
        separable=None if margin is None else margin > 0,
        margin=margin or None,
    )
