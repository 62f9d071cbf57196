"""Writes one model in the form that each runtime loads.

convert.py FOLDER NAME
"""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from other_models import OTHER_MODELS, UPSCALE_GRAPH, upscale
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


def convert(folder: Path, name: str) -> None:
    model, inputs = upscale() if name == "upscale" else build((WORKLOADS | OTHER_MODELS)[name])
    export(model, inputs, folder)
    torch.save(model, folder / "model.torch")
    write_ncnn(model, inputs, folder)
    with FlopCounterMode(display=False) as counter:
        model(*inputs.values())
    facts = {
        "graph": str(UPSCALE_GRAPH if name == "upscale" else folder / "model.onnx"),
        "inputs": list(inputs),
        "gflop": counter.get_total_flops() / 1e9,
        "weights_mb": sum(p.numel() * p.element_size() for p in model.parameters()) / 1e6,
    }
    (folder / "facts.json").write_text(json.dumps(facts))  # last: it marks the folder as whole


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    convert(Path(sys.argv[1]), sys.argv[2])
