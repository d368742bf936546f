"""From a file or its bytes to the library's model, as a session's options say."""

import os
from collections.abc import Collection, Sequence
from ctypes import POINTER, pointer, sizeof
from typing import Any

from . import _abi
from ._arrays import DTYPES, desc_of, onnx_type_name
from ._calls import Handle, call, decode, encode
from ._context import Context, Path, optional
from ._errors import FileError, InvalidArgument, InvalidModel, Unsupported
from ._options import NodeArg, SessionOptions

Source = Path | bytes | bytearray | memoryview

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_ACCURACY_LEVEL = "session.qdq_matmulnbits_accuracy_level"
_FLUSH_DENORMALS = "session.set_denormal_as_zero"
# With "1", each has ONNX Runtime compute other values than the model defines, or write a file.
_REFUSED_ENTRIES = (
    "ep.context_enable",
    "optimization.enable_cast_chain_elimination",
    "optimization.enable_gelu_approximation",
    "session.enable_quant_qdq_cleanup",
)


def node_arg(port: Any) -> NodeArg:
    desc = port.desc.contents
    sizes = enumerate(desc.dims[: max(desc.rank, 0)])
    name = onnx_type_name(DTYPES.get(desc.dtype))
    return NodeArg(
        decode(port.name),
        f"seq({name})" if port.is_sequence else name,
        [size if size >= 0 else decode(port.dim_names[axis]) or None for axis, size in sizes],
    )


def _context_for(options: SessionOptions) -> Context:
    for key in _REFUSED_ENTRIES:
        if options._entries.get(key, "0") != "0":
            raise Unsupported(f"opdock cannot honour the setting {key!r}")
    if options.optimized_model_filepath:
        raise Unsupported("opdock cannot write an optimized model to optimized_model_filepath")
    text = options.config_text
    if _FLUSH_DENORMALS in options._entries:
        flushes = "true" if options._entries[_FLUSH_DENORMALS] == "1" else "false"
        text = f"{text or ''}\n[runtime]\nflush_denormals = {flushes}"
    return Context(
        threads=0 if options.intra_op_num_threads == -1 else options.intra_op_num_threads,
        precision=options.precision,
        config_path=options.config_path,
        config_text=text,
        warns=options._warns,
        ignores_omp_num_threads=True,  # As ONNX Runtime does. Ultralytics sets it to 1.
    )


def _accuracy_level(options: SessionOptions) -> int:
    level = options._entries.get(_ACCURACY_LEVEL, "0")
    if level not in [*"01234"]:
        raise InvalidArgument(f"{_ACCURACY_LEVEL!r} is {level!r}, but must be from '0' to '4'")
    return int(level)


def _list(struct: Any, rows: Sequence[tuple[object, ...]]) -> Any:
    """It ends with NULL, and keeps its structs alive."""
    pointers = [pointer(struct(sizeof(struct), *row)) for row in rows]
    return (POINTER(struct) * (len(rows) + 1))(*pointers)


def _version(path: bytes | None) -> tuple[int, ...]:
    try:
        status = os.stat(path or b"")
    except OSError:  # The library says what is wrong, if it needs the file.
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Loader:
    """An input that has an initializer is loaded as a weight, since kernels pack and fold those. To
    feed one, the model is loaded again, so this keeps what that takes."""

    def __init__(self, source: Source, options: SessionOptions) -> None:
        self._bytes, self._path = b"", None
        if isinstance(source, bytes | bytearray | memoryview):
            self._bytes = bytes(source)
        elif isinstance(source, str | os.PathLike):
            self._path = encode(os.fsdecode(source), "the model's path")
        else:
            raise TypeError(f"the model must be a path or bytes, not {type(source).__name__}")
        self.options, self.context = options, _context_for(options)
        self.overridable: dict[str, NodeArg] = {}
        self._folder = optional(options._entries.get(_DATA_FOLDER) or None, _DATA_FOLDER)
        self._versions: set[tuple[int, ...]] = set()

    def load(self) -> Handle:
        model, self._versions = self._load(())
        if self.overridable:  # The process may change its folder.
            self._path = self._path and os.path.abspath(self._path)
            self._folder = self._folder and os.path.abspath(self._folder)
        else:
            self._bytes = b""
        return model

    def load_again(self, fed: Collection[str]) -> Handle:
        if _version(self._path) in self._versions:
            model, versions = self._load(fed)
            if versions <= self._versions:
                return model
        raise FileError(
            f"feeding the initializer {min(fed)!r} needs the model's files, which have changed "
            "since the session opened"
        )

    def _load(self, fed: Collection[str]) -> tuple[Handle, set[tuple[int, ...]]]:
        """Also gives the versions of the files that it has read."""
        versions = {_version(self._path)}

        def is_fed(_: None, port: Any) -> bool:
            arg = node_arg(port.contents)
            self.overridable[arg.name] = arg
            return arg.name in fed

        sizes = [
            (optional(name, "a size's name"), optional(denotation, "a denotation"), value)
            for (name, denotation), value in self.options._sizes.items()
        ]
        replacements = [
            (encode(name, "a name"), pointer(desc_of(value.numpy())), value.data_ptr(), may_lack)
            for name, (value, may_lack) in self.options._initializers.items()
        ]
        request = _abi.LoadOptions(
            size=sizeof(_abi.LoadOptions),
            path=self._path,
            bytes=self._bytes,
            count=len(self._bytes),
            ownership=_abi.COPY,
            data_folder=self._folder,
            sizes=_list(_abi.FixedSize, sizes),
            replacements=_list(_abi.Replacement, replacements),
            is_fed=_abi.IsFed(is_fed),
            note_data_file=_abi.NoteFile(lambda _, path: versions.add(_version(path))),
            accuracy_level=_accuracy_level(self.options),
        )
        try:
            model = Handle(_abi.model_load_with, _abi.model_destroy, self.context.handle, request)
        except InvalidArgument as error:
            raise InvalidModel(*error.args) from None
        versions.add(_version(self._path))
        keep_f32 = self.options.keep_f32
        for nodes in [keep_f32] if isinstance(keep_f32, str) else keep_f32:
            call(_abi.model_set_precision, model, encode(nodes, "keep_f32"), _abi.F32)
        return model, versions
