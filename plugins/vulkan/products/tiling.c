#include "tiling.h"

#include "phases.h"

enum {
    VENDOR_IMAGINATION = 0x1010,
    VENDOR_ARM = 0x13B5,
    VENDOR_QUALCOMM = 0x5143,
    VENDOR_INTEL = 0x8086
};

enum {
    INVOCATIONS = 256,    /* of a tiled kernel */
    FEW_INVOCATIONS = 64, /* of a direct one; every device has 128 */
    FEW_ROWS = 8,
    FEW_COLUMNS = 16,
    FEW_INPUTS = 8,
    SMALL_PRODUCT = 1 << 21, /* multiplications */
    SHORTEST_SPLIT = 128,
    MOST_SPLITS = 32,
    USUAL_CORES = 16 /* of a GPU that does not tell */
};

static uint32_t at_most(int64_t value, uint32_t limit) {
    return value < limit ? (uint32_t)value : limit;
}

/* The size of the fewest equal pieces, of at most `limit`, that cover `count`. */
static uint32_t even_share(int64_t count, uint32_t limit) {
    return vulkan_ceil_div(count, vulkan_ceil_div(count, limit));
}

bool is_mobile(const vulkan_features *features) {
    return features->vendor == VENDOR_QUALCOMM || features->vendor == VENDOR_ARM ||
           features->vendor == VENDOR_IMAGINATION;
}

int64_t cores_of(const vulkan_features *features) {
    return features->compute_units ? features->compute_units
           : is_mobile(features)   ? USUAL_CORES / 4
                                   : USUAL_CORES;
}

int64_t padded_terms(const product *p) {
    return phase_taps(p) * vulkan_ceil_div(p->inputs, 4) * 4;
}

uint32_t tile_shared_bytes(const tiling *t) {
    if (!t->depth)
        return 16 * (t->slices > 1 ? t->row_lanes * t->column_lanes * t->slices : 1);
    const bool halves = t->method == METHOD_COOPERATIVE;
    const uint32_t padding = halves ? 2 : 1;
    const uint32_t quads =
        tile_rows(t) * (t->depth / 4 + padding) + t->depth * (tile_columns(t) / 4 + padding);
    return quads * (halves ? 8 : 16) +
           4 * t->subgroups_down * t->subgroups_across * t->matrix.m * t->matrix.n;
}

static int64_t tiles_of(const product *p, const tiling *t) {
    return p->groups * phase_count(p) * vulkan_ceil_div(phase_rows(p), tile_rows(t)) *
           vulkan_ceil_div(p->columns, tile_columns(t));
}

static tiling direct(uint32_t row_lanes, uint32_t column_lanes, uint32_t rows, uint32_t quads) {
    return (tiling){METHOD_DIRECT, row_lanes, column_lanes, rows, quads, .slices = 1, .splits = 1};
}

/* ---- Processors ---- */

/* A subgroup is one vector register, and a load costs something for each lane. So the lanes share
 * the weights, and each value that is loaded serves many sums. The time to compile grows with the
 * tile, which a small product would not repay. */
static tiling tile_for_processor(const vulkan_features *features, const product *p) {
    const uint32_t lanes = power_of_two_from(features->subgroup_size, FEW_INVOCATIONS);
    const int64_t rows = phase_rows(p), quads = vulkan_ceil_div(p->columns, 4);
    if (rows <= 2)
        return direct(1, lanes, (uint32_t)rows, 1);
    const bool small =
        (double)rows * (double)(p->columns * p->groups) * (double)(p->taps * p->inputs) <
        SMALL_PRODUCT;
    tiling t = direct(lanes, 1, small ? 1 : even_share(vulkan_ceil_div(rows, lanes), 8),
                      even_share(quads, small ? 4 : 8));
    if (features->subgroup_shuffle && lanes >= features->min_subgroup_size &&
        lanes <= features->max_subgroup_size) {
        t.method = METHOD_SHUFFLE;
        t.subgroup_size = lanes;
    }
    return t;
}

/* ---- GPUs ---- */

/* Each weight is read once, by lanes that lie along the columns and share the terms. */
static tiling tile_for_few_rows(const vulkan_features *features, const product *p) {
    const uint32_t invocations = features->max_invocations < INVOCATIONS ? 128 : INVOCATIONS;
    const uint32_t lanes = power_of_two_from(vulkan_ceil_div(p->columns, 4), 16);
    tiling t = direct(1, lanes, (uint32_t)phase_rows(p), 1);
    t.slices = power_of_two_from(p->inputs / 16, at_most(invocations / lanes, 32));
    return t;
}

static tiling tile_for_few_channels(const vulkan_features *features, const product *p) {
    tiling t = direct(FEW_INVOCATIONS, 1, 1, even_share(vulkan_ceil_div(p->columns, 4), 4));
    const uint32_t most = is_mobile(features) ? 2 : 4;
    while (t.rows < most && tiles_of(p, &t) >= 32 * cores_of(features))
        t.rows *= 2;
    return t;
}

/* Phones, and Intel's GPUs before those whose subgroups have 16 lanes or more, offer cooperative
 * matrices that are reported to be slow or wrong. */
static bool trusts_matrices(const vulkan_features *features) {
    return !is_mobile(features) &&
           (features->vendor != VENDOR_INTEL || features->min_subgroup_size >= 16);
}

/* Lays subgroups over the tile, so that each has a block of whole matrices as square as can be. */
static bool make_cooperative(const vulkan_features *features, vulkan_matrix_shape matrix,
                             tiling *t) {
    const uint32_t size = features->min_subgroup_size <= 32 && features->max_subgroup_size >= 32
                              ? 32
                              : features->max_subgroup_size;
    uint32_t rows = tile_rows(t), columns = tile_columns(t), down = 1, across = 1;
    if (!size || !matrix.f32_sums || rows % matrix.m || columns % matrix.n || matrix.n % 8 ||
        32 % matrix.k || matrix.k % 8)
        return false;
    while (down * across * size < INVOCATIONS) {
        const bool can_go_down = rows / down % (2 * matrix.m) == 0;
        const bool can_go_across = columns / across % (2 * matrix.n) == 0;
        if (can_go_down && (!can_go_across || rows / down >= columns / across))
            down *= 2;
        else if (can_go_across)
            across *= 2;
        else
            return false;
    }
    t->method = METHOD_COOPERATIVE;
    t->depth = 32;
    t->matrix = matrix;
    t->subgroup_size = size;
    t->subgroups_down = down;
    t->subgroups_across = across;
    return true;
}

/* A rough count of one core's cycles, for one that does 128 multiplications and reads 32 bytes in
 * each. Cooperative matrices do four times as much, on half the bytes. */
static double estimate(const vulkan_features *features, const product *p, const tiling *t) {
    const double rows = tile_rows(t), columns = tile_columns(t), area = rows * columns;
    const double cores = (double)cores_of(features), tiles = (double)tiles_of(p, t) * t->splits;
    const double term = t->method == METHOD_COOPERATIVE ? area / 512 + (rows + columns) / 16
                                                        : area / 128 + (rows + columns) / 8;
    const double terms = ceil((double)padded_terms(p) / t->splits / t->depth) * t->depth;
    /* A core needs two workgroups, so that one computes while the other waits. */
    const double time = fmax(tiles / cores + 0.5, 2) * (terms * term + area / 8);
    /* Splits write their sums to memory, and a second dispatch reads them. */
    return time + (t->splits > 1 ? 4000 + 2 * area * tiles / cores : 0);
}

/* False if the device has room for no tile. */
static bool tile_through_shared_memory(const vulkan_features *features, const product *p,
                                       int64_t least_splits, int64_t most_splits, tiling *best) {
    /* Column lanes, rows and quads: 128 by 128, 128 by 64, 64 by 64, 128 by 32 and 32 by 64. */
    static const uint32_t shapes[][3] = {{16, 8, 2}, {16, 8, 1}, {16, 4, 1}, {8, 4, 1}, {16, 2, 1}};
    const bool cooperative =
        p->x_dtype == GRAFT_F16 && p->w->dtype == GRAFT_F16 && trusts_matrices(features);
    double least = INFINITY;
    for (size_t i = is_mobile(features); i < sizeof shapes / sizeof *shapes; i++) {
        const uint32_t *shape = shapes[i];
        tiling t = direct(INVOCATIONS / shape[0], shape[0], shape[1], shape[2]);
        t.method = METHOD_TILED;
        t.depth = 16;
        for (uint32_t m = 0; cooperative && m < features->matrix_shape_count; m++)
            if (make_cooperative(features, features->matrix_shapes[m], &t))
                break;
        if (tile_shared_bytes(&t) > features->max_shared_bytes)
            continue;
        for (t.splits = (uint32_t)least_splits; t.splits <= most_splits; t.splits++) {
            const double time = estimate(features, p, &t);
            if (time < least) {
                least = time;
                *best = t;
            }
            if (tiles_of(p, &t) * t.splits >= 2 * cores_of(features))
                break;
        }
    }
    return least < INFINITY;
}

static bool shared_memory_pays(const vulkan_features *features, const product *p) {
    /* Arm's GPUs keep shared memory in their cache. */
    return features->vendor != VENDOR_ARM && features->max_invocations >= INVOCATIONS &&
           features->max_group_size[0] >= INVOCATIONS && p->inputs >= FEW_INPUTS &&
           (p->columns > FEW_COLUMNS || p->inputs > 4 * FEW_COLUMNS);
}

tiling choose_tiling(const vulkan_features *features, const product *p, bool direct_only,
                     int64_t most_splits) {
    const int64_t terms = padded_terms(p), least = vulkan_ceil_div(terms, LONGEST_SUM);
    int64_t most = at_most(terms / SHORTEST_SPLIT, at_most(most_splits, MOST_SPLITS));
    most = most < least || features->is_cpu ? least : most;
    tiling t;
    if (features->is_cpu)
        t = tile_for_processor(features, p);
    else if (phase_rows(p) <= FEW_ROWS)
        t = tile_for_few_rows(features, p);
    else if (!direct_only && shared_memory_pays(features, p) &&
             tile_through_shared_memory(features, p, least, most, &t))
        return t;
    else
        t = tile_for_few_channels(features, p);
    /* A split costs a second dispatch, which only a long sum on an idle GPU repays. */
    t.splits = (uint32_t)least;
    while (2 * (int64_t)t.splits <= most && terms / t.splits / t.slices >= 2 * SHORTEST_SPLIT &&
           tiles_of(p, &t) * t.splits < 4 * cores_of(features))
        t.splits *= 2;
    return t;
}

tiling choose_depthwise_tiling(const vulkan_features *features, const product *p) {
    const int64_t width = axis_positions(p, p->axis_count - 1);
    const int64_t quads = vulkan_ceil_div(p->columns, 4);
    tiling t = direct(FEW_INVOCATIONS, 1, even_share(width, 4), 1);
    t.method = METHOD_DEPTHWISE;
    if (features->is_cpu) {
        t.row_lanes = power_of_two_from(features->subgroup_size, FEW_INVOCATIONS);
        t.rows = even_share(width, 8);
    } else if (p->x_channel == 1) {
        t.column_lanes = power_of_two_from(quads, quads % 16 ? 8 : 16);
        t.row_lanes = 2 * FEW_INVOCATIONS / t.column_lanes;
    } else {
        t.rows = 1; /* neighbouring lanes then read neighbouring elements */
    }
    return t;
}
