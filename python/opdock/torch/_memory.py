"""Feature maps, in memory that is used again from step to step.

PyTorch takes them from malloc, which gives large blocks back to the system. Faulting those in
again, page by page, can take a third of a training step.
"""

import math
import mmap
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import torch

Allocator = Callable[[torch.Tensor, Sequence[int]], torch.Tensor]

_LEAST_BYTES, _HUGE_PAGE = 1 << 18, 1 << 21


class _Pool:
    """It holds at most half as much again as has been in use at once, or else 64 MB."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.returned: deque[mmap.mmap] = deque()  # A tensor may go at any time, on any thread.
        self.idle: list[mmap.mmap] = []  # The most recently used is last.
        self.held = self.in_use = self.most_in_use = 0

    def _take_back(self) -> None:
        while self.returned:
            self.idle.append(self.returned.popleft())
            self.in_use -= len(self.idle[-1])

    def _trim(self, limit: float) -> None:
        while self.idle and self.held > limit:
            self.held -= len(self.idle.pop(0))

    def _new_block(self, size: int) -> mmap.mmap:
        self._trim(max(1.5 * max(self.most_in_use, self.in_use + size), 64 << 20) - size)
        block = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        with suppress(OSError):  # A kernel may be built without huge pages.
            block.madvise(mmap.MADV_HUGEPAGE)
        self.held += size
        return block

    def take(self, size: int) -> mmap.mmap:
        unit = _HUGE_PAGE if size > _HUGE_PAGE else _LEAST_BYTES
        size += -size % unit
        with self.lock:
            self._take_back()
            block = next((b for b in reversed(self.idle) if len(b) == size), None)
            if block is None:
                block = self._new_block(size)
            else:
                self.idle.remove(block)
            self.in_use += size
            self.most_in_use = max(self.most_in_use, self.in_use)
        return block

    def empty(self) -> None:
        with self.lock:
            self._take_back()
            self._trim(0)
            self.most_in_use = self.in_use


_pool = _Pool()
os.register_at_fork(
    before=_pool.lock.acquire, after_in_parent=_pool.lock.release, after_in_child=_pool.lock.release
)


def empty_cache() -> None:
    """Gives the memory that is kept for the next step's feature maps back to the system."""
    _pool.empty()


def channels_last(rank: int) -> torch.memory_format:
    return {4: torch.channels_last, 5: torch.channels_last_3d}.get(rank, torch.contiguous_format)


def new_image(like: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    layout = channels_last(len(shape))
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=layout)


def pooled_image(like: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """The same, for a real tensor. Its storage cannot grow."""
    count = math.prod(shape)
    if count * like.element_size() < _LEAST_BYTES or min(shape) < 0:
        return new_image(like, shape)
    block = _pool.take(count * like.element_size())
    lease = memoryview(block)  # The storage holds the only reference to it.
    weakref.finalize(lease, _pool.returned.append, block).atexit = False  # type: ignore[misc]
    flat = torch.frombuffer(lease, dtype=like.dtype, count=count)
    return flat.resize_(shape, memory_format=channels_last(len(shape)))
