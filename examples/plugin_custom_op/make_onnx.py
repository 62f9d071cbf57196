"""Writes upsample.onnx: the graph of upsample.json, as an ONNX node in the domain "stylegan"."""

from pathlib import Path

import onnx
from onnx import TensorProto, helper

TAPS = [1, 3, 3, 1]


def main() -> None:
    node = helper.make_node(
        "upfirdn2d",
        ["x", "filter"],
        ["y"],
        name="upsample",
        domain="stylegan",
        up=2,
        padding=[2, 1, 2, 1],
        gain=0.0625,
    )
    taps = [row * column for row in TAPS for column in TAPS]
    graph = helper.make_graph(
        [node],
        "upsample",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, "H", "W"])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 3, None, None])],
        [helper.make_tensor("filter", TensorProto.FLOAT, [4, 4], taps)],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("stylegan", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    onnx.save(model, Path(__file__).with_name("upsample.onnx"))


if __name__ == "__main__":
    main()
