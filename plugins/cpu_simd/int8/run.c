/* Runs a layer. A worker stages a block of inputs with its padding, and then takes one panel of
 * weights after another through the block, a tile of rows at a time. */
#include "layer.h"

/* In elements. */
typedef struct input_strides {
    size_t sample, line, pixel, channel;
} input_strides;

typedef struct layer_run {
    const int8_layer *layer;
    uint8_t *workspace;
    const int8_columns *columns;
    const uint8_t *packed;
    input_strides strides;
} layer_run;

typedef struct block {
    size_t sample, matrix;
    size_t first[INT8_AXES], outputs[INT8_AXES];
    const uint8_t *inputs;
} block;

static block find_block(const int8_layer *layer, size_t index) {
    block found = {0};
    const size_t matrices = layer->kind == INT8_BY_SAMPLE ? 1 : layer->matrices;
    found.matrix = index % matrices;
    index /= matrices;
    for (int i = INT8_AXES; i-- > 0;) {
        const int8_axis *axis = &layer->axes[i];
        const size_t count = simd_divide_up(axis->outputs, axis->block);
        found.first[i] = index % count * axis->block;
        found.outputs[i] = simd_min(axis->block, axis->outputs - found.first[i]);
        index /= count;
    }
    found.sample = index;
    found.matrix = layer->kind == INT8_BY_SAMPLE ? index : found.matrix;
    return found;
}

static input_strides strides_of(const int8_layer *layer) {
    const graft_tensor *x = layer->x;
    const int last = x->rank - 1;
    if (layer->is_conv)
        return (input_strides){x->strides[0], x->strides[2] * layer->axes[INT8_Y].skip,
                               x->strides[last] * layer->axes[INT8_X].skip, x->strides[1]};
    const bool turned = graft_attr_int(layer->node, "transpose_a");
    return (input_strides){x->shape[last] * x->shape[last - 1], 0, x->strides[last - !turned],
                           x->strides[last - turned]};
}

static void fill_terms(uint8_t *to, size_t count, size_t term_bytes, int32_t value) {
    if (term_bytes == 1 && count)
        memset(to, value, count);
    for (size_t i = 0; term_bytes > 1 && i < count; i++)
        ((uint16_t *)to)[i] = (uint16_t)value;
}

/* Whether the kernels can read the block's inputs where they lie, as they would a staged copy. */
static bool reads_in_place(const int8_layer *layer, const input_strides *strides) {
    const int8_axis *height = &layer->axes[INT8_Y], *width = &layer->axes[INT8_X];
    const int8_kernels *kernels = layer->isas.bytes;
    return kernels->terms == INT8_WORD && layer->x->dtype == kernels->input_type &&
           !layer->depthwise && layer->channels % INT8_WORD == 0 && strides->channel == 1 &&
           strides->pixel == layer->channels && int8_reach(height, height->block) == 1 &&
           !height->before && !width->before &&
           int8_reach(height, height->outputs) <= height->size &&
           int8_reach(width, width->outputs) <= width->size;
}

/* Gives the block's inputs, with the zero point as padding. `column` counts for depthwise layers.
 */
static const uint8_t *stage_block(const layer_run *run, const block *at, size_t column,
                                  uint8_t *staged) {
    const int8_layer *layer = run->layer;
    const int8_kernels *kernels = layer->isas.bytes;
    const int8_axis *height = &layer->axes[INT8_Y], *width = &layer->axes[INT8_X];
    const input_strides *strides = &run->strides;
    const size_t terms = int8_pixel_terms(layer), term_bytes = INT8_WORD / kernels->terms;
    const size_t pixels = int8_reach(width, at->outputs[INT8_X]);
    const size_t top = at->first[INT8_Y] * height->stride;
    const size_t left = at->first[INT8_X] * width->stride;
    const size_t padding = simd_min(pixels, width->before - simd_min(width->before, left));
    const size_t x = left - simd_min(width->before, left);
    const size_t inside = simd_min(pixels - padding, width->size - simd_min(width->size, x));
    const size_t channel =
        layer->depthwise ? column : (layer->kind == INT8_BY_GROUP) * at->matrix * terms;
    const size_t origin =
        at->sample * strides->sample + x * strides->pixel + channel * strides->channel;
    uint8_t *const data = layer->x->data, *to = staged;
    if (reads_in_place(layer, strides))
        return data + origin + top * strides->line;
    const int32_t zero = run->columns->input_zero;
    for (size_t line = 0; line < int8_reach(height, at->outputs[INT8_Y]); line++) {
        const size_t y = top + line - height->before; /* it wraps above the image */
        const size_t copied = y < height->size ? inside : 0;
        uint8_t *middle = to + padding * terms * term_bytes;
        const int8_rows from = {data + (copied ? origin + y * strides->line : 0), layer->x->dtype,
                                strides->pixel, strides->channel};
        fill_terms(to, padding * terms, term_bytes, zero);
        if (layer->depthwise)
            kernels->stage_lanes(middle, &from, copied, simd_min(terms, layer->channels - column));
        else
            kernels->stage(middle, terms, &from, copied, terms);
        fill_terms(middle + copied * terms * term_bytes, (pixels - padding - copied) * terms,
                   term_bytes, zero);
        to += layer->line_pixels * terms * term_bytes;
    }
    return staged;
}

/* The first of the block's outputs, and the step between them. */
static int8_region region_of(const int8_layer *layer, const block *at, size_t column) {
    const int8_axis *height = &layer->axes[INT8_Y], *width = &layer->axes[INT8_X];
    const size_t phase = layer->kind == INT8_BY_PHASE ? at->matrix : 0;
    const size_t group = layer->kind == INT8_BY_GROUP ? at->matrix : 0;
    const size_t line =
        (at->sample * height->outputs + at->first[INT8_Y]) * height->spread + phase / width->spread;
    return (int8_region){.row = (line * width->outputs + at->first[INT8_X]) * width->spread +
                                phase % width->spread,
                         .row_step = width->spread,
                         .column = group * layer->columns + column,
                         .columns = simd_min(layer->panel_columns, layer->columns - column)};
}

static int8_scaling scaling_of(const layer_run *run, const block *at, size_t column,
                               const int32_t *weight_sums) {
    const int8_layer *layer = run->layer;
    const int8_columns *columns = run->columns;
    const size_t first =
        (layer->kind == INT8_BY_GROUP) * at->matrix * layer->padded_columns + column;
    return (int8_scaling){.offsets = columns->offsets + first,
                          .weight_sums = weight_sums + column,
                          .weight_zeros = columns->weight_zeros + first,
                          .input_zero = columns->input_zero,
                          .scales = columns->scales + first,
                          .shifts = columns->shifts + first,
                          .sums_by_column = layer->depthwise,
                          .only_saturates = columns->only_saturates,
                          .low = layer->low,
                          .high = layer->high,
                          .rounds = layer->unit.scale != 0,
                          .zero = (int32_t)layer->unit.zero};
}

static int8_product product_of(const int8_layer *layer, const block *at) {
    return (int8_product){at->inputs,
                          layer->row_starts,
                          layer->run_starts,
                          at->outputs[INT8_Y] * at->outputs[INT8_X],
                          layer->runs,
                          layer->run_words,
                          layer->ones,
                          1,
                          0};
}

static void multiply(const int8_layer *layer, const int8_product *product, void *sums) {
    const int8_kernels *kernels = layer->isas.bytes;
    (layer->depthwise ? kernels->multiply_lanes : kernels->multiply)(product, sums);
}

static void run_panel(const layer_run *run, const block *at, size_t column, uint8_t *scratch) {
    const int8_layer *layer = run->layer;
    const int8_kernels *kernels = layer->isas.bytes;
    const int8_chain *chain = &layer->chain;
    const int32_t *weight_sums = (const int32_t *)(run->packed + at->matrix * layer->matrix_bytes);
    int8_scaling scaling = scaling_of(run, at, column, weight_sums);
    int8_region region = region_of(layer, at, column);
    int8_product product = product_of(layer, at);
    const size_t width = int8_panel_width(layer, column);
    const size_t sums_width = layer->depthwise ? width : kernels->lanes;
    product.panel = (const int8_t *)(weight_sums + layer->padded_columns) +
                    column * layer->words * kernels->terms;
    product.vectors = width / kernels->lanes;
    product.next_panel = (uintptr_t)(product.panel + width * layer->words * kernels->terms);
    const int8_rows tile = {scratch, GRAFT_F32, width, 1};
    int8_rows to = chain->count ? tile : int8_rows_of(chain, chain->result, &region);
    uint8_t *const first = to.data;
    const size_t row_bytes = chain->count ? 0 : to.row_stride * graft_dtype_size(to.dtype);
    for (size_t row = 0, rows = product.rows; row < rows; row += region.rows) {
        product.rows = region.rows = simd_min(rows - row, INT8_TILE_ROWS);
        product.row_starts = layer->row_starts + row;
        multiply(layer, &product, scratch);
        if (run->columns->has_weight_zeros)
            scaling.input_sums = (int32_t *)(scratch + layer->input_sums_at) + row * sums_width;
        to.data = first + row * row_bytes;
        kernels->scale(&scaling, (int32_t *)scratch, width, &to, region.rows, region.columns);
        if (chain->count)
            int8_run_chain(&layer->isas, chain, tile, &tile, &region);
        region.row += region.rows * region.row_step;
    }
}

static void run_items(const void *argument, size_t first, size_t end, uint32_t worker) {
    const layer_run *run = argument;
    const int8_layer *layer = run->layer;
    uint8_t *scratch = run->workspace + layer->workers_at + worker * layer->worker_bytes;
    block at = {0};
    for (size_t item = first; item < end; item++) {
        const size_t column = item % layer->panels * layer->panel_columns;
        if (item == first || column == 0 || layer->depthwise) {
            at = find_block(layer, item / layer->panels);
            at.inputs = stage_block(run, &at, column, scratch + layer->staged_at);
            const int8_product inputs = product_of(layer, &at);
            if (run->columns->has_weight_zeros)
                multiply(layer, &inputs, scratch + layer->input_sums_at);
        }
        run_panel(run, &at, column, scratch);
    }
}

static void fill_columns(void *argument, size_t piece, uint32_t worker) {
    (void)piece, (void)worker;
    const layer_run *run = argument;
    int8_fill_columns(run->layer, run->workspace);
}

graft_status int8_run_layer(const simd_kernel *kernel, const graft_call *call,
                            graft_reason *reason) {
    (void)reason;
    const int8_layer *layer = (const int8_layer *)kernel;
    uint8_t *workspace = graft_buffer_data(&call->workspace);
    layer_run run = {
        layer, workspace, layer->fixed_columns ? layer->fixed_columns : (int8_columns *)workspace,
        layer->packed ? layer->packed : workspace + layer->packed_at, strides_of(layer)};
    if (call->first_part == 0 && !layer->fixed_columns)
        simd_parallel(call->workers, 1, fill_columns, &run);
    if (call->first_part == 0 && !layer->packed)
        int8_pack(layer, call->workers, layer->weights->data, workspace + layer->packed_at);
    int8_run_shares(&layer->shared, call, run_items, &run);
    return GRAFT_OK;
}
