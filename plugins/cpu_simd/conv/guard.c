#include "guard.h"

#include "shuffle.h"
#include "transform.h"

#include <float.h>

enum { SAMPLED_FILTERS = 32, FEW_PIXELS = 4 };

/* The mean energy of a tile's inputs over that of a window's, up to which the error is in bounds.
 */
static const float most_contrast = 64;
/* A pixel with less than this share of the largest energy in its tile is dim beside it. */
static const float dim_share = 1e-3F;
/* A channel that the sampled filters ignore may still matter to others. */
static const float least_scale = 1e-4F;

static float largest_weight(const conv_layer *layer, size_t group, size_t channel) {
    const conv_weights *weights = &layer->weights;
    const graft_tensor *tensor = weights->tensor;
    const size_t filters = weights->merged_columns ? weights->merged_columns : layer->columns;
    const size_t taps = layer_taps(layer);
    const size_t first =
        group * filters * layer->depth * taps + channel * (size_t)tensor->strides[weights->in_axis];
    float largest = 0;
    for (size_t filter = 0; filter < filters; filter += simd_divide_up(filters, SAMPLED_FILTERS))
        for (size_t tap = 0; tap < taps; tap++) {
            const size_t at = first + filter * (size_t)tensor->strides[weights->out_axis] + tap;
            const float size = fabsf(constant_at(tensor, at));
            largest = size > largest ? size : largest;
        }
    return largest;
}

/* Channels may come in different units, such as colour and distance, which their weights undo. */
bool simd_prepare_guard(conv_layer *layer, graft_step *step) {
    float *scales =
        step->allocate(step, (layer->groups * layer->depth + LINE_FLOATS) * sizeof *scales);
    if (!(layer->channel_scales = scales))
        return false;
    for (size_t group = 0; group < layer->groups; group++, scales += layer->depth) {
        float largest = FLT_MIN;
        for (size_t i = 0; i < layer->depth; i++) {
            scales[i] = layer->weights.tensor->constant ? largest_weight(layer, group, i) : 1;
            largest = fmaxf(largest, scales[i]);
        }
        for (size_t i = 0; i < layer->depth; i++)
            scales[i] = fmaxf(scales[i] / largest, least_scale);
    }
    return true;
}

/* Tiles along one axis. Without a transform each output is a tile. Steps count energies. */
typedef struct tile_axis {
    size_t outputs, tile, spread;
    size_t output_step, tap_step;
    size_t span;      /* inputs of a tile, a tap apart */
    tap_range window; /* the taps that every channel of an output has */
} tile_axis;

static tile_axis tile_axis_of(const phase_job *job, int index, size_t step) {
    const conv_axis *axis = &job->layer->axes[index];
    const conv_phase *phase = job->ranges[index].phase;
    const bool transformed = phase->points > 1;
    const size_t tile = transformed ? axis->method.tile : 1;
    return (tile_axis){job->ranges[index].outputs,
                       tile,
                       transformed ? axis->spread : 1,
                       axis->input_step * step,
                       axis->tap_step * step,
                       phase->windows * phase->run + (tile - 1) * axis->comb,
                       simd_common_taps(job->layer, index, phase)};
}

/* Takes the first output of a tile to that of the next. `turn` counts the interleaved tiles. */
static size_t next_tile(const tile_axis *axis, size_t start, size_t *turn) {
    if (++*turn < axis->spread)
        return start + 1;
    *turn = 0;
    return start + 1 + (axis->tile - 1) * axis->spread;
}

static size_t tile_end(const tile_axis *axis, size_t start) {
    return simd_min(start + axis->tile * axis->spread, axis->outputs);
}

/* Energies summed over the inputs of tiles, and over those of their weakest windows; and the
 * largest of each tile. */
typedef struct energy_sums {
    float *tiles, *windows, *peaks;
} energy_sums;

/* Takes room for `count` of each from `spare`. */
static energy_sums take_sums(float **spare, size_t count) {
    float *first = *spare;
    count += LINE_FLOATS;
    *spare += GUARD_SUMS * count;
    return (energy_sums){first, first + count, first + 2 * count};
}

/* Sums along one more axis, for `count` neighbours, from output `start` and over `outputs`. */
static void sum_along(const phase_job *job, const tile_axis *axis, size_t start, size_t outputs,
                      energy_sums from, energy_sums to, size_t count) {
    const simd_transform_kernels *kernels = job->layer->isa->transform;
    const size_t first = start * axis->output_step;
    const sum_windows tile = {axis->span, axis->tap_step, 1, 0};
    kernels->least_sums(to.tiles, from.tiles + first, count, tile);
    kernels->peaks(to.peaks, from.peaks + first, count, tile);
    kernels->least_sums(to.windows, from.windows + first + axis->window.first * axis->tap_step,
                        count,
                        (sum_windows){axis->window.count, axis->tap_step, outputs,
                                      axis->spread * axis->output_step});
}

typedef struct guard {
    const phase_job *job;
    tile_axis z, y, x;
    size_t width;             /* of the energies */
    energy_sums down, across; /* rows of scratch */
    float most_ratio;         /* of a tile's sum to a window's */
} guard;

static void mark_tile(const guard *g, size_t top, size_t left, float total, bool *plane) {
    g->job->scratch->spoilt->any = true;
    g->job->scratch->spoilt->not_finite |= !isfinite(total);
    for (size_t y = top; y < tile_end(&g->y, top); y += g->y.spread)
        for (size_t x = left; x < tile_end(&g->x, left); x += g->x.spread)
            plane[y * g->x.outputs + x] = true;
}

/* Whether a few pixels outshine the rest of a tile. Zeros may be padding, and count as neither. */
static bool has_spike(const guard *g, const float *tile, float peak) {
    size_t bright = 0, dim = 0;
    for (size_t y = 0; y < g->y.span && bright <= FEW_PIXELS; y++)
        for (size_t x = 0; x < g->x.span; x++) {
            const float energy = tile[y * g->y.tap_step + x * g->x.tap_step];
            bright += energy > peak * dim_share;
            dim += energy > 0 && energy <= peak * dim_share;
        }
    return bright == 1 || (bright <= FEW_PIXELS && dim > bright);
}

static void judge_row(const guard *g, energy_sums energies, size_t top, bool *plane) {
    const tile_axis x = g->x;
    const size_t rows = simd_divide_up(tile_end(&g->y, top) - top, g->y.spread);
    sum_along(g->job, &g->y, top, rows, energies, g->down, g->width);
    sum_along(g->job, &x, 0, 1, g->down, g->across, (x.outputs - 1) * x.output_step + 1);
    for (size_t left = 0, turn = 0; left < x.outputs; left = next_tile(&x, left, &turn)) {
        const float total = g->across.tiles[left * x.output_step];
        const float peak = g->across.peaks[left * x.output_step];
        float least = total;
        for (size_t i = left, end = tile_end(&x, left); i < end; i += x.spread) {
            const float window = g->across.windows[i * x.output_step];
            least = window < least ? window : least;
        }
        const float *tile = energies.peaks + top * g->y.output_step + left * x.output_step;
        if (!(total <= least * g->most_ratio && total <= FLT_MAX) ||
            (total < peak * (FEW_PIXELS + 1) && has_spike(g, tile, peak)))
            mark_tile(g, top, left, total, plane);
    }
}

/* Returns the end of what it wrote. */
static float *measure_pixels(const phase_job *job, size_t group, float *in, float *to) {
    const conv_layer *layer = job->layer;
    const size_t width = job->ranges[AXIS_X].reach;
    const size_t counts[] = {job->ranges[AXIS_N].reach, job->ranges[AXIS_Z].reach,
                             job->ranges[AXIS_Y].reach};
    conv_patch from = job->in;
    from.data = in;
    size_t row[AXIS_X] = {0};
    do {
        const simd_strip pixels = {patch_row(&from, row), from.steps[AXIS_X], width, layer->depth};
        layer->isa->transform->energies(to, &pixels, layer->channel_scales + group * layer->depth);
        to += width;
    } while (next_row(row, counts));
    return to;
}

static float share_of(const tile_axis *axis) {
    return (float)axis->span / (float)axis->window.count;
}

void simd_find_spoilt(const phase_job *job, size_t group, float *in) {
    const size_t width = job->ranges[AXIS_X].reach;
    const size_t area = job->ranges[AXIS_Y].reach * width;
    guard g = {job, tile_axis_of(job, AXIS_Z, area), tile_axis_of(job, AXIS_Y, width),
               tile_axis_of(job, AXIS_X, 1), .width = width};
    const size_t samples = job->ranges[AXIS_N].outputs;
    const size_t plane_outputs = g.y.outputs * g.x.outputs;
    bool *plane = job->scratch->spoilt->outputs;
    job->scratch->spoilt->any = job->scratch->spoilt->not_finite = false;
    memset(plane, 0, samples * g.z.outputs * plane_outputs * sizeof *plane);

    float *volume = job->scratch->energies;
    float *spare = measure_pixels(job, group, in, volume);
    g.down = take_sums(&spare, width);
    g.across = take_sums(&spare, width);
    const energy_sums deep = take_sums(&spare, g.z.span > 1 ? area : 0);
    g.most_ratio = most_contrast * share_of(&g.z) * share_of(&g.y) * share_of(&g.x);
    for (size_t n = 0; n < samples; n++, volume += job->ranges[AXIS_Z].reach * area)
        for (size_t z = 0; z < g.z.outputs; z++, plane += plane_outputs) {
            float *first = volume + z * g.z.output_step;
            energy_sums energies = {first, first, first};
            if (g.z.span > 1) {
                sum_along(job, &g.z, 0, 1, energies, deep, area);
                energies = deep;
            }
            for (size_t top = 0, turn = 0; top < g.y.outputs; top = next_tile(&g.y, top, &turn))
                judge_row(&g, energies, top, plane);
        }
}
