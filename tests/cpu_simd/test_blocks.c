/* The blocks that image networks are made of: depthwise and grouped layers and pools, with the
 * layers around them, and sums with a skip connection. */
#include "network.h"

enum { MOST_THREADS = 3 };

/* Build with -DSWEEP=N for N times as many cases. */
#ifndef SWEEP
#define SWEEP 1
#endif

#define PICK_OF(check, values) (values)[pick(check, 0, TEST_COUNT(values) - 1)]

static bool one_in(op_check *check, int64_t count) {
    return pick(check, 1, count) == 1;
}

static network_run pick_run(op_check *check) {
    return (network_run){(uint32_t)pick(check, 1, MOST_THREADS), !one_in(check, 5), false, NULL};
}

/* Wide rows make a ring turn, and tall images make it wrap. */
static network begin_image(op_check *check, int64_t channels) {
    const bool wide = one_in(check, 4);
    const int64_t shape[] = {one_in(check, 4) ? 2 : 1, channels, pick(check, 1, wide ? 12 : 24),
                             pick(check, 1, wide ? 130 : 31)};
    return network_begin(one_in(check, 8) ? "f16" : "f32", 4, shape, !one_in(check, 3));
}

static void add_activation(op_check *check, network *net) {
    static const char *const names[] = {"relu", "hard_swish", "leaky_relu", "silu"};
    if (!one_in(check, 4))
        network_node(net, PICK_OF(check, names), "'%s'", "");
}

static void add_grouped(op_check *check, network *net, int64_t width) {
    static const int64_t kernels[] = {3, 3, 3, 4, 5, 5, 7};
    conv_shape conv;
    do {
        conv =
            plain_conv(net->shape[1], width > 1 ? 3 : PICK_OF(check, kernels), pick(check, 1, 2));
        conv.groups = net->shape[1] / width;
        conv.kernel[0] = one_in(check, 5) ? pick(check, 1, 5) : conv.kernel[0];
        conv.stride[0] = one_in(check, 5) ? pick(check, 1, 3) : conv.stride[0];
        for (int i = 0; i < 2 && one_in(check, 2); i++) {
            conv.before[i] = pick(check, 0, conv.kernel[i]);
            conv.after[i] = pick(check, 0, conv.kernel[i]);
        }
    } while (!network_conv(net, &conv));
}

static void add_pool(op_check *check, network *net) {
    static const int windows[][2] = {{2, 2}, {3, 2}, {3, 1}, {5, 1}};
    static const char *const functions[] = {"'max'", "'max'", "'average'",
                                            "'average','count_include_pad':true"};
    const int *window = PICK_OF(check, windows);
    const int kernel = window[0], stride = window[1];
    const bool pads = net->shape[2] < kernel || net->shape[3] < kernel || one_in(check, 2);
    const int padding = pads ? kernel / 2 : 0;
    network_node(net, "pool", "'%s'",
                 text_of("'function':%s,'kernel':[%d,%d],'stride':%d,'padding':%d",
                         PICK_OF(check, functions), kernel, kernel, stride, padding)
                     .text);
    for (int axis = 2; axis < 4; axis++)
        net->shape[axis] = (net->shape[axis] + 2 * padding - kernel) / stride + 1;
}

static void add_conv(network *net, int64_t channels, int64_t kernel, int64_t stride) {
    const conv_shape conv = plain_conv(channels, kernel, stride);
    ck_assert(network_conv(net, &conv));
}

static void spoil_one(op_check *check, test_tensor *tensor) {
    static const double values[] = {INFINITY, -INFINITY, NAN};
    test_set(tensor, (size_t)pick(check, 0, (int64_t)tensor->count - 1), PICK_OF(check, values));
}

static void spoil_a_pixel(op_check *check, test_tensors *inputs) {
    spoil_one(check, &inputs->at[0]);
}

static void spoil_a_weight(op_check *check, test_tensors *inputs) {
    spoil_one(check, &inputs->at[inputs->count > 1]);
}

static void assert_saw(const char *seen, const char *const *kernels, int count) {
    for (int i = 0; i < count; i++)
        ck_assert_msg(strstr(seen, kernels[i]), "no case used a kernel like \"%s\"", kernels[i]);
}

START_TEST(sliding_layers_match_the_reference) {
    static const char *const kernels[] = {"[depthwise",         "[narrow",         "[pool",
                                          "direct + depthwise", "direct + narrow", "+ pool"};
    static const int64_t widths[] = {0, 0, 1, 1, 1, 1, 2, 4, 8, 16};
    static network_edit *const edits[] = {NULL, NULL, spoil_a_pixel, spoil_a_weight};
    op_check check = op_check_begin(_i);
    char *seen = NULL;
    for (int i = 0; i < 200 * SWEEP; i++) {
        const int64_t width = PICK_OF(&check, widths); /* of a group; 0 stands for a pool */
        const int64_t channels =
            width > 1 ? width * pick(&check, 2, 80 / width) : pick(&check, 2, 150);
        const bool expands = !one_in(&check, 3);
        network_run run = pick_run(&check);
        run.edit = PICK_OF(&check, edits);
        network net = begin_image(&check, expands ? pick(&check, 1, 5) : channels);
        if (expands) {
            add_conv(&net, channels, one_in(&check, 3) ? 3 : 1, one_in(&check, 4) ? 2 : 1);
            if (!run.edit)
                add_activation(&check, &net);
        }
        if (width)
            add_grouped(&check, &net, width);
        else
            add_pool(&check, &net);
        if (one_in(&check, 3)) {
            const text shift = network_input(&net, 3, (int64_t[]){channels, 1, 1});
            network_node(&net, "add", text_of("'%%s','%s'", shift.text).text, "");
        }
        if (!run.edit)
            add_activation(&check, &net);
        if (one_in(&check, 3))
            add_conv(&net, pick(&check, 1, 40), 1, 1);
        if (one_in(&check, 2))
            network_end_channels_last(&net);
        test_append(&seen, "%s", network_check(&check, &net, run).kernels.text);
    }
    assert_saw(seen, kernels, TEST_COUNT(kernels));
    free(seen);
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* The sum is taken in registers where the skip connection lies as the output does. */
START_TEST(skip_connections_match_the_reference) {
    static const char *const kernels[] = {"[direct]", "[winograd"};
    op_check check = op_check_begin(_i);
    char *seen = NULL;
    for (int i = 0; i < 40 * SWEEP; i++) {
        const bool long_sum = i % 10 == 0;
        const int64_t channels = long_sum ? 140 : pick(&check, 3, 50);
        const int64_t shape[] = {pick(&check, 1, 2), channels, pick(&check, 1, long_sum ? 3 : 15),
                                 pick(&check, 1, long_sum ? 3 : 15)};
        network net = network_begin("f32", 4, shape, !one_in(&check, 5));
        network_run run = pick_run(&check);
        run.edit = one_in(&check, 3) ? spoil_a_pixel : NULL;
        const text skip = net.value;
        add_conv(&net, channels, long_sum || one_in(&check, 2) ? 3 : 1, 1);
        network_node(&net, "add", text_of("'%%s','%s'", skip.text).text, "");
        if (!run.edit)
            add_activation(&check, &net);
        if (!one_in(&check, 5))
            network_end_channels_last(&net);
        test_append(&seen, "%s", network_check(&check, &net, run).kernels.text);
    }
    assert_saw(seen, kernels, TEST_COUNT(kernels));
    free(seen);
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(windows_wider_than_the_image_match_the_reference) {
    static network_edit *const edits[] = {NULL, NULL, spoil_a_pixel, spoil_a_weight};
    op_check check = op_check_begin(_i);
    for (int i = 0; i < 60 * SWEEP; i++) {
        const int64_t groups = pick(&check, 1, 2);
        const int64_t shape[] = {pick(&check, 1, 3), groups * (i % 10 ? pick(&check, 1, 20) : 420),
                                 pick(&check, 1, i % 10 ? 12 : 3),
                                 pick(&check, 1, i % 10 ? 12 : 4)};
        network net = network_begin("f32", 4, shape, one_in(&check, 2));
        conv_shape conv = plain_conv(groups * pick(&check, 16, 70), 3, pick(&check, 1, 2));
        conv.groups = groups;
        conv.transposed = one_in(&check, 4);
        for (int axis = 0; axis < 2; axis++) {
            conv.kernel[axis] = one_in(&check, 3) ? 5 : 3;
            conv.dilation[axis] = one_in(&check, 2) ? pick(&check, 1, 14) : 1;
            conv.before[axis] = conv.after[axis] = conv.kernel[axis] / 2 * conv.dilation[axis];
            conv.before[axis] += conv.transposed ? 0 : pick(&check, 0, 3);
        }
        ck_assert(network_conv(&net, &conv));
        network_run run = pick_run(&check);
        run.lone_sum = true;
        run.edit = PICK_OF(&check, edits);
        network_check(&check, &net, run);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Gives each pixel a size of its own, from far too small to square up to far too large. */
static void scale_pixels(op_check *check, test_tensors *inputs) {
    static const double sizes[] = {0, 0, 1e-25, 1e-9, 1, 1, 1, 1e6, 1e22};
    test_tensor *x = &inputs->at[0];
    double size = 1;
    for (size_t i = 0; i < x->count; i++) {
        size = i % (size_t)x->shape[3] ? size : PICK_OF(check, sizes);
        test_set(x, i, fabs(test_get(x, i)) * size);
    }
}

/* Gives the input channels units, which the weights undo, and leaves a channel and a filter dead.
 */
static void scale_channels(op_check *check, test_tensors *inputs) {
    test_tensor *x = &inputs->at[0], *w = &inputs->at[1];
    const size_t depth = (size_t)w->shape[1], taps = (size_t)(w->shape[2] * w->shape[3]);
    const double base = one_in(check, 2) ? 1.5 : 30;
    for (size_t i = 0; i < x->count; i++)
        test_set(x, i, test_get(x, i) * pow(base, (double)(i % depth % 4)));
    for (size_t i = 0; i < w->count; i++) {
        const size_t channel = i / taps % depth, filter = i / taps / depth;
        const bool dead = channel == 5 || filter == 7;
        test_set(w, i, dead ? 0 : test_get(w, i) / pow(base, (double)(channel % 4)));
    }
}

/* Some filters ignore the channels that are large. */
static void hide_channels(op_check *check, test_tensors *inputs) {
    test_tensor *x = &inputs->at[0], *w = &inputs->at[1];
    const size_t depth = (size_t)w->shape[1], taps = (size_t)(w->shape[2] * w->shape[3]);
    const size_t hidden = one_in(check, 2) ? 1 : depth / 2;
    for (size_t i = 0; i < x->count; i++)
        test_set(x, i, test_get(x, i) * (i % depth < hidden ? 1e5 : 1));
    for (size_t i = 0; i < w->count; i++)
        if (i / taps % depth < hidden && i / taps / depth % 2)
            test_set(w, i, 0);
}

/* Only the portable code with 16 lanes pairs on every processor. Each element is held to its own
 * terms, so no pixel may feel the size of another. */
START_TEST(paired_products_match_the_reference) {
    static network_edit *const edits[] = {NULL,         spoil_a_pixel,  spoil_a_weight,
                                          scale_pixels, scale_channels, hide_channels};
    op_check check = op_check_begin(_i);
    char *seen = NULL;
    for (int i = 0; i < 30 * SWEEP; i++) {
        const bool long_sum = i % 7 == 0, windowed = i % 5 == 0 && !long_sum;
        const int64_t shape[] = {1, long_sum ? pick(&check, 1150, 1300) : pick(&check, 100, 170),
                                 pick(&check, 7, 10), pick(&check, 8, 11)};
        network net = network_begin("f32", 4, shape, true);
        conv_shape conv = plain_conv(pick(&check, 110, 200), windowed ? 2 : 1, windowed ? 2 : 1);
        conv.transposed = windowed && i % TEST_COUNT(edits) < 4 && one_in(&check, 2);
        conv.bias = one_in(&check, 2);
        ck_assert(network_conv(&net, &conv));
        const network_run run = {(uint32_t)pick(&check, 1, 2), true, true,
                                 edits[i % TEST_COUNT(edits)]};
        test_append(&seen, "%s", network_check(&check, &net, run).kernels.text);
    }
    if (strcmp(check.backend, "simd_wide") == 0)
        test_assert_contains(seen, "[paired]");
    free(seen);
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Pairs among Winograd's points, and on either side of a ring. */
START_TEST(paired_layers_work_with_the_other_methods) {
    static const char *const kernels[] = {" paired]", "paired + depthwise"};
    op_check check = op_check_begin(_i);
    char *seen = NULL;
    for (int i = 0; i < 4 * SWEEP; i++) {
        const bool transformed = i % 2;
        const int64_t channels = transformed ? pick(&check, 250, 270) : pick(&check, 90, 130);
        const int64_t shape[] = {1, channels, transformed ? 1 : pick(&check, 9, 14),
                                 transformed ? pick(&check, 330, 380) : pick(&check, 12, 40)};
        network net = network_begin("f32", 4, shape, true);
        const text skip = net.value;
        conv_shape conv = plain_conv(transformed ? channels : pick(&check, 200, 300), 1, 1);
        conv.kernel[1] = transformed ? 3 : 1;
        conv.before[1] = conv.after[1] = transformed;
        ck_assert(network_conv(&net, &conv));
        if (!transformed) {
            conv = plain_conv(net.shape[1], 3, 1);
            conv.groups = conv.out_channels;
            ck_assert(network_conv(&net, &conv));
            add_conv(&net, channels, 1, 1);
        }
        network_node(&net, "add", text_of("'%%s','%s'", skip.text).text, "");
        network_end_channels_last(&net);
        const network_run run = {1 + i / 2 % 2, true, false, i % 4 < 2 ? spoil_a_pixel : NULL};
        test_append(&seen, "%s", network_check(&check, &net, run).kernels.text);
    }
    if (strcmp(check.backend, "simd_wide") == 0)
        assert_saw(seen, kernels, TEST_COUNT(kernels));
    free(seen);
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, windows_wider_than_the_image_match_the_reference, 0, OP_ISAS);
    tcase_add_loop_test(tests, paired_products_match_the_reference, 0, OP_ISAS);
    tcase_add_loop_test(tests, paired_layers_work_with_the_other_methods, 0, OP_ISAS);
    tcase_add_loop_test(tests, sliding_layers_match_the_reference, 0, OP_ISAS);
    tcase_add_loop_test(tests, skip_connections_match_the_reference, 0, OP_ISAS);
}

int main(void) {
    return test_main("cpu_simd blocks", add_tests);
}
