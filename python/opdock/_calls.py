"""Calling the library: its statuses and warnings, its strings, its objects' lives, and forks."""

import operator
import os
import re
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable
from ctypes import byref, c_void_p
from typing import Any, NoReturn, SupportsIndex

from . import _abi
from ._errors import Cancelled, Error, FileError, InvalidArgument, Unsupported

_EXCEPTIONS = {1: Unsupported, 2: InvalidArgument, 3: MemoryError, 5: FileError, 6: Cancelled}

# The library warns from any thread, and with locks held, so its messages wait for a call to end.
_messages: deque[bytes] = deque()
warn = _abi.Warn(lambda _, message: _messages.append(message))

# A fork waits for the calls of other threads, or the child would inherit the locks that they hold.
_entrance = threading.RLock()
_callers: set[int] = set()


def _await_callers() -> None:
    _entrance.acquire()
    while _callers - {threading.get_ident()}:
        time.sleep(1e-4)


os.register_at_fork(
    before=_await_callers, after_in_parent=_entrance.release, after_in_child=_entrance.release
)


def call(function: Callable[..., int | None], *arguments: object) -> None:
    """Raises the exception for the status that the function returns."""
    caller = threading.get_ident()
    if caller in _callers:  # A signal's handler, in the middle of a run.
        status = function(*arguments)
    else:
        try:
            with _entrance:
                _callers.add(caller)
            status = function(*arguments)
        finally:
            _callers.discard(caller)
    cause = _abi.last_error() if status else b""
    if _messages:
        _issue_warnings()
    if status:
        raise _EXCEPTIONS.get(status, Error)(printable(cause, keeps_lines=True))


def _issue_warnings() -> None:
    with _entrance:
        messages = [_messages.popleft() for _ in range(len(_messages))]
    for message in messages:
        warnings.warn(printable(message, keeps_lines=True), RuntimeWarning, stacklevel=4)


def printable(text: bytes, keeps_lines: bool = False) -> str:
    """Text that may come from a file, with escapes for what a terminal would obey."""
    controls = r"[\x00-\x09\x0b-\x1f\x7f-\x9f]" + ("" if keeps_lines else r"|\n")
    decoded = text.decode(errors="backslashreplace")
    return re.sub(controls, lambda found: f"\\x{ord(found[0]):02x}", decoded)


def decode(text: bytes | None) -> str:
    return (text or b"").decode(errors="surrogateescape")


def encode(text: object, what: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {type(text).__name__}")
    if "\0" in text:
        raise InvalidArgument(f"{what} has a null character: {text!r}")
    return text.encode(errors="surrogateescape")


def bounded(number: object, what: str, low: int, high: int) -> int:
    """ctypes would silently keep the low bits of any integer."""
    if not isinstance(number, SupportsIndex):
        raise TypeError(f"{what} must be an int, not {type(number).__name__}")
    if not low <= operator.index(number) <= high:
        raise InvalidArgument(f"{what} is {number}, but must be from {low} to {high}")
    return operator.index(number)


class Handle:
    """Owns one of the library's objects. Those may be destroyed in any order."""

    __slots__ = ("_as_parameter_", "_destroy")

    def __init__(self, create: Callable[..., int], destroy: Any, *arguments: object) -> None:
        self._as_parameter_, self._destroy = c_void_p(), destroy
        call(create, *arguments, byref(self._as_parameter_))

    @property
    def address(self) -> int:
        return self._as_parameter_.value or 0

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():  # At exit, a daemon thread may still be using it.
            self._destroy(self._as_parameter_)
            self._as_parameter_.value = None  # Another finalizer may yet reach this object.

    def __reduce__(self) -> NoReturn:
        raise TypeError("opdock's objects cannot be pickled or deep-copied: make one where it runs")
