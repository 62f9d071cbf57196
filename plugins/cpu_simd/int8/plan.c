/* Cuts a layer into blocks, panels and parts, and packs its weights. */
#include "layer.h"

enum {
    ALIGNMENT = 64,
    FEW_CHANNELS = 4, /* so few are staged from any layout */
    /* A block's inputs fit the first cache, unless reading the weights again costs more. */
    LEAST_BLOCK_BYTES = 24 << 10,
    MOST_BLOCK_BYTES = 192 << 10,
    MOST_BLOCK_PIXELS = 1536,
    DEPTHWISE_BLOCK_BYTES = 40 << 10,
    OUTPUT_WORK = 8 /* instructions for a vector of sums, in each pass */
};

static size_t term_bytes(const int8_layer *layer) {
    return INT8_WORD / layer->isas.bytes->terms;
}

/* Of one pixel, where the kernels read it. */
static size_t pixel_bytes(const int8_layer *layer) {
    return int8_pixel_terms(layer) * term_bytes(layer);
}

/* The taps that make one run of words: those of a line if they lie side by side. A depthwise layer
 * gathers any taps into a word. */
static size_t taps_in_run(const int8_layer *layer) {
    const int8_axis *width = &layer->axes[INT8_X];
    return layer->depthwise ? layer->isas.bytes->terms : width->dilation == 1 ? width->kernel : 1;
}

static size_t count_taps(const int8_layer *layer) {
    return layer->axes[INT8_Y].kernel * layer->axes[INT8_X].kernel;
}

static void count_words(int8_layer *layer) {
    const int8_kernels *kernels = layer->isas.bytes;
    const size_t taps = taps_in_run(layer), lanes = kernels->lanes;
    layer->runs = simd_divide_up(count_taps(layer), taps);
    layer->run_words =
        layer->depthwise ? 1 : simd_divide_up(taps * layer->channels, kernels->terms);
    layer->words = layer->runs * layer->run_words;
    layer->panel_columns = lanes * (layer->depthwise ? kernels->terms : kernels->panel_vectors);
    layer->padded_columns =
        simd_round_up(layer->columns, layer->depthwise ? layer->panel_columns : lanes);
    layer->panels = simd_divide_up(layer->padded_columns, layer->panel_columns);
    layer->matrix_bytes = simd_round_up(
        layer->padded_columns * (sizeof(int32_t) + layer->words * kernels->terms), ALIGNMENT);
}

/* The most outputs whose inputs are no more than `inputs`, but at least one. */
static size_t outputs_within(const int8_axis *axis, size_t inputs) {
    const size_t window = int8_reach(axis, 1);
    return inputs < window ? 1 : (inputs - window) / axis->stride + 1;
}

/* Blocks of nearly equal size, of at most about `most`. */
static size_t even_block(size_t outputs, size_t most, size_t multiple) {
    const size_t even = simd_divide_up(outputs, simd_divide_up(outputs, most));
    return simd_min(outputs, even > multiple ? simd_round_up(even, multiple) : even);
}

/* A block is whole lines or a part of one, so that its outputs are evenly spaced. */
static void choose_blocks(int8_layer *layer) {
    int8_axis *height = &layer->axes[INT8_Y], *width = &layer->axes[INT8_X];
    const size_t bytes =
        layer->depthwise
            ? DEPTHWISE_BLOCK_BYTES
            : simd_min(simd_max(layer->matrix_bytes, LEAST_BLOCK_BYTES), MOST_BLOCK_BYTES);
    /* A wide window is shared by enough outputs to be worth its copy. */
    const size_t pixels =
        simd_max(bytes / pixel_bytes(layer), 2 * int8_reach(height, 1) * int8_reach(width, 1));
    width->block = even_block(
        width->outputs,
        simd_min(outputs_within(width, pixels / int8_reach(height, 1)), MOST_BLOCK_PIXELS),
        INT8_TILE_ROWS / 2);
    layer->line_pixels = int8_reach(width, width->block);
    height->block = width->block < width->outputs || layer->kind == INT8_BY_PHASE
                        ? 1
                        : even_block(height->outputs,
                                     simd_min(outputs_within(height, pixels / layer->line_pixels),
                                              simd_divide_up(MOST_BLOCK_PIXELS, width->block)),
                                     1);
}

static size_t count_blocks(const int8_layer *layer) {
    size_t blocks = layer->samples * (layer->kind == INT8_BY_SAMPLE ? 1 : layer->matrices);
    for (int i = 0; i < INT8_AXES; i++)
        blocks *= simd_divide_up(layer->axes[i].outputs, layer->axes[i].block);
    return blocks;
}

/* Where a few items would be shared unevenly, makes the blocks a multiple of the workers. */
static void balance_blocks(int8_layer *layer, size_t workers) {
    enum { ENOUGH_EACH = 6 };
    const size_t blocks = count_blocks(layer), items = blocks * layer->panels;
    const bool equal_panels = layer->padded_columns % layer->panel_columns == 0;
    if (items >= ENOUGH_EACH * workers || (equal_panels ? items : blocks) % workers == 0)
        return;
    int8_axis *axis = &layer->axes[layer->axes[INT8_Y].outputs > 1 ? INT8_Y : INT8_X];
    const size_t count = simd_round_up(simd_divide_up(axis->outputs, axis->block), workers);
    axis->block = simd_divide_up(axis->outputs, count);
}

/* Where each term's weight lies in a column, and where each run lies in a staged block. */
static void list_terms(int8_layer *layer) {
    const int8_axis *height = &layer->axes[INT8_Y], *width = &layer->axes[INT8_X];
    const size_t run_terms = layer->run_words * layer->isas.bytes->terms, taps = taps_in_run(layer);
    const size_t channels = layer->depthwise ? 1 : layer->channels;
    for (size_t term = 0; term < layer->runs * run_terms; term++)
        layer->terms[term] = INT8_NO_TERM;
    for (size_t tap = 0; tap < count_taps(layer); tap++) {
        ptrdiff_t *terms = layer->terms + tap / taps * run_terms + tap % taps * channels;
        for (size_t channel = 0; channel < channels; channel++)
            terms[channel] = (ptrdiff_t)(channel * layer->channel_stride + tap);
        if (layer->depthwise || tap % taps == 0)
            layer->run_starts[layer->depthwise ? tap : tap / taps] =
                (tap / width->kernel * height->dilation * layer->line_pixels +
                 tap % width->kernel * width->dilation) *
                pixel_bytes(layer);
    }
}

/* The columns that the sums of a row's inputs take. */
static size_t ones_columns(const int8_layer *layer) {
    return layer->depthwise ? layer->panel_columns : layer->isas.bytes->lanes;
}

static void fill_ones(const int8_layer *layer) {
    const size_t terms = layer->isas.bytes->terms, bytes = ones_columns(layer) * terms;
    for (size_t word = 0; word < layer->words; word++) {
        int8_t *to = layer->ones + word * bytes;
        for (size_t i = 0; i < bytes; i++)
            to[i] = (int8_t)(i < terms ? layer->terms[word * terms + i] != INT8_NO_TERM
                                       : to[i - terms]);
    }
}

static bool list_offsets(int8_layer *layer, graft_step *step) {
    const int8_axis *height = &layer->axes[INT8_Y], *width = &layer->axes[INT8_X];
    const size_t terms = layer->words * layer->isas.bytes->terms;
    const size_t starts = layer->depthwise ? terms : layer->runs;
    const bool sums_inputs = int8_may_have_weight_zeros(layer);
    layer->terms = step->allocate(step, terms * sizeof *layer->terms);
    layer->ones = sums_inputs ? step->allocate(step, terms * ones_columns(layer)) : NULL;
    layer->run_starts =
        step->allocate(step, (starts + height->block * width->block) * sizeof(uint32_t));
    if (!layer->terms || !layer->run_starts || (sums_inputs && !layer->ones))
        return false;
    list_terms(layer);
    if (sums_inputs)
        fill_ones(layer);
    uint32_t *start = layer->row_starts = layer->run_starts + starts;
    for (size_t y = 0; y < height->block; y++)
        for (size_t x = 0; x < width->block; x++)
            *start++ =
                (y * height->stride * layer->line_pixels + x * width->stride) * pixel_bytes(layer);
    return true;
}

typedef struct packing {
    const int8_layer *layer;
    const graft_workers *workers;
    const uint8_t *from;
    uint8_t *to;
} packing;

static void pack_panel(void *argument, size_t piece, uint32_t worker) {
    (void)worker;
    const packing *job = argument;
    const int8_layer *layer = job->layer;
    const size_t matrix = piece / layer->panels;
    const size_t column = piece % layer->panels * layer->panel_columns;
    const int8_weights weights = {job->from + matrix * layer->matrix_stride +
                                      column * layer->column_stride,
                                  layer->terms,
                                  layer->words,
                                  simd_min(layer->panel_columns, layer->columns - column),
                                  layer->column_stride,
                                  layer->weights->dtype == GRAFT_U8 ? INT8_SIGN : 0};
    int32_t *sums = (int32_t *)(job->to + matrix * layer->matrix_bytes);
    layer->isas.bytes->pack(&weights, int8_panel_width(layer, column) / layer->isas.bytes->lanes,
                            (int8_t *)(sums + layer->padded_columns) +
                                column * layer->words * layer->isas.bytes->terms,
                            sums + column);
}

void int8_pack(const int8_layer *layer, const graft_workers *workers, const void *values,
               void *to) {
    simd_parallel(workers, layer->matrices * layer->panels, pack_panel,
                  &(packing){layer, workers, values, to});
}

static void fill_pack(void *argument, void *memory) {
    const packing *job = argument;
    memset(memory, 0, job->layer->matrices * job->layer->matrix_bytes);
    int8_pack(job->layer, job->workers, job->from, memory);
}

static graft_status pack_once(int8_layer *layer, graft_step *step) {
    const int8_kernels *kernels = layer->isas.bytes;
    const struct {
        char name[sizeof(size_t)];
        size_t sizes[13];
    } key = {"i8",
             {kernels->lanes, kernels->terms, layer->panel_columns, layer->matrices, layer->columns,
              layer->channels, layer->matrix_stride, layer->channel_stride, layer->column_stride,
              layer->axes[INT8_Y].kernel, layer->axes[INT8_X].kernel, taps_in_run(layer),
              layer->depthwise}};
    graft_buffer packed;
    graft_status status = step->pack(
        step, layer->weights, &key, sizeof key, layer->matrices * layer->matrix_bytes, fill_pack,
        &(packing){layer, step->workers, layer->weights->constant, NULL}, &packed);
    layer->packed = status == GRAFT_OK ? graft_buffer_data(&packed) : NULL;
    return status;
}

static void divide_work(int8_layer *layer, graft_step *step) {
    const double vectors = (double)graft_element_count(layer->chain.result) /
                           (double)layer->columns * (double)layer->padded_columns /
                           (double)layer->isas.bytes->lanes;
    const double work = vectors * (double)(layer->words + OUTPUT_WORK * (1 + layer->chain.count));
    int8_share(&layer->shared, step, count_blocks(layer) * layer->panels, work);
}

/* The kernels read a little past a block's last pixel, and multiply that by zero. */
static void lay_out_workspace(int8_layer *layer, graft_step *step) {
    const int8_axis *height = &layer->axes[INT8_Y];
    const size_t pixels = int8_reach(height, height->block) * layer->line_pixels;
    const size_t rows = height->block * layer->axes[INT8_X].block;
    layer->input_sums_at = INT8_TILE_ROWS * layer->panel_columns * sizeof(int32_t);
    layer->staged_at = simd_round_up(
        layer->input_sums_at + (layer->ones ? rows * ones_columns(layer) * sizeof(int32_t) : 0),
        ALIGNMENT);
    layer->worker_bytes =
        simd_round_up(layer->staged_at + pixels * pixel_bytes(layer) + INT8_WORD, ALIGNMENT);
    layer->packed_at =
        layer->fixed_columns ? 0 : simd_round_up(int8_columns_bytes(layer), ALIGNMENT);
    layer->workers_at =
        layer->packed_at + (layer->packed ? 0 : layer->matrices * layer->matrix_bytes);
    step->workspace_bytes = layer->workers_at + step->workers->count * layer->worker_bytes;
}

/* The input may be an operand of the chain too, whose layout then counts. */
static void set_layouts(const int8_layer *layer) {
    graft_tensor *x = layer->x;
    if (!layer->is_conv)
        graft_set_layout(x, GRAFT_LAYOUT_PLAIN);
    else if (!x->constant && x->shape[1] > FEW_CHANNELS)
        graft_set_layout(x, GRAFT_LAYOUT_CHANNELS_LAST);
    x->flags |= layer->is_conv && x != layer->weights ? GRAFT_TENSOR_STRIDED : 0;
    graft_set_layout(layer->weights, GRAFT_LAYOUT_PLAIN);
    int8_set_layouts(&layer->chain);
}

graft_status int8_prepare_layer(const simd_isas *isas, graft_step *step, graft_reason *reason) {
    int8_layer *layer = simd_new_kernel(step, sizeof *layer, (simd_kernel){0}, reason);
    if (!layer)
        return GRAFT_OUT_OF_MEMORY;
    int8_match_layer(step, 0, layer);
    layer->shared.head.run = int8_run_layer;
    layer->isas = *isas;
    const bool fixed = int8_fuse(layer, step);
    count_words(layer);
    choose_blocks(layer);
    balance_blocks(layer, step->workers->count);
    void *columns = fixed ? step->allocate(step, int8_columns_bytes(layer)) : NULL;
    layer->fixed_columns = columns ? int8_fill_columns(layer, columns) : NULL;
    if ((fixed && !columns) || !list_offsets(layer, step))
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for a layer's tables");
    graft_status status =
        layer->weights->constant && !simd_is_lean(step) ? pack_once(layer, step) : GRAFT_OK;
    set_layouts(layer);
    divide_work(layer, step);
    lay_out_workspace(layer, step);
    (void)snprintf(layer->name, sizeof layer->name, "int8 %s, %s",
                   layer->depthwise ? "depthwise" : "direct", isas->bytes->name);
    step->kernel_name = layer->name;
    step->claimed = layer->chain.end;
    return status;
}
