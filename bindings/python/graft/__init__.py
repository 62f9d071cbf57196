"""Graft runs neural networks: graft.load("model.onnx").run({"x": array})["y"]."""

from __future__ import annotations

import functools
import logging
import os
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_size_t, pointer
from typing import Any

from . import _c
from .errors import (
    FileError,
    GraftError,
    InvalidError,
    MismatchError,
    OutOfMemoryError,
    UnsupportedError,
)
from .model import Input, Model, Options
from .report import Node, Plugin, Report, plugins_of

__all__ = [
    "FileError", "GraftError", "Input", "InvalidError", "MismatchError", "Model", "Node", "Options",
    "OutOfMemoryError", "Plugin", "Report", "UnsupportedError", "load", "plugins",
]  # fmt: skip
__version__: str = _c.text(_c.lib.graft_version())

_logger = logging.getLogger(__name__)
_WARNING = 2


@_c.LogHook
def _log(_: Any, level: int, message: bytes) -> None:
    _logger.log(logging.WARNING if level >= _WARNING else logging.DEBUG, "%s", _c.text(message))


def _path(path: str | os.PathLike[str]) -> bytes:
    return _c.encoded(os.fspath(path))


def _onnx_shape(name: str | None, shape: Sequence[int | None]) -> Any:
    """Without a name, it is for the only input."""
    if len(shape) > _c.MAX_RANK:
        raise InvalidError(f"a shape has {_c.MAX_RANK} axes at most, not {len(shape)}")
    sizes = _c.Shape(*(-1 if size is None else size for size in shape))
    return _c.OnnxShape(None if name is None else _c.encoded(name), len(shape), sizes)


def _runtime(memory_limit: int = 0, threads: int = 0) -> _c.Handle:
    options = _c.sized(_c.RuntimeOptions, threads=threads, memory_limit=memory_limit, log=_log)
    return _c.Handle(_c.lib.graft_runtime_create, _c.lib.graft_runtime_destroy, byref(options))


# Models share it, and so its threads, unless they need settings of their own.
_shared_runtime = functools.lru_cache(maxsize=None)(_runtime)


def plugins() -> list[Plugin]:
    """The backends that come with the package. This opens their devices."""
    return plugins_of(_shared_runtime())


def load(
    model: str | os.PathLike[str] | bytes,
    *,
    outputs: Sequence[str] = (),
    weights: str | os.PathLike[str] | None = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    plugins: Sequence[str | os.PathLike[str]] = (),
    memory_limit: int = 0,
    **options: Any,
) -> Model:
    """Loads a .json graph, or an ONNX model from a file or from its bytes.

    `outputs` names any values to give in place of the model's own, and `weights` another
    checkpoint. `shapes` replaces those that an ONNX model declares, with None for a free axis.
    `plugins` are further plugin files, and `memory_limit` is in bytes. The rest are Options.
    """
    settings = Options(**options)
    is_own = plugins or memory_limit or settings.threads > (os.cpu_count() or 1)
    runtime = _runtime(memory_limit, settings.threads) if is_own else _shared_runtime()
    for plugin in plugins:
        _c.call(_c.lib.graft_plugin_load, runtime, _path(plugin))
    names = [_c.encoded(name) for name in ([outputs] if isinstance(outputs, str) else outputs)]
    cut = {"outputs": _c.array(c_char_p, names), "output_count": len(names)}
    how = _c.sized(_c.GraphOptions, weights_path=_path(weights) if weights else None, **cut)
    source = (model, c_size_t(len(model))) if isinstance(model, bytes) else (_path(model),)
    is_json = not isinstance(model, bytes) and os.fspath(model).lower().endswith(".json")
    if is_json and shapes:
        raise InvalidError("`shapes` is for ONNX models; a graph names its own free axes")

    def read(fixed: Mapping[Any, Sequence[int | None]]) -> _c.Handle:
        destroy = _c.lib.graft_graph_destroy
        if is_json:
            return _c.Handle(_c.lib.graft_graph_load, destroy, runtime, *source, byref(how))
        create = _c.onnx.graft_onnx_load_memory if len(source) == 2 else _c.onnx.graft_onnx_load
        wanted: Mapping[Any, Any] = fixed if None in fixed else {**(shapes or {}), **fixed}
        declared = [_onnx_shape(name, shape) for name, shape in wanted.items()]
        given = {"shapes": _c.array(_c.OnnxShape, declared), "shape_count": len(declared)}
        onnx = _c.sized(_c.OnnxOptions, graph=pointer(how), keep_inputs=not names, **given, **cut)
        return _c.Handle(create, destroy, runtime, *source, byref(onnx))

    return Model(read, settings)
