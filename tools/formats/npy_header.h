/* The header of a .npy file: a Python dictionary that gives the type, the order and the shape. */
#ifndef GRAFT_TOOLS_NPY_HEADER_H
#define GRAFT_TOOLS_NPY_HEADER_H

#include <graft/graft.h>

#define NPY_MAGIC "\x93NUMPY"

typedef struct npy_header {
    char kind;    /* NumPy's letter: 'f' float, 'i' signed, 'u' unsigned, 'b' bool */
    size_t width; /* bytes per element: 1, 2, 4 or 8 */
    bool big_endian, fortran_order;
    int32_t rank;
    int64_t shape[GRAFT_MAX_RANK];
    size_t data_offset;
} npy_header;

bool npy_parse_header(const unsigned char *bytes, size_t size, npy_header *header,
                      graft_error *error);

#endif
