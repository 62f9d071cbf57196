"""Writes weights.safetensors beside this file: seeded random numbers, not a trained model."""

import json
import math
import random
import struct
from pathlib import Path

CHANNELS = 8
KERNEL = 3
DILATIONS = (1, 4, 16, 64)


def main() -> None:
    layers = {
        "expand": [CHANNELS, 1, 1],
        **{f"d{dilation}": [CHANNELS, CHANNELS, KERNEL] for dilation in DILATIONS},
        "mix": [1, CHANNELS, 1],
    }
    numbers = random.Random(1)
    header = {}
    data = b""
    for layer, weight in layers.items():
        bound = math.sqrt(3 / (weight[1] * weight[2]))
        for name, shape in ((f"{layer}.weight", weight), (f"{layer}.bias", weight[:1])):
            values = [numbers.uniform(-bound, bound) for _ in range(math.prod(shape))]
            start = len(data)
            data += struct.pack(f"<{len(values)}f", *values)
            header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path = Path(__file__).with_name("weights.safetensors")
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


if __name__ == "__main__":
    main()
