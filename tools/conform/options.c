#include "options.h"

#include "../common/suggest.h"
#include "../common/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum option_id {
    OPTION_OP,
    OPTION_CASES,
    OPTION_SEED,
    OPTION_THREADS,
    OPTION_PLUGIN,
    OPTION_MAX_FLOPS,
    OPTION_TIMEOUT,
    OPTION_MAX_FAILURES,
    OPTION_SAVE,
    OPTION_REPLAY,
    OPTION_PRECISION,
    OPTION_JSON,
    OPTION_HELP
} option_id;

/* `most` is 0 for an option whose value is not a number. */
static const struct option_spec {
    const char *name, *value;
    double least, most;
    const char *help;
} specs[] = {
    [OPTION_OP] = {"--op", "OP,...", 0, 0, "test only the rows of these ops"},
    [OPTION_CASES] = {"--cases", "N", 0, 1e9, "random cases, besides edges and hard cases (1000)"},
    [OPTION_SEED] = {"--seed", "N", 0, 0x1p53, "another seed gives other cases (1)"},
    [OPTION_THREADS] = {"--threads", "N", 1, 1024, "workers (one for each CPU)"},
    [OPTION_PLUGIN] = {"--plugin", "FILE.so", 0, 0, "load this plugin too"},
    [OPTION_MAX_FLOPS] = {"--max-flops", "N", 1, INFINITY,
                          "leave out cases with more work, as 1e6"},
    [OPTION_TIMEOUT] = {"--timeout", "SECONDS", 0.01, 1e5, "a small case has hung after this (20)"},
    [OPTION_MAX_FAILURES] = {"--max-failures", "N", 1, 1e9, "give up on a row after these (1)"},
    [OPTION_SAVE] = {"--save", "FOLDER", 0, 0, "where failing cases go (conform-failures)"},
    [OPTION_REPLAY] = {"--replay", "FOLDER", 0, 0, "run one saved case and nothing else"},
    [OPTION_PRECISION] = {"--precision", "f16|tf32", 0, 0, "for --replay"},
    [OPTION_JSON] = {"--json", NULL, 0, 0, "print the results as JSON"},
    [OPTION_HELP] = {"--help", NULL, 0, 0, "print this text"},
};

static const char *const precisions[] = {"f32", "f16", "tf32"};

void conform_options_print_help(void) {
    puts("usage: graft conform PLUGIN [OPTION...]\n\n"
         "Tests a plugin, given by name or path, on all that its table claims.\n");
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        printf("  %s %-*s %s\n", specs[i].name, 21 - (int)strlen(specs[i].name),
               specs[i].value ? specs[i].value : "", specs[i].help);
}

static int set_precision(conform_options *options, const char *value) {
    for (size_t i = 0; i < COUNT_OF(precisions); i++)
        if (strcmp(value, precisions[i]) == 0) {
            options->precision = (graft_precision)i;
            return EXIT_DONE;
        }
    return complain(EXIT_BAD_INPUT, "--precision needs f32, f16 or tf32, not '%s'", value);
}

static int set_option(conform_options *options, option_id id, const char *value) {
    const struct option_spec *spec = &specs[id];
    char *end = NULL;
    double number = spec->most ? strtod(value, &end) : 0;
    bool whole = id == OPTION_TIMEOUT || number == floor(number);
    if (end && (*end || !whole || !(number >= spec->least && number <= spec->most)))
        return complain(EXIT_BAD_INPUT, "%s needs a number from %g to %g, not '%s'", spec->name,
                        spec->least, spec->most, value);
    if (id == OPTION_PLUGIN && options->plugin_count == MAX_PLUGIN_FILES)
        return complain(EXIT_BAD_INPUT, "--plugin may be given %d times at most", MAX_PLUGIN_FILES);
    switch (id) { /* clang-format off */
    case OPTION_OP: options->ops = value; break;
    case OPTION_CASES: options->cases = (uint32_t)number; break;
    case OPTION_SEED: options->seed = (uint64_t)number; break;
    case OPTION_THREADS: options->threads = (uint32_t)number; break;
    case OPTION_PLUGIN: options->plugin_files[options->plugin_count++] = value; break;
    case OPTION_MAX_FLOPS: options->max_flops = number; break;
    case OPTION_TIMEOUT: options->timeout = number; break;
    case OPTION_MAX_FAILURES: options->max_failures = (uint32_t)number; break;
    case OPTION_SAVE: options->save_folder = value; break;
    case OPTION_REPLAY: options->replay_folder = value; break;
    case OPTION_PRECISION: return set_precision(options, value);
    case OPTION_JSON: options->json = true; break;
    case OPTION_HELP: options->help = true; break;
    } /* clang-format on */
    return EXIT_DONE;
}

/* Reads "--name value" or "--name=value" at `*at`, and leaves `*at` on its last word. */
static int parse_option(conform_options *options, int argc, char **argv, int *at) {
    const char *word = strcmp(argv[*at], "-h") == 0 ? "--help" : argv[*at];
    size_t length = strcspn(word, "=");
    suggestion nearest = suggest_for(word, length);
    for (size_t id = 0; id < COUNT_OF(specs); id++) {
        const struct option_spec *spec = &specs[id];
        suggest_consider(&nearest, spec->name);
        if (strlen(spec->name) != length || strncmp(word, spec->name, length) != 0)
            continue;
        const char *value = word[length] ? word + length + 1 : "";
        if (spec->value && !word[length] && *at + 1 < argc)
            value = argv[++*at];
        if (!spec->value != !*value)
            return complain(EXIT_BAD_INPUT, "%s takes %s", spec->name,
                            spec->value ? spec->value : "no value");
        return set_option(options, (option_id)id, value);
    }
    return complain(EXIT_BAD_INPUT, "conform has no option '%s'%s", word, nearest.hint);
}

int conform_options_parse(conform_options *options, int argc, char **argv) {
    *options = (conform_options){.save_folder = "conform-failures",
                                 .seed = 1,
                                 .cases = 1000,
                                 .max_failures = 1,
                                 .max_flops = INFINITY,
                                 .timeout = 20};
    int status = EXIT_DONE;
    for (int at = 1; at < argc && !status; at++) {
        if (argv[at][0] == '-')
            status = parse_option(options, argc, argv, &at);
        else if (options->plugin)
            status =
                complain(EXIT_BAD_INPUT, "conform tests one plugin; '%s' is a second", argv[at]);
        else
            options->plugin = argv[at];
    }
    if (status || options->help)
        return status;
    if (!options->plugin && options->plugin_count == 1)
        options->plugin = options->plugin_files[--options->plugin_count];
    if (!options->plugin)
        return complain(EXIT_BAD_INPUT, "conform needs the name or the path of a plugin");
    if (options->precision && !options->replay_folder)
        return complain(EXIT_BAD_INPUT, "--precision goes with --replay; a sweep tries each one");
    return EXIT_DONE;
}

static const char *next_op(const char *list) {
    const char *comma = strchr(list, ',');
    return comma ? comma + 1 : NULL;
}

static bool starts_with_op(const char *list, const char *op) {
    return strcspn(list, ",") == strlen(op) && strncmp(list, op, strlen(op)) == 0;
}

int conform_options_check_ops(const conform_options *options, const plugin_table *table) {
    for (const char *list = options->ops; list; list = next_op(list)) {
        suggestion nearest = suggest_for(list, strcspn(list, ","));
        size_t row = 0;
        while (row < table->row_count && !starts_with_op(list, table->rows[row].op))
            suggest_consider(&nearest, table->rows[row++].op);
        if (row == table->row_count)
            return complain(EXIT_BAD_INPUT, "%s has no row for '%s'%s", table->name, nearest.typed,
                            nearest.hint);
    }
    return EXIT_DONE;
}

bool conform_options_include(const conform_options *options, const char *op) {
    for (const char *list = options->ops; list; list = next_op(list))
        if (starts_with_op(list, op))
            return true;
    return !options->ops;
}

static void append_word(char *text, size_t size, const char *option, const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-";
    const char *quote = word[strspn(word, plain)] ? "'" : "";
    text_append(text, size, "%s %s", option, quote);
    for (; *word; word++)
        text_append(text, size, *word == '\'' ? "'\\'%c" : "%c", *word);
    text_append(text, size, "%s", quote);
}

void conform_options_replay(const conform_options *options, const char *folder,
                            graft_precision precision, char *text, size_t size) {
    append_word(text, size, "graft conform", options->plugin);
    for (size_t i = 0; i < options->plugin_count; i++)
        append_word(text, size, " --plugin", options->plugin_files[i]);
    if (options->threads)
        text_append(text, size, " --threads %u", (unsigned)options->threads);
    if (precision)
        append_word(text, size, " --precision", precisions[precision]);
    append_word(text, size, " --replay", folder);
}
