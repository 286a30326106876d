"""Saving and loading results."""

import os
from typing import Any

from scalefx.base import archive


def save(path: str | os.PathLike[str], value: Any) -> None:
    """Writes stats, summaries, scalers, grids, studies or arrays, in any nesting, to one file.

    The write is atomic, and the file holds no code.

    >>> import tempfile, scalefx as sfx
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sfx.save(f"{folder}/stats.sfx", sfx.standard().fit([1.0, 3.0]))
    ...     float(sfx.load(f"{folder}/stats.sfx").center)
    2.0
    """
    archive.write(path, value)


def load(path: str | os.PathLike[str]) -> Any:
    """Reads what `save` wrote, exactly. A truncated, foreign or newer file is a ValueError."""
    return archive.read(path)
