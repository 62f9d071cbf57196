/* The `convert` op, between layouts and float types. Each plugin has it, so that it works alone. */
#ifndef CUDA_COMMON_CONVERT_H
#define CUDA_COMMON_CONVERT_H

#include "convert_args.h"
#include "launch.h"

#define CUDA_FLOATS (GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16))
#define CUDA_CHANNELS_LAST GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST)
#define CUDA_CONVERT_ROW GRAFT_ROW("convert", CUDA_FLOATS, 0, CUDA_CHANNELS_LAST, NULL)

/* For cuda_module_load. */
extern const unsigned long long cuda_convert_image[];

typedef struct cuda_convert {
    cuda_launch launch;
    convert_args args;
} cuda_convert;

/* Only the tensors' types, shapes and layouts are read. */
graft_status cuda_convert_prepare(const cuda_gpu *gpu, CUmodule module, const graft_tensor *from,
                                  const graft_tensor *to, cuda_convert *convert,
                                  graft_reason *reason);

graft_status cuda_convert_run(const cuda_gpu *gpu, const cuda_convert *convert, const void *from,
                              void *to, void *stream, graft_reason *reason);

#endif
