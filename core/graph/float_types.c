/* Values that must have one type form a group, by union-find. The graph's inputs, constants and
 * casts declare a group's type; its weights only follow. */
#include "graph/float_types.h"

#include "base/tensor.h"

#define FLOATS (GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16))

typedef struct group {
    struct group *parent;      /* NULL at the root, which holds the rest */
    uint32_t declared, stored; /* sets of types */
} group;

static group *group_of(group *groups, const graph_value *value) {
    group *found = &groups[value->index];
    for (; found->parent; found = found->parent)
        if (found->parent->parent)
            found->parent = found->parent->parent;
    return found;
}

static void unite(group *a, group *b) {
    if (a == b)
        return;
    a->declared |= b->declared;
    a->stored |= b->stored;
    b->parent = a;
}

static size_t data_input_count(const graph_node *node) {
    return node->input_count < node->op->max_inputs ? node->input_count : node->op->max_inputs;
}

/* The type that the op gives for f16 inputs of one element, or 0 if it refuses those. This finds
 * the ops whose type is their own, such as comparisons and casts. */
static bool try_on_f16(const graph_node *node, region *scratch, graft_dtype *result) {
    static const int64_t ones[GRAFT_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    const op_def *op = node->op;
    size_t input_count = op->min_inputs;
    if ((op->traits & OP_CONVERTS) && data_input_count(node) > 1 && node->inputs[1])
        input_count = 2;
    size_t count = input_count + 1 + op->extra_outputs;
    region mark = *scratch;
    fault refused = {0};
    graft_tensor *tensors = NEW(scratch, graft_tensor, count);
    graft_tensor **pointers = NEW(scratch, graft_tensor *, count);
    const graft_attr *attrs =
        graft_attrs_complete(op, node->attrs, node->attr_count, scratch, &refused);
    bool had_memory = tensors && pointers && (attrs || refused.status);
    *result = 0;
    if (had_memory && attrs) {
        for (size_t i = 0; i < count; i++) {
            tensors[i] = graft_tensor_make(GRAFT_F16, GRAFT_MAX_RANK, ones);
            pointers[i] = &tensors[i];
        }
        graft_node trial = {.size = sizeof trial,
                            .name = node->name,
                            .op = op->name,
                            .inputs = pointers,
                            .input_count = input_count,
                            .outputs = pointers + input_count,
                            .output_count = count - input_count,
                            .attrs = attrs,
                            .attr_count = op->attr_count};
        if (op->resolve(&trial, &(op_resolved){0}, &(graft_reason){0}) == GRAFT_OK)
            *result = tensors[input_count].dtype;
    }
    graft_region_rewind(scratch, mark);
    return had_memory;
}

/* Such an op may have indices among its inputs. */
static bool only_moves(const op_def *op) {
    return op->range == OP_MOVES && !op->numerics;
}

static bool link_outputs(group *groups, const graph_node *node, region *scratch) {
    const op_def *op = node->op;
    graft_dtype own;
    if (!try_on_f16(node, scratch, &own))
        return false;
    size_t followed = (op->traits & OP_CONVERTS) || op->kind == OP_SELECT ? 1 : op->data_input;
    const graph_value *source = followed < data_input_count(node) ? node->inputs[followed] : NULL;
    for (size_t i = 0; i < node->output_count; i++) {
        group *output = group_of(groups, node->outputs[i]);
        /* An op that selects gives positions or counts, after the values if it gives those. */
        if ((op->traits & OP_COUNTS_DATA) || (i && !(op->traits & OP_SUMS_FLOATS)))
            output->declared |= GRAFT_BIT(GRAFT_I64);
        else if (own && (own != GRAFT_F16 || !source))
            output->declared |= GRAFT_BIT(own);
        else if (source)
            unite(group_of(groups, source), output);
    }
    return true;
}

static uint32_t types_of(const group *of) {
    return of->declared | of->stored;
}

/* A value of unknown type, such as a custom op's result, is taken for a float in arithmetic. */
static void link_inputs(group *groups, const graph_node *node) {
    const op_def *op = node->op;
    bool gives_floats = types_of(group_of(groups, node->outputs[0])) & FLOATS;
    if ((op->traits & OP_TAKES_A_TYPE) || ((op->traits & OP_CONVERTS) && gives_floats))
        return;
    group *first = NULL;
    for (size_t i = 0; i < data_input_count(node); i++) {
        group *each = node->inputs[i] ? group_of(groups, node->inputs[i]) : NULL;
        if (each && (types_of(each) ? types_of(each) & FLOATS : !only_moves(op)))
            unite(first = first ? first : each, each);
    }
}

/* Where nothing is declared and the weights differ, the wider type loses nothing. */
static graft_dtype float_type_of(const group *of) {
    uint32_t declared = of->declared & FLOATS;
    uint32_t types = declared ? declared : of->stored & FLOATS;
    if (!types || declared == FLOATS)
        return 0;
    return types & GRAFT_BIT(GRAFT_F32) ? GRAFT_F32 : GRAFT_F16;
}

const graft_dtype *graft_settle_float_types(const graft_graph *graph, const list *sources,
                                            region *scratch) {
    graft_dtype *floats = NEW(scratch, graft_dtype, graph->value_count);
    group *groups = NEW(scratch, group, graph->value_count);
    if (!floats || !groups)
        return NULL;
    graph_value *const *given = (graph_value **)sources->items;
    for (size_t i = 0; i < graph->input_count; i++)
        groups[graph->inputs[i].value->index].declared = GRAFT_BIT(graph->inputs[i].port.dtype);
    for (size_t i = 0; i < sources->count; i++) {
        group *own = &groups[given[i]->index];
        *(given[i]->file ? &own->stored : &own->declared) = GRAFT_BIT(given[i]->type->dtype);
    }
    for (size_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->op && !link_outputs(groups, graph->nodes[i], scratch))
            return NULL;
    for (size_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->op)
            link_inputs(groups, graph->nodes[i]);
    for (size_t i = 0; i < graph->value_count; i++)
        floats[i] = float_type_of(group_of(groups, &(graph_value){.index = i}));
    for (size_t i = 0; i < sources->count; i++)
        if (given[i]->file && graft_is_float(given[i]->type->dtype) && floats[given[i]->index])
            given[i]->type->dtype = floats[given[i]->index];
    return floats;
}
