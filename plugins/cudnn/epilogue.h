/* What follows a convolution: its bias, a residual sum and an activation. Where cuDNN has no engine
 * that fuses them, one kernel of this plugin's does all three. */
#ifndef DNN_EPILOGUE_H
#define DNN_EPILOGUE_H

#include "common/chain.h"
#include "epilogue_args.h"
#include "session.h"

#define DNN_ACTIVATIONS "function=relu|leaky_relu|clip alpha beta"

/* For cuda_module_load. */
extern const unsigned long long cuda_epilogue_image[];

/* The first nodes of an offer that make one step: a `conv`, an `add` and an activation, in that
 * order, of which any may be absent. */
typedef struct dnn_chain {
    size_t length;
    graft_tensor *x, *weights, *bias, *residual, *y;
    elementwise_match activation;
} dnn_chain;

/* Among the first `count` nodes. Its length is 0 if the first is an `add` that broadcasts. */
dnn_chain dnn_chain_of(const graft_step *step, size_t count);

/* Gives the chain's tensors, the inner ones too, one layout. */
void dnn_chain_set_layout(const dnn_chain *chain, const graft_node *const *nodes,
                          graft_layout layout);

typedef struct dnn_epilogue {
    cuda_launch launch;
    epilogue_args args;
} dnn_epilogue;

/* The chain's layout must be set. */
graft_status dnn_epilogue_prepare(const dnn_session *session, const dnn_chain *chain,
                                  dnn_epilogue *epilogue, graft_reason *reason);

/* After a convolution it works on `y` in place. */
graft_status dnn_epilogue_run(const dnn_session *session, const dnn_epilogue *epilogue,
                              const dnn_chain *chain, void *stream, graft_reason *reason);

#endif
