#include "loader/table.h"

#include "base/tensor.h"

/* What one row has against a node. Only the first objection is put into words. */
typedef struct objections {
    int count;
    graft_reason *first; /* NULL: only count */
} objections;

static void object_to(objections *found, const graft_attr *attr, const term *limit) {
    if (found->count++ || !found->first)
        return;
    graft_fail(found->first, GRAFT_UNSUPPORTED, attr->name, "%s is not supported",
               graft_attr_text(attr).text);
    if (limit && limit->end - limit->choices < 40)
        graft_append(found->first->text, sizeof found->first->text, " (only %.*s)",
                     (int)(limit->end - limit->choices), limit->choices);
}

static bool is_named(const char *terms, const char *name) {
    for (term each; graft_next_term(&terms, &each);)
        if (strcmp(each.name, name) == 0)
            return true;
    return false;
}

/* A row with a bit that names no type, such as ~0, was written to mean all the types of 1.0. */
static uint32_t admitted_types(const graft_row *row) {
    uint32_t known = GRAFT_BIT(GRAFT_LAST_DTYPE + 1) - GRAFT_BIT(GRAFT_F32);
    return row->dtypes & ~known ? row->dtypes & (GRAFT_BIT(GRAFT_I8) - 1) : row->dtypes;
}

static void test_types(const graft_row *row, const op_def *op, const graft_node *node, bool as_f16,
                       objections *found) {
    bool tests_output = op->traits & OP_CONVERTS || !graft_node_input(node, op->data_input);
    uint32_t refused = 0;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const graft_tensor *operand = graft_tensor_at(node, i);
        bool is_data =
            i < node->input_count ? i == op->data_input : i == node->input_count && tests_output;
        /* A type that came after 1.0 is tested wherever it stands. */
        if (!operand || (!is_data && operand->dtype < GRAFT_I8))
            continue;
        graft_dtype dtype = as_f16 && operand->dtype == GRAFT_F32 ? GRAFT_F16 : operand->dtype;
        if ((admitted_types(row) | refused) & GRAFT_BIT(dtype))
            continue;
        refused |= GRAFT_BIT(dtype);
        object_to(found,
                  &(graft_attr){.name = "dtype",
                                .type = GRAFT_ATTR_STRING,
                                .string = graft_dtype_name(dtype)},
                  NULL);
    }
}

static bool came_later(const op_def *op, const graft_attr *attr) {
    return attr->type == GRAFT_ATTR_STRING &&
           graft_choice_index(op->later_values, attr->string, strlen(attr->string)) >= 0;
}

static int count_objections(const graft_row *row, const op_def *op, const graft_node *node,
                            bool as_f16, graft_reason *first) {
    objections found = {0, first};
    const char *terms = row->attributes ? row->attributes : "";
    subject property;
    test_types(row, op, node, as_f16, &found);
    if (row->ranks && !(row->ranks & GRAFT_BIT(graft_highest_rank(node))))
        object_to(&found, graft_find_subject(op, node, "rank", &property), NULL);
    for (size_t i = 0; i <= node->attr_count; i++) {
        const graft_attr *attr = i < node->attr_count
                                     ? &node->attrs[i]
                                     : graft_find_subject(op, node, "empty", &property);
        if (!attr->is_default && !is_named(terms, attr->name))
            object_to(&found, attr, NULL);
    }
    for (term each; graft_next_term(&terms, &each);) {
        bool is_bare = each.choices == each.end;
        const graft_attr *attr = is_bare && !op->later_values
                                     ? NULL
                                     : graft_find_subject(op, node, each.name, &property);
        if (attr && (is_bare ? came_later(op, attr) : graft_any_element(&each, attr, false)))
            object_to(&found, attr, is_bare ? NULL : &each);
    }
    return found.count;
}

int graft_table_admits(const graft_session *table, const op_def *op, const graft_node *node,
                       bool as_f16, graft_reason *reason) {
    const graft_row *nearest = NULL;
    int fewest = 0;
    for (size_t i = 0; i < table->row_count; i++) {
        const graft_row *row = graft_sized_at(table->rows, i);
        if (!graft_is_op(node, row->op))
            continue;
        int count = count_objections(row, op, node, as_f16, NULL);
        if (!count)
            return (int)i;
        if (!nearest || count < fewest) {
            nearest = row;
            fewest = count;
        }
    }
    if (reason && nearest)
        count_objections(nearest, op, node, as_f16, reason);
    else if (reason)
        graft_fail(reason, GRAFT_UNSUPPORTED, "op", "op=%s is not supported", node->op);
    return -1;
}
