"""Scalers one after another."""

import functools
from collections.abc import Sequence
from typing import Any

from scalefx.base.arrays import Array
from scalefx.base.checks import Name, check_row_order
from scalefx.base.pytree import record
from scalefx.base.tables import Matrix
from scalefx.scalers import sources
from scalefx.scalers.contract import Scaler, check_scaler
from scalefx.scalers.stats import Stats


@record("Chained")
class Chained(Stats):
    """Stats for `chain`: its `parts`, in the order that they apply."""

    parts: tuple[Stats, ...]

    @property
    def output_names(self) -> tuple[Name, ...]:
        return self.parts[-1].output_names

    @property
    def output_width(self) -> int:
        return self.parts[-1].output_width

    def __repr__(self) -> str:
        return "\n\nthen ".join(map(repr, self.parts))

    def apply_to(self, x: Any) -> Array:
        return self.parts[-1].apply_to(_through(self.parts[:-1], x))

    def pass_on(self, x: Any) -> Matrix:
        return _through(self.parts, x)

    def invert_from(self, z: Any) -> Array:
        return functools.reduce(lambda z, part: part.invert_from(z), self.parts[::-1], z)


def _through(parts: Sequence[Stats], x: Any) -> Any:
    return functools.reduce(lambda x, part: part.pass_on(x), parts, x)


@record("Chain")
class Chain(Scaler):
    parts: tuple[Scaler, ...]

    def fit(self, x: Any, weights: Any = None) -> Chained:
        if sources.is_large_map(x):
            x, weights = sources.map_batches(x, weights)
        if not sources.is_batches(x):
            return self.fit_whole(x, weights)
        if not isinstance(x, Sequence):
            raise ValueError(
                f"{self!r} cannot be fitted in one pass: each part needs the output of the one "
                "before. Pass a list of batches, which can be read again, or one array."
            )
        if weights is not None:
            pairs = sources.weighted_batches(x, weights)
            x, weights = zip(*(sources.without_masked_rows(*pair) for pair in pairs), strict=True)
        fitted: list[Stats] = []
        for part in self.parts:
            batches = sources.LazyBatches(functools.partial(_through, tuple(fitted)), x)
            fitted.append(part.fit(batches, weights))
        return Chained(tuple(fitted), layout=fitted[0].layout)

    def fit_whole(self, x: Any, weights: Any) -> Chained:
        check_row_order("weights", weights, x)
        x, weights = sources.without_masked_rows(x, weights)
        fitted = [self.parts[0].fit(x, weights)]
        for part in self.parts[1:]:
            x = fitted[-1].pass_on(x)
            fitted.append(part.fit(x, weights))
        return Chained(tuple(fitted), layout=fitted[0].layout)


def chain(*parts: Scaler) -> Chain:
    """Applies scalers in turn, each fitted on the output of the one before.

    >>> import scalefx as sfx
    >>> stats = sfx.chain(sfx.impute(), sfx.minmax()).fit({"age": [20, None, 40]})
    >>> sfx.apply(stats, {"age": [None, 40]}).tolist()
    [[0.5], [1.0]]
    """
    if not parts:
        raise ValueError("chain needs at least one scaler, as in chain(impute(), standard()).")
    flat = (p.parts if isinstance(p, Chain) else [check_scaler("chain", p)] for p in parts)
    return Chain(tuple(part for group in flat for part in group))
