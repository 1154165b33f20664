"""I/O bindings and OrtValue, with Plait's classes, and with ONNX Runtime's under the patch."""

import gc
import queue

import numpy as np
import onnxruntime
import plait
import pytest
from onnx import helper

from patching import patched_onnxruntime
from small_models import (
    ALL_DTYPES,
    dense,
    dense_feed,
    identity,
    make_model,
    port,
    varied,
    with_onnxruntime,
)

FEED = dense_feed(4)
SCORES, ACTIVE = with_onnxruntime(dense(), FEED)


@pytest.fixture(params=["plait", "patched"])
def runtime(request):
    if request.param == "plait":
        yield plait
    else:
        with patched_onnxruntime() as patched:
            yield patched


@pytest.fixture
def session(runtime):
    return runtime.InferenceSession(dense().SerializeToString())


@pytest.fixture
def binding(session):
    binding = session.io_binding()
    for name, array in FEED.items():
        binding.bind_cpu_input(name, array)
    return binding


def at(array, element_type=None):
    return "cpu", 0, element_type or array.dtype.type, array.shape, array.ctypes.data


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def bind_in_every_way(runtime):
    session = runtime.InferenceSession(dense().SerializeToString())
    binding, scores = runtime.IOBinding(session), np.zeros((4, 3), "f4")
    features, offset = FEED["features"].copy(), runtime.OrtValue.ortvalue_from_numpy(FEED["offset"])
    binding.bind_input("features", *at(features))
    binding.bind_ortvalue_input("offset", offset)
    binding.bind_output("active")
    binding.bind_output("scores", *at(scores))
    features *= 2
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    values = binding.get_outputs()
    assert all(type(value) is runtime.OrtValue for value in values)
    facts = [(v.shape(), v.data_type(), v.element_type(), v.device_name()) for v in values]
    return facts, [scores, *binding.copy_outputs_to_cpu(), *(value.numpy() for value in values)]


BOUND_BY_ONNXRUNTIME = bind_in_every_way(onnxruntime)


def test_a_binding_behaves_as_in_onnxruntime(runtime):
    facts, arrays = bind_in_every_way(runtime)
    assert facts == BOUND_BY_ONNXRUNTIME[0]
    assert_close(arrays, BOUND_BY_ONNXRUNTIME[1])


def test_an_output_without_a_buffer_is_new_at_each_call(session, binding):
    binding.bind_output("active")
    session.run_with_iobinding(binding)
    first = binding.get_outputs()[0].numpy()
    for name, array in dense_feed(2).items():
        binding.bind_cpu_input(name, array)
    session.run_with_iobinding(binding)
    gc.collect()
    assert_close(first, ACTIVE)
    assert_close(binding.copy_outputs_to_cpu()[0], with_onnxruntime(dense(), dense_feed(2))[1])


@pytest.mark.parametrize("by_pointer", [False, True])
def test_one_buffer_may_be_both_input_and_output(runtime, by_pointer):
    node = helper.make_node("Transpose", ["x"], ["y"])
    model = make_model([node], [port("x", "f4", [40, 40])], [port("y", "f4", [40, 40])])
    session = runtime.InferenceSession(model.SerializeToString())
    binding, buffer = session.io_binding(), varied("f4", (40, 40))
    if by_pointer:
        binding.bind_input("x", *at(buffer))
        binding.bind_output("y", *at(buffer))
    else:
        value = runtime.OrtValue.ortvalue_from_numpy(buffer)
        binding.bind_ortvalue_input("x", value)
        binding.bind_ortvalue_output("y", value)
    for _ in range(3):
        session.run_with_iobinding(binding)
    np.testing.assert_array_equal(buffer, varied("f4", (40, 40)).T)


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_every_dtype_passes_through_values_and_pointers(runtime, dtype):
    number = helper.np_dtype_to_tensor_dtype(dtype)
    for shape in ((), (0, 2), (2, 3)):
        session = runtime.InferenceSession(identity(dtype, shape).SerializeToString())
        array, result, binding = varied(dtype, shape), np.zeros(shape, dtype), session.io_binding()
        given = runtime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, number)
        (value,) = session.run_with_ort_values(None, {"x": given})
        assert (type(value), value.element_type()) == (runtime.OrtValue, number)
        binding.bind_ortvalue_input("x", value)
        binding.bind_output("y", *at(result, number))
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(result, array, strict=True)


def test_run_takes_values_and_sees_their_updates(runtime, session):
    values = {
        name: runtime.OrtValue.ortvalue_from_shape_and_type(array.shape, np.float32)
        for name, array in FEED.items()
    }
    for name, value in values.items():
        value.update_inplace(FEED[name])
    assert_close(session.run(["active"], values), [ACTIVE])


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (np.zeros((3, 4), "f4"), r"float32\[3, 4\], and cannot hold float32\[4, 3\]"),
        (np.zeros((2, 4, 3), "f4"), r"float32\[2, 4, 3\]"),
        (np.zeros((4, 3), "f8"), r"float64\[4, 3\]"),
    ],
)
def test_a_buffer_that_does_not_fit_leaves_all_buffers_whole(session, binding, wrong, words):
    scores = np.zeros((4, 3), "f4")
    binding.bind_output("scores", *at(scores))
    binding.bind_output("active", *at(wrong))
    with pytest.raises(plait.Error, match=f'output "active" is {words}'):
        session.run_with_iobinding(binding)
    assert not scores.any()
    assert not wrong.any()


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda b: b.bind_output("score"), 'no output "score"'),
        (lambda b: b.bind_output("scores", "cuda"), 'got "cuda"'),
        (lambda b: b.bind_output("scores", buffer_ptr=64), "needs its element_type and its shape"),
        (lambda b: b.bind_input("offset", "cuda", 0, np.float32, [4, 3], 64), 'got "cuda"'),
        (lambda b: b.bind_input("offset", "cpu", 0, np.float32, [4, 3], 0), "null pointer"),
        (lambda b: b.bind_input("offset", "cpu", 0, np.float32, [-1, 3], 64), r"\[-1, 3\]"),
        (lambda b: b.bind_input("offset", "cpu", 0, 8, [4, 3], 64), "type of numbers, got 8"),
        (lambda b: b.bind_output("scores") or b.get_outputs(), "has no value until"),
    ],
)
def test_a_wrong_binding_is_refused(binding, misuse, words):
    with pytest.raises(plait.Error, match=words):
        misuse(binding)


def test_a_binding_must_be_whole_and_the_sessions_own(runtime, session, binding):
    binding.bind_output("scores")
    with pytest.raises(plait.Error, match="this session's"):
        runtime.InferenceSession(dense().SerializeToString()).run_with_iobinding(binding)
    binding.clear_binding_inputs()
    with pytest.raises(plait.Error, match="features"):
        session.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    with pytest.raises(plait.Error, match="no output is bound"):
        session.run_with_iobinding(binding)


def test_run_options_can_stop_a_bound_call(runtime, session, binding):
    options = runtime.RunOptions()
    binding.bind_output("scores")
    session.run_with_iobinding(binding, options)
    assert_close(binding.copy_outputs_to_cpu(), [SCORES])
    options.terminate = True
    with pytest.raises(plait.Error, match="stopped"):
        session.run_with_iobinding(binding, options)


def test_run_async_reports_results_and_errors(session):
    reports = queue.Queue()
    session.run_async(["scores"], FEED, lambda *report: reports.put(report), "first")
    outputs, data, error = reports.get()
    assert_close(outputs, [SCORES])
    assert (data, error) == ("first", "")
    session.run_async(None, {}, lambda *report: reports.put(report), None)
    assert "features" in reports.get()[2]
