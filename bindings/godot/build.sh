#!/usr/bin/env bash
# Builds the Godot add-on, and puts it in a project as addons/graft:
#
#   bindings/godot/build.sh PROJECT [linux] [windows] [-DCMAKE_OPTION...]
#
# With no system named it builds both. docs/godot.md lists what it needs, and what it reads from the
# environment.
set -euo pipefail
source_dir=$(realpath "$(dirname "$0")/../..")
if [ $# = 0 ] || [ ! -d "$1" ]; then
    echo "usage: $0 PROJECT [linux] [windows] [-DCMAKE_OPTION...], where PROJECT is a folder" >&2
    exit 2
fi
project=$1 systems=() options=()
for argument in "${@:2}"; do
    case $argument in
    linux | windows) systems+=("$argument") ;;
    -*) options+=("$argument") ;;
    *) echo "$0: the systems are linux and windows, not '$argument'" >&2 && exit 2 ;;
    esac
done
[ ${#systems[@]} != 0 ] || systems=(linux windows)
work=$(realpath -m "${GRAFT_GODOT_BUILD:-$source_dir/build-godot}")

# A folder with only these headers, since a cross compiler must not see the rest of /usr/include.
mkdir -p "$work/include"
ln -sf "${VULKAN_SDK:-/usr}"/include/{vulkan,vk_video} "$work/include"
if [ -n "${GDEXTENSION_HEADER:-}" ]; then
    cp -p "$GDEXTENSION_HEADER" "$work/include/gdextension_interface.h"
elif ! engine=$(command -v "${GODOT:-godot}"); then
    echo "$0: set GODOT to the Godot 4 editor, or GDEXTENSION_HEADER to its gdextension_interface.h" >&2
    exit 2
else
    engine=$(realpath -s "$engine")
    (cd "$work/include" && "$engine" --headless --quiet --dump-gdextension-interface)
fi
# They are compiled in, so that a player's machine needs neither.
"$source_dir/packaging/debian-source.sh" "$work/source" cjson protobuf-c

for system in "${systems[@]}"; do
    cross=()
    [ "$system" = linux ] || cross=(-DCMAKE_SYSTEM_NAME=Windows -DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc)
    cmake -S "$source_dir" -B "$work/$system" --log-level=WARNING "${cross[@]}" \
        -DGRAFT_INSTALL=OFF -DGRAFT_ONNX=ON -DGRAFT_VULKAN=ON -DCMAKE_MODULE_LINKER_FLAGS=-s \
        -DGRAFT_{GODOT,VULKAN}_INCLUDE_DIR="$work/include" -DGRAFT_CJSON_SOURCE_DIR="$work/source/cjson" \
        -DGRAFT_PROTOBUF_C_SOURCE_DIR="$work/source/protobuf-c" "${options[@]}"
    cmake --build "$work/$system" --target graft_godot --parallel "${JOBS:-$(nproc)}"
    # An open editor has the old library mapped, and would crash if that file were written.
    cp -R --remove-destination "$work/$system/addons" "$project"
done
mkdir -p "$project/addons/graft/licenses"
cp "$work/source/cjson/LICENSE" "$project/addons/graft/licenses/cJSON.txt"
cp "$work/source/protobuf-c/LICENSE" "$project/addons/graft/licenses/protobuf-c.txt"
