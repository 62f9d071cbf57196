#include "halo.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_CHANNELS = 32,
    MOST_WASTE = 2 /* boxes for each tile that a GEMM would take */
};

typedef struct halo_tile {
    native_family family;
    int64_t columns;
} halo_tile;

#define HALO_TILE(name, columns, blocks) {FAMILY_##name, columns},
static const halo_tile tiles[] = {HALO_TILES(HALO_TILE)};

/* The narrowest that holds all the columns, or else the widest. NULL if none works. */
static const halo_tile *choose_tile(const native_plan *plan, int64_t columns) {
    const halo_tile *best = NULL;
    for (size_t i = 0; i < sizeof tiles / sizeof *tiles; i++)
        if (plan_can_use(plan, tiles[i].family) && (!best || best->columns < columns))
            best = &tiles[i];
    return best;
}

/* ---- The box of outputs ---- */

typedef struct halo_box {
    int64_t sizes[WINDOW_AXES], extents[WINDOW_AXES];
    int64_t count; /* in one phase of one group */
} halo_box;

/* How far apart the inputs of neighbouring positions lie. */
static int64_t advance_of(const window_args *window, int axis) {
    return window->transposed ? 1 : window->axes[axis].stride;
}

/* From the first input of an output to its last. */
static int64_t reach_of(const window_axis *axis) {
    return (phase_taps(axis) - 1) * abs(axis->step);
}

/* Fills in the box's extents and count, and returns the pixels of its tile. */
static double measure(const native_gemm *gemm, const gemm_args *args, halo_box *box) {
    double pixels = 1;
    box->count = gemm->batch;
    for (int i = 0; i < WINDOW_AXES; i++) {
        box->extents[i] = (box->sizes[i] - 1) * advance_of(&gemm->window, i) +
                          reach_of(&gemm->window.axes[i]) + 1;
        box->count *= cuda_ceil_div(args->axes[i].positions.value, box->sizes[i]);
        pixels *= (double)box->extents[i];
    }
    return pixels;
}

/* The box with the least work whose tile has at most `most_pixels`. Its count is 0 if none has. */
static halo_box choose_box(const native_gemm *gemm, const gemm_args *args, int64_t taps,
                           int64_t most_pixels) {
    halo_box best = {0};
    double least = INFINITY;
    for (int64_t width = HALO_ROWS; width > 0; width /= 2)
        for (int64_t height = HALO_ROWS / width; height > 0; height /= 2) {
            halo_box box = {.sizes = {HALO_ROWS / width / height, height, width}};
            double pixels = measure(gemm, args, &box);
            double work = (double)box.count * (pixels + (double)(HALO_ROWS * taps));
            if (pixels <= (double)most_pixels && work < least) {
                best = box;
                least = work;
            }
        }
    return best;
}

/* Makes the product's steps through x those through the tile. Returns the tile's bytes. */
static int64_t lay_out_tile(const halo_box *box, halo_args *args) {
    const window_args *window = &args->gemm.window;
    int64_t bytes = args->pixel_bytes;
    args->gemm.channel_step = CHUNK_BYTES;
    args->tile_chunks = args->gemm.inputs.value;
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        gemm_axis *axis = &args->gemm.axes[i];
        int64_t back = window->transposed ? reach_of(&window->axes[i]) : 0;
        args->axes[i] = (halo_axis){
            .box = fast_divisor_of(box->sizes[i]),
            .boxes = fast_divisor_of(cuda_ceil_div(axis->positions.value, box->sizes[i])),
            .extent = fast_divisor_of(box->extents[i]),
            .back = (int32_t)back,
            .position_bytes = (uint32_t)(advance_of(window, i) * bytes)};
        axis->x_step = (uint32_t)(window->axes[i].step * bytes);
        args->first_tap_bytes += (uint32_t)(back * bytes);
        args->tile_chunks *= (uint32_t)box->extents[i];
        bytes *= box->extents[i];
    }
    return bytes;
}

/* ---- Weights ---- */

typedef struct halo_pack {
    struct {
        int64_t transposed, groups, inputs, outputs, taps, tile_columns;
    } key;
    int64_t chunks, columns; /* of one group, padded */
    const uint16_t *weights;
} halo_pack;

static int64_t packed_elements(const halo_pack *job) {
    return job->key.groups * job->columns * job->key.taps * job->chunks * OCTET;
}

/* The order is group, tile of columns, tap, chunk of inputs, column, input. */
static void fill_pack(void *argument, void *memory) {
    const halo_pack *job = argument;
    int64_t inputs = job->key.inputs, outputs = job->key.outputs, taps = job->key.taps;
    int64_t width = job->key.tile_columns, term = width * OCTET;
    uint16_t *packed = memset(memory, 0, (size_t)packed_elements(job) * sizeof *packed);
    for (int64_t pair = 0; pair < job->key.groups * inputs * outputs; pair++) {
        int64_t in = job->key.transposed ? pair / outputs % inputs : pair % inputs;
        int64_t out = job->key.transposed ? pair % outputs : pair / inputs % outputs;
        int64_t tile = (pair / (inputs * outputs) * job->columns + out) / width;
        int64_t within = out % width * OCTET + in % OCTET;
        for (int64_t tap = 0; tap < taps; tap++)
            packed[((tile * taps + tap) * job->chunks + in / OCTET) * term + within] =
                job->weights[pair * taps + tap];
    }
}

/* ---- The plan ---- */

/* With many outputs, a GEMM's wider tiles win wherever it can load whole chunks. */
static bool has_few_channels(const native_gemm *gemm) {
    return gemm->inputs <= MOST_CHANNELS &&
           (gemm->columns <= MOST_CHANNELS || gemm->inputs % OCTET != 0);
}

/* The product whose terms are chunks, and whose weights are the pack. */
static native_gemm over_chunks(const native_gemm *gemm, const halo_pack *job) {
    native_gemm product = *gemm;
    int64_t term = job->key.tile_columns * OCTET, column = job->key.taps * job->chunks * OCTET;
    product.inputs = job->chunks;
    product.w_groups = map_of_stride(job->columns * column);
    product.w_strides = (weight_strides){
        .out = (uint32_t)column, .in = (uint32_t)term, .tap = (uint32_t)(job->chunks * term)};
    return product;
}

bool plan_halo(native_plan *plan, const native_gemm *gemm, const native_links *bias) {
    graft_tensor *w = plan->node->inputs[1];
    const halo_tile *tile = choose_tile(plan, gemm->columns);
    if (plan->status != GRAFT_OK || !tile || !gemm->window.f16 || !w->constant ||
        !has_few_channels(gemm))
        return false;
    int64_t column_tiles = cuda_ceil_div(gemm->columns, tile->columns);
    halo_pack job = {.key = {gemm->window.transposed, gemm->groups, gemm->inputs, gemm->columns,
                             span_of(w, 2, w->rank), tile->columns},
                     .chunks = cuda_ceil_div(gemm->inputs, OCTET),
                     .columns = column_tiles * tile->columns,
                     .weights = w->constant};
    native_gemm product = over_chunks(gemm, &job);
    /* An odd count of chunks puts eight neighbouring pixels in eight sets of banks. */
    halo_args args = {.channels = (uint32_t)gemm->inputs,
                      .pixel_bytes = (uint32_t)(job.chunks | 1) * CHUNK_BYTES};
    gemm_shape shape = gemm_describe(&product, &args.gemm);
    int64_t terms_bytes =
        cuda_ceil_div((shape.taps * job.chunks + HALO_SPARE_TERMS) * HALO_TERM_BYTES, CHUNK_BYTES) *
        CHUNK_BYTES;
    int64_t room =
        (gemm_room(&plan->session->device->gpu, HALO_ROWS) - terms_bytes) / args.pixel_bytes;
    /* A GEMM loads each tap of each row, so a larger tile than that gains nothing. */
    halo_box box = choose_box(gemm, &args.gemm, shape.taps,
                              room < HALO_ROWS * shape.taps ? room : HALO_ROWS * shape.taps);
    if (box.count == 0 || box.count > MOST_WASTE * cuda_ceil_div(shape.rows, HALO_ROWS) ||
        packed_elements(&job) > INT32_MAX)
        return false;

    native_chain chain;
    plan_chain(plan, bias, GRAFT_BIT(1), true, &chain);
    args.terms_bytes = (uint32_t)terms_bytes;
    args.gemm.chunks = gemm_x_has_chunks(gemm);
    args.gemm.row_tiles = fast_divisor_of(box.count);
    args.gemm.column_tiles = fast_divisor_of(column_tiles);
    product.w = plan_pack(plan, w, &job.key, sizeof job.key,
                          (size_t)packed_elements(&job) * sizeof *job.weights, fill_pack, &job);
    cuda_launch launch = {.grid = {box.count * column_tiles * shape.copies},
                          .threads = GEMM_THREADS,
                          .shared_bytes = gemm_shared_bytes(
                              HALO_ROWS, tile->columns, terms_bytes + lay_out_tile(&box, &args))};
    gemm_connect(&product, &args.gemm, &chain);
    plan_launch(plan, tile->family, launch, &args, sizeof args, chain.places);
    return true;
}
