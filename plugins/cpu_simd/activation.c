#include "activation.h"

bool simd_activation_of(const graft_node *node, simd_activation *activation) {
    if (strcmp(node->op, "unary") != 0)
        return false;
    graft_dtype dtype = node->inputs[0]->dtype;
    if (dtype != GRAFT_F32 && dtype != GRAFT_F16)
        return false;
    *activation = (simd_activation){simd_function_of(node), (float)graft_attr_float(node, "alpha"),
                                    (float)graft_attr_float(node, "beta")};
    return true;
}
