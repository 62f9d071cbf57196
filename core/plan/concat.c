#include "plan/concat.h"

enum { HINTED_ALIGNMENT = 16 }; /* what GRAFT_HINT_ALIGNED promises */

/* Whether every input can lie inside the output; with `commit`, makes it so. */
static bool nest_inputs(const graft_node *concat, bool commit) {
    const operand *joined = (const operand *)concat->outputs[0];
    storage *whole = joined->storage;
    const int64_t *strides = whole->strides ? whole->strides : joined->tensor.strides;
    int64_t axis = graft_attr_int(concat, "axis");
    const device *on = whole->location->device;
    size_t offset = 0;
    for (size_t i = 0; i < concat->input_count; i++) {
        const operand *input = (const operand *)concat->inputs[i];
        storage *part = input->storage;
        if (!part || part->is_constant || part->port != NONE || part->parent || part->is_nesting ||
            input->tensor.dtype != joined->tensor.dtype ||
            (on && offset % (pads_tensors(on) ? DEVICE_ALIGNMENT : HINTED_ALIGNMENT)))
            return false;
        bool dense = graft_same_order(&input->tensor, strides);
        if (!dense && (axis != 1 || input->tensor.layout != joined->tensor.layout ||
                       part->dense_users > input->needs_dense))
            return false;
        part->is_nesting = !commit; /* an input that is given twice cannot lie in two places */
        if (commit) {
            part->parent = root_of(whole);
            part->offset = offset + offset_in_root(whole);
            part->strides = dense ? NULL : strides;
        }
        offset += (size_t)(input->tensor.shape[axis] * strides[axis]) *
                  graft_dtype_size(input->tensor.dtype);
    }
    return true;
}

static bool try_to_drop(const step *candidate_step) {
    const graft_node *concat = candidate_step->call.nodes[0];
    const storage *root = root_of(((operand *)concat->outputs[0])->storage);
    /* A caller's buffer on a device may lack the alignment that the producers were promised. */
    bool possible = !(root->location->device && root->port != NONE) && nest_inputs(concat, false);
    for (const operand *each = candidate_step->operands; each; each = each->next)
        if (each->storage)
            each->storage->is_nesting = false;
    return possible && nest_inputs(concat, true);
}

/* Last to first, so that a concatenation inside another already knows its strides. */
void graft_drop_concatenations(plan *planned) {
    list *steps = &planned->steps;
    for (size_t i = steps->count; i-- > 0;) {
        step *each = steps->items[i];
        each->dropped = each->by && each->call.node_count == 1 &&
                        has_trait(each->nodes[0]->node, OP_CONCATENATES) && try_to_drop(each);
    }
    size_t kept = 0;
    for (size_t i = 0; i < steps->count; i++)
        if (!((step *)steps->items[i])->dropped)
            steps->items[kept++] = steps->items[i];
    steps->count = kept;
}
