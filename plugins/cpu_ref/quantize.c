/* quantize and dequantize. */
#include "ref.h"

enum { X, SCALE, ZERO_POINT };

typedef double scaled_fn(double x, double scale, double zero_point);

static graft_status apply_scales(const graft_node *node, const graft_call *call,
                                 scaled_fn *function) {
    const graft_tensor *x = node->inputs[X];
    const graft_tensor *scale = graft_node_input(node, SCALE);
    const graft_tensor *zero_point = graft_node_input(node, ZERO_POINT);
    bool single = !scale || graft_element_count(scale) == 1;
    int axis = (int)graft_attr_int(node, "axis");
    int64_t block = graft_attr_int(node, "block");
    int64_t size = single ? 1 : x->shape[axis];
    int64_t inner = ref_span(x, axis + 1, x->rank);
    ref_range part = ref_part(call, graft_element_count(x));
    for (int64_t i = part.begin; i < part.end; i++) {
        int64_t at = single ? 0 : i / inner % size;
        if (!single && block)
            at = (i / inner / size * scale->shape[axis] + at / block) * inner + i % inner;
        ref_store(
            node->outputs[0], i,
            function(ref_load(x, i), ref_load_or(scale, at, 1), ref_load_or(zero_point, at, 0)));
    }
    return GRAFT_OK;
}

/* The quotient is an f32, so that every backend meets the same ties. */
static double quantized(double x, double scale, double zero_point) {
    float quotient = (float)x / (float)scale;
    return isnan(quotient) ? zero_point : nearbyintf(quotient) + zero_point;
}

static double dequantized(double x, double scale, double zero_point) {
    return (x - zero_point) * scale;
}

graft_status graft_ref_quantize(const graft_node *node, const graft_call *call,
                                graft_reason *reason) {
    (void)reason;
    return apply_scales(node, call, quantized);
}

graft_status graft_ref_dequantize(const graft_node *node, const graft_call *call,
                                  graft_reason *reason) {
    (void)reason;
    return apply_scales(node, call, dequantized);
}
