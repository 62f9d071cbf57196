#include "npy.h"

#include "../common/text.h"
#include "npy_header.h"

#include <graft/half.h>
#include <inttypes.h>
#include <math.h>

enum { PREAMBLE_SIZE = 10, HEADER_ALIGNMENT = 64 };

static bool host_is_big_endian(void) {
    const uint16_t one = 1;
    return *(const unsigned char *)&one == 0;
}

static char kind_of(graft_dtype dtype) {
    if (dtype == GRAFT_F32 || dtype == GRAFT_F16)
        return 'f';
    return dtype == GRAFT_BOOL ? 'b' : dtype == GRAFT_U8 ? 'u' : 'i';
}

static bool is_integer(char kind) {
    return kind == 'i' || kind == 'u';
}

static bool wrong_type(const npy_header *header, graft_dtype dtype, graft_error *error) {
    static const char *const numpy_names[] = {
        [GRAFT_F32] = "float32", [GRAFT_F16] = "float16", [GRAFT_U8] = "uint8",
        [GRAFT_I32] = "int32",   [GRAFT_I64] = "int64",   [GRAFT_BOOL] = "bool",
        [GRAFT_I8] = "int8"};
    const char *kind = header->kind == 'f' ? "float" : header->kind == 'i' ? "int" : "uint";
    char found[32] = "bool";
    if (header->kind != 'b')
        snprintf(found, sizeof found, "%s%d (%c%d)", kind, (int)header->width * 8, header->kind,
                 (int)header->width * 8);
    return error_set(error, "expected %s, but the file holds %s; convert it with .astype('%s')",
                     graft_dtype_name(dtype), found, numpy_names[dtype]);
}

static uint64_t load_bits(const npy_header *header, const unsigned char *element) {
    uint64_t bits = 0;
    for (size_t i = 0; i < header->width; i++)
        bits = bits << 8 | element[header->big_endian ? i : header->width - 1 - i];
    return bits;
}

static double float_from_bits(uint64_t bits, size_t width) {
    if (width == sizeof(uint16_t))
        return graft_f16_to_f32((uint16_t)bits);
    if (width == sizeof(float)) {
        uint32_t narrow = (uint32_t)bits;
        float value;
        memcpy(&value, &narrow, sizeof value);
        return value;
    }
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static bool out_of_range(const ndarray *array, size_t index, double value, graft_error *error) {
    return error_set(error, "element %zu is %.15g, which does not fit in %s", index, value,
                     graft_dtype_name(array->dtype));
}

static bool store_float(ndarray *array, size_t index, double value, graft_error *error) {
    ndarray_set(array, index, value);
    return !isfinite(value) || isfinite(ndarray_get(array, index)) ||
           out_of_range(array, index, value, error);
}

static bool store_integer(ndarray *array, size_t index, const npy_header *header, uint64_t bits,
                          graft_error *error) {
    if (header->kind == 'u' && bits > INT64_MAX)
        return out_of_range(array, index, (double)bits, error);
    uint64_t sign =
        header->kind == 'i' && header->width ? UINT64_C(1) << (header->width * 8 - 1) : 0;
    int64_t value = (int64_t)((bits ^ sign) - sign);
    if (array->dtype == GRAFT_I64) {
        ((int64_t *)array->data)[index] = value;
        return true;
    }
    bool fits = array->dtype == GRAFT_U8   ? value >= 0 && value <= UINT8_MAX
                : array->dtype == GRAFT_I8 ? value >= INT8_MIN && value <= INT8_MAX
                                           : value >= INT32_MIN && value <= INT32_MAX;
    if (!fits)
        return out_of_range(array, index, (double)value, error);
    ndarray_set(array, index, (double)value);
    return true;
}

/* Where the element with this row-major index lies when the first axis varies fastest. */
static size_t fortran_position(const ndarray *array, size_t index) {
    size_t position = 0;
    for (int32_t axis = array->rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)array->shape[axis];
        position = position * size + index % size;
        index /= size;
    }
    return position;
}

static bool convert(const npy_header *header, const unsigned char *data, ndarray *array,
                    graft_error *error) {
    if (header->kind == kind_of(array->dtype) && header->width == graft_dtype_size(array->dtype) &&
        header->big_endian == host_is_big_endian() && !header->fortran_order) {
        memcpy(array->data, data, array->bytes);
        return true;
    }
    bool stored = true;
    for (size_t i = 0; stored && i < array->count; i++) {
        size_t position = header->fortran_order ? fortran_position(array, i) : i;
        uint64_t bits = load_bits(header, data + position * header->width);
        stored = header->kind == 'f'
                     ? store_float(array, i, float_from_bits(bits, header->width), error)
                     : store_integer(array, i, header, bits, error);
    }
    return stored;
}

static bool check_size(const npy_header *header, size_t data_size, graft_error *error) {
    shape_text shape = shape_format(header->rank, header->shape, NULL);
    size_t count = 0;
    if (!shape_count(header->rank, header->shape, &count))
        return error_set(error, "its shape %s is too large", shape.text);
    size_t needed = count * header->width;
    return data_size == needed ||
           error_set(error, "the file is %s: shape %s needs %zu bytes of data, and it has %zu",
                     data_size < needed ? "truncated" : "more than one array", shape.text, needed,
                     data_size);
}

bool npy_decode(const unsigned char *bytes, size_t size, graft_dtype dtype, ndarray *array,
                graft_error *error) {
    *array = (ndarray){0};
    npy_header header;
    if (!npy_parse_header(bytes, size, &header, error) ||
        !check_size(&header, size - header.data_offset, error))
        return false;
    if (header.kind != kind_of(dtype) && !(is_integer(header.kind) && is_integer(kind_of(dtype))))
        return wrong_type(&header, dtype, error);
    if (ndarray_create(array, dtype, header.rank, header.shape, error) &&
        convert(&header, bytes + header.data_offset, array, error))
        return true;
    ndarray_free(array);
    return false;
}

bool npy_describe(const unsigned char *start, size_t size, ndarray *type) {
    npy_header header;
    graft_error error;
    if (!npy_parse_header(start, size, &header, &error))
        return false;
    *type = (ndarray){.dtype = header.kind == 'f' ? GRAFT_F32 : GRAFT_I64, .rank = header.rank};
    memcpy(type->shape, header.shape, sizeof header.shape);
    for (graft_dtype dtype = GRAFT_F32; dtype <= GRAFT_LAST_DTYPE; dtype++) {
        if (kind_of(dtype) == header.kind && graft_dtype_size(dtype) == header.width)
            type->dtype = dtype;
    }
    return true;
}

void npy_write(FILE *stream, graft_dtype dtype, int32_t rank, const int64_t *shape,
               const void *data) {
    size_t width = graft_dtype_size(dtype);
    char order = host_is_big_endian() ? '>' : '<';
    char header[5 * HEADER_ALIGNMENT];
    snprintf(header, sizeof header, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
             width == 1 ? '|' : order, kind_of(dtype), width);
    size_t count = 1;
    for (int32_t axis = 0; axis < rank; axis++) {
        text_append(header, sizeof header, "%s%" PRId64, axis ? ", " : "", shape[axis]);
        count *= (size_t)shape[axis];
    }
    text_append(header, sizeof header, "%s), }", rank == 1 ? "," : "");
    size_t total = ((PREAMBLE_SIZE + strlen(header)) / HEADER_ALIGNMENT + 1) * HEADER_ALIGNMENT;
    int length = (int)total - PREAMBLE_SIZE;
    fprintf(stream, NPY_MAGIC "%c%c%c%c%-*s\n", 1, 0, length & 0xff, length >> 8, length - 1,
            header);
    if (count)
        fwrite(data, width, count, stream);
}
