/* Turns a product and its tiling into dispatches. */
#include "product.h"

#include "common/divisor.h"
#include "phases.h"
#include "tiling.h"
#include "weights.h"

extern const vulkan_shader vulkan_direct_shader, vulkan_tiled_shader, vulkan_cooperative_shader,
    vulkan_depthwise_shader, vulkan_direct_shuffle_shader;

enum { BINDING_X = CHAIN_BINDINGS, BINDING_W, BINDING_ARGS };
enum { MOST_SPLIT_BYTES = 64 << 20, LONGEST_RUN = 7, SPLIT_ALIGNMENT = 32 };

/* The constants, the push constants and the arguments of product.glsl. */
typedef struct product_constants {
    uint32_t chain[CHAIN_CONSTANTS];
    uint32_t x_form, w_form, axes, transposed, raw_sums, rows_inner;
    uint32_t row_lanes, column_lanes, rows, quads, panel;
    uint32_t kernel[8];
} product_constants;

typedef struct product_push {
    chain_args chain;
    uint32_t first_panel;
} product_push;

typedef struct product_args {
    uint32_t in_size[4], in_step[4], out_size[4], out_step[4], x_strides[4];
    fast_divisor positions[WINDOW_AXES], terms_of_tap, splits, phases;
    uint32_t rows, columns, inputs, split_terms;
    uint32_t x_channel, x_group;
    uint32_t w_column, w_input, w_tap, w_group, w_tile;
    uint32_t sums_row, sums_column, sums_split;
} product_args;
_Static_assert(sizeof(product_args) % sizeof(tap_entry) == 0, "the table follows at once");

typedef struct product_launch {
    product p;
    tiling tiling;
    placed_weights w;
    product_constants constants;
    product_push push;
    product_args args;
    vulkan_dispatch dispatch;
} product_launch;

/* ---- Operands ---- */

static uint32_t x_form(const product *p, int64_t channels) {
    int64_t counts = channels | p->x_group | (p->images > 1 ? p->x_image : 0);
    for (int axis = 0; axis < p->axis_count; axis++)
        counts |= p->axes[axis].x_stride;
    return matrices_form(p->x_dtype, p->x_channel, counts, &p->x_matrices);
}

static uint32_t w_form(const product *p, const placed_weights *w) {
    const int64_t counts = p->columns | w->strides.group | w->strides.input | w->strides.tap;
    return w->panel ? w->dtype | ACCESS_VECTOR
                    : matrices_form(w->dtype, w->strides.column, counts, &p->w_matrices);
}

static graft_status place_weights(vulkan_kernel *kernel, product_launch *l) {
    product *p = &l->p;
    const product_method method = l->tiling.method;
    l->w = (placed_weights){vulkan_read(p->w), p->w ? p->w->dtype : GRAFT_F32,
                            .strides = p->w_strides};
    if (p->w && has_constant_weights(p)) {
        graft_status status = pack_weights(kernel, p, tile_columns(&l->tiling), &l->w);
        for (int i = 0; i < p->w_matrices.count; i++)
            p->w_matrices.stride[i] = p->w_matrices.stride[i] / p->w_strides.group * l->w.matrix;
        return status;
    }
    /* A tile would otherwise use one element of each cache line that it reads. */
    const bool scattered = p->w_strides.column != 1 && p->w_strides.input != 1;
    if (scattered && (method == METHOD_TILED || method == METHOD_COOPERATIVE))
        return reorder_weights(kernel, p, &l->w);
    return GRAFT_OK;
}

/* ---- Arguments ---- */

static void describe_window(product_launch *l) {
    const product *p = &l->p;
    product_args *args = &l->args;
    int64_t rows = p->images;
    for (int axis = 0, slot = WINDOW_AXES - p->axis_count; axis < p->axis_count; axis++, slot++) {
        const window_axis *a = &p->axes[axis];
        int64_t positions = axis_positions(p, axis);
        if (l->tiling.method == METHOD_DEPTHWISE && slot == WINDOW_AXES - 1)
            positions = vulkan_ceil_div(positions, l->tiling.rows);
        rows *= positions;
        args->positions[slot] = fast_divisor_of(positions);
        args->in_size[slot] = (uint32_t)a->in;
        args->out_size[slot] = (uint32_t)a->out;
        args->in_step[slot] = p->transposed ? 1 : (uint32_t)a->stride;
        args->out_step[slot] = (uint32_t)axis_phases(p, axis);
        args->x_strides[slot] = (uint32_t)a->x_stride;
    }
    args->x_strides[WINDOW_AXES] = (uint32_t)p->x_image;
    args->rows = (uint32_t)rows;
}

static void describe_sums(product_launch *l) {
    const product *p = &l->p;
    const weight_strides *w = &l->w.strides;
    product_args *args = &l->args;
    const uint32_t share = vulkan_ceil_div(padded_terms(p), l->tiling.splits);
    args->terms_of_tap = fast_divisor_of((int64_t)vulkan_ceil_div(p->inputs, 4) * 4);
    args->splits = fast_divisor_of(l->tiling.splits);
    args->phases = fast_divisor_of(phase_count(p));
    args->columns = (uint32_t)p->columns;
    args->inputs = (uint32_t)p->inputs;
    args->split_terms = vulkan_ceil_div(share, SPLIT_ALIGNMENT) * SPLIT_ALIGNMENT;
    args->x_channel = (uint32_t)p->x_channel;
    args->x_group = (uint32_t)p->x_group;
    args->w_column = (uint32_t)w->column;
    args->w_input = (uint32_t)w->input;
    args->w_tap = (uint32_t)w->tap;
    args->w_group = (uint32_t)w->group;
    args->w_tile = (uint32_t)(l->w.panel ? l->w.panel : w->column * tile_columns(&l->tiling));
}

static graft_status upload_args(vulkan_kernel *kernel, product_launch *l) {
    const graft_host *host = kernel->step->host;
    const size_t bytes = sizeof l->args + phase_table_bytes(&l->p);
    product_args *args = host->allocate(host, bytes);
    if (!args)
        return graft_fail(kernel->reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for the taps");
    describe_window(l);
    describe_sums(l);
    *args = l->args;
    fill_phase_table(&l->p, args + 1);
    graft_status status = vulkan_table(kernel, args, bytes, &l->dispatch.bindings[BINDING_ARGS]);
    host->release(host, args);
    return status;
}

/* ---- Dispatching ---- */

static void end_in_chain(product_launch *l, vulkan_chain *chain) {
    if (l->p.groups > 1 && l->p.columns % 4)
        chain_forbid_vectors(chain);
    l->push.chain = chain->args;
    l->constants.rows_inner = chain->args.strides[0][0] != 1;
    chain_attach(chain, &l->dispatch, l->constants.chain);
}

static void end_in_sums(product_launch *l, raw_sums sums) {
    l->constants.raw_sums = true;
    l->constants.rows_inner = sums.column_stride != 1;
    l->args.sums_row = (uint32_t)sums.row_stride;
    l->args.sums_column = (uint32_t)sums.column_stride;
    l->dispatch.bindings[0] = vulkan_written(sums.binding);
}

/* One dispatch, or one for each range of panels that the device can bind. */
static graft_status add_dispatches(vulkan_kernel *kernel, product_launch *l) {
    const product *p = &l->p;
    const tiling *t = &l->tiling;
    vulkan_dispatch *dispatch = &l->dispatch;
    const uint32_t panels = vulkan_ceil_div(p->columns, tile_columns(t));
    const size_t panel_bytes = (size_t)l->w.panel * graft_dtype_size(l->w.dtype);
    const size_t each = panel_bytes ? kernel->features->max_range / panel_bytes : panels;
    dispatch->groups[1] =
        vulkan_ceil_div(l->args.rows, t->method == METHOD_DEPTHWISE ? t->row_lanes : tile_rows(t));
    dispatch->groups[2] = (uint32_t)(p->groups * phase_count(p) * t->splits);
    graft_status status = GRAFT_OK;
    for (size_t first = 0; first < panels && status == GRAFT_OK; first += each) {
        const size_t count = each < panels - first ? each : panels - first;
        l->push.first_panel = (uint32_t)first;
        dispatch->groups[0] = (uint32_t)count;
        dispatch->bindings[BINDING_W] = l->w.binding;
        if (panel_bytes) {
            dispatch->bindings[BINDING_W].offset = first * panel_bytes;
            dispatch->bindings[BINDING_W].bytes = count * panel_bytes;
        }
        dispatch->work = (uint64_t)count * tile_columns(t) * dispatch->groups[1] * tile_rows(t) *
                         (uint64_t)(p->groups * phase_count(p) * phase_taps(p) * p->inputs);
        status = vulkan_add(kernel, dispatch);
    }
    return status;
}

static void name_kernel(vulkan_kernel *kernel, const product_launch *l) {
    enum { LONGEST_NAME = 64 };
    const tiling *t = &l->tiling;
    char *name = kernel->step->allocate(kernel->step, LONGEST_NAME);
    if (!name)
        return;
    int length = snprintf(name, LONGEST_NAME, "%s %ux%u", l->dispatch.shader->name,
                          (unsigned)tile_rows(t), (unsigned)tile_columns(t));
    if (t->splits > 1)
        (void)snprintf(name + length, (size_t)(LONGEST_NAME - length), " split %u",
                       (unsigned)t->splits);
    kernel->step->kernel_name = name;
}

static graft_status add_launch(vulkan_kernel *kernel, product_launch *l) {
    static const vulkan_shader *const shaders[] = {[METHOD_DIRECT] = &vulkan_direct_shader,
                                                   [METHOD_SHUFFLE] = &vulkan_direct_shuffle_shader,
                                                   [METHOD_TILED] = &vulkan_tiled_shader,
                                                   [METHOD_COOPERATIVE] =
                                                       &vulkan_cooperative_shader,
                                                   [METHOD_DEPTHWISE] = &vulkan_depthwise_shader};
    const product *p = &l->p;
    const tiling *t = &l->tiling;
    product_constants *constants = &l->constants;
    graft_status status = place_weights(kernel, l);
    if (status == GRAFT_OK)
        status = upload_args(kernel, l);
    if (status != GRAFT_OK)
        return status;
    constants->x_form = x_form(p, t->method == METHOD_DEPTHWISE ? p->columns : p->inputs);
    constants->w_form = w_form(p, &l->w);
    constants->axes = (uint32_t)p->axis_count;
    constants->transposed = p->transposed;
    constants->row_lanes = t->row_lanes;
    constants->column_lanes = t->column_lanes;
    constants->rows = t->rows;
    constants->quads = t->quads;
    constants->panel = l->w.panel ? tile_columns(t) : 0;
    if (t->method == METHOD_TILED || t->method == METHOD_COOPERATIVE) {
        const bool terms_inner = l->w.strides.column != 1;
        const uint32_t own[] = {t->depth,          p->x_channel != 1,  terms_inner,
                                t->matrix.m,       t->matrix.n,        t->matrix.k,
                                t->subgroups_down, t->subgroups_across};
        memcpy(constants->kernel, own, sizeof own);
    }
    vulkan_dispatch *dispatch = &l->dispatch;
    dispatch->shader = shaders[t->method];
    dispatch->group_size[0] = t->row_lanes * t->column_lanes * t->slices;
    dispatch->subgroup_size = t->subgroup_size;
    dispatch->shared_bytes = tile_shared_bytes(t);
    dispatch->constants = (const uint32_t *)constants;
    dispatch->constant_count = sizeof *constants / sizeof(uint32_t);
    dispatch->push = &l->push;
    dispatch->push_bytes = sizeof l->push;
    dispatch->bindings[BINDING_X] = p->x;
    if (p->w)
        name_kernel(kernel, l);
    return add_dispatches(kernel, l);
}

static product_launch begin_launch(const vulkan_kernel *kernel, const product *p,
                                   int64_t most_splits) {
    /* Zero times such a weight is not zero, so the padding must be skipped, as only one kernel can.
     */
    const bool skip_padding = meets_padding(p) && has_nonfinite_weight(p);
    product_launch l = {*p,
                        .tiling = choose_tiling(kernel->features, p, skip_padding, most_splits)};
    l.constants.kernel[0] = p->inputs < 4 ? (uint32_t)p->inputs : p->inputs % 4 ? 1 : 4;
    l.constants.kernel[1] = l.tiling.slices;
    l.constants.kernel[2] = skip_padding;
    return l;
}

graft_status plan_raw_product(vulkan_kernel *kernel, const product *p, raw_sums sums) {
    product_launch l = begin_launch(kernel, p, 1);
    end_in_sums(&l, sums);
    return add_launch(kernel, &l);
}

graft_status plan_product(vulkan_kernel *kernel, const product *p, vulkan_chain *chain) {
    const int64_t outputs = chain->rows * chain->columns, bytes = outputs * (int64_t)sizeof(float);
    product_launch l = begin_launch(kernel, p, kernel->step->lean ? 1 : MOST_SPLIT_BYTES / bytes);
    const uint32_t splits = l.tiling.splits;
    if (splits == 1) {
        end_in_chain(&l, chain);
        return add_launch(kernel, &l);
    }
    /* Each split leaves its sums, and a second dispatch adds them in a fixed order. */
    if ((uint64_t)bytes * splits > kernel->features->max_range)
        return REFUSE(kernel, NULL, "%lld sums of %lld terms need more room than the device binds",
                      (long long)outputs, (long long)(phase_taps(p) * p->inputs));
    const raw_sums parts = {vulkan_workspace(kernel, (size_t)bytes * splits), chain->columns, 1};
    end_in_sums(&l, parts);
    l.args.sums_split = (uint32_t)outputs;
    graft_status status = add_launch(kernel, &l);
    return status == GRAFT_OK ? plan_chain_launch(kernel, chain, parts.binding, splits) : status;
}

graft_status plan_depthwise(vulkan_kernel *kernel, const product *p, vulkan_chain *chain) {
    product_launch l = {*p, .tiling = choose_depthwise_tiling(kernel->features, p)};
    const window_axis *width = &p->axes[p->axis_count - 1];
    const bool has_runs = p->w && !p->transposed && width->dilation == 1 && l.tiling.rows > 1 &&
                          width->stride < width->kernel && width->kernel <= LONGEST_RUN;
    l.constants.kernel[0] = has_runs ? (uint32_t)width->kernel : 1;
    l.constants.kernel[1] = has_runs ? (uint32_t)width->stride : 1;
    l.constants.kernel[2] = p->w ? 0 : p->columns < 4 ? (uint32_t)p->columns : 4;
    end_in_chain(&l, chain);
    l.constants.rows_inner = false;
    return add_launch(kernel, &l);
}
