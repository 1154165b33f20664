"""Accuracy at the ends of the range, and the distributions of the random ops."""

import numpy as np
import pytest

from onnx_models import assert_same, load, parse, run
from single_ops import Node, noise

FUNCTIONS = {
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
}
DRAWS = 100_000


@pytest.mark.parametrize(("dtype", "name"), [("f4", "float"), ("f8", "double")])
def test_elementary_functions_are_accurate_over_the_whole_range(dtype, name):
    limits = np.finfo(dtype)
    near = np.geomspace(limits.eps, 1, 500)
    sizes = [
        np.geomspace(float(limits.tiny) * 4, float(limits.max) / 2, 5000),
        np.linspace(0, 4, 5000),
        np.log(limits.max) + np.linspace(-1, 1, 100),
        1 - near,
        1 + near,
        [1, limits.max, np.inf, np.nan],
    ]
    x = np.concatenate([*sizes, *map(np.negative, sizes)]).astype(dtype)
    model = parse(f"{name}[n] x", " ".join(f"out_{op} = {op}(x)" for op in FUNCTIONS), opset=29)
    for got, (op, function) in zip(run(load(model), [x]), FUNCTIONS.items(), strict=True):
        with np.errstate(all="ignore"):
            wanted = function(x.astype(np.longdouble)).astype(dtype)
        np.testing.assert_allclose(got, wanted, rtol=6 * limits.eps, err_msg=op)


def test_a_long_transform_of_prime_length_is_accurate():
    x = noise(1, 100_003, 2, dtype="f8")
    (y,) = Node("DFT", x).by_plait(symbolic=True)
    np.testing.assert_allclose(y @ [1, 1j], np.fft.fft(x @ [1, 1j]), rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (Node("Gemm", np.full((1, 8), 200, "f2"), np.full((8, 1), 200, "f2"), alpha=0.01), 3200),
        (Node("Gemm", np.array([[2**60 + 1]]), np.array([[1]]), alpha=2.0), 2**61 + 2),
        (
            Node(
                "ScatterND",
                np.zeros(1, "f2"),
                np.zeros((4096, 1), "i8"),
                np.ones(4096, "f2"),
                reduction="add",
            ),
            4096,
        ),
        (Node("Einsum", *(np.full(1, x, "f2") for x in (400, 400, 0.125)), equation="i,i,i"), 2e4),
        (Node("Sum", *(np.array(x, "f2") for x in (6e4, 6e4, -6e4))), 6e4),
        (Node("ReduceMean", np.full(4, 2**30, "i4")), 2**30),
        (Node("ReduceL2", np.full(4, 2**20, "i4")), 2**21),
        (Node("Pow", np.array(-1, "f4"), np.array(2**24 + 1)), -1),
        (Node("Range", np.array(3), np.array(8), np.array(2**63 - 1)), 3),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_result_that_fits_survives_a_step_that_would_not(node, expected):
    assert node.by_plait()[0].item() == expected


@pytest.mark.parametrize("width", [7, 96, 5000])
def test_a_norm_keeps_its_digits_beside_a_large_mean(width):
    x = noise(3, width) + np.float32(1e4)
    (y,) = Node("LayerNormalization", x, np.ones(width, "f4"), epsilon=0.0).by_plait()
    exact = x.astype("f8") - x.mean(axis=1, keepdims=True, dtype="f8")
    np.testing.assert_allclose(y, exact / exact.std(axis=1, keepdims=True), rtol=0, atol=2e-6)


def test_a_mask_of_one_key_broadcasts_before_opset_24():
    x = noise(1, 2, 3, 4)
    masked = Node("Attention", x, x, x, np.ones((3, 1), bool), opset=23)
    assert_same(masked.by_plait(symbolic=True), Node("Attention", x, x, x, opset=23).by_plait())


def test_a_scale_of_one_at_run_time_keeps_images_apart():
    x = np.array([1, np.inf, 3], "f4").reshape(3, 1, 1)
    (y,) = Node("Resize", x, None, np.ones(3, "f4"), mode="cubic").by_plait()
    assert_same([y], [x])


def test_a_point_outside_the_image_reads_zero_whatever_the_border_holds():
    grid = np.array([[[-9], [np.inf], [-1e30]]], "f4")
    (y,) = Node("GridSample", np.full((1, 1, 2), np.inf, "f4"), grid).by_plait()
    assert_same([y], [np.zeros((1, 1, 3), "f4")])


def test_an_ignored_target_adds_nothing_even_at_infinite_loss():
    scores = np.array([[-np.inf, -1], [-2, -3]], "f4")
    node = Node("NegativeLogLikelihoodLoss", scores, np.array([0, 1]), ignore_index=0)
    assert_same(node.by_plait(), [np.array(3, "f4")])


@pytest.mark.parametrize(
    ("node", "dtype", "mean", "deviation"),
    [
        (Node("RandomNormal", shape=[DRAWS], mean=3.0, scale=2.0), "f4", 3, 2),
        (Node("RandomNormalLike", np.zeros((4, DRAWS), "i1"), dtype=10), "f2", 0, 1),
        (Node("RandomUniform", shape=[DRAWS], low=-1.0, high=5.0, dtype=11), "f8", 2, 3**0.5),
        (Node("RandomUniformLike", np.zeros((1, DRAWS), "f4"), seed=0.5), "f4", 0.5, 12**-0.5),
        (Node("Bernoulli", np.full((1, DRAWS), 0.2, "f4"), dtype=9), "?", 0.2, 0.4),
        (
            Node("Multinomial", np.array([[900, -np.inf, 901.386]], "f4"), sample_size=DRAWS),
            "i4",
            1.6,
            0.8,
        ),
        (Node("Dropout", np.ones(DRAWS, "f4"), np.array(0.2, "f4"), np.array(True)), "f4", 1, 0.5),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_random_op_has_its_distribution(node, dtype, mean, deviation):
    (y,) = node.by_plait(symbolic=True)
    assert y.dtype == dtype
    assert y.mean(dtype="f8") == pytest.approx(mean, abs=0.02 * deviation)
    assert y.std(dtype="f8") == pytest.approx(deviation, rel=0.02)


def test_only_the_same_seed_gives_two_nodes_the_same_numbers():
    seeds = ["", "", "<seed = 0.0>", "<seed = 1.0>", "<seed = 1.5>", "<seed = 1.5>"]
    body = " ".join(f"out{i} = RandomUniformLike {seed} (x)" for i, seed in enumerate(seeds))
    model = parse("float[n] x", body)
    for node in model.graph.node:
        node.name = "the same"
    draws = [y.tobytes() for y in run(load(model), [np.zeros(8, "f4")])]
    assert len(set(draws)) == 5
    assert draws[4] == draws[5]
