/* Decides how a convolution and what follows it are shared between cuDNN and the epilogue. */
#include "engines.h"
#include "kernel.h"

#include <inttypes.h>

/* Tensor cores want the channels last. The other engines take either, so they need no conversion.
 */
static graft_layout choose_layout(const graft_tensor *x, graft_precision precision) {
    return x->dtype == GRAFT_F16 || precision == GRAFT_PRECISION_TF32 ? GRAFT_LAYOUT_CHANNELS_LAST
                                                                      : x->layout;
}

static graft_status defer_if_weak(const graft_node *node, graft_reason *reason) {
    int64_t groups = graft_attr_int(node, "groups");
    bool depthwise = groups == node->inputs[0]->shape[1];
    if (groups == 1 || !(depthwise || graft_attr_int(node, "transposed")))
        return GRAFT_OK;
    return graft_fail(reason, GRAFT_DEFERRED, "groups",
                      "groups=%" PRId64 ": cuDNN is weak at %s convolution, and prefers a later "
                      "backend",
                      groups, depthwise ? "depthwise" : "grouped transposed");
}

/* As "stride=2,2", for an attribute or for one of the properties that dnn_suspect names. */
static void append_term(char *text, size_t size, const graft_node *node, const char *name) {
    const graft_attr *attribute = graft_attr_find(node, name);
    const graft_tensor *weights = node->inputs[1];
    bool kernel = strcmp(name, "kernel") == 0;
    const int64_t *values = attribute ? attribute->ints
                            : kernel  ? weights->shape + 2
                                      : node->inputs[0]->shape;
    size_t count = attribute ? attribute->count : kernel ? (size_t)weights->rank - 2 : 1;
    for (size_t i = 0; i < count; i++) {
        size_t used = strlen(text);
        (void)snprintf(text + used, size - used, "%s%s%s%" PRId64, i ? "" : " ", i ? "" : name,
                       i ? "," : "=", values[i]);
    }
}

/* Names the attribute that is to blame, or where no single one is, all that are set. */
static graft_status refuse(dnn_lane *lane, const graft_node *node, const dnn_problem *problem,
                           graft_reason *reason) {
    const char *culprit = dnn_blame(lane, problem);
    char terms[120] = "";
    append_term(terms, sizeof terms, node, culprit ? culprit : "kernel");
    for (size_t i = 0; !culprit && i < node->attr_count; i++)
        if (!node->attrs[i].is_default)
            append_term(terms, sizeof terms, node, node->attrs[i].name);
    graft_reason cause = *reason;
    return graft_fail(reason, GRAFT_UNSUPPORTED, culprit, "%s has no %s engine for%s on sm_%d: %s",
                      lane->session->library.name, graft_dtype_name((graft_dtype)problem->dtype),
                      terms, lane->session->gpu.capability, cause.text);
}

/* cuDNN's compiled engines fuse a forward convolution with a bias, and then a sum and a ReLU. Any
 * other activation is left to the next step, and so is a ReLU without `with_relu`. */
static graft_status plan_fused(dnn_kernel *kernel, const graft_step *step, dnn_problem problem,
                               bool with_relu, graft_reason *reason) {
    dnn_chain chain = dnn_chain_of(step, step->node_count);
    bool has_relu = function_is(&chain.activation, "relu");
    if (!chain.bias || problem.transposed || (with_relu && !has_relu))
        return GRAFT_UNSUPPORTED;
    if (chain.activation.op && !with_relu)
        chain = dnn_chain_of(step, chain.length - 1);
    problem.relu = chain.activation.op != ELEMENTWISE_NONE;
    problem.alignment[DNN_Y] = dnn_alignment_of(&problem, chain.y);
    problem.alignment[DNN_BIAS] = dnn_alignment_of(&problem, chain.bias);
    if (chain.residual)
        problem.alignment[DNN_RESIDUAL] = dnn_alignment_of(&problem, chain.residual);
    kernel->chain = chain;
    return dnn_plan_find(kernel->lane, &problem, &kernel->plan, reason);
}

/* A bias needs the epilogue, which then does all that it can. Without one, the nodes that follow
 * are better left to a backend that fuses longer runs. */
static graft_status plan_bare(dnn_kernel *kernel, const graft_step *step, dnn_problem problem,
                              graft_reason *reason) {
    const graft_node *node = step->nodes[0];
    kernel->chain = dnn_chain_of(step, graft_node_input(node, 2) ? step->node_count : 1);
    problem.alignment[DNN_Y] = dnn_alignment_of(&problem, kernel->chain.y);
    graft_status status = dnn_plan_find(kernel->lane, &problem, &kernel->plan, reason);
    if (status == GRAFT_UNSUPPORTED)
        return refuse(kernel->lane, node, &problem, reason);
    if (status == GRAFT_OK && kernel->plan->last_resort && !step->insist)
        return graft_fail(reason, GRAFT_DEFERRED, NULL,
                          "cuDNN has only its fallback engine %" PRId64
                          " for this, and prefers a later backend",
                          kernel->plan->engine);
    return status;
}

static void answer(dnn_kernel *kernel, graft_step *step) {
    const dnn_plan *plan = kernel->plan;
    const dnn_problem *problem = &plan->problem;
    (void)snprintf(kernel->name, sizeof kernel->name, "%s%s%s%s, engine %" PRId64 "%s",
                   problem->transposed ? "backward data" : "forward",
                   dnn_is_fused(problem) ? "+bias" : "",
                   problem->alignment[DNN_RESIDUAL] ? "+add" : "", problem->relu ? "+relu" : "",
                   plan->engine, kernel->epilogue.launch.function ? ", then epilogue" : "");
    step->kernel_name = kernel->name;
    step->claimed = kernel->chain.length;
    step->workspace_bytes = (size_t)plan->workspace_bytes;
    step->accuracy = plan->accuracy;
}

graft_status dnn_conv_prepare(dnn_kernel *kernel, graft_step *step, graft_reason *reason) {
    const graft_node *node = step->nodes[0];
    graft_layout layout = choose_layout(node->inputs[0], step->precision);
    dnn_problem problem;
    graft_status status = dnn_problem_of(node, layout, step->precision, &problem, reason);
    problem.lean = step->size > offsetof(graft_step, lean) && step->lean;
    if (status == GRAFT_OK && !step->insist)
        status = defer_if_weak(node, reason);
    if (status != GRAFT_OK)
        return status;
    status = kernel->lane->session->relu_types & GRAFT_BIT(problem.dtype)
                 ? plan_fused(kernel, step, problem, true, reason)
                 : GRAFT_UNSUPPORTED;
    if (status == GRAFT_UNSUPPORTED)
        status = plan_fused(kernel, step, problem, false, reason);
    if (status == GRAFT_UNSUPPORTED)
        status = plan_bare(kernel, step, problem, reason);
    if (status != GRAFT_OK)
        return status;
    dnn_chain_set_layout(&kernel->chain, step->nodes, layout);
    if (kernel->chain.bias && !dnn_is_fused(&kernel->plan->problem))
        status =
            dnn_epilogue_prepare(kernel->lane->session, &kernel->chain, &kernel->epilogue, reason);
    answer(kernel, step);
    return status;
}

graft_status dnn_conv_run(dnn_kernel *kernel, const graft_call *call, graft_reason *reason) {
    const dnn_chain *chain = &kernel->chain;
    dnn_addresses addresses = {
        .tensors = {[DNN_X] = chain->x->data,
                    [DNN_WEIGHTS] = chain->weights->data,
                    [DNN_Y] = chain->y->data,
                    [DNN_BIAS] = chain->bias ? chain->bias->data : NULL,
                    [DNN_RESIDUAL] = chain->residual ? chain->residual->data : NULL},
        .workspace = graft_buffer_data(&call->workspace)};
    return dnn_plan_run(kernel->lane, kernel->plan, &kernel->binding, &addresses, call->queue,
                        reason);
}
