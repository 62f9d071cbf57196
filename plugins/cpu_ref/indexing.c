/* gather, gather_elements and scatter. */
#include "ref.h"

enum { X, INDICES, UPDATES };

typedef enum combination { COMBINATIONS(CHOICE_CONSTANT, ) } combination;

/* Is told that the `picked`th element of what the indices pick lies at `position` in `x`. */
typedef void visit_fn(const graft_node *node, combination how, int64_t picked, int64_t position);

/* Visits the picked elements in row-major order. */
static graft_status visit_picked(const graft_node *node, const graft_call *call, bool slices,
                                 visit_fn *visit, combination how, graft_reason *reason) {
    const graft_tensor *x = node->inputs[X];
    const graft_tensor *indices = node->inputs[INDICES];
    int axis = (int)graft_attr_int(node, "axis");
    int64_t size = x->shape[axis];
    int64_t stride = ref_span(x, axis + 1, x->rank);
    int64_t outer = slices ? ref_span(x, 0, axis) : 1;
    int64_t inner = slices ? stride : 1;
    ref_walk walk = ref_walk_over(indices->shape, indices->rank);
    for (int other = 0; !slices && other < x->rank; other++)
        walk.strides[0][other] = other == axis ? 0 : ref_span(x, other + 1, x->rank);
    ref_range part = ref_part(call, outer * walk.count);
    ref_walk_seek(&walk, part.begin);
    for (int64_t i = part.begin; i < part.end; i++, ref_walk_next(&walk)) {
        int64_t index = ref_load_int(indices, i % walk.count);
        if (index < -size || index >= size)
            return ref_bad_index(reason, index, axis, size);
        index += (index < 0 ? size : 0) + i / walk.count * size;
        for (int64_t j = 0; j < inner; j++)
            visit(node, how, i * inner + j, index * stride + walk.offsets[0] + j);
    }
    return GRAFT_OK;
}

static void take(const graft_node *node, combination how, int64_t picked, int64_t position) {
    (void)how;
    ref_copy(node->outputs[0], picked, node->inputs[X], position);
}

graft_status graft_ref_gather(const graft_node *node, const graft_call *call,
                              graft_reason *reason) {
    return visit_picked(node, call, true, take, REPLACE, reason);
}

graft_status graft_ref_gather_elements(const graft_node *node, const graft_call *call,
                                       graft_reason *reason) {
    return visit_picked(node, call, false, take, REPLACE, reason);
}

static double combine_floats(combination how, double a, double b) {
    if (how == ADD || how == MULTIPLY)
        return how == ADD ? a + b : a * b;
    return how == LEAST ? ref_min(a, b) : ref_max(a, b);
}

static int64_t combine_integers(combination how, int64_t a, int64_t b) {
    if (how == ADD || how == MULTIPLY)
        return (int64_t)(how == ADD ? (uint64_t)a + (uint64_t)b : (uint64_t)a * (uint64_t)b);
    return (a < b) == (how == LEAST) ? a : b;
}

static void put(const graft_node *node, combination how, int64_t picked, int64_t position) {
    const graft_tensor *y = node->outputs[0];
    const graft_tensor *updates = node->inputs[UPDATES];
    if (how == REPLACE)
        ref_copy(y, position, updates, picked);
    else if (ref_is_float(y))
        ref_store(y, position,
                  combine_floats(how, ref_load(y, position), ref_load(updates, picked)));
    else
        ref_store_int(
            y, position,
            combine_integers(how, ref_load_int(y, position), ref_load_int(updates, picked)));
}

graft_status graft_ref_scatter(const graft_node *node, const graft_call *call,
                               graft_reason *reason) {
    graft_call copying = ref_pass(call, 0, 2), updating = ref_pass(call, 1, 2);
    ref_range part = ref_part(&copying, graft_element_count(node->outputs[0]));
    for (int64_t i = part.begin; i < part.end; i++)
        ref_copy(node->outputs[0], i, node->inputs[X], i);
    return visit_picked(node, &updating, graft_attr_int(node, "slices"), put,
                        CHOICE_OF(node, "reduction", COMBINATIONS), reason);
}
