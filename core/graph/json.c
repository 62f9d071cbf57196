#include "graph/json.h"

#include "graph/json_tree.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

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

static cJSON *parse_utf8(json_text source, const json_rule *rules, heap *memory, fault *raised) {
    if (starts_with(source, "\xef\xbb\xbf"))
        source = (json_text){source.at + 3, source.size - 3};
    /* This also drops the terminator that a host may have counted. */
    while (source.size && (unsigned char)source.at[source.size - 1] <= ' ')
        source.size--;
    if (!source.size)
        graft_raise(raised, GRAFT_INVALID, "the file is empty");
    return source.size && graft_json_scan(source, rules, raised)
               ? graft_json_build(source, rules, memory, raised)
               : NULL;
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

cJSON *graft_json_parse(const void *bytes, size_t size, const json_rule *rules, heap *memory,
                        fault *raised) {
    const unsigned char *start = bytes;
    bool big_endian = size >= 2 && (start[0] == 0 || start[0] == 0xfe);
    bool is_utf16 = big_endian || (size >= 2 && (start[1] == 0 || start[1] == 0xfe));
    if (size > (size_t)JSON_MAX_BYTES >> is_utf16) {
        graft_raise(raised, GRAFT_INVALID, JSON_TOO_LARGE);
        return NULL;
    }
    if (!is_utf16)
        return parse_utf8((json_text){bytes, size}, rules, memory, raised);
    char *converted = graft_heap_take(memory, size / 2 * 3);
    if (!converted)
        return NULL;
    json_text source = {converted, utf16_to_utf8(start, size / 2, big_endian, converted)};
    cJSON *tree = parse_utf8(source, rules, memory, raised);
    graft_heap_give(memory, converted);
    return tree;
}

char *graft_json_read_file(const os_file *file, heap *memory, fault *raised) {
    os_cause cause;
    if (file->bytes > JSON_MAX_BYTES) {
        graft_raise(raised, GRAFT_INVALID, JSON_TOO_LARGE);
        return NULL;
    }
    char *text = graft_heap_take(memory, (size_t)file->bytes);
    if (!text || graft_os_file_read(file, 0, text, (size_t)file->bytes, &cause))
        return text;
    graft_raise(raised, GRAFT_IO_ERROR, "%s", cause.text);
    graft_heap_give(memory, text);
    return NULL;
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
