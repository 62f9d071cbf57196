#include "gemm.h"

#include <math.h>
#include <stdlib.h>

typedef struct gemm_tile {
    native_family family;
    bool f16;
    int rows, columns;
} gemm_tile;

#define F16_TILE(name, rows, columns, blocks) {FAMILY_##name, true, rows, columns},
#define F32_TILE(name, rows, columns, blocks) {FAMILY_##name, false, rows, columns},
static const gemm_tile tiles[] = {GEMM_F16_TILES(F16_TILE) GEMM_F32_TILES(F32_TILE)};
static const gemm_tile tn_tile = {FAMILY_gemm_f16_tn, true, TN_ROWS, TN_COLUMNS};
#define TILES_END (tiles + sizeof tiles / sizeof *tiles)

/* A rough model of a multiprocessor, from the hardware's published rates. Times are in cycles. */
enum {
    LOADED_BYTES_PER_CYCLE = 32,
    FINISHED_PER_CYCLE = 8,
    STEP_LATENCY = 400,
    LAUNCH_LATENCY = 4000,
    MAX_SPLITS = 32,
    MAX_SPLIT_ELEMENTS = 16 << 20
};

typedef struct gemm_choice {
    const gemm_tile *tile;
    int64_t splits;
} gemm_choice;

/* ---- The problem ---- */

/* Gives each padded axis its fields in a row's bounds. Returns their guards, or 0 if a word is too
 * short for them. */
static uint32_t lay_out_bounds(const window_args *window, gemm_axis *axes) {
    uint32_t guards = GEMM_ROW_EXISTS, used = 0;
    for (int i = 0; i < WINDOW_AXES; i++) {
        const window_axis *axis = &window->axes[i];
        int64_t last = (axis->out.value - 1) * (int64_t)axis->stride +
                       (axis->kernel - 1) * (int64_t)axis->step;
        if (!window->transposed && axis->padding == 0 && last < axis->in)
            continue;
        uint32_t bits = fast_divisor_of(phase_taps(axis)).shift + 1;
        if (used + 2 * bits > GEMM_BOUNDS_BITS)
            return 0;
        axes[i].guard = GRAFT_BIT(bits - 1);
        axes[i].first_unit = GRAFT_BIT(used);
        axes[i].end_unit = GRAFT_BIT(used + bits);
        axes[i].bounds_step = axes[i].first_unit - axes[i].end_unit;
        guards |= axes[i].guard * (axes[i].first_unit | axes[i].end_unit);
        used += 2 * bits;
    }
    return guards;
}

bool plan_has_gemm(const native_plan *plan, const window_args *window) {
    gemm_axis axes[WINDOW_AXES];
    for (const gemm_tile *tile = tiles; tile < TILES_END; tile++)
        if (tile->f16 == window->f16 && plan_can_use(plan, tile->family))
            return lay_out_bounds(window, axes) != 0;
    return false;
}

/* Splits each axis of a transposed window into its phases, so that no zero is multiplied. */
static gemm_shape split_into_phases(const native_gemm *gemm, gemm_axis *axes) {
    gemm_shape shape = {.rows = gemm->batch, .copies = gemm->groups, .taps = 1};
    uint32_t tap_stride = gemm->w_strides.tap;
    double mean_terms = (double)gemm->inputs;
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const window_axis *axis = &gemm->window.axes[i];
        int64_t out = axis->out.value, stride = gemm->window.transposed ? axis->stride : 1;
        int64_t phases = stride < out ? stride : out, taps = axis->kernel / axis->period.value;
        axes[i] = (gemm_axis){.phases = fast_divisor_of(phases),
                              .positions = fast_divisor_of(cuda_ceil_div(out, phases)),
                              .taps = {fast_divisor_of(taps ? taps : 1), fast_divisor_of(taps + 1)},
                              .spacing = fast_divisor_of(abs(axis->step)),
                              .x_step = (uint32_t)axis->step * axis->x_stride,
                              .w_step = axis->period.value * tap_stride};
        tap_stride *= (uint32_t)axis->kernel;
        shape.rows *= axes[i].positions.value;
        shape.copies *= phases;
        shape.taps *= phase_taps(axis);
        mean_terms *= (double)axis->kernel / (double)stride;
    }
    int64_t line_terms = GEMM_LINE_BYTES / (gemm->window.f16 ? sizeof(uint16_t) : sizeof(float));
    shape.steps = cuda_ceil_div(shape.taps * gemm->inputs, line_terms);
    shape.mean_steps = ceil(mean_terms / (double)line_terms);
    return shape;
}

static bool are_whole_chunks(const native_gemm *gemm, uint32_t strides) {
    return strides % (CHUNK_BYTES / (gemm->window.f16 ? sizeof(uint16_t) : sizeof(float))) == 0;
}

bool gemm_x_has_chunks(const native_gemm *gemm) {
    uint32_t strides = (uint32_t)gemm->inputs | gemm->window.batch_stride;
    for (int i = 0; i < WINDOW_AXES; i++)
        strides |= gemm->window.axes[i].x_stride;
    return gemm->window.channel_stride == 1 && are_whole_chunks(gemm, strides);
}

gemm_shape gemm_describe(const native_gemm *gemm, gemm_args *args) {
    const weight_strides *w = &gemm->w_strides;
    *args = (gemm_args){.window = gemm->window,
                        .columns = (uint32_t)gemm->columns,
                        .inputs = fast_divisor_of(gemm->inputs),
                        .channel_step = gemm->window.channel_stride,
                        .x_groups = gemm->x_groups,
                        .w_groups = gemm->w_groups,
                        .w = *w,
                        .splits = fast_divisor_of(1),
                        .group_channels = gemm->groups_are_rows ? 0 : gemm->columns,
                        .chunks = gemm_x_has_chunks(gemm) && w->in == 1 &&
                                  are_whole_chunks(gemm, w->out | w->tap)};
    gemm_shape shape = split_into_phases(gemm, args->axes);
    args->guards = lay_out_bounds(&gemm->window, args->axes);
    args->rows = (uint32_t)shape.rows;
    args->group_rows = gemm->groups_are_rows ? args->rows : 0;
    return shape;
}

void gemm_connect(const native_gemm *gemm, gemm_args *args, native_chain *chain) {
    args->rows_inner = chain->args.y.channel_stride != 1;
    args->chain = chain->args;
    chain->places[SLOT_X] = gemm->x;
    chain->places[SLOT_W] = gemm->w;
}

/* ---- Shared memory ---- */

int64_t gemm_room(const cuda_gpu *gpu, int64_t rows) {
    /* From sm_80 on, a multiprocessor has this much more than a block may take, and keeps this much
     * for itself out of each block's part. */
    int64_t reserved = gpu->capability >= 80 ? 1024 : 0;
    return (gpu->max_shared_bytes + reserved) / 2 - reserved - rows * GEMM_ROW_BYTES;
}

static int64_t result_bytes(int64_t rows, int64_t columns) {
    return (int64_t)sizeof(float) * rows * (columns + GEMM_RESULT_PADDING);
}

int64_t gemm_shared_bytes(int64_t rows, int64_t columns, int64_t operand_bytes) {
    int64_t result = result_bytes(rows, columns);
    return rows * GEMM_ROW_BYTES + (operand_bytes > result ? operand_bytes : result);
}

static int64_t stage_bytes(const gemm_tile *tile) {
    return (int64_t)(tile->rows + tile->columns) * GEMM_LINE_BYTES;
}

/* As many as leave room for a second block, whose arithmetic fills this one's waits. 0: too few. */
static int64_t stages_of(const cuda_gpu *gpu, const gemm_tile *tile) {
    int64_t room = gemm_room(gpu, tile->rows), stages = room / stage_bytes(tile);
    if (result_bytes(tile->rows, tile->columns) > room)
        return 0;
    if (gpu->capability < 80)
        return stages > 0;
    return stages < 2 ? 0 : stages < GEMM_STAGES ? stages : GEMM_STAGES;
}

uint32_t gemm_too_large(const cuda_gpu *gpu) {
    uint32_t families = stages_of(gpu, &tn_tile) ? 0 : GRAFT_BIT(tn_tile.family);
    for (const gemm_tile *tile = tiles; tile < TILES_END; tile++)
        if (!stages_of(gpu, tile))
            families |= GRAFT_BIT(tile->family);
    return families;
}

/* ---- The choice of a tile and a split ---- */

/* A multiprocessor's multiplications in a cycle, with sums in f32. The data-centre GPUs are sm_80,
 * sm_90 and sm_100, which reach more than this only with instructions that the kernels lack. */
static double products_per_cycle(const cuda_gpu *gpu, bool f16) {
    bool data_centre = gpu->capability == 80 || (gpu->capability >= 90 && gpu->capability < 110);
    if (f16)
        return data_centre ? 1024 : 256;
    return gpu->capability <= 80 ? 48 : 96; /* loads take a quarter of the issue slots */
}

static int64_t blocks_of(const native_gemm *gemm, const gemm_shape *shape, gemm_choice choice) {
    return cuda_ceil_div(shape->rows, choice.tile->rows) *
           cuda_ceil_div(gemm->columns, choice.tile->columns) * shape->copies * choice.splits;
}

static double estimate(const cuda_gpu *gpu, const native_gemm *gemm, const gemm_shape *shape,
                       gemm_choice choice) {
    const gemm_tile *tile = choice.tile;
    double area = tile->rows * tile->columns, splits = (double)choice.splits;
    double arithmetic =
        area * GEMM_LINE_BYTES / (tile->f16 ? 2 : 4) / products_per_cycle(gpu, tile->f16);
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

/* ---- Launching ---- */

static void launch(native_plan *plan, const native_gemm *gemm, const gemm_shape *shape,
                   gemm_choice choice, gemm_args *args, native_chain *chain) {
    const gemm_tile *tile = choice.tile;
    /* A short sum never reaches the later stages, and leaves their memory to other blocks. */
    int64_t stages = stages_of(&plan->session->device->gpu, tile);
    int64_t steps = cuda_ceil_div(shape->steps, choice.splits);
    int64_t operand_bytes = (steps < stages ? steps : stages) * stage_bytes(tile);
    args->stages = (uint32_t)stages;
    args->column_tiles = fast_divisor_of(cuda_ceil_div(gemm->columns, tile->columns));
    args->row_tiles = fast_divisor_of(cuda_ceil_div(shape->rows, tile->rows));
    args->splits = fast_divisor_of(choice.splits);
    gemm_connect(gemm, args, chain);
    plan_launch(
        plan, tile->family,
        (cuda_launch){.grid = {blocks_of(gemm, shape, choice)},
                      .threads = GEMM_THREADS,
                      .shared_bytes = gemm_shared_bytes(tile->rows, tile->columns, operand_bytes)},
        args, sizeof *args, chain->places);
}

void plan_gemm_tn(native_plan *plan, const native_gemm *gemm, native_chain *chain) {
    gemm_args args;
    gemm_shape shape = gemm_describe(gemm, &args);
    launch(plan, gemm, &shape, (gemm_choice){&tn_tile, 1}, &args, chain);
}

void plan_gemm(native_plan *plan, const native_gemm *gemm, native_chain *chain) {
    if (plan->status != GRAFT_OK)
        return;
    gemm_args args;
    gemm_shape shape = gemm_describe(gemm, &args);
    args.split_rows = (uint32_t)chain->rows;
    shape.outputs = chain->rows * chain->channels;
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
