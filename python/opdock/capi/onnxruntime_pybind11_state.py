"""opdock's exceptions, by ONNX Runtime's names."""

from .. import _errors

EPFail = Fail = RuntimeException = _errors.Error
InvalidArgument = _errors.InvalidArgument
InvalidGraph = InvalidProtobuf = _errors.InvalidModel
NoSuchFile = _errors.FileError
NotImplemented = _errors.Unsupported
