/* Leaving quantised weights directly before each node that reads them, where a backend can claim
 * the two together and keep the weights small. */
#include "program/rewrite/rules.h"

/* The node that dequantises this value from constants. */
static const node *dequantizer_of(const value *of) {
    const node *producer = graft_made_by(of, "dequantize");
    for (size_t i = 0; producer && i < producer->bound.input_count; i++)
        if (input_of(producer, i) && !input_of(producer, i)->constant)
            return NULL;
    return producer;
}

static value *dequantize_like(rewriter *work, const node *old, value *x, int64_t axis) {
    graft_attr attrs[] = {INT("axis", axis), INT("block", graft_attr_int(&old->bound, "block"))};
    return graft_make(work, "dequantize", x, input_of(old, 1), input_of(old, 2), attrs,
                      COUNT_OF(attrs), NULL);
}

/* Where an axis of the input lies in the output of a view or a transpose, or -1 if it is gone. */
static int64_t moved_axis(const node *mover, int64_t axis) {
    const graft_tensor *from = mover->bound.inputs[0];
    const graft_tensor *to = mover->bound.outputs[0];
    for (int i = 0; i < to->rank; i++)
        if (mover->is_view
                ? to->shape[i] == from->shape[axis] && to->strides[i] == from->strides[axis]
                : graft_attr_ints(&mover->bound, "perm")[i] == axis)
            return i;
    return -1;
}

value *graft_move_quantized_weights(rewriter *work) {
    node *at = work->at;
    const node *source = at->is_view || graft_is_op(&at->bound, "transpose")
                             ? dequantizer_of(input_of(at, 0))
                             : NULL;
    if (!source || graft_attr_int(&source->bound, "block") || !work->built->reference.plugin)
        return NULL;
    const value *scale = input_of(source, 1);
    bool per_axis = scale && graft_element_count(&scale->tensor) != 1;
    int64_t axis = per_axis ? moved_axis(at, graft_attr_int(&source->bound, "axis")) : 0;
    if (axis < 0)
        return NULL;
    const graft_tensor *output = &output_of(at)->tensor;
    value *moved = at->is_view ? graft_view(work, input_of(source, 0), output->rank, output->shape)
                               : graft_make(work, "transpose", input_of(source, 0), NULL, NULL,
                                            at->bound.attrs, 1, NULL);
    return dequantize_like(work, source, moved, axis);
}

void graft_unshare_quantized_weights(rewriter *work) {
    const node *at = work->at;
    for (size_t i = 0; !at->is_view && !has_trait(at, OP_ELEMENTWISE) && i < at->bound.input_count;
         i++) {
        value *shared = input_of(at, i);
        const node *source = dequantizer_of(shared);
        value *own = source && shared->readers > 1
                         ? dequantize_like(work, source, input_of(source, 0),
                                           graft_attr_int(&source->bound, "axis"))
                         : NULL;
        if (!own)
            continue;
        shared->readers--;
        own->readers = 1;
        ((graft_tensor **)at->bound.inputs)[i] = &own->tensor;
    }
}
