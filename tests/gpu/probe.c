/* What the GPU bundle cannot ask of the graft command. Symbols in MODEL's shapes become SIZE,
 * inputs are random, and results are compared with the CPU backends'.
 *
 *   gpu_probe time MODEL SIZE f32|f16 SECONDS BACKENDS...
 *     Times runs on the device, with inputs and outputs in its memory. One line of JSON per list.
 *   gpu_probe lose MODEL SIZE
 *     Makes the GPU fault, and checks that the same executor still gives the result.
 *   gpu_probe guest MODEL SIZE
 *     Makes and runs an executor while another thread keeps synchronising the device.
 *   gpu_probe compare RESULT.npy EXPECTED.npy f32|f16
 *     Holds a result to the bound for a whole model. It needs no GPU. */
#include "cuda/emulator/emulator.h"
#include "cuda_common/convert.h"
#include "tools/cli/model.h"
#include "tools/common/files.h"
#include "tools/common/ndarray.h"
#include "tools/common/text.h"
#include "tools/formats/npy.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#define CPU_BACKENDS "cpu_simd,cpu_ref"

enum { MAX_INPUTS = 8, MAX_PORTS = MAX_INPUTS + 1, MAX_RUNS = 2000 };
enum { PRECISION_ARGUMENT = 4, FIRST_LIST_ARGUMENT = 6 };

/* Ports are the inputs, and then the one output. */
typedef struct probe {
    cuda_gpu gpu;
    CUstream stream;
    model loaded;
    size_t input_count;
    graft_binding bindings[MAX_PORTS];
    ndarray arrays[MAX_PORTS], expected;
    CUdeviceptr addresses[MAX_PORTS];
    graft_precision precision;
    graft_error error;
    graft_reason reason;
    atomic_bool done; /* these three are for `guest` */
    long synchronised, refused;
} probe;

static void require(bool holds, const char *why) {
    if (!holds)
        exit(complain(EXIT_FAILED, "%s", why));
}

#define GRAFT(p, call, ...) require(call(__VA_ARGS__, &(p)->error) == GRAFT_OK, (p)->error.message)
#define CUDA(p, call, ...)                                                                         \
    require(CUDA_CALL(&(p)->gpu.driver, &(p)->reason, call, __VA_ARGS__) == GRAFT_OK,              \
            (p)->reason.text)

/* A symbol of the driver's that the plugins do not use, or NULL. */
#define QUOTE(name) #name
#define FIND(p, call) ((__typeof__(call) *)dlsym((p)->gpu.driver.library, QUOTE(call)))

/* ---- Executors and runs ---- */

static graft_executor *create(probe *p, const char *backends, bool on_device) {
    for (size_t i = 0; i <= p->input_count; i++)
        p->bindings[i].domain = on_device ? "cuda" : NULL;
    graft_executor_options wanted = {.size = sizeof wanted,
                                     .bindings = p->bindings,
                                     .binding_count = p->input_count + 1,
                                     .backends = backends,
                                     .precision = p->precision,
                                     .queue = on_device ? p->stream : NULL};
    graft_executor *executor = NULL;
    GRAFT(p, graft_executor_create, p->loaded.graph, &wanted, &executor);
    return executor;
}

typedef struct buffers {
    graft_input inputs[MAX_INPUTS];
    graft_output output;
} buffers;

static buffers buffers_of(const probe *p, bool on_device) {
    buffers all = {0};
    for (size_t i = 0; i <= p->input_count; i++) {
        void *data = on_device ? cuda_handle(p->addresses[i]) : p->arrays[i].data;
        if (i < p->input_count)
            all.inputs[i] = (graft_input){.data = data, .bytes = p->arrays[i].bytes};
        else
            all.output = (graft_output){.data = data, .bytes = p->arrays[i].bytes};
    }
    return all;
}

static double distance(const ndarray *result, const ndarray *expected) {
    double error = 0, norm = 0;
    for (size_t i = 0; i < expected->count; i++) {
        double value = ndarray_get(expected, i), difference = ndarray_get(result, i) - value;
        error += difference * difference;
        norm += value * value;
    }
    return sqrt(error / norm);
}

/* Runs into a poisoned output, and returns its distance from the expected one. */
static double run(probe *p, graft_executor *executor, bool on_device) {
    ndarray *result = &p->arrays[p->input_count];
    CUdeviceptr address = p->addresses[p->input_count];
    buffers all = buffers_of(p, on_device);
    memset(result->data, UINT8_MAX, result->bytes);
    if (on_device)
        CUDA(p, cuMemcpyHtoDAsync, address, result->data, result->bytes, p->stream);
    GRAFT(p, graft_run, executor, all.inputs, p->input_count, &all.output, 1);
    if (on_device) {
        CUDA(p, cuMemcpyDtoHAsync, result->data, address, result->bytes, p->stream);
        CUDA(p, cuStreamSynchronize, p->stream);
    }
    return distance(result, &p->expected);
}

/* The bounds for a whole model. */
static bool is_accurate(const probe *p, double error) {
    return error <= (p->precision || p->expected.dtype == GRAFT_F16 ? 1e-2 : 1e-4);
}

typedef struct census {
    int cudnn, cuda_native, others;
    uint32_t recoveries;
} census;

static census count_nodes(probe *p, const graft_executor *executor) {
    graft_report *report = NULL;
    GRAFT(p, graft_report_create, executor, &report);
    census found = {.recoveries = report->recoveries};
    for (size_t i = 0; i < report->node_count; i++) {
        const char *backend = report->nodes[i]->backend;
        if (report->nodes[i]->fate == GRAFT_FATE_RUNS)
            ++*(strcmp(backend, "cudnn") == 0         ? &found.cudnn
                : strcmp(backend, "cuda_native") == 0 ? &found.cuda_native
                                                      : &found.others);
    }
    graft_report_destroy(report);
    return found;
}

/* ---- Setting up ---- */

static void make_inputs(probe *p, int64_t size) {
    uint64_t random = 1;
    p->input_count = graft_graph_input_count(p->loaded.graph);
    require(p->input_count <= MAX_INPUTS && graft_graph_output_count(p->loaded.graph) == 1,
            "the model has too many inputs or outputs");
    for (size_t i = 0; i < p->input_count; i++) {
        const graft_port *port = graft_graph_input(p->loaded.graph, i);
        graft_binding *binding = &p->bindings[i];
        *binding = (graft_binding){.size = sizeof *binding, .name = port->name, .rank = port->rank};
        for (int axis = 0; axis < port->rank; axis++)
            binding->shape[axis] = port->shape[axis] < 0 ? size : port->shape[axis];
        require(ndarray_create(&p->arrays[i], port->dtype, port->rank, binding->shape, &p->error),
                p->error.message);
        ndarray_randomize(&p->arrays[i], &random);
    }
    p->bindings[p->input_count] = (graft_binding){.size = sizeof(graft_binding), .output = true};
}

static void make_expected(probe *p) {
    graft_executor *executor = create(p, CPU_BACKENDS, false);
    const graft_port *port = graft_executor_output(executor, 0);
    ndarray *result = &p->arrays[p->input_count];
    require(ndarray_create(result, port->dtype, port->rank, port->shape, &p->error) &&
                ndarray_create(&p->expected, port->dtype, port->rank, port->shape, &p->error),
            p->error.message);
    (void)run(p, executor, false);
    memcpy(p->expected.data, result->data, result->bytes);
    graft_executor_destroy(executor);
}

/* The probe is a host like any other, with a stream and buffers in the primary context. */
static void set_up(probe *p, const char *path, int64_t size) {
    require(cuda_gpu_open(&p->gpu, 0, &p->reason) == GRAFT_OK &&
                cuda_enter(&p->gpu, &(CUstreamCaptureMode){0}, &p->reason) == GRAFT_OK,
            p->reason.text);
    CUDA(p, cuStreamCreate, &p->stream, CU_STREAM_NON_BLOCKING);
    require(model_open_runtime(&p->loaded, &(options){0}) == EXIT_DONE &&
                model_load(&p->loaded, path, &(model_request){0}) == EXIT_DONE,
            "the model did not load");
    make_inputs(p, size);
    make_expected(p);
    for (size_t i = 0; i <= p->input_count; i++) {
        const ndarray *array = &p->arrays[i];
        CUDA(p, cuMemAlloc, &p->addresses[i], array->bytes);
        CUDA(p, cuMemcpyHtoDAsync, p->addresses[i], array->data, array->bytes, p->stream);
    }
    CUDA(p, cuStreamSynchronize, p->stream);
}

/* ---- time ---- */

static int compare_floats(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* Each run lies between two events on an idle stream. Where some nodes are on the CPU, the run is
 * only partly enqueued by graft_submit, so the second event has to wait for all of it. */
static double median_ms(probe *p, graft_executor *executor, bool all_on_device, double seconds) {
    static float times[MAX_RUNS];
    CUevent start = NULL, end = NULL;
    CUDA(p, cuEventCreate, &start, CU_EVENT_DEFAULT);
    CUDA(p, cuEventCreate, &end, CU_EVENT_DEFAULT);
    buffers all = buffers_of(p, true);
    size_t runs = 0;
    for (double stop = now_ms() + seconds * 1e3; runs < MAX_RUNS && (!runs || now_ms() < stop);) {
        CUDA(p, cuEventRecord, start, p->stream);
        GRAFT(p, graft_submit, executor, all.inputs, p->input_count, &all.output, 1);
        if (all_on_device)
            CUDA(p, cuEventRecord, end, p->stream);
        GRAFT(p, graft_wait, executor);
        if (!all_on_device)
            CUDA(p, cuEventRecord, end, p->stream);
        CUDA(p, cuStreamSynchronize, p->stream);
        CUDA(p, cuEventElapsedTime, &times[runs++], start, end);
    }
    CUDA(p, cuEventDestroy, start);
    CUDA(p, cuEventDestroy, end);
    qsort(times, runs, sizeof *times, compare_floats);
    return times[runs / 2];
}

static bool time_list(probe *p, const char *backends, double seconds) {
    double started = now_ms();
    graft_executor *executor = create(p, strcmp(backends, "default") == 0 ? NULL : backends, true);
    double prepare_ms = now_ms() - started, error = run(p, executor, true);
    census nodes = count_nodes(p, executor);
    double milliseconds = median_ms(p, executor, nodes.others == 0, seconds);
    bool passed = is_accurate(p, error) && !nodes.recoveries && !nodes.others;
    printf("{\"backends\": \"%s\", \"passed\": %s, \"median_ms\": %.4f, \"prepare_ms\": %.0f, "
           "\"on_cudnn\": %d, \"on_cuda_native\": %d, \"on_cpu\": %d, \"recoveries\": %u, "
           "\"error\": ",
           backends, passed ? "true" : "false", milliseconds, prepare_ms, nodes.cudnn,
           nodes.cuda_native, nodes.others, nodes.recoveries);
    print_json_number(stdout, error);
    puts("}");
    fflush(stdout);
    graft_executor_destroy(executor);
    return passed;
}

/* ---- lose ---- */

/* Launches a kernel that reads and writes at an address where nothing is mapped. */
static void fault(probe *p) {
    graft_tensor tensor = {.dtype = GRAFT_F32, .rank = 1, .shape = {1}};
    void *nowhere = cuda_handle(sizeof(float));
    CUmodule module = NULL;
    cuda_convert convert;
    /* The emulator would crash on that address, so it is told the outcome. */
    if (FIND(p, emulator_setup))
        FIND(p, emulator_setup)()->fault_at = FIND(p, emulator_count)()->kernels + 1;
    require(!cuda_module_load(&p->gpu, cuda_convert_image, &module, &p->reason) &&
                !cuda_convert_prepare(&p->gpu, module, &tensor, &tensor, &convert, &p->reason) &&
                !cuda_convert_run(&p->gpu, &convert, nowhere, nowhere, p->stream, &p->reason),
            p->reason.text);
    require(CUDA_CALL(&p->gpu.driver, &p->reason, cuStreamSynchronize, p->stream) ==
                GRAFT_DEVICE_LOST,
            "the fault did not count as a lost device");
    printf("the fault: %s\n", p->reason.text);
    cuda_module_unload(&p->gpu, module);
}

static bool check_run(probe *p, graft_executor *executor, const char *when, bool on_gpu) {
    double error = run(p, executor, false);
    census nodes = count_nodes(p, executor);
    int gpu_nodes = nodes.cudnn + nodes.cuda_native;
    printf("%s: error %.1e, %d nodes on the GPU and %d on the CPU\n", when, error, gpu_nodes,
           nodes.others);
    fflush(stdout);
    return is_accurate(p, error) && (gpu_nodes > 0) == on_gpu;
}

static bool lose_device(probe *p) {
    graft_executor *old = create(p, NULL, false);
    bool passed = check_run(p, old, "before the fault", true);
    fault(p);
    passed &= check_run(p, old, "after it", false);
    graft_executor *fresh = create(p, NULL, false);
    passed &= check_run(p, fresh, "a new executor", false);
    graft_executor_destroy(fresh);
    graft_executor_destroy(old);
    return passed;
}

/* ---- guest ---- */

static void *keep_synchronising(void *shared) {
    probe *p = shared;
    __typeof__(cuCtxSynchronize) *synchronise = FIND(p, cuCtxSynchronize);
    require(p->gpu.driver.cuCtxPushCurrent(p->gpu.context) == CUDA_SUCCESS, "no context");
    do {
        ++*(synchronise() == CUDA_SUCCESS ? &p->synchronised : &p->refused);
        nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    } while (!atomic_load(&p->done));
    return NULL;
}

static bool be_a_guest(probe *p) {
    pthread_t host;
    require(pthread_create(&host, NULL, keep_synchronising, p) == 0, "no thread");
    graft_executor *executor = create(p, NULL, false);
    bool passed = check_run(p, executor, "beside the host", true);
    graft_executor_destroy(executor);
    atomic_store(&p->done, true);
    pthread_join(host, NULL);
    printf("the host synchronised %ld times, and %ld more failed\n", p->synchronised, p->refused);
    return passed && !p->refused;
}

/* ---- compare ---- */

static void read_array(probe *p, const char *path, ndarray *array) {
    unsigned char *bytes = NULL;
    size_t size = 0;
    require(file_read(path, &bytes, &size, &p->error) &&
                npy_decode(bytes, size, GRAFT_F32, array, &p->error),
            p->error.message);
    free(bytes);
}

static bool compare(probe *p, const char *result, const char *expected) {
    read_array(p, result, p->arrays);
    read_array(p, expected, &p->expected);
    require(p->arrays->count == p->expected.count, "the sizes differ");
    double error = distance(p->arrays, &p->expected);
    printf("error %.1e over %zu elements\n", error, p->expected.count);
    return is_accurate(p, error);
}

int main(int argc, char **argv) {
    static probe p;
    const char *action = argc > 1 ? argv[1] : "";
    bool comparing = argc == PRECISION_ARGUMENT + 1 && strcmp(action, "compare") == 0;
    bool timing = argc > FIRST_LIST_ARGUMENT && strcmp(action, "time") == 0;
    bool guest = strcmp(action, "guest") == 0;
    if (!comparing && !timing && (argc != 4 || !(guest || strcmp(action, "lose") == 0)))
        return complain(EXIT_BAD_INPUT,
                        "usage: gpu_probe time MODEL SIZE f32|f16 SECONDS BACKENDS... | "
                        "lose MODEL SIZE | guest MODEL SIZE | compare RESULT EXPECTED f32|f16");
    if (!comparing)
        set_up(&p, argv[2], strtoll(argv[3], NULL, 10));
    if (argc > PRECISION_ARGUMENT && strcmp(argv[PRECISION_ARGUMENT], "f16") == 0)
        p.precision = GRAFT_PRECISION_F16;
    if (comparing)
        return compare(&p, argv[2], argv[3]) ? EXIT_DONE : EXIT_FAILED;
    bool passed = timing || (guest ? be_a_guest(&p) : lose_device(&p));
    for (int i = FIRST_LIST_ARGUMENT; i < argc; i++)
        passed &= time_list(&p, argv[i], strtod(argv[5], NULL));
    model_close(&p.loaded);
    return passed ? EXIT_DONE : EXIT_FAILED;
}
