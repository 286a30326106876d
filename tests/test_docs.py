"""Every Python block of the README and the manual runs, and the API page is complete."""

import importlib
import re
import sys
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import scalefx as sfx

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def has_nnx():
    """Flax's NNX does not import under every release of JAX that scalefx supports."""
    try:
        importlib.import_module("flax.nnx")
    except (ImportError, AttributeError):
        return False
    return True


@by_page
def test_the_python_blocks_run(page, tmp_path, monkeypatch):
    module = types.ModuleType(f"docs_{page.stem}")  # dataclasses look their module up
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    text, left_out = page.read_text("utf-8"), 0
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.S | re.M):
        if "import nnx" in block[1] and not has_nnx():
            left_out += 1
            continue
        padding = "\n" * text.count("\n", 0, block.start(1))  # so tracebacks give the page's lines
        exec(compile(padding + block[1], str(page), "exec", dont_inherit=True), vars(module))
    plt.close("all")
    if left_out:
        pytest.skip(f"flax.nnx does not import here; every block but {left_out} ran")


@by_page
def test_links_and_images_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_lists_exactly_the_public_names():
    public = {
        name
        for name, value in vars(sfx).items()
        if not name.startswith("_") and not isinstance(value, types.ModuleType)
    }
    public |= {f"plot.{name}" for name in importlib.import_module("scalefx.plot").__all__}
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    assert set(re.findall(r"`([\w.]+)[^`]*`", " ".join(first_cells))) == public
