/* Runs the ONNX project's own tests: conformance [DATA_FOLDER].
 *
 * A test is in scope if it uses only the ops that Graft promises and Graft's types. At least 95% of
 * those must pass, and every test, in scope or not, must either pass or be refused as unsupported.
 * The only exceptions are the two in `differs_on_purpose`.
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

enum { SKIPPED = 77, REQUIRED_PERCENT = 95 };

/* Kept apart from the importer's tables, so that losing an op fails the run. */
static const char promised_ops[] =
    " Conv ConvTranspose Gemm MatMul MaxPool AveragePool GlobalAveragePool GlobalMaxPool"
    " BatchNormalization InstanceNormalization LayerNormalization GroupNormalization Resize"
    " Upsample Pad DepthToSpace SpaceToDepth Softmax LogSoftmax Relu LeakyRelu PRelu Clip Sigmoid"
    " Tanh HardSigmoid HardSwish Gelu Elu Selu Softplus Mish Erf Add Sub Mul Div Mod Pow Min Max"
    " Sum Neg Abs Sqrt Reciprocal Exp Log Sin Cos Floor Ceil Round Equal Less Greater Not And Or"
    " Where ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL2 ArgMax Reshape Flatten"
    " Squeeze Unsqueeze Transpose Concat Split Slice Gather Expand Tile Cast CastLike Shape"
    " Constant ConstantOfShape Range Identity Dropout ";

typedef struct tally {
    const char *backends;
    size_t in_scope;
    size_t passed;
    size_t passed_out_of_scope;
    size_t excepted;
    size_t wrong;
} tally;

static bool has_graft_types(Onnx__ValueInfo *const *ports, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const Onnx__TensorType *type = ports[i]->type ? ports[i]->type->tensor_type : NULL;
        if (!type || !onnx_type_of(type->elem_type)->dtype)
            return false;
    }
    return true;
}

static bool node_in_scope(onnx_job *job, const Onnx__Node *node) {
    for (size_t i = 0; i < node->n_attribute; i++)
        if (strcmp(node->attribute[i]->name, "to") == 0 &&
            !onnx_type_of((onnx_type)node->attribute[i]->i)->dtype)
            return false;
    return strstr(promised_ops, onnx_format(job, " %s ", node->op_type)) != NULL;
}

static bool in_scope(onnx_job *job, const char *path) {
    onnx_file file = {0};
    const Onnx__Model *model =
        onnx_file_open(job, path, &file) ? onnx_parse(job, &file, &onnx__model__descriptor) : NULL;
    onnx_file_close(&file);
    if (!model)
        return false;
    const Onnx__Graph *graph = model->graph;
    for (size_t i = 0; i < graph->n_node; i++)
        if (!node_in_scope(job, graph->node[i]))
            return false;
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

static void check_outputs(model_run *run, const char *path) {
    const onnx_tensor *expected[MAX_PORTS];
    size_t count = read_tensors(&run->job, path, "output", expected);
    if (count != run->output_count)
        onnx_fail(&run->job, GRAFT_MISMATCH, "the number of outputs differs");
    for (size_t i = 0; i < count && run->job.status == GRAFT_OK; i++)
        harness_agree(&run->job, run->outputs[i], expected[i], RELATIVE, ABSOLUTE);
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
    bool promised = in_scope(&run.job, path);
    if (imports(path))
        run.input_count = read_tensors(&run.job, path, "input", run.inputs);
    if (harness_run(&run, runtime, path, counts->backends))
        check_outputs(&run, path);
    bool passed = run.job.status == GRAFT_OK;
    bool excepted = differs_on_purpose(path) && run.job.status == GRAFT_MISMATCH;
    bool wrong = !passed && !excepted && run.job.status != GRAFT_UNSUPPORTED;
    counts->excepted += excepted;
    counts->in_scope += promised;
    counts->passed += passed && promised;
    counts->passed_out_of_scope += passed && !promised;
    counts->wrong += wrong;
    if (wrong || (promised && !passed && !excepted))
        printf("%s %s: %s\n", wrong ? "WRONG" : "refused", path, run.job.message.data);
    harness_free(&run);
}

static bool run_all(graft_runtime *runtime, const glob_t *models, const char *backends) {
    tally counts = {.backends = backends};
    for (size_t i = 0; i < models->gl_pathc; i++)
        run_test(runtime, models->gl_pathv[i], &counts);
    printf("%s: %zu tests; %zu of the %zu in scope pass, and %zu others; %zu differ on purpose; "
           "%zu wrong\n",
           backends ? backends : "default order", models->gl_pathc, counts.passed, counts.in_scope,
           counts.passed_out_of_scope, counts.excepted, counts.wrong);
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
