"""`patch_onnxruntime`, with the habits of real clients. `make test-clients` runs such clients."""

import pickle
import warnings

import numpy as np
import onnx
import onnxruntime
import plait
import pytest
from onnx import helper
from onnxruntime import InferenceSession, IOBinding

from patching import patched_onnxruntime
from small_models import dense, dense_feed, make_model, port, with_onnxruntime

MODEL = dense().SerializeToString()
FEED = dense_feed(3)
EXPECTED = with_onnxruntime(dense(), FEED)


class Reloading(InferenceSession):
    """Derived before the patch, and pickled as its path."""

    def __init__(self, path, **kwargs):
        super().__init__(path, **kwargs)
        self.calls = 0

    def run(self, *arguments):
        self.calls += 1
        return InferenceSession.run(self, *arguments)

    def __getstate__(self):
        return self._model_path, self._providers, [*self._provider_options.values()]

    def __setstate__(self, state):
        self.__init__(state[0], providers=state[1], provider_options=state[2])


@pytest.fixture
def patch():
    with patched_onnxruntime():
        yield


def assert_runs_on_plait(session):
    assert isinstance(session, plait.InferenceSession)
    assert isinstance(session, onnxruntime.InferenceSession)
    np.testing.assert_allclose(session.run(None, FEED), EXPECTED, rtol=1e-5, atol=1e-6)


@pytest.mark.usefixtures("patch")
def test_a_new_session_is_plaits_and_can_open_a_plait_file(command):
    onnx.save(dense(), "model.onnx")
    command("convert", "model.onnx", "-o", "model.plait")
    assert_runs_on_plait(onnxruntime.InferenceSession("model.plait"))
    plait.patch_onnxruntime()
    assert_runs_on_plait(InferenceSession(path_or_bytes=MODEL, read_config_from_model=False))


def test_earlier_sessions_and_the_rest_of_the_package_stay_as_they_are():
    earlier, names = InferenceSession(MODEL), dict(vars(onnxruntime))
    with patched_onnxruntime():
        assert vars(onnxruntime) == names
        earlier.set_providers(["CPUExecutionProvider"])
        binding = IOBinding(earlier)
        for name, array in FEED.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("scores")
        earlier.run_with_iobinding(binding)
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), EXPECTED[:1])
        np.testing.assert_array_equal(earlier.run(None, FEED), EXPECTED)
        assert not isinstance(earlier, plait.InferenceSession)


@pytest.mark.usefixtures("patch")
def test_a_subclass_keeps_its_methods_and_its_pickling(tmp_path):
    onnx.save(dense(), tmp_path / "model.onnx")
    first = Reloading(tmp_path / "model.onnx", enable_fallback=False)
    for session in (first, pickle.loads(pickle.dumps(first))):
        assert_runs_on_plait(session)
        assert isinstance(session, Reloading)
        assert session.calls == 1


@pytest.mark.usefixtures("patch")
@pytest.mark.parametrize("threads", [-1, 0, 1])
def test_onnxruntimes_options_and_providers_are_taken_without_a_warning(threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = threads
    with warnings.catch_warnings(action="error"):
        session = InferenceSession(MODEL, options, onnxruntime.get_available_providers())
    assert_runs_on_plait(session)
    assert session.get_session_options() is options
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert type(InferenceSession(MODEL).get_session_options()) is onnxruntime.SessionOptions


@pytest.mark.usefixtures("patch")
def test_the_cpu_ends_every_list_of_providers():
    with pytest.warns(UserWarning, match="in place of Tensorrt"):
        session = InferenceSession(MODEL, providers=[("TensorrtExecutionProvider", {})])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_sizes_have_the_names_that_the_file_gives_them():
    nodes = [helper.make_node("Concat", ["past", "new"], ["all"], axis=0)]
    inputs = [port("past", "f4", ["before", 2]), port("new", "f4", ["count", "width"])]
    model = make_model(nodes, inputs, [port("all", "f4", ["total", "width"])])

    def shapes():
        session = InferenceSession(model.SerializeToString())
        return [arg.shape for arg in session.get_inputs() + session.get_outputs()]

    expected = shapes()
    with patched_onnxruntime():
        assert shapes() == expected


@pytest.mark.usefixtures("patch")
def test_weights_that_options_would_replace_are_not_overlooked():
    options, zeros = onnxruntime.SessionOptions(), np.zeros((5, 3), "f4")
    value = onnxruntime.OrtValue.ortvalue_from_numpy(zeros)
    options.add_initializer("weights", value)
    with pytest.raises(plait.Error, match="add_initializer"):
        InferenceSession(MODEL, options)
    assert_runs_on_plait(InferenceSession(MODEL, onnxruntime.SessionOptions()))


@pytest.mark.usefixtures("patch")
def test_onnxruntime_still_writes_its_optimized_model(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    assert_runs_on_plait(InferenceSession(MODEL, options))
    assert_runs_on_plait(InferenceSession(tmp_path / "optimized.onnx"))


@pytest.mark.usefixtures("patch")
def test_a_method_that_plait_lacks_says_so():
    with pytest.raises(plait.Error, match="does not support ONNX Runtime's get_tuning_results"):
        InferenceSession(MODEL).get_tuning_results()
