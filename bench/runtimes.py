"""How each of the other runtimes loads and runs a model, with the settings worth trying."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from case import Arrays


@dataclass
class Model:
    folder: Path
    inputs: Arrays
    outputs: list[str]
    threads: int


@dataclass
class Runner:
    run: Callable[[], Any]  # all that is timed
    results: Callable[[Any], Iterable[Any]] = list  # the outputs in order, given what `run` gave
    refill: Callable[[], Any] = lambda: None  # before each run, for one that overwrites its inputs
    # The same call on a model that does nothing. Its time is Python's, and is taken off.
    idle: Callable[[], "Runner"] = lambda: Runner(lambda: None)

    def whole(self) -> Any:
        self.refill()
        return self.run()


Load = Callable[[Model], Runner]


def with_either_thread_count(load: Load) -> dict[str, Load]:
    """For runtimes that wake their threads however small the model is."""
    return {"all threads": load, "one thread": lambda model: load(replace(model, threads=1))}


def idle_onnx(model: Model) -> tuple[bytes, Arrays]:
    """A model with as many ports, each of one number, and its inputs."""
    from onnx import TensorProto, helper

    def ports(names: Iterable[str]) -> list[Any]:
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in names]

    inputs = list(model.inputs)
    nodes = [
        helper.make_node("Identity", [inputs[i % len(inputs)]], [name])
        for i, name in enumerate(model.outputs)
    ]
    graph = helper.make_graph(nodes, "idle", ports(inputs), ports(model.outputs))
    made = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return made.SerializeToString(), {name: np.zeros(1, np.float32) for name in inputs}


def onnxruntime() -> dict[str, Load]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    def call(source: Path | bytes, inputs: Arrays, threads: int) -> Callable[[], Any]:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        session = ort.InferenceSession(source, options, ["CPUExecutionProvider"])
        return partial(session.run, None, inputs)

    def load(model: Model) -> Runner:
        run = call(model.folder / "model.onnx", model.inputs, model.threads)
        return Runner(run, idle=lambda: Runner(call(*idle_onnx(model), 1)))

    return {"all optimisations": load}


def pytorch() -> dict[str, Load]:
    import torch
    from torch.jit import _freeze, _trace  # recent versions no longer export these

    freezer: Any = _freeze
    tracer: Any = _trace
    torch.set_grad_enabled(False)
    torch.set_flush_denormal(True)
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}

    class Idle(torch.nn.Module):
        def forward(self, *values: Any) -> Any:
            return values

    def load(model: Model, channels_last: bool, frozen: bool, optimised: bool = False) -> Runner:
        torch.set_num_threads(model.threads)
        values = [torch.from_numpy(value) for value in model.inputs.values()]
        module = torch.load(model.folder / "model.torch", weights_only=False)
        for tensor in [*module.parameters(), *values] if channels_last else []:
            if tensor.dim() in formats:
                tensor.data = tensor.data.contiguous(memory_format=formats[tensor.dim()])

        def call(of: Any) -> Callable[[], Any]:
            if frozen:
                of = freezer.freeze(tracer.trace(of, values, check_trace=False))
            return partial(freezer.optimize_for_inference(of) if optimised else of, *values)

        return Runner(
            call(module),
            lambda given: given if isinstance(given, tuple) else [given],
            idle=lambda: Runner(call(Idle().eval())),
        )

    return {
        "eager": partial(load, channels_last=False, frozen=False),
        "eager, channels last": partial(load, channels_last=True, frozen=False),
        "frozen": partial(load, channels_last=False, frozen=True),
        "frozen, channels last": partial(load, channels_last=True, frozen=True),
        "frozen, oneDNN layout": partial(load, channels_last=False, frozen=True, optimised=True),
    }


def openvino() -> dict[str, Load]:
    # The converter is not needed, and importing it sends usage statistics.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino as ov

    def call(source: Path | bytes, inputs: Arrays, threads: int) -> Callable[[], Any]:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
        }
        core = ov.Core()
        graph = core.read_model(source)
        graph.reshape({name: list(value.shape) for name, value in inputs.items()})
        request = core.compile_model(graph, "CPU", settings).create_infer_request()
        return partial(request.infer, inputs, share_inputs=True, share_outputs=True)

    def load(model: Model) -> Runner:
        return Runner(
            call(model.folder / "model.onnx", model.inputs, model.threads),
            lambda given: [given[name] for name in model.outputs],
            idle=lambda: Runner(call(*idle_onnx(model), model.threads)),
        )

    return with_either_thread_count(load)


def ncnn(vulkan: bool = False) -> dict[str, Load]:
    import ncnn as library

    def load(model: Model) -> Runner:
        net = library.Net()
        net.opt.num_threads = model.threads
        net.opt.use_vulkan_compute, net.opt.use_bf16_storage = vulkan, False
        net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = False
        files = [str(model.folder / f"model.ncnn.{suffix}") for suffix in ("param", "bin")]
        if net.load_param(files[0]) or net.load_model(files[1]):
            raise RuntimeError("ncnn cannot load the model")
        # ncnn has no batch axis, so samples take turns.
        batch = len(next(iter(model.inputs.values())))
        samples = [
            [value[i] if len(value) == batch else value for value in model.inputs.values()]
            for i in range(batch)
        ]

        def run_one(values: list[Any], wanted: list[str]) -> list[Any]:
            with net.create_extractor() as extractor:
                for index, value in enumerate(values):
                    extractor.input(f"in{index}", library.Mat(value))
                return [np.array(extractor.extract(name)[1]) for name in wanted]

        outputs = [f"out{index}" for index in range(len(model.outputs))]
        tiny = [np.zeros(1, np.float32)] * len(model.inputs)
        return Runner(
            lambda: [run_one(sample, outputs) for sample in samples],
            lambda given: zip(*given, strict=True),
            idle=lambda: Runner(lambda: [run_one(tiny, ["in0"] * len(outputs)) for _ in samples]),
        )

    return {"vulkan": load} if vulkan else with_either_thread_count(load)


def xnnpack() -> dict[str, Load]:
    from ai_edge_litert.interpreter import Interpreter

    def load(model: Model) -> Runner:
        interpreter = Interpreter(
            str(model.folder / "model.tflite"),
            num_threads=model.threads,
            experimental_default_delegate_latest_features=True,
        )
        interpreter.allocate_tensors()
        ports = interpreter.get_signature_runner()
        inputs, outputs = (
            [port["index"] for _, port in sorted(details.items())]
            for details in (ports.get_input_details(), ports.get_output_details())
        )
        del ports  # the interpreter will not run while this refers to it
        values = [np.moveaxis(v, 1, -1).copy() if v.ndim == 4 else v for v in model.inputs.values()]

        def results(_: None) -> list[Any]:
            given = map(interpreter.get_tensor, outputs)
            return [np.moveaxis(v, -1, 1) if v.ndim == 4 else v for v in given]

        return Runner(
            interpreter.invoke, results, lambda: list(map(interpreter.set_tensor, inputs, values))
        )

    return with_either_thread_count(load)


def mnn() -> dict[str, Load]:
    import MNN

    def load(model: Model) -> Runner:
        interpreter = MNN.Interpreter(str(model.folder / "model.mnn"))
        settings = {"backend": "CPU", "numThread": model.threads, "precision": "high"}
        session = interpreter.createSession(settings)
        ports = [interpreter.getSessionInput(session, name) for name in model.inputs]
        for port, value in zip(ports, model.inputs.values(), strict=True):
            interpreter.resizeTensor(port, value.shape)
        interpreter.resizeSession(session)

        def on_host(value: np.ndarray[Any, Any]) -> Any:
            integers = value.dtype.kind == "i"
            kind = MNN.Halide_Type_Int if integers else MNN.Halide_Type_Float
            value = value.astype(np.int32 if integers else np.float32)
            return MNN.Tensor(value.shape, kind, value, MNN.Tensor_DimensionType_Caffe)

        def result(name: str) -> Any:
            port = interpreter.getSessionOutput(session, name)
            host = on_host(np.zeros(port.getShape(), port.getNumpyData().dtype))
            port.copyToHostTensor(host)
            return host.getNumpyData().copy()

        values = [on_host(value) for value in model.inputs.values()]
        return Runner(
            partial(interpreter.runSession, session),
            lambda _: map(result, model.outputs),
            lambda: [port.copyFrom(value) for port, value in zip(ports, values, strict=True)],
        )

    return with_either_thread_count(load)


RUNTIMES: dict[str, Callable[[], dict[str, Load]]] = {
    "onnxruntime": onnxruntime,
    "pytorch": pytorch,
    "openvino": openvino,
    "ncnn": ncnn,
    "xnnpack": xnnpack,
    "mnn": mnn,
    "ncnn_vulkan": partial(ncnn, vulkan=True),
}
