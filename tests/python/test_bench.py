"""The logic of the benchmark's harness. Nothing here depends on a time."""

import itertools
import math
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from compare import chosen, parse_arguments
from harness import chart, results, timing, workers
from harness.outcome import Outcome
from harness.report import as_tables
from harness.results import Results, Row
from inference.decoding import feed_back
from models.inputs import continuations

WORKER = """
import json, os, sys
print(json.dumps({"processors": len(os.sched_getaffinity(0))}), flush=True)
for _ in sys.stdin:
    print(0.25, flush=True)
"""


def suite_row(title, over_onnxruntime, over_openvino):
    speedups = {"onnxruntime": over_onnxruntime, "openvino": over_openvino}
    return Row("suite", title, 1, {"plait": 1.0, **speedups}, speedups, errors={"plait": 0.0})


@pytest.mark.parametrize(("calls", "median"), [([0.06, 0.01, 0.02, 0.03], 0.02), ([3.0], 3.0)])
def test_a_turns_first_call_counts_only_if_it_is_the_only_one(calls, median):
    done = []
    found = timing.time_turn(lambda: done.append(calls[len(done)]), clock=lambda: sum(done))
    assert (found, done) == (pytest.approx(median), calls)


def test_every_other_round_goes_backward():
    clock = itertools.count().__next__
    assert workers.take_turns({"a": clock, "b": clock}, 0) == {"a": [0, 3, 4], "b": [1, 2, 5]}


def test_a_speedup_is_taken_within_each_round():
    assert workers.speedups({"plait": [1, 4, 9], "peer": [2, 5, 18]}) == {"peer": 2}


def test_a_worker_is_confined_and_is_stopped_between_its_turns():
    with workers.start_worker([sys.executable, "-c", WORKER], 1, {}) as worker:
        assert worker.findings == {"processors": 1}
        for _ in range(2):
            assert os.WIFSTOPPED(os.waitpid(worker.process.pid, os.WUNTRACED)[1])
            assert worker.time_turn() == 0.25
    assert worker.process.returncode == 0


def test_a_worker_that_fails_is_an_error():
    with (
        pytest.raises(subprocess.CalledProcessError, match="status 3"),
        workers.start_worker(["sh", "-c", "exit 3"], 1, {}),
    ):
        pass


def test_decoding_hands_each_calls_keys_and_values_to_the_next():
    def model(feed):
        past = feed["past_key_values.0.key"]
        grown = np.concatenate([past, past[:, :, :1]], axis=2)
        lengths = past.shape[2], feed["position_ids"].item(), feed["attention_mask"].shape[1]
        return [lengths, grown, grown]

    first = continuations(1, 1, 2, {"batch": 1, "sequence": 1, "past": 5})
    assert list(itertools.islice(feed_back([model], first), 2)) == [(5, 5, 6), (6, 6, 7)]


@pytest.mark.parametrize("wrong", ["plait", "openvino"])
@pytest.mark.parametrize("value", [1.001, math.nan])
def test_any_contestants_disagreement_is_kept_and_shown(tmp_path, wrong, value):
    names = ("plait", "onnxruntime", "openvino")
    outputs = {name: [np.array([value if name == wrong else 1.0])] for name in names}
    row = Outcome(1, {name: [1.0] for name in names}, outputs).row("suite", "a")
    results.save(Results(rows=[row]), tmp_path / "results.json")
    assert results.load(tmp_path / "results.json").rows == [row]
    assert not row.agrees
    assert "WRONG" in as_tables(Results(rows=[row]))


def test_a_rerun_replaces_its_row_in_place():
    stored = Results(rows=[suite_row("a", 1, 1), suite_row("b", 1, 1)])
    stored.add(suite_row("a", 2, 2))
    assert stored.rows == [suite_row("a", 2, 2), suite_row("b", 1, 1)]


def test_the_mean_over_the_fastest_takes_the_faster_peer_of_each_model():
    text = as_tables(Results(rows=[suite_row("a", 2, 0.5), suite_row("b", 8, 9)]))
    assert text.splitlines()[-1] == "| Geometric mean |  |  |  | 4.00x | 2.00x |  |"


def test_the_chart_draws_a_loss_to_the_left_as_long_as_the_same_gain():
    text = chart.as_chart(Results(rows=[suite_row("a & b", 2, 2), suite_row("c", 2, 0.5)]))
    *_, gain, loss, _ = ElementTree.fromstring(text).findall("{*}rect")
    assert (gain.get("fill"), loss.get("fill")) == (chart.GAIN, chart.LOSS)
    length = float(gain.get("x")) - float(loss.get("x"))
    assert [float(bar.get("width")) for bar in (gain, loss)] == pytest.approx([length] * 2, abs=0.2)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--quick", ["suite: resnet18", "suite: minilm-16", "suite: lstm"]),
        ("--models vit-base --quick", ["suite: vit-base"]),
        ("--parts bits training --models lstm train-gpt", ["bits: lstm", "training: train-gpt"]),
        ("--parts", []),
    ],
)
def test_flags_choose_the_measurements(words, expected):
    assert [name for name, _ in chosen(parse_arguments(words.split()))] == expected
