#!/bin/bash
# Usage: tests/vulkan/registers.sh BUILD ROOT
#
# Compiles the hot kernels for GPUs that need not be there, prints their registers and occupancy, and
# fails if one spills. ROOT is a file system with Mesa 26 and its stand-ins for kernel drivers:
#
#   debootstrap --variant=minbase --include=mesa-vulkan-drivers,mesa-drm-shim testing ROOT
set -euo pipefail
build=$(realpath "${1:?usage: registers.sh BUILD ROOT}")
root=$(realpath "${2:?usage: registers.sh BUILD ROOT}")
libraries=$root/usr/lib/x86_64-linux-gnu
make -C "$build" --no-print-directory --silent tests/vulkan/registers
# libtool keeps the program in .libs if it has to wrap it.
program=$build/tests/vulkan/.libs/registers
[ -x "$program" ] || program=$build/tests/vulkan/registers

# compile_for NAME DRIVER SHIM VARIABLE=MODEL. The drivers need the root's own C library.
compile_for() {
    echo "$1"
    env "$4" MESA_SHADER_CACHE_DISABLE=true CK_FORK=no CK_VERBOSITY=normal \
        VK_DRIVER_FILES="$root/usr/share/vulkan/icd.d/$2_icd.json" \
        "$libraries/ld-linux-x86-64.so.2" --library-path "$build/core/.libs:$libraries" \
        --preload "$libraries/lib$3_noop_drm_shim.so" "$program"
}

status=0
compile_for "Steam Deck" radeon amdgpu AMDGPU_GPU_ID=vangogh || status=1
compile_for "RDNA3 (Navi 31)" radeon amdgpu AMDGPU_GPU_ID=navi31 || status=1
compile_for "Adreno 740" freedreno freedreno FD_GPU_ID=740 || status=1
exit $status
