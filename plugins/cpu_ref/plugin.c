/* cpu_ref: the reference backend. It takes every valid node of every built-in op. */
#include "../common/resize.h"
#include "products.h"

enum {
    FLOATS = GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16),
    PIXELS = FLOATS | GRAFT_BIT(GRAFT_U8),
    QUANTIZED = PIXELS | GRAFT_BIT(GRAFT_I8),
    NUMBERS = QUANTIZED | GRAFT_BIT(GRAFT_I32) | GRAFT_BIT(GRAFT_I64),
    ANY = NUMBERS | GRAFT_BIT(GRAFT_BOOL)
};

/* The op, its types, its layouts besides the plain one, its attributes and its workspace. */
/* clang-format off */
#define OPS(X) \
    X(conv, FLOATS, 0, "transposed groups stride dilation padding output_padding ", \
      ref_factors_workspace) \
    X(matmul, NUMBERS, 0, "transpose_a transpose_b ", ref_factors_workspace) \
    X(unary, ANY, 0, "function=" CHOICE_TERM(UNARY_FUNCTIONS) " alpha beta ", NULL) \
    X(binary, ANY, 0, "function=" CHOICE_TERM(BINARY_FUNCTIONS) " ", NULL) \
    X(where, ANY, 0, "", NULL) \
    X(cast, ANY, 0, "", NULL) \
    X(pool, PIXELS, 0, "function=" CHOICE_TERM(POOL_FUNCTIONS) \
      " kernel stride dilation padding ceil_mode count_include_pad ", NULL) \
    X(reduce, ANY, 0, "function=" CHOICE_TERM(REDUCTIONS) " axes keep_dims ", NULL) \
    X(argmax, NUMBERS, 0, "axis keep_dims select_last largest ", NULL) \
    X(softmax, FLOATS, 0, "axis log ", NULL) \
    X(batch_norm, FLOATS, 0, "epsilon ", NULL) \
    X(group_norm, FLOATS, 0, "groups epsilon ", graft_ref_group_workspace) \
    X(layer_norm, FLOATS, 0, "axis epsilon ", NULL) \
    X(resize, PIXELS, 0, \
      "mode=" CHOICE_TERM(RESIZE_FILTERS) " coordinates=" CHOICE_TERM(RESIZE_COORDINATES) \
      " rounding=" CHOICE_TERM(RESIZE_ROUNDINGS) \
      " cubic_a exclude_outside antialias extrapolation scales roi ", \
      graft_ref_resize_workspace) \
    X(pad, ANY, 0, "mode=" CHOICE_TERM(BORDERS) " padding value value_remainder ", \
      graft_ref_map_workspace) \
    X(depth_to_space, ANY, 0, "block order=" CHOICE_TERM(BLOCK_ORDERS) " ", NULL) \
    X(space_to_depth, ANY, 0, "block order=" CHOICE_TERM(BLOCK_ORDERS) " ", NULL) \
    X(transpose, ANY, 0, "perm ", NULL) \
    X(concat, ANY, 0, "axis ", NULL) \
    X(slice, ANY, 0, "starts steps ", NULL) \
    X(gather, ANY, 0, "axis ", NULL) \
    X(tile, ANY, 0, "repeats ", graft_ref_map_workspace) \
    X(expand, ANY, 0, "", NULL) \
    X(range, NUMBERS, 0, "", NULL) \
    X(recurrent, FLOATS, 0, "cell=" CHOICE_TERM(CELLS) " direction=" CHOICE_TERM(DIRECTIONS) \
      " gate_activation=" CHOICE_TERM(ACTIVATIONS) " cell_activation=" CHOICE_TERM(ACTIVATIONS) \
      " output_activation=" CHOICE_TERM(ACTIVATIONS) \
      " alpha beta clip linear_before_reset input_forget ", graft_ref_recurrent_workspace) \
    X(dft, FLOATS, 0, "length axis inverse onesided ", graft_ref_dft_workspace) \
    X(quantize, QUANTIZED, 0, "axis block ", NULL) \
    X(dequantize, QUANTIZED | GRAFT_BIT(GRAFT_I32), 0, "axis block ", NULL) \
    X(random, FLOATS, 0, "distribution=uniform|normal stream low high mean scale ", NULL) \
    X(top_k, NUMBERS, 0, "k axis largest ", graft_ref_top_k_workspace) \
    X(cumsum, NUMBERS, 0, "axis exclusive reverse ", NULL) \
    X(grid_sample, FLOATS, 0, "mode=" CHOICE_TERM(GRID_MODES) \
      " padding_mode=" CHOICE_TERM(GRID_PADDINGS) " align_corners ", NULL) \
    X(roi_align, FLOATS, 0, "mode=" CHOICE_TERM(POOL_FUNCTIONS) \
      " coordinates=" CHOICE_TERM(ROI_COORDINATES) \
      " output_height output_width sampling_ratio spatial_scale ", NULL) \
    X(nonzero, ANY, 0, "", NULL) \
    X(non_max_suppression, FLOATS, 0, \
      "max_per_class iou_threshold score_threshold center_point_box ", \
      graft_ref_suppression_workspace) \
    X(gather_elements, ANY, 0, "axis ", NULL) \
    X(scatter, ANY, 0, "axis slices reduction=" CHOICE_TERM(COMBINATIONS) " ", NULL) \
    X(convert, ANY, GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST), "", NULL)
/* clang-format on */

typedef struct ref_kernel {
    ref_run_fn *run;
    ref_workspace_fn *workspace;
} ref_kernel;

#define AS_ROW(op, types, layouts, terms, workspace)                                               \
    GRAFT_ROW(#op, types, 0, layouts, terms "empty"),
#define AS_KERNEL(op, types, layouts, terms, workspace) {graft_ref_##op, workspace},

static const graft_row rows[] = {OPS(AS_ROW)};
static const ref_kernel kernels[] = {OPS(AS_KERNEL)};
enum { ROW_COUNT = sizeof rows / sizeof *rows };

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)state;
    const graft_node *node = step->nodes[0];
    size_t row = 0;
    while (row < ROW_COUNT && strcmp(rows[row].op, node->op) != 0)
        row++;
    if (row == ROW_COUNT)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "%s is not a built-in op", node->op);
    double bytes = kernels[row].workspace ? kernels[row].workspace(node) : 0;
    if (bytes >= (double)PTRDIFF_MAX)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "it needs %g bytes of workspace",
                          bytes);
    step->workspace_bytes = (size_t)bytes;
    step->kernel = (void *)&kernels[row];
    step->part_count = graft_ref_part_count(node);
    return GRAFT_OK;
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    uint32_t parts = graft_ref_part_count(call->nodes[0]);
    graft_call scaled = {0};
    memcpy(&scaled, call, call->size < sizeof scaled ? call->size : sizeof scaled);
    scaled.first_part = (uint32_t)(call->first_part * (uint64_t)REF_WHOLE / parts);
    scaled.end_part = (uint32_t)(call->end_part * (uint64_t)REF_WHOLE / parts);
    return ((const ref_kernel *)kernel)->run(call->nodes[0], &scaled, reason);
}

const graft_plugin *graft_plugin_entry(uint32_t abi_version) {
    (void)abi_version;
    static const graft_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = GRAFT_ABI_VERSION,
                                        .name = "cpu_ref",
                                        .version = PACKAGE_VERSION,
                                        .flags = GRAFT_PLUGIN_REFERENCE,
                                        .rows = rows,
                                        .row_count = ROW_COUNT,
                                        .prepare = prepare,
                                        .run = run};
    return &plugin;
}
