"""Models from ONNX's text syntax, and a comparison of results."""

import numpy as np
import onnx
import plait


def parse(signature, body, opset=17, weights=""):
    """Each name that the body gives and that starts with `out` is an output."""
    header = f'<ir_version: 8, opset_import: ["": {opset}]>'
    weights = f"<{weights}>" if weights else ""
    model = onnx.parser.parse_model(f"{header} test ({signature}) => () {weights} {{{body}}}")
    for name in (name for node in model.graph.node for name in node.output):
        if name.startswith("out"):
            model.graph.output.add(name=name)
    return model


def load(model):
    return plait.InferenceSession(model.SerializeToString())


def run(session, arrays):
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=True)))


def assert_same(actual, expected, rtol=1e-3, atol=1e-5):
    """Floats are close, with NaN equal to NaN. All else is equal."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted)
        else:
            np.testing.assert_allclose(got.astype("f8"), wanted.astype("f8"), rtol, atol)
