#include "rules.h"

#include "attrs.h"
#include "tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define SEPARATORS " +"
#define PROPERTIES                                                                                 \
    "kernel|batch|in_channels|out_channels|group_channels|asymmetric_padding|constant_weights|"    \
    "rank|empty"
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

/* ---- Terms: NAME, or NAME=CHOICE|CHOICE..., where a choice is a word, N, or LOW..HIGH ---- */

typedef struct term {
    char name[64];
    const char *choices, *end; /* equal for a bare name */
} term;

static bool next_term(const char **cursor, term *next) {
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
    for (term each; next_term(&terms, &each);) {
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

/* Whether the term's verdict is `verdict` for any element. */
static bool any_element(const term *test, const graft_attr *attr, bool verdict) {
    size_t count = attr->type == GRAFT_ATTR_STRING ? 1 : attr->count;
    for (size_t i = 0; i < count; i++)
        if (element_matches(test, attr, i) == verdict)
            return true;
    return false;
}

/* ---- What terms test: attributes, and properties that follow from a node's tensors ---- */

typedef struct subject {
    graft_attr attr;
    int64_t number;
} subject;

/* Its inputs, and then its outputs. NULL for an input that is left out. */
static const graft_tensor *tensor_at(const graft_node *node, size_t index) {
    return index < node->input_count ? node->inputs[index]
                                     : node->outputs[index - node->input_count];
}

static int highest_rank(const graft_node *node) {
    int rank = 0;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const graft_tensor *each = tensor_at(node, i);
        rank = each && each->rank > rank ? each->rank : rank;
    }
    return rank;
}

static bool has_empty_tensor(const graft_node *node) {
    for (size_t i = 0; i < node->input_count + node->output_count; i++)
        if (tensor_at(node, i) && !graft_element_count(tensor_at(node, i)))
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
static bool property_value(const graft_node *node, int property, int64_t *value) {
    bool is_conv = graft_is_op(node, "conv");
    if (property == RANK || property == EMPTY) {
        *value = property == RANK ? highest_rank(node) : has_empty_tensor(node);
        return true;
    }
    if (property == CONSTANT_WEIGHTS) {
        *value = has_constant_weights(node);
        return is_conv || graft_is_op(node, "matmul");
    }
    if (property < 0 || !(is_conv || graft_is_op(node, "pool")))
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

static const graft_attr *find_subject(const graft_node *node, const char *name, subject *found) {
    const graft_attr *attr = graft_attr_find(node, name);
    int property = attr ? -1 : graft_choice_index(PROPERTIES, name, strlen(name));
    if (attr || !property_value(node, property, &found->number))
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

phrase graft_attr_phrase(const graft_attr *attr) {
    phrase said = {""};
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

/* ---- Tables ---- */

/* What one row has against a node. Only the first objection is put into words. */
typedef struct objections {
    int count;
    graft_reason *first; /* NULL: only count */
} objections;

static void object_to(objections *found, const graft_attr *attr, const term *limit) {
    if (found->count++ || !found->first)
        return;
    graft_fail(found->first, GRAFT_UNSUPPORTED, attr->name, "%s is not supported",
               graft_attr_phrase(attr).text);
    if (limit && limit->end - limit->choices < 40)
        graft_append(found->first->text, sizeof found->first->text, " (only %.*s)",
                     (int)(limit->end - limit->choices), limit->choices);
}

static bool is_named(const char *terms, const char *name) {
    for (term each; next_term(&terms, &each);)
        if (strcmp(each.name, name) == 0)
            return true;
    return false;
}

static void test_types(const graft_row *row, const graft_node *node, bool as_f16,
                       objections *found) {
    bool converts = graft_is_op(node, "cast") || graft_is_op(node, "convert");
    const graft_tensor *data = graft_node_input(node, graft_is_op(node, "where"));
    const graft_tensor *tested[] = {data, converts || !data ? node->outputs[0] : NULL};
    for (size_t i = 0; i < COUNT_OF(tested); i++) {
        if (!tested[i])
            continue;
        graft_dtype dtype = as_f16 && tested[i]->dtype == GRAFT_F32 ? GRAFT_F16 : tested[i]->dtype;
        if (!(row->dtypes & GRAFT_BIT(dtype)))
            object_to(found,
                      &(graft_attr){.name = "dtype",
                                    .type = GRAFT_ATTR_STRING,
                                    .string = graft_dtype_name(dtype)},
                      NULL);
    }
}

static int count_objections(const graft_row *row, const graft_node *node, bool as_f16,
                            graft_reason *first) {
    objections found = {0, first};
    const char *terms = row->attributes ? row->attributes : "";
    subject property;
    test_types(row, node, as_f16, &found);
    if (row->ranks && !(row->ranks & GRAFT_BIT(highest_rank(node))))
        object_to(&found, find_subject(node, "rank", &property), NULL);
    for (size_t i = 0; i <= node->attr_count; i++) {
        const graft_attr *attr =
            i < node->attr_count ? &node->attrs[i] : find_subject(node, "empty", &property);
        if (!attr->is_default && !is_named(terms, attr->name))
            object_to(&found, attr, NULL);
    }
    for (term each; next_term(&terms, &each);) {
        const graft_attr *attr =
            each.choices == each.end ? NULL : find_subject(node, each.name, &property);
        if (attr && any_element(&each, attr, false))
            object_to(&found, attr, &each);
    }
    return found.count;
}

int graft_table_admits(const graft_session *table, const graft_node *node, bool as_f16,
                       graft_reason *reason) {
    const graft_row *nearest = NULL;
    int fewest = 0;
    for (size_t i = 0; i < table->row_count; i++) {
        const graft_row *row = graft_sized_at(table->rows, i);
        if (!graft_is_op(node, row->op))
            continue;
        int count = count_objections(row, node, as_f16, NULL);
        if (!count)
            return (int)i;
        if (!nearest || count < fewest) {
            nearest = row;
            fewest = count;
        }
    }
    if (reason && nearest)
        count_objections(nearest, node, as_f16, reason);
    else if (reason)
        graft_fail(reason, GRAFT_UNSUPPORTED, "op", "op=%s is not supported", node->op);
    return -1;
}

/* ---- Deny rules ---- */

static bool check_op(const char *name, fault *raised) {
    const char *function;
    if (!name || strchr(name, '.') || strcmp(name, "convert") == 0 ||
        graft_op_find(name, &function))
        return true;
    return INVALID(raised, "unknown op '%s'%s", name, graft_nearest_op(name).text);
}

/* A rule that could never match is a typing error, and would hide the bug that it was meant for. */
static bool check_terms(const deny_rule *rule, fault *raised) {
    const char *function;
    const op_def *only = rule->op ? graft_op_find(rule->op, &function) : NULL;
    const char *terms = rule->terms;
    if (!graft_terms_are_well_formed(terms))
        return INVALID(raised, "a term must be NAME, NAME=VALUE or NAME=LOW..HIGH");
    for (term each; !(rule->op && strchr(rule->op, '.')) && next_term(&terms, &each);) {
        suggestion nearest = {.typed = each.name};
        bool known = graft_choice_index(PROPERTIES, each.name, strlen(each.name)) >= 0;
        graft_suggest(&nearest, PROPERTIES);
        for (size_t i = 0; graft_op_at(i); i++) {
            const op_def *op = graft_op_at(i);
            for (size_t j = 0; (!only || op == only) && j < op->attr_count; j++) {
                known |= strcmp(op->attrs[j].name, each.name) == 0;
                graft_suggest(&nearest, op->attrs[j].name);
            }
        }
        if (!known)
            return INVALID(raised, "unknown attribute '%s'%s", each.name, nearest.hint.text);
    }
    return true;
}

/* Ends `text` at the separator, and gives what follows it, or NULL. */
static char *cut_at(char *text, char separator) {
    char *found = text ? strchr(text, separator) : NULL;
    if (found)
        *found++ = '\0';
    return found;
}

bool graft_deny_parse(const char *text, list *rules, region *from, fault *raised) {
    char *rest = graft_region_string(from, text);
    if (!rest)
        return false;
    for (char *item; (item = rest);) {
        rest = cut_at(item, ',');
        item += strspn(item, " ");
        if (!*item)
            continue;
        deny_rule *rule = NEW(from, deny_rule, 1);
        if (!rule || !(rule->text = graft_region_string(from, item)))
            return false;
        char *op = cut_at(item, ':');
        rule->terms = cut_at(op, ':');
        rule->backend = item;
        rule->op = op && strcmp(op, "*") != 0 ? op : NULL;
        graft_fault_about(raised, "deny rule", rule->text);
        if (!*item || (rule->terms && !*rule->terms))
            return INVALID(raised, "the form is BACKEND[:OP[:ATTRIBUTE+...]]");
        if (!check_op(rule->op, raised) || (rule->terms && !check_terms(rule, raised)) ||
            !graft_list_add(rules, from, rule))
            return false;
    }
    graft_fault_about(raised, NULL, NULL);
    return true;
}

static bool rule_matches(const deny_rule *rule, const graft_node *node, graft_reason *reason) {
    if (rule->op && !graft_is_op(node, rule->op) && !graft_has_function(node, rule->op))
        return false;
    const char *terms = rule->terms ? rule->terms : "";
    for (term each; next_term(&terms, &each);) {
        subject property;
        const graft_attr *attr = find_subject(node, each.name, &property);
        if (!attr ||
            (each.choices == each.end ? attr->is_default : !any_element(&each, attr, true)))
            return false;
        graft_append(reason->attribute, sizeof reason->attribute, "%s%s",
                     reason->attribute[0] ? "+" : "", each.name);
        graft_append(reason->text, sizeof reason->text, "%s ", graft_attr_phrase(attr).text);
    }
    return true;
}

bool graft_denies(const list *rules, const char *backend, const graft_node *node,
                  graft_reason *reason) {
    for (size_t i = 0; i < rules->count; i++) {
        const deny_rule *rule = rules->items[i];
        graft_reason why = {0};
        if ((strcmp(rule->backend, backend) != 0 && strcmp(rule->backend, "*") != 0) ||
            (node ? !rule_matches(rule, node, &why) : rule->op || rule->terms))
            continue;
        graft_append(why.text, sizeof why.text, "%sdenied by the rule '%s'",
                     why.text[0] ? "is " : "", rule->text);
        if (reason)
            *reason = why;
        return true;
    }
    return false;
}
