/* Builds a tree of only what its reader needs. cJSON reads each number and string, but given a
 * whole file it would take up to 144 bytes for every value. */
#ifndef GRAFT_JSON_TREE_H
#define GRAFT_JSON_TREE_H

#include "graph/json_scan.h"

/* `source` has passed graft_json_scan. */
cJSON *graft_json_build(json_text source, const json_rule *rules, heap *memory, fault *raised);

#endif
