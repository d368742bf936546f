"""Fast convolutional networks on a CPU.

`InferenceSession` stands in for ONNX Runtime's, `opdock.ops` has single operators on NumPy arrays,
and `opdock.torch` speeds up PyTorch's training.
"""

import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING

from . import _abi, capi
from ._errors import Cancelled, Error, FileError, InvalidArgument, InvalidModel, Unsupported
from ._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
)
from ._report import Row, Table
from ._session import InferenceSession, get_available_providers

if TYPE_CHECKING:
    from . import ops
else:

    def __getattr__(name: str) -> ModuleType:
        """`ops` waits for its first use, which keeps this import short."""
        if name != "ops":
            raise AttributeError(f"module 'opdock' has no attribute {name!r}")
        return importlib.import_module(".ops", __name__)


__version__ = "0.1.0"
__all__ = [
    "Cancelled",
    "Error",
    "ExecutionMode",
    "FileError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "ModelMetadata",
    "NodeArg",
    "Row",
    "RunOptions",
    "SessionOptions",
    "Table",
    "Unsupported",
    "capi",
    "get_available_providers",
    "get_device",
    "get_include",
    "ops",
    "set_default_logger_severity",
]


def get_include() -> str:
    """The folder to give a compiler's -I, for <opdock/plugin.h>."""
    return os.path.join(_abi.PREFIX, "include")


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: opdock keeps no log, and its warnings are Python's."""
