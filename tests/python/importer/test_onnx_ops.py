"""All of ONNX's own node tests, and the models in tests/cases."""

import itertools
import re

import onnx
import plait
import pytest
from onnx.backend.test import BackendTest

from folders import ROOT
from node_cases import DIFFERENT, EXCEPTIONS, NODE_CASES, PASSING, RANDOM, REFUSED, as_array
from onnx_models import assert_same, run


def run_case(case):
    """The actual outputs and the expected ones."""
    ((inputs, expected),) = case.data_sets
    prepared = plait.backend.prepare(case.model)
    return prepared.run(list(map(as_array, inputs))), list(map(as_array, expected))


def check(case):
    """With the comparison of ONNX's runner, at the case's own tolerances."""
    actual, expected = run_case(case)
    BackendTest.assert_similar_outputs(expected, actual, case.rtol, case.atol)


@pytest.mark.parametrize("name", sorted(PASSING))
def test_a_node_case_gives_its_expected_values(name):
    check(NODE_CASES[name])


@pytest.mark.parametrize("name", sorted(REFUSED))
def test_a_listed_node_case_is_refused_by_name(name):
    with pytest.raises(plait.Error, match=REFUSED[name]["message"]):
        plait.backend.prepare(NODE_CASES[name].model)


@pytest.mark.parametrize("name", sorted(DIFFERENT))
def test_a_listed_node_case_still_differs_in_its_values(name):
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check(NODE_CASES[name])


@pytest.mark.parametrize("name", sorted(RANDOM))
def test_a_random_node_case_gives_its_expected_types(name):
    for got, wanted in zip(*run_case(NODE_CASES[name]), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)


def test_every_exception_names_a_case_and_gives_a_reason():
    for entry in itertools.chain(*EXCEPTIONS.values()):
        assert entry["reason"]
        for pattern in entry["cases"]:
            assert any(map(re.compile(pattern).fullmatch, NODE_CASES)), pattern


def tensors(folder, kind):
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [as_array(onnx.load_tensor(folder / f"{kind}_{i}.pb")) for i in range(count)]


@pytest.mark.parametrize("provider", ["CPUExecutionProvider", "OpenCLExecutionProvider"])
@pytest.mark.parametrize(
    "folder", sorted((ROOT / "tests" / "cases" / "models").iterdir()), ids=lambda path: path.name
)
def test_a_small_model_gives_its_expected_values(folder, provider):
    session = plait.InferenceSession(folder / "model.onnx", providers=[provider])
    data_sets = sorted(folder.glob("test_data_set_*"))
    assert data_sets
    for data in data_sets:
        assert_same(run(session, tensors(data, "input")), tensors(data, "output"))
