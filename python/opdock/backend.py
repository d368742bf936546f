"""opdock as an ONNX backend, for `onnx.backend.test.BackendTest`. It needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import BackendRep, namedtupledict

from ._errors import InvalidArgument, Unsupported
from ._options import SessionOptions
from ._session import InferenceSession

__all__ = ["PreparedModel", "prepare", "run_model", "run_node", "supports_device"]


class PreparedModel(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list of them, or a dict by name."""
        if not isinstance(inputs, Mapping):
            names = [arg.name for arg in self.session.get_inputs()]
            values = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(values) != len(names):
                raise InvalidArgument(f"the model takes {names}, but got {len(values)} inputs")
            inputs = dict(zip(names, values, strict=True))
        outputs = namedtupledict("Outputs", [arg.name for arg in self.session.get_outputs()])
        named: tuple[Any, ...] = outputs(*self.session.run(None, inputs))
        return named


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(
    model: onnx.ModelProto,
    device: str = "CPU",
    options: SessionOptions | None = None,
    **kwargs: Any,
) -> PreparedModel:
    """Other keywords, such as the test runner's tolerances, are ignored."""
    if not supports_device(device):
        raise Unsupported(f"the device is {device!r}, and must be 'CPU'")
    return PreparedModel(InferenceSession(model.SerializeToString(), options))


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto, inputs: Sequence[Any], device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    """In the newest opset, or in `opset_version`."""
    feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
    make = onnx.helper
    declared = [
        make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in feed.items()
    ]
    outputs = [make.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = make.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
    model = make.make_model(
        make.make_graph([node], "node", declared, outputs), opset_imports=[opset]
    )
    return run_model(model, feed, device, **kwargs)
