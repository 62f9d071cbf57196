#!/usr/bin/env bash
# One check of the Godot add-on, with the engine that GODOT names: run.sh FOLDER PART
# The parts are the part_ functions below, and each needs the ones before it.
set -euo pipefail
source_dir=$(realpath "$(dirname "$0")/../..")
mkdir -p "$1"
top=$(realpath "$1")
project="$top/a projéct" game=$top/game
export XDG_{CONFIG,DATA,CACHE}_HOME="$top/home" LC_ALL=C.UTF-8

# Godot exits with 0 after most errors, so its log must match `wanted` and must not match `unwanted`.
logged() {
    local wanted=$1 unwanted=$2
    timeout 300 "${@:3}" >"$top/log" 2>&1 && grep -E "$wanted" "$top/log" && ! grep -qE "$unwanted" "$top/log" &&
        return
    tail -n 80 "$top/log" >&2
    return 1
}

# suite COMMAND...: the tests check the log themselves, but not what comes of quitting.
suite() {
    logged '^ok: ' 'VUID|SYNC-HAZARD' "$@"
    grep -q '^finished with 0 failures' "$top/log"
    ! sed '1,/^finished with/d' "$top/log" | grep -E '^(SCRIPT )?(ERROR|WARNING)'
}

# on_screen DRIVER OPTION...: the exported game, on a software driver.
on_screen() {
    cd "$game"
    LP_NUM_THREADS=1 VK_DRIVER_FILES=/usr/share/vulkan/icd.d/lvp_icd.x86_64.json suite xvfb-run -a "$GODOT" \
        --main-pack game.pck --audio-driver Dummy --resolution 96x64 --disable-vsync --rendering-driver "$@" \
        --script pixels.gd -- "$1"
}

part_build() {
    rm -rf "$project" && mkdir "$project"
    cp "$source_dir"/bindings/godot/demo/*.{godot,tscn,gd,onnx} "$source_dir"/tests/godot/*.{gd,onnx,data,import,cfg} \
        "$source_dir"/graphs/upscale.{json,safetensors} "$project"
    GRAFT_GODOT_BUILD=$top/build logged 'Built target graft_godot' 'warning:' \
        "$source_dir/bindings/godot/build.sh" "$project" linux -DGRAFT_OPTIMIZE=OFF -DCMAKE_C_FLAGS=-O1
    ! readelf -d "$project"/addons/graft/bin/*.so | grep NEEDED | grep -vE 'lib[cm]\.so|ld-linux'
}

part_import() {
    # Godot 4.6 crashes as it quits, if it has found any extension for the first time just before.
    mkdir -p "$project/.godot"
    echo res://addons/graft/graft.gdextension >"$project/.godot/extension_list.cfg"
    logged 'policy.onnx' 'ERROR' "$GODOT" --headless --path "$project" --import
}

part_numbers() {
    suite "$GODOT" --headless --path "$project" --script numbers.gd
}

# A pack cannot hold a library. An export with a template would copy it, as this does.
part_export() {
    rm -rf "$game" && mkdir -p "$game/addons/graft"
    logged 'policy.onnx' 'ERROR' "$GODOT" --headless --path "$project" --export-pack Linux "$game/game.pck" >/dev/null
    cp -R "$project/addons/graft/bin" "$game/addons/graft"
    cd "$game"
    suite "$GODOT" --headless --main-pack game.pck --script numbers.gd
}

part_vulkan() {
    VK_LAYER_VALIDATE_SYNC=1 on_screen vulkan --gpu-validation
    grep -q 'Inserted device layer "VK_LAYER_KHRONOS_validation"' "$top/log"
}

part_opengl() {
    on_screen opengl3
}

"part_$2"
