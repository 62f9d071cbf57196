/* The command line: what each command takes, parsed and explained from one table. */
#ifndef GRAFT_TOOLS_OPTIONS_H
#define GRAFT_TOOLS_OPTIONS_H

#include "../common/arguments.h"
#include "pixels.h"

/* Which commands take an option. */
enum {
    FOR_RUN = 1,
    FOR_EXPLAIN = 2,
    FOR_VERIFY = 4,
    FOR_BENCH = 8,
    FOR_PLUGINS = 16,
    FOR_IMPORT = 32,
    FOR_TUNE = 64,
    FOR_EXECUTORS = FOR_RUN | FOR_EXPLAIN | FOR_VERIFY | FOR_BENCH | FOR_TUNE
};

enum { MEGABYTE = 1000000 };

typedef struct options {
    unsigned command;
    const char *model;
    string_list inputs, outputs, shapes, states, plugins, backends, deny;
    const char *weights_file;
    const char *tuning_file; /* to read, or for tune to write */
    /* What import writes, and what it changes in the model. */
    const char *graph_file;
    string_list kept_outputs, declared_shapes;
    graft_dtype weight_type;
    uint32_t threads, device, runs, seconds;
    uint64_t seed;
    uint32_t memory_limit; /* in MB; 0: none */
    uint32_t tile, blend;  /* in pixels; 0: not given */
    graft_precision precision;
    pixel_scale input_scale, output_scale;
    bool no_rewrites, no_fusion, profile, json, dot, force, verbose, help;
} options;

/* Parses what follows the command's name, argv[0]. Complains and returns an exit status. Call
 * options_free in any case. */
int options_parse(options *given, unsigned command, char **argv);
void options_free(options *given);

static inline bool options_ask_for_tiles(const options *given) {
    return given->tile || given->blend;
}

void options_print_help(unsigned command);

#endif
