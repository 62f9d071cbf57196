/* A phase of a layer whose groups have fewer columns than a vector has lanes.
 *
 * For each panel, the inputs are first spread so that every column finds its own under it. The
 * product is then a depthwise one, with a tap for each input channel of a group. */
#include "block.h"

static void spread_panel(const phase_job *job, size_t panel, const conv_box *box,
                         const conv_patch *to) {
    const conv_layer *layer = job->layer;
    const size_t first_run = panel_start(layer, job->slice->first_panel) / layer->run_columns;
    const size_t width = panel_packed_columns(layer, panel);
    int32_t places[PRODUCT_MAX_PANEL];
    size_t column = panel_start(layer, panel);
    const size_t run = column / layer->run_columns;
    for (size_t i = 0; i < width; i++, column += column + 1 < layer->columns)
        places[i] = (int32_t)((column / layer->run_columns - run) * layer->depth);
    size_t row[AXIS_X] = {0};
    do {
        const simd_strip from = {patch_row(&job->in, row) + (run - first_run) * layer->depth,
                                 job->in.steps[AXIS_X], .pixels = box->count[AXIS_X]};
        layer->isa->strip->spread(patch_row(to, row), &from, places, width, layer->depth);
    } while (next_row(row, box->count));
}

static simd_product walk_spread(const phase_job *job, const conv_patch *spread) {
    conv_walk walks[CONV_AXES];
    for (int axis = 0; axis < CONV_AXES; axis++) {
        walks[axis] = job->walks[axis];
        walks[axis].row_step *= spread->steps[axis];
        walks[axis].tap_step *= spread->steps[axis];
    }
    return simd_walk_product(job, walks);
}

void simd_run_narrow(phase_job *job) {
    const conv_layer *layer = job->layer;
    const conv_slice *slice = job->slice;
    conv_box box = {0};
    for (int axis = 0; axis < CONV_AXES; axis++) {
        const conv_walk *walk = &job->walks[axis];
        box.count[axis] = (walk->rows - 1) * (size_t)walk->row_step +
                          (walk->taps - 1) * (size_t)walk->tap_step + 1;
    }
    simd_product product = {0};
    for (size_t panel = slice->first_panel; panel < slice->end_panel; panel++) {
        const size_t column = panel_start(layer, panel);
        const size_t width = panel_packed_columns(layer, panel);
        const bool same_tables = box.count[AXIS_CHANNEL] == width * layer->depth;
        box.count[AXIS_CHANNEL] = width * layer->depth;
        job->spread_width = (ptrdiff_t)width;
        const conv_patch spread = dense_patch(job->scratch->points, &box);
        if (!same_tables)
            product = walk_spread(job, &spread);
        spread_panel(job, panel, &box, &spread);
        product.in = spread.data;
        product.out = job->out.data + column - panel_start(layer, slice->first_panel);
        product.columns = panel_start(layer, panel + 1) - column;
        product.weights = job->packed + panel_weights(layer, &job->weights, 0, panel, 0);
        product.finish = product_finish_from(job->finish, column);
        layer->isa->product->multiply[PRODUCT_DEPTHWISE](&product);
    }
}
