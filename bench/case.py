"""A model's folder: its files for each runtime, its inputs, and the results that are expected."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray[Any, Any]]

TOLERANCE = 1e-4  # for a whole f32 model; see docs/accuracy.md


@dataclass
class Facts:
    inputs: list[str]
    outputs: list[str]
    weights_mb: float
    gflop: float = float("nan")
    bound: float = TOLERANCE  # of an output's relative error
    unchecked: list[str] = field(default_factory=list)  # outputs that are random, or follow ties
    state: dict[str, str] = field(default_factory=dict)  # each input's output
    graph: str = "model.onnx"  # what Graft loads, from the model's folder

    @staticmethod
    def read(folder: Path) -> "Facts":
        return Facts(**json.loads((folder / "facts.json").read_text()))

    def write(self, folder: Path) -> None:
        """Comes last, since it marks the folder as whole."""
        (folder / "facts.json").write_text(json.dumps(asdict(self)))


def port_file(folder: Path, kind: str, name: str) -> Path:
    return folder / f"{kind}.{name.replace('/', '%2F')}.npy"


def load_arrays(folder: Path, kind: str, names: list[str]) -> Arrays:
    return {name: np.load(port_file(folder, kind, name)) for name in names}


def save_arrays(folder: Path, kind: str, arrays: Arrays) -> None:
    for name, value in arrays.items():
        np.save(port_file(folder, kind, name), value)
