/* Any bytes are either refused with a message, or give the same tensors copied, borrowed and from
 * a file. As an index, they give the same tensors as the only shard that there is. */
#define _POSIX_C_SOURCE 200809L
#include "fuzz.h"

#include <cJSON.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_TENSORS = 8, LENGTH_BYTES = 8 };

static const char shard[] = "\x69\0\0\0\0\0\0\0"
                            "{\"v\":{\"dtype\":\"F16\",\"shape\":[1],\"data_offsets\":[0,2]},"
                            "\"w\":{\"dtype\":\"I8\",\"shape\":[],\"data_offsets\":[2,3]}}"
                            "abc";

static char folder[] = BUILD_DIR "/tests/fuzz/scratch-XXXXXX";
static char shard_path[sizeof folder + 8], fuzzed_path[sizeof folder + 8];

static void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
        abort();
}

static void remove_folder(void) {
    unlink(shard_path);
    unlink(fuzzed_path);
    rmdir(folder);
}

static void make_folder(void) {
    if (!mkdtemp(folder) || atexit(remove_folder) != 0)
        abort();
    snprintf(shard_path, sizeof shard_path, "%s/shard", folder);
    snprintf(fuzzed_path, sizeof fuzzed_path, "%s/fuzzed", folder);
    write_file(shard_path, shard, sizeof shard - 1);
}

/* A graph whose outputs are the first tensors that the header or the index seems to name. */
static char *graph_for(const char *data, size_t size, bool *is_index) {
    cJSON *root = cJSON_ParseWithLength(data, size);
    const cJSON *header = cJSON_GetObjectItemCaseSensitive(root, "weight_map");
    *is_index = header;
    if (!header && size > LENGTH_BYTES) {
        cJSON_Delete(root);
        header = root = cJSON_ParseWithLength(data + LENGTH_BYTES, size - LENGTH_BYTES);
    }
    cJSON *graph = cJSON_Parse("{\"graft\": 1, \"weights\": \"fuzzed\"}");
    cJSON *outputs = cJSON_AddArrayToObject(graph, "outputs");
    for (const cJSON *entry = header && cJSON_IsObject(header) ? header->child : NULL;
         entry && cJSON_GetArraySize(outputs) < MOST_TENSORS; entry = entry->next)
        if (strcmp(entry->string, "__metadata__") != 0)
            cJSON_AddItemToArray(outputs, cJSON_CreateString(entry->string));
    char *json = cJSON_PrintUnformatted(graph);
    cJSON_Delete(root);
    cJSON_Delete(graph);
    return json;
}

/* Returns how many tensors were read. */
static size_t read_tensors(const char *json, const graft_graph_options *options,
                           graft_output *tensors) {
    graft_graph *graph = fuzz_load(json, strlen(json), options);
    graft_executor *executor = NULL;
    size_t count = 0;
    if (!graph)
        return 0;
    if (graft_executor_create(graph, NULL, &executor, NULL) != GRAFT_OK)
        abort();
    for (const graft_port *port; (port = graft_executor_output(executor, count)); count++)
        tensors[count] = (graft_output){.data = malloc(port->bytes), .bytes = port->bytes};
    if (graft_run(executor, NULL, 0, tensors, count, NULL) != GRAFT_OK)
        abort();
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    return count;
}

static void expect_tensors(const char *json, const graft_graph_options *options,
                           const graft_output *expected, size_t count) {
    graft_output tensors[MOST_TENSORS];
    if (read_tensors(json, options, tensors) != count)
        abort();
    for (size_t i = 0; i < count; i++) {
        if (tensors[i].bytes != expected[i].bytes ||
            memcmp(tensors[i].data, expected[i].data, tensors[i].bytes) != 0)
            abort();
        free(tensors[i].data);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!shard_path[0])
        make_folder();
    write_file(fuzzed_path, data, size);
    bool is_index;
    char *json = graph_for((const char *)data, size, &is_index);
    graft_graph_options options = {.size = sizeof options, .weights_path = fuzzed_path};
    graft_output from_file[MOST_TENSORS];
    size_t count = read_tensors(json, &options, from_file);
    options = (graft_graph_options){.size = sizeof options,
                                    .weights = is_index ? (const void *)shard : data,
                                    .weights_size = is_index ? sizeof shard - 1 : size};
    for (int borrow = 0; borrow < 2 && (count || !is_index); borrow++) {
        options.borrow_weights = borrow;
        expect_tensors(json, &options, from_file, count);
    }
    for (size_t i = 0; i < count; i++)
        free(from_file[i].data);
    free(json);
    return 0;
}
