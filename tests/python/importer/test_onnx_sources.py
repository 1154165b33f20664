"""Once a model is loaded, nothing that becomes of its files changes an answer."""

import os
import resource

import numpy as np
import onnx
import plait
import pytest
from onnx import numpy_helper

from onnx_graphs import floats, model_of
from onnx_models import assert_same, run

NUMBERS = "<int64[1] zeros = {0}, float limit = {0}>"
PICKED = "big = Greater(x, limit) found = NonZero(big) picks = Squeeze(found) g = Gather(x, picks)"
ALIKE = [floats(2), floats(2)]
UNLIKE = [floats(2), floats(3)]


def save_joiner(folder, scale, external, size=300_000):
    """Lengths of one name that differ need a variant."""
    body = "c = Concat<axis = 0>(u, v) s = ReduceMax(w) y = Mul(c, s)"
    model = model_of(f"(float[n] u, float[n] v) => (float[] y) {{{body}}}")
    model.graph.initializer.append(numpy_helper.from_array(np.full(size, scale, "f4"), "w"))
    folder.mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=external, location="weights")
    return folder / ("weights" if external else "m.onnx")


def overwrite(file, other):
    file.write_bytes(other.read_bytes())


def truncate(file, _):
    os.truncate(file, 0)


def truncate_and_remove(file, _):
    os.truncate(file, 0)
    file.unlink()


def replace(file, other):
    other.replace(file)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("size", [5_000, 300_000], ids=["small", "large"])
@pytest.mark.parametrize("spoil", [overwrite, truncate, truncate_and_remove, replace])
def test_a_later_variant_has_the_weights_that_were_loaded(spoil, size, external, tmp_path):
    file = save_joiner(tmp_path / "first", 2, external, size)
    session = plait.InferenceSession(file.with_name("m.onnx"))
    spoil(file, save_joiner(tmp_path / "second", 3, external, size))

    assert_same(run(session, ALIKE), [2 * np.concatenate(ALIKE)])
    assert_same(run(session, UNLIKE), [2 * np.concatenate(UNLIKE)])
    with pytest.raises(plait.Error, match=r"wrong rank: expected f32\[n\], but got f32\[2, 2\]$"):
        run(session, [floats(2), floats(2, 2)])


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("spoil", [overwrite, truncate, truncate_and_remove, replace])
def test_another_device_is_refused_another_model(spoil, external, tmp_path):
    file = save_joiner(tmp_path / "first", 2, external)
    session = plait.InferenceSession(file.with_name("m.onnx"))
    spoil(file, save_joiner(tmp_path / "second", 3, external))

    with pytest.raises(plait.Error, match=f"{file.name}: the file has changed since the session"):
        session.set_providers(["OpenCLExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert_same(run(session, UNLIKE), [2 * np.concatenate(UNLIKE)])


def test_the_callers_buffer_may_be_reused(tmp_path):
    buffer = bytearray(save_joiner(tmp_path / "first", 2, False).read_bytes())
    session = plait.InferenceSession(buffer)
    buffer[:] = bytes(len(buffer))
    assert_same(run(session, UNLIKE), [2 * np.concatenate(UNLIKE)])
    session.set_providers(["OpenCLExecutionProvider"])
    assert_same(run(session, UNLIKE), [2 * np.concatenate(UNLIKE)])


@pytest.mark.parametrize("name", ["m.onnx", "m.plait"])
def test_a_model_is_compiled_as_it_was_loaded(name, tmp_path, command, monkeypatch):
    source = save_joiner(tmp_path / "first", 2, False)
    file = source.with_name(name)
    command("convert", source, "-o", source.with_name("m.plait"))

    def load_and_empty(path, load=plait._native.load_file):
        model = load(path)
        os.truncate(path, 0)
        return model

    monkeypatch.setattr(plait._native, "load_file", load_and_empty)
    assert_same(run(plait.InferenceSession(file), ALIKE), [2 * np.concatenate(ALIKE)])


def test_a_model_may_have_more_files_than_a_process_has_descriptors(tmp_path):
    names = [f"w{i}" for i in range(300)]
    body = f"c = Concat<axis = 0>(u, v) y = Sum(c, {names[-1]})"
    model = model_of(f"(float[n] u, float[n] v) => (float[] y) {{{body}}}")
    model.graph.initializer.extend(numpy_helper.from_array(floats(1), name) for name in names)
    added = numpy_helper.to_array(model.graph.initializer[-1])
    apart = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, **apart)

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        session = plait.InferenceSession(tmp_path / "m.onnx")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    os.truncate(tmp_path / names[-1], 0)
    assert_same(run(session, UNLIKE), [np.concatenate(UNLIKE) + added])


def ones(*shape):
    return np.ones(shape, "f4")


# Two bad calls of a kind, what the second is told, and a good call.
BAD_CALLS = {
    "lengths": (
        "float[n] u, float[n] v",
        "y = Add(u, v)",
        [[ones(2), ones(3)], [ones(7), ones(5)]],
        "n is 7",
        [ones(4), ones(1)],
    ),
    "axis": (
        "float[n, m] x, int64[1] axes",
        "y = ReduceSum(x, axes)",
        [[ones(2, 3), np.array([5])]] * 2,
        "axis 5",
        [ones(2, 3), np.array([1])],
    ),
    "dtype": (
        "float[] x",
        "y = Neg(x)",
        [[np.ones(2)]] * 2,
        "wrong dtype",
        [ones(2)],
    ),
    "index_after_a_rank_from_data": (
        "float[n] x, int64 i",
        f"{PICKED} e = Gather(x, i) y = Add(g, e)",
        [[ones(2), np.array(2)], [ones(3), np.array(9)]],
        "out of range",
        [ones(1), np.array(0)],
    ),
    "index_before_a_rank_from_data": (
        "float[n] z, int64 i",
        f"e = Gather(z, i) x = Add(z, e) {PICKED} y = Neg(g)",
        [[ones(2), np.array(2)], [ones(3), np.array(9)]],
        "out of range",
        [ones(1), np.array(0)],
    ),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_a_bad_call_is_refused_again_without_compiling(name, tmp_path, monkeypatch):
    inputs, body, (first, second), message, good = BAD_CALLS[name]
    model = model_of(f"({inputs}) => (float[] y) {NUMBERS} {{{body}}}")
    onnx.save(model, file := tmp_path / "m.onnx")
    session = plait.InferenceSession(file)
    with pytest.raises(plait.Error):
        run(session, first)
    assert_same(run(session, good), run(plait.InferenceSession(file), good))
    with pytest.raises(plait.Error):
        run(session, first)

    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PLAIT_CACHE_MIB")
    with pytest.raises(plait.Error, match=message):
        run(session, second)
    assert not (tmp_path / "cache").exists()
