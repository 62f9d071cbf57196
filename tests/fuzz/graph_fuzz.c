/* From a graph's bytes to a run on the CPU plugins. What follows the first NUL is its weights. */
#include "fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *end = size ? memchr(data, 0, size) : NULL;
    size_t json_size = end ? (size_t)(end - data) : size;
    fuzz_exercise(data, json_size, end ? end + 1 : NULL, end ? size - json_size - 1 : 0);
    return 0;
}
