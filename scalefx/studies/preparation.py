"""Turns a split's raw rows into a model's inputs, by what its training rows alone show."""

import dataclasses
import itertools
import math
from typing import Any

import numpy as np

from scalefx.base.pytree import record, static
from scalefx.base.tables import Matrix, as_array, is_table
from scalefx.scalers import Scaler, Stats, apply, impute, one_hot, standard
from scalefx.studies.dataset import Dataset, as_table
from scalefx.studies.splits import Split
from scalefx.training.inputs import as_features


@record("Preparation")
class Preparation(Stats):
    """Fills and scales the numbers, and puts unscaled indicators of the categories after them."""

    filling: Stats
    scaling: Stats
    encoding: Stats | None
    row_shape: tuple[int, ...] | None = static()
    columns: int = static()  # in the study's table, used or not

    @property
    def output_names(self) -> tuple[Any, ...]:
        return (*self.scaling.output_names, *(self.encoding.output_names if self.encoding else ()))

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, filter(None, (self.filling, self.scaling, self.encoding))))

    def apply_to(self, x: Any) -> np.ndarray:
        table = x if is_table(x) else as_table(self._as_rows(as_array(x)))[0]
        numbers = _shaped(self.filling.pass_on(table), self.row_shape)
        indicators = None if self.encoding is None else apply(self.encoding, table)
        return _joined(apply(self.scaling, numbers), indicators)

    def _as_rows(self, x: np.ndarray) -> np.ndarray:
        """An array's columns have no names to check, so its shape must do."""
        is_one_row = x.ndim == len(self.row_shape or [0]) and self.columns > 1
        rows = x[None] if is_one_row else x
        if math.prod(rows.shape[1:]) > self.columns or self.row_shape not in (None, rows.shape[1:]):
            raise ValueError(
                f"Expected rows of shape {self.row_shape or (self.columns,)}, as in the study; "
                f"got an array of shape {x.shape}."
            )
        return rows


class Prepared:
    """One split, its sides end to end. What every scaler shares is done once."""

    def __init__(self, dataset: Dataset, split: Split) -> None:
        stops = np.cumsum([0, *map(len, split.sides)])
        self.sides = [slice(*pair) for pair in itertools.pairwise(stops)]
        rows, self._trained = np.concatenate(split.sides), self.sides[0]

        numbers = _at(dataset.matrix, rows)
        # A column that training never saw teaches nothing.
        seen = np.flatnonzero(~np.isnan(numbers.values[self._trained]).all(axis=0))
        if len(seen) < len(dataset.numbers) and len(seen) and dataset.row_shape is None:
            names = list(dataset.numbers)
            numbers = numbers.take(seen.tolist(), tuple(names[index] for index in seen))
        self._filling = impute().fit(_at(numbers, self._trained))
        self._form = dataset.row_shape, len(dataset.readings)
        self._numbers = _shaped(self._filling.pass_on(numbers), dataset.row_shape)

        columns = {name: column.take(split.train) for name, column in dataset.categories.items()}
        columns = {name: column for name, column in columns.items() if not column.missing.all()}
        self._encoding = self._indicators = None
        if columns:
            self._encoding = one_hot(len(rows), missing="category").fit(columns)
            self._indicators = apply(self._encoding, dataset.categories)[rows]
        # How many of the whole table's indicators these training rows do not call for.
        self.unseen = dataset.indicators - (self._encoding.output_width if self._encoding else 0)

        self.y, self.target_stats = dataset.target.values[rows], None
        if dataset.target.classes is None:
            self.target_stats = standard().fit(self.y[self._trained])
            self.y = apply(self.target_stats, self.y)

    def under(self, name: str, scaler: Scaler) -> tuple[Preparation, np.ndarray]:
        """The preparation with this scaler, and every row as the model gets it."""
        try:
            scaling = scaler.fit(_at(self._numbers, self._trained))
            scaled = apply(scaling, self._numbers)
        except ValueError as error:
            raise ValueError(f"Scaler {name!r} cannot scale the numbers. {error}") from error
        scaled = as_features(f"The output of scaler {name!r}", scaled, scaling.output_names)
        preparation = Preparation(self._filling, scaling, self._encoding, *self._form)
        return preparation, _joined(scaled, self._indicators)


def _at(matrix: Matrix, rows: Any) -> Matrix:
    return dataclasses.replace(matrix, values=matrix.values[rows])


def _shaped(matrix: Matrix, row_shape: tuple[int, ...] | None) -> Matrix:
    return matrix if row_shape is None else Matrix(matrix.dense().reshape(-1, *row_shape))


def _joined(scaled: np.ndarray, indicators: np.ndarray | None) -> np.ndarray:
    return scaled if indicators is None else np.concatenate([scaled, indicators], axis=1)
