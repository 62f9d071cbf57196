# GRAFT_WINDOWS: what differs for MinGW. It follows LT_INIT, whose choices it changes.
AC_DEFUN([GRAFT_WINDOWS], [
DL_LIBS=-ldl PLUGIN_SUFFIX=.so
AS_IF([test $graft_os = windows], [
    DL_LIBS= PLUGIN_SUFFIX=.dll
    dnl graft.dll, as Windows names libraries, with cJSON linked into it.
    soname_spec='`echo $libname | $SED s/^lib//`$shared_ext'
    deplibs_check_method=pass_all

    dnl GCC takes the stack to be aligned for AVX, and on Windows it is not.
    graft_saved_flags=$CFLAGS
    CFLAGS="$CFLAGS -Wa,-muse-unaligned-vector-move"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([int unused;])],
                      [SYSTEM_CFLAGS=-Wa,-muse-unaligned-vector-move])
    CFLAGS=$graft_saved_flags
])
AC_SUBST([DL_LIBS])
AC_SUBST([PLUGIN_SUFFIX])
AC_SUBST([SYSTEM_CFLAGS])
])
