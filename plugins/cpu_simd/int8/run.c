/* Runs a layer. A worker stages a block of inputs with its padding, and then takes one panel of
 * weights after another through the block, a tile of rows at a time. */
#include "layer.h"

typedef struct layer_run {
    const int8_layer *layer;
    uint8_t *workspace;
    const int8_columns *columns;
    const uint8_t *packed;
} layer_run;

typedef struct block {
    size_t sample, matrix;
    size_t first[INT8_AXES], outputs[INT8_AXES];
} block;

static block find_block(const int8_layer *layer, size_t index) {
    block found;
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

/* In elements. */
typedef struct input_strides {
    size_t sample, line, pixel, channel;
} input_strides;

static input_strides strides_of(const int8_layer *layer) {
    const graft_tensor *x = layer->x;
    const int last = x->rank - 1;
    if (layer->is_conv)
        return (input_strides){x->strides[0], x->strides[2] * layer->axes[INT8_HEIGHT].skip,
                               x->strides[last] * layer->axes[INT8_WIDTH].skip, x->strides[1]};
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

/* Padding is the zero point. Gives the number of pixels up to the end of the last line. */
static size_t stage_block(const layer_run *run, const block *at, uint8_t *to) {
    const int8_layer *layer = run->layer;
    const int8_axis *height = &layer->axes[INT8_HEIGHT], *width = &layer->axes[INT8_WIDTH];
    const input_strides strides = strides_of(layer);
    const size_t channels = layer->channels, term_bytes = INT8_WORD / layer->isas.bytes->terms;
    const size_t lines = int8_reach(height, at->outputs[INT8_HEIGHT]);
    const size_t pixels = int8_reach(width, at->outputs[INT8_WIDTH]);
    const size_t left = at->first[INT8_WIDTH] * width->stride;
    const size_t padding = simd_min(pixels, width->before - simd_min(width->before, left));
    const size_t x = left - simd_min(width->before, left);
    const size_t inside = simd_min(pixels - padding, width->size - simd_min(width->size, x));
    const size_t origin = at->sample * strides.sample + x * strides.pixel +
                          (layer->kind == INT8_BY_GROUP) * at->matrix * channels * strides.channel;
    const int32_t zero = run->columns->input_zero;
    for (size_t line = 0; line < lines; line++, to += layer->line_pixels * channels * term_bytes) {
        const size_t y = at->first[INT8_HEIGHT] * height->stride + line - height->before;
        const size_t copied = y < height->size ? inside : 0; /* it wraps above the image */
        fill_terms(to, padding * channels, term_bytes, zero);
        if (copied)
            layer->isas.bytes->stage(
                to + padding * channels * term_bytes, channels,
                &(int8_rows){(uint8_t *)layer->x->data + origin + y * strides.line, layer->x->dtype,
                             strides.pixel, strides.channel},
                copied, channels);
        fill_terms(to + (padding + copied) * channels * term_bytes,
                   (pixels - padding - copied) * channels, term_bytes, zero);
    }
    return (lines - 1) * layer->line_pixels + pixels;
}

/* The first of the block's outputs, and the step between them. */
static int8_region region_of(const int8_layer *layer, const block *at, size_t column) {
    const int8_axis *height = &layer->axes[INT8_HEIGHT], *width = &layer->axes[INT8_WIDTH];
    const size_t phase = layer->kind == INT8_BY_PHASE ? at->matrix : 0;
    const size_t group = layer->kind == INT8_BY_GROUP ? at->matrix : 0;
    const size_t line = (at->sample * height->outputs + at->first[INT8_HEIGHT]) * height->spread +
                        phase / width->spread;
    return (int8_region){.row = (line * width->outputs + at->first[INT8_WIDTH]) * width->spread +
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
                          .low = layer->low,
                          .high = layer->high,
                          .rounds = layer->unit.scale != 0,
                          .zero = (int32_t)layer->unit.zero};
}

static int8_product product_of(const int8_layer *layer, const block *at, const uint8_t *scratch) {
    return (int8_product){scratch + (layer->depthwise ? layer->words_at : layer->staged_at),
                          layer->row_starts,
                          layer->run_starts,
                          at->outputs[INT8_HEIGHT] * at->outputs[INT8_WIDTH],
                          layer->runs,
                          layer->run_words,
                          layer->ones,
                          1};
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
    int8_product product = product_of(layer, at, scratch);
    product.panel = (const int8_t *)(weight_sums + layer->padded_columns) +
                    column * layer->words * kernels->terms;
    product.vectors = simd_divide_up(region.columns, kernels->lanes);
    const int8_rows tile = {scratch, GRAFT_F32, product.vectors * kernels->lanes, 1};
    for (size_t row = 0, rows = product.rows; row < rows; row += region.rows) {
        product.rows = region.rows = simd_min(rows - row, INT8_TILE_ROWS);
        product.row_starts = layer->row_starts + row;
        multiply(layer, &product, scratch);
        if (run->columns->has_weight_zeros)
            scaling.input_sums = (int32_t *)(scratch + layer->input_sums_at) + row * kernels->lanes;
        const int8_rows to = chain->count ? tile : int8_rows_of(chain, chain->result, &region);
        kernels->scale(&scaling, (int32_t *)scratch, &to, region.rows, region.columns);
        if (chain->count)
            int8_run_chain(&layer->isas, chain, tile, &tile, &region);
        region.row += region.rows * region.row_step;
    }
}

static void run_items(const void *argument, size_t first, size_t end, uint32_t worker) {
    const layer_run *run = argument;
    const int8_layer *layer = run->layer;
    const int8_kernels *kernels = layer->isas.bytes;
    uint8_t *scratch = run->workspace + layer->workers_at + worker * layer->worker_bytes;
    block at = {0};
    size_t pixels = 0;
    for (size_t item = first; item < end; item++) {
        const size_t column = item % layer->panels * layer->panel_columns;
        const bool begins_block = item == first || column == 0;
        if (begins_block) {
            at = find_block(layer, item / layer->panels);
            pixels = stage_block(run, &at, scratch + layer->staged_at);
        }
        if (layer->depthwise)
            kernels->interleave(scratch + layer->words_at,
                                scratch + layer->staged_at + column * INT8_WORD / kernels->terms,
                                layer->channels, pixels);
        if (run->columns->has_weight_zeros && (begins_block || layer->depthwise)) {
            const int8_product inputs = product_of(layer, &at, scratch);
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
    layer_run run = {layer, workspace,
                     layer->fixed_columns ? layer->fixed_columns : (int8_columns *)workspace,
                     layer->packed ? layer->packed : workspace + layer->packed_at};
    if (call->first_part == 0 && !layer->fixed_columns)
        simd_parallel(call->workers, 1, fill_columns, &run);
    if (call->first_part == 0 && !layer->packed)
        int8_pack(layer, call->workers, layer->weights->data, workspace + layer->packed_at);
    int8_run_shares(&layer->shared, call, run_items, &run);
    return GRAFT_OK;
}
