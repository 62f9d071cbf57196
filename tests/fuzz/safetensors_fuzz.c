/* Any bytes are either refused with a message, or give the same tensors borrowed as copied. */
#include "fuzz.h"

#include <cJSON.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TENSORS = 8, LENGTH_BYTES = 8 };

/* A graph whose outputs are the first tensors that the header seems to name. */
static char *graph_for(const uint8_t *data, size_t size) {
    cJSON *header = size > LENGTH_BYTES ? cJSON_ParseWithLength((const char *)data + LENGTH_BYTES,
                                                                size - LENGTH_BYTES)
                                        : NULL;
    cJSON *graph = cJSON_Parse("{\"graft\": 1, \"weights\": \"fuzzed\"}");
    cJSON *outputs = cJSON_AddArrayToObject(graph, "outputs");
    for (const cJSON *entry = header && cJSON_IsObject(header) ? header->child : NULL;
         entry && cJSON_GetArraySize(outputs) < MOST_TENSORS; entry = entry->next)
        if (strcmp(entry->string, "__metadata__") != 0)
            cJSON_AddItemToArray(outputs, cJSON_CreateString(entry->string));
    char *json = cJSON_PrintUnformatted(graph);
    cJSON_Delete(header);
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *json = graph_for(data, size);
    graft_graph_options options = {.size = sizeof options, .weights = data, .weights_size = size};
    graft_output copied[MOST_TENSORS];
    graft_output borrowed[MOST_TENSORS];
    size_t count = read_tensors(json, &options, copied);
    options.borrow_weights = true;
    if (read_tensors(json, &options, borrowed) != count)
        abort();
    for (size_t i = 0; i < count; i++) {
        if (copied[i].bytes != borrowed[i].bytes ||
            memcmp(copied[i].data, borrowed[i].data, copied[i].bytes) != 0)
            abort();
        free(copied[i].data);
        free(borrowed[i].data);
    }
    free(json);
    return 0;
}
