#include "npy_header.h"

#include "../common/text.h"

#include <ctype.h>
#include <string.h>

enum { MAGIC_SIZE = sizeof NPY_MAGIC - 1, VERSION_SIZE = 2, NEWEST_VERSION = 3, MAX_WORD = 32 };
enum { HAS_TYPE = 1, HAS_ORDER = 2, HAS_SHAPE = 4, HAS_ALL = 7 };

typedef struct parser {
    const unsigned char *at, *end;
    graft_error *error;
} parser;

static void skip_spaces(parser *in) {
    while (in->at < in->end && isspace(*in->at))
        in->at++;
}

static bool take(parser *in, const char *token) {
    skip_spaces(in);
    size_t length = strlen(token);
    if ((size_t)(in->end - in->at) < length || memcmp(in->at, token, length) != 0)
        return false;
    in->at += length;
    return true;
}

static bool expected(parser *in, const char *what) {
    return error_set(in->error, "the .npy header is damaged: expected %s", what);
}

static bool take_string(parser *in, char word[MAX_WORD]) {
    if (!take(in, "'") && !take(in, "\""))
        return expected(in, "a string");
    const unsigned char *close = memchr(in->at, in->at[-1], (size_t)(in->end - in->at));
    if (!close || close - in->at >= MAX_WORD)
        return expected(in, "a closing quote");
    memset(word, 0, MAX_WORD);
    memcpy(word, in->at, (size_t)(close - in->at));
    in->at = close + 1;
    return true;
}

static const char *unreadable_kind(char kind) {
    switch (kind) {
    case 'c':
        return "complex numbers";
    case 'O':
        return "Python objects";
    case 'S':
    case 'U':
        return "text";
    default:
        return "values";
    }
}

static bool take_type(parser *in, npy_header *header) {
    static const char *const known[] = {"f2", "f4", "f8", "i1", "i2", "i4",
                                        "i8", "u1", "u2", "u4", "u8", "b1"};
    char word[MAX_WORD] = "";
    if (take(in, "["))
        return error_set(in->error, "it holds a structured array; save one field as a plain array");
    if (!take_string(in, word))
        return false;
    const char *type = word + (word[0] && strchr("<>|=", word[0]));
    header->big_endian = word[0] == '>';
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(type, known[i]) == 0) {
            header->kind = type[0];
            header->width = (size_t)(type[1] - '0');
            return true;
        }
    }
    return error_set(in->error, "it holds %s of type '%s'; expected floats, integers or bools",
                     unreadable_kind(type[0]), word);
}

static bool take_size(parser *in, int64_t *size) {
    skip_spaces(in);
    if (in->at == in->end || !isdigit(*in->at))
        return expected(in, "a size that is not negative");
    for (*size = 0; in->at < in->end && isdigit(*in->at); in->at++) {
        if (*size >= INT64_MAX / 10)
            return error_set(in->error, "a size in its shape is too large");
        *size = *size * 10 + (*in->at - '0');
    }
    take(in, "L"); /* as Python 2 wrote them */
    return true;
}

static bool take_shape(parser *in, npy_header *header) {
    if (!take(in, "("))
        return expected(in, "a shape in parentheses");
    for (header->rank = 0; !take(in, ")");) {
        if (header->rank == GRAFT_MAX_RANK)
            return error_set(in->error, "it has more than %d axes", GRAFT_MAX_RANK);
        if (!take_size(in, &header->shape[header->rank++]))
            return false;
        if (!take(in, ","))
            return take(in, ")") || expected(in, "',' or ')' in the shape");
    }
    return true;
}

static bool take_order(parser *in, npy_header *header) {
    header->fortran_order = take(in, "True");
    return header->fortran_order || take(in, "False") || expected(in, "True or False");
}

static bool take_entry(parser *in, npy_header *header, unsigned *seen) {
    static const struct {
        const char *key;
        unsigned flag;
        bool (*take_value)(parser *, npy_header *);
    } entries[] = {{"descr", HAS_TYPE, take_type},
                   {"fortran_order", HAS_ORDER, take_order},
                   {"shape", HAS_SHAPE, take_shape}};
    char key[MAX_WORD] = "";
    if (!take_string(in, key))
        return false;
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        if (strcmp(key, entries[i].key) == 0 && !(*seen & entries[i].flag)) {
            *seen |= entries[i].flag;
            return take(in, ":") ? entries[i].take_value(in, header) : expected(in, "':'");
        }
    }
    return error_set(in->error, "the .npy header has an unknown or repeated key '%s'", key);
}

static bool take_dictionary(parser *in, npy_header *header) {
    unsigned seen = 0;
    if (!take(in, "{"))
        return expected(in, "'{'");
    for (bool more = true; !take(in, "}"); more = take(in, ",")) {
        if (!more)
            return expected(in, "',' or '}'");
        if (!take_entry(in, header, &seen))
            return false;
    }
    return seen == HAS_ALL || expected(in, "'descr', 'fortran_order' and 'shape'");
}

bool npy_parse_header(const unsigned char *bytes, size_t size, npy_header *header,
                      graft_error *error) {
    static const char cut_short[] = "the file is truncated within its .npy header";
    *header = (npy_header){0};
    if (size < MAGIC_SIZE || memcmp(bytes, NPY_MAGIC, MAGIC_SIZE) != 0)
        return error_set(error, "it is not a .npy file");
    if (size < MAGIC_SIZE + VERSION_SIZE)
        return error_set(error, cut_short);
    int version = bytes[MAGIC_SIZE];
    if (version < 1 || version > NEWEST_VERSION)
        return error_set(error, "it has .npy version %d; versions 1 to %d are known", version,
                         NEWEST_VERSION);
    size_t start = MAGIC_SIZE + VERSION_SIZE + (version == 1 ? 2 : 4);
    if (size < start)
        return error_set(error, cut_short);
    size_t length = 0;
    for (size_t i = start; i > MAGIC_SIZE + VERSION_SIZE; i--)
        length = length << 8 | bytes[i - 1];
    if (length > size - start)
        return error_set(error, cut_short);
    header->data_offset = start + length;
    parser in = {bytes + start, bytes + header->data_offset, error};
    return take_dictionary(&in, header);
}
