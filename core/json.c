#include "json.h"

#include "json_scan.h"
#include "map.h"
#include "os.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What cJSON takes for a value with a short key and a short string. */
enum { TREE_BYTES_PER_VALUE = 144 };

const char *graft_mistaken_file(const void *start, size_t size) {
    json_text file = {start, size};
    if (starts_with(file, "version https://git-lfs"))
        return "a Git LFS pointer; fetch the real file with 'git lfs pull'";
    if (starts_with(file, "PK\x03\x04"))
        return "a zip archive, such as a PyTorch .pt or a NumPy .npz file";
    if (starts_with(file, "\x80\x02\x8a\x0a"))
        return "a Python pickle, such as a PyTorch .pt file";
    if (starts_with(file, "\x93NUMPY"))
        return "a NumPy .npy file";
    return NULL;
}

static cJSON *parse_utf8(json_text source, const json_limit *limits, const heap *memory,
                         fault *raised) {
    if (starts_with(source, "\xef\xbb\xbf"))
        source = (json_text){source.at + 3, source.size - 3};
    /* This also drops the terminator that a host may have counted. */
    while (source.size && (unsigned char)source.at[source.size - 1] <= ' ')
        source.size--;
    if (!source.size)
        graft_raise(raised, GRAFT_INVALID, "the file is empty");
    size_t values;
    if (!source.size || !graft_json_scan(source, limits, &values, raised))
        return NULL;
    /* cJSON cannot be given the runtime's allocator, but its tree must fit the limit too. */
    if (memory->limit && memory->used + values * TREE_BYTES_PER_VALUE + source.size > memory->limit)
        return NULL;
    const char *stop = source.at;
    void *locale = graft_os_enter_c_locale();
    errno = 0;
    cJSON *tree = cJSON_ParseWithLengthOpts(source.at, source.size, &stop, false);
    bool out_of_memory = !tree && errno == ENOMEM; /* cJSON itself does not tell */
    graft_os_leave_c_locale(locale);
    if (out_of_memory)
        return NULL;
    size_t end = (size_t)(stop - source.at);
    if (tree && end == source.size)
        return tree;
    while (tree && (unsigned char)source.at[end] <= ' ')
        end++;
    graft_json_fail_at(
        source, end, tree ? "text follows the end of the JSON" : "this is not valid JSON", raised);
    cJSON_Delete(tree);
    return NULL;
}

/* `to` has room for three bytes per unit. A lone surrogate comes out as bad UTF-8. */
static size_t utf16_to_utf8(const unsigned char *from, size_t units, bool big_endian, char *to) {
    size_t used = 0;
    uint32_t high = 0;
    for (size_t i = 0; i < units; i++) {
        uint32_t code = (uint32_t)from[2 * i + !big_endian] << 8 | from[2 * i + big_endian];
        if (high) {
            code = 0x10000 + ((high & 0x3ff) << 10 | (code & 0x3ff));
            high = 0;
        } else if (code >> 10 == 0x36 && i + 1 < units &&
                   from[2 * i + 2 + !big_endian] >> 2 == 0x37) {
            high = code;
            continue;
        }
        int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        to[used++] = (char)((tail ? 0xff80U >> tail : 0) | code >> 6 * tail);
        while (tail--)
            to[used++] = (char)(0x80 | (code >> 6 * tail & 0x3f));
    }
    return used;
}

cJSON *graft_json_parse(const void *bytes, size_t size, const json_limit *limits, heap *memory,
                        fault *raised) {
    const unsigned char *start = bytes;
    bool big_endian = size >= 2 && (start[0] == 0 || start[0] == 0xfe);
    bool is_utf16 = big_endian || (size >= 2 && (start[1] == 0 || start[1] == 0xfe));
    if (size > (size_t)JSON_MAX_BYTES >> is_utf16) {
        graft_raise(raised, GRAFT_INVALID, JSON_TOO_LARGE);
        return NULL;
    }
    if (!is_utf16)
        return parse_utf8((json_text){bytes, size}, limits, memory, raised);
    char *converted = graft_heap_take(memory, size / 2 * 3);
    if (!converted)
        return NULL;
    json_text source = {converted, utf16_to_utf8(start, size / 2, big_endian, converted)};
    cJSON *tree = parse_utf8(source, limits, memory, raised);
    graft_heap_give(memory, converted);
    return tree;
}

static bool has_distinct_keys(const cJSON *object, const cJSON *root, heap *memory, fault *raised) {
    region scratch = {.heap = memory};
    map seen = {0};
    bool distinct = true;
    for (cJSON *member = object->child; distinct && member; member = member->next)
        distinct = graft_map_get_name(&seen, member->string)
                       ? INVALID(raised, "duplicate key '%.100s' in '%.100s'", member->string,
                                 root->string)
                       : graft_map_add_name(&seen, &scratch, member->string, member);
    graft_region_clear(&scratch);
    return distinct;
}

bool graft_json_check_keys(const cJSON *root, heap *memory, fault *raised) {
    const cJSON *parents[JSON_MAX_DEPTH];
    size_t depth = 0;
    for (const cJSON *item = root; item;) {
        if (cJSON_IsObject(item) && !has_distinct_keys(item, root, memory, raised))
            return false;
        if (item->child) {
            parents[depth++] = item;
            item = item->child;
            continue;
        }
        while (depth && !item->next)
            item = parents[--depth];
        item = depth ? item->next : NULL;
    }
    return true;
}

bool graft_json_members(const cJSON *object, const char *what, const char *keys,
                        const cJSON **members, size_t count, fault *raised) {
    uint32_t seen = 0;
    for (size_t i = 0; i < count; i++)
        members[i] = NULL;
    if (!cJSON_IsObject(object))
        return INVALID(raised, "%s must be a JSON object", what);
    for (const cJSON *member = object->child; member; member = member->next) {
        int index = graft_choice_index(keys, member->string, strlen(member->string));
        if (index < 0) {
            suggestion nearest = {.typed = member->string};
            graft_suggest(&nearest, keys);
            return INVALID(raised, "unknown key '%.100s' in %s%s", member->string, what,
                           nearest.hint.text);
        }
        if (seen & GRAFT_BIT(index))
            return INVALID(raised, "duplicate key '%s' in %s", member->string, what);
        seen |= GRAFT_BIT(index);
        if ((size_t)index < count && !cJSON_IsNull(member))
            members[index] = member;
    }
    return true;
}

static bool read_spelled(const char *spelled, json_number *number) {
    const char *magnitude = spelled + (spelled[0] == '-' || spelled[0] == '+');
    int special =
        graft_choice_index("nan|NaN|inf|Inf|infinity|Infinity", magnitude, strlen(magnitude));
    if (special >= 0) {
        *number = (json_number){.real = special < 2         ? NAN
                                        : spelled[0] == '-' ? -INFINITY
                                                            : INFINITY};
        return true;
    }
    char *end;
    errno = 0;
    int64_t whole = strtoll(spelled, &end, 10);
    *number = (json_number){(double)whole, whole, true};
    return isdigit((unsigned char)*magnitude) && !*end && !errno;
}

bool graft_json_number(const cJSON *item, json_number *number) {
    if (cJSON_IsString(item))
        return read_spelled(item->valuestring, number);
    if (!cJSON_IsNumber(item))
        return false;
    /* Past 2^53 a double has already lost digits: such an integer must be a string. */
    double real = item->valuedouble;
    bool is_whole = real == floor(real) && fabs(real) <= 0x1p53;
    *number = (json_number){real, is_whole ? (int64_t)real : 0, is_whole};
    return true;
}
