/* Random graphs give the reference's results, whatever the backends, rules, options and faults. */
#include "scene.h"

#include <math.h>

enum { RANK = 4, MOST_NODES = 14, MOST_VALUES = 2 * MOST_NODES + 2, MOST_ELEMENTS = 3000 };
enum { BATCHES = 15, GRAPHS_PER_BATCH = 30, TRIALS_PER_GRAPH = 8 };

typedef struct shape {
    int at[RANK];
} shape;

/* Value i is named "vi". */
typedef struct builder {
    uint64_t random;
    char *inputs, *constants, *nodes;
    shape shapes[MOST_VALUES];
    int count, input_count, constant_count;
} builder;

static int pick(builder *b, int least, int most) {
    return (int)test_random_int(&b->random, least, most);
}

#define ONE_OF(b, array) ((array)[pick(b, 0, TEST_COUNT(array) - 1)])
#define AXES(s) (s).at[0], (s).at[1], (s).at[2], (s).at[3]

static int elements(shape s) {
    return s.at[0] * s.at[1] * s.at[2] * s.at[3];
}

static int add_input(builder *b, shape s) {
    test_append(&b->inputs, ",{'name':'v%d','dtype':'f32','shape':[%d,%d,%d,%d]}", b->count,
                AXES(s));
    b->input_count++;
    b->shapes[b->count] = s;
    return b->count++;
}

/* Named "ci", with the first `rank` axes of `s`, and values within `spread` of `centre`. */
static int add_constant(builder *b, int rank, shape s, double centre, double spread) {
    int count = 1;
    test_append(&b->constants, ",{'name':'c%d','dtype':'f32','shape':[", b->constant_count);
    for (int axis = 0; axis < rank; count *= s.at[axis++])
        test_append(&b->constants, "%s%d", axis ? "," : "", s.at[axis]);
    char *values = test_format("%s", "");
    for (int i = 0; i < count; i++)
        test_append(&values, "%s%.3f", i ? "," : "",
                    centre + spread * test_random_real(&b->random));
    test_append(&b->constants, "],'values':[%s]}", values);
    free(values);
    return b->constant_count++;
}

/* `format` gives the node's op, inputs and attributes. */
GRAFT_PRINTF(3, 4) static void add_node(builder *b, shape s, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = test_vformat(format, arguments);
    va_end(arguments);
    test_append(&b->nodes, ",{'outputs':['v%d'],%s}", b->count, text);
    free(text);
    b->shapes[b->count++] = s;
}

/* Any value that has the shape `s`, except on the axis `loose`; -1 if there is none. */
static int find_like(builder *b, shape s, int loose) {
    int start = pick(b, 0, b->count - 1);
    for (int i = 0; i < b->count; i++) {
        int index = (start + i) % b->count;
        shape other = b->shapes[index];
        if (loose >= 0)
            other.at[loose] = s.at[loose];
        if (memcmp(&other, &s, sizeof s) == 0)
            return index;
    }
    return -1;
}

static void add_conv(builder *b, int x, shape s) {
    static const int widths[] = {1, 1, 2, 3, 4, 8, 16};
    if (!elements(s) || s.at[1] > 32)
        return;
    int groups = pick(b, 0, 3) ? 1 : s.at[1];
    int out = groups * (groups > 1 ? 1 : ONE_OF(b, widths));
    int kernel = pick(b, 0, 2) ? 1 : 3;
    bool transposed = !pick(b, 0, 3);
    shape weights = {
        {transposed ? s.at[1] : out, (transposed ? out : s.at[1]) / groups, kernel, kernel}};
    int w = add_constant(b, RANK, weights, 0, 1 / (kernel * sqrt((double)s.at[1] / groups)));
    int bias = add_constant(b, 1, (shape){{out}}, 0, 1);
    char *last = pick(b, 0, 1) ? test_format("c%d", bias) : test_format("%s", "");
    s.at[1] = out;
    add_node(b, s,
             "'op':'conv','inputs':['v%d','c%d','%s'],"
             "'attrs':{'groups':%d,'padding':%d,'transposed':%s}",
             x, w, last, groups, kernel / 2, transposed ? "true" : "false");
    free(last);
}

static void add_pad(builder *b, int x, shape s) {
    int top = pick(b, 0, 1);
    int right = pick(b, 0, 2);
    s.at[2] += top;
    s.at[3] += right;
    add_node(b, s, "'op':'pad','inputs':['v%d'],'attrs':{'padding':[0,0,%d,0,0,0,0,%d],'value':%d}",
             x, top, right, !pick(b, 0, 3));
}

static void add_batch_norm(builder *b, int x, shape s) {
    int first = b->constant_count;
    for (int i = 0; i < 4; i++)
        add_constant(b, 1, (shape){{s.at[1]}}, 1, 0.3);
    add_node(b, s, "'op':'batch_norm','inputs':['v%d','c%d','c%d','c%d','c%d']", x, first,
             first + 1, first + 2, first + 3);
}

static void add_unary(builder *b, int x, shape s) {
    static const char *const ops[] = {"relu", "sigmoid", "tanh", "neg", "leaky_relu", "identity"};
    add_node(b, s, "'op':'%s','inputs':['v%d']", ONE_OF(b, ops), x);
}

static void add_binary(builder *b, int x, shape s) {
    static const char *const ops[] = {"add", "add", "mul", "mul", "sub", "max"};
    shape other = s;
    for (int axis = 0, broadcasts = pick(b, 0, 1); broadcasts && axis < RANK; axis++)
        other.at[axis] = pick(b, 0, 3) >= (axis == 1 ? 3 : 1) ? 1 : s.at[axis];
    int y = find_like(b, other, -1);
    bool is_constant = y < 0 || (elements(other) < 64 && pick(b, 0, 1));
    char names[2][16];
    int side = pick(b, 0, 1);
    (void)snprintf(names[side], sizeof names[0], "v%d", x);
    (void)snprintf(names[!side], sizeof names[0], "%c%d", is_constant ? 'c' : 'v',
                   is_constant ? add_constant(b, RANK, other, 0, 1) : y);
    add_node(b, s, "'op':'%s','inputs':['%s','%s']", ONE_OF(b, ops), names[0], names[1]);
}

static void add_reordering(builder *b, int x, shape s) {
    shape perm = {{0, 1, 2, 3}};
    shape result;
    for (int turns = pick(b, 1, 2); turns > 0; turns--) {
        int i = pick(b, 0, RANK - 1);
        int j = pick(b, 1, RANK - 1);
        int held = perm.at[i];
        perm.at[i] = perm.at[j];
        perm.at[j] = held;
    }
    for (int axis = 0; axis < RANK; axis++)
        result.at[axis] = s.at[perm.at[axis]];
    if (pick(b, 0, 1))
        add_node(b, result, "'op':'transpose','inputs':['v%d'],'attrs':{'perm':[%d,%d,%d,%d]}", x,
                 AXES(perm));
    else
        add_node(b, result,
                 "'op':'reshape','inputs':['v%d'],"
                 "'attrs':{'shape':[%d,%d,%d,%d],'allow_zero':true}",
                 x, AXES(result));
}

static void add_slice(builder *b, int x, shape s) {
    int axis = pick(b, 0, 1) ? 1 : pick(b, 0, RANK - 1);
    int start = pick(b, 0, s.at[axis] / 2);
    int end = s.at[axis] && pick(b, 0, 7) ? pick(b, start + 1, s.at[axis]) : start;
    s.at[axis] = end - start;
    add_node(b, s, "'op':'slice','inputs':['v%d'],'attrs':{'starts':[%d],'ends':[%d],'axes':[%d]}",
             x, start, end, axis);
}

static void add_sum(builder *b, int x, shape s) {
    int axis = pick(b, 0, RANK - 1);
    s.at[axis] = 1;
    add_node(b, s, "'op':'reduce','inputs':['v%d'],'attrs':{'function':'sum','axes':[%d]}", x,
             axis);
}

static void add_concat(builder *b, int x, shape s) {
    int axis = pick(b, 0, 3) ? 1 : pick(b, 0, RANK - 1);
    char *inputs = test_format("'v%d'", x);
    for (int more = pick(b, 1, 2); more > 0; more--) {
        int y = find_like(b, s, axis);
        s.at[axis] += b->shapes[y].at[axis];
        test_append(&inputs, ",'v%d'", y);
    }
    add_node(b, s, "'op':'concat','inputs':[%s],'attrs':{'axis':%d}", inputs, axis);
    free(inputs);
}

static char *random_graph(builder *b) {
    static void (*const adders[])(builder *, int, shape) = {
        add_conv,  add_conv,   add_conv,   add_conv,   add_pad,    add_batch_norm,
        add_unary, add_unary,  add_binary, add_binary, add_binary, add_reordering,
        add_slice, add_concat, add_concat, add_concat, add_sum,    add_reordering};
    shape s = {{pick(b, 1, 2), 1, pick(b, 1, 4), pick(b, 1, 5)}};
    for (int inputs = pick(b, 1, 2); inputs > 0; inputs--) {
        s.at[1] = pick(b, 0, 3) ? pick(b, 1, 4) : 8;
        add_input(b, s);
    }
    add_constant(b, 0, s, 0, 1); /* so that neither list is empty */
    add_unary(b, 0, b->shapes[0]);
    for (int left = pick(b, 2, MOST_NODES); left > 0; left--) {
        int x = pick(b, 0, 1) ? b->count - 1 : pick(b, 0, b->count - 1);
        if (elements(b->shapes[x]) <= MOST_ELEMENTS)
            ONE_OF(b, adders)(b, x, b->shapes[x]);
    }
    char *json = test_format("{'graft':1,'inputs':[%s],'constants':[%s],'nodes':[%s],'outputs':[",
                             b->inputs + 1, b->constants + 1, b->nodes + 1);
    for (int i = 0; i < b->count - 1; i++)
        if (!pick(b, 0, i < b->count - 3 ? 7 : 1))
            test_append(&json, "'v%d',", i);
    test_append(&json, "'v%d']}", b->count - 1);
    free(b->inputs);
    free(b->constants);
    free(b->nodes);
    return json;
}

/* Relative to the largest value in the graph's results, since a small one may be all rounding. */
static double worst_error(const test_tensors *results, const test_tensors *expected) {
    double largest = 1;
    double worst = 0;
    for (size_t i = 0; i < results->count; i++) {
        for (size_t j = 0; j < results->at[i].count; j++) {
            double wanted = test_get(&expected->at[i], j);
            double distance = fabs(test_get(&results->at[i], j) - wanted);
            worst = isnan(distance) ? INFINITY : fmax(worst, distance);
            largest = fmax(largest, fabs(wanted));
        }
    }
    return worst / largest;
}

static char *random_rules(builder *b) {
    static const char *const backends[] = {"cpu_simd", "cpu_simd", "mock", "vault", "cellar"};
    static const char *const ops[] = {"conv",  "conv:transposed", "concat", "unary",     "binary",
                                      "slice", "convert",         "pad",    "batch_norm"};
    char *rules = test_format("%s", "");
    for (int left = pick(b, 0, 4); left > 0; left--) {
        const char *backend = ONE_OF(b, backends);
        test_append(&rules, "%s%s:%s", *rules ? "," : "", backend, ONE_OF(b, ops));
    }
    return rules;
}

/* Some inputs are fixed, and with `use_device` some buffers lie in the vault. */
static size_t bind_ports(builder *b, const scene *in, bool use_device, graft_binding *bindings) {
    size_t inputs = in->inputs.count;
    for (size_t i = 0; i < inputs + in->expected.count; i++) {
        const graft_port *port = i < inputs ? graft_graph_input(in->graph, i)
                                            : graft_graph_output(in->graph, i - inputs);
        bindings[i] = (graft_binding){sizeof *bindings, port->name, .output = i >= inputs};
        if (use_device && pick(b, 0, 1)) {
            bindings[i].domain = "vault";
        } else if (i < inputs && !pick(b, 0, 9)) {
            bindings[i].values = in->inputs.at[i].data;
            bindings[i].values_size = in->inputs.at[i].bytes;
        }
    }
    return inputs + in->expected.count;
}

static void *on_device(void *handle) {
    return mock_address(&(graft_buffer){.domain = "vault", .handle = handle});
}

/* The tensor's own memory, or a copy on the device. */
static void *lend(const test_tensor *tensor, const graft_binding *binding) {
    if (!binding->domain)
        return tensor->data;
    void *handle = mock_device_allocate(tensor->bytes + 1);
    if (tensor->bytes)
        memcpy(on_device(handle), tensor->data, tensor->bytes);
    return handle;
}

static void take_back(const test_tensor *tensor, const graft_binding *binding, void *handle) {
    if (binding->domain && tensor->bytes)
        memcpy(tensor->data, on_device(handle), tensor->bytes);
    if (binding->domain)
        mock_device_release(handle);
}

static graft_status run_bound(graft_executor *executor, const scene *in,
                              const graft_binding *bindings, test_tensors *results,
                              graft_error *error) {
    graft_input inputs[TEST_MAX_TENSORS];
    graft_output outputs[TEST_MAX_TENSORS];
    size_t count = in->inputs.count;
    for (size_t i = 0; i < count; i++)
        inputs[i] = (graft_input){.data = lend(&in->inputs.at[i], &bindings[i]),
                                  .bytes = in->inputs.at[i].bytes};
    for (size_t i = 0; i < in->expected.count; i++) {
        const test_tensor *like = &in->expected.at[i];
        results->at[results->count++] = test_tensor_create(like->dtype, like->rank, like->shape);
        outputs[i] = (graft_output){.data = lend(&results->at[i], &bindings[count + i]),
                                    .bytes = like->bytes};
    }
    graft_status status = graft_run(executor, inputs, count, outputs, results->count, error);
    for (size_t i = 0; i < count; i++)
        take_back(&in->inputs.at[i], &bindings[i], (void *)inputs[i].data);
    for (size_t i = 0; i < results->count; i++)
        take_back(&results->at[i], &bindings[count + i], outputs[i].data);
    return status;
}

/* Every node is listed once, whatever became of it. */
static void check_report(const builder *b, scene *in, const graft_executor *executor) {
    scene_count(in, executor, NULL);
    int listed = 0;
    for (size_t i = 0; i < in->report->node_count; i++)
        listed += !in->report->nodes[i]->added;
    ck_assert_int_eq(listed, b->count - b->input_count);
}

static void run_trial(builder *b, scene *in, const char *json) {
    static const char *const orders[] = {"cpu_simd,cpu_ref",         "cpu_simd,cpu_ref",
                                         "cpu_simd,mock,cpu_ref",    "cpu_simd,vault,cpu_ref",
                                         "mock,cpu_simd,cpu_ref",    "vault,cpu_simd,cpu_ref",
                                         "keeper,cpu_simd,cpu_ref",  "keeper,cellar,vault,cpu_ref",
                                         "vault,cellar,mock,cpu_ref"};
    static const mock_moment moments[] = {AT_NO_TIME, AT_NO_TIME, AT_NO_TIME, AT_PREPARE,
                                          AT_LAUNCH,  AT_AWAIT,   AT_COPY,    AT_ALLOCATE};
    char *rules = random_rules(b);
    char *victim = test_format("v%d", pick(b, b->input_count, b->count - 1));
    graft_executor_options options = {.size = sizeof options, .deny = rules};
    options.backends = ONE_OF(b, orders);
    options.precision = pick(b, 0, 3) ? options.precision : GRAFT_PRECISION_F16;
    options.no_rewrites = !pick(b, 0, 7);
    options.no_fusion = !pick(b, 0, 5);
    options.verify = pick(b, 0, 7) ? GRAFT_VERIFY_OFF : GRAFT_VERIFY_MEMORY;
    mock.fuses = pick(b, 0, 1);
    mock_fail(NULL, victim, ONE_OF(b, moments), GRAFT_KERNEL_FAILED);
    mock.skip = mock.moment >= AT_COPY ? pick(b, 0, 3) : 0;
    /* A fault in copying or allocating ends a device, and with it the buffers that lie there. */
    graft_binding bindings[2 * TEST_MAX_TENSORS];
    options.bindings = bindings;
    options.binding_count = bind_ports(b, in, mock.moment < AT_COPY && !pick(b, 0, 2), bindings);

    graft_executor *executor;
    graft_error error = {""};
    test_tensors results = {0};
    graft_status status = graft_executor_create(in->graph, &options, &executor, &error);
    if (status == GRAFT_OK)
        status = run_bound(executor, in, bindings, &results, &error);
    double distance = status == GRAFT_OK ? worst_error(&results, &in->expected) : INFINITY;
    bool right = distance <= (options.precision == GRAFT_PRECISION_F16 ? 1e-2 : 1e-4);
    if (!right)
        (void)fprintf(stderr, "%s\n", json); /* too long for a message */
    ck_assert_msg(right, "off by %g on %s, denying '%s', precision %d, fault %d at %s: %s",
                  distance, options.backends, rules, (int)options.precision, (int)mock.moment,
                  victim, error.message);
    check_report(b, in, executor);
    mock.moment = AT_NO_TIME;
    graft_executor_destroy(executor);
    test_tensors_free(&results);
    free(victim);
    free(rules);
}

START_TEST(a_random_graph_equals_the_reference) {
    for (int i = 0; i < GRAPHS_PER_BATCH; i++) {
        builder b = {.random = (uint64_t)_i * GRAPHS_PER_BATCH + (uint64_t)i};
        char *json = random_graph(&b);
        scene s = scene_of(mock_runtime(NULL), json);
        for (int trial = 0; trial < TRIALS_PER_GRAPH; trial++)
            run_trial(&b, &s, json);
        scene_end(&s);
        free(json);
    }
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, a_random_graph_equals_the_reference, 0, BATCHES);
}

int main(void) {
    return test_main("random graphs", add);
}
