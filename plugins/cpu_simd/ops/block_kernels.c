/* Copies and converts blocks of any type with any strides. */
#include "../isa.h"
#include "../vec_math.h"
#include "walk.h"

enum { SHORT_ROW = 4, LONG_ROW = 256 };

VEC_INLINE void copy_elements(simd_block to, simd_block from, size_t rows, size_t columns,
                              ptrdiff_t size) {
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {
        char *target = to.data + row * to.row_stride * size;
        const char *source = from.data + row * from.row_stride * size;
        for (ptrdiff_t column = 0; column < (ptrdiff_t)columns; column++)
            memcpy(target + column * to.column_stride * size,
                   source + column * from.column_stride * size, size);
    }
}

/* Rows of 4-byte elements, from rows that are contiguous or that repeat one element. */
VEC_INLINE void copy_rows(simd_block to, simd_block from, size_t rows, size_t columns, bool fill) {
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {
        float *target = (float *)to.data + row * to.row_stride;
        const float *source = (const float *)from.data + row * from.row_stride;
        int32_t bits = 0; /* not a float, which a broadcast might flush or make quiet */
        memcpy(&bits, source, sizeof bits);
        vec same = (vec)((ivec){0} + bits);
        size_t i = 0;
        for (; i + VEC_LANES <= columns; i += VEC_LANES)
            vec_store(target + i, fill ? same : vec_load(source + i));
        if (i < columns)
            vec_store_part(target + i, fill ? same : vec_load_part(source + i, columns - i),
                           columns - i);
    }
}

VEC_INLINE void transpose_square(float *to, ptrdiff_t to_stride, const float *from,
                                 ptrdiff_t from_stride, size_t rows, size_t columns) {
    vec square[VEC_LANES];
    VEC_UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        square[i] = i < (int)columns ? vec_load_upto(from + i * from_stride, rows) : vec_zero();
    vec_transpose(square);
    VEC_UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        if (i < (int)rows)
            vec_store_upto(to + i * to_stride, square[i], columns);
}

/* 4-byte elements, where the rows of `to` and the columns of `from` are contiguous. */
static void transpose(simd_block to, simd_block from, size_t rows, size_t columns) {
    for (size_t row = 0; row < rows; row += VEC_LANES)
        for (size_t column = 0; column < columns; column += VEC_LANES) {
            float *target = (float *)to.data + (ptrdiff_t)row * to.row_stride + column;
            const float *source = (float *)from.data + (ptrdiff_t)column * from.column_stride + row;
            if (rows - row >= VEC_LANES && columns - column >= VEC_LANES)
                transpose_square(target, to.row_stride, source, from.column_stride, VEC_LANES,
                                 VEC_LANES);
            else
                transpose_square(target, to.row_stride, source, from.column_stride, rows - row,
                                 columns - column);
        }
}

static simd_block flipped(simd_block block) {
    return (simd_block){block.data, block.dtype, block.column_stride, block.row_stride};
}

static void copy_oriented(simd_block to, simd_block from, size_t rows, size_t columns) {
    ptrdiff_t size = (ptrdiff_t)graft_dtype_size(to.dtype);
    bool vectors = size == sizeof(float) && to.column_stride == 1;
    if (vectors && from.column_stride == 0)
        copy_rows(to, from, rows, columns, true);
    else if (vectors && from.column_stride == 1 && columns < LONG_ROW)
        copy_rows(to, from, rows, columns, false);
    else if (to.column_stride == 1 && from.column_stride == 1)
        for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++)
            memcpy(to.data + row * to.row_stride * size, from.data + row * from.row_stride * size,
                   columns * size);
    else if (vectors && from.row_stride == 1 && rows >= SHORT_ROW)
        transpose(to, from, rows, columns);
    else if (size == 1)
        copy_elements(to, from, rows, columns, 1);
    else if (size == 2)
        copy_elements(to, from, rows, columns, 2);
    else if (size == 4)
        copy_elements(to, from, rows, columns, 4);
    else
        copy_elements(to, from, rows, columns, 8);
}

static void copy(simd_block to, simd_block from, size_t rows, size_t columns) {
    if (simd_block_is_dense(&to, rows, columns) && simd_block_is_dense(&from, rows, columns))
        memcpy(to.data, from.data, rows * columns * graft_dtype_size(to.dtype));
    else if (rows >= SHORT_ROW &&
             (columns < SHORT_ROW || (to.column_stride != 1 && to.row_stride == 1)))
        copy_oriented(flipped(to), flipped(from), columns, rows);
    else
        copy_oriented(to, from, rows, columns);
}

#define CONVERT(to_type, from_type, result)                                                        \
    for (size_t i = 0; i < count; i++) {                                                           \
        from_type x = ((const from_type *)from)[i];                                                \
        ((to_type *)to)[i] = (to_type)(result);                                                    \
    }                                                                                              \
    break

static void widen_halves(float *to, const uint16_t *from, size_t count) {
    size_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES)
        vec_store(to + i, vec_load_f16(from + i));
    for (; i < count; i++)
        to[i] = graft_f16_to_f32(from[i]);
}

static void narrow_to_halves(uint16_t *to, const float *from, size_t count) {
    size_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES)
        vec_store_f16(to + i, vec_load(from + i));
    for (; i < count; i++)
        to[i] = graft_f32_to_f16(from[i]);
}

VEC_INLINE void widen_bytes(float *to, const uint8_t *from, graft_dtype dtype, size_t count) {
    for (size_t i = 0; i < count; i += VEC_LANES) {
        uint8_t rest[VEC_LANES] = {0};
        const void *bytes = count - i < VEC_LANES ? memcpy(rest, from + i, count - i) : from + i;
        vec x = vec_load_bytes(bytes, dtype == GRAFT_I8);
        vec_store_upto(to + i, dtype == GRAFT_BOOL ? vec_truth(x != 0) : x, count - i);
    }
}

/* A truth goes by the bits, so that a denormal counts as true. */
VEC_INLINE void narrow_to_bytes(uint8_t *to, graft_dtype dtype, const float *from, size_t count) {
    const vec low = vec_set(dtype == GRAFT_I8 ? INT8_MIN : 0), high = low + (float)UINT8_MAX;
    for (size_t i = 0; i < count; i += VEC_LANES) {
        uint8_t rest[VEC_LANES];
        vec x = vec_load_upto(from + i, count - i);
        vec bounded = vec_select(vec_is_nan(x), vec_zero(), vec_clip(x, low, high));
        vec_store_bytes(count - i < VEC_LANES ? rest : to + i,
                        dtype == GRAFT_BOOL ? ((ivec)vec_abs(x) != 0) & 1
                                            : __builtin_convertvector(bounded, ivec));
        if (count - i < VEC_LANES)
            memcpy(to + i, rest, count - i);
    }
}

static void to_floats(float *to, const void *from, graft_dtype dtype, size_t count) {
    switch (dtype) {
    case GRAFT_F16:
        widen_halves(to, from, count);
        break;
    case GRAFT_U8:
        widen_bytes(to, from, GRAFT_U8, count);
        break;
    case GRAFT_I8:
        widen_bytes(to, from, GRAFT_I8, count);
        break;
    case GRAFT_I32:
        CONVERT(float, int32_t, x);
    case GRAFT_I64:
        CONVERT(float, int64_t, x);
    default:
        widen_bytes(to, from, GRAFT_BOOL, count);
    }
}

static int64_t saturate(float x, int64_t low, int64_t high) {
    if (x >= (float)high)
        return high;
    return x > (float)low ? (int64_t)x : x <= (float)low ? low : 0;
}

static void from_floats(void *to, graft_dtype dtype, const float *from, size_t count) {
    switch (dtype) {
    case GRAFT_F16:
        narrow_to_halves(to, from, count);
        break;
    case GRAFT_I32:
        CONVERT(int32_t, float, saturate(x, INT32_MIN, INT32_MAX));
    case GRAFT_I64:
        CONVERT(int64_t, float, saturate(x, INT64_MIN, INT64_MAX));
    default:
        narrow_to_bytes(to, dtype, from, count);
    }
}

static void to_integers(int64_t *to, const void *from, graft_dtype dtype, size_t count) {
    switch (dtype) {
    case GRAFT_U8:
        CONVERT(int64_t, uint8_t, x);
    case GRAFT_I8:
        CONVERT(int64_t, int8_t, x); // NOLINT(bugprone-signed-char-misuse,cert-str34-c)
    case GRAFT_I32:
        CONVERT(int64_t, int32_t, x);
    default:
        CONVERT(int64_t, uint8_t, x != 0);
    }
}

static void from_integers(void *to, graft_dtype dtype, const int64_t *from, size_t count) {
    switch (dtype) {
    case GRAFT_U8:
    case GRAFT_I8:
        CONVERT(uint8_t, int64_t, x);
    case GRAFT_I32:
        CONVERT(uint32_t, int64_t, x);
    default:
        CONVERT(uint8_t, int64_t, x != 0);
    }
}

enum { CHUNK_BYTES = 2048 }; /* three of these are on the stack */

typedef union any_chunk {
    float floats[CHUNK_BYTES / sizeof(float)];
    int64_t integers[CHUNK_BYTES / sizeof(int64_t)];
} any_chunk;

static bool either_is_float(const simd_block *to, const simd_block *from) {
    return to->dtype <= GRAFT_F16 || from->dtype <= GRAFT_F16;
}

/* Between two different types, through f32 if either is a float and through i64 otherwise. */
static void convert(simd_block to, simd_block from, size_t count) {
    bool floats = either_is_float(&to, &from);
    graft_dtype middle_dtype = floats ? GRAFT_F32 : GRAFT_I64;
    any_chunk held;
    void *middle = from.dtype == middle_dtype ? from.data
                   : to.dtype == middle_dtype ? to.data
                                              : (char *)&held;
    if (from.dtype != middle_dtype && floats)
        to_floats(middle, from.data, from.dtype, count);
    else if (from.dtype != middle_dtype)
        to_integers(middle, from.data, from.dtype, count);
    if (to.dtype != middle_dtype && floats)
        from_floats(to.data, to.dtype, middle, count);
    else if (to.dtype != middle_dtype)
        from_integers(to.data, to.dtype, middle, count);
}

static void convert_chunk(const simd_block *to, const simd_block *from, size_t rows,
                          size_t columns) {
    any_chunk gathered, converted;
    simd_block source = *from, target = *to;
    if (!simd_block_is_dense(from, rows, columns)) {
        source = simd_dense_block(&gathered, from->dtype, columns);
        copy(source, *from, rows, columns);
    }
    if (!simd_block_is_dense(to, rows, columns))
        target = simd_dense_block(&converted, to->dtype, columns);
    convert(target, source, rows * columns);
    if (target.data != to->data)
        copy(*to, target, rows, columns);
}

static simd_block block_from(simd_block block, size_t row, size_t column) {
    block.data += ((ptrdiff_t)row * block.row_stride + (ptrdiff_t)column * block.column_stride) *
                  (ptrdiff_t)graft_dtype_size(block.dtype);
    return block;
}

__attribute__((noinline)) static void copy_converted(const simd_block *to, const simd_block *from,
                                                     size_t rows, size_t columns) {
    const bool narrow =
        either_is_float(to, from) && to->dtype != GRAFT_I64 && from->dtype != GRAFT_I64;
    const size_t most = CHUNK_BYTES / (narrow ? sizeof(float) : sizeof(int64_t));
    /* A few rows stay together, since they may be the channels of pixels. */
    const size_t width = simd_min(columns, rows <= SHORT_ROW ? most / rows : most);
    const size_t height = most / width;
    for (size_t row = 0; row < rows; row += height)
        for (size_t column = 0; column < columns; column += width) {
            const simd_block target = block_from(*to, row, column),
                             source = block_from(*from, row, column);
            convert_chunk(&target, &source, simd_min(height, rows - row),
                          simd_min(width, columns - column));
        }
}

/* One element, as a scale or a zero point is. */
static void fill_converted(const simd_block *to, const simd_block *from, size_t rows,
                           size_t columns) {
    float value = 0;
    to_floats(&value, from->data, from->dtype, 1);
    copy(*to, (simd_block){(char *)&value, GRAFT_F32, 0, 0}, rows, columns);
}

static void move(const simd_block *to, const simd_block *from, size_t rows, size_t columns) {
    if (to->dtype == from->dtype)
        copy(*to, *from, rows, columns);
    else if (to->dtype == GRAFT_F32 && !from->row_stride && !from->column_stride)
        fill_converted(to, from, rows, columns);
    else
        copy_converted(to, from, rows, columns);
}

const simd_block_kernels SIMD_NAME(simd_block_kernels) = {move};
