"""ONNX's own node tests for the ops that docs/onnx.md lists, and the models in tests/cases."""

import re
import warnings

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import plait
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from folders import ROOT
from onnx_models import assert_same, load, parse, run

OP_TABLE = (ROOT / "docs" / "onnx.md").read_text().split("| Family | Ops |")[1].split("\n\n")[0]
OPS = {op for row in OP_TABLE.splitlines()[2:] for op in row.split("|")[2].strip().split(", ")}

# The names of the cases that are refused, and what the message must say.
REFUSED = {
    r"(?i)float[468]e|int[24]|string": "element type .* is not supported",
    r"identity_(opt|sequence)": "only tensors are supported",
    r"training_dropout|training_mode": "training mode is not supported",
    r"maxpool_with_argmax": "output 1 is not supported",
    r"antialias": "antialias is not supported",
    r"tf_crop_and_resize": '"tf_crop_and_resize" is not supported',
}

# This case counts the part of a window that hangs past the input. ONNX Runtime does not, and gives
# the expected values instead.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    NODE_CASES = [
        case
        for case in collect_testcases()
        if "_expanded" not in case.name and {node.op_type for node in case.model.graph.node} <= OPS
    ]


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value) if is_proto else np.asarray(value)


def refusal_of(case):
    return next((cause for names, cause in REFUSED.items() if re.search(names, case.name)), None)


def with_constant_axes(model, inputs):
    """ONNX's cases give `axes` at run time, which real models do not."""
    fixed = onnx.ModelProto()
    fixed.CopyFrom(model)
    named = dict(zip((port.name for port in model.graph.input), inputs, strict=True))
    if "axes" in named:
        fixed.graph.initializer.append(numpy_helper.from_array(named.pop("axes"), "axes"))
    return fixed, list(named.values())


@pytest.mark.parametrize("case", [c for c in NODE_CASES if not refusal_of(c)], ids=lambda c: c.name)
def test_a_node_case_gives_its_expected_values(case):
    inputs, expected = ([as_array(value) for value in values] for values in case.data_sets[0])
    model, inputs = with_constant_axes(case.model, inputs)
    if case.name == DISPUTED:
        expected = run(onnxruntime.InferenceSession(model.SerializeToString()), inputs)
    # The expected values of narrow floats were rounded at each step, and Plait rounds once.
    dtype = expected[0].dtype
    steps = 2 * float(ml_dtypes.finfo(dtype).eps) if dtype.name in ("float16", "bfloat16") else 0
    assert_same(run(load(model), inputs), expected, max(case.rtol, steps), max(case.atol, 1e-6))


@pytest.mark.parametrize("case", [c for c in NODE_CASES if refusal_of(c)], ids=lambda c: c.name)
def test_a_node_case_is_refused_by_name(case):
    with pytest.raises(plait.Error, match=refusal_of(case)):
        load(case.model)


def test_the_manual_lists_exactly_the_supported_ops():
    known = {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""}
    model = parse("float[1] x", " ".join(f"out_{op} = {op}(x)" for op in sorted(known)))
    with pytest.raises(plait.Error, match="unsupported ops") as refusal:
        load(model)
    assert known - set(re.findall(r"(\w+) \(domain ai.onnx", str(refusal.value))) == OPS


def tensors(folder, kind):
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [as_array(onnx.load_tensor(folder / f"{kind}_{i}.pb")) for i in range(count)]


@pytest.mark.parametrize(
    "folder", sorted((ROOT / "tests" / "cases" / "models").iterdir()), ids=lambda path: path.name
)
def test_a_small_model_gives_its_expected_values(folder):
    session = plait.InferenceSession(folder / "model.onnx")
    data_sets = sorted(folder.glob("test_data_set_*"))
    assert data_sets
    for data in data_sets:
        assert_same(run(session, tensors(data, "input")), tensors(data, "output"))
