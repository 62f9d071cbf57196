/* A block of a layer that the sliding kernels suit.
 *
 * They do little with each input, so they are quick only if it is in the nearest cache. A direct
 * layer before them therefore makes their inputs a panel and a few rows at a time, into a ring. */
#include "block.h"

/* Of inputs that are not in a ring, which all panels meet in turn. */
enum { BAND_FLOATS = 1 << 13 };

static size_t ring_floats(const conv_layer *layer) {
    return layer->isa->caches.first / 2 / sizeof(float);
}

static size_t window_reach(const conv_axis *axis) {
    return (axis->phases->taps - 1) * axis->tap_step + 1;
}

static bool has_kernel(slide_kind wanted, const conv_axis *x) {
#define MATCHES(kind, count, stride)                                                               \
    || (wanted == (kind) && x->phases->taps == (count) && x->input_step == (stride))
    return false SLIDE_WINDOWS(MATCHES);
}

bool simd_may_slide(const conv_layer *layer, slide_kind kind) {
    const conv_axis *x = &layer->axes[AXIS_X], *y = &layer->axes[AXIS_Y], *z = &layer->axes[AXIS_Z];
    const ptrdiff_t taps = (ptrdiff_t)x->phases->taps, first = x->phases->first_input;
    const ptrdiff_t end = first + (ptrdiff_t)((x->out_size - 1) * x->input_step) + taps;
    if (layer_phases(layer) > 1 || z->phases->taps > 1 || z->phases->first_input ||
        z->input_step > 1 || z->out_size != z->in_size)
        return false;
    return has_kernel(kind, x) && x->tap_step == 1 && first <= 0 && first > -taps &&
           end - (ptrdiff_t)x->in_size <= taps / 2 && y->input_step <= (size_t)taps &&
           y->tap_step == 1;
}

bool simd_feeds_ring(const conv_layer *layer) {
    return layer[1].slide && layer->kind == PRODUCT_PANEL && layer->groups == 1 &&
           layer_phases(layer) == 1 && !layer_is_transformed(layer) && !layer_is_small(layer) &&
           !layer->sparse && !layer->skips_padding && layer->axes[AXIS_Z].slots == 1;
}

static size_t band_rows(const conv_layer *layer, size_t width) {
    const conv_axis *y = &layer->axes[AXIS_Y];
    const size_t fit = ring_floats(layer) / layer->panel_columns / width;
    return (fit - simd_min(fit, window_reach(y))) / y->input_step + 1;
}

static size_t ring_rows(const conv_layer *layer, size_t width) {
    const conv_axis *y = &layer->axes[AXIS_Y];
    return (band_rows(layer, width) - 1) * y->input_step + simd_max(window_reach(y), y->input_step);
}

double simd_ring_floats(const conv_layer *layer, size_t width) {
    const conv_axis *y = &layer->axes[AXIS_Y];
    return (double)ring_floats(layer) +
           (double)(window_reach(y) + y->input_step) * (double)(width * layer->panel_columns);
}

static slide_axis slide_axis_of(const phase_job *job, int index, const conv_box *in_box) {
    const conv_axis *axis = &job->layer->axes[index];
    return (slide_axis){job->box->count[index], in_box->count[index],
                        axis->phases->first_input - in_box->first[index] +
                            job->box->first[index] * (ptrdiff_t)axis->input_step,
                        axis->phases->taps, axis->input_step};
}

static simd_slide begin_slide(const phase_job *job, const conv_box *in_box) {
    return (simd_slide){job->layer->slide,
                        slide_axis_of(job, AXIS_Y, in_box),
                        slide_axis_of(job, AXIS_X, in_box),
                        .in_rows = job->scratch->slide_rows,
                        .out_pixel_step = job->out.steps[AXIS_X],
                        .out_row_step = job->out.steps[AXIS_Y],
                        .depth = job->layer->depth};
}

/* Returns the panel's first channel in the slice. */
static size_t point_to_panel(const phase_job *job, simd_slide *slide, size_t panel) {
    const conv_layer *layer = job->layer;
    const size_t column = panel_start(layer, panel);
    const size_t channel = column - panel_start(layer, job->slice->first_panel);
    slide->columns = panel_start(layer, panel + 1) - column;
    slide->finish = product_finish_from(job->finish, column);
    slide->weights = job->packed;
    if (layer_has_weights(layer))
        slide->weights +=
            (job->packed_alone ? channel : column) * layer_slots(layer) * layer->depth;
    return channel;
}

void simd_run_slides(const phase_job *job, const conv_box *in_box, const conv_patch *in) {
    const size_t planes[AXIS_X] = {job->box->count[AXIS_N], job->box->count[AXIS_Z], 1};
    simd_slide slide = begin_slide(job, in_box);
    const slide_axis y = slide.y;
    const size_t row_floats = slide.x.inputs * in_box->count[AXIS_CHANNEL];
    const size_t band = simd_max(BAND_FLOATS / simd_max(row_floats, 1), 1);
    slide.in_pixel_step = in->steps[AXIS_X];
    for (size_t row = 0; row < y.inputs; row++)
        job->scratch->slide_rows[row] = (ptrdiff_t)row * in->steps[AXIS_Y];
    size_t plane[AXIS_X] = {0};
    do
        for (plane[AXIS_Y] = 0; plane[AXIS_Y] < y.outputs; plane[AXIS_Y] += band) {
            slide.y.first_input = y.first_input + (ptrdiff_t)(plane[AXIS_Y] * y.stride);
            slide.y.outputs = simd_min(band, y.outputs - plane[AXIS_Y]);
            for (size_t panel = job->slice->first_panel; panel < job->slice->end_panel; panel++) {
                const size_t channel = point_to_panel(job, &slide, panel);
                slide.in = patch_row(in, (size_t[]){plane[AXIS_N], plane[AXIS_Z], 0}) + channel;
                slide.out = patch_row(&job->out, plane) + channel;
                job->layer->isa->product->slide(&slide);
            }
        }
    while (next_row(plane, planes));
}

/* A direct layer's job, and the sliding one that it feeds. */
typedef struct ring_job {
    const phase_job *job;
    simd_product product; /* whose tables go once around the ring */
    simd_slide slide;
    size_t panel, band, rows; /* rows of outputs in a turn, and of inputs in the ring */
    size_t plane[AXIS_X];
} ring_job;

static void mend_row(const ring_job *ring, size_t row, float *pixels) {
    const conv_slice panel = {0, 1, ring->panel, ring->panel + 1};
    const size_t at[AXIS_X] = {ring->plane[AXIS_N], ring->plane[AXIS_Z], row};
    phase_job part = *ring->job;
    part.slice = &panel;
    part.out.data = pixels;
    part.walks[AXIS_X].out_step = ring->slide.in_pixel_step;
    for (int axis = 0; axis < AXIS_X; axis++) {
        part.in.data += (ptrdiff_t)at[axis] * part.walks[axis].row_step;
        part.ranges[axis].first_input += (ptrdiff_t)(at[axis] * part.layer->axes[axis].input_step);
        part.walks[axis].rows = 1;
    }
    simd_mend_nans(&part);
}

static void finish_rows(const ring_job *ring, size_t first, size_t end) {
    const phase_job *job = ring->job;
    const ptrdiff_t *corner = job->box->first;
    for (size_t row = first; row < end; row++) {
        const simd_strip strip = {ring->product.out + ring->slide.in_rows[row],
                                  ring->slide.in_pixel_step, ring->slide.x.inputs,
                                  ring->product.columns};
        const ptrdiff_t at[VIEW_AXES] = {corner[AXIS_N] + (ptrdiff_t)ring->plane[AXIS_N],
                                         corner[AXIS_Z] + (ptrdiff_t)ring->plane[AXIS_Z],
                                         corner[AXIS_Y] + (ptrdiff_t)row, corner[AXIS_X],
                                         (ptrdiff_t)panel_start(job->layer, ring->panel)};
        if (job->wild_weights)
            mend_row(ring, row, strip.data);
        simd_pointwise_apply(job->layer->isa, &job->layer->epilogue, &strip, at);
    }
}

static void make_rows(const ring_job *ring, size_t first, size_t end) {
    const size_t width = ring->slide.x.inputs;
    simd_product product = ring->product;
    for (size_t row = first, count = 0; row < end; row += count) {
        const size_t place = row % ring->rows;
        count = simd_min(end - row, ring->rows - place);
        product.in = ring->product.in + (ptrdiff_t)row * ring->job->walks[AXIS_Y].row_step;
        product.out = ring->product.out + ring->slide.in_rows[row];
        product.rows = count * width;
        product.fetched_bytes = row ? 0 : product.fetched_bytes;
        ring->job->layer->isa->product->multiply[PRODUCT_PANEL](&product);
    }
    if (ring->job->wild_weights || ring->job->layer->epilogue.count)
        finish_rows(ring, first, end);
}

static void run_plane(const ring_job *ring) {
    const slide_axis y = ring->slide.y;
    simd_slide slide = ring->slide;
    for (size_t row = 0, made = 0; row < y.outputs; row += ring->band) {
        slide.y.outputs = simd_min(ring->band, y.outputs - row);
        const ptrdiff_t end =
            slide.y.first_input + (ptrdiff_t)((slide.y.outputs - 1) * y.stride + y.taps);
        const size_t needed = end < 0 ? 0 : simd_min((size_t)end, y.inputs);
        make_rows(ring, made, needed);
        ring->job->layer->isa->product->slide(&slide);
        made = needed;
        slide.y.first_input += (ptrdiff_t)(ring->band * y.stride);
        slide.out += (ptrdiff_t)ring->band * slide.out_row_step;
    }
}

static void lay_out_ring(ring_job *ring, size_t pixel_floats) {
    const size_t row_floats = ring->slide.x.inputs * pixel_floats;
    conv_walk walks[CONV_AXES];
    memcpy(walks, ring->job->walks, sizeof walks);
    walks[AXIS_N].rows = walks[AXIS_Z].rows = 1;
    walks[AXIS_Y].rows = simd_min(walks[AXIS_Y].rows, ring->rows);
    walks[AXIS_Y].out_step = (ptrdiff_t)row_floats;
    walks[AXIS_X].out_step = ring->slide.in_pixel_step = (ptrdiff_t)pixel_floats;
    ring->product = simd_walk_product(ring->job, walks);
    ring->slide.in = ring->product.out = ring->job->out.data;
    for (size_t row = 0; row < ring->slide.y.inputs; row++)
        ring->job->scratch->slide_rows[row] = (ptrdiff_t)(row % ring->rows * row_floats);
}

void simd_run_ring(const phase_job *job) {
    const phase_job *next = job->next;
    const size_t planes[AXIS_X] = {job->box->count[AXIS_N], job->box->count[AXIS_Z], 1};
    const size_t floats = job->weights.column_floats;
    const conv_walk *walks = job->walks;
    ring_job ring = {job, .slide = begin_slide(next, job->box),
                     .band = band_rows(next->layer, job->box->count[AXIS_X]),
                     .rows = ring_rows(next->layer, job->box->count[AXIS_X])};
    for (ring.panel = job->slice->first_panel; ring.panel < job->slice->end_panel; ring.panel++) {
        const size_t channel = point_to_panel(next, &ring.slide, ring.panel);
        const size_t column = panel_start(job->layer, ring.panel);
        const size_t width = panel_packed_columns(job->layer, ring.panel);
        if (ring.slide.in_pixel_step != (ptrdiff_t)width &&
            (job->layer->epilogue.count || !channel))
            lay_out_ring(&ring, job->layer->epilogue.count ? width : job->layer->panel_columns);
        ring.product.columns =
            job->layer->epilogue.count || job->wild_weights ? ring.slide.columns : width;
        ring.product.weights = job->packed + column * floats;
        fetch_panel(job, &ring.product, ring.panel + 1, ring.product.weights + width * floats,
                    floats);
        if (job->held)
            ring.product.pairing = pairing_from(job, &job->matrix, column);
        ring.product.finish = product_finish_from(job->finish, column);
        do {
            ring.product.in = job->in.data +
                              (ptrdiff_t)ring.plane[AXIS_N] * walks[AXIS_N].row_step +
                              (ptrdiff_t)ring.plane[AXIS_Z] * walks[AXIS_Z].row_step;
            ring.slide.out = patch_row(&next->out, ring.plane) + channel;
            run_plane(&ring);
        } while (next_row(ring.plane, planes));
    }
}
