/* Dropping and merging nodes that only move data. */
#include "program/rewrite/rules.h"

value *graft_drop_identity(rewriter *work) {
    const graft_node *at = &work->at->bound;
    value *input = input_of(work->at, 0);
    if (at->input_count != 1 || input->tensor.dtype != at->outputs[0]->dtype ||
        !graft_same_shape(&input->tensor, at->outputs[0]))
        return NULL;
    return work->at->op->copies && work->at->op->copies(at) ? input : NULL;
}

/* Two transposes are one, and one that moves only axes of size 1 is a view. */
value *graft_simplify_transpose(rewriter *work) {
    const graft_tensor *output = &output_of(work->at)->tensor;
    if (!graft_is_op(&work->at->bound, "transpose"))
        return NULL;
    const node *earlier = graft_made_by(input_of(work->at, 0), "transpose");
    int64_t perm[GRAFT_MAX_RANK];
    int64_t latest = -1;
    bool moves = false;
    for (int axis = 0; axis < output->rank; axis++) {
        perm[axis] = graft_attr_ints(&work->at->bound, "perm")[axis];
        perm[axis] = earlier ? graft_attr_ints(&earlier->bound, "perm")[perm[axis]] : perm[axis];
        moves |= output->shape[axis] != 1 && perm[axis] < latest;
        latest = output->shape[axis] != 1 ? perm[axis] : latest;
    }
    value *source = input_of(earlier ? earlier : work->at, 0);
    if (!moves)
        return graft_view(work, source, output->rank, output->shape);
    return earlier ? graft_make(work, "transpose", source, NULL, NULL,
                                &INTS("perm", output->rank, perm), 1, work->at)
                   : NULL;
}

/* What it views may have become a view itself. */
value *graft_restack_view(rewriter *work) {
    const graft_tensor *output = &output_of(work->at)->tensor;
    value *base = input_of(work->at, 0);
    bool stale = viewed(base) != base || base->constant;
    graft_attr attrs[] = {INTS("shape", output->rank, output->shape), INT("allow_zero", 1)};
    return stale ? graft_make(work, "reshape", base, NULL, NULL, attrs, COUNT_OF(attrs), work->at)
                 : NULL;
}
