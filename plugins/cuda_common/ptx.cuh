/* Everything in the kernels that is not portable C++. A build for another target supplies the same
 * names in place of this file. */
#ifndef CUDA_COMMON_PTX_CUH
#define CUDA_COMMON_PTX_CUH

#include <stdint.h>

#define DEVICE __device__ __forceinline__
#define DEVICE_CALLED static __device__ __noinline__

/* Defines a kernel whose one argument is `p`, for blocks of at most `threads`, of which a
 * multiprocessor must have registers for `blocks`. */
#define KERNEL(name, Arguments, threads, blocks)                                                   \
    extern "C" __global__ void __launch_bounds__(threads, blocks)                                  \
        name(const __grid_constant__ Arguments p)

/* sm_80 and later have the asynchronous copies and the m16n8k16 product. */
#if __CUDA_ARCH__ >= 800
#define SINCE_SM80(...) asm volatile(__VA_ARGS__)
#else
#define SINCE_SM80(...) __trap()
#endif

DEVICE bool is_sm80_or_later() {
    return __CUDA_ARCH__ >= 800;
}

DEVICE char *shared_memory() {
    extern __shared__ __align__(128) char dynamic_shared[];
    return dynamic_shared;
}

/* One access of a whole T, to an address with T's alignment. */
template <typename T> DEVICE T load_as(const void *from) {
    return *static_cast<const T *>(from);
}

template <typename T> DEVICE void store_as(void *to, const T &value) {
    *static_cast<T *>(to) = value;
}

DEVICE float f16_bits_to_float(uint16_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE uint16_t float_to_f16_bits(float value) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

DEVICE uint32_t shared_address(const void *pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/* Starts to copy 16 aligned bytes to shared memory, or zeros unless `valid`, in which case `from`
 * is not read. */
DEVICE void cp_async_16(void *to, const void *from, bool valid) {
    SINCE_SM80("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(valid ? 16 : 0)
               : "memory");
}

DEVICE void cp_async_commit() {
    SINCE_SM80("cp.async.commit_group;" ::: "memory");
}

/* Waits until at most `Pending` of this thread's groups of copies are unfinished. */
template <int Pending> DEVICE void cp_async_wait() {
    SINCE_SM80("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/* Loads four 8x8 matrices of halves. Lane 8i + r gives the address of row r of matrix i. */
DEVICE void ldmatrix_x4(uint32_t (&to)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* The same, with each matrix transposed. */
DEVICE void ldmatrix_x4_transposed(uint32_t (&to)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

DEVICE void mma_m16n8k8(float (&sums)[4], uint32_t a0, uint32_t a1, uint32_t b0) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a0), "r"(a1), "r"(b0));
}

DEVICE void mma_m16n8k16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    SINCE_SM80("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#endif
