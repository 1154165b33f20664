"""The op cases and random graphs of the C++ tests, written as ONNX and run by ONNX Runtime. The
interpreter gives the expected values."""

import subprocess

import ml_dtypes
import numpy as np
import pytest
import safetensors

from folders import BUILD
from written_models import open_checked, run_on_values

DTYPES = {
    "BOOL": np.bool_,
    "BF16": ml_dtypes.bfloat16,
    **{f"F{8 * size}": f"f{size}" for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": f"{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
}
RANDOM_GRAPHS = 60


def difference(actual, expected, tolerance):
    """What a case allows no error in must be equal. The rest get the case's own tolerance, and
    what ONNX Runtime's functions and sums err by: that is a share of 1 or of the value."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    if actual.dtype.kind in "biu":
        wrong = actual != expected
    else:
        ulps, absolute, of_largest = map(float, tolerance.split())
        wide = np.finfo(np.float64 if actual.dtype == np.float64 else np.float32)
        theirs = 8 * wide.eps if ulps or absolute or of_largest else 0
        relative = ulps * float(ml_dtypes.finfo(actual.dtype).eps) + theirs
        actual, expected = actual.astype("f8"), expected.astype("f8")
        absolute += theirs + of_largest * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        wrong = ~np.isclose(actual, expected, relative, absolute, equal_nan=True)
    return f"{actual[wrong][:4]}, not {expected[wrong][:4]}" if wrong.any() else ""


def faults_of(path):
    session = open_checked(path)
    data = path.with_suffix(".safetensors")
    with safetensors.safe_open(data, "np") as file:
        metadata = file.metadata()
    arrays = {
        name: np.frombuffer(tensor["data"], DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(data.read_bytes())
    }
    names = [port.name for port in session.get_outputs()]
    for run in range(int(metadata["runs"])):
        feed = {port.name: arrays[f"{run}/{port.name}"] for port in session.get_inputs()}
        try:
            outputs = run_on_values(session, feed)
        except Exception as error:
            # Its windows refuse an image without pixels, which the writer sees only in fixed sizes.
            if "fixed" in path.stem or "Invalid input shape" not in str(error):
                yield f"{path.stem}, run {run}: {error}"
            continue
        for name, output in zip(names, outputs, strict=True):
            if text := difference(output, arrays[f"{run}/{name}"], metadata[name]):
                yield f"{path.stem}, run {run}, {name}: {text}"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("task", ["ops", "random"])
def test_onnx_runtime_gives_the_results_of_the_interpreter(task, tmp_path):
    tool = BUILD / "bin" / "plait_onnx_cases"
    subprocess.run([tool, task, tmp_path, str(RANDOM_GRAPHS)], check=True)
    paths = sorted(tmp_path.glob("*.onnx"))
    assert len(paths) >= RANDOM_GRAPHS
    for refusal in tmp_path.glob("*.error"):
        assert refusal.stem.startswith("native_calls")
        assert "reverse cannot be written as ONNX" in refusal.read_text()
    faults = [fault for path in paths for fault in faults_of(path)]
    assert not faults, "\n".join(faults)
