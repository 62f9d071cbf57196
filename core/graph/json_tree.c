#include "graph/json_tree.h"

#include "base/os/os.h"

#include <errno.h>
#include <stdlib.h>

/* What cJSON takes for a value with a short key and a short string. */
enum { TREE_BYTES_PER_VALUE = 144 };

/* A list or object that is open. */
typedef struct level {
    cJSON *node; /* NULL within what is left out */
    const json_rule *rule;
    const char *start;
    size_t count, first_key;
} level;

typedef struct builder {
    json_text source;
    size_t at;
    const json_rule *rules;
    cJSON *root;
    level open[JSON_MAX_DEPTH];
    size_t depth, values;
    level *omitting; /* the innermost one that has a node, if its rule builds no item */
    list keys;       /* of the objects that are open from there on, as pointers into the text */
    region scratch;
    fault *raised;
} builder;

static char peek(json_text source, size_t *at) {
    while (*at < source.size && (unsigned char)source.at[*at] <= ' ')
        ++*at;
    return *at < source.size ? source.at[*at] : '\0';
}

static bool take(builder *in, char wanted) {
    bool found = peek(in->source, &in->at) == wanted;
    in->at += found;
    return found;
}

static bool malformed(const builder *in) {
    return graft_json_fail_at(in->source, in->at, "this is not valid JSON", in->raised);
}

static cJSON *parse_scalar(json_text source, size_t *at) {
    const char *stop = source.at + *at;
    cJSON *scalar = cJSON_ParseWithLengthOpts(stop, source.size - *at, &stop, false);
    *at = (size_t)(stop - source.at);
    return scalar;
}

static cJSON *read_scalar(builder *in) {
    errno = 0;
    cJSON *scalar = parse_scalar(in->source, &in->at);
    if (!scalar && errno != ENOMEM) /* cJSON itself does not tell */
        malformed(in);
    return scalar;
}

/* The caller frees the key with cJSON_free. */
static char *read_key(builder *in) {
    if (peek(in->source, &in->at) != '"') {
        malformed(in);
        return NULL;
    }
    if (in->omitting && !graft_list_add(&in->keys, &in->scratch, (char *)in->source.at + in->at))
        return NULL;
    char *key = NULL;
    cJSON *string = read_scalar(in);
    if (string && (take(in, ':') || malformed(in))) {
        key = string->valuestring;
        string->valuestring = NULL;
    }
    cJSON_Delete(string);
    return key;
}

/* cJSON cannot be given the runtime's allocator, but its tree must fit the limit too. */
static bool count_value(builder *in) {
    const heap *memory = in->scratch.heap;
    return !memory->limit ||
           memory->used + ++in->values * TREE_BYTES_PER_VALUE + in->source.size <= memory->limit;
}

/* Reads a scalar, or opens a bracket. */
static bool read_item(builder *in) {
    level *parent = in->depth ? &in->open[in->depth - 1] : NULL;
    bool wanted = !parent || (parent->count++ < parent->rule->built && parent->node);
    char *key = NULL;
    if (parent && *parent->start == '{' && !(key = read_key(in)))
        return false;
    char first = peek(in->source, &in->at);
    bool opens = first == '[' || first == '{';
    cJSON *item = !opens         ? read_scalar(in)
                  : !wanted      ? NULL
                  : first == '[' ? cJSON_CreateArray()
                                 : cJSON_CreateObject();
    if (opens) {
        json_text name = {key ? key : "", key ? strlen(key) : 0};
        level *opened = &in->open[in->depth];
        *opened = (level){item, graft_json_rule(in->rules, in->depth++, name),
                          in->source.at + in->at++, 0, in->keys.count};
        if (item && !opened->rule->built)
            in->omitting = opened;
    }
    if (!wanted || !item) {
        bool read = item || (opens && !wanted);
        cJSON_Delete(item);
        cJSON_free(key);
        return read;
    }
    item->string = key;
    if (parent)
        cJSON_AddItemToArray(parent->node, item);
    else
        in->root = item;
    return count_value(in);
}

/* Compares two strings as they are written, from their opening quotes. */
static int by_spelling(const void *first, const void *second) {
    const char *a = *(char *const *)first;
    const char *b = *(char *const *)second;
    for (bool escaped = false; *++a == *++b; escaped = !escaped && *a == '\\')
        if (*a == '"' && !escaped)
            return 0;
    return *a - *b;
}

/* What is left out has no items, so its one child can be a key that is repeated within it. */
static bool note_repeated_key(builder *in, size_t first_key) {
    void **keys = in->keys.items;
    size_t end = in->keys.count;
    in->keys.count = first_key;
    if (end - first_key < 2 || in->omitting->node->child)
        return true;
    qsort(keys + first_key, end - first_key, sizeof *keys, by_spelling);
    for (size_t i = first_key + 1; i < end; i++) {
        size_t at = (size_t)((char *)keys[i] - in->source.at);
        if (by_spelling(&keys[i - 1], &keys[i]) == 0)
            return cJSON_AddItemToArray(in->omitting->node, parse_scalar(in->source, &at));
    }
    return true;
}

/* A list that is kept as text has that in `valuestring`, its bytes in `valuedouble` and the number
 * of its items in `valueint`. */
static bool close_level(builder *in) {
    level *closed = &in->open[--in->depth];
    if (in->omitting && !note_repeated_key(in, closed->first_key))
        return false;
    if (closed == in->omitting)
        in->omitting = NULL;
    if (!closed->node || !closed->rule->as_text || *closed->start != '[')
        return true;
    size_t bytes = (size_t)(in->source.at + in->at - closed->start);
    closed->node->valueint = (int)closed->count;
    closed->node->valuedouble = (double)bytes;
    closed->node->valuestring = cJSON_malloc(bytes);
    return closed->node->valuestring && memcpy(closed->node->valuestring, closed->start, bytes);
}

static bool read_all(builder *in) {
    do {
        if (!read_item(in))
            return false;
        while (in->depth && take(in, *in->open[in->depth - 1].start == '[' ? ']' : '}'))
            if (!close_level(in))
                return false;
        if (in->depth && in->open[in->depth - 1].count && !take(in, ','))
            return malformed(in);
    } while (in->depth);
    return !peek(in->source, &in->at) ||
           graft_json_fail_at(in->source, in->at, "text follows the end of the JSON", in->raised);
}

cJSON *graft_json_build(json_text source, const json_rule *rules, heap *memory, fault *raised) {
    builder in = {.source = source, .rules = rules, .scratch = {.heap = memory}, .raised = raised};
    void *locale = graft_os_enter_c_locale();
    bool read = read_all(&in);
    graft_os_leave_c_locale(locale);
    graft_region_clear(&in.scratch);
    if (!read)
        cJSON_Delete(in.root);
    return read ? in.root : NULL;
}

size_t graft_json_item_count(const cJSON *value) {
    return cJSON_IsArray(value) ? (size_t)value->valueint : value != NULL;
}

cJSON *graft_json_next_item(const cJSON *value, size_t *cursor) {
    if (!cJSON_IsArray(value))
        return cJSON_Duplicate(value, false);
    json_text text = {value->valuestring, (size_t)value->valuedouble};
    (void)peek(text, cursor);
    ++*cursor; /* the bracket or a comma */
    char first = peek(text, cursor);
    if (first == '[' || first == '{')
        return cJSON_CreateNull();
    void *locale = graft_os_enter_c_locale();
    cJSON *item = parse_scalar(text, cursor);
    graft_os_leave_c_locale(locale);
    return item;
}

bool graft_json_check_keys(const cJSON *omitted, fault *raised) {
    return !omitted || !omitted->child ||
           INVALID(raised, "duplicate key '%.100s' in '%.100s'", omitted->child->valuestring,
                   omitted->string);
}
