#include "graph/json_scan.h"

#include "base/utf8.h"

bool graft_json_fail_at(json_text source, size_t offset, const char *problem, fault *raised) {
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
static size_t character_length(json_text rest) {
    const char *next = rest.at;
    return utf8_take(&next, rest.size) == BAD_UTF8 ? 0 : (size_t)(next - rest.at);
}

/* Moves from a string's opening quote to its closing one, or to what is wrong with it. */
static const char *scan_string(json_text source, size_t *offset) {
    for (size_t length = 1; (*offset += length) < source.size;) {
        json_text rest = {source.at + *offset, source.size - *offset};
        length = character_length(rest);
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

/* Names what people write outside a string that JSON does not allow, or gives NULL. */
static const char *slip_at(json_text rest) {
    char c = *rest.at;
    if (c == '/' || c == '#')
        return "JSON does not allow a comment; use a \"metadata\" key instead";
    if (c == '\'' || (unsigned char)c >= 0x80)
        return "a stray character; strings need plain double quotes";
    if (starts_with(rest, "NaN") || starts_with(rest, "Infinity"))
        return "JSON has no bare NaN or Infinity; write \"nan\" or \"inf\"";
    if (starts_with(rest, "True") || starts_with(rest, "False") || starts_with(rest, "None"))
        return "JSON spells these true, false and null";
    return c == '`' ? "remove the Markdown fence around the JSON" : NULL;
}

const json_rule *graft_json_rule(const json_rule *rules, size_t depth, json_text key) {
    while (rules->keys &&
           (rules->depth != depth ||
            (rules->keys[0] != '*' && graft_choice_index(rules->keys, key.at, key.size) < 0)))
        rules++;
    return rules;
}

typedef struct bracket {
    const json_rule *rule;
    size_t items;
} bracket;

typedef struct scanner {
    const json_rule *rules;
    json_text key; /* the latest string, without its quotes */
    bracket open[JSON_MAX_DEPTH + 1];
    size_t depth, values;
    short_text problem;
} scanner;

static const char *count_item(scanner *in) {
    const json_rule *rule = in->open[in->depth].rule;
    size_t most = rule->limit ? rule->limit : JSON_MAX_ITEMS;
    if (++in->values > JSON_MAX_VALUES)
        return "past the limit of 4 million values; large constants belong in the weights file";
    if (++in->open[in->depth].items <= most)
        return NULL;
    graft_append(in->problem.text, sizeof in->problem, "past the limit of %zu %s", most,
                 rule->limit ? rule->keys : "items in one list or object");
    return in->problem.text;
}

static const char *open_bracket(scanner *in) {
    if (in->depth == JSON_MAX_DEPTH)
        return "nesting is deeper than the limit of 64";
    const json_rule *rule = graft_json_rule(in->rules, in->depth, in->key);
    in->open[++in->depth] = (bracket){rule, 0};
    return count_item(in);
}

bool graft_json_scan(json_text source, const json_rule *rules, fault *raised) {
    scanner in = {.rules = rules, .key = {source.at, 0}};
    size_t last = 0; /* the latest character that is not space */
    for (size_t i = 0; i < source.size; i++) {
        char c = source.at[i];
        const char *problem = NULL;
        if ((unsigned char)c <= ' ')
            continue;
        if (c == '"') {
            size_t start = i + 1;
            problem = scan_string(source, &i);
            in.key = (json_text){source.at + start, i - start};
        } else if (c == '[' || c == '{') {
            problem = open_bracket(&in);
        } else if (c == ']' || c == '}') {
            if (source.at[last] == ',')
                return graft_json_fail_at(source, last, "JSON does not allow a trailing comma",
                                          raised);
            in.depth -= in.depth > 0;
        } else if (c == ',') {
            problem = in.depth ? count_item(&in) : NULL;
        } else if (c < '0' || c > ':') {
            problem = slip_at((json_text){source.at + i, source.size - i});
        }
        if (problem)
            return graft_json_fail_at(source, i, problem, raised);
        last = i;
    }
    return !in.depth || graft_json_fail_at(source, source.size,
                                           "the text ends early: a bracket is not closed", raised);
}
