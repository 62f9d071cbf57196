#!/bin/sh
# Compiles a shader's variants, and writes them as C:
#     embed.sh GLSLANG COOPERATIVE SHADER.comp OUTPUT.c
# Each line "// variant: NAME OPTION..." of the shader defines vulkan_NAME_shader. One that begins
# "// cooperative variant:" is left empty unless COOPERATIVE is yes.
set -euf
glslang=$1 cooperative=$2 shader=$3 output=$4
trap 'rm -f "$output.words" "$output.log" "$output.tmp"' EXIT

sed -n -e 's|^// variant: |yes |p' -e "s|^// cooperative variant: |$cooperative |p" "$shader" |
    tr -d '\r' | {
    echo '#include "vulkan/kernel.h"'
    while read -r wanted name options; do
        if [ "$wanted" != yes ]; then
            echo "const vulkan_shader vulkan_${name}_shader = {\"$name\", NULL, 0};"
            continue
        fi
        # shellcheck disable=SC2086 # the options are separate words
        "$glslang" --target-env vulkan1.1 -g0 -x -I"$(dirname "$0")" $options \
            -o "$output.words" "$shader" >"$output.log" || {
            echo "In the variant $name:" | cat - "$output.log" >&2
            exit 1
        }
        echo "static const uint32_t ${name}_words[] = {"
        cat "$output.words"
        echo "};"
        echo "const vulkan_shader vulkan_${name}_shader ="
        echo "    {\"$name\", ${name}_words, sizeof ${name}_words};"
    done
} >"$output.tmp"
mv "$output.tmp" "$output"
