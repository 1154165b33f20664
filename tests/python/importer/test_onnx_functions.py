"""A model's own functions, opaque ops and sparse tensors."""

import numpy as np
import onnx
import plait
import pytest
from onnx import helper, numpy_helper

from onnx_graphs import assert_agrees, floats, model_of
from onnx_models import assert_same, load, run


def function(text, opset=18, overload=""):
    imports = f'opset_import: ["": {opset}, "local": 1]'
    return f'<domain: "local", overload: "{overload}", {imports}> {text}\n'


def with_functions(nodes, *functions, outputs="float[] y"):
    return model_of(f"(float[2, 3, 2] x) => ({outputs}) {{{nodes}}}" + "".join(functions))


LEAK = function("Leak <slope: float = 0.5> (x) => (y) {y = LeakyRelu<alpha: float = @slope>(x)}")

MODELS = {
    "attributes_are_given_passed_on_or_left_to_defaults": with_functions(
        "a = local.Leak(x) b = local.Twice<by = 0.1>(a) y = local.Twice(b)",
        LEAK,
        function("Twice <by> (x) => (y) {a = local.Leak<slope: float = @by>(x) y = Add(a, a)}"),
    ),
    "an_input_is_left_out": with_functions(
        "y, unused = local.Limit(x)",
        function("Limit (x, low) => (y, z) {y = Clip(x, low) z = Neg(y)}"),
    ),
    "overloads_differ": with_functions(
        "a = local.F:one(x) y = local.F:two(a)",
        function("F (x) => (y) {y = Neg(x)}", overload="one"),
        function("F (x) => (y) {y = Exp(x)}", overload="two"),
    ),
    "a_subgraph_has_calls_and_references": with_functions(
        "s = local.Repeat<by = 0.25>(x) y = local.Repeat<by = 2.0>(s)",
        LEAK,
        function(
            """Repeat <by> (u) => (y) {n = Constant<value_int = 2>()
            y = Loop<body = b (int64 i, bool go, float[] s) => (bool go_on, float[] next)
            {go_on = Identity(go) x = local.Leak<slope: float = @by>(s) next = Add(x, u)}>
            (n, "", u)}"""
        ),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_functions_agree_with_onnxruntime(name):
    assert_agrees(MODELS[name], [[floats(2, 3, 2)]])


def test_a_function_has_its_own_opset_and_may_give_its_input():
    model = with_functions(
        "y, z = local.Old(x)",
        function("Old (x) => (y, x) {y = ReduceSum<axes = [1]>(x)}", opset=11),
        outputs="float[] y, float[] z",
    )
    x = floats(2, 3, 2)
    assert_same(run(load(model), [x]), [x.sum(1, keepdims=True), x])


def test_recursion_is_refused():
    functions = function("A (x) => (y) {y = local.B(x)}"), function("B (x) => (y) {y = local.A(x)}")
    with pytest.raises(plait.Error, match="the function A calls itself"):
        load(with_functions("y = local.A(x)", *functions))


def test_exponential_expansion_is_refused():
    levels = [
        function(f"F{i} (x) => (y) {{a = local.F{i + 1}(x) y = local.F{i + 1}(a)}}")
        for i in range(40)
    ]
    with pytest.raises(plait.Error, match="F0 expands to too many nodes"):
        load(with_functions("y = local.F0(x)", *levels, function("F40 (x) => (y) {y = Neg(x)}")))


def test_an_unknown_op_with_stated_types_is_shown_but_not_run(command):
    text = """(float[n, 3] x) => (float[?, ?] y) <float[n, found] u>
        {u = local.Odd<k = 2, mode = "a">(x) y = Transpose(u)}"""
    onnx.save(model_of(text), "m.onnx")
    assert "y: f32[found, n]" in command("show", "m.onnx").stdout
    assert "Odd" in command("show", "m.onnx", "--stage", "graph").stdout
    for device in ("cpu", "reference"):
        assert "Odd (domain local)" in command.refuses("run", "m.onnx", "--device", device)


def test_the_summary_says_which_ops_cannot_run(command):
    def verdict(path):
        return [line for line in command("show", path).stdout.splitlines() if "cannot run" in line]

    expected = ["cannot run: Plait does not know the op Odd (domain local)"]
    twice = "(float[n] x) => (float[n] y) <float[n] u> {u = local.Odd(x) y = local.Odd(u)}"
    onnx.save(model_of(twice), "m.onnx")
    command("convert", "m.onnx", "-o", "m.plait")
    assert verdict("m.onnx") == verdict("m.plait") == expected
    # An input decides a rank, so there is no graph until the model is called.
    late = """(float[n] x, int64[k] shape) => (float[?] y) <float[n] u>
        {u = local.Odd(x) y = Reshape(u, shape)}"""
    onnx.save(model_of(late), "m.onnx")
    command.refuses("show", "m.onnx", "--stage", "graph")
    assert verdict("m.onnx") == expected
    onnx.save(model_of("(float[n] x) => (float[n] y) {y = RandomNormalLike(x)}"), "m.onnx")
    assert verdict("m.onnx") == []


def test_the_ml_domain_is_refused_whatever_its_types():
    with pytest.raises(plait.Error, match=r"unsupported op: Scaler \(domain ai\.onnx\.ml"):
        load(model_of("(float[2] x) => (float[2] y) {y = ai.onnx.ml.Scaler(x)}"))


def with_sparse(indices, dims=(2, 3)):
    parts = numpy_helper.from_array(np.float32([4, 5]), "w"), numpy_helper.from_array(indices)
    sparse = helper.make_sparse_tensor(*parts, dims)
    model = model_of("() => (float[2, 3] y) {y = Add(w, c)}")
    model.graph.sparse_initializer.append(sparse)
    model.graph.node.append(helper.make_node("Constant", [], ["c"], sparse_value=sparse))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors_are_made_dense(indices):
    assert_same(
        run(load(with_sparse(np.array(indices))), []), [np.float32([[0, 8, 0], [0, 0, 10]])]
    )


@pytest.mark.parametrize(
    ("indices", "dims", "message"),
    [
        ([1, 6], (2, 3), "out of range"),
        ([[0, 3], [1, 0]], (2, 3), "out of range"),
        ([1], (2, 3), "do not fit"),
        ([1, 5], (2**20, 2**20), "too large"),
    ],
)
def test_a_bad_sparse_tensor_is_refused(indices, dims, message):
    with pytest.raises(plait.Error, match=f'initializer "w": .*{message}'):
        load(with_sparse(np.array(indices), dims))
