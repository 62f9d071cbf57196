#!/usr/bin/env bash
# Cross-compiles static libraries for Windows from Debian's source packages:
#   dependencies.sh PREFIX PACKAGE...
# Each goes into PREFIX/lib, include and licenses, and is skipped if it is there already.
set -euo pipefail

HOST=x86_64-w64-mingw32
export CC=$HOST-gcc-win32 AR=$HOST-ar CFLAGS="-O2 -DNDEBUG -ffunction-sections"
jobs=${JOBS:-$(nproc)}
mkdir -p "$1"/{lib/pkgconfig,include,licenses}
prefix=$(realpath "$1")
fetch=$(realpath "$(dirname "$0")/../debian-source.sh")
shift

# archive NAME FLAGS SOURCE...: for a library that needs no configuring.
archive() {
    local name=$1 flags
    read -ra flags <<<"$CFLAGS $2"
    shift 2
    printf '%s\n' "$@" | xargs -P "$jobs" -I{} "$CC" "${flags[@]}" -c {} -o {}.o
    "$AR" rcs "$prefix/lib/lib$name.a" "${@/%/.o}"
}

# describe NAME LIBS [CFLAGS]: writes NAME.pc.
describe() {
    # shellcheck disable=SC2016 # pkg-config expands these
    printf '%s\n' 'prefix=${pcfiledir}/../..' "Name: $1" "Description: $1" "Version: ${version%%[-+]*}" \
        'Libs: -L${prefix}/lib '"$2" 'Cflags: -I${prefix}/include '"${3-}" >"$prefix/lib/pkgconfig/$1.pc"
}

# headers FOLDER FILE...
headers() {
    install -D -m 644 -t "$prefix/include/$1" "${@:2}"
}

# with_cmake TARGET OPTION...
with_cmake() {
    cmake -S . -B out -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 \
        -DCMAKE_BUILD_TYPE=None -DCMAKE_RC_COMPILER=$HOST-windres -DBUILD_SHARED_LIBS=OFF \
        -DCMAKE_INSTALL_PREFIX="$prefix" "${@:2}"
    cmake --build out --parallel "$jobs" --target "$1"
}

build_cjson() {
    archive cjson "-DCJSON_HIDE_SYMBOLS -DENABLE_LOCALES" cJSON.c
    headers cjson cJSON.h
    # shellcheck disable=SC2016
    describe libcjson -lcjson '-I${prefix}/include/cjson -DCJSON_HIDE_SYMBOLS'
}

build_protobuf-c() {
    archive protobuf-c "" protobuf-c/protobuf-c.c
    headers protobuf-c protobuf-c/protobuf-c.h
    describe libprotobuf-c -lprotobuf-c
}

build_zlib() {
    archive z -DHAVE_UNISTD_H {adler32,compress,crc32,deflate,inffast,inflate,inftrees,trees,uncompr,zutil}.c
    headers . zlib.h zconf.h
    describe zlib -lz
}

# Its portable code, since the rest needs an assembler.
build_libisal() {
    archive isal "-Iinclude -Iigzip" crc/{crc_base,crc64_base,crc_base_aliases}.c \
        igzip/{adler32_base,encode_df,flatten_ll,huff_codes,hufftables_c,proc_heap_base}.c \
        igzip/igzip{,_base,_base_aliases,_icf_base,_icf_body,_inflate}.c
    headers isa-l include/*.h
    describe libisal -lisal
}

build_libpng1.6() {
    cp scripts/pnglibconf.h.prebuilt pnglibconf.h
    cp "$prefix"/include/{zlib,zconf}.h .
    rm pngtest.c
    archive png "" png*.c
    headers . png.h pngconf.h pnglibconf.h
    describe libpng "-lpng -lz"
}

build_libjpeg-turbo() {
    with_cmake jpeg-static -DENABLE_SHARED=OFF -DWITH_SIMD=OFF -DWITH_TURBOJPEG=OFF
    cp out/libjpeg.a "$prefix/lib"
    headers . jpeglib.h jerror.h jmorecfg.h out/jconfig.h
    describe libjpeg -ljpeg
}

build_libwebp() {
    archive webp -I. src/{dec,demux,dsp,enc,mux,utils}/*.c sharpyuv/*.c
    headers webp src/webp/*.h
    for name in libwebp{,demux,mux}; do describe "$name" -lwebp; done
}

build_libexif() {
    echo '#define GETTEXT_PACKAGE "libexif"' >config.h
    echo '#include <stdint.h>' >libexif/_stdint.h
    archive exif -I. libexif/*.c libexif/*/*.c
    headers libexif libexif/*.h
    describe libexif -lexif
}

build_lcms2() {
    archive lcms2 -Iinclude src/*.c
    headers . include/lcms2.h
    describe lcms2 -llcms2
}

# Its licence, the LGPL, and libexif's ask that users can link the command anew: they can, with these
# scripts and Graft's source.
build_libsndfile() {
    with_cmake sndfile -DENABLE_{EXTERNAL_LIBS,MPEG,CPACK}=OFF -DBUILD_{PROGRAMS,EXAMPLES,TESTING}=OFF \
        -DCMAKE_CXX_COMPILER="$CC" -DCMAKE_CXX_COMPILER_FORCED=ON # only its tests are C++
    cp out/sndfile.lib "$prefix/lib/libsndfile.a"
    headers . include/sndfile.h
    describe sndfile -lsndfile
}

build_check() {
    with_cmake check -DBUILD_TESTING=OFF -DCMAKE_DISABLE_FIND_PACKAGE_Threads=ON
    cp out/src/libcheck.a "$prefix/lib"
    headers . out/src/check.h out/check_stdint.h
    describe check -lcheck
}

build() {
    local package=$1 version
    "$fetch" "$prefix/source" "$package"
    cd "$prefix/source/$package"
    version=$(dpkg-parsechangelog -S Version)
    version=${version#*:}
    "build_$package"
    { echo "$package $version, from Debian's source package"; echo; cat debian/copyright; } \
        >"$prefix/licenses/$package.txt"
}

for package; do
    [ ! -f "$prefix/licenses/$package.txt" ] || continue
    work=$prefix/source/$package
    echo "Building $package for Windows"
    rm -rf "$work" && mkdir -p "$prefix/source"
    # As a background job, it still stops at its first error.
    build "$package" >"$work.log" 2>&1 &
    wait $! || { tail -n 30 "$work.log" >&2; exit 1; }
    rm -rf "$work" "$work.log"
done
