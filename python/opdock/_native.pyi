from collections.abc import Callable
from typing import Any

from ._arrays import Array

class Recycler:
    """Keeps the memory of outputs that have been dropped, for later runs."""

    def empty(self) -> None:
        """Frees it, and keeps no more until the next run."""

def run(
    session: int,
    recycler: Recycler,
    watcher: Callable[[int], None] | None,
    stop: bytes | bytearray,
    inputs: list[Array],
    targets: list[Array | None],
    outputs: list[Any],
    /,
) -> int:
    """opd_session_run_with, given a session's address, an array for each input, and for each output
    the array to write it to or None. It replaces the numbers in `outputs` by those outputs, and
    returns the status. The watcher gets each node's address, or 0. What it or a signal's handler
    raises ends the run, and so does setting the one byte of `stop`."""
