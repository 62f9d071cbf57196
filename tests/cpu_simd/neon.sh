#!/usr/bin/env bash
# Cross-compiles cpu_simd's tests for 64-bit Arm and runs them under qemu-user.
#
#   tests/cpu_simd/neon.sh [BUILD_FOLDER]
#
# It needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user, and a `configure`.
# The Arm builds of cJSON and Check are unpacked in the build folder; nothing is installed.
set -euo pipefail
source_dir=$(cd "$(dirname "$0")/../.." && pwd)
host=aarch64-linux-gnu

for tool in $host-gcc qemu-aarch64; do
    if ! command -v "$tool" >/dev/null; then
        echo "skipped: $tool is missing" >&2
        exit 77
    fi
done
mkdir -p "${1:-build-neon}"
cd "${1:-build-neon}"
libraries=$PWD/arm64/usr/lib/$host

[ -e "$libraries/pkgconfig/check.pc" ] || "$source_dir/tests/support/unpack_packages.sh" arm64 arm64 \
    libcjson1 libcjson-dev check libsubunit0 libsubunit-dev
[ -e Makefile ] || PKG_CONFIG_LIBDIR=$libraries/pkgconfig PKG_CONFIG_SYSROOT_DIR=$PWD/arm64 \
    "$source_dir/configure" --quiet --host=$host --enable-werror --disable-static --without-cuda \
    --without-onnx CFLAGS=-O1 CPPFLAGS="-I$PWD/arm64/usr/include" \
    LDFLAGS="-L$libraries -Wl,-rpath-link,$libraries" >/dev/null

tests=()
for file in "$source_dir"/tests/cpu_simd/*test*.c; do
    tests+=("tests/cpu_simd/$(basename "$file" .c)")
done
make -s -j"$(nproc)" all-local "${tests[@]}"

# Each program is the real one behind libtool's script. The other builds have run natively.
qemu=(qemu-aarch64 -L "/usr/$host" -E LD_LIBRARY_PATH="$PWD/core/.libs:$libraries")
export GRAFT_TEST_ONE_ISA=1
printf '%s\n' "${tests[@]/cpu_simd/cpu_simd/.libs}" |
    GRAFT_TEST_INT8_ISA=neondot xargs -n 1 -P "$(nproc)" "${qemu[@]}"

# This processor has no dot products.
GRAFT_TEST_INT8_ISA=neon "${qemu[@]}" -cpu cortex-a53 tests/cpu_simd/.libs/test_int8
