/* Cases for the ops that pick elements, by index or by value. */
#include "generators.h"

#include <string.h>

#define TIED_FILL ((fill){FILL_COARSE, -2, 2})

/* Adds indices that pick single elements, or whole slices, and gives the shape of what they pick.
 */
static extent add_picks(builder *b, node_spec *node, bool slices) {
    extent shape = shape_of(b, node->inputs[0]), indices = shape, picked = {0};
    int along = add_axis(b, node, shape.rank, 0);
    if (slices)
        indices.rank = (int32_t)pick(b, "index_rank", 0, 0, shape.rank < GRAFT_MAX_RANK ? 2 : 1);
    for (int axis = 0; axis < indices.rank; axis++)
        if (slices || axis == along)
            indices.size[axis] = pick(b, "index_size", axis, 1, 7);
        else if (shape.size[axis] && flag(b, "fewer", axis, 25))
            indices.size[axis] = pick(b, "index_size", axis, 1, shape.size[axis]);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (axis != along)
            picked.size[picked.rank++] = shape.size[axis];
        for (int inner = 0; slices && axis == along && inner < indices.rank; inner++)
            picked.size[picked.rank++] = indices.size[inner];
    }
    int64_t size = shape.size[along];
    node->inputs[node->input_count++] = size ? add_indices(b, indices, -size, size - 1) : NO_VALUE;
    return slices ? picked : indices;
}

int generate_gather(builder *b, int x) {
    node_spec node = {.op = b->row->op, .input_count = 1};
    node.inputs[0] = first_input(b, x, ALL_TYPES, 1, GRAFT_MAX_RANK, UNIT_FILL);
    add_picks(b, &node, strcmp(node.op, "gather") == 0);
    return node.inputs[1] != NO_VALUE ? add_node(b, &node) : NO_VALUE;
}

int generate_scatter(builder *b, int x) {
    static const char *const reductions[] = {"none", "add", "mul", "min", "max", NULL};
    node_spec node = {.op = "scatter", .input_count = 1};
    uint32_t dtypes = add_word(b, &node, "reduction", reductions) ? NUMBERS : ALL_TYPES;
    x = node.inputs[0] = first_input(b, x, dtypes, 1, GRAFT_MAX_RANK, UNIT_FILL);
    extent updates = add_picks(b, &node, add_switch(b, &node, "slices", false));
    node.inputs[node.input_count++] = add_input(b, dtype_of(b, x), updates, UNIT_FILL);
    return node.inputs[1] != NO_VALUE ? add_node(b, &node) : NO_VALUE;
}

int generate_top_k(builder *b, int x) {
    fill numbers = flag(b, "tied", 0, 50) ? TIED_FILL : (fill){FILL_SPECIAL, -1, 1};
    x = first_input(b, x, NUMBERS, 1, GRAFT_MAX_RANK, numbers);
    extent shape = shape_of(b, x);
    node_spec node = {.op = "top_k", .input_count = 1, .inputs = {x}, .extra_outputs = 1};
    int64_t size = shape.size[add_axis(b, &node, shape.rank, shape.rank - 1)];
    add_integer(b, &node, "k", 1, odds(b, 20) ? size : roll_size(b, 1, size + !size));
    add_switch(b, &node, "largest", true);
    return add_node(b, &node);
}

int generate_nonzero(builder *b, int x) {
    x = first_input(b, x, ALL_TYPES, 1, GRAFT_MAX_RANK, (fill){FILL_COARSE, -0.5, 0.5});
    node_spec node = {.op = "nonzero", .input_count = 1, .inputs = {x}, .extra_outputs = 1};
    return add_node(b, &node);
}

/* Corners on a coarse grid make overlaps that equal the threshold. */
int generate_non_max_suppression(builder *b, int x) {
    enum { MOST_BOXES = 600 };
    (void)x;
    int64_t batch = pick(b, "batch", 0, 1, 2), classes = pick(b, "classes", 0, 1, 4);
    int64_t most = element_budget(b) < MOST_BOXES ? element_budget(b) : MOST_BOXES;
    int64_t count = decide(b, "boxes", 0, 1, roll_size(b, 1, most));
    graft_dtype dtype = choose_dtype(b, FLOATS, 1);
    node_spec node = {.op = "non_max_suppression", .input_count = 2, .extra_outputs = 1};
    node.inputs[0] = add_input(b, dtype, (extent){3, {batch, count, 4}}, (fill){FILL_COARSE, 0, 8});
    node.inputs[1] = add_input(b, dtype, (extent){3, {batch, classes, count}},
                               flag(b, "tied", 0, 50) ? TIED_FILL : UNIT_FILL);
    add_integer(b, &node, "max_per_class", 1, roll_size(b, 1, 2 * count));
    add_number(b, &node, "iou_threshold", (double)roll(b, 0, 4) / 4);
    add_number(b, &node, "score_threshold", (double)roll(b, -1, 1) / 2);
    add_switch(b, &node, "center_point_box", false);
    return add_node(b, &node);
}
