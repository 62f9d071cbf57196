#!/usr/bin/env python3
"""Runs seeded, random ONNX graphs with graft, and compares them with ONNX Runtime.

    differential.py GRAFT [COUNT [FIRST_SEED]]

ONNX Runtime computes each node alone, which also tells the builder its shape. Graft gets the whole
graph, to fold, rewrite and fuse as it likes. A graph that differs is kept, and its folder printed.
Needs onnx and onnxruntime.
"""

import collections
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx.helper as helper
import onnxruntime as ort
from numpy.typing import NDArray
from onnx.numpy_helper import from_array
from onnx.onnx_pb import AttributeProto, ValueInfoProto

TOLERANCE = 1e-4  # of an output's largest magnitude, or of 1
LARGEST = 100  # magnitude of a value that later nodes may read
MOST_ELEMENTS = 20000
STEPS = 10
IR_VERSION = 9
OPSETS = (14, 17, 18, 20)

T = TypeVar("T")
Array = NDArray[Any]


def port(name: str, like: Array, shape: Sequence[int | str] | None) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(like.dtype), shape)


def subgraph(nodes: list[Any], inputs: list[Any], outputs: list[str]) -> Any:
    return helper.make_graph(nodes, "body", inputs, [ValueInfoProto(name=n) for n in outputs])


class Builder:
    """A graph, and the value of each of its names."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick(OPSETS)
        self.values: dict[str, Array] = {}
        self.constants: list[str] = []
        self.nodes: list[Any] = []
        self.functions: list[Any] = []
        self.count = 0
        shapes = [[self.between(1, 7) for _ in range(self.between(2, 5))] for _ in range(2)]
        self.inputs = [self.define(self.normal(shape)) for shape in shapes]
        self.results = list(self.inputs)

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def normal(self, shape: Sequence[int], scale: float = 1) -> Array:
        return np.asarray(self.rng.standard_normal(shape) * scale, np.float32)

    def name(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def define(self, value: Array) -> str:
        name = self.name()
        self.values[name] = value
        return name

    def constant(self, value: Any, dtype: Any = None) -> str:
        self.constants.append(self.define(np.asarray(value, dtype)))
        return self.constants[-1]

    def weight(self, *shape: int) -> str:
        return self.constant(self.normal(shape, 0.4))

    def ints(self, value: Any) -> str:
        return self.constant(value, np.int64)

    def shape(self, x: str) -> list[int]:
        return list(self.values[x].shape)

    def axis(self, x: str) -> int:
        return self.between(-self.values[x].ndim, self.values[x].ndim - 1)

    def reshaped(self, x: str, rank: int) -> str:
        shape = [1] * (rank - self.values[x].ndim) + self.shape(x)
        return self.add("Reshape", x, self.ints([-1, *shape[len(shape) - rank + 1 :]]))

    def model(self, nodes: list[Any], inputs: list[Any], outputs: list[str]) -> Any:
        weights = [from_array(self.values[name], name) for name in self.constants]
        graph = subgraph(nodes, inputs, outputs)
        graph.initializer.extend(weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("local", 1)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, functions=self.functions
        )

    def add_all(self, op: str, inputs: Sequence[str], count: int, **attributes: Any) -> list[str]:
        node = helper.make_node(op, inputs, [self.name() for _ in range(count)], **attributes)
        given = {name: value for name, value in self.values.items() if name not in self.constants}
        ports = [port(name, value, value.shape) for name, value in given.items()]
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        model = self.model([node], ports, node.output).SerializeToString()
        results = ort.InferenceSession(model, options).run(None, given)
        self.values.update(zip(node.output, results, strict=True))
        self.nodes.append(node)
        return list(node.output)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.add_all(op, inputs, 1, **attributes)[0]


# Each step adds a few nodes after `x` and returns their result. One that jumps, such as a
# comparison, decides on an input of the graph, where rounding cannot change the outcome.
STEP_KINDS: list[Callable[[Builder, str], str]] = []


def step(function: Callable[[Builder, str], str]) -> Callable[[Builder, str], str]:
    STEP_KINDS.append(function)
    return function


@step
def unary(b: Builder, x: str) -> str:
    ops = "Relu LeakyRelu Sigmoid Tanh Erf Softplus Softsign Elu Selu HardSigmoid Abs Neg Sin Atan"
    return b.add(b.pick(ops.split()), x)


@step
def binary(b: Builder, x: str) -> str:
    shape = [b.pick([size, 1]) for size in b.shape(x)[b.between(0, b.values[x].ndim) :]]
    twins = [name for name in b.results if b.shape(name) == b.shape(x)]
    operands = [x, b.pick([b.weight(*shape), b.pick(twins)])][:: b.pick([1, -1])]
    return b.add(b.pick(["Add", "Sub", "Mul", "Min", "Max"]), *operands)


@step
def conv(b: Builder, x: str) -> str:
    axes = b.between(1, 3)
    x = b.reshaped(x, axes + 2)
    channels = b.shape(x)[1]
    groups, each = b.pick([1, channels]), b.between(1, 9)
    kernel = [b.between(1, 3) for _ in range(axes)]
    transposed = b.between(0, 2) == 0
    leading = [channels, each] if transposed else [groups * each, channels // groups]
    dilations = [b.between(1, 2) for _ in kernel]
    spans = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=True)]
    ends = [0 if transposed else span for span in spans]
    return b.add(
        "ConvTranspose" if transposed else "Conv",
        *[x, b.weight(*leading, *kernel), b.weight(groups * each)][: b.between(2, 3)],
        group=groups,
        dilations=dilations,
        strides=[b.between(1, 2) for _ in kernel],
        pads=[b.between(0, span) for span in spans] + ends,
    )


@step
def pool(b: Builder, x: str) -> str:
    x = b.reshaped(x, b.between(3, 4))
    kernel = [b.between(1, min(size, 3)) for size in b.shape(x)[2:]]
    return b.add(
        b.pick(["MaxPool", "AveragePool"]),
        x,
        kernel_shape=kernel,
        strides=[b.between(1, 2) for _ in kernel],
        pads=[b.between(0, size // 2) for size in kernel * 2],
    )


@step
def product(b: Builder, x: str) -> str:
    size, width = b.shape(x)[-1], b.between(1, 20)
    if b.between(0, 1):
        return b.add("MatMul", x, b.weight(size, width))
    if b.between(0, 1):
        return b.add("Einsum", b.reshaped(x, 3), b.weight(width, size), equation="abc,dc->dba")
    operands = b.reshaped(x, 2), b.weight(width, size), b.weight(width)
    return b.add("Gemm", *operands, transB=1, alpha=0.5)


@step
def attention(b: Builder, x: str) -> str:
    x = b.reshaped(b.add("Tanh", x), 4)
    rows = b.shape(x)[2]
    scores = b.add("MatMul", x, b.add("Transpose", x, perm=[0, 1, 3, 2]))
    mask = b.add("Trilu", b.constant(np.full([rows, rows], -1e4), np.float32), b.ints(1))
    return b.add("MatMul", b.add("Softmax", b.add("Add", scores, mask)), x)


@step
def normalise(b: Builder, x: str) -> str:
    if b.opset >= 17 and b.between(0, 1):
        size = b.shape(x)[-1]
        return b.add("LayerNormalization", x, b.weight(size), b.weight(size), epsilon=0.01)
    x = b.reshaped(x, 4)
    scale, bias, mean = (b.weight(b.shape(x)[1]) for _ in range(3))
    if b.between(0, 1):
        return b.add("InstanceNormalization", x, scale, bias, epsilon=0.01)
    return b.add("BatchNormalization", x, scale, bias, mean, b.add("Exp", mean))


@step
def along_axis(b: Builder, x: str) -> str:
    if b.between(0, 1):
        return b.add(b.pick(["Softmax", "LogSoftmax"]), x, axis=b.axis(x))
    return b.add("CumSum", x, b.ints(b.axis(x)), exclusive=b.between(0, 1), reverse=b.between(0, 1))


@step
def reduce(b: Builder, x: str) -> str:
    op = "Reduce" + b.pick(["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"])
    if b.opset >= 18 or op == "ReduceSum":
        return b.add(op, x, b.ints([b.axis(x)]), keepdims=b.between(0, 1))
    return b.add(op, x, axes=[b.axis(x)], keepdims=b.between(0, 1))


@step
def transpose(b: Builder, x: str) -> str:
    return b.add("Transpose", x, perm=b.rng.permutation(b.values[x].ndim).tolist())


@step
def cut_and_join(b: Builder, x: str) -> str:
    axis = b.axis(x)
    bounds = (b.between(-8, 8), b.between(-8, 8), axis, b.pick([1, 2, -1, -3]))
    part = b.add("Slice", x, *(b.ints([number]) for number in bounds))
    return b.add("Concat", part, x, axis=axis)


@step
def pad(b: Builder, x: str) -> str:
    pads = [b.between(0, min(size - 1, 2)) for size in b.shape(x) * 2]
    return b.add("Pad", x, b.ints(pads), mode=b.pick(["constant", "reflect", "edge"]))


@step
def computed_shape(b: Builder, x: str) -> str:
    last = b.add("Gather", b.add("Shape", x), b.ints([-1]))
    flat = b.add("Reshape", x, b.add("Concat", b.ints([-1]), last, axis=0))
    return b.add("Expand", flat, b.add("Concat", b.ints([2, 1]), last, axis=0))


@step
def index(b: Builder, x: str) -> str:
    axis = b.axis(x)
    size = b.shape(x)[axis]
    op = b.pick(["Gather", "GatherElements", "ScatterND"])
    if op == "ScatterND":
        rows = b.rng.permutation(b.shape(x)[0])[:2, None]
        return b.add(op, x, b.ints(rows), b.weight(len(rows), *b.shape(x)[1:]))
    indices = b.rng.integers(-size, size, [3] if op == "Gather" else b.shape(x))
    return b.add(op, x, b.ints(indices), axis=axis)


@step
def sample(b: Builder, x: str) -> str:
    x = b.reshaped(x, 4)
    # On a long axis, a float coordinate is too coarse for the tolerance.
    if b.opset >= 17 and max(b.shape(x)) <= 64 and b.between(0, 1):
        grid = b.constant(b.normal([b.shape(x)[0], 3, 5, 2]))
        padding = b.pick(["zeros", "border", "reflection"])
        return b.add("GridSample", x, grid, padding_mode=padding, align_corners=b.between(0, 1))
    return b.add(
        "Resize",
        *[x, "", b.constant([1, 1, 2, b.pick([1, 2, 4])], np.float32)],
        mode=b.pick(["nearest", "linear", "cubic"]),
        coordinate_transformation_mode=b.pick(["half_pixel", "asymmetric"]),
    )


@step
def recurrent(b: Builder, x: str) -> str:
    x = b.reshaped(x, 3)
    op, gates = b.pick([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    direction, count = b.pick([("forward", 1), ("reverse", 1), ("bidirectional", 2)])
    hidden = b.between(1, 9)
    weights = [b.weight(count, gates * hidden, size) for size in (b.shape(x)[2], hidden)]
    operands = [x, *weights, b.weight(count, 2 * gates * hidden)]
    return b.pick(b.add_all(op, operands, 2, hidden_size=hidden, direction=direction))


@step
def select_by_data(b: Builder, x: str) -> str:
    source = b.reshaped(b.pick(b.inputs), 1)
    if b.between(0, 1):
        chosen = b.add_all("TopK", [source, b.ints([b.between(1, b.shape(source)[0])])], 2)[1]
    else:
        above = b.add("Greater", source, b.constant(np.median(b.values[source]) - 0.1, np.float32))
        chosen = b.add("Squeeze", b.add("NonZero", above), b.ints([0]))
    flat = b.reshaped(x, 1)
    return b.add("Gather", flat, b.add("Mod", chosen, b.add("Size", flat)))


@step
def quantise(b: Builder, x: str) -> str:
    shape, axis = b.shape(x), b.axis(x)
    small = b.constant(b.rng.integers(-128, 128, shape), np.int8)
    scales = b.constant(b.rng.uniform(0.001, 0.01, shape[axis]), np.float32)
    return b.add("Add", x, b.add("DequantizeLinear", small, scales, axis=axis))


@step
def branch(b: Builder, x: str) -> str:
    if b.between(0, 1):
        condition = b.add("Less", b.add("Size", x), b.ints(b.between(1, 200)))
    else:
        largest = b.add("ReduceMax", b.pick(b.inputs), keepdims=0)
        condition = b.add("Less", largest, b.constant(2, np.float32))
    then, otherwise = b.name(), b.name()
    return b.add(
        "If",
        condition,
        then_branch=subgraph([helper.make_node("Tanh", [x], [then])], [], [then]),
        else_branch=subgraph(
            [helper.make_node("Add", [x, b.weight()], [otherwise])], [], [otherwise]
        ),
    )


@step
def loop(b: Builder, x: str) -> str:
    i, going, state, more, scaled, after, copy = (b.name() for _ in range(7))
    nodes = [
        helper.make_node("Less", [i, b.ints(b.between(0, 5))], [more]),
        helper.make_node("Mul", [state, b.weight()], [scaled]),
        helper.make_node("Add", [scaled, x], [after]),
        helper.make_node("Neg", [after], [copy]),
    ]
    inputs = [port(i, np.array(0), []), port(going, np.array(True), [])]
    body = subgraph(nodes, [*inputs, port(state, b.values[x], None)], [more, after, copy])
    operands = [b.ints(b.between(1, 5)), b.constant(True), x]
    return b.pick(b.add_all("Loop", operands, 2, body=body))


@step
def scan(b: Builder, x: str) -> str:
    # Data may decide the shape of `x`, and must not decide the number of steps.
    rows = b.pick(b.inputs)
    state, row, total, after, copy = (b.name() for _ in range(5))
    nodes = [
        helper.make_node("Add", [state, row], [total]),
        helper.make_node("Tanh", [total], [copy]),
        helper.make_node("ReduceMean", [copy], [after], keepdims=0),
    ]
    inputs = [port(name, b.values[x], None) for name in (state, row)]
    results = b.add_all(
        "Scan",
        [b.add("ReduceMax", x, keepdims=0), rows],
        2,
        body=subgraph(nodes, inputs, [after, copy]),
        num_scan_inputs=1,
        scan_input_directions=[b.between(0, 1)],
        scan_output_axes=[b.between(0, 1)],
    )
    return b.pick(results)


@step
def call(b: Builder, x: str) -> str:
    leaky = helper.make_node("LeakyRelu", ["a"], ["t"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    nodes, name = [leaky, helper.make_node("Sub", ["t", "b"], ["c"])], b.name()
    opsets = [helper.make_opsetid("", b.opset)]
    b.functions.append(
        helper.make_function("local", name, ["a", "b"], ["c"], nodes, opsets, ["slope"])
    )
    return b.add(name, x, b.weight(), domain="local", slope=b.rng.uniform(0.1, 0.9))


def is_usable(value: Array) -> bool:
    fits = 1 <= value.ndim <= 5 and 0 < value.size <= MOST_ELEMENTS
    return fits and bool(np.all(np.abs(value) < LARGEST))


def build(seed: int) -> tuple[Builder, list[str], list[str]]:
    """Returns the builder, the results that no step read, and the kinds of the steps."""
    b = Builder(seed)
    unread: list[str] = []
    kinds = []
    for _ in range(STEPS):
        x, kind = b.pick(b.results[-3:]), b.pick(STEP_KINDS)
        result = kind(b, x)
        kinds.append(kind.__name__)
        unread = [name for name in unread if name != x] + [result]
        if is_usable(b.values[result]):
            b.results.append(result)
    return b, unread, kinds


def compare(graft: str, b: Builder, outputs: list[str], folder: Path) -> str | None:
    """Returns what is wrong, if anything is."""
    free = b.between(0, 1)
    inputs = [
        port(name, b.values[name], ["?" if free else size for size in b.shape(name)])
        for name in b.inputs
    ]
    (folder / "model.onnx").write_bytes(b.model(b.nodes, inputs, outputs).SerializeToString())
    command = [graft, "run", str(folder / "model.onnx"), "--threads", str(b.between(1, 2))]
    command += b.pick([[], [], ["--backends", "cpu_ref"]])
    for name in b.inputs:
        np.save(folder / f"in.{name}.npy", b.values[name])
        command += ["--in", f"{name}={folder}/in.{name}.npy"]
    for name in outputs:
        np.save(folder / f"out.{name}.npy", b.values[name])
        command += ["--out", f"{name}={folder}/got.{name}.npy"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode:
        return f"exit status {run.returncode}: {run.stderr.strip()}"
    for name in outputs:
        got, expected = np.load(folder / f"got.{name}.npy"), b.values[name]
        if got.shape != expected.shape:
            return f"{name} has the shape {got.shape}, and not {expected.shape}"
        error = np.abs(got - expected).max(initial=0) / np.abs(expected).max(initial=1)
        if not error <= TOLERANCE:
            return f"{name} is off by {error:.1e}"
    return None


def main(graft: str, count: str = "300", first_seed: str = "0") -> int:
    ort.set_default_logger_severity(4)
    steps: collections.Counter[str] = collections.Counter()
    failures = 0
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        b, outputs, kinds = build(seed)
        steps.update(kinds)
        folder = Path(tempfile.mkdtemp(prefix=f"graft-seed-{seed}-"))
        if fault := compare(graft, b, outputs, folder):
            failures += 1
            print(f"seed {seed}: {fault}\n  in {folder}")
        else:
            shutil.rmtree(folder)
    print(f"{count} graphs, with {steps.total()} steps of {len(steps)} kinds: {failures} differ")
    return int(failures > 0)


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
