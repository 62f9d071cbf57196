# The command reads and writes images with stb_image, where that is installed.
AC_DEFUN([GRAFT_TOOLS], [
PKG_CHECK_MODULES([STB], [stb], [have_stb=yes], [have_stb=no])
AS_IF([test $have_stb = yes],
      [AC_DEFINE([HAVE_STB], [1], [Define if stb_image is installed.])
       GRAFT_SUMMARY([PNG and JPEG files], [yes])],
      [GRAFT_SUMMARY([PNG and JPEG files], [no: stb_image is missing (Debian: libstb-dev)])])
AM_CONDITIONAL([HAVE_STB], [test $have_stb = yes])
])
