"""Graft as a backend in the sense of `onnx.backend`. This module alone needs the package onnx."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx
from onnx.backend import base

from . import load


class Prepared(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._model = load(model.SerializeToString(), **options)
        weights = {weight.name for weight in model.graph.initializer}
        self._inputs = [port.name for port in model.graph.input if port.name not in weights]
        self._types = [(port.name, port.type.tensor_type.elem_type) for port in model.graph.output]

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, (list, tuple)) else [inputs]
            inputs = dict(zip(self._inputs, values))
        results = self._model.run(inputs)
        # Graft computes doubles as f32.
        outputs = (
            results[name].astype(float) if kind == onnx.TensorProto.DOUBLE else results[name]
            for name, kind in self._types
        )
        return base.namedtupledict("Outputs", [name for name, _ in self._types])(*outputs)


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> Prepared:
        """The options are those of graft.load, whose `backends` decide where the model runs."""
        return Prepared(model, **options)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        helper = onnx.helper
        given = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
            )
            for name, value in zip(filter(None, node.input), inputs)
        ]
        made = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(
            "", options.pop("opset_version", onnx.defs.onnx_opset_version())
        )
        model = helper.make_model(
            helper.make_graph([node], "node", given, made), opset_imports=[opset]
        )
        return cls.prepare(model, device, **options).run(list(inputs))

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"


prepare, run_model, run_node = Backend.prepare, Backend.run_model, Backend.run_node
supports_device = Backend.supports_device
