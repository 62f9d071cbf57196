#!/usr/bin/env python3
"""Compares Graft with other runtimes on this machine; docs/performance.md gives the method."""

import argparse
import json
import platform
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import report
from case import Facts
from contest import HERE, Entrant, contest
from published import PUBLISHED

MODEL_SETS = {
    name: models.split()
    for name, models in {
        "main": "modconv stylegan2 fsrcnn style_transfer vocoder voxel_decoder unet alexnet vgg16"
        " mobilenet_v2 resnet18",
        "other": "efficientnet_b0 mobilenet_v3 mobilenet_v3_small mnasnet shufflenet_v2"
        " regnet_y_400mf squeezenet resnext50 upscale dcgan dilated_segmenter odd_unet"
        " odd_resnet18",
        "sequence": "amplifier streaming_tcn denoiser crowd animator text_encoder speech_encoder"
        " interpolator",
        "published": " ".join(name for name in PUBLISHED if not name.endswith("_int8")),
        "int8": "mobilenet_v2_int8 resnet18_int8 unet_int8 minilm_int8 smart_turn_int8",
        "tiny": "policy",
    }.items()
}
MODELS = [name for names in MODEL_SETS.values() for name in names]
ALSO_WITHOUT_REWRITES = ("modconv", "stylegan2")
AUDIO = ("amplifier", "streaming_tcn")
MOBILE = ("xnnpack", "mnn")
PACKAGES = {"pytorch": "torch", "xnnpack": "ai-edge-litert"}
# What a runtime loads, where that is not the ONNX file.
FILES = {
    "pytorch": "model.torch",
    "ncnn": "model.ncnn.param",
    "xnnpack": "model.tflite",
    "mnn": "model.mnn",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", help=f"sets ({', '.join(MODEL_SETS)}) or models ({', '.join(MODELS)})")
    add("--build", type=Path, default=HERE.parent / "build", help="Graft's build folder")
    add("--cache", type=Path, help="where converted models are kept (BUILD/bench/models)")
    add("--downloads", type=Path, default=Path(), help="has published models as NAME.onnx")
    add("--mobile-python", type=Path, default=sys.executable, help="has XNNPACK and MNN")
    add("--vulkan", action="store_true", help="compare Graft's Vulkan backend with ncnn's alone")
    add("--runtimes", default=",".join(report.RUNTIMES), help="which to run (%(default)s)")
    add("--threads", type=int, default=2, help="for every runtime (%(default)s)")
    add("--rounds", type=int, default=5, help="turns that each runtime gets (%(default)s)")
    add("--json", type=Path, help="also write every figure to this file")
    add("--resume", action="store_true", help="keep the models that the --json file has")
    add("--write-docs", action="store_true", help="refresh docs/performance.md and docs/speed.svg")
    arguments = parser.parse_args()
    arguments.runtimes = "graft,ncnn" if arguments.vulkan else arguments.runtimes
    asked = [name for word in arguments.models or MODELS for name in MODEL_SETS.get(word, [word])]
    arguments.models, arguments.runtimes = asked, arguments.runtimes.split(",")
    for name in (set(asked) - set(MODELS)) | (set(arguments.runtimes) - set(report.RUNTIMES)):
        parser.error(f"no model or runtime is called {name}")
    whole = set(asked) == set(MODELS) and set(arguments.runtimes) == set(report.RUNTIMES)
    if arguments.write_docs and not whole:
        parser.error("--write-docs needs every model and every runtime")
    return arguments


def convert(arguments: argparse.Namespace) -> dict[str, Path]:
    cache = (arguments.cache or arguments.build / "bench" / "models").resolve()
    folders = {name: cache / name for name in arguments.models}
    command: list[str | Path]
    for name, folder in folders.items():
        if not (folder / "facts.json").exists():
            print(f"converting {name}", file=sys.stderr)
            command = [sys.executable, HERE / "convert.py", folder, name, arguments.downloads]
            subprocess.run(command, check=True)
    untried = [folder for folder in folders.values() if not (folder / "mobile.log").exists()]
    if untried and set(MOBILE) & set(arguments.runtimes):
        command = [arguments.mobile_python, HERE / "convert_mobile.py", *untried]
        subprocess.run(command, stdout=sys.stderr, check=True)
    return folders


def python_for(runtime: str, arguments: argparse.Namespace) -> Path:
    return arguments.mobile_python if runtime in MOBILE else Path(sys.executable)


def version_of(runtime: str, arguments: argparse.Namespace) -> str:
    script = "import importlib.metadata, sys; print(importlib.metadata.version(sys.argv[1]))"
    command = [str(python_for(runtime, arguments)), "-c", script, PACKAGES.get(runtime, runtime)]
    return subprocess.check_output(command, text=True).strip()


def entrants(folder: Path, driver: Path, arguments: argparse.Namespace) -> list[Entrant]:
    name, threads, vulkan = folder.name, arguments.threads, arguments.vulkan
    chosen = [
        Entrant(peer, f"{peer}_vulkan" if vulkan else peer, threads, python_for(peer, arguments))
        for peer in arguments.runtimes
        if peer != "graft" and (folder / FILES.get(peer, "model.onnx")).exists()
    ]
    if vulkan:
        return [Entrant("graft", "graft", threads, driver, "vulkan"), *chosen]
    if "graft" in arguments.runtimes:
        chosen.insert(0, Entrant("graft", "graft", threads, driver))
        chosen.append(Entrant(report.ONE_THREAD, "graft", 1, driver, has_deadline=name in AUDIO))
        if name in ALSO_WITHOUT_REWRITES:
            chosen.append(Entrant(report.NO_REWRITES, "graft", threads, driver, rewrites=False))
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
    folders = convert(arguments)
    peers = [runtime for runtime in arguments.runtimes if runtime != "graft"]
    run: dict[str, Any] = {
        "processor": processor_name(),
        "threads": threads,
        "versions": {peer: version_of(peer, arguments) for peer in peers},
        "sets": MODEL_SETS,
        "models": json.loads(arguments.json.read_text())["models"] if arguments.resume else {},
    }
    failed = False
    for name, folder in folders.items():
        if name in run["models"]:
            continue
        model = asdict(Facts.read(folder))
        model["peak_gflops"] = fma_peak(build, threads)
        field = entrants(folder, driver, arguments)
        model["results"] = contest(field, folder, arguments.rounds)
        run["models"][name] = model
        if arguments.json:
            arguments.json.write_text(json.dumps(run, indent=1))
        print(report.progress_line(name, model), file=sys.stderr)
        failed |= any("failure" in model["results"][e.label] for e in field if e.runtime == "graft")
    print(report.tables(run))
    if arguments.write_docs:
        report.write_docs(run, HERE.parent / "docs")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
