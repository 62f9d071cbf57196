#!/usr/bin/env bash
# Installs what is missing, builds Graft, and runs the demo or the tests.
set -euo pipefail

usage() {
    cat <<'END'
Usage: quickstart.sh COMMAND [CONFIGURE_OPTION...]

  demo    build, upscale a photo, and show who ran each node and why
  test    build, and run make check
  setup   only install the missing packages

Missing packages are installed with apt-get, through sudo unless you are root. The build goes into
build/, or into $GRAFT_BUILD_DIR. Afterwards ./graft is the command.
END
}

# Each entry is a Debian package and the program, path or pkg-config module that shows it is there.
REQUIRED=(build-essential:gcc build-essential:g++ build-essential:make autoconf:autoreconf
    automake:automake libtool:libtoolize pkg-config:pkg-config libcjson-dev:libcjson.pc
    libjpeg-dev:libjpeg.pc libpng-dev:libpng.pc libwebp-dev:libwebpmux.pc libexif-dev:libexif.pc
    liblcms2-dev:lcms2.pc libisal-dev:libisal.pc libsndfile1-dev:sndfile.pc)
FOR_TESTS=(check:check.pc libonnx-testdata:/usr/share/libonnx-testdata)
FOR_ONNX=(libprotobuf-c-dev:libprotobuf-c.pc protobuf-c-compiler:protoc-c)
FOR_VULKAN=(glslang-tools:glslangValidator libvulkan-dev:vulkan.pc)

say() { printf '\n== %s\n' "$*"; }

is_there() {
    case $1 in
    *.pc) pkg-config --exists "${1%.pc}" 2>/dev/null ;;
    /*) [ -e "$1" ] ;;
    *) command -v "$1" >/dev/null ;;
    esac
}

missing_from() {
    local entry
    for entry in "$@"; do
        is_there "${entry#*:}" || echo "${entry%%:*}"
    done | sort -u | xargs
}

apt_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    is_there apt-get || return 1
    if [ "$(id -u)" != 0 ]; then
        is_there sudo || return 1
        apt=(sudo "${apt[@]}")
    fi
    # One unreachable source fails the update, though the others may hold all that is needed.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

install_packages() {
    local wanted
    read -ra wanted <<<"$(missing_from "${REQUIRED[@]}" "${FOR_ONNX[@]}" "${FOR_VULKAN[@]}")"
    [ ${#wanted[@]} != 0 ] || return 0
    say "Installing ${wanted[*]}"
    apt_install "${wanted[@]}" && return 0
    echo "Could not install them. As root, run: apt-get install ${wanted[*]}" >&2
    [ -z "$(missing_from "${REQUIRED[@]}")" ] || exit 1
    echo "Going on without the ONNX importer or the Vulkan plugin, whichever needs them." >&2
}

has_nvidia_driver() {
    [ -e /proc/driver/nvidia/version ] || [ -e /usr/lib/wsl/lib/libcuda.so.1 ]
}

# Shows a command's output only if it fails.
quietly() {
    "$@" >"$build/quickstart.log" 2>&1 || {
        cat "$build/quickstart.log" >&2
        return 1
    }
}

build_all() {
    mkdir -p "$build"
    say "Configuring in $build"
    quietly autoreconf --install
    local back
    back=$(realpath --relative-to="$build" .)
    (cd "$build" && "$back/configure" --quiet "$@")
    say "Building"
    quietly make -C "$build" -j"$(nproc)"
    ln -sfn "$build/tools/graft" graft
}

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

demo() {
    say "Upscaling a photo"
    show ./graft run graphs/upscale.json --in graphs/photo.png --out "$build/big.png"
    show ./graft explain graphs/upscale.json --in graphs/photo.png
    say "The same, with transposed convolution denied to the fast CPU backend"
    show ./graft explain graphs/upscale.json --in graphs/photo.png --deny cpu_simd:conv:transposed
    say "Done"
    echo "The picture, twice the size of graphs/photo.png: $(realpath "$build/big.png")"
    echo "Try one of your own, in $PWD:"
    echo "  ./graft run graphs/upscale.json --in yours.jpg --out big.png"
    echo "  ./graft --help"
}

action=${1:-}
case $action in
demo) ;;
test | setup) REQUIRED+=("${FOR_TESTS[@]}") ;;
-h | --help | help) usage && exit 0 ;;
*) usage >&2 && exit 2 ;;
esac
shift

cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")"
build=${GRAFT_BUILD_DIR:-build}
# Autoconf cannot build elsewhere once the source tree itself is configured.
[ ! -e config.status ] || build=.

install_packages
case $action in
demo)
    # The CUDA kernels take minutes to compile, and without a driver nothing could run them.
    has_nvidia_driver || set -- --without-cuda "$@"
    build_all "$@"
    demo
    ;;
test)
    build_all "$@"
    say "Testing"
    quietly make -C "$build" -j"$(nproc)" test-programs
    make -C "$build" -s -j"$(nproc)" check VERBOSE=1
    ;;
esac
