#define _POSIX_C_SOURCE 200809L
#include "harness.h"

#include "../common/files.h"
#include "../common/setup.h"
#include "../common/suggest.h"
#include "helper.h"

#include <stdlib.h>
#include <string.h>

static void *allocate(void *user, size_t bytes, size_t alignment) {
    harness *host = user;
    void *memory = system_allocate(bytes, alignment);
    if (!memory)
        return NULL;
    host->bytes_held += bytes;
    host->allocations++;
    return memory;
}

static void release(void *user, void *memory, size_t bytes) {
    harness *host = user;
    host->bytes_held -= bytes;
    system_release(memory);
}

static void copy_name(char name[NAME_BYTES], const char *text) {
    snprintf(name, NAME_BYTES, "%s", text ? text : "");
}

/* `user` is a table, which gets the names of the last plugin listed and of the reference. */
static void note_names(void *user, const graft_plugin_info *info) {
    plugin_table *table = user;
    copy_name(table->name, info->name);
    if (info->reference)
        copy_name(table->reference, info->name);
}

static graft_status read_names(const char *path, plugin_table *names, graft_error *error) {
    graft_runtime_options options = {.size = sizeof options, .threads = 1};
    options.no_default_plugins = true;
    graft_runtime *empty = NULL;
    graft_status status = graft_runtime_create(&options, &empty, error);
    if (!status)
        status = graft_plugin_load(empty, path, error);
    if (!status)
        status = graft_plugin_list(empty, false, note_names, names, error);
    graft_runtime_destroy(empty);
    return status;
}

/* A file takes the place of any installed plugin of its name, so that a new build can be tested.
 * Only a reference may take the place of the reference. */
static int load_subject(harness *host, const char *plugin) {
    char *name = host->table.name;
    copy_name(name, plugin);
    if (path_name(plugin) == plugin && !text_ends_with(plugin, PLUGIN_SUFFIX))
        return EXIT_DONE;
    graft_error error;
    plugin_table installed = {0};
    graft_status status = graft_plugin_list(host->runtime, false, note_names, &installed, &error);
    if (!status)
        status = read_names(plugin, &host->table, &error);
    if (!status) {
        if (is_reference(&host->table) || strcmp(name, installed.reference) != 0)
            (void)graft_plugin_unload(host->runtime, name, NULL);
        status = graft_plugin_load(host->runtime, plugin, &error);
    }
    return status ? complain(EXIT_BAD_INPUT, "%s", error.message) : EXIT_DONE;
}

typedef struct plugin_search {
    plugin_table *table;
    char *others;
    bool found, available;
    char reason[TEXT_BYTES];
    char other_device[NAME_BYTES]; /* a plugin that would open a device for nothing */
    suggestion nearest;
} plugin_search;

static void find_other_device(void *user, const graft_plugin_info *info) {
    plugin_search *seen = user;
    if (info->domain && info->available && strcmp(info->name, seen->table->name) != 0)
        copy_name(seen->other_device, info->name);
    suggest_consider(&seen->nearest, info->name);
}

static void copy_rows(plugin_table *table, const graft_plugin_info *info) {
    table->row_count = info->row_count;
    table->rows = blob_allocate(info->row_count * sizeof *table->rows).data;
    table->examples = blob_allocate(info->row_count * sizeof *table->examples).data;
    for (size_t i = 0; i < info->row_count; i++) {
        const graft_row *from = info->rows[i];
        plugin_row *to = &table->rows[i];
        *to = (plugin_row){.dtypes = from->dtypes, .ranks = from->ranks, .layouts = from->layouts};
        copy_name(to->op, from->op);
        const char *terms = from->attributes ? from->attributes : "";
        snprintf(to->terms, sizeof to->terms, "%s", terms + strspn(terms, " "));
        if (info->examples[i])
            table->examples[i] = must_have(strdup(info->examples[i]));
    }
}

static void read_plugin(void *user, const graft_plugin_info *info) {
    plugin_search *seen = user;
    plugin_table *table = seen->table;
    if (info->reference)
        copy_name(table->reference, info->name);
    if (info->available && strcmp(info->name, table->name) != 0)
        text_append(seen->others, TEXT_BYTES, ",%s", info->name);
    if (seen->found || strcmp(info->name, table->name) != 0)
        return;
    seen->found = true;
    seen->available = info->available;
    snprintf(seen->reason, sizeof seen->reason, "%s", info->reason);
    copy_name(table->version, info->version);
    table->on_device = info->domain != NULL;
    copy_rows(table, info);
}

static int read_table(harness *host) {
    const char *name = host->table.name;
    plugin_search seen = {
        .table = &host->table, .others = host->others, .nearest = suggest_for(name, strlen(name))};
    graft_error error;
    graft_status status;
    do {
        seen.other_device[0] = '\0';
        status = graft_plugin_list(host->runtime, false, find_other_device, &seen, &error);
    } while (seen.other_device[0] && !graft_plugin_unload(host->runtime, seen.other_device, NULL));
    if (!status)
        status = graft_plugin_list(host->runtime, true, read_plugin, &seen, &error);
    if (!status)
        status = helper_register(host->runtime, &error);
    if (status)
        return complain_of(status, error.message);
    if (!seen.found)
        return complain(EXIT_BAD_INPUT, "no plugin is named '%s'%s", name, seen.nearest.hint);
    if (!seen.available)
        return complain(EXIT_FAILED, "%s is unavailable: %s", name, seen.reason);
    if (!host->table.reference[0])
        return complain(EXIT_FAILED, "the reference plugin, cpu_ref, is not installed");
    return EXIT_DONE;
}

int harness_open(harness *host, const conform_options *options) {
    graft_runtime_options hooks = {.size = sizeof hooks,
                                   .threads = options->threads,
                                   .user = host,
                                   .allocate = allocate,
                                   .release = release};
    int outcome =
        runtime_open(&hooks, options->plugins.items, options->plugins.count, &host->runtime);
    if (!outcome)
        outcome = load_subject(host, options->plugin);
    return outcome ? outcome : read_table(host);
}

size_t harness_close(harness *host) {
    graft_runtime_destroy(host->runtime);
    plugin_table_free(&host->table);
    return host->bytes_held;
}
