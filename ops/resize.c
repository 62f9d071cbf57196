#include "resolve.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#define USUAL_ROUNDING "round_prefer_floor"
#define USUAL_CUBIC_A (-0.75)

static const graft_attr_spec resize_specs[] = {
    {.name = "mode", .type = GRAFT_ATTR_STRING, .choices = "nearest|linear|cubic"},
    {.name = "coordinates",
     .type = GRAFT_ATTR_STRING,
     .choices = "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|"
                "tf_half_pixel_for_nn|tf_crop_and_resize"},
    {.name = "rounding",
     .type = GRAFT_ATTR_STRING,
     .choices = USUAL_ROUNDING "|round_prefer_ceil|floor|ceil"},
    {.name = "axes", .type = GRAFT_ATTR_INTS},
    {.name = "aspect", .type = GRAFT_ATTR_STRING, .choices = "stretch|not_larger|not_smaller"},
    {.name = "cubic_a", .type = GRAFT_ATTR_FLOAT, .default_number = USUAL_CUBIC_A},
    {.name = "exclude_outside", .type = GRAFT_ATTR_BOOL},
    {.name = "antialias", .type = GRAFT_ATTR_BOOL},
    {.name = "fractional_corners", .type = GRAFT_ATTR_BOOL},
    {.name = "copy_same_size", .type = GRAFT_ATTR_BOOL},
    {.name = "extrapolation", .type = GRAFT_ATTR_FLOAT},
    {.name = "roi", .type = GRAFT_ATTR_FLOATS},
    {.name = "scales", .type = GRAFT_ATTR_FLOATS},
    {.name = "sizes", .type = GRAFT_ATTR_INTS},
};

typedef struct resizing {
    op_axes axes;
    op_shape shape; /* begins as the input's */
    double scales[GRAFT_MAX_RANK];
    bool fractional; /* some axis's size times its scale is not whole */
    const char *coordinates;
} resizing;

static void scale_axis(resizing *r, int axis, double scale, double rounding) {
    double size = scale * (double)r->shape.sizes[axis] + rounding;
    /* In ONNX a scale is a float, whose 0.7 is a little less; 0.7 of 10 must still be 7. */
    size = size < 1 / FLT_EPSILON ? (float)size : size;
    r->fractional |= size - rounding != floor(size);
    r->scales[axis] = scale;
    r->shape.sizes[axis] = size < (double)INT64_MAX ? (int64_t)size : INT64_MAX;
}

static graft_status apply_scales(const graft_attr *scales, resizing *r, graft_reason *reason) {
    OP_TRY(graft_op_check_count(scales, r->axes.count, reason));
    for (size_t i = 0; i < scales->count; i++) {
        double scale = scales->floats[i];
        OP_REQUIRE(scale > 0 && isfinite(scale), "scales",
                   "scales holds %g, but must be finite and above 0", scale);
        scale_axis(r, r->axes.list[i], scale, 0);
    }
    return GRAFT_OK;
}

static graft_status apply_sizes(const graft_node *node, resizing *r, graft_reason *reason) {
    const graft_attr *sizes = graft_attr_find(node, "sizes");
    OP_TRY(graft_op_check_count(sizes, r->axes.count, reason));
    OP_TRY(graft_op_check_range(sizes, 0, OP_MAX_ELEMENTS, reason));
    bool not_larger = op_string_is(node, "aspect", "not_larger");
    double common = not_larger ? INFINITY : 0;
    for (size_t i = 0; i < sizes->count; i++) {
        int axis = r->axes.list[i];
        int64_t input = r->shape.sizes[axis];
        OP_REQUIRE(input || !sizes->ints[i], "sizes",
                   "sizes asks for %" PRId64 " on axis %d, where the input is empty",
                   sizes->ints[i], axis);
        double scale = input ? (double)sizes->ints[i] / (double)input : 1;
        r->scales[axis] = scale;
        if (not_larger ? scale < common : scale > common)
            common = scale;
    }
    for (size_t i = 0; i < sizes->count; i++) {
        if (op_string_is(node, "aspect", "stretch"))
            r->shape.sizes[r->axes.list[i]] = sizes->ints[i];
        else
            scale_axis(r, r->axes.list[i], common, 0.5);
    }
    return GRAFT_OK;
}

/* Scales of 1 make the backends copy, unless a crop tells them otherwise. */
static void copy_if_same_size(const graft_tensor *x, resizing *r) {
    if (memcmp(r->shape.sizes, x->shape, (size_t)x->rank * sizeof *x->shape) != 0)
        return;
    r->fractional = false;
    for (int axis = 0; axis < x->rank; axis++)
        r->scales[axis] = 1;
}

/* Restates two rules as simpler ones, for the backends. */
static graft_status restate_coordinates(const graft_node *node, resizing *r, graft_reason *reason) {
    r->coordinates = graft_attr_string(node, "coordinates");
    if (!r->fractional && op_string_is(node, "coordinates", "half_pixel_symmetric"))
        r->coordinates = "half_pixel";
    if (!r->fractional || !op_string_is(node, "coordinates", "align_corners") ||
        !graft_attr_int(node, "fractional_corners"))
        return GRAFT_OK;
    if (graft_attr_int(node, "antialias"))
        return graft_fail(reason, GRAFT_UNSUPPORTED, "antialias",
                          "antialias is not supported between fractional corners");
    r->coordinates = "asymmetric";
    for (int axis = 0; axis < r->shape.rank; axis++) {
        double input = (double)node->inputs[0]->shape[axis];
        if (input > 1 && r->shape.sizes[axis] > 1)
            r->scales[axis] = (r->scales[axis] * input - 1) / (input - 1);
    }
    return GRAFT_OK;
}

/* A scale such as 1.1 or 5/3 is rounded, so a position that should fall exactly on a tie between
 * two nearest inputs lands on either side of it by chance. Moving the scale by just over its own
 * error sends every tie the way that `rounding` asks, in every backend. */
static void settle_ties(const graft_node *node, resizing *r) {
    enum { EXACT_BITS = 12 };
    const double double_error = 0x1p-48;
    bool up = op_string_is(node, "rounding", "floor") ||
              op_string_is(node, "rounding", "round_prefer_ceil");
    for (int axis = 0; axis < r->shape.rank; axis++) {
        double scale = r->scales[axis];
        int exponent;
        double digits = ldexp(frexp(scale, &exponent), EXACT_BITS);
        double error = scale < FLT_MAX && (float)scale == scale ? FLT_EPSILON : double_error;
        if (digits != floor(digits))
            r->scales[axis] *= up ? 1 - error : 1 + error;
    }
}

/* Puts the two attributes that only tf_crop_and_resize reads. */
static graft_status put_crop(const graft_node *node, const op_axes *axes, op_resolved *resolved,
                             graft_reason *reason) {
    const graft_attr *given = graft_attr_find(node, "roi");
    bool crops = op_string_is(node, "coordinates", "tf_crop_and_resize");
    size_t rank = (size_t)node->inputs[0]->rank;
    double roi[2 * GRAFT_MAX_RANK] = {0};
    for (size_t axis = 0; axis < rank; axis++)
        roi[rank + axis] = 1;
    bool whole = true;
    if (crops && given->count)
        OP_TRY(graft_op_check_count(given, 2 * axes->count, reason));
    for (size_t i = 0; crops && i < given->count; i++) {
        bool end = i >= axes->count;
        double *edge = &roi[(end ? rank : 0) + (size_t)axes->list[end ? i - axes->count : i]];
        OP_REQUIRE(isfinite(given->floats[i]), "roi", "roi holds %g, but must be finite",
                   given->floats[i]);
        whole = whole && *edge == given->floats[i];
        *edge = given->floats[i];
    }
    double extrapolation = crops ? graft_attr_float(node, "extrapolation") : 0;
    graft_op_put_float(resolved, "extrapolation", extrapolation, extrapolation == 0);
    graft_op_put_floats(resolved, "roi", roi, 2 * rank, whole);
    return GRAFT_OK;
}

static graft_status put_filter(const graft_node *node, const char *coordinates,
                               op_resolved *resolved, graft_reason *reason) {
    bool nearest = op_string_is(node, "mode", "nearest");
    bool cubic = op_string_is(node, "mode", "cubic");
    bool antialias = !nearest && graft_attr_int(node, "antialias");
    double cubic_a = cubic ? graft_attr_float(node, "cubic_a") : USUAL_CUBIC_A;
    OP_REQUIRE(isfinite(cubic_a), "cubic_a", "cubic_a is %g, but must be finite", cubic_a);
    graft_op_keep(resolved, node, resize_specs, "mode");
    graft_op_put_string(resolved, "coordinates", coordinates, "half_pixel");
    graft_op_put_string(resolved, "rounding",
                        nearest ? graft_attr_string(node, "rounding") : USUAL_ROUNDING,
                        USUAL_ROUNDING);
    graft_op_put_float(resolved, "cubic_a", cubic_a, cubic_a == USUAL_CUBIC_A);
    /* With two taps, dropping the one outside is the same as repeating the edge. */
    graft_op_put_bool(resolved, "exclude_outside",
                      (cubic || antialias) && graft_attr_int(node, "exclude_outside"), false);
    graft_op_put_bool(resolved, "antialias", antialias, false);
    return GRAFT_OK;
}

static graft_status resolve_resize(const graft_node *node, op_resolved *resolved,
                                   graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    const graft_attr *scales = graft_attr_find(node, "scales");
    resizing r = {.shape = graft_op_shape_of(x)};
    for (int axis = 0; axis < x->rank; axis++)
        r.scales[axis] = 1;
    OP_TRY(graft_op_check_data(node, 0, OP_PIXELS, reason));
    OP_TRY(graft_op_read_axes(node, "axes", x->rank, &r.axes, reason));
    OP_REQUIRE(!scales->count != !graft_attr_find(node, "sizes")->count, "scales",
               "give either scales or sizes");
    OP_TRY(scales->count ? apply_scales(scales, &r, reason) : apply_sizes(node, &r, reason));
    if (graft_attr_int(node, "copy_same_size"))
        copy_if_same_size(x, &r);
    OP_TRY(restate_coordinates(node, &r, reason));
    /* The symmetric rule shifts by an amount that depends on the scale too. */
    if (op_string_is(node, "mode", "nearest") && strcmp(r.coordinates, "half_pixel_symmetric") != 0)
        settle_ties(node, &r);
    OP_TRY(put_filter(node, r.coordinates, resolved, reason));
    graft_op_put_floats(resolved, "scales", r.scales, (size_t)x->rank, false);
    OP_TRY(put_crop(node, &r.axes, resolved, reason));
    return graft_op_set_output(node, x->dtype, &r.shape, reason);
}

/* Each output blends the product of the filter's width on each resampled axis. */
static double resize_flops(const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    const char *mode = graft_attr_string(node, "mode");
    const double *scales = graft_attr_floats(node, "scales");
    const double *roi = graft_attr_floats(node, "roi");
    double taps = 1;
    for (int axis = 0; strcmp(mode, "nearest") != 0 && axis < x->rank; axis++) {
        double width = strcmp(mode, "cubic") == 0 ? 4 : 2;
        if (graft_attr_int(node, "antialias") && scales[axis] > 0 && scales[axis] < 1)
            width /= scales[axis];
        if (scales[axis] != 1 || roi[axis] != 0 || roi[x->rank + axis] != 1)
            taps *= width;
    }
    return taps * graft_op_elements(node->outputs[0], 0);
}

static bool resize_copies(const graft_node *resize) {
    for (int axis = 0; axis < resize->inputs[0]->rank; axis++)
        if (graft_attr_floats(resize, "scales")[axis] != 1)
            return false;
    return graft_attr_find(resize, "roi")->is_default;
}

const op_def graft_op_resize = {.name = "resize",
                                .reach = graft_op_reach_resize,
                                OP_INPUTS(1, 1),
                                OP_ATTRS(resize_specs),
                                .parameters = {"roi", "scales", "sizes"},
                                .fill = "extrapolation",
                                .traits = OP_SUMS_FLOATS,
                                .flops = resize_flops,
                                .copies = resize_copies,
                                .resolve = resolve_resize};
