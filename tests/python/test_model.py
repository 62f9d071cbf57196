"""The installed package, as a user calls it."""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import graft
import numpy as np
import pytest
from onnx import parser

ROOT = Path(__file__).resolve().parents[2]
UPSCALE = ROOT / "graphs" / "upscale.json"


def from_text(signature, body, **options):
    text = f'<ir_version: 8, opset_import: ["": 18]> g {signature} {{ {body} }}'
    return graft.load(parser.parse_model(text).SerializeToString(), **options)


def square(**options):
    return from_text("(float[N, M] x) => (float[N, M] y)", "y = Mul(x, x)", **options)


def total():
    signature = "(float[N] x, float[N] sum) => (float[N] y, float[N] next)"
    return from_text(signature, "next = Add(x, sum) y = Neg(next)", state={"sum": "next"})


def test_structs_match_the_headers(tmp_path):
    lines = [f"#include <graft/{name}.h>" for name in ("onnx", "tiles", "tune")]
    for struct in vars(graft._c).values():
        for name, _ in getattr(struct, "_fields_", []):
            field, kind = getattr(struct, name), struct.__name__
            test = f"offsetof({kind}, {name}) == {field.offset}"
            test += f" && sizeof((({kind} *)0)->{name}) == {field.size}"
            lines.append(f'_Static_assert({test}, "{kind}.{name}");')
    assert len(lines) > 100
    (tmp_path / "check.c").write_text("\n".join(lines))
    folders = [f"-I{ROOT / part / 'include'}" for part in ("core", "onnx")]
    subprocess.run(["cc", "-fsyntax-only", *folders, tmp_path / "check.c"], check=True)


def test_it_follows_shapes_and_gives_fresh_arrays():
    model, results = square(), []
    for rows in [2, 3, 0, 1, 5, 6, 7, 2, 2]:
        x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
        results.append((x, model.run({"x": x})["y"]))
    for x, y in results:
        np.testing.assert_array_equal(y, x * x, strict=True)
    assert model.inputs == [graft.Input("x", np.dtype("f4"), ("N", "M"))]


class Tensor:
    """What PyTorch's tensors offer, when they need a gradient."""

    dtype = "torch.float32"

    def __init__(self, values, attached=True):
        self.values, self.attached = values, attached

    def detach(self):
        return Tensor(self.values, attached=False)

    def cpu(self):
        return self

    def __array__(self, dtype=None, copy=None):
        assert not self.attached
        return self.values


def forms_of(x):
    frozen = x.copy()
    frozen.flags.writeable = False
    odd = np.frombuffer(bytearray(x.nbytes + 1), np.float32, offset=1).reshape(x.shape)
    odd[:] = x
    wide = np.repeat(x, 2, 1)[:, ::2]
    others = [x.astype(kind) for kind in ("f8", "f2", ">f4", "i8")]
    return [x, frozen, odd, wide, np.asfortranarray(x), x.tolist(), Tensor(x), *others]


def test_any_form_of_array_works():
    model, x = square(), np.arange(6, dtype=np.float32).reshape(2, 3)
    for form in forms_of(x):
        model.run({"x": np.zeros_like(x)})
        np.testing.assert_array_equal(model.run({"x": form})["y"], x * x)
        np.testing.assert_array_equal(model.run(form)["y"], x * x)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({}, "no value is given for x"),
        ({"x": np.ones((2, 2), "f4"), "z": 1}, "no input 'z'"),
        ({"x": np.ones(3)}, r"expected the shape \[N,M\]"),
        ({"x": 3.0}, "not one number"),
        ({"x": [["a"]]}, "cannot be"),
    ],
)
def test_bad_inputs_are_named(inputs, words):
    model = square()
    model.run({"x": np.ones((2, 2), "f4")})
    with pytest.raises(graft.InvalidError, match=words):
        model.run(inputs)


def test_integers_are_never_cut():
    model = from_text("(int32[N] x) => (int32[N] y)", "y = Neg(x)")
    assert model.run([1.0, 2.0])["y"].tolist() == [-1, -2]
    for values in ([2**40], [0.5], [np.nan]):
        with pytest.raises(graft.InvalidError, match="cannot hold"):
            model.run(values)


def test_bad_files_carry_the_message(tmp_path):
    with pytest.raises(graft.FileError, match="é absent.onnx"):
        graft.load(tmp_path / "é absent.onnx")
    with pytest.raises(graft.UnsupportedError, match="Det"):
        from_text("(float[2, 2] x) => (float y)", "y = Det(x)")
    with pytest.raises(graft.OutOfMemoryError):
        graft.load(UPSCALE, memory_limit=2_000_000).run(np.zeros((1, 3, 500, 500), "f4"))


def test_shapes_that_data_decides():
    model = from_text("(float[N] x) => (int64[1, M] at, float[N] y)", "at = NonZero(x) y = Neg(x)")
    for x, places in [([0, 1, 2], [1, 2]), ([0, 0, 0], []), ([1, 0, 0], [0])]:
        results = model.run(np.array(x, "f4"))
        assert list(results) == ["at", "y"] and results["at"].tolist() == [places]


def test_other_outputs_and_freed_axes():
    model = from_text(
        "(float[2] x) => (float[2] y)", "a = Neg(x) y = Exp(a)", outputs=["a"], shapes={"x": [None]}
    )
    assert model.run([1, 2, 3])["a"].tolist() == [-1, -2, -3]


def test_state_survives_a_swap():
    model = total()
    assert model.run([1, 2])["y"].tolist() == [-1, -2]
    model.configure(backends=["cpu_ref"])
    assert model.run([1, 2])["y"].tolist() == [-2, -4]
    assert {node.backend for node in model.explain().nodes} == {"cpu_ref"}
    with pytest.raises(graft.UnsupportedError, match="did you mean 'cpu_simd'"):
        model.configure(backends="cpu_sind")
    assert model.verify([5, 5]) == 0
    assert model.state("sum").tolist() == [2, 4]
    assert model.run({"x": [1, 1], "sum": [10, 20]})["y"].tolist() == [-11, -21]
    model.reset_state()
    assert model.run([1, 1])["y"].tolist() == [-1, -1]


def test_explain_verify_and_the_log(caplog):
    x = np.random.default_rng(0).random((1, 3, 12, 12))
    model = graft.load(UPSCALE, deny=["cpu_simd:conv:transposed", "absent"])
    with caplog.at_level(logging.WARNING):
        report = model.explain(x)
    assert "names 'absent'" in caplog.text
    assert next(node for node in report.nodes if node.name == "enlarge").backend == "cpu_ref"
    assert "! cpu_simd: " in str(report)
    assert 0 < model.verify(x) < 1e-4
    assert {"cpu_simd", "cpu_ref"} <= {each.name for each in graft.plugins() if each.available}


def test_tuning_and_tiles():
    x, shares = np.random.default_rng(0).random((1, 3, 41, 50)), []
    model = graft.load(UPSCALE, backends="cpu_ref,cpu_simd")
    text = model.tune(x, progress=shares.append)
    again = graft.load(UPSCALE, backends="cpu_ref,cpu_simd", tuning=text)
    assert shares and {node.backend for node in again.explain(x).nodes} == {"cpu_simd"}
    tiled = graft.load(UPSCALE).run_tiled(x, tile=32, progress=shares.append)["y"]
    np.testing.assert_allclose(tiled, again.run(x)["y"], atol=1e-4)
    assert shares[-1] == 1
    with pytest.raises(ZeroDivisionError):
        model.run_tiled(x, tile=32, progress=lambda share: 1 / 0)


@pytest.fixture
def ctrl_c():
    """A shell's background job inherits an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_long_run(tmp_path, ctrl_c):
    """The run would take minutes. That the timer fires at all shows that the GIL is free."""
    nodes = [
        {"op": "matmul", "inputs": [f"v{i}", "v0"], "outputs": [f"v{i + 1}"]} for i in range(9999)
    ]
    inputs = [{"name": "v0", "dtype": "f32", "shape": ["N", "N"]}]
    graph = {"graft": 1, "inputs": inputs, "nodes": nodes, "outputs": ["v9999"]}
    (tmp_path / "long.json").write_text(json.dumps(graph))
    model, x = graft.load(tmp_path / "long.json", backends="cpu_ref"), np.eye(300, dtype="f4")
    model.explain(x)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.run(x)
    assert model.run([[1]])["v9999"].tolist() == [[1]]


def test_threads_share_a_model():
    model, wrong = square(), []

    def work(rows):
        x = np.full((rows, 64), rows, "f4")
        wrong.extend(rows for _ in range(200) if (model.run({"x": x})["y"] != rows * rows).any())

    threads = [threading.Thread(target=work, args=[rows]) for rows in range(1, 7)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong


def test_a_mapping_need_not_keep_its_values(tmp_path):
    model = from_text("(float[N] a, float[N] b) => (float[N] y)", "y = Sub(a, b)")
    np.savez(tmp_path / "in.npz", a=np.full(64, 5, "f4"), b=np.full(64, 2, "f4"))
    for _ in range(3):
        assert model.run(np.load(tmp_path / "in.npz"))["y"].tolist() == [3] * 64


DOUBLE_FOR_EACH = """n = Size(x) y = Loop(n, , %s) <body = b (int64 i, bool on, float[K] v) =>
    (bool still, float[K] twice) { still = Identity(on) twice = Add(v, v) }>"""


def test_a_loop_over_a_free_axis_follows_the_shapes():
    model = from_text("(float[N] x) => (float[N] y)", DOUBLE_FOR_EACH % "x")
    for count in [2, 3, 2, 1]:
        assert model.run(np.ones(count))["y"].tolist() == [2**count] * count
    model.configure(backends="cpu_ref")
    assert model.run({"x": [1, 2]})["y"].tolist() == [4, 8]
    assert model.verify([1, 2, 3]) == 0
    with pytest.raises(graft.UnsupportedError, match="Det"):
        from_text("(float[N] x) => (float z)", DOUBLE_FOR_EACH % "x" + " z = Det(y)")


def test_such_a_loop_keeps_its_state():
    signature = "(float[N] x, float[1] h) => (float[1] y, float[1] out)"
    model = from_text(signature, DOUBLE_FOR_EACH % "h" + " out = Neg(y)", state={"h": "y"})
    assert model.run({"x": [0], "h": [1]})["out"].tolist() == [-2]
    assert model.run([0, 0, 0])["out"].tolist() == [-16]
    assert model.run([0])["out"].tolist() == [-32]


def test_scalars_and_inputs_of_any_rank():
    model = from_text("(float a, float[] x) => (float[] y)", "y = Mul(a, x)")
    for x in [3, [1, 2], [[1], [2]], np.float32(4), np.array(5, "f4")]:
        y = model.run({"a": 2, "x": x})["y"]
        np.testing.assert_array_equal(y, 2 * np.array(x, "f4"), strict=True)


def test_ctrl_c_is_not_lost_in_the_log(ctrl_c):
    class Interrupter(logging.Handler):
        def emit(self, record):
            signal.raise_signal(signal.SIGINT)

    model, handler = square(deny="absent"), Interrupter()
    logging.getLogger("graft").addHandler(handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.run([[1]])
    finally:
        logging.getLogger("graft").removeHandler(handler)
    assert model.run([[3]])["y"].tolist() == [[9]]


def test_it_runs_where_no_thread_can_start(monkeypatch):
    """As in an atexit handler, from Python 3.12 on."""

    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert square().run([[3]])["y"].tolist() == [[9]]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_fork_and_an_exit_in_mid_run():
    script = f"""
import graft, numpy, os, threading
model, x = graft.load({str(UPSCALE)!r}), numpy.ones((1, 3, 32, 32), "f4")
y = model.run(x)["y"]
if not os.fork():
    raise SystemExit(int((model.run(x)["y"] != y).any()))
assert os.wait()[1] == 0
threading.Thread(target=lambda: [model.run(x) for _ in iter(int, 1)], daemon=True).start()
"""
    done = subprocess.run([sys.executable, "-Wignore", "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
