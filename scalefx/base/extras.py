"""Imports what only an extra installs."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """The module, or an ImportError that gives the command to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module}, which is not installed. In your clone of scalefx, run: "
            f'pip install ".[{extra}]"',
            name=error.name,
        ) from error
