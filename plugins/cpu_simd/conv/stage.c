/* Staging: copying the inputs of a block to where the micro-kernels can read them blindly. */
#include "block.h"

enum { OUTSIDE = -1 };

/* Whether the vector that holds the box's last channel ends inside the tensor. */
static bool may_read_whole_vectors(const conv_layer *layer, const conv_view *view,
                                   const conv_box *box) {
    const conv_operand *operand = &layer->source.operand;
    const size_t channels = operand_size(operand, AXIS_CHANNEL);
    const size_t run = layer->kind == PRODUCT_DEPTHWISE ? channels : layer->depth;
    if (run % layer->isa->lanes == 0 && (layer->slide || !layer_is_narrow(layer)))
        return true;
    size_t pixels_after = 0;
    size_t dense_step = channels;
    for (int axis = AXIS_X; axis >= 0; axis--) {
        const size_t size = operand_size(operand, axis);
        if (size > 1 && view->steps[axis] != (ptrdiff_t)dense_step)
            return false; /* the channels in between are another tensor's */
        pixels_after +=
            (size - (size_t)box->first[axis] - box->count[axis]) * dense_step / channels;
        dense_step *= size;
    }
    return pixels_after * channels >= layer->isa->lanes;
}

bool simd_find_in_place(const conv_layer *layer, const conv_box *box, conv_patch *patch) {
    const conv_source *source = &layer->source;
    const conv_view view = view_of(&source->operand);
    /* Read in place, a sparse layer would spread the inputs between its windows too. */
    if (source->prologue.count || !view_is_patch(&view) ||
        (layer->sparse && layer_is_narrow(layer)))
        return false;
    conv_box inner = *box;
    for (int axis = 0; axis < CONV_AXES; axis++) {
        const size_t size = source->border == BORDER_ZERO ? layer->axes[axis].in_size
                                                          : operand_size(&source->operand, axis);
        inner.first[axis] -= (ptrdiff_t)source->border_before[axis];
        if (inner.first[axis] < 0 || (size_t)inner.first[axis] + inner.count[axis] > size)
            return false;
    }
    *patch = view_patch(&view, &inner);
    return (layer->kind != PRODUCT_DEPTHWISE && !layer_is_transformed(layer)) ||
           may_read_whole_vectors(layer, &view, &inner);
}

/* Where in the source tensor an input of the conv comes from. */
static ptrdiff_t source_index(const conv_layer *layer, int axis, ptrdiff_t input) {
    const conv_source *source = &layer->source;
    if (input < 0 || input >= (ptrdiff_t)layer->axes[axis].in_size)
        return OUTSIDE;
    if (source->border == BORDER_ZERO)
        return input;
    const ptrdiff_t last = (ptrdiff_t)operand_size(&source->operand, axis) - 1;
    const ptrdiff_t index = input - (ptrdiff_t)source->border_before[axis];
    if (source->border == BORDER_EDGE)
        return index < 0 ? 0 : index > last ? last : index;
    return index < 0 ? -index : index > last ? 2 * last - index : index;
}

/* `at` has all but the width. Pixels inside the tensor go as one strip, and the others singly. */
static void stage_run(const conv_layer *layer, const conv_view *view, ptrdiff_t at[VIEW_AXES],
                      ptrdiff_t input, size_t step, simd_strip to) {
    const conv_source *source = &layer->source;
    const ptrdiff_t width = (ptrdiff_t)operand_size(&source->operand, AXIS_X);
    for (size_t left = to.pixels; left; left -= to.pixels) {
        at[AXIS_X] = source_index(layer, AXIS_X, input);
        to.pixels = 1;
        if (at[AXIS_X] == OUTSIDE) {
            to.pixels = input < 0 ? simd_min(left, simd_divide_up(-input, step)) : left;
            memset(to.data, 0, to.pixels * to.channels * sizeof(float));
        } else {
            if (at[AXIS_X] + (ptrdiff_t)source->border_before[AXIS_X] == input)
                to.pixels = simd_min(left, simd_divide_up(width - at[AXIS_X], step));
            strip_source from = view_row(view, at);
            from.pixel_step *= (ptrdiff_t)step;
            layer->isa->strip->read(&to, &from);
            simd_pointwise_apply(layer->isa, &source->prologue, &to, at);
        }
        input += (ptrdiff_t)(to.pixels * step);
        to.data += to.pixels * to.channels;
    }
}

static ptrdiff_t sampled_input(const conv_sampling *sampling, size_t index) {
    if (sampling->repeats == 1)
        return sampling->first + (ptrdiff_t)(index * sampling->step);
    return sampling->first + (ptrdiff_t)(index % sampling->count * sampling->step +
                                         index / sampling->count * sampling->repeat_step);
}

conv_patch simd_stage(const conv_layer *layer, const conv_sampling samplings[CONV_AXES],
                      const conv_box *box, float *to) {
    const conv_view view = view_of(&layer->source.operand);
    const conv_sampling *x = &samplings[AXIS_X];
    const size_t channels = box->count[AXIS_CHANNEL];
    conv_box staged = *box;
    for (int axis = 0; axis < CONV_AXES; axis++)
        staged.count[axis] = samplings[axis].count * samplings[axis].repeats;
    const conv_patch patch = dense_patch(to, &staged);
    if (box_is_empty(&staged))
        return patch;
    size_t row[AXIS_X] = {0};
    do {
        ptrdiff_t at[VIEW_AXES] = {[AXIS_CHANNEL] = box->first[AXIS_CHANNEL]};
        bool inside = true;
        for (int axis = 0; axis < AXIS_X; axis++) {
            at[axis] = source_index(layer, axis, sampled_input(&samplings[axis], row[axis]));
            inside = inside && at[axis] != OUTSIDE;
        }
        float *pixels = patch_row(&patch, row);
        if (!inside)
            memset(pixels, 0, (size_t)patch.steps[AXIS_Y] * sizeof(float));
        for (size_t i = 0; inside && i < x->repeats; i++)
            stage_run(layer, &view, at, sampled_input(x, i * x->count), x->step,
                      (simd_strip){pixels + i * x->count * channels, (ptrdiff_t)channels, x->count,
                                   channels});
    } while (next_row(row, staged.count));
    return patch;
}
