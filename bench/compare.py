#!/usr/bin/env python3
"""Compares Graft with other runtimes on this machine; docs/performance.md gives the method."""

import argparse
import importlib.metadata
import json
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

import report
from contest import HERE, Entrant, contest

MODEL_SETS = {
    "main": [
        "modconv",
        "stylegan2",
        "fsrcnn",
        "style_transfer",
        "vocoder",
        "voxel_decoder",
        "unet",
        "alexnet",
        "vgg16",
        "mobilenet_v2",
        "resnet18",
    ],
    "other": [
        "upscale",
        "efficientnet_b0",
        "mobilenet_v3",
        "resnext50",
        "dcgan",
        "dilated_segmenter",
        "odd_unet",
        "odd_resnet18",
    ],
    "tiny": ["policy"],
}
MODELS = [name for names in MODEL_SETS.values() for name in names]
ALSO_WITHOUT_REWRITES = ("modconv", "stylegan2")
PACKAGES = {"pytorch": "torch"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", help=f"sets ({', '.join(MODEL_SETS)}) or models ({', '.join(MODELS)})")
    add("--build", type=Path, default=HERE.parent / "build", help="Graft's build folder")
    add("--cache", type=Path, help="where converted models are kept (BUILD/bench/models)")
    add("--runtimes", default=",".join(report.RUNTIMES), help="which to run (%(default)s)")
    add("--threads", type=int, default=2, help="for every runtime (%(default)s)")
    add("--rounds", type=int, default=5, help="turns that each runtime gets (%(default)s)")
    add("--json", type=Path, help="also write every figure to this file")
    add("--write-docs", action="store_true", help="refresh docs/performance.md and docs/speed.svg")
    arguments = parser.parse_args()
    asked = [name for word in arguments.models or MODELS for name in MODEL_SETS.get(word, [word])]
    arguments.models, arguments.runtimes = asked, arguments.runtimes.split(",")
    for name in (set(asked) - set(MODELS)) | (set(arguments.runtimes) - set(report.RUNTIMES)):
        parser.error(f"no model or runtime is called {name}")
    whole = set(asked) == set(MODELS) and set(arguments.runtimes) == set(report.RUNTIMES)
    if arguments.write_docs and not whole:
        parser.error("--write-docs needs every model and every runtime")
    return arguments


def converted(cache: Path, name: str) -> Path:
    folder = cache.resolve() / name
    if not (folder / "facts.json").exists():
        print(f"converting {name}", file=sys.stderr)
        subprocess.run([sys.executable, HERE / "convert.py", folder, name], check=True)
    return folder


def entrants(name: str, runtimes: list[str], threads: int) -> list[Entrant]:
    chosen = [Entrant(runtime, runtime, threads) for runtime in runtimes]
    if "graft" in runtimes and threads > 1:
        chosen.append(Entrant(report.ONE_THREAD, "graft", 1))
    if "graft" in runtimes and name in ALSO_WITHOUT_REWRITES:
        chosen.append(Entrant(report.NO_REWRITES, "graft", threads, rewrites=False))
    return chosen


def processor_name() -> str:
    lines = [line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines()]
    info = {key.strip(): value.strip() for key, _, value in lines}
    if "model name" not in info:
        return platform.machine()
    return f"{info['model name']} (family {info.get('cpu family')}, model {info.get('model')})"


def fma_peak(build: Path, threads: int) -> float:
    return float(subprocess.check_output([build / "bench" / "fma_peak", str(threads)]))


def main() -> int:
    arguments = parse_arguments()
    build, threads = arguments.build.resolve(), arguments.threads
    driver = build / "bench" / "driver"
    if "graft" in arguments.runtimes and not driver.exists():
        sys.exit(f"{driver} is missing: run make, or name the build folder with --build")
    cache = arguments.cache or build / "bench" / "models"
    folders = {name: converted(cache, name) for name in arguments.models}
    peers = [runtime for runtime in arguments.runtimes if runtime != "graft"]
    run: dict[str, Any] = {
        "processor": processor_name(),
        "threads": threads,
        "versions": {peer: importlib.metadata.version(PACKAGES.get(peer, peer)) for peer in peers},
        "sets": MODEL_SETS,
        "models": {},
    }
    failed = False
    for name, folder in folders.items():
        model = json.loads((folder / "facts.json").read_text())
        model["peak_gflops"] = fma_peak(build, threads)
        field = entrants(name, arguments.runtimes, threads)
        model["results"] = contest(field, driver, folder, arguments.rounds)
        run["models"][name] = model
        print(report.progress_line(name, model), file=sys.stderr)
        failed |= any("failure" in model["results"][e.label] for e in field if e.runtime == "graft")
    print(report.tables(run))
    if arguments.json:
        arguments.json.write_text(json.dumps(run, indent=1))
    if arguments.write_docs and not failed:
        report.write_docs(run, HERE.parent / "docs")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
