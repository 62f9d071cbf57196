/* Adds Graft nodes, their attributes and their constants to the graph. */
#include "lowering.h"

/* Room for every built-in op but concat. */
enum { BUILT_IN_INPUTS = 8, BUILT_IN_OUTPUTS = 3 };

/* Keeps the names made from a node's name in proportion to the file. */
enum { STEM_BYTES = 200 };

static void *allocate(lowering *l, size_t count, size_t size) {
    return onnx_allocate(&l->graph->job, count, size);
}

static onnx_value *new_value(lowering *l, onnx_type type) {
    onnx_value *value = allocate(l, 1, sizeof *value);
    if (!value)
        return &l->spare;
    value->type = type;
    return value;
}

static void start_node(lowering *l, const char *op, size_t input_room, onnx_value *output) {
    onnx_graph *graph = l->graph;
    onnx_check_node_count(&graph->job, ++graph->node_count);
    onnx_node *node = allocate(l, 1, sizeof *node);
    onnx_value **values =
        allocate(l, BUILT_IN_OUTPUTS + BUILT_IN_INPUTS + input_room, sizeof(onnx_value *));
    l->node = values ? node : NULL;
    if (!l->node)
        return;
    values[0] = output;
    *node = (onnx_node){
        .op = op, .inputs = values + BUILT_IN_OUTPUTS, .outputs = values, .output_count = 1};
    node->attributes_start = node->attributes_end = graph->attributes.size;
    *(graph->last_node ? &graph->last_node->next : &graph->first_node) = node;
    graph->last_node = node;
}

void emit_input(lowering *l, size_t slot, onnx_value *value) {
    if (!value || !l->node || value == &l->spare)
        return;
    const char *obstacle = onnx_use_value(l->graph, value);
    if (obstacle)
        lower_refuse(l, "\"%s\" %s", value->name ? value->name : "value", obstacle);
    l->node->inputs[slot] = value;
    if (slot >= l->node->input_count)
        l->node->input_count = slot + 1;
}

onnx_value *emit(lowering *l, const char *op, onnx_value *first, onnx_value *second) {
    onnx_value *output = new_value(l, first ? first->type : ONNX_UNKNOWN);
    start_node(l, op, 0, output);
    emit_input(l, 0, first);
    emit_input(l, 1, second);
    return output;
}

onnx_value *emit_with_inputs(lowering *l, const char *op, size_t count) {
    const onnx_value *first = source_input(l, 0);
    onnx_value *output = new_value(l, first ? first->type : ONNX_UNKNOWN);
    start_node(l, op, count, output);
    for (size_t i = 0; i < count; i++)
        emit_input(l, i, source_input(l, i));
    return output;
}

onnx_value *emit_with_values(lowering *l, const char *op, onnx_value *const *values, size_t count) {
    onnx_value *output = new_value(l, ONNX_UNKNOWN);
    start_node(l, op, count, output);
    for (size_t i = 0, slot = 0; i < count; i++) {
        if (!values[i])
            continue;
        output->type = slot ? output->type : values[i]->type;
        emit_input(l, slot++, values[i]);
    }
    return output;
}

/* Starts a member of the newest node's attributes, and returns the text that takes its value. */
static onnx_text *begin_member(lowering *l, const char *key) {
    onnx_text *text = &l->graph->attributes;
    onnx_text_separate(text, l->node ? text->size - l->node->attributes_start : 0);
    onnx_json_string(text, key);
    onnx_text_put(text, ": ");
    return text;
}

static void end_member(lowering *l, const char *closing) {
    onnx_text_put(&l->graph->attributes, closing);
    if (l->node)
        l->node->attributes_end = l->graph->attributes.size;
}

void emit_int(lowering *l, const char *key, int64_t value) {
    onnx_json_integer(begin_member(l, key), value);
    end_member(l, "");
}

void emit_float(lowering *l, const char *key, float value) {
    onnx_json_float(begin_member(l, key), value, false);
    end_member(l, "");
}

void emit_word(lowering *l, const char *key, const char *word) {
    onnx_json_string(begin_member(l, key), word);
    end_member(l, "");
}

void emit_flag(lowering *l, const char *key, bool value) {
    begin_member(l, key);
    end_member(l, value ? "true" : "false");
}

/* Floats are written in full: the last bit of a scale can decide a size. */
static void emit_list(lowering *l, const char *key, const onnx_tensor *list) {
    onnx_text *text = begin_member(l, key);
    onnx_text_put(text, "[");
    for (size_t i = 0; i < list->count && !text->failure; i++) {
        onnx_text_separate(text, i);
        if (onnx_type_of(list->type)->is_float)
            onnx_json_float(text, onnx_tensor_float(list, i), true);
        else
            onnx_json_integer(text, onnx_tensor_integer(list, i));
    }
    end_member(l, "]");
}

void emit_ints(lowering *l, const char *key, const int64_t *values, size_t count) {
    emit_list(l, key, &(onnx_tensor){.type = ONNX_I64, .count = count, .data = (void *)values});
}

void emit_floats(lowering *l, const char *key, const float *values, size_t count) {
    emit_list(l, key, &(onnx_tensor){.type = ONNX_F32, .count = count, .data = (void *)values});
}

void emit_attribute(lowering *l, const char *key, const Onnx__Attribute *attribute) {
    switch (source_kind(attribute)) {
    case KIND_FLOAT:
        emit_float(l, key, attribute->f);
        break;
    case KIND_INT:
        emit_int(l, key, attribute->i);
        break;
    case KIND_STRING:
        emit_word(l, key, onnx_or_empty(attribute->s));
        break;
    case KIND_FLOATS:
        emit_floats(l, key, attribute->floats, attribute->n_floats);
        break;
    case KIND_INTS:
        emit_ints(l, key, attribute->ints, attribute->n_ints);
        break;
    default:
        lower_refuse(l, "the attribute \"%s\" is not a number, a list of numbers or a string", key);
    }
}

void pass_attribute(lowering *l, const char *name, attribute_kind kind, const char *key) {
    const Onnx__Attribute *attribute = source_attribute(l, name, kind);
    if (attribute)
        emit_attribute(l, key, attribute);
}

void pass_flag(lowering *l, const char *name, const char *key) {
    if (source_int(l, name, 0))
        emit_flag(l, key, true);
}

void pass_word(lowering *l, const char *name, const char *key, const char *const *words) {
    const char *word = source_word(l, name, words);
    if (word != words[1])
        emit_word(l, key, word);
}

void emit_scalar_parameter(lowering *l, const char *key, size_t slot, onnx_value *value) {
    const onnx_tensor *known = source_small(value);
    if (!known || known->count != 1)
        emit_input(l, slot, value);
    else if (onnx_type_of(known->type)->is_float)
        emit_float(l, key, onnx_tensor_float(known, 0));
    else
        emit_int(l, key, onnx_tensor_integer(known, 0));
}

void emit_parameter(lowering *l, const char *key, size_t slot, onnx_value *value) {
    const onnx_tensor *known = source_small(value);
    if (known)
        emit_list(l, key, known);
    else
        emit_input(l, slot, value);
}

void pass_parameter(lowering *l, const char *name, const char *key, size_t slot) {
    if (source_input(l, slot))
        emit_parameter(l, key, slot, source_input(l, slot));
    else
        pass_attribute(l, name, KIND_INTS, key);
}

static onnx_value *define_output(lowering *l, size_t index, size_t slot) {
    onnx_value *output = source_output(l, index);
    l->defined += !index || source_output_wanted(l, index);
    if (!l->node)
        return &l->spare;
    if (output) {
        output->type = l->node->outputs[slot]->type;
        output->known = l->node->outputs[slot]->known;
        l->node->outputs[slot] = output;
    }
    return l->node->outputs[slot];
}

onnx_value *emit_output(lowering *l, size_t index) {
    return define_output(l, index, 0);
}

onnx_value *emit_result(lowering *l, size_t index, onnx_value *value) {
    for (size_t slot = 0; l->node && !value->name && slot < l->node->output_count; slot++)
        if (l->node->outputs[slot] == value)
            return define_output(l, index, slot);
    if (index && !source_output_wanted(l, index))
        return value;
    emit(l, "identity", value, NULL);
    return emit_output(l, index);
}

onnx_value *emit_further_output(lowering *l, onnx_type type) {
    onnx_value *output = new_value(l, type);
    if (l->node)
        l->node->outputs[l->node->output_count++] = output;
    return output;
}

void emit_all_outputs(lowering *l) {
    size_t count = l->proto->n_output;
    onnx_value **outputs = allocate(l, count, sizeof(onnx_value *));
    l->defined = count;
    if (!outputs || !l->node)
        return;
    for (size_t i = 0; i < count; i++)
        outputs[i] = source_output(l, i) ? source_output(l, i) : new_value(l, ONNX_UNKNOWN);
    l->node->outputs = outputs;
    l->node->output_count = count;
}

/* "NODE/role", with a number if a node or a value has that name already. */
static const char *fresh_name(lowering *l, const char *role) {
    onnx_graph *graph = l->graph;
    int stem = 0;
    while (l->name[stem] && (stem < STEM_BYTES || (l->name[stem] & 0xc0) == 0x80))
        stem++;
    const char *name = onnx_format(&graph->job, "%.*s/%.*s", stem, l->name, STEM_BYTES, role);
    const char *base = name;
    while (*name &&
           (onnx_names_find(&graph->values, name) || onnx_names_find(&graph->node_names, name)))
        name = onnx_format(&graph->job, "%s_%zu", base, ++graph->renamed);
    return name;
}

static void name_values(lowering *l, onnx_value **values, size_t count, const char *role) {
    for (size_t i = 0; i < count; i++) {
        if (!values[i] || values[i]->name)
            continue;
        values[i]->name = fresh_name(l, role);
        onnx_names_add(&l->graph->job, &l->graph->values, values[i]->name, values[i]);
    }
}

/* Of ONNX nodes that share a name, the first keeps it. */
static const char *name_of(lowering *l, const onnx_node *node, const char *role) {
    const onnx_names *taken = &l->graph->node_names;
    const void *owner = onnx_names_find(taken, l->name);
    if (node == (l->principal ? l->principal : l->node) && (!owner || owner == l->proto))
        return l->name;
    const onnx_value *output = node->outputs[0];
    bool made_up = !output->producer;
    return made_up ? output->name : fresh_name(l, role);
}

void emit_names(lowering *l, onnx_node *previous) {
    onnx_graph *graph = l->graph;
    for (onnx_node *node = previous ? previous->next : graph->first_node; node; node = node->next) {
        const char *role = l->rule ? node->op : "custom";
        name_values(l, node->inputs, node->input_count, "constant");
        name_values(l, node->outputs, node->output_count, role);
        node->name = name_of(l, node, role);
        onnx_names_add(&graph->job, &graph->node_names, node->name, node);
    }
}

onnx_value *emit_constant(lowering *l, const onnx_tensor *tensor) {
    onnx_value *value = tensor ? new_value(l, tensor->type) : &l->spare;
    value->known = tensor;
    value->constant = true;
    return value;
}

onnx_value *emit_index(lowering *l, int64_t value) {
    return emit_constant(l, onnx_tensor_make(&l->graph->job, ONNX_I64, 1, 1, &value));
}

onnx_value *emit_number_like(lowering *l, float value, onnx_value *like) {
    const onnx_tensor *number = onnx_tensor_make(&l->graph->job, ONNX_F32, 0, 1, &value);
    return emit_cast_like(l, emit_constant(l, number), like);
}

/* A constant of a type that Graft lacks is converted here. So is a single number, to leave it known
 * to the nodes that make attributes of such. */
static onnx_value *convert_constant(lowering *l, onnx_value *value, onnx_type type) {
    const onnx_type_info *from = onnx_type_of(value->type);
    const onnx_tensor *known = value->known;
    bool to_float = onnx_type_of(type)->is_float;
    if (!known || (!value->constant && !from->dtype) || (from->is_float && !to_float) ||
        (from->dtype && (type != ONNX_F32 || known->count > 1 || known->is_weight)))
        return value;
    if (value->converted[to_float])
        return value->converted[to_float];
    /* libgraft itself reads the other float types of a weights file as f32. */
    onnx_type wide = to_float ? ONNX_F32 : ONNX_I64;
    if (!known->is_weight || !from->safetensors)
        known = onnx_tensor_convert(&l->graph->job, &l->graph->file, known, wide);
    if (!known)
        return &l->spare;
    onnx_value *converted = emit_constant(l, known);
    converted->type = wide;
    if (known->is_weight && !value->converted[!to_float])
        converted->name = value->name;
    return value->converted[to_float] = converted;
}

onnx_value *emit_cast(lowering *l, onnx_value *value, onnx_type type) {
    const onnx_type_info *to = onnx_type_of(type);
    if (!to->dtype)
        lower_refuse(l, "the type %s is not supported", to->name);
    if (type == ONNX_F32 && value->wide && !onnx_type_of(value->type)->is_float)
        return value->wide;
    if (value->type != type)
        value = convert_constant(l, value, type);
    if (value->type == type && to->dtype)
        return value;
    onnx_value *cast = emit(l, "cast", value, NULL);
    emit_word(l, "to", graft_dtype_name(to->dtype));
    cast->type = type;
    cast->known = value->known && value->known->is_weight ? value->known : NULL;
    return cast;
}

onnx_value *emit_cast_like(lowering *l, onnx_value *value, onnx_value *like) {
    if (like->type != ONNX_UNKNOWN)
        return emit_cast(l, value, like->type);
    value = emit(l, "cast", value, like);
    value->type = ONNX_UNKNOWN;
    return value;
}

onnx_value *emit_shape(lowering *l, onnx_value *value) {
    onnx_value *shape = emit(l, "shape", value, NULL);
    shape->type = ONNX_I64;
    return shape;
}

onnx_value *emit_size(lowering *l, onnx_value *value, int64_t axis) {
    onnx_value *size = emit_shape(l, value);
    emit_int(l, "start", axis);
    if (axis != -1 && axis < INT64_MAX)
        emit_int(l, "end", axis + 1);
    return size;
}
