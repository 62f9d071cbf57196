#!/usr/bin/env python3
"""Exports torchvision models with seeded weights, runs them with graft, and compares with PyTorch.

    compare_models.py GRAFT [MODEL...]

Each model is exported by both of PyTorch's exporters with a dynamic batch, and run at another batch
size. Needs torch, torchvision, onnx and onnxscript.
"""

import copy
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch import Tensor, nn

TOLERANCE = 1e-4
EXPORTED_BATCH = 2
RUN_BATCH = 3
IMAGE = (3, 64, 64)
SHAPES = {
    "inception_v3": (3, 96, 96),
    "vit_b_32": (3, 224, 224),
    "r2plus1d_18": (3, 4, 32, 32),
}
MODELS = [
    "squeezenet1_1",
    "shufflenet_v2_x0_5",
    "mobilenet_v3_small",
    "efficientnet_b0",
    "mnasnet0_5",
    "regnet_y_400mf",
    "resnext50_32x4d",
    "densenet121",
    "googlenet",
    "inception_v3",
    "convnext_tiny",
    "vit_b_32",
    "lraspp_mobilenet_v3_large",
    "deeplabv3_mobilenet_v3_large",
    "r2plus1d_18",
]


class OneOutput(nn.Module):
    """Segmentation models return a dictionary."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        y = self.model(x)
        result: Tensor = y["out"] if isinstance(y, dict) else y
        return result


def build(name: str, shape: tuple[int, ...]) -> nn.Module:
    """With no parameter left at zero, and batch statistics that keep the signal alive."""
    segments = name in torchvision.models.list_models(torchvision.models.segmentation)
    options = {"weights_backbone": None} if segments else {}
    model = OneOutput(torchvision.models.get_model(name, **options)).eval()
    for parameter in model.parameters():
        if not parameter.any():
            parameter.normal_(0, 0.05)
    for layer in model.modules():
        if isinstance(layer, (nn.BatchNorm2d, nn.BatchNorm3d)):
            layer.momentum = 1.0
            layer.train()
    model(torch.randn(8, *shape))
    return model.eval()


def export(model: nn.Module, example: Tensor, path: Path, dynamo: bool) -> None:
    torch.onnx.export(
        model,
        (example,),
        path,
        input_names=["x"],
        dynamo=dynamo,
        dynamic_shapes=({0: "batch"},) if dynamo else None,
        dynamic_axes=None if dynamo else {"x": {0: "batch"}},
        verbose=False,
    )


def compare(graft: str, name: str, folder: Path) -> bool:
    torch.manual_seed(0)
    shape = SHAPES.get(name, IMAGE)
    model = build(name, shape)
    x = torch.randn(RUN_BATCH, *shape)
    np.save(folder / "x.npy", x.numpy())
    expected = copy.deepcopy(model).double()(x.double()).numpy()
    errors = []
    for dynamo in (False, True):
        path = folder / f"{name}.{'dynamo' if dynamo else 'torchscript'}.onnx"
        export(model, x[:EXPORTED_BATCH].clone(), path, dynamo)
        command = [graft, "run", path, "--in", folder / "x.npy", "--out", folder / "y.npy"]
        error = np.inf
        if subprocess.run([str(word) for word in command], check=False).returncode == 0:
            difference = np.load(folder / "y.npy") - expected
            error = float(np.linalg.norm(difference) / np.linalg.norm(expected))
        print(f"{path.stem:45} {error:.1e}", flush=True)
        errors.append(error)
    return all(error <= TOLERANCE for error in errors)


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    # The fused attention that PyTorch uses without gradients cannot be exported.
    torch.backends.mha.set_fastpath_enabled(False)
    failures = 0
    for name in sys.argv[2:] or MODELS:
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            failures += not compare(sys.argv[1], name, Path(folder))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
