"""ONNX Runtime's options and descriptions of a model, under its names."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields
from enum import IntEnum
from typing import Any, NoReturn

from ._calls import bounded
from ._context import Path
from ._environment import defaults
from ._errors import InvalidArgument, Unsupported
from ._values import OrtValue


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Options:
    __slots__ = ()

    def __setstate__(self: Any, state: tuple[dict[str, Any] | None, dict[str, Any]]) -> None:
        """A field that a stored pickle lacks is as in a new object."""
        empty = {f.name: f.default_factory() for f in fields(self) if callable(f.default_factory)}
        empty |= {f.name: f.default for f in fields(self) if f.default is not MISSING}
        for name, value in (empty | (state[0] or {}) | state[1]).items():
            setattr(self, name, value)


class _NoSuchEntry(KeyError, RuntimeError):
    """Programs look for an entry by catching ONNX Runtime's RuntimeError."""


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise _NoSuchEntry(f"the options have no entry {key!r}")
    return entries[key]


@dataclass(slots=True, kw_only=True)
class SessionOptions(_Options):
    """A session reads these once, when it is made. 0 and None leave a choice to the ini file."""

    intra_op_num_threads: int = 0
    log_severity_level: int = -1  # Above 2, warnings are dropped. -1 is the process's default.
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""  # Any other is refused.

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
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_per_session_threads: bool = True
    use_deterministic_compute: bool = False
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    # By a name or by a denotation.
    _sizes: dict[tuple[str | None, str | None], int] = field(default_factory=dict, repr=False)
    # With each, whether the model may lack it.
    _initializers: dict[str, tuple[OrtValue, bool]] = field(default_factory=dict, repr=False)

    @property
    def _warns(self) -> bool:
        own = self.log_severity_level
        return (defaults.log_severity_level if own < 0 else own) <= 2

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, dim_name: str, dim_value: int) -> None:
        self._sizes[dim_name, None] = bounded(dim_value, f"the size {dim_name!r}", 0, 2**48)

    def add_free_dimension_override_by_denotation(self, denotation: str, dim_value: int) -> None:
        self._sizes[None, denotation] = bounded(dim_value, f"the size {denotation!r}", 0, 2**48)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the initializer of that name, in a model that has one."""
        self._replace(name, value, may_lack=True)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Replaces those initializers, whose data files then need not exist."""
        if len(names) != len(values):
            raise InvalidArgument(f"there are {len(names)} names for {len(values)} values")
        for name, value in zip(names, values, strict=True):
            self._replace(name, value, may_lack=False)

    def _replace(self, name: str, value: OrtValue, may_lack: bool) -> None:
        if not isinstance(value, OrtValue):
            raise TypeError(f"{name!r} must be opdock's OrtValue, not {type(value).__name__}")
        if name in self._initializers:
            raise InvalidArgument(f"the initializer {name!r} has been added already")
        self._initializers[name] = value, may_lack

    def register_custom_ops_library(self, path: Path) -> NoReturn:
        raise Unsupported(f"only ONNX Runtime can load {path}: use opdock.ort to run inside it")


@dataclass(slots=True, kw_only=True)
class RunOptions(_Options):
    """Of these, only `terminate` has an effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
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
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


@dataclass
class NodeArg:
    """An input or output. A size that is left open is its name, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass
class ModelMetadata:
    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]
