"""Mixtures of experts, against ONNX Runtime, and against NumPy where its CPU has no kernel."""

import numpy as np
import onnx
import plait
import pytest

from onnx_models import assert_same, load
from single_ops import Node, fixed, noise

EXPERTS, WIDTH, INNER = 6, 32, 64
SWIGLU = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 0.7,
}


def layer_shapes(attributes):
    fused = 2 if attributes.get("swiglu_fusion") else 1
    return (EXPERTS, fused * INNER, WIDTH), (EXPERTS, WIDTH, INNER)


def tokens(count):
    return noise(count, WIDTH), noise(count, EXPERTS)


def mixture(*more, **attributes):
    layers = [
        fixed(noise(*shape[:rank], scale=0.2))
        for shape in layer_shapes(attributes)
        for rank in (3, 2)
    ]
    return Node("com.microsoft.MoE", *tokens(9), *layers, *more, **attributes)


def quantized(bits, block=0, zeros=False, shares=None, **attributes):
    random = np.random.default_rng(0)

    def codes(shape):
        row = -(-shape[-1] * bits // 8)
        return fixed(random.integers(0, 256, (*shape[:-1], row)), "u1")

    layers, zero_points = [], []
    for shape in layer_shapes(attributes):
        steps = (*shape[:2], shape[2] // block) if block else shape[:2]
        scales = fixed((1 + random.random(steps)) / 2 ** (bits + 1), "f4")
        layers += [codes(shape), scales, fixed(noise(*shape[:2]))]
        zero_points.append(codes(steps) if zeros else None)
    attributes |= {"expert_weight_bits": bits, "k": 2} | ({"block_size": block} if block else {})
    inputs = *tokens(9), *layers, None, None, None, *zero_points, None, shares
    return Node("com.microsoft.QMoE", *inputs, **attributes)


CASES = {
    "one expert": mixture(),
    "gelu": mixture(k=2, activation_type="gelu", normalize_routing_weights=1),
    "silu": mixture(k=3, activation_type="silu"),
    "all experts": mixture(k=EXPERTS, activation_type="identity"),
    "swiglu": mixture(k=2, normalize_routing_weights=1, **SWIGLU),
    "4 bits": quantized(4, normalize_routing_weights=1, **SWIGLU),
    "8 bits": quantized(8, zeros=True, normalize_routing_weights=1, **SWIGLU),
    "zero points": quantized(4, zeros=True, normalize_routing_weights=1, **SWIGLU),
    "blocks": quantized(4, 16, zeros=True, normalize_routing_weights=1, **SWIGLU),
    "given shares": quantized(4, 32, shares=abs(noise(9, EXPERTS))[::-1].copy(), **SWIGLU),
}


@pytest.mark.parametrize("name", CASES)
def test_results_are_onnxruntimes(name):
    assert_same(CASES[name].by_plait(symbolic=True), CASES[name].by_onnxruntime(), atol=1e-4)


@pytest.mark.parametrize("name", ["swiglu", "8 bits", "blocks"])
def test_experts_are_packed_ahead_and_stay_as_narrow_as_they_are_stored(command, name):
    onnx.save(CASES[name].model(symbolic=True), "experts.onnx")
    graph = command("show", "experts.onnx", "--stage", "optimized").stdout
    kind = {"swiglu": "from_panels", "8 bits": "from_u8_panels", "blocks": "from_u4_panels"}[name]
    assert graph.count(kind) == 2
    assert command("show", "experts.onnx", "--stage", "remarks").stdout == ""


def test_a_layer_trains_through_frozen_quantized_experts(command):
    model = CASES["blocks"].model(symbolic=True)
    model.graph.node[0].input[0] = "scaled"
    model.graph.node.insert(0, onnx.helper.make_node("Mul", ["in0", "gain"], ["scaled"]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(1 + noise(WIDTH) / 4, "gain"))
    onnx.save(model, "experts.onnx")
    np.savez("data.npz", **CASES["blocks"].feeds, y=CASES["blocks"].by_onnxruntime()[0])
    flags = "--data data.npz --label y --loss mse --lr 0.02 --epochs 20 -o out.onnx"
    command("train", "experts.onnx", *flags.split())
    before, after = (
        {x.name: onnx.numpy_helper.to_array(x) for x in each.graph.initializer}
        for each in (model, onnx.load("out.onnx"))
    )
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"gain", "in4", "in7"}  # And the experts' biases.
    assert abs(after["gain"] - 1).mean() < abs(before["gain"] - 1).mean()


def test_shares_are_normalized_only_if_the_node_says_so():
    """ONNX Runtime's QMoE for the CPU always normalizes them, though its MoE does not."""
    (normalized,) = CASES["4 bits"].by_onnxruntime()
    terms = np.sort(np.exp(tokens(9)[1]))
    chosen = terms[:, -2:].sum(1, keepdims=True) / terms.sum(1, keepdims=True)
    assert_same(quantized(4, **SWIGLU).by_plait(), [normalized * chosen], atol=1e-4)


@pytest.mark.parametrize("count", [0, 1, 20])
def test_a_third_layer_multiplies_the_activation(count):
    third = noise(EXPERTS, INNER, WIDTH)[::-1].copy()
    node = mixture(fixed(third), k=2, activation_type="relu", normalize_routing_weights=1)
    first, first_bias, second, second_bias, _ = node.fixed.values()
    x, logits = tokens(count)
    expected = np.zeros_like(x)
    for row, token in enumerate(x):
        chosen = np.argsort(-logits[row])[:2]
        shares = np.exp(logits[row, chosen])
        for e, share in zip(chosen, shares / shares.sum(), strict=True):
            hidden = np.maximum(first[e] @ token + first_bias[e], 0) * (third[e] @ token)
            expected[row] += share * (second[e] @ hidden + second_bias[e])
    actual = load(node.model(symbolic=True)).run(None, {"in0": x, "in1": logits})
    assert_same(actual, [expected], atol=1e-4)


def test_swiglus_halves_may_follow_each_other_or_be_layers_of_their_own():
    first, bias, *second = CASES["swiglu"].fixed.values()
    halves = [(first[:, start::2].copy(), bias[:, start::2].copy()) for start in (0, 1)]
    stacked = [np.concatenate(parts, axis=1) for parts in zip(*halves, strict=True)]
    for fusion, layers in ((2, [*stacked, *second]), (0, [*halves[0], *second, *halves[1]])):
        attributes = SWIGLU | {"swiglu_fusion": fusion, "k": 2, "normalize_routing_weights": 1}
        node = Node("com.microsoft.MoE", *tokens(9), *map(fixed, layers), **attributes)
        assert_same(node.by_plait(), CASES["swiglu"].by_onnxruntime(), atol=1e-4)


def test_a_quantized_third_layer_is_as_the_half_that_it_stands_for():
    fused = quantized(8, normalize_routing_weights=1, **SWIGLU)
    arrays = list(fused.fixed.values())
    first, third = ([x[:, start::2].copy() for x in arrays[:3]] for start in (0, 1))
    attributes = SWIGLU | {"swiglu_fusion": 0, "k": 2, "normalize_routing_weights": 1}
    layers = map(fixed, [*first, *arrays[3:], *third])
    node = Node("com.microsoft.QMoE", *tokens(9), *layers, expert_weight_bits=8, **attributes)
    assert_same(node.by_plait(), fused.by_onnxruntime(), atol=1e-4)


def test_swiglu_needs_its_second_half():
    with pytest.raises(plait.Error, match="swiglu_fusion must be 0 with a third layer"):
        mixture(activation_type="swiglu").by_plait()
