# The live demo opens its window with SDL2.
AC_DEFUN([GRAFT_LIVE], [
PKG_CHECK_MODULES([SDL], [sdl2 >= 2.0.18], [have_sdl=yes], [have_sdl=no])
AS_IF([test $have_sdl = yes], [GRAFT_SUMMARY([live demo], [yes])],
      [GRAFT_SUMMARY([live demo], [no: SDL2 2.0.18 or later is missing (Debian: libsdl2-dev)])])
AM_CONDITIONAL([HAVE_SDL], [test $have_sdl = yes])
])
