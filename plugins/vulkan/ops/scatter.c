#include "launch.h"
#include "rows.h"

extern const vulkan_shader vulkan_scatter_shader;

enum { WINNERS = 3 };
enum { ALONG_LINES, CLEAR, COMPETE, WRITE };
enum { COMBINATIONS(CHOICE_CONSTANT, ) };
enum { SHORT_LINE = 16 };

/* The updates' shape, with the output's strides but for the axis. `axis` is changed to fit it. */
static graft_tensor spread_of(const graft_node *node, int *axis) {
    const graft_tensor *x = node->inputs[0], *indices = node->inputs[1];
    graft_tensor spread = *indices;
    memcpy(spread.strides, x->strides, sizeof spread.strides);
    if (graft_attr_int(node, "slices")) {
        spread = (graft_tensor){
            .rank = 3,
            .shape = {span_of(x, 0, *axis), graft_element_count(indices), x->strides[*axis]},
            .strides = {span_of(x, *axis, x->rank), 0, 1}};
        *axis = 1;
    }
    spread.strides[*axis] = 0;
    return spread;
}

graft_status vulkan_prepare_scatter(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    const graft_tensor *y = node->outputs[0];
    const int axis = (int)graft_attr_int(node, "axis");
    int along = axis;
    graft_tensor spread = spread_of(node, &along);
    int64_t length = spread.shape[along], count = graft_element_count(&spread);
    struct {
        uint32_t sizes[GRAFT_MAX_RANK], strides[GRAFT_MAX_RANK];
        uint32_t type, index_type, slices, reduction, phase;
    } constants = {.type = y->dtype,
                   .index_type = node->inputs[1]->dtype,
                   .slices = graft_attr_int(node, "slices") != 0,
                   .reduction = (uint32_t)CHOICE_OF(node, "reduction", COMBINATIONS)};
    joined_axes axes = join_axes(&spread, UINT32_MAX, false, (const graft_tensor *[]){&spread}, 1);
    put_sizes(constants.sizes, GRAFT_MAX_RANK, &axes);
    put_strides(constants.strides, GRAFT_MAX_RANK, &axes, 0);
    bool competes = constants.reduction == SCATTER_REPLACE && length > SHORT_LINE;
    if (!competes && length > MAX_ROUNDS)
        return REFUSE(kernel, "reduction", "%lld updates may meet, and the kernel combines %d",
                      (long long)length, MAX_ROUNDS);
    count /= competes ? 1 : length;
    uint32_t push[] = {(uint32_t)count, (uint32_t)y->shape[axis], (uint32_t)y->strides[axis],
                       (uint32_t)length, (uint32_t)span_of(&spread, along + 1, spread.rank)};
    vulkan_dispatch dispatch = {.shader = &vulkan_scatter_shader,
                                CONSTANTS(constants),
                                PUSH(push),
                                .bindings = {vulkan_read(node->inputs[1]),
                                             vulkan_read(node->inputs[2]), vulkan_write(y),
                                             vulkan_write(NULL), index_fault(kernel, axis)},
                                .work = competes ? 0 : QUAD * (uint64_t)length};
    if (competes)
        dispatch.bindings[WINNERS] = vulkan_written(
            vulkan_workspace(kernel, (size_t)graft_element_count(y) * sizeof(uint32_t)));
    graft_status status = vulkan_prepare_expand(kernel);
    uint32_t last = competes ? WRITE : ALONG_LINES;
    for (constants.phase = competes ? CLEAR : ALONG_LINES;
         constants.phase <= last && status == GRAFT_OK; constants.phase++)
        status = launch(kernel, &dispatch, count);
    return status;
}
