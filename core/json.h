/* JSON as people write it, on top of cJSON, with limits and messages that cJSON lacks. */
#ifndef GRAFT_JSON_H
#define GRAFT_JSON_H

#include "fault.h"

#include <cJSON.h>

enum {
    JSON_MAX_BYTES = 128 << 20,
    JSON_MAX_DEPTH = 64,
    JSON_MAX_VALUES = 4000000,
    JSON_MAX_ITEMS = 1000000 /* of one list or object */
};

#define JSON_TOO_LARGE "the JSON is larger than the limit of 128 MiB, or 64 MiB in UTF-16"

/* Replaces JSON_MAX_ITEMS for what lies under `key`, `depth` brackets deep. A list of these ends
 * with a NULL key. They only spare cJSON a hopeless file: the reader must still check. */
typedef struct json_limit {
    const char *key;
    size_t depth, items;
} json_limit;

/* UTF-8, or UTF-16 in either byte order. The caller frees the tree with cJSON_Delete. */
cJSON *graft_json_parse(const void *bytes, size_t size, const json_limit *limits, heap *memory,
                        fault *raised);

/* Refuses a repeated key anywhere within `root`, which is an object's member or NULL. */
bool graft_json_check_keys(const cJSON *root, heap *memory, fault *raised);

/* Fills `members` with an object's value for each of the keys "a|b|c", or NULL. An unknown or
 * repeated key is an error; a null counts as absent. */
bool graft_json_members(const cJSON *object, const char *what, const char *keys,
                        const cJSON **members, size_t count, fault *raised);

typedef struct json_number {
    double real;
    int64_t whole;
    bool is_whole;
} json_number;

/* Reads a number, or a string that spells an integer, an infinity or NaN. */
bool graft_json_number(const cJSON *item, json_number *number);

/* Names a file that is often given by mistake, such as "a Git LFS pointer", or gives NULL. */
const char *graft_mistaken_file(const void *start, size_t size);

#endif
