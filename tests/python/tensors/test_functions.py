"""The functions beyond the array API standard, named axes, and libraries that build on it."""

import re
import subprocess
import sys

import array_api_compat
import einops
import einops.array_api
import numpy as np
import plait as pl
import pytest

from folders import BUILD, ROOT

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 3, 4))
W = RANDOM.normal(size=(4, 5))
IMAGE = RANDOM.normal(size=(1, 2, 4, 6))
LABELS = np.array([[0, 3, 1], [2, 2, 0]])

x = pl.asarray(X, axes=("batch", "time", "width"))
w = pl.asarray(W, axes=("width", "out"))
labels = pl.asarray(LABELS, axes=("batch", "time"))
plain, image = pl.asarray(X), pl.asarray(IMAGE)
pixels = pl.named(image, ("n", "channel", "row", "column"))


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)


def turned():
    angles = np.arange(3)[:, None] / 100 ** np.array([0, 0.5])
    pairs = (X[..., 0::2] + 1j * X[..., 1::2]) * np.exp(1j * angles)
    return np.stack([pairs.real, pairs.imag], -1).reshape(X.shape)


def spliced(position, value):
    changed = X.copy()
    changed[:, position] = value
    return changed


BLOCKS = IMAGE.reshape(1, 2, 2, 2, 3, 2)
CAUSAL = softmax(np.where(np.tri(3), X @ X.mT / 2, -np.inf)) @ X
TIMES = pl.iota(("time", 3))
KERNEL = pl.ones({"out": 1, "channel": 2, "row": 2, "column": 2}, dtype=pl.float64)

# An expression, the first letters of its axes, and its value.
CASES = [
    (lambda: pl.sum(x, "time", keepdims=True), "btw", X.sum(1, keepdims=True)),
    (lambda: pl.mean(x, axis=("width", "batch")), "t", X.mean((0, 2))),
    (lambda: pl.stddev(x, "width", 1), "bt", X.std(2, ddof=1)),
    (lambda: pl.logsumexp(x), "", np.log(np.exp(X).sum())),
    (lambda: pl.argmin(x, "time", keepdims=True), "btw", X.argmin(1, keepdims=True)),
    (lambda: pl.any_of(x > 1, "width"), "bt", (X > 1).any(2)),
    (lambda: pl.cumsum(x, "time"), "btw", X.cumsum(1)),
    (lambda: pl.reduce(x, "width", 0.5, "max"), "bt", X.max(2, initial=0.5)),
    (lambda: pl.top_k(x, 2, "width").indices, "btw", np.argsort(-X)[..., :2]),
    (lambda: pl.top_k(plain, 1, descending=False).values, "", X.min(2, keepdims=True)),
    (lambda: pl.nonzero(labels, "found")[1], "f", LABELS.nonzero()[1]),
    (lambda: pl.clamp(x, max=0.5), "btw", np.minimum(X, 0.5)),
    (lambda: pl.clip(pl.cast(labels, pl.uint8), np.int16(-1), np.int16(257)), "bt", LABELS),
    (lambda: pl.silu(x) + pl.softplus(x), "btw", X / (1 + np.exp(-X)) + np.logaddexp(X, 0)),
    (lambda: pl.sqrt(labels * labels), "bt", LABELS),
    (lambda: pl.contract(x, w, "width"), "bto", X @ W),
    (lambda: pl.contract(plain, pl.asarray(W.T), 2, 1), "", X @ W),
    (lambda: pl.einsum([x, w], ["out", "batch"]), "ob", np.einsum("btw,wo->ob", X, W)),
    (lambda: pl.einsum("btw,buw", plain, plain), "", np.einsum("btw,buw", X, X)),
    (lambda: pl.split(x, "width", {"head": -1, "part": 2}), "bthp", X.reshape(2, 3, 2, 2)),
    (lambda: pl.merge(x, ("batch", "time"), "row"), "rw", X.reshape(6, 4)),
    (lambda: pl.reshape(x, ("time", "width"), {"a": 2, "c": -1}), "bac", X.reshape(2, 2, 6)),
    (lambda: pl.rename(x, {"time": "batch", "batch": "time"}), "tbw", X),
    (lambda: pl.positional(pl.rename(w, "out", "o"), ("o", "width")), "", W.T),
    (lambda: pl.broadcast(labels, {"copy": 1}), "btc", LABELS[..., None]),
    (lambda: pl.stack([w, -w], "sign"), "swo", [W, -W]),
    (lambda: pl.tile(w, 2, "out"), "wo", np.tile(W, 2)),
    (lambda: pl.roll(w, 1, "out"), "wo", np.roll(W, 1, 1)),
    (lambda: pl.tril(w, "out", "width"), "wo", np.triu(W)),
    (lambda: pl.pad(w, {"out": (1, -1)}, 7), "wo", np.c_[np.full(4, 7), W[:, :-1]]),
    (lambda: pl.slice(w, "out", -1, 0, -2), "wo", W[:, -1:0:-2]),
    (
        lambda: x[{"width": labels, "time": slice(1, None)}],
        "bt",
        np.take_along_axis(X, LABELS[..., None], 2)[:, 1:, 0],
    ),
    (lambda: pl.gather_nd(w, [labels, labels], ("out", "width")), "bt", W[LABELS, LABELS]),
    (lambda: pl.scatter(x, 1, 9, "time"), "btw", spliced(1, 9)),
    (lambda: pl.scatter_add(x, -1, 9, "time"), "btw", spliced(2, X[:, 2] + 9)),
    (
        lambda: pl.update_slice(x, pl.read_slice(x, 0, 1, "time"), 2, "time"),
        "btw",
        spliced(2, X[:, 0]),
    ),
    (lambda: pl.one_hot(labels, ("class", 4)), "btc", np.eye(4)[LABELS]),
    (lambda: pl.softmax(x, "width"), "btw", softmax(X)),
    (lambda: pl.log_softmax(plain), "", np.log(softmax(X))),
    (lambda: pl.rms_norm(x, "width", 0), "btw", X / np.sqrt((X * X).mean(2, keepdims=True))),
    (lambda: pl.layer_norm(w, ("width", "out"), 0), "wo", (W - W.mean()) / W.std()),
    (
        lambda: pl.sparse_cross_entropy(x, labels, "width"),
        "bt",
        -np.log((softmax(X) * np.eye(4)[LABELS]).sum(2)),
    ),
    (lambda: pl.categorical(pl.random_key(0), x * 1e6, "width"), "bt", X.argmax(2)),
    (lambda: pl.rotary(x, TIMES, "width", base=100, interleaved=True), "btw", turned()),
    (lambda: pl.attention(x, x, x, "time", "time", "width", causal=True), "btw", CAUSAL),
    (lambda: pl.attention(plain, plain, plain, mask=pl.asarray(np.tri(3) > 0)), "", CAUSAL),
    (lambda: pl.max_pool(image), "", BLOCKS.max((3, 5))),
    (
        lambda: pl.average_pool(pixels, "column", kernel=3),
        "ncrc",
        IMAGE.reshape(1, 2, 4, 2, 3).mean(4),
    ),
    (
        lambda: pl.conv(pixels, KERNEL, ("row", "column"), "channel", stride=2),
        "norc",
        BLOCKS.sum((1, 3, 5))[None],
    ),
    (
        lambda: pl.conv_transpose(
            image, pl.ones((2, 1, 1, 2), pl.float64), stride=(1, 2), groups=2
        ),
        "",
        IMAGE.repeat(2, 3),
    ),
    (lambda: pl.interpolate(image, (2, 3), (2, 3)), "", BLOCKS.mean((3, 5))),
    (lambda: pl.interpolate(pixels, "row", 8, mode="nearest"), "ncrc", IMAGE.repeat(2, 2)),
]


@pytest.mark.parametrize(("expression", "initials", "wanted"), CASES)
def test_a_function_gives_its_axes_and_its_value(expression, initials, wanted):
    found = expression()
    assert ("".join(axis[0] for axis in found.axes), found.shape) == (initials, np.shape(wanted))
    np.testing.assert_allclose(np.asarray(found), wanted, rtol=1e-12, atol=1e-12)


def test_every_op_of_the_cpp_headers_is_a_function():
    headers = [ROOT / "include/plait/ops.hpp", *(ROOT / "include/plait/ops").iterdir()]
    declared = re.findall(r"PLAIT_API \S+ (\w+)\(", "".join(path.read_text() for path in headers))
    assert len(declared) > 100
    assert {name for name in declared if not hasattr(pl, name)} == {"real_range"}


def test_random_numbers_follow_from_their_key():
    key = pl.random_key(1)
    first, again = (pl.uniform(key, {"draw": 500}) for _ in range(2))
    other = pl.normal(pl.derive_key(key, 1), 500, pl.float64)
    assert pl.all(first == again)
    assert (float(pl.mean(first)), float(pl.std(other))) == pytest.approx((0.5, 1), abs=0.1)


def test_a_loop_over_offsets_compiles_once():
    numbers = pl.asarray(np.arange(9))
    before = pl.compilation_count()
    assert [numbers[i : i + 2].tolist() for i in range(8)] == [[i, i + 1] for i in range(8)]
    assert [int(numbers[i]) for i in range(9)] == [int(row) for row in numbers] == list(range(9))
    assert pl.compilation_count() - before == 3


def test_indexing_works_on_dynamic_axes():
    def program(rows, xp=pl):
        count = rows.shape[0]
        large = rows[rows[:, 0] > 0][::-2]
        return [rows[1:] - rows[:-1], rows[-1], rows[count // 2 :: -1], large, xp.roll(rows, 1)]

    compiled = pl.jit(lambda x: program(pl.positional(x, x.axes)), dynamic=["row"])
    before = pl.compilation_count()
    for rows in (W, W[:1], W[1:]):
        found = compiled(pl.asarray(rows, axes=("row", "column")))
        for part, wanted in zip(found, program(rows, np), strict=True):
            np.testing.assert_array_equal(np.asarray(part), wanted, strict=True)
    assert pl.compilation_count() - before == 1


def test_indexing_has_gradients():
    def total(rows):
        return pl.sum(rows[[0, 0, 3], [1, 1, -1]]) + pl.sum(rows[1:3, 0]) + pl.sum(rows[rows > 1])

    wanted = (W > 1) * 1.0
    np.add.at(wanted, ([0, 0, 3, 1, 2], [1, 1, -1, 0, 0]), 1)
    np.testing.assert_array_equal(np.asarray(pl.grad(total)(pl.asarray(W))), wanted)


def test_a_traced_start_needs_read_slice():
    numbers, start = pl.arange(5), pl.asarray(2)
    assert pl.jit(lambda i: pl.read_slice(numbers, i, 2, 0))(start).tolist() == [2, 3]
    with pytest.raises(IndexError, match="for a traced start, use read_slice"):
        pl.jit(lambda i: numbers[i : i + 2])(start)


def test_lists_and_numpys_arrays_index_too():
    for key in ([1, 0], (0, [], ...), (..., X[0, 0] > 0), ([0, 1], ..., [1, 2], 0), True):
        np.testing.assert_array_equal(np.asarray(plain[key]), X[key], strict=True)
    assert (3 in labels, 4 in labels) == (True, False)
    assert plain[pl.asarray(1) : 10**30].shape == (1, 3, 4)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: plain[2], IndexError, "index 2 is out of range for an axis of extent 2"),
        (lambda: plain[0, 0, 0, 0], IndexError, "4 axes are indexed, but the shape is [2, 3, 4]"),
        (lambda: plain[..., ...], IndexError, "an index may have only one ..."),
        (lambda: plain[0.5], IndexError, "an index must be an integer, a slice"),
        (lambda: plain[pl.ones(3) > 0], IndexError, "the mask [3] does not fit [2, 3, 4]"),
        (lambda: plain[::0], pl.Error, "slice: the step along axis 0 must not be 0"),
        (lambda: x[0], IndexError, 'so index them by name: x[{"batch": 0}]'),
        (lambda: x[{"depth": 0}], pl.Error, 'there is no axis "depth"'),
        (lambda: plain.__setitem__(0, 1), TypeError, "a tensor cannot be changed"),
        (lambda: iter(pl.ones(())), TypeError, "a scalar cannot be iterated over"),
        (lambda: pl.argmax(x), pl.Error, "have no order to flatten in; name an axis"),
        (lambda: pl.cumsum(plain), pl.Error, "cumsum: it needs an axis"),
        (lambda: pl.pad(w, {"out": 1}), TypeError, "pad: expected a dict from axes to pairs"),
        (lambda: pl.meshgrid("a"), TypeError, "meshgrid: expected a tensor, got str"),
        (lambda: pl.conv(pixels, KERNEL, "row"), TypeError, "give both `spatial` and `channels`"),
        (lambda: pl.tensordot(plain, plain, 4), pl.Error, "cannot share 4 axes"),
    ],
)
def test_a_mistake_is_named_at_its_line(mistake, error, message):
    line = mistake.__code__.co_firstlineno
    with pytest.raises(error, match=rf"^test_functions.py:{line}: .*{re.escape(message)}"):
        mistake()


def test_an_unknown_choice_is_refused():
    with pytest.raises(ValueError, match="mode must be one of 'nearest', 'linear', 'cubic', not 2"):
        pl.interpolate(image, 2, 3, mode=2)
    with pytest.raises(ValueError, match="api_version must be one of"):
        plain.__array_namespace__(api_version="2020.10")


@pytest.mark.parametrize("library", [einops, einops.array_api])
def test_einops_takes_tensors(library):
    def program(array):
        heads = library.rearrange(array, "b t (h w) -> (b h) w t", h=2)
        pooled = library.reduce(heads, "b w t -> t b", "mean")
        peaks = library.reduce([pooled, -pooled], "s t b -> s t", "max")
        packed, shapes = library.pack([library.repeat(peaks, "s t -> s t c", c=2), array], "b t *")
        return [packed, *library.unpack(packed, shapes, "b t *")]

    for found, wanted in zip(program(plain), program(X), strict=True):
        assert isinstance(found, pl.Tensor)
        np.testing.assert_allclose(library.asnumpy(found), wanted, rtol=1e-12, strict=True)


def test_einops_finds_tensors_in_either_order_of_import():
    script = "print(einops.einsum(plait.ones((2, 3)), 'row column -> row').tolist())"
    for imports in ("einops, plait", "plait, einops"):
        command = [sys.executable, "-c", f"import {imports}; {script}"]
        assert subprocess.check_output(command, cwd=BUILD / "python") == b"[3.0, 3.0]\n"


def test_array_api_compat_finds_the_namespace():
    def standardized(array):
        xp = array_api_compat.array_namespace(array, 1.0)
        weights = xp.ones(array.shape[-1], dtype=array.dtype, device=array_api_compat.device(array))
        return xp.vecdot(array - xp.mean(array, axis=0), weights) / xp.std(array)

    assert array_api_compat.array_namespace(plain, api_version="2024.12") is pl
    assert array_api_compat.is_array_api_obj(plain)
    assert array_api_compat.size(array_api_compat.to_device(plain, "cpu")) == X.size
    np.testing.assert_allclose(np.asarray(standardized(plain)), standardized(X), rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_remainder_of_zero_has_a_sign_and_a_slope(dtype):
    pair = np.array([[0, -0.0, 4, -4, 4, -4, 0, -3], [1, 1, 2, 2, -2, -2, -1, 2]], dtype)
    found = np.asarray(pl.remainder(*pair))
    assert found.tobytes() == np.remainder(*pair).tobytes()
    slopes = pl.grad(lambda a: pl.sum(a[0] % a[1]))(pair)
    assert slopes.tolist() == [[1] * 8, (-(pair[0] // pair[1])).tolist()]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_angle_has_no_slope_at_the_origin(dtype):
    points = np.array([[0, -0.0, 0, 2], [0, -0.0, 2, 0]], dtype)
    slopes = pl.grad(lambda a: pl.sum(pl.atan2(a[0], a[1])))(points)
    assert slopes.tolist() == [[0, 0, 0.5, 0], [0, 0, 0, -0.5]]


@pytest.mark.parametrize(
    ("mode", "extent", "wanted"),
    [
        ("linear", 1, [1]),
        ("linear", 3, [4.227273, 2.88, 4.2]),
        ("cubic", 3, [4.24396, 2.744411, 4.581452]),
        ("linear", 9, [1, 4.0625, 7.625, 3.875, 2.625, 3.875, 1.75, 1.125, 4.875]),
    ],
)
def test_antialiasing_between_corners_gives_pytorchs_values(mode, extent, wanted):
    row = pl.asarray([1.0, 8.0, 2.0, 4.0, 0.0, 6.0])
    found = pl.interpolate(row, 0, extent, mode=mode, align_corners=True, antialias=True)
    np.testing.assert_allclose(np.asarray(found), wanted, rtol=1e-5)
