/* A phase by Winograd's method, along its height, its width or both.
 *
 * The inputs are transformed to one small image for each point. Each image is then convolved the
 * direct way with what is left of the kernel: its windows, and the taps of the other axes. The
 * products go back to pixels a chunk of columns at a time. */
#include "guard.h"
#include "transform.h"

/* Images of equal shape, one for each pair of a vertical and a horizontal point. */
typedef struct point_images {
    conv_patch first;
    size_t counts[CONV_AXES];
    ptrdiff_t x_point_step, y_point_step;
} point_images;

static bool transforms(const phase_job *job, int axis) {
    return job->ranges[axis].phase->points > 1;
}

static int point_count(const phase_job *job, int axis) {
    return (int)job->ranges[axis].phase->points;
}

/* What a transform reads or writes at once lies an odd number of cache lines apart, lest it compete
 * for the same sets. */
static size_t odd_lines(size_t floats) {
    return (simd_divide_up(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

/* After a vertical transform alone. Dense pixels stay so, and go through it as one long run. */
static size_t unchanged_pixel_step(const phase_job *job) {
    const size_t depth = job->layer->depth;
    return job->in.steps[AXIS_X] == (ptrdiff_t)depth ? depth : pixel_floats(job->layer, depth);
}

static void lay_out(point_images *images, const phase_job *job, float *data, size_t pixel_step) {

    ptrdiff_t *steps = images->first.steps;
    images->first.data = data;
    steps[AXIS_X] = (ptrdiff_t)pixel_step;
    steps[AXIS_Y] =
        (ptrdiff_t)simd_round_up(images->counts[AXIS_X] * pixel_step, job->layer->isa->lanes);
    steps[AXIS_Z] = steps[AXIS_Y] * (ptrdiff_t)images->counts[AXIS_Y];
    steps[AXIS_N] = steps[AXIS_Z] * (ptrdiff_t)images->counts[AXIS_Z];
    images->x_point_step = (ptrdiff_t)odd_lines((size_t)steps[AXIS_N] * images->counts[AXIS_N]);
    images->y_point_step = images->x_point_step * point_count(job, AXIS_X);
}

/* The first output of a tile. */
static size_t tile_start(const conv_axis *axis, size_t tile) {
    return tile / axis->spread * axis->spread * axis->method.tile + tile % axis->spread;
}

/* Rows of pixels, between the two transforms or at either end. */
typedef struct pixel_rows {
    float *data;
    ptrdiff_t pixel_step, row_step;
    size_t rows, channels;
} pixel_rows;

/* `range` is the job's along the width, or some of its tiles. */
static void forward_across(const phase_job *job, const phase_range *range, pixel_rows from,
                           const point_images *images, float *to) {
    const conv_axis *axis = &job->layer->axes[AXIS_X];
    const ptrdiff_t tile_step = images->first.steps[AXIS_X];
    const ptrdiff_t spread = (ptrdiff_t)axis->spread;
    simd_transform transform = {.from_step = spread * (ptrdiff_t)axis->input_step * from.pixel_step,
                                .to_step = images->x_point_step,
                                .floats = from.channels,
                                .outer = {from.rows, from.row_step, images->y_point_step},
                                .points = point_count(job, AXIS_X)};
    transform.inner =
        (transform_loop){0, transform.from_step * (ptrdiff_t)axis->method.tile, spread * tile_step};
    for (size_t window = 0; window < range->phase->windows; window++) {
        const size_t offset = simd_window_tap(axis, range->phase, window) * axis->tap_step;
        for (size_t tile = 0; tile < simd_min(axis->spread, range->tiles); tile++) {
            transform.from =
                from.data + (ptrdiff_t)(offset + tile * axis->input_step) * from.pixel_step;
            transform.to = to + (ptrdiff_t)(window * job->ranges[AXIS_X].tiles + tile) * tile_step;
            transform.inner.count = simd_divide_up(range->tiles - tile, axis->spread);
            job->layer->isa->transform->run(&transform);
        }
    }
}

static void forward_down(const phase_job *job, size_t pixels, const float *from, pixel_rows to) {
    const conv_axis *axis = &job->layer->axes[AXIS_Y];
    simd_transform transform = {.from = from,
                                .to = to.data,
                                .from_step = (ptrdiff_t)(axis->spread * axis->input_step) *
                                             job->in.steps[AXIS_Y],
                                .to_step = to.row_step,
                                .floats = to.channels,
                                .outer = {1, 0, 0},
                                .inner = {pixels, job->in.steps[AXIS_X], to.pixel_step},
                                .points = point_count(job, AXIS_Y)};
    if (to.pixel_step == (ptrdiff_t)to.channels && job->in.steps[AXIS_X] == to.pixel_step) {
        transform.floats *= transform.inner.count;
        transform.inner.count = 1;
    }
    job->layer->isa->transform->run(&transform);
}

/* Both transforms go over a stretch of whole tiles at a time, so that what passes between them
 * stays in the nearest cache beside what they read and write. */
static size_t stretch_outputs(const phase_job *job, size_t output_floats) {
    const conv_axis *axis = &job->layer->axes[AXIS_X];
    const size_t unit = axis->method.tile * axis->spread;
    const size_t bytes = unit * output_floats * sizeof(float) * (size_t)point_count(job, AXIS_Y);
    return unit * simd_max(job->layer->isa->caches.first / 3 / bytes, 1);
}

/* From a row of inputs, or a tile's worth of rows, to one row of every image. */
static void forward_row(const phase_job *job, float *from, const point_images *images, float *to) {
    const conv_axis *axis = &job->layer->axes[AXIS_X];
    const phase_range *x = &job->ranges[AXIS_X];
    const size_t depth = job->layer->depth;
    const size_t rows = (size_t)point_count(job, AXIS_Y);
    if (!transforms(job, AXIS_Y)) {
        forward_across(job, x, (pixel_rows){from, job->in.steps[AXIS_X], 0, 1, depth}, images, to);
        return;
    }
    if (!transforms(job, AXIS_X)) {
        forward_down(
            job, x->reach, from,
            (pixel_rows){to, images->first.steps[AXIS_X], images->y_point_step, rows, depth});
        return;
    }
    const size_t pixel_step = unchanged_pixel_step(job);
    const size_t stretch = stretch_outputs(job, pixel_step * axis->input_step);
    for (size_t first = 0; first < x->outputs; first += stretch) {
        const phase_range part =
            simd_phase_measure(axis, x->phase, simd_min(stretch, x->outputs - first));
        pixel_rows halfway = {job->scratch->halfway, (ptrdiff_t)pixel_step,
                              (ptrdiff_t)odd_lines(part.reach * pixel_step), rows, depth};
        const float *in = from + (ptrdiff_t)(first * axis->input_step) * job->in.steps[AXIS_X];
        float *out = to + (ptrdiff_t)(first / axis->method.tile) * images->first.steps[AXIS_X];
        forward_down(job, part.reach, in, halfway);
        forward_across(job, &part, halfway, images, out);
    }
}

static void forward(const phase_job *job, float *in, const point_images *images) {
    const conv_axis *axis = &job->layer->axes[AXIS_Y];
    const phase_range *y = &job->ranges[AXIS_Y];
    conv_patch from = job->in;
    from.data = in;
    size_t row[AXIS_X] = {0};
    do {
        size_t input[AXIS_X] = {row[AXIS_N], row[AXIS_Z], row[AXIS_Y]};
        if (transforms(job, AXIS_Y))
            input[AXIS_Y] =
                tile_start(axis, row[AXIS_Y] % y->tiles) * axis->input_step +
                simd_window_tap(axis, y->phase, row[AXIS_Y] / y->tiles) * axis->tap_step;
        forward_row(job, patch_row(&from, input), images, patch_row(&images->first, row));
    } while (next_row(row, images->counts));
}

/* Of a tile that starts `left` outputs from the end of its range, how many are in that. */
static int kept_outputs(const conv_axis *axis, size_t left) {
    return (int)simd_min(axis->method.tile, simd_divide_up(left, axis->spread));
}

static void inverse_across(const phase_job *job, const phase_range *range, const float *from,
                           const point_images *images, pixel_rows to,
                           const product_finish *finish) {
    const conv_axis *axis = &job->layer->axes[AXIS_X];
    const size_t tiles = range->tiles;
    const ptrdiff_t tile_step = images->first.steps[AXIS_X];
    const ptrdiff_t spread = (ptrdiff_t)axis->spread;
    simd_transform transform = {.from_step = images->x_point_step,
                                .to_step = spread * to.pixel_step,
                                .floats = to.channels,
                                .outer = {to.rows, images->y_point_step, to.row_step},
                                .points = point_count(job, AXIS_X),
                                .outputs = (int)axis->method.tile,
                                .finish = finish};
    transform.inner =
        (transform_loop){0, spread * tile_step, transform.to_step * transform.outputs};
    for (size_t first = 0; first < simd_min(axis->spread, tiles); first++) {
        const size_t count = simd_divide_up(tiles - first, axis->spread);
        const size_t last_start = first + (count - 1) * axis->spread * axis->method.tile;
        const int last_kept = kept_outputs(axis, range->outputs - last_start);
        transform.from = from + (ptrdiff_t)first * tile_step;
        transform.to = to.data + (ptrdiff_t)first * to.pixel_step;
        transform.kept = transform.outputs;
        transform.inner.count = count - (last_kept < transform.outputs);
        job->layer->isa->transform->run(&transform);
        if (last_kept == transform.outputs)
            continue;
        transform.from += (ptrdiff_t)(count - 1) * transform.inner.from_step;
        transform.to += (ptrdiff_t)(count - 1) * transform.inner.to_step;
        transform.kept = last_kept;
        transform.inner.count = 1;
        job->layer->isa->transform->run(&transform);
    }
}

static void inverse_down(const phase_job *job, size_t pixels, pixel_rows from, float *to, int kept,
                         const product_finish *finish) {
    const conv_axis *axis = &job->layer->axes[AXIS_Y];
    const simd_transform transform = {.from = from.data,
                                      .to = to,
                                      .from_step = from.row_step,
                                      .to_step = (ptrdiff_t)axis->spread * job->out.steps[AXIS_Y],
                                      .floats = from.channels,
                                      .outer = {1, 0, 0},
                                      .inner = {pixels, from.pixel_step, job->out.steps[AXIS_X]},
                                      .points = point_count(job, AXIS_Y),
                                      .outputs = (int)axis->method.tile,
                                      .kept = kept,
                                      .finish = finish};
    job->layer->isa->transform->run(&transform);
}

/* Some columns of a group, on their way back to pixels. */
typedef struct column_chunk {
    point_images images;
    float *out;
    size_t columns;
    product_finish finish;
} column_chunk;

static void inverse_row(const phase_job *job, const column_chunk *chunk, float *from, float *to,
                        int kept) {
    const point_images *images = &chunk->images;
    const conv_axis *axis = &job->layer->axes[AXIS_X];
    const phase_range *x = &job->ranges[AXIS_X];
    const size_t rows = (size_t)point_count(job, AXIS_Y);
    if (!transforms(job, AXIS_Y)) {
        inverse_across(job, x, from, images,
                       (pixel_rows){to, job->out.steps[AXIS_X], 0, 1, chunk->columns},
                       &chunk->finish);
        return;
    }
    if (!transforms(job, AXIS_X)) {
        inverse_down(job, x->outputs,
                     (pixel_rows){from, images->first.steps[AXIS_X], images->y_point_step, rows,
                                  chunk->columns},
                     to, kept, &chunk->finish);
        return;
    }
    const ptrdiff_t pixel_step = images->first.steps[AXIS_X];
    const size_t stretch = stretch_outputs(job, (size_t)pixel_step);
    for (size_t first = 0; first < x->outputs; first += stretch) {
        const phase_range part =
            simd_phase_measure(axis, x->phase, simd_min(stretch, x->outputs - first));
        const pixel_rows halfway = {job->scratch->halfway, pixel_step,
                                    (ptrdiff_t)odd_lines(part.outputs * (size_t)pixel_step), rows,
                                    chunk->columns};
        inverse_across(job, &part, from + (ptrdiff_t)(first / axis->method.tile) * pixel_step,
                       images, halfway, NULL);
        inverse_down(job, part.outputs, halfway, to + (ptrdiff_t)first * job->out.steps[AXIS_X],
                     kept, &chunk->finish);
    }
}

static void inverse(const phase_job *job, const column_chunk *chunk) {
    conv_patch to = job->out;
    to.data = chunk->out;
    size_t row[AXIS_X] = {0};
    do {
        size_t output[AXIS_X] = {row[AXIS_N], row[AXIS_Z], row[AXIS_Y]};
        int kept = 1;
        if (transforms(job, AXIS_Y)) {
            output[AXIS_Y] = tile_start(&job->layer->axes[AXIS_Y], row[AXIS_Y]);
            kept = kept_outputs(&job->layer->axes[AXIS_Y],
                                job->ranges[AXIS_Y].outputs - output[AXIS_Y]);
        }
        inverse_row(job, chunk, patch_row(&chunk->images.first, row), patch_row(&to, output), kept);
    } while (next_row(row, chunk->images.counts));
}

static void multiply_points(const phase_job *job, simd_product *product, const point_images *in,
                            const point_images *out, size_t group, size_t first, size_t end,
                            bool is_fresh) {
    const conv_layer *layer = job->layer;
    const phase_weights *weights = &job->weights;
    const size_t points = (size_t)point_count(job, AXIS_Y) * (size_t)point_count(job, AXIS_X);
    const size_t lines =
        !layer_fetches_ahead(layer)
            ? 0
            : simd_divide_up(job->fetches->lines,
                             points * (job->slice->end_panel - first) * layer_phases(layer));
    for (size_t point = 0; point < points; point++) {
        balanced_matrix matrix;
        const bool paired = simd_find_balance(job, point, &matrix);
        float *inputs = in->first.data + (ptrdiff_t)point * in->x_point_step;
        product->in = inputs;
        if (paired && is_fresh)
            job->scratch->spoilt->any_plain |= layer->isa->pairs->hold(&matrix, product, inputs);
        for (size_t panel = first; panel < end; panel++) {
            const bool turns = panel + 1 == end, moves_on = turns && point + 1 == points;
            const size_t next = !turns ? panel + 1 : moves_on && end < layer->panels ? end : first;
            const size_t next_point = moves_on ? 0 : point + turns;
            product->pairing = paired ? pairing_from(job, &matrix, panel_offset(layer, panel))
                                      : (product_pairing){0};
            product->out = out->first.data + (ptrdiff_t)point * out->x_point_step +
                           (panel_offset(layer, panel) - panel_offset(layer, first));
            product->columns = panel_packed_columns(layer, panel);
            product->weights = job->packed + panel_weights(layer, weights, group, panel, point);
            if (lines)
                fetch_during(job->fetches, lines, product);
            else
                fetch_panel(job, product, next,
                            job->packed + panel_weights(layer, weights, group, next, next_point),
                            weights->point_floats);
            layer->isa->product->multiply[layer->kind](product);
        }
    }
}

/* Shapes the images of inputs and of products, and gives the product between them. */
static simd_product plan_images(const phase_job *job, point_images *in, point_images *out) {
    const conv_layer *layer = job->layer;

    for (int axis = 0; axis < CONV_AXES; axis++) {
        const phase_range *range = &job->ranges[axis];
        in->counts[axis] =
            transforms(job, axis) ? range->phase->windows * range->tiles : range->reach;
        out->counts[axis] = range->tiles;
    }
    lay_out(in, job, job->scratch->points,
            transforms(job, AXIS_X) || layer->paired ? point_floats(layer)
                                                     : unchanged_pixel_step(job));
    lay_out(out, job, job->scratch->products, simd_chunk_floats(layer, job->keeps_inputs));
    if (products_replace_points(layer, job->keeps_inputs)) {
        const point_images *larger = in->x_point_step > out->x_point_step ? in : out;
        in->x_point_step = out->x_point_step = larger->x_point_step;
        in->y_point_step = out->y_point_step = larger->y_point_step;
        out->first.data = job->scratch->points;
        in->first.data += in->x_point_step;
    }
    conv_walk walks[CONV_AXES];
    for (int axis = 0; axis < CONV_AXES; axis++) {
        const phase_range *range = &job->ranges[axis];
        const bool tiled = transforms(job, axis);
        const size_t row_step = tiled ? 1 : layer->axes[axis].input_step;
        const size_t tap_step = tiled ? range->tiles : layer->axes[axis].tap_step;
        walks[axis] = (conv_walk){
            range->tiles, range->phase->windows, (ptrdiff_t)row_step * in->first.steps[axis],
            (ptrdiff_t)tap_step * in->first.steps[axis], out->first.steps[axis]};
    }
    return simd_walk_product(job, walks);
}

static size_t panels_in_chunk(const conv_layer *layer, bool keeps_inputs) {
    if (products_replace_points(layer, keeps_inputs))
        return layer->panels;
    return simd_max(CHUNK_COLUMNS * layer->panels / layer->packed_columns, 1);
}

size_t simd_chunk_floats(const conv_layer *layer, bool keeps_inputs) {
    const size_t vectors =
        simd_divide_up(panels_in_chunk(layer, keeps_inputs) * layer->vectors, layer->panels);
    return pixel_floats(layer, simd_min(layer->columns, vectors * layer->isa->lanes));
}

void simd_run_winograd(const phase_job *job) {
    const conv_layer *layer = job->layer;
    const conv_slice *slice = job->slice;
    const size_t chunk_panels = panels_in_chunk(layer, job->keeps_inputs);
    point_images inputs;
    column_chunk chunk;
    simd_product product = plan_images(job, &inputs, &chunk.images);
    for (size_t i = 0; i < slice->groups; i++) {
        const size_t group = slice->first_group + i;
        const bool is_fresh = !job->inputs_ready || layer_phases(layer) > 1;
        if (is_fresh) {
            job->scratch->spoilt->any_plain = false;
            forward(job, job->in.data + i * layer->depth, &inputs);
            simd_find_spoilt(job, group, job->in.data + i * layer->depth);
        }
        for (size_t first = slice->first_panel; first < slice->end_panel; first += chunk_panels) {
            const size_t end = simd_min(first + chunk_panels, slice->end_panel);
            const size_t column = panel_start(layer, first);
            multiply_points(job, &product, &inputs, &chunk.images, group, first, end,
                            is_fresh && first == slice->first_panel);
            chunk.out = job->out.data + i * layer->columns + column -
                        panel_start(layer, slice->first_panel);
            chunk.columns = panel_start(layer, end) - column;
            chunk.finish = product_finish_from(job->finish, group * layer->columns + column);
            inverse(job, &chunk);
        }
        if (job->scratch->spoilt->any || job->wild_weights) {
            simd_redo_spoilt(job, i);
            product = plan_images(job, &inputs, &chunk.images);
        }
    }
}
