/* Host twins of CUDA's built-ins and of everything in plugins/cuda_common/ptx.cuh. */
#ifndef EMULATOR_TWINS_HPP
#define EMULATOR_TWINS_HPP

#include "block.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <graft/half.h>

#define DEVICE inline
#define DEVICE_CALLED inline

#define KERNEL(name, Arguments, threads, blocks)                                                   \
    static void name(const Arguments &p);                                                          \
    static const emulator::Kernel name##_entry(                                                    \
        #name, [](const void *p) { name(*static_cast<const Arguments *>(p)); }, sizeof(Arguments), \
        threads);                                                                                  \
    static void name(const Arguments &p)

using std::max;
using std::min;

inline void __syncthreads() {
    emulator::block_barrier();
}

inline uint32_t __umulhi(uint32_t a, uint32_t b) {
    return static_cast<uint32_t>(uint64_t{a} * b >> 32);
}

inline uint32_t __float_as_uint(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

inline float __uint_as_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

uint32_t __shfl_xor_sync(unsigned mask, uint32_t value, uint32_t lanes);

inline float __shfl_xor_sync(unsigned mask, float value, uint32_t lanes) {
    return __uint_as_float(__shfl_xor_sync(mask, __float_as_uint(value), lanes));
}

inline float rsqrtf(float x) {
    return 1 / sqrtf(x);
}

inline bool is_sm80_or_later() {
    return emulator::settings.capability >= 80;
}

inline char *shared_memory() {
    return emulator::block_memory();
}

inline void require_alignment(const void *address, size_t alignment) {
    if (reinterpret_cast<uintptr_t>(address) % alignment != 0)
        emulator::fault(CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned address");
}

template <typename T> T load_as(const void *from) {
    T value;
    require_alignment(from, alignof(T));
    memcpy(&value, from, sizeof value);
    return value;
}

template <typename T> void store_as(void *to, const T &value) {
    require_alignment(to, alignof(T));
    memcpy(to, &value, sizeof value);
}

inline float f16_bits_to_float(uint16_t bits) {
    return graft_f16_to_f32(bits);
}

inline uint16_t float_to_f16_bits(float value) {
    return graft_f32_to_f16(value);
}

void cp_async_16(void *to, const void *from, bool valid);
void cp_async_commit();
void cp_async_wait_group(int pending);

template <int Pending> void cp_async_wait() {
    cp_async_wait_group(Pending);
}

void ldmatrix_x4(uint32_t (&to)[4], const void *row);
void ldmatrix_x4_transposed(uint32_t (&to)[4], const void *row);
void mma_m16n8k8(float (&sums)[4], uint32_t a0, uint32_t a1, uint32_t b0);
void mma_m16n8k16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);

#endif
