/* Mutates a graph as JSON, and grows it by nodes and attributes from the op tables. */
#include "mutate.h"
#include "ops.h"

#include <stdio.h>
#include <string.h>

enum { NAME_BYTES = 24, LONGEST_LIST = 8 };

static cJSON *member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static cJSON *any_item(const cJSON *list, uint64_t *state) {
    size_t count = (size_t)cJSON_GetArraySize(list);
    return count ? cJSON_GetArrayItem(list, (int)mutate_pick(state, count)) : NULL;
}

static cJSON *value_for(const graft_attr_spec *spec, uint64_t *state) {
    if (spec->type == GRAFT_ATTR_STRING)
        return mutate_choice(state, spec->choices);
    if (spec->type == GRAFT_ATTR_BOOL)
        return cJSON_CreateBool(mutate_pick(state, 4) != 0);
    bool whole = spec->type == GRAFT_ATTR_INT || spec->type == GRAFT_ATTR_INTS;
    bool is_list = spec->type == GRAFT_ATTR_INTS || spec->type == GRAFT_ATTR_FLOATS;
    double numbers[LONGEST_LIST];
    for (int i = 0; i < LONGEST_LIST; i++)
        numbers[i] = whole ? (double)random_between(state, 0, 3) : mutate_real(state);
    return is_list && mutate_pick(state, 4)
               ? cJSON_CreateDoubleArray(numbers, 1 << mutate_pick(state, 4))
               : cJSON_CreateNumber(numbers[0]);
}

static void set_attribute(cJSON *node, const graft_attr_spec *spec, uint64_t *state) {
    cJSON *attrs = member(node, "attrs");
    attrs = attrs ? attrs : cJSON_AddObjectToObject(node, "attrs");
    cJSON_DeleteItemFromObjectCaseSensitive(attrs, spec->name);
    cJSON_AddItemToObject(attrs, spec->name, value_for(spec, state));
}

static void change_attribute(cJSON *graph, uint64_t *state) {
    cJSON *node = any_item(member(graph, "nodes"), state);
    const char *name = cJSON_GetStringValue(member(node, "op"));
    const char *function;
    const op_def *op = name ? graft_op_find(name, &function) : NULL;
    if (op && op->attr_count)
        set_attribute(node, &op->attrs[mutate_pick(state, op->attr_count)], state);
}

/* The name of an input, a constant or a node's output; or NULL. */
static cJSON *any_value(const cJSON *graph, uint64_t *state) {
    static const char *const lists[] = {"inputs", "constants", "nodes", "nodes"};
    const cJSON *item = any_item(member(graph, MUTATE_PICK(state, lists)), state);
    const cJSON *outputs = member(item, "outputs");
    return cJSON_Duplicate(outputs ? outputs->child : member(item, "name"), false);
}

static cJSON *new_node(uint64_t *state) {
    static const char *const fusing[] = {"unary", "binary", "concat", "pool", "depth_to_space"};
    size_t op_count = 0;
    while (graft_op_at(op_count))
        op_count++;
    const char *function;
    const op_def *op = mutate_pick(state, 2) ? graft_op_find(MUTATE_PICK(state, fusing), &function)
                                             : graft_op_at(mutate_pick(state, op_count));
    cJSON *node = cJSON_CreateObject();
    cJSON_AddStringToObject(node, "op", op->name);
    cJSON *inputs = cJSON_AddArrayToObject(node, "inputs");
    for (size_t i = 0; i < (op->max_inputs == SIZE_MAX ? 2 : op->min_inputs); i++)
        cJSON_AddItemToArray(inputs, cJSON_CreateNull());
    for (size_t i = 0; i < op->attr_count; i++)
        if (op->attrs[i].required)
            set_attribute(node, &op->attrs[i], state);
    return node;
}

/* Puts a node, new or copied, between a value and one of its readers. */
static void insert_node(cJSON *graph, uint64_t *state) {
    cJSON *nodes = member(graph, "nodes");
    cJSON *readers =
        mutate_pick(state, 2) ? member(graph, "outputs") : member(any_item(nodes, state), "inputs");
    cJSON *read = cJSON_IsArray(readers) ? any_item(readers, state) : NULL;
    if (!cJSON_IsArray(nodes) || !cJSON_IsString(read))
        return;
    cJSON *node = mutate_pick(state, 4) ? NULL : cJSON_Duplicate(any_item(nodes, state), true);
    node = node ? node : new_node(state);
    cJSON *inputs = member(node, "inputs");
    for (int i = 0; cJSON_IsArray(inputs) && i < cJSON_GetArraySize(inputs); i++) {
        if (i && !cJSON_IsNull(cJSON_GetArrayItem(inputs, i)))
            continue;
        cJSON *other = i ? any_value(graph, state) : NULL;
        cJSON_ReplaceItemInArray(inputs, i, other ? other : cJSON_Duplicate(read, false));
    }
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "v%d", cJSON_GetArraySize(nodes));
    cJSON_DeleteItemFromObjectCaseSensitive(node, "name");
    cJSON_DeleteItemFromObjectCaseSensitive(node, "outputs");
    cJSON_AddItemToArray(cJSON_AddArrayToObject(node, "outputs"), cJSON_CreateString(name));
    cJSON_AddItemToArray(nodes, node);
    cJSON_ReplaceItemViaPointer(readers, read, cJSON_CreateString(name));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    uint64_t state = seed;
    const uint8_t *end = size ? memchr(data, 0, size) : NULL;
    size_t json_size = end ? (size_t)(end - data) : size;
    cJSON *graph = mutate_pick(&state, BYTEWISE_ODDS)
                       ? cJSON_ParseWithLength((const char *)data, json_size)
                       : NULL;
    if (!graph)
        return LLVMFuzzerMutate(data, size, max_size);
    size_t kind = mutate_pick(&state, 4);
    if (kind == 0)
        insert_node(graph, &state);
    else if (kind == 1)
        change_attribute(graph, &state);
    else
        mutate_json(graph, "f32|f16|f16|u8|i32|i64|bool|i8|H", &state);
    size_t new_size = mutate_splice(graph, data, 0, json_size, size, max_size);
    return new_size ? new_size : LLVMFuzzerMutate(data, size, max_size);
}
