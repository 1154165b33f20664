import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import plait
import pytest
from onnx import numpy_helper

from folders import ROOT
from small_models import (
    ALL_DTYPES,
    WRONG_FEEDS,
    dense,
    dense_feed,
    identity,
    lookup,
    with_onnxruntime,
    wrong_feed,
)

BROKEN = ROOT / "tests" / "cases" / "broken"
CAUSES = dict(line.split("\t") for line in (BROKEN / "EXPECT.tsv").read_text().splitlines())


@pytest.fixture(autouse=True)
def dense_files(command):
    onnx.save(dense(), "dense.onnx")
    np.savez("feed.npz", **dense_feed(4))
    for name, array in dense_feed(4).items():
        np.save(name, array)


def write_case(folder, model, *data_sets):
    """Each data set is a list of inputs and a list of outputs."""
    Path(folder).mkdir()
    onnx.save(model, Path(folder, "model.onnx"))
    for number, (inputs, outputs) in enumerate(data_sets):
        data_set = Path(folder, f"test_data_set_{number}")
        data_set.mkdir()
        for kind, arrays in (("input", inputs), ("output", outputs)):
            for i, array in enumerate(arrays):
                onnx.save_tensor(numpy_helper.from_array(array), data_set / f"{kind}_{i}.pb")


def test_version_and_help_go_to_standard_output(command):
    assert command("--version").stdout == f"plait {plait.__version__}\n"
    assert "bench" in command("--help").stdout
    assert "--threads" in command("run", "--help").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "frobnicate dense.onnx",
        "run",
        "run dense.onnx --quick",
        "run dense.onnx -i features.npy",
        "run dense.onnx feed.npz",
        "run dense.onnx --threads -1",
        "run dense.onnx --device abacus",
        "check",
        "check . --rtol nan",
        "bench dense.onnx --dim batch",
        "bench dense.onnx --dim batch=-1",
        "bench dense.onnx --dim batch=1 --dim batch=2",
        "show dense.onnx --stage linked",
        "show dense.onnx --format yaml",
        "show dense.onnx --weights --stage graph",
    ],
)
def test_wrong_usage_has_status_2(command, arguments):
    assert "--help" in command.refuses(*arguments.split(), status=2)


@pytest.mark.parametrize("rest", ["dense.onnx", "--help"])
def test_an_unknown_command_is_named(command, rest):
    assert 'there is no command "info"' in command.refuses("info", rest, status=2)


@pytest.mark.parametrize(
    "arguments",
    [
        "-i feed.npz",
        "-i offset=offset.npy -i features=features.npy --threads 1",
        "-i features=features.npy offset=offset.npy --precise",
        "-i feed.npz --device reference",
        "-i feed.npz --no-cache",
    ],
)
def test_run_stores_outputs_under_their_names(command, arguments):
    result = command("run", "dense.onnx", *arguments.split(), "-o", "out.npz")
    assert result.stdout == result.stderr == ""
    with np.load("out.npz") as outputs:
        assert list(outputs) == ["scores", "active"]
        expected = with_onnxruntime(dense(), dense_feed(4))
        np.testing.assert_allclose(list(outputs.values()), expected, rtol=1e-5, atol=1e-6)


def test_flags_that_take_lists_may_come_before_the_model(command):
    command("run", "-i", "feed.npz", "dense.onnx", "-o", "out.npz")
    assert np.load("out.npz")["scores"].shape[0] == 4
    command("bench", "--dim", "batch=2", "dense.onnx", "--json")
    assert "twice" in command.refuses("bench", "dense.onnx", "--dim", "a=1", "a=2", status=2)


def test_run_takes_names_and_paths_with_odd_characters(command):
    onnx.save(identity("f4", [4, 3], source="a=b:0", result="/layer.0/größe"), "odd.onnx")
    Path("offset.npy").rename("c=d.npy")
    command("run", "odd.onnx", "-i", "a=b:0=c=d.npy", "-o", "out.npz")
    with np.load("out.npz") as outputs:
        np.testing.assert_array_equal(outputs["/layer.0/größe"], dense_feed(4)["offset"])


@pytest.mark.parametrize(
    ("array", "summary"),
    [
        (
            np.array([1.5, np.nan, -2.5], "f2"),
            "y: f16[3]\n  1.5, nan, -2.5\n  min -2.5, max 1.5, mean -0.5, 1 NaN\n",
        ),
        (np.array(2**63 + 1, "u8"), "y: u64[]\n  9223372036854775809\n"),
        (np.zeros((0, 2), "?"), "y: bool[0, 2]\n"),
    ],
)
def test_run_prints_a_summary_without_an_output_file(command, array, summary):
    onnx.save(identity(array.dtype, array.shape), "model.onnx")
    np.save("x.npy", array)
    assert command("run", "model.onnx", "-i", "x=x.npy").stdout == summary


@pytest.mark.parametrize("kind", WRONG_FEEDS)
def test_a_wrong_input_gets_what_was_expected_and_what_came(command, kind):
    feed, words = wrong_feed(kind)
    np.savez("wrong.npz", **feed)
    Path("out.npz").write_text("old")
    message = command.refuses("run", "dense.onnx", "-i", "wrong.npz", "-o", "out.npz")
    assert [word for word in words if word not in message] == []
    assert Path("out.npz").read_text() == "old"


def test_an_output_that_cannot_be_written_is_an_error(command):
    message = command.refuses("run", "dense.onnx", "-i", "feed.npz", "-o", "absent/out.npz")
    assert "absent/out.npz: cannot write" in message


@pytest.mark.parametrize("name", CAUSES)
def test_a_broken_model_is_refused_with_its_cause_before_inputs_are_read(command, name):
    files_before = set(Path().iterdir())
    message = command.refuses("run", BROKEN / name, "-i", "x=absent.npy", "-o", "out.npz")
    assert re.search(CAUSES[name], message.replace(str(BROKEN / name), ""), re.IGNORECASE)
    assert set(Path().iterdir()) == files_before


def test_check_runs_every_data_set_and_goes_on_after_a_failure(command):
    feeds = [dense_feed(batch) for batch in (1, 6)]
    data_sets = [(feed.values(), with_onnxruntime(dense(), feed)) for feed in feeds]
    write_case("good", dense(), *data_sets)
    data_sets[1][1][1][4, 2] += 0.5
    write_case("bad", dense(), *data_sets)

    result = command("check", "absent", "bad", "good", status=1)
    absent, bad, good, total = result.stdout.splitlines()
    assert absent.startswith("FAIL  absent")
    assert bad == "FAIL  bad: worst error 0.5"
    assert good.startswith("ok    good: worst error ")
    assert total == "1 of 3 passed"
    assert (
        'bad/test_data_set_1: output "active": 1 of 18 elements differ; at [4, 2]' in result.stderr
    )
    assert command("check", "good").stderr == ""
    command("check", "bad", "--atol", "0.6")


@pytest.mark.parametrize(
    ("dtype", "actual", "expected", "passes"),
    [
        ("f4", [np.nan, np.inf, 1000.9, 9e-6], [np.nan, np.inf, 1000, 0], True),
        ("f4", [1001.1], [1000], False),
        ("f4", [2e-5], [0], False),
        ("f4", [np.nan], [1], False),
        ("f4", [1], [np.nan], False),
        ("f4", [1], [np.inf], False),
        ("f4", [-np.inf], [np.inf], False),
        ("f4", [1], [[1]], False),
        ("f2", [2001, 6e-8, np.nan], [2000, 0, np.nan], True),
        ("f2", [65504], [np.inf], False),
        (ml_dtypes.bfloat16, [129], [128], False),
        ("i8", [2**62 + 1], [2**62], False),
        ("?", [True], [False], False),
    ],
)
def test_check_allows_a_tolerance_only_to_finite_floats(command, dtype, actual, expected, passes):
    data_set = [np.array(actual, dtype)], [np.array(expected, dtype)]
    write_case("case", identity(dtype, ["n"]), data_set)
    assert "worst error" in command("check", "case", status=0 if passes else 1).stdout


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (None, "no test_data_set_N"),
        ([], "neither outputs.npz nor output_0.pb"),
        ([np.ones(2, "f4")] * 2, "output_1.pb: the model has no such output"),
        ([np.ones(2, "f8")], "expected f64[2], got f32[2]"),
    ],
)
def test_check_fails_a_folder_that_does_not_fit_its_model(command, outputs, cause):
    data_sets = [] if outputs is None else [([np.ones(2, "f4")], outputs)]
    write_case("case", identity("f4", [2]), *data_sets)
    assert cause in command("check", "case", status=1).stderr


def test_check_reads_archives_by_name(command):
    write_case("case", dense(), ([], []))
    inputs, outputs = (f"case/test_data_set_0/{kind}.npz" for kind in ("inputs", "outputs"))
    np.savez(inputs, labels=[1], **dict(reversed(dense_feed(4).items())))
    command("run", "dense.onnx", "-i", inputs, "-o", outputs)
    assert command("check", "case").stdout.startswith("ok    case: worst error 0\n")

    scores, active = with_onnxruntime(dense(), dense_feed(4))
    np.savez(outputs, active=active, scores=scores)
    command("check", "case")
    for arrays, cause in [
        ({"active": active + 1, "scores": scores}, 'output "active": 12 of 12 elements differ'),
        ({"scores": scores}, 'outputs.npz: there is no array "active"'),
        ({"active": active, "scores": scores, "more": scores}, 'the model has no output "more"'),
    ]:
        np.savez(outputs, **arrays)
        assert cause in command("check", "case", status=1).stderr


def test_check_prefers_onnx_tensors_to_archives(command):
    write_case("case", identity("f4", [2]), ([np.ones(2, "f4")], [np.ones(2, "f4")]))
    for kind in ("inputs", "outputs"):
        np.savez(f"case/test_data_set_0/{kind}.npz", other=[0])
    command("check", "case")


def test_check_asks_for_a_folder_in_place_of_a_model(command):
    assert "expected a folder" in command("check", "dense.onnx", status=1).stderr


def test_bench_reports_consistent_figures_and_a_trace(command):
    result = command("bench", "dense.onnx", "--dim", "batch=8", "--json", "--profile", "trace.json")
    report = json.loads(result.stdout)
    assert report["dims"] == {"batch": 8}
    assert report["operations"] == 2 * 8 * 5 * 3 + 2 * 8 * 3
    latency = report["latency_ms"]
    assert (
        0 < latency["min"] <= latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["max"]
    )
    assert report["gflops"] == pytest.approx(report["operations"] / latency["p50"] / 1e6)
    assert sum(kernel["share"] for kernel in report["kernels"]) == pytest.approx(1)

    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {event["name"] for event in events} == {kernel["name"] for kernel in report["kernels"]}
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)


def test_bench_takes_a_symbol_left_out_as_1_and_says_so(command):
    result = command("bench", "dense.onnx", "--profile", "trace.json")
    assert '"batch", so it is 1' in result.stderr
    for word in ("batch = 1", "compile", "p99", "GFLOP/s", "MiB", "share", "project"):
        assert word in result.stdout


def test_bench_times_the_reference_device_but_cannot_profile_it(command):
    arguments = "bench", "dense.onnx", "--dim", "batch=2", "--device", "reference"
    assert "latency" in command(*arguments).stdout
    assert "no kernels" in command.refuses(*arguments, "--profile", "trace.json")
    assert not Path("trace.json").exists()


def test_bench_refuses_an_unknown_symbol(command):
    assert '"bacth"; they have "batch"' in command.refuses(
        "bench", "dense.onnx", "--dim", "bacth=2"
    )


@pytest.mark.parametrize(
    "model", [lookup(1), lookup(2), *(identity(dtype, ["count"]) for dtype in ALL_DTYPES[-4:])]
)
def test_bench_makes_valid_inputs(command, model):
    onnx.save(model, "model.onnx")
    assert "latency" in command("bench", "model.onnx", "--dim", "count=9").stdout


def test_show_summarizes_a_model(command):
    *lines, operations = command("show", "dense.onnx", "--format", "text").stdout.splitlines()
    assert lines == [
        "inputs:",
        "  features: f32[batch, 5]",
        "  offset: f32[batch, 3]",
        "outputs:",
        "  scores: f32[batch, 3]",
        "  active: f32[batch, 3]",
        "parameters: 15",
    ]
    assert re.fullmatch(r"operations: (36 ?\* ?batch|batch ?\* ?36)", operations)


def test_show_lists_the_weights(command):
    summary = command("show", "dense.onnx").stdout
    listed = command("show", "dense.onnx", "--weights").stdout
    assert listed == summary + "trainable weights:\n  weights: f32[5, 3]\n"
    onnx.save(identity("f4", [2]), "bare.onnx")
    assert command("show", "bare.onnx", "--weights").stdout.endswith("trainable weights: none\n")


def test_show_prints_each_stage(command):
    stages = ("graph", "optimized", "loops", "asm")
    graph, optimized, loops, assembly = (
        command("show", "dense.onnx", "--stage", stage).stdout for stage in stages
    )
    assert "contract" in graph
    assert "batch" in optimized
    assert "kernel" in loops
    assert ".text" in assembly
