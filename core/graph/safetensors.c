#include "graph/safetensors.h"

#include "base/tensor.h"

#include <inttypes.h>

/* In the order of graft_dtype, and then those that are widened or narrowed to f32. */
#define DTYPES "F32|F16|U8|I32|I64|BOOL|BF16|F64"
enum { BF16 = GRAFT_BOOL + 1, F64, LENGTH_BYTES = 8 };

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
    const char *graph_file = raised->file;
    raised->file = weights->name;
    bool opened = read_header(weights, scratch, raised);
    raised->file = graph_file;
    graft_fault_about(raised, NULL, NULL);
    return opened;
}

void graft_safetensors_close(safetensors *weights) {
    cJSON_Delete(weights->header);
}

bool graft_safetensors_has(const safetensors *weights, const char *name) {
    return graft_map_get_name(&weights->entries, name);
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
    uint64_t element = type == BF16 ? 2 : type == F64 ? 8 : graft_dtype_size(tensor->dtype);
    uint64_t needed = (uint64_t)graft_element_count(tensor) * element;
    if (needed != stored->end - stored->begin)
        return INVALID(raised, "its shape %s needs %" PRIu64 " bytes, but it has %" PRIu64,
                       graft_shape_text(shape, (size_t)rank).text, needed,
                       stored->end - stored->begin);
    return type;
}

static bool read_as_f32(const safetensors *weights, const entry *stored, int type, float *to,
                        fault *raised) {
    union {
        uint16_t bf16[2048];
        double f64[512];
    } block;
    for (uint64_t at = stored->begin; at < stored->end; at += sizeof block) {
        size_t bytes = stored->end - at < sizeof block ? (size_t)(stored->end - at) : sizeof block;
        if (!read_bytes(weights, weights->data_start + at, &block, bytes, raised))
            return false;
        for (size_t i = 0; type == F64 && i < bytes / sizeof(double); i++)
            *to++ = (float)block.f64[i];
        for (size_t i = 0; type == BF16 && i < bytes / sizeof(uint16_t); i++)
            memcpy(to++, &(uint32_t){(uint32_t)block.bf16[i] << 16}, sizeof *to);
    }
    return true;
}

static const void *read_values(const safetensors *weights, const entry *stored, store *into,
                               graft_tensor *tensor, fault *raised) {
    int type = describe(stored, tensor, raised);
    if (!type)
        return NULL;
    uint64_t offset = weights->data_start + stored->begin;
    if (weights->borrowed && type < BF16 &&
        ((uintptr_t)(weights->bytes + offset) & (graft_dtype_size(tensor->dtype) - 1)) == 0)
        return weights->bytes + offset;
    size_t bytes = graft_tensor_bytes(tensor);
    void *values = graft_region_block(&into->memory, bytes);
    into->bytes += bytes;
    bool read = values && (type < BF16 ? read_bytes(weights, offset, values, bytes, raised)
                                       : read_as_f32(weights, stored, type, values, raised));
    return read ? values : NULL;
}

constant *graft_safetensors_read(const safetensors *weights, const char *name, store *into,
                                 graft_tensor *tensor, fault *raised) {
    const char *graph_file = raised->file;
    raised->file = weights->name;
    graft_fault_about(raised, "tensor", name);
    const void *values =
        read_values(weights, graft_map_get_name(&weights->entries, name), into, tensor, raised);
    raised->file = graph_file;
    return values ? graft_store_add(into, values) : NULL;
}
