"""Opens the pickles of opdock 0.1, which refer to these names.

Each module that it had accelerated holds a `forward`, which is `partial(enter, function, module,
its class)`. Loading such a pickle runs no code of ours but for looking those names up, so that is
when nn.Module.__setstate__ learns to exchange the `forward` for a mark.
"""

from functools import cache, wraps
from typing import Any

from torch import nn

from .._errors import Unsupported
from ._scope import MARK, new_settings


def _layer() -> None:
    """Stands for each `function`. A convolution's came as `partial(convolve, keeps_layout)`."""


convolve = convolve_transposed = normalize = run_sequence = _layer


def _enter(_: Any, module: nn.Module, *__: Any, **___: Any) -> None:
    """It is reached only if the module's class has a __setstate__ that skips nn.Module's."""
    raise Unsupported(
        f"this {type(module).__name__} is from a pickle of opdock 0.1, and its clones would "
        "run its weights: call opdock.torch.accelerate or restore on the model after loading"
    )


def drop_old_forward(module: nn.Module) -> Any:
    """Returns its `function`, or None if it had none."""
    if getattr(vars(module).get("forward"), "func", None) is not _enter:
        return None
    return vars(module).pop("forward").args[0]


@cache
def _expect_old_pickles() -> None:
    own: Any = nn.Module.__setstate__

    @wraps(own)
    def set_state(module: nn.Module, state: Any) -> None:
        own(module, state)
        if function := drop_old_forward(module):
            keeps_layout = any(getattr(function, "args", ()))
            for part in module, *module.children():
                vars(part).setdefault(MARK, new_settings(channels_last=not keeps_layout))

    nn.Module.__setstate__ = set_state


def __getattr__(name: str) -> Any:
    if name != "enter":
        raise AttributeError(name)
    _expect_old_pickles()
    return _enter
