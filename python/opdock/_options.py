"""ONNX Runtime's options and descriptions of a model, under its names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any

from ._context import Path


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class _Options:
    __slots__ = ()

    def __setstate__(self: Any, state: tuple[dict[str, Any] | None, dict[str, Any]]) -> None:
        """A container that a stored pickle lacks is as in a new object."""
        empty = {f.name: f.default_factory() for f in fields(self) if callable(f.default_factory)}
        for name, value in (empty | (state[0] or {}) | state[1]).items():
            setattr(self, name, value)


@dataclass(slots=True, kw_only=True)
class SessionOptions(_Options):
    """A session reads these once, when it is made. 0 and None leave a choice to the ini file."""

    intra_op_num_threads: int = 0
    log_severity_level: int = 2  # Above 2, the library's warnings are dropped.

    # opdock's own.
    precision: str | None = None  # "f32" or "bf16".
    keep_f32: list[str] = field(default_factory=list)  # Nodes' names, or shell patterns.
    config_path: Path | None = None
    config_text: str | None = None  # More ini text, whose keys override the file's.
    backends: str | None = None  # "A,B": these go first.
    cache_bytes: int = 0  # The limit on the plans that are kept for input sizes.
    # By input's name: the shapes that kernels are to be chosen for. Others run too.
    typical_shapes: dict[str, Sequence[int]] = field(default_factory=dict)

    # These steer ONNX Runtime's own machinery, and have no effect.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False  # See InferenceSession.profile.
    profile_file_prefix: str = ""
    use_per_session_threads: bool = True
    use_deterministic_compute: bool = False
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]


@dataclass(slots=True, kw_only=True)
class RunOptions(_Options):
    """Of these, only `terminate` has an effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    # A run reads this byte before each node, without the GIL.
    _stop: bytearray = field(default_factory=lambda: bytearray(1), init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """While it is true, every run that has these options ends with `Cancelled`."""
        return bool(self._stop[0])

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop[0] = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Has no effect."""


@dataclass
class NodeArg:
    """An input or output. A size that is left open is its name, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]
