#include "finish.h"
#include "strip.h"

enum { ROWS_AT_ONCE = 8 };

/* Up to a vector of elements, `step` apart. */
VEC_INLINE vec load_any(const void *data, bool half, ptrdiff_t at, ptrdiff_t step, size_t count) {
    if (step == 1 && !half)
        return vec_load_upto((const float *)data + at, count);
    if (step == 1 && count >= VEC_LANES)
        return vec_load_f16((const uint16_t *)data + at);
    uint16_t halves[VEC_LANES] = {0};
    for (size_t lane = 0; lane < VEC_LANES && lane < count; lane++)
        halves[lane] = ((const uint16_t *)data)[at + (ptrdiff_t)lane * step];
    return vec_load_f16(halves);
}

VEC_INLINE void store_any(void *data, bool half, ptrdiff_t at, vec value, size_t count) {
    if (!half) {
        vec_store_upto((float *)data + at, value, count);
    } else if (count >= VEC_LANES) {
        vec_store_f16((uint16_t *)data + at, value);
    } else {
        uint16_t halves[VEC_LANES];
        vec_store_f16(halves, value);
        memcpy((uint16_t *)data + at, halves, count * sizeof *halves);
    }
}

/* Rows of elements that lie side by side. */
typedef struct matrix {
    void *data;
    bool half;
    ptrdiff_t row_step;
} matrix;

static void copy_rows(matrix from, matrix to, size_t rows, size_t length) {
    if (from.row_step == (ptrdiff_t)length && to.row_step == (ptrdiff_t)length) {
        length *= rows;
        rows = 1;
    }
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {
        const ptrdiff_t from_at = row * from.row_step;
        const ptrdiff_t to_at = row * to.row_step;
        ptrdiff_t i = 0;
        if (!from.half && !to.half)
            for (; i + VEC_LANES <= (ptrdiff_t)length; i += VEC_LANES)
                vec_store((float *)to.data + to_at + i, vec_load((float *)from.data + from_at + i));
        for (; i < (ptrdiff_t)length; i += VEC_LANES)
            store_any(to.data, to.half, to_at + i,
                      load_any(from.data, from.half, from_at + i, 1, length - i), length - i);
    }
}

VEC_INLINE void transpose_square(const float *from, ptrdiff_t from_step, float *to,
                                 ptrdiff_t to_step) {
    vec square[VEC_LANES];
    VEC_UNROLL
    for (int r = 0; r < VEC_LANES; r++)
        square[r] = vec_load(from + r * from_step);
    vec_transpose(square);
    VEC_UNROLL
    for (int r = 0; r < VEC_LANES; r++)
        vec_store(to + r * to_step, square[r]);
}

static __attribute__((noinline)) void transpose_any_square(const matrix *from, const matrix *to,
                                                           size_t row, size_t column, size_t height,
                                                           size_t width) {
    vec square[VEC_LANES];
    for (size_t r = 0; r < VEC_LANES; r++)
        square[r] = r < height ? load_any(from->data, from->half,
                                          (ptrdiff_t)(row + r) * from->row_step + (ptrdiff_t)column,
                                          1, width)
                               : vec_zero();
    vec_transpose(square);
    for (size_t r = 0; r < width; r++)
        store_any(to->data, to->half, (ptrdiff_t)(column + r) * to->row_step + (ptrdiff_t)row,
                  square[r], height);
}

/* The inner loop follows the rows of the tensor, whose lines are the dear ones. */
static void transpose_rows(matrix from, matrix to, size_t rows, size_t length, bool from_tensor) {
    for (size_t outer = 0; outer < (from_tensor ? rows : length); outer += VEC_LANES)
        for (size_t inner = 0; inner < (from_tensor ? length : rows); inner += VEC_LANES) {
            const size_t row = from_tensor ? outer : inner;
            const size_t column = from_tensor ? inner : outer;
            const size_t height = simd_min(rows - row, VEC_LANES);
            const size_t width = simd_min(length - column, VEC_LANES);
            if (height == VEC_LANES && width == VEC_LANES && !from.half && !to.half)
                transpose_square(
                    (float *)from.data + (ptrdiff_t)row * from.row_step + column, from.row_step,
                    (float *)to.data + (ptrdiff_t)column * to.row_step + row, to.row_step);
            else
                transpose_any_square(&from, &to, row, column, height, width);
        }
}

VEC_INLINE vec load_lanes(const float *from, ptrdiff_t step) {
    vec lanes = vec_zero();
    VEC_UNROLL
    for (int lane = 0; lane < VEC_LANES; lane++)
        lanes[lane] = from[lane * step];
    return lanes;
}

static void read_scattered(simd_strip strip, strip_source source) {
    const ptrdiff_t step = source.channel_step;
    for (ptrdiff_t pixel = 0; pixel < (ptrdiff_t)strip.pixels; pixel++) {
        float *to = strip.data + pixel * strip.pixel_step;
        const ptrdiff_t at = pixel * source.pixel_step;
        if (source.dtype == GRAFT_F16) {
            for (size_t c = 0; c < strip.channels; c += VEC_LANES)
                vec_store_upto(to + c,
                               load_any(source.data, true, at + c * step, step, strip.channels - c),
                               strip.channels - c);
            continue;
        }
        const float *from = (const float *)source.data + at;
        size_t c = 0;
        /* Whole vectors, since a load that spans two recent stores must wait for both. */
        for (; c + VEC_LANES <= strip.channels; c += VEC_LANES, from += VEC_LANES * step)
            vec_store(to + c, load_lanes(from, step));
        for (; c + 4 <= strip.channels; c += 4, from += 4 * step) {
            quad four = {from[0], from[step], from[2 * step], from[3 * step]};
            memcpy(to + c, &four, sizeof four);
        }
        for (ptrdiff_t rest = 0; c < strip.channels; c++, rest += step)
            to[c] = from[rest];
    }
}

/* Three is prime to the count of lanes, so one permutation takes each value of a plane to the lane
 * that it has in one of the three results. */
VEC_INLINE void interleave_three(float *to, const float *from, ptrdiff_t plane_step) {
    enum { PLANES = 3 };
    vec planes[PLANES];
    VEC_UNROLL
    for (int plane = 0; plane < PLANES; plane++) {
        ivec lanes = {0};
        VEC_UNROLL
        for (int pixel = 0; pixel < VEC_LANES; pixel++)
            lanes[(PLANES * pixel + plane) % VEC_LANES] = pixel;
        planes[plane] = vec_permute(vec_load(from + plane * plane_step), lanes);
    }
    VEC_UNROLL
    for (int part = 0; part < PLANES; part++) {
        ivec plane = {0};
        VEC_UNROLL
        for (int lane = 0; lane < VEC_LANES; lane++)
            plane[lane] = (part * VEC_LANES + lane) % PLANES;
        vec_store(to + part * VEC_LANES,
                  vec_select(plane == 0, planes[0], vec_select(plane == 1, planes[1], planes[2])));
    }
}

/* Interleaves two or three planes. Each store runs over into the next pixel, so the last is left.
 */
static void read_planes(simd_strip strip, strip_source source) {
    const float *first = source.data;
    const float *second = first + source.channel_step;
    const float *last = first + (ptrdiff_t)(strip.channels - 1) * source.channel_step;
    if (strip.channels == 3 && strip.pixels >= VEC_LANES) {
        for (size_t pixel = 0; pixel < strip.pixels; pixel += VEC_LANES) {
            const size_t at = simd_min(pixel, strip.pixels - VEC_LANES);
            interleave_three(strip.data + 3 * at, first + at, source.channel_step);
        }
        return;
    }
    for (size_t pixel = 0; pixel + 1 < strip.pixels; pixel++, strip.data += strip.channels) {
        const quad four = {first[pixel], second[pixel], last[pixel], 0};
        memcpy(strip.data, &four, sizeof four);
    }
    source.data = (float *)source.data + strip.pixels - 1;
    strip.pixels = 1;
    read_scattered(strip, source);
}

static void write_scattered(simd_strip strip, strip_source target) {
    for (ptrdiff_t c = 0; c < (ptrdiff_t)strip.channels; c++)
        for (ptrdiff_t pixel = 0; pixel < (ptrdiff_t)strip.pixels; pixel++) {
            const float value = strip.data[pixel * strip.pixel_step + c];
            const ptrdiff_t at = pixel * target.pixel_step + c * target.channel_step;
            if (target.dtype == GRAFT_F16)
                ((uint16_t *)target.data)[at] = graft_f32_to_f16(value);
            else
                ((float *)target.data)[at] = value;
        }
}

/* With few channels, most of a transposed square would be empty. */
static bool worth_transposing(const simd_strip *strip, const strip_source *other) {
    return other->pixel_step == 1 && (other->dtype == GRAFT_F16 || strip->channels > VEC_LANES / 2);
}

static void read_strip(const simd_strip *strip, const strip_source *source) {
    const bool half = source->dtype == GRAFT_F16;
    const matrix to = {strip->data, false, strip->pixel_step};
    if (source->channel_step == 1 || strip->channels == 1)
        copy_rows((matrix){source->data, half, source->pixel_step}, to, strip->pixels,
                  strip->channels);
    else if (worth_transposing(strip, source))
        transpose_rows((matrix){source->data, half, source->channel_step}, to, strip->channels,
                       strip->pixels, true);
    else if (source->pixel_step == 1 && strip->channels < 4 &&
             strip->pixel_step == (ptrdiff_t)strip->channels)
        read_planes(*strip, *source);
    else
        read_scattered(*strip, *source);
}

static void write_strip(const simd_strip *strip, const strip_source *target) {
    const bool half = target->dtype == GRAFT_F16;
    const matrix from = {strip->data, false, strip->pixel_step};
    if (target->channel_step == 1 || strip->channels == 1)
        copy_rows(from, (matrix){target->data, half, target->pixel_step}, strip->pixels,
                  strip->channels);
    else if (worth_transposing(strip, target))
        transpose_rows(from, (matrix){target->data, half, target->channel_step}, strip->pixels,
                       strip->channels, false);
    else
        write_scattered(*strip, *target);
}

VEC_INLINE void deal_square(const float *from, ptrdiff_t step, float *const *targets, ptrdiff_t at,
                            size_t count) {
    vec square[VEC_LANES];
    VEC_UNROLL
    for (int r = 0; r < VEC_LANES; r++)
        square[r] = vec_load_upto(from + r * step, count);
    vec_transpose(square);
    VEC_UNROLL
    for (size_t r = 0; r < VEC_LANES; r++)
        if (r < count)
            vec_store(targets[r] + at, square[r]);
}

static void deal(const simd_strip *shape, float *const *targets, size_t count,
                 const strip_source *first) {
    enum { PIXELS_AHEAD = 6 };
    const simd_strip strip = *shape;
    const ptrdiff_t step = first->channel_step;
    for (ptrdiff_t pixel = 0; pixel < (ptrdiff_t)strip.pixels; pixel++)
        for (ptrdiff_t c = 0; c < (ptrdiff_t)strip.channels; c += VEC_LANES) {
            const float *from = (const float *)first->data + pixel * first->pixel_step + c * step;
            const ptrdiff_t at = pixel * strip.pixel_step + c;
            /* Processors do not foresee short runs that lie pages apart. */
            const uintptr_t ahead =
                (uintptr_t)from + PIXELS_AHEAD * first->pixel_step * sizeof(float);
            for (size_t i = 0; step == (ptrdiff_t)count && i < VEC_LANES * count; i += LINE_FLOATS)
                __builtin_prefetch((const void *)(ahead + i * sizeof(float)), 0, 2);
            size_t done = 0;
            for (; done + VEC_LANES <= count; done += VEC_LANES)
                deal_square(from + done, step, targets + done, at, VEC_LANES);
            if (done + 1 == count)
                vec_store(targets[done] + at, load_lanes(from + done, step));
            else if (done < count)
                deal_square(from + done, step, targets + done, at, (count - done) % VEC_LANES);
        }
}

static void spread(float *to, const simd_strip *source, const int32_t *places, size_t width,
                   size_t depth) {
    const simd_strip strip = *source;
    for (size_t column = 0; column < width; column += VEC_LANES) {
        ivec lanes;
        memcpy(&lanes, places + column, sizeof lanes);
        lanes -= places[column];
        const bool near = lanes[VEC_LANES - 1] < VEC_LANES;
        const float *from = strip.data + places[column];
        float *run = to + column;
        for (size_t pixel = 0; pixel < strip.pixels; pixel++, from += strip.pixel_step) {
            for (size_t k = 0; near && k < depth; k++, run += width)
                vec_store(run, vec_permute(vec_load(from + k), lanes));
            for (size_t k = 0; !near && k < depth; k++, run += width) {
                vec picked = vec_zero();
                VEC_UNROLL
                for (int lane = 0; lane < VEC_LANES; lane++)
                    picked[lane] = from[k + (size_t)lanes[lane]];
                vec_store(run, picked);
            }
        }
    }
}

VEC_INLINE void add_rows(float *sums, size_t channels, const float *rows, ptrdiff_t step,
                         const float *factors, int count) {
    vec held[ROWS_AT_ONCE];
    VEC_UNROLL
    for (int r = 0; r < count; r++)
        held[r] = vec_set(factors[r]);
    for (size_t c = 0; c < channels; c += VEC_LANES) {
        vec sum = vec_zero();
        VEC_UNROLL
        for (int r = 0; r < count; r++)
            sum = vec_fma(vec_load_upto(rows + r * step + c, channels - c), held[r], sum);
        vec_store_upto(sums + c, sum + vec_load_upto(sums + c, channels - c), channels - c);
    }
}

static void sum_rows(const simd_strip *sums, const float *rows, ptrdiff_t step,
                     const float *factors, size_t count) {
    const simd_strip to = *sums;
    for (size_t pixel = 0; pixel < to.pixels; pixel++)
        memset(to.data + (ptrdiff_t)pixel * to.pixel_step, 0, to.channels * sizeof(float));
    for (size_t done = 0, taken = 0; done < count; done += taken) {
        taken = count - done < ROWS_AT_ONCE ? 1 : ROWS_AT_ONCE;
        for (size_t pixel = 0; pixel < to.pixels; pixel++) {
            float *out = to.data + (ptrdiff_t)pixel * to.pixel_step;
            const float *first = rows + (ptrdiff_t)done * step;
            if (taken == 1)
                add_rows(out, to.channels, first, step, factors + pixel * count + done, 1);
            else
                add_rows(out, to.channels, first, step, factors + pixel * count + done,
                         ROWS_AT_ONCE);
        }
    }
}

VEC_INLINE vec operate(strip_operation operation, vec x, vec y) {
    switch (operation) {
    case STRIP_ADD:
        return x + y;
    case STRIP_SUBTRACT:
        return x - y;
    case STRIP_MULTIPLY:
        return x * y;
    case STRIP_DIVIDE:
        return x / y;
    case STRIP_PRELU:
        return vec_leak(x, y);
    default:
        return y - x;
    }
}

VEC_INLINE void combine_as(simd_strip strip, strip_operation operation, strip_source operand,
                           vec low, vec high) {
    for (ptrdiff_t pixel = 0; pixel < (ptrdiff_t)strip.pixels; pixel++) {
        float *x = strip.data + pixel * strip.pixel_step;
        const float *y = (const float *)operand.data + pixel * operand.pixel_step;
        const vec single = vec_set(*y);
        size_t c = 0;
        for (; c + VEC_LANES <= strip.channels; c += VEC_LANES) {
            vec other = operand.channel_step ? vec_load(y + c) : single;
            vec_store(x + c, vec_clamp(operate(operation, vec_load(x + c), other), low, high));
        }
        const size_t rest = strip.channels % VEC_LANES;
        if (rest) {
            vec other = operand.channel_step ? vec_load_part(y + c, rest) : single;
            vec result = operate(operation, vec_load_part(x + c, rest), other);
            vec_store_part(x + c, vec_clamp(result, low, high), rest);
        }
    }
}

static void combine(const simd_strip *strip, strip_operation operation, const strip_source *operand,
                    float low, float high) {
    simd_strip x = *strip;
    strip_source y = *operand;
    if (x.channels == 1 && y.pixel_step == 1)
        y.channel_step = 1;
    else if (x.channels == 1)
        y.channel_step = 0;
    if (x.pixel_step == (ptrdiff_t)x.channels && y.pixel_step == y.channel_step * x.pixel_step) {
        x.channels *= x.pixels;
        x.pixels = 1;
    }
    if (operation == STRIP_ADD)
        combine_as(x, STRIP_ADD, y, vec_set(low), vec_set(high));
    else if (operation == STRIP_MULTIPLY)
        combine_as(x, STRIP_MULTIPLY, y, vec_set(low), vec_set(high));
    else
        combine_as(x, operation, y, vec_set(low), vec_set(high));
}

const simd_strip_kernels SIMD_NAME(simd_strip_kernels) = {read_strip, write_strip, deal,
                                                          spread,     sum_rows,    combine};
