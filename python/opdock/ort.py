"""opdock inside ONNX Runtime, as an execution provider.

    python -m opdock.ort program.py ARGS...
    python -m opdock.ort -m module ARGS...

Either runs a program unchanged, with `enable()` called as soon as it imports ONNX Runtime.
"""

import functools
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence
from typing import Any

from . import _PREFIX
from ._errors import Unsupported

_OLDEST = (1, 25)  # The library runs in 1.24 too, but a session there cannot ask for it by name.
_CPU = "CPUExecutionProvider"
# ONNX Runtime lists Azure's before the CPU's, though it computes nothing.
_NO_DEVICE = {_CPU, "AzureExecutionProvider"}
_options: dict[str, str] = {}


def get_library_path() -> str:
    """For ONNX Runtime's `register_execution_provider_library`."""
    return os.path.join(_PREFIX, "lib", "libopdock-ort.so")


def get_ep_name() -> str:
    return "OpdockExecutionProvider"


def enable(**options: object) -> None:
    """Makes every later session that would run on the CPU alone use opdock, with those provider
    options. A second call replaces the options."""
    import onnxruntime

    release = onnxruntime.__version__
    if tuple(map(int, release.split(".")[:2])) < _OLDEST:
        raise Unsupported(f"enable() needs ONNX Runtime 1.25 or later, and this is {release}")
    if not _devices(onnxruntime):
        onnxruntime.register_execution_provider_library(get_ep_name(), get_library_path())
    _options.clear()
    _options.update({key: str(value) for key, value in options.items()})
    # The class itself changes, so that earlier imports of it and its subclasses follow.
    session = onnxruntime.InferenceSession
    if not hasattr(session.__init__, "_uses_opdock"):
        session.__init__ = _with_provider(session.__init__)


def _devices(onnxruntime: Any) -> list[Any]:
    return [d for d in onnxruntime.get_ep_devices() if d.ep_name == get_ep_name()]


def _with_provider(plain: Any) -> Any:
    @functools.wraps(plain)
    def __init__(
        self: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if _is_for_cpu(sess_options, providers):
            theirs = provider_options if providers else None
            providers = _with_ours_first(sess_options, providers or [_CPU], theirs)
            provider_options = None
        plain(self, path_or_bytes, sess_options, providers, provider_options, **kwargs)

    __init__._uses_opdock = True  # type: ignore[attr-defined]
    return __init__


def _name_of(provider: Any) -> Any:
    return provider if isinstance(provider, str) else provider[0]


def _is_for_cpu(options: Any, providers: Sequence[Any] | None) -> bool:
    """A session that saves its optimized model is left alone: that file cannot hold our nodes."""
    import onnxruntime

    if options and (options.has_providers() or options.optimized_model_filepath):
        return False
    names = [*map(_name_of, providers or [])]
    devices = {*onnxruntime.get_available_providers()} - _NO_DEVICE - {get_ep_name()}
    return names[:1] != [get_ep_name()] and devices.isdisjoint(names)


def _with_ours_first(
    options: Any, providers: Sequence[Any], their_options: Sequence[Any] | None
) -> list[Any]:
    """A program that asks for every available provider has named ours already, but last."""
    ours = dict(_options)
    # The provider cannot ask how many threads the session has.
    if options and options.intra_op_num_threads > 0:
        ours.setdefault("threads", str(options.intra_op_num_threads))
    if their_options:
        providers = [*zip(providers, their_options, strict=True)]
    return [(get_ep_name(), ours), *(p for p in providers if _name_of(p) != get_ep_name())]


class _Watcher:
    """Calls `enable` once the program has imported ONNX Runtime. To import it sooner would change
    the order in which libraries load, and with that which libstdc++ all of them get."""

    def find_spec(self, name: str, *_: object) -> Any:
        if name != "onnxruntime":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, (finder.find_spec(name, None) for finder in others)))
        plain = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            plain(module)
            _enable_or_exit()

        spec.loader.exec_module = exec_module
        return spec


def _enable_or_exit() -> None:
    try:
        enable()
    except Unsupported as error:
        sys.exit(f"opdock.ort: {error}")


def main() -> None:
    arguments = sys.argv[1:]
    is_module = arguments[:1] == ["-m"]
    if len(arguments) <= is_module or arguments[is_module].startswith("-"):
        sys.exit(__doc__)
    if "onnxruntime" in sys.modules:
        _enable_or_exit()
    elif importlib.util.find_spec("onnxruntime"):
        sys.meta_path.insert(0, _Watcher())
    else:
        sys.exit("opdock.ort: the package onnxruntime is not installed")
    sys.argv = arguments[is_module:]
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif os.path.exists(sys.argv[0]):
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        sys.exit(f"opdock.ort: there is no file {sys.argv[0]!r}")


if __name__ == "__main__":
    # The program may import this module too, and has to find the same options.
    from opdock import ort

    ort.main()
