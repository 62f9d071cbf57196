#include "epilogue.h"

/* The next of the first `count` nodes, if nothing after it needs the chain's value. */
static elementwise_match follower(const dnn_chain *chain, const graft_step *step, size_t count) {
    size_t next = chain->length;
    return next < count && (next == 0 || feeds_next_alone(step, next - 1))
               ? match_chained(step->nodes[next], chain->y)
               : (elementwise_match){0};
}

static void extend(dnn_chain *chain, const graft_node *node) {
    chain->y = node->outputs[0];
    chain->length++;
}

dnn_chain dnn_chain_of(const graft_step *step, size_t count) {
    const graft_node *const *nodes = step->nodes;
    dnn_chain chain = {.x = nodes[0]->inputs[0], .y = nodes[0]->inputs[0]};
    if (node_is(nodes[0], "conv")) {
        chain.weights = nodes[0]->inputs[1];
        chain.bias = graft_node_input(nodes[0], 2);
        extend(&chain, nodes[0]);
    }
    elementwise_match next = follower(&chain, step, count);
    /* An inner value has no memory to add. */
    if (next.op == ELEMENTWISE_BINARY && same_shape(next.operand, chain.y) &&
        (next.operand != chain.y || chain.length == 0)) {
        chain.residual = next.operand;
        extend(&chain, next.node);
        next = follower(&chain, step, count);
    }
    if (next.op == ELEMENTWISE_UNARY) {
        chain.activation = next;
        extend(&chain, next.node);
    }
    return chain;
}

void dnn_chain_set_layout(const dnn_chain *chain, const graft_node *const *nodes,
                          graft_layout layout) {
    for (size_t i = 0; i < chain->length; i++) {
        for (size_t j = 0; j < nodes[i]->input_count; j++)
            if (nodes[i]->inputs[j])
                graft_set_layout(nodes[i]->inputs[j], layout);
        graft_set_layout(nodes[i]->outputs[0], layout);
    }
}

static void set_activation(epilogue_args *args, const elementwise_match *activation) {
    if (function_is(activation, "leaky_relu")) {
        args->slope = activation->alpha;
    } else {
        args->least = activation->alpha;
        args->most = activation->beta;
    }
}

graft_status dnn_epilogue_prepare(const dnn_session *session, const dnn_chain *chain,
                                  dnn_epilogue *epilogue, graft_reason *reason) {
    const graft_tensor *y = chain->y;
    int64_t count = graft_element_count(y);
    epilogue->args =
        (epilogue_args){.count = (uint32_t)count, .slope = 1, .least = -INFINITY, .most = INFINITY};
    if (chain->bias) {
        epilogue->args.channel_stride = fast_divisor_of(y->strides[1]);
        epilogue->args.channels = fast_divisor_of(y->shape[1]);
    }
    if (chain->activation.op)
        set_activation(&epilogue->args, &chain->activation);
    int64_t bytes = count * (int64_t)graft_dtype_size(y->dtype);
    epilogue->launch = (cuda_launch){
        .name = y->dtype == GRAFT_F16 ? "epilogue_f16" : "epilogue_f32",
        .grid = {cuda_ceil_div(bytes, (int64_t)EPILOGUE_THREADS * EPILOGUE_BYTES_PER_THREAD)},
        .threads = EPILOGUE_THREADS};
    return cuda_launch_prepare(&session->gpu, session->epilogue, &epilogue->launch, reason);
}

graft_status dnn_epilogue_run(const dnn_session *session, const dnn_epilogue *epilogue,
                              const dnn_chain *chain, void *stream, graft_reason *reason) {
    epilogue_args args = epilogue->args;
    args.y = chain->y->data;
    args.x = chain->weights ? args.y : chain->x->data;
    args.bias = chain->bias ? chain->bias->data : NULL;
    args.residual = chain->residual ? chain->residual->data : NULL;
    return cuda_launch_run(&session->gpu, &epilogue->launch, &args, stream, reason);
}
