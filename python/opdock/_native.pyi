from typing import Any

from ._arrays import Array

def run(session: int, watcher: int, inputs: list[Array], outputs: list[Any], /) -> int:
    """opd_session_watch, given two addresses and an array for each input. It replaces the numbers
    in `outputs` by those outputs, and returns the status."""
