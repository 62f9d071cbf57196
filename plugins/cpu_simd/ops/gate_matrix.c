#include "gate_matrix.h"

#include "../conv/balance.h"
#include "../conv/draft.h"
#include "../dequantize.h"
#include "walk.h"

enum { PIECE_PRODUCTS = 1 << 16 }; /* fewer are done sooner than another thread is told */

static size_t panel_bytes(const gate_matrix *matrix) {
    return matrix->depth * matrix->width * graft_dtype_size(matrix->dtype);
}

/* A small panel begins with its columns' scales and zero points. */
static size_t header_bytes(const gate_matrix *matrix) {
    return matrix->dtype == GRAFT_F32 ? 0 : 2 * matrix->width * sizeof(float);
}

static size_t panel_step(const gate_matrix *matrix) {
    return header_bytes(matrix) + panel_bytes(matrix);
}

static size_t all_panels(const gate_matrix *matrix) {
    return matrix->tensor->shape[0] * matrix->panels;
}

/* Packs the tensor's `count` rows from `row` on, as the panel's columns from `column` on. */
static void pack_columns(const simd_isa *isa, const gate_matrix *matrix, size_t row, size_t count,
                         char *panel, size_t column) {
    const graft_tensor *tensor = matrix->tensor;
    size_t depth = matrix->depth;
    char *to = panel + header_bytes(matrix) + column * graft_dtype_size(matrix->dtype);
    if (matrix->dtype != GRAFT_F32) {
        float *scales = (float *)panel + column;
        small_columns from = {row * depth, depth, count, 1, (ptrdiff_t)depth};
        simd_copy_small(isa, matrix->dequantize, &from, to, matrix->width);
        for (size_t i = 0; i < count; i++)
            simd_small_scale(isa, matrix->dequantize, row % tensor->shape[1] + i, scales + i,
                             scales + matrix->width + i);
        return;
    }
    char *values = tensor->constant ? (char *)tensor->constant : tensor->data;
    simd_block target = simd_dense_block(to, GRAFT_F32, matrix->width);
    simd_block source = {values + row * depth * graft_dtype_size(tensor->dtype), tensor->dtype, 1,
                         (ptrdiff_t)depth};
    isa->block->move(&target, &source, depth, count);
}

static void pack_panel(const simd_isa *isa, const gate_matrix *matrix, size_t panel, char *pack) {
    size_t direction = panel / matrix->panels, first = panel % matrix->panels * matrix->width;
    char *to = pack + panel * panel_step(matrix);
    memset(to, 0, panel_step(matrix));
    for (size_t column = 0; column < matrix->width; column += isa->lanes) {
        size_t gate = (first + column) / matrix->padded, unit = (first + column) % matrix->padded;
        size_t row = direction * matrix->tensor->shape[1] +
                     (matrix->first_gate + gate) * matrix->hidden + unit;
        if (gate < matrix->gates)
            pack_columns(isa, matrix, row, simd_min(isa->lanes, matrix->hidden - unit), to, column);
    }
}

typedef struct pack_stage {
    simd_stage head;
    gate_matrix matrix;
} pack_stage;

static void run_pack(const simd_stage *head, const simd_job *job) {
    const gate_matrix *matrix = &((const pack_stage *)head)->matrix;
    simd_range share = simd_share(all_panels(matrix), job->piece, job->pieces);
    for (size_t panel = share.first; panel < share.end; panel++)
        pack_panel(job->isa, matrix, panel, simd_view_data(&matrix->scratch, job));
}

typedef struct pack_job {
    const simd_isa *isa;
    const graft_workers *workers;
    const gate_matrix *matrix;
    float *scratch;
    char *panels; /* from those of the direction at hand on */
} pack_job;

static size_t record_bytes(const gate_matrix *matrix) {
    return balance_record_floats(matrix->depth, matrix->panels * matrix->width) * sizeof(float);
}

static size_t record_offset(const gate_matrix *matrix, size_t direction) {
    return all_panels(matrix) * panel_step(matrix) +
           (matrix->paired ? direction * record_bytes(matrix) : 0);
}

static balanced_panel panel_at(const void *owner, size_t panel) {
    const pack_job *job = owner;
    const gate_matrix *matrix = job->matrix;
    return (balanced_panel){(float *)(job->panels + panel * panel_step(matrix)),
                            panel * matrix->width, matrix->width};
}

static void balance_direction(void *argument, size_t direction, uint32_t worker) {
    pack_job job = *(const pack_job *)argument;
    const gate_matrix *matrix = job.matrix;
    const size_t columns = matrix->panels * matrix->width;
    const panel_matrix packed = {job.isa, matrix->depth,  matrix->gates * matrix->hidden,
                                 columns, matrix->panels, panel_at,
                                 &job};
    float *record = memset(job.panels + record_offset(matrix, direction), 0, record_bytes(matrix));
    (void)worker;
    job.panels += direction * matrix->panels * panel_step(matrix);
    simd_balance(&packed, record,
                 job.scratch + direction * balance_scratch_floats(matrix->depth, columns));
}

static void fill(void *argument, void *memory) {
    pack_job *job = argument;
    job->panels = memory;
    for (size_t panel = 0; panel < all_panels(job->matrix); panel++)
        pack_panel(job->isa, job->matrix, panel, memory);
    if (job->matrix->paired)
        simd_parallel(job->workers, job->matrix->tensor->shape[0], balance_direction, job);
}

static void pack_constant(simd_plan *plan, gate_matrix *matrix) {
    const graft_node *dequantize = matrix->dequantize;
    const struct {
        uint64_t first_gate, gates, hidden, depth, panels, paired;
        dequantize_key dequantize;
    } key = {matrix->first_gate,
             matrix->gates,
             matrix->hidden,
             matrix->depth,
             all_panels(matrix),
             matrix->paired,
             simd_dequantize_key(dequantize)};
    const size_t directions = matrix->tensor->shape[0];
    /* Padding enlarges the weights, which in a 32-bit program may wrap their size. */
    double floats =
        (double)all_panels(matrix) * (double)matrix->width * (double)(matrix->depth + 2);
    size_t bytes = floats * sizeof(float) < (double)PTRDIFF_MAX ? record_offset(matrix, directions)
                                                                : PTRDIFF_MAX;
    gate_matrix source = *matrix;
    conv_draft draft;
    simd_begin_draft(&draft, plan->step);
    if (dequantize && matrix->dtype == GRAFT_F32)
        source.tensor = simd_dequantize_whole(plan->isa, dequantize, &draft.step);
    pack_job job = {plan->isa, plan->step->workers, &source, NULL, NULL};
    if (matrix->paired)
        job.scratch = draft.step.allocate(
            &draft.step, directions * sizeof(float) *
                             balance_scratch_floats(matrix->depth, matrix->panels * matrix->width));
    graft_buffer buffer = {0};
    graft_status status =
        !source.tensor || (matrix->paired && !job.scratch)
            ? GRAFT_OUT_OF_MEMORY
            : plan->step->pack(plan->step, dequantize ? dequantize->inputs[0] : matrix->tensor,
                               &key, sizeof key, bytes, fill, &job, &buffer);
    simd_end_draft(&draft);
    if (status != GRAFT_OK)
        plan->status = graft_fail(plan->reason, status, NULL,
                                  "no memory for %zu bytes of packed weights", bytes);
    matrix->packed = graft_buffer_data(&buffer);
}

static size_t span_count(const gate_matrix *matrix) {
    return simd_divide_up(matrix->depth, PRODUCT_MAX_DEPTH);
}

static bool pays_to_pair(const simd_plan *plan, const gate_matrix *matrix) {
    return plan->isa->pairs && matrix->tensor->constant && !matrix->dequantize &&
           !simd_is_lean(plan->step) && matrix->padded == matrix->hidden &&
           pairing_pays(matrix->rows, matrix->depth, matrix->gates * matrix->hidden);
}

void simd_add_gate_matrix(simd_plan *plan, gate_matrix *matrix) {
    const graft_tensor *tensor = matrix->tensor;
    matrix->depth = tensor->shape[2];
    matrix->paired = pays_to_pair(plan, matrix);
    matrix->width =
        (matrix->paired ? PAIRED_VECTORS : plan->isa->product->panel_vectors) * plan->isa->lanes;
    matrix->panels = simd_divide_up(matrix->gates * matrix->padded, matrix->width);
    matrix->dtype = matrix->dequantize ? simd_small_dtype(matrix->dequantize, 1) : GRAFT_F32;
    if (!(matrix->spans = simd_plan_allocate(plan, span_count(matrix) * sizeof *matrix->spans)))
        return;
    for (size_t i = 0; i < span_count(matrix); i++)
        matrix->spans[i] = (product_span){i * PRODUCT_MAX_DEPTH,
                                          simd_min((i + 1) * PRODUCT_MAX_DEPTH, matrix->depth), 0};
    if (matrix->dequantize || (tensor->constant && !simd_is_lean(plan->step))) {
        pack_constant(plan, matrix);
        return;
    }
    size_t floats = all_panels(matrix) * matrix->depth * matrix->width;
    matrix->scratch = simd_scratch(plan, GRAFT_F32, floats);
    pack_stage stage = {{run_pack, .work = floats, .items = all_panels(matrix)}, *matrix};
    simd_add_stage(plan, &stage, sizeof stage);
}

size_t simd_gate_matrix_scratch(const gate_matrix *matrix, size_t rows) {
    if (matrix->paired)
        return rows * held_row_floats(matrix->depth) * sizeof(float);
    size_t terms = matrix->dtype == GRAFT_F32 ? 0 : simd_min(matrix->depth, PRODUCT_MAX_DEPTH);
    return terms * matrix->width * sizeof(float);
}

const char *simd_gate_panels(const gate_matrix *matrix, size_t direction, const simd_job *job) {
    const char *pack = matrix->packed ? matrix->packed : simd_view_data(&matrix->scratch, job);
    return pack + direction * matrix->panels * panel_step(matrix);
}

typedef struct product_loop {
    const gate_matrix *matrix;
    size_t direction;
    const gate_rows *rows;
    const simd_job *job;
    size_t pieces;
    product_pairing pairing;
} product_loop;

static simd_product product_of(const gate_matrix *matrix, const gate_rows *rows) {
    return (simd_product){.in = rows->in,
                          .in_rows = rows->in_rows,
                          .out_rows = rows->out_rows,
                          .rows = rows->count,
                          .columns = matrix->width,
                          .spans = matrix->spans,
                          .span_count = span_count(matrix),
                          .most_terms = PRODUCT_MAX_DEPTH};
}

static void multiply_panels(const product_loop *loop, simd_range panels, float *scratch) {
    const gate_matrix *matrix = loop->matrix;
    const gate_rows *rows = loop->rows;
    const simd_product_kernels *kernels = loop->job->isa->product;
    const char *panel =
        simd_gate_panels(matrix, loop->direction, loop->job) + panels.first * panel_step(matrix);
    float *out = rows->out + panels.first * matrix->width;
    if (rows->count == 1 && matrix->dtype == GRAFT_F32 && span_count(matrix) == 1 &&
        !matrix->paired) {
        kernels->multiply_row(rows->in + rows->in_rows[0], matrix->depth, (const float *)panel,
                              panels.end - panels.first, out + rows->out_rows[0]);
        return;
    }
    simd_product product = product_of(matrix, rows);
    for (size_t i = panels.first; i < panels.end; i++) {
        const float *floats = (const float *)panel;
        product.out = out;
        product.weights = floats;
        if (matrix->dtype != GRAFT_F32)
            product.small = (small_panel){panel + header_bytes(matrix), matrix->dtype, floats,
                                          floats + matrix->width, scratch};
        if (loop->pairing.scales)
            product.pairing =
                (product_pairing){loop->pairing.scales + i * matrix->width,
                                  loop->pairing.pairs + i * matrix->width, loop->pairing.any_plain};
        kernels->multiply[PRODUCT_PANEL](&product);
        panel += panel_step(matrix);
        out += matrix->width;
    }
}

static void multiply_piece(void *argument, size_t piece, uint32_t worker) {
    const product_loop *loop = argument;
    multiply_panels(loop, simd_share(loop->matrix->panels, piece, loop->pieces),
                    (float *)((char *)loop->job->local + worker * loop->job->local_bytes));
}

void simd_multiply_gates(const gate_matrix *matrix, size_t direction, const gate_rows *rows,
                         const simd_job *job) {
    const size_t products = rows->count * matrix->depth * matrix->panels * matrix->width;
    const size_t workers = job->workers ? job->workers->count : 1;
    product_loop loop = {matrix, direction, rows, job,
                         .pieces = simd_max(simd_min(products / PIECE_PRODUCTS, workers), 1)};
    balanced_matrix balanced;
    ptrdiff_t held_rows[MOST_GATE_ROWS];
    const gate_rows held = {job->local, rows->out, held_rows, rows->out_rows, rows->count};
    if (matrix->paired &&
        simd_read_balance((const float *)(matrix->packed + record_offset(matrix, direction)),
                          matrix->depth, matrix->panels * matrix->width, &balanced)) {
        const simd_product product = product_of(matrix, rows);
        loop.pairing = (product_pairing){balanced.scales, balanced.pairs,
                                         job->isa->pairs->hold(&balanced, &product, job->local)};
        for (size_t i = 0; i < rows->count; i++)
            held_rows[i] = (ptrdiff_t)(i * held_row_floats(matrix->depth));
        loop.rows = &held;
    }
    if (loop.pieces == 1)
        multiply_piece(&loop, 0, 0);
    else
        simd_parallel(job->workers, loop.pieces, multiply_piece, &loop);
}
