/* Elements of the types that are not floats, as 64-bit integers. */
#ifndef CUDA_NATIVE_INTEGER_CUH
#define CUDA_NATIVE_INTEGER_CUH

#include "args.h"
#include "cuda_common/kernel.cuh"

DEVICE int64_t load_integer(const void *data, uint32_t index, element_type type) {
    if (type == TYPE_I64)
        return static_cast<const int64_t *>(data)[index];
    if (type == TYPE_I32)
        return static_cast<const int32_t *>(data)[index];
    uint8_t byte = static_cast<const uint8_t *>(data)[index];
    return type == TYPE_BOOL ? byte != 0 : byte;
}

/* A value that does not fit wraps. */
DEVICE void store_integer(void *data, uint32_t index, element_type type, int64_t value) {
    if (type == TYPE_I64)
        static_cast<int64_t *>(data)[index] = value;
    else if (type == TYPE_I32)
        static_cast<uint32_t *>(data)[index] = static_cast<uint32_t>(value);
    else
        static_cast<uint8_t *>(data)[index] =
            static_cast<uint8_t>(type == TYPE_BOOL ? value != 0 : value);
}

#endif
