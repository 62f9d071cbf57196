#!/bin/sh
# Runs the tests of a current onnx package, which micromamba installs in the build folder.
# Usage: current_onnx.sh BUILD_FOLDER [VERSION]
set -eu

build=${1:?usage: current_onnx.sh BUILD_FOLDER [VERSION]}
version=${2:-1.22}
prefix=$(cd "$build" && pwd)/onnx-$version

if [ ! -d "$prefix" ]; then
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge --no-deps "onnx=$version"
fi
data=$(find "$prefix" -type d -path '*/onnx/backend/test/data' | head -n 1)
make -C "$build" all tests/onnx/conformance
"$build/tests/onnx/conformance" "$data"
