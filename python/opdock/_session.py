"""ONNX Runtime's InferenceSession, on opdock."""

import copy
import os
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from . import _abi
from ._arrays import Array
from ._binding import IOBinding
from ._calls import Handle, bounded, call
from ._environment import CPU, defaults, get_available_providers
from ._errors import InvalidArgument, Unsupported
from ._loader import Loader, Source
from ._model import Feed, Model
from ._options import ModelMetadata, NodeArg, RunOptions, SessionOptions
from ._report import Table, tabulate
from ._trace import Trace
from ._values import OrtValue

Providers = Sequence[str | tuple[str, Mapping[str, object]]]

_MOST_VARIANTS = 4  # Each has its own packed weights.
_WAY_OUT = (
    "\nopdock.ort runs opdock inside ONNX Runtime, which takes over what opdock lacks: "
    "python -m opdock.ort program.py"
)


def _check_providers(providers: Providers | None, options: SessionOptions) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider[0] if isinstance(provider, tuple) and provider else provider
        if not isinstance(name, str):
            raise InvalidArgument(f"a provider is a name or (name, options), not {provider!r}")
        if name != CPU and options._warns:
            warnings.warn(f"opdock has no {name!r}, and runs on {CPU!r}", stacklevel=3)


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
        given = sess_options or SessionOptions()
        weights = {id(value): value for value, _ in given._initializers.values()}
        self._options = copy.deepcopy(given, weights)  # All is copied but those.
        _check_providers(providers, self._options)
        self._seed = defaults.seed
        self._trace = Trace(given.profile_file_prefix) if given.enable_profiling else None
        self._profiling_start = self._trace.start_time_ns if self._trace else 0
        self._model_path: str | None = None  # Programs read ONNX Runtime's.
        if isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = os.fspath(path_or_bytes)
        try:
            with self._span("model_loading_uri" if self._model_path else "model_loading_array"):
                self._loader = Loader(path_or_bytes, self._options)
                handle = self._loader.load()
            with self._span("session_initialization"):
                self._model, self._session = self._start(handle)
        except Unsupported as error:
            raise Unsupported(f"{error}{_WAY_OUT}") from None
        # By the initializers that are fed. It is replaced and never changed, so it needs no lock.
        self._variants: dict[frozenset[str], tuple[Model, Handle]] = {}
        self._is_plain = not self._loader.overridable and not self._trace
        # As in ONNX Runtime, a profile that is never ended is written when the session goes.
        self._write_trace = self._trace and weakref.finalize(self, self._trace.write)

    def _span(self, name: str) -> AbstractContextManager[None]:
        trace = self._trace
        return trace.span(name) if trace else nullcontext()

    def _start(self, handle: Handle) -> tuple[Model, Handle]:
        model = Model(self._loader, handle)
        session = model.start_session(self._options.cache_bytes)
        _abi.session_seed(session, self._seed)
        return model, session

    def _variant_for(self, feed: Feed | None) -> tuple[Model, Handle]:
        """The model that has as inputs the initializers that are fed, and its session."""
        names = feed if isinstance(feed, Mapping) else ()
        fed = frozenset(filter(self._loader.overridable.__contains__, names))
        if not fed:
            return self._model, self._session
        if not (variant := self._variants.get(fed)):
            variant = self._start(self._loader.load_again(fed))
            self._variants = dict([*self._variants.items(), (fed, variant)][-_MOST_VARIANTS:])
        return variant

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
        try:
            if self._is_plain:
                return self._model.run(self._session, input_feed, numbers, None, stop, into)
            (model, session), trace = self._variant_for(input_feed), self._trace
            if not trace:
                return model.run(session, input_feed, numbers, None, stop, into)
            with trace.span("model_run"):
                return model.run(session, input_feed, numbers, trace.watcher(), stop, into)
        except Unsupported as error:
            raise Unsupported(f"{error}{_WAY_OUT}") from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [*map(OrtValue, self.run(output_names, input_dict_ort_values, run_options))]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(outputs, user_data, "")`, or after a failure
        `callback([], user_data, message)`. Until then, the inputs' values must not change."""
        from . import _background

        names, feed = copy.copy(output_names), {**input_feed}

        def work() -> None:
            try:
                outputs, message = self.run(names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            callback(outputs, user_data, message)

        _background.start(work)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not isinstance(iobinding, IOBinding) or iobinding._session is not self:
            raise InvalidArgument("the IOBinding must be one that this session has made")
        iobinding._run(run_options)

    def end_profiling(self) -> str:
        """Writes the profile, and returns its file's name. With no profile under way, it is ""."""
        self._trace, self._is_plain = None, not self._loader.overridable
        return (self._write_trace and self._write_trace()) or ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start

    def explain(self, input_feed: Feed | None = None) -> Table:
        """Runs the model once, and gives each node's kernel. Fixed shapes need no input_feed."""
        return tabulate(self._variant_for(input_feed)[0], input_feed, times=False)

    def profile(self, input_feed: Feed | None = None) -> Table:
        """The same, with each node's median time in half a second of runs."""
        return tabulate(self._variant_for(input_feed)[0], input_feed, times=True)

    def trim(self) -> None:
        """Frees the memory that is kept for later runs, apart from the packed weights."""
        for model, session in (self._model, self._session), *self._variants.values():
            call(_abi.session_trim, session)
            model.recycler.empty()

    def seed(self, seed: int) -> None:
        """Starts the sequence of the model's random operators again."""
        self._seed = bounded(seed, "the seed", 0, 2**64 - 1)
        for _, session in (self._model, self._session), *self._variants.values():
            _abi.session_seed(session, self._seed)

    def get_inputs(self) -> list[NodeArg]:
        return self._model.inputs()

    def get_outputs(self) -> list[NodeArg]:
        return self._model.outputs()

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have an initializer, and so need not be fed."""
        return copy.deepcopy([*self._loader.overridable.values()])

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.metadata()

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
    ) -> None:
        _check_providers(providers, self._options)

    def enable_fallback(self) -> None:
        """Has no effect, as there is no other provider."""

    def disable_fallback(self) -> None:
        """Has no effect, as there is no other provider."""
