#include "tensor.h"

#include <graft/half.h>

#include <inttypes.h>
#include <stdlib.h>

enum { LOCATION_EXTERNAL = 1 };

const onnx_type_info *onnx_type_of(onnx_type type) {
    static const onnx_type_info types[] = {
        [ONNX_F32] = {"float", 4, true, GRAFT_F32, "F32"},
        [ONNX_F16] = {"float16", 2, true, GRAFT_F16, "F16"},
        [ONNX_U8] = {"uint8", 1, false, GRAFT_U8, "U8"},
        [ONNX_I32] = {"int32", 4, false, GRAFT_I32, "I32"},
        [ONNX_I64] = {"int64", 8, false, GRAFT_I64, "I64"},
        [ONNX_BOOL] = {"bool", 1, false, GRAFT_BOOL, "BOOL"},
        [ONNX_F64] = {"double", 8, true, GRAFT_F32, "F64"},
        [ONNX_BF16] = {.name = "bfloat16", .size = 2, .is_float = true, .safetensors = "BF16"},
        [ONNX_I8] = {"int8", 1, false, GRAFT_I8, "I8"},
        [ONNX_I16] = {.name = "int16", .size = 2},
        [ONNX_U16] = {.name = "uint16", .size = 2},
        [ONNX_U32] = {.name = "uint32", .size = 4},
        [ONNX_U64] = {.name = "uint64", .size = 8},
        [ONNX_STRING] = {.name = "string"},
    };
    static const onnx_type_info other = {.name = "complex, float8, sub-byte or unknown"};
    return (size_t)type < ONNX_COUNT(types) && types[type].name ? &types[type] : &other;
}

/* Files are little-endian, as are the hosts that Graft runs on. */
static uint64_t element_bits(const onnx_tensor *tensor, size_t index) {
    size_t size = onnx_type_of(tensor->type)->size;
    uint64_t bits = 0;
    memcpy(&bits, tensor->data + index * size, size);
    return bits;
}

int64_t onnx_tensor_integer(const onnx_tensor *tensor, size_t index) {
    uint64_t bits = element_bits(tensor, index);
    switch (tensor->type) {
    case ONNX_BOOL:
        return bits != 0;
    case ONNX_I8:
        return (int8_t)bits;
    case ONNX_I16:
        return (int16_t)bits;
    case ONNX_I32:
        return (int32_t)bits;
    default:
        return (int64_t)bits;
    }
}

float onnx_tensor_float(const onnx_tensor *tensor, size_t index) {
    union {
        uint64_t bits;
        float f32;
        double f64;
    } element = {element_bits(tensor, index)};
    switch (tensor->type) {
    case ONNX_BF16:
        element.bits <<= 16;
        return element.f32;
    case ONNX_F32:
        return element.f32;
    case ONNX_F64:
        return (float)element.f64;
    case ONNX_F16:
        return graft_f16_to_f32((uint16_t)element.bits);
    case ONNX_U64:
        return (float)element.bits;
    default:
        return (float)onnx_tensor_integer(tensor, index);
    }
}

bool onnx_tensor_copy(onnx_job *job, const onnx_file *model, const onnx_tensor *tensor, void *to) {
    if (tensor->data) {
        memcpy(to, tensor->data, tensor->bytes);
        return true;
    }
    /* Reading leaves the model's mapping untouched, which keeps it out of resident memory. */
    if (!tensor->path)
        return onnx_file_read(job, model, tensor->offset, to, tensor->bytes);
    onnx_file file = {0};
    bool done = onnx_file_open(job, tensor->path, &file) &&
                onnx_file_read(job, &file, tensor->offset, to, tensor->bytes);
    onnx_file_close(&file);
    return done;
}

bool onnx_tensor_load(onnx_job *job, const onnx_file *model, onnx_tensor *tensor) {
    if (tensor->data)
        return true;
    uint8_t *data = onnx_allocate(job, tensor->bytes, 1);
    if (!data || !onnx_tensor_copy(job, model, tensor, data))
        return false;
    tensor->data = data;
    return true;
}

static bool wrong_size(onnx_job *job, const char *name) {
    return onnx_fail(job, GRAFT_INVALID, "the data of tensor \"%s\" does not match its shape",
                     name);
}

static bool measure(onnx_job *job, onnx_tensor *tensor, const char *name) {
    const size_t most = SIZE_MAX / 2 / sizeof(uint64_t);
    tensor->count = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        int64_t length = tensor->shape[axis];
        if (length < 0 || (length && tensor->count > most / (uint64_t)length))
            return onnx_fail(job, GRAFT_INVALID, "tensor \"%s\" has an impossible shape", name);
        tensor->count *= (size_t)length;
    }
    tensor->bytes = tensor->count * onnx_type_of(tensor->type)->size;
    return true;
}

static const char *external_entry(const Onnx__Tensor *proto, const char *key) {
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (strcmp(onnx_or_empty(proto->external_data[i]->key), key) == 0)
            return proto->external_data[i]->value;
    return NULL;
}

/* Leaves `number` alone if there is no such entry. */
static bool external_number(const Onnx__Tensor *proto, const char *key, uint64_t *number) {
    const char *digits = external_entry(proto, key);
    if (!digits)
        return true;
    *number = strtoull(digits, NULL, 10);
    return digits[0] && !digits[strspn(digits, "0123456789")];
}

static bool check_extent(onnx_job *job, const onnx_tensor *tensor, const onnx_file *file,
                         const char *name) {
    static const char pointer[] = "version https://git-lfs";
    char start[sizeof pointer] = "";
    if (file->size >= sizeof start && !onnx_file_read(job, file, 0, start, sizeof start - 1))
        return false;
    if (strcmp(start, pointer) == 0)
        return onnx_fail(job, GRAFT_INVALID,
                         "%s is a Git LFS pointer; fetch the real file with 'git lfs pull'",
                         file->path);
    return (tensor->offset <= file->size && tensor->bytes <= file->size - tensor->offset) ||
           onnx_fail(job, GRAFT_INVALID,
                     "tensor \"%s\" lies past the end of %s, which has %" PRIu64 " bytes", name,
                     file->path, file->size);
}

static bool find_external(onnx_job *job, const onnx_file *model, const Onnx__Tensor *proto,
                          onnx_tensor *tensor, const char *name) {
    const char *location = external_entry(proto, "location");
    uint64_t length = 0;
    if (!location || !external_number(proto, "offset", &tensor->offset) ||
        !external_number(proto, "length", &length))
        return onnx_fail(job, GRAFT_INVALID,
                         "tensor \"%s\" has a bad external location, offset or length", name);
    if (length && length != tensor->bytes)
        return wrong_size(job, name);
    tensor->path = onnx_file_beside(job, model->path, location);
    onnx_file file = {0};
    bool found = tensor->path && onnx_file_open(job, tensor->path, &file) &&
                 check_extent(job, tensor, &file, name);
    onnx_file_close(&file);
    return found;
}

typedef struct span_list {
    Onnx__Span *const *spans;
    size_t count;
    bool varints; /* or else the elements' own bytes */
} span_list;

static span_list spans_of(const Onnx__Tensor *proto) {
    if (proto->raw_data && proto->raw_data->size)
        return (span_list){&proto->raw_data, 1, false};
    switch (proto->data_type) {
    case ONNX_F32:
        return (span_list){proto->float_data, proto->n_float_data, false};
    case ONNX_F64:
        return (span_list){proto->double_data, proto->n_double_data, false};
    case ONNX_I64:
        return (span_list){proto->int64_data, proto->n_int64_data, true};
    case ONNX_U32:
    case ONNX_U64:
        return (span_list){proto->uint64_data, proto->n_uint64_data, true};
    default:
        return (span_list){proto->int32_data, proto->n_int32_data, true};
    }
}

/* Returns whether the spans fill `data` exactly. */
static bool decode(const uint8_t *file, span_list list, const onnx_tensor *tensor, uint8_t *data) {
    size_t filled = 0;
    for (size_t i = 0; i < list.count; i++) {
        const uint8_t *at = file + list.spans[i]->offset;
        const uint8_t *end = at + list.spans[i]->size;
        size_t size = list.varints ? onnx_type_of(tensor->type)->size : (size_t)(end - at);
        for (uint64_t number = 0; at < end; filled += size) {
            if (size > tensor->bytes - filled ||
                (list.varints && !onnx_read_varint(&at, end, &number)))
                return false;
            memcpy(data + filled, list.varints ? (const uint8_t *)&number : at, size);
            at += list.varints ? 0 : size;
        }
    }
    return filled == tensor->bytes;
}

static bool find_internal(onnx_job *job, const onnx_file *model, const Onnx__Tensor *proto,
                          onnx_tensor *tensor, const char *name) {
    span_list list = spans_of(proto);
    uint64_t stored = 0;
    for (size_t i = 0; i < list.count; i++)
        stored += list.spans[i]->size;
    if (list.varints ? stored < tensor->count : stored != tensor->bytes)
        return wrong_size(job, name);
    if (list.count == 1 && !list.varints) {
        tensor->offset = list.spans[0]->offset;
        return true;
    }
    uint8_t *data = onnx_allocate(job, tensor->bytes, 1);
    tensor->data = data;
    return data && (decode(model->bytes, list, tensor, data) || wrong_size(job, name));
}

onnx_tensor *onnx_tensor_open(onnx_job *job, const onnx_file *model, const Onnx__Tensor *proto,
                              const char *name) {
    onnx_tensor *tensor = onnx_allocate(job, 1, sizeof *tensor);
    if (!tensor)
        return NULL;
    *tensor = (onnx_tensor){.type = proto->data_type, .rank = proto->n_dims, .shape = proto->dims};
    bool found =
        measure(job, tensor, name) && (proto->data_location == LOCATION_EXTERNAL
                                           ? find_external(job, model, proto, tensor, name)
                                           : find_internal(job, model, proto, tensor, name));
    return found && (tensor->count > ONNX_SMALL_COUNT || onnx_tensor_load(job, model, tensor))
               ? tensor
               : NULL;
}

onnx_tensor *onnx_tensor_make(onnx_job *job, onnx_type type, size_t rank, size_t count,
                              const void *elements) {
    struct {
        onnx_tensor tensor;
        int64_t length;
    } *made = NULL;
    size_t bytes = count * onnx_type_of(type)->size;
    made = onnx_allocate(job, sizeof *made + bytes, 1);
    if (!made)
        return NULL;
    uint8_t *data = (uint8_t *)(made + 1);
    if (bytes)
        memcpy(data, elements, bytes);
    made->length = (int64_t)count;
    made->tensor = (onnx_tensor){type, rank, &made->length, count, bytes, data, NULL, 0, false};
    return &made->tensor;
}

onnx_tensor *onnx_tensor_convert(onnx_job *job, const onnx_file *model, const onnx_tensor *tensor,
                                 onnx_type type) {
    onnx_tensor from = *tensor;
    size_t size = onnx_type_of(type)->size;
    onnx_tensor *to = onnx_allocate(job, 1, sizeof *to);
    void *data = onnx_allocate(job, from.count, size);
    if (!to || !data || !onnx_tensor_load(job, model, &from))
        return NULL;
    for (size_t i = 0; i < from.count; i++) {
        if (type == ONNX_F32)
            ((float *)data)[i] = onnx_tensor_float(&from, i);
        else
            ((int64_t *)data)[i] = onnx_tensor_integer(&from, i);
    }
    *to = from;
    to->type = type;
    to->bytes = from.count * size;
    to->data = data;
    return to;
}
