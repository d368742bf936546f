"""ONNX Runtime's InferenceSession, on opdock."""

import copy
import warnings
from collections.abc import Mapping, Sequence

from . import _abi
from ._arrays import Array
from ._calls import bounded, call
from ._errors import InvalidArgument
from ._model import Feed, Model, Source
from ._options import ModelMetadata, NodeArg, RunOptions, SessionOptions
from ._report import Table, tabulate

Providers = Sequence[str | tuple[str, Mapping[str, object]]]

_CPU = "CPUExecutionProvider"


def get_available_providers() -> list[str]:
    """Always the CPU's alone: the ini file chooses among opdock's backends."""
    return [_CPU]


def _check_providers(providers: Providers | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider[0] if isinstance(provider, tuple) and provider else provider
        if not isinstance(name, str):
            raise InvalidArgument(f"a provider is a name or (name, options), not {provider!r}")
        if name != _CPU:
            warnings.warn(f"opdock has no {name!r}, and runs on {_CPU!r}", stacklevel=3)


class InferenceSession:
    """Runs an ONNX model on inputs of any size. Many threads may use one at once."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        **kwargs: object,
    ) -> None:
        """As ONNX Runtime does, it ignores keywords that it does not know."""
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be opdock's SessionOptions, not {sess_options!r}")
        _check_providers(providers)
        self._options = copy.deepcopy(sess_options) or SessionOptions()
        self._model = Model(path_or_bytes, self._options)
        self._session = self._model.start_session(self._options.cache_bytes)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
        *,
        into: Mapping[str, Array] | None = None,
    ) -> list[Array]:
        """Computes and returns the named outputs, or with None all of them.

        An input is an array with any strides or a DLPack tensor, which is read in place, or a list.
        `into` has arrays of your own, with any strides, for some of the outputs to be written to.
        """
        if run_options is not None and not isinstance(run_options, RunOptions):
            raise TypeError(f"run_options must be opdock's RunOptions, not {run_options!r}")
        stop = run_options._stop if run_options else b"\0"
        numbers = self._model.number_outputs(output_names)
        return self._model.run(self._session, input_feed, numbers, None, stop, into)

    def explain(self, input_feed: Feed | None = None) -> Table:
        """Runs the model once, and gives each node's kernel. Fixed shapes need no input_feed."""
        return tabulate(self._model, input_feed, times=False)

    def profile(self, input_feed: Feed | None = None) -> Table:
        """The same, with each node's median time in half a second of runs."""
        return tabulate(self._model, input_feed, times=True)

    def trim(self) -> None:
        """Frees the memory that is kept for later runs, apart from the packed weights."""
        call(_abi.session_trim, self._session)
        self._model.recycler.empty()

    def seed(self, seed: int) -> None:
        """Starts the sequence of the model's random operators again."""
        _abi.session_seed(self._session, bounded(seed, "the seed", 0, 2**64 - 1))

    def get_inputs(self) -> list[NodeArg]:
        return self._model.inputs()

    def get_outputs(self) -> list[NodeArg]:
        return self._model.outputs()

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: an input with an initializer is a weight."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.metadata()

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CPU: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
    ) -> None:
        _check_providers(providers)

    def enable_fallback(self) -> None:
        """Has no effect, as there is no other provider."""

    def disable_fallback(self) -> None:
        """Has no effect, as there is no other provider."""
