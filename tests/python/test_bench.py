"""The logic of the benchmark's harness. Nothing here depends on a time."""

import itertools
import math
import os
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from compare import chosen, parse_arguments
from harness import chart, results, timing, workers
from harness.agreement import FAST_TOLERANCE, euclidean
from harness.outcome import Outcome
from harness.report import as_tables
from harness.results import Results, Row
from harness.runtimes import library
from inference.cores import shares_of
from inference.decoder import CAPACITY, Decoder
from inference.decoding import feed_back
from inference.generation import with_faster_llama
from inference.traffic import constant_bytes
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


def test_a_launch_takes_a_round_for_each_32_tasks():
    shares = shares_of([(1, 1), (3, 4), (96, 48)])
    assert shares == pytest.approx({"serial": 0.01, "short": 0.04, "critical": 0.0575})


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


@pytest.mark.parametrize(("slip", "agrees"), [(0.009, True), (0.011, False)])
def test_fast_is_held_to_a_share_of_the_norm_and_openvinos_default_is_not(slip, agrees):
    values = {"fast": 3 + slip, "plait": 3.0, "onnxruntime": 3.0, "openvino-bf16": 3.5}
    outputs = {name: [np.array([value, 4.0])] for name, value in values.items()}
    outcome = Outcome(1, {name: [1.0] for name in values}, outputs)
    row = outcome.row("fast", "a", limit=FAST_TOLERANCE, norm=euclidean, exempt=["openvino-bf16"])
    assert row.errors == pytest.approx({"fast": slip / 5, "plait": 0, "openvino-bf16": 0.1})
    assert row.agrees == agrees
    assert "OpenVINO bf16's error" in as_tables(Results(rows=[row]))


class Counter(Decoder):
    """Of 8 tokens, it gives a quarter's chance to the one that counts the tokens so far."""

    def __init__(self):
        super().__init__(vocabulary=8)
        self.calls = []

    def logits(self, tokens, past):
        self.calls.append((past, len(tokens)))
        expected = np.arange(past + 1, past + 1 + len(tokens))[:, None] % 8
        return 100 + np.log(np.where(np.arange(8) == expected, 1 / 4, 3 / 28))


def test_perplexity_scores_each_token_by_the_logits_of_the_one_before():
    assert Counter().perplexity(np.arange(2 * 64).reshape(2, 64) % 8) == pytest.approx(4)


def test_decoding_reads_only_what_the_cache_lacks_and_starts_again_when_it_is_full():
    decoder = Counter()
    for past in (600, 128, 200):
        decoder.seek(past)
    decoder.next_token(restart=200)
    decoder.seen = CAPACITY
    decoder.next_token(restart=200)
    assert decoder.calls == [(0, 512), (512, 88), (128, 72), (200, 1), (200, 1)]


def test_llama_cpp_is_shown_in_its_faster_setting():
    turns = {"plait": [1, 1, 1], "llama.cpp": [1, 4, 4], "llama.cpp-unfused": [3, 3, 9]}
    assert with_faster_llama(turns) == {"plait": [1, 1, 1], "llama.cpp": [3, 3, 9]}


def test_a_tokens_bytes_count_each_weight_once_and_no_table_that_is_only_gathered_from():
    def node(op, *operands, dtype="f32", shape=()):
        return {"op": op, "operands": operands, "types": [{"dtype": dtype, "shape": shape}]}

    nodes = [
        node("parameter"),
        node("constant", shape=[1000, 8]),
        node("expand", 1),
        node("gather", 2, 0),
        node("constant", dtype="bf16", shape=[3, 5]),
        node("reshape", 4),
        node("mul", [3, 0], 5),
        node("mul", 6, 4),
    ]
    assert constant_bytes(nodes) == 30


@pytest.mark.parametrize("runtime", ["fast", "exported"])
def test_a_worker_can_import_each_form_of_plait(runtime):
    module = library(runtime)
    assert hasattr(module, "InferenceSession" if runtime == "fast" else "open_exported")


def test_a_rerun_replaces_its_row_in_place():
    stored = Results(rows=[suite_row("a", 1, 1), suite_row("b", 1, 1)])
    stored.add(suite_row("a", 2, 2))
    assert stored.rows == [suite_row("a", 2, 2), suite_row("b", 1, 1)]


def test_the_mean_over_the_fastest_takes_the_faster_peer_of_each_model():
    text = as_tables(Results(rows=[suite_row("a", 2, 0.5), suite_row("b", 8, 9)]))
    assert text.splitlines()[-1] == "| Geometric mean |  |  |  | 4.00x | 2.00x |  |"


def test_the_chart_draws_a_loss_to_the_left_as_long_as_the_same_gain():
    rows = [suite_row("a & b", 0.5, 1), replace(suite_row("a & b", 2, 1), part="fast")]
    *_, loss, gain = ElementTree.fromstring(chart.as_chart(Results(rows=rows))).findall("{*}rect")
    assert {"suite": loss.get("fill"), "fast": gain.get("fill")} == chart.COLOURS
    length = float(gain.get("x")) - float(loss.get("x"))
    assert [float(bar.get("width")) for bar in (gain, loss)] == pytest.approx([length] * 2, abs=0.2)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--quick", ["suite: resnet18", "suite: minilm-16", "suite: lstm"]),
        ("--models vit-base --quick", ["suite: vit-base"]),
        ("--parts bits training --models lstm train-gpt", ["bits: lstm", "training: train-gpt"]),
        ("--parts suite fast --models lstm train-gpt", ["suite: lstm", "fast: train-gpt"]),
        ("--parts", []),
    ],
)
def test_flags_choose_the_measurements(words, expected):
    assert [name for name, _ in chosen(parse_arguments(words.split()))] == expected
