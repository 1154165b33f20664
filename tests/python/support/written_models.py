"""ONNX files that Plait has written."""

import ctypes

import numpy as np
import onnx
import onnxruntime


def open_checked(path):
    """A session with ONNX Runtime's default rewrites, for a file that ONNX's checker accepts."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path, options)


def to_value(array):
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(np.array(array, order="C"), code)


def to_array(value):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.element_type())
    size = value.tensor_size_in_bytes()
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return np.frombuffer(data, dtype).reshape(value.shape())


def run_on_values(session, arrays):
    """`run`, which takes bf16 too. Arrays that the model has no input for are left out."""
    feed = {port.name: to_value(arrays[port.name]) for port in session.get_inputs()}
    names = [port.name for port in session.get_outputs()]
    return [to_array(value) for value in session.run_with_ort_values(names, feed)]
