#!/bin/sh
# The live demo's command line. live_test.c checks what it draws.
set -eu
graphs=${srcdir:?}/graphs

# expect STATUS TEXT ARGUMENT...
expect() {
    wanted=$1 text=$2 status=0
    shift 2
    said=$(examples/live/live "$@" 2>&1) || status=$?
    echo "$said"
    test $status = "$wanted"
    echo "$said" | grep -q "$text"
}

expect 0 '^5 frames drawn' --headless 5 "$graphs/upscale.json"
expect 1 'absent.json' --headless 5 "$graphs/absent.json"
expect 1 '3 inputs' --headless 5 "$graphs/modconv.json"
expect 2 Usage --headless five "$graphs/upscale.json"
expect 2 Usage
