"""A cross-entropy over many classes is fused with the product before it."""

import math
import re

import gguf
import numpy as np
import plait as pl
import pytest

from gguf_files import write_gguf
from training_runs import assert_weights, losses, normal, save, train

# Neither is a multiple of a band or a tile.
ROWS, CLASSES, WIDTH = 522, 8201, 8


def inputs(rows=ROWS, classes=CLASSES, dtype="f4"):
    floats = {
        "x": normal(rows, WIDTH),
        "w": normal(WIDTH, classes),
        "table": normal(classes, WIDTH),
        "b": normal(classes),
        "down": normal(WIDTH, 2),
        "up": normal(2, classes),
        "heat": np.array(1.5),
        "share": np.abs(normal(rows)),
    }
    labels = np.random.default_rng(0).integers(classes - 1, size=rows)
    labels[:2] = 0, classes - 2
    arrays = {name: value.astype(dtype) for name, value in floats.items()} | {"y": labels}
    return {name: pl.asarray(value) for name, value in arrays.items()}


def written_out(logits, labels, axis=-1):
    chosen = pl.take_along_axis(logits, pl.expand_dims(labels, axis=axis), axis=axis)
    return pl.logsumexp(logits, axis=axis) - pl.squeeze(chosen, axis=axis)


def plain(p, loss):
    return pl.mean(loss(p["x"] @ p["w"], p["y"]))


def capped(p, loss):
    logits = 5 * pl.tanh((p["x"] @ p["w"] + p["b"]) / p["heat"] / 5)
    return pl.sum(loss(logits, p["y"]) * p["share"])


def tied(p, loss):
    table = p["table"]
    return pl.mean(loss((pl.take(table, p["y"][::-1], axis=0) + p["x"]) @ table.T, p["y"]))


def shifted_and_cut(p, loss):
    logits = (pl.reshape(p["x"], (2, -1, WIDTH)) @ p["w"] + p["b"])[:, :-1, 1:]
    labels = pl.reshape(p["y"], (2, -1))[:, 1:]
    return pl.mean(loss(pl.reshape(logits, (-1, CLASSES - 1)), pl.reshape(labels, (-1,))))


def classes_first(p, loss):
    logits = pl.reshape(p["w"].T @ p["x"].T, (CLASSES, -1, 2))
    return pl.mean(loss(pl.permute_dims(logits, (2, 0, 1)), pl.reshape(p["y"], (2, -1)), axis=1))


def stored_by_class(p, loss):
    logits = 5 * pl.tanh((p["x"] @ p["table"].T + p["b"]) / p["heat"] / 5)
    return pl.mean(loss(logits, p["y"])), pl.argmax(logits, axis=-1)


def adapted(p, loss):
    return pl.mean(loss(p["x"] @ p["w"] + 0.5 * (p["x"] @ p["down"] @ p["up"]), p["y"]))


def squared(p, loss):
    return pl.mean(loss(p["x"] @ p["w"], p["y"]) ** 2)


def two_heads(p, loss):
    return plain(p, loss) * pl.mean(loss(p["x"] @ p["down"] @ p["up"], p["y"]))


def with_accuracy(p, loss):
    logits = p["x"] @ p["w"]
    counts = p["y"] % 3 > 0
    each = loss(pl.where(counts[:, None], logits, 0), p["y"])
    return pl.mean(pl.where(counts, each, 0)), pl.argmax(logits, axis=-1)


def with_gradients(case, names, loss=pl.sparse_cross_entropy):
    """The function from all inputs to the results of `case`, and its gradients for `names`."""

    def run(p):
        if not names:
            return case(p, loss)
        varied = {name: p[name] for name in names.split()}
        return pl.value_and_grad(lambda varied: case(p | varied, loss))(varied)

    return run


def assert_close(found, wanted, tolerance=2e-5):
    for x, y in zip(pl.flatten(found), pl.flatten(wanted), strict=True):
        x, y = np.asarray(x), np.asarray(y)
        assert np.isfinite(x).all()
        np.testing.assert_allclose(x, y, rtol=0, atol=tolerance * np.abs(y).max())


def optimized(command, f, *arguments, dynamic=()):
    pl.save("traced.plait", pl.trace(f, *arguments, dynamic=dynamic))
    return command("show", "traced.plait", "--stage", "optimized").stdout


def most_elements(graph):
    """Of any value whose extents are numbers. A broadcast takes no memory."""
    shapes = re.findall(r"\[([\d, ]+)\] = (?!expand)", graph)
    return max(math.prod(map(int, shape.split(","))) for shape in shapes)


@pytest.mark.parametrize(
    ("case", "names"),
    [
        (plain, "x"),
        (plain, "w"),
        (capped, "x heat share"),
        (capped, "x w b heat share"),
        (tied, "table"),
        (stored_by_class, "x table b heat"),
        (shifted_and_cut, "x"),
        (shifted_and_cut, "x w b"),
        (classes_first, "x"),
        (adapted, "x down up"),
        (squared, "x w"),
        (two_heads, "w up"),
        (with_accuracy, ""),
        (with_accuracy, "x"),
        (with_accuracy, "x w"),
    ],
)
def test_the_logits_never_exist_whole_and_the_results_are_the_same(command, case, names):
    p = inputs()
    fused = with_gradients(case, names)
    assert most_elements(optimized(command, fused, p)) < 0.4 * ROWS * CLASSES
    assert_close(pl.jit(fused)(p), pl.jit(with_gradients(case, names, written_out))(p))


@pytest.mark.parametrize(("names", "products"), [("", 1), ("x", 2), ("x w b", 3)])
def test_no_product_is_computed_again(command, names, products):
    graph = optimized(command, with_gradients(capped, names), inputs(classes=8192))
    assert graph.count("= contract(") == products


def logits_returned(p, loss):
    logits = p["x"] @ p["w"]
    return pl.mean(loss(logits, p["y"])), logits


def logits_penalized(p, loss):
    logits = p["x"] @ p["w"]
    return pl.mean(loss(logits + p["b"], p["y"])) + pl.mean(logits**2)


def own_predictions_as_labels(p, loss):
    logits = p["x"] @ p["w"]
    return pl.mean(loss(logits, pl.argmax(logits, axis=-1)))


def argmax_of_other_rows(p, loss):
    logits = p["x"] @ p["w"]
    return pl.mean(loss(logits, p["y"])), pl.argmax(logits[::-1], axis=-1)


def classes_reversed(p, loss):
    return pl.mean(loss((p["x"] @ p["w"])[:, ::-1], p["y"]))


@pytest.mark.parametrize(
    ("case", "sizes"),
    [
        (plain, {"classes": 1000}),
        (plain, {"rows": 64}),
        (logits_returned, {}),
        (logits_penalized, {}),
        (own_predictions_as_labels, {}),
        (argmax_of_other_rows, {}),
        (classes_reversed, {}),
    ],
)
def test_other_losses_stay_as_they_are(command, case, sizes):
    assert "scan(" not in optimized(command, with_gradients(case, "x w"), inputs(**sizes))


def named_loss(p, loss):
    logits = pl.contract(p["x"], p["w"], "width")
    return pl.sum(loss(logits, p["y"], axis="class"), axis="row")


@pytest.mark.parametrize("names", ["x", "x w"])
def test_one_compilation_serves_any_number_of_rows(names):
    fused = pl.jit(with_gradients(named_loss, names), dynamic=["row"])
    w = normal(CLASSES, WIDTH)
    for rows in (0, 1, 257, 2051):
        x, y = normal(rows, WIDTH), np.arange(rows) * 3
        axes = {"x": ("row", "width"), "w": ("class", "width"), "y": ("row",)}
        given = {"x": x, "w": w, "y": y}
        value, gradients = fused({name: pl.asarray(given[name], axes=axes[name]) for name in axes})
        slopes = np.exp(x @ w.T)
        slopes /= slopes.sum(axis=1, keepdims=True)
        assert float(value) == pytest.approx(-np.log(slopes[np.arange(rows), y]).sum(), rel=1e-5)
        slopes[np.arange(rows), y] -= 1
        for name, wanted in {"x": slopes @ w, "w": slopes.T @ x}.items():
            if name in gradients:
                np.testing.assert_allclose(gradients[name], wanted, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("names", ["x", "x w b"])
def test_nans_in_rows_that_do_not_count_reach_no_gradient(names):
    def masked(p, loss):
        each = loss(pl.tanh(p["x"] @ p["w"] + p["b"]), p["y"])
        return pl.sum(pl.where(p["y"] % 2 == 0, each, 0))

    p = inputs()
    spoiled = p | {"x": pl.where(p["y"][:, None] % 2 == 0, p["x"], math.nan)}
    fused = pl.jit(with_gradients(masked, names))
    assert_close(fused(spoiled), fused(p), tolerance=0)


def test_extreme_logits_give_what_the_plain_loss_gives():
    def each_row(p):
        logits = p["x"] @ p["w"] + p["b"]
        return pl.sparse_cross_entropy(logits, p["y"]), pl.argmax(logits, axis=-1)

    w, x = np.zeros((WIDTH, CLASSES), "f4"), np.zeros((ROWS, WIDTH), "f4")
    w[0, 5000] = w[1, [700, 8200]] = 1
    w[2, 6000] = w[3, 5000] = 1e30
    x[:7, :4] = [
        [0, 0, 0, 0],
        [40, 0, 0, 0],
        [-3e4, 0, 0, 0],
        [0, 9, 0, 0],
        [0, 0, 1e30, 0],
        [0, 0, 0, 1e30],
        [math.nan, 0, 0, 0],
    ]
    b = np.where(np.arange(CLASSES) < 600, -np.inf, 0).astype("f4")
    y = np.where(np.arange(ROWS) == 7, 3, 5000)
    fused = pl.jit(each_row)({"x": x, "w": w, "b": b, "y": y})
    few = pl.jit(each_row)({"x": x[:8], "w": w, "b": b, "y": y[:8]})
    for found, wanted in zip(fused, few, strict=True):
        np.testing.assert_allclose(np.asarray(found)[:8], wanted, rtol=1e-5)


@pytest.mark.parametrize("label", [-1, CLASSES])
def test_a_label_that_is_no_class_is_an_error(label):
    p = inputs() | {"y": pl.asarray(np.full(ROWS, label))}
    with pytest.raises(pl.Error, match=r"test_head_loss.py:\d+: .*range"):
        float(pl.jit(with_gradients(plain, "x"))(p)[0])


@pytest.mark.parametrize("names", ["x", "x w"])
def test_narrow_floats_are_rounded_as_in_the_plain_loss(names):
    def narrow(p, loss):
        x, w = (pl.astype(p[name], pl.float16) for name in "xw")
        return pl.sum(loss(pl.astype(x @ w, pl.float32), p["y"]))

    found, wanted = (
        pl.jit(with_gradients(narrow, names, loss))(inputs())
        for loss in (pl.sparse_cross_entropy, written_out)
    )
    assert_close(found[0], wanted[0])
    assert_close(found[1], wanted[1], tolerance=2e-3)


def test_quantized_weights_stay_narrow(command):
    kind = gguf.GGMLQuantizationType.Q4_0
    blocks = gguf.quantize(normal(CLASSES, 128) / 8, kind)
    w = pl.load_gguf(write_gguf("head.gguf", {"w": (blocks, kind)}))[1]["w"]
    p = {"x": pl.asarray(normal(ROWS, 128)), "y": inputs()["y"]}
    fused = with_gradients(lambda p, loss: plain(p | {"w": w.T}, loss), "x")
    wide = p | {"w": pl.asarray(gguf.dequantize(blocks, kind).T)}
    assert_close(pl.jit(fused)(p), pl.jit(with_gradients(plain, "x", written_out))(wide))
    graph = optimized(command, fused, p)
    floats = "\n".join(re.findall(r"f32\[.*\] = constant", graph))
    assert most_elements(floats) < CLASSES * 128 / 8
    assert not re.search(r"u32\[.*\] = (?!constant|parameter|slice|reshape)", graph)


@pytest.mark.parametrize("names", ["x", "x w"])
def test_a_gradient_has_derivatives_and_can_be_mapped(names):
    p = inputs(rows=257, dtype="f8")
    point = {name: p[name] for name in ("x", "w", "heat")}

    def transformed(loss):
        def first(point):
            return with_gradients(capped, names, loss)(p | point)

        def size(point):
            value, gradients = first(point)
            return value + sum(pl.sum(x**2) for x in gradients.values())

        def run(point):
            pair = {name: pl.stack([x, x * 0.5]) for name, x in point.items() if name != "heat"}
            return pl.grad(size)(point), pl.jvp(first, point, point), pl.vmap(first)(pair)

        return pl.jit(run)(point)

    assert_close(transformed(pl.sparse_cross_entropy), transformed(written_out), tolerance=1e-10)


@pytest.mark.parametrize("frozen", [False, True])
def test_plait_train_skips_labels_through_a_fused_head(command, frozen):
    weights = {"v": normal(WIDTH, WIDTH) / 4, "w": normal(WIDTH, CLASSES)}
    x, y = normal(4, 70, WIDTH), np.random.default_rng(0).integers(CLASSES, size=(4, 70))
    y[:, 50:] = -100
    save(f"float[n, t, {WIDTH}] x", "h = MatMul(x, v) out = MatMul(h, w)", weights, x=x, y=y)
    command(*train("--optimizer sgd --lr 0.5 --steps 1" + " --freeze ^w$" * frozen))

    def case(p, loss):
        return pl.mean(loss(pl.asarray(x[:, :50]) @ p["v"] @ p["w"], pl.asarray(y[:, :50])))

    value, gradients = pl.jit(with_gradients(case, "v" if frozen else "v w", written_out))(weights)
    assert losses() == pytest.approx([float(value)], rel=1e-5)
    assert_weights({name: weights[name] - 0.5 * np.asarray(x) for name, x in gradients.items()})
