#include "passes.h"

/* The order of operations in a link. */
enum { ACTIVATES = 1, DEQUANTIZES, OPERATES, CLIPS, QUANTIZES };

static const int8_unit unscaled = {1, 0};

bool int8_converts(const graft_node *node, const char *op) {
    if (!node_is(node, op) || graft_attr_int(node, "block"))
        return false;
    const graft_tensor *scale = graft_node_input(node, 1);
    graft_dtype from = node->inputs[0]->dtype, to = node->outputs[0]->dtype;
    return (!scale || scale->dtype == GRAFT_F32) &&
           ((from == GRAFT_F32 && int8_is_byte(to)) || (int8_is_byte(from) && to == GRAFT_F32));
}

bool int8_constant_unit(const graft_node *node, const char *op, int8_unit *unit) {
    if (!int8_converts(node, op))
        return false;
    const graft_tensor *scale = graft_node_input(node, 1), *zero = graft_node_input(node, 2);
    if ((scale && (!scale->constant || graft_element_count(scale) != 1)) ||
        (zero && (!zero->constant || graft_element_count(zero) != 1)))
        return false;
    *unit = (int8_unit){scale ? *(const float *)scale->constant : 1,
                        zero ? (float)int8_byte_at(zero->constant, zero->dtype, 0) : 0};
    return isnormal(unit->scale) && unit->scale > 0;
}

int8_extent int8_extent_of(const int8_chain *chain, const graft_tensor *operand) {
    const graft_tensor *result = chain->result;
    const int axis = chain->axis - (result->rank - operand->rank);
    const int64_t count = graft_element_count(operand);
    if (operand->rank > result->rank || operand->view_of)
        return INT8_OTHER;
    if (count == 1)
        return INT8_ONE;
    if (axis >= 0 && operand->shape[axis] == count && count == result->shape[chain->axis])
        return INT8_PER_COLUMN;
    /* The core would reorder a constant in every run. */
    bool reordered = operand->constant && chain->axis != result->rank - 1;
    return same_shape(operand, result) && !reordered ? INT8_WHOLE : INT8_OTHER;
}

const graft_node *int8_sole_reader(const int8_chain *chain, const graft_step *step, size_t index) {
    const graft_tensor *result = chain->result;
    return index < step->node_count && result->last_use == index && result->readers == 1U << index
               ? step->nodes[index]
               : NULL;
}

/* The last link if that has not got as far as `operation`, or else a new one. */
static struct int8_link *link_for(int8_chain *chain, int operation) {
    if (!chain->count || chain->filled >= operation)
        chain->links[chain->count++] =
            (struct int8_link){.pass = {unscaled, unscaled, .low = -INFINITY, .high = INFINITY}};
    chain->filled = operation;
    return &chain->links[chain->count - 1];
}

void int8_add_operation(int8_chain *chain, int8_operation operation, graft_tensor *operand,
                        int8_unit unit) {
    struct int8_link *link = link_for(chain, OPERATES);
    link->pass.operation = operation;
    link->pass.operand = unit;
    link->operand = operand;
    link->extent = int8_extent_of(chain, operand);
}

/* `widens` is NULL, or the `dequantize` node that must give the other operand. */
static bool take_binary(int8_chain *chain, const elementwise_match *match,
                        const graft_node *widens) {
    int8_unit unit = unscaled;
    if (widens &&
        (widens->outputs[0] != match->operand || !int8_constant_unit(widens, "dequantize", &unit)))
        return false;
    graft_tensor *operand = widens ? widens->inputs[0] : match->operand;
    bool adds = function_is(match, "add");
    if ((!adds && !function_is(match, "mul")) || operand == chain->result ||
        int8_extent_of(chain, operand) == INT8_OTHER)
        return false;
    int8_add_operation(chain, adds ? INT8_ADD : INT8_MULTIPLY, operand, unit);
    return true;
}

static bool add_to_links(int8_chain *chain, const graft_node *node, const graft_node *widens) {
    const elementwise_match match = match_chained(node, chain->result);
    const bool is_float = chain->result->dtype == GRAFT_F32;
    simd_activation activation;
    int8_unit unit;
    if (match.op == ELEMENTWISE_BINARY)
        return is_float && take_binary(chain, &match, widens);
    if (widens || node->inputs[0] != chain->result)
        return false;
    if (int8_constant_unit(node, "dequantize", &unit)) {
        link_for(chain, DEQUANTIZES)->pass.from = unit;
    } else if (int8_constant_unit(node, "quantize", &unit)) {
        int8_pass *pass = &link_for(chain, QUANTIZES)->pass;
        pass->quantizes = true;
        pass->to = unit;
        pass->lowest = node->outputs[0]->dtype == GRAFT_I8 ? INT8_MIN : 0;
    } else if (!is_float || node->outputs[0]->dtype != GRAFT_F32 ||
               !simd_activation_of(node, &activation)) {
        return false;
    } else if (activation.function == SIMD_RELU || activation.function == SIMD_CLIP) {
        int8_pass *pass = &link_for(chain, CLIPS)->pass;
        pass->low = match.alpha;
        pass->high = match.beta;
    } else {
        link_for(chain, ACTIVATES)->activation = activation;
    }
    return true;
}

bool int8_take_node(int8_chain *chain, const graft_node *node, const graft_node *widens) {
    if (!add_to_links(chain, node, widens))
        return false;
    chain->result = node->outputs[0];
    chain->end += widens ? 2 : 1;
    return true;
}

void int8_extend_chain(int8_chain *chain, const graft_step *step) {
    while (chain->count < INT8_MOST_PASSES && chain->end < step->node_count) {
        const graft_node *next = step->nodes[chain->end];
        const bool feeds = !int8_sole_reader(chain, step, chain->end);
        const graft_node *node = int8_sole_reader(chain, step, chain->end + feeds);
        if (!node || (feeds && !feeds_next_alone(step, chain->end)) ||
            !int8_take_node(chain, node, feeds ? next : NULL))
            return;
    }
}

static void set_layout(const int8_chain *chain, graft_tensor *tensor) {
    if (chain->axis == tensor->rank - 1) {
        graft_set_layout(tensor, GRAFT_LAYOUT_PLAIN);
    } else {
        graft_set_layout(tensor, GRAFT_LAYOUT_CHANNELS_LAST);
        tensor->flags |= GRAFT_TENSOR_STRIDED;
    }
}

void int8_set_layouts(const int8_chain *chain) {
    set_layout(chain, chain->result);
    for (const struct int8_link *link = chain->links; link < chain->links + chain->count; link++)
        if (link->operand && link->extent == INT8_WHOLE)
            set_layout(chain, link->operand);
}

static int8_rows rows_from(const graft_tensor *tensor, size_t first, size_t row_stride,
                           size_t column_stride) {
    return (int8_rows){(char *)tensor->data + first * graft_dtype_size(tensor->dtype),
                       tensor->dtype, row_stride, column_stride};
}

int8_rows int8_rows_of(const int8_chain *chain, const graft_tensor *tensor,
                       const int8_region *region) {
    const int last = tensor->rank - 1;
    const size_t stride = chain->axis == last ? tensor->shape[last] : tensor->strides[last];
    return rows_from(tensor, region->row * stride + region->column, region->row_step * stride, 1);
}

static int8_rows operand_rows(const int8_chain *chain, const struct int8_link *link,
                              const int8_region *region) {
    if (!link->operand)
        return (int8_rows){0};
    if (link->extent == INT8_WHOLE)
        return int8_rows_of(chain, link->operand, region);
    const size_t varies = link->extent == INT8_PER_COLUMN;
    return rows_from(link->operand, varies * region->column, 0, varies);
}

void int8_run_chain(const simd_isas *isas, const int8_chain *chain, int8_rows from,
                    const int8_rows *tile, const int8_region *region) {
    const int8_rows result = int8_rows_of(chain, chain->result, region);
    for (size_t i = 0; i < chain->count; i++, from = *tile) {
        const struct int8_link *link = &chain->links[i];
        const int8_rows operand = operand_rows(chain, link, region);
        if (link->activation.function != SIMD_IDENTITY)
            isas->floats->activation->apply(&link->activation, tile->data, tile->data,
                                            (region->rows - 1) * tile->row_stride +
                                                region->columns);
        isas->bytes->apply(&link->pass, &from, &operand, i + 1 < chain->count ? tile : &result,
                           region->rows, region->columns);
    }
}
