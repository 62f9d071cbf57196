#include "descriptors.h"

enum { MAX_OPERATIONS = 4 };

/* Sums and the values between fused operations are f32, whatever the tensors' type. */
static const cudnnDataType_t compute_type = CUDNN_DATA_FLOAT;

static void note(dnn_group *group, cudnnStatus_t result, const char *what) {
    group->status = dnn_check(group->library, result, what, &group->reason);
}

dnn_descriptor dnn_create(dnn_group *group, cudnnBackendDescriptorType_t type) {
    dnn_descriptor made = NULL;
    if (group->status == GRAFT_OK && group->count == DNN_MAX_DESCRIPTORS)
        group->status =
            graft_fail(&group->reason, GRAFT_UNSUPPORTED, NULL, "too many cuDNN descriptors");
    if (group->status == GRAFT_OK)
        note(group, group->library->cudnnBackendCreateDescriptor(type, &made),
             "creating a descriptor");
    if (group->status == GRAFT_OK)
        group->all[group->count++] = made;
    return made;
}

dnn_descriptor dnn_make(dnn_group *group, cudnnBackendDescriptorType_t type, const char *what,
                        const dnn_setting *settings, size_t count) {
    dnn_descriptor made = dnn_create(group, type);
    for (const dnn_setting *at = settings; group->status == GRAFT_OK && at < settings + count; at++)
        if (at->count)
            note(group,
                 group->library->cudnnBackendSetAttribute(made, at->name, at->type, at->count,
                                                          at->values),
                 what);
    if (group->status == GRAFT_OK)
        note(group, group->library->cudnnBackendFinalize(made), what);
    return made;
}

int64_t dnn_get(dnn_group *group, dnn_descriptor from, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type, int64_t room, void *values) {
    int64_t count = 0;
    if (group->status == GRAFT_OK)
        note(group,
             group->library->cudnnBackendGetAttribute(from, name, type, room, &count, values),
             "reading a descriptor");
    return group->status != GRAFT_OK ? 0 : count < room ? count : room;
}

void dnn_group_trim(dnn_group *group, size_t keep) {
    while (group->count > keep)
        (void)group->library->cudnnBackendDestroyDescriptor(group->all[--group->count]);
    group->status = GRAFT_OK;
}

static int64_t id_of(size_t role) {
    return (int64_t)role + 1;
}

/* With `inner` above 0, it is that value between two operations, and has no memory. */
static dnn_descriptor make_tensor(dnn_group *group, const dnn_problem *problem, dnn_role role,
                                  size_t inner) {
    graft_tensor tensor = dnn_tensor_of(problem, role);
    bool is_virtual = inner > 0;
    cudnnDataType_t type = is_virtual || tensor.dtype == GRAFT_F32 ? compute_type : CUDNN_DATA_HALF;
    int64_t id = id_of(is_virtual ? DNN_ROLES + inner : role);
    int64_t alignment = is_virtual ? DNN_ALIGNMENT : problem->alignment[role];
    const dnn_setting settings[] = {DNN_SET(TENSOR_DATA_TYPE, DATA_TYPE, 1, &type),
                                    DNN_SET(TENSOR_DIMENSIONS, INT64, tensor.rank, tensor.shape),
                                    DNN_SET(TENSOR_STRIDES, INT64, tensor.rank, tensor.strides),
                                    DNN_SET(TENSOR_UNIQUE_ID, INT64, 1, &id),
                                    DNN_SET(TENSOR_BYTE_ALIGNMENT, INT64, 1, &alignment),
                                    DNN_SET(TENSOR_IS_VIRTUAL, BOOLEAN, is_virtual, &is_virtual)};
    return DNN_MAKE(group, TENSOR, "describing a tensor", settings);
}

static dnn_descriptor make_window(dnn_group *group, const dnn_problem *problem) {
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    int64_t count = problem->axis_count;
    int64_t strides[DNN_MAX_AXES], dilations[DNN_MAX_AXES];
    int64_t before[DNN_MAX_AXES], after[DNN_MAX_AXES];
    for (int i = 0; i < DNN_MAX_AXES; i++) {
        strides[i] = problem->axes[i].stride;
        dilations[i] = problem->axes[i].dilation;
        before[i] = problem->axes[i].pad_before;
        after[i] = problem->axes[i].pad_after;
    }
    const dnn_setting settings[] = {DNN_SET(CONVOLUTION_COMP_TYPE, DATA_TYPE, 1, &compute_type),
                                    DNN_SET(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1, &mode),
                                    DNN_SET(CONVOLUTION_SPATIAL_DIMS, INT64, 1, &count),
                                    DNN_SET(CONVOLUTION_FILTER_STRIDES, INT64, count, strides),
                                    DNN_SET(CONVOLUTION_DILATIONS, INT64, count, dilations),
                                    DNN_SET(CONVOLUTION_PRE_PADDINGS, INT64, count, before),
                                    DNN_SET(CONVOLUTION_POST_PADDINGS, INT64, count, after)};
    return DNN_MAKE(group, CONVOLUTION, "describing stride, dilation and padding", settings);
}

static dnn_descriptor make_convolution(dnn_group *group, const dnn_problem *problem,
                                       dnn_descriptor y) {
    const float one = 1, zero = 0;
    dnn_descriptor x = make_tensor(group, problem, DNN_X, 0);
    dnn_descriptor weights = make_tensor(group, problem, DNN_WEIGHTS, 0);
    dnn_descriptor window = make_window(group, problem);
    const dnn_setting forward[] = {
        DNN_SET(OPERATION_CONVOLUTION_FORWARD_X, BACKEND_DESCRIPTOR, 1, &x),
        DNN_SET(OPERATION_CONVOLUTION_FORWARD_W, BACKEND_DESCRIPTOR, 1, &weights),
        DNN_SET(OPERATION_CONVOLUTION_FORWARD_Y, BACKEND_DESCRIPTOR, 1, &y),
        DNN_SET(OPERATION_CONVOLUTION_FORWARD_CONV_DESC, BACKEND_DESCRIPTOR, 1, &window),
        DNN_SET(OPERATION_CONVOLUTION_FORWARD_ALPHA, FLOAT, 1, &one),
        DNN_SET(OPERATION_CONVOLUTION_FORWARD_BETA, FLOAT, 1, &zero)};
    const dnn_setting backward[] = {
        DNN_SET(OPERATION_CONVOLUTION_BWD_DATA_DY, BACKEND_DESCRIPTOR, 1, &x),
        DNN_SET(OPERATION_CONVOLUTION_BWD_DATA_W, BACKEND_DESCRIPTOR, 1, &weights),
        DNN_SET(OPERATION_CONVOLUTION_BWD_DATA_DX, BACKEND_DESCRIPTOR, 1, &y),
        DNN_SET(OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, BACKEND_DESCRIPTOR, 1, &window),
        DNN_SET(OPERATION_CONVOLUTION_BWD_DATA_ALPHA, FLOAT, 1, &one),
        DNN_SET(OPERATION_CONVOLUTION_BWD_DATA_BETA, FLOAT, 1, &zero)};
    const char *what = "describing the convolution";
    return problem->transposed
               ? DNN_MAKE(group, OPERATION_CONVOLUTION_BACKWARD_DATA, what, backward)
               : DNN_MAKE(group, OPERATION_CONVOLUTION_FORWARD, what, forward);
}

/* y = x + addend, or without an addend y = relu(x). */
static dnn_descriptor make_pointwise(dnn_group *group, dnn_descriptor x, dnn_descriptor addend,
                                     dnn_descriptor y) {
    const cudnnPointwiseMode_t mode = addend ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD;
    const cudnnNanPropagation_t keep_nan = CUDNN_PROPAGATE_NAN;
    const dnn_setting function_settings[] = {
        DNN_SET(POINTWISE_MODE, POINTWISE_MODE, 1, &mode),
        DNN_SET(POINTWISE_MATH_PREC, DATA_TYPE, 1, &compute_type),
        DNN_SET(POINTWISE_NAN_PROPAGATION, NAN_PROPOGATION, !addend, &keep_nan)};
    const char *what = "describing a fused operation";
    dnn_descriptor function = DNN_MAKE(group, POINTWISE, what, function_settings);
    const dnn_setting settings[] = {
        DNN_SET(OPERATION_POINTWISE_PW_DESCRIPTOR, BACKEND_DESCRIPTOR, 1, &function),
        DNN_SET(OPERATION_POINTWISE_XDESC, BACKEND_DESCRIPTOR, 1, &x),
        DNN_SET(OPERATION_POINTWISE_BDESC, BACKEND_DESCRIPTOR, addend != NULL, &addend),
        DNN_SET(OPERATION_POINTWISE_YDESC, BACKEND_DESCRIPTOR, 1, &y)};
    return DNN_MAKE(group, OPERATION_POINTWISE, what, settings);
}

dnn_descriptor dnn_make_graph(dnn_group *group, cudnnHandle_t handle, const dnn_problem *problem) {
    dnn_descriptor addends[MAX_OPERATIONS] = {0}, operations[MAX_OPERATIONS];
    size_t count = 1;
    if (problem->alignment[DNN_RESIDUAL])
        addends[count++] = make_tensor(group, problem, DNN_RESIDUAL, 0);
    if (problem->alignment[DNN_BIAS])
        addends[count++] = make_tensor(group, problem, DNN_BIAS, 0);
    count += problem->relu != 0;
    dnn_descriptor input = NULL;
    for (size_t i = 0; i < count; i++) {
        dnn_descriptor output = make_tensor(group, problem, DNN_Y, count - 1 - i);
        operations[i] = i == 0 ? make_convolution(group, problem, output)
                               : make_pointwise(group, input, addends[i], output);
        input = output;
    }
    const dnn_setting settings[] = {
        DNN_SET(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, (int64_t)count, operations),
        DNN_SET(OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle)};
    return DNN_MAKE(group, OPERATIONGRAPH, "describing the operation graph", settings);
}

dnn_descriptor dnn_make_variant_pack(dnn_group *group, const dnn_problem *problem,
                                     const dnn_addresses *addresses) {
    int64_t ids[DNN_ROLES], count = 0;
    void *pointers[DNN_ROLES];
    for (size_t role = 0; role < DNN_ROLES; role++)
        if (problem->alignment[role]) {
            ids[count] = id_of(role);
            pointers[count++] = addresses->tensors[role];
        }
    const dnn_setting settings[] = {
        DNN_SET(VARIANT_PACK_UNIQUE_IDS, INT64, count, ids),
        DNN_SET(VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, pointers),
        DNN_SET(VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &addresses->workspace)};
    return DNN_MAKE(group, VARIANT_PACK, "describing the buffers", settings);
}
