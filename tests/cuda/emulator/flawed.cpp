/* Kernels with the mistakes that the emulator is there to catch. Each is meant to copy 64 floats.
 */
#include "twins.hpp"

namespace {

struct Copy {
    const float *from;
    float *to;
};

struct alignas(16) Four {
    float at[4];
};

float *staging() {
    return reinterpret_cast<float *>(shared_memory());
}

} // namespace

KERNEL(lacks_a_barrier, Copy, 64, 1) {
    staging()[63 - threadIdx.x] = p.from[63 - threadIdx.x];
    p.to[threadIdx.x] = staging()[threadIdx.x];
}

KERNEL(waits_too_late, Copy, 64, 1) {
    if (threadIdx.x % 4 == 0)
        cp_async_16(staging() + threadIdx.x, p.from + threadIdx.x, true);
    cp_async_commit();
    cp_async_wait<1>();
    __syncthreads();
    p.to[threadIdx.x] = staging()[threadIdx.x];
    __syncthreads();
    cp_async_wait<0>();
}

KERNEL(is_misaligned, Copy, 64, 1) {
    p.to[threadIdx.x] = load_as<Four>(p.from + threadIdx.x).at[0];
}

KERNEL(skips_a_barrier, Copy, 64, 1) {
    if (threadIdx.x > 0)
        __syncthreads();
    p.to[threadIdx.x] = p.from[threadIdx.x];
}
