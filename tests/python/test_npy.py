"""The command reads the files that NumPy writes, and NumPy reads the command's."""

import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from small_models import NUMPY_DTYPES, identity, varied


def pass_through(command, array, argument="x=in.npy"):
    onnx.save(identity(array.dtype, array.shape), "model.onnx")
    command("run", "model.onnx", "-i", argument, "-o", "out.npz")
    with np.load("out.npz") as archive:
        assert list(archive) == ["y"]
        return archive["y"]


def refusal(command, argument):
    onnx.save(identity("f4", [3]), "model.onnx")
    return command.refuses("run", "model.onnx", "-i", argument)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize(("byte_order", "layout"), [("<", "C"), (">", "F")])
def test_every_dtype_is_read_in_either_byte_order_and_layout(command, dtype, byte_order, layout):
    array = varied(dtype, (2, 3, 4))
    np.save("in.npy", array.astype(byte_order + dtype, order=layout))
    np.testing.assert_array_equal(pass_through(command, array), array, strict=True)


def test_bfloat16_is_stored_as_numpy_stores_it(command):
    array = varied(ml_dtypes.bfloat16, (5,))
    np.save("in.npy", array)
    stored = pass_through(command, array)
    assert stored.dtype == np.load("in.npy").dtype
    np.testing.assert_array_equal(stored.view(ml_dtypes.bfloat16), array)


@pytest.mark.parametrize(("version", "shape"), [(1, ()), (2, (0, 3)), (3, (7,))])
def test_every_header_version_is_read(command, version, shape):
    array = varied("f4", shape)
    with Path("in.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version=(version, 0))
    np.testing.assert_array_equal(pass_through(command, array), array, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_every_kind_of_archive_is_read(command, monkeypatch, save, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    array = varied("i8", (300, 200))
    save("in.npz", x=array)
    assert (b"PK\x06\x06" in Path("in.npz").read_bytes()[-200:]) == zip64
    np.testing.assert_array_equal(pass_through(command, array, "in.npz"), array, strict=True)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}, None]), "pickled"),
        (np.array(["text"]), "strings"),
        (np.zeros(3, "c8"), "complex"),
        (np.zeros(3, "i4,f4"), "structured"),
        (np.zeros(3, "M8[s]"), "dates"),
    ],
)
def test_other_dtypes_are_refused_by_name(command, array, cause):
    np.save("in.npy", array)
    np.savez("in.npz", x=array)
    assert cause in refusal(command, "x=in.npy")
    message = refusal(command, "in.npz")
    assert 'in.npz: array "x"' in message
    assert cause in message


def test_a_changed_byte_in_an_archive_is_noticed(command):
    array = np.array([1, 2, 3], "f4")
    np.savez("in.npz", x=array)
    path = Path("in.npz")
    path.write_bytes(path.read_bytes().replace(array.tobytes(), (-array).tobytes()))
    assert "damaged" in refusal(command, "in.npz")


def test_the_wrong_kind_of_file_is_named(command):
    np.save("array.npy", np.zeros(3, "f4"))
    np.savez("archive.npz", x=np.zeros(3, "f4"))
    Path("text.npy").write_text("1, 2, 3\n")
    assert "this is an npz archive" in refusal(command, "x=archive.npz")
    assert "text.npy: this is not an npy file" in refusal(command, "x=text.npy")
    Path("array.npy").rename("array.npz")
    assert "this is an npy file" in refusal(command, "array.npz")
    assert "absent.npy: cannot open" in refusal(command, "x=absent.npy")


@pytest.mark.parametrize(
    ("given", "wanted", "words"), [("f8", "f4", "f64 to f32"), (">i4", "i8", "i32 to i64")]
)
def test_numpys_default_dtypes_are_converted_with_a_note(command, given, wanted, words):
    onnx.save(identity(wanted, [2, 3]), "model.onnx")
    array = np.asfortranarray(varied(np.dtype(given).newbyteorder("="), (2, 3)).astype(given))
    np.save("données du jour.npy", array)
    result = command("run", "model.onnx", "-i", "x=données du jour.npy", "-o", "résultat 1.npz")
    assert result.stderr == f'plait: note: converted "x" from {words}\n'
    np.testing.assert_array_equal(np.load("résultat 1.npz")["y"], array.astype(wanted), strict=True)


def test_a_value_that_f32_cannot_hold_is_not_converted(command):
    onnx.save(identity("f4", [2]), "model.onnx")
    np.save("x.npy", [np.inf, 1e300])
    assert "element 1 is too large" in command.refuses("run", "model.onnx", "-i", "x=x.npy")


@pytest.mark.parametrize("name", ["größe", "a\x1b", "é\t\n", "é\x7f\x9b", "é\x1b", "\x01日本"])
def test_a_name_in_an_archive_stays_as_it_is_or_is_refused(command, name):
    is_mixed = name in ("é\x1b", "\x01日本")
    model = identity("f4", [3])
    model.graph.node[0].output[0] = model.graph.output[0].name = name
    onnx.save(model, "model.onnx")
    x = np.ones(3, "f4")
    np.save("x.npy", x)
    np.savez("in.npz", **{"x": x, name: x})
    for given in ("x=x.npy", "in.npz"):
        arguments = "run", "model.onnx", "-i", given, "-o", "out.npz"
        # Debian 12's libzip refuses such a name, and conda-forge's stores it.
        if is_mixed and command(*arguments, status=None).returncode != 0:
            assert "control and non-ASCII characters" in command.refuses(*arguments)
            assert not Path("out.npz").exists()
        else:
            command(*arguments)
            assert list(np.load("out.npz")) == [name]
