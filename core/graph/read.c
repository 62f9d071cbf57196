#include "graph/read.h"

#include "base/tensor.h"
#include "graph/fields.h"

#define GRAPH_KEYS "graft|weights|inputs|constants|nodes|outputs|loose_symbols|$schema|metadata"
#define TENSOR_KEYS "name|dtype|shape|values|metadata"
#define NODE_KEYS "name|op|inputs|outputs|attrs|metadata"
enum {
    GRAPH_VERSION,
    GRAPH_WEIGHTS,
    GRAPH_INPUTS,
    GRAPH_CONSTANTS,
    GRAPH_NODES,
    GRAPH_OUTPUTS,
    GRAPH_LOOSE_SYMBOLS
};
enum { TENSOR_NAME, TENSOR_DTYPE, TENSOR_SHAPE, TENSOR_VALUES };
enum { NODE_NAME, NODE_OP, NODE_INPUTS, NODE_OUTPUTS, NODE_ATTRS };

/* Keeps the search for a mistyped name from delaying the refusal of a huge graph. */
enum { MOST_SLOTS_SEARCHED = 16384 };

typedef struct reader {
    graft_graph *graph;
    region *memory; /* the graph's */
    region scratch;
    map values, node_names;
    const safetensors *weights;
    fault *raised;
} reader;

/* cJSON's arrays are linked lists, so they are only ever walked. */
static bool count_items(const cJSON *array, const char *key, size_t *count, fault *raised) {
    *count = (size_t)cJSON_GetArraySize(array);
    return !array || cJSON_IsArray(array) || INVALID(raised, "'%s' must be a list", key);
}

static const cJSON *first_item(const cJSON *array) {
    return array ? array->child : NULL;
}

/* Nothing reads it, but a repeated key is an error there too. */
static bool check_metadata(reader *in, const cJSON *item) {
    return graft_json_check_keys(cJSON_GetObjectItemCaseSensitive(item, "metadata"), in->raised);
}

/* Until an item has been read, messages name it as well as they can. */
static void speak_of(reader *in, const char *kind, const cJSON *item, size_t index,
                     short_text *label) {
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(item, "name"));
    if (!name || !name[0])
        name = cJSON_GetStringValue(first_item(cJSON_GetObjectItemCaseSensitive(item, "outputs")));
    if (!name)
        (void)snprintf(label->text, sizeof label->text, "#%zu", index + 1);
    graft_fault_about(in->raised, kind, name ? name : label->text);
}

static graph_value *define(reader *in, const cJSON *name, const char *what) {
    graph_value *value = NEW(in->memory, graph_value, 1);
    if (!value || !(value->name = graft_read_name(name, what, in->memory, in->raised)))
        return NULL;
    if (graft_map_get_name(&in->values, value->name)) {
        graft_raise(in->raised, GRAFT_INVALID, "the value '%s' is defined twice", value->name);
        return NULL;
    }
    value->index = in->graph->value_count++;
    return graft_map_add_name(&in->values, &in->scratch, value->name, value) ? value : NULL;
}

static graph_value *define_weight(reader *in, const cJSON *name) {
    const char *kind = in->raised->kind;
    const char *subject = in->raised->name;
    graph_value *value = define(in, name, "a name");
    if (!value || !(value->type = NEW(in->memory, graft_tensor, 1)))
        return NULL;
    value->constant = graft_safetensors_read(in->weights, value->name, &in->graph->constants,
                                             value->type, in->raised);
    graft_fault_about(in->raised, kind, subject);
    in->graph->weight_bytes += value->constant ? graft_tensor_bytes(value->type) : 0;
    return value->constant ? value : NULL;
}

static graph_value *look_up(reader *in, const cJSON *name, const char *what) {
    if (!cJSON_IsString(name)) {
        graft_raise(in->raised, GRAFT_INVALID, "each %s must be a value's name", what);
        return NULL;
    }
    graph_value *value = graft_map_get_name(&in->values, name->valuestring);
    if (value || graft_safetensors_has(in->weights, name->valuestring))
        return value ? value : define_weight(in, name);
    suggestion nearest = {.typed = name->valuestring};
    const map *known[] = {&in->values, &in->weights->entries};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        for (size_t slot = 0; slot < known[i]->capacity && slot < MOST_SLOTS_SEARCHED; slot++)
            if (known[i]->slots[slot].key)
                graft_suggest(&nearest, known[i]->slots[slot].key);
    graft_raise(in->raised, GRAFT_INVALID,
                "the %s '%.200s' is no graph input, constant, weight or node's output%s", what,
                name->valuestring, nearest.hint.text);
    return NULL;
}

static bool read_input(reader *in, const cJSON *item, size_t index) {
    const cJSON *members[TENSOR_VALUES];
    graph_port *input = &in->graph->inputs[index];
    if (!graft_json_members(item, "an input", "name|dtype|shape|metadata", members,
                            COUNT_OF(members), in->raised) ||
        !(input->value = define(in, members[TENSOR_NAME], "'name'")))
        return false;
    input->port = (graft_port){.size = sizeof input->port, .name = input->value->name};
    if (!graft_read_type(members[TENSOR_DTYPE], members[TENSOR_SHAPE], &input->port, in->memory,
                         in->raised))
        return false;
    for (int axis = 0; axis < input->port.rank; axis++)
        in->graph->has_symbols |= input->port.symbols[axis] != NULL;
    return true;
}

static bool read_constant(reader *in, const cJSON *item, size_t index) {
    (void)index;
    const cJSON *members[TENSOR_VALUES + 1];
    graft_port type = {0};
    graph_value *value;
    if (!graft_json_members(item, "a constant", TENSOR_KEYS, members, COUNT_OF(members),
                            in->raised) ||
        !(value = define(in, members[TENSOR_NAME], "'name'")) ||
        !graft_read_type(members[TENSOR_DTYPE], members[TENSOR_SHAPE], &type, NULL, in->raised) ||
        !(value->type = NEW(in->memory, graft_tensor, 1)))
        return false;
    *value->type = graft_tensor_make(type.dtype, type.rank, type.shape);
    in->graph->weight_bytes += graft_tensor_bytes(value->type);
    value->constant =
        graft_read_values(members[TENSOR_VALUES], value->type, &in->graph->constants, in->raised);
    return value->constant;
}

static bool read_attrs(reader *in, graph_node *node, const cJSON *attrs, const char *function) {
    size_t count = (size_t)cJSON_GetArraySize(attrs);
    if ((attrs && !cJSON_IsObject(attrs)) || count > MAX_GIVEN_ATTRS)
        return INVALID(in->raised, "'attrs' must be an object of at most %d keys", MAX_GIVEN_ATTRS);
    node->attrs = NEW(in->memory, graft_attr, count + 1);
    if (!node->attrs)
        return false;
    if (function)
        node->attrs[node->attr_count++] =
            (graft_attr){.name = "function", .type = GRAFT_ATTR_STRING, .string = node->spelling};
    for (const cJSON *item = first_item(attrs); item; item = item->next) {
        if (graft_attr_find(&(graft_node){.attrs = node->attrs, .attr_count = node->attr_count},
                            item->string))
            return INVALID(in->raised, "duplicate key '%.100s' in 'attrs'", item->string);
        if (!graft_read_attr(item, &node->attrs[node->attr_count++], in->memory, in->raised))
            return false;
    }
    if (!node->op)
        return true;
    op_def as_spelled = *node->op;
    as_spelled.name = node->spelling;
    return graft_attrs_check(&as_spelled, node->attrs, node->attr_count, in->raised);
}

static bool read_outputs_of(reader *in, graph_node *node, const cJSON *outputs) {
    if (!count_items(outputs, "outputs", &node->output_count, in->raised))
        return false;
    size_t most = node->op ? 1 + node->op->extra_outputs : 1;
    if (!node->output_count || (node->op && node->output_count > most))
        return most == 1 ? INVALID(in->raised, "'outputs' must name one value, not %zu",
                                   node->output_count)
                         : INVALID(in->raised, "'outputs' must name 1 to %zu values, not %zu", most,
                                   node->output_count);
    node->outputs = NEW(in->memory, graph_value *, node->output_count);
    const cJSON *name = outputs->child;
    for (size_t i = 0; node->outputs && i < node->output_count; i++, name = name->next) {
        if (!(node->outputs[i] = define(in, name, "an output")))
            return false;
        node->outputs[i]->producer = node;
    }
    return node->outputs;
}

/* Everything but its inputs, which later nodes may define. */
static bool read_node(reader *in, const cJSON *item, size_t index) {
    const cJSON *members[NODE_ATTRS + 1];
    const char *function;
    graph_node *node = in->graph->nodes[index] = NEW(in->memory, graph_node, 1);
    if (!node ||
        !graft_json_members(item, "a node", NODE_KEYS, members, COUNT_OF(members), in->raised) ||
        !(node->spelling = graft_read_name(members[NODE_OP], "'op'", in->memory, in->raised)))
        return false;
    node->op = graft_op_find(node->spelling, &function);
    if (!node->op && !strchr(node->spelling, '.'))
        return INVALID(in->raised, "unknown op '%.100s'%s", node->spelling,
                       graft_nearest_op(node->spelling).text);
    if (!read_outputs_of(in, node, members[NODE_OUTPUTS]))
        return false;
    node->name = members[NODE_NAME]
                     ? graft_read_name(members[NODE_NAME], "'name'", in->memory, in->raised)
                     : node->outputs[0]->name;
    if (node->name && graft_map_get_name(&in->node_names, node->name))
        return INVALID(in->raised, "two nodes have this name");
    return node->name && graft_map_add_name(&in->node_names, &in->scratch, node->name, node) &&
           read_attrs(in, node, members[NODE_ATTRS], node->op ? function : NULL);
}

static bool check_input_count(const graph_node *node, fault *raised) {
    const op_def *op = node->op;
    size_t most = op->max_inputs;
    for (size_t i = 0; most != SIZE_MAX && op->parameters[i]; i++)
        most++;
    if (node->input_count < op->min_inputs || node->input_count > most)
        return INVALID(raised, "%s takes %s %zu input(s), not %zu", node->spelling,
                       op->min_inputs == most     ? "exactly"
                       : node->input_count > most ? "at most"
                                                  : "at least",
                       node->input_count > most ? most : op->min_inputs, node->input_count);
    for (size_t i = 0; i < (most == SIZE_MAX ? node->input_count : op->min_inputs); i++)
        if (!node->inputs[i])
            return INVALID(raised, "input %zu of %s cannot be left out", i + 1, node->spelling);
    return true;
}

/* A required attribute may come from an input instead, if it is one of the op's parameters. */
static bool check_required(const graph_node *node, fault *raised) {
    const op_def *op = node->op;
    const graft_node given = {.attrs = node->attrs, .attr_count = node->attr_count};
    for (size_t index = 0; index < op->attr_count; index++) {
        const graft_attr_spec *spec = &op->attrs[index];
        bool found = !spec->required || graft_attr_find(&given, spec->name);
        for (size_t i = op->max_inputs; !found && i < node->input_count; i++)
            found = node->inputs[i] && strcmp(op->parameters[i - op->max_inputs], spec->name) == 0;
        if (!found)
            return INVALID(raised, "%s needs the attribute '%s'", node->spelling, spec->name);
    }
    return true;
}

static bool link_node(reader *in, const cJSON *item, size_t index) {
    graph_node *node = in->graph->nodes[index];
    const cJSON *inputs = cJSON_GetObjectItemCaseSensitive(item, "inputs");
    size_t count;
    if (!count_items(inputs, "inputs", &count, in->raised) ||
        !(node->inputs = NEW(in->memory, graph_value *, count)))
        return false;
    const cJSON *name = first_item(inputs);
    for (size_t i = 0; i < count; i++, name = name->next) {
        if (cJSON_IsString(name) && !name->valuestring[0])
            continue;
        if (!(node->inputs[i] = look_up(in, name, "input")))
            return false;
        node->input_count = i + 1;
    }
    return !node->op || (check_input_count(node, in->raised) && check_required(node, in->raised));
}

static bool read_each(reader *in, const cJSON *array, const char *kind,
                      bool (*read)(reader *, const cJSON *, size_t)) {
    size_t index = 0;
    bool done = true;
    for (const cJSON *item = first_item(array); done && item; item = item->next, index++) {
        short_text label;
        speak_of(in, kind, item, index, &label);
        done = read(in, item, index) && check_metadata(in, item);
        graft_fault_about(in->raised, NULL, NULL);
    }
    return done;
}

static bool read_outputs(reader *in, const cJSON *outputs) {
    graft_graph *graph = in->graph;
    map named = {0};
    if (!graph->output_count)
        return INVALID(in->raised, "'outputs' must name at least one value");
    const cJSON *name = outputs->child;
    for (size_t i = 0; i < graph->output_count; i++, name = name->next) {
        graph_value *value = look_up(in, name, "output");
        if (value && graft_map_get_name(&named, value->name))
            return INVALID(in->raised, "'outputs' names '%s' twice", value->name);
        if (!value || !graft_map_add_name(&named, &in->scratch, value->name, value))
            return false;
        graph->outputs[i] = (graph_port){{.size = sizeof(graft_port), .name = value->name}, value};
    }
    return true;
}

/* A tensor that cannot be read counts as different, and never stops the graph from loading. */
static bool weights_hold(const reader *in, const char *name, const graph_value *value) {
    store trial;
    graft_tensor type;
    fault ignored = {0};
    graft_store_open(&trial, in->graph->runtime);
    const constant *stored = graft_safetensors_read(in->weights, name, &trial, &type, &ignored);
    bool same = stored && type.dtype == value->type->dtype &&
                graft_same_shape(&type, value->type) &&
                memcmp(stored->values, value->constant->values, graft_tensor_bytes(&type)) == 0;
    graft_store_close(&trial);
    return same;
}

/* PyTorch's exporter keeps one of two equal parameters, and makes the other an identity of it. */
static void warn_if_hiding(const reader *in, const graph_value *value) {
    const graph_node *producer = value->producer;
    const graph_value *source =
        producer && producer->op && producer->op->kind == OP_VIEW ? producer->inputs[0] : value;
    if (graft_safetensors_has(in->weights, value->name) &&
        !(source->constant && weights_hold(in, value->name, source)))
        graft_log(in->graph->runtime, GRAFT_LOG_WARNING,
                  "%s: the %s '%.200s' hides a different tensor of that name in %s; to use these "
                  "weights, export and import the model with them",
                  in->graph->name, producer ? "node output" : "constant", value->name,
                  in->weights->name);
}

/* The graph's own values come first, which may surprise whoever swaps the weights. */
static bool warn_of_hidden_weights(const reader *in, const cJSON *constants) {
    for (const cJSON *item = first_item(constants); item; item = item->next) {
        const cJSON *name = cJSON_GetObjectItemCaseSensitive(item, "name");
        warn_if_hiding(in, graft_map_get_name(&in->values, name->valuestring));
    }
    for (size_t i = 0; i < in->graph->node_count; i++)
        for (size_t j = 0; j < in->graph->nodes[i]->output_count; j++)
            warn_if_hiding(in, in->graph->nodes[i]->outputs[j]);
    return true;
}

/* This comes before any other check, since a later version may have keys that this one lacks. */
static bool check_version(const cJSON *json, fault *raised) {
    json_number version;
    if (!cJSON_IsObject(json) ||
        !graft_json_number(cJSON_GetObjectItemCaseSensitive(json, "graft"), &version))
        return INVALID(raised, "not a Graft graph: it must be an object with \"graft\": %d",
                       GRAPH_FORMAT_VERSION);
    return version.real == GRAPH_FORMAT_VERSION ||
           INVALID(raised, "the graph has format version %g, but this Graft reads version %d",
                   version.real, GRAPH_FORMAT_VERSION);
}

static bool read_graph(reader *in, const cJSON *json, weights_source *weights) {
    graft_graph *graph = in->graph;
    const cJSON *members[GRAPH_LOOSE_SYMBOLS + 1];
    size_t constant_count;
    if (!check_version(json, in->raised) ||
        !graft_json_members(json, "the graph", GRAPH_KEYS, members, COUNT_OF(members),
                            in->raised) ||
        !check_metadata(in, json) ||
        !count_items(members[GRAPH_INPUTS], "inputs", &graph->input_count, in->raised) ||
        !count_items(members[GRAPH_CONSTANTS], "constants", &constant_count, in->raised) ||
        !count_items(members[GRAPH_NODES], "nodes", &graph->node_count, in->raised) ||
        !count_items(members[GRAPH_OUTPUTS], "outputs", &graph->output_count, in->raised))
        return false;
    if (graph->node_count > MAX_NODES || graph->input_count + graph->output_count > MAX_PORTS)
        return INVALID(in->raised, "a graph is limited to %d nodes, and %d inputs and outputs",
                       MAX_NODES, MAX_PORTS);
    if (members[GRAPH_LOOSE_SYMBOLS] && !cJSON_IsBool(members[GRAPH_LOOSE_SYMBOLS]))
        return INVALID(in->raised, "'loose_symbols' must be true or false");
    graph->loose_symbols = cJSON_IsTrue(members[GRAPH_LOOSE_SYMBOLS]);
    const char *weights_name = NULL;
    if (members[GRAPH_WEIGHTS] &&
        !(weights_name =
              graft_read_name(members[GRAPH_WEIGHTS], "'weights'", &in->scratch, in->raised)))
        return false;
    graph->inputs = NEW(in->memory, graph_port, graph->input_count);
    graph->outputs = NEW(in->memory, graph_port, graph->output_count);
    graph->nodes = NEW(in->memory, graph_node *, graph->node_count);
    return graph->inputs && graph->outputs && graph->nodes &&
           read_each(in, members[GRAPH_INPUTS], "input", read_input) &&
           read_each(in, members[GRAPH_CONSTANTS], "constant", read_constant) &&
           read_each(in, members[GRAPH_NODES], "node", read_node) &&
           weights->open(weights, weights_name, &in->scratch, in->raised) &&
           read_each(in, members[GRAPH_NODES], "node", link_node) &&
           read_outputs(in, members[GRAPH_OUTPUTS]) &&
           warn_of_hidden_weights(in, members[GRAPH_CONSTANTS]);
}

bool graft_graph_read(graft_graph *graph, const cJSON *json, weights_source *weights,
                      fault *raised) {
    reader in = {.graph = graph,
                 .memory = &graph->memory,
                 .scratch = {.heap = graph->memory.heap},
                 .weights = &weights->file,
                 .raised = raised};
    bool read = read_graph(&in, json, weights);
    graft_region_clear(&in.scratch);
    return read;
}
