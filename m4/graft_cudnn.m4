# GRAFT_CUDNN: finds the headers of cuDNN 9.1 or later, after GRAFT_CUDA. Sets HAVE_CUDNN, and
# HAVE_CUDNN_PLANNER if the library is here too and can plan without a GPU, as the tests need.
AC_DEFUN([GRAFT_CUDNN], [
AC_ARG_WITH([cudnn],
            [AS_HELP_STRING([--with-cudnn@<:@=DIR@:>@],
                            [build cudnn.so (default: if cuDNN 9 is found)])],
            [], [with_cudnn=check])
have_cudnn=no
AS_IF([test "x$with_cudnn" = xno], [cudnn_summary="no: --without-cudnn"],
      [test $have_cuda = no], [cudnn_summary="no: it needs what cuda_native needs"],
      [_GRAFT_CUDNN_TRY])
AS_IF([test $have_cudnn = no && test "x$with_cudnn" != xcheck && test "x$with_cudnn" != xno],
      [AC_MSG_ERROR([cuDNN was asked for, and is not usable: $cudnn_summary])])
GRAFT_SUMMARY([cudnn], [$cudnn_summary])
AC_SUBST([CUDNN_CPPFLAGS])
AC_SUBST([CUDNN_LIBRARY])
AM_CONDITIONAL([HAVE_CUDNN], [test $have_cudnn = yes])
AM_CONDITIONAL([HAVE_CUDNN_PLANNER], [test -n "$CUDNN_LIBRARY"])
])

# _GRAFT_CUDNN_SINCE(VERSION, ACTION): acts if the headers are of cuDNN 9, and no older than that.
AC_DEFUN([_GRAFT_CUDNN_SINCE], [
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include <cudnn_graph.h>
_Static_assert(CUDNN_MAJOR == 9 && CUDNN_VERSION >= $1, "another version");]])], [$2])
])

AC_DEFUN([_GRAFT_CUDNN_TRY], [
AS_CASE([$with_cudnn], [check|yes], [cudnn_home=$cuda_home],
        [cudnn_home=$with_cudnn CUDNN_CPPFLAGS="-isystem $with_cudnn/include"])
cudnn_saved_flags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $CUDNN_CPPFLAGS $CUDA_CPPFLAGS"
AC_MSG_CHECKING([for cuDNN 9])
cudnn_summary="no: the headers of cuDNN 9.1 or later are missing (--with-cudnn=DIR)"
_GRAFT_CUDNN_SINCE([90100], [have_cudnn=yes cudnn_summary="yes (untested: no libcudnn 9.8 or later)"])
_GRAFT_CUDNN_SINCE([90800], [
    for cudnn_file in "$cudnn_home/lib64/libcudnn.so.9" "$cudnn_home/lib/libcudnn.so.9" \
                      "$($CC -print-file-name=libcudnn.so.9)"; do
        AS_IF([test -f "$cudnn_file"], [CUDNN_LIBRARY=$cudnn_file cudnn_summary=yes; break])
    done])
AC_MSG_RESULT([$have_cudnn])
CPPFLAGS=$cudnn_saved_flags
])
