#include "json.h"

#include "os.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct text {
    const char *at;
    size_t size;
} text;

static bool starts_with(text source, const char *prefix) {
    return source.size >= strlen(prefix) && memcmp(source.at, prefix, strlen(prefix)) == 0;
}

const char *graft_mistaken_file(const void *start, size_t size) {
    text file = {start, size};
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

static bool fail_at(text source, size_t offset, const char *problem, fault *raised) {
    size_t line = 1;
    size_t column = 1;
    for (size_t i = 0; i < offset; i++) {
        char c = source.at[i];
        bool breaks =
            c == '\n' || (c == '\r' && (i + 1 == source.size || source.at[i + 1] != '\n'));
        line += breaks;
        column = breaks ? 1 : column + (((unsigned char)c & 0xc0) != 0x80);
    }
    return INVALID(raised, "line %zu, column %zu: %s", line, column, problem);
}

/* The length of the character at the start of `rest`, or 0 if it is not UTF-8. */
static size_t character_length(const unsigned char *rest, size_t size) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = rest[0] < 0xc0 ? rest[0] < 0x80 : rest[0] < 0xe0 ? 2 : rest[0] < 0xf0 ? 3 : 4;
    if (length < 2 || length > size)
        return length == 1;
    uint32_t code = rest[0] & (0xffU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((rest[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (rest[i] & 0x3fU);
    }
    return code >= smallest[length] && code <= 0x10ffff && code >> 11 != 0x1b ? length : 0;
}

/* Moves from a string's opening quote to its closing one, or to what is wrong with it. */
static const char *scan_string(text source, size_t *offset) {
    for (size_t length = 1; (*offset += length) < source.size;) {
        text rest = {source.at + *offset, source.size - *offset};
        length = character_length((const unsigned char *)rest.at, rest.size);
        if (!length)
            return "the text is not UTF-8";
        if (*rest.at == '"')
            return NULL;
        if ((unsigned char)*rest.at < ' ' || (*rest.at == '\\' && starts_with(rest, "\\u0000")))
            return "a string holds a line break or a control character; is a quote missing?";
        length += *rest.at == '\\';
    }
    *offset = source.size;
    return "the text ends inside a string";
}

/* Refuses what is too large before cJSON builds it, and names the usual slips. */
static bool scan(text source, fault *raised) {
    size_t depth = 0;
    size_t values = 0;
    size_t objects = 0;
    size_t last = 0; /* the latest character that is not space */
    for (size_t i = 0; i < source.size; i++) {
        char c = source.at[i];
        const char *problem = c == '"' ? scan_string(source, &i) : NULL;
        if (c == '/' || c == '#')
            problem = "JSON does not allow a comment; use a \"metadata\" key instead";
        if (c == '\'' || (unsigned char)c >= 0x80)
            problem = "a stray character; strings need plain double quotes";
        if ((c == 'N' || c == 'I') &&
            starts_with((text){source.at + i, source.size - i}, c == 'N' ? "NaN" : "Infinity"))
            problem = "JSON has no bare NaN or Infinity; write \"nan\" or \"inf\"";
        if (c == '`')
            problem = "remove the Markdown fence around the JSON";
        if ((c == ']' || c == '}') && source.at[last] == ',')
            return fail_at(source, last, "JSON does not allow a trailing comma", raised);
        depth += (size_t)(c == '[' || c == '{') - ((c == ']' || c == '}') && depth);
        values += c == ',' || c == '[' || c == '{';
        objects += c == '{';
        if (depth > JSON_MAX_DEPTH)
            problem = "nesting is deeper than the limit of 64";
        if (values > JSON_MAX_VALUES || objects > JSON_MAX_OBJECTS)
            problem = "past the limit of 16 million values and 2 million objects";
        if (problem)
            return fail_at(source, i, problem, raised);
        last = (unsigned char)c > ' ' ? i : last;
    }
    return !depth ||
           fail_at(source, source.size, "the text ends early: a bracket is not closed", raised);
}

typedef struct parsing {
    text source;
    const char *end;
    cJSON *tree;
} parsing;

static void call_cjson(void *argument) {
    parsing *job = argument;
    job->tree = cJSON_ParseWithLengthOpts(job->source.at, job->source.size, &job->end, false);
}

static cJSON *parse_utf8(text source, fault *raised) {
    if (starts_with(source, "\xef\xbb\xbf"))
        source = (text){source.at + 3, source.size - 3};
    /* This also drops the terminator that a host may have counted. */
    while (source.size && (unsigned char)source.at[source.size - 1] <= ' ')
        source.size--;
    if (!source.size)
        graft_raise(raised, GRAFT_INVALID, "the file is empty");
    if (!source.size || !scan(source, raised))
        return NULL;
    parsing job = {source, source.at, NULL};
    graft_os_in_c_locale(call_cjson, &job);
    size_t end = (size_t)(job.end - source.at);
    if (job.tree && end == source.size)
        return job.tree;
    while (job.tree && (unsigned char)source.at[end] <= ' ')
        end++;
    fail_at(source, end, job.tree ? "text follows the end of the JSON" : "this is not valid JSON",
            raised);
    cJSON_Delete(job.tree);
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

cJSON *graft_json_parse(const void *bytes, size_t size, heap *memory, fault *raised) {
    const unsigned char *start = bytes;
    if (size > JSON_MAX_BYTES) {
        graft_raise(raised, GRAFT_INVALID, "the JSON is larger than the limit of 128 MiB");
        return NULL;
    }
    bool big_endian = size >= 2 && (start[0] == 0 || start[0] == 0xfe);
    if (!big_endian && !(size >= 2 && (start[1] == 0 || start[1] == 0xfe)))
        return parse_utf8((text){bytes, size}, raised);
    char *converted = graft_heap_take(memory, size / 2 * 3);
    if (!converted)
        return NULL;
    cJSON *tree = parse_utf8(
        (text){converted, utf16_to_utf8(start, size / 2, big_endian, converted)}, raised);
    graft_heap_give(memory, converted);
    return tree;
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
