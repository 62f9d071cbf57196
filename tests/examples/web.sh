#!/usr/bin/env bash
# Tries the page of examples/web in headless Chromium: web.sh BUILD_FOLDER GRAFT
# GRAFT is the native command, which gives the expected pixels.
set -euo pipefail
source_dir=$(realpath "$(dirname "$0")/../..")
work=$(realpath "$1")/test
rm -rf "$work"
mkdir "$work"
cp "$source_dir/tests/examples/web.html" "$work"
cp "$source_dir/graphs/photo_original.png" "$work/photo.png" # large enough for four tiles
"$2" run "$source_dir/graphs/upscale.json" --backends cpu_ref --in "$work/photo.png" \
    --out "$work/expected.png" >/dev/null

# The browser has no reason to end, so it is stopped after the page's last line.
exec 3< <(exec timeout 300 chromium --headless --no-sandbox --disable-gpu --enable-logging=stderr \
    --allow-file-access-from-files --disable-background-networking --no-proxy-server \
    --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir="$work/profile" \
    "file://$work/web.html" 2>&1)
browser=$!
sed -un -E 's/.*CONSOLE.*"((PASS|FAIL|END): .*)", source.*/\1/p; /^END/q' <&3 | tee "$work/log"
kill $browser
grep -q ^END "$work/log" && ! grep -q ^FAIL "$work/log"
