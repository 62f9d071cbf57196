/* Reads the inputs and attributes of the ONNX node that is being lowered. */
#include "lowering.h"

void lower_refuse(lowering *l, const char *format, ...) {
    if (l->refused)
        return;
    l->refused = true;
    va_list arguments;
    va_start(arguments, format);
    const char *cause = onnx_vformat(&l->graph->job, format, arguments);
    va_end(arguments);
    onnx_refuse(l->graph, l->name, onnx_or_empty(l->proto->op_type), cause);
}

void lower_invalid(lowering *l, const char *format, ...) {
    onnx_job *job = &l->graph->job;
    if (job->status != GRAFT_OK)
        return;
    onnx_fail(job, GRAFT_INVALID, "node \"%s\" (%s): ", l->name, onnx_or_empty(l->proto->op_type));
    va_list arguments;
    va_start(arguments, format);
    onnx_text_vprint(&job->message, format, arguments);
    va_end(arguments);
}

onnx_value *source_input(const lowering *l, size_t index) {
    if (index >= l->proto->n_input)
        return NULL;
    return l->inputs ? l->inputs[index]
                     : onnx_names_find(&l->graph->values, l->proto->input[index]);
}

onnx_value *source_output(const lowering *l, size_t index) {
    return index < l->proto->n_output ? onnx_names_find(&l->graph->values, l->proto->output[index])
                                      : NULL;
}

bool source_output_wanted(const lowering *l, size_t index) {
    const onnx_value *output = source_output(l, index);
    return output && output->wanted;
}

onnx_value *source_needed(lowering *l, size_t index) {
    onnx_value *input = source_input(l, index);
    if (!input)
        lower_invalid(l, "input %zu is missing", index);
    return input ? input : &l->spare;
}

void refuse_inputs(lowering *l, size_t first, size_t end, const char *what) {
    for (size_t i = first; i < end; i++)
        if (source_input(l, i))
            lower_refuse(l, "%s (input %zu) is not supported", what, i);
}

const onnx_tensor *source_small(const onnx_value *value) {
    const onnx_tensor *known = value ? value->known : NULL;
    return known && !known->is_weight && known->count <= ONNX_SMALL_COUNT ? known : NULL;
}

/* The oldest files do not state the kind. */
attribute_kind source_kind(const Onnx__Attribute *attribute) {
    if (attribute->type)
        return (attribute_kind)attribute->type;
    if (attribute->has_f || attribute->has_i)
        return attribute->has_f ? KIND_FLOAT : KIND_INT;
    if (attribute->g)
        return KIND_GRAPH;
    if (attribute->s || attribute->t)
        return attribute->s ? KIND_STRING : KIND_TENSOR;
    if (attribute->n_strings)
        return KIND_STRINGS;
    return attribute->n_floats ? KIND_FLOATS : KIND_INTS;
}

const Onnx__Attribute *source_attribute(lowering *l, const char *name, attribute_kind kind) {
    for (size_t i = 0; i < l->proto->n_attribute; i++) {
        const Onnx__Attribute *attribute = l->proto->attribute[i];
        if (strcmp(onnx_or_empty(attribute->name), name) != 0)
            continue;
        l->attribute_read[i] = true;
        if (source_kind(attribute) == kind && (kind != KIND_TENSOR || attribute->t) &&
            (kind != KIND_GRAPH || attribute->g))
            return attribute;
        lower_invalid(l, "the attribute \"%s\" has the wrong type", name);
    }
    return NULL;
}

const Onnx__Attribute *source_required(lowering *l, const char *name, attribute_kind kind) {
    static const Onnx__Attribute empty = ONNX__ATTRIBUTE__INIT;
    const Onnx__Attribute *attribute = source_attribute(l, name, kind);
    if (!attribute)
        lower_invalid(l, "the attribute \"%s\" is missing", name);
    return attribute ? attribute : &empty;
}

int64_t source_int(lowering *l, const char *name, int64_t otherwise) {
    const Onnx__Attribute *attribute = source_attribute(l, name, KIND_INT);
    return attribute ? attribute->i : otherwise;
}

float source_float(lowering *l, const char *name, float otherwise) {
    const Onnx__Attribute *attribute = source_attribute(l, name, KIND_FLOAT);
    return attribute ? attribute->f : otherwise;
}

int64_t source_count(lowering *l, const char *name) {
    int64_t count = source_required(l, name, KIND_INT)->i;
    if (count >= 1 && count <= INT32_MAX)
        return count;
    lower_invalid(l, "\"%s\" is below 1, or too large", name);
    return 1;
}

onnx_type source_type(lowering *l, const char *name, onnx_type otherwise) {
    int64_t type = source_int(l, name, 0);
    if (type < 0 || type > INT32_MAX)
        lower_invalid(l, "\"%s\" is not a type", name);
    return type > 0 && type <= INT32_MAX ? (onnx_type)type : otherwise;
}

const char *source_word(lowering *l, const char *name, const char *const *words) {
    const Onnx__Attribute *attribute = source_attribute(l, name, KIND_STRING);
    if (!attribute || !*onnx_or_empty(attribute->s))
        return words[1];
    for (const char *const *pair = words; *pair; pair += 2)
        if (strcmp(attribute->s, pair[0]) == 0)
            return pair[1];
    lower_refuse(l, "%s=\"%s\" is not supported", name, attribute->s);
    return words[1];
}
