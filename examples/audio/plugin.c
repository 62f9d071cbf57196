/* A stereo CLAP plug-in that runs a mono model on each channel. docs/audio.md describes it. */
#include "clap_api.h"
#include "effect.h"

#include <graft/onnx.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef DEFAULT_MODEL
#define DEFAULT_MODEL "streaming.json"
#endif

enum { CHANNELS = 2, BLOCK = 64, PATH_SIZE = 4096 };

typedef struct instance {
    clap_plugin_t plugin;
    const clap_host_t *host;
    char model[PATH_SIZE]; /* a relative path starts at the plug-in's folder */
    bool active;
    audio_effect effects[CHANNELS];
    uint32_t latency;
    /* The host's log may lock, so the audio thread leaves `failure` for the main thread. */
    atomic_bool has_failure;
    graft_error failure;
} instance;

static char folder[PATH_SIZE]; /* with its last separator */

/* ---- The main thread ---- */

static void log_failure(const instance *self, const graft_error *error) {
    char text[PATH_SIZE + sizeof error->message + 64];
    snprintf(text, sizeof text, "Bypassing the model %s: %s", self->model, error->message);
    const clap_host_log_t *log = self->host->get_extension(self->host, CLAP_EXT_LOG);
    if (log)
        log->log(self->host, CLAP_LOG_ERROR, text);
}

static void on_main_thread(const clap_plugin_t *plugin) {
    instance *self = plugin->plugin_data;
    if (self->has_failure) {
        log_failure(self, &self->failure);
        self->has_failure = false;
    }
}

static bool open_model(instance *self, graft_error *error) {
    char path[2 * PATH_SIZE];
    bool absolute = strspn(self->model, "/\\") || self->model[1] == ':';
    snprintf(path, sizeof path, "%s%s", absolute ? "" : folder, self->model);
    const char *suffix = strrchr(path, '.');
    bool is_json = suffix && strcmp(suffix, ".json") == 0;

    graft_runtime_options options = {.size = sizeof options, .threads = 1};
    graft_runtime *runtime = NULL;
    graft_graph *graph = NULL;
    bool failed = graft_runtime_create(&options, &runtime, error) ||
                  (is_json ? graft_graph_load(runtime, path, NULL, &graph, error)
                           : graft_onnx_load(runtime, path, NULL, &graph, error));
    for (int i = 0; !failed && i < CHANNELS; i++)
        failed = effect_open(&self->effects[i], graph, BLOCK, error);
    graft_graph_destroy(graph); /* the executors keep both alive */
    graft_runtime_destroy(runtime);
    return !failed;
}

static void deactivate(const clap_plugin_t *plugin) {
    instance *self = plugin->plugin_data;
    for (int i = 0; i < CHANNELS; i++)
        effect_close(&self->effects[i]);
    self->active = false;
}

/* Succeeds without a model too, so that the track is not silenced. */
static bool activate(const clap_plugin_t *plugin, double rate, uint32_t least, uint32_t most) {
    (void)rate, (void)least, (void)most;
    instance *self = plugin->plugin_data;
    graft_error error;
    if (!open_model(self, &error)) {
        deactivate(plugin);
        log_failure(self, &error);
    }
    if (self->latency != self->effects[0].latency) {
        self->latency = self->effects[0].latency;
        const clap_host_latency_t *latency =
            self->host->get_extension(self->host, CLAP_EXT_LATENCY);
        if (latency)
            latency->changed(self->host);
    }
    self->active = true;
    return true;
}

static uint32_t get_latency(const clap_plugin_t *plugin) {
    return ((const instance *)plugin->plugin_data)->latency;
}

/* The state is the model's path and a zero byte. Streams may move fewer bytes than asked. */
static bool save_state(const clap_plugin_t *plugin, const clap_ostream_t *stream) {
    const instance *self = plugin->plugin_data;
    size_t size = strlen(self->model) + 1, done = 0;
    int64_t moved = 0;
    while (done < size && (moved = stream->write(stream, self->model + done, size - done)) > 0)
        done += (size_t)moved;
    return done == size;
}

static bool load_state(const clap_plugin_t *plugin, const clap_istream_t *stream) {
    instance *self = plugin->plugin_data;
    char path[PATH_SIZE] = "";
    size_t done = 0;
    int64_t moved = 0;
    while (done < PATH_SIZE && (moved = stream->read(stream, path + done, PATH_SIZE - done)) > 0)
        done += (size_t)moved;
    if (moved != 0 || done < 2 || strlen(path) != done - 1)
        return false;
    on_main_thread(plugin); /* a failure that waits belongs to the old path */
    bool changed = strcmp(self->model, path) != 0;
    memcpy(self->model, path, sizeof path);
    /* Latency may change only in `activate`, so that is where the model is swapped. */
    if (changed && self->active)
        self->host->request_restart(self->host);
    return true;
}

static uint32_t count_ports(const clap_plugin_t *plugin, bool input) {
    (void)plugin, (void)input;
    return 1;
}

static bool get_port(const clap_plugin_t *plugin, uint32_t index, bool input,
                     clap_audio_port_info_t *port) {
    (void)plugin, (void)input;
    *port = (clap_audio_port_info_t){.id = 0,
                                     .in_place_pair = 0,
                                     .name = "Main",
                                     .flags = CLAP_AUDIO_PORT_IS_MAIN,
                                     .channel_count = CHANNELS,
                                     .port_type = CLAP_PORT_STEREO};
    return index == 0;
}

/* ---- The audio thread ---- */

static clap_process_status process(const clap_plugin_t *plugin, const clap_process_t *call) {
    instance *self = plugin->plugin_data;
    graft_error error;
    bool failed = false;
    for (int i = 0; i < CHANNELS; i++)
        failed |=
            effect_process(&self->effects[i], call->audio_inputs->data32[i],
                           call->audio_outputs->data32[i], call->frames_count, &error) != GRAFT_OK;
    for (int i = 0; failed && i < CHANNELS; i++)
        self->effects[i].bypassed = true;
    if (failed && !self->has_failure) {
        self->failure = error;
        self->has_failure = true;
        self->host->request_callback(self->host);
    }
    call->audio_outputs->constant_mask = 0;
    return CLAP_PROCESS_CONTINUE;
}

static void reset(const clap_plugin_t *plugin) {
    instance *self = plugin->plugin_data;
    for (int i = 0; i < CHANNELS; i++)
        effect_reset(&self->effects[i]);
}

/* ---- What the host finds ---- */

static const void *get_extension(const clap_plugin_t *plugin, const char *id) {
    static const clap_plugin_audio_ports_t ports = {count_ports, get_port};
    static const clap_plugin_latency_t latency = {get_latency};
    static const clap_plugin_state_t state = {save_state, load_state};
    (void)plugin;
    if (strcmp(id, CLAP_EXT_AUDIO_PORTS) == 0)
        return &ports;
    if (strcmp(id, CLAP_EXT_LATENCY) == 0)
        return &latency;
    return strcmp(id, CLAP_EXT_STATE) == 0 ? &state : NULL;
}

static bool succeed(const clap_plugin_t *plugin) {
    (void)plugin;
    return true;
}

static void do_nothing(const clap_plugin_t *plugin) {
    (void)plugin;
}

static void destroy(const clap_plugin_t *plugin) {
    free(plugin->plugin_data);
}

/* Give your copy an id of its own: hosts find a project's plug-ins by it. */
static const clap_plugin_descriptor_t descriptor = {
    .clap_version = CLAP_VERSION_INIT,
    .id = "org.example.graft",
    .name = "Graft example",
    .vendor = "Graft",
    .url = "",
    .manual_url = "",
    .support_url = "",
    .version = "1.0.0",
    .description = "Runs a neural network on each channel",
    .features =
        (const char *[]){CLAP_PLUGIN_FEATURE_AUDIO_EFFECT, CLAP_PLUGIN_FEATURE_STEREO, NULL}};

static uint32_t count_plugins(const clap_plugin_factory_t *factory) {
    (void)factory;
    return 1;
}

static const clap_plugin_descriptor_t *describe(const clap_plugin_factory_t *factory,
                                                uint32_t index) {
    (void)factory;
    return index == 0 ? &descriptor : NULL;
}

static const clap_plugin_t *create(const clap_plugin_factory_t *factory, const clap_host_t *host,
                                   const char *id) {
    (void)factory;
    instance *self = strcmp(id, descriptor.id) == 0 ? malloc(sizeof *self) : NULL;
    if (!self)
        return NULL;
    *self = (instance){.host = host,
                       .model = DEFAULT_MODEL,
                       .plugin = {.desc = &descriptor,
                                  .plugin_data = self,
                                  .init = succeed,
                                  .destroy = destroy,
                                  .activate = activate,
                                  .deactivate = deactivate,
                                  .start_processing = succeed,
                                  .stop_processing = do_nothing,
                                  .reset = reset,
                                  .process = process,
                                  .get_extension = get_extension,
                                  .on_main_thread = on_main_thread}};
    return &self->plugin;
}

static bool init_entry(const char *path) {
    int length = (int)strlen(path);
    while (length > 0 && !strchr("/\\", path[length - 1]))
        length--;
    return snprintf(folder, sizeof folder, "%.*s", length, path) < PATH_SIZE;
}

static void deinit_entry(void) {}

static const void *get_factory(const char *id) {
    static const clap_plugin_factory_t factory = {count_plugins, describe, create};
    return strcmp(id, CLAP_PLUGIN_FACTORY_ID) == 0 ? &factory : NULL;
}

CLAP_EXPORT const clap_plugin_entry_t clap_entry = {CLAP_VERSION_INIT, init_entry, deinit_entry,
                                                    get_factory};
