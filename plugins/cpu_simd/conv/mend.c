/* The kernels multiply by zeros that the convolution does not have: inputs in the padding, and the
 * weights of taps that a merged phase lacks. Beside an infinity or a NaN such a zero gives NaN, so
 * the outputs that are NaN are summed again, one by one, without those terms. */
#include "block.h"

/* One output's terms. Its weights follow each other by tap and then by input channel. */
typedef struct output_terms {
    size_t pixel[CONV_AXES];
    size_t place; /* among merged phases */
    const float *in, *weights;
    size_t weight_step;
} output_terms;

static bool has_term(const phase_job *job, const output_terms *terms, const size_t *tap) {
    const conv_layer *layer = job->layer;
    size_t place = terms->place;
    for (int i = AXIS_X; i >= AXIS_Z; i--) {
        const conv_axis *axis = &layer->axes[i];
        const ptrdiff_t input =
            job->ranges[i].first_input +
            (ptrdiff_t)(terms->pixel[i] * axis->input_step + tap[i - AXIS_Z] * axis->tap_step);
        if ((size_t)input >= axis->in_size ||
            weight_of_tap(layer, i, job->ranges[i].phase, tap[i - AXIS_Z], &place) >=
                layer_kernel(layer, i))
            return false;
    }
    return true;
}

static double sum_terms(const phase_job *job, const output_terms *terms) {
    const size_t depth = job->layer->depth;
    const size_t counts[] = {job->walks[AXIS_Z].taps, job->walks[AXIS_Y].taps,
                             job->walks[AXIS_X].taps};
    const float *weights = terms->weights;
    size_t tap[AXIS_X] = {0};
    double sum = 0;
    do {
        const float *in = terms->in;
        for (int axis = AXIS_Z; axis <= AXIS_X; axis++)
            in += (ptrdiff_t)tap[axis - AXIS_Z] * job->walks[axis].tap_step;
        if (has_term(job, terms, tap))
            for (size_t i = 0; i < depth && !isnan(sum); i++)
                sum += (double)in[i] * weights[i * terms->weight_step];
        weights += depth * terms->weight_step;
    } while (!isnan(sum) && next_row(tap, counts));
    return sum;
}

static float finish_sum(double sum, const product_finish *finish, size_t channel) {
    float x = (float)(sum + finish->bias[channel]);
    x = finish->slope && x < 0 ? x * finish->slope[channel] : x;
    x = finish->hard_swish ? x * fminf(fmaxf((x + 3) / 6, 0), 1) : x;
    x = finish->has_low && x < finish->low ? finish->low : x;
    return finish->has_high && x > finish->high ? finish->high : x;
}

/* `nth` counts the slice's groups, and `in` is the first input of the pixel's window. */
static float sum_output(const phase_job *job, output_terms terms, size_t nth, size_t column) {
    const conv_layer *layer = job->layer;
    const size_t group = job->slice->first_group + nth;
    const size_t panel = panel_of(layer, column);
    const bool dot = layer->kind == PRODUCT_DOT;
    if (layer->kind == PRODUCT_DEPTHWISE)
        nth = column / layer->run_columns -
              panel_start(layer, job->slice->first_panel) / layer->run_columns;
    terms.in += nth * layer->depth;
    terms.place = layer->weights.merged_columns ? column / layer->weights.merged_columns : 0;
    terms.weight_step = dot ? 1 : panel_packed_columns(layer, panel);
    terms.weights = job->packed + panel_weights(layer, &job->weights, group, panel, 0) +
                    (column - panel_start(layer, panel)) * (dot ? job->weights.column_floats : 1);
    return finish_sum(sum_terms(job, &terms), &layer->finish, group * layer->columns + column);
}

static void mend_pixel(const phase_job *job, output_terms terms) {
    const conv_slice *slice = job->slice;
    const size_t first = panel_start(job->layer, slice->first_panel);
    const size_t end = panel_start(job->layer, slice->end_panel);
    float *out = job->out.data;
    terms.in = job->in.data;
    for (int axis = 0; axis < CONV_AXES; axis++) {
        terms.in += (ptrdiff_t)terms.pixel[axis] * job->walks[axis].row_step;
        out += (ptrdiff_t)terms.pixel[axis] * job->walks[axis].out_step;
    }
    for (size_t nth = 0; nth < slice->groups; nth++)
        for (size_t column = first; column < end; column++, out++)
            if (isnan(*out))
                *out = sum_output(job, terms, nth, column);
}

void simd_mend_nans(const phase_job *job) {
    const size_t counts[] = {job->walks[AXIS_N].rows, job->walks[AXIS_Z].rows,
                             job->walks[AXIS_Y].rows};
    output_terms terms = {0};
    do
        for (terms.pixel[AXIS_X] = 0; terms.pixel[AXIS_X] < job->walks[AXIS_X].rows;
             terms.pixel[AXIS_X]++)
            mend_pixel(job, terms);
    while (next_row(terms.pixel, counts));
}
