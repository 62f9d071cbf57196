/* Lowers attention, in ONNX's form and ONNX Runtime's, and rotary embeddings. */
#include "lowering.h"

#include <math.h>

/* The operands of one attention, each [batch, heads, tokens, size]. */
typedef struct attention {
    onnx_value *query, *key, *value;
    onnx_value *bias; /* added to the scores, unless NULL */
    bool grouped;     /* there may be fewer heads of keys than of queries */
} attention;

/* The scores on their way to being weights, as qk_matmul_output_mode numbers them. */
enum { PRODUCT, CAPPED, BIASED, WEIGHTS, STAGES };

/* Some inputs are [batch, tokens, heads * size] or else [batch, heads, tokens, size]. This views
 * both as [batch, outer heads, tokens, inner heads, size], with 1 for the heads that are absent. */
static onnx_value *view_heads(lowering *l, onnx_value *x, onnx_value *inner_heads) {
    onnx_value *batch = emit_size(l, x, 0);
    onnx_value *outer_heads = emit_product(l, emit_sizes(l, x, 1, -2));
    onnx_value *size = emit(l, "div", emit_size(l, x, -1), inner_heads);
    return emit_reshape_to(l, x,
                           VALUES(batch, outer_heads, emit_size(l, x, -2), inner_heads, size));
}

static onnx_value *inner_heads_of(lowering *l, onnx_value *x, int64_t heads) {
    return emit(l, "div", emit_index(l, heads), emit_product(l, emit_sizes(l, x, 1, -2)));
}

/* From either form to [batch, heads, tokens, size], which `x` is already if `heads` is 0. */
static onnx_value *split_either_form(lowering *l, onnx_value *x, int64_t heads) {
    if (!heads)
        return x;
    onnx_value *y =
        emit_transpose(l, view_heads(l, x, inner_heads_of(l, x, heads)), INTS(0, 1, 3, 2, 4));
    onnx_value *batch = emit_size(l, y, 0);
    return emit_reshape_to(l, y, VALUES(batch, emit_index(l, heads), emit_sizes(l, y, 3, TO_END)));
}

/* The reverse, to the form of `like`. */
static onnx_value *join_as(lowering *l, onnx_value *y, onnx_value *like, int64_t heads) {
    if (!heads)
        return y;
    onnx_value *batch = emit_size(l, y, 0);
    onnx_value *inner_heads = inner_heads_of(l, like, heads);
    y = emit_reshape_to(l, y,
                        VALUES(batch, emit_index(l, -1), inner_heads, emit_sizes(l, y, 2, TO_END)));
    y = emit_transpose(l, y, INTS(0, 1, 3, 2, 4));
    return emit_reshape_to(l, y, VALUES(emit_sizes(l, like, 0, -1), emit_index(l, -1)));
}

static onnx_value *split_heads(lowering *l, onnx_value *x, int64_t heads) {
    return emit_transpose(l, emit_reshape(l, x, INTS(0, 0, heads, -1)), INTS(0, 2, 1, 3));
}

static onnx_value *join_heads(lowering *l, onnx_value *y) {
    return emit_reshape(l, emit_transpose(l, y, INTS(0, 2, 1, 3)), INTS(0, 0, -1));
}

/* The heads that share one of `b` become more rows of its product, so `b` is never repeated. */
static onnx_value *product_by_heads(lowering *l, const attention *operands, onnx_value *a,
                                    onnx_value *b, bool transpose_b) {
    onnx_value *rows = a;
    if (operands->grouped) {
        onnx_value *heads = emit_sizes(l, b, 0, 2);
        rows = emit_reshape_to(l, a, VALUES(heads, emit_index(l, -1), emit_size(l, a, 3)));
    }
    onnx_value *y = emit(l, "matmul", rows, b);
    if (transpose_b)
        emit_flag(l, "transpose_b", true);
    return operands->grouped
               ? emit_reshape_to(l, y, VALUES(emit_sizes(l, a, 0, 3), emit_index(l, -1)))
               : y;
}

static onnx_value *scaled_query(lowering *l, onnx_value *query) {
    float scale = source_float(l, "scale", 0);
    if (scale != 0)
        return emit_scaled(l, query, scale);
    onnx_value *root = emit(l, "sqrt", emit_cast(l, emit_size(l, query, 3), ONNX_F32), NULL);
    return emit(l, "mul", query, emit_cast_like(l, emit(l, "reciprocal", root, NULL), query));
}

static onnx_value *attend(lowering *l, const attention *operands, onnx_value **scores) {
    float cap = source_float(l, "softcap", 0);
    scores[PRODUCT] =
        product_by_heads(l, operands, scaled_query(l, operands->query), operands->key, true);
    scores[CAPPED] = scores[PRODUCT];
    if (cap > 0)
        scores[CAPPED] =
            emit_scaled(l, emit(l, "tanh", emit_scaled(l, scores[PRODUCT], 1 / cap), NULL), cap);
    scores[BIASED] = emit_plus(l, scores[CAPPED], operands->bias);
    scores[WEIGHTS] = emit(l, "softmax", scores[BIASED], NULL);
    l->principal = l->node;
    return product_by_heads(l, operands, scores[WEIGHTS], operands->value, false);
}

/* Adds `penalty` to the scores where `allowed` is false. */
static void add_mask(lowering *l, attention *operands, onnx_value *allowed, float penalty) {
    onnx_value *zero = emit_number_like(l, 0, operands->query);
    onnx_value *mask = emit_where(l, allowed, zero, emit_number_like(l, penalty, operands->query));
    operands->bias = emit_plus(l, operands->bias, mask);
}

static onnx_value *per_batch(lowering *l, onnx_value *list) {
    return emit_reshape(l, emit_cast(l, list, ONNX_I64), INTS(-1, 1, 1, 1));
}

static onnx_value *keys_before(lowering *l, const attention *operands, onnx_value *end) {
    return emit_test(l, "less", emit_iota(l, emit_size(l, operands->key, 2)), end);
}

/* Query i is token `past` + i. It sees that token and those before it, up to `window` in all. */
static void add_causal_mask(lowering *l, attention *operands, onnx_value *past, int64_t window) {
    onnx_value *queries = emit_size(l, operands->query, 2);
    onnx_value *age =
        emit(l, "sub", past, emit_diagonals(l, queries, emit_size(l, operands->key, 2)));
    onnx_value *allowed = emit_test(l, "greater", age, emit_integer(l, -1));
    if (window > 0)
        allowed = emit(l, "and", allowed, emit_test(l, "less", age, emit_integer(l, window)));
    add_mask(l, operands, allowed, -INFINITY);
}

/* Puts the past, which may be NULL, before the keys and values, and returns its length. */
static onnx_value *prepend_past(lowering *l, attention *operands, onnx_value *keys,
                                onnx_value *values) {
    operands->key = emit_concat(l, 2, VALUES(keys, operands->key));
    operands->value = emit_concat(l, 2, VALUES(values, operands->value));
    return keys ? emit_size(l, keys, 2) : emit_integer(l, 0);
}

static void emit_present(lowering *l, attention *operands) {
    operands->value = emit_result(l, 2, operands->value);
    operands->key = emit_result(l, 1, operands->key);
}

static onnx_value *padded_to(lowering *l, onnx_value *x, int64_t axis, onnx_value *size) {
    onnx_value *missing = emit(l, "relu", emit(l, "sub", size, emit_size(l, x, axis)), NULL);
    onnx_value *y = emit(l, "pad", x, emit_concat(l, 0, VALUES(emit_index(l, 0), missing)));
    emit_ints(l, "axes", &axis, 1);
    return y;
}

/* Keys beyond the end of the mask are hidden. */
static void add_given_mask(lowering *l, attention *operands, onnx_value *mask) {
    if (mask->type == ONNX_BOOL)
        add_mask(l, operands, mask, -INFINITY);
    else
        operands->bias = emit_cast_like(l, mask, operands->query);
    operands->bias = padded_to(l, operands->bias, -1, emit_size(l, operands->key, 2));
    emit_float(l, "value", -INFINITY);
}

/* Zero for the queries that see no key, where a softmax gives NaN. */
static onnx_value *zero_where_blind(lowering *l, const attention *operands, onnx_value *y) {
    if (!source_input(l, 3) && !source_input(l, 6))
        return y;
    onnx_value *best = emit_reduce(l, "max", operands->bias, emit_index(l, -1));
    onnx_value *blind = emit_test(l, "equal", best, emit_number_like(l, -INFINITY, best));
    return emit_where(l, blind, emit_number_like(l, 0, y), y);
}

static void lower_attention(lowering *l) {
    enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
    int64_t heads = source_int(l, "q_num_heads", 0);
    int64_t key_heads = source_int(l, "kv_num_heads", 0);
    int64_t stage = source_int(l, "qk_matmul_output_mode", PRODUCT);
    source_attribute(l, "softmax_precision", KIND_INT); /* sums are at least f32 anyway */
    if (stage < 0 || stage >= STAGES) {
        lower_invalid(l, "\"qk_matmul_output_mode\" is not between 0 and 3");
        return;
    }
    attention operands = {.grouped = !heads || heads != key_heads};
    operands.query = split_either_form(l, source_input(l, QUERY), heads);
    operands.key = split_either_form(l, source_input(l, KEY), key_heads);
    operands.value = split_either_form(l, source_input(l, VALUE), key_heads);
    onnx_value *past =
        prepend_past(l, &operands, source_input(l, PAST_KEY), source_input(l, PAST_VALUE));
    emit_present(l, &operands);
    operands.value = emit_cast_like(l, operands.value, operands.query);
    if (source_input(l, MASK))
        add_given_mask(l, &operands, source_input(l, MASK));
    if (source_input(l, LENGTHS)) {
        onnx_value *lengths = per_batch(l, source_input(l, LENGTHS));
        add_mask(l, &operands, keys_before(l, &operands, lengths), -INFINITY);
        past = emit(l, "sub", lengths, emit_size(l, operands.query, 2));
    }
    if (source_int(l, "is_causal", 0))
        add_causal_mask(l, &operands, past, 0);
    onnx_value *scores[STAGES];
    onnx_value *y = zero_where_blind(l, &operands, attend(l, &operands, scores));
    emit_result(l, 0, join_as(l, y, source_input(l, QUERY), heads));
    emit_result(l, 3,
                stage == WEIGHTS ? zero_where_blind(l, &operands, scores[stage]) : scores[stage]);
}

/* Turns pairs of the first elements of each head, by angles that are [batch, tokens, pairs]. `x`
 * is as view_heads gives it. */
static onnx_value *rotate(lowering *l, onnx_value *x, onnx_value *cos, onnx_value *sin,
                          bool interleaved) {
    int64_t pair_axis = interleaved ? -1 : -2;
    onnx_value *turned_size = emit(l, "mul", emit_size(l, cos, -1), emit_index(l, 2));
    onnx_value *turned = emit_slice(l, x, -1, NULL, turned_size);
    onnx_value *pairs =
        emit_reshape(l, turned, INTS(0, 0, 0, 0, interleaved ? -1 : 2, interleaved ? 2 : -1));
    onnx_value *angles[] = {cos, sin};
    for (size_t i = 0; i < ONNX_COUNT(angles); i++) {
        angles[i] = emit(l, "unsqueeze", emit_cast_like(l, angles[i], x), NULL);
        emit_ints(l, "axes", INTS(1, 3, pair_axis));
    }
    onnx_value *signed_sin =
        emit_concat(l, pair_axis, VALUES(emit(l, "neg", angles[1], NULL), angles[1]));
    onnx_value *swapped = emit_reversed(l, pairs, pair_axis);
    onnx_value *across = emit(l, "mul", swapped, signed_sin);
    turned = emit_reshape(l, emit(l, "add", emit(l, "mul", pairs, angles[0]), across),
                          INTS(0, 0, 0, 0, -1));
    return emit_concat(l, -1, VALUES(turned, emit_slice(l, x, -1, turned_size, NULL)));
}

/* The tables are the inputs from `index` on. Without `positions` they hold the angles themselves.
 */
static onnx_value *embed_positions(lowering *l, onnx_value *x, onnx_value *inner_heads,
                                   size_t index, onnx_value *positions, const char *interleaved) {
    int64_t turned_size = source_int(l, "rotary_embedding_dim", 0);
    onnx_value *angles[2];
    for (size_t i = 0; i < ONNX_COUNT(angles); i++) {
        angles[i] = source_needed(l, index + i);
        if (positions)
            angles[i] = emit_gather(l, angles[i], positions, 0);
        if (turned_size > 0)
            angles[i] = emit_slice_at(l, angles[i], -1, 0, turned_size / 2);
    }
    onnx_value *y = rotate(l, view_heads(l, x, inner_heads), angles[0], angles[1],
                           source_int(l, interleaved, 0));
    return emit_reshape_to(l, y, VALUES(emit_shape(l, x)));
}

static void lower_rotary(lowering *l) {
    onnx_value *x = source_input(l, 0);
    int64_t heads = source_int(l, "num_heads", 0);
    embed_positions(l, x, heads ? inner_heads_of(l, x, heads) : emit_index(l, 1), 1,
                    source_input(l, 3), "interleaved");
}

/* A single position is that of the first token. Without `num_heads`, the tables give a head's size.
 */
static void lower_runtime_rotary(lowering *l) {
    onnx_value *x = source_input(l, 0);
    onnx_value *given = source_input(l, 1);
    int64_t heads = source_int(l, "num_heads", 0);
    if (source_float(l, "scale", 1) != 1 || source_int(l, "is_packed_batching", 0))
        lower_refuse(l, "a scale or a packed batch is not supported");
    onnx_value *single =
        emit_test(l, "equal", emit_product(l, emit_shape(l, given)), emit_index(l, 1));
    onnx_value *offsets =
        emit_where(l, single, emit_iota(l, emit_size(l, x, -2)), emit_index(l, 0));
    onnx_value *positions = emit(l, "add", given, emit_unsqueeze(l, offsets, 0));
    onnx_value *head_size = emit(l, "mul", emit_size(l, source_input(l, 2), -1), emit_index(l, 2));
    onnx_value *inner_heads =
        heads ? inner_heads_of(l, x, heads) : emit(l, "div", emit_size(l, x, -1), head_size);
    embed_positions(l, x, inner_heads, 2, positions, "interleaved");
}

/* ONNX Runtime's mask has a flag for each key, or for each query and key. Or it is a list: where
 * each row's keys end, and then perhaps where they start. */
static void add_padding_mask(lowering *l, attention *operands, onnx_value *mask) {
    const float default_penalty = -10000;
    float penalty = source_float(l, "mask_filter_value", default_penalty);
    if (!mask)
        return;
    onnx_value *batch = emit_size(l, operands->query, 0);
    onnx_value *keys = emit_size(l, operands->key, 2);
    onnx_value *flags = emit_reshape_to(l, mask, VALUES(batch, emit_indices(l, INTS(1, -1)), keys));
    flags = emit_test(l, "greater", flags, emit_number_like(l, 0, mask));
    onnx_value *bounds = padded_to(l, mask, 0, emit(l, "add", batch, batch));
    bounds = emit_reshape_to(l, bounds, VALUES(emit_index(l, 2), batch));
    onnx_value *early = keys_before(l, operands, per_batch(l, emit_element(l, bounds, 1)));
    onnx_value *within = keys_before(l, operands, per_batch(l, emit_element(l, bounds, 0)));
    within = emit(l, "and", within, emit(l, "not", early, NULL));
    onnx_value *is_list =
        emit_test(l, "equal", emit_shape(l, emit_shape(l, mask)), emit_index(l, 1));
    onnx_value *allowed = emit(l, "select", is_list, within);
    emit_input(l, 2, flags);
    add_mask(l, operands, allowed, penalty);
}

static void finish_runtime_attention(lowering *l, attention *operands, onnx_value *mask,
                                     onnx_value *past) {
    add_padding_mask(l, operands, mask);
    if (source_int(l, "unidirectional", 0))
        add_causal_mask(l, operands, past, 0);
    onnx_value *scores[STAGES];
    emit_result(l, 0, join_heads(l, attend(l, operands, scores)));
}

/* Cuts the last axis into queries, keys and values, which begin at those places. */
static void cut_in_three(lowering *l, onnx_value *packed, onnx_value *keys, onnx_value *values,
                         onnx_value **parts) {
    parts[0] = emit_slice(l, packed, -1, NULL, keys);
    parts[1] = emit_slice(l, packed, -1, keys, values);
    parts[2] = emit_slice(l, packed, -1, values, NULL);
}

/* The past and the present hold the keys and then the values. */
static void attend_to_packed(lowering *l, onnx_value *packed, onnx_value *mask, onnx_value *past,
                             onnx_value *bias) {
    int64_t heads = source_count(l, "num_heads");
    if (source_int(l, "do_rotary", 0) || source_int(l, "past_present_share_buffer", 0))
        lower_refuse(l, "do_rotary and past_present_share_buffer are not supported: export the "
                        "model without ONNX Runtime's fusions");
    source_attribute(l, "rotary_embedding_dim", KIND_INT);
    const Onnx__Attribute *sizes = source_attribute(l, "qkv_hidden_sizes", KIND_INTS);
    onnx_value *width = sizes && sizes->n_ints
                            ? emit_index(l, sizes->ints[0])
                            : emit(l, "div", emit_size(l, packed, -1), emit_index(l, 3));
    onnx_value *parts[3];
    cut_in_three(l, packed, width, emit(l, "add", width, width), parts);
    for (size_t i = 0; i < ONNX_COUNT(parts); i++)
        parts[i] = split_heads(l, parts[i], heads);
    attention operands = {parts[0], parts[1], parts[2], bias, false};
    onnx_value *past_keys = past ? emit_element(l, past, 0) : NULL;
    onnx_value *length =
        prepend_past(l, &operands, past_keys, past ? emit_element(l, past, 1) : NULL);
    onnx_value *keys = emit_unsqueeze(l, operands.key, 0);
    emit_result(l, 1, emit_concat(l, 0, VALUES(keys, emit_unsqueeze(l, operands.value, 0))));
    finish_runtime_attention(l, &operands, mask, length);
}

static void lower_projected_attention(lowering *l) {
    refuse_inputs(l, 6, 7, "a shared buffer's length");
    attend_to_packed(l, emit_with_inputs(l, "matmul", 3), source_input(l, 3), source_input(l, 4),
                     source_input(l, 5));
}

static void lower_quantized_attention(lowering *l) {
    onnx_value *packed = emit_quantized_product(l, (const size_t[]){0, 3, 6, 1, 4, 7, 2});
    attend_to_packed(l, packed, source_input(l, 5), source_input(l, 8), NULL);
}

static void lower_multi_head_attention(lowering *l) {
    enum {
        QUERY,
        KEY,
        VALUE,
        BIAS,
        MASK,
        SCORE_BIAS,
        PAST_KEY,
        PAST_VALUE,
        PAST_LENGTH,
        INPUTS = 10
    };
    int64_t heads = source_count(l, "num_heads");
    refuse_inputs(l, PAST_LENGTH, INPUTS, "a shared buffer");
    if (!source_input(l, KEY) || !source_input(l, VALUE) || source_output_wanted(l, 3)) {
        lower_refuse(l, "packed keys, and scores as an output, are not supported: optimise the "
                        "model for the CPU");
        return;
    }
    onnx_value *parts[3], *biases[3] = {0};
    onnx_value *width = emit_size(l, source_input(l, QUERY), -1);
    if (source_input(l, BIAS))
        cut_in_three(l, source_input(l, BIAS), width, emit(l, "add", width, width), biases);
    for (size_t i = 0; i < ONNX_COUNT(parts); i++) {
        parts[i] = split_either_form(l, source_input(l, i), heads);
        if (biases[i])
            parts[i] = emit(l, "add", parts[i], emit_reshape(l, biases[i], INTS(heads, 1, -1)));
    }
    attention operands = {parts[0], parts[1], parts[2], source_input(l, SCORE_BIAS), false};
    onnx_value *past =
        prepend_past(l, &operands, source_input(l, PAST_KEY), source_input(l, PAST_VALUE));
    emit_present(l, &operands);
    finish_runtime_attention(l, &operands, source_input(l, MASK), past);
}

/* Writes new tokens at their positions in a cache, which grows to `total` tokens if it is shorter.
 */
static onnx_value *store(lowering *l, onnx_value *cache, onnx_value *tokens, onnx_value *positions,
                         onnx_value *total) {
    if (!cache)
        return tokens;
    onnx_value *indices = emit_reshape(l, positions, INTS(0, 1, -1, 1));
    indices = emit(l, "expand", indices, emit_shape(l, tokens));
    onnx_value *stored = emit(l, "scatter", padded_to(l, cache, 2, total), indices);
    emit_input(l, 2, tokens);
    emit_int(l, "axis", 2);
    return stored;
}

static void lower_group_query_attention(lowering *l) {
    enum {
        QUERY,
        KEY,
        VALUE,
        PAST_KEY,
        PAST_VALUE,
        LAST_TOKENS,
        TOTAL,
        COS,
        SIN,
        POSITIONS,
        SCORE_BIAS,
        LATER
    };
    int64_t heads[3] = {source_count(l, "num_heads"), source_count(l, "kv_num_heads")};
    heads[2] = heads[1];
    refuse_inputs(l, LATER, l->rule->max_inputs, "a sink, a norm or a quantised cache");
    if (source_int(l, "smooth_softmax", 0) > 0 || source_int(l, "qk_output", 0) ||
        source_output_wanted(l, 3))
        lower_refuse(l, "smooth_softmax and qk_output are not supported");
    onnx_value *parts[] = {source_input(l, QUERY), source_input(l, KEY), source_input(l, VALUE)};
    if (!parts[KEY] || !parts[VALUE]) {
        onnx_value *size =
            emit(l, "div", emit_size(l, parts[QUERY], -1), emit_index(l, heads[0] + 2 * heads[1]));
        onnx_value *keys = emit(l, "mul", size, emit_index(l, heads[0]));
        cut_in_three(l, parts[QUERY], keys,
                     emit(l, "mul", size, emit_index(l, heads[0] + heads[1])), parts);
    }
    /* A first prompt may be padded at its end, and then its last token comes early. */
    onnx_value *tokens = emit_size(l, parts[QUERY], 1);
    onnx_value *total = emit_reshape(l, emit_cast(l, source_needed(l, TOTAL), ONNX_I64), INTS(1));
    onnx_value *lengths =
        emit(l, "add", per_batch(l, source_needed(l, LAST_TOKENS)), emit_index(l, 1));
    onnx_value *past = emit(l, "relu", emit(l, "sub", lengths, tokens), NULL);
    onnx_value *positions =
        emit_reshape(l, emit(l, "add", past, emit_iota(l, tokens)), INTS(0, -1));
    source_attribute(l, "rotary_interleaved", KIND_INT);
    for (size_t i = 0; i < ONNX_COUNT(parts); i++) {
        if (i != VALUE && source_int(l, "do_rotary", 0))
            parts[i] =
                embed_positions(l, parts[i], emit_index(l, heads[i]), COS,
                                source_input(l, POSITIONS) ? source_input(l, POSITIONS) : positions,
                                "rotary_interleaved");
        parts[i] = split_heads(l, parts[i], heads[i]);
    }
    attention operands = {.query = parts[QUERY], .grouped = heads[0] != heads[1]};
    operands.key = store(l, source_input(l, PAST_KEY), parts[KEY], positions, total);
    operands.value = store(l, source_input(l, PAST_VALUE), parts[VALUE], positions, total);
    emit_present(l, &operands);
    if (source_input(l, SCORE_BIAS))
        add_given_mask(l, &operands, source_input(l, SCORE_BIAS));
    add_causal_mask(l, &operands, past, source_int(l, "local_window_size", -1));
    onnx_value *scores[STAGES];
    emit_result(l, 0, join_heads(l, attend(l, &operands, scores)));
}

const lowering_rule onnx_attention_rules[] = {
    {"Attention", lower_attention, NULL, FLOATS, 3, 7},
    {"RotaryEmbedding", lower_rotary, NULL, FLOATS, 3, 4},
    {MICROSOFT "RotaryEmbedding", lower_runtime_rotary, NULL, FLOATS, 4, 4},
    {MICROSOFT "Attention", lower_projected_attention, NULL, FLOATS, 2, 7},
    {MICROSOFT "QAttention", lower_quantized_attention, NULL, BYTES, 5, 9},
    {MICROSOFT "MultiHeadAttention", lower_multi_head_attention, NULL, FLOATS, 1, 10},
    {MICROSOFT "GroupQueryAttention", lower_group_query_attention, NULL, FLOATS, 1, 17},
    {0},
};
