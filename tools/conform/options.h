/* The arguments of `graft conform`. */
#ifndef GRAFT_CONFORM_OPTIONS_H
#define GRAFT_CONFORM_OPTIONS_H

#include "../common/arguments.h"
#include "rows.h"

typedef struct conform_options {
    const char *plugin;  /* a name or a path */
    string_list plugins; /* further files to load */
    const char *ops;     /* "conv,pool", or NULL for all */
    const char *save_folder, *replay_folder;
    graft_precision precision; /* of a replay */
    uint64_t seed;
    uint32_t cases, threads, max_failures;
    double max_flops, timeout;
    bool json, help;
} conform_options;

/* Complains of bad usage, and returns an exit status. Free the options in any case. */
int conform_options_parse(conform_options *options, char **argv);
void conform_options_free(conform_options *options);

void conform_options_print_help(void);

/* Complains of a name in --op that the table has no row for, and returns an exit status. */
int conform_options_check_ops(const conform_options *options, const plugin_table *table);

bool conform_options_include(const conform_options *options, const char *op);

/* Adds the command that replays the case in `folder`, quoted for a shell. */
void conform_options_replay(const conform_options *options, const char *folder,
                            graft_precision precision, char *text, size_t size);

#endif
