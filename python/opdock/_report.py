"""The tables of `opdock explain` and `opdock bench`, with a row for each node of a model."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _abi
from ._calls import Handle, decode, printable
from ._context import slot_name
from ._model import Feed, Model

_LAYOUTS = {_abi.ROW_MAJOR: "", _abi.NHWC: " NHWC", _abi.STRIDED: " view", _abi.PRIVATE: " private"}
_PROFILE_SECONDS, _MOST_RUNS = 0.5, 99


@dataclass(frozen=True)
class Row:
    input: str
    output: str
    kernel: str
    operators: str
    name: str
    remarks: tuple[str, ...]
    flops: float
    ms: float | None  # The median, in a profile.
    tasks: int = 0  # For the threads to share, or 0 if the kernel does not say.


class Table(list[Row]):
    """Its rows are in the order that the nodes first ran. It prints as the command does."""

    def __repr__(self) -> str:
        total = sum(row.ms or 0 for row in self)
        heading = Row("input", "output", "kernel", "operators", "name", ("added steps",), 0, None)
        lines = [_line("", "       ms  share GFLOP/s  " if total else "", heading, "tasks")]
        for number, row in enumerate(self):
            times = ""
            if row.ms:
                times = f"{row.ms:9.4f} {row.ms / total:6.1%} {row.flops / row.ms / 1e6:7.1f}  "
            lines.append(_line(str(number), times, row, str(row.tasks or "-")))
        return "\n".join(lines)


def _line(number: str, times: str, row: Row, tasks: str) -> str:
    columns = f"{row.input:24} {row.output:24} {row.kernel:25} {tasks:>5} {row.operators:22}"
    return f"{number:>4} {times}{columns} {'; '.join([row.name, *row.remarks])}"


def _first_tensor(node: Any, slots: Any) -> str:
    desc = _abi.plan_tensor(node.plan, slot_name(slots, 0)).contents
    shape = "x".join(map(str, desc.dims[: desc.rank])) or "scalar"
    shape += {_abi.F16: " f16", _abi.BF16: " bf16"}.get(desc.dtype, "")
    return shape + (" device" if desc.place else _LAYOUTS[desc.layout])


def _why_not_bf16(verdict: Any) -> bytes:
    if verdict.outcome == _abi.PASSED_OVER:
        return b"bf16 would be no faster here"
    subject = b"" if verdict.outcome == _abi.RELUCTANT else b"%s: " % verdict.kernel
    return subject + bytes(verdict.reason)


def _remarks(model: Model, node: Any, plan: Any) -> Iterator[bytes]:
    verdicts = list(_abi.items(plan.verdicts))
    for verdict in verdicts:
        if verdict.outcome == _abi.CHOSEN and verdict.reason.startswith(b"tuned"):
            yield b"tuned"
    for step in _abi.items(plan.steps):
        if step.purpose and not step.once:
            yield b"%s on %s: %s" % (step.op, step.backend, step.purpose)
    if plan.precision == _abi.BF16 and plan.accuracy != _abi.ACCURACY_BF16:
        kernels = _abi.items(model.context.ops[decode(plan.op)].kernels)
        unused = [
            _why_not_bf16(v)
            for k in kernels
            for v in verdicts
            if k.accuracy == _abi.ACCURACY_BF16 and (v.backend, v.kernel) == (k.backend, k.name)
        ]
        yield from (b"in f32: " + reason for reason in unused[:1])
    if node.group_size:
        others = b"%d other node%s" % (node.group_size - 1, b"s" * (node.group_size > 2))
        yield b"in %d bands, with %s" % (node.bands, others) if node.bands else b"beside " + others
    if node.remark:
        yield node.remark


def _row(model: Model, address: int, ms: float | None) -> Row:
    node = _abi.NodeInfo.from_address(address)
    plan = _abi.plan_describe(node.plan).contents
    op = plan.op_info.contents
    return Row(
        input=_first_tensor(node, op.inputs),
        output=_first_tensor(node, op.outputs),
        kernel=printable(b":".join(filter(None, [plan.backend, plan.kernel]))),
        operators=printable(node.sources),
        name=printable(node.name),
        remarks=tuple(map(printable, _remarks(model, node, plan))),
        flops=plan.flops,
        ms=ms,
        tasks=plan.tasks,
    )


def _time_nodes(model: Model, session: Handle, feed: Feed) -> dict[int, float]:
    """One run's milliseconds, by the address of each node."""
    starts: list[tuple[int, float]] = []
    _abi.session_seed(session, 0)
    outputs = model.number_outputs(None)
    model.run(session, feed, outputs, lambda node: starts.append((node, time.perf_counter())))
    totals: dict[int, float] = defaultdict(float)
    for (node, start), (_, end) in zip(starts, starts[1:], strict=False):
        if node:
            totals[node] += 1e3 * (end - start)
    return totals


def tabulate(model: Model, feed: Feed | None, times: bool) -> Table:
    feed = model.sample_feed() if feed is None else feed
    session = model.start_session(2**63 - 1)  # The nodes live in its cache.
    nodes = _time_nodes(model, session, feed)
    runs: list[dict[int, float]] = []
    deadline = time.perf_counter() + _PROFILE_SECONDS
    while times and (not runs or (len(runs) < _MOST_RUNS and time.perf_counter() < deadline)):
        runs.append(_time_nodes(model, session, feed))
    return Table(
        _row(model, node, float(np.median([run[node] for run in runs])) if runs else None)
        for node in nodes
    )
