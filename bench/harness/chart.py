"""The suite's speed over ONNX Runtime's, in f32 and with `fast`, as an SVG chart.

Bars start at 1x on a logarithmic scale, so a loss points left, as far as the same gain points
right. The chart has no background, and its colours show on light pages and on dark ones.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from html import escape
from statistics import geometric_mean

from harness.report import thread_text
from harness.results import Results, Row
from harness.runtimes import REFERENCE

INK = "#7a828c"
COLOURS = {"suite": "#3b8bd9", "fast": "#e0912b"}  # For each part, whose bars lie in this order.
MEAN = "Geometric mean"
TICKS = (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 8)
# In pixels.
LABELS, PANEL, GUTTER, FIGURE, LINE, BAR, TOP = 160, 280, 24, 40, 30, 11, 2


@dataclass(frozen=True)
class Bar:
    """Speeds over ONNX Runtime's."""

    plait: float
    openvino: float


Lines = dict[str, dict[tuple[str, int], Bar]]  # Under each label, by part and thread count.


@dataclass(frozen=True)
class Scale:
    left: float
    lowest: float
    highest: float

    def x(self, ratio: float) -> float:
        share = math.log(ratio / self.lowest) / math.log(self.highest / self.lowest)
        return round(self.left + share * (PANEL - FIGURE), 1)


def over_openvino(row: Row) -> float:
    return next(ratio for name, ratio in row.speedups.items() if name.startswith("openvino"))


def mean_bar(rows: Sequence[Row]) -> Bar:
    plait = geometric_mean(row.speedups[REFERENCE] for row in rows)
    return Bar(plait, plait / geometric_mean(map(over_openvino, rows)))


def lines_of(results: Results) -> Lines:
    lines: Lines = {}
    means = {}
    for part in COLOURS:
        for row in results.of(part):
            lines.setdefault(row.title, {})[part, row.threads] = mean_bar([row])
        for threads in results.thread_counts(part):
            means[part, threads] = mean_bar(results.of(part, threads))
    return lines | {MEAN: means}


def text(x: float, y: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}"{weight}>{escape(words)}</text>'


def box(start: float, end: float, y: float, colour: str) -> str:
    size = f'width="{abs(end - start):.1f}" height="{BAR}"'
    return f'<rect x="{min(start, end)}" y="{y - BAR / 2}" {size} fill="{colour}"/>'


def ring(x: float, y: float) -> str:
    return f'<circle cx="{x}" cy="{y}" r="3.5" fill="white" stroke="{INK}" stroke-width="1.5"/>'


def grid_line(ratio: float, x: float, top: float, bottom: float) -> str:
    """The line at 1x stands out from the others."""
    return f'<path d="M{x} {top}V{bottom}" stroke="{INK}" opacity="{1 if ratio == 1 else 0.3}"/>'


def as_svg(title: str, width: float, height: float, shapes: Sequence[str]) -> str:
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    return "\n".join([head, f"<title>{escape(title, quote=False)}</title>", *shapes, "</svg>\n"])


def height_of(line: int) -> float:
    return (TOP + 1 + line) * LINE


def panel(lines: Lines, threads: int, scale: Scale) -> Iterator[str]:
    yield text(scale.x(1), height_of(-1), thread_text(threads), "middle", bold=True)
    top, bottom = height_of(0) - LINE / 2, height_of(len(lines)) - LINE / 2
    for tick in TICKS:
        if scale.lowest <= tick <= scale.highest:
            yield grid_line(tick, scale.x(tick), top, bottom)
            yield text(scale.x(tick), height_of(len(lines)), f"{tick}x", "middle")
    for line, (label, bars) in enumerate(lines.items()):
        for place, (part, colour) in enumerate(COLOURS.items()):
            if bar := bars.get((part, threads)):
                y = height_of(line) + (place - 0.5) * (BAR + 1)
                yield box(scale.x(1), scale.x(bar.plait), y, colour)
                yield text(scale.left + PANEL, y, f"{bar.plait:.2f}x", "end", label == MEAN)
                yield ring(scale.x(bar.openvino), y)


def legend(processor: str) -> Iterator[str]:
    yield text(LABELS, LINE / 2, f"Speed over ONNX Runtime in f32. {processor}")
    y = 1.2 * LINE
    for x, part, words in ((0, "suite", "Plait in f32"), (100, "fast", "Plait with fast")):
        yield box(LABELS + x, LABELS + x + BAR, y, COLOURS[part])
        yield text(LABELS + x + 18, y, words)
    yield ring(LABELS + 226, y)
    yield text(LABELS + 238, y, "OpenVINO, in f32 and in its default precision")


def as_chart(results: Results) -> str:
    lines = lines_of(results)
    ratios = [ratio for line in lines.values() for bar in line.values() for ratio in astuple(bar)]
    lowest, highest = min(0.75, *ratios) / 1.05, max(1.5, *ratios) * 1.05
    counts = sorted({threads for _, threads in lines[MEAN]})

    shapes = list(legend(results.setup.get("processor", "")))
    for line, label in enumerate(lines):
        shapes.append(text(LABELS - 12, height_of(line), label, "end", label == MEAN))
    for place, threads in enumerate(counts):
        shapes += panel(lines, threads, Scale(LABELS + place * (PANEL + GUTTER), lowest, highest))
    width, height = LABELS + max(2, len(counts)) * (PANEL + GUTTER), height_of(len(lines) + 1)
    return as_svg("Plait's speed over ONNX Runtime's", width, height, shapes)
