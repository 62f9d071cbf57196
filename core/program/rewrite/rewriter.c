#include "program/rewrite/rewriter.h"

#include "program/emit.h"

node *graft_made_by(const value *of, const char *op) {
    node *producer = of ? of->producer : NULL;
    if (!producer)
        return NULL;
    bool by_function = has_trait(producer, OP_ELEMENTWISE);
    return (by_function ? graft_has_function : graft_is_op)(&producer->bound, op) ? producer : NULL;
}

bool graft_scalar_of(const value *of, const value *beside, double *number) {
    if (!of->constant || graft_element_count(&of->tensor) != 1 ||
        of->tensor.rank > beside->tensor.rank)
        return false;
    *number = graft_element_get(of->constant->values, of->tensor.dtype, 0);
    return true;
}

value *graft_argument_of(const value *of, const char *op) {
    const node *producer = graft_made_by(of, op);
    return producer ? input_of(producer, 0) : NULL;
}

value *graft_beside_scalar(const value *of, const char *function, double *number) {
    const node *producer = graft_made_by(of, function);
    bool commutes = strcmp(function, "add") == 0 || strcmp(function, "mul") == 0;
    for (size_t side = 0; producer && side < (commutes ? 2 : 1); side++)
        if (graft_scalar_of(input_of(producer, !side), input_of(producer, side), number))
            return input_of(producer, side);
    return NULL;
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
        work->successor = like->merged_into = made->producer;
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
