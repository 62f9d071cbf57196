#!/usr/bin/env bash
# Unpacks Debian packages of another architecture into a folder, to cross-compile against them.
#
#   unpack_packages.sh FOLDER ARCHITECTURE PACKAGE...
set -euo pipefail
mkdir -p "$1"/apt/{lists/partial,cache}
cd "$1/apt"
apt=(apt-get -qq -o APT::Architecture="$2" -o APT::Architectures="$2"
    -o APT::Sandbox::User="$(id -un)" -o Dir::State::lists="$PWD/lists"
    -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/cache")
"${apt[@]}" update
"${apt[@]}" download "${@:3}"
for package in *.deb; do
    dpkg-deb --extract "$package" ..
done
