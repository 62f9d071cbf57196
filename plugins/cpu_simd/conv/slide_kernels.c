#define VEC_MANY_TILES
#include "../vec_math.h"
#include "finish.h"

enum { MAX_TAPS = 7, MAX_STRIDE = 2 };
enum { WIDEST = 14, WIDE = 7, NARROW = 4 }; /* pixels in a tile, unless it has one */

#define EACH_PIXEL VEC_UNROLL for (int p = 0; p < pixels; p++)
#define EACH_TAP VEC_UNROLL for (int tap = 0; tap < taps; tap++)

/* What the tiles of a row of outputs share. */
typedef struct slide_row {
    const ptrdiff_t *in_rows, *in_rows_end; /* of the taps that are not in the padding */
    size_t skipped;                         /* floats of weights before the first of those */
    float *out;
    size_t width; /* of the weights */
} slide_row;

/* How many of a tile's inputs are padding, at each end. */
typedef struct tile_padding {
    ptrdiff_t before, after;
} tile_padding;

/* Adds one row of inputs to a tile. `lanes` picks each column's input for SLIDE_GROUPS. The
 * addresses are integers, since those of the padding may lie outside the tensor. */
VEC_INLINE void add_row(vec sums[WIDEST], uintptr_t in, size_t step, tile_padding padding,
                        ivec lanes, const vec *weight, slide_kind kind, int pixels, int taps,
                        int stride) {
    const int inputs = (pixels - 1) * stride + taps;
    VEC_UNROLL
    for (int input = 0; input < inputs; input++, in += step) {
        VEC_HIDE(in);
        const int left = inputs - 1 - input;
        if ((input < taps - 1 && __builtin_expect(input < padding.before, 0)) ||
            (left < taps / 2 && __builtin_expect(left < padding.after, 0)))
            continue;
        vec x = kind == SLIDE_GROUP ? vec_set(*(const float *)in) : vec_load((const float *)in);
        x = kind == SLIDE_GROUPS ? vec_permute_in_halves(x, lanes) : x;
        VEC_KEEP(x);
        EACH_PIXEL if (input >= p * stride && input < p * stride + taps) sums[p] =
            kind == SLIDE_MAX ? vec_max_or_nan(x, sums[p])
                              : vec_accumulate(x, weight[input - p * stride], sums[p]);
    }
}

static __attribute__((noinline)) void store_ragged(const simd_slide *slide, const vec *sums,
                                                   float *out, size_t pixels) {
    for (size_t p = 0; p < pixels; p++, out += slide->out_pixel_step)
        vec_store_part(out, sums[p], slide->columns % VEC_LANES);
}

VEC_INLINE void store_tile(const simd_slide *slide, vec sums[WIDEST], float *out, size_t column,
                           int pixels) {
    const ptrdiff_t step = slide->out_pixel_step;
    const size_t lanes = simd_min(slide->columns - column, VEC_LANES);
    if (!VEC_HAS_MASKS && __builtin_expect(lanes < VEC_LANES, 0)) {
        vec spilled[WIDEST];
        EACH_PIXEL spilled[p] = sums[p];
        store_ragged(slide, spilled, out, pixels);
        return;
    }
    EACH_PIXEL {
        VEC_HIDE(out);
        vec_store_masked(out, sums[p], lanes);
        out += step;
    }
}

/* The tile from output `x`, one vector of columns after another. */
VEC_INLINE void run_tile(const simd_slide *slide, const slide_row *row, size_t x, slide_kind kind,
                         int pixels, int taps, int stride) {
    const size_t depth = kind == SLIDE_GROUPS || kind == SLIDE_GROUP ? slide->depth : 1;
    const ptrdiff_t first = slide->x.first_input + (ptrdiff_t)x * stride;
    const tile_padding padding = {-first, first + (pixels - 1) * stride + taps -
                                              (ptrdiff_t)slide->x.inputs};
    const size_t step = (size_t)slide->in_pixel_step * sizeof(float);
    const uintptr_t in = (uintptr_t)slide->in + (size_t)first * step;
    ivec group_lanes = {0};
    VEC_UNROLL
    for (int lane = 0; lane < VEC_LANES; lane++)
        group_lanes[lane] = lane;
    group_lanes &= -(int32_t)depth;
    for (size_t column = 0; column < slide->columns; column += VEC_LANES) {
        vec sums[WIDEST];
        size_t place = row->skipped + column;
        EACH_PIXEL sums[p] =
            kind == SLIDE_MAX ? vec_set(-INFINITY) : vec_load(slide->finish.bias + column);
        for (const ptrdiff_t *at = row->in_rows; at < row->in_rows_end; at++) {
            for (size_t k = 0; k < depth; k++) {
                const size_t offset = (size_t)*at + column + (kind == SLIDE_GROUP ? k : 0);
                vec weight[MAX_TAPS];
                EACH_TAP weight[tap] =
                    kind == SLIDE_MAX
                        ? vec_zero()
                        : vec_load(slide->weights + place + (tap * depth + k) * row->width);
                add_row(sums, in + offset * sizeof(float), step, padding, group_lanes + (int32_t)k,
                        weight, kind, pixels, taps, stride);
            }
            place += taps * depth * row->width;
        }
        vec_finish_all(sums, pixels, &slide->finish, column);
        store_tile(slide, sums, row->out + (ptrdiff_t)x * slide->out_pixel_step + column, column,
                   pixels);
    }
}

VEC_INLINE void find_taps(const simd_slide *slide, size_t y, slide_row *row) {
    const ptrdiff_t top = slide->y.first_input + (ptrdiff_t)(y * slide->y.stride);
    const ptrdiff_t first = top < 0 ? 0 : top, bottom = top + (ptrdiff_t)slide->y.taps;
    const ptrdiff_t end = bottom < (ptrdiff_t)slide->y.inputs ? bottom : (ptrdiff_t)slide->y.inputs;
    row->skipped = (size_t)(first - top) * slide->x.taps * slide->depth * row->width;
    row->in_rows = slide->in_rows + (first < end ? first : 0);
    row->in_rows_end = slide->in_rows + (first < end ? end : 0);
}

/* The last tile of a row overlaps the one before. */
VEC_INLINE void run_rows(const simd_slide *slide, slide_kind kind, int taps, int stride) {
    const bool widens = !VEC_IS_FALLBACK && kind != SLIDE_MAX;
    const bool has_room = widens && VEC_REGISTERS > 16 && taps == 3;
    const size_t width = slide->x.outputs;
    slide_row row = {.out = slide->out, .width = simd_round_up(slide->columns, VEC_LANES)};
    for (size_t y = 0; y < slide->y.outputs; y++, row.out += slide->out_row_step) {
        size_t x = 0;
        find_taps(slide, y, &row);
        for (; has_room && x + WIDEST <= width; x += WIDEST)
            run_tile(slide, &row, x, kind, WIDEST, taps, stride);
        for (; widens && width >= WIDE && x + NARROW < width && width - x != 2 * NARROW; x += WIDE)
            run_tile(slide, &row, simd_min(x, width - WIDE), kind, WIDE, taps, stride);
        for (; width >= NARROW && x + 1 < width; x += NARROW)
            run_tile(slide, &row, simd_min(x, width - NARROW), kind, NARROW, taps, stride);
        for (; x < width; x++)
            run_tile(slide, &row, x, kind, 1, taps, stride);
    }
}

#define DEFINE(kind, taps, stride)                                                                 \
    static void run_##kind##_##taps##_##stride(const simd_slide *slide) {                          \
        run_rows(slide, kind, taps, stride);                                                       \
    }
#define LIST(kind, taps, stride) [kind][taps][stride] = run_##kind##_##taps##_##stride,

SLIDE_WINDOWS(DEFINE)

void SIMD_NAME(simd_slide)(const simd_slide *slide) {
    static void (*const kernels[][MAX_TAPS + 1][MAX_STRIDE + 1])(const simd_slide *) = {
        SLIDE_WINDOWS(LIST)};
    kernels[slide->kind][slide->x.taps][slide->x.stride](slide);
}
