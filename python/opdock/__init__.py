"""Fast convolutional networks on a CPU.

`InferenceSession` stands in for ONNX Runtime's, `opdock.ops` has single operators on NumPy arrays,
and `opdock.torch` speeds up PyTorch's training.
"""

import importlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import capi, ops, ort
    from ._binding import IOBinding
    from ._environment import (
        disable_telemetry_events,
        enable_telemetry_events,
        get_all_providers,
        get_available_providers,
        get_device,
        preload_dlls,
        set_default_logger_severity,
        set_default_logger_verbosity,
        set_seed,
    )
    from ._errors import Cancelled, Error, FileError, InvalidArgument, InvalidModel, Unsupported
    from ._options import (
        ExecutionMode,
        ExecutionOrder,
        GraphOptimizationLevel,
        ModelMetadata,
        NodeArg,
        RunOptions,
        SessionOptions,
    )
    from ._report import Row, Table
    from ._session import InferenceSession
    from ._values import OrtValue

else:

    def __getattr__(name: str) -> object:
        """Names wait for their first use, so that `opdock.ort` adds nothing else to a program."""
        if name not in __all__:
            raise AttributeError(f"module 'opdock' has no attribute {name!r}")
        if name in ("capi", "ops", "ort"):
            return importlib.import_module(f".{name}", __name__)
        homes = (importlib.import_module(f"._{home}", __name__) for home in _HOMES)
        globals()[name] = next(getattr(home, name) for home in homes if hasattr(home, name))
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__all__, *globals()})


_HOMES = ("errors", "environment", "options", "values", "binding", "report", "session")
_PREFIX = os.path.join(os.path.dirname(os.path.abspath(__file__)), "prefix")
__version__ = "0.1.0"
__all__ = [
    "Cancelled",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "FileError",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "Row",
    "RunOptions",
    "SessionOptions",
    "Table",
    "Unsupported",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_include",
    "ops",
    "ort",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]


def get_include() -> str:
    """The folder to give a compiler's -I, for <opdock/plugin.h>."""
    return os.path.join(_PREFIX, "include")
