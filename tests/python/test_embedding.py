"""The package inside a larger program: foreign tensors, limits, interrupts and `fork`."""

import ctypes
import signal
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import onnx
import plait
import pytest

from folders import BUILD
from onnx_models import load, parse
from small_models import dense, dense_feed, identity, varied

ENDLESS = parse(
    "bool go, float x",
    """ages = Constant<value = int64 {1000000000000000000}>()
    out = Loop(ages, go, x) <body = step (int64 i, bool on, float y) => (bool more, float next) {
        more = Identity(on) next = Add(y, x)}>""",
)


class Foreign:
    """Offers an array through DLPack alone."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class ForeignBfloat(Foreign):
    """NumPy exports the bits, and this changes the code of their type."""

    def __dlpack__(self, **options):
        capsule = self.array.view(np.uint16).__dlpack__()
        find = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = find(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(tensor + 20).value = 4
        return capsule


@pytest.mark.parametrize(
    ("dtype", "wrap"), [("f4", Foreign), ("?", Foreign), (ml_dtypes.bfloat16, ForeignBfloat)]
)
def test_an_input_may_come_through_dlpack(dtype, wrap):
    session = load(identity(dtype, ["m", "n"]))
    array = varied(dtype, (4, 6))
    for view in (array, array.T, array[1:, ::2]):
        (result,) = session.run(None, {"x": wrap(view)})
        assert (result.dtype, result.tobytes()) == (view.dtype, view.tobytes())


def test_a_tensor_that_cannot_be_exported_gives_its_reason():
    with pytest.raises(plait.Error, match=r'input "x": .*byte order'):
        load(identity("f4", [2])).run(None, {"x": Foreign(np.zeros(2, ">f4"))})


def test_a_call_keeps_within_a_memory_limit():
    session, options = load(dense()), plait.RunOptions(memory_limit=1 << 20)
    with pytest.raises(plait.Error, match="its limit is 1048576"):
        session.run(None, dense_feed(100_000), options)
    assert session.run(None, dense_feed(2), options)[0].shape == (2, 3)
    with pytest.raises(plait.Error, match="memory_limit must be"):
        session.run(None, dense_feed(2), plait.RunOptions(memory_limit=-1))


def test_another_thread_terminates_a_call():
    session, options = load(ENDLESS), plait.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for go in (True, False):
        with pytest.raises(plait.Error, match="stopped"):
            session.run(None, {"go": go, "x": 1}, options)
    assert session.run(None, {"go": False, "x": 1}) == [1]


def python(script):
    prelude = f"import sys; sys.path.insert(0, {str(BUILD / 'python')!r})\n"
    return subprocess.Popen(
        [sys.executable, "-uc", prelude + script], stdout=subprocess.PIPE, text=True
    )


@pytest.mark.usefixtures("command")
def test_ctrl_c_ends_a_call_and_the_session_survives():
    onnx.save(ENDLESS, "model.onnx")
    script = """import plait, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
session = plait.InferenceSession("model.onnx")
try:
    threading.Timer(0.2, print, ["running"]).start()
    session.run(None, {"go": True, "x": 1})
except KeyboardInterrupt:
    print(*session.run(None, {"go": False, "x": 7}))"""
    with python(script) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[0] == "7.0\n"


@pytest.mark.usefixtures("command")
@pytest.mark.parametrize("modules", ["plait, onnxruntime", "onnxruntime, plait"])
def test_sessions_work_beside_onnxruntime_and_after_fork(modules):
    onnx.save(dense(), "model.onnx")
    np.savez("feed.npz", **dense_feed(50_000))
    script = f"""import {modules}, numpy, os
feed, options = dict(numpy.load("feed.npz")), plait.SessionOptions(intra_op_num_threads=2)
expected = onnxruntime.InferenceSession("model.onnx").run(None, feed)
def agrees(session): return numpy.allclose(session.run(None, feed), expected, atol=1e-5)
session = plait.InferenceSession("model.onnx", options)
print(agrees(session))
if os.fork() == 0:
    print(agrees(session), agrees(plait.InferenceSession("model.onnx", options)))
    os._exit(0)
print(os.wait()[1], agrees(session))"""
    with python(script) as process:
        assert process.communicate(timeout=120)[0] == "True\nTrue True\n0 True\n"
