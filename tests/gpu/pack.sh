#!/usr/bin/env bash
# Gathers the GPU bundle from a build tree, in which it runs: pack.sh SOURCE_FOLDER BUNDLE
set -euo pipefail
source=$1 bundle=$2
MAX_MEGABYTES=60

rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib/graft,lib/vulkan,bench,graphs}
cp tools/.libs/graft tests/gpu/.libs/gpu_{not_finite,probe} "$bundle/bin"
cp -L ./*/.libs/libgraft*.so.? "$bundle/lib"
cp -L core/.libs/graft/*.so "$bundle/lib/graft"
strip --strip-debug "$bundle"/bin/* "$bundle"/lib/*.so.* "$bundle"/lib/graft/*

# copy_needs FOLDER FILE...: every library that they need, but for the C and C++ runtimes, which the
# other machine has.
copy_needs() {
    LD_LIBRARY_PATH=$PWD/$bundle/lib ldd "${@:2}" |
        awk '$2 == "=>" && $1 !~ /^lib(graft(-onnx)?|c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' |
        sort -u | xargs -r cp -L -t "$1"
}
copy_needs "$bundle/lib" "$bundle"/bin/* "$bundle"/lib/graft/*

# A machine without a display may lack the Vulkan loader, and what NVIDIA's Vulkan driver opens.
for name in libvulkan.so.1 libEGL.so.1 libGLX.so.0 libXext.so.6; do
    library=$(cc -print-file-name=$name)
    if [ -e "$library" ]; then
        cp -L "$library" "$bundle/lib/vulkan"
        copy_needs "$bundle/lib/vulkan" "$library"
    else
        echo "$bundle goes without $name, which this machine lacks" >&2
    fi
done

install -m 644 "$source"/graphs/{modconv_f16.json,photo.png,upscale.json,upscale.safetensors} \
    "$bundle/graphs"
install -m 644 "$source/LICENSE" "$bundle"
install -m 644 "$source"/{bench/*.py,bench/published.json,tests/gpu/race.py} "$bundle/bench"
[ ! -e bench/driver ] || install -s bench/{driver,fma_peak} "$bundle/bench"
install -m 755 "$source/tests/gpu/run.sh" "$bundle"

megabytes=$(du -sm "$bundle" | cut -f 1)
if [ "$megabytes" -ge $MAX_MEGABYTES ]; then
    echo "$bundle has $megabytes MB, and must stay under $MAX_MEGABYTES" >&2
    exit 1
fi
echo "$bundle ($megabytes MB): copy it to a machine with a GPU, and there run $bundle/run.sh"
