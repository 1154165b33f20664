"""How the checks of real models compare two runs of a detector."""

import numpy as np
import pytest

from harness.agreement import FAST_TOLERANCE, euclidean
from harness.detections import Selection, detection_error

SELECTION = Selection(least_score=0.05, most_overlap=0.5, most_boxes=4)


def box(left, score, label=1):
    """Two that are 100 apart overlap by just a half."""
    return [left, 0, left + 300, 100], score, label


BEST, FAR = box(0, 0.9), box(1000, 0.5)
FULL = [BEST, FAR, box(2000, 0.4)]
# What one run gives, what the other does, and whether they agree.
CASES = {
    "another order": ([box(0, 0.5001), FAR], [FAR, box(0, 0.4999)], True),
    "a box has moved": ([box(3, 0.9)], [BEST], False),
    "a score has moved": ([box(0, 0.89)], [BEST], False),
    "another class": ([box(0, 0.9, 2)], [BEST], False),
    "a box twice": ([BEST, BEST], [BEST], False),
    "at the least score": ([BEST, box(500, 0.051)], [BEST], True),
    "above the least score": ([BEST, box(500, 0.06)], [BEST], False),
    "a tie for the last place": ([box(500, 0.3), *FULL], [box(3000, 0.3001), *FULL], True),
    "no tie for the last place": ([*FULL, box(500, 0.3)], [*FULL, box(3000, 0.35)], False),
    "a last place that is free": ([BEST, box(500, 0.3)], [BEST, box(3000, 0.3)], False),
    "at the most overlap": ([BEST, box(100.2, 0.3)], [BEST], True),
    "below the most overlap": ([BEST, box(110, 0.3)], [BEST], False),
    "overlapping another class": ([BEST, box(100.2, 0.3, 2)], [BEST], False),
    "overlapping a worse box": ([box(100.2, 0.95), BEST], [BEST], False),
    "rivals that tie": ([box(50, 0.9001)], [BEST], True),
    "rivals that do not": ([box(50, 0.91)], [BEST], False),
    "nothing, twice": ([], [], True),
    "nothing, once": ([], [BEST], False),
}


def outputs(rows):
    boxes, scores, labels = ([row[i] for row in rows] for i in range(3))
    return [np.float32(boxes).reshape(-1, 4), np.float32(scores), np.int64(labels)]


@pytest.mark.parametrize("name", CASES)
def test_only_a_box_at_a_threshold_may_come_or_go(name):
    *runs, agree = CASES[name]
    for first, second in (runs, runs[::-1]):
        error = detection_error(outputs(first), outputs(second), SELECTION, euclidean)
        assert (error <= FAST_TOLERANCE) == agree
