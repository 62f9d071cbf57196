# The command reads and writes images and sound where these libraries are installed. libgraft uses none.
AC_DEFUN([GRAFT_TOOLS], [
PKG_CHECK_MODULES([IMAGES], [libjpeg libpng zlib libisal libwebp libwebpdemux libwebpmux libexif lcms2],
                  [have_images=yes], [have_images=no])
AS_IF([test $have_images = yes],
      [AC_DEFINE([HAVE_IMAGES], [1], [Define if the command's image libraries are installed.])
       GRAFT_SUMMARY([PNG, JPEG and WebP], [yes])],
      [GRAFT_SUMMARY([PNG, JPEG and WebP],
                     [no: it needs libjpeg-dev libpng-dev libisal-dev libwebp-dev libexif-dev liblcms2-dev])])
AM_CONDITIONAL([HAVE_IMAGES], [test $have_images = yes])
PKG_CHECK_MODULES([SOUND], [sndfile], [have_sound=yes], [have_sound=no])
AS_IF([test $have_sound = yes],
      [AC_DEFINE([HAVE_SOUND], [1], [Define if libsndfile is installed.])
       GRAFT_SUMMARY([WAV], [yes])],
      [GRAFT_SUMMARY([WAV], [no: it needs libsndfile1-dev])])
AM_CONDITIONAL([HAVE_SOUND], [test $have_sound = yes])
])
