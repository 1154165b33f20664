"""A session's options, and those of ONNX Runtime's settings that Plait accepts and ignores."""

import enum
from dataclasses import dataclass, field


class GraphOptimizationLevel(enum.IntEnum):
    """ONNX Runtime's levels of optimization. Plait accepts any, and always optimizes fully."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """ONNX Runtime's ways to schedule nodes. Plait accepts and ignores them."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """ONNX Runtime's orders of nodes. Plait accepts and ignores them."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """The options of an `InferenceSession`.

    Only `intra_op_num_threads`, `precise`, `fast`, `cache` and `expected_sizes` have an effect. The
    others are accepted so that code for ONNX Runtime runs. Setting an unknown field is an error.
    """

    intra_op_num_threads: int = 0
    """The threads that a call may use; 0 or less means one for each available core."""

    precise: bool = False
    """Forbids algorithms that trade accuracy for speed."""

    fast: bool = False
    """Trades a little accuracy for speed: products round their factors to 16-bit integers."""

    cache: bool = True
    """Off, nothing is read from the disk cache, and nothing is written to it."""

    expected_sizes: dict[str, int] = field(default_factory=dict)
    """The usual size of some symbols, by name. It chooses schedules; every size still runs."""

    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    use_per_session_threads: bool = True
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    # These ask for files that Plait does not write, so a session warns of them.
    enable_profiling: bool = False
    profile_file_prefix: str = ""
    optimized_model_filepath: str = ""

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Stores one of ONNX Runtime's settings. It has no effect on the session."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """The value that `add_session_config_entry` stored under `key`."""
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Has no effect: one compilation serves every size."""


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """The options of one call. Only `terminate` and `memory_limit` have an effect."""

    terminate: bool = False
    """Once it is set, from any thread, calls with these options end soon, and raise `Error`."""

    memory_limit: int | None = None
    """The most bytes that a call may take for its outputs and its intermediate values."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Stores one of ONNX Runtime's settings. It has no effect on the call."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """The value that `add_run_config_entry` stored under `key`."""
        return self._entries[key]


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: Plait logs nothing."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect."""


def disable_telemetry_events() -> None:
    """Has no effect: Plait sends none."""
