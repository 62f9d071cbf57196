"""Runs one model on one other runtime, and obeys the commands that driver.c describes.

peer.py RUNTIME THREADS FOLDER RESULTS
"""

import statistics
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from case import Facts, load_arrays, save_arrays
from runtimes import RUNTIMES, Load, Model, Runner

TRIAL_SECONDS = 0.2


def answer(*words: object) -> None:
    print("\n>", *words, flush=True)


def median_ms(runner: Runner, seconds: float) -> float:
    """Of the runs after one that wakes the threads and fills the caches."""
    run, refill, clock = runner.run, runner.refill, time.perf_counter
    runner.whole()
    times: list[float] = []
    end = clock() + seconds
    while not times or clock() < end:
        refill()
        start = clock()
        run()
        times.append(clock() - start)
    return statistics.median(times) * 1e3


def fastest(loaders: dict[str, Load], model: Model, record: Path) -> str:
    """The best of a runtime's settings, found by a trial whose outcome is kept in `record`."""
    if len(loaders) == 1:
        return next(iter(loaders))
    if not record.exists():
        medians = {}
        for name, load in loaders.items():
            try:
                runner = load(model)
                runner.whole(), runner.whole()  # TorchScript optimises during its first calls
                medians[name] = median_ms(runner, TRIAL_SECONDS)
            except RuntimeError as error:
                print(f"{name}: {error}", file=sys.stderr)
        if not medians:
            sys.exit(1)
        record.write_text(min(medians, key=medians.__getitem__))
    return record.read_text()


def serve(runtime: str, threads: int, folder: Path, results: Path) -> None:
    facts = Facts.read(folder)
    model = Model(folder, load_arrays(folder, "in", facts.inputs), facts.outputs, threads)
    loaders = RUNTIMES[runtime]()
    idle = None
    answer("ready")
    for line in sys.stdin:
        command, *arguments = line.split()
        if command == "settings":
            settings = fastest(loaders, model, folder / f"{runtime}.{threads}.best")
            answer(settings)
        elif command == "load":
            start = time.perf_counter()
            runner = loaders[settings](model)
            loaded = time.perf_counter()
            runner.whole()
            answer((loaded - start) * 1e3, (time.perf_counter() - loaded) * 1e3)
        elif command == "check":
            runner.whole()
            values = map(np.asarray, runner.results(runner.whole()))
            save_arrays(results, "out", dict(zip(facts.outputs, values, strict=True)))
            answer("written")
        elif command == "time":
            seconds = float(arguments[0])
            whole = median_ms(runner, seconds)
            # Python's call is below the noise of longer runs.
            idle = idle or (runner.idle() if whole < 1 else None)
            answer(whole - (median_ms(idle, seconds / 10) if idle else 0))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    serve(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]))
