# The audio example is a CLAP plug-in. Debian has CLAP's headers only inside dpf-source.
AC_DEFUN([GRAFT_CLAP], [
PKG_CHECK_MODULES([CLAP], [clap], [], [: "${CLAP_CFLAGS:=-idirafter /usr/share/dpf/distrho/src}"])
graft_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $CLAP_CFLAGS"
AC_CHECK_HEADER([clap/entry.h], [have_clap=yes],
                [have_clap="no: the CLAP headers are missing (Debian: dpf-source)"])
CPPFLAGS=$graft_cppflags
AS_IF([test $have_onnx != yes], [have_clap="no: it needs the ONNX importer"])
AS_IF([test $graft_os != linux], [have_clap="no: it is built only for Linux"])
GRAFT_SUMMARY([CLAP example], [$have_clap])
AM_CONDITIONAL([HAVE_CLAP], [test "$have_clap" = yes])
])
