/* The pass that applies the rewrites, what they share, and the dropping of nodes that do nothing.
 */
#include "rewrite.h"

/* Without a limit, many readers of one long chain would each take in all of it. */
enum { MOST_REWRITES_OF_A_NODE = 4 };

node *graft_made_by(const value *of, const char *op) {
    node *producer = of ? of->producer : NULL;
    if (!producer)
        return NULL;
    bool by_function = graft_is_elementwise(&producer->bound);
    return (by_function ? graft_has_function : graft_is_op)(&producer->bound, op) ? producer : NULL;
}

bool graft_scalar_of(const value *of, const value *beside, double *number) {
    if (!of->constant || graft_element_count(&of->tensor) != 1 ||
        of->tensor.rank > beside->tensor.rank)
        return false;
    *number = graft_element_get(of->constant->values, of->tensor.dtype, 0);
    return true;
}

value *graft_make(rewriter *work, const char *op, value *a, value *b, value *c,
                  const graft_attr *attrs, size_t attr_count, node *like) {
    program *built = work->built;
    size_t name_bytes = strlen(work->at->bound.name) + strlen(op) + 24;
    char *name = built->failed ? NULL : NEW(built->memory, char, name_bytes);
    if (!name) {
        built->failed = true;
        return NULL;
    }
    graft_append(name, name_bytes, "%s/%s%zu", work->at->bound.name, op, ++work->named);
    const char *function;
    graft_attr given[OP_MAX_ATTRS + 1];
    value *inputs[] = {a, b, c};
    emission what = {.name = like ? like->bound.name : name,
                     .output_name = name,
                     .op = graft_op_find(op, &function),
                     .inputs = inputs,
                     .input_count = c   ? 3
                                    : b ? 2
                                        : 1,
                     .attrs = given,
                     .origin = like ? like->origin : NONE};
    for (; what.attr_count < attr_count; what.attr_count++)
        given[what.attr_count] = attrs[what.attr_count];
    if (function)
        given[what.attr_count++] = WORD("function", op);
    value *made = graft_emit(built, &what);
    /* A view has no work to inherit, and may resolve to an older node's output. */
    if (made && like && !like->is_view)
        work->successor = like->heir = made->producer;
    return made;
}

value *graft_apply(rewriter *work, const char *function, value *a, value *b) {
    return graft_make(work, function, a, b, NULL, NULL, 0, NULL);
}

value *graft_view(rewriter *work, value *of, int rank, const int64_t *shape) {
    graft_attr attrs[] = {INTS("shape", rank, shape), INT("allow_zero", 1)};
    return graft_make(work, "reshape", of, NULL, NULL, attrs, COUNT_OF(attrs), NULL);
}

value *graft_cast(rewriter *work, value *of, graft_dtype to) {
    return !of || of->tensor.dtype == to ? of
                                         : graft_make(work, "cast", of, NULL, NULL,
                                                      &WORD("to", graft_dtype_name(to)), 1, NULL);
}

value *graft_remake_conv(rewriter *work, node *old, value *x, value *weights, value *bias,
                         const graft_attr *changed) {
    graft_attr attrs[OP_MAX_ATTRS];
    size_t count = 0;
    for (size_t i = 0; i < old->bound.attr_count; i++) {
        const graft_attr *attr = &old->bound.attrs[i];
        if (changed && strcmp(attr->name, changed->name) == 0)
            attrs[count++] = *changed;
        else if (!attr->is_default)
            attrs[count++] = *attr;
    }
    return graft_make(work, "conv", x, weights, bias, attrs, count, old);
}

static bool all_equal(const graft_node *of, const char *name, int64_t number) {
    const graft_attr *attr = graft_attr_find(of, name);
    for (size_t i = 0; i < attr->count; i++)
        if (attr->ints[i] != number)
            return false;
    return true;
}

static bool resize_copies(const graft_node *resize) {
    for (int axis = 0; axis < resize->inputs[0]->rank; axis++)
        if (graft_attr_floats(resize, "scales")[axis] != 1)
            return false;
    return graft_attr_find(resize, "roi")->is_default;
}

static value *drop_identity(rewriter *work) {
    const graft_node *at = &work->at->bound;
    value *input = input_of(work->at, 0);
    if (at->input_count != 1 || input->tensor.dtype != at->outputs[0]->dtype ||
        !graft_same_shape(&input->tensor, at->outputs[0]))
        return NULL;
    bool does_nothing =
        graft_choice_index("cast|concat|expand|tile", at->op, strlen(at->op)) >= 0 ||
        (graft_is_op(at, "slice") && all_equal(at, "steps", 1)) ||
        (graft_is_op(at, "resize") && resize_copies(at)) ||
        (graft_is_op(at, "pad") && all_equal(at, "padding", 0));
    return does_nothing ? input : NULL;
}

/* Two transposes are one, and one that moves only axes of size 1 is a view. */
static value *simplify_transpose(rewriter *work) {
    const graft_tensor *output = &output_of(work->at)->tensor;
    if (!graft_is_op(&work->at->bound, "transpose"))
        return NULL;
    const node *earlier = graft_made_by(input_of(work->at, 0), "transpose");
    int64_t perm[GRAFT_MAX_RANK];
    int64_t latest = -1;
    bool moves = false;
    for (int axis = 0; axis < output->rank; axis++) {
        perm[axis] = graft_attr_ints(&work->at->bound, "perm")[axis];
        perm[axis] = earlier ? graft_attr_ints(&earlier->bound, "perm")[perm[axis]] : perm[axis];
        moves |= output->shape[axis] != 1 && perm[axis] < latest;
        latest = output->shape[axis] != 1 ? perm[axis] : latest;
    }
    value *source = input_of(earlier ? earlier : work->at, 0);
    if (!moves)
        return graft_view(work, source, output->rank, output->shape);
    return earlier ? graft_make(work, "transpose", source, NULL, NULL,
                                &INTS("perm", output->rank, perm), 1, work->at)
                   : NULL;
}

/* What it views may have become a view itself. */
static value *restack_view(rewriter *work) {
    const graft_tensor *output = &output_of(work->at)->tensor;
    value *base = input_of(work->at, 0);
    bool stale = viewed(base) != base || base->constant;
    graft_attr attrs[] = {INTS("shape", output->rank, output->shape), INT("allow_zero", 1)};
    return stale ? graft_make(work, "reshape", base, NULL, NULL, attrs, COUNT_OF(attrs), work->at)
                 : NULL;
}

static value *apply_first_rule(rewriter *work) {
    static rewrite_rule *const rules[] = {drop_identity,
                                          simplify_transpose,
                                          graft_recognise_activation,
                                          graft_absorb_padding,
                                          graft_absorb_affine,
                                          graft_absorb_matmul_bias,
                                          graft_share_modulated_weights,
                                          graft_simplify_demodulation};
    if (work->at->is_view)
        return restack_view(work);
    value *replacement = NULL;
    for (size_t i = 0; !replacement && !work->built->failed && i < COUNT_OF(rules); i++)
        replacement = rules[i](work);
    return replacement;
}

static bool rewrite_node(rewriter work) {
    program *built = work.built;
    node *at = work.at;
    graft_tensor **inputs = (graft_tensor **)at->bound.inputs;
    for (size_t i = 0; i < at->bound.input_count; i++)
        inputs[i] = (graft_tensor *)current((value *)inputs[i]);
    if (!graft_list_add(&built->nodes, built->memory, at))
        return false;
    graft_fault_about(built->raised, "node", at->bound.name);
    /* A node that a rewrite has made may be open to another. */
    for (int turn = 0; turn < MOST_REWRITES_OF_A_NODE && work.at && !strchr(at->bound.op, '.');
         turn++) {
        size_t node_count = built->nodes.count;
        value *old = output_of(work.at);
        value *replacement = apply_first_rule(&work);
        if (!replacement)
            break;
        bool is_new = built->nodes.count > node_count &&
                      built->nodes.items[built->nodes.count - 1] == replacement->producer;
        old->same_as = replacement;
        replacement->readers += old->readers;
        replacement->name = is_new ? old->name : replacement->name;
        work.at->heir = work.successor;
        if (!work.successor && work.at->origin != NONE)
            built->outcomes[work.at->origin].fate = GRAFT_FATE_VIEW;
        work.at = is_new && replacement->producer == work.successor ? work.successor : NULL;
        work.successor = NULL;
    }
    return !built->failed;
}

/* What died without being replaced itself went into whatever replaced its reader. An heir is always
 * a later node, so going backwards also leaves each with a live one, or none. */
static void pass_on_heirs(const program *built) {
    for (size_t i = built->nodes.count; i-- > 0;) {
        node *dead = built->nodes.items[i];
        if (dead->heir && !dead->heir->live)
            dead->heir = dead->heir->heir;
        for (size_t j = 0; !dead->live && dead->heir && j < dead->bound.input_count; j++) {
            node *producer = input_of(dead, j) ? input_of(dead, j)->producer : NULL;
            if (producer && !producer->live && !producer->heir)
                producer->heir = dead->heir;
        }
    }
}

bool graft_rewrite(program *built, const list *deny_rules, const char *first_backend) {
    list written = built->nodes;
    built->nodes = (list){0};
    for (size_t i = 0; i < written.count; i++)
        if (((node *)written.items[i])->live &&
            !rewrite_node((rewriter){built, deny_rules, first_backend, .at = written.items[i]}))
            return false;
    graft_fault_about(built->raised, NULL, NULL);
    graft_find_live(built);
    pass_on_heirs(built);
    return true;
}
