"""The headline chart follows its table, and that table follows the measurements."""

import re
from xml.etree import ElementTree

import pytest

from draw_headline import CHART, PAGE, draw, read_table

TABLE = "| On a CPU | Over | 1 thread |\n| --- | --- | ---: |\n"


def section(link: str) -> str:
    name, anchor = link.split("#")
    parts = re.split(r"^#+ (.*)\n", PAGE.with_name(name).read_text(), flags=re.MULTILINE)
    anchors = [title.lower().replace(" ", "-") for title in parts[1::2]]
    return parts[2::2][anchors.index(anchor)]


def test_the_committed_chart_is_current():
    assert CHART.read_text() == draw(PAGE.read_text()), "run bench/draw_headline.py"


@pytest.mark.parametrize("row", read_table(PAGE.read_text())[1], ids=lambda row: row.link)
def test_a_headline_figure_is_in_the_table_that_it_links_to(row):
    text = section(row.link)
    means = "".join(re.findall(r"^\| Geometric mean .*", text, re.MULTILINE))
    for speedup in row.speedups:
        assert f"| {speedup:.2f}x |" in (means or text)


def test_a_bar_is_as_long_as_its_figure_and_the_line_is_at_1x():
    chart = ElementTree.fromstring(draw(TABLE + "| [a & b](a.md) | c | 2.50x |"))
    (bar,) = chart.findall("{*}rect")
    zero, one = (float(line.get("d")[1:].split()[0]) for line in chart.findall("{*}path"))
    assert float(bar.get("x")) == zero
    assert float(bar.get("width")) == pytest.approx(2.5 * (one - zero), abs=0.3)


def test_a_row_that_cannot_be_drawn_is_refused():
    with pytest.raises(ValueError, match=r"but got .*1\.7-2\.0x"):
        draw(TABLE + "| [a](a.md) | c | 1.7-2.0x |")
