"""A session's options, and those of ONNX Runtime's settings that Plait accepts and ignores."""

import enum
from dataclasses import dataclass, field


class GraphOptimizationLevel(enum.IntEnum):
    """ONNX Runtime's levels of optimization. Plait accepts any, and always optimizes fully."""

    ORT_DISABLE_ALL = 0
    """In ONNX Runtime, no optimization."""
    ORT_ENABLE_BASIC = 1
    """In ONNX Runtime, constant folding and the removal of redundant nodes."""
    ORT_ENABLE_EXTENDED = 2
    """In ONNX Runtime, fusions too."""
    ORT_ENABLE_LAYOUT = 3
    """In ONNX Runtime, changes of layout too."""
    ORT_ENABLE_ALL = 99
    """In ONNX Runtime, every optimization."""


class ExecutionMode(enum.IntEnum):
    """ONNX Runtime's ways to schedule nodes. Plait accepts and ignores them."""

    ORT_SEQUENTIAL = 0
    """In ONNX Runtime, one node runs at a time."""
    ORT_PARALLEL = 1
    """In ONNX Runtime, independent nodes may run at the same time."""


class ExecutionOrder(enum.IntEnum):
    """ONNX Runtime's orders of nodes. Plait accepts and ignores them."""

    DEFAULT = 0
    """In ONNX Runtime, a topological order."""
    PRIORITY_BASED = 1
    """In ONNX Runtime, a topological order that follows the nodes' priorities."""
    MEMORY_EFFICIENT = 2
    """In ONNX Runtime, a topological order that saves memory."""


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
    """Accepted and ignored."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    """Accepted and ignored."""
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    """Accepted and ignored."""
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    """Accepted and ignored."""
    use_per_session_threads: bool = True
    """Accepted and ignored."""
    enable_cpu_mem_arena: bool = True
    """Accepted and ignored."""
    enable_mem_pattern: bool = True
    """Accepted and ignored."""
    enable_mem_reuse: bool = True
    """Accepted and ignored."""
    use_deterministic_compute: bool = False
    """Accepted and ignored."""
    log_severity_level: int = -1
    """Accepted and ignored."""
    log_verbosity_level: int = 0
    """Accepted and ignored."""
    logid: str = ""
    """Accepted and ignored."""

    enable_profiling: bool = False
    """No profile is written, so a session warns if this is set."""
    profile_file_prefix: str = ""
    """Accepted and ignored."""
    optimized_model_filepath: str = ""
    """No optimized model is written, so a session warns if this is set."""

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
    """Accepted and ignored."""
    log_verbosity_level: int = 0
    """Accepted and ignored."""
    logid: str = ""
    """Accepted and ignored."""
    only_execute_path_to_fetches: bool = False
    """Accepted and ignored."""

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
