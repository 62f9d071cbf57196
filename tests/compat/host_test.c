/* A game as it shipped with version 1.0, on today's library. It makes every call of the API. */
#include "kept.h"

#include <stdio.h>

#ifndef _WIN32
#define aligned_free free
#endif

enum { PIXELS = 4, CHANNELS = 3, COUNT = CHANNELS * PIXELS };

static const char json[] =
    "{\"graft\": 1, \"inputs\": [{\"name\": \"x\", \"dtype\": \"f32\", \"shape\": [1, 3, 2, "
    "\"W\"]}],"
    " \"nodes\": ["
    "  {\"op\": \"shape\", \"inputs\": [\"x\"], \"outputs\": [\"size\"]},"
    "  {\"op\": \"expand\", \"inputs\": [\"signs\", \"size\"], \"outputs\": [\"factors\"]},"
    "  {\"op\": \"abs\", \"inputs\": [\"x\"], \"outputs\": [\"a\"]},"
    "  {\"op\": \"mul\", \"inputs\": [\"a\", \"factors\"], \"outputs\": [\"b\"]},"
    "  {\"op\": \"relu\", \"inputs\": [\"b\"], \"outputs\": [\"c\"]},"
    "  {\"op\": \"kept.split\", \"inputs\": [\"c\"], \"outputs\": [\"y\", \"z\"],"
    "   \"attrs\": {\"gain\": 0.5}}], \"outputs\": [\"y\"]}";

/* `signs`: 2, -1 and 1, one for each channel. */
static const char weights[] =
    "\x40\0\0\0\0\0\0\0{\"signs\":{\"dtype\":\"F32\",\"shape\":[3,1,1],\"data_offsets\":[0,12]}} "
    "\0\0\0\x40\0\0\x80\xbf\0\0\x80\x3f";

typedef struct game {
    graft_runtime *runtime;
    graft_graph *graph;
    size_t bytes;
    int loops, plugins;
    char last_debug[64];
} game;

static void *allocate(void *user, size_t bytes, size_t alignment) {
    ((game *)user)->bytes += bytes;
    return aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

static void release(void *user, void *memory, size_t bytes) {
    ((game *)user)->bytes -= bytes;
    aligned_free(memory);
}

static void note(void *user, graft_log_level level, const char *message) {
    game *host = user;
    if (level == GRAFT_LOG_DEBUG)
        (void)snprintf(host->last_debug, sizeof host->last_debug, "%s", message);
}

static void parallel_for(void *user, uint32_t count, void (*job)(void *, uint32_t),
                         void *argument) {
    ((game *)user)->loops++;
    while (count--)
        job(argument, count);
}

static void start(game *host) {
    graft_runtime_options hooks = {sizeof hooks, 2,       false, 64 << 20,    host,
                                   allocate,     release, note,  parallel_for};
    graft_graph_options pack = {sizeof pack, "pack", weights, sizeof weights - 1, true};
    must(graft_runtime_create(&hooks, &host->runtime, &error));
    must(graft_plugin_load(host->runtime, KEPT_PLUGIN, &error));
    must(
        graft_graph_load_memory(host->runtime, json, sizeof json - 1, &pack, &host->graph, &error));
}

static void stop(game *host) {
    graft_graph_destroy(host->graph);
    graft_runtime_destroy(host->runtime);
    ck_assert_uint_eq(host->bytes, 0);
}

static const graft_binding small = {.size = sizeof small, .rank = 4, .shape = {1, 3, 2, 2}};

static graft_executor_options options_for(const graft_binding *bindings, size_t count) {
    return (graft_executor_options){.size = sizeof(graft_executor_options),
                                    .bindings = bindings,
                                    .binding_count = count,
                                    .backends = "kept,cpu_simd,cpu_ref",
                                    .deny = "cpu_simd:abs"};
}

static void run_tensors(graft_executor *executor) {
    static const float gains[CHANNELS] = {1, 0, 0.5F};
    float memory[2 * COUNT];
    for (int i = 0; i < COUNT; i++)
        memory[i] = (float)-i;
    graft_input in = {memory, COUNT * sizeof(float), 0, 0};
    graft_output out = {memory, in.bytes, 0, in.bytes};
    must(graft_run(executor, &in, 1, &out, 1, &error));
    for (int i = 0; i < COUNT; i++)
        ck_assert_float_eq(memory[COUNT + i], (float)i * gains[i / PIXELS]);
}

static const graft_node_info *find(const graft_report *report, const char *name) {
    size_t i = 0;
    while (i < report->node_count && strcmp(report->nodes[i]->name, name) != 0)
        i++;
    ck_assert_uint_lt(i, report->node_count);
    return report->nodes[i];
}

static void read_report(const graft_report *report, bool watched) {
    const graft_node_info *a = find(report, "a");
    const graft_node_info *b = find(report, "b");
    ck_assert_str_eq(a->backend, "cpu_ref");
    ck_assert_uint_eq(a->refusal_count, 2);
    ck_assert_str_eq(a->refusals[0]->attribute, "function");
    ck_assert_int_eq(a->refusals[0]->cause, GRAFT_CAUSE_TABLE);
    ck_assert_str_eq(a->refusals[1]->backend, "cpu_simd");
    ck_assert_int_eq(a->refusals[1]->status, GRAFT_UNSUPPORTED);
    ck_assert_int_eq(a->refusals[1]->cause, GRAFT_CAUSE_DENIED);
    ck_assert_int_eq(find(report, "factors")->fate, GRAFT_FATE_FOLDED);
    ck_assert_str_eq(b->op, "mul");
    ck_assert_str_eq(b->kernel, "fused");
    ck_assert_str_eq(b->inputs[b->input_count - 1], "factors");
    ck_assert_int_eq(b->step, find(report, "c")->step);
    ck_assert(b->row == 1 && b->accuracy == GRAFT_ACCURACY_WINOGRAD && !b->added);
    ck_assert(b->dtype == GRAFT_F32 && b->rank == 4 && b->shape[3] == 2);
    ck_assert(b->flops > 0 && b->bytes > 0 && b->error == 0 && !b->not_finite);
    ck_assert_int_eq(b->milliseconds > 0, watched);
    ck_assert(report->recoveries == 0 && report->fallback_count == 0);
    ck_assert_uint_gt(report->memory->device, 0);
}

START_TEST(it_runs_on_the_kept_plugin_and_is_told_how) {
    game host = {0};
    start(&host);
    graft_executor_options options = options_for(&small, 1);
    options.profile = _i;
    options.verify = _i ? GRAFT_VERIFY_MEMORY : GRAFT_VERIFY_OFF;
    graft_memory_info needed = {.size = sizeof needed};
    graft_executor *executor;
    graft_report *report;
    must(graft_executor_measure(host.graph, &options, &needed, &error));
    must(graft_executor_create(host.graph, &options, &executor, &error));
    ck_assert(needed.device > 0 && needed.total > needed.weights && needed.total <= host.bytes);
    run_tensors(executor);
    must(graft_report_create(executor, &report, &error));
    read_report(report, _i);
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    stop(&host);
    ck_assert_str_eq(host.last_debug, _i ? "0 replays, 0 attached" : "1 replays, 0 attached");
    ck_assert(!_i || host.loops > 0);
}
END_TEST

START_TEST(it_swaps_to_larger_frames_and_meets_a_deadline) {
    game host = {0};
    start(&host);
    graft_binding ports[] = {small,
                             {.size = sizeof small,
                              .name = "y",
                              .output = true,
                              .pixels = GRAFT_PIXELS_BGRA8,
                              .black = 0,
                              .white = 2}};
    ports[0].pixels = GRAFT_PIXELS_RGBA8;
    graft_executor_options options = options_for(ports, 2);
    graft_executor *first;
    graft_executor *second;
    must(graft_executor_create(host.graph, &options, &first, &error));
    must(graft_plugin_reload(host.runtime, "kept", &error));
    graft_executor_get_options(first, &options);
    must(graft_executor_get_binding(first, &ports[0], &error));
    ports[0].shape[3] = 3;
    options.bindings = ports;
    options.binding_count = 1;
    must(graft_executor_derive(first, &options, &second, &error));
    graft_executor_destroy(first);
    ck_assert_uint_eq(graft_executor_input(second, 0)->bytes, 24);
    ck_assert_int_eq(graft_executor_output(second, 0)->shape[3], 3);

    unsigned char frame[2][4][4];
    unsigned char result[2][3][4];
    graft_input in = {memset(frame, 200, sizeof frame), sizeof frame, sizeof *frame, 0};
    graft_output out = {result, sizeof result, 0, 0};
    graft_cancel(second);
    ck_assert_int_eq(graft_run(second, &in, 1, &out, 1, NULL), GRAFT_CANCELLED);
    must(graft_recover(second, &error));
    must(graft_submit(second, &in, 1, &out, 1, &error));
    ck_assert_int_eq(graft_poll(second, 0, NULL), GRAFT_PENDING);
    must(graft_wait(second, &error));
    ck_assert(memcmp(result[1][2], (unsigned char[]){50, 0, 100, 255}, 4) == 0);
    graft_executor_destroy(second);
    stop(&host);
}
END_TEST

START_TEST(it_keeps_its_buffers_on_the_device) {
    game host = {0};
    start(&host);
    graft_binding ports[] = {small, {.size = sizeof small, .output = true, .domain = "kept"}};
    ports[0].domain = "kept";
    graft_executor_options options = options_for(ports, 2);
    graft_executor *executor;
    graft_error why;
    options.device_index = 1;
    ck_assert_int_eq(graft_executor_create(host.graph, &options, &executor, &why),
                     GRAFT_UNSUPPORTED);
    ck_assert(strstr(why.message, "pack") && strstr(why.message, "it has one device"));
    options.device_index = 0;
    must(graft_executor_create(host.graph, &options, &executor, &error));
    run_tensors(executor);
    graft_executor_destroy(executor);
    stop(&host);
}
END_TEST

static void visit(void *user, const graft_plugin_info *plugin) {
    if (strcmp(plugin->name, "kept") != 0)
        return;
    ((game *)user)->plugins++;
    ck_assert(plugin->available && !plugin->reference && plugin->priority == 50);
    ck_assert_str_eq(plugin->version, "1.0");
    ck_assert_str_eq(strchr(plugin->path, '/'), KEPT_PLUGIN); /* past any drive */
    ck_assert_str_eq(plugin->domain, "kept");
    ck_assert_str_eq(plugin->reason, "a note");
    ck_assert_uint_eq(plugin->row_count, 3);
    ck_assert_str_eq(plugin->rows[2]->attributes, "function=relu");
    ck_assert_str_eq(plugin->examples[0], "{}");
}

START_TEST(it_looks_at_plugins_and_ports) {
    game host = {0};
    start(&host);
    const graft_port *x = graft_graph_input(host.graph, graft_graph_input_count(host.graph) - 1);
    ck_assert(x->dtype == GRAFT_F32 && x->rank == 4 && x->shape[3] == -1 && !x->decides_shape);
    ck_assert_str_eq(x->symbols[3], "W");
    ck_assert_str_eq(graft_graph_output(host.graph, graft_graph_output_count(host.graph) - 1)->name,
                     "y");
    ck_assert_int_eq(strtol(graft_version(), NULL, 10), GRAFT_VERSION_MAJOR);
    ck_assert_str_eq(graft_status_name(GRAFT_DEVICE_LOST), "device lost");

    must(graft_plugin_list(host.runtime, true, visit, &host, &error));
    must(graft_plugin_unload(host.runtime, "kept", &error));
    must(graft_plugin_list(host.runtime, true, visit, &host, &error));
    must(graft_plugin_load_folder(host.runtime, BUILD_DIR "/tests/compat/.libs", &error));
    must(graft_plugin_list(host.runtime, true, visit, &host, &error));
    ck_assert_int_eq(host.plugins, 2);
    must(graft_plugin_unload(host.runtime, "cpu_ref", &error));
    must(graft_plugin_register(host.runtime, graft_cpu_ref_entry, &error));
    stop(&host);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, it_runs_on_the_kept_plugin_and_is_told_how, 0, 2);
    tcase_add_test(tests, it_swaps_to_larger_frames_and_meets_a_deadline);
    tcase_add_test(tests, it_keeps_its_buffers_on_the_device);
    tcase_add_test(tests, it_looks_at_plugins_and_ports);
}

int main(void) {
    return test_main("a host of version 1.0", add);
}
