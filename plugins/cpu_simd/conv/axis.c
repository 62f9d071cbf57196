#include "axis.h"

#include "transform.h"

static size_t common_divisor(size_t a, size_t b) {
    while (b) {
        size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Weight k carries input i to output i * stride + k * dilation - padding. */
static void deal_transposed_taps(conv_axis *axis, const axis_attributes *attributes) {
    const ptrdiff_t stride = (ptrdiff_t)attributes->stride;
    for (ptrdiff_t k = (ptrdiff_t)attributes->kernel - 1; k >= 0; k--) {
        ptrdiff_t shift = k * (ptrdiff_t)attributes->dilation - (ptrdiff_t)attributes->padding;
        ptrdiff_t output = (shift % stride + stride) % stride;
        conv_phase *phase = &axis->phases[output];
        if (phase->taps++ == 0) {
            phase->first_input = (output - shift) / stride;
            phase->first_weight = k;
        }
    }
}

void simd_axis_init(conv_axis *axis, const axis_attributes *attributes, conv_phase *phases) {
    const size_t common = common_divisor(attributes->stride, attributes->dilation);
    axis->phases = phases;
    axis->spread = attributes->dilation / common;
    if (attributes->transposed) {
        axis->phase_count = attributes->stride;
        axis->input_step = axis->comb = 1;
        axis->tap_step = axis->spread;
        axis->weight_step = -(ptrdiff_t)(attributes->stride / common);
        deal_transposed_taps(axis, attributes);
    } else {
        axis->phase_count = 1;
        axis->input_step = attributes->stride;
        axis->tap_step = attributes->dilation;
        axis->weight_step = 1;
        axis->comb = attributes->stride / common;
        phases->taps = attributes->kernel;
        phases->first_input = -(ptrdiff_t)attributes->padding;
    }
    simd_axis_set_method(axis, (conv_method){1, 1});
}

bool simd_axis_set_method(conv_axis *axis, conv_method method) {
    axis->method = method;
    axis->slots = 0;
    for (conv_phase *phase = axis->phases; phase < axis->phases + axis->phase_count; phase++) {
        const size_t combed = simd_divide_up(phase->taps, axis->comb);
        const size_t run = simd_divide_up(combed, method.cuts);
        const bool transformed = method.tile > 1 && run > 1;
        phase->run = transformed ? run : 1;
        phase->points = transformed ? method.tile + run - 1 : 1;
        phase->windows = transformed ? axis->comb * simd_divide_up(combed, run) : phase->taps;
        phase->slots_before = axis->slots;
        axis->slots += phase->points * phase->windows;
        if (phase->points > TRANSFORM_MAX_POINTS)
            return false;
    }
    return true;
}

size_t simd_window_tap(const conv_axis *axis, const conv_phase *phase, size_t window) {
    if (phase->points == 1)
        return window;
    return window % axis->comb + window / axis->comb * axis->comb * phase->run;
}

phase_range simd_phase_measure(const conv_axis *axis, const conv_phase *phase, size_t outputs) {
    phase_range range = {.phase = phase, .outputs = outputs, .tiles = outputs};
    if (!outputs || !phase->taps)
        return range;
    size_t last_start = outputs - 1; /* the first output of the last tile */
    if (phase->points > 1) {
        const size_t unit = axis->method.tile * axis->spread;
        const size_t units = (outputs - 1) / unit;
        const size_t last_tiles = simd_min(axis->spread, outputs - units * unit);
        range.tiles = units * axis->spread + last_tiles;
        last_start = units * unit + last_tiles - 1;
    }
    const size_t last_tap =
        simd_window_tap(axis, phase, phase->windows - 1) + (phase->points - 1) * axis->comb;
    range.reach = last_start * axis->input_step + last_tap * axis->tap_step + 1;
    return range;
}

phase_range simd_phase_range(const conv_axis *axis, size_t first, size_t count, size_t skipped) {
    const size_t phases = axis->phase_count;
    const conv_phase *phase = axis->phases;
    first += skipped;
    if (phases > 1) {
        phase += first % phases;
        first /= phases;
        count = simd_divide_up(count - skipped, phases);
    }
    phase_range range = simd_phase_measure(axis, phase, count);
    range.skipped = skipped;
    range.first_input = phase->first_input + (ptrdiff_t)(first * axis->input_step);
    return range;
}

typedef struct interval {
    ptrdiff_t begin, end;
} interval;

static void widen(interval *hull, ptrdiff_t first, size_t reach) {
    if (!reach)
        return;
    const bool empty = hull->begin == hull->end;
    if (empty || first + (ptrdiff_t)reach > hull->end)
        hull->end = first + (ptrdiff_t)reach;
    if (empty || first < hull->begin)
        hull->begin = first;
}

size_t simd_axis_inputs(const conv_axis *axis, size_t first, size_t count, ptrdiff_t *first_input) {
    interval hull = {0, 0};
    for (size_t skipped = 0; skipped < simd_min(count, axis->phase_count); skipped++) {
        const phase_range range = simd_phase_range(axis, first, count, skipped);
        widen(&hull, range.first_input, range.reach);
    }
    *first_input = hull.begin;
    return (size_t)(hull.end - hull.begin);
}

size_t simd_axis_most_inputs(const conv_axis *axis, size_t count) {
    const size_t outputs = simd_divide_up(count, axis->phase_count);
    interval hull = {0, 0};
    for (const conv_phase *phase = axis->phases; phase < axis->phases + axis->phase_count; phase++)
        widen(&hull, phase->first_input, simd_phase_measure(axis, phase, outputs).reach);
    /* A range that starts between phases meets the earlier ones an input later. */
    return (size_t)(hull.end - hull.begin) + (axis->phase_count > 1);
}

tap_range simd_taps_inside(const conv_axis *axis, const phase_range *range, size_t output) {
    const ptrdiff_t first_input = range->first_input + (ptrdiff_t)(output * axis->input_step);
    const ptrdiff_t size = (ptrdiff_t)axis->in_size;
    const size_t before = first_input < 0 ? simd_divide_up(-first_input, axis->tap_step) : 0;
    const size_t until =
        first_input < size ? simd_divide_up(size - first_input, axis->tap_step) : 0;
    const size_t end = simd_min(until, range->phase->taps);
    return end > before ? (tap_range){before, end - before} : (tap_range){0, 0};
}

size_t simd_axis_fewest_taps(const conv_axis *axis) {
    size_t fewest = SIZE_MAX;
    for (size_t i = 0; i < simd_min(axis->phase_count, axis->out_size); i++) {
        const phase_range all = simd_phase_range(axis, 0, axis->out_size, i);
        if (all.phase->taps > 1) /* between the ends, the taps may straddle a short input */
            fewest = simd_min(fewest, axis->in_size / axis->tap_step);
        if (all.phase->taps)
            fewest =
                simd_min(fewest, simd_min(simd_taps_inside(axis, &all, 0).count,
                                          simd_taps_inside(axis, &all, all.outputs - 1).count));
    }
    return fewest == SIZE_MAX ? 0 : fewest;
}
