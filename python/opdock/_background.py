"""The threads of `run_async`. The first call imports this, which keeps opdock's import short."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

_MOST_AT_ONCE = 4  # Each run has the session's threads, and memory of its own.


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so it gets another."""
    return ThreadPoolExecutor(_MOST_AT_ONCE, "opdock")


def start(work: Callable[[], None]) -> None:
    """The process waits for the work before it exits. What the work raises is printed."""

    def guarded() -> None:
        try:
            work()
        except Exception:
            sys.excepthook(*sys.exc_info())

    _pool(os.getpid()).submit(guarded)
