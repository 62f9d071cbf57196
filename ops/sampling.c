/* Ops that read an image at computed positions. */
#include "resolve.h"

#include <math.h>

enum { MOST_SPATIAL_AXES = 3, BOX_NUMBERS = 4, MOST_SAMPLES = 4096 };

static graft_status check_image(const graft_tensor *x, int least_rank, int most_rank,
                                graft_reason *reason) {
    OP_TRY(graft_op_check_type(x, "the input", OP_FLOATS, reason));
    OP_TRY(graft_op_check_rank(x, "the input", least_rank, most_rank, reason));
    OP_REQUIRE(graft_op_elements(x, 2) > 0, NULL,
               "the input has shape %s, with an empty spatial axis", OP_SHAPE_TEXT(x));
    return GRAFT_OK;
}

/* Positions are rounded to pixels, and f16 cannot tell those of a large image apart. */
static op_numerics sampling_numerics(const graft_node *node) {
    (void)node;
    return (op_numerics){OP_MOVES, {0, OP_STEP}};
}

static const graft_attr_spec grid_specs[] = {
    {.name = "mode", .type = GRAFT_ATTR_STRING, .choices = "linear|nearest|cubic"},
    {.name = "padding_mode", .type = GRAFT_ATTR_STRING, .choices = "zeros|border|reflection"},
    {.name = "align_corners", .type = GRAFT_ATTR_BOOL},
};

static graft_status resolve_grid_sample(const graft_node *node, op_resolved *resolved,
                                        graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    const graft_tensor *grid = node->inputs[1];
    OP_TRY(check_image(x, 3, 2 + MOST_SPATIAL_AXES, reason));
    OP_TRY(graft_op_check_data(node, 0, OP_FLOATS, reason));
    OP_TRY(graft_op_check_rank(grid, "grid", x->rank, x->rank, reason));
    op_shape wanted = graft_op_shape_of(grid);
    wanted.sizes[0] = x->shape[0];
    wanted.sizes[x->rank - 1] = x->rank - 2;
    OP_TRY(graft_op_check_sizes(grid, "grid", &wanted, reason));
    graft_op_keep_all(resolved, node, grid_specs);
    op_shape shape = graft_op_shape_of(x);
    for (int axis = 2; axis < x->rank; axis++)
        shape.sizes[axis] = grid->shape[axis - 1];
    return graft_op_set_output(node, x->dtype, &shape, reason);
}

static double grid_sample_flops(const graft_node *node) {
    double taps = op_string_is(node, "mode", "cubic")    ? 4
                  : op_string_is(node, "mode", "linear") ? 2
                                                         : 1;
    return graft_op_elements(node->outputs[0], 0) * pow(taps, node->inputs[0]->rank - 2);
}

const op_def graft_op_grid_sample = {.name = "grid_sample",
                                     .reach = graft_op_reach_grid_sample,
                                     OP_INPUTS(2, 2),
                                     OP_ATTRS(grid_specs),
                                     .traits = OP_SUMS_FLOATS,
                                     .numerics = sampling_numerics,
                                     .channels = OP_CHANNELS_FIRST,
                                     .flops = grid_sample_flops,
                                     .resolve = resolve_grid_sample};

static const graft_attr_spec roi_specs[] = {
    {.name = "mode", .type = GRAFT_ATTR_STRING, .choices = "average|max"},
    {.name = "output_height", .type = GRAFT_ATTR_INT, .default_number = 1},
    {.name = "output_width", .type = GRAFT_ATTR_INT, .default_number = 1},
    {.name = "sampling_ratio", .type = GRAFT_ATTR_INT},
    {.name = "spatial_scale", .type = GRAFT_ATTR_FLOAT, .default_number = 1},
    {.name = "coordinates", .type = GRAFT_ATTR_STRING, .choices = "half_pixel|output_half_pixel"},
};

static graft_status resolve_roi_align(const graft_node *node, op_resolved *resolved,
                                      graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    const graft_tensor *boxes = node->inputs[1];
    const graft_attr *height = graft_attr_find(node, "output_height");
    const graft_attr *width = graft_attr_find(node, "output_width");
    double scale = graft_attr_float(node, "spatial_scale");
    OP_TRY(check_image(x, 4, 4, reason));
    OP_TRY(graft_op_check_type(boxes, "boxes", GRAFT_BIT(x->dtype), reason));
    OP_TRY(graft_op_check_rank(boxes, "boxes", 2, 2, reason));
    OP_TRY(graft_op_check_sizes(boxes, "boxes", &(op_shape){2, {boxes->shape[0], BOX_NUMBERS}},
                                reason));
    OP_TRY(graft_op_check_type(node->inputs[2], "batch_indices", OP_INDICES, reason));
    OP_TRY(graft_op_check_vector(node->inputs[2], "batch_indices", boxes->shape[0], reason));
    OP_TRY(graft_op_check_range(height, 1, INT64_MAX, reason));
    OP_TRY(graft_op_check_range(width, 1, INT64_MAX, reason));
    OP_TRY(graft_op_check_range(graft_attr_find(node, "sampling_ratio"), 0, MOST_SAMPLES, reason));
    OP_REQUIRE(isfinite(scale), "spatial_scale", "spatial_scale is %g, but must be finite", scale);
    graft_op_keep_all(resolved, node, roi_specs);
    op_shape shape = {4, {boxes->shape[0], x->shape[1], *height->ints, *width->ints}};
    return graft_op_set_output(node, x->dtype, &shape, reason);
}

/* Where the boxes decide the number of samples, each is taken to cover the image. */
static double roi_align_flops(const graft_node *node) {
    const graft_tensor *y = node->outputs[0];
    double ratio = (double)graft_attr_int(node, "sampling_ratio");
    double samples = ratio ? ratio * ratio
                           : ceil(graft_op_elements(node->inputs[0], 2) / graft_op_elements(y, 2));
    return 4 * samples * graft_op_elements(y, 0);
}

const op_def graft_op_roi_align = {.name = "roi_align",
                                   OP_INPUTS(3, 3),
                                   OP_ATTRS(roi_specs),
                                   .traits = OP_SUMS_FLOATS,
                                   .numerics = sampling_numerics,
                                   .channels = OP_CHANNELS_FIRST,
                                   .flops = roi_align_flops,
                                   .resolve = resolve_roi_align};
