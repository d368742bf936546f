"""Ultralytics' `YOLO.train` builds a new model from the description of the one that it has. So
`accelerate` leaves a callback with the YOLO object, to reach that model too."""

import gc
import sys
from typing import Any

from torch import nn


def trainer_callbacks(model: nn.Module) -> list[Any]:
    """The list that is called before training, if the model is a YOLO object or the network of
    one. Otherwise it is a list that nothing reads."""
    owner: Any = getattr(sys.modules.get("ultralytics.engine.model"), "Model", None)
    if owner and not isinstance(model, owner) and isinstance(vars(model).get("yaml"), dict):
        # A network does not refer to its owner.
        owners = (thing for thing in gc.get_objects() if issubclass(type(thing), owner))
        model = next((yolo for yolo in owners if yolo._modules.get("model") is model), model)
    if owner and isinstance(model, owner):
        callbacks: list[Any] = model.callbacks["on_pretrain_routine_end"]
        return callbacks
    return []
