#include "network.h"

#include <math.h>

/* Reads the `error` in scope. */
#define MUST(call) ck_assert_msg((call) == GRAFT_OK, "%s", error.message)

text network_input(network *net, int rank, const int64_t *shape) {
    text name = text_of("in%d", net->input_count++);
    test_append(&net->inputs, ",{'name':'%s','dtype':'%s','shape':[%s]}", name.text, net->dtype,
                list_of(shape, rank).text);
    return name;
}

void network_node(network *net, const char *op, const char *operands, const char *attrs) {
    const char *mark = strstr(operands, "%s");
    text output = text_of("v%d", net->node_count++);
    test_append(&net->nodes, ",{'op':'%s','inputs':[%.*s%s%s],'outputs':['%s'],'attrs':{%s}}", op,
                (int)(mark - operands), operands, net->value.text, mark + 2, output.text, attrs);
    net->value = output;
}

static void transpose(network *net, const int64_t *perm) {
    network_node(net, "transpose", "'%s'",
                 text_of("'perm':[%s]", list_of(perm, net->rank).text).text);
}

network network_begin(const char *dtype, int rank, const int64_t *shape, bool channels_last) {
    network net = {.dtype = dtype, .rank = rank};
    int64_t stored[GRAFT_MAX_RANK], perm[GRAFT_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        perm[axis] = !channels_last || axis == 0 ? axis : axis == 1 ? rank - 1 : axis - 1;
        net.shape[axis] = stored[perm[axis]] = shape[axis];
    }
    net.value = network_input(&net, rank, stored);
    if (channels_last)
        transpose(&net, perm);
    return net;
}

void network_end_channels_last(network *net) {
    int64_t perm[GRAFT_MAX_RANK] = {0};
    for (int axis = 1; axis < net->rank; axis++)
        perm[axis] = axis + 1 < net->rank ? axis + 1 : 1;
    transpose(net, perm);
}

conv_shape plain_conv(int64_t out_channels, int64_t kernel, int64_t stride) {
    conv_shape conv = {.bias = true, .groups = 1, .out_channels = out_channels};
    for (int i = 0; i < MAX_SPATIAL; i++) {
        conv.kernel[i] = kernel;
        conv.stride[i] = stride;
        conv.dilation[i] = 1;
        conv.before[i] = conv.after[i] = kernel / 2;
    }
    return conv;
}

static int64_t output_size(const conv_shape *conv, int i, int64_t size) {
    int64_t window = (conv->kernel[i] - 1) * conv->dilation[i] + 1;
    int64_t padding = conv->before[i] + conv->after[i];
    if (conv->transposed)
        return (size - 1) * conv->stride[i] + window - padding + conv->output_padding[i];
    return size + padding < window ? 0 : (size + padding - window) / conv->stride[i] + 1;
}

bool network_conv(network *net, const conv_shape *conv) {
    int spatial = net->rank - 2;
    int64_t weights[GRAFT_MAX_RANK] = {conv->out_channels, net->shape[1]};
    if (conv->transposed) {
        weights[0] = net->shape[1];
        weights[1] = conv->out_channels;
    }
    weights[1] /= conv->groups;
    for (int i = 0; i < spatial; i++)
        if (output_size(conv, i, net->shape[i + 2]) < 1)
            return false;
    for (int i = 0; i < spatial; i++) {
        weights[i + 2] = conv->kernel[i];
        net->shape[i + 2] = output_size(conv, i, net->shape[i + 2]);
    }
    net->shape[1] = conv->out_channels;
    text operands = text_of("'%%s','%s'", network_input(net, net->rank, weights).text);
    if (conv->bias)
        operands = text_of("%s,'%s'", operands.text, network_input(net, 1, &net->shape[1]).text);
    text attrs =
        text_of("'groups':%d,'stride':[%s],'dilation':[%s],'padding':[%s,%s]", (int)conv->groups,
                list_of(conv->stride, spatial).text, list_of(conv->dilation, spatial).text,
                list_of(conv->before, spatial).text, list_of(conv->after, spatial).text);
    if (conv->transposed)
        attrs = text_of("%s,'transposed':true,'output_padding':[%s]", attrs.text,
                        list_of(conv->output_padding, spatial).text);
    network_node(net, "conv", operands.text, attrs.text);
    return true;
}

static graft_executor *make_executor(const op_check *check, graft_graph *graph,
                                     const test_tensors *inputs, network_run run) {
    graft_binding bindings[TEST_MAX_TENSORS];
    graft_executor_options options = {.size = sizeof options,
                                      .bindings = bindings,
                                      .backends = check->backend,
                                      .threads = run.threads};
    for (size_t i = 1; run.constant_weights && i < inputs->count; i++)
        bindings[options.binding_count++] =
            (graft_binding){.size = sizeof *bindings,
                            .name = graft_graph_input(graph, i)->name,
                            .values = inputs->at[i].data,
                            .values_size = inputs->at[i].bytes};
    graft_executor *executor = NULL;
    graft_error error = {""};
    MUST(graft_executor_create(graph, &options, &executor, &error));
    return executor;
}

static network_outcome describe(const graft_executor *executor) {
    network_outcome outcome = {0};
    graft_report *report = NULL;
    graft_error error = {""};
    MUST(graft_report_create(executor, &report, &error));
    for (size_t i = 0; i < report->node_count; i++) {
        const graft_node_info *node = report->nodes[i];
        if (node->step < outcome.steps)
            continue;
        outcome.steps = node->step + 1;
        outcome.kernels = text_of("%s[%s]", outcome.kernels.text, node->kernel);
    }
    graft_report_destroy(report);
    return outcome;
}

static int check_split_run(graft_executor *executor, const test_tensors *inputs,
                           const test_tensor *whole, const char *json) {
    graft_input in[TEST_MAX_TENSORS];
    for (size_t i = 0; i < inputs->count; i++)
        in[i] = (graft_input){.data = inputs->at[i].data, .bytes = inputs->at[i].bytes};
    test_tensor split = test_tensor_create(whole->dtype, whole->rank, whole->shape);
    graft_output out = {.data = split.data, .bytes = split.bytes};
    graft_error error = {""};
    MUST(graft_submit(executor, in, inputs->count, &out, 1, &error));
    int polls = 1;
    while (graft_poll(executor, 0, &error) == GRAFT_PENDING)
        polls++;
    ck_assert_msg(memcmp(split.data, whole->data, split.bytes) == 0, "a split run differs: %s",
                  json);
    free(split.data);
    return polls;
}

/* Leaves the inputs as their magnitudes. */
static double element_error(graft_graph *graph, test_tensors *inputs, const test_tensor *found,
                            const test_tensor *expected) {
    for (test_tensor *input = inputs->at; input < inputs->at + inputs->count; input++)
        for (size_t i = 0; i < input->count; i++)
            test_set(input, i, fabs(test_get(input, i)));
    test_tensors magnitudes = test_run_on(graph, "cpu_ref", inputs);
    double error = test_element_error(found, expected, magnitudes.at);
    test_tensors_free(&magnitudes);
    return error;
}

static double bound(const test_tensor *result, const network_outcome *outcome, network_run run) {
    enum { WINOGRAD = 5, F16_MODEL = 5 };
    double tolerance = test_tolerance(result->dtype);
    if (result->dtype == GRAFT_F16)
        return run.lone_sum ? tolerance : F16_MODEL * tolerance;
    return strstr(outcome->kernels.text, "winograd") ? WINOGRAD * tolerance : tolerance;
}

network_outcome network_check(op_check *check, network *net, network_run run) {
    char *json = test_format("{'graft':1,'inputs':[%s],'nodes':[%s],'outputs':['%s']}",
                             net->inputs + 1, net->nodes + 1, net->value.text);
    graft_graph *graph = test_graph(check->runtime, "%s", json);
    test_tensors inputs = test_random_inputs(graph, test_random(&check->seed));
    if (run.edit)
        run.edit(check, &inputs);
    graft_executor *executor = make_executor(check, graph, &inputs, run);
    network_outcome outcome = describe(executor);
    test_tensors found = test_run(executor, &inputs);
    test_tensors expected = test_run_on(graph, "cpu_ref", &inputs);
    double error = test_error(found.at, expected.at);
    outcome.polls = check_split_run(executor, &inputs, found.at, json);
    if (run.lone_sum) {
        /* Among so few elements, one that cancels could sway the norm. */
        enum { FEW = 16 };
        error = fmax(found.at->count < FEW ? 0 : error,
                     element_error(graph, &inputs, found.at, expected.at));
    }
    ck_assert_msg(error <= bound(found.at, &outcome, run), "%s %s on %u threads is off by %g: %s",
                  check->backend, outcome.kernels.text, run.threads, error, json);
    test_tensors_free(&found);
    test_tensors_free(&expected);
    test_tensors_free(&inputs);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    free(json);
    free(net->inputs);
    free(net->nodes);
    return outcome;
}
