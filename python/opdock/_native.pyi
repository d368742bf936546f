from collections.abc import Callable
from typing import Any

from ._arrays import Array

def run(
    session: int, watcher: Callable[[int], None] | None, inputs: list[Array], outputs: list[Any], /
) -> int:
    """opd_session_run_with, given a session's address and an array for each input. It replaces the
    numbers in `outputs` by those outputs, and returns the status. The watcher gets each node's
    address, or 0. What it or a signal's handler raises ends the run."""
