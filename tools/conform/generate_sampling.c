/* Cases for grid_sample, roi_align and random. */
#include "generators.h"

#include <math.h>

/* A position in f32 is off by a part of its size, which on noise is an error of the result. */
enum { MOST_SIDE = 40 };

static int add_image(builder *b, int rank) {
    extent shape = choose_shape(b, rank);
    for (int axis = 2; axis < rank; axis++)
        shape.size[axis] = shape.size[axis] < MOST_SIDE ? shape.size[axis] : MOST_SIDE;
    return add_input(b, choose_dtype(b, FLOATS, 1), shape, UNIT_FILL);
}

int generate_grid_sample(builder *b, int x) {
    static const char *const modes[] = {"linear", "nearest", "cubic", NULL};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    int rank = choose_rank(b, 3, 5);
    x = add_image(b, rank);
    node_spec node = {.op = "grid_sample", .input_count = 2, .inputs = {x}};
    extent grid = shape_of(b, x);
    for (int axis = 1; axis < rank - 1; axis++)
        grid.size[axis] = pick(b, "points", axis, 1, shape_of(b, x).size[axis + 1] + 3);
    grid.size[rank - 1] = rank - 2;
    double reach = flag(b, "far", 0, 25) ? 3.5 : 1.25;
    fill points = {flag(b, "tied", 0, 20) ? FILL_COARSE : FILL_SMOOTH, -reach, reach};
    node.inputs[1] = add_input(b, dtype_of(b, x), grid, points);
    add_word(b, &node, "mode", modes);
    add_word(b, &node, "padding_mode", paddings);
    add_switch(b, &node, "align_corners", false);
    return add_node(b, &node);
}

int generate_roi_align(builder *b, int x) {
    static const char *const modes[] = {"average", "max", NULL};
    static const char *const coordinates[] = {"half_pixel", "output_half_pixel", NULL};
    static const char *const sizes[] = {"output_height", "output_width"};
    x = add_image(b, 4);
    extent shape = shape_of(b, x);
    int64_t count = pick(b, "boxes", 0, 1, 9);
    fill corners = {FILL_SMOOTH, -2, fmax((double)shape.size[2], (double)shape.size[3]) + 2};
    node_spec node = {.op = "roi_align", .input_count = 3, .inputs = {x}};
    node.inputs[1] = add_input(b, dtype_of(b, x), (extent){2, {count, 4}}, corners);
    node.inputs[2] = add_indices(b, (extent){1, {count}}, 0, shape.size[0] - 1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        add_integer(b, &node, sizes[i], 1, roll(b, 1, 7));
    add_integer(b, &node, "sampling_ratio", 0, roll(b, 0, 3));
    add_number(b, &node, "spatial_scale", odds(b, 50) ? 0.5 : 1.25);
    add_word(b, &node, "mode", modes);
    add_word(b, &node, "coordinates", coordinates);
    return shape.size[0] ? add_node(b, &node) : NO_VALUE;
}

int generate_random(builder *b, int x) {
    static const char *const distributions[] = {"uniform", "normal", NULL};
    (void)x;
    node_spec node = {.op = "random"};
    extent shape = choose_shape(b, choose_rank(b, 0, GRAFT_MAX_RANK));
    node_attr_list(&node, "shape", shape.size, shape.rank, ALWAYS);
    node_attr(&node, "dtype", "\"%s\"", graft_dtype_name(choose_dtype(b, FLOATS, 1)));
    add_integer(b, &node, "stream", 0, roll(b, 0, INT64_C(1) << 40));
    bool normal = add_word(b, &node, "distribution", distributions);
    add_number(b, &node, normal ? "mean" : "low", (double)roll(b, -8, 2) / 4);
    add_number(b, &node, normal ? "scale" : "high", (double)roll(b, 3, 12) / 4);
    return add_node(b, &node);
}
