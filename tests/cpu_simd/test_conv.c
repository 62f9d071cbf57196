/* cpu_simd's conv and matmul, at sizes where its planner has real choices. */
#include "network.h"

#include <graft/plugin.h>

enum { MOST_THREADS = 2, MOST_PRODUCTS = 3000000 };

/* Build with -DSWEEP=N for N times as many cases. */
#ifndef SWEEP
#define SWEEP 1
#endif
#define CASES(count) ((count)*SWEEP)

#define PICK_OF(check, values) (values)[pick(check, 0, TEST_COUNT(values) - 1)]

static const int64_t channel_counts[] = {1, 2, 3, 4, 7, 8, 12, 16, 17, 24, 32, 40, 56, 72, 90, 136};

static bool one_in(op_check *check, int64_t count) {
    return pick(check, 1, count) == 1;
}

static network_run pick_run(op_check *check, bool lone_sum) {
    return (network_run){(uint32_t)pick(check, 1, MOST_THREADS), !one_in(check, 4), lone_sum, NULL};
}

static void pick_image(op_check *check, int rank, int64_t *shape) {
    static const int64_t longest[] = {400, 40, 11};
    shape[0] = one_in(check, 4) ? pick(check, 2, 3) : 1;
    shape[1] = PICK_OF(check, channel_counts);
    for (int axis = 2; axis < rank; axis++)
        shape[axis] = pick(check, 1, longest[rank - 3]);
}

static void pick_window(op_check *check, conv_shape *conv, int i) {
    static const int64_t kernels[] = {1, 1, 2, 3, 3, 3, 3, 4, 5, 7, 9, 13};
    static const int64_t distances[] = {1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4};
    conv->kernel[i] = PICK_OF(check, kernels);
    conv->stride[i] = PICK_OF(check, distances);
    conv->dilation[i] = one_in(check, 30) ? 70 : PICK_OF(check, distances);
    int64_t half = conv->kernel[i] / 2 * conv->dilation[i];
    conv->before[i] = one_in(check, 3) ? pick(check, 0, half + 2) : half;
    conv->after[i] = one_in(check, 3) ? pick(check, 0, half + 2) : half;
    conv->output_padding[i] = pick(check, 0, conv->stride[i] - 1);
}

/* `products` is an upper bound on the work. */
static conv_shape pick_conv(op_check *check, const int64_t *shape, int rank, double *products) {
    conv_shape conv = {one_in(check, 3), !one_in(check, 4), .groups = 1};
    if (one_in(check, 5))
        conv.groups = shape[1];
    else if (one_in(check, 4))
        conv.groups = shape[1] % 3 ? shape[1] % 2 ? 1 : 2 : 3;
    int64_t columns = PICK_OF(check, channel_counts);
    if (conv.groups == shape[1] && conv.groups > 1 && !one_in(check, 4))
        columns = 1;
    int64_t narrow_depth = pick(check, 1, 4);
    if (one_in(check, 5) && shape[1] % narrow_depth == 0) {
        conv.groups = shape[1] / narrow_depth;
        columns = pick(check, 1, 7);
    }
    conv.out_channels = conv.groups * columns;
    int64_t depth = shape[1] / conv.groups;
    *products = (double)(shape[0] * (depth + 4) * conv.out_channels);
    for (int i = 0; i < rank - 2; i++) {
        pick_window(check, &conv, i);
        int64_t extra = conv.transposed ? conv.kernel[i] * conv.dilation[i] : 2;
        *products *= (double)((shape[i + 2] + extra) * conv.kernel[i]);
        *products *= conv.transposed ? (double)conv.stride[i] : 1 / (double)conv.stride[i];
    }
    return conv;
}

static void add_random_conv(op_check *check, network *net, double most_products) {
    for (int tries = 0;; tries++) {
        double products = 0;
        conv_shape conv = pick_conv(check, net->shape, net->rank, &products);
        if (products < most_products * (1 + tries / 100.0) && network_conv(net, &conv))
            return;
    }
}

static network random_image(op_check *check) {
    int64_t shape[GRAFT_MAX_RANK];
    int rank = one_in(check, 2) ? 4 : (int)pick(check, 3, 5);
    pick_image(check, rank, shape);
    return network_begin(pick_float(check), rank, shape, one_in(check, 2));
}

static void assert_saw(const char *seen, const char *const *kernels, int count) {
    for (int i = 0; i < count; i++)
        ck_assert_msg(strstr(seen, kernels[i]), "no case used a kernel like \"%s\"", kernels[i]);
}

START_TEST(random_convolutions_match_the_reference) {
    static const char *const kernels[] = {"[direct]", "[depthwise]", "[dot]",       "[winograd 1x",
                                          "x1]",      " dot]",       "[winograd 4", "[narrow]"};
    op_check check = op_check_begin(_i);
    char *seen = NULL;
    for (int i = 0; i < CASES(300); i++) {
        network net = random_image(&check);
        add_random_conv(&check, &net, MOST_PRODUCTS);
        if (one_in(&check, 2))
            network_end_channels_last(&net);
        test_append(&seen, "%s", network_check(&check, &net, pick_run(&check, true)).kernels.text);
    }
    assert_saw(seen, kernels, TEST_COUNT(kernels));
    free(seen);
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void set_some(op_check *check, test_tensor *tensor, double value) {
    for (int64_t left = pick(check, 1, 3); left > 0; left--)
        test_set(tensor, (size_t)pick(check, 0, (int64_t)tensor->count - 1), value);
}

static void add_odd_pixels(op_check *check, test_tensors *inputs) {
    static const double values[] = {INFINITY, -INFINITY, NAN, 1e4, 1e9, -1e25};
    set_some(check, &inputs->at[0], PICK_OF(check, values));
}

static void add_odd_weights(op_check *check, test_tensors *inputs) {
    static const double values[] = {INFINITY, -INFINITY, NAN};
    set_some(check, &inputs->at[1], PICK_OF(check, values));
}

/* Clears every other band along a spatial axis. The input is channels last. */
static void add_holes(op_check *check, test_tensors *inputs) {
    test_tensor *x = &inputs->at[0];
    const int axis = (int)pick(check, 1, x->rank - 2);
    const size_t band = (size_t)pick(check, 3, 12);
    size_t step = 1;
    for (int inner = axis + 1; inner < x->rank; inner++)
        step *= (size_t)x->shape[inner];
    for (size_t i = 0; i < x->count; i++)
        if (i / step % (size_t)x->shape[axis] / band % 2)
            test_set(x, i, 0);
}

/* A square kernel over an image, as Winograd's method likes it, and perhaps an upscaler's end. */
static conv_shape pick_usual_conv(op_check *check, int64_t channels) {
    const bool enlarges = one_in(check, 2);
    conv_shape conv =
        plain_conv(pick(check, 1, enlarges ? 6 : 90), pick(check, 3, enlarges ? 9 : 5),
                   enlarges ? pick(check, 2, 3) : 1);
    conv.transposed = enlarges;
    conv.groups = !enlarges && channels % 2 == 0 ? pick(check, 1, 2) : 1;
    conv.out_channels *= conv.groups;
    return conv;
}

/* Each element is held to its own terms, so it must not feel a value outside its window, and must
 * be exact if they are all zero. */
START_TEST(odd_values_reach_only_the_outputs_that_they_are_part_of) {
    static network_edit *const edits[] = {add_odd_pixels, add_odd_weights, add_holes};
    static const char *const kernels[] = {"[direct]", "[depthwise]",  "[dot]",
                                          "[narrow]", "[winograd 1x", "x1]",
                                          " dot]",    "[winograd 4",  " + shuffle]"};
    op_check check = op_check_begin(_i);
    char *seen = NULL;
    for (int i = 0; i < CASES(360); i++) {
        int64_t shape[GRAFT_MAX_RANK];
        const bool usual = i % 4 == 0;
        const int rank = usual ? 4 : (int)pick(&check, 3, 5);
        pick_image(&check, rank, shape);
        shape[1] = usual ? pick(&check, 8, 32) : shape[1];
        network_run run = pick_run(&check, true);
        run.edit = edits[i % TEST_COUNT(edits)];
        network net = network_begin("f32", rank, shape, run.edit == add_holes || one_in(&check, 2));
        const conv_shape conv = pick_usual_conv(&check, shape[1]);
        if (!usual || !network_conv(&net, &conv))
            add_random_conv(&check, &net, MOST_PRODUCTS);
        if (one_in(&check, 4))
            network_node(&net, one_in(&check, 2) ? "relu" : "leaky_relu", "'%s'", "");
        test_append(&seen, "%s", network_check(&check, &net, run).kernels.text);
    }
    assert_saw(seen, kernels, TEST_COUNT(kernels));
    free(seen);
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* The operand has the value's size on the axes in `varies`, and 1 on the others. */
static void add_binary(network *net, const char *op, unsigned varies, bool value_first) {
    int64_t shape[GRAFT_MAX_RANK];
    for (int axis = 0; axis < net->rank; axis++)
        shape[axis] = varies >> axis & 1 ? net->shape[axis] : 1;
    int skipped = varies & 1 ? 0 : 1;
    text name = network_input(net, net->rank - skipped, shape + skipped);
    network_node(net, op, text_of(value_first ? "'%%s','%s'" : "'%s','%%s'", name.text).text, "");
}

static void add_random_pointwise(op_check *check, network *net) {
    static const char *const unary[] = {"relu", "leaky_relu", "clip", "silu", "abs"};
    static const char *const binary[] = {"add", "add", "sub", "mul", "prelu"};
    static const unsigned varying[] = {0, 2, 2, 3, ~2U, ~0U};
    if (one_in(check, 2)) {
        const char *op = PICK_OF(check, unary);
        network_node(net, op, "'%s'", strcmp(op, "clip") == 0 ? "'alpha':-2,'beta':6" : "");
    } else {
        const char *op = PICK_OF(check, binary);
        unsigned varies = PICK_OF(check, varying);
        add_binary(net, op, varies, !one_in(check, 4));
    }
}

static void add_pad(network *net, const char *mode, const int64_t *before, const int64_t *after) {
    network_node(net, "pad", "'%s'",
                 text_of("'mode':'%s','padding':[%s,%s]", mode, list_of(before, net->rank).text,
                         list_of(after, net->rank).text)
                     .text);
    for (int axis = 0; axis < net->rank; axis++)
        net->shape[axis] += before[axis] + after[axis];
}

static void add_random_pad(op_check *check, network *net) {
    int64_t padding[2][GRAFT_MAX_RANK] = {{0}};
    for (int end = 0; end < 2; end++)
        for (int axis = 2; axis < net->rank; axis++)
            padding[end][axis] = pick(check, 0, net->shape[axis] > 3 ? 3 : net->shape[axis] - 1);
    add_pad(net, one_in(check, 2) ? "reflect" : "edge", padding[0], padding[1]);
}

static network random_network(op_check *check) {
    network net = random_image(check);
    if (one_in(check, 2))
        add_random_pointwise(check, &net);
    if (one_in(check, 3))
        add_random_pad(check, &net);
    for (int64_t convs = pick(check, 1, 3); convs > 0; convs--) {
        add_random_conv(check, &net, MOST_PRODUCTS / 2.0);
        for (int64_t ops = pick(check, 0, 2); ops > 0; ops--)
            add_random_pointwise(check, &net);
    }
    if (one_in(check, 2))
        network_end_channels_last(&net);
    return net;
}

START_TEST(random_neighbours_are_fused_correctly) {
    op_check check = op_check_begin(_i);
    for (int i = 0; i < CASES(150); i++) {
        network net = random_network(&check);
        network_check(&check, &net, pick_run(&check, false));
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void last_job_first(void *user, uint32_t count, void (*job)(void *, uint32_t),
                           void *argument) {
    (void)user;
    while (count--)
        job(argument, count);
}

/* Plans depend on the number of workers, and this machine may have few. */
START_TEST(many_workers_get_a_correct_plan) {
    enum { WORKERS = 24 };
    graft_runtime_options options = {
        .size = sizeof options, .threads = WORKERS, .parallel_for = last_job_first};
    op_check check = {.backend = "cpu_simd", .seed = WORKERS};
    ck_assert_int_eq(graft_runtime_create(&options, &check.runtime, NULL), GRAFT_OK);
    for (int i = 0; i < CASES(200); i++) {
        network net = random_network(&check);
        network_check(&check, &net,
                      (network_run){(uint32_t)pick(&check, 3, WORKERS), i % 3, false, NULL});
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(what_surrounds_a_conv_takes_no_step) {
    op_check check = op_check_begin(_i);
    const int64_t padding[] = {0, 0, 1, 2};
    const conv_shape conv = plain_conv(24, 3, 1);
    network net = network_begin("f32", 4, (int64_t[]){2, 12, 19, 23}, false);
    network_node(&net, "leaky_relu", "'%s'", "");
    add_binary(&net, "mul", 3, true);
    add_pad(&net, "reflect", padding, padding);
    network_conv(&net, &conv);
    add_binary(&net, "prelu", 2, true);
    add_binary(&net, "add", ~0U, false);
    network_node(&net, "relu", "'%s'", "");
    ck_assert_int_eq(network_check(&check, &net, (network_run){2, false, false, NULL}).steps, 1);
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* A wide value between narrow ones is worth keeping in the cache. */
START_TEST(layers_run_in_bands) {
    op_check check = op_check_begin(_i);
    char *seen = NULL;
    for (int i = 0; i < CASES(8); i++) {
        int64_t shape[] = {1, pick(&check, 1, 9), 0, 0};
        for (int axis = 2; axis < 4; axis++)
            shape[axis] = pick(&check, 30, 70);
        network net = network_begin(pick_float(&check), 4, shape, one_in(&check, 2));
        conv_shape expand = plain_conv(pick(&check, 40, 100), 1, 1);
        conv_shape depthwise = plain_conv(expand.out_channels, 3, pick(&check, 1, 2));
        conv_shape project = plain_conv(pick(&check, 1, 9), 1 + i % 2, 1 + i % 2);
        depthwise.groups = expand.out_channels;
        project.transposed = i % 2;
        network_conv(&net, &expand);
        add_random_pointwise(&check, &net);
        network_conv(&net, &depthwise);
        add_random_pointwise(&check, &net);
        network_conv(&net, &project);
        test_append(&seen, "%s", network_check(&check, &net, pick_run(&check, false)).kernels.text);
    }
    test_assert_contains(seen, "direct + depthwise");
    free(seen);
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void add_pixel_shuffle(op_check *check, network *net, int64_t block) {
    network_node(
        net, "depth_to_space", "'%s'",
        text_of("'block':%d,'order':'%s'", (int)block, one_in(check, 2) ? "dcr" : "crd").text);
    net->shape[1] /= block * block;
    net->shape[2] *= block;
    net->shape[3] *= block;
}

/* Upscalers end in a transposed conv with few channels, or in a conv and a pixel shuffle. */
START_TEST(enlarging_layers_shuffle_in_the_same_step) {
    op_check check = op_check_begin(_i);
    int merged = 0;
    for (int i = 0; i < CASES(40); i++) {
        int64_t shape[GRAFT_MAX_RANK] = {0};
        pick_image(&check, 4, shape);
        shape[1] = pick(&check, 5, 24);
        shape[2]++;
        shape[3]++;
        network net = network_begin(pick_float(&check), 4, shape, one_in(&check, 2));
        int64_t factor = pick(&check, 2, 3), channels = pick(&check, 1, 5);
        bool transposed = i % 2;
        conv_shape conv = transposed ? plain_conv(channels, pick(&check, factor, 9), factor)
                                     : plain_conv(channels * factor * factor, 3, 1);
        conv.transposed = transposed;
        conv.before[0] = pick(&check, 0, conv.before[0]);
        ck_assert(network_conv(&net, &conv));
        if (!transposed)
            add_pixel_shuffle(&check, &net, factor);
        bool bare = one_in(&check, 2);
        if (!bare)
            add_random_pointwise(&check, &net);
        if (one_in(&check, 2))
            network_end_channels_last(&net);
        network_outcome outcome = network_check(&check, &net, pick_run(&check, bare));
        if (!transposed)
            test_assert_contains(outcome.kernels.text, "+ shuffle");
        merged += transposed && strstr(outcome.kernels.text, "+ shuffle");
    }
    ck_assert_int_gt(merged, 0);
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(a_large_step_can_be_spread_over_frames) {
    op_check check = op_check_begin(_i);
    const conv_shape conv = plain_conv(64, 3, 2);
    network net = network_begin("f32", 4, (int64_t[]){1, 32, 128, 128}, true);
    network_conv(&net, &conv);
    ck_assert_int_ge(network_check(&check, &net, (network_run){1, true, false, NULL}).polls, 4);
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Neither time nor memory may grow with a distance that nothing fills. */
START_TEST(huge_distances_cost_nothing) {
    enum { FAR = 100000000 };
    static const struct {
        bool transposed;
        int64_t stride, dilation, before, after;
    } cases[] = {{true, 4000, 1, 0, 3996}, {false, 1, FAR, FAR, FAR}, {false, FAR, 1, FAR, FAR}};
    op_check check = op_check_begin(0);
    conv_shape conv = plain_conv(9, 3, cases[_i].stride);
    conv.transposed = cases[_i].transposed;
    for (int i = 0; i < MAX_SPATIAL; i++) {
        conv.dilation[i] = cases[_i].dilation;
        conv.before[i] = cases[_i].before;
        conv.after[i] = cases[_i].after;
    }
    network net = network_begin("f32", 5, (int64_t[]){1, 8, 2, 2, 2}, false);
    ck_assert(network_conv(&net, &conv));
    network_check(&check, &net, (network_run){2, true, true, NULL});
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* A narrow layer spreads all the inputs that it is given, so it must be given only those it needs.
 */
START_TEST(narrow_groups_with_long_strides_keep_to_their_workspace) {
    op_check check = op_check_begin(_i);
    for (int stride = 2; stride < 9; stride++) {
        graft_graph *graph = test_graph(
            check.runtime,
            "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1,41,43,9]},"
            "{'name':'w','dtype':'f32','shape':[9,3,1,1]}],'nodes':["
            "{'op':'transpose','inputs':['x'],'outputs':['t'],'attrs':{'perm':[0,3,1,2]}},"
            "{'op':'conv','inputs':['t','w'],'outputs':['y'],'attrs':{'groups':3,'stride':%d}}],"
            "'outputs':['y']}",
            stride);
        graft_executor_options options = {sizeof options, .backends = check.backend,
                                          .verify = GRAFT_VERIFY_MEMORY};
        graft_executor *executor = NULL;
        graft_error error = {""};
        ck_assert_msg(graft_executor_create(graph, &options, &executor, &error) == GRAFT_OK, "%s",
                      error.message);
        test_tensors inputs = test_random_inputs(graph, (uint64_t)stride);
        test_tensors found =
            test_run(executor, &inputs); /* fails on a wrong value or a stray write */
        test_tensors_free(&inputs);
        test_tensors_free(&found);
        graft_executor_destroy(executor);
        graft_graph_destroy(graph);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Rounding errors grow with a sum's length, and a transform magnifies them. */
START_TEST(long_sums_stay_accurate) {
    op_check check = op_check_begin(_i);
    const conv_shape conv = plain_conv(17, 3, 1);
    network net = network_begin("f32", 4, (int64_t[]){1, 1300, 12, 12}, true);
    network_conv(&net, &conv);
    network_check(&check, &net, (network_run){1, true, true, NULL});
    net = network_begin("f32", 2, (int64_t[]){2, 300000}, false);
    text weights = network_input(&net, 2, (int64_t[]){300000, 9});
    network_node(&net, "matmul", text_of("'%%s','%s'", weights.text).text, "");
    network_check(&check, &net, (network_run){2, true, true, NULL});
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Packs are shared by key, so a key that forgot an attribute would hand a conv another's pack. */
START_TEST(one_constant_serves_different_convolutions) {
    enum { CONVS = TEST_MAX_TENSORS, WINOGRAD = 5 };
    op_check check = op_check_begin(_i);
    for (int i = 0; i < CASES(6); i++) {
        char *nodes = NULL, *outputs = NULL;
        for (int conv = 0; conv < CONVS; conv++) {
            int64_t values[4];
            for (int value = 0; value < TEST_COUNT(values); value++)
                values[value] = pick(&check, 1, 3);
            test_append(
                &nodes,
                ",{'op':'conv','inputs':['x','w'],'outputs':['y%d'],'attrs':{'transposed':%s,"
                "'stride':[%s],'dilation':[1,%d],'padding':%d}}",
                conv, conv % 4 ? "true" : "false", list_of(values, 2).text, (int)values[2],
                (int)values[3]);
            test_append(&outputs, ",'y%d'", conv);
        }
        int channels = i % 2 ? 7 : 24;
        graft_graph *graph = test_graph(
            check.runtime,
            "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1,%d,13,15]},"
            "{'name':'w','dtype':'f32','shape':[%d,%d,4,5]}],'nodes':[%s],'outputs':[%s]}",
            channels, channels, channels, nodes + 1, outputs + 1);
        test_tensors inputs = test_random_inputs(graph, test_random(&check.seed));
        graft_executor *executor = test_executor_fixing(graph, check.backend, &inputs, 1);
        test_tensors found = test_run(executor, &inputs);
        test_tensors expected = test_run_on(graph, "cpu_ref", &inputs);
        for (int conv = 0; conv < CONVS; conv++)
            ck_assert_msg(test_error(&found.at[conv], &expected.at[conv]) <=
                              WINOGRAD * test_tolerance(GRAFT_F32),
                          "y%d is wrong in %s", conv, nodes);
        test_tensors_free(&inputs);
        test_tensors_free(&found);
        test_tensors_free(&expected);
        graft_executor_destroy(executor);
        graft_graph_destroy(graph);
        free(nodes);
        free(outputs);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Computed weights are packed by the piece that reads them, and a worker keeps a group's inputs. */
START_TEST(small_images_are_split_by_channels) {
    op_check check = op_check_begin(_i);
    for (int i = 0; i < CASES(8); i++) {
        conv_shape conv = plain_conv(pick(&check, 130, 270), 3, 1 + i % 2);
        conv.transposed = i % 2;
        conv.groups = pick(&check, 1, 2);
        conv.out_channels *= conv.groups;
        int64_t shape[] = {1, pick(&check, 40, 70) * conv.groups, pick(&check, 4, 9), 8};
        network net = network_begin("f32", 4, shape, false);
        network_conv(&net, &conv);
        network_check(&check, &net, (network_run){MOST_THREADS, i % 4 < 2, false, NULL});
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* An operand of a matmul whose result has the axes `batch`, some of which it may broadcast. */
static int pick_matrix(op_check *check, const int64_t *batch, int batch_rank, int64_t *shape,
                       int64_t rows, int64_t columns, bool transposed) {
    int rank = one_in(check, 2) ? 0 : (int)pick(check, 0, batch_rank);
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = one_in(check, 4) ? 1 : batch[batch_rank - rank + axis];
    shape[rank + transposed] = rows;
    shape[rank + !transposed] = columns;
    return rank + 2;
}

START_TEST(random_matmuls_match_the_reference) {
    static const char *const kernels[] = {"[direct]", "[dot]", "[matrix-vector]",
                                          "[vector-matrix]"};
    op_check check = op_check_begin(_i);
    char *seen = NULL;
    for (int i = 0; i < CASES(200); i++) {
        int64_t sizes[3], batch[3], a[GRAFT_MAX_RANK], b[GRAFT_MAX_RANK];
        for (int axis = 0; axis < 3; axis++) {
            sizes[axis] = PICK_OF(&check, channel_counts);
            batch[axis] = pick(&check, 1, 3);
        }
        sizes[2] *= one_in(&check, 20) && sizes[0] < 8 ? 9 : 1;
        bool a_is_vector = one_in(&check, 8), b_is_vector = one_in(&check, 8);
        bool transpose_a = !a_is_vector && one_in(&check, 4);
        bool transpose_b = !b_is_vector && one_in(&check, 2);
        int a_rank = pick_matrix(&check, batch, 3, a, sizes[0], sizes[1], transpose_a);
        int b_rank = pick_matrix(&check, batch, 3, b, sizes[1], sizes[2], transpose_b);
        network net = network_begin(pick_float(&check), a_is_vector ? 1 : a_rank,
                                    a_is_vector ? &sizes[1] : a, false);
        text operands = text_of(
            "'%%s','%s'",
            network_input(&net, b_is_vector ? 1 : b_rank, b_is_vector ? &sizes[1] : b).text);
        if (!b_is_vector && one_in(&check, 2))
            operands = text_of("%s,'%s'", operands.text, network_input(&net, 1, &sizes[2]).text);
        network_node(&net, "matmul", operands.text,
                     text_of("'transpose_a':%s,'transpose_b':%s", transpose_a ? "true" : "false",
                             transpose_b ? "true" : "false")
                         .text);
        if (one_in(&check, 3))
            network_node(&net, "leaky_relu", "'%s'", "'alpha':0.5");
        test_append(&seen, "%s", network_check(&check, &net, pick_run(&check, true)).kernels.text);
    }
    assert_saw(seen, kernels, TEST_COUNT(kernels));
    free(seen);
    graft_runtime_destroy(check.runtime);
}
END_TEST

static graft_status prepare_lean(void *state, graft_step *step, graft_reason *reason) {
    step->lean = true;
    return graft_cpu_simd_entry(GRAFT_ABI_VERSION)->prepare(state, step, reason);
}

/* cpu_simd as it is when memory is short. */
static const graft_plugin *lean_entry(uint32_t abi_version) {
    static graft_plugin plugin;
    plugin = *graft_cpu_simd_entry(abi_version);
    plugin.name = "simd_lean";
    plugin.prepare = prepare_lean;
    return &plugin;
}

static op_check begin_lean(void) {
    op_check check = {.backend = "simd_lean", .seed = 1};
    const graft_runtime_options options = {.size = sizeof options, .threads = MOST_THREADS};
    ck_assert_int_eq(graft_runtime_create(&options, &check.runtime, NULL), GRAFT_OK);
    ck_assert_int_eq(graft_plugin_register(check.runtime, lean_entry, NULL), GRAFT_OK);
    return check;
}

START_TEST(lean_kernels_match_the_reference) {
    op_check check = begin_lean();
    for (int i = 0; i < CASES(100); i++) {
        network net = random_network(&check);
        ck_assert(
            !strstr(network_check(&check, &net, pick_run(&check, false)).kernels.text, "winograd"));
    }
    for (int64_t rows = 1; rows < 9; rows++) {
        network net = network_begin("f32", 2, (int64_t[]){rows, 300}, false);
        text weights = network_input(&net, 2, (int64_t[]){300, 700});
        network_node(&net, "matmul", text_of("'%%s','%s'", weights.text).text, "");
        network_check(&check, &net, (network_run){2, true, true, NULL});
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* A chain of convs that share their weights. */
static graft_memory_info chain_memory(const op_check *check, int convs, int channels, int side) {
    char *nodes = NULL;
    for (int i = 0; i < convs; i++)
        test_append(&nodes,
                    ",{'op':'conv','inputs':['x%d','w'],'outputs':['x%d'],'attrs':{'padding':1}}",
                    i, i + 1);
    graft_graph *graph = test_graph(
        check->runtime,
        "{'graft':1,'inputs':[{'name':'x0','dtype':'f32','shape':[1,%d,%d,%d]},"
        "{'name':'w','dtype':'f32','shape':[%d,%d,3,3]}],'nodes':[%s],'outputs':['x%d']}",
        channels, side, side, channels, channels, nodes + 1, convs);
    test_tensors inputs = test_random_inputs(graph, 1);
    graft_executor *executor = test_executor_fixing(graph, check->backend, &inputs, 1);
    graft_report *report = NULL;
    ck_assert_int_eq(graft_report_create(executor, &report, NULL), GRAFT_OK);
    const graft_memory_info memory = *report->memory;
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    test_tensors_free(&inputs);
    graft_graph_destroy(graph);
    free(nodes);
    return memory;
}

START_TEST(a_lean_kernel_needs_little_more_than_one_copy_of_its_weights) {
    op_check check = begin_lean();
    const graft_memory_info memory = chain_memory(&check, 1, 256, 32);
    ck_assert_uint_eq(memory.packed, 0);
    ck_assert_uint_le(memory.arena, sizeof(float[256][256][9]) * 5 / 4);
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(a_tiny_conv_has_a_small_kernel) {
    enum { CONVS = 300, MOST_BYTES = 3000 };
    op_check check = op_check_begin(0);
    const size_t simd = chain_memory(&check, CONVS, 1, 4).total;
    check.backend = "cpu_ref"; /* has no kernel, so this is the core's share */
    ck_assert_uint_le(simd, chain_memory(&check, CONVS, 1, 4).total + CONVS * MOST_BYTES);
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Each worker that has a piece needs a workspace. What is brief depends on the lanes. */
START_TEST(a_brief_layer_is_planned_as_for_one_worker) {
    const char *plugin = BUILD_DIR "/tests/cpu_simd/.libs/simd_wide" PLUGIN_SUFFIX;
    size_t arenas[2];
    for (uint32_t i = 0; i < 2; i++) {
        const graft_runtime_options options = {.size = sizeof options, .threads = 1 + i};
        op_check check = {.backend = "simd_wide"};
        ck_assert_int_eq(graft_runtime_create(&options, &check.runtime, NULL), GRAFT_OK);
        ck_assert_int_eq(graft_plugin_load(check.runtime, plugin, NULL), GRAFT_OK);
        arenas[i] = chain_memory(&check, 1, 96, 1).arena;
        graft_runtime_destroy(check.runtime);
    }
    ck_assert_uint_eq(arenas[0], arenas[1]);
}
END_TEST

static void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, random_convolutions_match_the_reference, 0, OP_ISAS);
    tcase_add_loop_test(tests, odd_values_reach_only_the_outputs_that_they_are_part_of, 0, OP_ISAS);
    tcase_add_loop_test(tests, random_neighbours_are_fused_correctly, 0, OP_ISAS);
    tcase_add_loop_test(tests, what_surrounds_a_conv_takes_no_step, 0, OP_ISAS);
    tcase_add_loop_test(tests, layers_run_in_bands, 0, OP_ISAS);
    tcase_add_loop_test(tests, enlarging_layers_shuffle_in_the_same_step, 0, OP_ISAS);
    tcase_add_loop_test(tests, one_constant_serves_different_convolutions, 0, OP_ISAS);
    tcase_add_loop_test(tests, small_images_are_split_by_channels, 0, OP_ISAS);
    tcase_add_test(tests, lean_kernels_match_the_reference);
    tcase_add_test(tests, a_lean_kernel_needs_little_more_than_one_copy_of_its_weights);
    tcase_add_test(tests, a_tiny_conv_has_a_small_kernel);
    if (OP_ISAS > 1)
        tcase_add_test(tests, a_brief_layer_is_planned_as_for_one_worker);
    tcase_add_test(tests, many_workers_get_a_correct_plan);
    tcase_add_loop_test(tests, huge_distances_cost_nothing, 0, 3);
    tcase_add_loop_test(tests, narrow_groups_with_long_strides_keep_to_their_workspace, 0, OP_ISAS);
    tcase_add_loop_test(tests, a_large_step_can_be_spread_over_frames, 0, OP_ISAS);
    tcase_add_loop_test(tests, long_sums_stay_accurate, 0, OP_ISAS);
    tcase_add_loop_test(tests, random_matmuls_match_the_reference, 0, OP_ISAS);
}

int main(void) {
    return test_main("cpu_simd conv", add_tests);
}
