# Looks for protobuf-c, without which Graft builds but cannot import ONNX.
AC_DEFUN([GRAFT_ONNX], [
AC_ARG_WITH([onnx], [AS_HELP_STRING([--without-onnx], [leave out the ONNX importer, libgraft-onnx])])
have_onnx=no
AS_IF([test "x$with_onnx" != xno], [
    AC_CHECK_PROGS([PROTOC_C], [protoc-c])
    PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c], [test -z "$PROTOC_C" || have_onnx=yes], [:])
])
AS_IF([test $have_onnx = yes],
      [AC_DEFINE([HAVE_ONNX], [1], [Define if the ONNX importer is built.])],
      [test "x$with_onnx" = xyes],
      [AC_MSG_ERROR([ONNX import needs protobuf-c (Debian: libprotobuf-c-dev protobuf-c-compiler)])])
AS_IF([test $have_onnx = yes], [GRAFT_SUMMARY([ONNX import], [yes])],
      [test "x$with_onnx" = xno], [GRAFT_SUMMARY([ONNX import], [no: --without-onnx])],
      [GRAFT_SUMMARY([ONNX import],
                     [no: protobuf-c is missing (Debian: libprotobuf-c-dev protobuf-c-compiler)])])
AM_CONDITIONAL([HAVE_ONNX], [test $have_onnx = yes])
])
