/* Convolution, forward and transposed.
 *
 * Both join position `p` of one tensor, through tap `k`, to position
 * `p * stride + k * dilation - pad_begin` of the other. Forward, `p` is in the output; transposed,
 * it is in the input. */
#include "products.h"

enum { DEPTH, HEIGHT, WIDTH };

typedef struct conv {
    const graft_tensor *bias, *y;
    const float *x, *weights;
    bool transposed;
    ref_axis axes[REF_SPATIAL];
    int64_t in_channels, out_channels;
    int64_t group_in, group_out; /* channels in one group */
    int64_t plane, taps;         /* elements in one input channel, and in one kernel */
} conv;

/* The input position that tap `k` joins to output position `out`, or -1. */
static int64_t source_of(const conv *c, const ref_axis *axis, int64_t out, int64_t k) {
    int64_t shift = k * axis->dilation - axis->pad_begin;
    if (c->transposed && (out - shift) % axis->stride != 0)
        return -1;
    int64_t in = c->transposed ? (out - shift) / axis->stride : out * axis->stride + shift;
    return in >= 0 && in < axis->input ? in : -1;
}

/* Adds one row of the kernel times one row of the input, for all of a group's input channels. */
static void add_kernel_row(const conv *c, const float *row, const float *weights, ref_range columns,
                           double *sums) {
    const ref_axis *axis = &c->axes[WIDTH];
    ref_range inputs = {0, axis->input};
    int64_t weight_step = c->transposed ? c->group_out * c->taps : c->taps;
    int64_t sum_step = c->transposed ? axis->stride : 1;
    int64_t value_step = c->transposed ? 1 : axis->stride;
    for (int64_t k = 0; k < axis->kernel; k++) {
        int64_t shift = k * axis->dilation - axis->pad_begin;
        ref_range p = c->transposed ? ref_steps_within(inputs, shift, axis->stride, columns)
                                    : ref_steps_within(columns, shift, axis->stride, inputs);
        if (p.begin == p.end)
            continue;
        int64_t joined = p.begin * axis->stride + shift;
        double *first_sum = sums + ((c->transposed ? joined : p.begin) - columns.begin);
        const float *first_value = row + (c->transposed ? p.begin : joined);
        for (int64_t channel = 0; channel < c->group_in; channel++)
            ref_accumulate(first_sum, sum_step, first_value + channel * c->plane, value_step,
                           p.end - p.begin, weights[channel * weight_step + k]);
    }
}

typedef struct output_row {
    int64_t image, channel, depth, height;
} output_row;

static void sum_row(const conv *c, output_row at, ref_range columns, double *sums) {
    const ref_axis *axes = c->axes;
    int64_t first_in = at.channel / c->group_out * c->group_in;
    int64_t first_kernel = c->transposed ? first_in * c->group_out + at.channel % c->group_out
                                         : at.channel * c->group_in;
    for (int64_t kd = 0; kd < axes[DEPTH].kernel; kd++) {
        int64_t depth = source_of(c, &axes[DEPTH], at.depth, kd);
        for (int64_t kh = 0; depth >= 0 && kh < axes[HEIGHT].kernel; kh++) {
            int64_t height = source_of(c, &axes[HEIGHT], at.height, kh);
            if (height < 0)
                continue;
            int64_t row = (at.image * c->in_channels + first_in) * c->plane +
                          (depth * axes[HEIGHT].input + height) * axes[WIDTH].input;
            int64_t tap = (kd * axes[HEIGHT].kernel + kh) * axes[WIDTH].kernel;
            add_kernel_row(c, c->x + row, c->weights + first_kernel * c->taps + tap, columns, sums);
        }
    }
}

static int64_t take_digit(int64_t *number, int64_t base) {
    int64_t digit = *number % base;
    *number /= base;
    return digit;
}

/* Channels vary fastest, so that neighbouring pieces read the same rows of the input. */
static void conv_piece(void *argument, size_t piece, uint32_t worker) {
    (void)worker;
    const conv *c = argument;
    const ref_axis *axes = c->axes;
    int64_t width = axes[WIDTH].output;
    output_row at = {.image = (int64_t)piece};
    at.channel = take_digit(&at.image, c->out_channels);
    ref_range columns = ref_block(take_digit(&at.image, ref_block_count(width)), width);
    at.height = take_digit(&at.image, axes[HEIGHT].output);
    at.depth = take_digit(&at.image, axes[DEPTH].output);

    double sums[REF_BLOCK];
    memset(sums, 0, (size_t)(columns.end - columns.begin) * sizeof *sums);
    if (c->group_in > 0 && c->plane > 0)
        sum_row(c, at, columns, sums);

    int64_t plane = at.image * c->out_channels + at.channel;
    int64_t row = (plane * axes[DEPTH].output + at.depth) * axes[HEIGHT].output + at.height;
    double bias = ref_load_or(c->bias, at.channel, 0);
    for (int64_t column = columns.begin; column < columns.end; column++)
        ref_store(c->y, row * width + column, sums[column - columns.begin] + bias);
}

graft_status graft_ref_conv(const graft_node *node, const graft_call *call, graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[0];
    const graft_tensor *y = node->outputs[0];
    int64_t groups = graft_attr_int(node, "groups");
    conv c = {.bias = graft_node_input(node, 2),
              .y = y,
              .x = ref_factor(node, 0, call),
              .weights = ref_factor(node, 1, call),
              .transposed = graft_attr_int(node, "transposed"),
              .in_channels = x->shape[1],
              .out_channels = y->shape[1],
              .group_in = x->shape[1] / groups,
              .group_out = y->shape[1] / groups,
              .plane = ref_span(x, 2, x->rank),
              .taps = ref_span(node->inputs[1], 2, x->rank)};
    ref_read_window(node, node->inputs[1]->shape + 2, c.axes);
    int64_t pieces = ref_span(y, 0, y->rank - 1) * ref_block_count(c.axes[WIDTH].output);
    double products = (double)graft_element_count(y) * (double)(c.group_in * c.taps);
    ref_for_each(call, pieces, products, conv_piece, &c);
    return GRAFT_OK;
}
