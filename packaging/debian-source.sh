#!/usr/bin/env bash
# Unpacks Debian's source of each package as FOLDER/PACKAGE, unless that is there already:
#   debian-source.sh FOLDER PACKAGE...
set -euo pipefail
mkdir -p "$1/apt/lists/partial"
cd "$1"
top=$PWD
shift

# apt reads a copy of the system's Debian sources, turned to deb-src, and keeps its lists here.
own_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$top/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o Dir::State::Lists="$top/apt/lists" -o Dir::Cache="$top/apt" \
        -o APT::Sandbox::User="$(id -un)" -o APT::Get::List-Cleanup=0 "$@"
}

for package; do
    [ ! -d "$package" ] || continue
    if [ ! -e apt/listed ]; then
        # shellcheck disable=SC2016 # apt expands these
        apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' \
            'Identifier: Packages' | sort -u >apt/sources.list
        own_apt update
        touch apt/listed
    fi
    rm -rf download && mkdir download
    (cd download && own_apt source --only-source "$package" >/dev/null)
    mv download/*/ "$package"
    rm -rf download
done
