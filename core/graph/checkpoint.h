/* Finding a graph's weights: one safetensors file, or the shards that an index file lists. */
#ifndef GRAFT_CHECKPOINT_H
#define GRAFT_CHECKPOINT_H

#include "graph/graph.h"
#include "graph/safetensors.h"

typedef struct checkpoint {
    /* The caller sets these. The names of files go in the first, for later messages. */
    region *names, *scratch;

    const char *name;   /* of the file or the index; NULL if there are no weights */
    const map *tensors; /* its keys are their names */

    struct weights_file *files; /* a list of all that were opened */
    struct path_search *found;
    const char *graph_path; /* if it was the graph that named them */
    cJSON *index;
    map shard_names; /* by tensor */
    map shards, shards_by_path;
} checkpoint;

/* Opens the weights that `options` give, or else those that the graph's `key` names, if any.
 * `graph_path` is NULL for a graph in memory. Whatever the result, the caller closes it. */
bool graft_checkpoint_open(checkpoint *weights, const char *graph_path, const char *key,
                           const graft_graph_options *options, fault *raised);
void graft_checkpoint_close(checkpoint *weights);

/* The file that holds one of `tensors`. A shard is opened when it is first asked for. */
const safetensors *graft_checkpoint_file_of(checkpoint *weights, const char *tensor, fault *raised);

/* Adds to a node's fault which weights the node reads, and from which file. */
void graft_name_weights(const graph_node *node, fault *raised);

#endif
