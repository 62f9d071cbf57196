/* Matching attention in an offer of a plugin with GRAFT_PLUGIN_FUSES_SUBGRAPHS:
 *
 *     output = softmax(masks(scale * query key^T)) value
 *
 * for each of `batches` matrices, heads included. The transposes, slices, expansions and views
 * around it become strides, so a kernel reads the projections where they lie. */
#ifndef COMMON_ATTENTION_H
#define COMMON_ATTENTION_H

#include "chain.h"
#include "strided.h"

enum { ATTENTION_MAX_MASKS = 3, ATTENTION_MAX_CHAIN = 8 };

/* Element (batch, row, column) is at `offset + strided_offset(&batch, batch) + row * row_stride +
 * column * column_stride` of the tensor, taken as plain and dense. No stride is negative. */
typedef struct attention_operand {
    graft_tensor *tensor;
    int64_t offset, row_stride, column_stride;
    strided_axis batch;
} attention_operand;

/* Floats are multiplied by `number` and added to the scores. Where a bool equals `hides`, the score
 * is replaced by `number`. */
typedef struct attention_mask {
    attention_operand values; /* [queries, keys] */
    float number;
    bool hides;
} attention_mask;

typedef struct attention {
    uint32_t nodes; /* for `claimed_nodes`. Of their outputs, only `output` has memory */
    int64_t batches, queries, keys, depth, value_depth; /* none is 0 */
    attention_operand query;                            /* [queries, depth] */
    attention_operand key;                              /* [keys, depth] */
    attention_operand value;                            /* [keys, value_depth] */
    attention_operand output; /* [queries, value_depth], with neighbouring columns adjacent */
    float scale;              /* finite and above 0 */
    attention_mask masks[ATTENTION_MAX_MASKS]; /* in the order that they apply */
    size_t mask_count;
    bool zero_nan_weights; /* a row whose softmax is NaN, as when all is hidden, has weights of 0 */
} attention;

/* ---- The offer as a graph. A node is its index, or -1. ---- */

typedef struct attention_search {
    const graft_step *step;
    uint32_t allowed; /* the nodes that may be claimed */
    attention *found;
    int first_product, last_product;
    double scale;
    /* For each mask, last first: its tensor, and the scores that it is broadcast to. */
    graft_tensor *masks[ATTENTION_MAX_MASKS];
    const graft_tensor *masked[ATTENTION_MAX_MASKS];
} attention_search;

static inline int attention_writer(const attention_search *search, const graft_tensor *input) {
    const graft_tensor *written = input->view_of ? input->view_of : input;
    for (size_t i = 0; i < search->step->node_count; i++)
        if (search->step->nodes[i]->outputs[0] == written && (search->allowed >> i & 1))
            return (int)i;
    return -1;
}

/* The last node that reads a node's result, if it is of this op. */
static inline int attention_reader(const attention_search *search, int node, const char *op) {
    const uint32_t last = search->step->nodes[node]->outputs[0]->last_use;
    return last != UINT32_MAX && (search->allowed >> last & 1) &&
                   node_is(search->step->nodes[last], op)
               ? (int)last
               : -1;
}

static inline bool attention_has_function(const graft_node *node, const char *function) {
    return (node_is(node, "binary") || node_is(node, "unary")) &&
           strcmp(graft_attr_string(node, "function"), function) == 0;
}

static inline bool attention_scalar(const graft_tensor *tensor, float *number) {
    if (!tensor->constant || graft_element_count(tensor) != 1 ||
        (tensor->dtype != GRAFT_F32 && tensor->dtype != GRAFT_F16))
        return false;
    *number = tensor->dtype == GRAFT_F32 ? *(const float *)tensor->constant
                                         : graft_f16_to_f32(*(const uint16_t *)tensor->constant);
    return true;
}

/* The input that a node multiplies or divides by a moderate, positive constant, or NULL. */
static inline graft_tensor *attention_scaled(const graft_node *node, double *scale) {
    const float limit = 1e4F; /* so that moving it overflows nothing, nor does a chain of them */
    const bool multiplies = attention_has_function(node, "mul");
    const int sides = multiplies ? 2 : attention_has_function(node, "div");
    float number;
    for (int side = 0; side < sides; side++)
        if (attention_scalar(node->inputs[!side], &number) && number > 1 / limit &&
            number < limit) {
            *scale *= multiplies ? number : 1.0 / number;
            return node->inputs[side];
        }
    return NULL;
}

/* ---- Operands ---- */

/* How a node sees an operand: as the last two axes of `shown`, swapped or not, with the others
 * broadcast to those of `result`. Each matrix serves `repeats` batches. */
typedef struct attention_use {
    graft_tensor *shown;
    const graft_tensor *result;
    bool swapped;
    int64_t repeats, rows, columns;
} attention_use;

static inline bool attention_place(const attention *found, strided elements,
                                   const attention_use *use, attention_operand *operand) {
    const graft_tensor *shown = use->shown;
    strided_axis axes[GRAFT_MAX_RANK];
    bool fits = true;
    if (use->repeats) {
        fits = strided_split(elements.order, shown->shape, shown->rank, axes);
        elements.order.count = 0;
        fits = fits &&
               strided_broadcast(&elements.order, axes, shown->rank - 2, use->result->shape,
                                 use->result->rank - 2) &&
               strided_append(&elements.order, use->repeats, 0) &&
               strided_join(&elements.order, &axes[shown->rank - 2 + use->swapped]) &&
               strided_join(&elements.order, &axes[shown->rank - 1 - use->swapped]);
    } else {
        fits = strided_expand(&elements, shown, use->result);
    }
    const int64_t shape[] = {found->batches, use->rows, use->columns};
    if (!fits || !strided_split(elements.order, shape, 3, axes) || axes[1].count > 1 ||
        axes[2].count > 1)
        return false;
    operand->offset = elements.offset;
    operand->batch = axes[0];
    operand->row_stride = axes[1].count ? axes[1].stride[0] : 0;
    operand->column_stride = axes[2].count ? axes[2].stride[0] : 1;
    return true;
}

/* Takes in as many of the nodes before an operand as strides can stand for. With `scales`, that
 * includes constant factors. */
static inline bool attention_trace_input(attention_search *search, const attention_use *use,
                                         bool scales, attention_operand *operand) {
    int chain[ATTENTION_MAX_CHAIN], length = 0;
    graft_tensor *sources[ATTENTION_MAX_CHAIN + 1] = {use->shown};
    double factors[ATTENTION_MAX_CHAIN + 1] = {1};
    for (; length < ATTENTION_MAX_CHAIN; length++) {
        if ((chain[length] = attention_writer(search, sources[length])) < 0)
            break;
        const graft_node *node = search->step->nodes[chain[length]];
        factors[length + 1] = factors[length];
        sources[length + 1] = strided_can_follow(node) ? node->inputs[0]
                              : scales ? attention_scaled(node, &factors[length + 1])
                                       : NULL;
        if (!sources[length + 1])
            break;
    }
    for (; length >= 0; length--) {
        strided elements = strided_dense(sources[length]);
        uint32_t nodes = 0;
        bool fits = true;
        for (int i = length; fits && i-- > 0;) {
            const graft_node *node = search->step->nodes[chain[i]];
            fits = !strided_can_follow(node) || strided_follow(&elements, node);
            nodes |= 1U << chain[i];
        }
        if (fits && attention_place(search->found, elements, use, operand)) {
            operand->tensor = sources[length];
            search->found->nodes |= nodes;
            search->scale *= factors[length];
            return true;
        }
    }
    return false;
}

/* Takes in the transpose that joins the heads, if there is one. */
static inline bool attention_trace_output(attention_search *search) {
    attention *found = search->found;
    graft_tensor *product = search->step->nodes[search->last_product]->outputs[0];
    const attention_use use = {product, product, false, 0, found->queries, found->value_depth};
    const int next = attention_reader(search, search->last_product, "transpose");
    if (next >= 0 && product->readers == 1U << next) {
        const graft_node *node = search->step->nodes[next];
        const int64_t *perm = graft_attr_ints(node, "perm");
        int64_t inverse[GRAFT_MAX_RANK];
        for (int axis = 0; axis < node->outputs[0]->rank; axis++)
            inverse[perm[axis]] = axis;
        strided elements = strided_dense(product);
        if (strided_transpose(&elements, node->outputs[0], inverse) &&
            attention_place(found, elements, &use, &found->output) &&
            found->output.column_stride == 1) {
            found->output.tensor = node->outputs[0];
            found->nodes |= 1U << next;
            return true;
        }
    }
    found->output.tensor = product;
    return attention_place(found, strided_dense(product), &use, &found->output);
}

/* ---- From the softmax outwards ---- */

/* Exporters regroup the rows among the batches. The queries are what all groupings share. */
static inline void attention_note_rows(attention *found, const graft_tensor *scores) {
    for (int64_t rows = scores->rank > 1 ? scores->shape[scores->rank - 2] : 1; rows;) {
        const int64_t rest = found->queries % rows;
        found->queries = rows;
        rows = rest;
    }
}

static inline bool attention_add_mask(attention_search *search, graft_tensor *values,
                                      const graft_tensor *scores, double number, bool hides) {
    attention *found = search->found;
    if (found->mask_count == ATTENTION_MAX_MASKS)
        return false;
    search->masks[found->mask_count] = values;
    search->masked[found->mask_count] = scores;
    found->masks[found->mask_count].number = (float)number;
    found->masks[found->mask_count++].hides = hides;
    return true;
}

/* Whether scores of this many elements come from a product, through at most `depth` nodes. */
static inline bool attention_leads_to_product(const attention_search *search,
                                              const graft_tensor *scores, int64_t count,
                                              int depth) {
    const int at = graft_element_count(scores) == count ? attention_writer(search, scores) : -1;
    const graft_node *node = at < 0 ? NULL : search->step->nodes[at];
    if (!node || node_is(node, "matmul"))
        return node != NULL;
    for (size_t i = 0; depth && elementwise_op_of(node) && i < node->input_count; i++)
        if (attention_leads_to_product(search, node->inputs[i], count, depth - 1))
            return true;
    return false;
}

/* Goes back from the softmax to the first product, through factors and masks. */
static inline bool attention_trace_scores(attention_search *search, graft_tensor *scores) {
    const int64_t count = graft_element_count(scores);
    for (int length = 0; length < ATTENTION_MAX_CHAIN; length++) {
        const int at = graft_element_count(scores) == count ? attention_writer(search, scores) : -1;
        if (at < 0)
            return false;
        const graft_node *node = search->step->nodes[at];
        const graft_tensor *result = node->outputs[0];
        graft_tensor *const *inputs = node->inputs;
        float fill;
        search->found->nodes |= 1U << at;
        attention_note_rows(search->found, result);
        if (node_is(node, "matmul")) {
            search->first_product = at;
            return !graft_node_input(node, 2) ||
                   attention_add_mask(search, inputs[2], result, search->scale, false);
        }
        if (attention_has_function(node, "add")) {
            const bool side = !attention_leads_to_product(search, inputs[0], count, 4);
            scores = inputs[side];
            if (!attention_add_mask(search, inputs[!side], result, search->scale, false))
                return false;
        } else if (node_is(node, "where")) {
            const bool hides = attention_scalar(inputs[1], &fill);
            scores = inputs[1 + hides];
            if (!attention_scalar(inputs[2 - hides], &fill) ||
                !attention_add_mask(search, inputs[0], result, fill * search->scale, hides))
                return false;
        } else if (!(scores = attention_scaled(node, &search->scale))) {
            return false;
        }
    }
    return false;
}

/* Goes on from the softmax to the last product, through PyTorch's where(is_nan(w), 0, w). */
static inline bool attention_trace_weights(attention_search *search, int weights) {
    const graft_node *const *nodes = search->step->nodes;
    const int guard = attention_reader(search, weights, "where");
    if (guard >= 0) {
        graft_tensor *const *inputs = nodes[guard]->inputs;
        const int test = attention_writer(search, inputs[0]);
        float fill;
        if (test < 0 || !attention_has_function(nodes[test], "is_nan") ||
            nodes[test]->outputs[0] != inputs[0] || nodes[test]->inputs[0] != inputs[2] ||
            inputs[2] != nodes[weights]->outputs[0] || !attention_scalar(inputs[1], &fill) ||
            fill != 0)
            return false;
        search->found->nodes |= 1U << guard | 1U << test;
        search->found->zero_nan_weights = true;
        weights = guard;
    }
    search->last_product = attention_reader(search, weights, "matmul");
    if (search->last_product < 0)
        return false;
    const graft_node *node = nodes[search->last_product];
    search->found->nodes |= 1U << search->last_product;
    attention_note_rows(search->found, node->inputs[0]);
    return attention_writer(search, node->inputs[0]) == weights && !graft_node_input(node, 2) &&
           !graft_attr_int(node, "transpose_a");
}

static inline bool attention_trace_operands(attention_search *search, int64_t score_count) {
    attention *found = search->found;
    const graft_node *first = search->step->nodes[search->first_product];
    const graft_node *last = search->step->nodes[search->last_product];
    graft_tensor *query = first->inputs[0], *key = first->inputs[1];
    graft_tensor *weights = last->inputs[0], *value = last->inputs[1];
    const graft_tensor *scores = first->outputs[0], *result = last->outputs[0];
    if (query->rank < 2 || key->rank < 2 || weights->rank < 2 || value->rank < 2)
        return false;
    const bool swaps_query = graft_attr_int(first, "transpose_a");
    const int64_t queries = found->queries, keys = found->keys;
    found->batches = score_count / (queries * keys);
    found->depth = query->shape[query->rank - 1 - swaps_query];
    found->value_depth = result->shape[result->rank - 1];
    if (!found->depth || !found->value_depth || scores->shape[scores->rank - 1] != keys ||
        weights->shape[weights->rank - 1] != keys ||
        graft_element_count(result) / found->value_depth != score_count / keys)
        return false;
    const attention_use uses[] = {{query, scores, swaps_query, 1, queries, found->depth},
                                  {key, scores, !graft_attr_int(first, "transpose_b"),
                                   scores->shape[scores->rank - 2] / queries, keys, found->depth},
                                  {value, result, graft_attr_int(last, "transpose_b") != 0,
                                   result->shape[result->rank - 2] / queries, keys,
                                   found->value_depth}};
    bool fits = attention_trace_input(search, &uses[0], true, &found->query) &&
                attention_trace_input(search, &uses[1], true, &found->key) &&
                attention_trace_input(search, &uses[2], false, &found->value);
    for (size_t i = 0; fits && i < found->mask_count; i++) {
        const attention_use use = {search->masks[i], search->masked[i], false, 0, queries, keys};
        fits = attention_trace_input(search, &use, false, &found->masks[i].values);
    }
    return fits && attention_trace_output(search);
}

static inline bool attention_trace(attention_search *search, int softmax) {
    const graft_node *node = search->step->nodes[softmax];
    graft_tensor *scores = node->inputs[0];
    attention *found = search->found;
    memset(found, 0, sizeof *found);
    found->nodes = 1U << softmax;
    found->keys = scores->shape[scores->rank - 1];
    search->scale = 1;
    if (graft_attr_int(node, "log") || graft_attr_int(node, "axis") != scores->rank - 1 ||
        !attention_trace_weights(search, softmax) || !attention_trace_scores(search, scores) ||
        !attention_trace_operands(search, graft_element_count(scores)))
        return false;
    if (found->mask_count > 1) {
        const attention_mask latest = found->masks[0]; /* of at most three */
        found->masks[0] = found->masks[found->mask_count - 1];
        found->masks[found->mask_count - 1] = latest;
    }
    found->scale = (float)search->scale;
    return isnormal(found->scale);
}

/* The query, key and value, then the masks, and then the output. NULL after that. */
static inline attention_operand *attention_operand_at(attention *found, size_t index) {
    attention_operand *const inputs[] = {&found->query, &found->key, &found->value};
    return index < 3                        ? inputs[index]
           : index < 3 + found->mask_count  ? &found->masks[index - 3].values
           : index == 3 + found->mask_count ? &found->output
                                            : NULL;
}

/* The matched nodes whose results are needed in memory, which the kernel would not write. */
static inline uint32_t attention_escaping(const attention_search *search) {
    attention *found = search->found;
    uint32_t escaping = 0;
    for (size_t i = 0; i < search->step->node_count; i++) {
        const graft_tensor *result = search->step->nodes[i]->outputs[0];
        if (result != found->output.tensor &&
            (result->last_use == UINT32_MAX || (result->readers & ~found->nodes)))
            escaping |= 1U << i;
    }
    for (size_t i = 0; i < 3 + found->mask_count; i++) {
        const int writer = attention_writer(search, attention_operand_at(found, i)->tensor);
        escaping |= writer < 0 ? 0 : 1U << writer;
    }
    return escaping & found->nodes;
}

/* Finds an attention that includes the offer's first node. It changes nothing in the offer. */
static inline bool match_attention(const graft_step *step, attention *found) {
    for (size_t at = 1; at < step->node_count; at++) {
        attention_search search = {.step = step, .allowed = UINT32_MAX, .found = found};
        while (node_is(step->nodes[at], "softmax") && (search.allowed >> at & 1) &&
               attention_trace(&search, (int)at) && (found->nodes & 1)) {
            const uint32_t escaping = attention_escaping(&search);
            if (!escaping)
                return true;
            search.allowed &= ~escaping;
        }
    }
    return false;
}

/* Claims the nodes, and asks for every operand in the plain layout. */
static inline void claim_attention(graft_step *step, attention *found) {
    step->claimed_nodes = found->nodes;
    for (size_t i = 0; attention_operand_at(found, i); i++)
        graft_set_layout(attention_operand_at(found, i)->tensor, GRAFT_LAYOUT_PLAIN);
}

#endif
