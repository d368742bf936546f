"""opdock's exceptions, options and functions, by ONNX Runtime's names."""

from opdock import _environment, _errors, _options

EPFail = Fail = RuntimeException = _errors.Error
InvalidArgument = _errors.InvalidArgument
InvalidGraph = InvalidProtobuf = _errors.InvalidModel
NoSuchFile = _errors.FileError
NotImplemented = _errors.Unsupported

ExecutionMode = _options.ExecutionMode
ExecutionOrder = _options.ExecutionOrder
GraphOptimizationLevel = _options.GraphOptimizationLevel
ModelMetadata = _options.ModelMetadata
NodeArg = _options.NodeArg
RunOptions = _options.RunOptions
SessionOptions = _options.SessionOptions

get_all_providers = _environment.get_all_providers
get_available_providers = _environment.get_available_providers
get_device = _environment.get_device
set_default_logger_severity = _environment.set_default_logger_severity
set_seed = _environment.set_seed
