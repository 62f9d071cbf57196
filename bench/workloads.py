#!/usr/bin/env python3
# PyTorch types a module's result as Any, and where it is not installed all of it is Any.
# mypy: allow-subclassing-any, allow-untyped-decorators, allow-untyped-calls, no-warn-return-any
"""The benchmark workloads, as PyTorch modules with seeded random weights.

    workloads.py DIR [NAME...]

writes DIR/NAME/model.onnx, one in.INPUT.npy per input, and out.y.npy, which
PyTorch computes in float64. Needs torch, torchvision and onnx.
"""

import copy
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

Workload = tuple[nn.Module, dict[str, tuple[int, ...]]]


class ModConv(nn.Module):
    """One transposed convolution whose weights differ per sample: groups = batch."""

    def forward(self, x: Tensor, w: Tensor, s: Tensor) -> Tensor:
        batch, _, height, width = map(int, x.shape)
        per_sample = (w[None] * s.view(batch, 1, 1, 1, 1)).flatten(0, 1)
        y = F.conv_transpose2d(x.view(1, -1, height, width), per_sample, None, 2, 1, 1, batch)
        return y.view(batch, -1, 2 * height, 2 * width)


class StyledConv(nn.Module):
    """A StyleGAN2 layer: modulate, demodulate, convolve in groups, blur after upsampling."""

    blur: Tensor

    def __init__(self, cin: int, cout: int, up: bool) -> None:
        super().__init__()
        self.up = up
        self.affine = nn.Linear(512, cin)
        self.weight = nn.Parameter(torch.randn(cout, cin, 3, 3))
        self.bias = nn.Parameter(0.1 * torch.randn(1, cout, 1, 1))
        taps = torch.tensor([1.0, 3.0, 3.0, 1.0]) / 4
        self.register_buffer("blur", torch.outer(taps, taps).repeat(cout, 1, 1, 1))

    def forward(self, x: Tensor, latent: Tensor) -> Tensor:
        batch, cin, height, width = map(int, x.shape)
        w = self.weight[None] * (self.affine(latent) + 1).view(batch, 1, cin, 1, 1)
        w = w * torch.rsqrt((w * w).sum((2, 3, 4), keepdim=True) + 1e-8)
        x = x.reshape(1, -1, height, width)
        if self.up:
            x = F.conv_transpose2d(x, w.transpose(1, 2).flatten(0, 1), stride=2, groups=batch)
            x = x.view(batch, -1, 2 * height + 1, 2 * width + 1)
            x = F.conv2d(x, self.blur, padding=1, groups=self.blur.shape[0])
        else:
            x = F.conv2d(x, w.flatten(0, 1), padding=1, groups=batch).view(batch, -1, height, width)
        return F.leaky_relu(x + self.bias, 0.2) * 2**0.5


class Generator(nn.Module):
    """A StyleGAN2-style synthesis network that doubles a 4x4 constant once per width."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(1, widths[0], 4, 4))
        self.layers = nn.ModuleList()
        for cin, cout in zip(widths, widths[1:], strict=False):
            self.layers.extend([StyledConv(cin, cout, True), StyledConv(cout, cout, False)])
        self.rgb = nn.Conv2d(widths[-1], 3, 1)

    def forward(self, latent: Tensor) -> Tensor:
        x = self.start.expand(int(latent.shape[0]), -1, -1, -1)
        for layer in self.layers:
            x = layer(x, latent)
        return self.rgb(x)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class UNet(nn.Module):
    """Upsamples with kernel = stride and ends in one channel."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            self.block(a, b) for a, b in zip((3, *widths), widths, strict=False)
        )
        pairs = list(zip(widths[:0:-1], widths[-2::-1], strict=False))
        self.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in pairs)
        self.merge = nn.ModuleList(self.block(2 * b, b) for _, b in pairs)
        self.head = nn.Conv2d(widths[0], 1, 1)

    @staticmethod
    def block(cin: int, cout: int) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(cin, cout, 3, padding=1),
            nn.BatchNorm2d(cout),
            nn.ReLU(),
            nn.Conv2d(cout, cout, 3, padding=1),
            nn.BatchNorm2d(cout),
            nn.ReLU(),
        )

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            x = block(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=False):
            x = merge(torch.cat([up(x), skip], 1))
        return self.head(x)


def fsrcnn() -> nn.Module:
    layers: list[nn.Module] = []
    for cin, cout, k in [(1, 56, 5), (56, 12, 1), *[(12, 12, 3)] * 4, (12, 56, 1)]:
        layers += [nn.Conv2d(cin, cout, k, padding=k // 2), nn.PReLU(cout)]
    return nn.Sequential(*layers, nn.ConvTranspose2d(56, 1, 9, 2, 4, 1))


def style_transfer() -> nn.Module:
    def conv(cin: int, cout: int, k: int, stride: int = 1) -> list[nn.Module]:
        return [
            nn.Conv2d(cin, cout, k, stride, k // 2, padding_mode="reflect"),
            nn.InstanceNorm2d(cout, affine=True),
        ]

    def up(cin: int, cout: int) -> list[nn.Module]:
        return [
            nn.ConvTranspose2d(cin, cout, 3, 2, 1, 1),
            nn.InstanceNorm2d(cout, affine=True),
            nn.ReLU(),
        ]

    return nn.Sequential(
        *conv(3, 32, 9),
        nn.ReLU(),
        *conv(32, 64, 3, 2),
        nn.ReLU(),
        *conv(64, 128, 3, 2),
        nn.ReLU(),
        *[Residual(*conv(128, 128, 3), nn.ReLU(), *conv(128, 128, 3)) for _ in range(5)],
        *up(128, 64),
        *up(64, 32),
        nn.Conv2d(32, 3, 9, padding=4, padding_mode="reflect"),
    )


def vocoder() -> nn.Module:
    layers: list[nn.Module] = [nn.Conv1d(80, 256, 7, padding=3)]
    for cin, stride in [(256, 8), (128, 8), (64, 4)]:
        c = cin // 2
        layers += [nn.LeakyReLU(0.1), nn.ConvTranspose1d(cin, c, 2 * stride, stride, stride // 2)]
        layers += [
            Residual(nn.LeakyReLU(0.1), nn.Conv1d(c, c, k, padding=d * (k // 2), dilation=d))
            for k, d in [(3, 1), (5, 3), (7, 9)]
        ]
    return nn.Sequential(*layers, nn.LeakyReLU(0.1), nn.Conv1d(32, 1, 7, padding=3), nn.Tanh())


def voxel_decoder() -> nn.Module:
    return nn.Sequential(
        nn.ConvTranspose3d(64, 64, 4, 2, 1),
        nn.ReLU(),
        nn.Conv3d(64, 64, 3, padding=2, dilation=2, groups=4),
        nn.ReLU(),
        nn.ConvTranspose3d(64, 32, 3, 2, 3, 1, groups=2, dilation=3),
        nn.ReLU(),
        nn.Conv3d(32, 1, 3, padding=1),
    )


def policy() -> nn.Module:
    return nn.Sequential(
        nn.Linear(64, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, 8)
    )


PHOTO: dict[str, tuple[int, ...]] = {"x": (1, 3, 224, 224)}
WORKLOADS: dict[str, Callable[[], Workload]] = {
    "modconv": lambda: (ModConv(), {"x": (4, 512, 8, 16), "w": (512, 256, 3, 3), "s": (4,)}),
    "stylegan2": lambda: (Generator((512, 512, 512, 256, 128, 64)), {"latent": (2, 512)}),
    "fsrcnn": lambda: (fsrcnn(), {"x": (1, 1, 360, 640)}),
    "unet": lambda: (UNet((32, 64, 128, 256)), {"x": (1, 3, 256, 256)}),
    "style_transfer": lambda: (style_transfer(), {"x": (1, 3, 256, 256)}),
    "vocoder": lambda: (vocoder(), {"x": (1, 80, 86)}),
    "voxel_decoder": lambda: (voxel_decoder(), {"x": (1, 64, 8, 8, 8)}),
    "alexnet": lambda: (torchvision.models.alexnet(), PHOTO),
    "vgg16": lambda: (torchvision.models.vgg16(), PHOTO),
    "mobilenet_v2": lambda: (torchvision.models.mobilenet_v2(), PHOTO),
    "resnet18": lambda: (torchvision.models.resnet18(), PHOTO),
    "policy": lambda: (policy(), {"x": (1, 64)}),
}


@torch.no_grad()
def build(make: Callable[[], Workload]) -> tuple[nn.Module, dict[str, Tensor]]:
    """Seeded weights and inputs, scaled so that the output depends on the input in every layer."""
    torch.manual_seed(0)
    model, shapes = make()
    inputs = {name: torch.randn(shape) for name, shape in shapes.items()}
    model.eval().requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.uniform_(0.8, 1.2)
            layer.bias.normal_(0, 0.1)
            assert layer.running_mean is not None and layer.running_var is not None
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.8, 1.2)

    def to_unit_scale(layer: nn.Module, _: object, y: Tensor) -> Tensor:
        scale = y.pow(2).mean().rsqrt()
        for parameter in layer.parameters():
            parameter.mul_(scale)
        return y * scale

    weighted = [m for m in model.modules() if isinstance(m, (nn.modules.conv._ConvNd, nn.Linear))]
    hooks = [m.register_forward_hook(to_unit_scale) for m in weighted]
    model(*inputs.values())
    for hook in hooks:
        hook.remove()
    return model, inputs


@torch.no_grad()
def export(
    model: nn.Module,
    inputs: dict[str, Tensor],
    folder: Path,
    dynamo: bool = False,
    outputs: Sequence[str] = ("y",),
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            tuple(inputs.values()),
            str(folder / "model.onnx"),
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=18,
            dynamo=dynamo,
            verbose=False,
        )
    for name, value in inputs.items():
        np.save(folder / f"in.{name}.npy", value.numpy())
    expected = copy.deepcopy(model).double()(*(value.double() for value in inputs.values()))
    for name, value in zip(outputs, expected if len(outputs) > 1 else [expected], strict=True):
        np.save(folder / f"out.{name}.npy", value.contiguous().numpy())


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for workload in sys.argv[2:] or WORKLOADS:
        export(*build(WORKLOADS[workload]), Path(sys.argv[1]) / workload)
        print(workload)
