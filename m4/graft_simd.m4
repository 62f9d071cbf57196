# Which instruction sets of cpu_simd's micro-kernels the target processor can have.
AC_DEFUN([GRAFT_SIMD], [
AC_REQUIRE([AC_CANONICAL_HOST])
AM_CONDITIONAL([SIMD_X86], [test "x$host_cpu" = xx86_64])
AM_CONDITIONAL([SIMD_ARM], [test "x$host_cpu" = xaarch64])
])
