#!/usr/bin/env bash
# Unpacks Godot 4 and Vulkan's validation layer from Debian testing, and writes FOLDER/godot to start
# the engine. Nothing is installed or configured: it uses this system's X server and graphics drivers.
#
#   unpack_engine.sh FOLDER
set -euo pipefail
[ ! -x "$1/godot" ] || exit 0
mkdir -p "$1"/apt/{lists,cache/archives}/partial
cd "$1"
# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror testing main" >apt/sources.list
apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o Dir::State::lists="$PWD/apt/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/apt/cache"
    -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none -o Debug::NoLocking=1)
"${apt[@]}" update --error-on=any
"${apt[@]}" install --yes --download-only --no-install-recommends godot vulkan-validationlayers
printf '%s\0' apt/cache/archives/{godot,lib,vulkan,zlib}*.deb | xargs -0 -P "$(nproc)" -I{} dpkg-deb --extract {} .
rm -rf apt

cat >godot.new <<'END'
#!/bin/sh
root=$(dirname "$0")
libraries=$root/usr/lib/x86_64-linux-gnu
export VK_LAYER_PATH="$root/usr/share/vulkan/explicit_layer.d"
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries:$libraries/pulseaudio" "$root/usr/bin/godot" "$@"
END
chmod +x godot.new
./godot.new --headless --version
mv godot.new godot
