"""ONNX Runtime's IOBinding: the inputs and outputs of a run, given ahead of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import Array
from ._errors import InvalidArgument
from ._options import RunOptions
from ._values import OrtValue, array_at, check_device

if TYPE_CHECKING:
    from ._session import InferenceSession


def _checked(value: object) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise TypeError(f"the value must be opdock's OrtValue, not {type(value).__name__}")
    return value


class IOBinding:
    """Bound memory is read and written in place, at each run. It is for one thread at a time."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, object] = {}
        self._starts: dict[str, int] = {}  # The addresses of the inputs that are arrays.
        self._targets: dict[str, OrtValue | None] = {}  # None leaves the memory to the run.
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: object) -> None:
        self._session._model.refuse_unknown([name], self._session._loader.overridable)
        self._inputs[name] = arr_on_cpu
        self._starts[name] = arr_on_cpu.ctypes.data if isinstance(arr_on_cpu, np.ndarray) else 0

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, _checked(ortvalue).numpy())

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        check_device(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, _checked(ortvalue))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no `buffer_ptr`, each run gives the output new memory, of whatever shape it has."""
        check_device(device_type)
        if buffer_ptr is None:
            self._bind_output(name, None)
        elif element_type is None or shape is None:
            raise InvalidArgument(f"output {name!r} has a buffer_ptr, so give its type and shape")
        else:
            self._bind_output(name, OrtValue(array_at(buffer_ptr, element_type, shape)))

    def _bind_output(self, name: str, target: OrtValue | None) -> None:
        self._session._model.number_outputs([name])  # For its check of the name.
        self._targets[name] = target
        self._results.pop(name, None)

    def get_outputs(self) -> list[OrtValue]:
        """In the order that they were first bound."""
        try:
            return [target or self._results[name] for name, target in self._targets.items()]
        except KeyError as error:
            raise InvalidArgument(f"output {error} has no value until a run gives it one") from None

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()
        self._starts.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Has no effect, as all memory is the CPU's."""

    def synchronize_outputs(self) -> None:
        """Has no effect, as all memory is the CPU's."""

    def _run(self, run_options: RunOptions | None) -> None:
        if not self._targets:
            raise InvalidArgument("the IOBinding has no output: call bind_output")
        bound = {name: target for name, target in self._targets.items() if target}
        into = {name: target._array for name, target in bound.items()}
        names = [name for name in self._targets if name not in into]
        # A recurrent state may be bound as an input and as an output. The run then reads a copy.
        written = {target.data_ptr() for target in bound.values()}
        feed = {
            name: np.array(value) if self._starts[name] in written else value
            for name, value in self._inputs.items()
        }
        self._results = {}
        outputs = self._session.run(names or [*into], feed, run_options, into=into)
        self._results = dict(zip(names, map(OrtValue, outputs), strict=False))
