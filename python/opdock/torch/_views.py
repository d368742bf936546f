"""Lets `view` work on a map that we have made channels-last, wherever it would have on PyTorch's.

Hooks, losses and backward passes meet such maps and their gradients outside the model's call, and
no extension point reaches those. So this wraps Tensor.view, and acts only where that raises.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.utils._pytree import tree_leaves, tree_map_only

from ._layout import dense_strides
from ._turned import pytorchs_strides, turn_back

_WRONG_STRIDES = "view size is not compatible", "stride(-1) must be 1"
_EXPOSED = "opdock_exposed"


def expose(tensor: Tensor) -> None:
    """From now on its memory may change with no change of its version."""
    setattr(tensor.untyped_storage(), _EXPOSED, True)


def _version(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else int(tensor._version)


class _Link:
    """A copy of a tensor, with PyTorch's strides. What is written to either reaches the other."""

    def __init__(self, source: Tensor) -> None:
        strides = pytorchs_strides(source)
        if not strides or 0 in strides:
            strides = dense_strides(source.shape, False)
        with torch.inference_mode(False):  # So that its writes are counted.
            self.copy = source.new_empty_strided(source.shape, strides)
        self.source, self.is_recorded = source, torch.is_grad_enabled()
        self.copy.copy_(source)
        self._note_versions()

    def _note_versions(self) -> None:
        self.versions = _version(self.source), _version(self.copy)

    def pull(self) -> None:
        if self.versions[0] is None or self.versions[0] != _version(self.source):
            # The write may have been recorded, even if the present read is not.
            with torch.inference_mode(False), torch.set_grad_enabled(self.is_recorded):
                self.copy.copy_(self.source)
            self._note_versions()
        elif hasattr(self.source.untyped_storage(), _EXPOSED):
            self.copy.data.copy_(self.source.data)

    def push(self) -> None:
        """After a write to a view of the copy. One through `.data` has a count of its own."""
        if self.versions[1] != _version(self.copy):
            self.source.copy_(self.copy)
            self._note_versions()
        else:
            self.source.data.copy_(self.copy.data)

    def wrap(self, tensor: Tensor) -> Tensor:
        """Only a view of the copy needs it."""
        if tensor.layout != torch.strided or not torch._C._is_alias_of(tensor, self.copy):
            return tensor
        view = tensor.as_subclass(LinkedView)
        view.link, view.plain = self, tensor
        return view


class LinkedView(Tensor):
    """What `view` gives where only a copy can have that shape. Functions get the plain tensor."""

    link: _Link
    plain: Tensor

    def settled(self) -> Tensor:
        with torch._C.DisableTorchFunction():
            is_a_functions_output = isinstance(self.grad_fn, BackwardCFunction)
        if is_a_functions_output:  # Only this object has that node, and PyTorch forbids writes.
            del self.link, self.plain
            self.__class__ = Tensor
            return self
        self.link.pull()
        return self.plain

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return call_unlinked(lambda a, k: func(*a, **k), args, kwargs or {})


def call_unlinked(call: Callable[[Any, Any], Any], arguments: Any, keywords: Any) -> Any:
    leaves = tree_leaves((arguments, keywords))
    views = [(leaf, leaf.settled()) for leaf in leaves if isinstance(leaf, LinkedView)]
    views = [(view, plain) for view, plain in views if view is not plain]
    versions = [_version(plain) for _, plain in views]
    result = call(*tree_map_only(LinkedView, lambda view: view.plain, (arguments, keywords)))
    for (view, plain), version in zip(views, versions, strict=True):
        if _version(plain) != version:
            view.link.push()
        if isinstance(result, Tensor | tuple | list) and not isinstance(result, torch.Size):
            result = tree_map_only(lambda t: type(t) is Tensor, view.link.wrap, result)
    return result


def unlinked(result: Any) -> Any:
    """What a model returns, with plain tensors."""
    has_links = any(isinstance(leaf, LinkedView) for leaf in tree_leaves(result))
    return tree_map_only(LinkedView, LinkedView.settled, result) if has_links else result


def linked(function: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
    """For a function that gives a view of a tensor that lies as PyTorch's."""
    link = _Link(tensor)
    return link.wrap(function(link.copy))


def _may_be_turned(tensor: Tensor) -> bool:
    whole = tensor if tensor._base is None else tensor._base
    return type(tensor) is Tensor and tensor.is_cpu and max(whole.dim(), tensor.dim()) > 2


def _extended(method: Any) -> Any:
    @wraps(method)
    def extended(self: Tensor, *arguments: Any, **keywords: Any) -> Any:
        try:
            return method(self, *arguments, **keywords)
        except RuntimeError as error:
            if not (any(text in str(error) for text in _WRONG_STRIDES) and _may_be_turned(self)):
                raise
        if turn_back(self):
            return extended(self, *arguments, **keywords)
        return linked(lambda copy: method(copy, *arguments, **keywords), self)

    return extended


@cache
def extend_view() -> None:
    for name in "view", "view_as":
        setattr(Tensor, name, _extended(getattr(Tensor, name)))
