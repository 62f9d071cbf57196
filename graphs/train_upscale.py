#!/usr/bin/env python3
"""Trains and measures the 2x upscaler of upscale.json.

    train_upscale.py train       writes upscale.safetensors
    train_upscale.py evaluate    prints PSNR against bicubic on the held-out photos
    train_upscale.py sample      writes photo.png and photo_original.png

Needs torch, numpy, pillow, safetensors and scikit-image (for its bundled photos).
"""

import argparse
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import skimage.data
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

FOLDER = Path(__file__).resolve().parent
BICUBIC = Image.Resampling.BICUBIC

# Names in skimage.data, each with its share of the training patches.
TRAINING = {
    "astronaut": 8,
    "coffee": 6,
    "rocket": 3,
    "brick": 2,
    "grass": 1,
    "gravel": 2,
    "text": 1,
    "hubble_deep_field": 1,
    "cell": 1,
}
HELD_OUT = ("chelsea", "immunohistochemistry", "retina", "camera", "coins", "clock")
SAMPLE = "chelsea"

SEED = 0
STEPS = 24000
BATCH = 8
PATCH = 64  # Side of a target patch; the network sees half of it.
LEARNING_RATE = 2e-3
WIDTH = 16
SLOPE = 0.1

Pixels = NDArray[np.uint8]


class Upscaler(nn.Module):
    """The network of upscale.json. It starts out close to bicubic enlargement."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Conv2d(3, WIDTH, 3, padding=1)
        self.refine1 = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.refine2 = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.refine3 = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.refine4 = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.enlarge = nn.ConvTranspose2d(WIDTH, 3, 6, stride=2, padding=2)
        self.body = (self.features, self.refine1, self.refine2, self.refine3, self.refine4)

        # Channels 0 to 2 carry the picture to the last layer, which holds bicubic's central taps.
        taps = torch.tensor([-9.0, 26.0, 111.0, 111.0, 26.0, -9.0]) / 128
        for layer in (*self.body, self.enlarge):
            assert layer.bias is not None
            nn.init.zeros_(layer.bias)
        for conv in self.body:
            nn.init.dirac_(conv.weight.data[:3])
        nn.init.zeros_(self.enlarge.weight)
        for channel in range(3):
            self.enlarge.weight.data[channel, channel] = torch.outer(taps, taps)

    def forward(self, x: Tensor) -> Tensor:
        for conv in self.body:
            x = F.leaky_relu(conv(x), SLOPE)
        y: Tensor = self.enlarge(x)
        return y


class Soap:
    """The SOAP optimiser for one parameter: Adam in the eigenbasis of its gradient's covariance.

    Neighbouring pixels are strongly correlated, and the rotation undoes that.
    """

    MOMENTUM = 0.95
    DECAY = 0.99
    BASIS_INTERVAL = 20

    def __init__(self, parameter: Tensor) -> None:
        self.parameter = parameter
        rows, columns = parameter.reshape(len(parameter), -1).shape
        self.mean = torch.zeros(rows, columns)
        self.square = torch.zeros(rows, columns)
        self.covariances = [torch.zeros(rows, rows), torch.zeros(columns, columns)]
        self.bases = [torch.eye(rows), torch.eye(columns)]

    def update(self, step: int, rate: float) -> None:
        """Applies the parameter's gradient. Steps count from 0."""
        assert self.parameter.grad is not None
        gradient = self.parameter.grad.reshape(self.mean.shape)
        self.covariances[0].lerp_(gradient @ gradient.T, 1 - self.DECAY)
        self.covariances[1].lerp_(gradient.T @ gradient, 1 - self.DECAY)
        if step % self.BASIS_INTERVAL == 0:
            bases = [torch.linalg.eigh(c.double())[1].float() for c in self.covariances]
            left, right = ((self.bases[side].T @ bases[side]).square() for side in (0, 1))
            self.square = left.T @ self.square @ right
            self.bases = bases

        left, right = self.bases
        self.mean.lerp_(gradient, 1 - self.MOMENTUM)
        self.square.lerp_((left.T @ gradient @ right).square(), 1 - self.DECAY)
        mean = left.T @ self.mean @ right / (1 - self.MOMENTUM ** (step + 1))
        spread = (self.square / (1 - self.DECAY ** (step + 1))).sqrt() + 1e-8
        change = left @ (mean / spread) @ right.T
        self.parameter.data.sub_(change.reshape(self.parameter.shape), alpha=rate)


def load_photo(name: str) -> Image.Image:
    """A bundled photo as RGB, cropped to even sides."""
    photo = Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
    return photo.crop((0, 0, photo.width // 2 * 2, photo.height // 2 * 2))


def shrink(photo: Image.Image) -> Image.Image:
    return photo.resize((photo.width // 2, photo.height // 2), BICUBIC)


def to_tensor(photos: Iterable[Image.Image]) -> Tensor:
    return torch.from_numpy(np.stack([np.asarray(p) for p in photos])).permute(0, 3, 1, 2) / 255


class Patches:
    """An endless source of augmented patches of the training photos."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(SEED)
        self.photos: list[Image.Image] = []
        for name, share in TRAINING.items():
            self.photos += [load_photo(name)] * share

    def crop(self) -> Pixels:
        """A patch at a random place, scale and orientation."""
        random = self.random
        photo = self.photos[random.integers(len(self.photos))]
        # Smaller scales give crisp detail, larger ones stand in for soft photos.
        scale = 1.0 if random.random() < 0.4 else 2 ** random.uniform(-1.2, 0.7)
        side = round(PATCH / scale)
        tilted = scale < 0.8 and random.random() < 0.5 and 1.5 * side < min(photo.size)
        outer = side * 3 // 2 if tilted else side
        x, y = (int(random.integers(size - outer + 1)) for size in photo.size)
        patch = photo.crop((x, y, x + outer, y + outer))
        if tilted:
            margin = (outer - side) // 2
            patch = patch.rotate(random.uniform(0, 90), BICUBIC)
            patch = patch.crop((margin, margin, margin + side, margin + side))
        pixels = np.asarray(patch.resize((PATCH, PATCH), Image.Resampling.LANCZOS))
        pixels = np.rot90(pixels, int(random.integers(4)))
        return pixels[::-1] if random.random() < 0.5 else pixels

    def draw(self) -> Image.Image:
        """A patch with random colours, contrast and brightness."""
        random = self.random
        pixels: NDArray[np.floating] = self.crop()[:, :, random.permutation(3)].astype(np.float32)
        if random.random() < 0.15:
            pixels = 0.6 * pixels + 0.4 * self.crop().astype(np.float32)
        if random.random() < 0.2:
            pixels[:] = pixels.mean(2, keepdims=True)
        elif random.random() < 0.4:
            gain = random.uniform(0.4, 1, 3)
            pixels = pixels * gain + 255 * (1 - gain) * random.random(3)
        if random.random() < 0.3:
            pixels = 255 - pixels
        if random.random() < 0.3:
            contrast = random.uniform(0.5, 1.5)
            pixels = (pixels - pixels.mean()) * contrast + random.uniform(50, 205)
        return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))


def train(weights: Path, steps: int) -> None:
    torch.manual_seed(SEED)
    model = Upscaler()
    optimisers = [Soap(parameter) for parameter in model.parameters()]
    patches = Patches()
    for step in range(steps):
        # Each patch is shrunk alone and scored whole, so the network learns the zero-padded border.
        targets = [patches.draw() for _ in range(BATCH)]
        error = model(to_tensor(map(shrink, targets))) - to_tensor(targets)
        # The logarithm makes the loss a PSNR, so smooth patches count as much as busy ones.
        loss = (error.square().mean((1, 2, 3)) + 2e-5).log().mean()
        model.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(model.parameters(), 10.0)
        rate = LEARNING_RATE * min((step + 1) / 200, 1 - step / steps)
        for optimiser in optimisers:
            optimiser.update(step, rate)
        if (step + 1) % 1000 == 0:
            print(f"step {step + 1} of {steps}: loss {loss.item():.3f}", flush=True)
    save_file(model.state_dict(), weights)


def psnr(result: Pixels, original: Image.Image) -> float:
    error = result.astype(np.float64) - np.asarray(original)
    return 10 * math.log10(255**2 / np.mean(error**2))


def evaluate(weights: Path) -> None:
    """Prints RGB PSNR in dB over whole 8-bit pictures, borders included."""
    model = Upscaler().requires_grad_(False)
    model.load_state_dict(load_file(weights))
    print(f"{'photo':<22}{'bicubic':>8}{'network':>9}{'gain':>7}")
    for name in HELD_OUT:
        original = load_photo(name)
        small = shrink(original)
        output = model(to_tensor([small]))[0].permute(1, 2, 0)
        network = psnr((output * 255).round().clamp(0, 255).byte().numpy(), original)
        bicubic = psnr(np.asarray(small.resize(original.size, BICUBIC)), original)
        print(f"{name:<22}{bicubic:8.2f}{network:9.2f}{network - bicubic:+7.2f}")


def write_sample() -> None:
    original = load_photo(SAMPLE)
    original.save(FOLDER / "photo_original.png", optimize=True)
    shrink(original).save(FOLDER / "photo.png", optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=("train", "evaluate", "sample"))
    parser.add_argument("--weights", type=Path, default=FOLDER / "upscale.safetensors")
    parser.add_argument("--steps", type=int, default=STEPS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.mode == "train":
        train(arguments.weights, arguments.steps)
    elif arguments.mode == "evaluate":
        evaluate(arguments.weights)
    else:
        write_sample()


if __name__ == "__main__":
    main()
