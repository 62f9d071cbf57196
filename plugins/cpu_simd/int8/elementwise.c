#include "elementwise.h"

#include "share.h"

/* Shorter rows would leave most lanes empty. */
enum { LEAST_COLUMNS = 16, TILE = 2048, PASS_WORK = 8 };

typedef struct chain_kernel {
    int8_shared shared; /* an item is a tile */
    simd_isas isas;
    const graft_tensor *x;
    int8_chain chain;
    size_t rows, columns, tile_rows, tile_columns;
} chain_kernel;

typedef struct chain_run {
    const chain_kernel *kernel;
    float *tiles;
} chain_run;

bool int8_match_chain(const graft_step *step, int8_chain *chain) {
    const graft_node *node = step->nodes[0];
    if (!int8_converts(node, "quantize") && !int8_converts(node, "dequantize"))
        return false;
    graft_tensor *x = node->inputs[0];
    *chain = (int8_chain){.axis = x->layout == GRAFT_LAYOUT_PLAIN ? x->rank - 1 : 1, .result = x};
    if (!x->rank || !graft_element_count(x) || x->shape[chain->axis] < LEAST_COLUMNS ||
        !int8_take_node(chain, node, NULL))
        return false;
    int8_extend_chain(chain, step);
    return int8_is_byte(chain->result->dtype);
}

static void run_tiles(const void *argument, size_t first, size_t end, uint32_t worker) {
    const chain_run *run = argument;
    const chain_kernel *kernel = run->kernel;
    const size_t across = simd_divide_up(kernel->columns, kernel->tile_columns);
    for (size_t item = first; item < end; item++) {
        const size_t row = item / across * kernel->tile_rows;
        const size_t column = item % across * kernel->tile_columns;
        const int8_region region = {row, simd_min(kernel->tile_rows, kernel->rows - row), 1, column,
                                    simd_min(kernel->tile_columns, kernel->columns - column)};
        const int8_rows tile = {run->tiles + (size_t)worker * TILE, GRAFT_F32, region.columns, 1};
        int8_run_chain(&kernel->isas, &kernel->chain,
                       int8_rows_of(&kernel->chain, kernel->x, &region), &tile, &region);
    }
}

static graft_status run_chain(const simd_kernel *head, const graft_call *call,
                              graft_reason *reason) {
    (void)reason;
    const chain_kernel *kernel = (const chain_kernel *)head;
    int8_run_shares(&kernel->shared, call, run_tiles,
                    &(chain_run){kernel, graft_buffer_data(&call->workspace)});
    return GRAFT_OK;
}

graft_status int8_prepare_chain(const simd_isas *isas, const int8_chain *chain, graft_step *step,
                                graft_reason *reason) {
    chain_kernel *kernel = simd_new_kernel(step, sizeof *kernel, (simd_kernel){run_chain}, reason);
    if (!kernel)
        return GRAFT_OUT_OF_MEMORY;
    graft_tensor *x = step->nodes[0]->inputs[0];
    const size_t count = graft_element_count(x), vectors = count / isas->bytes->lanes;
    kernel->isas = *isas;
    kernel->x = x;
    kernel->chain = *chain;
    kernel->columns = x->shape[chain->axis];
    kernel->rows = count / kernel->columns;
    kernel->tile_columns = simd_min(kernel->columns, TILE);
    kernel->tile_rows = TILE / kernel->tile_columns;
    int8_share(&kernel->shared, step,
               simd_divide_up(kernel->rows, kernel->tile_rows) *
                   simd_divide_up(kernel->columns, kernel->tile_columns),
               (double)vectors * PASS_WORK * (double)chain->count);
    int8_set_layouts(chain);
    x->flags |= x->layout == GRAFT_LAYOUT_PLAIN ? 0 : GRAFT_TENSOR_STRIDED;
    step->workspace_bytes = (size_t)step->workers->count * TILE * sizeof(float);
    step->claimed = chain->end;
    step->kernel_name = "int8 elementwise";
    return GRAFT_OK;
}
