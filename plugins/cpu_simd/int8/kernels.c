#include "kernels.h"

#include "../vec_math.h"
#include "dot.h"

enum { TERM_BITS = 32 / DOT_TERMS, WEIGHT_BYTES = VEC_LANES * DOT_TERMS };

#define INPUT_TYPE (DOT_SIGNED ? GRAFT_I8 : GRAFT_U8)

/* Added to a float below 2^22, this rounds it to even and leaves the integer in the low bits. */
#define ROUNDER 0x1.8p23F

/* With a constant count, compilers make vectors of this. */
VEC_INLINE void stage_run(dot_term *restrict to, const uint8_t *restrict from, size_t count,
                          uint8_t flip) {
    for (size_t i = 0; i < count; i++)
        to[i] = from[i] ^ flip;
}

VEC_INLINE void stage_dense(dot_term *to, const uint8_t *from, size_t count, uint8_t flip) {
    enum { LONG = sizeof(vec), SHORT = 8 };
    if (count >= LONG) {
        for (size_t i = 0; i + LONG < count; i += LONG)
            stage_run(to + i, from + i, LONG, flip);
        stage_run(to + count - LONG, from + count - LONG, LONG, flip);
        return;
    }
    size_t i = 0;
    for (; i + SHORT <= count; i += SHORT)
        stage_run(to + i, from + i, SHORT, flip);
    stage_run(to + i, from + i, count - i, flip);
}

static void stage(uint8_t *staged, size_t pitch, const int8_rows *from, size_t rows,
                  size_t columns) {
    const uint8_t flip = from->dtype == INPUT_TYPE ? 0 : INT8_SIGN, *data = from->data;
    const size_t row_stride = from->row_stride, column_stride = from->column_stride;
    dot_term *to = (dot_term *)staged;
    if (column_stride != 1) {
        for (size_t column = 0; column < columns; column++)
            for (size_t row = 0; row < rows; row++)
                to[row * pitch + column] = data[row * row_stride + column * column_stride] ^ flip;
        return;
    }
    if (row_stride == columns && pitch == columns) {
        columns *= rows;
        rows = 1;
    }
    for (size_t row = 0; row < rows; row++)
        stage_dense(to + row * pitch, data + row * row_stride, columns, flip);
}

/* One word of a vector of columns, of which `count` exist. */
VEC_INLINE void pack_word(const int8_weights *from, const ptrdiff_t *terms, size_t column,
                          size_t count, int8_t *to) {
    const size_t stride = from->column_stride;
    const uint8_t *data = from->data + column * stride, flip = from->flip;
    if (DOT_TERMS == INT8_WORD && stride == 1 && count == VEC_LANES) {
        uvec words = {0};
        VEC_UNROLL
        for (int term = 0; term < DOT_TERMS; term++)
            if (terms[term] != INT8_NO_TERM)
                words |= (uvec_widen(data + terms[term], 1) ^ flip) << (term * TERM_BITS);
        memcpy(to, &words, WEIGHT_BYTES);
        return;
    }
    memset(to, 0, WEIGHT_BYTES);
    for (size_t term = 0; term < DOT_TERMS; term++) {
        const ptrdiff_t offset = terms[term];
        for (size_t lane = 0; offset != INT8_NO_TERM && lane < count; lane++)
            to[lane * DOT_TERMS + term] = (int8_t)(data[offset + lane * stride] ^ flip);
    }
}

static void pack(const int8_weights *from, int8_t *panel, int32_t *sums) {
    const dot_operand ones = dot_inputs((uvec){0} + UINT32_MAX / (dot_term)UINT32_MAX);
    const size_t vectors = simd_divide_up(from->columns, VEC_LANES);
    for (size_t vector = 0, column = 0; vector < vectors; vector++, column += VEC_LANES) {
        const size_t count = simd_min(from->columns - column, VEC_LANES);
        int8_t *first = panel + vector * WEIGHT_BYTES;
        uvec sum = {0};
        for (size_t word = 0; word < from->words; word++)
            pack_word(from, from->terms + word * DOT_TERMS, column, count,
                      first + word * vectors * WEIGHT_BYTES);
        for (size_t word = 0; word < from->words; word++)
            sum = dot_add(sum, ones, dot_weights(first + word * vectors * WEIGHT_BYTES));
        uvec_store(sums + column, sum);
    }
}

/* `by_lane`: each lane has an input of its own. Otherwise all of them share a word. */
VEC_INLINE void multiply_tile(const int8_product *product, size_t first, int rows, int vectors,
                              bool by_lane, int32_t *to) {
    enum { MOST_ROWS = 8 };
    uvec sums[MOST_ROWS][DOT_VECTORS];
    const uint8_t *inputs[MOST_ROWS];
    VEC_UNROLL
    for (int row = 0; row < rows; row++) {
        inputs[row] = product->inputs + product->row_starts[first + row];
        VEC_UNROLL
        for (int vector = 0; vector < vectors; vector++)
            sums[row][vector] = (uvec){0};
    }
    const int8_t *panel = product->panel;
    const size_t run_bytes = by_lane ? INT8_WORD : product->run_words * INT8_WORD;
    const uint32_t *run = product->run_starts, *const last_run = run + product->runs;
    do {
        size_t at = *run;
        const size_t end = at + run_bytes;
        do {
            dot_operand weights[DOT_VECTORS];
            VEC_HIDE(at);
            VEC_UNROLL
            for (int vector = 0; vector < vectors; vector++, panel += WEIGHT_BYTES)
                weights[vector] = dot_weights(panel);
            VEC_UNROLL
            for (int row = 0; row < rows; row++) {
                uint32_t word;
                memcpy(&word, inputs[row] + at, sizeof word);
                dot_operand input =
                    dot_inputs(by_lane ? uvec_load(inputs[row] + at) : (uvec){0} + word);
                VEC_UNROLL
                for (int vector = 0; vector < vectors; vector++)
                    sums[row][vector] = dot_add(sums[row][vector], input, weights[vector]);
            }
        } while (!by_lane && (at += INT8_WORD) != end);
    } while (++run != last_run);
    to += first * vectors * VEC_LANES;
    VEC_UNROLL
    for (int row = 0; row < rows; row++) {
        VEC_UNROLL
        for (int vector = 0; vector < vectors; vector++, to += VEC_LANES)
            uvec_store(to, sums[row][vector]);
    }
}

VEC_INLINE void multiply_rows(const int8_product *given, int rows, int vectors, bool by_lane,
                              int32_t *sums) {
    const int8_product product = *given; /* which no store can change */
    size_t row = 0;
    for (; row + rows <= product.rows; row += rows)
        multiply_tile(&product, row, rows, vectors, by_lane, sums);
    for (; row + 2 <= product.rows; row += 2)
        multiply_tile(&product, row, 2, vectors, by_lane, sums);
    if (row < product.rows)
        multiply_tile(&product, row, 1, vectors, by_lane, sums);
}

/* Narrow panels take more rows, to have enough sums in flight. */
static void multiply(const int8_product *product, int32_t *sums) {
    if (product->vectors == DOT_VECTORS)
        multiply_rows(product, DOT_ROWS, DOT_VECTORS, false, sums);
#if DOT_VECTORS == 4
    else if (product->vectors == 3)
        multiply_rows(product, DOT_ROWS, 3, false, sums);
    else if (product->vectors == 2)
        multiply_rows(product, DOT_ROWS + 2, 2, false, sums);
#endif
    else
        multiply_rows(product, DOT_ROWS + 2, 1, false, sums);
}

static void multiply_lanes(const int8_product *product, int32_t *sums) {
    multiply_rows(product, DOT_ROWS + 2, 1, true, sums);
}

static void interleave(uint8_t *to, const uint8_t *staged, size_t pitch, size_t pixels) {
    const dot_term *from = (const dot_term *)staged;
    uvec latest = {0}, pairs[2] = {{0}}; /* of two pixels each, which end one and two pixels ago */
    for (ptrdiff_t pixel = 1 - DOT_TERMS; pixel < (ptrdiff_t)pixels; pixel++, from += pitch) {
        const uvec next = uvec_widen(from, sizeof *from), pair = latest | next << TERM_BITS;
        if (pixel >= 0)
            uvec_store(to + pixel * sizeof(uvec), DOT_TERMS == 2 ? pair : pairs[1] | pair << 16);
        latest = next;
        pairs[1] = pairs[0];
        pairs[0] = pair;
    }
}

/* A vector of columns, of which `count` exist. */
VEC_INLINE void scale_columns(const int8_scaling *scaling, const int32_t *sums, size_t pitch,
                              const int8_rows *to, size_t rows, size_t column, size_t count,
                              bool to_bytes) {
    const uvec offset = uvec_load(scaling->offsets + column) -
                        uvec_load(scaling->weight_sums + column) * (uint32_t)scaling->input_zero;
    const uvec weight_zero = uvec_load(scaling->weight_zeros + column);
    const vec factor = vec_load(scaling->scales + column);
    const vec shift = vec_load(scaling->shifts + column);
    const vec low = vec_set(scaling->low), high = vec_set(scaling->high);
    const int32_t *input_sums = scaling->input_sums, zero = scaling->zero;
    const bool rounds = scaling->rounds;
    const size_t stride = to->row_stride;
    uint8_t *const bytes = to->data;
    float *const floats = to->data;
    for (size_t row = 0; row < rows; row++) {
        uvec sum = uvec_load(sums + row * pitch + column) + offset;
        if (input_sums)
            sum -= weight_zero * uvec_load(input_sums + row * VEC_LANES);
        /* Two statements, so that no compiler fuses their roundings. */
        vec value = __builtin_convertvector((ivec)sum, vec) * factor;
        value = vec_clip(value + shift, low, high);
        if (to_bytes)
            vec_store_bytes_upto(bytes + row * stride + column, (ivec)(value + ROUNDER) + zero,
                                 count);
        else
            vec_store_upto(floats + row * stride + column,
                           rounds ? value + ROUNDER - (ROUNDER - (float)zero) : value, count);
    }
}

static void scale(const int8_scaling *scaling, const int32_t *sums, const int8_rows *to,
                  size_t rows, size_t columns) {
    const size_t pitch = simd_round_up(columns, VEC_LANES);
    for (size_t column = 0; column < columns; column += VEC_LANES) {
        const size_t count = columns - column;
        if (to->dtype == GRAFT_F32)
            scale_columns(scaling, sums, pitch, to, rows, column, count, false);
        else if (count >= VEC_LANES)
            scale_columns(scaling, sums, pitch, to, rows, column, VEC_LANES, true);
        else
            scale_columns(scaling, sums, pitch, to, rows, column, count, true);
    }
}

VEC_INLINE vec load_dequantized(int8_rows from, size_t at, size_t count, int8_unit unit) {
    vec value = from.dtype == GRAFT_F32 ? vec_load_upto((const float *)from.data + at, count)
                                        : vec_load_bytes_upto((const uint8_t *)from.data + at,
                                                              from.dtype == GRAFT_I8, count);
    return (value - unit.zero) * unit.scale;
}

VEC_INLINE void apply_vector(int8_pass pass, vec value, vec other, int8_rows to, size_t at,
                             size_t count) {
    if (pass.operation != INT8_KEEP)
        value = pass.operation == INT8_ADD ? value + other : value * other;
    value = vec_clip(value, vec_set(pass.low), vec_set(pass.high));
    if (pass.to.scale != 0) {
        const float least = pass.lowest - pass.to.zero;
        value /= pass.to.scale;
        value = (vec)((ivec)value & ~vec_is_nan(value));
        value = vec_clip(value, vec_set(least), vec_set(least + UINT8_MAX)) + ROUNDER;
        value += pass.to.zero;
        if (to.dtype != GRAFT_F32) {
            vec_store_bytes_upto((uint8_t *)to.data + at, (ivec)value, count);
            return;
        }
        value -= ROUNDER;
    }
    vec_store_upto((float *)to.data + at, value, count);
}

static void apply(const int8_pass *given, const int8_rows *source, const int8_rows *second,
                  const int8_rows *target, size_t rows, size_t columns) {
    const int8_pass pass = *given;
    const int8_rows from = *source, operand = *second, to = *target;
    const bool varies = pass.operation != INT8_KEEP && operand.column_stride;
    const vec same = pass.operation == INT8_KEEP || varies
                         ? vec_zero()
                         : vec_set(load_dequantized(operand, 0, 1, pass.operand)[0]);
#define APPLY(count)                                                                               \
    apply_vector(                                                                                  \
        pass, load_dequantized(from, row *from.row_stride + column, count, pass.from),             \
        varies ? load_dequantized(operand, row *operand.row_stride + column, count, pass.operand)  \
               : same,                                                                             \
        to, row *to.row_stride + column, count)
    for (size_t row = 0; row < rows; row++) {
        size_t column = 0;
        for (; column + VEC_LANES <= columns; column += VEC_LANES)
            APPLY(VEC_LANES);
        if (column < columns)
            APPLY(columns - column);
    }
}

#define QUOTE_EXPANDED(name) #name
#define QUOTE(name) QUOTE_EXPANDED(name)

const int8_kernels SIMD_NAME(simd_int8) = {
    .name = QUOTE(SIMD_ISA),
    .lanes = VEC_LANES,
    .terms = DOT_TERMS,
    .panel_vectors = DOT_VECTORS,
    .input_type = INPUT_TYPE,
    .stage = stage,
    .pack = pack,
    .multiply = multiply,
    .interleave = interleave,
    .multiply_lanes = multiply_lanes,
    .scale = scale,
    .apply = apply,
};
