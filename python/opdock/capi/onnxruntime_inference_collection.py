"""Where ONNX Runtime defines its classes."""

from opdock._binding import IOBinding
from opdock._session import InferenceSession
from opdock._values import OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
