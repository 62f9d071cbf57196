#include "options.h"

#include "../common/suggest.h"
#include "../common/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 1024, MAX_RUNS = 100000000, HELP_COLUMN = 25 };

typedef struct option option;

/* Stores `value` in `member`, or complains and returns an exit status. */
typedef int store_fn(const option *which, const char *value, void *member);

struct option {
    const char *name;
    const char *value; /* what help calls its value; NULL if it takes none */
    unsigned commands;
    store_fn *store;
    size_t member;
    const char *help;
};

static int bad_value(const option *which, const char *wanted, const char *value) {
    return complain(EXIT_BAD_INPUT, "%s takes %s, not '%s'", which->name, wanted, value);
}

static int store_flag(const option *which, const char *value, void *member) {
    *(bool *)member = true;
    return value ? bad_value(which, "no value", value) : EXIT_DONE;
}

static int store_string(const option *which, const char *value, void *member) {
    (void)which;
    *(const char **)member = value;
    return EXIT_DONE;
}

static int store_item(const option *which, const char *value, void *member) {
    (void)which;
    string_list *list = member;
    const char **items = realloc(list->items, (list->count + 1) * sizeof *items);
    if (!items)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    list->items = items;
    list->items[list->count++] = value;
    return EXIT_DONE;
}

static int store_between(const option *which, const char *value, uint32_t least, uint32_t most,
                         uint32_t *member) {
    char *end = NULL;
    unsigned long long number = strtoull(value, &end, 10);
    if (!isdigit((unsigned char)value[0]) || *end || number < least || number > most)
        return complain(EXIT_BAD_INPUT, "%s takes a whole number from %u to %u, not '%s'",
                        which->name, least, most, value);
    *member = (uint32_t)number;
    return EXIT_DONE;
}

static int store_threads(const option *which, const char *value, void *member) {
    return store_between(which, value, 0, MAX_THREADS, member);
}

static int store_runs(const option *which, const char *value, void *member) {
    return store_between(which, value, 1, MAX_RUNS, member);
}

static int store_number(const option *which, const char *value, void *member) {
    return store_between(which, value, 0, UINT32_MAX, member);
}

static int store_precision(const option *which, const char *value, void *member) {
    static const char *const names[] = {[GRAFT_PRECISION_GRAPH] = "f32",
                                        [GRAFT_PRECISION_F16] = "f16",
                                        [GRAFT_PRECISION_TF32] = "tf32"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(value, names[i]) == 0) {
            *(graft_precision *)member = (graft_precision)i;
            return EXIT_DONE;
        }
    }
    return bad_value(which, "f32, f16 or tf32", value);
}

static bool parse_numbers(const char *text, number_list *list) {
    for (list->count = 0; list->count < MAX_CHANNELS;) {
        char *end = NULL;
        double number = strtod(text, &end);
        if (end == text || !isfinite(number))
            return false;
        list->values[list->count++] = number;
        if (*end != ',')
            return *end == '\0';
        text = end + 1;
    }
    return false;
}

static int store_range(const option *which, const char *value, void *member) {
    number_list *range = member;
    bool good =
        parse_numbers(value, range) && range->count == 2 && range->values[0] != range->values[1];
    return good ? EXIT_DONE : bad_value(which, "two different numbers, such as -1,1", value);
}

static int store_means(const option *which, const char *value, void *member) {
    return parse_numbers(value, member) ? EXIT_DONE
                                        : bad_value(which, "a number, or one per channel", value);
}

static int store_deviations(const option *which, const char *value, void *member) {
    const number_list *list = member;
    int outcome = store_means(which, value, member);
    for (size_t i = 0; !outcome && i < list->count; i++) {
        if (list->values[i] <= 0)
            outcome = bad_value(which, "numbers above zero", value);
    }
    return outcome;
}

#define AT(member) offsetof(options, member)
enum { FOR_RANDOM_INPUTS = FOR_EXECUTORS & ~FOR_RUN, FOR_RUNTIMES = FOR_EXECUTORS | FOR_PLUGINS };

static const option table[] = {
    {"--in", "[NAME=]FILE", FOR_EXECUTORS, store_item, AT(inputs),
     "an input: .npy, PNG, JPEG or WebP; repeat for each"},
    {"--out", "[NAME=]FILE", FOR_RUN, store_item, AT(outputs),
     "an output: .npy, .png, .jpg or .webp; repeat for each"},
    {"-o", "GRAPH.json", FOR_IMPORT, store_string, AT(graph_file),
     "the graph to write; its weights go beside it"},
    {"--force", NULL, FOR_IMPORT, store_flag, AT(force), "replace a weights file that is there"},
    {"--shape", "[NAME=]1,3,H,W", FOR_EXECUTORS, store_item, AT(shapes), "an input's shape"},
    {"--seed", "N", FOR_RANDOM_INPUTS, store_number, AT(seed),
     "the seed of the inputs that have no file"},
    {"--runs", "N", FOR_BENCH, store_runs, AT(runs),
     "how many runs to time (default: about 2 seconds)"},
    {"--profile", NULL, FOR_BENCH, store_flag, AT(profile), "each step's time, GFLOP/s and GB/s"},
    {"--json", NULL, FOR_RANDOM_INPUTS | FOR_PLUGINS, store_flag, AT(json), "print JSON"},
    {"--dot", NULL, FOR_EXPLAIN, store_flag, AT(dot), "print a drawing for Graphviz"},
    {"--backends", "A,B,C", FOR_EXECUTORS, store_item, AT(backends),
     "try these backends alone, in this order"},
    {"--deny", "RULE", FOR_EXECUTORS, store_item, AT(deny),
     "keep nodes from a backend: BACKEND[:OP[:ATTRIBUTE+...]]"},
    {"--plugin", "FILE.so", FOR_RUNTIMES, store_item, AT(plugins), "load another plugin"},
    {"--threads", "N", FOR_EXECUTORS, store_threads, AT(threads),
     "CPU threads (default: one per CPU)"},
    {"--memory-limit", "MB", FOR_EXECUTORS, store_number, AT(memory_limit),
     "refuse a model that needs more memory than this"},
    {"--device", "N", FOR_EXECUTORS, store_number, AT(device), "which GPU (default: 0)"},
    {"--precision", "f16|tf32", FOR_EXECUTORS, store_precision, AT(precision),
     "trade f32's accuracy for speed where a backend gains"},
    {"--no-rewrites", NULL, FOR_EXECUTORS, store_flag, AT(no_rewrites), "run the nodes as written"},
    {"--no-fusion", NULL, FOR_EXECUTORS, store_flag, AT(no_fusion), "run one node per step"},
    {"--range", "LO,HI", FOR_EXECUTORS, store_range, AT(input_scale.range),
     "an image's black and white (default: 0,1; u8: 0,255)"},
    {"--out-range", "LO,HI", FOR_RUN, store_range, AT(output_scale.range),
     "the same for output images (default: as --range)"},
    {"--mean", "R,G,B", FOR_EXECUTORS, store_means, AT(input_scale.mean),
     "subtract this from an input image's values"},
    {"--std", "R,G,B", FOR_EXECUTORS, store_deviations, AT(input_scale.deviation),
     "and then divide them by this"},
    {"--verbose", NULL, FOR_RUNTIMES, store_flag, AT(verbose), "say more"},
    {"--help", NULL, FOR_RUNTIMES | FOR_IMPORT, store_flag, AT(help), "show this help"},
};

static const option *find_option(const char *word, size_t length, unsigned command,
                                 const char *command_name) {
    suggestion nearest = suggest_for(word, length);
    for (const option *which = table; which < table + COUNT_OF(table); which++) {
        bool same = strlen(which->name) == length && strncmp(which->name, word, length) == 0;
        if (same && (which->commands & command))
            return which;
        if (same) {
            complain(EXIT_BAD_INPUT, "'graft %s' does not take %s; see 'graft %s --help'",
                     command_name, which->name, command_name);
            return NULL;
        }
        if (which->commands & command)
            suggest_consider(&nearest, which->name);
    }
    if (nearest.hint[0])
        complain(EXIT_BAD_INPUT, "unknown option '%s'%s", nearest.typed, nearest.hint);
    else
        complain(EXIT_BAD_INPUT, "unknown option '%s'; see 'graft %s --help'", nearest.typed,
                 command_name);
    return NULL;
}

/* Takes the option at argv[*at], and its value from after an '=' or from the next word. */
static int take_option(options *given, unsigned command, char **argv, int *at) {
    const char *word = strcmp(argv[*at], "-h") == 0 ? "--help" : argv[*at];
    size_t length = strcspn(word, "=");
    const option *which = find_option(word, length, command, argv[0]);
    if (!which)
        return EXIT_BAD_INPUT;
    const char *value = word[length] ? word + length + 1 : NULL;
    if (which->value && !value && argv[*at + 1] && strncmp(argv[*at + 1], "--", 2) != 0)
        value = argv[++*at];
    if (which->value && (!value || !*value))
        return complain(EXIT_BAD_INPUT, "%s needs a value: %s %s", which->name, which->name,
                        which->value);
    return which->store(which, value, (char *)given + which->member);
}

static int take_model(options *given, unsigned command, const char *name, const char *word) {
    if (given->model || command == FOR_PLUGINS)
        return complain(EXIT_BAD_INPUT, "unexpected argument '%s'; see 'graft %s --help'", word,
                        name);
    given->model = word;
    return EXIT_DONE;
}

int options_parse(options *given, unsigned command, int argc, char **argv) {
    *given = (options){0};
    bool options_ended = false;
    for (int at = 1; at < argc && !given->help; at++) {
        int outcome = EXIT_DONE;
        if (options_ended || argv[at][0] != '-')
            outcome = take_model(given, command, argv[0], argv[at]);
        else if (strcmp(argv[at], "--") == 0)
            options_ended = true;
        else
            outcome = take_option(given, command, argv, &at);
        if (outcome)
            return outcome;
    }
    if (!given->help && !given->model && command != FOR_PLUGINS)
        return complain(EXIT_BAD_INPUT, "'graft %s' needs a model; see 'graft %s --help'", argv[0],
                        argv[0]);
    if (given->json && given->dot)
        return complain(EXIT_BAD_INPUT, "give --json or --dot, not both");
    if (!given->output_scale.range.count)
        given->output_scale.range = given->input_scale.range;
    return EXIT_DONE;
}

void options_free(options *given) {
    for (const option *which = table; which < table + COUNT_OF(table); which++) {
        if (which->store == store_item)
            free(((string_list *)((char *)given + which->member))->items);
    }
}

void options_print_help(FILE *stream, unsigned command) {
    for (const option *which = table; which < table + COUNT_OF(table); which++) {
        if (which->commands & command) {
            int used = fprintf(stream, "  %s %s", which->name, which->value ? which->value : "");
            fprintf(stream, "%*s%s\n", HELP_COLUMN - used, "", which->help);
        }
    }
}
