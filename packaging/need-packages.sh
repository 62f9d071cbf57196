#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing.
set -euo pipefail

# One caller at a time: `apt-get update` does not wait for its lock.
exec 9<"$0"
flock 9

missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
for package; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
        missing+=("$package")
done
[ ${#missing[@]} != 0 ] || exit 0
echo "Installing ${missing[*]}"
[ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
"${apt[@]}" update
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
