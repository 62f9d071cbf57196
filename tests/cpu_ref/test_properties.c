/* Identities that cpu_ref must satisfy, whatever any other library says. */
#include "support/support.h"

#include <math.h>

enum { ROUNDS = 60, AXES = 3 };

/* A random convolution from `x` to `y` over one to three axes. */
typedef struct geometry {
    int axes;
    int64_t groups, group_in, group_out;
    int64_t x[AXES], y[AXES], kernel[AXES], stride[AXES], dilation[AXES];
    int64_t padding[2 * AXES];
    int64_t left_over[AXES]; /* of the padded input, past the last window */
} geometry;

static geometry random_geometry(uint64_t *state) {
    geometry g = {.axes = (int)test_random_int(state, 1, AXES)};
    g.groups = test_random_int(state, 1, 3);
    g.group_in = test_random_int(state, 1, 3);
    g.group_out = test_random_int(state, 1, 3);
    for (int i = 0; i < g.axes; i++) {
        g.kernel[i] = test_random_int(state, 1, 3);
        g.stride[i] = test_random_int(state, 1, 3);
        g.dilation[i] = test_random_int(state, 1, 3);
        g.padding[i] = test_random_int(state, 0, 3);
        g.padding[g.axes + i] = test_random_int(state, 0, 3);
        int64_t slack = test_random_int(state, 0, g.axes == 1 ? 900 : 5);
        g.x[i] = (g.kernel[i] - 1) * g.dilation[i] + 1 + slack;
        slack += g.padding[i] + g.padding[g.axes + i];
        g.y[i] = slack / g.stride[i] + 1;
        g.left_over[i] = slack % g.stride[i];
    }
    return g;
}

static test_tensor random_tensor(const geometry *g, int64_t first, int64_t second,
                                 const int64_t *sizes, uint64_t *state) {
    int64_t shape[2 + AXES] = {first, second, sizes[0], sizes[1], sizes[2]};
    test_tensor tensor = test_tensor_create(GRAFT_F32, 2 + g->axes, shape);
    test_fill_random(&tensor, state);
    return tensor;
}

/* One image on either side of the convolution, and its weights. */
static test_tensors random_operands(const geometry *g, bool transposed, uint64_t *state) {
    int64_t out = g->groups * g->group_out;
    test_tensors t = {.count = 2};
    t.at[0] = transposed ? random_tensor(g, 1, out, g->y, state)
                         : random_tensor(g, 1, g->groups * g->group_in, g->x, state);
    t.at[1] = random_tensor(g, out, g->group_in, g->kernel, state);
    return t;
}

static void append_list(char **text, const char *name, const int64_t *values, int count) {
    test_append(text, ",'%s':", name);
    for (int i = 0; i < count; i++)
        test_append(text, "%c%lld", i ? ',' : '[', (long long)values[i]);
    test_append(text, "]");
}

static test_tensor run_node(const char *op, const char *attrs, const test_tensors *inputs) {
    char *declared = NULL;
    for (size_t i = 0; i < inputs->count; i++) {
        char *shape = test_shape_text(&inputs->at[i]);
        test_append(&declared, "%s%s ", graft_dtype_name(inputs->at[i].dtype), shape);
        free(shape);
    }
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_node(runtime, op, declared, attrs);
    test_tensor result = test_run_on(graph, "cpu_ref", inputs).at[0];
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    free(declared);
    return result;
}

static test_tensor convolve(const geometry *g, bool transposed, test_tensor x,
                            test_tensor weights) {
    char *attrs =
        test_format("'transposed':%s,'groups':%d", transposed ? "true" : "false", (int)g->groups);
    append_list(&attrs, "stride", g->stride, g->axes);
    append_list(&attrs, "dilation", g->dilation, g->axes);
    append_list(&attrs, "padding", g->padding, 2 * g->axes);
    if (transposed)
        append_list(&attrs, "output_padding", g->left_over, g->axes);
    test_tensor y = run_node("conv", attrs, &(test_tensors){2, {x, weights}});
    free(attrs);
    return y;
}

/* Adds the terms' squares to `squares`. */
static double dot(const test_tensor *a, const test_tensor *b, double *squares) {
    ck_assert_uint_eq(a->count, b->count);
    double sum = 0;
    for (size_t i = 0; i < a->count; i++) {
        double term = test_get(a, i) * test_get(b, i);
        sum += term;
        *squares += term * term;
    }
    return sum;
}

START_TEST(transposed_is_the_adjoint) {
    uint64_t state = (uint64_t)_i;
    geometry g = random_geometry(&state);
    test_tensors t = random_operands(&g, false, &state);
    test_tensor y = t.at[t.count++] = random_tensor(&g, 1, g.groups * g.group_out, g.y, &state);
    test_tensor forward = t.at[t.count++] = convolve(&g, false, t.at[0], t.at[1]);
    test_tensor backward = t.at[t.count++] = convolve(&g, true, y, t.at[1]);
    double squares = 0;
    double difference = dot(&forward, &y, &squares) - dot(&t.at[0], &backward, &squares);
    ck_assert_double_le(fabs(difference), 1e-6 * sqrt(squares));
    test_tensors_free(&t);
}
END_TEST

/* One of `groups` equal parts along `axis`, before which all sizes are 1. */
static test_tensor part_of(test_tensor whole, int axis, int64_t groups, int64_t group) {
    whole.shape[axis] /= groups;
    whole.count /= (size_t)groups;
    whole.bytes /= (size_t)groups;
    whole.data = (char *)whole.data + (size_t)group * whole.bytes;
    return whole;
}

START_TEST(groups_are_separate_convolutions) {
    uint64_t state = (uint64_t)_i;
    bool transposed = _i % 2;
    geometry g = random_geometry(&state);
    test_tensors t = random_operands(&g, transposed, &state);
    test_tensor whole = t.at[t.count++] = convolve(&g, transposed, t.at[0], t.at[1]);
    geometry single = g;
    single.groups = 1;
    for (int64_t group = 0; group < g.groups; group++) {
        test_tensor alone = t.at[t.count++] =
            convolve(&single, transposed, part_of(t.at[0], 1, g.groups, group),
                     part_of(t.at[1], 0, g.groups, group));
        test_tensor part = part_of(whole, 1, g.groups, group);
        ck_assert(test_error(&part, &alone) == 0);
    }
    test_tensors_free(&t);
}
END_TEST

static test_tensor stuff_with_zeros(const geometry *g, const test_tensor *weights) {
    int64_t shape[2 + AXES] = {weights->shape[0], weights->shape[1]};
    for (int i = 0; i < g->axes; i++)
        shape[2 + i] = (g->kernel[i] - 1) * g->dilation[i] + 1;
    test_tensor stuffed = test_tensor_create(GRAFT_F32, weights->rank, shape);
    size_t next = 0;
    for (size_t index = 0; index < stuffed.count; index++) {
        bool tap = true;
        int64_t rest = (int64_t)index;
        for (int i = g->axes - 1; i >= 0; rest /= shape[2 + i--])
            tap = tap && rest % shape[2 + i] % g->dilation[i] == 0;
        test_set(&stuffed, index, tap ? test_get(weights, next++) : 0);
    }
    return stuffed;
}

START_TEST(dilation_is_a_kernel_stuffed_with_zeros) {
    uint64_t state = (uint64_t)_i;
    bool transposed = _i % 2;
    geometry g = random_geometry(&state);
    test_tensors t = random_operands(&g, transposed, &state);
    test_tensor dilated = t.at[t.count++] = convolve(&g, transposed, t.at[0], t.at[1]);
    test_tensor stuffed = t.at[t.count++] = stuff_with_zeros(&g, &t.at[1]);
    g.dilation[0] = g.dilation[1] = g.dilation[2] = 1;
    test_tensor dense = t.at[t.count++] = convolve(&g, transposed, t.at[0], stuffed);
    ck_assert(test_error(&dilated, &dense) == 0);
    test_tensors_free(&t);
}
END_TEST

/* Both are large enough to be spread over the workers. */
START_TEST(a_pointwise_convolution_is_a_matmul) {
    uint64_t state = 1;
    geometry g = {1, 1, 40, 30, {700}, {700}, {1}, {1}, {1}, {0}, {0}};
    test_tensors t = random_operands(&g, false, &state);
    test_tensor convolved = t.at[t.count++] = convolve(&g, false, t.at[0], t.at[1]);
    test_tensors factors = {2, {t.at[1], t.at[0]}};
    factors.at[0].rank = 2;
    test_tensor product = t.at[t.count++] = run_node("matmul", "", &factors);
    ck_assert(test_error(&convolved, &product) == 0);
    test_tensors_free(&t);
}
END_TEST

/* The image alternates between 1000 and 1002, so its sum is far past what f16 holds. */
static const struct {
    const char *op, *attrs;
    double even, odd;
} large_sums[] = {
    {"pool", "'function':'average'", 1001, 1001},
    {"reduce", "'function':'mean'", 1001, 1001},
    {"group_norm", "", -1, 1},
    {"layer_norm", "'axis':1", -1, 1},
};

START_TEST(f16_sums_survive_a_large_image) {
    test_tensors t = {1, {test_tensor_create(GRAFT_F16, 4, (int64_t[]){1, 1, 512, 768})}};
    for (size_t i = 0; i < t.at[0].count; i++)
        test_set(&t.at[0], i, i % 2 ? 1002 : 1000);
    test_tensor y = run_node(large_sums[_i].op, large_sums[_i].attrs, &t);
    size_t wrong = 0;
    for (size_t i = 0; i < y.count; i++)
        wrong += test_get(&y, i) != (i % 2 ? large_sums[_i].odd : large_sums[_i].even);
    ck_assert_uint_eq(wrong, 0);
    free(y.data);
    test_tensors_free(&t);
}
END_TEST

/* Large enough to be cut into several parts, which begin in the middle of an axis. */
START_TEST(walks_are_shared_without_a_seam) {
    enum { OUT = 131, IN = 257, TAPS = 9 };
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'inputs':[{'name':'w','dtype':'f32','shape':[%d,%d,%d]},"
        "{'name':'s','dtype':'f32','shape':[%d,1]}],'nodes':["
        "{'op':'transpose','inputs':['w'],'outputs':['swapped'],'attrs':{'perm':[1,0,2]}},"
        "{'op':'mul','inputs':['w','s'],'outputs':['scaled']},"
        "{'op':'reduce','inputs':['w'],'outputs':['norms'],'attrs':{'function':'l2','axes':[2]}}],"
        "'outputs':['swapped','scaled','norms']}",
        OUT, IN, TAPS, IN);
    test_tensors inputs = test_random_inputs(graph, 1);
    test_tensors found = test_run_on(graph, "cpu_ref", &inputs);
    size_t wrong = 0;
    for (size_t pair = 0; pair < (size_t)OUT * IN; pair++) {
        double squares = 0;
        for (size_t tap = 0; tap < TAPS; tap++) {
            double weight = test_get(&inputs.at[0], pair * TAPS + tap);
            wrong += test_get(&found.at[0], (pair % IN * OUT + pair / IN) * TAPS + tap) != weight;
            wrong += test_get(&found.at[1], pair * TAPS + tap) !=
                     (float)(weight * test_get(&inputs.at[1], pair % IN));
            squares += weight * weight;
        }
        wrong += test_get(&found.at[2], pair) != (float)sqrt(squares);
    }
    ck_assert_uint_eq(wrong, 0);
    test_tensors_free(&inputs);
    test_tensors_free(&found);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, walks_are_shared_without_a_seam);
    tcase_add_loop_test(tests, transposed_is_the_adjoint, 0, ROUNDS);
    tcase_add_loop_test(tests, groups_are_separate_convolutions, 0, ROUNDS);
    tcase_add_loop_test(tests, dilation_is_a_kernel_stuffed_with_zeros, 0, ROUNDS);
    tcase_add_test(tests, a_pointwise_convolution_is_a_matmul);
    tcase_add_loop_test(tests, f16_sums_survive_a_large_image, 0, TEST_COUNT(large_sums));
}

int main(void) {
    return test_main("cpu_ref properties", add);
}
