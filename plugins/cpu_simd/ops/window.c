/* An output row is made in two steps: each input row that it needs is filtered along its length
 * into a slot, where the next output rows may find it again, and the slots are then blended. */
#include "window.h"
#include "walk.h"

enum {
    MAX_TABLE = 1 << 24, /* taps of one axis */
    SLOT_FLOATS = 1024,  /* longer rows are cut into spans */
    MOST_SLOTS = 16
};

typedef struct window_stage {
    simd_stage head;
    bool maximum;
    simd_view from, to;
    simd_taps taps[GRAFT_MAX_RANK];
    int64_t shape[GRAFT_MAX_RANK]; /* of the output */
    int order[GRAFT_MAX_RANK];     /* the axes in memory; rows run along order[outer_rank] */
    int outer_rank;
    size_t rows, channels, span; /* `span` is in pixels */
    uint32_t slots; /* one more holds the blend so far, where there are more taps than slots */
} window_stage;

typedef struct row_cache {
    const window_stage *stage;
    const simd_job *job;
    simd_filter along; /* the current span */
    const float *rows[MOST_SLOTS];
    size_t last_used[MOST_SLOTS], clock;
} row_cache;

static size_t slot_floats(const window_stage *stage) {
    return stage->span * stage->channels;
}

static uint32_t slot_of(row_cache *cache, const float *row) {
    uint32_t slot = 0;
    for (uint32_t i = 1; i < cache->stage->slots && cache->rows[slot] != row; i++)
        if (cache->rows[i] == row || cache->last_used[i] < cache->last_used[slot])
            slot = i;
    if (cache->rows[slot] != row) {
        cache->rows[slot] = cache->along.from = row;
        cache->along.to = cache->job->local + slot * slot_floats(cache->stage);
        cache->job->isa->window->filter(&cache->along);
    }
    cache->last_used[slot] = ++cache->clock;
    return slot;
}

static void blend(const row_cache *cache, simd_tap *slots, uint32_t count, float *to) {
    simd_filter across = {.maximum = cache->stage->maximum,
                          .from = cache->job->local,
                          .stride = slot_floats(cache->stage),
                          .to = to,
                          .pixels = 1,
                          .channels = cache->along.pixels * cache->stage->channels,
                          .taps = {(uint32_t[]){0, count}, slots, count, count}};
    cache->job->isa->window->filter(&across);
}

/* Counts through every combination of the taps of an output row's outer axes. */
typedef struct tap_counter {
    int count;
    struct {
        const simd_tap *first, *end, *now;
        ptrdiff_t stride;
    } axes[GRAFT_MAX_RANK];
} tap_counter;

static bool next_combination(tap_counter *counter) {
    for (int i = 0; i < counter->count; i++) {
        if (++counter->axes[i].now < counter->axes[i].end)
            return true;
        counter->axes[i].now = counter->axes[i].first;
    }
    return false;
}

static void blend_combinations(row_cache *cache, tap_counter *counter, const float *from,
                               float *sum, float *to) {
    simd_tap slots[MOST_SLOTS];
    uint32_t count = 0;
    do {
        if (count == cache->stage->slots) {
            blend(cache, slots, count, sum);
            slots[0] = (simd_tap){cache->stage->slots, 1};
            count = 1;
        }
        const float *row = from;
        float weight = 1;
        for (int i = 0; i < counter->count; i++) {
            row += counter->axes[i].now->index * counter->axes[i].stride;
            weight *= counter->axes[i].now->weight;
        }
        slots[count++] = (simd_tap){slot_of(cache, row), weight};
    } while (next_combination(counter));
    blend(cache, slots, count, to);
}

static void make_row(row_cache *cache, size_t row, const float *from, simd_block to) {
    const window_stage *stage = cache->stage;
    tap_counter counter;
    counter.count = 0;
    for (int i = stage->outer_rank - 1; i >= 0; i--) {
        int axis = stage->order[i];
        ptrdiff_t index = (ptrdiff_t)(row % stage->shape[axis]);
        ptrdiff_t stride = simd_view_stride(&stage->from, axis);
        const simd_taps *taps = &stage->taps[axis];
        row /= stage->shape[axis];
        to.data += index * simd_view_stride(&stage->to, axis) * (ptrdiff_t)sizeof(float);
        if (!taps->starts) {
            from += index * stride;
            continue;
        }
        int added = counter.count++;
        counter.axes[added].first = counter.axes[added].now = taps->taps + taps->starts[index];
        counter.axes[added].end = taps->taps + taps->starts[index + 1];
        counter.axes[added].stride = stride;
    }
    size_t pixels = cache->along.pixels;
    float *sum = cache->job->local + stage->slots * slot_floats(stage);
    bool direct = simd_block_is_dense(&to, pixels, stage->channels);
    blend_combinations(cache, &counter, from, sum, direct ? (float *)to.data : sum);
    if (!direct) {
        simd_block made = simd_dense_block(sum, GRAFT_F32, stage->channels);
        cache->job->isa->block->move(&to, &made, pixels, stage->channels);
    }
}

static void run_window(const simd_stage *head, const simd_job *job) {
    enum { BAND = 16 }; /* rows that one span goes down before the next span's turn */
    const window_stage *stage = (const window_stage *)head;
    int axis = stage->order[stage->outer_rank];
    size_t width = stage->shape[axis], spans = simd_divide_up(width, stage->span);
    const float *from = (const float *)simd_view_data(&stage->from, job);
    float *to = (float *)simd_view_data(&stage->to, job);
    ptrdiff_t to_stride = simd_view_stride(&stage->to, axis);
    simd_range share =
        simd_share(simd_divide_up(stage->rows, BAND) * spans, job->piece, job->pieces);
    for (size_t item = share.first; item < share.end; item++) {
        size_t x = item % spans * stage->span, first_row = item / spans * BAND;
        row_cache cache = {stage, job,
                           .along = {.maximum = stage->maximum,
                                     .stride = simd_view_stride(&stage->from, axis),
                                     .pixels = simd_min(stage->span, width - x),
                                     .channels = stage->channels,
                                     .taps = {stage->taps[axis].starts + x, stage->taps[axis].taps,
                                              stage->taps[axis].fewest, stage->taps[axis].most}}};
        simd_block span = {(char *)(to + (ptrdiff_t)x * to_stride), GRAFT_F32, to_stride, 1};
        for (size_t row = first_row; row < simd_min(first_row + BAND, stage->rows); row++)
            make_row(&cache, row, from, span);
    }
}

simd_taps simd_make_taps(simd_plan *plan, int64_t inputs, int64_t outputs, double most,
                         simd_taps_fn *function, const void *axis) {
    if (inputs > INT32_MAX || !((double)outputs * most <= MAX_TABLE)) {
        plan->status = graft_fail(plan->reason, GRAFT_UNSUPPORTED, NULL,
                                  "an axis needs %g weights, more than the %d that a table holds",
                                  (double)outputs * most, MAX_TABLE);
        return (simd_taps){0};
    }
    simd_taps table = {simd_plan_allocate(plan, (outputs + 1) * sizeof *table.starts),
                       .fewest = SIZE_MAX};
    table.taps = simd_plan_allocate(plan, outputs * (size_t)most * sizeof *table.taps);
    for (int64_t i = 0; i < outputs && plan->status == GRAFT_OK; i++) {
        size_t count = function(axis, i, table.taps + table.starts[i]);
        table.starts[i + 1] = table.starts[i] + count;
        table.fewest = simd_min(table.fewest, count);
        table.most = simd_max(table.most, count);
        if (count == 0)
            plan->status = graft_fail(plan->reason, GRAFT_UNSUPPORTED, NULL,
                                      "the window of output %lld holds no input", (long long)i);
    }
    return table;
}

static size_t same_place(const void *axis, int64_t output, simd_tap *taps) {
    (void)axis;
    *taps = (simd_tap){output, 1};
    return 1;
}

/* The layout of both tensors. Plain rows are filtered a value at a time, which costs more than a
 * conversion, unless it is a larger output that would need one. */
static graft_layout layout_for(const simd_plan *plan, const graft_tensor *x, const graft_tensor *y,
                               const simd_taps *axes) {
    bool grows = graft_element_count(y) > graft_element_count(x);
    bool plain = x->rank < 3 || axes[1].starts || (grows && (y->hints & GRAFT_HINT_PLAIN));
    if (plain)
        return GRAFT_LAYOUT_PLAIN;
    return (size_t)x->shape[1] >= plan->isa->lanes ? GRAFT_LAYOUT_CHANNELS_LAST : x->layout;
}

void simd_add_window(simd_plan *plan, const graft_node *node, const simd_taps *axes, bool maximum) {
    graft_tensor *x = node->inputs[0], *y = node->outputs[0];
    graft_set_layout(y, layout_for(plan, x, y, axes));
    if (x->layout != y->layout)
        graft_set_layout(x, y->layout);
    window_stage stage = {.maximum = maximum, .outer_rank = y->rank - 1, .channels = 1, .rows = 1};
    stage.from = simd_as_dtype(plan, x, GRAFT_F32);
    stage.to =
        y->dtype == GRAFT_F32 ? simd_view_of(y, y->rank) : simd_scratch_like(plan, y, GRAFT_F32);
    memcpy(stage.taps, axes, y->rank * sizeof *axes);
    memcpy(stage.shape, y->shape, sizeof stage.shape);
    simd_memory_order(y, stage.order);
    if (stage.outer_rank > 0 && !axes[stage.order[stage.outer_rank]].starts)
        stage.channels = y->shape[stage.order[stage.outer_rank--]];
    int along = stage.order[stage.outer_rank];
    if (!axes[along].starts)
        stage.taps[along] =
            simd_make_taps(plan, x->shape[along], y->shape[along], 1, same_place, NULL);
    stage.slots = 1;
    for (int i = 0; i < stage.outer_rank; i++) {
        stage.rows *= y->shape[stage.order[i]];
        stage.slots = simd_min(stage.slots * simd_max(axes[stage.order[i]].most, 1), MOST_SLOTS);
    }
    stage.slots = simd_max(stage.slots, 2);
    stage.span = simd_min(y->shape[along], simd_max(SLOT_FLOATS / stage.channels, 1));
    stage.head =
        (simd_stage){.run = run_window,
                     .work = graft_element_count(x) + graft_element_count(y),
                     .local_bytes = (stage.slots + 1) * slot_floats(&stage) * sizeof(float)};
    plan->step->kernel_name = "window";
    simd_add_stage(plan, &stage, sizeof stage);
    if (y->dtype != GRAFT_F32) {
        simd_space space = simd_space_of(y);
        simd_view to = simd_view_of(y, y->rank);
        simd_add_copy(plan, &space, &to, &stage.to);
    }
}
