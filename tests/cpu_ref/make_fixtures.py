"""Writes fixtures.tsv: what PyTorch gives in float64, or ONNX's reference for resize.

    python make_fixtures.py > fixtures.tsv
    python make_fixtures.py 30 > many.tsv && test_fixtures many.tsv     (30 times the random cases)

A line holds an op, its inputs and attributes as tests/support spells them, the output's shape, a
weighted sum of all its elements, and some of them, evenly spaced. The inputs are not stored: both
sides draw them from SplitMix64, seeded with the line's number.
"""

import itertools
import json
import math
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator
from torch import Tensor
from torch.nn import functional

SAMPLES = 12
INPUT_RANGE = 4
MASK = 2**64 - 1

Shape = Sequence[int]


@dataclass
class Case:
    op: str
    shapes: Sequence[Shape]
    attrs: dict[str, Any]
    compute: Callable[..., Tensor]


def reals(state: int) -> Iterator[float]:
    """test_random_real, over and over."""
    while True:
        state = (state + 0x9E3779B97F4A7C15) & MASK
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
        yield ((z ^ z >> 31) >> 11) * 2.0**-52 - 1


def draw(source: Iterator[float], shape: Shape) -> Tensor:
    """Values that f16 holds exactly, so that one line serves both float types."""
    values = torch.tensor(list(itertools.islice(source, math.prod(shape))), dtype=torch.float32)
    return (values * INPUT_RANGE).half().double().reshape(tuple(shape))


def ints(count: int, least: int, most: int) -> list[int]:
    return [random.randint(least, most) for _ in range(count)]


def pad(x: Tensor, padding: Shape, value: float = 0) -> Tensor:
    """Pads the last axes by all beginnings, then all ends. Negative amounts crop."""
    axes = len(padding) // 2
    pairs = [padding[i + end] for i in reversed(range(axes)) for end in (0, axes)]
    return functional.pad(x, pairs, value=value)


def conv_case(axes: int, transposed: bool, grouped: bool, dilated: bool) -> Case:
    groups = random.randint(2, 3) if grouped else 1
    group_in, group_out = ints(2, 1, 3)
    kernel, stride, padding = ints(axes, 1, 4), ints(axes, 1, 3), ints(2 * axes, 0, 2)
    dilation = ints(axes, 2, 3) if dilated else [1] * axes
    size = [(k - 1) * d + random.randint(1, 5) for k, d in zip(kernel, dilation, strict=True)]
    common: dict[str, Any] = {"groups": groups, "stride": stride, "dilation": dilation}
    weights = [groups * group_out, group_in, *kernel]
    if transposed:
        size = ints(axes, 5, 6)
        weights = [groups * group_in, group_out, *kernel]
        limits = map(max, stride, dilation)
        common["output_padding"] = [random.randrange(limit) for limit in limits]
    if random.random() < 0.25:
        size[-1] += 300 // axes**2

    def compute(x: Tensor, *rest: Tensor) -> Tensor:
        if transposed:
            full = getattr(functional, f"conv_transpose{axes}d")(x, *rest, **common)
            return pad(full, [-p for p in padding])
        y: Tensor = getattr(functional, f"conv{axes}d")(pad(x, padding), *rest, **common)
        return y

    shapes = [[random.randint(1, 2), groups * group_in, *size], weights, [groups * group_out]]
    attrs = {"transposed": transposed, "padding": padding, **common}
    return Case("conv", shapes[: random.randint(2, 3)], attrs, compute)


def pool_case(axes: int, kind: str, ceil_mode: bool) -> Case:
    kernel = ints(axes, 2, 4)
    common: dict[str, Any] = {"stride": ints(axes, 1, 3), "ceil_mode": ceil_mode}
    common["padding"] = [random.randint(0, k // 2) for k in kernel]
    if kind == "max":
        common["dilation"] = ints(axes, 1, 2)
    else:
        common["count_include_pad"] = kind == "padded"
    name = "max" if kind == "max" else "avg"
    compute = partial(getattr(functional, f"{name}_pool{axes}d"), kernel_size=kernel, **common)
    attrs = {"function": "max" if kind == "max" else "average", "kernel": kernel, **common}
    return Case("pool", [[2, 2, *ints(axes, 7, 10)]], attrs, compute)


ONNX_NAMES = {
    "coordinates": "coordinate_transformation_mode",
    "rounding": "nearest_mode",
    "aspect": "keep_aspect_ratio_policy",
    "cubic_a": "cubic_coeff_a",
    "extrapolation": "extrapolation_value",
}


def onnx_resize(attrs: dict[str, Any], x: Tensor) -> Tensor:
    feeds = {"x": x.numpy()}
    feeds |= {name: np.array(attrs[name]) for name in ("roi", "scales", "sizes") if name in attrs}
    inputs = [name if name in feeds else "" for name in ("x", "roi", "scales", "sizes")]
    rest = {ONNX_NAMES.get(name, name): v for name, v in attrs.items() if name not in feeds}
    node = onnx.helper.make_node("Resize", inputs, ["y"], **rest)
    evaluator: Any = ReferenceEvaluator(node)
    # As the f32 that the node holds, it would drag the filter down to single precision.
    evaluator.rt_nodes_[0].cubic_coeff_a = attrs.get("cubic_a")
    results = evaluator.run(None, feeds)
    return torch.tensor(np.ascontiguousarray(results[0]))


def resize_case(mode: str, coordinates: str, by: str) -> Case:
    attrs: dict[str, Any] = {"mode": mode, "coordinates": coordinates}
    attrs["axes"] = random.choice([[2, 3], [-1, 2], [1, 2], [3], [1, 2, 3]])
    count = len(attrs["axes"])
    if by == "scales":
        attrs["scales"] = random.choices([0.3, 0.5, 0.6, 0.8, 1.0, 1.3, 1.5, 2.0, 2.7], k=count)
    else:
        attrs["sizes"] = random.choices([1, 3, 4, 5, 8, 11, 12], k=count)
        attrs["aspect"] = random.choice(["stretch", "stretch", "not_larger", "not_smaller"])
    if mode == "nearest":
        roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        attrs["rounding"] = random.choice(roundings)
    else:
        attrs["antialias"], attrs["exclude_outside"] = (random.random() < 0.5 for _ in range(2))
        attrs["cubic_a"] = random.choice([-0.75, -0.5])
    if coordinates == "tf_crop_and_resize":
        starts = random.choices([-0.2, 0.0, 0.3], k=count)
        attrs["roi"] = starts + random.choices([0.7, 1.0, 1.2], k=count)
        attrs["extrapolation"] = 2.5
    largest = 7
    if coordinates == "half_pixel_symmetric":
        # Otherwise it meets positions such as 1 + 2**-52. ONNX's code rounds those down to choose
        # the neighbours but not to weigh them, and so is a whole pixel out.
        largest = 6
        attrs.pop("aspect", None)
    return Case("resize", [[2, *ints(3, 4, largest)]], attrs, partial(onnx_resize, attrs))


def matmul_case(a_rank: int, b_rank: int) -> Case:
    rows, depth, columns = *ints(2, 1, 5), random.choice([1, 3, 4, 300])
    a = [random.choice([1, 2]), random.choice([1, 3]), rows, depth][-a_rank:]
    b = [random.choice([1, 2]), random.choice([1, 3]), depth, columns][-b_rank:]
    b = b if b_rank > 1 else [depth]
    flip_a, flip_b = (rank > 1 and random.random() < 0.5 for rank in (a_rank, b_rank))
    result = (torch.zeros(a) @ torch.zeros(b)).shape
    bias = [random.choice([1, size]) for size in result][random.randint(0, len(result)) :]
    for shape, flip in ((a, flip_a), (b, flip_b)):
        if flip:
            shape[-2], shape[-1] = shape[-1], shape[-2]

    def compute(x: Tensor, y: Tensor, z: Tensor | float = 0) -> Tensor:
        return (x.mT if flip_a else x) @ (y.mT if flip_b else y) + z

    attrs = {"transpose_a": flip_a, "transpose_b": flip_b}
    return Case("matmul", [a, b, bias][: random.choice([2, 3, 3])], attrs, compute)


def pad_case(mode: str) -> Case:
    padding = ints(6, -1, 5)

    def compute(x: Tensor) -> Tensor:
        cropped = pad(x, [min(p, 0) for p in padding]).numpy()
        widths = [(max(padding[i], 0), max(padding[3 + i], 0)) for i in range(3)]
        extra: Any = {"mode": mode} | ({"constant_values": 1.5} if mode == "constant" else {})
        return torch.tensor(np.pad(cropped, widths, **extra))

    return Case("pad", [ints(3, 3, 5)], {"mode": mode, "padding": padding, "value": 1.5}, compute)


def random_cases() -> Iterator[Case]:
    both = (False, True)
    for _ in range(2):
        yield from itertools.starmap(conv_case, itertools.product((1, 2, 3), both, both, both))
    kinds = ("max", "average", "padded")
    yield from itertools.starmap(pool_case, itertools.product((1, 2, 3), kinds, both))
    yield from itertools.starmap(matmul_case, itertools.product((1, 2, 3, 4), repeat=2))
    yield from map(pad_case, ("constant", "reflect", "edge", "wrap") * 2)
    coordinates = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners")
    yield from itertools.starmap(
        resize_case,
        itertools.product(
            ("nearest", "nearest", "linear", "cubic"),
            (*coordinates, "asymmetric", "tf_crop_and_resize"),
            ("scales", "sizes"),
        ),
    )


def elementwise_cases() -> Iterator[Case]:
    one = [[5, 8]]
    for name in ("relu", "leaky_relu", "elu", "silu", "gelu", "softplus", "mish"):
        yield Case(name, one, {}, getattr(functional, name))
    for name in "sigmoid tanh erf sqrt reciprocal exp log sin cos floor ceil round neg abs".split():
        yield Case(name, one, {}, getattr(torch, name))
    yield Case("gelu_tanh", one, {}, partial(functional.gelu, approximate="tanh"))
    yield Case("hard_swish", one, {}, functional.hardswish)
    yield Case("hard_sigmoid", one, {"alpha": 1 / 6}, functional.hardsigmoid)
    yield Case("clip", one, {"alpha": 0, "beta": 2}, lambda x: x.clamp(0, 2))
    yield Case("elu", one, {"alpha": 1.67326324, "beta": 1.05070099}, functional.selu)
    two = [[2, 1, 4], [3, 1]]
    renamed = {"mod": "remainder", "min": "minimum", "max": "maximum", "equal": "eq"}
    for name in "add sub mul div mod fmod pow min max equal less greater".split():
        yield Case(name, two, {}, getattr(torch, renamed.get(name, name)))
    yield Case("prelu", [[2, 3, 4], [3, 1]], {}, lambda x, a: functional.prelu(x, a.flatten()))


def statistics_cases() -> Iterator[Case]:
    x = [2, 6, 3, 4]
    reducers: dict[str, Callable[..., Tensor]] = {"sum": torch.sum, "mean": torch.mean}
    reducers |= {"max": torch.amax, "min": torch.amin, "l2": torch.linalg.vector_norm}
    for (name, reducer), axes in itertools.product(reducers.items(), ([-1, 1], [0, 1, 2, 3])):
        attrs = {"function": name, "axes": axes, "keep_dims": len(axes) == 2}
        yield Case("reduce", [x], attrs, partial(reducer, dim=axes, keepdim=len(axes) == 2))
    yield Case("reduce", [x], {"function": "prod", "axes": [2]}, lambda t: t.prod(2, True))
    for axis in (0, 1, -1):
        yield Case("argmax", [x], {"axis": axis}, partial(torch.argmax, dim=axis, keepdim=True))
        yield Case("softmax", [x], {"axis": axis}, partial(torch.softmax, dim=axis))
        yield Case(
            "softmax", [x], {"axis": axis, "log": True}, partial(torch.log_softmax, dim=axis)
        )
    yield Case("pool", [x], {"function": "average"}, lambda t: t.mean((2, 3), True))
    yield Case(
        "batch_norm",
        [x, [6], [6], [6], [6]],
        {"epsilon": 4.5},
        lambda t, scale, bias, mean, var: functional.batch_norm(t, mean, var, scale, bias, eps=4.5),
    )
    yield Case("group_norm", [x], {}, functional.instance_norm)
    yield Case(
        "group_norm",
        [x, [6], [6]],
        {"groups": 2, "epsilon": 0.5},
        lambda t, scale, bias: functional.group_norm(t, 2, scale, bias, 0.5),
    )
    yield Case("layer_norm", [x], {}, lambda t: functional.layer_norm(t, [4]))
    yield Case(
        "layer_norm",
        [x, [3, 1], [6, 1, 4]],
        {"axis": -2},
        lambda t, scale, bias: functional.layer_norm(t, [3, 4]) * scale + bias,
    )


def movement_cases() -> Iterator[Case]:
    x = [2, 8, 4, 6]
    crd = {"block": 2, "order": "crd"}
    yield Case("depth_to_space", [x], crd, lambda t: functional.pixel_shuffle(t, 2))
    yield Case("space_to_depth", [x], crd, lambda t: functional.pixel_unshuffle(t, 2))
    yield Case(
        "depth_to_space",
        [x],
        {"block": 2},
        lambda t: t.reshape(2, 2, 2, 2, 4, 6).permute(0, 3, 4, 1, 5, 2).reshape(2, 2, 8, 12),
    )
    yield Case(
        "space_to_depth",
        [x],
        {"block": 2},
        lambda t: t.reshape(2, 8, 2, 2, 3, 2).permute(0, 3, 5, 1, 2, 4).reshape(2, 32, 2, 3),
    )
    yield Case("transpose", [x], {}, lambda t: t.permute(3, 2, 1, 0))
    yield Case("transpose", [x], {"perm": [2, 0, 3, 1]}, lambda t: t.permute(2, 0, 3, 1))
    parts = [[2, 1, 3], [2, 0, 3], [2, 4, 3]]
    yield Case("concat", parts, {"axis": -2}, lambda *all_parts: torch.cat(all_parts, 1))
    yield Case(
        "slice",
        [x],
        {"starts": [-1, 1], "ends": [-99, 99], "axes": [3, 1], "steps": [-2, 3]},
        lambda t: t.flip(3)[:, 1::3, :, ::2],
    )
    yield Case("tile", [[2, 1, 3]], {"repeats": [2, 3, 2]}, lambda t: t.repeat(2, 3, 2))
    yield Case("expand", [[3, 1]], {"shape": [2, 1, 4]}, lambda t: t.expand(2, 3, 4))


def recurrent_case(cell: str, directions: int) -> Case:
    """PyTorch orders the gates differently, and its GRU resets after the product."""
    order = {"lstm": [0, 2, 3, 1], "gru": [1, 0, 2], "rnn": [0]}[cell]
    steps, batch, size, hidden = 4, 2, 3, 5
    rows = len(order) * hidden

    def compute(x: Tensor, w: Tensor, r: Tensor, bias: Tensor) -> Tensor:
        layer = getattr(torch.nn, cell.upper())(size, hidden, bidirectional=directions == 2)
        parameters = iter(layer.parameters())
        for i in range(directions):
            for given in (w[i], r[i], *bias[i].chunk(2)):
                next(parameters).data = given.unflatten(0, (-1, hidden))[order].flatten(0, 1)
        y: Tensor = layer(x)[0].detach()
        return y.unflatten(2, (directions, hidden)).transpose(1, 2)

    weights = [[directions, rows, size], [directions, rows, hidden], [directions, 2 * rows]]
    direction = "bidirectional" if directions == 2 else "forward"
    attrs = {"cell": cell, "direction": direction, "linear_before_reset": True}
    return Case("recurrent", [[steps, batch, size], *weights], attrs, compute)


def dft_case(inverse: bool, onesided: bool, length: int) -> Case:
    transforms = [[torch.fft.fft, torch.fft.rfft], [torch.fft.ifft, torch.fft.irfft]]
    real = onesided and not inverse

    def compute(x: Tensor) -> Tensor:
        signal = x[..., 0] if real else torch.view_as_complex(x)
        y: Tensor = transforms[inverse][onesided](signal, length or None, 1)
        return torch.view_as_real(y) if y.is_complex() else y[..., None]

    attrs = {"axis": 1, "inverse": inverse, "onesided": onesided, "length": length}
    return Case("dft", [[2, 6, 3, 1 if real else 2]], attrs, compute)


def later_cases() -> Iterator[Case]:
    """Ops that came after release 1.0. They are last, since a line's number seeds it."""
    both = [False, True]
    for name in ["tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"]:
        yield Case(name, [[3, 17]], {}, getattr(torch, name))
    for cell, directions in itertools.product(["lstm", "gru", "rnn"], [1, 2]):
        yield recurrent_case(cell, directions)
    for inverse, onesided, length in itertools.product(both, both, [0, 5, 16]):
        yield dft_case(inverse, onesided, length)
    modes = [("linear", 2), ("nearest", 2), ("cubic", 2), ("linear", 3), ("nearest", 3)]
    for (mode, axes), padding in itertools.product(modes, ["zeros", "border", "reflection"]):
        for corners in both:
            attrs: dict[str, Any] = {"padding_mode": padding, "align_corners": corners}
            shapes = [[2, 2, *[3, 4, 5][:axes]], [2, *[7] * axes, axes]]
            spelled = mode if mode == "nearest" else "bi" + mode
            sample = partial(functional.grid_sample, mode=spelled, **attrs)
            yield Case("grid_sample", shapes, {"mode": mode, **attrs}, sample)
    yield Case("cumsum", [[3, 9, 2]], {"axis": 1}, lambda t: t.cumsum(1))
    yield Case("top_k", [[3, 40, 2]], {"axis": 1, "k": 17}, lambda t: t.topk(17, 1).values)


def spell(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).replace('"', "'")


def line(case: Case, number: int) -> str:
    source = reals(number)
    result = case.compute(*(draw(source, shape) for shape in case.shapes)).double()
    values = result.flatten()
    total = (values.nan_to_num(0, 0, 0) * draw(source, values.shape)).sum()
    samples = values[:: len(values) // SAMPLES + 1].tolist()
    inputs = " ".join(f"f32{spell(shape)}" for shape in case.shapes)
    numbers = " ".join(f"{value:.8g}" for value in [total.item(), *samples])
    return "\t".join([case.op, inputs, spell(case.attrs)[1:-1], spell(result.shape), numbers])


def main() -> None:
    random.seed(1)
    torch.set_num_threads(1)
    cases = [*elementwise_cases(), *statistics_cases(), *movement_cases()]
    for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 1):
        cases += random_cases()
    for number, case in enumerate([*cases, *later_cases()], 1):
        print(line(case, number))


if __name__ == "__main__":
    main()
