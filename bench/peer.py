"""Runs one model on one other runtime, in f32, and obeys the commands that driver.c describes.

peer.py RUNTIME THREADS FOLDER OUTPUT
"""

import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, np.ndarray[Any, Any]]
Run = Callable[[], Any]
Load = Callable[[], Run]

TRIAL_SECONDS = 0.2


def time_runs(run: Run, seconds: float) -> list[float]:
    """Milliseconds of each run, after one that wakes the threads and fills the caches."""
    run()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def onnxruntime(folder: Path, inputs: Inputs, threads: int) -> dict[str, Load]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    def load() -> Run:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        session = ort.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
        return lambda: session.run(None, inputs)[0]

    return {"all optimisations": load}


def pytorch(folder: Path, inputs: Inputs, threads: int) -> dict[str, Load]:
    import torch
    from torch.jit import _freeze, _trace  # recent versions no longer export these

    freezer: Any = _freeze
    tracer: Any = _trace
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.set_flush_denormal(True)
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}

    def loader(channels_last: bool, frozen: bool, optimised: bool = False) -> Load:
        def load() -> Run:
            model = torch.load(folder / "model.torch", weights_only=False)
            values = [torch.from_numpy(value) for value in inputs.values()]
            for tensor in [*model.parameters(), *values] if channels_last else []:
                if tensor.dim() in formats:
                    tensor.data = tensor.data.contiguous(memory_format=formats[tensor.dim()])
            if frozen:
                model = freezer.freeze(tracer.trace(model, values, check_trace=False))
            if optimised:
                model = freezer.optimize_for_inference(model)
            return lambda: model(*values)

        return load

    return {
        "eager": loader(channels_last=False, frozen=False),
        "eager, channels last": loader(channels_last=True, frozen=False),
        "frozen": loader(channels_last=False, frozen=True),
        "frozen, channels last": loader(channels_last=True, frozen=True),
        "frozen, oneDNN layout": loader(channels_last=False, frozen=True, optimised=True),
    }


def openvino(folder: Path, inputs: Inputs, threads: int) -> dict[str, Load]:
    # The converter is not needed, and importing it sends usage statistics.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino as ov

    def load() -> Run:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
        }
        model = ov.Core().compile_model(folder / "model.onnx", "CPU", settings)
        request = model.create_infer_request()
        return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return {"latency": load}


def ncnn(folder: Path, inputs: Inputs, threads: int) -> dict[str, Load]:
    import ncnn as library

    def load() -> Run:
        net = library.Net()
        net.opt.num_threads = threads
        net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
        net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = False
        files = [str(folder / f"model.ncnn.{suffix}") for suffix in ("param", "bin")]
        if net.load_param(files[0]) or net.load_model(files[1]):
            raise RuntimeError("ncnn cannot load the model")

        def run_one(values: list[Any]) -> Any:
            with net.create_extractor() as extractor:
                for index, value in enumerate(values):
                    extractor.input(f"in{index}", library.Mat(value))
                return np.array(extractor.extract("out0")[1])

        # ncnn has no batch axis, so samples take turns.
        return lambda: [run_one(list(sample)) for sample in zip(*inputs.values(), strict=True)]

    return {"f32": load}


def fastest(loaders: dict[str, Load], record: Path) -> str:
    """The best of a runtime's settings, found by a trial whose outcome is kept in `record`."""
    if len(loaders) == 1:
        return next(iter(loaders))
    if not record.exists():
        medians = {}
        for name, load in loaders.items():
            try:
                run = load()
                run(), run()  # TorchScript optimises during its first calls
                medians[name] = float(np.median(time_runs(run, TRIAL_SECONDS)))
            except RuntimeError as error:
                print(f"{name}: {error}", file=sys.stderr)
        record.write_text(min(medians, key=medians.__getitem__))
    return record.read_text()


def serve(runtime: str, threads: int, folder: Path, output: Path) -> None:
    names = json.loads((folder / "facts.json").read_text())["inputs"]
    inputs = {name: np.load(folder / f"in.{name}.npy") for name in names}
    runtimes = {peer.__name__: peer for peer in (onnxruntime, pytorch, openvino, ncnn)}
    loaders = runtimes[runtime](folder, inputs, threads)
    print("ready", flush=True)
    for line in sys.stdin:
        command, *arguments = line.split()
        if command == "settings":
            settings = fastest(loaders, folder / f"{runtime}.{threads}.best")
            print(settings, flush=True)
        elif command == "load":
            start = time.perf_counter()
            run = loaders[settings]()
            loaded = time.perf_counter()
            run()
            print((loaded - start) * 1e3, (time.perf_counter() - loaded) * 1e3, flush=True)
        elif command == "check":
            run()
            np.ascontiguousarray(run(), np.float32).tofile(output)
            print("written", flush=True)
        elif command == "time":
            print(*time_runs(run, float(arguments[0])), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    serve(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]))
