#!/usr/bin/env bash
# Builds the package for 64-bit Windows in FOLDER, on Debian 12. docs/windows.md describes it.
#   packaging/windows.sh FOLDER [CONFIGURE OPTION...]
# It works in build-windows/, or in $GRAFT_WINDOWS_BUILD, whose path must have no space.
set -euo pipefail

if [ $# = 0 ] || [[ $1 == -* ]]; then
    echo "usage: $0 FOLDER [CONFIGURE OPTION...]" >&2
    exit 2
fi
here=$(dirname "$0")
folder=$1 build=${GRAFT_WINDOWS_BUILD:-$here/../build-windows}
shift

mkdir -p "$folder"
"$here/windows/build.sh" "$build" "$@"
cp -R "$build/root/." "$folder"
# Their flags name the folders of this build, and Windows has no manual pages.
rm -f "$folder"/lib/pkgconfig/graft{,-onnx,-plugins}.pc "$folder/share/man/man1/graft.1"
rmdir --ignore-fail-on-non-empty "$folder"/{lib/pkgconfig,share/man/man1,share/man}

echo "The package is in $folder, with these plugins:"
(cd "$build/root/bin/graft" && ls)
[ -f "$build/root/bin/graft/cuda_native.dll" ] ||
    echo "cuda_native is left out. It needs the CUDA Toolkit's nvcc, which Debian does not carry in main."
