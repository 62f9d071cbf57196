#include "loader/terms.h"

#include "base/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define SEPARATORS " +"
enum {
    KERNEL,
    BATCH,
    IN_CHANNELS,
    OUT_CHANNELS,
    GROUP_CHANNELS,
    ASYMMETRIC_PADDING,
    CONSTANT_WEIGHTS,
    RANK,
    EMPTY
};

bool graft_next_term(const char **cursor, term *next) {
    const char *start = *cursor + strspn(*cursor, SEPARATORS);
    size_t name_length = strcspn(start, SEPARATORS "=");
    size_t kept = name_length < sizeof next->name ? name_length : sizeof next->name - 1;
    memcpy(next->name, start, kept);
    next->name[kept] = '\0';
    next->choices = start + name_length + (start[name_length] == '=');
    *cursor = next->end = next->choices + strcspn(next->choices, SEPARATORS);
    return *start;
}

/* False for a word. */
static bool read_range(const char *choice, size_t length, double *low, double *high) {
    if (graft_choice_index("false|true", choice, length) >= 0) {
        *low = *high = choice[0] == 't';
        return true;
    }
    char *rest;
    *high = *low = (double)strtoll(choice, &rest, 10);
    if (rest[0] == '.' && rest[1] == '.') {
        const char *second = rest + 2;
        *low = rest == choice ? -INFINITY : *low;
        *high = second == choice + length ? INFINITY : (double)strtoll(second, &rest, 10);
        if (second == choice + length)
            return true;
    }
    return rest == choice + length;
}

static size_t choice_length(const char *choice) {
    return strcspn(choice, SEPARATORS "|");
}

bool graft_terms_are_well_formed(const char *terms) {
    for (term each; graft_next_term(&terms, &each);) {
        if (!each.name[0] || each.end[-1] == '=' || each.end[-1] == '|')
            return false;
        for (const char *at = each.choices; at < each.end; at += choice_length(at) + 1) {
            double low;
            double high;
            bool is_word = (*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z') || *at == '_';
            if (!choice_length(at) || (!is_word && !read_range(at, choice_length(at), &low, &high)))
                return false;
        }
    }
    return true;
}

static bool element_matches(const term *test, const graft_attr *attr, size_t index) {
    for (const char *at = test->choices; at < test->end; at += choice_length(at) + 1) {
        size_t length = choice_length(at);
        double low;
        double high;
        if (attr->type == GRAFT_ATTR_STRING) {
            if (strncmp(attr->string, at, length) == 0 && !attr->string[length])
                return true;
        } else if (read_range(at, length, &low, &high)) {
            bool is_float = attr->type == GRAFT_ATTR_FLOAT || attr->type == GRAFT_ATTR_FLOATS;
            double value = is_float ? attr->floats[index] : (double)attr->ints[index];
            if (value >= low && value <= high)
                return true;
        }
    }
    return false;
}

bool graft_any_element(const term *test, const graft_attr *attr, bool verdict) {
    size_t count = attr->type == GRAFT_ATTR_STRING ? 1 : attr->count;
    for (size_t i = 0; i < count; i++)
        if (element_matches(test, attr, i) == verdict)
            return true;
    return false;
}

/* ---- What terms test: attributes, and properties that follow from a node's tensors ---- */

int graft_highest_rank(const graft_node *node) {
    int rank = 0;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const graft_tensor *each = graft_tensor_at(node, i);
        rank = each && each->rank > rank ? each->rank : rank;
    }
    return rank;
}

static bool has_empty_tensor(const graft_node *node) {
    for (size_t i = 0; i < node->input_count + node->output_count; i++)
        if (graft_tensor_at(node, i) && !graft_element_count(graft_tensor_at(node, i)))
            return true;
    return false;
}

static bool has_constant_weights(const graft_node *node) {
    for (size_t i = 1; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->constant_id)
            return false;
    return true;
}

/* False if the op has no such property. */
static bool property_value(const op_def *op, const graft_node *node, int property, int64_t *value) {
    bool is_window = op->traits & OP_WINDOW;
    bool is_conv = is_window && op->range == OP_LAYER;
    if (property == RANK || property == EMPTY) {
        *value = property == RANK ? graft_highest_rank(node) : has_empty_tensor(node);
        return true;
    }
    if (property == CONSTANT_WEIGHTS) {
        *value = has_constant_weights(node);
        return op->range == OP_LAYER;
    }
    if (property < 0 || !is_window)
        return false;

    const graft_tensor *x = node->inputs[0];
    if (property == ASYMMETRIC_PADDING) {
        const int64_t *padding = graft_attr_ints(node, "padding");
        *value =
            memcmp(padding, padding + x->rank - 2, (size_t)(x->rank - 2) * sizeof *padding) != 0;
    } else if (property == GROUP_CHANNELS) {
        int64_t groups = is_conv ? graft_attr_int(node, "groups") : 0;
        *value = groups ? x->shape[1] / groups : 1;
    } else {
        *value =
            property == OUT_CHANNELS ? node->outputs[0]->shape[1] : x->shape[property != BATCH];
    }
    return true;
}

const graft_attr *graft_find_subject(const op_def *op, const graft_node *node, const char *name,
                                     subject *found) {
    const graft_attr *attr = graft_attr_find(node, name);
    int property = attr ? -1 : graft_choice_index(PROPERTIES, name, strlen(name));
    if (attr || !property_value(op, node, property, &found->number))
        return attr;
    bool is_flag = property >= ASYMMETRIC_PADDING && property != RANK;
    found->attr = (graft_attr){.name = name,
                               .type = is_flag ? GRAFT_ATTR_BOOL : GRAFT_ATTR_INT,
                               .count = 1,
                               .ints = &found->number};
    if (property == KERNEL) {
        found->attr.type = GRAFT_ATTR_INTS;
        found->attr.count = (size_t)node->inputs[1]->rank - 2;
        found->attr.ints = node->inputs[1]->shape + 2;
    }
    found->attr.is_default = true;
    for (size_t i = 0; i < found->attr.count; i++)
        found->attr.is_default &= found->attr.ints[i] == !is_flag;
    return &found->attr;
}

short_text graft_attr_text(const graft_attr *attr) {
    short_text said = {""};
    bool is_list = attr->type == GRAFT_ATTR_INTS || attr->type == GRAFT_ATTR_FLOATS;
    graft_append(said.text, sizeof said, "%s=%s", attr->name, is_list ? "[" : "");
    if (attr->type == GRAFT_ATTR_STRING || attr->type == GRAFT_ATTR_BOOL) {
        graft_append(said.text, sizeof said, "%s",
                     attr->type == GRAFT_ATTR_STRING ? attr->string
                     : attr->ints[0]                 ? "true"
                                                     : "false");
        return said;
    }
    for (size_t i = 0; i < attr->count && i < sizeof said; i++) {
        if (attr->type == GRAFT_ATTR_FLOAT || attr->type == GRAFT_ATTR_FLOATS)
            graft_append(said.text, sizeof said, "%s%g", i ? "," : "", attr->floats[i]);
        else
            graft_append(said.text, sizeof said, "%s%" PRId64, i ? "," : "", attr->ints[i]);
    }
    graft_append(said.text, sizeof said, "%s", is_list ? "]" : "");
    return said;
}
