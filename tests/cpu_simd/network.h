/* Builds small networks around convolutions, and checks cpu_simd on them against cpu_ref. */
#ifndef GRAFT_TEST_NETWORK_H
#define GRAFT_TEST_NETWORK_H

#include "op_check.h"

enum { MAX_SPATIAL = 3 };

/* Each node reads the value of the one before. Every other operand is an input of the graph. */
typedef struct network {
    const char *dtype;
    int rank;
    int64_t shape[GRAFT_MAX_RANK]; /* of the latest value */
    char *inputs, *nodes;
    int input_count, node_count;
    text value;
} network;

typedef struct conv_shape {
    bool transposed, bias;
    int64_t groups, out_channels;
    int64_t kernel[MAX_SPATIAL], stride[MAX_SPATIAL], dilation[MAX_SPATIAL];
    int64_t before[MAX_SPATIAL], after[MAX_SPATIAL], output_padding[MAX_SPATIAL];
} conv_shape;

/* With `channels_last`, the input arrives so and is transposed, which costs the core nothing. */
network network_begin(const char *dtype, int rank, const int64_t *shape, bool channels_last);

/* Declares an input of the graph, and returns its name. */
text network_input(network *net, int rank, const int64_t *shape);

/* `operands` is a list such as "'%s','w'", in which %s stands for the latest value. */
void network_node(network *net, const char *op, const char *operands, const char *attrs);

/* The same kernel and stride on every axis, padded by half the kernel, with a bias. */
conv_shape plain_conv(int64_t out_channels, int64_t kernel, int64_t stride);

/* False, and nothing is added, if the output would be empty. */
bool network_conv(network *net, const conv_shape *conv);

/* A transpose to channels last, so that nothing asks for the latest value in the plain layout. */
void network_end_channels_last(network *net);

/* Changes the random values of a network's inputs. */
typedef void network_edit(op_check *check, test_tensors *inputs);

typedef struct network_run {
    uint32_t threads;
    bool constant_weights; /* every input but the first */
    bool lone_sum;         /* a bare conv or matmul, whose every element has a bound too */
    network_edit *edit;    /* may be NULL */
} network_run;

/* What a check saw. */
typedef struct network_outcome {
    text kernels; /* of every step */
    int steps;
    int polls; /* that a run took when it was given no time */
} network_outcome;

/* Fails unless the result is within the bounds, and a run split into its parts gives the same
 * bits. Frees the network. */
network_outcome network_check(op_check *check, network *net, network_run run);

#endif
