/* What the plugin keeps for a step. */
#ifndef DNN_KERNEL_H
#define DNN_KERNEL_H

#include "cuda_common/convert.h"
#include "epilogue.h"
#include "plan.h"

/* A step is a conversion, or else a plan, an epilogue or both. One that it lacks is left zeroed. */
typedef struct dnn_kernel {
    dnn_lane *lane;
    cuda_convert convert;
    dnn_chain chain;
    dnn_plan *plan;
    dnn_binding binding;
    dnn_epilogue epilogue;
    char name[64];
} dnn_kernel;

/* For an offer that begins with a `conv`. The GPU's context must be current. */
graft_status dnn_conv_prepare(dnn_kernel *kernel, graft_step *step, graft_reason *reason);
graft_status dnn_conv_run(dnn_kernel *kernel, const graft_call *call, graft_reason *reason);

#endif
