"""NumPy's arrays as Graft's tensors."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _c
from .errors import InvalidError

if TYPE_CHECKING:
    Array = np.ndarray[Any, Any]

DTYPES: dict[int, Any] = dict(
    enumerate(map(np.dtype, ["f4", "f2", "u1", "i4", "i8", "?", "i1"]), 1)
)


def shape_of(port: Any) -> tuple[int, ...]:
    return tuple(port.shape[: port.rank])


def shape_of_value(value: Any) -> tuple[int, ...]:
    return tuple(np.shape(value))


def to_tensor(name: str, value: Any, dtype: Any) -> Array:
    """Dense, aligned and of that type. It is copied only if it is not so already."""
    if hasattr(value, "detach"):  # a PyTorch tensor
        value = value.detach().cpu()
        value = value.float() if str(value.dtype) == "torch.bfloat16" else value
    given = np.asarray(value)
    if given.dtype.kind not in "biuf" or given.ndim > _c.MAX_RANK:
        raise InvalidError(f"input '{name}' cannot be {given.dtype} with {given.ndim} axes")
    with np.errstate(invalid="ignore"):
        tensor = np.require(given, dtype, ["C", "A"])
    if dtype.kind != "f" and given.dtype != dtype and not np.array_equal(tensor, given):
        raise InvalidError(
            f"input '{name}' is {dtype}, which cannot hold these {given.dtype} values"
        )
    return tensor


def buffers(arrays: list[Array | None]) -> Any:
    """The caller keeps the arrays alive."""
    return _c.array(
        _c.Buffer,
        [_c.Buffer() if a is None else _c.Buffer(a.ctypes.data, a.nbytes) for a in arrays],
    )


def empty_for(port: Any) -> Array:
    return np.empty(shape_of(port), DTYPES[port.dtype])


def copy_of(port: Any) -> Array:
    """Of an output whose shape varies."""
    result = empty_for(port)
    if result.nbytes:
        ctypes.memmove(result.ctypes.data, port.data, result.nbytes)
    return result
