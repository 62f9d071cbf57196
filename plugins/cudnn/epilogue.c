#include "epilogue.h"

#include <math.h>

static bool is_op(const graft_node *node, const char *op) {
    return strcmp(node->op, op) == 0;
}

static bool same_shape(const graft_tensor *a, const graft_tensor *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

/* The next node, if it is that op and nothing after it needs the chain's value. */
static const graft_node *follower(const dnn_chain *chain, const graft_node *const *nodes,
                                  size_t count, const char *op) {
    size_t next = chain->length;
    return next < count && is_op(nodes[next], op) && (next == 0 || chain->y->last_use == next)
               ? nodes[next]
               : NULL;
}

static void extend(dnn_chain *chain, const graft_node *node) {
    chain->y = node->outputs[0];
    chain->length++;
}

dnn_chain dnn_chain_of(const graft_node *const *nodes, size_t count) {
    dnn_chain chain = {.x = nodes[0]->inputs[0], .y = nodes[0]->inputs[0]};
    if (is_op(nodes[0], "conv")) {
        chain.weights = nodes[0]->inputs[1];
        chain.bias = graft_node_input(nodes[0], 2);
        extend(&chain, nodes[0]);
    }
    const graft_node *sum = follower(&chain, nodes, count, "binary");
    if (sum && same_shape(sum->inputs[0], sum->inputs[1])) {
        graft_tensor *other = sum->inputs[sum->inputs[0] == chain.y];
        if (other != chain.y || chain.length == 0) { /* an inner value has no memory to add */
            chain.residual = other;
            extend(&chain, sum);
        }
    }
    chain.activation = follower(&chain, nodes, count, "unary");
    if (chain.activation)
        extend(&chain, chain.activation);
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

static void set_activation(epilogue_args *args, const graft_node *node) {
    const char *function = graft_attr_string(node, "function");
    if (strcmp(function, "leaky_relu") == 0) {
        args->slope = (float)graft_attr_float(node, "alpha");
    } else if (strcmp(function, "clip") == 0) {
        args->least = (float)graft_attr_float(node, "alpha");
        args->most = (float)graft_attr_float(node, "beta");
    } else {
        args->least = 0;
    }
}

graft_status dnn_epilogue_prepare(const dnn_session *session, const dnn_chain *chain,
                                  dnn_epilogue *epilogue, graft_reason *reason) {
    const graft_tensor *y = chain->y;
    int64_t count = graft_element_count(y);
    epilogue->args =
        (epilogue_args){.count = (uint32_t)count, .slope = 1, .least = -INFINITY, .most = INFINITY};
    if (chain->bias) {
        epilogue->args.channel_stride = cuda_divisor_of(y->strides[1]);
        epilogue->args.channels = cuda_divisor_of(y->shape[1]);
    }
    if (chain->activation)
        set_activation(&epilogue->args, chain->activation);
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
