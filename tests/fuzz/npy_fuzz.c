/* Any bytes are either refused with a message, or read as an array that survives a round trip. */
#define _POSIX_C_SOURCE 200809L
#include "../../tools/formats/npy.h"
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

static void check_round_trip(const ndarray *array) {
    char *bytes = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&bytes, &size);
    if (!stream)
        abort();
    npy_write(stream, array->dtype, array->rank, array->shape, array->data);
    fclose(stream);
    ndarray again;
    graft_error error;
    if (!npy_decode((const unsigned char *)bytes, size, array->dtype, &again, &error) ||
        again.rank != array->rank || memcmp(again.shape, array->shape, sizeof again.shape) != 0 ||
        memcmp(again.data, array->data, array->bytes) != 0)
        abort();
    ndarray_free(&again);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (graft_dtype dtype = GRAFT_F32; graft_dtype_size(dtype); dtype++) {
        ndarray array;
        graft_error error;
        error.message[0] = '\0';
        if (npy_decode(data, size, dtype, &array, &error))
            check_round_trip(&array);
        else if (!error.message[0])
            abort();
        ndarray_free(&array);
    }
    return 0;
}
