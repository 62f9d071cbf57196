/* NumPy's .npy files. */
#ifndef GRAFT_TOOLS_NPY_H
#define GRAFT_TOOLS_NPY_H

#include "../common/ndarray.h"

#include <stdio.h>

/* Reads versions 1 to 3, in either byte order and either axis order, as an array of `dtype`. Any
 * float becomes any float and any integer any integer, provided that every value is in range.
 * Messages do not name the file. */
bool npy_decode(const unsigned char *bytes, size_t size, graft_dtype dtype, ndarray *array,
                graft_error *error);

/* Gives the shape of the array whose file starts so, and the type that holds its values. */
bool npy_describe(const unsigned char *start, size_t size, ndarray *type);

/* A failure shows in the stream's error flag. */
void npy_write(FILE *stream, graft_dtype dtype, int32_t rank, const int64_t *shape,
               const void *data);

#endif
