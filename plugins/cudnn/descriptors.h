/* Descriptors of cuDNN's backend API, and the operation graph of a problem. */
#ifndef DNN_DESCRIPTORS_H
#define DNN_DESCRIPTORS_H

#include "problem.h"

enum { DNN_MAX_DESCRIPTORS = 72 };

typedef cudnnBackendDescriptor_t dnn_descriptor;

/* Descriptors that live and die together, since the later ones refer to the earlier. After a
 * failure, every call does nothing and `status` keeps the first. */
typedef struct dnn_group {
    const dnn_library *library;
    graft_status status;
    graft_reason reason;
    size_t count;
    dnn_descriptor all[DNN_MAX_DESCRIPTORS];
} dnn_group;

typedef struct dnn_setting {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count; /* 0: leave it unset */
    const void *values;
} dnn_setting;

#define DNN_SET(name, type, count, values)                                                         \
    { CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values }

/* An empty descriptor, for cuDNN to fill. */
dnn_descriptor dnn_create(dnn_group *group, cudnnBackendDescriptorType_t type);

/* A finalised descriptor. `what` names it in a failure's reason. */
dnn_descriptor dnn_make(dnn_group *group, cudnnBackendDescriptorType_t type, const char *what,
                        const dnn_setting *settings, size_t count);

#define DNN_MAKE(group, type, what, settings)                                                      \
    dnn_make(group, CUDNN_BACKEND_##type##_DESCRIPTOR, what, settings, DNN_COUNT(settings))

/* Reads up to `room` values, and returns how many it read. */
int64_t dnn_get(dnn_group *group, dnn_descriptor from, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type, int64_t room, void *values);

#define DNN_GET(group, from, name, type, room, values)                                             \
    dnn_get(group, from, CUDNN_ATTR_##name, CUDNN_TYPE_##type, room, values)

/* Destroys all but the first `keep` descriptors, and forgets a failure. */
void dnn_group_trim(dnn_group *group, size_t keep);

/* The convolution, and then whichever of residual, bias and ReLU the problem has. That is the one
 * order for which cuDNN has compiled engines. */
dnn_descriptor dnn_make_graph(dnn_group *group, cudnnHandle_t handle, const dnn_problem *problem);

/* Where a run's tensors are. */
typedef struct dnn_addresses {
    void *tensors[DNN_ROLES];
    void *workspace;
} dnn_addresses;

dnn_descriptor dnn_make_variant_pack(dnn_group *group, const dnn_problem *problem,
                                     const dnn_addresses *addresses);

#endif
