/* The arguments of the kernels in epilogue.cu. */
#ifndef DNN_EPILOGUE_ARGS_H
#define DNN_EPILOGUE_ARGS_H

#include "common/divisor.h"

enum { EPILOGUE_THREADS = 256, EPILOGUE_BYTES_PER_THREAD = 16 };

/* y = clip(leaky(x + bias + residual)), on dense tensors of one layout. x may be y. */
typedef struct epilogue_args {
    const void *x, *bias, *residual; /* the last two may be NULL */
    void *y;
    uint32_t count;
    fast_divisor channel_stride, channels;
    float slope, least, most;
} epilogue_args;

#endif
