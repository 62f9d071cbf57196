/* ONNX's element types, and tensors in each of the ways that a file may store them. */
#ifndef GRAFT_ONNX_TENSOR_H
#define GRAFT_ONNX_TENSOR_H

#include "wire.h"

/* A type is any number that a file gives; these are the ones with a meaning here. */
typedef int32_t onnx_type;
enum {
    ONNX_UNKNOWN = 0, /* what a custom op gives */
    ONNX_F32 = 1,
    ONNX_U8 = 2,
    ONNX_I8 = 3,
    ONNX_U16 = 4,
    ONNX_I16 = 5,
    ONNX_I32 = 6,
    ONNX_I64 = 7,
    ONNX_STRING = 8,
    ONNX_BOOL = 9,
    ONNX_F16 = 10,
    ONNX_F64 = 11,
    ONNX_U32 = 12,
    ONNX_U64 = 13,
    ONNX_BF16 = 16
};

typedef struct onnx_type_info {
    const char *name;
    size_t size; /* 0 if the importer cannot read it */
    bool is_float;
    graft_dtype dtype;       /* 0 if Graft lacks it */
    const char *safetensors; /* its name there, if Graft loads it from there */
} onnx_type_info;

const onnx_type_info *onnx_type_of(onnx_type type);

/* A tensor of at most this many elements is always in memory. */
enum { ONNX_SMALL_COUNT = 2 * GRAFT_MAX_RANK };

typedef struct onnx_tensor {
    onnx_type type;
    size_t rank;
    const int64_t *shape;
    size_t count;
    size_t bytes;
    const uint8_t *data; /* unaligned; if NULL, the bytes lie in a file at `offset` */
    const char *path;    /* that file, or NULL for the model's own */
    uint64_t offset;
    bool is_weight; /* another checkpoint may replace its elements, so nothing depends on them */
} onnx_tensor;

/* Checks a tensor of a readable type and finds its data. `name` is for messages. */
onnx_tensor *onnx_tensor_open(onnx_job *job, const onnx_file *model, const Onnx__Tensor *proto,
                              const char *name);

/* A tensor of rank 0 or 1 that holds a copy of `elements`. */
onnx_tensor *onnx_tensor_make(onnx_job *job, onnx_type type, size_t rank, size_t count,
                              const void *elements);

/* A copy as ONNX_F32, or of an integer tensor as ONNX_I64. */
onnx_tensor *onnx_tensor_convert(onnx_job *job, const onnx_file *model, const onnx_tensor *tensor,
                                 onnx_type type);

bool onnx_tensor_copy(onnx_job *job, const onnx_file *model, const onnx_tensor *tensor, void *to);

/* Brings a tensor into memory, if it is not there yet. */
bool onnx_tensor_load(onnx_job *job, const onnx_file *model, onnx_tensor *tensor);

/* Elements of a tensor that is in memory. The first is for integer types only. */
int64_t onnx_tensor_integer(const onnx_tensor *tensor, size_t index);
float onnx_tensor_float(const onnx_tensor *tensor, size_t index);

#endif
