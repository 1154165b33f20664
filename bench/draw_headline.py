"""Draws docs/performance/headline.svg from the first table of docs/performance/README.md."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.chart import BAR, COLOURS, as_svg, box, grid_line, text

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance" / "README.md"
CHART = PAGE.with_name("headline.svg")
# In pixels. GUTTER is the room after a panel for its longest bar's figure.
WIDTH, LABELS, GUTTER, TOP, LINE = 760, 310, 30, 48, 34


@dataclass(frozen=True)
class Headline:
    work: str
    link: str
    peer: str
    speedups: Sequence[float]  # One for each thread count.


def read_row(row: str) -> Headline:
    cells = re.fullmatch(r"\| \[(.+)\]\((.+)\) \| ([^|]+) \|((?: \d+\.\d+x \|)+)", row)
    if not cells:
        raise ValueError(f"expected '| [work](link) | peer | 1.23x | ... |', but got '{row}'")
    work, link, peer, figures = cells.groups()
    speedups = [float(figure) for figure in re.findall(r"[\d.]+", figures)]
    return Headline(work.replace("`", ""), link, peer, speedups)


def read_table(page: str) -> tuple[list[str], list[Headline]]:
    """The first table's column titles, and its rows."""
    table = next(block for block in page.split("\n\n") if block.startswith("|"))
    titles, _, *rows = table.splitlines()
    return titles.strip("| ").split(" | "), [read_row(row) for row in rows]


def middle_of(line: int) -> float:
    return TOP + (line + 0.5) * LINE


def panel(rows: Sequence[Headline], column: int, title: str, width: float) -> Iterator[str]:
    highest = math.ceil(max(speedup for row in rows for speedup in row.speedups))
    bottom = TOP + len(rows) * LINE

    def x(ratio: float) -> float:
        return round(LABELS + column * width + ratio / highest * (width - GUTTER), 1)

    yield text(x(0), TOP - 12, title, bold=True)
    for line, row in enumerate(rows):
        speedup, y = row.speedups[column], middle_of(line)
        yield box(x(0), x(speedup), y, COLOURS["fast" if "--fast" in row.work else "suite"])
        yield text(x(speedup) + 5, y, f"{speedup:.2f}x", bold=True)
    for tick in (0, 1):
        yield grid_line(tick, x(tick), TOP, bottom)
    yield text(x(1), bottom + BAR, "1x: the peer", "middle")


def draw(page: str) -> str:
    (machine, _, *thread_counts), rows = read_table(page)
    title = f"Plait's speed over its peers. {machine}; longer is faster."
    shapes = [text(WIDTH / 2, 10, title, "middle")]
    for line, row in enumerate(rows):
        shapes.append(text(LABELS - 12, middle_of(line) - 7, row.work, "end", bold=True))
        shapes.append(text(LABELS - 12, middle_of(line) + 7, f"over {row.peer}", "end"))
    for column, threads in enumerate(thread_counts):
        shapes += panel(rows, column, threads, (WIDTH - LABELS) / len(thread_counts))
    return as_svg(title, WIDTH, TOP + len(rows) * LINE + 2 * BAR, shapes)


if __name__ == "__main__":
    CHART.write_text(draw(PAGE.read_text()))
