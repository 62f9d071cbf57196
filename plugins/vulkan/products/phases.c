#include "phases.h"

int64_t axis_phases(const product *p, int axis) {
    const window_axis *a = &p->axes[axis];
    return !p->transposed ? 1 : a->stride < a->out ? a->stride : a->out;
}

int64_t axis_positions(const product *p, int axis) {
    return vulkan_ceil_div(p->axes[axis].out, axis_phases(p, axis));
}

int64_t phase_count(const product *p) {
    int64_t count = p->matrices;
    for (int axis = 0; axis < p->axis_count; axis++)
        count *= axis_phases(p, axis);
    return count;
}

int64_t phase_rows(const product *p) {
    int64_t rows = p->images;
    for (int axis = 0; axis < p->axis_count; axis++)
        rows *= axis_positions(p, axis);
    return rows;
}

static int64_t gcd(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

int64_t phase_taps(const product *p) {
    int64_t taps = 1;
    for (const window_axis *a = p->axes; a < p->axes + p->axis_count; a++) {
        int64_t period = p->transposed ? a->stride / gcd(a->stride, a->dilation) : 1;
        taps *= vulkan_ceil_div(a->kernel, period);
    }
    return taps;
}

bool meets_padding(const product *p) {
    for (const window_axis *a = p->axes; a < p->axes + p->axis_count; a++)
        if (p->transposed || a->padding ||
            (a->out - 1) * a->stride + (a->kernel - 1) * a->dilation >= a->in)
            return true;
    return false;
}

size_t phase_table_bytes(const product *p) {
    return (size_t)phase_count(p) * sizeof(phase_entry) + (size_t)p->taps * sizeof(tap_entry);
}

/* The phase that reads a tap, or -1 if all its outputs are cut off. */
static int64_t locate_tap(const product *p, int64_t index, tap_entry *tap) {
    int64_t phase = 0, phases = 1;
    *tap = (tap_entry){.index = (uint32_t)index};
    for (int axis = p->axis_count, slot = WINDOW_AXES; axis-- > 0;) {
        const window_axis *a = &p->axes[axis];
        int64_t offset = index % a->kernel * a->dilation - a->padding;
        index /= a->kernel;
        if (p->transposed) {
            int64_t origin = (offset % a->stride + a->stride) % a->stride;
            if (origin >= a->out)
                return -1;
            offset = (origin - offset) / a->stride;
            phase += origin * phases;
            phases *= axis_phases(p, axis);
        }
        tap->offset[--slot] = (uint32_t)offset;
    }
    return phase;
}

static void place_phase(const product *p, int64_t index, phase_entry *phase) {
    if (p->matrices > 1) {
        phase->x_at = (uint32_t)strided_offset(&p->x_matrices, index);
        phase->w_at = (uint32_t)strided_offset(&p->w_matrices, index);
        phase->y_row = (uint32_t)(index * p->images);
        phase->tap_count = 1;
    }
    for (int axis = p->axis_count, slot = WINDOW_AXES; axis-- > 0;) {
        phase->out_origin[--slot] = (uint32_t)(index % axis_phases(p, axis));
        index /= axis_phases(p, axis);
    }
}

void fill_phase_table(const product *p, void *table) {
    phase_entry *phases = table;
    tap_entry *entries = table, tap;
    const int64_t count = phase_count(p);
    for (int64_t i = 0; i < p->taps; i++) {
        int64_t phase = locate_tap(p, i, &tap);
        if (phase >= 0)
            phases[phase].tap_count++;
    }
    /* A counting sort: each phase's first_tap starts at its end, and the taps go in last first. */
    uint32_t end = (uint32_t)(count * (sizeof(phase_entry) / sizeof(tap_entry)));
    for (int64_t i = 0; i < count; i++) {
        phases[i].first_tap = end += phases[i].tap_count;
        place_phase(p, i, &phases[i]);
    }
    for (int64_t i = p->taps; i-- > 0;) {
        int64_t phase = locate_tap(p, i, &tap);
        if (phase >= 0)
            entries[--phases[phase].first_tap] = tap;
    }
}
