"""ONNX Runtime's inner modules, which some programs import.

After `sys.modules["onnxruntime"] = opdock`, Python loads them again under that name. They import
opdock by its own name, so that both copies have the same classes.
"""

from . import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state

__all__ = ["_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
