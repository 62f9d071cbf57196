#include "gemm.h"

#include <math.h>

typedef struct gemm_tile {
    native_family family;
    bool f16;
    int rows, columns;
} gemm_tile;

#define F16_TILE(name, rows, columns, blocks) {FAMILY_##name, true, rows, columns},
#define F32_TILE(name, rows, columns, blocks) {FAMILY_##name, false, rows, columns},
static const gemm_tile tiles[] = {GEMM_F16_TILES(F16_TILE) GEMM_F32_TILES(F32_TILE)};
#define TILES_END (tiles + sizeof tiles / sizeof *tiles)

/* A rough model of a multiprocessor, from the hardware's published rates. Times are in cycles. */
enum {
    F16_PRODUCTS_PER_CYCLE = 2048,
    F32_PRODUCTS_PER_CYCLE = 96,
    LOADED_BYTES_PER_CYCLE = 32,
    FINISHED_PER_CYCLE = 8,
    STEP_LATENCY = 400,
    LAUNCH_LATENCY = 4000,
    MAX_SPLITS = 32,
    MAX_SPLIT_ELEMENTS = 16 << 20
};

typedef struct gemm_shape {
    int64_t rows;   /* of one phase */
    int64_t copies; /* phases times groups */
    int64_t steps;  /* through the longest phase's sum */
    double mean_steps;
    int64_t outputs;
} gemm_shape;

typedef struct gemm_choice {
    const gemm_tile *tile;
    int64_t splits;
} gemm_choice;

bool plan_has_gemm(const native_plan *plan, graft_dtype dtype) {
    for (const gemm_tile *tile = tiles; tile < TILES_END; tile++)
        if (tile->f16 == (dtype == GRAFT_F16) && plan_can_use(plan, tile->family))
            return true;
    return false;
}

/* Splits each axis of a transposed window into its phases, so that no zero is multiplied. */
static gemm_shape split_into_phases(const native_gemm *gemm, gemm_axis *axes) {
    gemm_shape shape = {.rows = gemm->batch, .copies = gemm->groups};
    int64_t most_terms = gemm->inputs;
    double mean_terms = (double)gemm->inputs;
    for (int i = 0; i < WINDOW_AXES; i++) {
        const window_axis *axis = &gemm->window.axes[i];
        int64_t out = axis->out.value, stride = gemm->window.transposed ? axis->stride : 1;
        int64_t phases = stride < out ? stride : out, taps = axis->kernel / axis->period.value;
        axes[i] =
            (gemm_axis){.phases = cuda_divisor_of(phases),
                        .positions = cuda_divisor_of(cuda_ceil_div(out, phases)),
                        .taps = {cuda_divisor_of(taps ? taps : 1), cuda_divisor_of(taps + 1)}};
        shape.rows *= axes[i].positions.value;
        shape.copies *= phases;
        most_terms *= cuda_ceil_div(axis->kernel, axis->period.value);
        mean_terms *= (double)axis->kernel / (double)stride;
    }
    int64_t line_terms = GEMM_LINE_BYTES / (gemm->window.f16 ? sizeof(uint16_t) : sizeof(float));
    shape.steps = cuda_ceil_div(most_terms, line_terms);
    shape.mean_steps = ceil(mean_terms / (double)line_terms);
    return shape;
}

static int64_t blocks_of(const native_gemm *gemm, const gemm_shape *shape, gemm_choice choice) {
    return cuda_ceil_div(shape->rows, choice.tile->rows) *
           cuda_ceil_div(gemm->columns, choice.tile->columns) * shape->copies * choice.splits;
}

static double estimate(const cuda_gpu *gpu, const native_gemm *gemm, const gemm_shape *shape,
                       gemm_choice choice) {
    const gemm_tile *tile = choice.tile;
    double area = tile->rows * tile->columns, splits = (double)choice.splits;
    double arithmetic = tile->f16 ? area * GEMM_LINE_BYTES / 2 / F16_PRODUCTS_PER_CYCLE
                                  : area * GEMM_LINE_BYTES / 4 / F32_PRODUCTS_PER_CYCLE;
    double loading =
        (double)(tile->rows + tile->columns) * GEMM_LINE_BYTES / LOADED_BYTES_PER_CYCLE;
    double step = fmax(arithmetic, loading), finish = area / FINISHED_PER_CYCLE;
    double waves = (double)cuda_ceil_div(blocks_of(gemm, shape, choice), gpu->multiprocessors);
    double busy = waves * (shape->mean_steps / splits * step + finish);
    double longest = ceil((double)shape->steps / splits) * fmax(step, STEP_LATENCY) + finish;
    double merging = LAUNCH_LATENCY + splits * (double)shape->outputs * sizeof(float) /
                                          LOADED_BYTES_PER_CYCLE / gpu->multiprocessors;
    return fmax(busy, longest) + (choice.splits > 1 ? merging : 0);
}

static gemm_choice choose(const native_plan *plan, const native_gemm *gemm,
                          const gemm_shape *shape) {
    gemm_choice best = {NULL, 1};
    double best_time = INFINITY;
    int64_t most = plan_can_use(plan, FAMILY_elementwise) ? MAX_SPLIT_ELEMENTS / shape->outputs : 1;
    most = most < MAX_SPLITS ? most : MAX_SPLITS;
    for (const gemm_tile *tile = tiles; tile < TILES_END; tile++) {
        if (tile->f16 != gemm->window.f16)
            continue;
        if (best_time == INFINITY) /* if none is usable, launching the smallest says why */
            best.tile = tile;
        for (int64_t splits = 1;
             plan_can_use(plan, tile->family) && (splits == 1 || splits <= most); splits++) {
            gemm_choice choice = {tile, splits};
            double time = estimate(&plan->session->device->gpu, gemm, shape, choice);
            if (time < best_time) {
                best = choice;
                best_time = time;
            }
        }
    }
    return best;
}

/* Whether every chunk of terms lies side by side, at a multiple of its own size. */
static bool allows_chunks(const native_gemm *gemm) {
    const window_args *window = &gemm->window;
    uint32_t strides =
        (uint32_t)gemm->inputs | window->batch_stride | gemm->w_strides.out | gemm->w_strides.tap;
    for (int i = 0; i < WINDOW_AXES; i++)
        strides |= window->axes[i].x_stride;
    return window->channel_stride == 1 && gemm->w_strides.in == 1 &&
           strides % chunk_terms(window->f16 ? GRAFT_F16 : GRAFT_F32) == 0;
}

static int64_t shared_bytes_of(const gemm_tile *tile, int64_t stages) {
    int64_t operands = stages * (tile->rows + tile->columns) * GEMM_LINE_BYTES;
    int64_t result = (int64_t)sizeof(float) * tile->rows * (tile->columns + GEMM_RESULT_PADDING);
    return (int64_t)tile->rows * GEMM_ROW_BYTES + (operands > result ? operands : result);
}

static int64_t stages_on(const cuda_gpu *gpu) {
    return gpu->capability >= 80 ? GEMM_STAGES : 1;
}

uint32_t gemm_too_large(const cuda_gpu *gpu) {
    uint32_t families = 0;
    for (const gemm_tile *tile = tiles; tile < TILES_END; tile++)
        if (shared_bytes_of(tile, stages_on(gpu)) > gpu->max_shared_bytes)
            families |= GRAFT_BIT(tile->family);
    return families;
}

static void launch(native_plan *plan, const native_gemm *gemm, const gemm_shape *shape,
                   gemm_choice choice, gemm_args *args, native_chain *chain) {
    const gemm_tile *tile = choice.tile;
    /* A short sum never reaches the later stages, and leaves their memory to other blocks. */
    int64_t stages = stages_on(&plan->session->device->gpu);
    int64_t steps = cuda_ceil_div(shape->steps, choice.splits);
    args->column_tiles = cuda_divisor_of(cuda_ceil_div(gemm->columns, tile->columns));
    args->row_tiles = cuda_divisor_of(cuda_ceil_div(shape->rows, tile->rows));
    args->splits = cuda_divisor_of(choice.splits);
    args->rows_inner = chain->args.y.channel_stride != 1;
    args->chain = chain->args;
    chain->places[SLOT_X] = gemm->x;
    chain->places[SLOT_W] = gemm->w;
    plan_launch(
        plan, tile->family,
        (cuda_launch){.grid = {blocks_of(gemm, shape, choice)},
                      .threads = GEMM_THREADS,
                      .shared_bytes = shared_bytes_of(tile, steps < stages ? steps : stages)},
        args, sizeof *args, chain->places);
}

void plan_gemm(native_plan *plan, const native_gemm *gemm, native_chain *chain) {
    if (plan->status != GRAFT_OK)
        return;
    gemm_args args = {.window = gemm->window,
                      .columns = (uint32_t)gemm->columns,
                      .inputs = cuda_divisor_of(gemm->inputs),
                      .x_groups = gemm->x_groups,
                      .w_groups = gemm->w_groups,
                      .w = gemm->w_strides,
                      .group_rows = gemm->groups_are_rows ? chain->rows / gemm->groups : 0,
                      .group_channels = gemm->groups_are_rows ? 0 : gemm->columns,
                      .split_rows = (uint32_t)chain->rows,
                      .chunks = allows_chunks(gemm)};
    gemm_shape shape = split_into_phases(gemm, args.axes);
    shape.outputs = chain->rows * chain->channels;
    args.rows = (uint32_t)shape.rows;
    gemm_choice choice = choose(plan, gemm, &shape);
    if (choice.splits == 1) {
        launch(plan, gemm, &shape, choice, &args, chain);
        return;
    }
    /* Each split leaves its sums in f32, and a second launch adds them in a fixed order. */
    native_chain parts = {.args.y = {map_of_stride(chain->channels), 1, false}};
    parts.places[SLOT_Y] =
        plan_scratch(plan, choice.splits * shape.outputs * (int64_t)sizeof(float));
    launch(plan, gemm, &shape, choice, &args, &parts);
    plan_chain_launch(plan, chain, parts.args.y, parts.places[SLOT_Y], choice.splits);
}
