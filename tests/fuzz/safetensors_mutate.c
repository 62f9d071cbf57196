/* Mutates an index or a header as JSON, and keeps the header's stated length right. */
#include "mutate.h"

#include <string.h>

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    uint64_t state = seed;
    cJSON *index = mutate_pick(&state, 2) ? cJSON_ParseWithLength((const char *)data, size) : NULL;
    if (index) {
        mutate_json(index, "weight_map|v|w|shard|./shard|../shard|fuzzed", &state);
        size_t new_size = mutate_splice(index, data, 0, size, size, max_size);
        return new_size ? new_size : LLVMFuzzerMutate(data, size, max_size);
    }
    uint64_t length = UINT64_MAX;
    if (size > sizeof length && mutate_pick(&state, 2))
        memcpy(&length, data, sizeof length);
    cJSON *header = length < size && length <= size - sizeof length
                        ? cJSON_ParseWithLength((const char *)data + sizeof length, length)
                        : NULL;
    if (!header)
        return LLVMFuzzerMutate(data, size, max_size);
    mutate_json(header, "F32|F16|BF16|F64|U8|I8|I32|I64|BOOL", &state);
    size_t new_size =
        mutate_splice(header, data, sizeof length, sizeof length + length, size, max_size);
    if (!new_size)
        return LLVMFuzzerMutate(data, size, max_size);
    length += new_size - size;
    memcpy(data, &length, sizeof length);
    return new_size;
}
