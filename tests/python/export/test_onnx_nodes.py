"""ONNX's node tests, written again from Plait's graph of each and run by ONNX Runtime."""

import re
import subprocess

import onnx
from onnx import numpy_helper
from onnx.backend.test import BackendTest

from folders import BUILD
from node_cases import NODE_CASES, PASSING, RANDOM, as_array
from written_models import open_checked, run_on_values

# These cases ask for more than their ops give in ONNX Runtime. Each has the error to allow.
ABSOLUTE_ERRORS = {
    # Its LogSoftmax takes the log of a sum that rounds to 1.
    "(logsoftmax_small_log_probability|sce_small_loss)_float32.*": 2e-7,
    "(logsoftmax_small_log_probability|sce_small_loss)_float64.*": 1e-16,
    # Its Gelu adds 1 to a tanh near -1.
    "geglu_tanh.*": 4e-7,
    # Two steps of f16, after a chain of ops that each round to it.
    "attention_4d_causal_fp16_expanded": 2**-11,
}


def with_settings_built_in(model, feed):
    """An input that decides a rank or an axis must be a constant for there to be one graph."""
    fixed = onnx.ModelProto()
    fixed.CopyFrom(model)
    del fixed.graph.input[:]
    for port in model.graph.input:
        if feed[port.name].dtype.kind in "bi":
            fixed.graph.initializer.append(numpy_helper.from_array(feed[port.name], port.name))
        else:
            fixed.graph.input.append(port)
    return fixed


def feed_of(case):
    ((inputs, _),) = case.data_sets
    return {port.name: as_array(x) for port, x in zip(case.model.graph.input, inputs, strict=False)}


def write_again(folder, models):
    """The messages for those that are refused."""
    folder.mkdir()
    for name, model in models.items():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    subprocess.run([BUILD / "bin" / "plait_onnx_cases", "again", folder], check=True)
    return {path.stem: path.read_text() for path in folder.glob("*.error")}


def check(name, path):
    case = NODE_CASES[name]
    expected = list(map(as_array, case.data_sets[0][1]))
    actual = run_on_values(open_checked(path), feed_of(case))
    if name in RANDOM:
        assert [(y.dtype, y.shape) for y in actual] == [(y.dtype, y.shape) for y in expected]
    else:
        errors = [error for cases, error in ABSOLUTE_ERRORS.items() if re.fullmatch(cases, name)]
        BackendTest.assert_similar_outputs(expected, actual, case.rtol, max([case.atol, *errors]))


def test_onnx_runtime_gives_the_expected_values_of_each_node_case(tmp_path):
    names = sorted({*PASSING, *RANDOM})
    open_ones = write_again(tmp_path / "plain", {name: NODE_CASES[name].model for name in names})
    assert all("no single graph" in message for message in open_ones.values()), open_ones
    fixed = {
        name: with_settings_built_in(NODE_CASES[name].model, feed_of(NODE_CASES[name]))
        for name in open_ones
    }
    assert write_again(tmp_path / "fixed", fixed) == {}

    faults = []
    for name in names:
        try:
            check(name, tmp_path / ("fixed" if name in fixed else "plain") / f"{name}.written")
        except Exception as error:
            faults.append(f"{name}: {' '.join(str(error).split())[:400]}")
    assert not faults, "\n".join(faults)
