"""What it means for two runs of a detector to agree.

Its outputs are choices. So the least error lets boxes that nearly tie change places, and one at a
threshold come or go.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.agreement import Norm, largest, relative_error

# Two boxes are one if no coordinate differs by more than this share of the largest. It only pairs
# them: their difference still counts as an error.
SAME_BOX = 0.02


@dataclass(frozen=True)
class Selection:
    """How a detector chooses its boxes."""

    least_score: float
    most_overlap: float
    """The intersection over union above which a box suppresses a worse one of its class."""
    most_boxes: int


class Detections(NamedTuple):
    boxes: NDArray[Any]
    scores: NDArray[Any]
    labels: NDArray[Any]

    def take(self, rows: NDArray[Any]) -> "Detections":
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows])


def overlaps(box: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared
    result: NDArray[Any] = shared / np.where(union > 0, union, 1)
    return result


def paired_rows(ours: Detections, theirs: Detections) -> tuple[NDArray[Any], NDArray[Any]]:
    """The closest boxes of one class pair up first."""
    distances = np.abs(ours.boxes[:, None] - theirs.boxes).max(axis=2)
    is_near = distances <= SAME_BOX * largest(theirs.boxes)
    candidates = np.argwhere(is_near & (ours.labels[:, None] == theirs.labels))
    pairs: dict[int, int] = {}
    for own, other in sorted(candidates.tolist(), key=lambda pair: distances[*pair]):
        if own not in pairs and other not in pairs.values():
            pairs[own] = other
    return np.array(list(pairs), int), np.array(list(pairs.values()), int)


def margin(
    box: Detections, others: Detections, is_paired: NDArray[Any], selection: Selection, peak: float
) -> float:
    """How near one box is to a threshold by which it could be missing from `others`.

    A distance between scores is a share of `peak`, the largest score.
    """
    overlap = overlaps(box.boxes, others.boxes)
    lead = (box.scores - others.scores) / peak
    is_rival = others.labels == box.labels
    margins = [abs(box.scores - selection.least_score) / peak]
    if len(others.scores) == selection.most_boxes:
        margins.append(abs(lead.max()))
    # A box that is no worse overlaps it by about the limit.
    margins += list(np.maximum(abs(overlap - selection.most_overlap), lead)[is_rival])
    # It ties with a box that only the other run has, and whichever wins suppresses the other.
    margins += list(abs(lead[is_rival & ~is_paired & (overlap > selection.most_overlap)]))
    return float(min(margins))


def detection_error(
    actual: Sequence[NDArray[Any]],
    expected: Sequence[NDArray[Any]],
    selection: Selection,
    norm: Norm,
) -> float:
    """The `relative_error` of the boxes that both have, or if that is more, the distance from a
    threshold of a box that only one has."""
    ours, theirs = Detections(*actual), Detections(*expected)
    if not all(np.isfinite(y).all() for y in actual):
        return math.inf
    own_rows, their_rows = paired_rows(ours, theirs)
    errors = [relative_error(ours.take(own_rows), theirs.take(their_rows), norm)]
    peak = largest(theirs.scores) or 1.0
    sides = (ours, own_rows), (theirs, their_rows)
    for (found, rows), (others, other_rows) in (sides, sides[::-1]):
        is_paired = np.isin(np.arange(len(others.scores)), other_rows)
        for row in np.setdiff1d(np.arange(len(found.scores)), rows):
            errors.append(margin(found.take(row), others, is_paired, selection, peak))
    return max(errors)
