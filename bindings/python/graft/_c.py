"""Graft's C API, as ctypes sees it. Each struct is named as in the headers, and may lack members at
its end. The tests check every offset against the headers."""

from __future__ import annotations

import ctypes
import sys
from ctypes import POINTER, c_bool, c_char_p, c_double, c_float, c_int32, c_int64, c_size_t
from ctypes import c_uint32 as u32
from ctypes import c_void_p as address
from pathlib import Path
from typing import Any

from .errors import raise_for

MAX_RANK = 8
Shape = c_int64 * MAX_RANK
LogHook = ctypes.CFUNCTYPE(None, address, c_int32, c_char_p)
TuneProgress = ctypes.CFUNCTYPE(c_bool, address, c_double)
TileProgress = ctypes.CFUNCTYPE(c_bool, address, c_double, c_int64)


def _struct(name: str, /, **members: Any) -> Any:
    return type(name, (ctypes.Structure,), {"_fields_": list(members.items())})


def sized(struct: Any, /, **members: Any) -> Any:
    return struct(size=ctypes.sizeof(struct), **members)


Error = _struct("graft_error", message=ctypes.c_char * 2048)
RuntimeOptions = _struct(
    "graft_runtime_options",
    size=u32, threads=u32, no_default_plugins=c_bool, memory_limit=c_size_t, user=address,
    allocate=address, release=address, log=LogHook,
)  # fmt: skip
Port = _struct(
    "graft_port",
    size=u32, name=c_char_p, dtype=c_int32, rank=c_int32, shape=Shape, symbols=c_char_p * MAX_RANK,
    bytes=c_size_t, decides_shape=c_bool, channel_axis=c_int64, data=address, shape_varies=c_bool,
    any_shape=c_bool,
)  # fmt: skip
GraphOptions = _struct(
    "graft_graph_options",
    size=u32, name=c_char_p, weights=address, weights_size=c_size_t, borrow_weights=c_bool,
    weights_path=c_char_p, inputs=POINTER(Port), input_count=c_size_t, outputs=POINTER(c_char_p),
    output_count=c_size_t,
)  # fmt: skip
OnnxShape = _struct("graft_onnx_shape", input=c_char_p, rank=c_size_t, dims=Shape)
OnnxOptions = _struct(
    "graft_onnx_options",
    size=u32, name=c_char_p, weights_name=c_char_p, on_failure=address, user=address,
    weight_type=c_int32, outputs=POINTER(c_char_p), output_count=c_size_t, keep_inputs=c_bool,
    shapes=POINTER(OnnxShape), shape_count=c_size_t, graph=POINTER(GraphOptions),
)  # fmt: skip
Binding = _struct(
    "graft_binding",
    size=u32, name=c_char_p, output=c_bool, rank=c_int32, shape=Shape, values=address,
    values_size=c_size_t, domain=c_char_p, pixels=c_int32, black=c_float, white=c_float,
    inherited=c_bool, channel_axis=c_int64, state=c_char_p,
)  # fmt: skip
ExecutorOptions = _struct(
    "graft_executor_options",
    size=u32, bindings=POINTER(Binding), binding_count=c_size_t, backends=c_char_p, deny=c_char_p,
    precision=c_int32, threads=u32, device_index=u32, queue=address, no_rewrites=c_bool,
    no_fusion=c_bool, profile=c_bool, verify=c_int32, inherited=c_bool, queue_domain=c_char_p,
    seed=ctypes.c_uint64, device=address, tuning=c_char_p,
)  # fmt: skip
Buffer = _struct("graft_input", data=address, bytes=c_size_t, row_pitch=c_size_t, offset=c_size_t)
PluginInfo = _struct(
    "graft_plugin_info",
    size=u32, name=c_char_p, version=c_char_p, path=c_char_p, domain=c_char_p, priority=c_int32,
    reference=c_bool, available=c_bool, reason=c_char_p,
)  # fmt: skip
PluginVisitor = ctypes.CFUNCTYPE(None, address, POINTER(PluginInfo))
Refusal = _struct(
    "graft_refusal", size=u32, backend=c_char_p, status=c_int32, attribute=c_char_p, reason=c_char_p
)
NodeInfo = _struct(
    "graft_node_info",
    size=u32, name=c_char_p, op=c_char_p, fate=c_int32, added=c_bool, merged_into=c_char_p,
    backend=c_char_p, attributes=c_char_p, inputs=address, input_count=c_size_t, outputs=address,
    output_count=c_size_t, dtype=c_int32, layout=c_int32, rank=c_int32, shape=Shape,
    refusals=POINTER(POINTER(Refusal)), refusal_count=c_size_t, row=c_int32, step=c_int32,
    kernel=c_char_p, accuracy=c_int32, flops=c_double, bytes=c_double, milliseconds=c_double,
    error=c_double, not_finite=c_bool, f32_reason=c_char_p, compared_with=c_char_p,
    measured=c_char_p,
)  # fmt: skip
Report = _struct("graft_report", size=u32, nodes=POINTER(POINTER(NodeInfo)), node_count=c_size_t)
Comparison = _struct("graft_comparison", size=u32, output=c_size_t, error=c_double, bound=c_double)
TuneOptions = _struct(
    "graft_tune_options",
    size=u32, milliseconds=u32, inputs=POINTER(Buffer), input_count=c_size_t, progress=TuneProgress,
)  # fmt: skip
Tuning = _struct("graft_tuning", size=u32, text=c_char_p, summary=c_char_p)
TileOptions = _struct("graft_tile_options", size=u32, tile=u32, blend=u32)
TileRun = _struct(
    "graft_tile_run", size=u32, changed=address, redone=address, progress=TileProgress
)


def _open(name: str) -> ctypes.CDLL:
    file = {"win32": "{}.dll", "darwin": "lib{}.1.dylib"}.get(sys.platform, "lib{}.so.1")
    return ctypes.CDLL(str(Path(__file__).parent / "lib" / file.format(name)))


# No argument types are declared, which halves the cost of a call. So pass ctypes' own objects.
lib: Any = _open("graft")
onnx: Any = _open("graft-onnx")
lib.graft_version.restype = c_char_p
lib.graft_graph_input.restype = lib.graft_graph_output.restype = POINTER(Port)
lib.graft_executor_input.restype = lib.graft_executor_output.restype = POINTER(Port)
lib.graft_tiles_output.restype = POINTER(Port)


def call(function: Any, *arguments: Any) -> None:
    """For a function that returns a status, and whose last argument is the error."""
    error = Error()
    raise_for(function(*arguments, ctypes.byref(error)), error.message)


class Handle:
    """An object of the library, which is destroyed with this one."""

    def __init__(self, create: Any, destroy: Any, *arguments: Any) -> None:
        self._as_parameter_, self._destroy = address(), destroy
        call(create, *arguments, ctypes.byref(self._as_parameter_))

    def __del__(self) -> None:
        self._destroy(self._as_parameter_)

    def read(self, struct: Any) -> Any:
        return ctypes.cast(self._as_parameter_, POINTER(struct)).contents


def ports(port_at: Any, of: Handle) -> list[Any]:
    """They belong to `of`."""
    found: list[Any] = []
    while port := port_at(of, c_size_t(len(found))):
        found.append(port.contents)
    return found


def array(kind: Any, items: list[Any]) -> Any:
    return (kind * len(items))(*items)


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def encoded(words: str) -> bytes:
    if "\0" in words:
        raise ValueError(f"{words!r} holds a NUL")
    return words.encode(errors="surrogateescape")
