import json
import os
import pty
import re
import shlex
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from folders import BUILD
from onnx_models import parse
from small_models import make_model, port, with_onnxruntime
from training_cases import EXAMPLES, mlp, mlp_data, mlp_weights, train_in_numpy
from training_runs import CHECKPOINTS, changed, log, losses, train, weights_of

VERSION_1 = CHECKPOINTS / "version_1.safetensors"


@pytest.fixture(autouse=True)
def mlp_files(command):
    onnx.save(mlp(), "model.onnx")
    np.savez("data.npz", **mlp_data())


def change_metadata(path, **entries):
    contents = Path(path).read_bytes()
    (length,) = struct.unpack_from("<Q", contents)
    header = json.loads(contents[8 : 8 + length])
    header["__metadata__"] |= entries
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + contents[8 + length :])


@pytest.mark.parametrize(
    ("flags", "optimizer", "rate", "decay", "label"),
    [
        ("", "adam", 1e-3, 0, "y"),
        ("--optimizer sgd", "sgd", 1e-3, 0, "y"),
        ("--optimizer adamw --lr 0.05", "adamw", 0.05, 0.01, "y"),
        ("--optimizer sgd --lr 0.2 --weight-decay 0.1", "sgd", 0.2, 0.1, "y"),
        ("--optimizer adam --lr 0.05 --weight-decay 0.1", "adam", 0.05, 0.1, "y"),
        ("--lr 0.05 --loss mse --label target", "adam", 0.05, 0, "target"),
        ("--lr 0.05 --device reference", "adam", 0.05, 0, "y"),
    ],
)
def test_training_follows_numpy_through_short_batches(
    command, flags, optimizer, rate, decay, label
):
    command(*train(f"--no-shuffle --steps 8 {flags}"))
    expected_losses, expected_weights = train_in_numpy(optimizer, rate, decay, label, 4, 8)
    assert [line["step"] for line in log()] == list(range(1, 9))
    assert all(line["ms"] > 0 for line in log())
    np.testing.assert_allclose(losses(), expected_losses, rtol=1e-5)
    for name, array in weights_of("out.onnx").items():
        np.testing.assert_allclose(array, expected_weights[name], atol=5e-6)


def test_onnxruntime_agrees_on_the_tuned_model(command):
    command(*train("--lr 0.1 --epochs 2"))
    assert len(log()) == 6
    onnx.checker.check_model("out.onnx", full_check=True)
    np.save("x.npy", mlp_data()["x"])
    command("run", "out.onnx", "-i", "x=x.npy", "-o", "out.npz")
    (expected,) = with_onnxruntime(onnx.load("out.onnx"), {"x": mlp_data()["x"]})
    np.testing.assert_allclose(np.load("out.npz")["logits"], expected, atol=1e-5)


def test_each_epoch_visits_every_example_in_an_order_of_its_own(command):
    def epochs(flags):
        command(*train(f"--lr 0 --batch 1 --epochs 2 --device reference {flags}"))
        return losses()[:EXAMPLES], losses()[EXAMPLES:]

    orders = [epochs("--no-shuffle")[0], *epochs("--seed 1"), *epochs("--seed 2")]
    assert all(sorted(order) == sorted(orders[0]) for order in orders)
    assert len(set(map(tuple, orders))) == len(orders)


@pytest.mark.parametrize("storage", ["raw", "typed", "external"])
@pytest.mark.parametrize("output", ["model.onnx", "elsewhere/out.onnx"])
def test_the_output_differs_only_in_the_trained_weights(command, storage, output):
    model = mlp()
    model.doc_string = model.graph.initializer[0].doc_string = "kept"
    helper.set_model_props(model, {"licence": "kept"})
    for tensor in model.graph.initializer if storage == "typed" else []:
        tensor.float_data.extend(numpy_helper.to_array(tensor).ravel())
        tensor.ClearField("raw_data")
    onnx.save(model, "model.onnx", save_as_external_data=storage == "external", size_threshold=0)
    before = onnx.load("model.onnx")
    Path("elsewhere").mkdir()

    command(*train(f"--freeze bias --device reference -o {output}"))
    after = onnx.load(output)
    for old, new in zip(before.graph.initializer, after.graph.initializer, strict=True):
        is_same = np.array_equal(numpy_helper.to_array(old), numpy_helper.to_array(new))
        assert is_same == old.name.endswith("bias")
        for field in ("raw_data", "float_data", "data_location"):
            old.ClearField(field)
            new.ClearField(field)
    assert after == before


def test_half_precision_weights_train_in_f32(command):
    onnx.save(mlp(dtype="f2"), "model.onnx")
    np.savez("data.npz", x=mlp_data()["x"].astype("f2"), y=mlp_data()["y"])
    # Each step is too small to change an f16 weight by itself.
    command(*train("--no-shuffle --lr 1e-4 --steps 30 --batch 10"))
    tuned = weights_of("out.onnx")["head.weight"]
    assert tuned.dtype == np.float16
    expected = train_in_numpy("adam", 1e-4, 0, "y", 10, 30)[1]["head.weight"]
    np.testing.assert_allclose(tuned, expected, atol=5e-4)


@pytest.mark.parametrize(
    ("flags", "trained"),
    [
        ("", set(mlp_weights())),
        ("--only head", {"head.weight", "head.bias"}),
        ("--freeze '^first|bias$'", {"head.weight"}),
        ("--only weight --freeze head", {"first.weight"}),
    ],
)
def test_the_chosen_weights_are_listed_and_trained(command, flags, trained):
    listing = command(*train(f"--device reference {flags}")).stdout
    assert set(re.findall(r"^  (\S+)", listing, re.MULTILINE)) == trained == changed()


def test_settings_and_statistics_stay_and_shared_weights_are_marked(command):
    nodes = [
        helper.make_node("Identity", ["scales"], ["factors"]),
        helper.make_node("Resize", ["x", "", "factors"], ["large"]),
        helper.make_node("BatchNormalization", ["large", "gain", "shift", "mean", "var"], ["a"]),
        helper.make_node("Cast", ["extents"], ["shape"], to=onnx.TensorProto.INT64),
        helper.make_node("Reshape", ["a", "shape"], ["b"]),
        helper.make_node("MatMul", ["b", "tied"], ["c"]),
        helper.make_node("Identity", ["tied"], ["alias"]),
        helper.make_node("MatMul", ["c", "alias"], ["d"]),
        helper.make_node("Mul", ["d", "scalar"], ["logits"]),
        helper.make_node("Mul", ["logits", "aside"], ["other"]),
    ]
    values = {"scales": [1, 1, 2], "extents": [-1, 4], "scalar": 0.5, "aside": [3]}
    values |= {"gain": [1, 2], "shift": [0, 1], "mean": [1, 0], "var": [2, 3], "tied": np.eye(4)}
    outputs = [port(name, "f4", ["batch", 4]) for name in ("logits", "other")]
    weights = {name: np.array(value, "f4") for name, value in values.items()}
    onnx.save(make_model(nodes, [port("x", "f4", ["n", 2, 1])], outputs, **weights), "model.onnx")
    np.savez("data.npz", x=mlp_data()["x"][:, :2, None], y=mlp_data()["y"])

    lines = command(*train("--optimizer adamw")).stdout.splitlines()[1:]
    assert {line.split()[0]: "used twice" in line for line in lines} == {
        "aside": False,
        "gain": False,
        "shift": False,
        "tied": True,
    }
    # The loss does not depend on "aside", so it is not even decayed.
    assert changed() == {"gain", "shift", "tied"}


def test_a_mask_made_from_a_weight_follows_the_weight(command):
    nodes = [
        helper.make_node("Greater", ["w", "zero"], ["positive"]),
        helper.make_node("Where", ["positive", "w", "zero"], ["clipped"]),
        helper.make_node("Add", ["x", "clipped"], ["y"]),
    ]
    ports = [port("x", "f4", ["n", 1])], [port("y", "f4", ["n", 1])]
    onnx.save(make_model(nodes, *ports, w=np.ones(1, "f4"), zero=np.zeros((), "f4")), "model.onnx")
    np.savez("data.npz", x=np.zeros((1, 1), "f4"), y=np.full((1, 1), -2, "f4"))
    command(*train("--loss mse --optimizer sgd --lr 0.5 --steps 2"))
    assert losses() == [9, 4]


@pytest.mark.parametrize("model", ["model.onnx", "model.plait"])
def test_a_branch_on_a_weight_follows_the_weight(command, model):
    branches = (
        "then_branch = yes () => (float[n, 1] a) { a = Add(x, w) },"
        "else_branch = no () => (float[n, 1] b) { b = Sub(x, w) }"
    )
    body = f"is_positive = Greater(w, zero) out = If(is_positive) <{branches}>"
    weights = "float[1] w = {1}, float zero = {0}"
    onnx.save(parse("float[n, 1] x", body, weights=weights), "model.onnx")
    command("convert", "model.onnx", "-o", "model.plait")
    np.savez("data.npz", x=np.zeros((1, 1), "f4"), y=np.full((1, 1), -2, "f4"))
    command(*train("--loss mse --optimizer sgd --lr 0.5 --steps 2 -o out.plait", model))
    assert losses() == [9, 16]


def test_a_weight_that_decides_an_axis_is_not_trained(command):
    body = "axis = Cast<to = 7>(which) y = CumSum(x, axis) out = Mul(y, w)"
    weights = "float[1] which = {1}, float[2] w = {1, 2}"
    onnx.save(parse("float[n, 2] x", body, weights=weights), "model.onnx")
    np.savez("data.npz", x=np.ones((1, 2), "f4"), y=np.zeros((1, 2), "f4"))
    assert "which" not in command(*train("--loss mse --steps 1")).stdout


def test_a_resumed_run_has_the_same_bits(command):
    flags = "--optimizer adamw --seed 5"
    command(*train(f"{flags} --lr 0.03 --steps 11 -o whole.onnx --log whole --threads 1"))
    command(*train(f"{flags} --lr 0.03 --steps 4 --checkpoint saved"))
    command(*train(f"{flags} --steps 11 --resume saved --checkpoint saved", model="out.onnx"))
    assert losses() == losses("whole")
    assert Path("out.onnx").read_bytes() == Path("whole.onnx").read_bytes()


@pytest.mark.parametrize("model", ["model.onnx", "model.plait"])
def test_a_run_whose_model_is_overwritten_saves_what_it_trained(command, model):
    command("convert", "model.onnx", "-o", "model.plait")
    original, out = Path(model).read_bytes(), Path(model).with_stem("out")
    # The log is longer than a pipe holds, so the run cannot end before it is read.
    os.mkfifo("pipe")
    flags = f"--steps 4000 -o {out}"
    arguments = [BUILD / "bin" / "plait", *train(f"{flags} --log pipe", model)]
    with subprocess.Popen(arguments) as process, Path("pipe").open() as pipe:
        os.truncate(model, 0)
        pipe.read()
    assert process.returncode == 0

    Path(model).write_bytes(original)
    command(*train(f"--steps 4000 -o {out.with_stem('undisturbed')}", model))
    assert out.read_bytes() == out.with_stem("undisturbed").read_bytes()


def test_a_run_whose_model_cannot_be_saved_leaves_a_checkpoint(command):
    os.mkfifo("pipe")
    flags = "--steps 4000 -o out.onnx"
    arguments = [BUILD / "bin" / "plait", *train(f"{flags} --log pipe")]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        with Path("pipe").open() as pipe:
            Path("out.onnx").mkdir()
            pipe.read()
        assert "the trained model is not saved" in process.stderr.read()
    assert process.returncode == 1

    Path("out.onnx").rmdir()
    command(*train(f"{flags} --resume out.onnx.checkpoint"))
    assert changed("out.onnx")


@pytest.mark.parametrize(
    ("interrupt", "flags", "checkpoint"),
    [(signal.SIGINT, "--checkpoint saved", "saved"), (signal.SIGTERM, "", "out.onnx.checkpoint")],
)
def test_an_interrupt_writes_a_checkpoint_that_resumes(command, interrupt, flags, checkpoint):
    arguments = [BUILD / "bin" / "plait", *train(f"--steps 1000000000 {flags}")]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        first_line = process.stderr.readline()
        process.send_signal(interrupt)
        assert first_line.startswith("step 1/")
        assert f"--resume {checkpoint}" in process.stderr.read()
    assert process.returncode == 128 + interrupt
    assert not Path("out.onnx").exists()

    steps = len(log()) + 5
    resumed = command(*train(f"--steps {steps} --resume {checkpoint}"))
    assert f"resuming after step {steps - 5}," in resumed.stderr
    command(*train(f"--steps {steps} -o whole.onnx --log whole"))
    assert losses() == losses("whole")
    assert Path("out.onnx").read_bytes() == Path("whole.onnx").read_bytes()


def test_a_version_1_checkpoint_resumes(command):
    """Written after 4 steps with these flags. Never make it again: users have such files."""
    flags = "--optimizer adamw --lr 0.05 --seed 7 --steps 9"
    command(*train(f"{flags} --resume {shlex.quote(str(VERSION_1))}"))
    command(*train(f"{flags} --log whole"))
    np.testing.assert_allclose(losses(), losses("whole")[4:], rtol=1e-5)


@pytest.mark.parametrize(
    ("flags", "metadata", "words"),
    [
        ("--optimizer sgd", {}, "optimizer is adam, not sgd"),
        ("--batch 5", {}, "batch is 4, not 5"),
        ("--seed 1", {}, "seed is 0, not 1"),
        ("--no-shuffle", {}, "seed is 0, not unshuffled"),
        ("--data other.npz", {}, "other data"),
        ("--only head", {}, "another model"),
        ("--steps 2", {}, "at step 3"),
        ("", {"version": "4"}, "format version 4"),
        ("", {"format": "pt"}, "not a training checkpoint"),
        ("", {"steps": "-1"}, "damaged"),
        ("", {"loss_scale": "0"}, "damaged"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused(command, flags, metadata, words):
    command(*train("--checkpoint saved --device reference"))
    change_metadata("saved", **metadata)
    np.savez("other.npz", x=-mlp_data()["x"], y=mlp_data()["y"])
    assert words in command.refuses(*train(f"--resume saved {flags}"))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--data nan.npz --no-shuffle", "the loss is NaN at step 3"),
        ("--optimizer sgd --lr 1e25 --loss mse --label target", "the loss is infinite at step 2"),
        ("--optimizer sgd --lr 1e39 --steps 1", "is NaN or infinite after step 1"),
    ],
)
def test_a_run_that_diverges_overwrites_nothing(command, flags, words):
    data = mlp_data()
    data["x"][-1, 0] = np.nan
    np.savez("nan.npz", **data)
    for name in ("out.onnx", "saved"):
        Path(name).write_text("earlier")
    assert words in command(*train(f"--checkpoint saved {flags}"), status=1).stderr
    assert Path("out.onnx").read_text() == Path("saved").read_text() == "earlier"
    assert np.isfinite(losses()).all()


@pytest.mark.parametrize(
    ("arrays", "flags", "words"),
    [
        ({"x": None}, "", 'no array "x"'),
        ({}, "--label classes", 'no array "classes" for the labels; they have [x, y, target]'),
        ({"y": np.zeros(9, "i8")}, "", '"y" has 9 examples, but "x" has 10'),
        ({"y": np.int64(0)}, "", '"y" is a scalar'),
        ({"x": np.zeros((0, 4), "f4"), "y": np.zeros(0, "i8")}, "", "no examples"),
        ({"x": np.zeros((10, 4), "f2")}, "", "f16"),
        ({"x": np.zeros((10, 5), "f4")}, "", "5"),
        ({"y": np.arange(10, dtype="u1")}, "", "label 3 of example 3"),
        ({"y": -np.arange(10)}, "", "label -1 of example 1"),
        ({"y": np.full(10, 0.5)}, "", 'label 0.5 of example 0 in "y" is not a whole number'),
        ({"y": np.full(10, np.nan)}, "", "not a whole number"),
        ({"y": np.full(10, 2**64 - 100, "u8")}, "", "out of range"),
        ({"y": np.full(10, -100)}, "", "nothing to learn"),
        ({}, "--class-axis 2", "the class axis is 2, but the output is f32[4, 3]"),
        ({}, "--class-axis 1 --loss mse --label target", "mse has none"),
        ({"y": np.zeros((10, 3), "i8")}, "", "labels of shape [4]"),
        ({"y": np.zeros((10, 3), bool)}, "", "tags per example, use --loss binary-cross-entropy"),
        ({"y": np.full(10, 0.5)}, "", "for regression, use --loss mse"),
        ({}, "--loss mse", "labels of shape [4, 3]"),
        ({}, "--only tail", 'only "tail" matches no weight'),
        ({}, "--freeze tail", 'freeze "tail" matches no weight'),
        ({}, "--freeze .", "no weight to train"),
        ({}, "--only (", "not a regular expression"),
        ({}, "-o absent/out.onnx", "cannot write"),
        ({}, "--checkpoint ./model.onnx", "both the model and the checkpoint"),
        ({}, "--resume model.onnx.absent", "model.onnx.absent"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(command, arrays, flags, words):
    np.savez("data.npz", **{k: v for k, v in (mlp_data() | arrays).items() if v is not None})
    assert words in command.refuses(*train(flags))
    assert sorted(path.name for path in Path().iterdir()) == ["data.npz", "model.onnx"]


def test_data_in_f64_are_converted_with_a_note(command):
    command(*train())
    expected = losses()
    np.savez("data.npz", **mlp_data() | {"x": mlp_data()["x"].astype("f8")})
    assert 'converted "x" from f64 to f32' in command(*train()).stderr
    assert losses() == expected


def test_a_fixed_batch_size_trains_only_in_whole_batches(command):
    onnx.save(mlp(batch=5), "model.onnx")
    assert "fixed batch size of 5" in command.refuses(*train())
    command(*train("--batch 5 --no-shuffle"))
    np.testing.assert_allclose(losses(), train_in_numpy("adam", 1e-3, 0, "y", 5, 2)[0], rtol=1e-5)


@pytest.mark.parametrize(
    "flags",
    ["--batch 0", "--lr nan", "--lr inf", "--steps -1", "--steps 1 --epochs 1", "--loss hinge"],
)
def test_wrong_flags_are_wrong_usage(command, flags):
    assert flags.split()[0] in command.refuses(*train(flags), status=2)


def test_progress_is_a_bar_only_on_a_terminal(command):
    last = r"step 3/3  loss [\d.]+  [\d.]+ steps/s  0:00 left"
    assert re.fullmatch(rf"(step [^\r\n]*\n)*{last}\n", command(*train()).stderr)
    screen, terminal = pty.openpty()
    subprocess.run([BUILD / "bin" / "plait", *train()], stderr=terminal, check=True)
    os.close(terminal)
    shown = ""
    while not shown.endswith("\n"):
        shown += os.read(screen, 4096).decode()
    os.close(screen)
    assert re.search(rf"\r\[=+\] {last}", shown)


def test_the_example_fine_tunes_from_cpp():
    np.savez("data.npz", x=mlp_data()["x"], labels=mlp_data()["y"])
    arguments = [BUILD / "examples" / "fine_tune", "model.onnx", "data.npz", "out.onnx", "2"]
    output = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    first, second = map(float, re.findall(r"mean loss ([\d.]+)", output))
    assert second < first
    assert changed() == set(mlp_weights())
