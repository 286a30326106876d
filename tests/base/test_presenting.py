"""Users' text comes back unchanged from each format, as read by that format's own parser."""

import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import scalefx as sfx
from scalefx.base.presenting import Presentable, Table

NAMES = ["[x]", "*y*", "<script>", "$x_1$", "50%", "a|b", "\\bad{", "a&b#c", "x--y", "é", "1e-3"]
texts = st.text("ab1 <>&;|\\`*_[]()!$~%#{}\"'-é标", min_size=1).map(lambda t: " ".join(t.split()))


class Named(Presentable):
    def __init__(self, *names):
        self.names = names

    def _summary(self):
        rows = [[name, "1.00"] for name in self.names]
        return Table(
            f"Of {self.names[0]}.", [self.names[0], "loss"], rows, [f"On {self.names[0]}."]
        )


def words_in(markup):
    tree = ElementTree.fromstring(f"<body>{markup}</body>")
    return ["".join(node.itertext()) for node in tree.iter() if node.tag in ("p", "th", "td")]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(texts.filter(bool))
@example("<script>alert(1)</script>")
@example("a\\|b &amp; **c** [d](e)")
def test_html_and_markdown_keep_text(name):
    expected = [f"Of {name}.", name, "loss", name, "1.00", f"On {name}."]
    assert words_in(Named(name)._repr_html_()) == expected
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    assert words_in(markdown.render(Named(name).to_markdown())) == expected


def test_dollars_are_not_mathematics_and_breaks_do_not_split_a_row():
    named = Named("$x$\ny")
    assert "| \\$x\\$ y " in named.to_markdown() and "\\$x\\$ y & 1.00" in named.to_latex()
    assert "mathjax_ignore" in named._repr_html_()


def test_latex_is_escaped_and_wraps_long_names():
    latex = Named(*NAMES).to_latex()
    assert "{tabular}{lr}" in latex and "{tabular}{p{" in Named("a long name " * 5).to_latex()
    for row in (r"{[}x{]}", r"\$x\_1\$", r"50\%", r"a\textbar{}b", r"\textbackslash{}bad\{"):
        assert f"\n{row} & 1.00 \\\\\n" in latex


@pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="needs TeX")
def test_latex_compiles_to_the_same_names(tmp_path):
    (tmp_path / "t.tex").write_text(
        "\\documentclass{article}\\usepackage{booktabs}\\begin{document}\n"
        f"{Named(*NAMES).to_latex()}\\end{{document}}",
        "utf-8",
    )
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "t.tex"], cwd=tmp_path, check=True)
    text = subprocess.check_output(["pdftotext", "t.pdf", "-"], cwd=tmp_path, encoding="utf-8")
    # TeX's default fonts build underscores and accents from parts, which are not read back.
    assert set(NAMES) - {"$x_1$", "é"} <= set(text.split())


def test_a_diagnosis_shows_its_columns_and_findings():
    found = sfx.diagnose({"<b>": [1.0, 3.0], "a|b": [5.0, 5.0]})
    words = words_in(found._repr_html_())
    assert words[words.index("<b>") :][:3] == ["<b>", "2", "1"] and "constant" in words
    assert "Rank: 2 of 3, bias included" in words and "| a\\|b " in found.to_markdown()
