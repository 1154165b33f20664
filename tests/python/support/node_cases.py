"""ONNX's own node tests, and which of them Plait passes."""

import re
import tomllib
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from folders import ROOT

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    NODE_CASES = {case.name.removeprefix("test_"): case for case in collect_testcases(None)}

EXCEPTIONS = tomllib.loads((ROOT / "tests" / "cases" / "node_exceptions.toml").read_text())


def listed(kind):
    """From each case of this kind of exception to the first entry that names it."""
    return {
        name: entry
        for entry in reversed(EXCEPTIONS[kind])
        for name in filter(re.compile("|".join(entry["cases"])).fullmatch, NODE_CASES)
    }


REFUSED, DIFFERENT, RANDOM = map(listed, ("refused", "different", "random"))
PASSING = NODE_CASES.keys() - {*REFUSED, *DIFFERENT, *RANDOM}


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value) if is_proto else np.asarray(value)
