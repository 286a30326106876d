"""Decides whether text is numbers, categories, or numbers spoilt by stray text."""

import re
from collections.abc import Sequence

import numpy as np

_WHOLE = re.compile(r"[+-]?[0-9]+")
_NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?|nan)", re.I)
# Digits with a currency sign, a percent sign, brackets, or a locale's separators and minus.
_DECORATED = re.compile(r"[-+\u2212($€£¥₹\s]*[.,]?\d[\d.,'_\s]*[$€£¥₹%)\s]*")


def parse_number(text: str) -> int | float | None:
    """The number that trimmed text spells, if it spells one. Whole numbers stay exact."""
    if _WHOLE.fullmatch(text) and len(text) <= 20:
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) else None


def is_mostly_numbers(levels: Sequence[str], counts: np.ndarray) -> bool:
    """Whether half of the distinct values, or most of the cells, look like numbers."""
    numeric = np.array(
        [
            text.lower() != "nan" and bool(_NUMBER.fullmatch(text) or _DECORATED.fullmatch(text))
            for text in levels
        ]
    )
    return bool(numeric.mean() >= 0.5 or counts[numeric].sum() > counts.sum() / 2)
