"""A profile of a session's runs, in ONNX Runtime's form: a JSON list of Chrome's trace events."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from . import _abi
from ._calls import printable
from ._environment import CPU
from ._errors import FileError

_MOST_EVENTS = 1_000_000  # ONNX Runtime's limit too.


class Trace:
    def __init__(self, prefix: str) -> None:
        self.start_time_ns, self._zero = time.time_ns(), time.perf_counter_ns()
        milliseconds = self.start_time_ns // 10**6 % 1000
        self._stem = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{milliseconds:03}"
        self._events: list[dict[str, Any]] = []

    def _add(self, category: str, name: str, start: int, end: int, args: dict[str, str]) -> None:
        if len(self._events) < _MOST_EVENTS:
            first, last = (start - self._zero) // 1000, (end - self._zero) // 1000
            where = {"pid": os.getpid(), "tid": threading.get_native_id()}
            when = {"ph": "X", "ts": first, "dur": last - first}
            self._events.append({"cat": category, "name": name, **where, **when, "args": args})

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        try:
            yield
        finally:
            self._add("Session", name, start, time.perf_counter_ns(), {})

    def watcher(self) -> Callable[[int], None]:
        """For one run. A node is read when it starts, as the session's cache may later drop it."""
        running: list[tuple[str, dict[str, str], int]] = []

        def watch(address: int) -> None:
            end = time.perf_counter_ns()
            if running:
                name, args, start = running.pop()
                self._add("Node", f"{name}_kernel_time", start, end, args)
            if address:
                node = _abi.NodeInfo.from_address(address)
                plan = _abi.plan_describe(node.plan).contents
                kernel = printable(b":".join(filter(None, [plan.backend, plan.kernel])))
                args = {"op_name": printable(node.sources), "provider": CPU, "kernel": kernel}
                running.append((printable(node.name), args, time.perf_counter_ns()))

        return watch

    def write(self) -> str:
        """Returns the file's name. Sessions that opened in the same millisecond each get one."""
        import json  # Most programs never need it, and it would lengthen opdock's import.

        path = f"{self._stem}.json"
        if os.path.exists(path):
            path = f"{self._stem}_{os.getpid()}_{time.time_ns()}.json"
        try:
            with open(path, "w") as file:
                file.write("[\n" + ",\n".join(map(json.dumps, self._events)) + "\n]\n")
        except OSError as error:
            raise FileError(f"cannot write the profile: {error}") from None
        return path
