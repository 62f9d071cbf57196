#!/bin/sh
# Runs one test program under Wine, from the build's folder. `make check` calls it.
set -eu
here=$(dirname "$(realpath "$0")")
program=$(dirname "$1")/.libs/$(basename "$1")
export WINEDEBUG=-all LC_ALL=C.UTF-8 PATH="$here:$PATH" GRAFT_EXE="$PWD/tools/.libs/graft.exe"
export WINEPATH="$PWD/core/.libs;$PWD/onnx/.libs;/usr/x86_64-w64-mingw32/lib"
case $program in
*tests/core/*) export GRAFT_TEST_ISOLATE=1 ;; # their mock plugins keep state
esac
# The tests make files with the C library, which takes UTF-8 only from a program that asks for it.
# Those of this folder do not ask, as most games do not.
case $program in
*tests/windows/*) ;;
*) cp "$here/utf8.manifest" "$program.manifest" ;;
esac
exec timeout 900 /usr/lib/wine/wine64 "$program"
