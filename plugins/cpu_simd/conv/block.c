/* A block, phase by phase, and the direct way to compute a phase. */
#include "block.h"

#include "shuffle.h"
#include "small.h"

enum {
    /* Where all the weights fit the nearest cache, a few rows at a time meet every panel. */
    NEAR_WEIGHT_FLOATS = 4096,
    NEAR_ROWS = 120
};

static size_t fill_rows(const conv_scratch *scratch, const conv_walk walks[CONV_AXES]) {
    const conv_walk x = walks[AXIS_X];
    const size_t counts[AXIS_X] = {walks[AXIS_N].rows, walks[AXIS_Z].rows, walks[AXIS_Y].rows};
    ptrdiff_t *in_rows = scratch->in_rows;
    ptrdiff_t *out_rows = scratch->out_rows;
    size_t row[AXIS_X] = {0};
    do {
        ptrdiff_t in = 0;
        ptrdiff_t out = 0;
        for (int axis = 0; axis < AXIS_X; axis++) {
            in += (ptrdiff_t)row[axis] * walks[axis].row_step;
            out += (ptrdiff_t)row[axis] * walks[axis].out_step;
        }
        for (size_t i = 0; i < x.rows; i++, in += x.row_step, out += x.out_step) {
            *in_rows++ = in;
            *out_rows++ = out;
        }
    } while (next_row(row, counts));
    return (size_t)(in_rows - scratch->in_rows);
}

/* Each pass of a paired product fetches the weights of the next, so they should be of a length. */
static size_t even_span(size_t terms) {
    return simd_round_up(simd_divide_up(terms, simd_divide_up(terms, PRODUCT_MAX_DEPTH)), 3);
}

/* Taps whose channels follow each other in memory share a span. */
static size_t fill_spans(const phase_job *job, const conv_walk walks[CONV_AXES]) {
    const ptrdiff_t depth = (ptrdiff_t)(job->held ? job->matrix.terms : job->layer->depth);
    const bool depthwise = job->layer->kind == PRODUCT_DEPTHWISE;
    const bool joined = !depthwise && walks[AXIS_X].tap_step == depth;
    const ptrdiff_t length = joined ? depth * (ptrdiff_t)walks[AXIS_X].taps : depthwise ? 0 : depth;
    const size_t counts[] = {walks[AXIS_Z].taps, walks[AXIS_Y].taps,
                             joined ? 1 : walks[AXIS_X].taps};
    const ptrdiff_t most =
        (ptrdiff_t)(job->held ? even_span(job->matrix.terms) : job->layer->most_terms);
    product_span *span = job->scratch->spans;
    size_t tap[AXIS_X] = {0};
    if (!job->weights.column_floats)
        return 0;
    do {
        ptrdiff_t begin = 0;
        for (int axis = AXIS_Z; axis <= AXIS_X; axis++)
            begin += (ptrdiff_t)tap[axis - AXIS_Z] * walks[axis].tap_step;
        for (ptrdiff_t k = 0; depthwise && k < depth; k++, begin += job->spread_width)
            *span++ = (product_span){begin, begin + 1, 0};
        for (ptrdiff_t done = 0; done < length; done += most)
            *span++ =
                (product_span){begin + done, begin + (ptrdiff_t)simd_min(length, done + most), 0};
    } while (next_row(tap, counts));
    return (size_t)(span - job->scratch->spans);
}

simd_product simd_walk_product(const phase_job *job, const conv_walk walks[CONV_AXES]) {
    return (simd_product){.in_rows = job->scratch->in_rows,
                          .out_rows = job->scratch->out_rows,
                          .rows = fill_rows(job->scratch, walks),
                          .spans = job->scratch->spans,
                          .span_count = fill_spans(job, walks),
                          .most_terms = job->layer->most_terms,
                          .weight_column_step = (ptrdiff_t)job->weights.column_floats,
                          .out_column_step = 1};
}

static inline void point_to_weights(const phase_job *job, simd_product *product, size_t group,
                                    size_t panel, bool near) {
    const conv_layer *layer = job->layer;
    const size_t first = panel_weights(layer, &job->weights, group, panel, 0);
    if (layer_is_small(layer)) {
        product->small = simd_small_panel(layer, first,
                                          group * layer->packed_columns + panel_start(layer, panel),
                                          job->scratch->weights);
        return;
    }
    product->weights = job->packed + first;
    const size_t terms = job->weights.column_floats;
    if (!near)
        fetch_panel(job, product, panel + 1,
                    product->weights + panel_packed_columns(layer, panel) * terms, terms);
}

void simd_multiply_panels(const phase_job *job, simd_product *product, const float *in, float *out,
                          bool near) {
    const conv_layer *layer = job->layer;
    const conv_slice *slice = job->slice;
    const size_t first_column = panel_start(layer, slice->first_panel);
    for (size_t i = 0; i < slice->groups; i++)
        for (size_t panel = slice->first_panel; panel < slice->end_panel; panel++) {
            const size_t group = slice->first_group + i;
            const size_t column = panel_start(layer, panel);
            const size_t channel = i * layer->columns + column - first_column;
            product->in = in + (layer->kind == PRODUCT_DEPTHWISE ? channel : i * layer->depth);
            product->out = out + channel;
            product->columns = panel_start(layer, panel + 1) - column;
            point_to_weights(job, product, group, panel, near);
            product->finish = product_finish_from(job->finish, group * layer->columns + column);
            if (job->held)
                product->pairing = pairing_from(job, &job->matrix, column);
            layer->isa->product->multiply[layer->kind](product);
        }
}

/* Shrinks the walks to a batch of about NEAR_ROWS rows. Returns the outermost axis that is left. */
static int shrink_to_batch(conv_walk walks[CONV_AXES]) {
    size_t rows = 1;
    int axis = AXIS_X;
    for (; axis > 0 && rows * walks[axis].rows < 2 * NEAR_ROWS; axis--)
        rows *= walks[axis].rows;
    const size_t batches = simd_max(rows * walks[axis].rows / NEAR_ROWS, 1);
    walks[axis].rows = simd_divide_up(walks[axis].rows, batches);
    for (int outer = 0; outer < axis; outer++)
        walks[outer].rows = 1;
    return axis;
}

/* Every batch uses the same tables, from another origin. */
static void run_in_batches(const phase_job *job) {
    conv_walk walks[CONV_AXES];
    memcpy(walks, job->walks, sizeof walks);
    const int axis = shrink_to_batch(walks);
    const conv_walk along = job->walks[axis];
    simd_product product = simd_walk_product(job, walks);
    const size_t inner_rows = product.rows / walks[axis].rows;
    size_t counts[AXIS_X];
    size_t row[AXIS_X] = {0};
    for (int i = 0; i < AXIS_X; i++)
        counts[i] = i < axis ? job->walks[i].rows : 1;
    do {
        const float *in = job->in.data;
        for (int i = 0; i < axis; i++)
            in += (ptrdiff_t)row[i] * walks[i].row_step;
        for (size_t first = 0; first < along.rows; first += walks[axis].rows) {
            product.rows = inner_rows * simd_min(walks[axis].rows, along.rows - first);
            simd_multiply_panels(job, &product, in + (ptrdiff_t)first * along.row_step,
                                 patch_row(&job->out, row) + (ptrdiff_t)first * along.out_step,
                                 true);
        }
    } while (next_row(row, counts));
}

static void run_direct(const phase_job *job) {
    const conv_slice *slice = job->slice;
    const size_t panels = slice->groups * (slice->end_panel - slice->first_panel);
    if (panels * job->layer->panel_columns * job->weights.column_floats <= NEAR_WEIGHT_FLOATS) {
        run_in_batches(job);
        return;
    }
    simd_product product = simd_walk_product(job, job->walks);
    simd_multiply_panels(job, &product, job->in.data, job->out.data, false);
}

static simd_product walk_spoilt(const phase_job *job) {
    const conv_scratch *scratch = job->scratch;
    simd_product product = simd_walk_product(job, job->walks);
    size_t kept = 0;
    for (size_t row = 0; row < product.rows; row++) {
        scratch->in_rows[kept] = scratch->in_rows[row];
        scratch->out_rows[kept] = scratch->out_rows[row];
        kept += scratch->spoilt->outputs[row] || job->wild_weights;
    }
    product.rows = kept;
    return product;
}

/* The weights are packed here, a panel at a time, so that this rare case needs no pack of its own.
 */
void simd_redo_spoilt(const phase_job *job, size_t nth) {
    conv_layer layer = *job->layer;
    conv_phase own_phases[CONV_AXES];
    const conv_phase *phases[CONV_AXES];
    for (int i = 0; i < CONV_AXES; i++) {
        own_phases[i] = *job->ranges[i].phase;
        phases[i] = layer.axes[i].phases = &own_phases[i];
        layer.axes[i].phase_count = 1;
        simd_axis_set_method(&layer.axes[i], (conv_method){1, 1});
    }
    conv_slice panel = {job->slice->first_group + nth, 1, job->slice->first_panel, 0};
    phase_job direct = *job;
    direct.layer = &layer;
    direct.slice = &panel;
    direct.packed = job->scratch->direct_weights;
    direct.in.data += nth * layer.depth;
    direct.out.data += nth * layer.columns;
    simd_product product = walk_spoilt(job);
    for (; panel.first_panel < job->slice->end_panel; panel.first_panel++) {
        panel.end_panel = panel.first_panel + 1;
        simd_pack_slice(&layer, &panel, job->scratch->direct_weights, NULL);
        direct.weights = simd_phase_weights(&layer, &panel, phases);
        product.weight_column_step = (ptrdiff_t)direct.weights.column_floats;
        simd_multiply_panels(&direct, &product, direct.in.data, direct.out.data, true);
        if (job->wild_weights || (layer.weights.merged_columns && job->scratch->spoilt->not_finite))
            simd_mend_nans(&direct);
        direct.out.data += panel_packed_columns(&layer, panel.first_panel);
    }
}

conv_box simd_input_box(const conv_layer *layer, const conv_slice *slice, const conv_box *box) {
    conv_box in = *box;
    for (int axis = 0; axis < CONV_AXES; axis++)
        in.count[axis] = simd_axis_inputs(&layer->axes[axis], (size_t)box->first[axis],
                                          box->count[axis], &in.first[axis]);
    for (int axis = AXIS_Y; layer->slide && axis <= AXIS_X; axis++)
        clip_box(&in, axis, layer->axes[axis].in_size);
    size_t first = slice->first_group;
    size_t end = first + slice->groups;
    if (layer->kind == PRODUCT_DEPTHWISE) {
        first = panel_start(layer, slice->first_panel) / layer->run_columns;
        end = simd_divide_up(panel_start(layer, slice->end_panel), layer->run_columns);
    }
    in.first[AXIS_CHANNEL] = (ptrdiff_t)(first * layer->depth);
    in.count[AXIS_CHANNEL] = (end - first) * layer->depth;
    return in;
}

static conv_sampling every_input(ptrdiff_t first, size_t count) {
    return (conv_sampling){first, count, 1, 1, 0};
}

/* Stages for one phase alone, and along each axis only the inputs under its taps if that is less.
 * The walks' steps, which count inputs, are changed to match. */
static conv_patch stage_sparsely(phase_job *job, const conv_box *in_box) {
    conv_sampling samplings[CONV_AXES];
    for (int axis = 0; axis < CONV_AXES; axis++) {
        const phase_range *range = &job->ranges[axis];
        conv_walk *walk = &job->walks[axis];
        samplings[axis] = every_input(range->first_input, range->reach);
        if (range->reach > walk->rows * walk->taps) {
            samplings[axis] = (conv_sampling){range->first_input, walk->rows, walk->row_step,
                                              walk->taps, walk->tap_step};
            walk->row_step = 1;
            walk->tap_step = (ptrdiff_t)walk->rows;
        }
    }
    return simd_stage(job->layer, samplings, in_box, job->scratch->images[0]);
}

static void run_phase(phase_job *job, const conv_patch *out, const conv_box *in_box,
                      const conv_patch *in) {
    const conv_layer *layer = job->layer;
    const conv_phase *phases[CONV_AXES];
    conv_box phase_box = *in_box;
    job->out = *out;
    for (int i = 0; i < CONV_AXES; i++) {
        const conv_axis *axis = &layer->axes[i];
        const phase_range *range = &job->ranges[i];
        phases[i] = range->phase;
        phase_box.first[i] = range->first_input;
        job->out.data += (ptrdiff_t)range->skipped * out->steps[i];
        job->out.steps[i] *= (ptrdiff_t)axis->phase_count;
        job->walks[i] = (conv_walk){range->outputs, range->phase->taps, (ptrdiff_t)axis->input_step,
                                    (ptrdiff_t)axis->tap_step, job->out.steps[i]};
    }
    job->weights = simd_phase_weights(layer, job->packed_alone ? job->slice : NULL, phases);
    if (!job->weights.column_floats)
        job->in = (conv_patch){job->scratch->images[0], {0}};
    else
        job->in = in ? patch_part(*in, in_box, &phase_box) : stage_sparsely(job, in_box);
    const bool narrow = layer_is_narrow(layer) && job->weights.column_floats;
    const bool transformed = job->weights.column_floats > job->weights.point_floats;
    if (narrow)
        simd_run_narrow(job);
    for (int i = 0; i < CONV_AXES; i++) {
        job->walks[i].row_step *= job->in.steps[i];
        job->walks[i].tap_step *= job->in.steps[i];
    }
    job->held = false;
    if (!transformed)
        simd_hold_inputs(job);
    if (layer_is_shuffle(layer))
        simd_run_shuffle(job);
    else if (transformed)
        simd_run_winograd(job);
    else if (job->next)
        simd_run_ring(job);
    else if (layer->skips_padding && job->weights.column_floats)
        simd_run_inside(job);
    else if (!narrow)
        run_direct(job);
    if (job->wild_weights && !transformed && !job->next && job->weights.column_floats)
        simd_mend_nans(job);
}

/* False if each phase must stage for itself. */
static bool find_inputs(const phase_job *job, const conv_box *in_box, conv_patch *in) {
    if (simd_find_in_place(job->layer, in_box, in))
        return true;
    if (job->layer->sparse)
        return false;
    *in = dense_patch(job->scratch->images[0], in_box);
    if (job->inputs_ready)
        return true;
    conv_sampling samplings[CONV_AXES];
    for (int axis = 0; axis < CONV_AXES; axis++)
        samplings[axis] = every_input(in_box->first[axis], in_box->count[axis]);
    simd_stage(job->layer, samplings, in_box, in->data);
    return true;
}

void simd_run_block(phase_job *job, const conv_box *in_box, const conv_patch *in) {
    const conv_box *box = job->box;
    const conv_patch out = job->out;
    const conv_axis *axes = job->layer->axes;
    conv_patch found;
    if (!in && find_inputs(job, in_box, &found))
        in = &found;
    if (job->layer->slide && in) {
        simd_run_slides(job, in_box, in);
        return;
    }
    size_t counts[AXIS_X];
    size_t phase[AXIS_X] = {0};
    for (int axis = AXIS_Z; axis <= AXIS_X; axis++)
        counts[axis - AXIS_Z] = simd_min(axes[axis].phase_count, box->count[axis]);
    do {
        for (int axis = 0; axis < CONV_AXES; axis++)
            job->ranges[axis] =
                simd_phase_range(&axes[axis], (size_t)box->first[axis], box->count[axis],
                                 axis == AXIS_N ? 0 : phase[axis - AXIS_Z]);
        run_phase(job, &out, in_box, in);
    } while (next_row(phase, counts));
}
