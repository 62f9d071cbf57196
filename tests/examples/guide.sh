#!/bin/sh
# The C in the embedding guides compiles, as one file.
set -eu
code=$(awk '/^```$/ { on = 0 } on; /^```c$/ { on = 1; print "#line", FNR + 1 }' \
    "${srcdir:?}/docs/embedding.md" "$srcdir/docs/hosts.md")
test -n "$code"
printf '%s\n' "$code" |
    ${CC:-cc} -std=c11 -Wall -Wextra -Werror -fsyntax-only -I"$srcdir/core/include" -x c -
