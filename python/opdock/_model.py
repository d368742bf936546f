"""A loaded ONNX file: what it declares, and how Python's values go in and come out."""

import weakref
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from ctypes import POINTER, pointer, sizeof
from typing import Any

import numpy as np

from . import _abi, _native, _sequences
from ._arrays import DTYPES, Array, as_array, as_target, is_float, make_desc, need_dtype
from ._calls import Handle, bounded, call, decode
from ._context import optional
from ._errors import InvalidArgument
from ._loader import Loader, node_arg
from ._options import ModelMetadata, NodeArg

Feed = Mapping[str, object]


def _check_types(info: Any) -> bool:
    """Returns whether an input or output is bf16, or has no declared type and so might be."""
    ports = [*_abi.items(info.inputs), *_abi.items(info.outputs)]
    for port in ports:
        if port.desc.contents.dtype:
            need_dtype(port.desc.contents.dtype, repr(decode(port.name)))
    return any(port.desc.contents.dtype in (0, _abi.BF16) for port in ports)


def _as_bits(array: Any) -> Any:
    """The buffer protocol has no letter for bf16, so the native module knows it as two bytes."""
    return array.view("S2") if array is not None and array.dtype.name == "bfloat16" else array


def _quoted(names: Iterable[object]) -> str:
    return ", ".join(map(repr, names)) or "none"


class Model:
    def __init__(self, loader: Loader, handle: Handle) -> None:
        self.context, self._handle = loader.context, handle
        self._backends = optional(loader.options.backends, "backends")
        self._info = _abi.model_describe(self._handle).contents
        self._may_have_bf16 = _check_types(self._info)
        self._dtypes = {
            decode(port.name): DTYPES.get(port.desc.contents.dtype)
            for port in _abi.items(self._info.inputs)
        }
        self._inputs = [(name, f"input {name!r}", dtype) for name, dtype in self._dtypes.items()]
        ports = enumerate(_abi.items(self._info.inputs))
        self._scalars = [number for number, port in ports if port.desc.contents.rank == 0]
        self._outputs = [output.name for output in self.outputs()]
        self._output_numbers = {name: number for number, name in enumerate(self._outputs)}
        self._all_outputs = [*range(len(self._outputs))]
        self._output_dtypes = [
            DTYPES.get(port.desc.contents.dtype) for port in _abi.items(self._info.outputs)
        ]
        self._are_sequences = [port.is_sequence for port in _abi.items(self._info.inputs)]
        self._has_sequences = any(self._are_sequences) or any(
            port.is_sequence for port in _abi.items(self._info.outputs)
        )
        self._no_targets: list[Array | None] = [None] * len(self._outputs)
        self._typical = self._typical_descs(loader.options.typical_shapes)
        self.recycler = _native.Recycler()
        weakref.finalize(self, self.recycler.empty)  # Outputs that are kept refer to it.

    def _typical_descs(self, shapes: Mapping[str, Sequence[int]]) -> Any:
        """The library checks each against what the model declares."""
        if not isinstance(shapes, Mapping):
            raise TypeError(f"typical_shapes must map names to shapes, not be {shapes!r}")
        self.refuse_unknown(shapes)
        descs = (POINTER(_abi.Desc) * len(self._dtypes))()
        for i, port in enumerate(_abi.items(self._info.inputs)):
            if (name := decode(port.name)) in shapes:
                shape, what = shapes[name], f"the typical shape of {name!r}"
                if not isinstance(shape, Iterable):
                    raise TypeError(f"{what} must be a tuple, not {type(shape).__name__}")
                sizes = [bounded(size, f"a size in {what}", 0, 2**48) for size in shape]
                bounded(len(sizes), f"the rank of {what}", 0, _abi.MAX_RANK)
                descs[i] = pointer(make_desc(port.desc.contents.dtype, _abi.ROW_MAJOR, sizes))
        return descs if shapes else None

    def inputs(self) -> list[NodeArg]:
        return [node_arg(port) for port in _abi.items(self._info.inputs)]

    def outputs(self) -> list[NodeArg]:
        return [node_arg(port) for port in _abi.items(self._info.outputs)]

    def metadata(self) -> ModelMetadata:
        info = self._info
        return ModelMetadata(
            producer_name=decode(info.producer),
            domain=decode(info.domain),
            description=decode(info.description),
            graph_name=decode(info.graph_name),
            graph_description=decode(info.graph_description),
            version=info.version,
            custom_metadata_map={decode(p.key): decode(p.value) for p in _abi.items(info.metadata)},
        )

    def start_session(self, cache_bytes: int) -> Handle:
        limit = bounded(cache_bytes, "cache_bytes", 0, 2**63 - 1)
        options = _abi.SessionOptions(
            sizeof(_abi.SessionOptions), limit, self._backends, self._typical
        )
        return Handle(_abi.session_create, _abi.session_destroy, self._handle, options)

    def sample_feed(self) -> Feed:
        """Values that suit the declared inputs: random floats, and zeros for other types."""
        feed, random = {}, np.random.default_rng(0)
        for port in _abi.items(self._info.inputs):
            desc, name = port.desc.contents, decode(port.name)
            if desc.rank < 0 or -1 in desc.dims or not desc.dtype or port.fixes_shapes:
                raise InvalidArgument(f"input {name!r} decides a shape, so give an input_feed")
            dtype = DTYPES[desc.dtype]
            values = random.uniform(-1, 1, desc.dims[: desc.rank]) * is_float(dtype)
            feed[name] = np.array(values, dtype)
        return feed

    def number_outputs(self, names: Sequence[str] | None) -> list[int]:
        if names is None:
            return self._all_outputs
        if isinstance(names, (str, bytes, dict)):
            raise TypeError(f"output_names must be a list or None, not {type(names).__name__}")
        try:
            return [self._output_numbers[name] for name in names] or self._all_outputs
        except KeyError as error:
            raise InvalidArgument(
                f"the model has no output {error}; it has {_quoted(self._outputs)}"
            ) from None

    def refuse_unknown(self, inputs: Iterable[str], others: Container[str] = ()) -> None:
        for name in inputs:
            if name not in self._dtypes and name not in others:
                raise InvalidArgument(
                    f"the model has no input {name!r}; it has {_quoted(self._dtypes)}"
                )

    def _refuse_names(self, feed: Feed) -> None:
        self.refuse_unknown(feed)
        missing = [name for name in self._dtypes if name not in feed]
        raise InvalidArgument(f"input_feed lacks {_quoted(missing)}")

    def _targets(self, into: Mapping[str, Array]) -> list[Array | None]:
        if not isinstance(into, Mapping):
            raise TypeError(f"into must map names to arrays, not be a {type(into).__name__}")
        targets = self._no_targets.copy()
        for (name, value), number in zip(into.items(), self.number_outputs([*into]), strict=False):
            what = f"the array for output {name!r}"
            targets[number] = as_target(value, what, self._output_dtypes[number])
        return targets

    def _with_sequences(self, feed: Feed) -> list[Array | list[Array]]:
        inputs: list[Array | list[Array]] = []
        for (name, what, dtype), is_sequence in zip(self._inputs, self._are_sequences, strict=True):
            value = feed[name]
            if not is_sequence:
                inputs.append(as_array(value, what, dtype))
            elif isinstance(value, list | tuple):
                inputs.append([as_array(item, what, dtype) for item in value])
            else:
                raise InvalidArgument(f"{what} is a sequence, so it must be a list of arrays")
        return inputs

    def run(
        self,
        session: Handle,
        feed: Feed,
        numbers: list[int],
        watcher: Callable[[int], None] | None = None,
        stop: bytes | bytearray = b"\0",
        into: Mapping[str, Array] | None = None,
    ) -> list[Array]:
        if type(feed) is not dict and not isinstance(feed, Mapping):
            raise TypeError(f"input_feed must map names to arrays, not be a {type(feed).__name__}")
        if feed.keys() != self._dtypes.keys():
            self._refuse_names(feed)
        if self._has_sequences:
            if into:
                raise InvalidArgument("a model with sequences cannot write into given arrays")
            return _sequences.run(session, self._with_sequences(feed), numbers)
        inputs = [as_array(feed[name], what, dtype) for name, what, dtype in self._inputs]
        for number in self._scalars:  # ONNX Runtime takes the shape [1] too, and programs feed it.
            if inputs[number].size == 1:
                inputs[number] = inputs[number].reshape(())
        targets = self._no_targets if into is None else self._targets(into)
        outputs: list[Any] = numbers.copy()
        given = targets
        if self._may_have_bf16:
            inputs, targets = [*map(_as_bits, inputs)], [*map(_as_bits, targets)]
        call(_native.run, session.address, self.recycler, watcher, stop, inputs, targets, outputs)
        for place, number in enumerate(numbers) if self._may_have_bf16 else ():
            if outputs[place].dtype == "S2":
                need_dtype(_abi.BF16, repr(self._outputs[number]))
                target = given[number]
                outputs[place] = (
                    outputs[place].view(DTYPES[_abi.BF16]) if target is None else target
                )
        return outputs
