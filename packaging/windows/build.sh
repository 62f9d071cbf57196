#!/usr/bin/env bash
# Cross-compiles Graft for 64-bit Windows, on Debian 12, and installs the packages that this needs:
#   build.sh BUILD [CONFIGURE OPTION...]
# BUILD/root then holds the command, the libraries, the plugins and the headers. A later run builds
# only what has changed. The plugins for NVIDIA's GPUs are built if nvcc is found.
set -euo pipefail

HOST=x86_64-w64-mingw32
PACKAGES=(autoconf automake libtool make pkg-config cmake dpkg-dev protobuf-c-compiler lld-14
    gcc-mingw-w64-x86-64-win32 libvulkan-dev glslang-tools)
LIBRARIES=(cjson protobuf-c zlib libisal libpng1.6 libjpeg-turbo libwebp libexif lcms2 libsndfile check)

source=$(realpath "$(dirname "$0")/../..")
mkdir -p "${1:?usage: build.sh BUILD [CONFIGURE OPTION...]}"
build=$(realpath "$1")
shift
root=$build/root dependencies=$build/dependencies
export JOBS=${JOBS:-$(nproc)}

# Vulkan's and cuDNN's headers serve every system, but lie among those of Linux.
borrow_headers() {
    local header
    for header in /usr/include/{vulkan,vk_video,cudnn*.h,x86_64-linux-gnu/cudnn*.h}; do
        [ ! -e "$header" ] || ln -sfn "$header" "$dependencies/include/${header##*/}"
    done
}

configure() {
    [ "$source/configure" -nt "$source/configure.ac" ] || (cd "$source" && autoreconf --install)
    [ ! -f Makefile ] || [ "$(cat options)" != "$*" ] || return 0
    # Left to itself, libtool would start Wine to translate each path.
    "$source/configure" --quiet --host=$HOST --prefix=/graft --disable-static CC=$HOST-gcc-win32 \
        CXX=no CFLAGS=-O2 CPPFLAGS="-isystem $dependencies/include" PKG_CONFIG=pkg-config ac_tool_warned=yes \
        PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR="$dependencies/lib/pkgconfig" \
        lt_cv_to_host_file_cmd=func_convert_file_noop "$@"
    echo "$*" >options
}

# import_library NAME: in the form that Microsoft's linker writes, which MinGW's reads too.
import_library() {
    {
        echo "LIBRARY $1.dll"
        echo EXPORTS
        $HOST-nm "$root/lib/lib$1.dll.a" | sed -n 's/.* __imp_//p'
    } >"$1.def"
    lld-link-14 /nologo /machine:x64 "/def:$1.def" "/out:$root/lib/$1.lib"
}

# static_library NAME ENTRY FILE...: from the objects and archives of a DLL, less the orders to
# export. A plugin's entry point is renamed to ENTRY.
static_library() {
    local library=$root/lib/lib$1.a entry=$2 file
    shift 2
    {
        echo "create whole.a"
        for file; do
            if [[ $file == *.a ]]; then echo "addlib $file"; else echo "addmod $file"; fi
        done
        echo save
    } | $HOST-ar -M
    $HOST-objcopy --remove-section=.drectve --redefine-sym "graft_plugin_entry=$entry" whole.a "$library"
    rm whole.a
}

"$source/packaging/need-packages.sh" "${PACKAGES[@]}"
"$source/packaging/windows/dependencies.sh" "$dependencies" "${LIBRARIES[@]}"
borrow_headers

mkdir -p "$build/graft"
cd "$build/graft"
configure "$@"
make --no-print-directory -j"$JOBS"
rm -rf "$root" staged
make --silent install DESTDIR="$PWD/staged" >install.log 2>&1 || { cat install.log; exit 1; }
mv staged/graft "$root"
rm "$root"/bin/graft/*.dll.a
$HOST-strip "$root"/bin/*.{exe,dll} "$root"/bin/graft/*.dll

import_library graft
import_library graft-onnx
static_library graft none core/.libs/libcore.a
static_library graft-onnx none onnx/.libs/libimporter.a
static_library graft-plugins none packaging/.libs/libgraft-plugins.a
if [ -f "$root/bin/graft/vulkan.dll" ]; then
    static_library graft-vulkan none plugins/vulkan/.libs/libgraft-vulkan.a
fi
if [ -f "$root/bin/graft/cuda_native.dll" ]; then
    static_library graft-cuda_native graft_cuda_native_entry plugins/cuda_native/{,kernels/}.libs/*.o \
        plugins/cuda_common/.libs/libcuda_common.a
fi
cp "$dependencies"/lib/lib{cjson,protobuf-c}.a "$root/lib"
mkdir "$root/licenses"
cp "$dependencies"/licenses/* "$root/licenses"
rm "$root/licenses/check.txt" # only the tests use it
cp /usr/share/doc/mingw-w64-common/copyright "$root/licenses/mingw-w64.txt"
cp /usr/share/common-licenses/{LGPL-2.1,Apache-2.0} "$root/licenses"
cp "$source/LICENSE" "$root/licenses/graft.txt"
