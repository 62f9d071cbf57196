/* Attention as one stage. An item is a block of one head's queries, which passes over the keys in
 * blocks with a running softmax, so the scores never leave the nearest cache. */
#include "attention.h"

#include "../../common/attention.h"
#include "../conv/product.h"
#include "../conv/strip.h"
#include "program.h"
#include "rows.h"

#include <float.h>

enum { KEY_BLOCK = 96, MOST_ROW_KEYS = 1 << 16, PRODUCTS_PER_WORK = 32 };
enum { QUERY, KEY, VALUE, FIRST_MASK, MOST_OPERANDS = FIRST_MASK + ATTENTION_MAX_MASKS + 1 };

typedef struct attention_stage {
    simd_stage head;
    attention found;
    simd_view views[MOST_OPERANDS]; /* in the order of attention_operand_at */
    bool by_rows;                   /* too few queries for the lanes: an item is one of them */
    size_t blocks;                  /* items in a batch */
    size_t row_floats;              /* of a row of any buffer */
} attention_stage;

typedef struct attention_item {
    const attention_stage *stage;
    const simd_isa *isa;
    simd_block operands[MOST_OPERANDS]; /* each from the item's first query on */
    size_t queries;
} attention_item;

static simd_block flipped(simd_block block) {
    return (simd_block){block.data, block.dtype, block.column_stride, block.row_stride};
}

static void mask_scores(const attention_item *item, size_t first_key, size_t keys, size_t width,
                        float *scores, float *values) {
    const attention *found = &item->stage->found;
    for (size_t i = 0; i < found->mask_count; i++) {
        simd_block from = flipped(item->operands[FIRST_MASK + i]);
        from.data += first_key * from.row_stride * graft_dtype_size(from.dtype);
        const score_mask mask = {values, width > 1 && !from.column_stride, from.dtype == GRAFT_BOOL,
                                 found->masks[i].hides, found->masks[i].number};
        const simd_block to = simd_dense_block(values, GRAFT_F32, mask.by_row ? 1 : width);
        item->isa->block->move(&to, &from, keys, mask.by_row ? 1 : item->queries);
        item->isa->attention->mask(&mask, scores, keys, width);
    }
}

static void attend_row(const attention_item *item, float *scores) {
    const attention *found = &item->stage->found;
    const simd_block *operands = item->operands;
    const size_t keys = (size_t)found->keys;
    item->isa->attention->score_row((float *)operands[QUERY].data, (size_t)found->depth,
                                    (float *)operands[KEY].data, operands[KEY].row_stride, keys,
                                    found->scale, scores);
    mask_scores(item, 0, keys, 1, scores, scores + item->stage->row_floats);
    item->isa->row->softmax(scores, scores, 1, keys, false);
    if (found->zero_nan_weights && isnan(scores[0]))
        memset(scores, 0, keys * sizeof *scores);
    const simd_strip out = {(float *)operands[FIRST_MASK + found->mask_count].data, 0, 1,
                            (size_t)found->value_depth};
    item->isa->strip->sum_rows(&out, (float *)operands[VALUE].data, operands[VALUE].row_stride,
                               scores, keys);
}

running_softmax simd_begin_softmax(float *memory, size_t width) {
    const running_softmax softmax = {memory, memory + width, memory + 2 * width};
    for (size_t i = 0; i < width; i++) {
        softmax.largest[i] = -FLT_MAX; /* finite, so that a hidden score less this is not NaN */
        softmax.sum[i] = 0;
    }
    return softmax;
}

static size_t buffer_rows(const attention *found) {
    const size_t scores = KEY_BLOCK + ATTENTION_SLACK_ROWS;
    return (size_t)(found->depth + found->value_depth) + ATTENTION_SLACK_ROWS + SOFTMAX_ROWS +
           scores + KEY_BLOCK;
}

static void attend_block(const attention_item *item, float *queries) {
    const attention *found = &item->stage->found;
    const simd_isa *isa = item->isa;
    const simd_block *key = &item->operands[KEY], *value = &item->operands[VALUE];
    const size_t depth = (size_t)found->depth, value_depth = (size_t)found->value_depth;
    const size_t vectors = simd_divide_up(item->queries, isa->lanes), width = vectors * isa->lanes;
    float *out = queries + depth * width;
    const running_softmax softmax =
        simd_begin_softmax(out + (value_depth + ATTENTION_SLACK_ROWS) * width, width);
    float *scores = softmax.largest + SOFTMAX_ROWS * width;

    const simd_block given = flipped(item->operands[QUERY]);
    const simd_block held = simd_dense_block(queries, GRAFT_F32, width);
    isa->block->move(&held, &given, depth, item->queries);
    simd_scale_floats(isa, queries, depth * width, found->scale);
    for (size_t first = 0; first < (size_t)found->keys; first += KEY_BLOCK) {
        const size_t keys = simd_min(KEY_BLOCK, (size_t)found->keys - first);
        isa->attention->multiply(&(attention_product){(float *)key->data + first * key->row_stride,
                                                      queries, NULL, scores, key->row_stride,
                                                      key->column_stride, keys, depth, vectors});
        mask_scores(item, first, keys, width, scores,
                    scores + (KEY_BLOCK + ATTENTION_SLACK_ROWS) * width);
        isa->attention->weigh(&softmax, scores, keys, vectors);
        isa->attention->multiply(&(attention_product){
            (float *)value->data + first * value->row_stride, scores, first ? softmax.keep : NULL,
            out, value->column_stride, value->row_stride, value_depth, keys, vectors});
    }
    isa->attention->divide(out, value_depth, vectors, softmax.sum, found->zero_nan_weights);
    const simd_block result = flipped(simd_dense_block(out, GRAFT_F32, width));
    isa->block->move(&item->operands[FIRST_MASK + found->mask_count], &result, item->queries,
                     value_depth);
}

static void run_attention(const simd_stage *head, const simd_job *job) {
    const attention_stage *stage = (const attention_stage *)head;
    const size_t queries = (size_t)stage->found.queries;
    const size_t unit = stage->by_rows ? 1 : job->isa->lanes;
    const simd_range share = simd_share(head->items, job->piece, job->pieces);
    attention_item item;
    item.stage = stage;
    item.isa = job->isa;
    for (size_t index = share.first; index < share.end; index++) {
        const simd_range units =
            simd_share(simd_divide_up(queries, unit), index % stage->blocks, stage->blocks);
        const size_t first = units.first * unit;
        const attention_operand *from;
        item.queries = simd_min(units.end * unit, queries) - first;
        for (size_t i = 0; (from = attention_operand_at((attention *)&stage->found, i)); i++) {
            const graft_dtype dtype = stage->views[i].dtype;
            const int64_t offset = from->offset +
                                   strided_offset(&from->batch, (int64_t)(index / stage->blocks)) +
                                   (i == KEY || i == VALUE ? 0 : (int64_t)first * from->row_stride);
            item.operands[i] = (simd_block){
                simd_view_data(&stage->views[i], job) + (size_t)offset * graft_dtype_size(dtype),
                dtype, (ptrdiff_t)from->row_stride, (ptrdiff_t)from->column_stride};
        }
        (stage->by_rows ? attend_row : attend_block)(&item, job->local);
    }
}

static void divide_work(attention_stage *stage, const simd_isa *isa) {
    const attention *found = &stage->found;
    const size_t queries = (size_t)found->queries, keys = (size_t)found->keys;
    const size_t width = isa->attention->most_vectors * isa->lanes;
    stage->by_rows = 3 * queries <= isa->lanes && keys <= MOST_ROW_KEYS &&
                     found->query.column_stride == 1 && found->key.column_stride == 1 &&
                     found->value.column_stride == 1;
    stage->blocks = stage->by_rows ? queries : simd_divide_up(queries, width);
    stage->row_floats =
        stage->by_rows ? simd_round_up(keys + ATTENTION_SLACK_ROWS, LINE_FLOATS) : width;
    /* A row reads a key for each product, where a block shares it. */
    const double products = (double)found->batches * (double)keys *
                            (double)(found->depth + found->value_depth + PRODUCTS_PER_WORK) *
                            (double)(stage->by_rows ? 4 * queries : queries);
    stage->head = (simd_stage){
        run_attention, .work = (size_t)fmin(products / PRODUCTS_PER_WORK, (double)(SIZE_MAX >> 1)),
        .local_bytes =
            (stage->by_rows ? 2 : buffer_rows(found)) * stage->row_floats * sizeof(float),
        .items = (size_t)found->batches * stage->blocks};
}

static void plan_attention(simd_plan *plan, const graft_node *node) {
    attention_stage *stage = simd_plan_allocate(plan, sizeof *stage);
    (void)node;
    if (!stage)
        return;
    attention *found = &stage->found;
    match_attention(plan->step, found);
    claim_attention(plan->step, found);
    for (size_t i = 0; i < FIRST_MASK + found->mask_count; i++) {
        const graft_tensor *tensor = attention_operand_at(found, i)->tensor;
        stage->views[i] =
            i > QUERY && i < FIRST_MASK && tensor == attention_operand_at(found, i - 1)->tensor
                ? stage->views[i - 1]
                : simd_as_dtype(plan, tensor, i < FIRST_MASK ? GRAFT_F32 : tensor->dtype);
    }
    simd_view *output = &stage->views[FIRST_MASK + found->mask_count];
    *output = simd_dense_output(plan, found->output.tensor, GRAFT_F32);
    divide_work(stage, plan->isa);
    simd_link_stage(plan, &stage->head);
    simd_write_output(plan, found->output.tensor, output);
    plan->step->kernel_name = "attention";
}

bool simd_leads_to_attention(const graft_step *step) {
    attention found;
    return step->size > offsetof(graft_step, claimed_nodes) && match_attention(step, &found) &&
           found.depth <= PRODUCT_MAX_DEPTH && found.value_depth <= PRODUCT_MAX_DEPTH;
}

graft_status simd_prepare_attention(const simd_isa *isa, graft_step *step, graft_reason *reason) {
    return simd_prepare_plan(isa, step, plan_attention, reason);
}
