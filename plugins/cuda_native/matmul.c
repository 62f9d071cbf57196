/* A matmul is a GEMM over a window of one tap, with a group for each matrix of the batch. */
#include "gemm.h"

enum { FEW_ROWS = 16 };

/* An operand, as lines along the axis that is summed. */
typedef struct operand {
    graft_tensor batch; /* its leading axes */
    int64_t lines, terms;
    uint32_t y_axes; /* the output's axis that counts the lines, if it has one */
    native_place place;
} operand;

static operand operand_of(native_plan *plan, graft_tensor *tensor, bool terms_first) {
    operand result = {.batch = *tensor, .lines = 1, .place = place_of(tensor)};
    int rank = tensor->rank;
    result.batch.rank = rank >= 2 ? rank - 2 : 0;
    result.terms = tensor->shape[rank - 1];
    if (rank >= 2)
        result.lines = tensor->shape[rank - 2];
    if (rank >= 2 && terms_first) {
        result.terms = tensor->shape[rank - 2];
        result.lines = tensor->shape[rank - 1];
        result.place = plan_transposed(plan, tensor, result.terms, result.lines);
    }
    return result;
}

void plan_matmul(native_plan *plan) {
    const graft_node *node = plan->node;
    operand a = operand_of(plan, node->inputs[0], graft_attr_int(node, "transpose_a"));
    operand b = operand_of(plan, node->inputs[1], !graft_attr_int(node, "transpose_b"));
    graft_tensor batch = *node->outputs[0];
    if (node->inputs[1]->rank >= 2)
        b.y_axes = GRAFT_BIT(--batch.rank);
    if (node->inputs[0]->rank >= 2)
        a.y_axes = GRAFT_BIT(--batch.rank);
    native_links bias = {0};
    if (graft_node_input(node, 2))
        links_add(&bias, LINK_add, node->inputs[2]);
    /* With one matrix in b, all those of a are one tall one. */
    if (graft_element_count(&b.batch) == 1) {
        a.lines *= graft_element_count(&batch);
        a.y_axes |= axes_between(0, batch.rank);
        batch.rank = a.batch.rank = b.batch.rank = 0;
    }
    /* Tiles are taller than they are wide, so the operand with few lines gives the columns. */
    matrix_view view;
    bool swap = a.lines <= FEW_ROWS && b.lines > a.lines &&
                view_matrix(node->outputs[0], &bias.at[0].operand, a.y_axes, &view);
    const operand *x = swap ? &b : &a, *w = swap ? &a : &b;
    native_gemm gemm = {.window = window_over_rows(x->lines, x->terms, batch.dtype),
                        .batch = 1,
                        .groups = graft_element_count(&batch),
                        .inputs = x->terms,
                        .columns = w->lines,
                        .w_strides = {.out = (uint32_t)w->terms, .in = 1},
                        .groups_are_rows = true,
                        .x = x->place,
                        .w = w->place};
    if (!map_axes(&batch, &x->batch, UINT32_MAX, &gemm.x_groups) ||
        !map_axes(&batch, &w->batch, UINT32_MAX, &gemm.w_groups))
        PLAN_REFUSE(plan, "rank", "%d leading axes broadcast in more than the kernels' %d runs",
                    batch.rank, MAP_RANK);
    native_chain chain;
    plan_chain(plan, &bias, w->y_axes, false, &chain);
    plan_gemm(plan, &gemm, &chain);
}
