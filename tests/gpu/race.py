"""Times the workloads in f16 on a GPU, on Graft and on PyTorch, and judges the speed targets.

Both are timed alike: one run between two events on an idle stream, with inputs and outputs on the
device. PyTorch has cuDNN's benchmark mode, f16 inputs, and the better of two memory formats. Graft
takes and gives f32, and so pays for its conversions.
"""

import argparse
import copy
import json
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from workloads import WORKLOADS, Workload, build, export

SECONDS_PER_TIMING = 0.2
WARM_UP_RUNS = 3
PROBE_LIMIT_SECONDS = 40
MODCONV_TARGET = 2.0
LAYER_TARGET = 1.5
EXIT_SKIPPED = 77

# Where cuDNN is weak.
LAYERS: dict[str, Callable[[], Workload]] = {
    "depthwise": lambda: (nn.Conv2d(144, 144, 3, 1, 1, groups=144), {"x": (8, 144, 56, 56)}),
    "depthwise_transposed": lambda: (
        nn.ConvTranspose2d(128, 128, 4, 2, 1, groups=128),
        {"x": (4, 128, 64, 64)},
    ),
    "depthwise_transposed_1d": lambda: (
        nn.ConvTranspose1d(256, 256, 12, 2, 5, groups=256),
        {"x": (1, 256, 8192)},
    ),
    "grouped_transposed": lambda: (
        nn.ConvTranspose2d(512, 256, 3, 2, 1, 1, groups=8),
        {"x": (1, 512, 64, 64)},
    ),
}
QUICK: dict[str, Callable[[], Workload]] = {
    "token": lambda: (nn.Conv2d(8, 8, 3), {"x": (1, 8, 6, 6)}),
}


def median_ms(run: Callable[[], object]) -> float:
    cuda: Any = torch.cuda
    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    times: list[float] = []
    stop = time.monotonic() + SECONDS_PER_TIMING
    while not times or time.monotonic() < stop:
        cuda.synchronize()
        start.record()
        run()
        end.record()
        cuda.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times)


def time_format(model: nn.Module, inputs: list[Tensor], channels_last: bool) -> tuple[float, float]:
    """The milliseconds of an eager run, and of a CUDA graph's."""

    def place(tensor: Tensor) -> Tensor:
        formats = {4: torch.channels_last, 5: torch.channels_last_3d} if channels_last else {}
        return tensor.contiguous(memory_format=formats.get(tensor.dim(), torch.contiguous_format))

    cuda: Any = torch.cuda
    model = copy.deepcopy(model).half().cuda()
    for parameter in model.parameters():
        parameter.data = place(parameter.data)
    inputs = [place(tensor.half().cuda()) for tensor in inputs]
    for _ in range(WARM_UP_RUNS):
        model(*inputs)
    eager = median_ms(lambda: model(*inputs))
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        model(*inputs)
    return eager, median_ms(graph.replay)


@torch.no_grad()
def time_pytorch(make: Callable[[], Workload]) -> tuple[float, float]:
    model, inputs = build(make)
    times = [time_format(model, list(inputs.values()), False)]
    try:
        times.append(time_format(model, list(inputs.values()), True))
    except RuntimeError as error:  # a model that takes views cannot have its channels last
        if "view size" not in str(error):
            raise
    return min(eager for eager, _ in times), min(graphed for _, graphed in times)


def time_graft(probe: str, model: Path, lists: list[str]) -> tuple[dict[str, float], bool]:
    """The milliseconds for each list of backends, and whether all ran rightly and on the GPU."""
    command = [probe, "time", str(model), "1", "f16", str(SECONDS_PER_TIMING), *lists]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=PROBE_LIMIT_SECONDS)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    for result in results:
        if not result["passed"]:
            print(f"  FAILED: {result}")
    return {result["backends"]: result["median_ms"] for result in results}, done.returncode == 0


def race(name: str, make: Callable[[], Workload], folder: Path, probe: str) -> bool:
    lists = ["default", "cuda_native", *(["cudnn"] if name in LAYERS else [])]
    graft, right = time_graft(probe, folder / name / "model.onnx", lists)
    eager, graphed = time_pytorch(make)
    target = {"modconv": MODCONV_TARGET, "token": 0.0}.get(name, 1.0)
    rival = graphed
    if name in LAYERS:  # PyTorch may not use cuDNN for these, so the faster of the two counts
        target, rival = LAYER_TARGET, min(graphed, graft["cudnn"])
    speedup = rival / graft["default"]
    verdict = "WRONG" if not right else "met" if speedup >= target else "MISSED"
    times = [graft["default"], graft["cuda_native"], graft.get("cudnn"), eager, graphed]
    cells = "".join(f"{ms:12.3f}" if ms else f"{'-':>12}" for ms in times)
    print(f"{name:24}{cells}{speedup:11.2f}x{target:11.1f}x  {verdict}", flush=True)
    return verdict == "met"


def print_header() -> None:
    cudnn: Any = torch.backends.cudnn
    print(f"PyTorch {torch.__version__}, cuDNN {cudnn.version()}, {torch.cuda.get_device_name()}")
    titles = ["Graft", "cuda_native", "cudnn", "eager", "CUDA graph", "speed-up", "target"]
    print(f"{'milliseconds':24}" + "".join(f"{title:>12}" for title in titles), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["export", "run"])
    parser.add_argument("folder", type=Path, help="where the exported models go")
    parser.add_argument("--probe", default="gpu_probe")
    parser.add_argument("--quick", action="store_true", help="one tiny layer")
    given = parser.parse_args()
    if given.action == "run":
        if not torch.cuda.is_available():
            print("PyTorch finds no GPU")
            return EXIT_SKIPPED
        torch.backends.cudnn.benchmark = True
        print_header()
    passed = True
    for name, make in (QUICK if given.quick else LAYERS | WORKLOADS).items():
        try:
            if given.action == "export":
                export(*build(make), given.folder / name)
            else:
                passed &= race(name, make, given.folder, given.probe)
        except Exception:  # one broken workload must not cost the others their turn
            print(f"{name} FAILED:\n{traceback.format_exc()}", flush=True)
            passed = False
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
