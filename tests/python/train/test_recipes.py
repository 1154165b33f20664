"""Schedules, clipping, accumulation, validation, soft labels and data in several archives."""

import math
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import plait as pl
import pytest
import safetensors.numpy

from folders import BUILD
from training_runs import (
    assert_weights,
    cross_entropy,
    descend,
    log,
    losses,
    normal,
    save,
    train,
    validations,
    weights_of,
)

SGD = "--optimizer sgd --lr 0.5 --no-shuffle"
QUICK = "--device reference"
W = {"w": normal(2, 3)}


def tagged(count, length, seed=0):
    """Examples for the tagger, of which about a third of the positions are skipped."""
    y = np.random.default_rng([seed, count, length]).integers(-1, 3, (count, length))
    y[:, 0] = np.abs(y[:, 0])
    return {"x": normal(count, length, 2, seed=seed), "y": np.where(y < 0, -100, y)}


def tagger_loss(*batches):
    """The mean over the labels of all the batches, as a function of the weights."""
    x = np.concatenate([batch["x"].reshape(-1, 2) for batch in batches])
    y = np.concatenate([batch["y"].ravel() for batch in batches])
    return lambda v: cross_entropy(x @ v["w"], y)


def cut(data, size):
    return [{k: v[i : i + size] for k, v in data.items()} for i in range(0, len(data["y"]), size)]


def assert_follows_sgd(steps, rates=None, clip=math.inf, weights=W):
    """`steps` has the loss of each, as a function of the weights. Gives those after each."""
    expected, history = [], []
    for loss, rate in zip(steps, rates or [0.5] * len(steps), strict=True):
        expected.append(loss(weights))
        after = descend(loss, weights, 1)
        norm = math.sqrt(sum(np.sum((after[name] - weights[name]) ** 2) for name in weights))
        weights = descend(loss, weights, rate * min(1, clip / (norm + 1e-6)))
        history.append(weights)
    np.testing.assert_allclose(losses(), expected, rtol=1e-5)
    assert_weights(weights)
    return history


@pytest.fixture(autouse=True)
def tagger(command):
    save("float[n, t, 2] x", "out = MatMul(x, w)", W, **tagged(7, 2))


@pytest.mark.parametrize(
    ("flags", "factors"),
    [
        ("--warmup 2", [0, 0.5, 1, 1, 1, 1]),
        ("--warmup 10 --schedule cosine", [0, 0.1, 0.2, 0.3, 0.4, 0.5]),
        ("--schedule linear", [1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6]),
        ("--warmup 2 --schedule linear", [0, 0.5, 1, 0.75, 0.5, 0.25]),
        ("--warmup 3 --schedule cosine", [0, 1 / 3, 2 / 3, 1, 0.75, 0.25]),
    ],
)
def test_the_rate_follows_the_schedule_over_all_epochs(command, flags, factors):
    command(*train(f"{SGD} {QUICK} --epochs 3 {flags}"))
    steps = [tagger_loss(batch) for batch in cut(tagged(7, 2), 4)] * 3
    assert_follows_sgd(steps, [0.5 * factor for factor in factors])


@pytest.mark.parametrize("clip", [0.05, 100])
def test_gradients_are_clipped_by_their_joint_norm(command, clip):
    data, weights = tagged(4, 2), W | {"b": normal(3)}
    save("float[n, t, 2] x", "z = MatMul(x, w) out = Add(z, b)", weights, **data)
    command(*train(f"{SGD} {QUICK} --epochs 2 --clip {clip}"))
    steps = [lambda v: cross_entropy(data["x"] @ v["w"] + v["b"], data["y"])] * 2
    assert_follows_sgd(steps, clip=clip, weights=weights)


def test_accumulation_weighs_each_label_alike_through_short_groups_and_archives(command):
    np.savez("long.npz", **tagged(3, 5))
    command(
        *train(f"{SGD} --data data.npz long.npz --batch 2 --accumulate 5 --epochs 2 --clip 0.3")
    )
    batches = cut(tagged(7, 2), 2) + cut(tagged(3, 5), 2)
    assert [line["step"] for line in log()] == [1, 2, 3, 4]
    assert_follows_sgd([tagger_loss(*batches[:5]), tagger_loss(batches[5])] * 2, clip=0.3)


def test_accumulated_f16_gradients_that_overflow_move_the_statistics_once(command):
    x = (normal(4, 2) * 100).astype("f2")
    body = """half = Cast<to = 10>(w) z = Mul(x, half) wide = Cast<to = 1>(x)
        a, m, v = BatchNormalization<training_mode = 1>(wide, scale, shift, mean, var)
        b = Cast<to = 1>(z) out = Add(a, b)"""
    weights = {"w": [1, -2], "scale": [0, 0], "shift": [0, 1e-9], "mean": [1, 2], "var": [3, 4]}
    save("float16[n, 2] x", body, weights, x=x, y=np.zeros((4, 2), "f4"))
    flags = "--loss mse --optimizer sgd --lr 1e-5 --no-shuffle --only ^w --batch 2 --accumulate 2"
    command(*train(f"{flags} {QUICK}"))
    x, found = x.astype("f8"), weights_of("out.onnx")
    np.testing.assert_allclose(found["w"], [1, -2] * (1 - 1e-5 * np.mean(x**2, 0)), rtol=2e-3)
    expected = 0.81 * np.array([1, 2]) + 0.09 * x[:2].mean(0) + 0.1 * x[2:].mean(0)
    np.testing.assert_allclose(found["mean"], expected, rtol=1e-5)


def test_each_epoch_visits_every_archive_in_an_order_of_its_own(command):
    parts = [tagged(2, length) for length in range(1, 6)]
    for i, part in enumerate(parts):
        np.savez(f"{i}.npz", **part)
    command(*train(f"--data 2.npz 1.npz 0.npz 3.npz 4.npz --lr 0 --batch 1 --epochs 3 {QUICK}"))
    each = np.array([tagger_loss(example)(W) for part in parts for example in cut(part, 1)])
    visits = np.abs(np.subtract.outer(losses(), each)).argmin(axis=1).reshape(3, 10)
    assert (np.sort(visits) == np.arange(10)).all()
    assert len({tuple(epoch // 2) for epoch in visits}) == 3


def test_all_lengths_share_one_compilation(command, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE_MIB", "100")
    monkeypatch.setenv("PLAIT_CACHE_DIR", "cache")
    for length in (4, 5, 9):
        np.savez(f"{length}.npz", **tagged(5, length))
    command(*train())
    for_one = len([path for path in Path("cache").rglob("*") if path.is_file()])
    monkeypatch.setenv("PLAIT_CACHE_DIR", "other")
    command("train", "--data", "4.npz", "5.npz", "9.npz", "model.onnx", "--label", "y", "-o", "o")
    assert len([path for path in Path("other").rglob("*") if path.is_file()]) == for_one > 0


def test_lengths_that_decide_a_rank_get_a_program_each(command):
    save("float[n, t, 2] x", "z = MatMul(x, w) out = Squeeze(z)", W, **tagged(4, 2))
    np.savez("short.npz", **tagged(4, 1))
    command(*train(f"{SGD} {QUICK} --data data.npz short.npz"))
    assert_follows_sgd([tagger_loss(tagged(4, 2)), tagger_loss(tagged(4, 1))])


def test_an_archive_that_changes_ends_the_run_with_a_checkpoint(command):
    np.savez("long.npz", **tagged(3, 5))
    os.mkfifo("pipe")
    flags = f"--data data.npz long.npz --no-shuffle --epochs 2 {QUICK}"
    # The run lists its weights after it has read the archives, and then waits for the pipe.
    arguments = [BUILD / "bin" / "plait", *train(f"{flags} --log pipe")]
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline()
        np.savez("long.npz", **tagged(3, 5, seed=1))
        Path("log").write_text(Path("pipe").read_text())
        message = process.stderr.read()
    assert "long.npz: the archive has changed" in message
    assert "after step 2, add --resume out.onnx.checkpoint" in message
    np.savez("long.npz", **tagged(3, 5))
    command(*train(f"{flags} --resume out.onnx.checkpoint"))
    command(*train(f"{flags} --log whole"))
    assert losses() == losses("whole")


def test_validation_follows_each_epoch_and_the_end(command):
    held = [tagged(5, 4, seed=1), tagged(2, 6, seed=1)]
    np.savez("a.npz", **held[0])
    np.savez("b.npz", **held[1])
    shown = command(*train(f"{SGD} --steps 5 --validation a.npz b.npz")).stderr
    history = assert_follows_sgd(([tagger_loss(b) for b in cut(tagged(7, 2), 4)] * 3)[:5])
    assert [line["step"] for line in log()] == [1, 2, 2, 3, 4, 4, 5, 5]
    for line in validations():
        weights = history[line["step"] - 1]
        right = sum(np.sum((p["x"] @ weights["w"]).argmax(-1) == p["y"]) for p in held)
        assert line == {
            "step": line["step"],
            "validation_loss": pytest.approx(tagger_loss(*held)(weights), rel=1e-5),
            "validation_accuracy": right / sum(np.sum(p["y"] >= 0) for p in held),
        }
    assert re.search(r"step 5/5  loss [\d.]+  validation loss [\d.]+  accuracy [\d.]+", shown)
    assert shown.count("step 5/5") == 1


@pytest.mark.parametrize("kind", ["onnx", "plait"])
def test_validation_is_in_evaluation_mode_and_changes_nothing(command, kind):
    body = """a, m, v = BatchNormalization<training_mode = 1>(x, scale, shift, mean, var)
        out = Dropout(a, ratio, on)"""
    weights = {"scale": [1, 2], "shift": [0, 1], "mean": [1, -1], "var": [2, 3]}
    x, y = normal(6, 2) + 5, normal(6, 2, seed=1)
    save("float[n, 2] x", body, weights | {"ratio": 0.5, "on": np.array(True)}, x=x, y=y)
    command("convert", "model.onnx", "-o", "model.plait")
    flags = f"--loss mse --lr 0.1 --epochs 2 {QUICK}"
    command(*train(f"{flags} --validation data.npz", f"model.{kind}"))
    command(*train(f"{flags} --log plain -o plain.{kind}", f"model.{kind}"))
    assert losses() == losses("plain")
    v = weights_of(f"plain.{kind}")
    output = (x - v["mean"]) / np.sqrt(v["var"] + 1e-5) * v["scale"] + v["shift"]
    loss = pytest.approx(np.mean((output - y) ** 2), rel=1e-5)
    assert validations()[-1] == {"step": 4, "validation_loss": loss}


def test_a_run_of_no_steps_validates_and_a_nan_is_null(command):
    np.savez("held.npz", x=np.full((2, 1, 2), np.nan, "f4"), y=np.zeros((2, 1), "i8"))
    command(*train(f"--steps 0 --validation held.npz {QUICK}"))
    assert [(line["step"], line["validation_loss"]) for line in log()] == [(0, None)]


@pytest.mark.parametrize(
    ("columns", "labels", "ending"),
    [
        (1, np.array([True, False, True, True]), "out = Identity(z)"),
        (3, np.array([[1, 0, -100], [0, 0, 1], [-100, 1, 1], [1, 1, 0]]), "out = Sigmoid(z)"),
        (3, np.linspace(0, 1, 12).reshape(4, 3), "p = Sigmoid(z) out = Cast<to = 11>(p)"),
    ],
    ids=["one", "several", "soft"],
)
def test_binary_cross_entropy_is_taken_on_logits_of_any_size(command, columns, labels, ending):
    x, weights = normal(4, 2), {"w": normal(2, columns)}
    x[0] *= 200
    x[1] = 0
    save("float[n, 2] x", f"z = MatMul(x, w) {ending}", weights, x=x, y=labels)
    flags = "--loss binary-cross-entropy --optimizer sgd --lr 0.01 --validation data.npz"
    command(*train(flags))
    y = labels.reshape(4, columns).astype("f8")

    def loss(v):
        z = x.astype("f8") @ v["w"]
        return np.mean((np.logaddexp(0, z) - y * z)[y >= 0])

    (tuned,) = assert_follows_sgd([loss], [0.01], weights=weights)
    right = ((x @ tuned["w"] > 0) == (y > 0.5))[y >= 0]
    assert validations()[0]["validation_accuracy"] == right.mean()


@pytest.mark.parametrize(("axis", "ending"), [(1, "Identity"), (2, "Identity"), (2, "Softmax")])
def test_probabilities_are_labels_along_the_axis_that_sums_to_one(command, axis, ending):
    x, y = normal(4, 3, 2), np.exp(normal(4, 3, 3, seed=1))
    y /= y.sum(axis, keepdims=True)
    save("float[n, t, 2] x", f"z = MatMul(x, w) out = {ending}(z)", W, x=x, y=y)
    np.savez("held.npz", x=x, y=y.argmax(axis))
    command(*train(f"{SGD} {QUICK} --validation held.npz"))

    def loss(v):
        z = x @ v["w"]
        return -np.mean(np.sum(y * (z - np.log(np.exp(z).sum(axis, keepdims=True))), axis))

    (tuned,) = assert_follows_sgd([loss])
    expected = cross_entropy(x @ tuned["w"], y.argmax(axis), axis)
    assert validations()[0]["validation_loss"] == pytest.approx(expected, rel=1e-5)


def test_a_class_of_probability_0_may_be_masked_out(command):
    x, y = normal(4, 3), np.tile(np.array([0, 0.25, 0.75], "f4"), (4, 1))
    x[:, 0] = -np.inf
    save("float[n, 3] x", "out = Add(x, w)", {"w": [1, 2, 3]}, x=x, y=y)
    command(*train(f"{SGD} --validation data.npz"))
    p = np.exp(x + np.array([1, 2, 3]))
    p /= p.sum(1, keepdims=True)
    assert_weights({"w": [1, 2, 3] - 0.5 * (p - y).mean(0)})
    tuned = x + weights_of("out.onnx")["w"]
    assert validations()[0]["validation_accuracy"] == np.mean(tuned.argmax(1) == 2)


RECIPE = {"warmup": 2, "schedule": "cosine", "clip": 0.2, "accumulate": 2, "epochs": 3, "batch": 2}
RECIPE_FLAGS = " ".join(f"--{name} {value}" for name, value in RECIPE.items())


def test_python_takes_arrays_and_paths_and_the_command_resumes_it_exactly(command):
    np.savez("long.npz", **tagged(3, 5))
    data = [tagged(7, 2), Path("long.npz")]
    trainer = pl.Trainer(pl.load("model.onnx"), data, label="y", validation="long.npz", **RECIPE)
    assert (trainer.steps_per_epoch, trainer.total_steps) == (3, 9)
    first = [trainer.step() for _ in range(4)]
    trainer.save_checkpoint("saved")
    rest = [trainer.step() for _ in range(5)]
    with pytest.raises(pl.Error, match="the schedule has ended with step 9"):
        trainer.step()

    flags = f"{RECIPE_FLAGS} --data data.npz long.npz --validation long.npz"
    command(*train(f"{flags} --log whole -o whole.onnx"))
    command(*train(f"{flags} --resume saved"))
    assert losses("whole") == first + rest == first + losses()
    assert tuple(validations()[-1].values()) == (9, *trainer.validate())
    assert Path("out.onnx").read_bytes() == Path("whole.onnx").read_bytes()

    for old, new, words in [
        ("--epochs 3", "--epochs 4", "its schedule ends with step 9, not 12"),
        ("--warmup 2", "--warmup 3", "warmup is 2, not 3"),
        ("cosine", "linear", "schedule is cosine, not linear"),
        ("--clip 0.2", "", "clip is 0.2, not none"),
        ("--accumulate 2", "", "accumulate is 2, not 1"),
        ("data.npz long.npz", "long.npz data.npz", "other data"),
    ]:
        assert words in command.refuses(*train(f"{flags.replace(old, new)} --resume saved"))


@pytest.mark.parametrize(
    ("arrays", "flags", "words"),
    [
        ({"y": np.full((4, 2), 3)}, "--data data.npz bad.npz", "bad.npz: label 3 of example 0"),
        ({"y": np.full((4, 2), 3)}, "--validation bad.npz", "bad.npz: label 3 of example 0"),
        ({"x": normal(4, 3, 5)}, "--data data.npz bad.npz", 'bad.npz: input "x" takes'),
        ({"y": np.full((4, 2), -100)}, "--validation bad.npz", "every label"),
        ({"y": np.eye(3)[np.zeros((4, 2), int)]}, "--data data.npz bad.npz", "are probabilities"),
        ({"y": np.full((4, 2, 3), 2.0)}, "--data bad.npz --class-axis 2", "not a probability"),
        ({"y": np.full((4, 2, 3), 2)}, "--data bad.npz --loss binary-cross-entropy", "from 0 to 1"),
        ({}, "--loss binary-cross-entropy", "needs labels of shape [4, 2, 3]"),
        ({}, "--data data.npz absent.npz", "absent.npz"),
        ({}, "--validation bad.npz --log bad.npz", "both the validation data and the log"),
        ({}, "--clip 0", "must be finite and above 0"),
    ],
)
def test_bad_input_is_refused_before_the_first_step(command, arrays, flags, words):
    np.savez("bad.npz", **tagged(4, 2) | arrays)
    assert words in command.refuses(*train(flags))
    assert not Path("log").exists()


def test_a_name_in_pb_gets_onnx_from_a_plait_model(command):
    command("convert", "model.onnx", "-o", "model.plait")
    for name in ("out.pb", "out.onnx"):
        command(*train(f"{QUICK} -o {name}", "model.plait"))
    assert Path("out.pb").read_bytes() == Path("out.onnx").read_bytes()


def test_f16_weights_are_saved_rounded_to_the_nearest(command):
    bits = np.arange(0x10000, dtype="u2").view("f2")
    w = bits[np.abs(bits) < 6e4]
    # The slope is 2 * w / w.size, so the step takes 3 * 2^-11 of each.
    data = {"x": np.ones((1, w.size), "f4"), "y": np.zeros((1, w.size), "f4")}
    save(f"float[n, {w.size}] x", "v = Cast<to = 1>(w) out = Mul(x, v)", {"w": w}, **data)
    command(*train(f"--loss mse --optimizer sgd --lr {w.size * 3 / 2**12} --checkpoint saved"))
    wide = safetensors.numpy.load_file("saved")["weight/w"]
    np.testing.assert_allclose(wide, w.astype("f4") * (1 - 3 / 2**11), rtol=1e-5, atol=1e-7)
    assert weights_of("out.onnx")["w"].tobytes() == wide.astype("f2").tobytes()


def test_an_input_that_is_also_the_labels_is_converted_once_for_both(command):
    x = normal(4, 2)
    save("float[n, 2] x", "out = Mul(x, w)", {"w": [2, 3]}, x=x)
    command(*train(f"--loss mse --label x --checkpoint saved {QUICK}"))
    np.savez("data.npz", x=x.astype("f8"))
    command(*train(f"--loss mse --label x --resume saved --epochs 2 {QUICK}"))
    assert len(losses()) == 2


def test_the_adapters_of_many_like_layers_are_listed_once(command):
    body = " ".join(f'h{i + 1} = MatMul(h{i}, "layers.{i}.weight")' for i in range(13))
    weights = {f"layers.{i}.weight": normal(4, 4, seed=i) / 2 for i in range(13)}
    body = f'h0 = Tanh(x) {body} out = MatMul(h13, "fc2.weight")'
    save(
        "float[n, 4] x",
        body,
        weights | {"fc2.weight": normal(4, 4, seed=13)},
        x=normal(4, 4),
        y=np.arange(4),
    )
    lines = command(*train("--lora 2 --steps 0 --device reference")).stdout.splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "Training 28 weights, 224 parameters:",
        "layers.*.lora_A.weight f32[2, 4] (13 of them)",
        "layers.*.lora_B.weight f32[4, 2] (13 of them)",
        "fc2.lora_A.weight f32[2, 4]",
        "fc2.lora_B.weight f32[4, 2]",
    ]
