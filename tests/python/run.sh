#!/usr/bin/env bash
# Builds the wheel from a git URL, and tests it in a fresh environment outside the checkout.
#   tests/python/run.sh FOLDER [REQUIREMENT...]     the requirements may pin onnx and numpy
set -euo pipefail
source=$(cd "$(dirname "$0")/../.." && pwd)
rm -rf "$1" && mkdir -p "$1" && cd "$1"
shift

# The files as they are now, committed or not.
git init --quiet repository
(cd "$source" && git ls-files -z --cached --others --exclude-standard |
    tar --null --files-from - --ignore-failed-read -c) | tar -x -C repository
git -C repository add --all
git -C repository -c user.name=test -c user.email=test@example.org commit --quiet --message test

python3 -m venv venv
pip=(venv/bin/pip --quiet --disable-pip-version-check)
"${pip[@]}" wheel --no-deps --wheel-dir wheels "git+file://$PWD/repository"
rm -rf repository
"${pip[@]}" install wheels/graft_runtime-*.whl pytest onnx "$@"
venv/bin/pytest --quiet -p no:cacheprovider --rootdir . "$source/tests/python"
