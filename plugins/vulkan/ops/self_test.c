/* One known answer for each of the shaders that most models use. Each costs a pipeline whenever the
 * plugin opens. Between them they meet what drivers get wrong: specialization constants, vectors
 * of f16, atomics, shared memory and barriers. */
#include "../self_test.h"
#include "../session.h"
#include "common/known_answers.h"

enum { MOST_OPS = 11 };

typedef struct trial {
    answer_inputs values;
    float memory[ANSWER_TENSORS][ANSWER_ELEMENTS];
} trial;

/* A test, and the ops that rest on the same shader. */
typedef struct shader_test {
    known_answer answer;
    const char *ops[MOST_OPS];
} shader_test;

static const graft_attr untransposed[] = {INTS("transpose_a", 0), INTS("transpose_b", 0)};

static float expect_product(const known_answer *test, const float *x, const float *w, int64_t row,
                            int64_t column) {
    float total = 0;
    for (int64_t k = 0; k < LENGTH; k++)
        total += x[row * LENGTH + k] * w[k * test->shapes[ANSWER_W][2] + column];
    return total;
}

static known_answer product(void) {
    known_answer test = simple("matmul", CHANNELS, OUTPUTS, ATTRS(untransposed));
    test.dtype = GRAFT_F32;
    test.expected = expect_product;
    test.unpacked = true;
    return with_w(test, 1, LENGTH, OUTPUTS);
}

static graft_status try_answer(vulkan_session *session, trial *t, const known_answer *test,
                               graft_reason *reason) {
    graft_tensor tensors[ANSWER_TENSORS], *pointers[ANSWER_TENSORS];
    memset(t->memory, UINT8_MAX, sizeof t->memory);
    for (int i = 0; i < ANSWER_TENSORS; i++) {
        tensors[i] = answer_tensor(test, i, t->values, t->memory[i]);
        tensors[i].data = t->memory[i];
        pointers[i] = &tensors[i];
    }
    tensors[ANSWER_Y].hints = GRAFT_HINT_PLAIN;
    tensors[ANSWER_Y].last_use = UINT32_MAX;
    const graft_node node = answer_node(test, pointers);
    char kernel[64];
    graft_status status = vulkan_run_node(session, &node, kernel, reason);
    return status == GRAFT_OK
               ? check_answer(test, t->values, &tensors[ANSWER_Y], t->memory[ANSWER_Y], reason)
               : status;
}

graft_status vulkan_self_test(vulkan_session *session, const graft_host *host,
                              const vulkan_features *features, graft_reason *reason) {
    const shader_test tests[] = {
        {with_w(simple("binary", CHANNELS, LENGTH, ATTRS(multiply)), 1, CHANNELS, 1),
         {"unary", "binary", "batch_norm", "softmax", "layer_norm", "group_norm", "pool", "resize",
          "grid_sample"}},
        {simple("convert", CHANNELS, LENGTH, NULL, 0), {"convert", "cast", "transpose"}},
        {simple("expand", CHANNELS, LENGTH, NULL, 0),
         {"expand", "convert", "transpose", "slice", "tile", "pad", "concat", "gather",
          "gather_elements", "depth_to_space", "space_to_depth"}},
        {simple("reduce", CHANNELS, 1, ATTRS(sum)),
         {"reduce", "argmax", "softmax", "layer_norm", "group_norm", "pool", "recurrent"}},
        {conv(GRAFT_F32, OUTPUTS, CHANNELS, 0), {"conv"}},
        {conv(GRAFT_F16, CHANNELS, 1, 0), {"conv"}},
        {product(), {"matmul"}}};
    trial *t = host->allocate(host, sizeof *t);
    if (!t)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory to test the kernels");
    draw_answer_inputs(t->values);
    bool fatal = false;
    graft_status status = GRAFT_OK;
    for (const shader_test *test = tests; test < tests + COUNT(tests) && !fatal; test++) {
        status = try_answer(session, t, &test->answer, reason);
        fatal = status == GRAFT_DEVICE_LOST || status == GRAFT_OUT_OF_MEMORY;
        for (int i = 0; status != GRAFT_OK && !fatal && i < MOST_OPS && test->ops[i]; i++)
            vulkan_withdraw(session, test->ops[i], reason);
    }
    /* Without cooperative matrices, the products still have their plain path. */
    const known_answer cooperative = conv(GRAFT_F16, OUTPUTS, CHANNELS, 0);
    if (!fatal && features->matrix_shape_count &&
        try_answer(session, t, &cooperative, reason) == GRAFT_MISMATCH) {
        session->device->features.matrix_shape_count = 0;
        host->log(host, GRAFT_LOG_WARNING,
                  "vulkan withdrew cooperative matrices, which gave a wrong result");
    }
    host->release(host, t);
    return fatal ? status : GRAFT_OK;
}
