/* What the plugin takes. */
#include "plan.h"

#define ANY_TYPE                                                                                   \
    (CUDA_FLOATS | GRAFT_BIT(GRAFT_U8) | GRAFT_BIT(GRAFT_I32) | GRAFT_BIT(GRAFT_I64) |             \
     GRAFT_BIT(GRAFT_BOOL))

#define OR_NAME(name) "|" #name
#define UNARY_TERMS "alpha beta function=relu|leaky_relu|not" LINK_UNARY_FUNCTIONS(OR_NAME)
#define BINARY_TERMS "function=add|sub|mul|div|mod|fmod|pow|min|max|prelu|equal|less|greater|and|or"
#define RESIZE_TERMS                                                                               \
    "mode scales rounding cubic_a exclude_outside coordinates=half_pixel|pytorch_half_pixel|"      \
    "align_corners|asymmetric|tf_half_pixel_for_nn"
#define POOL_TERMS "function=max|average kernel stride dilation padding ceil_mode count_include_pad"

/* The op, its planner, its types, its layouts and its attributes. */
/* clang-format off */
#define OPS(X)                                                                                     \
    X(conv, plan_conv, CUDA_FLOATS, CUDA_CHANNELS_LAST,                                            \
      "transposed groups stride dilation padding output_padding")                                  \
    X(matmul, plan_matmul, CUDA_FLOATS, 0, "transpose_a transpose_b")                              \
    X(unary, plan_elementwise, ANY_TYPE, CUDA_CHANNELS_LAST, UNARY_TERMS)                          \
    X(binary, plan_elementwise, ANY_TYPE, CUDA_CHANNELS_LAST, BINARY_TERMS)                        \
    X(where, plan_scalar, ANY_TYPE, CUDA_CHANNELS_LAST, NULL)                                      \
    X(cast, plan_cast, ANY_TYPE, 0, NULL)                                                          \
    X(pool, plan_pool, CUDA_FLOATS, CUDA_CHANNELS_LAST, POOL_TERMS)                                \
    X(reduce, plan_reduce, CUDA_FLOATS, CUDA_CHANNELS_LAST, "function=sum|mean|max|min|prod|l2 axes keep_dims")             \
    X(reduce, plan_reduce, ANY_TYPE & ~CUDA_FLOATS, 0, "function=sum|max|min axes keep_dims")      \
    X(argmax, plan_argmax, ANY_TYPE, CUDA_CHANNELS_LAST, "axis keep_dims select_last")             \
    X(softmax, plan_softmax, CUDA_FLOATS, CUDA_CHANNELS_LAST, "axis log")                          \
    X(batch_norm, plan_elementwise, CUDA_FLOATS, CUDA_CHANNELS_LAST, "epsilon")                    \
    X(group_norm, plan_group_norm, CUDA_FLOATS, CUDA_CHANNELS_LAST, "groups epsilon")              \
    X(layer_norm, plan_layer_norm, CUDA_FLOATS, CUDA_CHANNELS_LAST, "axis epsilon")                \
    X(resize, plan_resize, CUDA_FLOATS, CUDA_CHANNELS_LAST, RESIZE_TERMS)                          \
    X(pad, plan_pad, ANY_TYPE, CUDA_CHANNELS_LAST, "mode padding value")                           \
    X(depth_to_space, plan_depth_to_space, ANY_TYPE, CUDA_CHANNELS_LAST, "block order")            \
    X(space_to_depth, plan_space_to_depth, ANY_TYPE, CUDA_CHANNELS_LAST, "block order")            \
    X(transpose, plan_transpose, ANY_TYPE, CUDA_CHANNELS_LAST, "perm")                             \
    X(concat, plan_concat, ANY_TYPE, CUDA_CHANNELS_LAST, "axis")                                   \
    X(slice, plan_slice, ANY_TYPE, CUDA_CHANNELS_LAST, "starts steps")                             \
    X(gather, plan_gather, ANY_TYPE, 0, "axis")                                                    \
    X(tile, plan_tile, ANY_TYPE, CUDA_CHANNELS_LAST, "repeats")                                    \
    X(expand, plan_expand, ANY_TYPE, CUDA_CHANNELS_LAST, NULL)                                     \
    X(convert, plan_convert, CUDA_FLOATS, CUDA_CHANNELS_LAST, NULL)
/* clang-format on */

#define AS_ROW(op, planner, dtypes, layouts, terms) GRAFT_ROW(#op, dtypes, 0, layouts, terms),
#define AS_PLANNER(op, planner, ...) planner,

const graft_row native_rows[] = {OPS(AS_ROW)};
_Static_assert(sizeof native_rows / sizeof *native_rows == NATIVE_ROW_COUNT,
               "the count is that of the rows");

native_planner *native_planner_of(const char *op) {
    static native_planner *const planners[] = {OPS(AS_PLANNER)};
    size_t row = 0;
    while (row + 1 < NATIVE_ROW_COUNT && strcmp(native_rows[row].op, op) != 0)
        row++;
    return planners[row];
}
