/* Frames amid random swaps, resizes, reloads and failures: none is wrong, and memory does not grow.
 * `soak_test 100000` is the long form, and `soak_test 100000 vulkan` swaps to that backend too. */
#include "scene.h"

enum { SHORT_FRAMES = 2000, FRAMES_PER_EVENT = 100, SIZES = 4, MODCONV = SIZES };
enum { MODELS = 3, TALLY = MODELS - 1 };

static long frame_count = SHORT_FRAMES;
static bool with_vulkan;

/* Its state counts its runs, so a run that is lost or done twice shows in every later one. */
static const char tally[] =
    "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1]},"
    "{'name':'runs','dtype':'f32','shape':[1]}],'nodes':["
    "{'op':'add','name':'features','inputs':['runs','x'],'outputs':['next']},"
    "{'op':'neg','name':'enlarge','inputs':['next'],'outputs':['y']}],'outputs':['y','next']}";

typedef struct soak {
    graft_runtime *runtime;
    scene scenes[SIZES + 1]; /* only the first upscaler's graph is used */
    graft_executor *executors[MODELS];
    size_t size;
    uint64_t random;
} soak;

#define PICK(from, array) (array)[test_random_int(&(from)->random, 0, TEST_COUNT(array) - 1)]

static void derive(soak *state, size_t model, const graft_executor_options *changes) {
    graft_executor *next;
    assert_ok(scene_derive(state->executors[model], changes, &next, &error));
    graft_executor_destroy(state->executors[model]);
    state->executors[model] = next;
}

static void replace_device_plugins(soak *state) {
    assert_ok(graft_plugin_unload(state->runtime, "vault", &error));
    assert_ok(graft_plugin_unload(state->runtime, "keeper", &error));
    assert_ok(graft_plugin_register(state->runtime, vault_entry, &error));
    assert_ok(graft_plugin_register(state->runtime, keeper_entry, &error));
}

static void upset(soak *state) {
    static const char *const orders[] = {"cpu_simd,cpu_ref",
                                         "vault,cpu_simd,cpu_ref",
                                         "keeper,vault,cpu_ref",
                                         "keeper,cpu_simd,cpu_ref",
                                         "cpu_ref",
                                         "vulkan,cpu_simd,cpu_ref",
                                         "keeper,vulkan,cpu_ref"};
    int64_t last_order = TEST_COUNT(orders) - (with_vulkan ? 1 : 3);
    static const char *const rules[] = {"", "", "cpu_simd:conv:transposed", "vault:unary"};
    static const char *const nodes[] = {"features", "refine2_act", "refine3",
                                        "enlarge",  "up",          NULL};
    static const char *const files[] = {"cpu_simd", "cpu_ref"};
    static const mock_moment moments[] = {AT_PREPARE, AT_LAUNCH, AT_AWAIT,
                                          AT_AWAIT,   AT_COPY,   AT_ALLOCATE};
    static const graft_status failures[] = {GRAFT_KERNEL_FAILED, GRAFT_OUT_OF_MEMORY,
                                            GRAFT_DEVICE_LOST};
    size_t model = (size_t)test_random_int(&state->random, 0, MODELS - 1);
    mock.moment = AT_NO_TIME;
    switch (test_random_int(&state->random, 0, 3)) {
    case 0:
        derive(state, model,
               OPTIONS(.backends = orders[test_random_int(&state->random, 0, last_order)],
                       .deny = PICK(state, rules)));
        break;
    case 1:
        state->size = (size_t)test_random_int(&state->random, 0, SIZES - 1);
        derive(state, 0, OPTIONS(&state->scenes[state->size].shape, 1));
        break;
    case 2:
        assert_ok(graft_plugin_reload(state->runtime, PICK(state, files), &error));
        replace_device_plugins(state);
        derive(state, model, OPTIONS(.backends = NULL));
        break;
    default:
        mock_fail(NULL, PICK(state, nodes), PICK(state, moments), PICK(state, failures));
    }
}

/* Fresh plugins and the first placement, so that the same things are in memory each time. */
static void return_to_start(soak *state) {
    mock.moment = AT_NO_TIME;
    state->size = 0;
    /* A device that is in use keeps the generation that provides it, so leave it first. */
    for (size_t model = 0; model < MODELS; model++)
        derive(state, model, OPTIONS(.backends = "cpu_ref"));
    assert_ok(graft_plugin_reload(state->runtime, "cpu_simd", &error));
    assert_ok(graft_plugin_reload(state->runtime, "cpu_ref", &error));
    if (with_vulkan) { /* to free its device and pipelines */
        (void)graft_plugin_unload(state->runtime, "vulkan", NULL);
        assert_ok(graft_plugin_load(state->runtime,
                                    BUILD_DIR "/core/.libs/graft/vulkan" PLUGIN_SUFFIX, &error));
    }
    replace_device_plugins(state);
    for (size_t model = 0; model < MODELS; model++)
        derive(state, model,
               OPTIONS(&state->scenes[0].shape, model == 0, "vault,cpu_simd,cpu_ref", ""));
}

static void assert_counted(graft_executor *executor, long runs) {
    float one = 1, y = 0;
    assert_ok(graft_run(executor, (graft_input[2]){{&one, .bytes = sizeof one}}, 2,
                        (graft_output[2]){{&y, .bytes = sizeof y}}, 2, &error));
    ck_assert_float_eq(y, (float)-runs);
}

START_TEST(no_frame_is_wrong_and_nothing_grows) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    soak state = {.runtime = mock_runtime(&hooks), .random = 1};
    for (int i = 0; i < SIZES; i++)
        state.scenes[i] = scene_upscaler(state.runtime, 1 + i, 5 - i % 3);
    state.scenes[MODCONV] = scene_of(state.runtime, small_modconv);
    graft_graph *counter = test_graph(state.runtime, "%s", tally);
    graft_binding kept = BINDING(.name = "runs", .state = "next");
    assert_ok(graft_executor_create(counter, OPTIONS(&kept, 1), &state.executors[TALLY], &error));
    graft_graph_destroy(counter);
    for (size_t model = 0; model < TALLY; model++)
        state.executors[model] =
            scene_executor(&state.scenes[model ? MODCONV : 0], OPTIONS(.backends = "cpu_ref"));
    return_to_start(&state);
    size_t bytes = book.bytes;
    int device_blocks = mock.blocks;

    /* The short form keeps a tenth of the long one's events. */
    long events = frame_count / FRAMES_PER_EVENT > 100 ? frame_count / FRAMES_PER_EVENT : 100;
    for (long frame = 0; frame < frame_count; frame++) {
        if (frame % (frame_count / events + !(frame_count / events)) == 0)
            upset(&state);
        size_t model = (size_t)frame % MODELS;
        if (model == TALLY)
            assert_counted(state.executors[TALLY], frame / MODELS + 1);
        else
            assert_right(&state.scenes[model ? MODCONV : state.size], state.executors[model]);
    }
    ck_assert_int_gt(mock.faults, 0);
    return_to_start(&state);
    ck_assert_uint_eq(book.bytes, bytes);
    ck_assert_int_eq(mock.blocks, device_blocks);
    printf("%ld frames, %ld events, %d injected faults met, %zu bytes before and after\n",
           frame_count, events, mock.faults, bytes);

    for (size_t model = 0; model < MODELS; model++)
        graft_executor_destroy(state.executors[model]);
    for (int i = 0; i < SIZES; i++) {
        graft_graph_destroy(state.scenes[i].graph);
        test_tensors_free(&state.scenes[i].inputs);
        test_tensors_free(&state.scenes[i].expected);
    }
    scene_end(&state.scenes[MODCONV]);
    ck_assert_int_eq(book.blocks, 0);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, no_frame_is_wrong_and_nothing_grows);
}

int main(int argc, char **argv) {
    if (argc > 1)
        frame_count = strtol(argv[1], NULL, 10);
    with_vulkan = argc > 2 && strcmp(argv[2], "vulkan") == 0;
    return test_main("soak", add);
}
