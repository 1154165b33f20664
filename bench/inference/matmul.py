"""One matrix product on one thread, as a share of the core's multiply-add peak."""

from collections.abc import Iterator
from pathlib import Path

from onnx import TensorProto, helper, numpy_helper, save

from harness.contestants import Contestant, contest, save_feed
from harness.results import Row
from harness.runtimes import PEERS
from harness.settings import Settings
from harness.workers import script, start_worker
from models.inputs import noise

ROWS, DEPTH, COLUMNS = 128, 384, 1536
OPERATIONS = 2 * ROWS * DEPTH * COLUMNS
TITLE = f"{ROWS} by {DEPTH} by {COLUMNS}"


def write_model(path: Path) -> Path:
    weights = noise(DEPTH, COLUMNS)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["input", "weights"], ["output"])],
        "matmul",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["rows", DEPTH])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["rows", COLUMNS])],
        [numpy_helper.from_array(weights, "weights")],
    )
    save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def measure_matmul(settings: Settings) -> Iterator[Row]:
    rows = save_feed(settings.scratch / "rows.npz", {"input": noise(ROWS, DEPTH, seed=1)})
    path = write_model(settings.scratch / "matmul.onnx")
    contestants = {runtime: Contestant(runtime, path, rows) for runtime in ("plait", *PEERS)}
    with start_worker([*script("run_peak.py"), f"--operations={OPERATIONS}"], 1, {}) as peak:
        yield contest(settings, contestants, 1, peak=peak).row("matmul", TITLE)
