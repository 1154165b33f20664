import gc
import resource
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import plait
import pytest
from onnx import helper

from small_models import (
    ALL_DTYPES,
    WRONG_FEEDS,
    dense,
    dense_feed,
    identity,
    lookup,
    make_model,
    port,
    varied,
    with_onnxruntime,
    wrong_feed,
)


def open_session(model, **arguments):
    return plait.InferenceSession(model.SerializeToString(), **arguments)


def assert_dense_outputs(outputs, feed):
    np.testing.assert_allclose(outputs, with_onnxruntime(dense(), feed), rtol=1e-5, atol=1e-6)


@pytest.fixture(scope="module")
def session():
    return open_session(dense())


def test_code_written_for_onnxruntime_gives_the_same_results(tmp_path):
    onnx.save(dense(), tmp_path / "model.onnx")

    def program(runtime):
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 2
        options.inter_op_num_threads = 1
        options.log_severity_level = 3
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.execution_mode = runtime.ExecutionMode.ORT_SEQUENTIAL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        path = str(tmp_path / "model.onnx")
        session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        ports = [(p.name, p.shape, p.type) for p in session.get_inputs() + session.get_outputs()]
        outputs = session.run(["active", "scores"], dense_feed(3), runtime.RunOptions())
        return (ports, session.get_providers()), outputs

    facts, outputs = program(plait)
    expected_facts, expected_outputs = program(onnxruntime)
    assert facts == expected_facts
    np.testing.assert_allclose(outputs, expected_outputs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("batch", [0, 1, 7, 100])
def test_one_session_serves_every_size(session, batch):
    assert_dense_outputs(session.run(None, dense_feed(batch)), dense_feed(batch))


def test_an_axis_without_a_name_is_none():
    nodes = [helper.make_node("Concat", ["x", "x"], ["y"], axis=1)]
    shape = ["x_0_rows", None, 3]
    model = make_model(nodes, [port("x", "f4", shape)], [port("y", "f4", None)])
    session = open_session(model)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == shape


def test_metadata_is_as_in_onnxruntime():
    model = dense()
    model.producer_name, model.domain, model.model_version = "a tool", "org.example", 2**40
    model.doc_string, model.graph.doc_string = "Über the model", "About the graph"
    helper.set_model_props(model, {"classes": "cat, dog", "empty": ""})
    expected = onnxruntime.InferenceSession(model.SerializeToString()).get_modelmeta()
    for field, value in vars(open_session(model).get_modelmeta()).items():
        assert value == getattr(expected, field)


def test_a_model_may_be_a_path_object(tmp_path):
    onnx.save(dense(), tmp_path / "model.onnx")
    session = plait.InferenceSession(tmp_path / "model.onnx")
    assert_dense_outputs(session.run([], dense_feed(2)), dense_feed(2))


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (2, 3)], ids=str)
def test_every_dtype_goes_in_and_comes_out(dtype, shape):
    model = identity(dtype, shape)
    session = open_session(model)
    array = varied(dtype, shape)
    (output,) = session.run(None, {"x": array})
    np.testing.assert_array_equal(output, array, strict=True)
    assert not np.shares_memory(output, array)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).get_inputs()[0]
    assert session.get_inputs() == [plait.NodeArg("x", expected.type, expected.shape)]


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=1)[:, ::2],
        lambda array: array[::-1].copy()[::-1],
        lambda array: array.astype(">f4"),
        unaligned,
        np.ndarray.tolist,
    ],
)
def test_an_input_may_be_laid_out_in_any_way(session, convert):
    feed = dense_feed(4)
    assert_dense_outputs(session.run(None, {k: convert(v) for k, v in feed.items()}), feed)


@pytest.mark.parametrize("writeable", [True, False])
def test_a_contiguous_input_is_not_copied(writeable):
    node = helper.make_node("Gather", ["x", "first"], ["y"])
    ports = [port("x", "f4", ["rows", 4])], [port("y", "f4", [4])]
    session = open_session(make_model([node], *ports, first=np.array(0)))
    # Untouched zeros take no memory, whereas a copy of them would.
    huge = np.zeros((2**27, 4), "f4")
    huge[0] = [1, 2, 3, 4]
    huge.flags.writeable = writeable
    assert session.run(None, {"x": huge})[0].tolist() == [1, 2, 3, 4]
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 < huge.nbytes


def test_outputs_are_not_copied_and_outlive_the_session():
    session = open_session(dense())
    outputs = session.run(None, dense_feed(2))
    session.run(None, dense_feed(3))
    del session
    gc.collect()
    assert all(output.flags.writeable and not output.flags.owndata for output in outputs)
    assert_dense_outputs(outputs, dense_feed(2))


def test_run_keeps_no_reference_to_an_input(session):
    feed = dense_feed(2)
    before = sys.getrefcount(feed["offset"])
    session.run(None, feed)
    after = sys.getrefcount(feed["offset"])
    assert after == before


def test_run_releases_the_gil(session):
    feed = dense_feed(20_000)
    ready, other_thread_ran = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: ready.wait() and other_thread_ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Python itself now never takes the GIL from this thread.
    try:
        thread.start()
        ready.set()
        assert any(session.run(None, feed) and other_thread_ran.is_set() for _ in range(100_000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_many_threads_may_run_one_session(session):
    feeds = [dense_feed(batch) for batch in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed), feeds))
    for feed, outputs in zip(feeds, results, strict=True):
        np.testing.assert_array_equal(outputs, session.run(None, feed))


@pytest.mark.parametrize("kind", WRONG_FEEDS)
def test_a_wrong_input_gets_what_was_expected_and_what_came(session, kind):
    feed, words = wrong_feed(kind)
    with pytest.raises(plait.Error) as error:
        session.run(None, feed)
    assert [word for word in words if word not in str(error.value)] == []


@pytest.mark.parametrize(
    ("indices", "cause"),
    [
        (np.array(["one"]), 'input "indices": expected i64, got'),
        (None, 'input "indices": expected i64, got'),
        ([0.5], "not all exact as int64"),
        ([[0], [0, 1]], 'input "indices"'),
        ([2], "(?i)gather|pick"),
    ],
)
def test_an_unusable_value_is_an_error_that_the_session_survives(indices, cause):
    session = open_session(lookup(2))
    with pytest.raises(plait.Error, match=cause):
        session.run(None, {"indices": indices})
    assert session.run(None, {"indices": [1]})[0].tolist() == [[4, 5, 6, 7]]


def test_an_unknown_output_is_an_error(session):
    with pytest.raises(plait.Error, match='no output "score"; it has "scores", "active"'):
        session.run(["score"], dense_feed(1))


def test_a_bad_model_is_refused_by_the_constructor(tmp_path):
    with pytest.raises(plait.Error, match=r"absent\.onnx"):
        plait.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(plait.Error, match="truncated"):
        plait.InferenceSession(dense().SerializeToString()[:100])
    with pytest.raises(TypeError, match="ModelProto"):
        plait.InferenceSession(dense())


def test_an_unavailable_provider_gives_way_only_to_one_that_is_listed():
    with pytest.raises(plait.Error, match="TensorrtExecutionProvider"):
        open_session(dense(), providers=["TensorrtExecutionProvider"])
    providers = [("TensorrtExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="using CPUExecutionProvider in place of Tensorrt"):
        session = open_session(dense(), providers=providers)
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_providers_can_be_chosen_again():
    session = open_session(dense(), disabled_optimizers=["ConstantFolding"])
    session.set_providers(["CPUExecutionProvider", "TensorrtExecutionProvider"], [{}, {}])
    with pytest.raises(plait.Error, match="TensorrtExecutionProvider"):
        session.set_providers(["TensorrtExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_another_provider_loads_the_same_file_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(dense(), "model.onnx")
    session = plait.InferenceSession("model.onnx")
    monkeypatch.chdir("/")
    session.set_providers(["OpenCLExecutionProvider"])
    assert session.get_provider_options() == {"OpenCLExecutionProvider": {"device_id": "0"}}
    assert_dense_outputs(session.run(None, dense_feed(2)), dense_feed(2))


def test_a_negative_count_of_threads_is_the_default():
    session = open_session(dense(), sess_options=plait.SessionOptions(intra_op_num_threads=-1))
    assert_dense_outputs(session.run(None, dense_feed(2)), dense_feed(2))


def test_an_input_with_an_initializer_is_listed_apart_and_takes_a_list():
    node = helper.make_node("Mul", ["x", "gain"], ["y"])
    ports = [port("x", "f4", [2]), port("gain", "f4", [1])], [port("y", "f4", [2])]
    session = open_session(make_model([node], *ports, gain=np.ones(1, "f4")))
    assert session.get_overridable_initializers() == [plait.NodeArg("gain", "tensor(float)", [1])]
    assert session.run(None, {"x": [1, 2], "gain": [3]})[0].tolist() == [3, 6]


def test_a_list_keeps_its_infinities_but_gains_none():
    session = open_session(identity("f2", [2]))
    assert session.run(None, {"x": [-np.inf, 65504]})[0].tolist() == [-np.inf, 65504]
    for value in (70000, None):
        with pytest.raises(plait.Error, match=f"float16 cannot hold {value}"):
            session.run(None, {"x": [np.nan, value]})


def test_options_that_cannot_be_honoured_are_not_silent():
    with pytest.raises(AttributeError):
        plait.SessionOptions().intra_op_threads = 1
    with pytest.warns(UserWarning, match="enable_profiling"):
        open_session(dense(), sess_options=plait.SessionOptions(enable_profiling=True))
