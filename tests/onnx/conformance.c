/* Runs the ONNX project's own tests: conformance [DATA_FOLDER].
 *
 * A test is in scope if its inputs and outputs are f32, f16, u8, i8, i32, i64 or bool. At least
 * REQUIRED_PERCENT of the node tests in scope must pass, and every test, in scope or not, must
 * either pass or be refused as unsupported. The exceptions are in `differs_on_purpose` and
 * `noise_in`, and none of them counts as passed.
 */
#define _POSIX_C_SOURCE 200809L
#include "harness.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEBIAN_DATA "/usr/share/libonnx-testdata/data"

/* ONNX's own tolerances. */
#define RELATIVE 1e-3
#define ABSOLUTE 1e-7

enum { SKIPPED = 77, REQUIRED_PERCENT = 92 };

typedef struct tally {
    const char *backends;
    size_t in_scope;
    size_t passed;
    size_t passed_out_of_scope;
    size_t excepted;
    size_t noisy;
    size_t wrong;
} tally;

static bool has_graft_types(Onnx__ValueInfo *const *ports, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const Onnx__TensorType *type = ports[i]->type ? ports[i]->type->tensor_type : NULL;
        static const onnx_type types[] = {ONNX_F32, ONNX_F16, ONNX_U8,  ONNX_I8,
                                          ONNX_I32, ONNX_I64, ONNX_BOOL};
        bool found = false;
        for (size_t j = 0; type && j < ONNX_COUNT(types); j++)
            found = found || type->elem_type == types[j];
        if (!found)
            return false;
    }
    return true;
}

static bool in_scope(onnx_job *job, const char *path) {
    if (strncmp(path, "node/", strlen("node/")) != 0)
        return false;
    onnx_file file = {0};
    const Onnx__Model *model =
        onnx_file_open(job, path, &file) ? onnx_parse(job, &file, &onnx__model__descriptor) : NULL;
    onnx_file_close(&file);
    if (!model)
        return false;
    const Onnx__Graph *graph = model->graph;
    return has_graft_types(graph->input, graph->n_input) &&
           has_graft_types(graph->output, graph->n_output);
}

/* NULL if there is no such file. */
static const onnx_tensor *read_tensor(onnx_job *job, const char *path) {
    onnx_file file = {0};
    if (access(path, F_OK) != 0 || !onnx_file_open(job, path, &file))
        return NULL;
    const Onnx__Tensor *proto = onnx_parse(job, &file, &onnx__tensor__descriptor);
    onnx_tensor *tensor = proto ? onnx_tensor_open(job, &file, proto, path) : NULL;
    bool loaded = tensor && onnx_tensor_load(job, &file, tensor);
    onnx_file_close(&file);
    return loaded ? tensor : NULL;
}

static size_t read_tensors(onnx_job *job, const char *model, const char *role,
                           const onnx_tensor **tensors) {
    int folder = (int)(strrchr(model, '/') - model);
    for (size_t i = 0; i < MAX_PORTS; i++) {
        tensors[i] = read_tensor(
            job, onnx_format(job, "%.*s/test_data_set_0/%s_%zu.pb", folder, model, role, i));
        if (!tensors[i])
            return i;
    }
    return MAX_PORTS;
}

/* The part of a test's expected values that only NumPy could reproduce, or 0. */
static double noise_in(const char *path) {
    if (strstr(path, "/test_bernoulli"))
        return 1; /* its own random draws */
    if (strstr(path, "/test_dft_inverse"))
        return 2e-7; /* its f32 transform gives 1.9e-7 where the exact result is 0 */
    return 0;
}

static void check_outputs(model_run *run, const char *path) {
    const onnx_tensor *expected[MAX_PORTS];
    size_t count = read_tensors(&run->job, path, "output", expected);
    if (count != run->output_count)
        onnx_fail(&run->job, GRAFT_MISMATCH, "the number of outputs differs");
    double absolute = ABSOLUTE + noise_in(path);
    for (size_t i = 0; i < count && run->job.status == GRAFT_OK; i++)
        harness_agree(&run->job, run->outputs[i], expected[i], RELATIVE, absolute);
}

/* The data of a model that does not import may be of a kind that cannot be read. */
static bool imports(const char *path) {
    onnx_import import;
    graft_status status = onnx_import_file(path, &import);
    onnx_import_free(&import);
    return status == GRAFT_OK;
}

/* These expect corners aligned with the size before rounding, unlike any framework. */
static bool differs_on_purpose(const char *path) {
    return strcmp(path, "node/test_resize_downsample_scales_linear_align_corners/model.onnx") ==
               0 ||
           strcmp(path, "node/test_resize_downsample_scales_cubic_align_corners/model.onnx") == 0;
}

static void run_test(graft_runtime *runtime, const char *path, tally *counts) {
    model_run run = {.job = plain_job()};
    bool counted = in_scope(&run.job, path);
    if (imports(path))
        run.input_count = read_tensors(&run.job, path, "input", run.inputs);
    if (harness_run(&run, runtime, path, counts->backends))
        check_outputs(&run, path);
    bool noisy = noise_in(path) > 0 && run.job.status == GRAFT_OK;
    bool passed = run.job.status == GRAFT_OK && !noisy;
    bool excepted = differs_on_purpose(path) && run.job.status == GRAFT_MISMATCH;
    bool wrong = !passed && !excepted && !noisy && run.job.status != GRAFT_UNSUPPORTED;
    counts->excepted += excepted;
    counts->noisy += noisy;
    counts->in_scope += counted;
    counts->passed += passed && counted;
    counts->passed_out_of_scope += passed && !counted;
    counts->wrong += wrong;
    if (wrong || (counted && run.job.status == GRAFT_UNSUPPORTED))
        printf("%s %s: %s\n", wrong ? "WRONG" : "refused", path, run.job.message.data);
    harness_free(&run);
}

static bool run_all(graft_runtime *runtime, const glob_t *models, const char *backends) {
    tally counts = {.backends = backends};
    for (size_t i = 0; i < models->gl_pathc; i++)
        run_test(runtime, models->gl_pathv[i], &counts);
    printf("%s: %zu tests; %zu of the %zu node tests in scope pass, and %zu others; %zu differ on "
           "purpose; "
           "%zu agree but for noise in their data; %zu wrong\n",
           backends ? backends : "default order", models->gl_pathc, counts.passed, counts.in_scope,
           counts.passed_out_of_scope, counts.excepted, counts.noisy, counts.wrong);
    return counts.passed && !counts.wrong &&
           100 * counts.passed >= REQUIRED_PERCENT * counts.in_scope;
}

int main(int argc, char **argv) {
    static const char *const patterns[] = {"node/*/model.onnx", "pytorch-converted/*/model.onnx",
                                           "pytorch-operator/*/model.onnx"};
    const char *folder = argc > 1 ? argv[1] : DEBIAN_DATA;
    if (chdir(folder) != 0) {
        printf("%s is missing (Debian: libonnx-testdata)\n", folder);
        return argc > 1 ? EXIT_FAILURE : SKIPPED;
    }
    graft_runtime *runtime = NULL;
    if (graft_runtime_create(NULL, &runtime, NULL) != GRAFT_OK)
        return EXIT_FAILURE;
    glob_t models;
    for (size_t i = 0; i < ONNX_COUNT(patterns); i++)
        glob(patterns[i], i ? GLOB_APPEND : 0, NULL, &models);
    bool on_reference = run_all(runtime, &models, "cpu_ref");
    bool on_default = run_all(runtime, &models, NULL);
    graft_runtime_destroy(runtime);
    globfree(&models);
    return on_reference && on_default ? EXIT_SUCCESS : EXIT_FAILURE;
}
