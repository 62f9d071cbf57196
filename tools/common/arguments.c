#include "arguments.h"

#include "suggest.h"
#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HELP_COLUMN = 26 };

int bad_value(const option_spec *which, const char *wanted, const char *value) {
    return complain(EXIT_BAD_INPUT, "%s takes %s, not '%s'", which->name, wanted, value);
}

int store_flag(const option_spec *which, const char *value, void *member) {
    *(bool *)member = true;
    return value ? bad_value(which, "no value", value) : EXIT_DONE;
}

int store_string(const option_spec *which, const char *value, void *member) {
    (void)which;
    *(const char **)member = value;
    return EXIT_DONE;
}

int store_item(const option_spec *which, const char *value, void *member) {
    (void)which;
    string_list *list = member;
    const char **items = realloc(list->items, (list->count + 1) * sizeof *items);
    if (!items)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    list->items = items;
    list->items[list->count++] = value;
    return EXIT_DONE;
}

static int parse_number(const option_spec *which, const char *value, bool whole, double *number) {
    char *end = NULL;
    *number = strtod(value, &end);
    if (!*end && *number >= which->least && *number <= which->most &&
        (!whole || *number == floor(*number)))
        return EXIT_DONE;
    return complain(EXIT_BAD_INPUT, "%s takes a %snumber from %.10g to %.10g, not '%s'",
                    which->name, whole ? "whole " : "", which->least, which->most, value);
}

int store_whole(const option_spec *which, const char *value, void *member) {
    double number;
    int outcome = parse_number(which, value, true, &number);
    if (!outcome)
        *(uint32_t *)member = (uint32_t)number;
    return outcome;
}

int store_real(const option_spec *which, const char *value, void *member) {
    return parse_number(which, value, false, member);
}

int store_seed(const option_spec *which, const char *value, void *member) {
    char *end = NULL;
    errno = 0;
    *(uint64_t *)member = strtoull(value, &end, 10);
    return isdigit((unsigned char)value[0]) && !*end && !errno
               ? EXIT_DONE
               : bad_value(which, "a whole number of up to 64 bits", value);
}

static const char *const precision_names[] = {[GRAFT_PRECISION_GRAPH] = "f32",
                                              [GRAFT_PRECISION_F16] = "f16",
                                              [GRAFT_PRECISION_TF32] = "tf32"};

const char *precision_name(graft_precision precision) {
    return precision_names[precision];
}

int store_precision(const option_spec *which, const char *value, void *member) {
    for (size_t i = 0; i < COUNT_OF(precision_names); i++) {
        if (strcmp(value, precision_names[i]) == 0) {
            *(graft_precision *)member = (graft_precision)i;
            return EXIT_DONE;
        }
    }
    return bad_value(which, "f32, f16 or tf32", value);
}

/* Complains if the command has no such option. */
static const option_spec *find_option(const command_syntax *syntax, const char *word, size_t length,
                                      const char *command) {
    suggestion nearest = suggest_for(word, length);
    bool is_for_another = false;
    for (size_t i = 0; i < syntax->option_count; i++) {
        const option_spec *which = &syntax->options[i];
        bool same = strlen(which->name) == length && strncmp(which->name, word, length) == 0;
        if (!(which->commands & syntax->command))
            is_for_another |= same;
        else if (same)
            return which;
        else
            suggest_consider(&nearest, which->name);
    }
    suggest_consider(&nearest, "--help");
    if (is_for_another)
        complain(EXIT_BAD_INPUT, "'graft %s' does not take %s; see 'graft %s --help'", command,
                 nearest.typed, command);
    else if (nearest.hint[0] && !nearest.exact)
        complain(EXIT_BAD_INPUT, "unknown option '%s'%s", nearest.typed, nearest.hint);
    else
        complain(EXIT_BAD_INPUT, "unknown option '%s'; see 'graft %s --help'", word, command);
    return NULL;
}

/* Takes the option at argv[*at], and its value from after an '=' or from the next word. */
static int take_option(const command_syntax *syntax, char **argv, size_t *at, void *into) {
    const char *word = argv[*at];
    size_t length = strcspn(word, "=");
    const option_spec *which = find_option(syntax, word, length, argv[0]);
    if (!which)
        return EXIT_BAD_INPUT;
    const char *value = word[length] ? word + length + 1 : NULL;
    if (which->value && !value && argv[*at + 1] && strncmp(argv[*at + 1], "--", 2) != 0)
        value = argv[++*at];
    if (which->value && (!value || !*value))
        return complain(EXIT_BAD_INPUT, "%s needs a value: %s %s", which->name, which->name,
                        which->value);
    return which->store(which, value, (char *)into + which->member);
}

int arguments_parse(const command_syntax *syntax, char **argv, void *into, const char **operand,
                    bool *help) {
    bool options_ended = false;
    int outcome = EXIT_DONE;
    for (size_t at = 1; argv[at] && !outcome && !*help; at++) {
        const char *word = argv[at];
        bool is_operand = options_ended || word[0] != '-';
        if (is_operand && (*operand || !syntax->has_operand))
            outcome = complain(EXIT_BAD_INPUT, "unexpected argument '%s'; see 'graft %s --help'",
                               word, argv[0]);
        else if (is_operand)
            *operand = word;
        else if (strcmp(word, "--") == 0)
            options_ended = true;
        else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            *help = true;
        else
            outcome = take_option(syntax, argv, &at, into);
    }
    return outcome;
}

void arguments_free(const command_syntax *syntax, void *parsed) {
    for (size_t i = 0; i < syntax->option_count; i++) {
        const option_spec *which = &syntax->options[i];
        if (which->store == store_item && (which->commands & syntax->command))
            free(((string_list *)((char *)parsed + which->member))->items);
    }
}

static void print_option(const char *name, const char *value, const char *help) {
    int used = printf("  %s %s ", name, value ? value : "");
    printf("%*s%s\n", used < HELP_COLUMN ? HELP_COLUMN - used : 0, "", help);
}

void arguments_print_help(const command_syntax *syntax) {
    for (size_t i = 0; i < syntax->option_count; i++) {
        const option_spec *which = &syntax->options[i];
        if (which->commands & syntax->command)
            print_option(which->name, which->value, which->help);
    }
    print_option("--help", NULL, "show this help");
}
