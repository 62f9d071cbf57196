"""Writes one model in the form that each runtime loads.

convert.py FOLDER NAME DOWNLOADS

XNNPACK and MNN have converters of their own, in convert_mobile.py.
"""

import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from case import Facts
from other_models import OTHER_MODELS, UPSCALE_GRAPH, upscale
from published import PUBLISHED, write_published, write_quantised
from sequence_workloads import SEQUENCE_WORKLOADS, build_sequence
from torch import Tensor, nn
from torch.jit import _trace
from torch.utils.flop_counter import FlopCounterMode
from workloads import WORKLOADS, build, export


def write_ncnn(model: nn.Module, inputs: dict[str, Tensor], folder: Path) -> None:
    """Leaves no ncnn files where pnnx cannot convert the model."""
    pnnx = shutil.which("pnnx", path=Path(sys.executable).parent) or "pnnx"
    scratch = folder / "pnnx"
    scratch.mkdir(exist_ok=True)
    tracer: Any = _trace
    tracer.trace(model, tuple(inputs.values()), check_trace=False).save(scratch / "model.pt")
    shapes = ",".join(str(list(value.shape)).replace(" ", "") for value in inputs.values())
    command = [pnnx, "model.pt", f"inputshape={shapes}", "fp16=0"]
    if subprocess.run(command, cwd=scratch, capture_output=True).returncode == 0:
        for file in scratch.glob("model.ncnn.*"):
            file.replace(folder / file.name)
    shutil.rmtree(scratch)


def write_module(name: str, folder: Path) -> Facts:
    outputs = ["y"]
    if name in SEQUENCE_WORKLOADS:
        model, inputs, outputs = build_sequence(name)
    else:
        model, inputs = upscale() if name == "upscale" else build((WORKLOADS | OTHER_MODELS)[name])
    export(model, inputs, folder, outputs=outputs)
    torch.save(model, folder / "model.torch")
    write_ncnn(model, inputs, folder)
    with FlopCounterMode(display=False) as counter:
        model(*inputs.values())
    return Facts(
        list(inputs),
        outputs,
        weights_mb=sum(p.numel() * p.element_size() for p in model.parameters()) / 1e6,
        # The counter misses recurrent layers and attention.
        gflop=float("nan") if name in SEQUENCE_WORKLOADS else counter.get_total_flops() / 1e9,
        state={port: f"next_{port}" for port in inputs if f"next_{port}" in outputs},
        graph=str(UPSCALE_GRAPH) if name == "upscale" else "model.onnx",
    )


def convert(folder: Path, name: str, downloads: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if name in PUBLISHED:
        write_published(name, folder, downloads).write(folder)
    elif name.endswith("_int8"):
        original = folder.with_name(name.removesuffix("_int8"))
        if not (original / "facts.json").exists():
            convert(original, original.name, downloads)
        write_quantised(original, folder).write(folder)
    else:
        write_module(name, folder).write(folder)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    convert(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
