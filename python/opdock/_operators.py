"""A Python function for each operator in a context's registry."""

from collections.abc import Callable, Iterator
from ctypes import POINTER, c_float, c_int32
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _abi
from ._arrays import CODES, DTYPES, Array, as_array, desc_of, make_desc, need_dtype
from ._calls import Handle, bounded, decode
from ._context import Context, Path, slot_name
from ._errors import InvalidArgument
from ._op import Op


@dataclass(frozen=True)
class Quantized:
    """Integers that stand for scale * (value - zero_point), with one of each for the whole tensor
    or for each index along `axis`. For an output, `values` may be a type."""

    values: Any
    scale: npt.ArrayLike
    zero_point: npt.ArrayLike = 0
    axis: int = 0


class Constant:
    """An input whose values are copied once, and which kernels pack once."""

    def __init__(self, context: Context, value: object) -> None:
        array = as_array(_values(value), "the constant")
        self.handle = _weights(context, _with_scales(desc_of(array), value, "the constant"), array)


def _weights(context: Context, desc: Any, array: Array) -> Handle:
    arguments = (context.handle, desc, array.ctypes.data, _abi.COPY)
    return Handle(_abi.weights_create, _abi.weights_release, *arguments)


def _values(value: object) -> Any:
    return value.values if isinstance(value, Quantized) else value


def _with_scales(desc: Any, value: object, what: str) -> Any:
    if not isinstance(value, Quantized):
        return desc
    scales = np.array(value.scale, np.float32).ravel()
    zero_points = np.ravel(value.zero_point).tolist()
    zero_points = [bounded(z, f"{what}: a zero point", -(2**31), 2**31 - 1) for z in zero_points]
    length = max(len(scales), len(zero_points))
    if {len(scales), len(zero_points)} - {1, length or 1}:
        raise InvalidArgument(f"{what} has {len(scales)} scales and {len(zero_points)} zero points")
    desc.quant_count = length
    desc.quant_axis = bounded(value.axis, f"{what}: the scales' axis", 0, _abi.MAX_RANK - 1)
    desc.scales = np.resize(scales, length).ctypes.data_as(POINTER(c_float))
    desc.zero_points = (c_int32 * length)(*zero_points * (length // len(zero_points)))
    return desc


class _Call:
    """One call of an operator. It keeps its arrays alive."""

    def __init__(self, context: Context, name: str, keywords: dict[str, object]) -> None:
        self.context, self.name, self.info = context, name, context.ops[name]
        slots = [*_abi.items(self.info.inputs), *_abi.items(self.info.outputs)]
        self.named = {s.name: keywords.pop(decode(s.name), None) for s in slots}
        self.op = Op(context, name, keywords)
        self.allocate = np.zeros if keywords.get("accumulate") else np.empty
        self.inputs: list[Array | None] = []

    def take_inputs(self, positional: tuple[object, ...]) -> None:
        slots = list(_abi.items(self.info.inputs))
        if len(positional) > len(slots) and not slots[-1].flags & _abi.SLOT_REPEATED:
            raise TypeError(f"{self.name} takes {len(slots)} inputs, but got {len(positional)}")
        for slot in slots[: len(positional)]:
            if self.named[slot.name] is not None:
                raise TypeError(f"{self.name} got {decode(slot.name)} twice")
        rest = [self.named[slot.name] for slot in slots[len(positional) :]]
        for number, value in enumerate([*positional, *rest]):
            flags = slots[min(number, len(slots) - 1)].flags
            self.inputs.append(self._take_input(slot_name(self.info.inputs, number), flags, value))

    def _take_input(self, slot: bytes, flags: int, value: object) -> Array | None:
        if isinstance(value, Constant):
            self.op.fix(slot, value.handle)
        if value is None or isinstance(value, Constant):
            return None
        what = f"{self.name}: {decode(slot)}"
        first = self.inputs[0] if self.inputs else None
        is_number = type(value) in (int, float) and first is not None
        array = as_array(_values(value), what, getattr(first, "dtype", None) if is_number else None)
        if flags & _abi.SLOT_CONSTANT:  # The schema reads its values, so it goes as weights.
            array = np.asarray(array, order="C")
            desc = _with_scales(desc_of(array), value, what)
            self.op.fix(slot, _weights(self.context, desc, array))
        else:
            self.op.describe(slot, _with_scales(desc_of(array), value, what))
        return array

    def _ask_for(self, slot: Any) -> Array | bool:
        """The caller's array for an output, or whether the output is wanted."""
        value, what = self.named[slot.name], f"{self.name}: {decode(slot.name)}"
        wish = _values(value)
        if slot.flags & _abi.SLOT_TRUE_SHAPE and not isinstance(wish, np.ndarray):
            wish = True
        if wish is None or wish is False:
            return not slot.flags & _abi.SLOT_OPTIONAL
        if isinstance(wish, np.ndarray):
            array = np.asarray(wish)
            if as_array(array, what) is not array or not array.flags.writeable:
                raise InvalidArgument(f"{what} must be writeable, aligned and in native byte order")
            self.op.describe(slot.name, _with_scales(desc_of(array), value, what))
            return array
        if wish is not True and not isinstance(wish, type | str | np.dtype):
            raise TypeError(f"{what} must be True, a type or a NumPy array, not {wish!r}")
        dtype = 0 if wish is True else CODES[as_array(np.empty(0, wish), what).dtype]
        desc = make_desc(dtype, _abi.ROW_MAJOR, ())
        desc.rank = _abi.INFER_RANK
        self.op.describe(slot.name, _with_scales(desc, value, what))
        return True

    def _make_output(self, slot: bytes, wish: Array | bool) -> Array | None:
        if not isinstance(wish, bool):
            return wish
        if not wish:
            return None
        dtype, shape = self.op.infer(slot)
        need_dtype(dtype, f"{self.name}: {decode(slot)}")
        return self.allocate(shape, DTYPES[dtype])

    def run(self) -> Array | tuple[Array, ...]:
        slots = list(_abi.items(self.info.outputs))
        wishes = {slot.name: self._ask_for(slot) for slot in slots}
        if all(wish is False for wish in wishes.values()):
            choices = ", ".join(f"{decode(slot)}=True" for slot in wishes)
            raise TypeError(f"{self.name} needs at least one of {choices}")
        outputs = [self._make_output(slot, wish) for slot, wish in wishes.items()]
        self.op.run(_addresses(self.inputs), _addresses(outputs))
        for number, slot in enumerate(slots):
            if slot.flags & _abi.SLOT_TRUE_SHAPE:
                is_ours = wishes[slots[number - 1].name] is True
                outputs[number - 1] = _trimmed(outputs[number - 1], outputs[number], is_ours)
                if self.named[slot.name] is None or self.named[slot.name] is False:
                    outputs[number] = None
        results = tuple(output for output in outputs if output is not None)
        return results[0] if len(results) == 1 else results


def _trimmed(largest: Any, shape: Any, copies: bool) -> Any:
    """A result whose shape follows from the data fills the start of its array."""
    result = largest.ravel()[: shape.prod()].reshape(shape)
    return result.copy() if copies else result


def _addresses(arrays: list[Array | None]) -> list[int | None]:
    return [None if array is None else array.ctypes.data for array in arrays]


def _manual(info: Any) -> Iterator[str]:
    def listed(slots: Any) -> Iterator[str]:
        for slot in _abi.items(slots):
            name = "*" * bool(slot.flags & _abi.SLOT_REPEATED) + decode(slot.name)
            yield f"[{name}]" if slot.flags & _abi.SLOT_OPTIONAL else name

    yield f"{', '.join(listed(info.inputs))} -> {', '.join(listed(info.outputs))}\n"
    yield f"{decode(info.help)}\n"
    for attr in _abi.items(info.attrs):
        choices = takewhile(bool, (attr.choices[i] for i in count())) if attr.choices else ()
        values = "|".join(map(decode, choices))
        preset = f"={decode(attr.preset)}" if attr.preset else ""
        yield f"{decode(attr.name)}{preset}: {decode(attr.help)}" + f" ({values})" * bool(values)


class Operators:
    """The operators of one configuration, as attributes. The arguments override the ini file's
    settings, and `load` names more backends, with commas between."""

    def __init__(
        self,
        *,
        threads: int = 0,
        precision: str | None = None,
        config_path: Path | None = None,
        config_text: str | None = None,
        load: str | None = None,
    ) -> None:
        self._context = Context(
            threads=threads,
            precision=precision,
            config_path=config_path,
            config_text=config_text,
            load=load,
        )

    def constant(self, value: object) -> Constant:
        """For weights that many calls use. It takes an array, or a Quantized one."""
        return Constant(self._context, value)

    def __dir__(self) -> list[str]:
        return ["constant", *{decode(op.name) for op in self._context.ops.values()}]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or name not in self._context.ops:
            raise AttributeError(f"no enabled backend has an operator {name!r}")
        context = self._context

        def operator(*inputs: object, **keywords: object) -> Array | tuple[Array, ...]:
            call = _Call(context, name, keywords)
            call.take_inputs(inputs)
            return call.run()

        operator.__name__ = operator.__qualname__ = name
        operator.__doc__ = "\n".join(_manual(context.ops[name]))
        setattr(self, name, operator)
        return operator
