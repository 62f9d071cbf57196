#!/bin/sh
# Streaming matches the offline result, and the example notices when it does not.
set -eu
audio=${srcdir:?}/examples/audio
examples/audio/stream "$audio/streaming.json" "$audio/offline.json"

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cp "$audio/weights.safetensors" "$work"
# This history is as long as it should be, but one sample stale.
sed 's/"starts": \[-128\], "ends": \[192\]/"starts": [-129], "ends": [191]/' \
    "$audio/streaming.json" >"$work/stale.json"
status=0
examples/audio/stream "$work/stale.json" "$audio/offline.json" >"$work/said" || status=$?
test $status = 1
grep 'differs from' "$work/said"
