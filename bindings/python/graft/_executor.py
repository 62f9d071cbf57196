"""Running one executor, with as little Python as can be on the way."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from ctypes import addressof, byref, c_char, c_size_t, sizeof
from time import perf_counter
from typing import TYPE_CHECKING, Any

from numpy import empty, ndarray

from . import _c
from ._arrays import DTYPES, copy_of, shape_of
from .errors import raise_for

if TYPE_CHECKING:
    from ._arrays import Array

LONG_SECONDS = 0.05  # a shorter run is over before anyone misses Ctrl-C
WORDS = sizeof(_c.Buffer) // sizeof(c_size_t)
first_byte: Any = c_char.from_buffer


def interruptibly(work: Callable[[], None], cancel: Callable[[], None] = lambda: None) -> None:
    """Python handles a signal only between the main thread's instructions, and ctypes drops what
    that raises in a hook. So the main thread stays out of C."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    failures: list[BaseException] = []
    done, claim = threading.Event(), threading.Lock()

    def guarded() -> None:
        if claim.acquire(blocking=False):
            try:
                work()
            except BaseException as failure:
                failures.append(failure)
            done.set()

    worker: threading.Thread | None = threading.Thread(target=guarded, name="graft")
    while not done.is_set():  # the buffers are in use until then, whatever happens
        try:
            if worker:
                starting, worker = worker, None
                try:
                    starting.start()
                except RuntimeError:  # Python is exiting, or the system has no thread to spare
                    guarded()
            done.wait(LONG_SECONDS)
        except BaseException as interruption:
            if claim.acquire(blocking=False):  # the work has not begun, and now never will
                raise
            failures.insert(0, interruption)
            cancel()
    if failures:
        raise failures[0]


class Executor:
    def __init__(self, handle: _c.Handle, state: Mapping[str, str]) -> None:
        self.handle = handle
        self.inputs = _c.ports(_c.lib.graft_executor_input, handle)
        self.outputs = _c.ports(_c.lib.graft_executor_output, handle)
        self._is_long = True
        self._error = _c.Error()
        self._sources, self._targets = (
            (c_size_t * (WORDS * len(ports)))() for ports in (self.inputs, self.outputs)
        )
        self._given = self._describe(self.inputs, self._sources, set(state))
        self._made = self._describe(self.outputs, self._targets, set(state.values()))
        self._varying = [
            port
            for port in self.outputs
            if port.shape_varies and _c.text(port.name) not in state.values()
        ]
        self.arguments = (
            handle._as_parameter_,
            self._sources,
            c_size_t(len(self.inputs)),
            self._targets,
            c_size_t(len(self.outputs)),
        )
        self._run_arguments = (*self.arguments, byref(self._error))

    @staticmethod
    def _describe(ports: list[Any], table: Any, state: set[str]) -> list[tuple[str, Any, Any, int]]:
        for index, port in enumerate(ports):
            table[WORDS * index + 1] = port.bytes
        return [
            (_c.text(port.name), DTYPES[port.dtype], shape_of(port), WORDS * index)
            for index, port in enumerate(ports)
            if not port.shape_varies and _c.text(port.name) not in state
        ]

    def take_as_they_are(self, inputs: Any) -> bool:
        """Points at the inputs, if they need no conversion and have this executor's shapes."""
        if type(inputs) is ndarray and len(self._given) == 1:
            inputs = {self._given[0][0]: inputs}
        elif type(inputs) is not dict:  # others, such as an .npz file, may not keep their values
            return False
        try:
            for name, dtype, shape, slot in self._given:
                value = inputs[name]
                if type(value) is not ndarray or value.dtype is not dtype or value.shape != shape:
                    return False
                self._sources[slot] = start = addressof(first_byte(value))
                if start & 7:
                    return False
        except (KeyError, TypeError, ValueError):  # missing, read-only or strided
            return False
        return len(inputs) == len(self._given)

    def take(self, tensors: Mapping[str, Array]) -> None:
        for name, _, _, slot in self._given:
            self._sources[slot] = tensors[name].ctypes.data

    def _run(self) -> None:
        if status := _c.lib.graft_run(*self._run_arguments):
            raise_for(status, self._error.message)

    def _run_interruptibly(self) -> None:
        cancelled = []

        def cancel() -> None:
            cancelled.append(True)
            _c.lib.graft_cancel(self.handle)

        try:
            interruptibly(self._run, cancel)
        finally:
            if cancelled:  # one that came too late would end the next run
                _c.lib.graft_cancel(self.handle)
                _c.lib.graft_run(*self._run_arguments)

    def run(self) -> dict[str, Array]:
        """The caller keeps the inputs alive."""
        results = {}
        for name, dtype, shape, slot in self._made:
            results[name] = value = empty(shape, dtype)
            if value.size:
                self._targets[slot] = addressof(first_byte(value))
        start = perf_counter()
        if self._is_long:
            self._run_interruptibly()
        else:
            self._run()
        self._is_long = perf_counter() - start > LONG_SECONDS
        if not self._varying:
            return results
        # The time of such a graph depends on its data.
        self._is_long = perf_counter() - start > LONG_SECONDS / 50
        results.update((_c.text(port.name), copy_of(port)) for port in self._varying)
        names = (_c.text(port.name) for port in self.outputs)
        return {name: results[name] for name in names if name in results}
