/* Leaving `dequantize` directly before the node that reads its values, and `quantize` directly
 * after the node that computes them, where a backend can claim them together and work on bytes. */
#include "program/emit.h"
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

value *graft_quantize_before_concat(rewriter *work) {
    node *at = work->at;
    node *concat = has_trait(at, OP_QUANTIZES) ? graft_made_by(input_of(at, 0), "concat") : NULL;
    if (!concat || output_of(concat)->readers != 1 || graft_element_count(at->bound.inputs[1]) != 1)
        return NULL;
    size_t count = concat->bound.input_count;
    value **parts = NEW(work->built->memory, value *, count);
    work->built->failed |= !parts;
    graft_attr type = WORD("to", graft_dtype_name(output_of(at)->tensor.dtype));
    for (size_t i = 0; parts && i < count; i++)
        parts[i] = graft_make(work, "quantize", input_of(concat, i), input_of(at, 1),
                              input_of(at, 2), &type, 1, NULL);
    if (work->built->failed)
        return NULL;
    value *joined = graft_emit(
        work->built, &(emission){.name = concat->bound.name,
                                 .output_name = output_of(at)->name,
                                 .op = concat->op,
                                 .inputs = parts,
                                 .input_count = count,
                                 .attrs = &INT("axis", graft_attr_int(&concat->bound, "axis")),
                                 .attr_count = 1,
                                 .origin = concat->origin});
    if (joined)
        work->successor = concat->merged_into = joined->producer;
    return joined;
}

void graft_unshare_quantized_inputs(rewriter *work) {
    const node *at = work->at;
    bool reads_bytes = at->op->range == OP_LAYER || has_trait(at, OP_WINDOW);
    for (size_t i = 0; !at->is_view && !has_trait(at, OP_ELEMENTWISE) && i < at->bound.input_count;
         i++) {
        value *shared = input_of(at, i);
        const node *source =
            reads_bytes ? graft_made_by(shared, "dequantize") : dequantizer_of(shared);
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
