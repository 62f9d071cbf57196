#!/bin/sh
# The C in the embedding guides compiles, as one file.
set -eu
set -- "${srcdir:?}/docs/embedding.md" "$srcdir/docs/hosts.md"
if echo '#include <vulkan/vulkan_core.h>' | ${CC:-cc} -E - >/dev/null 2>&1; then
    set -- "$@" "$srcdir/docs/vulkan.md"
else
    echo "docs/vulkan.md is left out: the Vulkan headers are missing."
fi
code=$(awk '/^```$/ { on = 0 } on; /^```c$/ { on = 1; print "#line", FNR + 1 }' "$@")
test -n "$code"
printf '%s\n' "$code" |
    ${CC:-cc} -std=c11 -Wall -Wextra -Werror -fsyntax-only -I"$srcdir/core/include" \
        -I"$srcdir/plugins/vulkan/include" -x c -
