#!/bin/sh
# The C in the embedding guide compiles, as one file.
set -eu
guide=${srcdir:?}/docs/embedding.md
code=$(awk '/^```$/ { on = 0 } on; /^```c$/ { on = 1; print "#line", NR + 1 }' "$guide")
test -n "$code"
printf '%s\n' "$code" |
    ${CC:-cc} -std=c11 -Wall -Wextra -Werror -fsyntax-only -I"$srcdir/core/include" -x c -
