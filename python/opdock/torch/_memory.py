"""Large tensors, in memory that is used again from step to step.

PyTorch takes them from malloc, which gives large blocks back to the system. Faulting those in
again, page by page, can take a third of a training step.
"""

import math
import mmap
import os
import threading
import weakref
from bisect import bisect
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor

_LEAST_BYTES, _SEGMENT_BYTES, _HUGE_PAGE = 1 << 17, 1 << 30, 1 << 21
# Between two tensors, so that those of one size do not all start in the same set of the cache.
_GAP = 5 * 64


class _Segment:
    """Address space, of which only what has been touched takes memory. A tensor gets the lowest
    place that it fits, so the gradients of the weights fill what the feature maps have left."""

    def __init__(self, size: int) -> None:
        self.memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        with suppress(OSError):  # A kernel may be built without huge pages.
            self.memory.madvise(mmap.MADV_HUGEPAGE)
        self.free = [(0, size)]  # In order. No two touch.

    def take(self, size: int) -> int | None:
        for i, (begin, end) in enumerate(self.free):
            if end - begin >= size:
                self.free[i : i + 1] = [(begin + size, end)] if begin + size < end else []
                return begin
        return None

    def take_back(self, begin: int, end: int) -> None:
        first = last = bisect(self.free, (begin, end))
        if first and self.free[first - 1][1] == begin:
            first -= 1
            begin = self.free[first][0]
        if last < len(self.free) and self.free[last][0] == end:
            end = self.free[last][1]
            last += 1
        self.free[first:last] = [(begin, end)]

    def is_idle(self) -> bool:
        return self.free == [(0, len(self.memory))]

    def release_free_pages(self) -> None:
        for begin, end in self.free:
            begin += -begin % mmap.PAGESIZE
            if (size := end - end % mmap.PAGESIZE - begin) > 0:
                self.memory.madvise(mmap.MADV_DONTNEED, begin, size)


class _Pool:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.segments: list[_Segment] = []
        # A tensor may go at any time, on any thread.
        self.returned: deque[tuple[_Segment, int, int]] = deque()

    def _take_back(self) -> None:
        while self.returned:
            segment, begin, end = self.returned.popleft()
            segment.take_back(begin, end)

    def _drop_idle_segments(self) -> None:
        self.segments = [segment for segment in self.segments if not segment.is_idle()]

    def _find(self, size: int) -> tuple[_Segment, int]:
        for segment in self.segments:
            if (begin := segment.take(size)) is not None:
                return segment, begin
        self._drop_idle_segments()
        self.segments.append(_Segment(max(size + -size % _HUGE_PAGE, _SEGMENT_BYTES)))
        return self._find(size)

    def lease(self, size: int) -> memoryview:
        """The memory comes back when nothing refers to the view."""
        room = size + -size % 64 + _GAP
        with self.lock:
            self._take_back()
            segment, begin = self._find(room)
        view = memoryview(segment.memory)[begin : begin + size]
        place = segment, begin, begin + room
        weakref.finalize(view, self.returned.append, place).atexit = False  # type: ignore[misc]
        return view

    def empty(self) -> None:
        with self.lock:
            self._take_back()
            self._drop_idle_segments()
            for segment in self.segments:
                segment.release_free_pages()


_pool = _Pool()
os.register_at_fork(
    before=_pool.lock.acquire, after_in_parent=_pool.lock.release, after_in_child=_pool.lock.release
)


def empty_cache() -> None:
    """Gives the memory that is kept for the next step's tensors back to the system."""
    _pool.empty()


def allocate(dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    """The strides must be dense. A large tensor's storage cannot grow."""
    size = math.prod(shape) * dtype.itemsize
    if size >= _LEAST_BYTES:
        with suppress(OSError):  # With no room for a segment, malloc may still have some.
            return torch.frombuffer(_pool.lease(size), dtype=dtype).as_strided_(shape, strides)
    return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
