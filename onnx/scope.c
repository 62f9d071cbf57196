#include "scope.h"

/* What onnx_spend is charged for a name, besides its length, and for a scope. */
enum { NAME_COST = 128, SCOPE_COST = 2048 };

typedef struct entry {
    onnx_value *value;
    struct onnx_visit *from;    /* the node that gives it, or NULL */
    const Onnx__Tensor *tensor; /* or the constant that it is */
    bool is_initializer;
    bool is_sparse;
    bool ambiguous; /* defined twice */
} entry;

/* A value of its own scope that a node reads, itself or in a subgraph. */
typedef struct reading {
    const entry *entry;
    struct reading *next;
} reading;

typedef struct onnx_visit {
    const Onnx__Node *proto;
    enum { UNNEEDED, NEEDED, WAITING, SORTED } state;
    reading *reads; /* those that are not sorted yet */
    reading **end;
    struct onnx_visit *link; /* the next unread node; then, the one that waits for this */
} onnx_visit;

static bool is_main(const onnx_scope *scope) {
    return !scope->outer && !scope->function;
}

static bool is_sound(const onnx_scope *scope) {
    return scope->graph->job.status == GRAFT_OK;
}

static void *allocate(const onnx_scope *scope, size_t count, size_t size) {
    return onnx_allocate(&scope->graph->job, count, size);
}

/* The model's own graph is read once, so its size is limit enough. */
static bool spend_on(const onnx_scope *scope, const char *name) {
    return onnx_spend(scope->graph, is_main(scope) ? 0 : NAME_COST + strlen(onnx_or_empty(name)));
}

static entry *find(const onnx_scope *scope, const char *name) {
    entry *found = NULL;
    for (; scope && !found && spend_on(scope, name); scope = scope->outer)
        found = onnx_names_find(&scope->entries, name);
    return found;
}

/* ---- Declaring ---- */

/* Returns NULL if the name is empty or taken. */
static entry *add_entry(onnx_scope *scope, const char *name) {
    if (!spend_on(scope, name) || !*onnx_or_empty(name))
        return NULL;
    entry *earlier = onnx_names_find(&scope->entries, name);
    if (earlier)
        earlier->ambiguous = true;
    entry *added = earlier ? NULL : allocate(scope, 1, sizeof *added);
    return added && onnx_names_add(&scope->graph->job, &scope->entries, name, added) ? added : NULL;
}

static entry *declare(onnx_scope *scope, const char *name) {
    entry *added = add_entry(scope, name);
    if (added)
        added->value = onnx_add_value(scope->graph, onnx_join(scope->graph, scope->prefix, name));
    return added && added->value ? added : NULL;
}

void onnx_scope_bind(onnx_scope *scope, const char *name, onnx_value *value) {
    entry *added = add_entry(scope, name);
    if (added)
        added->value = value;
}

/* Every use of a subgraph or a function shares one copy of each constant. */
static onnx_value *shared_constant(onnx_graph *graph, const char *name, const void *tensor) {
    const char *address = onnx_format(&graph->job, "%p", tensor);
    onnx_value *value = onnx_names_find(&graph->shared, address);
    if (!value) {
        value = onnx_add_value(graph, name);
        onnx_names_add(&graph->job, &graph->shared, address, value);
    }
    return value;
}

static entry *declare_constant(onnx_scope *scope, const char *name, const Onnx__Tensor *tensor) {
    entry *added = add_entry(scope, name);
    if (added)
        added->value = is_main(scope) ? onnx_add_value(scope->graph, name)
                                      : shared_constant(scope->graph, name, tensor);
    if (!added || !added->value)
        return NULL;
    added->tensor = tensor;
    added->value->constant = true;
    return added;
}

static bool is_initializer(const onnx_scope *scope, const char *name) {
    const entry *found = onnx_names_find(&scope->entries, onnx_or_empty(name));
    return found && found->is_initializer;
}

/* Of initializers that share a name the last counts, as in ONNX Runtime. One may be listed as an
 * input too, and stays a constant. */
static void declare_sources(onnx_scope *scope) {
    const Onnx__Graph *body = scope->body;
    for (size_t i = body->n_initializer; i-- > 0;) {
        const Onnx__Tensor *tensor = body->initializer[i];
        entry *added = !spend_on(scope, tensor->name) || is_initializer(scope, tensor->name)
                           ? NULL
                           : declare_constant(scope, tensor->name, tensor);
        if (added)
            added->is_initializer = true;
    }
    for (size_t i = 0; i < body->n_sparse_initializer; i++) {
        const Onnx__Tensor *values = body->sparse_initializer[i]->values;
        entry *added = declare_constant(scope, values ? values->name : NULL, values);
        if (added)
            added->is_initializer = added->is_sparse = true;
    }
    for (size_t i = 0; is_main(scope) && i < body->n_input; i++)
        if (!is_initializer(scope, body->input[i]->name))
            declare(scope, body->input[i]->name);
}

static const Onnx__Attribute *find_attribute(const onnx_scope *scope, Onnx__Attribute *const *list,
                                             size_t count, const char *name) {
    for (size_t i = 0; i < count && spend_on(scope, name); i++)
        if (strcmp(onnx_or_empty(list[i]->name), name) == 0)
            return list[i];
    return NULL;
}

/* An attribute in a function may refer to one of the call. NULL if that is absent. */
static const Onnx__Attribute *resolve(const onnx_scope *scope, const Onnx__Attribute *attribute) {
    const char *name = onnx_or_empty(attribute->ref_attr_name);
    if (!*name || !scope->function)
        return attribute;
    const Onnx__Attribute *given =
        find_attribute(scope, scope->call->attribute, scope->call->n_attribute, name);
    return given ? given
                 : find_attribute(scope, scope->function->attribute_proto,
                                  scope->function->n_attribute_proto, name);
}

/* The tensor of a Constant that may be lowered many times, or NULL. */
static const Onnx__Tensor *repeated_constant(const onnx_scope *scope, const Onnx__Node *node) {
    if (is_main(scope) || node->n_output != 1 || node->n_attribute != 1 ||
        !onnx_is_standard(node->domain) || strcmp(onnx_or_empty(node->op_type), "Constant") != 0)
        return NULL;
    const Onnx__Attribute *attribute = resolve(scope, node->attribute[0]);
    return attribute ? attribute->t : NULL;
}

static void declare_node(onnx_scope *scope, onnx_visit *visit) {
    const Onnx__Node *node = visit->proto;
    const Onnx__Tensor *tensor = repeated_constant(scope, node);
    if (tensor) {
        declare_constant(scope, node->output[0], tensor);
        return;
    }
    if (node->name && is_main(scope))
        onnx_names_add(&scope->graph->job, &scope->graph->node_names, node->name, (void *)node);
    for (size_t i = 0; i < node->n_output; i++) {
        entry *added = declare(scope, node->output[i]);
        if (added) {
            added->from = visit;
            added->value->producer = node;
        }
    }
}

void onnx_scope_declare(onnx_scope *scope) {
    size_t count = scope->body->n_node;
    if (!onnx_spend(scope->graph, SCOPE_COST + count * sizeof(onnx_visit)))
        return;
    declare_sources(scope);
    scope->visits = allocate(scope, count, sizeof(onnx_visit));
    scope->sorted = allocate(scope, count, sizeof(Onnx__Node *));
    for (size_t i = 0; i < count && is_sound(scope); i++) {
        onnx_visit *visit = &scope->visits[i];
        *visit = (onnx_visit){.proto = scope->body->node[i], .end = &visit->reads};
        declare_node(scope, visit);
    }
}

/* ---- Finding the needed nodes ---- */

/* Initializers of type int32 and int64 hold shapes and indices, and all others are weights. */
static void define_constant(onnx_graph *graph, const entry *found) {
    if (found->is_sparse) {
        found->value->constant = false;
        onnx_refuse(graph, NULL, NULL,
                    onnx_format(&graph->job, "initializer \"%s\" is sparse: export it as dense",
                                found->value->name));
        return;
    }
    onnx_tensor *tensor = onnx_define_constant(graph, found->value, found->tensor);
    if (tensor && found->is_initializer)
        tensor->is_weight = tensor->type != ONNX_I32 && tensor->type != ONNX_I64;
}

static const entry *want(onnx_scope *scope, const char *name) {
    const entry *found = find(scope, name);
    if (!found || found->ambiguous) {
        onnx_fail(&scope->graph->job, GRAFT_INVALID, "the value \"%s\" is %s", name,
                  found ? "defined twice" : "used but never defined");
        return NULL;
    }
    if (!found->value || found->value->wanted)
        return found;
    found->value->wanted = true;
    if (found->tensor)
        define_constant(scope->graph, found);
    if (found->from && found->from->state == UNNEEDED) {
        found->from->state = NEEDED;
        found->from->link = scope->unread;
        scope->unread = found->from;
    }
    return found;
}

onnx_value *onnx_scope_want(onnx_scope *scope, const char *name) {
    const entry *found = want(scope, onnx_or_empty(name));
    if (found && !found->value)
        onnx_fail(&scope->graph->job, GRAFT_INVALID, "the output \"%s\" is an input left out",
                  name);
    return is_sound(scope) ? found->value : NULL;
}

static void add_read(onnx_scope *scope, onnx_visit *visit, const char *name) {
    const entry *found = want(scope, name);
    reading *read = found && found->from ? allocate(scope, 1, sizeof *read) : NULL;
    if (!read)
        return;
    read->entry = found;
    *visit->end = read;
    visit->end = &read->next;
}

/* The names that a subgraph defines, which hide those around it. */
typedef struct hiding {
    onnx_names names;
    const struct hiding *outer;
} hiding;

static void hide(const onnx_scope *scope, hiding *inner, const char *name) {
    if (onnx_spend(scope->graph, NAME_COST + strlen(onnx_or_empty(name))))
        onnx_names_add(&scope->graph->job, &inner->names, onnx_or_empty(name), inner);
}

/* A name that nobody defines is an error only if the subgraph turns out to need it. */
static void capture(onnx_scope *scope, onnx_visit *visit, const hiding *inner, const char *name) {
    for (; inner; inner = inner->outer)
        if (!onnx_spend(scope->graph, 1 + strlen(name)) || onnx_names_find(&inner->names, name))
            return;
    if (onnx_names_find(&scope->entries, name))
        add_read(scope, visit, name);
}

/* Adds what the subgraphs of `node`, at any depth, read from `scope`.
 * NOLINTNEXTLINE(misc-no-recursion): ONNX_MAX_DEPTH bounds it */
static void add_captures(onnx_scope *scope, onnx_visit *visit, const Onnx__Node *node,
                         const hiding *outer) {
    for (size_t a = 0; a < node->n_attribute && onnx_spend(scope->graph, 1); a++) {
        const Onnx__Graph *body = node->attribute[a]->g;
        if (!body)
            continue;
        hiding inner = {.outer = outer};
        onnx_spend(scope->graph, SCOPE_COST);
        for (size_t i = 0; i < body->n_input; i++)
            hide(scope, &inner, body->input[i]->name);
        for (size_t i = 0; i < body->n_initializer; i++)
            hide(scope, &inner, body->initializer[i]->name);
        for (size_t n = 0; n < body->n_node; n++)
            for (size_t i = 0; i < body->node[n]->n_output; i++)
                hide(scope, &inner, body->node[n]->output[i]);
        for (size_t n = 0; n < body->n_node && onnx_spend(scope->graph, 1); n++) {
            for (size_t i = 0; i < body->node[n]->n_input; i++)
                capture(scope, visit, &inner, body->node[n]->input[i]);
            add_captures(scope, visit, body->node[n], &inner);
        }
        for (size_t i = 0; i < body->n_output; i++)
            capture(scope, visit, &inner, onnx_or_empty(body->output[i]->name));
    }
}

/* ---- Sorting ---- */

static char **flat_names(const onnx_scope *scope, char *const *names, size_t count) {
    char **flat = allocate(scope, count, sizeof *flat);
    for (size_t i = 0; flat && i < count; i++) {
        const entry *found = find(scope, names[i]);
        flat[i] = (char *)(found && found->value && !found->ambiguous ? found->value->name : "");
    }
    return flat;
}

static void copy_attributes(const onnx_scope *scope, const Onnx__Node *node, Onnx__Node *copy) {
    Onnx__Attribute *attributes = allocate(scope, node->n_attribute, sizeof *attributes);
    copy->attribute = allocate(scope, node->n_attribute, sizeof(Onnx__Attribute *));
    copy->n_attribute = 0;
    for (size_t i = 0; i < node->n_attribute && spend_on(scope, node->attribute[i]->name); i++) {
        const Onnx__Attribute *given = resolve(scope, node->attribute[i]);
        if (!given)
            continue;
        onnx_spend(scope->graph,
                   sizeof *given +
                       (given->n_ints + given->n_floats + given->n_strings) * sizeof(int64_t) +
                       strlen(onnx_or_empty(given->s)));
        attributes[i] = *given;
        attributes[i].name = node->attribute[i]->name;
        copy->attribute[copy->n_attribute++] = &attributes[i];
    }
}

/* The node as the lowerings see it, with the flat graph's names and no references. */
static const Onnx__Node *flatten(const onnx_scope *scope, const Onnx__Node *node) {
    Onnx__Node *copy = is_main(scope) ? NULL : allocate(scope, 1, sizeof *copy);
    if (!copy)
        return node;
    *copy = *node;
    if (*onnx_or_empty(node->name))
        copy->name = (char *)onnx_join(scope->graph, scope->prefix, node->name);
    spend_on(scope, node->op_type);
    spend_on(scope, node->domain);
    spend_on(scope, node->overload);
    copy->input = flat_names(scope, node->input, node->n_input);
    copy->output = flat_names(scope, node->output, node->n_output);
    copy_attributes(scope, node, copy);
    for (size_t i = 0; i < node->n_output && is_sound(scope); i++)
        if (*copy->output[i])
            ((onnx_value *)onnx_names_find(&scope->graph->values, copy->output[i]))->producer =
                copy;
    return copy;
}

/* Lists a node after all that it depends on, since not every tool sorts them. */
static void sort_from(onnx_scope *scope, onnx_visit *at) {
    at->link = NULL;
    while (at && is_sound(scope)) {
        at->state = WAITING;
        if (!at->reads) {
            scope->sorted[scope->sorted_count++] = flatten(scope, at->proto);
            at->state = SORTED;
            at = at->link;
            continue;
        }
        const entry *input = at->reads->entry;
        at->reads = at->reads->next;
        if (input->from->state == SORTED)
            continue;
        if (input->from->state == WAITING)
            onnx_fail(&scope->graph->job, GRAFT_INVALID, "the graph has a cycle through \"%s\"",
                      input->value->name);
        input->from->link = at;
        at = input->from;
    }
}

void onnx_scope_sort(onnx_scope *scope) {
    while (scope->unread && is_sound(scope)) {
        onnx_visit *visit = scope->unread;
        scope->unread = visit->link;
        for (size_t i = 0; i < visit->proto->n_input; i++)
            if (*visit->proto->input[i])
                add_read(scope, visit, visit->proto->input[i]);
        add_captures(scope, visit, visit->proto, NULL);
    }
    for (size_t i = 0; i < scope->body->n_node && is_sound(scope); i++)
        if (scope->visits[i].state == NEEDED)
            sort_from(scope, &scope->visits[i]);
}

void onnx_scope_lower(onnx_scope *scope) {
    onnx_graph *graph = scope->graph;
    onnx_check_depth(&graph->job, ++graph->depth);
    for (size_t i = scope->sorted_count; i-- > 0 && is_sound(scope);)
        onnx_mark_range(graph, scope->sorted[i]);
    for (size_t i = 0; i < scope->sorted_count && is_sound(scope); i++)
        if (!onnx_inline_node(scope, scope->sorted[i]))
            onnx_lower_node(graph, scope->sorted[i]);
    graph->depth--;
}
