/* A first pass over JSON text, which builds nothing. */
#ifndef GRAFT_JSON_SCAN_H
#define GRAFT_JSON_SCAN_H

#include "graph/json.h"

#include <string.h>

typedef struct json_text {
    const char *at;
    size_t size;
} json_text;

static inline bool starts_with(json_text source, const char *prefix) {
    return source.size >= strlen(prefix) && memcmp(source.at, prefix, strlen(prefix)) == 0;
}

const json_rule *graft_json_rule(const json_rule *rules, size_t depth, json_text key);

/* Refuses what is too large before anything is built, and names the usual slips. */
bool graft_json_scan(json_text source, const json_rule *rules, fault *raised);

/* Raises `problem` with the line and column of `offset`. */
bool graft_json_fail_at(json_text source, size_t offset, const char *problem, fault *raised);

#endif
