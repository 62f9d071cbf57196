"""Writes the models of the Godot demo and of its tests. Their weights are set here, not trained."""

from pathlib import Path

import onnx
import onnx.parser

TESTS = Path(__file__).parent
DEMO = TESTS.parents[1] / "bindings/godot/demo"

MODELS = {
    # Heads for the target plus the character's own place, on a curve, with momentum.
    DEMO / "policy.onnx": """
        (float[N, 4] seen, float[N, 2] velocity) => (float[N, 2] step, float[N, 2] next_velocity)
        <float[4, 2] aim = {2, 0, 0, 2, 2, 0, 0, 2}, float[2, 2] turn = {0.1, 0.03, -0.03, 0.1},
         float keep = {0.9}, float speed = {4}> {
            offset = MatMul(seen, aim)
            wish = Tanh(offset)
            push = MatMul(wish, turn)
            kept = Mul(velocity, keep)
            next_velocity = Add(kept, push)
            step = Mul(next_velocity, speed)
        }""",
    # Darkens each channel by the size of its Laplacian.
    DEMO / "ink.onnx": f"""
        (float[1, 3, H, W] x, float[1] strength) => (float[1, 3, H, W] y)
        <float[3, 1, 3, 3] laplacian = {{{", ".join(["0, 1, 0, 1, -4, 1, 0, 1, 0"] * 3)}}},
         float zero = {{0}}, float one = {{1}}> {{
            edges = Conv<group = 3, pads = [1, 1, 1, 1]>(x, laplacian)
            size = Abs(edges)
            ink = Mul(size, strength)
            light = Sub(one, ink)
            clipped = Clip(light, zero, one)
            y = Mul(x, clipped)
        }}""",
    TESTS / "types.onnx": """
        (int64[K] ids, float16[2] halves, bool[3] mask, float[A, B] grid)
            => (float[K] picked, float16[2] doubled, int64[1, M] found, float[B, A] turned)
        <float[3] table = {10, 20, 30}> {
            picked = Gather(table, ids)
            doubled = Add(halves, halves)
            found = NonZero(mask)
            turned = Transpose(grid)
        }""",
    # Its batch is fixed, and its weights lie in a second file.
    TESTS / "external.onnx": """
        (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }""",
}


def main() -> None:
    for path, text in MODELS.items():
        model = onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["": 17]> {path.stem} {text}'
        )
        if path.stem == "external":
            weight = model.graph.initializer[0]
            weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), "w"))
            (TESTS / "external.data").unlink(missing_ok=True)
            onnx.save(
                model, path, save_as_external_data=True, location="external.data", size_threshold=0
            )
        else:
            onnx.save(model, path)


if __name__ == "__main__":
    main()
