"""Lets `view` work on a map that we have made channels-last, wherever it would have on PyTorch's.

Hooks, losses and backward passes meet such maps and their gradients outside the model's call, and
no extension point reaches those. So this wraps Tensor.view, and acts only where that raises.
"""

from functools import cache, wraps
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

_WRONG_STRIDES = "view size is not compatible"


def _version(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else int(tensor._version)


class _Link:
    """A contiguous copy of a tensor. What is written to either reaches the other."""

    def __init__(self, source: Tensor) -> None:
        with torch.inference_mode(False):  # So that its writes are counted.
            self.copy = torch.empty_like(source, memory_format=torch.contiguous_format)
        self.source = source
        self.copy.copy_(source)
        self._note_versions()

    def _note_versions(self) -> None:
        self.versions = _version(self.source), _version(self.copy)

    def pull(self) -> None:
        if self.versions[0] is None or self.versions[0] != _version(self.source):
            self.copy.copy_(self.source)
            self._note_versions()

    def push(self) -> None:
        if self.versions[1] != _version(self.copy):
            self.source.copy_(self.copy)
            self._note_versions()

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
        self.link.pull()
        return self.plain

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        links = {leaf.link for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, cls)}
        args, kwargs = tree_map_only(cls, cls.settled, (args, kwargs or {}))
        result = func(*args, **kwargs)
        for link in links:
            link.push()
            if isinstance(result, Tensor | tuple | list) and not isinstance(result, torch.Size):
                result = tree_map_only(Tensor, link.wrap, result)
        return result


def _may_be_turned(tensor: Tensor) -> bool:
    whole = tensor if tensor._base is None else tensor._base
    return type(tensor) is Tensor and tensor.is_cpu and max(whole.dim(), tensor.dim()) > 2


def _extended(method: Any) -> Any:
    @wraps(method)
    def extended(self: Tensor, *arguments: Any, **keywords: Any) -> Any:
        try:
            return method(self, *arguments, **keywords)
        except RuntimeError as error:
            if _WRONG_STRIDES not in str(error) or not _may_be_turned(self):
                raise
        link = _Link(self)
        return link.wrap(method(link.copy, *arguments, **keywords))

    return extended


@cache
def extend_view() -> None:
    for name in "view", "view_as":
        setattr(Tensor, name, _extended(getattr(Tensor, name)))
