/* The plugin on one GPU: its code, and which families of kernels have proved to work there. */
#ifndef CUDA_NATIVE_SESSION_H
#define CUDA_NATIVE_SESSION_H

#include "cuda_common/convert.h"
#include "cuda_common/queue.h"
#include "kernels/args.h"

#include <graft/ext/device.h>

/* A family is one kernel, but for `convert` and `reduce`. They are tested in this order. */
/* clang-format off */
#define NATIVE_FAMILIES(X)                                                                         \
    X(convert, ) X(elementwise, ) X(move, ) X(scalar, ) X(reduce, ) X(pool, ) X(resize, )          \
    X(conv_general, ) X(depthwise_f16, ) X(depthwise_f32, ) GEMM_F16_TILES(X) GEMM_F32_TILES(X)  \
    X(conv_sum_taps, ) X(gemm_f16_tn, ) HALO_TILES(X)

#define FAMILY_CONSTANT(name, ...) FAMILY_##name,
typedef enum native_family { NATIVE_FAMILIES(FAMILY_CONSTANT) FAMILY_COUNT } native_family;
#undef FAMILY_CONSTANT
/* clang-format on */

extern const char *const native_family_names[FAMILY_COUNT];

typedef struct native_session {
    const graft_device_ext *memory; /* for tables and self-tests; tensors are the core's */
    cuda_device *device;
    CUmodule module, convert_module;
    uint32_t usable;                        /* GRAFT_BITs of families */
    graft_reason withdrawals[FAMILY_COUNT]; /* for those that failed their test */
    uint32_t withdrawn;
    char note[512];
} native_session;

/* Runs each family on a tiny problem, and sorts them into usable and withdrawn. Fails only if the
 * device is lost or memory runs out. */
graft_status native_self_test(native_session *session, graft_reason *reason);

#endif
