"""Who runs what, and why."""

from __future__ import annotations

from ctypes import c_bool
from dataclasses import dataclass
from typing import Any

from . import _c

FATES = ("runs", "merged", "folded", "view", "unused", "copy", "later")


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    fate: str  # one of FATES
    backend: str  # empty unless it runs, or is merged into a node that does
    kernel: str
    step: int  # its place in the run, or -1; fused nodes share one
    shape: tuple[int, ...]
    refusals: dict[str, str]  # the reason of each backend that was passed over
    measured: str  # the times that decided, under a tuning


@dataclass(frozen=True)
class Report:
    nodes: list[Node]

    def __str__(self) -> str:
        running = [node for node in self.nodes if node.step >= 0]
        rows = [(str(n.step), n.name, n.op, n.backend or "core", n.kernel) for n in running]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = []
        for node, row in zip(running, rows):
            lines.append("  ".join(map(str.ljust, row, widths)).rstrip())
            lines += [f"    ! {backend}: {reason}" for backend, reason in node.refusals.items()]
        return "\n".join(lines)


@dataclass(frozen=True)
class Plugin:
    name: str
    version: str
    available: bool
    note: str  # its device, or why it is unavailable


def _node(info: Any) -> Node:
    refusals = (refusal.contents for refusal in info.refusals[: info.refusal_count])
    return Node(
        _c.text(info.name),
        _c.text(info.op),
        FATES[info.fate],
        _c.text(info.backend),
        _c.text(info.kernel),
        info.step,
        tuple(info.shape[: info.rank]),
        {_c.text(refusal.backend): _c.text(refusal.reason) for refusal in refusals},
        _c.text(info.measured),
    )


def report_on(executor: _c.Handle) -> Report:
    handle = _c.Handle(_c.lib.graft_report_create, _c.lib.graft_report_destroy, executor)
    report = handle.read(_c.Report)
    return Report([_node(node.contents) for node in report.nodes[: report.node_count]])


def plugins_of(runtime: _c.Handle) -> list[Plugin]:
    found = []

    def visit(_: Any, pointer: Any) -> None:
        info = pointer.contents
        found.append(
            Plugin(_c.text(info.name), _c.text(info.version), info.available, _c.text(info.reason))
        )

    _c.call(_c.lib.graft_plugin_list, runtime, c_bool(True), _c.PluginVisitor(visit), None)
    return found
