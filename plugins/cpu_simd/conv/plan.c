/* The search for a layer's method and a chain's tiling, by the cost model. */
#include "chain.h"
#include "cost.h"
#include "rules.h"

enum {
    MAX_CUTS = 20,     /* ways to cut an axis into blocks */
    MAX_METHODS = 14,  /* for an axis */
    PATIENCE = 2,      /* steps that the search for a block goes on without a gain */
    FINALISTS = 4,     /* methods whose tilings are searched */
    MAX_BLOCK = 16384, /* pixels in a block, unless its smallest is larger */
    MAX_DOT_VECTORS = 2
};

/* A lean layer gives up half its speed to save a worker this much scratch. */
static const double lean_bytes = 64e3;

/* One way to cut an axis into blocks, and what each layer then does along it. */
typedef struct axis_cut {
    size_t extent;
    double largest; /* a whole block over the average one */
    axis_load loads[MAX_CHAIN];
} axis_cut;

typedef struct search {
    const conv_layer *layers;
    size_t count, workers;
    conv_tiling best;
} search;

static void measure_cut(const search *s, int axis, size_t extent, axis_cut *cut) {
    const size_t size = s->layers[s->count - 1].axes[axis].out_size;
    size_t extents[2] = {extent, size % extent};
    const size_t blocks[2] = {size / extent, size % extent != 0};
    *cut = (axis_cut){.extent = extent,
                      .largest = (double)(extent * (blocks[0] + blocks[1])) / (double)size};
    for (size_t i = s->count; i-- > 0;)
        for (int kind = 0; kind < 2 && blocks[kind]; kind++) {
            const conv_axis *along = &s->layers[i].axes[axis];
            extents[kind] = simd_max(simd_min(extents[kind], along->out_size), 1);
            extents[kind] = simd_load_axis(&cut->loads[i], along, extents[kind], blocks[kind]);
            /* The blocks at both ends meet padding, which the layer before does not compute. */
            const ptrdiff_t first = along->phases->first_input;
            const size_t spared = first < 0 ? 2 * (size_t)-first / (blocks[0] + blocks[1]) : 0;
            extents[kind] -= simd_min(spared, extents[kind]);
        }
}

/* Blocks are whole tiles of every phase. */
static size_t block_unit(const search *s, int axis) {
    size_t unit = 1;
    for (size_t i = 0; i < s->count; i++) {
        const conv_axis *along = &s->layers[i].axes[axis];
        const size_t tile = along->method.tile > 1 ? along->method.tile * along->spread : 1;
        unit = simd_max(unit, tile) * along->phase_count;
    }
    return unit;
}

/* 1, 2, 3, 4, 6, 8, 12... */
static size_t more_blocks(size_t blocks) {
    return blocks + simd_max(blocks % 3 ? blocks / 2 : blocks / 3, 1);
}

/* From the largest blocks to the smallest. */
static size_t list_cuts(const search *s, int axis, axis_cut cuts[MAX_CUTS]) {
    const size_t size = s->layers[s->count - 1].axes[axis].out_size;
    const size_t unit = block_unit(s, axis);
    const size_t units = simd_divide_up(size, unit);
    size_t count = 0;
    size_t blocks = layer_sets(s->layers, axis) > 1 ? units : simd_divide_up(size, MAX_BLOCK);
    for (size_t last = 0; count < MAX_CUTS && last != 1; blocks = more_blocks(blocks)) {
        const size_t block_units = count + 1 < MAX_CUTS ? simd_divide_up(units, blocks) : 1;
        if (block_units != last)
            measure_cut(s, axis, simd_min(block_units * unit, size), &cuts[count++]);
        last = block_units;
    }
    return count;
}

static layer_link link_before(const search *s, size_t layer) {
    if (layer == 0 || layer == s->count)
        return LINK_TENSOR;
    return simd_feeds_ring(&s->layers[layer - 1]) ? LINK_RING : LINK_IMAGE;
}

static layer_cost cost_of(const search *s, size_t layer, const axis_cut *const cuts[CONV_AXES],
                          size_t slices) {
    const axis_load *const loads[CONV_AXES] = {&cuts[0]->loads[layer], &cuts[1]->loads[layer],
                                               &cuts[2]->loads[layer], &cuts[3]->loads[layer]};
    return simd_layer_cost(&s->layers[layer], loads, slices, s->workers, link_before(s, layer),
                           link_before(s, layer + 1));
}

static double estimate(const search *s, const axis_cut *const cuts[CONV_AXES], size_t slices) {
    const conv_layer *layer = s->layers;
    const size_t shares = slices <= layer->groups ? layer->groups : layer->groups * layer->panels;
    double blocks = 1;
    double largest = (double)simd_round_up(shares, slices) / (double)shares;
    for (int axis = 0; axis < CONV_AXES; axis++) {
        blocks *= cuts[axis]->loads[0].blocks;
        largest *= cuts[axis]->largest;
    }
    /* A worker's further slices of the only block repeat nothing, while they are whole chunks. */
    const bool shared = s->count == 1 && blocks == 1 && slices_share_inputs(layer) &&
                        layer->groups == 1 && layer_phases(layer) == 1 &&
                        slices * CHUNK_COLUMNS <= layer->columns;
    layer_cost costs[MAX_CHAIN];
    double held = 0;
    for (size_t i = 0; i < s->count; i++) {
        costs[i] = cost_of(s, i, cuts, shared ? simd_min(slices, s->workers) : slices);
        held += costs[i].scratch_bytes;
    }
    const double cycles =
        simd_run_cycles(layer->isa, costs, s->count, blocks * (double)slices, largest, s->workers);
    return layer->lean ? cycles * (1 + held / lean_bytes) : cycles;
}

/* Later layers can follow a slice of the channels only if they keep channels apart. */
static size_t most_slices(const search *s) {
    const conv_layer *first = s->layers;
    for (size_t i = 1; i < s->count; i++)
        if (s->layers[i].kind != PRODUCT_DEPTHWISE || first->groups > 1 ||
            (layer_is_narrow(&s->layers[i]) && !s->layers[i].slide))
            return 1;
    return first->groups * first->panels;
}

/* Returns the cycles of the block's best slicing. */
static double try_block(search *s, const axis_cut *const cuts[CONV_AXES]) {
    const size_t most = most_slices(s);
    const size_t groups = simd_max(s->layers->groups, 1); /* it is, but the analyzer cannot tell */
    double least = INFINITY;
    for (size_t wanted = 1, tried = 0; tried < most;) {
        tried = simd_min(wanted <= groups ? wanted : simd_round_up(wanted, groups), most);
        const double cycles = estimate(s, cuts, tried);
        if (cycles > least)
            break;
        least = cycles;
        if (cycles < s->best.cycles)
            s->best =
                (conv_tiling){{cuts[0]->extent, cuts[1]->extent, cuts[2]->extent, cuts[3]->extent},
                              tried,
                              cycles};
        wanted = tried < s->workers && 2 * tried > s->workers ? s->workers : 2 * tried;
    }
    return least;
}

typedef struct cut_lists {
    axis_cut cuts[CONV_AXES][MAX_CUTS];
    size_t counts[CONV_AXES];
} cut_lists;

struct conv_planner {
    size_t workers;
    cut_lists lists;
};

conv_planner *simd_new_planner(const graft_step *step) {
    conv_planner *planner = step->host->allocate(step->host, sizeof *planner);
    if (planner)
        planner->workers = step->workers->count;
    return planner;
}

/* Blocks grow from the smallest in steps: first in height, then in depth, then over the batch.
 * False past the last step. */
static bool choose_rows(const cut_lists *lists, size_t steps, const axis_cut *chosen[CONV_AXES]) {
    for (int axis = AXIS_Y; axis >= 0; axis--) {
        const size_t taken = simd_min(steps, lists->counts[axis] - 1);
        chosen[axis] = &lists->cuts[axis][lists->counts[axis] - 1 - taken];
        steps -= taken;
    }
    return steps == 0;
}

/* Grows a block of one width from `steps` while that pays, and returns the best count of steps. */
static size_t grow_block(search *s, const cut_lists *lists, const axis_cut *width, size_t steps) {
    const axis_cut *chosen[CONV_AXES] = {[AXIS_X] = width};
    size_t best = steps;
    double least = INFINITY;
    for (; steps <= best + PATIENCE && choose_rows(lists, steps, chosen); steps++) {
        const size_t rows =
            chosen[AXIS_N]->extent * chosen[AXIS_Z]->extent * chosen[AXIS_Y]->extent;
        if (least < INFINITY && rows * width->extent > MAX_BLOCK)
            break;
        const double cycles = try_block(s, chosen);
        if (cycles < least) {
            least = cycles;
            best = steps;
        }
    }
    return best;
}

/* Whether the layers take only a few microseconds. The cost model expects their weights to come
 * from afar, and would share them out; but a small network keeps them near, and runs alone. */
static bool are_brief(const conv_layer *layers, size_t count) {
    enum { MOST_VECTORS = 36000, ROWS_FOR_A_FETCH = 4 };
    double vectors = 0;
    for (const conv_layer *layer = layers; layer < layers + count; layer++) {
        if (layer->kind == PRODUCT_DEPTHWISE || !layer_has_weights(layer))
            return false;
        const double outputs = (double)graft_element_count(layer->output.tensor);
        const double rows = outputs / (double)(layer->groups * layer->columns);
        const double weights = (double)graft_element_count(layer->weights.tensor);
        /* Few terms do not make many outputs cheap. */
        vectors +=
            fmax((rows + ROWS_FOR_A_FETCH) * weights, 16 * outputs) / (double)layer->isa->lanes;
    }
    return vectors <= MOST_VECTORS;
}

/* A narrower block wants at least about as many rows as a wider one, so each width starts there. */
static conv_tiling search_tilings(conv_planner *planner, const conv_layer *layers, size_t count) {
    search s = {
        layers, count, are_brief(layers, count) ? 1 : planner->workers, {.cycles = INFINITY}};
    cut_lists *lists = &planner->lists;
    for (int axis = 0; axis < CONV_AXES; axis++)
        lists->counts[axis] = list_cuts(&s, axis, lists->cuts[axis]);
    size_t steps = 0;
    for (size_t x = 0, best = 0; x < lists->counts[AXIS_X] && x <= best + PATIENCE; x++) {
        const double before = s.best.cycles;
        steps = grow_block(&s, lists, &lists->cuts[AXIS_X][x], steps ? steps - 1 : 0);
        best = s.best.cycles < before ? x : best;
    }
    return s.best;
}

static size_t list_methods(const conv_axis *axis, conv_method methods[MAX_METHODS]) {
    size_t count = 0;
    methods[count++] = (conv_method){1, 1};
    size_t taps = 0;
    for (size_t i = 0; i < axis->phase_count; i++)
        taps = simd_max(taps, simd_divide_up(axis->phases[i].taps, axis->comb));
    const size_t fewest_cuts = simd_divide_up(taps, TRANSFORM_MAX_POINTS - 1);
    for (size_t cuts = fewest_cuts;
         axis->may_transform && taps > 1 && cuts <= simd_divide_up(taps, 3); cuts++) {
        const size_t run = simd_divide_up(taps, cuts);
        if (cuts > fewest_cuts && run == simd_divide_up(taps, cuts - 1))
            continue;
        /* Of a kernel that is cut, only the largest tiles can gain. */
        const size_t largest = TRANSFORM_MAX_POINTS + 1 - run;
        for (size_t tile = largest;
             tile >= (cuts > 1 ? simd_max(largest - 1, 2) : 2) && count < MAX_METHODS; tile--)
            methods[count++] = (conv_method){tile, cuts};
    }
    return count;
}

/* Whether windows are so far apart that most inputs between them are never read. */
static bool is_sparse(const conv_layer *layer) {
    enum { TYPICAL_BLOCK = 64 };
    for (int i = AXIS_Z; i <= AXIS_X; i++) {
        const conv_axis *axis = &layer->axes[i];
        const size_t extent = simd_min(axis->out_size, TYPICAL_BLOCK * axis->phase_count);
        const size_t terms = simd_divide_up(extent, axis->phase_count) * axis->slots;
        if (simd_axis_most_inputs(axis, extent) > 2 * terms + 1)
            return true;
    }
    return false;
}

typedef struct candidate {
    product_kind kind;
    bool paired;
    conv_method y, x;
    double cycles;
} candidate;

/* Under this share of taps inside the input, it pays to leave out the others. */
static const double most_inside = 0.7;

/* Only a window of half the image or more can come under that. */
static padding_share measure_padding(const conv_layer *layer) {
    enum { MOST_OUTPUTS = 1 << 16 };
    padding_share share = {1, (double)layer->axes[AXIS_N].out_size};
    bool wide = false;
    for (const conv_axis *axis = layer->axes + AXIS_Y; axis <= layer->axes + AXIS_X; axis++) {
        wide = wide || 2 * (axis->phases->taps - 1) * axis->tap_step >= axis->in_size;
        if (axis->out_size > MOST_OUTPUTS)
            return share;
    }
    if (!wide || layer_is_small(layer) || layer->axes[AXIS_Z].slots > 1)
        return share;
    for (int axis = AXIS_Y; axis <= AXIS_X; axis++) {
        const padding_share along = simd_padding_share(&layer->axes[axis]);
        share = (padding_share){share.taps * along.taps, share.outputs * along.outputs};
    }
    return share;
}

static void adopt(conv_layer *layer, const candidate *choice) {
    layer->paired = choice->paired;
    if (layer->kind != PRODUCT_DEPTHWISE)
        simd_layer_set_kind(layer, choice->kind);
    simd_axis_set_method(&layer->axes[AXIS_Y], choice->y);
    simd_axis_set_method(&layer->axes[AXIS_X], choice->x);
    layer->skips_padding = layer->inside.taps < most_inside && layer->kind == PRODUCT_PANEL &&
                           !layer->paired && !layer_is_transformed(layer);
    layer->sparse = !layer_is_transformed(layer) && !layer->slide && is_sparse(layer);
}

static void rank(candidate finalists[FINALISTS], candidate entry) {
    for (int i = 0; i < FINALISTS; i++)
        if (entry.cycles < finalists[i].cycles) {
            const candidate beaten = finalists[i];
            finalists[i] = entry;
            entry = beaten;
        }
}

/* Ranks every method as if the whole image were one block that fitted the cache. */
static void find_finalists(conv_layer *layer, candidate finalists[FINALISTS]) {
    const search s = {layer, 1, 1, {.cycles = INFINITY}};
    conv_method ys[MAX_METHODS];
    conv_method xs[MAX_METHODS];
    const size_t y_count = list_methods(&layer->axes[AXIS_Y], ys);
    const size_t x_count = list_methods(&layer->axes[AXIS_X], xs);
    enum { PLAIN, DOT, PAIRED, WAYS };
    const product_kind kind = layer->kind;
    const bool may_dot = layer->kind == PRODUCT_PANEL && !layer_is_small(layer) &&
                         layer->columns < MAX_DOT_VECTORS * layer->isa->lanes;
    axis_cut whole[CONV_AXES];
    const axis_cut *const cuts[CONV_AXES] = {&whole[0], &whole[1], &whole[2], &whole[3]};
    for (size_t i = 0; i < y_count * x_count; i++)
        for (int way = 0; way < WAYS; way++) {
            candidate entry = {way == DOT ? PRODUCT_DOT : kind, way == PAIRED, ys[i / x_count],
                               xs[i % x_count], 0};
            if ((way == DOT && !may_dot) || (way == PAIRED && !layer->may_pair))
                continue;
            adopt(layer, &entry);
            if ((entry.paired && !simd_can_pair(layer)) ||
                ((i || entry.paired) && !simd_accurate_enough(layer)))
                break;
            for (int axis = i ? AXIS_Y : AXIS_N; way == PLAIN && axis < CONV_AXES; axis++)
                measure_cut(&s, axis, layer->axes[axis].out_size, &whole[axis]);
            /* A matmul that may pair gains even with few rows, which the model cannot see. */
            if (layer->may_pair && !entry.paired && !layer_has_taps(layer))
                continue;
            const layer_cost cost = cost_of(&s, 0, cuts, 1);
            entry.cycles = cost.cycles + cost.spill_cycles / 2;
            rank(finalists, entry);
        }
}

conv_tiling simd_plan_layer(conv_planner *planner, conv_layer *layer) {
    static const double close_enough = 1.25;
    candidate finalists[FINALISTS];
    for (int i = 0; i < FINALISTS; i++)
        finalists[i].cycles = INFINITY;
    layer->inside = measure_padding(layer);
    find_finalists(layer, finalists);
    conv_tiling best = {.cycles = INFINITY};
    int winner = 0;
    for (int i = 0; i < FINALISTS && finalists[i].cycles <= close_enough * finalists[0].cycles;
         i++) {
        adopt(layer, &finalists[i]);
        const conv_tiling tiling = search_tilings(planner, layer, 1);
        if (tiling.cycles < best.cycles) {
            best = tiling;
            winner = i;
        }
    }
    adopt(layer, &finalists[winner]);
    return best;
}

conv_tiling simd_plan_chain(conv_planner *planner, const conv_layer *layers, size_t count) {
    size_t transformed = 0;
    bool sparse = false;
    for (size_t i = 0; i < count; i++) {
        transformed += layer_is_transformed(&layers[i]);
        sparse = sparse || (i && layers[i].sparse);
    }
    /* One layer's overlap would leave the tiles of another ragged. */
    if (sparse || transformed > 1)
        return (conv_tiling){.cycles = INFINITY};
    return search_tilings(planner, layers, count);
}
