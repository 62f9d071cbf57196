#include "base/attrs.h"

#include "base/tensor.h"

#include <math.h>

static const char *wanted_type(const graft_attr_spec *spec, const graft_attr *given) {
    bool is_bool = given->type == GRAFT_ATTR_BOOL;
    switch (spec->type) {
    case GRAFT_ATTR_BOOL:
        return given->ints && given->count == 1 && (uint64_t)given->ints[0] <= 1 ? NULL
                                                                                 : "true or false";
    case GRAFT_ATTR_INT:
        return given->ints && given->count == 1 && !is_bool ? NULL : "a whole number";
    case GRAFT_ATTR_FLOAT:
        return given->floats && given->count == 1 && !is_bool ? NULL : "a number";
    case GRAFT_ATTR_INTS:
        return given->ints && !is_bool ? NULL : "a whole number or a list of them";
    case GRAFT_ATTR_FLOATS:
        return given->floats && !is_bool ? NULL : "a number or a list of them";
    default:
        return given->string ? NULL : "a string";
    }
}

static bool check_value(const graft_attr_spec *spec, const graft_attr *given, fault *raised) {
    const char *wanted = wanted_type(spec, given);
    if (wanted)
        return INVALID(raised, "attribute '%s' must be %s", spec->name, wanted);
    if (spec->type != GRAFT_ATTR_STRING || !spec->choices ||
        graft_choice_index(spec->choices, given->string, strlen(given->string)) >= 0)
        return true;
    suggestion nearest = {.typed = given->string};
    graft_suggest(&nearest, spec->choices);
    return INVALID(raised, "attribute '%s' is '%.100s', not one of %s%s", spec->name, given->string,
                   spec->choices, nearest.hint.text);
}

bool graft_attrs_check(const op_def *op, const graft_attr *given, size_t given_count,
                       fault *raised) {
    for (size_t i = 0; i < given_count; i++) {
        size_t found = 0;
        while (found < op->attr_count && strcmp(op->attrs[found].name, given[i].name) != 0)
            found++;
        if (found == op->attr_count) {
            suggestion nearest = {.typed = given[i].name};
            for (size_t j = 0; j < op->attr_count; j++)
                graft_suggest(&nearest, op->attrs[j].name);
            return INVALID(raised, "%s has no attribute '%.100s'%s", op->name, given[i].name,
                           nearest.hint.text);
        }
        if (!check_value(&op->attrs[found], &given[i], raised))
            return false;
    }
    return true;
}

static bool make_default(graft_attr *attr, const graft_attr_spec *spec, region *from) {
    attr->is_default = true;
    if (spec->type == GRAFT_ATTR_STRING) {
        const char *choices = spec->choices ? spec->choices : "";
        size_t length = strcspn(choices, "|");
        char *first = NEW(from, char, length + 1);
        attr->string = first ? memcpy(first, choices, length) : NULL;
        return first;
    }
    bool whole = spec->type == GRAFT_ATTR_INT || spec->type == GRAFT_ATTR_BOOL;
    int64_t number = 0;
    if (whole && fabs(spec->default_number) < 0x1p63)
        number = (int64_t)spec->default_number;
    else if (whole)
        number = spec->default_number < 0 ? INT64_MIN : INT64_MAX;
    attr->count = whole || spec->type == GRAFT_ATTR_FLOAT;
    attr->floats = &spec->default_number;
    attr->ints = graft_region_copy(from, &number, sizeof number);
    return attr->ints;
}

static bool same_value(const graft_attr *a, const graft_attr *b) {
    if (a->type == GRAFT_ATTR_STRING)
        return strcmp(a->string, b->string) == 0;
    if (a->count != b->count || a->count == 0)
        return a->count == b->count;
    return a->type == GRAFT_ATTR_FLOAT ? a->floats[0] == b->floats[0] : a->ints[0] == b->ints[0];
}

graft_attr *graft_attrs_complete(const op_def *op, const graft_attr *given, size_t given_count,
                                 region *from, fault *raised) {
    graft_attr *attrs = graft_attrs_check(op, given, given_count, raised)
                            ? NEW(from, graft_attr, op->attr_count)
                            : NULL;
    const graft_node giver = {.attrs = given, .attr_count = given_count};
    for (size_t i = 0; attrs && i < op->attr_count; i++) {
        const graft_attr_spec *spec = &op->attrs[i];
        const graft_attr *found = graft_attr_find(&giver, spec->name);
        graft_attr fallback = {.name = spec->name, .type = spec->type};
        if (!found && spec->required)
            graft_raise(raised, GRAFT_INVALID, "%s needs the attribute '%s'", op->name, spec->name);
        if ((!found && spec->required) || !make_default(&fallback, spec, from))
            return NULL;
        attrs[i] = found ? *found : fallback;
        attrs[i].name = spec->name;
        attrs[i].type = spec->type;
        /* A built-in op works out for itself whether a given value is the default. */
        attrs[i].is_default = !found || (!spec->required && (op->traits & OP_CUSTOM) &&
                                         same_value(&attrs[i], &fallback));
    }
    return attrs;
}

bool graft_attr_from_tensor(graft_attr *attr, const char *name, const graft_tensor *tensor,
                            region *from, fault *raised) {
    size_t count = (size_t)graft_element_count(tensor);
    if (count > OP_MAX_NUMBERS)
        return INVALID(raised, "the input for '%s' has %zu elements, which is too many", name,
                       count);
    double *floats = NEW(from, double, count);
    int64_t *ints = NEW(from, int64_t, count);
    if (!floats || !ints)
        return false;
    *attr = (graft_attr){name, GRAFT_ATTR_FLOATS, false, count, ints, floats, NULL};
    for (size_t i = 0; i < count; i++) {
        floats[i] = graft_element_get(tensor->constant, tensor->dtype, i);
        if (tensor->dtype == GRAFT_I64)
            ints[i] = ((const int64_t *)tensor->constant)[i];
        else if (floats[i] == floor(floats[i]) && fabs(floats[i]) < 0x1p63)
            ints[i] = (int64_t)floats[i];
        else
            attr->ints = NULL;
    }
    return true;
}

short_text graft_nearest_op(const char *typed) {
    suggestion nearest = {.typed = typed};
    for (size_t i = 0; graft_op_at(i); i++) {
        const op_def *op = graft_op_at(i);
        bool named_by_function = op->traits & OP_ELEMENTWISE;
        graft_suggest(&nearest, op->name);
        for (size_t j = 0; named_by_function && j < op->attr_count; j++)
            if (op->attrs[j].choices)
                graft_suggest(&nearest, op->attrs[j].choices);
    }
    return nearest.hint;
}
