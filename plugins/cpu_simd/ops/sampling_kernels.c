#include "../isa.h"
#include "../vec_math.h"
#include "sampling.h"

enum { VECTORS = 4 };

VEC_INLINE vec take(bool largest, vec held, vec x, float weight) {
    return largest ? vec_max_or_nan(held, x * weight) : vec_fma(x, vec_set(weight), held);
}

/* `width` is that of each vector. Each row is summed apart, which keeps a large window accurate. */
VEC_INLINE void weigh_vectors(bool largest, int vectors, const float *image, sampling_window window,
                              size_t width, float *to) {
    const vec neutral = vec_set(largest ? -INFINITY : 0);
    vec results[VECTORS] = {neutral, neutral, neutral, neutral};
    for (const sampling_tap *row = window.rows; row < window.rows + window.row_count; row++) {
        vec held[VECTORS] = {neutral, neutral, neutral, neutral};
        for (size_t i = 0; i < window.column_count; i++) {
            const float *pixel = image + row->offset + window.columns[i].offset;
            VEC_UNROLL
            for (int v = 0; v < vectors; v++)
                held[v] = take(largest, held[v], vec_load_upto(pixel + v * VEC_LANES, width),
                               window.columns[i].weight * row->weight);
        }
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            results[v] = take(largest, results[v], held[v], 1);
    }
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store_upto(to + v * VEC_LANES, results[v], width);
}

VEC_INLINE void weigh(bool largest, const float *image, const sampling_window *window,
                      size_t channels, float *to) {
    const size_t wide = (size_t)VECTORS * VEC_LANES;
    size_t i = 0;
    for (; i + wide <= channels; i += wide)
        weigh_vectors(largest, VECTORS, image + i, *window, VEC_LANES, to + i);
    for (; i < channels; i += VEC_LANES)
        weigh_vectors(largest, 1, image + i, *window, channels - i, to + i);
}

static void sum(const float *image, const sampling_window *window, size_t channels, float *to) {
    weigh(false, image, window, channels, to);
}

static void largest(const float *image, const sampling_window *window, size_t channels, float *to) {
    weigh(true, image, window, channels, to);
}

static size_t bilinear(const float *image, const grid_axis axes[2], size_t channels,
                       const float *points, size_t count, float *to) {
    const grid_axis across = axes[0], down = axes[1];
    for (size_t i = 0; i < count; i++, to += channels) {
        sampling_tap columns[2], rows[2];
        if (!find_inner_taps(&across, points[2 * i], columns) ||
            !find_inner_taps(&down, points[2 * i + 1], rows))
            return i;
        const float *above = image + rows[0].offset + columns[0].offset, *below = above + down.step;
        for (size_t c = 0; c < channels; c += VEC_LANES) {
            vec sum = vec_zero();
            VEC_UNROLL
            for (int corner = 0; corner < 4; corner++)
                sum =
                    take(false, sum,
                         vec_load_upto((corner / 2 ? below : above) + corner % 2 * across.step + c,
                                       channels - c),
                         rows[corner / 2].weight * columns[corner % 2].weight);
            vec_store_upto(to + c, sum, channels - c);
        }
    }
    return count;
}

/* Lanes past the last box hold empty ones, which overlap nothing. */
static bool overlaps(const float *box, const float *others, size_t step, size_t count,
                     float threshold) {
    for (size_t i = 0; i < count; i += VEC_LANES) {
        vec other[BOX_FIELDS], sides[2];
        VEC_UNROLL
        for (int field = 0; field < BOX_FIELDS; field++)
            other[field] = vec_load_upto(others + field * step + i, count - i);
        VEC_UNROLL
        for (int axis = 0; axis < 2; axis++)
            sides[axis] = vec_min(vec_set(box[BOX_HIGH + axis]), other[BOX_HIGH + axis]) -
                          vec_max(vec_set(box[BOX_LOW + axis]), other[BOX_LOW + axis]);
        vec shared = vec_select((sides[0] > 0) & (sides[1] > 0), sides[0] * sides[1], vec_zero());
        vec ratio = shared / (other[BOX_AREA] + box[BOX_AREA] - shared);
        if (vec_any(ratio > threshold))
            return true;
    }
    return false;
}

const simd_sampling_kernels SIMD_NAME(simd_sampling_kernels) = {sum, largest, bilinear, overlaps};
