#include "options.h"

#include "../common/system.h"
#include "../common/text.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RUNS = 100000000, MAX_SECONDS = 86400 };

static bool parse_numbers(const char *text, number_list *list) {
    for (list->count = 0; list->count < MAX_CHANNELS;) {
        char *end = NULL;
        double number = strtod(text, &end);
        if (end == text || !(fabs(number) <= FLT_MAX))
            return false;
        list->values[list->count++] = number;
        if (*end != ',')
            return *end == '\0';
        text = end + 1;
    }
    return false;
}

static int store_range(const option_spec *which, const char *value, void *member) {
    number_list *range = member;
    bool good = parse_numbers(value, range) && range->count == 2 &&
                (float)range->values[0] != (float)range->values[1];
    return good ? EXIT_DONE : bad_value(which, "two different numbers, such as -1,1", value);
}

static int store_means(const option_spec *which, const char *value, void *member) {
    return parse_numbers(value, member) ? EXIT_DONE
                                        : bad_value(which, "a number, or one per channel", value);
}

static int store_deviations(const option_spec *which, const char *value, void *member) {
    const number_list *list = member;
    int outcome = store_means(which, value, member);
    for (size_t i = 0; !outcome && i < list->count; i++) {
        if ((float)list->values[i] <= 0)
            outcome = bad_value(which, "numbers above zero", value);
    }
    return outcome;
}

static int store_weight_type(const option_spec *which, const char *value, void *member) {
    bool is_f16 = strcmp(value, "f16") == 0;
    *(graft_dtype *)member = is_f16 ? GRAFT_F16 : GRAFT_I8;
    return is_f16 || strcmp(value, "int8") == 0 || strcmp(value, "i8") == 0
               ? EXIT_DONE
               : bad_value(which, "f16 or int8", value);
}

#define AT(member) offsetof(options, member)
enum {
    FOR_REPORTS = FOR_EXECUTORS & ~(FOR_RUN | FOR_TUNE),
    FOR_RUNTIMES = FOR_EXECUTORS | FOR_PLUGINS,
    FOR_MODELS = FOR_EXECUTORS | FOR_IMPORT
};

static const option_spec table[] = {
    {"--in", "[NAME=]FILE", FOR_RUN, store_item, AT(inputs),
     .help = ".npy, PNG, JPEG, WebP, WAV, Y4M, a folder, or - for video"},
    {"--in", "[NAME=]FILE", FOR_EXECUTORS & ~FOR_RUN, store_item, AT(inputs),
     .help = "an input, or any value or weight: .npy, PNG, JPEG or WebP"},
    {"--out", "[NAME=]FILE", FOR_RUN, store_item, AT(outputs),
     .help = ".npy, .png, .jpg, .webp, .wav, .y4m, a folder, or -"},
    {"--tile", "N", FOR_RUN, store_whole, AT(tile),
     .help = "run a picture in tiles of this many pixels a side", 1, INT32_MAX},
    {"--blend", "N", FOR_RUN, store_whole, AT(blend),
     .help = "where tiles cannot be exact, overlap them by N and blend", 1, INT32_MAX},
    {"--state", "INPUT=OUTPUT", FOR_EXECUTORS, store_item, AT(states),
     .help = "feed an output back in the next run (start: --in, or zeros)"},
    {"--weights", "FILE", FOR_EXECUTORS, store_string, AT(weights_file),
     .help = "another checkpoint: .safetensors, or the index of its shards"},
    {"-o", "GRAPH.json", FOR_IMPORT, store_string, AT(graph_file),
     .help = "the graph to write; its weights go beside it"},
    {"-o", "FILE", FOR_TUNE, store_string, AT(tuning_file), .help = "the tuning to write"},
    {"--seconds", "N", FOR_TUNE, store_whole, AT(seconds),
     .help = "the most time to take (default: 10)", 1, MAX_SECONDS},
    {"--force", NULL, FOR_IMPORT, store_flag, AT(force),
     .help = "replace a weights file that is there"},
    {"--outputs", "A,B", FOR_IMPORT, store_item, AT(kept_outputs),
     .help = "cut the model: these values become its outputs"},
    {"--shape", "[NAME=]N,3,H,W", FOR_IMPORT, store_item, AT(declared_shapes),
     .help = "an input's shape: a number fixes an axis, a letter frees it"},
    {"--weight-type", "f16|int8", FOR_IMPORT, store_weight_type, AT(weight_type),
     .help = "shrink the weights, and print the error that this causes"},
    {"--in", "[NAME=]FILE", FOR_IMPORT, store_item, AT(inputs),
     .help = "an input to measure that error on (default: random values)"},
    {"--shape", "[NAME=]1,3,H,W", FOR_EXECUTORS, store_item, AT(shapes),
     .help = "an input's shape"},
    {"--seed", "N", FOR_MODELS, store_seed, AT(seed),
     .help = "the seed of random ops, and of inputs that have no file"},
    {"--runs", "N", FOR_BENCH, store_whole, AT(runs),
     .help = "how many runs to time (default: about 2 seconds)", 1, MAX_RUNS},
    {"--profile", NULL, FOR_BENCH, store_flag, AT(profile),
     .help = "each step's time, GFLOP/s and GB/s"},
    {"--json", NULL, FOR_REPORTS | FOR_PLUGINS, store_flag, AT(json), .help = "print JSON"},
    {"--dot", NULL, FOR_EXPLAIN, store_flag, AT(dot), .help = "print a drawing for Graphviz"},
    {"--backends", "A,B,C", FOR_EXECUTORS, store_item, AT(backends),
     .help = "try these backends alone, in this order"},
    {"--tuning", "FILE", FOR_EXECUTORS & ~FOR_TUNE, store_string, AT(tuning_file),
     .help = "place the nodes as 'graft tune' has measured to be best"},
    {"--deny", "RULE", FOR_EXECUTORS, store_item, AT(deny),
     .help = "keep nodes from a backend: BACKEND[:OP[:ATTRIBUTE+...]]"},
    {"--plugin", "FILE" PLUGIN_SUFFIX, FOR_RUNTIMES, store_item, AT(plugins),
     .help = "load another plugin"},
    {"--threads", "N", FOR_EXECUTORS, store_whole, AT(threads),
     .help = "CPU threads (default: one per CPU)", 0, MAX_THREADS},
    {"--memory-limit", "MB", FOR_EXECUTORS, store_whole, AT(memory_limit),
     .help = "stay within this, in tiles if they give the same result", 0, UINT32_MAX},
    {"--device", "N", FOR_EXECUTORS, store_whole, AT(device), .help = "which GPU (default: 0)", 0,
     UINT32_MAX},
    {"--precision", "f16|tf32", FOR_EXECUTORS, store_precision, AT(precision),
     .help = "trade f32's accuracy for speed where a backend gains"},
    {"--no-rewrites", NULL, FOR_EXECUTORS, store_flag, AT(no_rewrites),
     .help = "run the nodes as written"},
    {"--no-fusion", NULL, FOR_EXECUTORS, store_flag, AT(no_fusion),
     .help = "run one node per step"},
    {"--range", "LO,HI", FOR_MODELS, store_range, AT(input_scale.range),
     .help = "an image's black and white (default: 0,1; u8: 0,255)"},
    {"--out-range", "LO,HI", FOR_RUN, store_range, AT(output_scale.range),
     .help = "the same for output images (default: as --range)"},
    {"--mean", "R,G,B", FOR_MODELS, store_means, AT(input_scale.mean),
     .help = "subtract this from an input image's values"},
    {"--std", "R,G,B", FOR_MODELS, store_deviations, AT(input_scale.deviation),
     .help = "and then divide them by this"},
    {"--verbose", NULL, FOR_RUNTIMES, store_flag, AT(verbose), .help = "say more"},
};

static command_syntax syntax_of(unsigned command) {
    return (command_syntax){table, COUNT_OF(table), command, command != FOR_PLUGINS};
}

int options_parse(options *given, unsigned command, char **argv) {
    *given = (options){.command = command};
    command_syntax syntax = syntax_of(command);
    int outcome = arguments_parse(&syntax, argv, given, &given->model, &given->help);
    if (outcome || given->help)
        return outcome;
    if (!given->model && syntax.has_operand)
        return complain(EXIT_BAD_INPUT, "'graft %s' needs a model; see 'graft %s --help'", argv[0],
                        argv[0]);
    if (given->json && given->dot)
        return complain(EXIT_BAD_INPUT, "give --json or --dot, not both");
    for (size_t i = 0; i < given->states.count; i++) {
        if (!strchr(given->states.items[i], '='))
            return complain(EXIT_BAD_INPUT, "--state takes INPUT=OUTPUT, not '%s'",
                            given->states.items[i]);
    }
    if (!given->output_scale.range.count)
        given->output_scale.range = given->input_scale.range;
    return EXIT_DONE;
}

void options_free(options *given) {
    command_syntax syntax = syntax_of(given->command);
    arguments_free(&syntax, given);
}

void options_print_help(unsigned command) {
    command_syntax syntax = syntax_of(command);
    arguments_print_help(&syntax);
}
