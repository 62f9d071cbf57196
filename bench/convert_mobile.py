# mypy: allow-subclassing-any, allow-untyped-calls, no-warn-return-any
"""Adds the files that XNNPACK and MNN load to folders that convert.py has written.

    convert_mobile.py FOLDER...

It runs in an environment of its own, since litert-torch pins its PyTorch. A model that cannot be
converted gets no file.
"""

import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import litert_torch
import torch
import torch.nn.functional as F
from case import Facts, load_arrays
from torch import Tensor, nn


class Rewritten(nn.Module):
    """A layer, spelled with others that XNNPACK has."""

    def __init__(self, layer: nn.Module, spelling: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        self.layer, self.spelling = layer, spelling

    def forward(self, x: Tensor) -> Tensor:
        return self.spelling(self.layer, x)


def transposed_with_crop(layer: nn.ConvTranspose2d, x: Tensor) -> Tensor:
    y = F.conv_transpose2d(x, layer.weight, layer.bias, layer.stride)
    (top, left), (more_rows, more_columns) = map(int, layer.padding), layer.output_padding
    return y[:, :, top : y.shape[2] - top + more_rows, left : y.shape[3] - left + more_columns]


def pool_after_zeros(layer: nn.MaxPool2d, x: Tensor) -> Tensor:
    """The same where a ReLU comes before, which the check of the results confirms."""
    return F.max_pool2d(F.pad(x, [layer.padding] * 4), layer.kernel_size, layer.stride)


def conv_as_2d(layer: nn.Conv1d, x: Tensor) -> Tensor:
    window = (1, *layer.stride), (0, *layer.padding), (1, *layer.dilation)
    return F.conv2d(x[:, :, None], layer.weight[:, :, None], layer.bias, *window)[:, :, 0]


def transposed_as_2d(layer: nn.ConvTranspose1d, x: Tensor) -> Tensor:
    window = (1, *layer.stride), (0, *layer.padding)
    return F.conv_transpose2d(x[:, :, None], layer.weight[:, :, None], layer.bias, *window)[:, :, 0]


def norm_spelled_out(layer: nn.InstanceNorm2d, x: Tensor) -> Tensor:
    x = x - x.mean((2, 3), keepdim=True)
    scale = torch.rsqrt((x * x).mean((2, 3), keepdim=True) + layer.eps)
    return x * (scale * layer.weight[:, None, None]) + layer.bias[:, None, None]


def spelling_for(layer: nn.Module) -> Callable[[Any, Tensor], Tensor] | None:
    if isinstance(layer, nn.ConvTranspose2d) and any(layer.output_padding):
        return transposed_with_crop
    if isinstance(layer, nn.MaxPool2d) and layer.padding:
        return pool_after_zeros
    others: dict[type, Callable[[Any, Tensor], Tensor]] = {
        nn.Conv1d: conv_as_2d,
        nn.ConvTranspose1d: transposed_as_2d,
        nn.InstanceNorm2d: norm_spelled_out,
    }
    return others.get(type(layer))


def write_xnnpack(folder: Path) -> None:
    model = torch.load(folder / "model.torch", weights_only=False)
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if spelling := spelling_for(layer):
                setattr(parent, name, Rewritten(layer, spelling))
    facts = Facts.read(folder)
    inputs = [torch.from_numpy(v) for v in load_arrays(folder, "in", facts.inputs).values()]
    outputs = load_arrays(folder, "out", facts.outputs).values()
    # Images go in and out with their channels last, as XNNPACK keeps them.
    images_in = [i for i, value in enumerate(inputs) if value.ndim == 4]
    images_out = [i for i, value in enumerate(outputs) if value.ndim == 4]
    model = litert_torch.to_channel_last_io(model, images_in, images_out).eval()
    samples = tuple(v.movedim(1, -1).contiguous() if v.ndim == 4 else v for v in inputs)
    litert_torch.convert(model, samples).export(str(folder / "model.tflite"))


def write_mnn(folder: Path) -> None:
    # The package MNN.tools would install a logger and report usage, so this calls what it wraps,
    # in a process that may crash.
    script = "import sys, _tools; _tools.mnnconvert(sys.argv)"
    files = ["--modelFile", "model.onnx", "--MNNModel", "model.mnn"]
    command = [sys.executable, "-c", script, "-f", "ONNX", "--bizCode", "graft", *files]
    subprocess.run(command, cwd=folder, capture_output=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    for each in map(Path, sys.argv[1:]):
        write_mnn(each)
        failure = ""
        try:
            write_xnnpack(each)
        except Exception as error:
            failure = f"XNNPACK: {error}"
        (each / "mobile.log").write_text(failure)  # it also marks the folder as tried
