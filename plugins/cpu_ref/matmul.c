#include "products.h"

enum { A, B, BIAS };

typedef struct matmul {
    const graft_node *node;
    const float *a, *b;
    int64_t columns, depth;
    int64_t a_depth_step, b_depth_step, b_column_step, bias_column_step;
    ref_walk rows; /* over every row of the output; its offsets follow A, B and BIAS */
} matmul;

static void sum_floats(const matmul *m, const float *a, const float *b, int64_t count,
                       double *sums) {
    /* Both orders add the same products in the same sequence; each reads `b` as it lies. */
    if (m->b_column_step == 1) {
        for (int64_t k = 0; k < m->depth; k++)
            ref_accumulate(sums, 1, b + k * m->b_depth_step, 1, count, a[k * m->a_depth_step]);
        return;
    }
    for (int64_t column = 0; column < count; column++) {
        double sum = 0;
        for (int64_t k = 0; k < m->depth; k++)
            sum += (double)a[k * m->a_depth_step] * b[column * m->b_column_step + k];
        sums[column] = sum;
    }
}

static uint64_t sum_integers(const matmul *m, int64_t a, int64_t b) {
    uint64_t sum = 0;
    for (int64_t k = 0; k < m->depth; k++)
        sum += (uint64_t)ref_load_int(m->node->inputs[A], a + k * m->a_depth_step) *
               (uint64_t)ref_load_int(m->node->inputs[B], b + k * m->b_depth_step);
    return sum;
}

static void matmul_piece(void *argument, size_t piece, uint32_t worker) {
    (void)worker;
    const matmul *m = argument;
    const graft_tensor *y = m->node->outputs[0];
    const graft_tensor *bias = graft_node_input(m->node, BIAS);
    int64_t row = (int64_t)piece % m->rows.count;
    ref_range columns = ref_block((int64_t)piece / m->rows.count, m->columns);
    int64_t count = columns.end - columns.begin;
    int64_t a = ref_walk_offset_at(&m->rows, A, row);
    int64_t b = ref_walk_offset_at(&m->rows, B, row) + columns.begin * m->b_column_step;
    int64_t first_bias = ref_walk_offset_at(&m->rows, BIAS, row);

    double sums[REF_BLOCK] = {0};
    if (ref_is_float(y) && m->depth > 0)
        sum_floats(m, m->a + a, m->b + b, count, sums);
    for (int64_t i = 0; i < count; i++) {
        int64_t out = row * m->columns + columns.begin + i;
        int64_t at = first_bias + (columns.begin + i) * m->bias_column_step;
        if (ref_is_float(y)) {
            ref_store(y, out, sums[i] + ref_load_or(bias, at, 0));
        } else {
            uint64_t sum = sum_integers(m, a, b + i * m->b_column_step);
            ref_store_int(y, out, (int64_t)(sum + (uint64_t)(bias ? ref_load_int(bias, at) : 0)));
        }
    }
}

/* Walks the output's axes but for its columns, of which it has none if `b` is a vector. */
static void plan_rows(matmul *m, int64_t a_row_step) {
    const graft_tensor *a = m->node->inputs[A];
    const graft_tensor *b = m->node->inputs[B];
    const graft_tensor *bias = graft_node_input(m->node, BIAS);
    const graft_tensor *y = m->node->outputs[0];
    int row_axes = y->rank - (b->rank > 1);
    int leading = row_axes - (a->rank > 1);

    ref_walk all = ref_walk_over(y->shape, y->rank);
    if (bias)
        ref_walk_follow(&all, BIAS, bias->shape, bias->rank);
    m->bias_column_step = b->rank > 1 ? all.strides[BIAS][row_axes] : 0;

    ref_walk matrices = ref_walk_over(y->shape, leading);
    ref_walk_follow(&matrices, A, a->shape, a->rank - 2);
    ref_walk_follow(&matrices, B, b->shape, b->rank - 2);

    m->rows = ref_walk_over(y->shape, row_axes);
    memcpy(m->rows.strides[BIAS], all.strides[BIAS], sizeof all.strides[BIAS]);
    for (int axis = 0; axis < leading; axis++) {
        int64_t rows = a->rank > 1 ? y->shape[leading] : 1;
        m->rows.strides[A][axis] = matrices.strides[A][axis] * rows * m->depth;
        m->rows.strides[B][axis] = matrices.strides[B][axis] * m->depth * m->columns;
    }
    if (a->rank > 1)
        m->rows.strides[A][leading] = a_row_step;
}

graft_status graft_ref_matmul(const graft_node *node, const graft_call *call,
                              graft_reason *reason) {
    (void)reason;
    const graft_tensor *a = node->inputs[A];
    const graft_tensor *y = node->outputs[0];
    bool transpose_a = graft_attr_int(node, "transpose_a");
    bool transpose_b = graft_attr_int(node, "transpose_b");
    matmul m = {.node = node,
                .a = ref_factor(node, A, call),
                .b = ref_factor(node, B, call),
                .columns = node->inputs[B]->rank > 1 ? y->shape[y->rank - 1] : 1,
                .depth = a->shape[a->rank - 1 - transpose_a]};
    m.a_depth_step = transpose_a ? a->shape[a->rank - 1] : 1;
    m.b_depth_step = transpose_b ? 1 : m.columns;
    m.b_column_step = transpose_b ? m.depth : 1;
    plan_rows(&m, transpose_a ? 1 : m.depth);
    ref_for_each(call, m.rows.count * ref_block_count(m.columns),
                 (double)graft_element_count(y) * (double)m.depth, matmul_piece, &m);
    return GRAFT_OK;
}
