/* A direct phase of a layer whose taps fall largely in the padding, as under a long dilation.
 *
 * Along each axis the outputs fall into runs that have the same taps inside the input. Each pair of
 * runs is a product of its own, over those taps alone. */
#include "block.h"

typedef struct tap_run {
    size_t first_output, outputs;
    tap_range taps;
} tap_run;

/* The run that begins at an output of the range. */
static tap_run find_run(const conv_axis *axis, const phase_range *range, size_t output) {
    tap_run run = {output, 0, simd_taps_inside(axis, range, output)};
    for (tap_range next = run.taps;
         output < range->outputs && next.first == run.taps.first && next.count == run.taps.count;
         next = simd_taps_inside(axis, range, ++output))
        run.outputs++;
    return run;
}

padding_share simd_padding_share(const conv_axis *axis) {
    double inside = 0, all = 0;
    size_t runs = 0;
    for (size_t i = 0; i < simd_min(axis->phase_count, axis->out_size); i++) {
        const phase_range range = simd_phase_range(axis, 0, axis->out_size, i);
        all += (double)(range.outputs * range.phase->taps);
        for (size_t output = 0; output < range.outputs; runs++) {
            const tap_run run = find_run(axis, &range, output);
            inside += (double)(run.outputs * run.taps.count);
            output += run.outputs;
        }
    }
    return (padding_share){all > 0 ? inside / all : 1, (double)axis->out_size / (double)runs};
}

static void run_part(const phase_job *job, tap_run y, tap_run x) {
    const tap_run runs[CONV_AXES] = {[AXIS_Y] = y, [AXIS_X] = x};
    const size_t depth = job->layer->depth, across = job->walks[AXIS_X].taps;
    const bool empty = !y.taps.count || !x.taps.count;
    phase_job part = *job;
    for (int axis = AXIS_Y; axis <= AXIS_X; axis++) {
        conv_walk *walk = &part.walks[axis];
        part.in.data += (ptrdiff_t)runs[axis].first_output * walk->row_step +
                        (ptrdiff_t)(empty ? 0 : runs[axis].taps.first) * walk->tap_step;
        part.out.data += (ptrdiff_t)runs[axis].first_output * walk->out_step;
        walk->rows = runs[axis].outputs;
        walk->taps = empty ? 1 : runs[axis].taps.count;
    }
    simd_product product = simd_walk_product(&part, part.walks);
    product.span_count = empty ? 0 : product.span_count;
    for (size_t i = 0; i < product.span_count; i += product.span_count / y.taps.count)
        job->scratch->spans[i].skipped =
            depth * (i ? across - x.taps.count : y.taps.first * across + x.taps.first);
    simd_multiply_panels(&part, &product, part.in.data, part.out.data, true);
}

void simd_run_inside(const phase_job *job) {
    const conv_axis *down = &job->layer->axes[AXIS_Y], *across = &job->layer->axes[AXIS_X];
    for (tap_run y = {0};
         (y = find_run(down, &job->ranges[AXIS_Y], y.first_output + y.outputs)).outputs;)
        for (tap_run x = {0};
             (x = find_run(across, &job->ranges[AXIS_X], x.first_output + x.outputs)).outputs;)
            run_part(job, y, x);
}
