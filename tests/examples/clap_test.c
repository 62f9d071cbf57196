/* A small CLAP host, which loads the example's file and plays through it on a thread of its own. */
#include "audio/clap_api.h"
#include "support/counters.h"
#include "support/support.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define PLUGIN BUILD_DIR "/examples/audio/clap/graft.clap"

enum { CHANNELS = 2, SAMPLES = 3000 };

/* Check runs each test in a process of its own, so these start afresh. */
static const clap_plugin_t *plugin;
static float in[CHANNELS][SAMPLES], out[CHANNELS][SAMPLES], expected[CHANNELS][SAMPLES];
static char *logged;
static int logs, restarts, callbacks, latency_changes;

/* ---- The host ---- */

static void on_log(const clap_host_t *host, int32_t severity, const char *message) {
    (void)host;
    logs += severity == CLAP_LOG_ERROR;
    test_append(&logged, "%s\n", message);
}

static void on_latency(const clap_host_t *host) {
    (void)host;
    latency_changes++;
}

static void on_restart(const clap_host_t *host) {
    (void)host;
    restarts++;
}

static void on_callback(const clap_host_t *host) {
    (void)host;
    callbacks++;
}

static const void *get_extension(const clap_host_t *host, const char *id) {
    static const clap_host_log_t log = {on_log};
    static const clap_host_latency_t latency = {on_latency};
    (void)host;
    if (strcmp(id, CLAP_EXT_LOG) == 0)
        return &log;
    return strcmp(id, CLAP_EXT_LATENCY) == 0 ? &latency : NULL;
}

static void create(void) {
    static const clap_host_t host = {.clap_version = CLAP_VERSION_INIT,
                                     .name = "test",
                                     .version = "1",
                                     .get_extension = get_extension,
                                     .request_restart = on_restart,
                                     .request_callback = on_callback};
    void *library = dlopen(PLUGIN, RTLD_NOW);
    ck_assert_msg(library, "%s", dlerror());
    const clap_plugin_entry_t *entry = dlsym(library, "clap_entry");
    ck_assert(entry->init(PLUGIN));
    const clap_plugin_factory_t *factory = entry->get_factory(CLAP_PLUGIN_FACTORY_ID);
    plugin = factory->create_plugin(factory, &host, factory->get_plugin_descriptor(factory, 0)->id);
    ck_assert(plugin->init(plugin));

    const clap_plugin_audio_ports_t *ports = plugin->get_extension(plugin, CLAP_EXT_AUDIO_PORTS);
    clap_audio_port_info_t port;
    ck_assert(ports->get(plugin, 0, true, &port) && port.channel_count == CHANNELS);
    uint64_t seed = 1;
    for (int i = 0; i < CHANNELS * SAMPLES; i++)
        in[i % CHANNELS][i / CHANNELS] = (float)test_random_real(&seed);
}

/* Returns the latency. */
static int activate(void) {
    ck_assert(plugin->activate(plugin, 48000, 1, SAMPLES));
    const clap_plugin_latency_t *latency = plugin->get_extension(plugin, CLAP_EXT_LATENCY);
    return (int)latency->get(plugin);
}

static void finish(void) {
    plugin->deactivate(plugin);
    plugin->destroy(plugin);
}

typedef struct playback {
    int least, most; /* frames in a block */
    bool in_place, reset;
    bool misbehave; /* allocate, free and lock once */
    int calls;      /* of those three kinds, on the audio thread */
    bool failed;
} playback;

static void *audio_thread(void *argument) {
    playback *play = argument;
    uint64_t seed = 2;
    int before = allocations + releases + locks;
    if (play->reset)
        plugin->reset(plugin);
    play->failed = !plugin->start_processing(plugin);
    for (int at = 0, frames; at < SAMPLES; at += frames) {
        frames = (int)test_random_int(&seed, play->least, play->most);
        frames = frames < SAMPLES - at ? frames : SAMPLES - at;
        float *from[] = {in[0] + at, in[1] + at}, *to[] = {out[0] + at, out[1] + at};
        clap_audio_buffer_t input = {play->in_place ? to : from, .channel_count = CHANNELS};
        clap_audio_buffer_t output = {to, .channel_count = CHANNELS};
        clap_process_t call = {.steady_time = at,
                               .frames_count = (uint32_t)frames,
                               .audio_inputs = &input,
                               .audio_outputs = &output,
                               .audio_inputs_count = 1,
                               .audio_outputs_count = 1};
        play->failed |= plugin->process(plugin, &call) != CLAP_PROCESS_CONTINUE;
    }
    plugin->stop_processing(plugin);
    if (play->misbehave) {
        pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
        void *volatile memory = malloc(1);
        free(memory);
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
    }
    play->calls = allocations + releases + locks - before;
    return NULL;
}

static void play_all(playback play) {
    memset(out, 0xff, sizeof out);
    if (play.in_place)
        memcpy(out, in, sizeof out);
    pthread_t thread;
    bool ran = !pthread_create(&thread, NULL, audio_thread, &play) && !pthread_join(thread, NULL);
    ck_assert(ran && !play.failed);
    ck_assert_int_eq(play.calls, play.misbehave && COUNTING ? 3 : 0);
}

#define PLAY(...) play_all((playback){__VA_ARGS__})

static void assert_delayed(float sound[CHANNELS][SAMPLES], int latency, float tolerance) {
    for (int c = 0; c < CHANNELS; c++)
        for (int i = 0; i < SAMPLES; i++) {
            float wanted = i < latency ? 0 : sound[c][i - latency];
            if (!(fabsf(out[c][i] - wanted) <= tolerance))
                ck_abort_msg("channel %d has %g at %d, not %g", c, out[c][i], i, wanted);
        }
}

/* ---- State, in streams that move three bytes at most ---- */

static char saved[8192];
static size_t saved_size, saved_at;

static int64_t write_some(const clap_ostream_t *stream, const void *bytes, uint64_t size) {
    (void)stream;
    size = size < 3 ? size : 3;
    memcpy(saved + saved_size, bytes, size);
    saved_size += size;
    return (int64_t)size;
}

static int64_t read_some(const clap_istream_t *stream, void *bytes, uint64_t size) {
    (void)stream;
    size_t count = 0;
    while (count < size && count < 3 && saved_at < saved_size)
        ((char *)bytes)[count++] = saved[saved_at++];
    return (int64_t)count;
}

static void save(void) {
    const clap_plugin_state_t *state = plugin->get_extension(plugin, CLAP_EXT_STATE);
    saved_size = 0;
    ck_assert(state->save(plugin, &(clap_ostream_t){.write = write_some}));
}

static bool load(void) {
    const clap_plugin_state_t *state = plugin->get_extension(plugin, CLAP_EXT_STATE);
    saved_at = 0;
    return state->load(plugin, &(clap_istream_t){.read = read_some});
}

static void choose(const char *path) {
    saved_size = (size_t)snprintf(saved, sizeof saved, "%s", path) + 1;
    ck_assert(load());
}

/* ---- Models ---- */

static char folder[] = "/tmp/graft clap é XXXXXX", model[64];

static void remove_model(void) {
    remove(model);
    rmdir(folder);
}

/* In a .json file, ' stands for ". */
static void choose_file(const char *name, const char *bytes, size_t size) {
    ck_assert(mkdtemp(folder) && !atexit(remove_model));
    snprintf(model, sizeof model, "%s/%s", folder, name);
    FILE *file = fopen(model, "wb");
    ck_assert(file);
    for (size_t i = 0; i < size; i++)
        fputc(bytes[i] == '\'' && strstr(name, ".json") ? '"' : bytes[i], file);
    fclose(file);
    choose(model);
}

static void choose_node(const char *op, const char *inputs, const char *attrs) {
    char *json = test_node_json(op, inputs, attrs);
    choose_file("model.json", json, strlen(json));
    free(json);
}

/* The bundled model's other graph, on the reference backend, over each whole channel. */
static void expect_offline(void) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = NULL;
    graft_executor *executor = NULL;
    graft_binding x = {.size = sizeof x, .rank = 3, .shape = {1, 1, SAMPLES}};
    graft_executor_options options = {sizeof options, &x, 1, .backends = "cpu_ref"};
    ck_assert(
        !graft_graph_load(runtime, SOURCE_DIR "/examples/audio/offline.json", NULL, &graph, NULL) &&
        !graft_executor_create(graph, &options, &executor, NULL));
    for (int c = 0; c < CHANNELS; c++)
        ck_assert(!graft_run(executor, &(graft_input){in[c], .bytes = sizeof *in}, 1,
                             &(graft_output){expected[c], .bytes = sizeof *in}, 1, NULL));
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}

/* ---- Tests ---- */

static const int blocks[][2] = {{1, 1},   {63, 63}, {64, 64},          {65, 65},
                                {1, 300}, {1, 10},  {SAMPLES, SAMPLES}};

START_TEST(any_blocks_give_the_offline_result_late_by_the_latency) {
    expect_offline();
    int latency = activate();
    ck_assert_int_eq(latency, 63);
    PLAY(blocks[_i][0], blocks[_i][1], .in_place = _i % 2);
    assert_delayed(expected, latency, 1e-4F);
    ck_assert_int_eq(logs + restarts + callbacks, 0);
}
END_TEST

START_TEST(the_counters_see_the_audio_thread_and_the_plugin) {
    allocations = locks = 0;
    activate();
    bool seen = allocations > 0 && locks > 0;
    ck_assert(seen);
    PLAY(1, 300, .misbehave = true);
}
END_TEST

START_TEST(a_reset_forgets_all_sound) {
    expect_offline();
    int latency = activate();
    PLAY(1, 300, .reset = false);
    PLAY(1, 300, .reset = true);
    assert_delayed(expected, latency, 1e-4F);
}
END_TEST

START_TEST(saved_state_brings_the_model_back) {
    /* An ONNX model of one node, y = Neg(x), where x is f32[n]. */
    static const char onnx[] =
        "\x08\x08\x3a\x34\x0a\x0b\x0a\x01\x78\x12\x01\x79\x22\x03\x4e\x65\x67\x12\x01\x67\x5a"
        "\x10\x0a\x01\x78\x12\x0b\x0a\x09\x08\x01\x12\x05\x0a\x03\x12\x01\x6e\x62\x10\x0a\x01"
        "\x79\x12\x0b\x0a\x09\x08\x01\x12\x05\x0a\x03\x12\x01\x6e\x42\x04\x0a\x00\x10\x0d";
    activate();
    choose_file("model.onnx", onnx, sizeof onnx - 1);
    ck_assert_int_eq(restarts, 1);
    save();
    finish();
    create();
    ck_assert(load());
    int latency = activate();
    PLAY(1, 300, .reset = false);
    for (int i = 0; i < CHANNELS * SAMPLES; i++)
        expected[i % CHANNELS][i / CHANNELS] = -in[i % CHANNELS][i / CHANNELS];
    assert_delayed(expected, latency, 0);
    ck_assert_int_eq(restarts, 1);
}
END_TEST

START_TEST(a_new_model_waits_for_the_restart_and_reports_its_latency) {
    expect_offline();
    int latency = activate();
    choose_node("reshape", "f32[1,100,1] i64[1]=100", "");
    PLAY(1, 300, .reset = false);
    assert_delayed(expected, latency, 1e-4F);
    plugin->deactivate(plugin);
    latency_changes = 0;
    ck_assert_int_eq(activate(), 99);
    ck_assert_int_eq(latency_changes, 1);
    PLAY(1, 300, .reset = false);
    assert_delayed(in, 99, 0);
}
END_TEST

START_TEST(damaged_state_is_refused_and_changes_nothing) {
    static const size_t sizes[] = {0, 5, 4096, sizeof saved};
    memset(saved, 'a', sizeof saved);
    saved_size = sizes[_i];
    ck_assert(!load());
    save();
    ck_assert_str_eq(saved, "streaming.json");
    activate();
}
END_TEST

static const struct {
    const char *op, *inputs, *attrs, *cause;
} unfit[] = {{"unary", "f32[1,2,64]", "'function': 'tanh'", "mono f32"},
             {"unary", "f16[64]", "'function': 'tanh'", "mono f32"},
             {"concat", "f32[64] f32[1]=0", "'axis': 0", "same length"},
             {"concat", "f32[64] f32[64]", "'axis': 0", "an output for each"}};

START_TEST(a_bad_model_is_logged_and_bypassed) {
    const char *cause = "missing.json";
    if (_i < TEST_COUNT(unfit)) {
        choose_node(unfit[_i].op, unfit[_i].inputs, unfit[_i].attrs);
        cause = unfit[_i].cause;
    } else if (_i == TEST_COUNT(unfit)) {
        choose_file("model.onnx", "text", 4);
        cause = "not an ONNX model";
    } else if (_i == TEST_COUNT(unfit) + 1) {
        static const char json[] =
            "{'graft': 1, 'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [64]},"
            "{'name': 'size', 'dtype': 'i64', 'shape': [1]}], 'outputs': ['y', 'next'], 'nodes': ["
            "{'op': 'reshape', 'inputs': ['x', 'size'], 'outputs': ['y']},"
            "{'op': 'add', 'inputs': ['size', 'size'], 'outputs': ['next']}]}";
        choose_file("model.json", json, sizeof json - 1);
        cause = "data decides";
    } else {
        choose(cause);
    }
    ck_assert_int_eq(activate(), 0);
    ck_assert_int_eq(logs, 1);
    test_assert_contains(logged, cause);
    PLAY(1, 300, .in_place = _i % 2, .reset = true);
    assert_delayed(in, 0, 0);
    save();
    ck_assert_str_eq(saved, *model ? model : cause);
}
END_TEST

START_TEST(a_model_that_fails_while_playing_is_bypassed_until_a_reset) {
    choose_node("unary", "f32[16]", "'function': 'sqrt'");
    int latency = activate();
    PLAY(1, 300, .reset = false);
    assert_delayed(in, latency, 0);
    ck_assert(callbacks == 1 && logs == 0);
    plugin->on_main_thread(plugin);
    ck_assert_int_eq(logs, 1);
    test_assert_contains(logged, "NaN");

    for (int i = 0; i < CHANNELS * SAMPLES; i++) {
        in[i % CHANNELS][i / CHANNELS] = 0.25F;
        expected[i % CHANNELS][i / CHANNELS] = 0.5F;
    }
    PLAY(1, 300, .reset = true);
    assert_delayed(expected, latency, 1e-6F);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_checked_fixture(tests, create, finish);
    tcase_add_loop_test(tests, any_blocks_give_the_offline_result_late_by_the_latency, 0,
                        TEST_COUNT(blocks));
    if (COUNTING)
        tcase_add_test(tests, the_counters_see_the_audio_thread_and_the_plugin);
    tcase_add_test(tests, a_reset_forgets_all_sound);
    tcase_add_test(tests, saved_state_brings_the_model_back);
    tcase_add_test(tests, a_new_model_waits_for_the_restart_and_reports_its_latency);
    tcase_add_loop_test(tests, damaged_state_is_refused_and_changes_nothing, 0, 4);
    tcase_add_loop_test(tests, a_bad_model_is_logged_and_bypassed, 0, TEST_COUNT(unfit) + 3);
    tcase_add_test(tests, a_model_that_fails_while_playing_is_bypassed_until_a_reset);
}

int main(void) {
    return test_main("clap", add);
}
