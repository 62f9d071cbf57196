/* The arguments of the kernels in convert.cu. */
#ifndef CUDA_COMMON_CONVERT_ARGS_H
#define CUDA_COMMON_CONVERT_ARGS_H

#include "common/divisor.h"

#include <stdbool.h>

enum { CONVERT_THREADS = 256, CONVERT_TILE = 32, CONVERT_PER_THREAD = 4 };

/* Turns [batch, rows, columns] into [batch, columns, rows]. */
typedef struct convert_args {
    const void *from;
    void *to;
    bool from_f16, to_f16;
    uint32_t count;
    fast_divisor rows, columns, row_tiles, column_tiles;
} convert_args;

#endif
