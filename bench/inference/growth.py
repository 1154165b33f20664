"""How the time to compile grows with a graph, and how fast the large graph then runs."""

from collections.abc import Iterator
from pathlib import Path

import onnx

from harness.contestants import Contestant, contest, save_feed, started
from harness.results import Row
from harness.runtimes import REFERENCE
from harness.settings import Settings
from models.growing import GROWING, grown

# The small graph compiles so quickly that one disturbance would double its time.
SMALL_COMPILATIONS = 3


def measure_growth(settings: Settings, name: str) -> Iterator[Row]:
    _, size = GROWING[name]
    for fixed in (True, False):

        def write(size: int, fixed: bool = fixed) -> tuple[Path, Path]:
            model, feed = grown(name, size, fixed)
            path = settings.scratch / f"{name}-{size}.onnx"
            onnx.save(model, path)
            return path, save_feed(path.with_suffix(".npz"), feed)

        small = Contestant("plait", *write(size // 10))
        tenth = min(first_result(settings, small) for _ in range(SMALL_COMPILATIONS))
        files = write(size)
        contestants = {runtime: Contestant(runtime, *files) for runtime in ("plait", REFERENCE)}
        title = f"{name}, {size:,}, {'fixed' if fixed else 'symbolic'}"
        row = contest(settings, contestants, 1).row("growth", title)
        row.first_seconds["tenth"] = tenth
        yield row


def first_result(settings: Settings, contestant: Contestant) -> float:
    with started(settings, contestant, 1) as (worker, _):
        return float(worker.findings["seconds"])
