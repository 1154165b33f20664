"""The suite's and the training steps' speed-ups, as an SVG chart.

Bars start at 1x on a logarithmic scale, so a loss points left, as far as the same gain points
right. The chart has no background, and its colours show on light pages and on dark ones.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from statistics import geometric_mean

from harness.report import thread_text
from harness.results import Results, Row
from harness.runtimes import REFERENCE

INK, GAIN, LOSS = "#7a828c", "#3b8bd9", "#e0662b"
TICKS = (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 8)
# In pixels.
LABELS, PANEL, GUTTER, FIGURE, LINE, BAR, TOP = 160, 280, 24, 40, 20, 12, 2.5


@dataclass(frozen=True)
class Bar:
    over_fastest: float
    over_reference: float | None = None


Lines = dict[str, dict[int, Bar]]  # Under each label, a bar for each thread count.


@dataclass(frozen=True)
class Scale:
    left: float
    lowest: float
    highest: float

    def x(self, ratio: float) -> float:
        share = math.log(ratio / self.lowest) / math.log(self.highest / self.lowest)
        return round(self.left + share * (PANEL - FIGURE), 1)


def mean_bar(rows: Sequence[Row]) -> Bar:
    return Bar(
        geometric_mean(row.over_fastest for row in rows),
        geometric_mean(row.speedups[REFERENCE] for row in rows),
    )


def lines_of(results: Results) -> Lines:
    lines: Lines = {}
    for row in results.of("suite"):
        lines.setdefault(row.title, {})[row.threads] = mean_bar([row])
    counts = results.thread_counts("suite")
    lines["Geometric mean"] = {n: mean_bar(results.of("suite", n)) for n in counts}
    for row in results.of("training"):
        lines.setdefault(f"Training the {row.title}", {})[row.threads] = Bar(row.over_fastest)
    return lines


def text(x: float, y: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}"{weight}>{escape(words)}</text>'


def box(start: float, end: float, y: float, colour: str) -> str:
    size = f'width="{abs(end - start):.1f}" height="{BAR}"'
    return f'<rect x="{min(start, end)}" y="{y - BAR / 2}" {size} fill="{colour}"/>'


def ring(x: float, y: float) -> str:
    return f'<circle cx="{x}" cy="{y}" r="3.5" fill="white" stroke="{INK}" stroke-width="1.5"/>'


def height_of(line: int) -> float:
    return (TOP + 1 + line) * LINE


def panel(lines: Lines, threads: int, scale: Scale) -> Iterator[str]:
    yield text(scale.x(1), height_of(-1), thread_text(threads), "middle", bold=True)
    top, bottom = height_of(0) - LINE / 2, height_of(len(lines)) - LINE / 2
    for tick in TICKS:
        if scale.lowest <= tick <= scale.highest:
            stroke = f'stroke="{INK}" opacity="{1 if tick == 1 else 0.3}"'
            yield f'<path d="M{scale.x(tick)} {top}V{bottom}" {stroke}/>'
            yield text(scale.x(tick), height_of(len(lines)), f"{tick}x", "middle")
    for line, (label, bars) in enumerate(lines.items()):
        if bar := bars.get(threads):
            y, ratio = height_of(line), bar.over_fastest
            yield box(scale.x(1), scale.x(ratio), y, GAIN if ratio >= 1 else LOSS)
            yield text(scale.left + PANEL, y, f"{ratio:.2f}x", "end", label == "Geometric mean")
            if bar.over_reference:
                yield ring(scale.x(bar.over_reference), y)


def legend() -> Iterator[str]:
    for x, colour, words in ((0, GAIN, "Faster than the fastest peer"), (200, LOSS, "Slower")):
        yield box(LABELS + x, LABELS + x + BAR, LINE, colour)
        yield text(LABELS + x + 18, LINE, words)
    yield ring(LABELS + 286, LINE)
    yield text(LABELS + 298, LINE, "Over ONNX Runtime")


def as_chart(results: Results) -> str:
    lines = lines_of(results)
    bars = [bar for line in lines.values() for bar in line.values()]
    lowest = min(0.75, *(bar.over_fastest for bar in bars)) / 1.05
    highest = max(1.5, *(bar.over_reference or bar.over_fastest for bar in bars)) * 1.05
    counts = sorted({threads for line in lines.values() for threads in line})

    shapes = list(legend())
    for line, label in enumerate(lines):
        shapes.append(text(LABELS - 12, height_of(line), label, "end", label == "Geometric mean"))
    for place, threads in enumerate(counts):
        shapes += panel(lines, threads, Scale(LABELS + place * (PANEL + GUTTER), lowest, highest))
    width, height = LABELS + max(2, len(counts)) * (PANEL + GUTTER), height_of(len(lines) + 1)
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    return "\n".join([head, "<title>Plait's speed over its peers'</title>", *shapes, "</svg>\n"])
