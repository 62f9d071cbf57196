"""Times one model on several runtimes, each in a process of its own, in interleaved turns."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
TOLERANCE = 1e-4  # for a whole f32 model; see docs/accuracy.md
TURN_SECONDS = 0.1
TIMED_LOADS = 3
ALLOCATE_AS_THEY_RUN = ("pytorch", "ncnn")
REPEATED_LOADS = ("graft", "onnxruntime")


@dataclass(frozen=True)
class Entrant:
    label: str
    runtime: str
    threads: int
    rewrites: bool = True


class Failure(Exception):
    """A runtime cannot load the model, or gives a wrong result."""


def environment_for(entrant: Entrant, folder: Path) -> dict[str, str]:
    # The first pins BLAS to an older processor. With the second, importing PyTorch takes ages.
    harmful = ("OPENBLAS_", "PYTHONDONTWRITEBYTECODE")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(harmful)}
    environment["PYTHONPYCACHEPREFIX"] = str(folder.parent / "bytecode")
    environment["OMP_NUM_THREADS"] = str(entrant.threads)
    if entrant.runtime in ALLOCATE_AS_THEY_RUN:  # so that they take no page faults in each run
        environment |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}
    return environment


class Worker:
    """A process that speaks the protocol of driver.c. It is stopped between its turns, so that its
    spinning threads take nothing from the others."""

    def __init__(self, entrant: Entrant, driver: Path, folder: Path, scratch: Path) -> None:
        self.output = scratch / f"{entrant.label}.raw"
        self.log = scratch / f"{entrant.label}.log"
        facts = json.loads((folder / "facts.json").read_text())
        if entrant.runtime == "graft":
            command = [driver, entrant.threads, int(entrant.rewrites), facts["graph"], self.output]
            command += [folder / f"in.{name}.npy" for name in facts["inputs"]]
        else:
            command = [sys.executable, HERE / "peer.py", entrant.runtime, entrant.threads]
            command += [folder, self.output]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment_for(entrant, folder),
                text=True,
            )

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def answer(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            last_words = self.log.read_text().strip().splitlines()[-1:]
            raise Failure("".join(last_words) or f"exit status {self.process.wait()}")
        self.process.send_signal(signal.SIGSTOP)
        return line.strip()

    def ask(self, command: str) -> str:
        assert self.process.stdin
        self.process.send_signal(signal.SIGCONT)
        print(command, file=self.process.stdin, flush=True)
        return self.answer()

    def megabytes(self, field: str) -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6

    def load(self) -> dict[str, Any]:
        settings = self.ask("settings")
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")  # forgets the peak so far
        self.idle_mb = self.megabytes("VmRSS")
        load_ms, run_ms = map(float, self.ask("load").split())
        return {"settings": settings, "load_ms": load_ms, "first_result_ms": load_ms + run_ms}

    def check(self, expected: np.ndarray[Any, Any]) -> float:
        self.ask("check")
        result = np.fromfile(self.output, np.float32)
        if result.size != expected.size:
            raise Failure(f"{result.size} values in place of {expected.size}")
        error = float(np.sqrt(np.sum((result - expected.ravel()) ** 2) / np.sum(expected**2)))
        if not error <= TOLERANCE:
            raise Failure(f"wrong result: relative error {error:.2g}")
        return error


def load_afresh(entrant: Entrant, driver: Path, folder: Path, scratch: Path) -> dict[str, Any]:
    with Worker(entrant, driver, folder, scratch) as worker:
        worker.answer()
        return worker.load()


def contest(entrants: list[Entrant], driver: Path, folder: Path, rounds: int) -> dict[str, Any]:
    """Each entrant's figures by label, or {"failure": why} for one that has none."""
    expected = np.load(folder / "expected.npy")
    results: dict[str, Any] = {}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = {e: stack.enter_context(Worker(e, driver, folder, scratch)) for e in entrants}

        def for_each(step: Any) -> None:
            for entrant, worker in list(workers.items()):
                try:
                    step(results.setdefault(entrant.label, {}), worker)
                except Failure as failure:
                    results[entrant.label] = {"failure": str(failure)}
                    del workers[entrant]

        def take_turn(result: dict[str, Any], worker: Worker) -> None:
            times = worker.ask(f"time {TURN_SECONDS}").split()
            result.setdefault("turns", []).append(statistics.median(map(float, times)))

        for_each(lambda _, worker: worker.answer())
        for_each(lambda result, worker: result.update(worker.load(), error=worker.check(expected)))
        for _ in range(rounds):
            for_each(take_turn)
        for entrant, worker in workers.items():
            result = results[entrant.label]
            result["ms"] = statistics.median(result.pop("turns"))
            result["peak_mb"] = worker.megabytes("VmHWM") - worker.idle_mb
            if entrant.label in REPEATED_LOADS:
                more = [
                    load_afresh(entrant, driver, folder, scratch) for _ in range(1, TIMED_LOADS)
                ]
                for key in ("load_ms", "first_result_ms"):
                    result[key] = statistics.median(load[key] for load in [result, *more])
    return results
