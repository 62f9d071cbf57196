"""ONNX's own test runner, on the ops that most models are made of."""

import warnings

import graft.onnx_backend
import numpy as np
import onnx
import onnx.backend.test

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    runner = onnx.backend.test.BackendTest(graft.onnx_backend, __name__)
runner.include(
    r"^test_(conv|convtranspose|basic_conv|gemm|matmul|softmax|lstm|gru|resize|gather|"
    r"layer_normalization|averagepool|concat|slice|reshape|transpose|sigmoid|nonzero|where)_"
)
# In these ONNX's reference differs from ONNX Runtime, whose results Graft gives.
runner.exclude(r"downsample_scales_(linear|cubic)_align_corners|large_count_include_pad_is_1_ceil")
runner.exclude(r"_cuda$")
OnnxBackendNodeModelTest = runner.test_cases["OnnxBackendNodeModelTest"]
for name, method in list(vars(OnnxBackendNodeModelTest).items()):
    if getattr(method, "__unittest_skip__", False):
        delattr(OnnxBackendNodeModelTest, name)


def test_one_node():
    node = onnx.helper.make_node("Relu", ["x"], ["y"])
    assert graft.onnx_backend.run_node(node, [np.array([-1, 2], "f4")])[0].tolist() == [0, 2]
