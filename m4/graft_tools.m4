# The command reads and writes images where these libraries are installed. libgraft uses none.
AC_DEFUN([GRAFT_TOOLS], [
PKG_CHECK_MODULES([IMAGES], [libjpeg libpng zlib libwebp libwebpdemux libwebpmux libexif lcms2],
                  [have_images=yes], [have_images=no])
AS_IF([test $have_images = yes],
      [AC_DEFINE([HAVE_IMAGES], [1], [Define if the command's image libraries are installed.])
       GRAFT_SUMMARY([PNG, JPEG and WebP], [yes])],
      [GRAFT_SUMMARY([PNG, JPEG and WebP],
                     [no: it needs libjpeg-dev libpng-dev libwebp-dev libexif-dev liblcms2-dev])])
AM_CONDITIONAL([HAVE_IMAGES], [test $have_images = yes])
])
