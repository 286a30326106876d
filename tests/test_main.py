"""`python -m scalefx`, with and without the extras."""

import re
import subprocess
import sys

import pytest

from scalefx.__main__ import main

WITHOUT_EXTRAS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["matplotlib", "pandas", "xarray", "jinja2", "tabulate"]))
import scalefx as sfx
grids, sweep = [], sfx.sweep
sfx.sweep = lambda *args, **options: grids.append(sweep(*args, **options)) or grids[0]
runpy.run_module("scalefx", run_name="__main__")
assert "<table>" in grids[0]._repr_html_()
for method in ("plot", "to_frame", "to_xarray", "to_latex", "to_markdown"):
    try:
        getattr(grids[0], method)()
    except ImportError as error:
        print(error, file=sys.stderr)
"""


def test_it_needs_no_extras_and_what_does_says_how_to_install_them():
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.findall(r'pip install "\.\[(\w+)\]"', done.stderr) == ["plot", *["export"] * 4]
    assert max(map(len, done.stdout.splitlines())) <= 100
    best = dict(re.findall(r"best (\w+): .*accuracy ([\d.]+)", done.stdout))
    closing = [int(share) / 100 for share in re.findall(r"(\d+)%", done.stdout)]
    assert closing == pytest.approx([float(best["standard"]), float(best["raw"])], abs=0.006)
    assert closing[0] > closing[1] + 0.1


def test_plot_saves_the_figure(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["scalefx", "--plot", str(tmp_path / "grid.svg")])
    main()
    assert "Final validation loss" in (tmp_path / "grid.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("file", "message"),
    [("grid.txt", "must end in .png"), ("no/grid.png", "no folder"), ("grid.png", '".[plot]"')],
)
def test_a_figure_that_cannot_be_saved_is_refused_first(file, message, monkeypatch, capsys):
    if "plot" in message:
        monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setattr(sys, "argv", ["scalefx", "--plot", file])
    with pytest.raises(SystemExit):
        main()
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out
