/* JSON as people write it, on top of cJSON, with limits and messages that cJSON lacks. */
#ifndef GRAFT_JSON_H
#define GRAFT_JSON_H

#include "base/fault.h"
#include "base/os/os.h"

#include <cJSON.h>

enum {
    JSON_MAX_BYTES = 128 << 20,
    JSON_MAX_DEPTH = 64,
    JSON_MAX_VALUES = 4000000,
    JSON_MAX_ITEMS = 1000000 /* of one list or object */
};

#define JSON_TOO_LARGE "the JSON is larger than the limit of 128 MiB, or 64 MiB in UTF-16"

/* How to treat the lists and objects that lie `depth` brackets deep, under one of `keys`: "a|b", or
 * "*" for any and for the items of a list. The first rule that matches holds. The last has NULL for
 * its keys, and serves for the rest, which nothing reads: they come out empty. */
typedef struct json_rule {
    const char *keys;
    size_t depth;
    size_t built; /* later items are left out, so the reader must refuse that many */
    size_t limit; /* if not 0, replaces JSON_MAX_ITEMS */
    bool as_text; /* a list of scalars, for graft_json_next_item; `built` is 0 */
} json_rule;

/* UTF-8, or UTF-16 in either byte order. The caller frees the tree with cJSON_Delete. */
cJSON *graft_json_parse(const void *bytes, size_t size, const json_rule *rules, heap *memory,
                        fault *raised);

/* A whole file's bytes, which the caller gives back to the heap. */
char *graft_json_read_file(const os_file *file, heap *memory, fault *raised);

/* These read a list that was kept as text; any other value counts as its own one item. `*cursor`
 * starts at 0. The caller deletes each item, which is NULL if memory ran out. A nested list or
 * object comes as a null, and must be the last that is asked for. */
size_t graft_json_item_count(const cJSON *value);
cJSON *graft_json_next_item(const cJSON *value, size_t *cursor);

/* Refuses a key that is repeated anywhere within a member that came out empty. It may be NULL. */
bool graft_json_check_keys(const cJSON *omitted, fault *raised);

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
