/* gpu_not_finite BACKEND: feeds NaN and infinities to convolutions, against cpu_ref.
 *
 * No element may hide one, and a finite result must be right. A kernel that works on tiles may
 * spread NaN to an element's neighbours, which is counted, but never to another sample. */
#include "tools/common/ndarray.h"
#include "tools/common/text.h"

#include <math.h>
#include <stdlib.h>

enum { X, WEIGHTS, BIAS, INPUTS };
enum { SAMPLES = 2 };

static const struct layer {
    const char *name, *x, *weights, *attrs;
    int outputs;
} layers[] = {
    {"dense", "16,7,9", "16,16,3,3", "\"padding\":1", 16},
    {"pointwise", "32,5,6", "24,32,1,1", "", 24},
    {"first layer", "3,9,8", "16,3,3,3", "\"stride\":2,\"padding\":[0,1,1,0]", 16},
    {"last layer", "16,6,7", "3,16,3,3", "\"padding\":1", 3},
    {"depthwise", "16,6,7", "16,1,3,3", "\"padding\":1,\"groups\":16", 16},
    {"transposed", "16,4,5", "16,8,4,4", "\"transposed\":true,\"stride\":2,\"padding\":1", 8},
};

static graft_error error;

static void require(bool holds) {
    if (!holds)
        exit(complain(EXIT_FAILED, "%s", error.message));
}

static graft_graph *load(graft_runtime *runtime, const struct layer *layer, const char *type,
                         bool relu) {
    char json[1024];
    int length = snprintf(
        json, sizeof json,
        "{\"graft\":1,\"inputs\":[{\"name\":\"x\",\"dtype\":\"%s\",\"shape\":[%d,%s]},"
        "{\"name\":\"w\",\"dtype\":\"%s\",\"shape\":[%s]},"
        "{\"name\":\"b\",\"dtype\":\"%s\",\"shape\":[%d]}],\"nodes\":["
        "{\"op\":\"conv\",\"inputs\":[\"x\",\"w\",\"b\"],\"outputs\":[\"c\"],\"attrs\":{%s}},"
        "{\"op\":\"relu\",\"inputs\":[\"c\"],\"outputs\":[\"r\"]}],\"outputs\":[\"%s\"]}",
        type, SAMPLES, layer->x, type, layer->weights, type, layer->outputs, layer->attrs,
        relu ? "r" : "c");
    graft_graph *graph = NULL;
    require(!graft_graph_load_memory(runtime, json, (size_t)length, NULL, &graph, &error));
    return graph;
}

static void create_array(const graft_port *port, ndarray *array) {
    require(ndarray_create(array, port->dtype, port->rank, port->shape, &error));
}

static void run(graft_graph *graph, const char *backend, const ndarray *inputs, ndarray *result) {
    graft_executor_options options = {.size = sizeof options, .backends = backend};
    graft_executor *executor = NULL;
    require(!graft_executor_create(graph, &options, &executor, &error));
    create_array(graft_executor_output(executor, 0), result);
    graft_input given[INPUTS];
    for (int i = 0; i < INPUTS; i++)
        given[i] = (graft_input){.data = inputs[i].data, .bytes = inputs[i].bytes};
    graft_output output = {.data = result->data, .bytes = result->bytes};
    require(!graft_run(executor, given, INPUTS, &output, 1, &error));
    graft_executor_destroy(executor);
}

static bool judge(const ndarray *result, const ndarray *expected) {
    size_t not_finite = 0, spread = 0, wrong = 0;
    for (size_t i = 0; i < expected->count; i++) {
        double got = ndarray_get(result, i), wanted = ndarray_get(expected, i);
        not_finite += !isfinite(wanted);
        if (isnan(got) && !isnan(wanted))
            ++*(i < expected->count / SAMPLES ? &spread : &wrong);
        else if (!isnan(got) && got != wanted)
            wrong += !isfinite(wanted) || !(fabs(got - wanted) <= 1e-2 * (1 + fabs(wanted)));
    }
    printf("%zu of %zu not finite, %zu more became NaN, %zu wrong\n", not_finite, expected->count,
           spread, wrong);
    return not_finite > 0 && wrong == 0;
}

static bool check(graft_graph *graph, const char *backend) {
    ndarray inputs[INPUTS], result, expected;
    uint64_t random = 1;
    for (int i = 0; i < INPUTS; i++) {
        create_array(graft_graph_input(graph, i), &inputs[i]);
        ndarray_randomize(&inputs[i], &random);
    }
    /* At the first, a middle and the last pixel of the first sample. */
    size_t sample = inputs[X].count / SAMPLES, plane = sample / (size_t)inputs[X].shape[1];
    ndarray_set(&inputs[X], 0, NAN);
    ndarray_set(&inputs[X], plane + plane / 2, INFINITY);
    ndarray_set(&inputs[X], sample - 1, -INFINITY);
    run(graph, "cpu_ref", inputs, &expected);
    run(graph, backend, inputs, &result);
    bool passed = judge(&result, &expected);
    for (int i = 0; i < INPUTS; i++)
        ndarray_free(&inputs[i]);
    ndarray_free(&result);
    ndarray_free(&expected);
    return passed;
}

int main(int argc, char **argv) {
    if (argc != 2)
        return complain(EXIT_BAD_INPUT, "usage: gpu_not_finite BACKEND");
    graft_runtime *runtime = NULL;
    require(!graft_runtime_create(NULL, &runtime, &error));
    bool passed = true;
    for (size_t i = 0; i < 4 * (sizeof layers / sizeof *layers); i++) {
        const char *type = i % 2 ? "f16" : "f32";
        bool relu = i / 2 % 2;
        graft_graph *graph = load(runtime, &layers[i / 4], type, relu);
        printf("%s in %s%s: ", layers[i / 4].name, type, relu ? ", with ReLU" : "");
        fflush(stdout);
        passed &= check(graph, argv[1]);
        graft_graph_destroy(graph);
    }
    graft_runtime_destroy(runtime);
    return passed ? EXIT_DONE : EXIT_FAILED;
}
