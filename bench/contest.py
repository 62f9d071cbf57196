"""Times one model on several runtimes, each in a process of its own, in interleaved turns."""

import os
import signal
import statistics
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from case import Facts, load_arrays

HERE = Path(__file__).resolve().parent
PEER_TOLERANCE = 1e-3  # MNN needs it, and a looser bound can only help a peer
ANSWER = "> "
TURN_SECONDS = 0.1
TIMED_LOADS = 3
AUDIO_BLOCKS = 100_000
ALLOCATE_AS_THEY_RUN = ("pytorch", "ncnn")
REPEATED_LOADS = ("graft", "onnxruntime")


@dataclass(frozen=True)
class Entrant:
    label: str
    runtime: str
    threads: int
    program: Path  # Graft's driver, or the Python that has the runtime
    backends: str = "cpu_simd"  # without cpu_ref, a node that would fall back to it is an error
    rewrites: bool = True
    has_deadline: bool = False  # so its slowest runs are timed too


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

    def __init__(self, entrant: Entrant, folder: Path, scratch: Path) -> None:
        self.entrant, self.folder, self.facts = entrant, folder, Facts.read(folder)
        self.results = scratch / entrant.label
        self.results.mkdir(exist_ok=True)
        self.log = self.results / "log"
        command: list[object] = [entrant.program]
        if entrant.runtime == "graft":
            command += [entrant.backends, entrant.threads, int(entrant.rewrites)]
            command += [folder / self.facts.graph, folder, self.results]
            command += ["=".join(pair) for pair in self.facts.state.items()]
        else:
            command += [HERE / "peer.py", entrant.runtime, entrant.threads, folder, self.results]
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
        # Some runtimes print there too.
        line: str = next((each for each in self.process.stdout if each.startswith(ANSWER)), "")
        if not line.endswith("\n"):
            last_words = self.log.read_text(errors="replace").strip().splitlines()[-1:]
            raise Failure("".join(last_words) or f"exit status {self.process.wait()}")
        self.process.send_signal(signal.SIGSTOP)
        return line.removeprefix(ANSWER).strip()

    def ask(self, command: str) -> str:
        assert self.process.stdin
        self.process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):  # `answer` says why the process has ended
            os.write(self.process.stdin.fileno(), f"{command}\n".encode())
        return self.answer()

    def megabytes(self, field: str) -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6

    def peak_mb(self) -> float:
        return self.megabytes("VmHWM") - self.idle_mb

    def load(self) -> dict[str, Any]:
        settings = self.ask("settings")
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")  # forgets the peak so far
        self.idle_mb = self.megabytes("VmRSS")
        load_ms, run_ms = map(float, self.ask("load").split())
        return {"settings": settings, "load_ms": load_ms, "first_result_ms": load_ms + run_ms}

    def check(self) -> float:
        """The largest relative error of any output."""
        self.ask("check")
        names = [name for name in self.facts.outputs if name not in self.facts.unchecked]
        errors = []
        for name, expected in load_arrays(self.folder, "out", names).items():
            result = load_arrays(self.results, "out", [name])[name].astype(float).ravel()
            if result.size != expected.size:
                raise Failure(f"{result.size} values in place of {expected.size}")
            size = np.linalg.norm(expected.astype(float).ravel())
            errors.append(np.linalg.norm(result - expected.ravel()) / (size or 1))
        error, allowed = float(np.max(errors)), self.facts.bound
        if not error <= (
            allowed if self.entrant.runtime == "graft" else max(allowed, PEER_TOLERANCE)
        ):
            raise Failure(f"wrong result: relative error {error:.2g}")
        return error


def load_afresh(entrant: Entrant, folder: Path, scratch: Path) -> dict[str, Any]:
    with Worker(entrant, folder, scratch) as worker:
        worker.answer()
        return worker.load()


def contest(entrants: list[Entrant], folder: Path, rounds: int) -> dict[str, Any]:
    """Each entrant's figures by label, or {"failure": why} for one that has none."""
    results: dict[str, Any] = {}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = {e: stack.enter_context(Worker(e, folder, scratch)) for e in entrants}

        def for_each(step: Any) -> None:
            for entrant, worker in list(workers.items()):
                try:
                    step(results.setdefault(entrant.label, {}), worker)
                except Failure as failure:
                    results[entrant.label] = {"failure": str(failure)}
                    del workers[entrant]

        def take_turn(result: dict[str, Any], worker: Worker) -> None:
            result.setdefault("turns", []).append(float(worker.ask(f"time {TURN_SECONDS}")))

        for_each(lambda _, worker: worker.answer())
        for_each(lambda result, worker: result.update(worker.load(), error=worker.check()))
        # Before any turn, since a peer may then load a second model to time Python's call.
        for_each(lambda result, worker: result.update(peak_mb=worker.peak_mb()))
        for _ in range(rounds):
            for_each(take_turn)
        for entrant, worker in workers.items():
            result = results[entrant.label]
            result["ms"] = statistics.median(result.pop("turns"))
            if entrant.has_deadline:
                result["tail_ms"] = list(map(float, worker.ask(f"tail {AUDIO_BLOCKS}").split()))
            if entrant.label in REPEATED_LOADS:
                more = [load_afresh(entrant, folder, scratch) for _ in range(1, TIMED_LOADS)]
                for key in ("load_ms", "first_result_ms"):
                    result[key] = statistics.median(load[key] for load in [result, *more])
    return results
