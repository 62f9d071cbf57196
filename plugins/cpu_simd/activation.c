#include "activation.h"

#define NAME(constant, name) name,
static const char *const function_names[] = {SIMD_FUNCTIONS(NAME)};

bool simd_activation_of(const graft_node *node, simd_activation *activation) {
    if (strcmp(node->op, "unary") != 0)
        return false;
    graft_dtype dtype = node->inputs[0]->dtype;
    if (dtype != GRAFT_F32 && dtype != GRAFT_F16)
        return false;
    const char *name = graft_attr_string(node, "function");
    for (int function = 0; function < SIMD_FUNCTION_COUNT; function++)
        if (strcmp(name, function_names[function]) == 0) {
            *activation =
                (simd_activation){(simd_function)function, (float)graft_attr_float(node, "alpha"),
                                  (float)graft_attr_float(node, "beta")};
            return true;
        }
    return false;
}
