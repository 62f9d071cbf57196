#!/bin/sh
# `graft conform` on the emulator. Run from the build folder.
set -eu
LD_LIBRARY_PATH="$PWD/tests/cuda/emulator/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export LD_LIBRARY_PATH

# conform CAPABILITY ORDER MULTIPROCESSORS OPTION...
conform() {
    export CUDA_EMULATOR_SM="$1" CUDA_EMULATOR_ORDER="$2" CUDA_EMULATOR_MULTIPROCESSORS="$3"
    shift 3
    tools/graft conform cuda_native --timeout 300 --save tests/cuda/conform-failures "$@"
}

conform 90 0 132 --cases 200 --max-flops 1e5
conform 86 1 28 --cases 60 --max-flops 1e5 --seed 3 --op conv,matmul
conform 75 2 2 --cases 40 --max-flops 1e5 --seed 2 --op conv,matmul
