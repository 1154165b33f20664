"""RNN, GRU and LSTM with symbolic batches and lengths, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import plait
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

from onnx_models import assert_same, load, run

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SLOTS = ["X", "W", "R", "B", "lengths", "h", "c", "P"]
FEATURES, WIDTH = 3, 5
# The length and the batch of each run, and the sequences' own lengths.
RUNS = [(4, [4, 0, 1, 3]), (1, [1]), (6, [2, 5])]


def recurrent(op, given, outputs=("Y", "Y_h", "Y_c"), dtype="f4", opset=14, **attributes):
    """A model of one node. `given` names the optional inputs that it has."""
    random = np.random.default_rng(0)
    ways = 2 if attributes.get("direction") == "bidirectional" else 1
    gates = GATES[op] * WIDTH
    used = [name if name in ["X", "W", "R", *given.split()] else "" for name in SLOTS]
    shapes = {"W": (gates, FEATURES), "R": (gates, WIDTH), "B": (2 * gates,), "P": (3 * WIDTH,)}
    weights = [
        numpy_helper.from_array(random.uniform(-0.7, 0.7, (ways, *shape)).astype(dtype), name)
        for name, shape in shapes.items()
        if name in used
    ]
    step = -1 if attributes.get("layout") else 1
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    state = (element, [*[ways, "batch"][::step], WIDTH])
    ports = {
        "X": (element, [*["length", "batch"][::step], FEATURES]),
        "lengths": (onnx.TensorProto.INT32, ["batch"]),
        "h": state,
        "c": state,
    }
    count = 8 if op == "LSTM" else 6
    outputs = outputs[: 3 if op == "LSTM" else 2]
    node = helper.make_node(op, used[:count], outputs, **{"hidden_size": WIDTH, **attributes})
    inputs = [helper.make_tensor_value_info(n, *ports[n]) for n in ports if n in node.input]
    results = [onnx.ValueInfoProto(name=name) for name in outputs if name]
    graph = helper.make_graph([node], "test", inputs, results, weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)])


def inputs_of(model, length, lengths, dtype="f4"):
    random = np.random.default_rng(1)
    sizes = {"length": length, "batch": len(lengths)}

    def value(port):
        shape = [sizes.get(d.dim_param, d.dim_value) for d in port.type.tensor_type.shape.dim]
        is_lengths = port.name == "lengths"
        return np.array(lengths, "i4") if is_lengths else random.normal(size=shape).astype(dtype)

    return [value(port) for port in model.graph.input]


def peer(model):
    return onnxruntime.InferenceSession(model.SerializeToString())


ALL = "B lengths h c P"
BOTH = {"direction": "bidirectional"}
CASES = {
    "rnn_plain": ("RNN", "", {}),
    "rnn_both_ways": ("RNN", ALL, {**BOTH, "activations": ["Relu", "Softsign"], "clip": 0.8}),
    "rnn_reversed": ("RNN", "B lengths", {"direction": "reverse", "opset": 7}),
    "gru_plain": ("GRU", "B h", {}),
    "gru_both_ways": ("GRU", ALL, {**BOTH, "clip": 0.8}),
    "gru_reset_after": ("GRU", ALL, {"linear_before_reset": 1, "direction": "reverse"}),
    "gru_reset_after_without_bias": ("GRU", "", {"linear_before_reset": 1, "outputs": ["", "h_"]}),
    "gru_activations": (
        "GRU",
        "B",
        {
            **BOTH,
            "activations": ["HardSigmoid", "LeakyRelu", "Sigmoid", "ScaledTanh"],
            "activation_alpha": [0.3, 0.1, 1.5],
            "activation_beta": [0.4, 0.7],
        },
    ),
    "lstm_plain": ("LSTM", "B", {"outputs": ["Y"]}),
    "lstm_both_ways": ("LSTM", ALL, {**BOTH, "clip": 0.6}),
    "lstm_coupled": ("LSTM", "c P", {"input_forget": 1, "outputs": ["", "", "Y_c"]}),
    "lstm_activations": (
        "LSTM",
        "B h",
        {
            **BOTH,
            "activations": [
                "hardsigmoid",
                "Elu",
                "Affine",
                "Sigmoid",
                "ThresholdedRelu",
                "Softplus",
            ],
            "activation_alpha": [0.25, 0.9, 0.5, 0.2],
            "activation_beta": [0.45, 0.1],
        },
    ),
    "lstm_default_alphas": ("LSTM", "B", {"activations": ["HardSigmoid", "LeakyRelu", "Elu"]}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_recurrent_op_agrees_with_onnx_runtime(case):
    op, given, options = CASES[case]
    model = recurrent(op, given, **options)
    ours, theirs = load(model), peer(model)
    for length, lengths in RUNS:
        inputs = inputs_of(model, length, lengths)
        assert_same(run(ours, inputs), run(theirs, inputs))


@pytest.mark.parametrize("op", GATES)
def test_the_batch_may_come_first(op):
    # ONNX Runtime lacks this layout.
    model = recurrent(op, ALL, **BOTH)
    inputs = inputs_of(model, *RUNS[0])
    sequence, *states = run(peer(model), inputs)
    swapped = [x.swapaxes(0, 1) if x.ndim == 3 else x for x in inputs]
    assert_same(
        run(load(recurrent(op, ALL, layout=1, **BOTH)), swapped),
        [sequence.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)],
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [("f2", 3e-3), ("f8", 1e-5)])
def test_other_floats_give_the_values_of_f32(dtype, tolerance):
    model = recurrent("LSTM", "B h c", dtype=dtype)
    inputs = inputs_of(model, *RUNS[2], dtype)
    wanted = run(peer(recurrent("LSTM", "B h c")), [x.astype("f4") for x in inputs])
    assert_same(run(load(model), inputs), [y.astype(dtype) for y in wanted], 0, tolerance)


def test_no_steps_give_zeros_and_no_sequences_give_nothing():
    model = recurrent("LSTM", "B h c", **BOTH)
    session = load(model)
    for length, batch in [(0, 3), (3, 0)]:
        state = np.zeros((2, batch, WIDTH), "f4")
        wanted = [np.zeros((length, 2, batch, WIDTH), "f4"), state, state]
        assert_same(run(session, inputs_of(model, length, [0] * batch)), wanted)


def test_a_length_outside_the_input_is_an_error():
    model = recurrent("GRU", "lengths")
    session = load(model)
    for wrong in (-1, 4):
        with pytest.raises(plait.Error, match="out of range"):
            run(session, inputs_of(model, 3, [2, wrong]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden_size": 4}, r"axis 1 of W f32\[1, 20, 3\]"),
        ({"hidden_size": -5}, "axis 1 of W"),
        ({"direction": "up"}, 'direction "up" is not supported'),
        ({"activations": ["Tanh"]}, "activations must have 3 entries, not 1"),
        ({"activations": ["Tanh", "Tanh", "Sine"]}, 'the activation "Sine" is not supported'),
        ({"clip": -1.0}, "clip must be above 0"),
    ],
)
def test_a_wrong_attribute_is_refused_by_name(options, message):
    with pytest.raises(plait.Error, match=message):
        load(recurrent("LSTM", "B", **options))


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_quantized_lstm_is_as_near_to_the_original_as_onnxruntime(per_channel, tmp_path):
    original = onnx.shape_inference.infer_shapes(recurrent("LSTM", ALL, **BOTH))
    quantize_dynamic(original, tmp_path / "int8.onnx", per_channel=per_channel)
    model = onnx.load(tmp_path / "int8.onnx")
    assert [node.op_type for node in model.graph.node] == ["DynamicQuantizeLSTM"]
    inputs = inputs_of(model, *RUNS[0])
    exact, ours, theirs = (run(s, inputs)[0] for s in (peer(original), load(model), peer(model)))
    assert abs(ours - exact).max() <= 1.5 * abs(theirs - exact).max()
