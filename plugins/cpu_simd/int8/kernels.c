#include "kernels.h"

#include "../vec_math.h"
#include "dot.h"

enum { LANE_ROWS = VEC_REGISTERS / 2 / DOT_TERMS > 4 ? 4 : VEC_REGISTERS / 2 / DOT_TERMS };
enum { BLOCK_ROWS = VEC_REGISTERS / 8 };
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

/* An image's three planes, side by side. */
VEC_INLINE void stage_colours(dot_term *restrict to, const uint8_t *restrict from, size_t plane,
                              size_t count, uint8_t flip) {
    for (size_t i = 0; i < count; i++) {
        to[3 * i] = from[i] ^ flip;
        to[3 * i + 1] = from[plane + i] ^ flip;
        to[3 * i + 2] = from[2 * plane + i] ^ flip;
    }
}

static void stage(uint8_t *staged, size_t pitch, const int8_rows *from, size_t rows,
                  size_t columns) {
    const uint8_t flip = from->dtype == INPUT_TYPE ? 0 : INT8_SIGN, *data = from->data;
    const size_t row_stride = from->row_stride, column_stride = from->column_stride;
    dot_term *to = (dot_term *)staged;
    enum { RUN = 32 };
    if (columns == 3 && pitch == 3 && row_stride == 1 && rows >= RUN) {
        for (size_t next = 0; next < rows; next += RUN) {
            const size_t row = simd_min(next, rows - RUN);
            stage_colours(to + 3 * row, data + row, column_stride, RUN, flip);
        }
        return;
    }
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

static void stage_lanes(uint8_t *to, const int8_rows *from, size_t rows, size_t columns) {
    enum { WIDTH = DOT_TERMS * VEC_LANES };
    const uint8_t flip = from->dtype == INPUT_TYPE ? 0 : INT8_SIGN, *data = from->data;
    const size_t stride = from->row_stride;
#ifdef SIMD_AVX512
    const uint64_t mask = UINT64_MAX >> (WIDTH - columns);
    for (; from->column_stride == 1 && rows; rows--, to += sizeof(uvec), data += stride)
        uvec_store(to, dot_spread((uvec)_mm512_maskz_loadu_epi8(mask, data) ^ flip * 0x01010101U));
#else
    for (; from->column_stride == 1 && columns == WIDTH && rows;
         rows--, to += sizeof(uvec), data += stride)
        uvec_store(to, dot_spread(dot_load_terms(data, flip)));
#endif
    if (rows)
        stage(to, WIDTH, from, rows, columns);
    for (; rows; rows--, to += sizeof(uvec))
        uvec_store(to, dot_spread(uvec_load(to)));
}

/* One word of a vector of columns, of which `count` exist. */
VEC_INLINE void pack_word(const int8_weights *from, const ptrdiff_t *terms, size_t column,
                          size_t count, int8_t *to) {
    const size_t stride = from->column_stride;
    const uint8_t *data = from->data + (count ? column * stride : 0), flip = from->flip;
    if (DOT_TERMS == INT8_WORD && stride == 1 && count == VEC_LANES) {
        uvec words = {0};
        VEC_UNROLL
        for (int term = 0; term < DOT_TERMS; term++)
            if (terms[term] != INT8_NO_TERM)
                words |= (uvec_widen(data + terms[term]) ^ flip) << (term * TERM_BITS);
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

static void pack(const int8_weights *from, size_t vectors, int8_t *panel, int32_t *sums) {
    const dot_operand ones = dot_inputs((uvec){0} + UINT32_MAX / (dot_term)UINT32_MAX);
    for (size_t vector = 0, column = 0; vector < vectors; vector++, column += VEC_LANES) {
        const size_t count = simd_min(from->columns - simd_min(column, from->columns), VEC_LANES);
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

VEC_INLINE void multiply_tile(int8_product *product, size_t first, int rows, int vectors,
                              int32_t *to) {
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
    const size_t run_bytes = product->run_words * INT8_WORD;
    const uint32_t *run = product->run_starts, *const last_run = run + product->runs;
    do {
        size_t at = *run;
        const size_t end = at + run_bytes;
        do {
            dot_operand weights[DOT_VECTORS];
            VEC_HIDE(at);
            /* A tile's worth of rows fetches the whole panel. */
            if (vectors == DOT_VECTORS && rows == DOT_ROWS) {
                __builtin_prefetch((const void *)product->next_panel, 0,
                                   2); // NOLINT(performance-no-int-to-ptr)
                product->next_panel += DOT_VECTORS * WEIGHT_BYTES * DOT_ROWS / INT8_TILE_ROWS;
            }
            VEC_UNROLL
            for (int vector = 0; vector < vectors; vector++, panel += WEIGHT_BYTES)
                weights[vector] = dot_weights(panel);
            VEC_UNROLL
            for (int row = 0; row < rows; row++) {
                uint32_t word;
                memcpy(&word, inputs[row] + at, sizeof word);
                dot_operand input = dot_inputs((uvec){0} + word);
                VEC_UNROLL
                for (int vector = 0; vector < vectors; vector++)
                    sums[row][vector] = dot_add(sums[row][vector], input, weights[vector]);
            }
        } while ((at += INT8_WORD) != end);
    } while (++run != last_run);
    to += first * vectors * VEC_LANES;
    VEC_UNROLL
    for (int row = 0; row < rows; row++) {
        VEC_UNROLL
        for (int vector = 0; vector < vectors; vector++, to += VEC_LANES)
            uvec_store(to, sums[row][vector]);
    }
}

VEC_INLINE void multiply_rows(const int8_product *given, int rows, int vectors, int32_t *sums) {
    int8_product product = *given; /* which no store can change */
    size_t row = 0;
    for (; row + rows <= product.rows; row += rows)
        multiply_tile(&product, row, rows, vectors, sums);
    for (; row + 2 <= product.rows; row += 2)
        multiply_tile(&product, row, 2, vectors, sums);
    if (row < product.rows)
        multiply_tile(&product, row, 1, vectors, sums);
}

/* Narrow panels take more rows, to have enough sums in flight. */
static void multiply(const int8_product *product, int32_t *sums) {
    if (product->vectors == DOT_VECTORS)
        multiply_rows(product, DOT_ROWS, DOT_VECTORS, sums);
#if DOT_VECTORS == 4
    else if (product->vectors == 3)
        multiply_rows(product, DOT_ROWS, 3, sums);
    else if (product->vectors == 2)
        multiply_rows(product, DOT_ROWS + 2, 2, sums);
#endif
    else
        multiply_rows(product, DOT_ROWS + 2, 1, sums);
}

VEC_INLINE void multiply_lanes_tile(const int8_product *product, size_t first, int rows,
                                    int32_t *to) {
    uvec sums[LANE_ROWS][DOT_TERMS] = {{{0}}};
    const uint8_t *inputs[LANE_ROWS];
    VEC_UNROLL
    for (int row = 0; row < rows; row++)
        inputs[row] = product->inputs + product->row_starts[first + row];
    const int8_t *panel = product->panel;
    const uint32_t *starts = product->run_starts, *const end = starts + product->runs * DOT_TERMS;
    do {
        VEC_UNROLL
        for (int row = 0; row < rows; row++) {
            uvec terms[DOT_TERMS], words[DOT_TERMS];
            VEC_UNROLL
            for (int term = 0; term < DOT_TERMS; term++) {
                terms[term] = uvec_load(inputs[row] + starts[term]);
                VEC_KEEP(terms[term]);
            }
            dot_interleave(terms, words);
            VEC_UNROLL
            for (size_t vector = 0; vector < DOT_TERMS; vector++)
                sums[row][vector] = dot_add(sums[row][vector], dot_inputs(words[vector]),
                                            dot_weights(panel + vector * WEIGHT_BYTES));
        }
        panel += (size_t)DOT_TERMS * WEIGHT_BYTES;
    } while ((starts += DOT_TERMS) != end);
    to += first * DOT_TERMS * VEC_LANES;
    VEC_UNROLL
    for (int row = 0; row < rows; row++) {
        VEC_UNROLL
        for (int vector = 0; vector < DOT_TERMS; vector++, to += VEC_LANES)
            uvec_store(to, sums[row][vector]);
    }
}

static void multiply_lanes(const int8_product *given, int32_t *sums) {
    const int8_product product = *given;
    size_t row = 0;
    for (; row + LANE_ROWS <= product.rows; row += LANE_ROWS)
        multiply_lanes_tile(&product, row, LANE_ROWS, sums);
    for (; row < product.rows; row++)
        multiply_lanes_tile(&product, row, 1, sums);
}

VEC_INLINE uvec offsets_at(const int8_scaling *scaling, size_t column) {
    return uvec_load(scaling->offsets + column) -
           uvec_load(scaling->weight_sums + column) * (uint32_t)scaling->input_zero;
}

#ifdef DOT_NARROWS
/* Four vectors at a time: of one row, or of several if a row has two or one. The sums have room for
 * a multiple of four rows. */
VEC_INLINE void saturate_rows(const int8_scaling *scaling, const int32_t *sums, size_t pitch,
                              const int8_rows *to, size_t rows, size_t columns, size_t vectors) {
    const size_t together = 4 / vectors, stride = to->row_stride;
    const bool is_signed = to->dtype == GRAFT_I8;
    const int16_t zero = (int16_t)scaling->zero;
    uint8_t *bytes = to->data;
    uvec offsets[4];
    vec factors[4];
    VEC_UNROLL
    for (size_t i = 0; i < vectors; i++) {
        offsets[i] = offsets_at(scaling, i * VEC_LANES);
        factors[i] = vec_load(scaling->scales + i * VEC_LANES);
    }
    for (size_t row = 0; row < rows; row += together, sums += together * pitch) {
        vec values[4];
        VEC_UNROLL
        for (size_t i = 0; i < together * vectors; i++) {
            const size_t at = i % vectors;
            const uvec sum = uvec_load(sums + i / vectors * pitch + at * VEC_LANES) + offsets[at];
            values[i] = __builtin_convertvector((ivec)sum, vec) * factors[at];
        }
        values[3] = values[together * vectors - 1];
        const uvec narrow = dot_narrow(values, zero, is_signed);
        if (together == 1) {
            uvec_store_bytes(bytes + row * stride, narrow, columns);
            continue;
        }
        VEC_UNROLL
        for (size_t i = 0; i < together; i++)
            if (row + i < rows)
                memcpy(bytes + (row + i) * stride, (const uint8_t *)&narrow + i * columns, columns);
    }
}

static void saturate(const int8_scaling *scaling, const int32_t *sums, size_t pitch,
                     const int8_rows *to, size_t rows, size_t columns) {
    const size_t lanes = VEC_LANES;
    if (columns == lanes)
        saturate_rows(scaling, sums, pitch, to, rows, lanes, 1);
    else if (columns == 2 * lanes)
        saturate_rows(scaling, sums, pitch, to, rows, 2 * lanes, 2);
    else if (columns <= 3 * lanes)
        saturate_rows(scaling, sums, pitch, to, rows, columns, 3);
    else
        saturate_rows(scaling, sums, pitch, to, rows, columns, 4);
}
#endif

/* A vector of columns, of which `count` exist. */
VEC_INLINE void scale_columns(const int8_scaling *scaling, const int32_t *sums, size_t pitch,
                              const int8_rows *to, size_t rows, size_t column, size_t count,
                              bool to_bytes) {
    const uvec offset = offsets_at(scaling, column);
    const uvec weight_zero = uvec_load(scaling->weight_zeros + column);
    const vec factor = vec_load(scaling->scales + column);
    const vec shift = vec_load(scaling->shifts + column);
    const vec low = vec_set(scaling->low), high = vec_set(scaling->high);
    const int32_t *input_sums = scaling->input_sums, zero = scaling->zero;
    const bool rounds = scaling->rounds, by_column = scaling->sums_by_column;
    const size_t stride = to->row_stride;
    uint8_t *const bytes = to->data;
    float *const floats = to->data;
    for (size_t row = 0; row < rows; row++) {
        uvec sum = uvec_load(sums + row * pitch + column) + offset;
        if (input_sums)
            sum -= weight_zero *
                   uvec_load(input_sums + (by_column ? row * pitch + column : row * VEC_LANES));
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

static void scale(const int8_scaling *scaling, const int32_t *sums, size_t pitch,
                  const int8_rows *to, size_t rows, size_t columns) {
#ifdef DOT_NARROWS
    if (scaling->only_saturates && to->dtype != GRAFT_F32 &&
        (columns % VEC_LANES == 0 || columns > 2 * (size_t)VEC_LANES)) {
        saturate(scaling, sums, pitch, to, rows, columns);
        return;
    }
#endif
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

/* The functions of a pass take `vectors` at once, to share their branches. All are whole but a lone
 * one, which has `count` lanes. */
VEC_INLINE void load_dequantized(int8_rows from, size_t at, int vectors, size_t count,
                                 int8_unit unit, vec *values) {
#define EACH(statement) VEC_UNROLL for (size_t i = 0; i < (size_t)vectors; i++) statement
    const uint8_t *bytes = (const uint8_t *)from.data + at;
    if (from.dtype == GRAFT_F32) {
        EACH(values[i] = vec_load_upto((const float *)from.data + at + i * VEC_LANES, count));
    } else if (from.dtype == GRAFT_I8) {
        EACH(values[i] = vec_load_bytes_upto(bytes + i * VEC_LANES, true, count));
    } else {
        EACH(values[i] = vec_load_bytes_upto(bytes + i * VEC_LANES, false, count));
    }
    if (unit.scale != 1 || unit.zero != 0) {
        EACH(values[i] = (values[i] - unit.zero) * unit.scale);
    }
}

VEC_INLINE void store_quantized(const int8_pass *pass, vec *values, int8_rows to, size_t at,
                                int vectors, size_t count) {
    const float zero = pass->to.zero, least = pass->lowest - zero;
    const vec low = vec_set(least), high = vec_set(least + UINT8_MAX);
    EACH(values[i] /= pass->to.scale);
    EACH(values[i] = vec_clip((vec)((ivec)values[i] & ~vec_is_nan(values[i])), low, high));
    uint8_t *bytes = (uint8_t *)to.data + at;
    if (to.dtype == GRAFT_F32) {
        EACH(vec_store_upto((float *)to.data + at + i * VEC_LANES,
                            values[i] + ROUNDER - (ROUNDER - zero), count));
#ifdef DOT_NARROWS
    } else if (vectors == 4) {
        uvec_store(bytes, dot_narrow(values, (int16_t)zero, to.dtype == GRAFT_I8));
#endif
    } else {
        EACH(
            vec_store_bytes_upto(bytes + i * VEC_LANES, (ivec)(values[i] + ROUNDER + zero), count));
    }
}

typedef struct pass_rows {
    int8_pass pass;
    int8_rows from, operand, to;
    bool clips;
    float same; /* the operand, if it has one value */
} pass_rows;

VEC_INLINE void apply_vectors(const pass_rows *job, size_t row, size_t column, int vectors,
                              size_t count) {
    const int8_pass *pass = &job->pass;
    const size_t at = row * job->to.row_stride + column;
    vec values[4], others[4];
    load_dequantized(job->from, row * job->from.row_stride + column, vectors, count, pass->from,
                     values);
    if (pass->operation != INT8_KEEP) {
        EACH(others[i] = vec_set(job->same));
        if (job->operand.column_stride)
            load_dequantized(job->operand, row * job->operand.row_stride + column, vectors, count,
                             pass->operand, others);
        if (pass->operation == INT8_ADD) {
            EACH(values[i] += others[i]);
        } else {
            EACH(values[i] *= others[i]);
        }
    }
    if (job->clips) {
        EACH(values[i] = vec_clip(values[i], vec_set(pass->low), vec_set(pass->high)));
    }
    if (pass->quantizes) {
        store_quantized(pass, values, job->to, at, vectors, count);
    } else {
        EACH(vec_store_upto((float *)job->to.data + at + i * VEC_LANES, values[i], count));
    }
}

static void apply(const int8_pass *pass, const int8_rows *from, const int8_rows *operand,
                  const int8_rows *to, size_t rows, size_t columns) {
    const size_t lanes = VEC_LANES;
    vec same = vec_zero();
    if (pass->operation != INT8_KEEP)
        load_dequantized(*operand, 0, 1, 1, pass->operand, &same);
    const pass_rows job = {
        *pass, *from, *operand, *to, pass->low != -INFINITY || pass->high != INFINITY, same[0]};
    for (size_t row = 0; row < rows; row++) {
        size_t column = 0;
        for (; column + 4 * lanes <= columns; column += 4 * lanes)
            apply_vectors(&job, row, column, 4, lanes);
        for (; column + 2 * lanes <= columns; column += 2 * lanes)
            apply_vectors(&job, row, column, 2, lanes);
        for (; column < columns; column += lanes)
            apply_vectors(&job, row, column, 1, columns - column);
    }
}

static int8_range find_range(const float *values, size_t count) {
    enum { CHAINS = 4 };
    vec least[CHAINS] = {{0}}, most[CHAINS] = {{0}};
    ivec nan = {0};
    size_t at = 0;
    for (; at + (size_t)CHAINS * VEC_LANES <= count;) {
        VEC_UNROLL
        for (int i = 0; i < CHAINS; i++, at += VEC_LANES) {
            const vec value = vec_load(values + at);
            least[i] = vec_min(least[i], value);
            most[i] = vec_max(most[i], value);
            nan |= vec_is_nan(value);
        }
    }
    for (; at < count; at += VEC_LANES) {
        const vec value = vec_load_upto(values + at, count - at);
        least[0] = vec_min(least[0], value);
        most[0] = vec_max(most[0], value);
        nan |= vec_is_nan(value);
    }
    const vec low = vec_min(vec_min(least[0], least[1]), vec_min(least[2], least[3]));
    const vec high = vec_max(vec_max(most[0], most[1]), vec_max(most[2], most[3]));
    int8_range range = {0};
    for (int lane = 0; lane < VEC_LANES; lane++) {
        range.least = low[lane] < range.least ? low[lane] : range.least;
        range.most = high[lane] > range.most ? high[lane] : range.most;
    }
    return vec_any(nan) ? (int8_range){NAN, NAN} : range;
}

/* Columns past the last repeat it. */
VEC_INLINE void multiply_block_tile(const int8_block_product *product, size_t first_row, int rows,
                                    size_t first_column, size_t columns, bool is_signed) {
    enum { COLUMNS = 4 };
    const size_t depth = product->depth, blocks = depth / product->block;
    const float *inputs = product->inputs + first_row * depth;
    size_t column[COLUMNS];
    vec sums[BLOCK_ROWS][COLUMNS] = {{{0}}};
    VEC_UNROLL
    for (size_t i = 0; i < COLUMNS; i++)
        column[i] = first_column + simd_min(i, columns - 1);
    for (size_t block = 0, at = 0; block < blocks; block++) {
        vec scales[COLUMNS], zeros[COLUMNS];
        VEC_UNROLL
        for (size_t i = 0; i < COLUMNS; i++) {
            const size_t index = column[i] * blocks + block;
            const uint8_t zero = product->zeros ? product->zeros[index] : 0;
            scales[i] = vec_set(product->scales[index]);
            zeros[i] = __builtin_convertvector((ivec){0} + (is_signed ? (int8_t)zero : zero), vec);
        }
        for (const size_t end = at + product->block; at < end; at += VEC_LANES) {
            VEC_UNROLL
            for (size_t i = 0; i < COLUMNS; i++) {
                const uint8_t *bytes = product->weights + column[i] * depth + at;
                const vec weights = (vec_load_bytes(bytes, is_signed) - zeros[i]) * scales[i];
                VEC_UNROLL
                for (int row = 0; row < rows; row++)
                    sums[row][i] =
                        vec_fma(vec_load(inputs + row * depth + at), weights, sums[row][i]);
            }
        }
    }
    VEC_UNROLL
    for (int row = 0; row < rows; row++) {
        const quad totals = vec_sums(sums[row][0], sums[row][1], sums[row][2], sums[row][3]);
        float *to = product->results + (first_row + row) * product->columns + first_column;
        for (size_t i = 0; i < columns; i++)
            to[i] = totals[i] + (product->bias ? product->bias[first_column + i] : 0);
    }
}

VEC_INLINE void multiply_block_columns(const int8_block_product *product, size_t column,
                                       size_t columns, bool is_signed) {
    size_t row = 0;
    for (; row + BLOCK_ROWS <= product->rows; row += BLOCK_ROWS)
        multiply_block_tile(product, row, BLOCK_ROWS, column, columns, is_signed);
    for (; row < product->rows; row++)
        multiply_block_tile(product, row, 1, column, columns, is_signed);
}

static void multiply_blocks(const int8_block_product *product, size_t first, size_t end) {
    for (size_t column = first; column < end; column += 4) {
        const size_t columns = simd_min(end - column, 4);
        /* Columns are short, so the processor would not see what comes next. */
        const size_t next = (column + columns) * product->depth;
        for (size_t at = next; at < simd_min(column + 8, end) * product->depth; at += 64)
            __builtin_prefetch(product->weights + at);
        if (product->is_signed)
            multiply_block_columns(product, column, columns, true);
        else
            multiply_block_columns(product, column, columns, false);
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
    .stage_lanes = stage_lanes,
    .multiply_lanes = multiply_lanes,
    .scale = scale,
    .apply = apply,
    .find_range = find_range,
    .multiply_blocks = multiply_blocks,
};
