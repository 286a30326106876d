"""Imports run one way through the layers, and importing the package does next to nothing."""

import ast
import subprocess
import sys
from pathlib import Path

import scalefx as sfx

PACKAGE = Path(sfx.__file__).parent
LAYERS = [
    {"base"},
    {"scalers", "models", "losses"},
    {"training"},
    {"diagnostics", "perceptron", "folding"},
    {"sweeps"},
    {"studies"},
    {"storage", "plot"},
    {"__init__", "__main__"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("scalefx"):
            names = [f"{node.module}.{alias.name}".split(".")[1] for alias in node.names]
            yield from (name if name in DEPTH else "__init__" for name in names)


def test_the_only_imports_from_a_later_layer_are_those_of_the_plot_methods():
    upward = set()
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        later = {name for name in imported_parts(path) if name != own and DEPTH[name] >= DEPTH[own]}
        upward |= {(path.relative_to(PACKAGE).as_posix(), name) for name in later}
    assert upward == {("sweeps/grid.py", "plot"), ("studies/study.py", "plot")}


def test_no_module_shares_a_name_with_a_public_function():
    assert {path.stem for path in PACKAGE.rglob("*.py")}.isdisjoint(sfx.__all__)


def test_importing_changes_no_setting_starts_no_backend_and_loads_nothing_heavy():
    program = """
import sys, jax, optax
before, loaded = dict(jax.config.values), set(sys.modules)
import scalefx
assert dict(jax.config.values) == before
heavy = {"matplotlib", "narwhals", "pandas", "psutil", "scipy", "tqdm"}
assert heavy.isdisjoint(name.partition(".")[0] for name in set(sys.modules) - loaded)
assert "jax.extend" not in set(sys.modules) - loaded
jax.config.update("jax_num_cpu_devices", 3)  # refused once a backend has started
assert len(jax.devices("cpu")) == 3
"""
    subprocess.run([sys.executable, "-c", program], check=True)
