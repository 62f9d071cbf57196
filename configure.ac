AC_PREREQ([2.69])
AC_INIT([Graft], [1.1.0], [], [graft])

dnl configure deletes any file named `core`, as a core dump. Here that is a folder, and the failure
dnl to delete it would print errors and cut the cleaning up short.
rm() {
    for graft_file; do
        shift
        test "x$graft_file" = xcore || set -- "$@" "$graft_file"
    done
    command rm "$@"
}

AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_SRCDIR([core/include/graft/graft.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

dnl Libtool would cut the folder's name short at the space, and fail only in `make install`.
AS_CASE(["$prefix$exec_prefix$libdir"], [*" "*],
        [AC_MSG_ERROR([libtool cannot install into a folder whose path has a space. Install into
another, and then move that: the installed tree works anywhere.])])

AC_PROG_CC
AC_PROG_CXX
AC_SYS_LARGEFILE
AM_PROG_AR
LT_INIT([pic-only])
PKG_PROG_PKG_CONFIG

dnl The system's files in core/base/os. CMakeLists.txt sets the same conditions.
AS_CASE([$host_os], [darwin*], [graft_os=macos], [emscripten*], [graft_os=wasm],
        [mingw*], [graft_os=windows], [graft_os=linux])
AM_CONDITIONAL([OS_LINUX], [test $graft_os = linux])
AM_CONDITIONAL([OS_MACOS], [test $graft_os = macos])
AM_CONDITIONAL([OS_WASM], [test $graft_os = wasm])
AM_CONDITIONAL([OS_WINDOWS], [test $graft_os = windows])
GRAFT_WINDOWS

GRAFT_WARNINGS="-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "x$enable_werror" = xyes], [GRAFT_WARNINGS="$GRAFT_WARNINGS -Werror"])
AC_SUBST([GRAFT_WARNINGS])
AC_ARG_ENABLE([assertions],
              [AS_HELP_STRING([--enable-assertions], [check invariants; for tests, since a failure aborts])])
AS_IF([test "x$enable_assertions" = xyes], [GRAFT_ASSERTIONS=-DGRAFT_ASSERTIONS])
AC_SUBST([GRAFT_ASSERTIONS])

PKG_CHECK_MODULES([CJSON], [libcjson], [],
                  [AC_MSG_ERROR([cJSON is required (Debian: libcjson-dev)])])
GRAFT_SUMMARY([libgraft and graft], [yes])
GRAFT_SUMMARY([cpu_ref and cpu_simd], [yes])

dnl The checks for the GPU plugins find $with_cuda set to "check", "yes", "no" or a folder.
AC_ARG_WITH([cuda],
            [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
                            [build the NVIDIA plugins (default: if a CUDA Toolkit is found)])],
            [], [with_cuda=check])

dnl Optional parts, each in m4/graft_NAME.m4.
GRAFT_TOOLS
GRAFT_ONNX
GRAFT_LIVE
GRAFT_CLAP
GRAFT_VULKAN
GRAFT_CUDA
GRAFT_CUDNN

PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check=no])
AS_IF([test $have_check = yes], [GRAFT_SUMMARY([tests], [yes])],
      [GRAFT_SUMMARY([tests], [no: Check is missing (Debian: check)])])
AM_CONDITIONAL([HAVE_CHECK], [test $have_check = yes])
AC_ARG_ENABLE([fuzzers],
              [AS_HELP_STRING([--enable-fuzzers], [link tests/fuzz with libFuzzer (needs clang)])])
AM_CONDITIONAL([FUZZERS], [test "x$enable_fuzzers" = xyes])

GRAFT_SIMD

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
GRAFT_PRINT_SUMMARY
