"""What a step of `plait train` computes: its loss, its gradients and its statistics."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx_models import load, parse, run
from training_runs import (
    assert_weights,
    changed,
    cross_entropy,
    descend,
    losses,
    normal,
    save,
    train,
    weights_of,
)

SGD = "--optimizer sgd --lr 0.5 --no-shuffle"
ONE_STEP = f"{SGD} --batch 6 --steps 1"
QUICK = "--device reference"


def classes(count, *shape):
    return np.random.default_rng(0).integers(count, size=shape)


def save_scaled(shape, labels, ending="out = Identity(z)", opset=17):
    """The logits are the input times a weight for each of its elements. Gives both."""
    x, w = normal(6, *shape), normal(*shape)
    signature = f"float[n, {', '.join(map(str, shape))}] x"
    save(signature, f"z = Mul(x, w) {ending}", {"w": w}, opset, x=x, y=labels)
    return x, w


def assert_resumes_exactly(command, flags, first=2, last=5):
    command(*train(f"{flags} --steps {last} -o whole.onnx --log whole"))
    command(*train(f"{flags} --steps {first} --checkpoint saved"))
    command(*train(f"{flags} --steps {last} --resume saved", "out.onnx"))
    assert losses() == losses("whole")
    assert Path("out.onnx").read_bytes() == Path("whole.onnx").read_bytes()


@pytest.mark.parametrize(
    ("shape", "stored", "axis", "flags"),
    [
        ((3, 4, 5), (4, 5), 1, ""),
        ((4, 5, 3), (4, 5), 3, ""),
        ((3, 4, 4), (4, 4), 1, ""),
        ((3, 3, 3), (1, 3, 3), 1, ""),
        ((3, 3, 3), (3, 3), 1, "--class-axis 1"),
        ((3, 3, 3), (3, 3), 3, "--class-axis -1"),
        ((3, 1, 1), (), 1, ""),
        ((6,), (), 1, ""),
        ((3,), (1,), 1, ""),
    ],
)
def test_the_axis_of_classes_follows_from_the_shapes(command, shape, stored, axis, flags):
    labels = classes(3, 6, *stored)
    x, w = save_scaled(shape, labels)
    command(*train(f"{ONE_STEP} {QUICK} {flags}"))
    labels = labels.reshape(np.delete(x.shape, axis))
    assert_weights(descend(lambda v: cross_entropy(x * v["w"], labels, axis), {"w": w}, 0.5))


def test_an_ambiguous_axis_of_classes_is_asked_for_once(command):
    save_scaled((3, 3, 3), classes(3, 6, 3, 3))
    assert "ambiguous: choose one of [1, 2, 3] with --class-axis" in command.refuses(*train())
    command(*train(f"{QUICK} --class-axis 1 --checkpoint saved"))
    command(*train(f"{QUICK} --resume saved --epochs 2"))
    assert "class_axis is -3, not -2" in command.refuses(*train("--resume saved --class-axis 2"))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u4", "u8", "f2", "f4", "f8"])
def test_labels_may_have_any_dtype(command, dtype):
    labels = classes(2, 6)
    x, w = save_scaled((2,), labels.astype(dtype)[:, None])
    command(*train(f"{ONE_STEP} {QUICK}"))
    np.testing.assert_allclose(losses(), [cross_entropy(x * w, labels)], rtol=1e-6)


@pytest.mark.parametrize(("shape", "ending"), [((6,), "Identity(z)"), ((6, 1), "Squeeze(z, one)")])
def test_the_labels_of_a_regression_may_lack_or_add_an_axis_of_one(command, shape, ending):
    labels = classes(2, *shape).astype(bool)
    x, w = save_scaled((1,), labels, f"one = Constant<value_ints = [1]>() out = {ending}")
    command(*train(f"{ONE_STEP} {QUICK} --loss mse"))
    np.testing.assert_allclose(losses(), [np.mean((x * w - labels.reshape(6, 1)) ** 2)], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["i8", "i1", "f4"])
def test_the_mean_is_over_the_labels_that_are_not_skipped(command, dtype):
    labels = classes(3, 6, 4)
    labels[:2] = labels[2, 1:] = labels[5, 0] = -100
    x, w = save_scaled((4, 3), labels.astype(dtype))
    command(*train(f"{SGD} --batch 2"))
    weights, expected = {"w": w}, [0]
    for rows in (slice(2, 4), slice(4, 6)):

        def loss(v, rows=rows):
            return cross_entropy(x[rows] * v["w"], labels[rows])

        expected.append(loss(weights))
        weights = descend(loss, weights, 0.5)
    np.testing.assert_allclose(losses(), expected, rtol=1e-5)
    assert_weights(weights)


def test_the_logits_of_a_skipped_position_may_be_anything(command):
    x, labels = normal(6, 3), classes(3, 6)
    x[0], labels[0] = -np.inf, -100
    save("float[n, 3] x", "out = Add(x, w)", {"w": [1, 2, 3]}, x=x, y=labels)
    command(*train(ONE_STEP))
    assert_weights(descend(lambda v: cross_entropy(x + v["w"], labels), {"w": [1, 2, 3]}, 0.5))


BRANCHES = """top = ReduceMax<keepdims = 0>(x) is_on = Cast<to = 9>(top)
    out = If<then_branch = t () => (r) {{r = {0}(z)}},
        else_branch = e () => (s) {{m = Neg(z) s = {0}(m)}}>(is_on)"""


@pytest.mark.parametrize(
    ("ending", "plain", "opset"),
    [
        ("out = Softmax(z)", "out = Identity(z)", 17),
        ("out = LogSoftmax(z)", "out = Identity(z)", 17),
        ("out = Softmax<axis = 1>(z)", "out = Identity(z)", 11),
        ("p = Softmax(z) out = Log(p)", "out = Identity(z)", 17),
        ("p = LogSoftmax(z) out = Exp(p)", "out = Identity(z)", 17),
        ("e = Exp(z) s = ReduceSum<axes = [2]>(e) out = Div(e, s)", "out = Identity(z)", 11),
        (
            "p = LogSoftmax(z) t = Transpose<perm = [0, 2, 1]>(p) out = Exp(t)",
            "out = Transpose<perm = [0, 2, 1]>(z)",
            17,
        ),
        (
            "p = Softmax(z) s = Constant<value_float = 0.004>() q = QuantizeLinear(p, s)"
            " out = DequantizeLinear(q, s)",
            "out = Identity(z)",
            17,
        ),
        (
            "a, b = Split<axis = 1>(z) p = Softmax(a) q = Softmax(b) out = Concat<axis = 1>(q, p)",
            "a, b = Split<axis = 1>(z) out = Concat<axis = 1>(b, a)",
            17,
        ),
        (BRANCHES.format("Softmax"), BRANCHES.format("Identity"), 17),
        ("p = Softmax(z) out = Cast<to = 11>(p)", "out = Cast<to = 11>(z)", 17),
        (
            "p = Softmax(z) out = Transpose<perm = [0, 2, 1]>(p)",
            "out = Transpose<perm = [0, 2, 1]>(z)",
            17,
        ),
        (
            "p = Softmax<axis = 2>(z) out = Unsqueeze<axes = [1]>(p)",
            "out = Unsqueeze<axes = [1]>(z)",
            11,
        ),
    ],
)
def test_a_final_softmax_trains_exactly_as_its_logits(command, ending, plain, opset):
    flags = f"--lr 0.1 --steps 3 {QUICK}"
    save_scaled((4, 3), classes(3, 6, 4), plain, opset)
    command(*train(f"{flags} --log plain -o plain.onnx"))
    save_scaled((4, 3), classes(3, 6, 4), ending, opset)
    command("convert", "model.onnx", "-o", "model.plait")
    for kind in ("onnx", "plait"):
        command(*train(f"{flags} -o out.{kind}", f"model.{kind}"))
        assert losses() == losses("plain")
        np.testing.assert_array_equal(weights_of(f"out.{kind}")["w"], weights_of("plain.onnx")["w"])


def softmax(z, axis):
    return np.exp(z) / np.exp(z).sum(axis=axis, keepdims=True)


def test_a_final_softmax_tells_the_axis_of_classes(command):
    labels = classes(3, 6, 3, 3)
    x, w = save_scaled((3, 3, 3), labels, "out = Softmax<axis = 1>(z)")
    command(*train(f"{ONE_STEP} {QUICK}"))
    np.testing.assert_allclose(losses(), [cross_entropy(x * w, labels, 1)], rtol=1e-6)


def test_a_softmax_stays_for_mse_and_along_another_axis(command):
    labels = classes(3, 6, 4)
    x, w = save_scaled((4, 3), labels, "out = Softmax<axis = 1>(z)")
    command(*train(f"{ONE_STEP} {QUICK}"))
    np.testing.assert_allclose(losses(), [cross_entropy(softmax(x * w, 1), labels)], rtol=1e-6)
    command(*train(f"{ONE_STEP} {QUICK} --loss mse --label x"))
    np.testing.assert_allclose(losses(), [np.mean((softmax(x * w, 1) - x) ** 2)], rtol=1e-6)


@pytest.mark.parametrize(
    ("ending", "function"),
    [
        ("p = Softmax(z) out = Exp(p)", lambda z: np.exp(softmax(z, 1))),
        (
            "a, b = Split<axis = 1>(z) p = Softmax(a) q = Softmax(b) out = Concat<axis = 1>(p, q)",
            lambda z: np.hstack([softmax(z[:, :2], 1), softmax(z[:, 2:], 1)]),
        ),
    ],
)
def test_a_softmax_stays_if_the_output_is_not_its_distribution(command, ending, function):
    labels = classes(4, 6)
    x, w = save_scaled((4,), labels, ending)
    command(*train(f"{ONE_STEP} {QUICK}"))
    np.testing.assert_allclose(losses(), [cross_entropy(function(x * w), labels)], rtol=1e-6)


def save_batch_norm(opset=17, twice=False):
    def norm(result):
        mode, others = (", training_mode = 1", "mv") if opset >= 14 else ("", "mvst")
        results = ", ".join([result, *(letter + result for letter in others)])
        return f"{results} = BatchNormalization<momentum = 0.75{mode}>(x, scale, shift, mean, var) "

    body = norm("a") + norm("b") + "out = Add(a, b)" if twice else norm("out")
    weights = {"scale": [1, 2], "shift": [0, 1], "mean": [1, -1], "var": [2, 3]}
    x = normal(6, 2, 3) * 2 + 5
    save("float[n, 2, 3] x", body, weights, opset, x=x, y=normal(6, 2, 3, seed=1))
    return x


@pytest.mark.parametrize(
    ("opset", "kind", "twice"),
    [(17, "onnx", False), (17, "plait", False), (12, "onnx", False), (17, "onnx", True)],
)
def test_running_statistics_follow_the_batches(command, opset, kind, twice):
    x = save_batch_norm(opset, twice)
    command("convert", "model.onnx", "-o", "model.plait")
    command(*train(f"{SGD} --loss mse --only shift -o out.{kind}", f"model.{kind}"))
    mean, var = np.array([1, -1]), np.array([2, 3])
    for batch in [x[:4]] * (1 + twice) + [x[4:]] * (1 + twice):
        mean = 0.75 * mean + 0.25 * batch.mean(axis=(0, 2))
        var = 0.75 * var + 0.25 * batch.var(axis=(0, 2))
    assert_weights({"mean": mean, "var": var, "scale": [1, 2]}, f"out.{kind}")


def test_running_statistics_resume_and_can_be_frozen(command):
    save_batch_norm()
    assert_resumes_exactly(command, f"--loss mse {QUICK}")
    command(*train(f"--loss mse {QUICK} --freeze mean"))
    assert changed() == {"scale", "shift", "var"}


def test_fresh_running_statistics_are_split_from_the_scale_and_the_shift(command):
    x = normal(6, 2) + 3
    body = "out, m, v = BatchNormalization<training_mode = 1>(x, ones, zeros, zeros, ones)"
    save("float[n, 2] x", body, {"ones": [1, 1], "zeros": [0, 0]}, x=x, y=x)
    command(*train(f"{ONE_STEP} {QUICK} --loss mse"))
    assert_weights({"out.running_mean": 0.1 * x.mean(0), "out.running_var": 0.9 + 0.1 * x.var(0)})


def test_running_statistics_in_a_branch_are_refused(command):
    body = """top = ReduceMax<keepdims = 0>(x) is_on = Cast<to = 9>(top)
        out = If<then_branch = t () => (r) {
                r, m, v = BatchNormalization<training_mode = 1>(x, scale, shift, mean, var)},
            else_branch = e () => (s) {s = Identity(x)}>(is_on)"""
    weights = {"scale": [1, 2], "shift": [0, 1], "mean": [1, -1], "var": [2, 3]}
    save("float[n, 2] x", body, weights, x=normal(6, 2), y=normal(6, 2))
    assert '"mean" cannot be updated' in command.refuses(*train("--loss mse"))
    command(*train(f"--loss mse {QUICK} --freeze mean|var"))


@pytest.mark.parametrize(
    ("size", "rate"), [(1e-4, 1e7), (1, 0.1), (300, 1e-6)], ids=["underflow", "usual", "overflow"]
)
@pytest.mark.parametrize("stored", ["f2", "f4"])
def test_gradients_through_f16_neither_underflow_nor_overflow(command, size, rate, stored):
    x, w = (normal(6, 2) * size).astype("f2"), np.array([1, -2], stored)
    body = "half = Cast<to = 10>(w) out = Mul(x, half)"
    save("float16[n, 2] x", body, {"w": w}, x=x, y=np.zeros((6, 2), "f2"))
    command(*train(f"--loss mse --optimizer sgd --lr {rate} --batch 6"))
    expected = w * (1 - rate * np.mean(x.astype("f8") ** 2, axis=0))
    np.testing.assert_allclose(weights_of("out.onnx")["w"], expected, rtol=2e-3)
    assert np.abs(expected / w - 1).min() > 0.02


def test_an_f16_run_resumes_exactly_while_its_loss_scale_changes(command):
    data = {"x": normal(6, 2).astype("f2"), "y": normal(6, 2, seed=1).astype("f2")}
    save("float16[n, 2] x", "out = Mul(x, w)", {"w": np.array([1, -2], "f2")}, **data)
    assert_resumes_exactly(command, f"--loss mse --lr 0.01 {QUICK}", 250, 520)


def test_f16_gradients_that_no_scale_makes_finite_end_the_run(command):
    data = {"x": np.full((6, 2), -2, "f2"), "y": np.zeros((6, 2), "f2")}
    save("float16[n, 2] x", "out = Pow(x, w)", {"w": np.array([1, 2], "f2")}, **data)
    result = command(*train(f"--loss mse {QUICK}"), status=1)
    assert "a gradient is NaN or infinite at step 1" in result.stderr
    assert not Path("out.onnx").exists()


ROUND_TRIPS = {
    "plain": ("q = QuantizeLinear(w, s, z) d = DequantizeLinear(q, s, z)", -128, 127),
    "by axis": (
        "q = QuantizeLinear<axis = 0>(w, ss, zs) d = DequantizeLinear<axis = 0>(q, ss, zs)",
        -128,
        127,
    ),
    "clipped": (
        "q = QuantizeLinear(w, s, z) c = Clip(q, low, high) d = DequantizeLinear(c, s, z)",
        -8,
        7,
    ),
    "moved": (
        "t = Transpose(w) q = QuantizeLinear(t, s, z) u = Transpose(q)"
        " d = DequantizeLinear(u, s, z)",
        -128,
        127,
    ),
    "activation": (
        "h = Mul(x, w) q = QuantizeLinear(h, s, z) d = DequantizeLinear(q, s, z)",
        -128,
        127,
    ),
}


@pytest.mark.parametrize(("body", "low", "high"), ROUND_TRIPS.values(), ids=ROUND_TRIPS)
def test_fake_quantization_passes_the_gradient_within_its_range(command, body, low, high):
    steps = np.array([[-500, low - 0.6, low - 0.4, 0.3], [2.5, high + 0.4, high + 0.6, 500]]) - 3
    w = (steps / 4).astype("f4")
    weights = {"w": w, "s": 0.25, "z": np.int8(3), "ss": [0.25, 0.25], "zs": np.full(2, 3, "i1")}
    weights |= {"low": np.int8(-8), "high": np.int8(7)}
    weights = {name: weights[name] for name in weights if f" {name}" in body or name == "w"}
    x = np.ones((1, 2, 4), "f4")
    rounded = np.round(steps) + 3
    y = (np.clip(rounded, low, high)[None] - 3) / 4 - 1
    save("float[n, 2, 4] x", f"{body} out = Mul(x, d)", weights, x=x, y=y)
    command("convert", "model.onnx", "-o", "model.plait")
    for kind in ("onnx", "plait"):
        command(*train(f"--loss mse --optimizer sgd --lr 4 -o out.{kind}", f"model.{kind}"))
        assert losses() == [1]
        assert_weights({"w": w - ((rounded >= low) & (rounded <= high))}, f"out.{kind}")


def test_the_measured_range_of_a_dynamic_quantization_passes_no_gradient(command):
    body = "q, s, z = DynamicQuantizeLinear(w) d = DequantizeLinear(q, s, z) out = Mul(x, d)"
    w, x = np.array([-1, 0.3, 2], "f4"), np.ones((1, 3), "f4")
    (y,) = run(load(parse("float[3] w, float[n, 3] x", body)), [w, x])
    save("float[n, 3] x", body, {"w": w}, x=x, y=y - 1)
    command(*train("--loss mse --optimizer sgd --lr 1.5"))
    assert_weights({"w": w - 1})


SQUEEZE_IF = """extents = Shape(x) axis = Constant<value_ints = [{0}]>()
    one = Constant<value_ints = [1]>() extent = Gather(extents, axis) is_one = Equal(extent, one)
    s = If<then_branch = t () => (r) {{r = Squeeze(x, axis)}},
        else_branch = e () => (u) {{u = Identity(x)}}>(is_one)"""


@pytest.mark.parametrize(
    ("signature", "body", "shape"),
    [
        ("float[n, 4, t] x", SQUEEZE_IF.format(2), (5, 4, 1)),
        ("float[n, 4] x", SQUEEZE_IF.format(0), (5, 4)),
        ("float[n, 4, t] x", "s = Squeeze(x)", (5, 4, 1)),
        ("float[] x", "s = Identity(x)", (5, 4)),
    ],
    ids=["of a free axis", "of the batch", "without axes", "without a rank"],
)
def test_the_data_decide_a_rank_down_to_a_last_batch_of_one(command, signature, body, shape):
    x, labels, weights = normal(*shape), classes(3, 5), {"w": normal(4, 3)}
    save(signature, f"{body} out = MatMul(s, w)", weights, x=x, y=labels)
    model = onnx.load("model.onnx")
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, "model.onnx")
    for rows in (slice(4), slice(4, 5)):

        def loss(v, rows=rows):
            return cross_entropy(x[rows].reshape(-1, 4) @ v["w"], labels[rows])

        weights = descend(loss, weights, 0.5)
    for output in ("out.onnx", "out.plait"):
        command(*train(f"{SGD} {QUICK} -o {output}"))
        assert_weights(weights, output)


def save_dropout():
    weights = {"w": np.ones(64, "f4"), "ratio": 0.5, "on": np.array(True)}
    # The elements differ in size, so the loss tells the masks apart.
    x = np.tile(1.1 ** np.arange(64, dtype="f4") / 400, (4, 1))
    save("float[n, 64] x", "a = Mul(x, w) out = Dropout(a, ratio, on)", weights, x=x, y=0 * x)


@pytest.mark.parametrize("kind", ["onnx", "plait"])
def test_dropout_follows_the_seed_and_the_step(command, kind):
    save_dropout()
    command("convert", "model.onnx", "-o", "model.plait")

    def draws(seed):
        flags = f"--loss mse --lr 0 --steps 4 --no-shuffle --seed {seed} -o out.{kind} {QUICK}"
        command(*train(flags, f"model.{kind}"))
        return losses()

    assert draws(1) == draws(1)
    assert len({*draws(1), *draws(2)}) == 8


def test_a_run_with_dropout_resumes_exactly(command):
    save_dropout()
    assert_resumes_exactly(command, "--loss mse --lr 0.1 --seed 3")
