# GRAFT_VULKAN: finds a shader compiler and the Vulkan headers. The plugin links no loader.
AC_DEFUN([GRAFT_VULKAN], [
AC_ARG_WITH([vulkan],
            [AS_HELP_STRING([--with-vulkan@<:@=DIR@:>@],
                            [build the Vulkan plugin, with the SDK in DIR (default: if it can be)])],
            [], [with_vulkan=check])
AC_ARG_VAR([GLSLANG], [the shader compiler, glslangValidator])
AC_ARG_VAR([VULKAN_CFLAGS], [flags that find the Vulkan headers])

have_vulkan=no vulkan_cooperative=no vulkan_summary="no: --without-vulkan" vulkan_path=$PATH
AS_CASE([$with_vulkan], [no|check|yes], [],
        [vulkan_path=$with_vulkan/bin:$PATH VULKAN_CFLAGS="-isystem $with_vulkan/include"])
AS_IF([test "x$with_vulkan" != xno], [_GRAFT_VULKAN_TRY])
AS_IF([test $have_vulkan = no && test "x$with_vulkan" != xcheck && test "x$with_vulkan" != xno],
      [AC_MSG_ERROR([Vulkan was asked for, and is not usable: $vulkan_summary])])
GRAFT_SUMMARY([vulkan], [$vulkan_summary])
AC_SUBST([vulkan_cooperative])
AC_SUBST([VULKAN_DEFINES])
AM_CONDITIONAL([HAVE_VULKAN], [test $have_vulkan = yes])

dnl Tests and examples play a game, and link the loader as one does.
AS_IF([test $have_vulkan = yes],
      [AC_CHECK_LIB([vulkan], [vkCreateInstance], [VULKAN_LOADER_LIBS=-lvulkan])])
AC_SUBST([VULKAN_LOADER_LIBS])
AM_CONDITIONAL([HAVE_VULKAN_LOADER], [test -n "$VULKAN_LOADER_LIBS"])
])

# _GRAFT_VULKAN_HEADERS(EXPRESSION, IF-IT-COMPILES)
AC_DEFUN([_GRAFT_VULKAN_HEADERS], [
vulkan_saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $VULKAN_CFLAGS"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([#include <vulkan/vulkan_core.h>], [return $1;])], [$2])
CPPFLAGS=$vulkan_saved_cppflags
])

AC_DEFUN([_GRAFT_VULKAN_TRY], [
AC_PATH_PROGS([GLSLANG], [glslangValidator glslang], [], [$vulkan_path])
AC_MSG_CHECKING([for the Vulkan headers])
_GRAFT_VULKAN_HEADERS([VK_KHR_portability_enumeration], [have_vulkan=yes])
AC_MSG_RESULT([$have_vulkan])
AS_IF([test -z "$GLSLANG"],
      [have_vulkan=no vulkan_summary="no: the shader compiler is missing (Debian: glslang-tools)"],
      [test $have_vulkan = no],
      [vulkan_summary="no: the Vulkan headers are missing (Debian: libvulkan-dev)"], [
    AC_MSG_CHECKING([whether glslang and the headers have cooperative matrices])
    printf '%s\n' '@%:@version 450' '@%:@extension GL_KHR_cooperative_matrix : require' \
        'void main() {}' >conftest.comp
    AS_IF(["$GLSLANG" --target-env vulkan1.1 -o conftest.spv conftest.comp >&AS_MESSAGE_LOG_FD 2>&1],
          [_GRAFT_VULKAN_HEADERS([VK_KHR_cooperative_matrix], [vulkan_cooperative=yes])])
    rm -f conftest.comp conftest.spv
    AC_MSG_RESULT([$vulkan_cooperative])
    AS_IF([test $vulkan_cooperative = yes],
          [vulkan_summary=yes VULKAN_DEFINES=-DHAVE_COOPERATIVE_MATRICES],
          [vulkan_summary="yes, without cooperative matrices: they need a newer glslang and headers"])
])
])
