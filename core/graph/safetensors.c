#include "graph/safetensors.h"

#include "base/tensor.h"

#include <graft/half.h>
#include <inttypes.h>
#include <math.h>

/* In the order of graft_dtype, and then those that are always converted. */
#define DTYPES "F32|F16|U8|I32|I64|BOOL|I8|BF16|F64"
enum { BF16 = GRAFT_LAST_DTYPE + 1, F64, LENGTH_BYTES = 8 };

typedef struct entry {
    const cJSON *dtype, *shape;
    uint64_t begin, end;
} entry;

static bool read_bytes(const safetensors *weights, uint64_t offset, void *to, size_t bytes,
                       fault *raised) {
    os_cause cause;
    if (weights->file)
        return graft_os_file_read(weights->file, offset, to, bytes, &cause) ||
               RAISE(raised, GRAFT_IO_ERROR, "%s", cause.text);
    if (bytes)
        memcpy(to, weights->bytes + offset, bytes);
    return true;
}

static bool read_count(const cJSON *item, int64_t *count) {
    json_number number;
    if (!graft_json_number(item, &number) || !number.is_whole || number.whole < 0)
        return false;
    *count = number.whole;
    return true;
}

static bool index_entry(safetensors *weights, const cJSON *item, region *scratch, fault *raised) {
    const cJSON *members[3];
    int64_t begin;
    int64_t end;
    graft_fault_about(raised, "tensor", item->string);
    if (graft_safetensors_has(weights, item->string))
        return INVALID(raised, "the name is a duplicate");
    if (!graft_json_members(item, "its entry", "dtype|shape|data_offsets", members, 3, raised))
        return false;
    if (!cJSON_IsString(members[0]) || !cJSON_IsArray(members[1]) || !cJSON_IsArray(members[2]) ||
        cJSON_GetArraySize(members[2]) != 2 || !read_count(members[2]->child, &begin) ||
        !read_count(members[2]->child->next, &end) || end < begin)
        return INVALID(raised, "its entry needs a dtype, a shape and two rising data_offsets");
    if ((uint64_t)end > weights->size - weights->data_start)
        return INVALID(raised,
                       "its data ends at offset %" PRId64 ", outside the file's %" PRIu64
                       " bytes of data; is the file truncated?",
                       end, weights->size - weights->data_start);
    entry found = {members[0], members[1], (uint64_t)begin, (uint64_t)end};
    entry *kept = graft_region_copy(scratch, &found, sizeof found);
    return kept && graft_map_add_name(&weights->entries, scratch, item->string, kept);
}

static bool read_header(safetensors *weights, region *scratch, fault *raised) {
    unsigned char start[32] = {0};
    size_t known = weights->size < sizeof start ? (size_t)weights->size : sizeof start;
    if (!read_bytes(weights, 0, start, known, raised))
        return false;
    uint64_t length = 0;
    for (int i = LENGTH_BYTES - 1; i >= 0; i--)
        length = length << 8 | start[i];
    const char *mistaken = graft_mistaken_file(start, known);
    if (known < LENGTH_BYTES ||
        (start[LENGTH_BYTES] != '{' && (mistaken || length > JSON_MAX_BYTES)))
        return INVALID(raised, "not a safetensors file%s%s", mistaken ? ": it is " : "",
                       mistaken ? mistaken : "");
    if (length > JSON_MAX_BYTES)
        return INVALID(raised, "its header is larger than the limit of 128 MiB");
    if (length > weights->size - LENGTH_BYTES)
        return INVALID(raised, "the file is truncated: its header alone needs %" PRIu64 " bytes",
                       length);
    weights->data_start = LENGTH_BYTES + length;
    char *header = graft_region_block(scratch, (size_t)length);
    if (!header || !read_bytes(weights, LENGTH_BYTES, header, (size_t)length, raised))
        return false;
    enum { FEW = GRAFT_MAX_RANK + 1 }; /* more than an entry or its lists may have */
    static const json_rule rules[] = {{"*", 0, .built = SIZE_MAX},
                                      {"__metadata__", 1, .built = 0},
                                      {"*", 1, .built = FEW},
                                      {"shape|data_offsets", 2, .built = FEW},
                                      {0}};
    weights->header = graft_json_parse(header, (size_t)length, rules, scratch->heap, raised);
    if (!weights->header)
        return false;
    if (!cJSON_IsObject(weights->header))
        return INVALID(raised, "the header is not a JSON object");

    /* Tensors that overlap could make a small file load as an enormous one. */
    uint64_t total = 0;
    for (const cJSON *item = weights->header->child; item; item = item->next) {
        if (strcmp(item->string, "__metadata__") == 0)
            continue;
        if (!index_entry(weights, item, scratch, raised))
            return false;
        const entry *added = graft_map_get_name(&weights->entries, item->string);
        total += added->end - added->begin;
        if (total > weights->size - weights->data_start)
            return INVALID(raised, "its data overlaps another tensor's");
    }
    return true;
}

bool graft_safetensors_open(safetensors *weights, region *scratch, fault *raised) {
    fault own = {.file = weights->name};
    if (read_header(weights, scratch, &own))
        return true;
    *raised = own;
    return false;
}

void graft_safetensors_close(safetensors *weights) {
    cJSON_Delete(weights->header);
}

bool graft_safetensors_has(const safetensors *weights, const char *name) {
    return graft_map_get_name(&weights->entries, name);
}

static size_t element_bytes(int type) {
    return type == BF16 ? 2 : type == F64 ? 8 : graft_dtype_size((graft_dtype)type);
}

/* Gives the type in the file, or 0. */
static int describe(const entry *stored, graft_tensor *tensor, fault *raised) {
    const char *type_name = stored->dtype->valuestring;
    int type = graft_choice_index(DTYPES, type_name, strlen(type_name)) + 1;
    if (!type)
        return INVALID(raised, "its dtype is %.20s, not one of " DTYPES, type_name);
    int64_t shape[GRAFT_MAX_RANK];
    int rank = 0;
    for (const cJSON *size = stored->shape->child; size; size = size->next)
        if (rank == GRAFT_MAX_RANK || !read_count(size, &shape[rank++]))
            return INVALID(raised, "its shape must be at most 8 sizes that are not negative");
    if (!graft_shape_is_sane(rank, shape))
        return INVALID(raised, "its shape %s is too large",
                       graft_shape_text(shape, (size_t)rank).text);
    *tensor = graft_tensor_make(type >= BF16 ? GRAFT_F32 : (graft_dtype)type, rank, shape);
    uint64_t needed = (uint64_t)graft_element_count(tensor) * element_bytes(type);
    if (needed != stored->end - stored->begin)
        return INVALID(raised, "its shape %s needs %" PRIu64 " bytes, but it has %" PRIu64,
                       graft_shape_text(shape, (size_t)rank).text, needed,
                       stored->end - stored->begin);
    return type;
}

typedef union float_block {
    uint16_t halves[2048];
    float singles[1024];
    double doubles[512];
} float_block;

static float float_at(const float_block *block, int type, size_t index) {
    if (type == GRAFT_F32 || type == F64)
        return type == F64 ? (float)block->doubles[index] : block->singles[index];
    if (type == GRAFT_F16)
        return graft_f16_to_f32(block->halves[index]);
    float widened;
    memcpy(&widened, &(uint32_t){(uint32_t)block->halves[index] << 16}, sizeof widened);
    return widened;
}

static bool narrow(float number, uint16_t *half, fault *raised) {
    *half = graft_f32_to_f16(number);
    return isfinite(graft_f16_to_f32(*half)) || !isfinite(number) ||
           INVALID(raised, "the graph computes with it in f16, which cannot hold its value %g",
                   (double)number);
}

static bool read_converted(const safetensors *weights, const entry *stored, int type,
                           graft_dtype dtype, void *to, fault *raised) {
    float_block block = {0};
    size_t done = 0;
    for (uint64_t at = stored->begin; at < stored->end; at += sizeof block) {
        size_t bytes = stored->end - at < sizeof block ? (size_t)(stored->end - at) : sizeof block;
        if (!read_bytes(weights, weights->data_start + at, &block, bytes, raised))
            return false;
        for (size_t i = 0, count = bytes / element_bytes(type); i < count; i++, done++) {
            if (dtype == GRAFT_F32)
                ((float *)to)[done] = float_at(&block, type, i);
            else if (!narrow(float_at(&block, type, i), (uint16_t *)to + done, raised))
                return false;
        }
    }
    return true;
}

static const void *read_values(const safetensors *weights, const entry *stored, graft_dtype dtype,
                               store *into, fault *raised) {
    graft_tensor tensor;
    int type = describe(stored, &tensor, raised);
    if (!type)
        return NULL;
    bool as_stored = type == (int)dtype;
    uint64_t offset = weights->data_start + stored->begin;
    if (weights->borrowed && as_stored &&
        ((uintptr_t)(weights->bytes + offset) & (graft_dtype_size(dtype) - 1)) == 0)
        return weights->bytes + offset;
    tensor.dtype = dtype;
    size_t bytes = graft_tensor_bytes(&tensor);
    void *values = graft_region_block(&into->memory, bytes);
    into->bytes += bytes;
    bool read =
        values && (as_stored ? read_bytes(weights, offset, values, bytes, raised)
                             : read_converted(weights, stored, type, dtype, values, raised));
    return read ? values : NULL;
}

/* A fault of its own, whose message names the file and the tensor. */
static fault about_tensor(const safetensors *weights, const char *name) {
    return (fault){.file = weights->name, .kind = "tensor", .name = name};
}

bool graft_safetensors_describe(const safetensors *weights, const char *name, graft_tensor *type,
                                fault *raised) {
    fault own = about_tensor(weights, name);
    if (describe(graft_map_get_name(&weights->entries, name), type, &own))
        return true;
    *raised = own;
    return false;
}

constant *graft_safetensors_read(const safetensors *weights, const char *name, graft_dtype dtype,
                                 store *into, fault *raised) {
    fault own = about_tensor(weights, name);
    const void *values =
        read_values(weights, graft_map_get_name(&weights->entries, name), dtype, into, &own);
    if (!values)
        *raised = own;
    return values ? graft_store_add(into, values) : NULL;
}
