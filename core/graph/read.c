#include "graph/read.h"

#include "base/tensor.h"
#include "graph/checkpoint.h"
#include "graph/cut.h"
#include "graph/fields.h"
#include "graph/float_types.h"
#include "graph/sort.h"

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
    list sources; /* the constants and the weights */
    const graft_graph_options *options;
    checkpoint weights;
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

static bool check_size(size_t node_count, size_t port_count, fault *raised) {
    return (node_count <= MAX_NODES && port_count <= MAX_PORTS) ||
           INVALID(raised, "a graph is limited to %d nodes, and %d inputs and outputs", MAX_NODES,
                   MAX_PORTS);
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

/* `name` lies in the graph's memory, or is NULL after a failure. */
static graph_value *define_named(reader *in, const char *name) {
    graph_value *value = name ? NEW(in->memory, graph_value, 1) : NULL;
    if (!value)
        return NULL;
    if (graft_map_get_name(&in->values, name)) {
        graft_raise(in->raised, GRAFT_INVALID, "the value '%s' is defined twice", name);
        return NULL;
    }
    *value = (graph_value){.name = name, .index = in->graph->value_count++};
    return graft_map_add_name(&in->values, &in->scratch, name, value) ? value : NULL;
}

static graph_value *define(reader *in, const cJSON *name, const char *what) {
    return define_named(in, graft_read_name(name, what, in->memory, in->raised));
}

/* Its values are read later, if they turn out to be needed. */
static graph_value *define_weight(reader *in, const char *name) {
    const safetensors *file = graft_checkpoint_file_of(&in->weights, name, in->raised);
    graph_value *value = file ? define_named(in, graft_region_string(in->memory, name)) : NULL;
    if (!value || !(value->type = NEW(in->memory, graft_tensor, 1)) ||
        !graft_safetensors_describe(file, value->name, value->type, in->raised))
        return NULL;
    value->file = file->name;
    return graft_list_add(&in->sources, &in->scratch, value) ? value : NULL;
}

static graph_value *look_up(reader *in, const char *name, const char *what) {
    if (!name) {
        graft_raise(in->raised, GRAFT_INVALID, "each %s must be a value's name", what);
        return NULL;
    }
    graph_value *value = graft_map_get_name(&in->values, name);
    if (value || (name[0] && graft_map_get_name(in->weights.tensors, name)))
        return value ? value : define_weight(in, name);
    suggestion nearest = {.typed = name};
    const map *known[] = {&in->values, in->weights.tensors};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        for (size_t slot = 0; slot < known[i]->capacity && slot < MOST_SLOTS_SEARCHED; slot++)
            if (known[i]->slots[slot].key)
                graft_suggest(&nearest, known[i]->slots[slot].key);
    const char *file = in->weights.name;
    graft_raise(in->raised, GRAFT_INVALID,
                "the %s '%.200s' is no graph input, constant, weight%s%s or node's output%s", what,
                name, file ? " of " : "", file ? file : "", nearest.hint.text);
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
    const char *word = cJSON_GetStringValue(members[TENSOR_SHAPE]);
    input->port.any_shape = word && strcmp(word, "any") == 0;
    return graft_read_type(members[TENSOR_DTYPE], members[TENSOR_SHAPE], &input->port, in->memory,
                           in->raised);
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
    return value->constant && graft_list_add(&in->sources, &in->scratch, value);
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
        if (!(node->inputs[i] = look_up(in, cJSON_GetStringValue(name), "input")))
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

/* `named` holds those that the list has given so far. */
static graph_value *look_up_once(reader *in, const char *name, const char *what, map *named) {
    graph_value *value = look_up(in, name, what);
    if (value && graft_map_get_name(named, value->name)) {
        graft_raise(in->raised, GRAFT_INVALID, "'%ss' names '%s' twice", what, value->name);
        return NULL;
    }
    return value && graft_map_add_name(named, &in->scratch, value->name, value) ? value : NULL;
}

static bool read_outputs(reader *in, const cJSON *outputs) {
    graft_graph *graph = in->graph;
    map named = {0};
    if (!graph->output_count)
        return INVALID(in->raised, "'outputs' must name at least one value");
    const graft_graph_options *options = in->options;
    const cJSON *item = outputs->child;
    if (options->output_count)
        graph->output_count = options->output_count;
    graph->outputs = NEW(in->memory, graph_port, graph->output_count);
    for (size_t i = 0; graph->outputs && i < graph->output_count; i++) {
        const char *name = options->output_count ? options->outputs[i] : cJSON_GetStringValue(item);
        graph_value *value = look_up_once(in, name, "output", &named);
        if (!value)
            return false;
        graph->outputs[i] = (graph_port){{.size = sizeof(graft_port), .name = value->name}, value};
        item = item ? item->next : NULL;
    }
    return graph->outputs;
}

/* The inputs that the host names, as it states them. */
static graph_port *read_named_inputs(reader *in) {
    map named = {0};
    graph_port *inputs = NEW(&in->scratch, graph_port, in->options->input_count);
    for (size_t i = 0; inputs && i < in->options->input_count; i++) {
        if (!graft_read_sized(&inputs[i].port, sizeof(graft_port),
                              graft_sized_at(in->options->inputs, i))) {
            graft_raise(in->raised, GRAFT_INVALID, "graft_port.size is not set");
            return NULL;
        }
        if (!(inputs[i].value = look_up_once(in, inputs[i].port.name, "input", &named)))
            return NULL;
    }
    return inputs;
}

static bool read_needed_weights(reader *in, const bool *needed) {
    for (size_t i = 0; i < in->sources.count; i++) {
        graph_value *value = in->sources.items[i];
        if (!value->file || !needed[value->index])
            continue;
        const safetensors *file = graft_checkpoint_file_of(&in->weights, value->name, in->raised);
        value->constant = graft_safetensors_read(file, value->name, value->type->dtype,
                                                 &in->graph->constants, in->raised);
        if (!value->constant)
            return false;
        in->graph->weight_bytes += graft_tensor_bytes(value->type);
    }
    return true;
}

/* Types are settled before the cut, so that a part of a graph computes as it does in the whole. */
static bool keep_what_is_needed(reader *in) {
    graft_graph *graph = in->graph;
    size_t count = in->options->input_count;
    graph_port *named = read_named_inputs(in);
    const graft_dtype *floats =
        named ? graft_settle_float_types(graph, &in->sources, &in->scratch) : NULL;
    if (!floats || !graft_add_inputs(graph, named, count, floats, in->raised) ||
        !graft_graph_sort(graph, in->raised))
        return false;
    bool *needed = graft_find_needed_values(graph, &in->scratch);
    if (!needed)
        return false;
    for (size_t i = 0; i < count; i++)
        needed[named[i].value->index] = true;
    if (count || in->options->output_count)
        graft_drop_inputs(graph, needed);
    for (size_t i = 0; i < graph->input_count; i++)
        for (int axis = 0; axis < graph->inputs[i].port.rank; axis++)
            graph->has_symbols |= graph->inputs[i].port.symbols[axis] != NULL;
    return check_size(graph->node_count, graph->input_count + graph->output_count, in->raised) &&
           read_needed_weights(in, needed);
}

/* A tensor that cannot be read counts as different, and never stops the graph from loading. */
static bool weights_hold(reader *in, const char *name, const graph_value *value) {
    store trial;
    graft_tensor type;
    fault ignored = {0};
    graft_dtype dtype = value->type->dtype;
    const safetensors *file = graft_checkpoint_file_of(&in->weights, name, &ignored);
    if (!file || !graft_safetensors_describe(file, name, &type, &ignored) ||
        !graft_same_shape(&type, value->type) ||
        (type.dtype != dtype && !(graft_is_float(type.dtype) && graft_is_float(dtype))))
        return false;
    graft_store_open(&trial, in->graph->runtime);
    const constant *stored = graft_safetensors_read(file, name, dtype, &trial, &ignored);
    bool same = stored && memcmp(stored->values, value->constant->values,
                                 graft_tensor_bytes(value->type)) == 0;
    graft_store_close(&trial);
    return same;
}

/* PyTorch's exporter keeps one of two equal parameters, and makes the other an identity of it. */
static void warn_if_hiding(reader *in, const graph_value *value) {
    const graph_node *producer = value->producer;
    const graph_value *source =
        producer && producer->op && producer->op->kind == OP_VIEW ? producer->inputs[0] : value;
    bool is_used = producer ? producer->needed : value->constant != NULL;
    if (is_used && graft_map_get_name(in->weights.tensors, value->name) &&
        !(source->constant && weights_hold(in, value->name, source)))
        graft_log(in->graph->runtime, GRAFT_LOG_WARNING,
                  "%s: the %s '%.200s' hides a different tensor of that name in %s; to use these "
                  "weights, export and import the model with them",
                  in->graph->name, producer ? "node output" : "constant", value->name,
                  in->weights.name);
}

/* The graph's own values come first, which may surprise whoever swaps the weights. */
static bool warn_of_hidden_weights(reader *in, const cJSON *constants) {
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

static bool read_graph(reader *in, const cJSON *json, const char *path) {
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
    if (!check_size(graph->node_count, graph->input_count + graph->output_count, in->raised) ||
        !check_size(0, in->options->input_count, in->raised) ||
        !check_size(0, in->options->output_count, in->raised))
        return false;
    if (members[GRAPH_LOOSE_SYMBOLS] && !cJSON_IsBool(members[GRAPH_LOOSE_SYMBOLS]))
        return INVALID(in->raised, "'loose_symbols' must be true or false");
    graph->loose_symbols = cJSON_IsTrue(members[GRAPH_LOOSE_SYMBOLS]);
    const char *weights_name = NULL;
    if (members[GRAPH_WEIGHTS] &&
        !(weights_name =
              graft_read_name(members[GRAPH_WEIGHTS], "'weights'", &in->scratch, in->raised)))
        return false;
    graph->inputs = NEW(in->memory, graph_port, graph->input_count + in->options->input_count);
    graph->nodes = NEW(in->memory, graph_node *, graph->node_count);
    return graph->inputs && graph->nodes &&
           read_each(in, members[GRAPH_INPUTS], "input", read_input) &&
           read_each(in, members[GRAPH_CONSTANTS], "constant", read_constant) &&
           read_each(in, members[GRAPH_NODES], "node", read_node) &&
           graft_checkpoint_open(&in->weights, path, weights_name, in->options, in->raised) &&
           read_each(in, members[GRAPH_NODES], "node", link_node) &&
           read_outputs(in, members[GRAPH_OUTPUTS]) && keep_what_is_needed(in) &&
           warn_of_hidden_weights(in, members[GRAPH_CONSTANTS]);
}

bool graft_graph_read(graft_graph *graph, const cJSON *json, const char *path,
                      const graft_graph_options *options, fault *raised) {
    reader in = {.graph = graph,
                 .memory = &graph->memory,
                 .scratch = {.heap = graph->memory.heap},
                 .options = options,
                 .weights = {.names = &graph->memory, .scratch = &in.scratch},
                 .raised = raised};
    bool read = read_graph(&in, json, path);
    graft_checkpoint_close(&in.weights);
    graft_region_clear(&in.scratch);
    return read;
}
