/* Softmax and the norms. Short sets that lie together take one dispatch. Others take a reduction
 * into planes, and then a chain that reads those. */
#include "chain.h"
#include "reduce.h"
#include "rows.h"

extern const vulkan_shader vulkan_normalize_shader;

enum { LONGEST_ROW = 8192 };

static void add_affine(const graft_node *node, chain_links *links) {
    static const uint32_t functions[] = {LINK_mul, LINK_add};
    for (size_t i = 0; i < 2; i++) {
        graft_tensor *operand = graft_node_input(node, 1 + i);
        if (operand && node_is(node, "group_norm"))
            links_add_per_channel(links, functions[i], operand, node->outputs[0]);
        else if (operand)
            links_add(links, functions[i], operand);
    }
}

/* Whether each set is a row of a dense matrix, with both counted in the plain order. */
static bool has_short_rows(const graft_tensor *x, uint32_t axes) {
    joined_axes columns = join_axes(x, axes, false, &x, 1),
                rows = join_axes(x, ~axes, false, &x, 1);
    return columns.count == 1 && columns.strides[0][0] == 1 && rows.count <= 1 &&
           columns.sizes[0] <= LONGEST_ROW;
}

static graft_status plan_rows(vulkan_kernel *kernel, const reduction *r,
                              const vulkan_chain *chain) {
    const graft_tensor *x = first_node(kernel)->inputs[0];
    struct {
        uint32_t chain[CHAIN_CONSTANTS], function, x_form, team;
    } constants = {.function = r->function,
                   .x_form = form_of(x->dtype, 1, &chain->columns, 1),
                   .team = team_for(kernel, chain->columns, GROUP_SIZE)};
    struct {
        chain_args chain;
        uint32_t rows;
        float epsilon;
    } push = {chain->args, (uint32_t)chain->rows, (float)r->epsilon};
    vulkan_dispatch dispatch = {.shader = &vulkan_normalize_shader,
                                CONSTANTS(constants),
                                PUSH(push),
                                .bindings[CHAIN_BINDINGS] = vulkan_read(x),
                                .work = 3 * (uint64_t)chain->columns / constants.team};
    chain_attach(chain, &dispatch, constants.chain);
    return launch(kernel, &dispatch, chain->rows * constants.team);
}

/* `axes` are those of the input along which a plane has one value. */
static graft_status plan_planes(vulkan_kernel *kernel, reduction r, uint32_t axes) {
    graft_tensor *x = first_node(kernel)->inputs[0], plane = reduced_shape(x, axes, GRAFT_F32);
    r.plane_stride = plane_stride(&plane);
    r.target = vulkan_workspace(kernel, PLANES * (size_t)r.plane_stride * sizeof(float));
    r.y = reduced_shape(&r.x, r.axes, GRAFT_F32);
    for (int axis = 0; axis < r.y.rank; axis++)
        r.y.strides[axis] *= r.copies;
    chain_links links = {0};
    links_add_plane(&links, LINK_sub, &plane, r.target, PLANE_SHIFT);
    if (r.function == REDUCE_SOFTMAX)
        links_add(&links, LINK_exp, NULL);
    else
        links_add_plane(&links, LINK_sub, &plane, r.target, PLANE_SECOND_SHIFT);
    if (r.function != REDUCE_LOG_SOFTMAX)
        links_add_plane(&links, LINK_mul, &plane, r.target, PLANE_FACTOR);
    add_affine(first_node(kernel), &links);
    graft_status status = plan_reduction(kernel, &r);
    return status == GRAFT_OK ? plan_links(kernel, x, &links) : status;
}

static graft_status plan_along(vulkan_kernel *kernel, uint32_t function, uint32_t axes,
                               double epsilon) {
    graft_tensor *x = first_node(kernel)->inputs[0];
    spare_conversion(x);
    reduction r = {.function = function, .axes = axes, .x = *x, .copies = 1, .epsilon = epsilon};
    chain_links affine = {0};
    vulkan_chain chain;
    add_affine(first_node(kernel), &affine);
    if (has_short_rows(x, axes) &&
        plan_chain(kernel, &affine, axes, is_channels_last(x), &chain) == GRAFT_OK)
        return plan_rows(kernel, &r, &chain);
    return plan_planes(kernel, r, axes);
}

graft_status vulkan_prepare_softmax(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    return plan_along(kernel, graft_attr_int(node, "log") ? REDUCE_LOG_SOFTMAX : REDUCE_SOFTMAX,
                      GRAFT_BIT(graft_attr_int(node, "axis")), 0);
}

graft_status vulkan_prepare_layer_norm(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    return plan_along(kernel, REDUCE_MOMENTS,
                      axes_between((int)graft_attr_int(node, "axis"), node->inputs[0]->rank),
                      graft_attr_float(node, "epsilon"));
}

graft_status vulkan_prepare_group_norm(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    graft_tensor *x = node->inputs[0];
    int64_t groups = graft_attr_int(node, "groups"), channels = x->shape[1] / groups;
    double epsilon = graft_attr_float(node, "epsilon");
    if (channels == 1)
        return plan_along(kernel, REDUCE_MOMENTS, axes_between(2, x->rank), epsilon);
    if (channels > MAX_ROUNDS)
        return REFUSE(kernel, "groups", "a group has %lld channels, and the kernel takes %d",
                      (long long)channels, MAX_ROUNDS);
    spare_conversion(x);
    reduction r = {.function = REDUCE_MOMENTS,
                   .axes = axes_between(2, 4),
                   .x = in_groups(x, groups),
                   .copies = channels,
                   .epsilon = epsilon};
    return plan_planes(kernel, r, axes_between(2, x->rank));
}
