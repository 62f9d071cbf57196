/* The rows of every op but the products: see kernel.h. */
#ifndef VULKAN_OPS_ROWS_H
#define VULKAN_OPS_ROWS_H

#include "../kernel.h"
#include "common/box.h"
#include "common/resize.h"
#include "functions.h"

vulkan_prepare_fn vulkan_prepare_elementwise, vulkan_prepare_where, vulkan_prepare_cast,
    vulkan_prepare_quantization, vulkan_prepare_convert, vulkan_prepare_transpose,
    vulkan_prepare_depth_to_space, vulkan_prepare_space_to_depth, vulkan_prepare_expand,
    vulkan_prepare_slice, vulkan_prepare_tile, vulkan_prepare_pad, vulkan_prepare_gather,
    vulkan_prepare_gather_elements, vulkan_prepare_concat, vulkan_prepare_scatter,
    vulkan_prepare_reduce, vulkan_prepare_argmax, vulkan_prepare_softmax, vulkan_prepare_layer_norm,
    vulkan_prepare_group_norm, vulkan_prepare_pool, vulkan_prepare_resize,
    vulkan_prepare_grid_sample, vulkan_prepare_roi_align, vulkan_prepare_recurrent,
    vulkan_prepare_cumsum, vulkan_prepare_top_k, vulkan_prepare_dft, vulkan_prepare_random,
    vulkan_prepare_pixels;

/* Values of string attributes, in the order in which the shaders number them. */
/* clang-format off */
#define INTEGER_REDUCTIONS(X, OR) \
    X(REDUCE_SUM, "sum") OR X(REDUCE_MEAN, "mean") OR X(REDUCE_MAX, "max") OR \
    X(REDUCE_MIN, "min") OR X(REDUCE_PROD, "prod")
#define REDUCTIONS(X, OR) INTEGER_REDUCTIONS(X, OR) OR X(REDUCE_L2, "l2")
#define GRID_PADDINGS(X, OR) X(, "zeros") OR X(, "border") OR X(, "reflection")
#define PIXEL_FORMATS(X, OR) \
    X(, "rgba8") OR X(, "bgra8") OR X(, "rgba16") OR \
    X(, "rgb10a2") OR X(, "rgba16f") OR X(, "r32f")
#define CELLS(X, OR) X(CELL_LSTM, "lstm") OR X(CELL_GRU, "gru") OR X(CELL_RNN, "rnn")
#define ACTIVATIONS(X, OR) \
    X(, "sigmoid") OR X(, "tanh") OR X(, "relu") OR X(, "softplus") OR X(, "hard_sigmoid") OR \
    X(, "leaky_relu") OR X(, "elu") OR X(, "softsign") OR X(, "affine") OR \
    X(, "thresholded_relu") OR X(, "scaled_tanh")
#define COMBINATIONS(X, OR) \
    X(SCATTER_REPLACE, "none") OR X(SCATTER_ADD, "add") OR X(SCATTER_MUL, "mul") OR \
    X(SCATTER_MIN, "min") OR X(SCATTER_MAX, "max")

#define OP_FLOATS (GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16))
#define OP_BYTES (GRAFT_BIT(GRAFT_U8) | GRAFT_BIT(GRAFT_I8))
#define OP_NUMBERS (OP_FLOATS | OP_BYTES | GRAFT_BIT(GRAFT_I32) | GRAFT_BIT(GRAFT_I64))
#define OP_ANY (OP_NUMBERS | GRAFT_BIT(GRAFT_BOOL))
#define OP_LAYOUTS GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST)

#define VULKAN_OP_ROWS(ROW) \
    ROW(vulkan_prepare_elementwise, "unary", OP_ANY, 0, OP_LAYOUTS, \
        "alpha beta function=" CHOICE_TERM(UNARY_FUNCTIONS)) \
    ROW(vulkan_prepare_elementwise, "binary", OP_ANY, 0, OP_LAYOUTS, \
        "function=" CHOICE_TERM(BINARY_FUNCTIONS)) \
    ROW(vulkan_prepare_elementwise, "batch_norm", OP_FLOATS, 0, OP_LAYOUTS, "epsilon") \
    ROW(vulkan_prepare_where, "where", OP_ANY, 0, OP_LAYOUTS, NULL) \
    ROW(vulkan_prepare_cast, "cast", OP_ANY, 0, OP_LAYOUTS, NULL) \
    ROW(vulkan_prepare_quantization, "quantize", OP_FLOATS | OP_BYTES, 0, OP_LAYOUTS, "axis block") \
    ROW(vulkan_prepare_quantization, "dequantize", OP_FLOATS | OP_BYTES | GRAFT_BIT(GRAFT_I32), 0, \
        OP_LAYOUTS, "axis block") \
    ROW(vulkan_prepare_convert, "convert", OP_ANY, 0, OP_LAYOUTS, NULL) \
    ROW(vulkan_prepare_transpose, "transpose", OP_ANY, 0, OP_LAYOUTS, "perm") \
    ROW(vulkan_prepare_depth_to_space, "depth_to_space", OP_ANY, 0, OP_LAYOUTS, \
        "block order=dcr|crd") \
    ROW(vulkan_prepare_space_to_depth, "space_to_depth", OP_ANY, 0, OP_LAYOUTS, \
        "block order=dcr|crd") \
    ROW(vulkan_prepare_expand, "expand", OP_ANY, 0, OP_LAYOUTS, NULL) \
    ROW(vulkan_prepare_slice, "slice", OP_ANY, 0, OP_LAYOUTS, "starts steps") \
    ROW(vulkan_prepare_tile, "tile", OP_ANY, 0, OP_LAYOUTS, "repeats") \
    ROW(vulkan_prepare_pad, "pad", OP_ANY, 0, OP_LAYOUTS, \
        "padding value mode=" CHOICE_TERM(BOX_BORDERS)) \
    ROW(vulkan_prepare_concat, "concat", OP_ANY, 0, OP_LAYOUTS, "axis empty") \
    ROW(vulkan_prepare_gather, "gather", OP_ANY, 0, 0, "axis") \
    ROW(vulkan_prepare_gather_elements, "gather_elements", OP_ANY, 0, 0, "axis") \
    ROW(vulkan_prepare_scatter, "scatter", OP_ANY, 0, 0, \
        "axis slices reduction=" CHOICE_TERM(COMBINATIONS)) \
    ROW(vulkan_prepare_reduce, "reduce", OP_FLOATS, 0, OP_LAYOUTS, \
        "axes keep_dims function=" CHOICE_TERM(REDUCTIONS)) \
    ROW(vulkan_prepare_reduce, "reduce", OP_ANY & ~OP_FLOATS, 0, 0, \
        "axes keep_dims function=" CHOICE_TERM(INTEGER_REDUCTIONS)) \
    ROW(vulkan_prepare_argmax, "argmax", OP_NUMBERS, 0, OP_LAYOUTS, \
        "axis keep_dims select_last largest") \
    ROW(vulkan_prepare_softmax, "softmax", OP_FLOATS, 0, OP_LAYOUTS, "axis log") \
    ROW(vulkan_prepare_layer_norm, "layer_norm", OP_FLOATS, 0, OP_LAYOUTS, "axis epsilon") \
    ROW(vulkan_prepare_group_norm, "group_norm", OP_FLOATS, 0, OP_LAYOUTS, "groups epsilon") \
    ROW(vulkan_prepare_pool, "pool", OP_FLOATS, 0, OP_LAYOUTS, \
        "function=max|average kernel stride dilation padding ceil_mode count_include_pad") \
    ROW(vulkan_prepare_resize, "resize", OP_FLOATS, 0, OP_LAYOUTS, \
        "cubic_a exclude_outside antialias extrapolation scales roi mode=" \
        CHOICE_TERM(RESIZE_FILTERS) " coordinates=" CHOICE_TERM(RESIZE_COORDINATES) \
        " rounding=" CHOICE_TERM(RESIZE_ROUNDINGS)) \
    ROW(vulkan_prepare_grid_sample, "grid_sample", OP_FLOATS, 0, OP_LAYOUTS, \
        "align_corners mode=" CHOICE_TERM(RESIZE_FILTERS) \
        " padding_mode=" CHOICE_TERM(GRID_PADDINGS)) \
    ROW(vulkan_prepare_roi_align, "roi_align", OP_FLOATS, 0, OP_LAYOUTS, \
        "mode=average|max coordinates=half_pixel|output_half_pixel output_height output_width " \
        "sampling_ratio spatial_scale") \
    ROW(vulkan_prepare_recurrent, "recurrent", OP_FLOATS, 0, 0, \
        "alpha beta clip linear_before_reset input_forget direction=forward|reverse|bidirectional" \
        " cell=" CHOICE_TERM(CELLS) " gate_activation=" CHOICE_TERM(ACTIVATIONS) \
        " cell_activation=" CHOICE_TERM(ACTIVATIONS) \
        " output_activation=" CHOICE_TERM(ACTIVATIONS)) \
    ROW(vulkan_prepare_cumsum, "cumsum", OP_NUMBERS, 0, 0, "axis exclusive reverse") \
    ROW(vulkan_prepare_top_k, "top_k", OP_NUMBERS, 0, 0, "k axis largest") \
    ROW(vulkan_prepare_dft, "dft", OP_FLOATS, 0, 0, "length axis inverse onesided") \
    ROW(vulkan_prepare_random, "random", OP_FLOATS, 0, 0, \
        "distribution=uniform|normal stream low high mean scale") \
    ROW(vulkan_prepare_pixels, "pixels", OP_FLOATS | GRAFT_BIT(GRAFT_U8), 0, OP_LAYOUTS, \
        "to_frame channel_axis black white mean deviation linear format=" CHOICE_TERM(PIXEL_FORMATS))
/* clang-format on */

#endif
