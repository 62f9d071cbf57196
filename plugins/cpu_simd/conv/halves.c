/* A few rows times f32 weights that 16 bits hold exactly, as those of a model trained in bf16 or
 * f16 are. Such a product waits for memory, so a pack of half the size takes half the time. */
#include "../ops/walk.h"
#include "few_rows.h"
#include "matvec.h"

enum { FEWEST_WEIGHTS = 1 << 15, MOST_PANEL_COLUMNS = 8 * LINE_FLOATS, PACKED_TERMS = 16 };

typedef struct halves {
    few_rows base;
    const uint16_t *panels; /* each is [term][column] */
    size_t piece_panels;
    bool bf16;
} halves;

static size_t panel_count(const conv_layer *layer) {
    return simd_divide_up(layer->columns, layer->isa->few_rows->half_columns);
}

static void run_piece(const few_rows *base, size_t piece) {
    const halves *kernel = (const halves *)base;
    const conv_layer *layer = &base->layer;
    const simd_few_rows_kernels *kernels = layer->isa->few_rows;
    const size_t width = kernels->half_columns, first = piece * kernel->piece_panels * width;
    const size_t end = simd_min(first + kernel->piece_panels * width, layer->columns);
    const float *in = (const float *)view_of(&layer->source.operand).data;
    float *out = layer->output.tensor->data;
    const simd_strip strip = {out + first, (ptrdiff_t)layer->columns, layer->axes[AXIS_X].out_size,
                              end - first};
    for (size_t column = first; column < end; column += width)
        for (size_t row = 0; row < strip.pixels; row++)
            kernels->multiply_halves(
                in + row * layer->depth, layer->depth, kernel->panels + column * layer->depth,
                out + row * layer->columns + column, end - column, kernel->bf16);
    simd_pointwise_apply(layer->isa, &layer->epilogue, &strip,
                         (ptrdiff_t[VIEW_AXES]){[AXIS_CHANNEL] = (ptrdiff_t)first});
}

static void pack_panel(void *argument, size_t panel, uint32_t worker) {
    const halves *kernel = argument;
    const conv_layer *layer = &kernel->base.layer;
    const conv_weights *weights = &layer->weights;
    const size_t width = layer->isa->few_rows->half_columns, column = panel * width;
    _Alignas(64) float held[PACKED_TERMS * MOST_PANEL_COLUMNS] = {0};
    const simd_block to = simd_dense_block(held, GRAFT_F32, width);
    simd_block from = {NULL, GRAFT_F32, weights_step(weights, weights->in_axis),
                       weights_step(weights, weights->out_axis)};
    (void)worker;
    for (size_t term = 0; term < layer->depth; term += PACKED_TERMS) {
        const size_t terms = simd_min(PACKED_TERMS, layer->depth - term);
        from.data = (char *)((const float *)weights->tensor->constant + term * from.row_stride +
                             column * from.column_stride);
        layer->isa->block->move(&to, &from, terms, simd_min(width, layer->columns - column));
        layer->isa->few_rows->narrow(
            held, (uint16_t *)kernel->panels + column * layer->depth + term * width, terms * width,
            kernel->bf16);
    }
}

typedef struct packing {
    const simd_isa *isa;
    graft_step *step;
} packing;

static void fill_panels(void *argument, void *memory) {
    const graft_step *step = ((const packing *)argument)->step;
    halves *kernel = step->kernel;
    kernel->panels = memory;
    simd_parallel(step->workers, panel_count(&kernel->base.layer), pack_panel, kernel);
}

/* A pack, so that the weights are tested only once. */
static void fill_kinds(void *argument, void *memory) {
    const packing *job = argument;
    const graft_tensor *weights = job->step->nodes[0]->inputs[1];
    *(unsigned *)memory =
        job->isa->few_rows->exact_halves(weights->constant, (size_t)graft_element_count(weights));
}

static graft_status pack(packing job, graft_fill_fn *fill, size_t bytes, graft_buffer *packed,
                         graft_reason *reason) {
    const graft_node *node = job.step->nodes[0];
    const struct {
        char method[8];
        uint64_t has_panels, transposed, rows;
    } key = {"halves", fill == fill_panels, (uint64_t)graft_attr_int(node, "transpose_b"),
             (uint64_t)node->inputs[1]->shape[0]};
    const graft_status status =
        job.step->pack(job.step, node->inputs[1], &key, sizeof key, bytes, fill, &job, packed);
    return status == GRAFT_OK ? status : conv_out_of_memory(reason);
}

static graft_status prepare(packing job, bool bf16, graft_reason *reason) {
    graft_status status = simd_begin_few_rows(job.isa, job.step, sizeof(halves), reason);
    if (status != GRAFT_OK)
        return status;
    halves *kernel = job.step->kernel;
    const conv_layer *layer = &kernel->base.layer;
    const size_t panel_weights = job.isa->few_rows->half_columns * layer->depth;
    graft_buffer packed = {0};
    kernel->bf16 = bf16;
    kernel->piece_panels = simd_divide_up(FEW_ROWS_PIECE_FLOATS, panel_weights);
    status = pack(job, fill_panels, panel_count(layer) * panel_weights * sizeof(uint16_t), &packed,
                  reason);
    kernel->panels = graft_buffer_data(&packed);
    simd_set_few_rows_pieces(job.step, simd_divide_up(panel_count(layer), kernel->piece_panels),
                             run_piece);
    job.step->kernel_name = bf16 ? "vector-matrix bf16" : "vector-matrix f16";
    return status;
}

bool simd_try_halves(const simd_isa *isa, graft_step *step, graft_status *status,
                     graft_reason *reason) {
    const graft_node *node = step->nodes[0];
    const graft_tensor *b = node->inputs[1];
    if (!simd_has_few_rows(node) || !b->constant || simd_is_lean(step) ||
        graft_element_count(b) < FEWEST_WEIGHTS ||
        b->shape[!graft_attr_int(node, "transpose_b")] < (int64_t)isa->few_rows->half_columns ||
        !isa->few_rows->exact_halves(b->constant, LINE_FLOATS))
        return false;
    const packing job = {isa, step};
    graft_buffer found = {0};
    if ((*status = pack(job, fill_kinds, sizeof(unsigned), &found, reason)) != GRAFT_OK)
        return true;
    const unsigned kinds = *(const unsigned *)graft_buffer_data(&found);
    if (kinds)
        *status = prepare(job, kinds & HALVES_BF16, reason);
    return kinds;
}
