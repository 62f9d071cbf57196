/* The most that any piece of a chain needs of each part of the scratch. Sizes are doubles, which
 * hold every size that could be allocated exactly and cannot overflow. */
#include "chain.h"
#include "guard.h"

enum { ALIGNMENT = 64, IMAGE_PADDING = 32 };
static const double most_bytes = SIZE_MAX > UINT32_MAX ? 0x1p48 : 0x1p31;

/* The largest of each measure over the phases of an axis. */
typedef struct axis_bounds {
    double outputs, reach, points, windows, taps;
    double sampled; /* inputs that sparse staging copies */
} axis_bounds;

static void raise_to(double *bound, double value) {
    *bound = value > *bound ? value : *bound;
}

static axis_bounds bound_axis(const conv_axis *axis, size_t extent) {
    const size_t outputs = simd_divide_up(extent, axis->phase_count);
    axis_bounds bounds = {.outputs = (double)outputs};
    for (const conv_phase *phase = axis->phases; phase < axis->phases + axis->phase_count;
         phase++) {
        const phase_range range = simd_phase_measure(axis, phase, outputs);

        raise_to(&bounds.reach, (double)range.reach);
        raise_to(&bounds.points, (double)phase->points);
        raise_to(&bounds.taps, (double)phase->taps);
        raise_to(&bounds.windows, (double)phase->windows);
        raise_to(&bounds.sampled, (double)simd_min(range.reach, outputs * phase->taps));
    }
    return bounds;
}

static double image_rows(const conv_axis *axis, const conv_phase *phase, size_t extent, bool in) {
    const phase_range range =
        simd_phase_measure(axis, phase, simd_divide_up(extent, axis->phase_count));
    if (!in)
        return (double)(phase->points * range.tiles);
    return (double)(phase->points > 1 ? phase->points * phase->windows * range.tiles : range.reach);
}

/* Of the images of all points together: their pixels. */
static double image_pixels(const conv_layer *layer, const size_t extents[CONV_AXES], bool in) {
    double pixels = 1;
    for (int i = 0; i < CONV_AXES; i++) {
        const conv_axis *axis = &layer->axes[i];
        double rows = 0;
        for (size_t phase = 0; phase < axis->phase_count; phase++)
            raise_to(&rows, image_rows(axis, &axis->phases[phase], extents[i], in));
        pixels *= rows;
    }
    return pixels;
}

static void bound_winograd(const conv_layer *layer, bool keeps_inputs,
                           const size_t extents[CONV_AXES], const axis_bounds bounds[CONV_AXES],
                           double floats[SCRATCH_PARTS]) {
    const double padding = bounds[AXIS_Y].points * bounds[AXIS_X].points * IMAGE_PADDING;
    const double depth = (double)point_floats(layer);
    const double chunk = (double)simd_chunk_floats(layer, keeps_inputs);
    const double row = fmax(bounds[AXIS_X].reach * depth, bounds[AXIS_X].outputs * chunk);
    const double points = image_pixels(layer, extents, true) * depth + padding;
    const double products = image_pixels(layer, extents, false) * chunk + padding;
    const bool replace = products_replace_points(layer, keeps_inputs);
    /* One more image takes a third as much again, at the most. */
    const double images =
        layer_phases(layer) > 1 ? 3 : bounds[AXIS_Y].points * bounds[AXIS_X].points;
    raise_to(&floats[PART_POINTS], replace ? fmax(points, products) * (1 + 1 / images) : points);
    raise_to(&floats[PART_PRODUCTS], replace ? 0 : products);
    if (bounds[AXIS_Y].points > 1 && bounds[AXIS_X].points > 1)
        raise_to(&floats[PART_HALFWAY], bounds[AXIS_Y].points * (row + IMAGE_PADDING));
}

static double slice_channels(const conv_layer *layer, size_t slices, bool in) {
    const size_t groups = simd_divide_up(layer->groups, slices);
    if (in && layer->kind != PRODUCT_DEPTHWISE)
        return (double)(groups * layer->depth);
    size_t columns = groups * layer->columns;
    if (slices > layer->groups)
        columns = simd_min(columns, (simd_divide_up(layer->panels, slices / layer->groups) + 1) *
                                        layer->panel_columns);
    if (in) /* a slice may begin and end inside a run */
        return (double)simd_min((columns / layer->run_columns + 2) * layer->depth,
                                layer_in_channels(layer));
    return (double)columns;
}

static void bound_guard(const conv_layer *layer, const axis_bounds bounds[CONV_AXES],
                        double floats[SCRATCH_PARTS]) {
    const double area = bounds[AXIS_Y].reach * bounds[AXIS_X].reach;
    const double sums = 2 * bounds[AXIS_X].reach + (bounds[AXIS_Z].taps > 1 ? area : 0);
    double outputs = 1;
    double weights = (double)(layer->depth * layer->panel_columns);
    for (int axis = 0; axis < CONV_AXES; axis++) {
        outputs *= bounds[axis].outputs;
        weights *= bounds[axis].taps;
    }
    raise_to(&floats[PART_ENERGIES], bounds[AXIS_N].reach * bounds[AXIS_Z].reach * area +
                                         GUARD_SUMS * (sums + 3 * LINE_FLOATS));
    raise_to(&floats[PART_SPOILT],
             (outputs + sizeof(spoilt_outputs)) * sizeof(bool) / sizeof(float));
    raise_to(&floats[PART_DIRECT_WEIGHTS], weights);
}

static double slice_weights(const conv_layer *layer, size_t slices) {
    const double padding =
        (double)(simd_divide_up(layer->groups, slices) * (layer->packed_columns - layer->columns));
    return (slice_channels(layer, slices, false) + padding) *
           (double)(layer->depth * layer_slots(layer));
}

/* Of one row of a paired layer. If that is transformed, only a phase of one tap can be direct. */
static double held_floats(const conv_layer *layer) {
    if (!layer_is_transformed(layer))
        return (double)held_row_floats(layer->depth * layer_taps(layer));
    return layer_phases(layer) > 1 ? (double)held_row_floats(layer->depth) : 0;
}

/* Takes `extents` from the layer's outputs to its inputs. */
static void bound_layer(const conv_chain *chain, size_t index, size_t extents[CONV_AXES],
                        double floats[SCRATCH_PARTS]) {
    const conv_layer *layer = &chain->layers[index];
    const double offset_floats = (double)sizeof(ptrdiff_t) / sizeof(float);
    axis_bounds bounds[CONV_AXES];
    double rows = 1;
    const bool narrow = layer_is_narrow(layer) && !layer->slide;
    double spans = (double)simd_divide_up(layer->depth, narrow ? 1 : layer->most_terms);
    double spread = narrow ? (double)(layer->depth * layer->panel_columns) : 0;
    double in = slice_channels(layer, chain->tiling.slices, true);
    if (index)
        in = (double)image_pixel_floats(layer - 1, (size_t)in);
    double out = slice_channels(layer, chain->tiling.slices, false);
    for (int axis = 0; axis < CONV_AXES; axis++) {
        extents[axis] = simd_min(extents[axis], layer->axes[axis].out_size);
        bounds[axis] = bound_axis(&layer->axes[axis], extents[axis]);
        rows *= bounds[axis].outputs; /* not tiles: a phase without taps is never transformed */
        spans *= fmax(bounds[axis].windows, bounds[axis].taps);
        spread *= layer->sparse ? bounds[axis].sampled : bounds[axis].reach;
        out *= (double)extents[axis];
    }
    if (layer_is_transformed(layer)) {
        bound_winograd(layer, chain->shares_inputs, extents, bounds, floats);
        bound_guard(layer, bounds, floats);
    }
    for (int axis = 0; axis < CONV_AXES; axis++) {
        extents[axis] = simd_axis_most_inputs(&layer->axes[axis], extents[axis]);
        in *= layer->sparse ? bounds[axis].sampled : (double)extents[axis];
    }
    raise_to(&floats[PART_POINTS], spread);
    raise_to(&floats[PART_PRODUCTS], layer->paired ? rows * held_floats(layer) : 0);
    raise_to(&floats[PART_IN_ROWS], rows * offset_floats);
    raise_to(&floats[PART_OUT_ROWS], rows * offset_floats);
    raise_to(&floats[PART_SPANS], spans * sizeof(product_span) / sizeof(float));
    raise_to(&floats[PART_SLIDE_ROWS], layer->slide ? (double)extents[AXIS_Y] * offset_floats : 0);
    size_t turn = 0; /* images before this layer's input */
    for (size_t i = 0; i < index; i++)
        turn += !simd_feeds_ring(&chain->layers[i]);
    if (index && simd_feeds_ring(layer - 1))
        raise_to(&floats[PART_POINTS], simd_ring_floats(layer, extents[AXIS_X]));
    else
        raise_to(&floats[PART_EVEN_IMAGE + turn % 2], in);
    const conv_view output = view_of(&layer->output);
    if (index + 1 == chain->layer_count && !writes_in_place(layer, &output))
        raise_to(&floats[PART_EVEN_IMAGE + (turn + 1) % 2], out);
}

static double aligned_bytes(double floats) {
    return ceil((floats + SCRATCH_SLACK) * sizeof(float) / ALIGNMENT) * ALIGNMENT;
}

size_t simd_plan_workspace(conv_chain *chain, size_t workers) {
    double floats[SCRATCH_PARTS] = {0};
    size_t extents[CONV_AXES];
    memcpy(extents, chain->tiling.block, sizeof extents);
    double shared = 0;
    for (size_t i = chain->layer_count; i-- > 0 && shared < most_bytes;) {
        conv_layer *layer = &chain->layers[i];
        bound_layer(chain, i, extents, floats);
        if (layer_is_transformed(layer) && layer_packs_each_run(layer)) {
            chain->pack_scratch_at = (size_t)shared / sizeof(float);
            shared += aligned_bytes((double)workers * PACK_SCRATCH_FLOATS);
        }
        layer->packed_at = (size_t)shared / sizeof(float);
        if (layer_is_small(layer))
            raise_to(&floats[PART_WEIGHTS],
                     (double)(simd_min(layer->depth * layer_taps(layer), layer->most_terms) *
                              layer->panel_columns));
        else if (chain->pieces_pack)
            floats[PART_WEIGHTS] = slice_weights(layer, chain->tiling.slices);
        else if (layer_packs_each_run(layer))
            shared += aligned_bytes((double)simd_packed_floats(layer));
    }
    double own = 0;
    for (int part = 0; part < SCRATCH_PARTS && own < most_bytes; part++) {
        chain->part_at[part] = (size_t)own;
        own += aligned_bytes(floats[part]);
    }
    const double total = shared + own * (chain->pieces > 1 ? (double)workers : 1);
    if (total >= most_bytes)
        return 0;
    chain->scratch_at = (size_t)shared;
    chain->scratch_bytes = chain->pieces > 1 ? (size_t)own : 0;
    return (size_t)total;
}
