#include "loader/deny.h"

#include "base/tensor.h"

static bool check_op(const char *name, fault *raised) {
    const char *function;
    if (!name || strchr(name, '.') || strcmp(name, graft_op_convert.name) == 0 ||
        strcmp(name, graft_op_pixels.name) == 0 || graft_op_find(name, &function))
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
    for (term each; !(rule->op && strchr(rule->op, '.')) && graft_next_term(&terms, &each);) {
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

static bool rule_matches(const deny_rule *rule, const op_def *op, const graft_node *node,
                         graft_reason *reason) {
    if (rule->op && !graft_is_op(node, rule->op) && !graft_has_function(node, rule->op))
        return false;
    const char *terms = rule->terms ? rule->terms : "";
    for (term each; graft_next_term(&terms, &each);) {
        subject property;
        const graft_attr *attr = graft_find_subject(op, node, each.name, &property);
        if (!attr ||
            (each.choices == each.end ? attr->is_default : !graft_any_element(&each, attr, true)))
            return false;
        graft_append(reason->attribute, sizeof reason->attribute, "%s%s",
                     reason->attribute[0] ? "+" : "", each.name);
        graft_append(reason->text, sizeof reason->text, "%s ", graft_attr_text(attr).text);
    }
    return true;
}

bool graft_denies(const list *rules, const char *backend, const op_def *op, const graft_node *node,
                  graft_reason *reason) {
    for (size_t i = 0; i < rules->count; i++) {
        const deny_rule *rule = rules->items[i];
        graft_reason why = {0};
        if ((strcmp(rule->backend, backend) != 0 && strcmp(rule->backend, "*") != 0) ||
            (node ? !rule_matches(rule, op, node, &why) : rule->op || rule->terms))
            continue;
        graft_append(why.text, sizeof why.text, "%sdenied by the rule '%s'",
                     why.text[0] ? "is " : "", rule->text);
        if (reason)
            *reason = why;
        return true;
    }
    return false;
}
