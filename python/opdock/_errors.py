"""Exceptions. Memory that runs out is a MemoryError."""


class Error(Exception):
    """Any failure in opdock."""


class InvalidArgument(Error, ValueError):
    """A name, type, shape, value or setting is wrong."""


class InvalidModel(InvalidArgument):
    """The model is damaged, or is not ONNX."""


class Unsupported(Error, NotImplementedError):
    """The request is valid, but opdock lacks an operator or a kernel for it."""


class Cancelled(Error):
    """RunOptions.terminate has ended the run."""


class FileError(Error, OSError):
    """A file cannot be read or written."""
