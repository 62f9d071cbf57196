"""Models beyond workloads.py, which show whether the gains hold for other shapes."""

import json
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from torch import nn
from workloads import PHOTO, Residual, UNet, Workload

UPSCALE_GRAPH = Path(__file__).resolve().parent.parent / "graphs" / "upscale.json"


def dcgan() -> nn.Module:
    layers: list[nn.Module] = []
    for cin, cout in [(100, 512), (512, 256), (256, 128), (128, 64)]:
        stride, padding = (2, 1) if layers else (1, 0)
        layers += [nn.ConvTranspose2d(cin, cout, 4, stride, padding, bias=False)]
        layers += [nn.BatchNorm2d(cout), nn.ReLU()]
    return nn.Sequential(*layers, nn.ConvTranspose2d(64, 3, 4, 2, 1, bias=False), nn.Tanh())


def dilated_segmenter() -> nn.Module:
    def conv(cin: int, cout: int, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
        return [
            nn.Conv2d(cin, cout, 3, stride, dilation, dilation, bias=False),
            nn.BatchNorm2d(cout),
            nn.ReLU(),
        ]

    return nn.Sequential(
        *conv(3, 24, stride=2),
        *conv(24, 48, stride=2),
        *conv(48, 96, stride=2),
        *[Residual(*conv(96, 96, dilation=d)) for d in (1, 2, 4, 8, 16)],
        nn.Conv2d(96, 19, 1),
        nn.Upsample(scale_factor=8, mode="bilinear"),
    )


OTHER_MODELS: dict[str, Callable[[], Workload]] = {
    "efficientnet_b0": lambda: (torchvision.models.efficientnet_b0(), PHOTO),
    "mobilenet_v3": lambda: (torchvision.models.mobilenet_v3_large(), PHOTO),
    "mobilenet_v3_small": lambda: (torchvision.models.mobilenet_v3_small(), PHOTO),
    "mnasnet": lambda: (torchvision.models.mnasnet1_0(), PHOTO),
    "shufflenet_v2": lambda: (torchvision.models.shufflenet_v2_x1_0(), PHOTO),
    "regnet_y_400mf": lambda: (torchvision.models.regnet_y_400mf(), PHOTO),
    "squeezenet": lambda: (torchvision.models.squeezenet1_1(), PHOTO),
    "resnext50": lambda: (torchvision.models.resnext50_32x4d(), PHOTO),
    "dcgan": lambda: (dcgan(), {"x": (1, 100, 1, 1)}),
    "dilated_segmenter": lambda: (dilated_segmenter(), {"x": (1, 3, 360, 480)}),
    "odd_unet": lambda: (UNet((19, 37, 75)), {"x": (1, 3, 148, 212)}),
    "odd_resnet18": lambda: (torchvision.models.resnet18(), {"x": (3, 3, 97, 131)}),
}


def read_safetensors(path: Path) -> dict[str, torch.Tensor]:
    """The file's tensors, which must all be f32."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = (start + offset for offset in entry["data_offsets"])
            values = torch.frombuffer(bytearray(data[begin:end]), dtype=torch.float32)
            tensors[name] = values.view(entry["shape"])
    return tensors


def upscale() -> tuple[nn.Module, dict[str, torch.Tensor]]:
    """graphs/upscale.json, a chain of convolutions and activations, with its trained weights."""
    graph = json.loads(UPSCALE_GRAPH.read_text())
    weights = read_safetensors(UPSCALE_GRAPH.parent / graph["weights"])
    layers: list[nn.Module] = []
    for node in graph["nodes"]:
        attrs = dict(node["attrs"])
        if node["op"] == "leaky_relu":
            layers.append(nn.LeakyReLU(attrs["alpha"]))
            continue
        weight, bias = (weights[name] for name in node["inputs"][1:])
        first, second, height, width = weight.shape
        if attrs.pop("transposed", False):
            layers.append(nn.ConvTranspose2d(first, second, (height, width), **attrs))
        else:
            layers.append(nn.Conv2d(second, first, (height, width), **attrs))
        layers[-1].load_state_dict({"weight": weight, "bias": bias})
    torch.manual_seed(0)
    return nn.Sequential(*layers).eval().requires_grad_(False), {"x": torch.rand(1, 3, 360, 640)}
