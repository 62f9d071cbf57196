# GRAFT_CUDA: finds the CUDA Toolkit. Sets have_cuda, cuda_home and HAVE_CUDA.
AC_DEFUN([GRAFT_CUDA], [
AC_ARG_VAR([NVCC], [the CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [more flags for nvcc])
AC_ARG_VAR([CUDA_ARCHS], [GPU architectures to compile for (default: 75 80 86 90 100 120)])

have_cuda=no
cuda_summary="no: --without-cuda"
AS_IF([test "x$with_cuda" != xno], [
    AS_CASE([$with_cuda],
        [check|yes], [cuda_path="${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin"],
        [cuda_path="$with_cuda/bin"])
    AC_PATH_PROG([NVCC], [nvcc], [], [$cuda_path])
    cuda_summary="no: the CUDA Toolkit's nvcc is missing"
    AS_IF([test -n "$NVCC"], [_GRAFT_CUDA_TRY])
    AS_IF([test $have_cuda = no && test "x$with_cuda" != xcheck],
          [AC_MSG_ERROR([CUDA was asked for, and is not usable: $cuda_summary])])
])
GRAFT_SUMMARY([cuda_native], [$cuda_summary])
AC_SUBST([cuda_home])
AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([CUDA_GENCODE])
AM_CONDITIONAL([HAVE_CUDA], [test $have_cuda = yes])
])

# The kernels have two forms, one for sm_75 and one from sm_80 on, so two virtual architectures
# serve all the real ones. The PTX of the newer form is kept for later GPUs.
AC_DEFUN([_GRAFT_CUDA_TRY], [
cuda_home=$(dirname "$(dirname "$(readlink -f "$NVCC")")")
AC_PATH_PROG([BIN2C], [bin2c], [], [$cuda_home/bin:$PATH])
: ${CUDA_ARCHS:="75 80 86 90 100 120"}
cuda_old= cuda_new=
for cuda_arch in $CUDA_ARCHS; do
    AS_IF([test "$cuda_arch" = 75], [cuda_old=sm_75,], [cuda_new="${cuda_new}sm_$cuda_arch,"])
done
AS_IF([test -z "$cuda_new"], [CUDA_GENCODE="-arch=compute_75 -code=sm_75,compute_75"], [
    CUDA_GENCODE="-gencode 'arch=compute_80,code=\"${cuda_new}compute_80\"'"
    AS_IF([test -n "$cuda_old"], [CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_75,code=sm_75"])
])

AC_MSG_CHECKING([whether nvcc works, and is from CUDA 12.8 or later])
cat >conftest.cu <<_EOF
#include <cuda.h>
static_assert(CUDA_VERSION >= 12080, "too old");
__global__ void kernel() {}
_EOF
AS_IF([test -n "$BIN2C" &&
       $NVCC $NVCCFLAGS -ptx -arch=compute_75 -o conftest.ptx conftest.cu >&AS_MESSAGE_LOG_FD 2>&1],
      [have_cuda=yes cuda_summary="yes ($cuda_home, for sm $CUDA_ARCHS)"],
      [cuda_summary="no: $NVCC does not work, or is older than CUDA 12.8 (see config.log)"])

dnl The plugins' C files need cuda.h too, which Debian, conda and NVIDIA each put elsewhere.
cuda_include=$($NVCC $NVCCFLAGS -E conftest.cu 2>&AS_MESSAGE_LOG_FD |
               sed -n 's|^# 1 "\(.*\)/cuda\.h".*|\1|p' | sed 1q)
AS_CASE([$cuda_include], [""|/usr/include], [], [CUDA_CPPFLAGS="-isystem $cuda_include"])

dnl Many players have a driver that is too old for CUDA 13.
AS_IF([test $have_cuda = yes && ! $NVCC --version | grep -q 'release 12\.'],
      [cuda_summary="$cuda_summary; a build to ship should use CUDA 12.8, for older drivers"])
rm -f conftest.cu conftest.ptx
AC_MSG_RESULT([$have_cuda])
])
