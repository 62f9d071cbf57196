#include "shuffle.h"

enum { MAX_MERGED_COLUMNS = 64, FEW_CHANNELS = 4 };

/* Each phase has one tap, whose index is the phase's place in its block of pixels. */
static graft_status init_shuffle(conv_layer *layer, const size_t factors[CONV_AXES],
                                 bool channels_first, graft_step *step, graft_reason *reason) {
    axis_attributes attributes[CONV_AXES];
    size_t places = 1;
    for (int axis = 0; axis < CONV_AXES; axis++) {
        attributes[axis] = (axis_attributes){true, factors[axis], factors[axis], 1, 0};
        layer->weights.set_axes[axis] = NO_AXIS;
        places *= factors[axis];
    }
    layer->most_terms = PRODUCT_MAX_DEPTH;
    layer->groups = 1;
    layer->columns = operand_size(&layer->output, AXIS_CHANNEL);
    layer->depth = layer->columns * places;
    layer->shuffle_place_step = channels_first ? 1 : (ptrdiff_t)layer->columns;
    layer->shuffle_channel_step = channels_first ? (ptrdiff_t)places : 1;
    simd_layer_set_kind(layer, PRODUCT_DOT);
    return simd_layer_init_axes(layer, attributes, step, reason);
}

graft_status simd_shuffle_from_node(conv_layer *layer, const graft_node *node, graft_step *step,
                                    graft_reason *reason) {
    const size_t block = (size_t)graft_attr_int(node, "block");
    layer->source.operand = simd_image_operand(node->inputs[0]);
    layer->output = simd_image_operand(node->outputs[0]);
    return init_shuffle(layer, (size_t[]){1, 1, block, block},
                        CHOICE_OF(node, "order", SIMD_BLOCK_ORDERS) == ORDER_CRD, step, reason);
}

bool simd_may_merge_phases(const conv_layer *layer) {
    if (layer->kind != PRODUCT_PANEL || layer->groups > 1 || layer_is_small(layer) ||
        layer_phases(layer) == 1 || layer_phases(layer) > MAX_MERGED_COLUMNS / layer->columns)
        return false;
    for (int i = AXIS_Z; i <= AXIS_X; i++) {
        const conv_axis *axis = &layer->axes[i];
        if (axis->tap_step > 1 || layer_kernel(layer, i) < axis->phase_count ||
            (axis->phase_count > 1 && axis->weight_step != -(ptrdiff_t)axis->phase_count))
            return false;
    }
    return true;
}

/* One phase whose window covers those of all. Its weights are those of the first, and the others
 * find theirs just after. */
static void merge_axis(conv_axis *axis, conv_phase *merged) {
    const conv_phase *first = axis->phases;
    const conv_phase *last = &axis->phases[axis->phase_count - 1];
    *merged = *first;
    merged->taps = (size_t)(last->first_input - first->first_input) + last->taps;
    axis->out_size = simd_divide_up(axis->out_size, axis->phase_count);
    axis->phases = merged;
    axis->phase_count = 1;
    simd_axis_set_method(axis, (conv_method){1, 1});
}

static bool repeat_for_phases(const float **values, const conv_layer *layer, graft_step *step) {
    if (!*values)
        return true;
    float *repeated = step->allocate(step, (MAX_MERGED_COLUMNS + LINE_FLOATS) * sizeof(float));
    for (size_t i = 0; repeated && i < layer_phases(layer) * layer->columns; i++)
        repeated[i] = (*values)[i % layer->columns];
    return (*values = repeated) != NULL;
}

graft_status simd_merge_phases(const conv_layer *layer, conv_layer pair[2], graft_step *step,
                               graft_reason *reason) {
    conv_layer *merged = &pair[0];
    *merged = *layer;
    conv_phase *phases = step->allocate(step, CONV_AXES * sizeof *phases);
    if (!phases || !repeat_for_phases(&merged->finish.bias, layer, step) ||
        !repeat_for_phases(&merged->finish.slope, layer, step))
        return conv_out_of_memory(reason);
    for (int axis = 0; axis < CONV_AXES; axis++) {
        merged->weights.merged_phases[axis] = layer->axes[axis].phase_count;
        merge_axis(&merged->axes[axis], &phases[axis]);
    }
    merged->weights.merged_columns = layer->columns;
    merged->columns *= layer_phases(layer);
    merged->epilogue.count = 0;
    simd_layer_set_kind(merged, PRODUCT_PANEL);
    pair[1] = (conv_layer){.isa = layer->isa,
                           .source.operand = layer->output,
                           .epilogue = layer->epilogue,
                           .output = layer->output,
                           .end_node = layer->end_node};
    return init_shuffle(&pair[1], merged->weights.merged_phases, false, step, reason);
}

tap_range simd_common_taps(const conv_layer *layer, int axis, const conv_phase *phase) {
    if (!layer->weights.merged_columns)
        return (tap_range){0, phase->taps};
    const size_t last = layer_kernel(layer, axis) - layer->weights.merged_phases[axis];
    tap_range common = {0, 0};
    for (size_t tap = 0, place = 0; tap < phase->taps; tap++)
        if (weight_of_tap(layer, axis, phase, tap, &place) <= last && !common.count++)
            common.first = tap;
    return common;
}

bool simd_merge_is_sound(const conv_layer *merged) {
    for (int axis = AXIS_Z; axis <= AXIS_X; axis++) {
        const conv_phase *phase = merged->axes[axis].phases;
        const size_t needed = layer_is_transformed(merged) ? 1 : phase->taps;
        if (simd_common_taps(merged, axis, phase).count < needed)
            return false;
    }
    return true;
}

static void copy_row(const phase_job *job, const float *from, float *to) {
    const conv_layer *layer = job->layer;
    const conv_walk x = job->walks[AXIS_X];
    if (job->out_channel_step == 1 && layer->columns >= FEW_CHANNELS) {
        layer->isa->strip->read(
            &(simd_strip){to, x.out_step, x.rows, layer->columns},
            &(strip_source){(void *)from, GRAFT_F32, x.row_step, layer->shuffle_channel_step});
        return;
    }
    for (ptrdiff_t channel = 0; channel < (ptrdiff_t)layer->columns; channel++) {
        const float *in = from + channel * layer->shuffle_channel_step;
        float *out = to + channel * job->out_channel_step;
        for (ptrdiff_t pixel = 0; pixel < (ptrdiff_t)x.rows; pixel++)
            out[pixel * x.out_step] = in[pixel * x.row_step];
    }
}

void simd_run_shuffle(const phase_job *job) {
    ptrdiff_t place = 0;
    size_t counts[CONV_AXES];
    for (int axis = 0; axis < CONV_AXES; axis++) {
        place = place * (ptrdiff_t)job->layer->axes[axis].phase_count +
                job->ranges[axis].phase->first_weight;
        counts[axis] = job->ranges[axis].outputs;
    }
    size_t row[AXIS_X] = {0};
    do
        copy_row(job, patch_row(&job->in, row) + place * job->layer->shuffle_place_step,
                 patch_row(&job->out, row));
    while (next_row(row, counts));
}
