/* A batch of matrices so small that packing one would cost more than multiplying by it. */
#include "../ops/walk.h"
#include "few_rows.h"
#include "matvec.h"

enum {
    MOST_FLOATS = 1 << 12, /* of `b`, in whole vectors: it stays in the nearest cache */
    MOST_TRANSPOSED = 1 << 10,
    MOST_ROWS = 64,
    MOST_NARROW_PRODUCTS = 256, /* beyond this, few columns are better with terms in the lanes */
    PIECE_PRODUCTS = 1 << 19
};

typedef struct tiny {
    few_rows base;
    int inner; /* the last axis of the batch that is longer than 1 */
    size_t matrices, piece_matrices;
} tiny;

bool simd_suits_tiny(const simd_isa *isa, const graft_node *node) {
    const graft_tensor *b = node->inputs[1], *y = node->outputs[0];
    if (y->dtype != GRAFT_F32 || node->inputs[0]->rank < 2 || b->rank < 3)
        return false;
    const bool transposed = graft_attr_int(node, "transpose_b");
    const int64_t rows = y->shape[y->rank - 2], columns = y->shape[y->rank - 1];
    const int64_t depth = b->shape[b->rank - 2 + transposed], lanes = (int64_t)isa->lanes;
    return graft_element_count(b) > depth * columns && rows <= MOST_ROWS &&
           depth * ((columns + lanes - 1) / lanes * lanes) <= MOST_FLOATS &&
           (!transposed || depth * columns <= MOST_TRANSPOSED) &&
           (2 * columns >= lanes || rows * depth <= MOST_NARROW_PRODUCTS);
}

/* Not inlined, so that its copy and the epilogue's are not on the stack together. */
static __attribute__((noinline)) void multiply_transposed(const simd_isa *isa,
                                                          tiny_product product) {
    _Alignas(64) float copy[MOST_TRANSPOSED];
    const simd_block to = simd_dense_block(copy, GRAFT_F32, product.columns);
    const simd_block from = {(char *)product.b, GRAFT_F32, 1, (ptrdiff_t)product.depth};
    isa->block->move(&to, &from, product.depth, product.columns);
    product.b = copy;
    isa->few_rows->multiply_tiny(&product);
}

static void run_piece(const few_rows *base, size_t piece) {
    const tiny *kernel = (const tiny *)base;
    const conv_layer *layer = &base->layer;
    const conv_view a = view_of(&layer->source.operand), b = simd_matrices_of(layer);
    const bool transposed = layer->weights.in_axis > layer->weights.out_axis;
    const size_t first = piece * kernel->piece_matrices;
    const size_t end = simd_min(first + kernel->piece_matrices, kernel->matrices);
    tiny_product product = {.rows = layer->axes[AXIS_X].out_size,
                            .depth = layer->depth,
                            .columns = layer->columns,
                            .row_step = (size_t)a.steps[AXIS_X],
                            .term_step = (size_t)a.steps[AXIS_CHANNEL],
                            .a_step = (size_t)a.steps[kernel->inner],
                            .b_step = (size_t)b.steps[kernel->inner]};
    for (size_t matrix = first; matrix < end; matrix += product.count) {
        ptrdiff_t at[VIEW_AXES];
        simd_find_row(layer, matrix * product.rows, at);
        const size_t in_line = layer->axes[kernel->inner].out_size - (size_t)at[kernel->inner];
        product.count = transposed || layer->epilogue.count ? 1 : simd_min(in_line, end - matrix);
        product.a = view_row(&a, at).data;
        product.b = view_row(&b, at).data;
        product.out = (float *)layer->output.tensor->data + matrix * product.rows * product.columns;
        if (transposed)
            multiply_transposed(layer->isa, product);
        else
            layer->isa->few_rows->multiply_tiny(&product);
        const simd_strip strip = {product.out, (ptrdiff_t)product.columns, product.rows,
                                  product.columns};
        simd_pointwise_apply(layer->isa, &layer->epilogue, &strip, at);
    }
}

graft_status simd_prepare_tiny(const simd_isa *isa, graft_step *step, graft_reason *reason) {
    enum { FEWEST_FUSED = 256, PRODUCTS_PER_MATRIX = 512 };
    const graft_tensor *y = step->nodes[0]->outputs[0];
    /* An epilogue takes a matrix at a time, where a step of its own takes whole vectors. */
    const size_t offered = step->node_count;
    if (y->shape[y->rank - 2] * y->shape[y->rank - 1] < FEWEST_FUSED)
        step->node_count = 1;
    const graft_status status = simd_begin_few_rows(isa, step, sizeof(tiny), reason);
    step->node_count = offered;
    if (status != GRAFT_OK)
        return status;
    tiny *kernel = step->kernel;
    const conv_layer *layer = &kernel->base.layer;
    kernel->matrices = 1;
    for (int axis = 0; axis < AXIS_X; axis++) {
        kernel->matrices *= layer->axes[axis].out_size;
        kernel->inner = layer->axes[axis].out_size > 1 ? axis : kernel->inner;
    }
    kernel->piece_matrices =
        simd_divide_up(PIECE_PRODUCTS, layer->axes[AXIS_X].out_size * layer->depth *
                                               simd_round_up(layer->columns, isa->lanes) +
                                           PRODUCTS_PER_MATRIX);
    graft_set_layout(layer->weights.tensor, GRAFT_LAYOUT_PLAIN);
    simd_set_few_rows_pieces(step, simd_divide_up(kernel->matrices, kernel->piece_matrices),
                             run_piece);
    step->kernel_name = "tiny matrices";
    return GRAFT_OK;
}
