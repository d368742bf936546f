"""Another of ONNX Runtime's names for that module."""

from .onnxruntime_pybind11_state import *  # noqa: F403
