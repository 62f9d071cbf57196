#!/usr/bin/env bash
# Gathers the GPU bundle from a build tree, in which it runs: pack.sh SOURCE_FOLDER BUNDLE
set -euo pipefail
source=$1 bundle=$2
MAX_MEGABYTES=60

rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib/graft,graphs}
cp tools/.libs/graft tests/gpu/.libs/gpu_{not_finite,probe} "$bundle/bin"
cp -L ./*/.libs/libgraft*.so.? "$bundle/lib"
cp -L core/.libs/graft/*.so "$bundle/lib/graft"
strip --strip-debug "$bundle"/bin/* "$bundle"/lib/*.so.* "$bundle"/lib/graft/*

# Every library that they need, but for the C and C++ runtimes, which the other machine has.
LD_LIBRARY_PATH=$PWD/$bundle/lib ldd "$bundle"/bin/* "$bundle"/lib/graft/* |
    awk '$2 == "=>" && $1 !~ /^lib(graft(-onnx)?|c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' |
    sort -u | xargs -r cp -L -t "$bundle/lib"

install -m 644 "$source"/graphs/{modconv_f16.json,photo.png,upscale.json,upscale.safetensors} \
    "$bundle/graphs"
install -m 644 "$source"/{LICENSE,bench/workloads.py,tests/gpu/race.py} "$bundle"
install -m 755 "$source/tests/gpu/run.sh" "$bundle"

megabytes=$(du -sm "$bundle" | cut -f 1)
if [ "$megabytes" -ge $MAX_MEGABYTES ]; then
    echo "$bundle has $megabytes MB, and must stay under $MAX_MEGABYTES" >&2
    exit 1
fi
echo "$bundle ($megabytes MB): copy it to a machine with a GPU, and there run $bundle/run.sh"
