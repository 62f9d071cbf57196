/* Reading weights from a safetensors file, on disk or in memory. Only those asked for are read. */
#ifndef GRAFT_SAFETENSORS_H
#define GRAFT_SAFETENSORS_H

#include "graph/json.h"
#include "graph/store.h"

typedef struct safetensors {
    /* The caller sets these. */
    const char *name;    /* for messages */
    const os_file *file; /* or else: */
    const char *bytes;
    uint64_t size;
    bool borrowed; /* `bytes` outlives the constants */

    cJSON *header;
    map entries;
    uint64_t data_start;
} safetensors;

/* Reads and checks the header. Whatever the result, the caller closes it. */
bool graft_safetensors_open(safetensors *weights, region *scratch, fault *raised);
void graft_safetensors_close(safetensors *weights);

bool graft_safetensors_has(const safetensors *weights, const char *name);

/* For a tensor that it has. bf16 and f64 count as f32. */
bool graft_safetensors_describe(const safetensors *weights, const char *name, graft_tensor *type,
                                fault *raised);

/* Reads it as `dtype`, which is the type described or, for floats, either float type. */
constant *graft_safetensors_read(const safetensors *weights, const char *name, graft_dtype dtype,
                                 store *into, fault *raised);

#endif
