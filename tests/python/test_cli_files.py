"""Which files the command reads and writes, and which it refuses to write over."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from small_models import dense, identity, make_model, port
from training_cases import mlp, mlp_data

RUN = "run model.onnx -i data.npz"
TRAIN = "train model.onnx --data data.npz --label y --steps 1 --batch 4"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.fixture(autouse=True)
def files(command):
    onnx.save(mlp(), "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    np.savez("data.npz", **mlp_data())
    np.save("x.npy", mlp_data()["x"])


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def harmless_refusal(command, line):
    before = contents()
    message = command.refuses(*line.split())
    assert contents() == before
    return message


@pytest.mark.parametrize(
    ("line", "roles"),
    [
        (f"{RUN} -o model.onnx", "model and the output"),
        (f"{RUN} -o weights", "model's external data and the output"),
        (f"{RUN} -o data.npz", "input and the output"),
        ("run model.onnx -i x=x.npy -o x.npy", "input and the output"),
        ("bench model.onnx --profile model.onnx", "model and the profile"),
        ("bench model.onnx --profile weights", "external data and the profile"),
        ("convert model.onnx -o weights", "external data and the model"),
        ("convert model.onnx --weights f16 -i data.npz -o data.npz", "input and the model"),
        (f"{TRAIN} -o data.npz", "data and the model"),
        (f"{TRAIN} -o weights", "external data and the model"),
        (f"{TRAIN} -o new --log weights", "external data and the log"),
        (f"{TRAIN} -o new --log model.onnx", "model and the log"),
        (f"{TRAIN} -o new --checkpoint weights", "external data and the checkpoint"),
        (f"{TRAIN} -o x.npy --resume x.npy", "checkpoint and the model"),
        (f"{TRAIN} -o new --log new", "model and the log"),
        (f"{TRAIN} -o new --log same --checkpoint ./same", "checkpoint and the log"),
        (f"{TRAIN} -o new --log new.checkpoint", "checkpoint and the log"),
    ],
)
def test_an_output_may_be_no_input_and_no_other_output(command, line, roles):
    assert roles in harmless_refusal(command, line)


@pytest.mark.parametrize("alias", ["soft", "hard", "folder/../model.onnx", "here/model.onnx"])
def test_a_file_is_known_by_any_of_its_names(command, alias):
    Path("soft").symlink_to("model.onnx")
    Path("hard").hardlink_to("model.onnx")
    Path("folder").mkdir()
    Path("here").symlink_to(Path.cwd())
    for line in (f"{RUN} -o {alias}", f"{TRAIN} -o new --log {alias}"):
        assert f"{alias} is the same file" in harmless_refusal(command, line)


def test_two_outputs_may_not_meet_through_a_link_to_a_future_file(command):
    Path("link").symlink_to("new")
    assert "model and the log" in harmless_refusal(command, f"{TRAIN} -o new --log link")


def test_the_external_data_of_a_constant_node_are_safe_too(command):
    value = numpy_helper.from_array(np.ones(3, "f4"), "ones")
    node = helper.make_node("Constant", [], ["y"], value=value)
    Path("folder").mkdir()
    options = {"location": "ones", "size_threshold": 0, "convert_attribute": True}
    model = make_model([node], [], [port("y", "f4", [3])])
    onnx.save(model, "folder/model.onnx", save_as_external_data=True, **options)
    assert "external data" in harmless_refusal(command, "run folder/model.onnx -o folder/ones")
    command("run", "folder/model.onnx", "-o", "ones")


@pytest.mark.parametrize(("name", "role"), [("net.h", "header"), ("libnet.a", "library")])
def test_compile_does_not_write_over_its_model(command, name, role):
    shutil.copy("model.onnx", name)
    assert f"model and the {role}" in harmless_refusal(command, f"compile {name} -o . --name net")


def test_a_file_is_replaced_where_that_is_the_job(command):
    command(*f"{TRAIN} -o model.onnx --checkpoint saved".split())
    command(*f"{TRAIN} -o /dev/null --log /dev/null --resume saved --checkpoint saved".split())
    command("convert", "model.onnx", "-o", "model.plait")
    command("convert", "model.plait", "-o", "model.plait", "--dim", "batch=10")
    assert "f32[10, 4]" in command("show", "model.plait").stdout


@pytest.mark.parametrize("name", ["out.npy", "OUT.NPY", "out.Npy"])
def test_an_only_output_can_be_an_npy_file(command, name):
    onnx.save(identity("f4", [10, 4]), "model.onnx")
    command(*RUN.split(), "-o", name)
    np.testing.assert_array_equal(np.load(name), mlp_data()["x"], strict=True)


def test_several_outputs_cannot_be_an_npy_file(command):
    onnx.save(dense(), "model.onnx")
    message = harmless_refusal(command, "run model.onnx -i absent.npz -o out.NPY")
    assert "2 outputs, [active, scores]; name a .npz file" in message


@pytest.mark.parametrize(
    "line",
    [
        f"{RUN} -o out.CSV",
        f"{RUN} -o out.safetensors",
        f"{RUN} -o other.onnx",
        "convert model.onnx -o out.npz",
        "convert model.onnx -o OUT.JSON",
        f"{TRAIN} -o out.npz",
    ],
)
def test_no_file_is_written_under_the_extension_of_another_format(command, line):
    assert "cannot be saved as" in harmless_refusal(command, line)


def test_extensions_may_be_in_capitals(command):
    onnx.save(identity("f4", [10, 4]), "model.onnx")
    with zipfile.ZipFile("a=b.NPZ", "w") as archive:
        archive.write("x.npy", "x.NPY")
    shutil.copy("a=b.NPZ", "IN.NPZ")
    for name in ("IN.NPZ", "a=b.NPZ"):
        command("run", "model.onnx", "-i", name, "-o", "OUT.NPZ")
        np.testing.assert_array_equal(np.load("OUT.NPZ")["y"], mlp_data()["x"])


@pytest.mark.parametrize(
    "line",
    [
        f"{RUN} -o out",
        f"{TRAIN} -o out",
        "convert model.onnx --weights f16 -i data.npz -o out",
    ],
)
def test_an_archives_other_arrays_are_ignored_whatever_they_are(command, line):
    command(*line.split())
    expected = Path("out").read_bytes()
    others = {"names": np.array(["a"]), "settings": np.array([{}]), "phase": np.zeros(2, "c8")}
    np.savez("data.npz", **others, **mlp_data())
    with zipfile.ZipFile("data.npz", "a", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("README.txt", "Ten examples")
    command(*line.split())
    assert Path("out").read_bytes() == expected


def test_an_input_that_is_named_on_the_line_is_never_ignored(command):
    assert 'unknown input "z"' in harmless_refusal(command, f"{RUN} z=x.npy")
    assert '"x" is given twice' in harmless_refusal(command, f"{RUN} x=x.npy")


def test_an_archives_array_still_overrides_an_initializer(command):
    node = helper.make_node("Mul", ["x", "gain"], ["y"])
    ports = [port("x", "f4", [2]), port("gain", "f4", [1])], [port("y", "f4", [2])]
    onnx.save(make_model([node], *ports, gain=np.ones(1, "f4")), "model.onnx")
    np.savez("data.npz", x=np.array([1, 2], "f4"), gain=[3.0], other=[0])
    command(*RUN.split(), "-o", "out.npy")
    assert np.load("out.npy").tolist() == [3, 6]


@pytest.mark.parametrize(
    ("pointer", "line"),
    [
        ("x.npy", "run model.onnx -i x=x.npy"),
        ("data.npz", RUN),
        ("data.npz", f"{TRAIN} -o out"),
        ("saved", f"{TRAIN} -o out --resume saved"),
        ("weights", RUN),
        ("model.plait", "run model.plait"),
        ("test_data_set_0/input_0.pb", "check ."),
    ],
)
def test_a_git_lfs_pointer_is_named_as_such(command, pointer, line):
    Path("test_data_set_0").mkdir()
    Path(pointer).write_text(POINTER)
    message = command(*line.split(), status=1).stderr
    assert pointer in message
    assert "Git LFS pointer" in message
