/* One test case as a host would hold it: a graph, its weights and its inputs. */
#ifndef GRAFT_CONFORM_TEST_CASE_H
#define GRAFT_CONFORM_TEST_CASE_H

#include "../common/ndarray.h"
#include "../common/text.h"
#include "rows.h"

#define GRAPH_FILE "graph.json"
#define WEIGHTS_FILE "weights.safetensors"
#define SUBJECT_NAME "subject" /* the node under test */

/* In a graph's metadata: it needs the core's rewrites, which turn a concatenation into slices. */
#define SLICES_NOTE "\"conform.slices\": true"

enum { MAX_PORTS = 64 };

typedef struct blob {
    void *data;
    size_t bytes;
} blob;

typedef struct test_case {
    blob json, weights;
    ndarray inputs[MAX_PORTS];
    size_t input_count;
    graft_precision precision;
} test_case;

static inline bool dtype_is_float(graft_dtype dtype) {
    return dtype == GRAFT_F32 || dtype == GRAFT_F16;
}

/* Cases are small, so a lack of memory ends the process with a message. These return zeros; a blob
 * also ends in a NUL that it does not count. */
void *must_have(void *memory);
blob blob_allocate(size_t bytes);
blob blob_copy(const void *data, size_t bytes);
ndarray array_allocate(graft_dtype dtype, int32_t rank, const int64_t *shape);

/* What follows the header of a valid safetensors file. */
blob weights_payload(blob file);

/* The graph borrows the case's weights. */
graft_status test_case_graph(const test_case *sample, graft_runtime *runtime, graft_graph **graph,
                             graft_error *error);

/* In these three, `runtime` serves only to read the graph's inputs. A folder holds GRAPH_FILE,
 * WEIGHTS_FILE and NAME.npy for each input. An example gets random inputs. */
bool test_case_save(const test_case *sample, graft_runtime *runtime, const char *folder,
                    graft_error *error);
bool test_case_load(test_case *sample, graft_runtime *runtime, const char *folder,
                    graft_error *error);
bool test_case_of_example(test_case *sample, graft_runtime *runtime, const char *json,
                          uint64_t seed, graft_error *error);

/* Also for one that failed to load. */
void test_case_free(test_case *sample);

#endif
