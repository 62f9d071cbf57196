#include "options.h"

#include "../common/suggest.h"
#include "../common/system.h"
#include "../common/text.h"

#include <math.h>
#include <string.h>

#define AT(member) offsetof(conform_options, member)
enum { CONFORM = 1 };

static const option_spec option_table[] = {
    {"--op", "OP,...", CONFORM, store_string, AT(ops), .help = "test only the rows of these ops"},
    {"--cases", "N", CONFORM, store_whole, AT(cases),
     .help = "random cases, besides edges and hard cases (1000)", 0, 1e9},
    {"--seed", "N", CONFORM, store_seed, AT(seed), .help = "another seed gives other cases (1)"},
    {"--threads", "N", CONFORM, store_whole, AT(threads), .help = "workers (one for each CPU)", 1,
     MAX_THREADS},
    {"--plugin", "FILE" PLUGIN_SUFFIX, CONFORM, store_item, AT(plugins),
     .help = "load this plugin too"},
    {"--max-flops", "N", CONFORM, store_real, AT(max_flops),
     .help = "leave out cases with more work, as 1e6", 1, INFINITY},
    {"--timeout", "SECONDS", CONFORM, store_real, AT(timeout),
     .help = "a small case has hung after this (20)", 0.01, 1e5},
    {"--max-failures", "N", CONFORM, store_whole, AT(max_failures),
     .help = "give up on a row after these (1)", 1, 1e9},
    {"--save", "FOLDER", CONFORM, store_string, AT(save_folder),
     .help = "where failing cases go (conform-failures)"},
    {"--replay", "FOLDER", CONFORM, store_string, AT(replay_folder),
     .help = "run one saved case and nothing else"},
    {"--precision", "f16|tf32", CONFORM, store_precision, AT(precision), .help = "for --replay"},
    {"--json", NULL, CONFORM, store_flag, AT(json), .help = "print the results as JSON"},
};

static const command_syntax syntax = {option_table, COUNT_OF(option_table), CONFORM, true};

void conform_options_print_help(void) {
    puts("Usage: graft conform PLUGIN [OPTION...]\n\n"
         "Tests a plugin, given by name or path, on all that its table claims.\n");
    arguments_print_help(&syntax);
}

int conform_options_parse(conform_options *options, char **argv) {
    *options = (conform_options){.save_folder = "conform-failures",
                                 .seed = 1,
                                 .cases = 1000,
                                 .max_failures = 1,
                                 .max_flops = INFINITY,
                                 .timeout = 20};
    int status = arguments_parse(&syntax, argv, options, &options->plugin, &options->help);
    if (status || options->help)
        return status;
    if (!options->plugin && options->plugins.count == 1)
        options->plugin = options->plugins.items[--options->plugins.count];
    if (!options->plugin)
        return complain(EXIT_BAD_INPUT, "conform needs the name or the path of a plugin");
    if (options->precision && !options->replay_folder)
        return complain(EXIT_BAD_INPUT, "--precision goes with --replay; a sweep tries each one");
    return EXIT_DONE;
}

void conform_options_free(conform_options *options) {
    arguments_free(&syntax, options);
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
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-"
#ifdef _WIN32
    const char *quote = word[strspn(word, PLAIN "\\:")] ? "\"" : "";
    text_append(text, size, "%s %s%s", option, quote, word);
#else
    const char *quote = word[strspn(word, PLAIN)] ? "'" : "";
    text_append(text, size, "%s %s", option, quote);
    for (; *word; word++)
        text_append(text, size, *word == '\'' ? "'\\'%c" : "%c", *word);
#endif
    text_append(text, size, "%s", quote);
}

void conform_options_replay(const conform_options *options, const char *folder,
                            graft_precision precision, char *text, size_t size) {
    append_word(text, size, "graft conform", options->plugin);
    for (size_t i = 0; i < options->plugins.count; i++)
        append_word(text, size, " --plugin", options->plugins.items[i]);
    if (options->threads)
        text_append(text, size, " --threads %u", (unsigned)options->threads);
    if (precision)
        append_word(text, size, " --precision", precision_name(precision));
    append_word(text, size, " --replay", folder);
}
