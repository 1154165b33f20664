"""Ops whose kernels choose among algorithms by their sizes, at sizes that reach each of those."""

import numpy as np
import onnx
import pytest

from onnx_models import assert_same, load, parse, run
from single_ops import Node, fixed, integers, noise

EXACT = {"rtol": 0, "atol": 0}


def lines_to_sort(shape, dtype):
    """In random order, with many ties, all equal, and already sorted."""
    random = np.random.default_rng(shape)
    if np.dtype(dtype).kind == "f":
        spread = (100 * random.standard_normal(shape)).astype(dtype)
        ties = random.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1], shape)
    else:
        ends = np.iinfo(dtype)
        spread = random.integers(ends.min, ends.max, shape, dtype, endpoint=True)
        ties = random.choice(np.array([ends.min, ends.max, 0, 1], dtype), shape)
    small = random.integers(0, 100, shape).astype(dtype)
    return [spread, ties.astype(dtype), small, np.zeros(shape, dtype), np.sort(spread, axis=1)]


def stable_top_k(x, k, largest):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis=1, kind="stable")[:, :k]
    return [np.take_along_axis(x, order, 1), order]


@pytest.mark.parametrize(
    ("dtype", "largest"), [("f4", 1), ("f8", 0), ("f2", 0), ("i8", 1), ("u4", 0), ("i1", 1)]
)
def test_top_k_is_a_stable_sort_at_every_size(dtype, largest):
    node = Node(
        "TopK", np.zeros((1, 1, 1), dtype), np.array([1]), axis=1, largest=largest, outputs=2
    )
    session = load(node.model(symbolic=True))
    sizes = [(2, 0, 1, 0), (2, 300, 1, 0), (3, 1, 1, 1), (2, 17, 1, 17), (2, 97, 1, 1)]
    sizes += [(2, 500, 2, 490), (2, 1000, 1, 30), (1, 5003, 1, 5003), (1, 20_001, 1, 2500)]
    sizes += [(2, 9, 37, 9), (1, 70, 16, 3), (2, 9001, 1, 5), (1, 2048, 2, 2)]
    for *shape, k in sizes:
        for x in lines_to_sort(shape, dtype):
            assert_same(run(session, [x, np.array([k])]), stable_top_k(x, k, largest), **EXACT)


@pytest.mark.parametrize(
    ("shape", "k"),
    [((37, 8), 2), ((37, 12), 12), ((2, 21, 19), 1), ((3, 4000), 1), ((3, 999), 1), ((3, 999), 7)],
)
def test_top_k_of_fixed_sizes_is_a_stable_sort(shape, k):
    session = load(Node("TopK", noise(*shape), integers(k), axis=1, outputs=2).model())
    for x in lines_to_sort(shape, "f4"):
        assert_same(run(session, [x]), stable_top_k(x, k, largest=True), **EXACT)


def as_complex(x):
    return x @ [1, 1j] if x.shape[-1] == 2 else x[..., 0]


@pytest.mark.parametrize(("parts", "onesided", "inverse"), [(2, 0, 0), (1, 1, 0), (1, 0, 1)])
def test_one_compiled_transform_serves_every_length(parts, onesided, inverse):
    name = f"<onesided = {onesided}, inverse = {inverse}>"
    session = load(parse(f"double[b, n, {parts}] x", f"out = DFT{name}(x)"))
    for length in [*range(1, 50), 64, 121, 202, 343, 400, 441, 1000, 1009, 1024, 4096, 6000]:
        x = noise(3, length, parts, dtype="f8")
        x[1] = np.nan
        expected = (np.fft.ifft if inverse else np.fft.fft)(as_complex(x))
        (y,) = run(session, [x])
        bins = length // 2 + 1 if onesided else length
        np.testing.assert_allclose(as_complex(y), expected[:, :bins], 0, 1e-14 * length)


@pytest.mark.parametrize(("length", "parts"), [(20, 1), (96, 2), (400, 1), (254, 1), (375, 2)])
def test_frames_of_a_fixed_length_are_transformed(length, parts):
    x, window = noise(2, 1500, parts), noise(length)
    (y,) = Node("STFT", x, fixed(77), fixed(window), onesided=int(parts == 1)).by_plait()
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x.astype("f8")), length, 1)
    expected = (np.fft.rfft if parts == 1 else np.fft.fft)(frames[:, ::77] * window)
    np.testing.assert_allclose(as_complex(y), expected, rtol=2e-7, atol=1e-12)


@pytest.mark.parametrize("parts", [1, 2])
def test_columns_are_transformed(parts):
    x = noise(2, 48, 11, parts, dtype="f8")
    (y,) = Node("DFT", x, None, fixed(1)).by_plait(symbolic=parts == 2)
    np.testing.assert_allclose(as_complex(y), np.fft.fft(as_complex(x), axis=1), 0, 1e-13)


def test_one_signal_that_lies_in_columns_is_transformed():
    x = noise(2, 64)
    (actual,) = run(load(parse("float[2, 64] x", "t = Transpose(x) out = DFT(t)", 21)), [x])
    np.testing.assert_allclose(as_complex(actual), np.fft.fft(as_complex(x.T)), atol=1e-4)


def crowded_boxes(classes, count):
    """Most overlap, so that the candidates that are selected first run out."""
    random = np.random.default_rng(count)
    corners = random.random((1, count, 2), "f4")
    boxes = np.concatenate([corners, corners + 1 + random.random((1, count, 2), "f4")], 2)
    return [boxes, random.permutation(classes * count).astype("f4").reshape(1, classes, count)]


@pytest.mark.parametrize(("most", "overlap"), [(6, 0.25), (5000, 0.7)])
def test_suppression_of_many_classes_keeps_what_onnxruntime_keeps(most, overlap):
    limits = integers(most), fixed([overlap], "f4"), fixed([5000], "f4")
    node = Node("NonMaxSuppression", *crowded_boxes(20, 1500), *limits)
    assert_same(node.by_plait(), node.by_onnxruntime())


def test_a_box_that_is_not_finite_overlaps_none():
    boxes = np.array([[[0, 0, 1, 1], [0, 0, np.nan, 1], [0, 0, 1, np.inf], [0, 0, 1, 1]]], "f4")
    scores = np.array([[[2, 4, 3, 1]]], "f4")
    (kept,) = Node("NonMaxSuppression", boxes, scores, integers(9), fixed([0.5], "f4")).by_plait()
    assert kept[:, 2].tolist() == [1, 2, 0]


def test_positions_are_found_at_any_density():
    session = load(parse("float[a, b] x", "out = NonZero(x)"))
    for shape in [(1, 31), (3, 32), (7, 1001), (64, 64)]:
        for share in [0, 0.01, 0.5, 1]:
            x = (np.random.default_rng(0).random(shape) < share).astype("f4")
            assert_same(run(session, [x]), [np.array(np.nonzero(x))])


def test_determinants_and_inverses_are_numpys():
    x = np.zeros((1, 1, 1))
    determinant, inverse = (
        load(Node(op, x).model(symbolic=True)) for op in ("Det", "com.microsoft.Inverse")
    )
    for size in [1, 2, 3, 7, 8, 9, 33, 40, 64, 70]:
        x = noise(5, size, size, dtype="f8")
        assert_same(run(determinant, [x]), [np.linalg.det(x)], 1e-10, 0)
        assert_same(run(inverse, [x]), [np.linalg.inv(x)], 1e-9, 1e-10)
    x = np.array([[[1, 2], [3, 6]], [[1, np.nan], [0, 1]], [[0, 2], [1, 0]]])
    assert_same(run(determinant, [x]), [np.array([0, np.nan, -2])], **EXACT)
    inverses = run(inverse, [x])[0]
    assert np.isnan(inverses[:2]).all()
    assert inverses[2].tolist() == [[0, 1], [0.5, 0]]


@pytest.mark.parametrize("symbolic", [False, True])
def test_an_einsum_avoids_an_outer_product_that_no_memory_holds(symbolic):
    x = np.ones((1, 2**20), "f4")
    node = Node("Einsum", x, x, x, x, equation="ai,aj,ai,aj->a")
    assert node.by_plait(symbolic)[0] == 2.0**40


@pytest.mark.parametrize(
    "equation",
    ["ki,kj,k->ij", "bi,rij,bj->br", "ij,jk,kl,l->i", "bii,bj->jb", "bij,bj->bi", "i,jk,ki,b"],
)
def test_an_einsum_is_numpys_in_any_order(equation):
    sizes = {"b": 3, "i": 20, "j": 17, "k": 40, "l": 5, "r": 2}
    terms = equation.split("->")[0].split(",")
    operands = [noise(*(sizes[label] for label in term), dtype="f8") for term in terms]
    (y,) = Node("Einsum", *operands, equation=equation).by_plait()
    np.testing.assert_allclose(y, np.einsum(equation, *operands), 1e-10, 1e-10)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    "equation",
    [
        "mk,skn->msn",
        "km,stkn->nstm",
        "mtk,skn->smtn",
        "tmk,stkn->msn",
        "mk,snk->msn",
        "mkt,sntk->msn",
    ],
)
def test_one_matrix_meets_a_stack_of_wide_ones(equation, symbolic):
    sizes = {"m": 9, "k": 21, "n": 133, "s": 3, "t": 2}
    terms = equation.split("->")[0].split(",")
    operands = [noise(*(sizes[label] for label in term)) for term in terms]
    (y,) = Node("Einsum", *operands, equation=equation).by_plait(symbolic)
    np.testing.assert_allclose(y, np.einsum(equation, *operands), 1e-4, 1e-4)


def test_a_large_pool_of_grams_is_counted_as_onnxruntime_does():
    random = np.random.default_rng(0)
    pairs = [token for pair in random.permutation(900)[:500] for token in divmod(int(pair), 30)]
    node = Node(
        "TfIdfVectorizer", random.integers(-2, 33, (3, 200)), mode="TF", min_gram_length=1,
        max_gram_length=2, max_skip_count=2, ngram_counts=[0, 25], ngram_indexes=range(525),
        pool_int64s=[*range(25), *pairs],
    )  # fmt: skip
    assert_same(node.by_plait(), node.by_onnxruntime(), **EXACT)


@pytest.mark.parametrize("dtype", ["f4", "i8"])
@pytest.mark.parametrize(("axis", "reverse"), [(0, 0), (1, 0), (1, 1)])
def test_running_sums_are_numpys_along_and_across_vectors(dtype, axis, reverse):
    node = Node("CumSum", np.zeros((1, 1), dtype), fixed(axis), reverse=reverse)
    session = load(node.model(symbolic=True))
    order = np.s_[:, ::-1] if reverse else np.s_[:]
    for shape in [(2, 0), (1, 1), (3, 8), (70, 37), (3, 2500)]:
        x = np.round(noise(*shape, scale=100)).astype(dtype)
        if dtype == "f4":
            x[-1:, 20:21] = np.inf
        assert_same(run(session, [x]), [np.cumsum(x[order], axis)[order]], **EXACT)


def linear_attention(rule, tokens, query_heads, width, value_width, decay_width):
    widths = query_heads * width, 2 * width, 2 * value_width
    operands = [noise(2, tokens, size, scale=width**-0.5) for size in widths]
    decay = -abs(noise(2, tokens, 2 * decay_width)) if "gated" in rule else None
    rate = abs(noise(2, tokens, 2, scale=0.3)) if "delta" in rule else None
    return Node(
        "com.microsoft.LinearAttention", *operands, noise(2, 2, width, value_width), decay, rate,
        outputs=2, q_num_heads=query_heads, kv_num_heads=2, update_rule=rule,
    )  # fmt: skip


@pytest.mark.parametrize(
    "case",
    [("gated_delta", 9, 4, 35, 70, 35), ("delta", 1, 2, 32, 128, 1), ("gated", 4, 2, 8, 16, 1)],
)
def test_linear_attention_with_wide_heads_is_onnxruntimes(case):
    node = linear_attention(*case)
    for symbolic in (False, True):
        assert_same(node.by_plait(symbolic), node.by_onnxruntime())


WITH_KERNELS = {
    "linear_attention": linear_attention("gated_delta", 3, 4, 4, 5, 1),
    "roots_of_unity": Node("DFT", noise(2, 263, 1, dtype="f8"), onesided=1),
    "fft_pass": Node("STFT", noise(1, 200, 1, dtype="f8"), fixed(30), noise(64, dtype="f8")),
    "suppression": Node(
        "NonMaxSuppression",
        *crowded_boxes(3, 40),
        integers(4),
        fixed([0.4], "f4"),
        fixed([30], "f4"),
    ),
    "true_positions": Node("NonZero", noise(5, 9) > 0),
    "determinant": Node("Det", noise(2, 5, 5)),
    "inverse": Node("com.microsoft.Inverse", noise(2, 5, 5)),
}


@pytest.mark.parametrize("kernel", WITH_KERNELS)
def test_a_saved_model_keeps_the_kernel_whose_body_other_devices_run(command, kernel):
    node = WITH_KERNELS[kernel]
    onnx.save(node.model(), "model.onnx")
    command("convert", "model.onnx", "-o", "model.plait")
    assert f" {kernel}" in command("show", "model.plait", "--stage", "loops").stdout
    np.savez("in.npz", **node.feeds)
    # The others compute in f64.
    tolerances = (1e-4, 1e-6) if kernel == "linear_attention" else (1e-6, 1e-9)
    for device in ("cpu", "reference", "opencl"):
        command("run", "model.plait", "-i", "in.npz", "-o", "out.npz", "--device", device)
        assert_same(list(np.load("out.npz").values()), node.by_plait(), *tolerances)


@pytest.mark.parametrize(
    ("kernel", "shape", "op"), [("fft_pass", "[3, n, 1]", "DFT"), ("determinant", "[n, n]", "Det")]
)
def test_a_model_that_is_saved_for_one_size_keeps_its_kernel(command, kernel, shape, op):
    onnx.save(parse(f"float{shape} x", f"out = {op}(x)"), "model.onnx")
    command("convert", "model.onnx", "--dim", "n=400", "-o", "model.plait")
    assert f" {kernel}" in command("show", "model.plait", "--stage", "loops").stdout


LINEAR = {
    "real": "out = DFT<onesided = 1>(a)",
    "complex": "b = Concat<axis = 2>(a, a) out = DFT<inverse = 1>(b)",
    "frames": "step = Constant<value_int = 9>() size = Constant<value_int = 50>()"
    ' out = STFT(a, step, "", size)',
}


@pytest.mark.parametrize("name", LINEAR)
def test_the_gradient_of_a_transform_is_its_transpose(command, name):
    length = 74
    matrix = run(
        load(parse(f"float[n, {length}, 1] a", LINEAR[name])),
        [np.eye(length, dtype="f4")[..., None]],
    )[0]
    weight = f"float[1, {length}, 1] w = {{{', '.join(['0'] * length)}}}"
    onnx.save(
        parse("float[1, 1, 1] x", f"a = Mul(w, x) {LINEAR[name]}", weights=weight), "model.onnx"
    )
    labels = noise(1, *matrix.shape[1:])
    np.savez("data.npz", x=np.ones((1, 1, 1), "f4"), y=labels)
    flags = f"--label y --loss mse --optimizer sgd --lr {labels.size / 2} --steps 1 -o out.onnx"
    command("train", "model.onnx", "--data", "data.npz", *flags.split())
    trained = onnx.numpy_helper.to_array(onnx.load("out.onnx").graph.initializer[0])
    assert_same([trained.ravel()], [matrix.reshape(length, -1) @ labels.ravel()], atol=1e-4)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("exponent", [-1, -0.5, 0.25, 0.5, 0.75, 1.5])
def test_a_power_of_a_few_quarters_keeps_the_limits_of_pow(exponent, dtype):
    x = np.array([-np.inf, -2, -0.0, 0, 0.3, 7, np.inf, np.nan], dtype)
    (y,) = Node("Pow", x, np.array(exponent, dtype)).by_plait()
    with np.errstate(all="ignore"):
        expected = np.power(x.astype("f8"), np.full(x.shape, float(exponent)))
    np.testing.assert_allclose(y, expected, rtol=1e-3)
