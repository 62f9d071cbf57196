/* A dense, row-major tensor in host memory. */
#ifndef GRAFT_TOOLS_NDARRAY_H
#define GRAFT_TOOLS_NDARRAY_H

#include <graft/graft.h>

typedef struct ndarray {
    graft_dtype dtype;
    int32_t rank;
    int64_t shape[GRAFT_MAX_RANK];
    size_t count, bytes;
    void *data;
} ndarray;

/* Zeroed and aligned to 64 bytes. Free it with ndarray_free, which also accepts a failed one. */
bool ndarray_create(ndarray *array, graft_dtype dtype, int32_t rank, const int64_t *shape,
                    graft_error *error);
void ndarray_free(ndarray *array);

double ndarray_get(const ndarray *array, size_t index);

/* For an integer type, `value` must be within its range. */
void ndarray_set(ndarray *array, size_t index, double value);

/* Floats from -1 to 1, u8 from 0 to 255, and 0 or 1 for the types of indices and masks. */
void ndarray_randomize(ndarray *array, uint64_t *random_state);

/* False if a size is negative or the product cannot be addressed. */
bool shape_count(int32_t rank, const int64_t *shape, size_t *count);

/* Reads "1,3,720,1280", "1x3x720x1280" or "[1, 3, 720, 1280]". With `allow_free`, an axis may also
 * be
 * "?", "-1" or capital letters, and gets the size -1. */
bool shape_parse(const char *text, bool allow_free, int32_t *rank, int64_t *shape,
                 graft_error *error);

typedef struct shape_text {
    char text[256];
} shape_text;

/* As "[1,3,H,W]". `symbols` may be NULL. */
shape_text shape_format(int32_t rank, const int64_t *shape, const char *const *symbols);

#endif
