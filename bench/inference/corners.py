"""Small graphs that are fast only by the right algorithm, and a network on a large image."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import onnx

from harness.contestants import Contestant, contest, save_feed
from harness.results import Row
from harness.runtimes import PRECISE, REFERENCE
from harness.settings import Settings
from sweep.draw import Draw
from sweep.graphs import Free, Graph, Input, as_model, integers, op, program

LARGE_IMAGE = (1, 3, 1080, 1920)
LARGE_IMAGE_CHANNELS = (3, 32, 32, 32, 32, 3)


def einsum_order(d: Draw) -> Graph:
    """From left to right, it has an intermediate of 4000 by 200 by 200."""
    points, weights = d.input((4000, 200)), d.input([4000])
    return op("Einsum", points, points, weights, equation="ki,kj,k->ij")


def max_pool_one_channel(d: Draw) -> Graph:
    return op("MaxPool", d.input((1, 1, 720, 1280)), kernel_shape=[9, 9], pads=[4] * 4)


def boxes(d: Draw, count: int, extent: float, sides: tuple[float, float]) -> Input:
    corners = d.uniform((count, 2), 0, extent - sides[1]).array
    ends = corners + d.uniform((count, 2), *sides).array
    return Input(np.hstack([corners, ends]), (Free(count), 4))


def nms_many_classes(d: Draw) -> Graph:
    """Most boxes of the first class pass the threshold, and about 30 of each other."""
    count, classes = 4000, 80
    highest = d.constant([1, *[0.252] * (classes - 1)])[:, None]
    scores = d.constant(d.values.permutation(count) / count) * highest
    found = Input(boxes(d, count, 640, (5, 40)).array[None], (1, count, 4))
    limits = (integers(5000), d.constant([0.5]), d.constant([0.25]))
    return op("NonMaxSuppression", found, Input(scores[None], (1, classes, count)), *limits)


def roi_align_adaptive(d: Draw) -> Graph:
    """One box is the whole image, and so needs many more samples than the others."""
    regions = boxes(d, 200, 99, (3, 7))
    regions.array[0] = (0, 0, 135, 99)
    operands = (d.input((1, 64, 100, 136)), regions, d.indices(regions.shape[:1], 1))
    return op("RoiAlign", *operands, output_height=7, output_width=7)


def split_into_many_parts(d: Draw) -> Graph:
    loop = """results = Loop (count, "", empty) <
        body = step (int64 i, bool go, seq(float[]) so_far) => (bool again, seq(float[]) longer) {
            again = Identity(go)
            part = SequenceAt(parts, i)
            result = Softmax <axis = 0> (part)
            longer = SequenceInsert(so_far, result)
        }>"""
    lengths = d.values.integers(1, 9, 250)
    return program(
        "parts = SplitToSequence(x, lengths)",
        "count = SequenceLength(parts)",
        "empty = SequenceEmpty()",
        loop,
        "y = ConcatFromSequence <axis = 0> (results)",
        x=d.input((Free(lengths.sum()), 4)),
        lengths=Input(lengths, [Free(len(lengths))]),
    )


def denoiser(d: Draw) -> Graph:
    lines, weights, value = [], {}, "x"
    for i, (inputs, outputs) in enumerate(pairwise(LARGE_IMAGE_CHANNELS)):
        weights[f"w{i}"] = d.weights(outputs, inputs, 3, 3, fan_in=9 * inputs / 2)
        lines.append(f"sum{i} = Conv <pads = [1, 1, 1, 1]> ({value}, w{i})")
        lines.append(f"{(value := f'active{i}')} = Relu(sum{i})")
    return program(*lines[:-1], x=d.input(LARGE_IMAGE), **weights)


CORNERS: dict[str, tuple[str, Callable[[Draw], Graph]]] = {
    "einsum-order": ("An Einsum of three operands", einsum_order),
    "max-pool-one-channel": ("A 9 by 9 MaxPool of one channel", max_pool_one_channel),
    "nms-many-classes": ("NonMaxSuppression, 80 classes of 4,000 boxes", nms_many_classes),
    "roi-align-adaptive": ("RoiAlign, 199 small boxes and a large one", roi_align_adaptive),
    "split-into-many-parts": ("A loop over a split into 250 parts", split_into_many_parts),
}


def contestants(
    settings: Settings, make: Callable[[Draw], Graph], runtimes: Sequence[str]
) -> dict[str, Contestant]:
    graph = make(Draw(seed="", size="usual", dtype="f32"))
    path = settings.scratch / f"{make.__name__}.onnx"
    onnx.save(as_model(graph, symbolic=True), path)
    feed = save_feed(path.with_suffix(".npz"), graph.feed())
    return {runtime: Contestant(runtime, path, feed) for runtime in runtimes}


def measure_corner(settings: Settings, name: str) -> Iterator[Row]:
    title, make = CORNERS[name]
    entered = contestants(settings, make, ("plait", REFERENCE))
    for threads in settings.threads:
        yield contest(settings, entered, threads).row("corners", title)


def measure_large_image(settings: Settings) -> Iterator[Row]:
    entered = contestants(settings, denoiser, ("plait", PRECISE, REFERENCE))
    for threads in settings.threads:
        yield contest(settings, entered, threads).row("large-image", "Five 3 by 3 layers, 1080p")
