# Which instruction sets of cpu_simd's micro-kernels the target processor can have.
AC_DEFUN([GRAFT_SIMD], [
AC_REQUIRE([AC_CANONICAL_HOST])
# The x87 unit, which is the default on 32-bit x86, rounds in its own way and has no vectors.
AS_CASE([$host_cpu], [i?86], [CFLAGS="-msse2 -mfpmath=sse $CFLAGS"])
AM_CONDITIONAL([SIMD_X86], [test "x$host_cpu" = xx86_64])
AM_CONDITIONAL([SIMD_ARM], [test "x$host_cpu" = xaarch64])
simd_saved_cflags=$CFLAGS
CFLAGS="$CFLAGS -mavxvnni"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([], [[__asm__("{vex} vpdpbusd %ymm0, %ymm0, %ymm0");]])],
    [simd_avx_vnni=yes], [simd_avx_vnni=no])
CFLAGS=$simd_saved_cflags
AM_CONDITIONAL([SIMD_AVX_VNNI], [test "x$host_cpu$simd_avx_vnni" = xx86_64yes])
])
