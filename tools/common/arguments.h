/* Parses a command's arguments, and prints its help, from a table of options. */
#ifndef GRAFT_TOOLS_ARGUMENTS_H
#define GRAFT_TOOLS_ARGUMENTS_H

#include <graft/graft.h>

enum { MAX_THREADS = 1024 };

typedef struct option_spec option_spec;

/* Stores `value` in `member`, or complains and returns an exit status. */
typedef int store_fn(const option_spec *which, const char *value, void *member);

struct option_spec {
    const char *name;
    const char *value; /* what help calls its value; NULL if it takes none */
    unsigned commands; /* a bit for each command that takes it */
    store_fn *store;
    size_t member; /* its offset in the struct that is filled */
    const char *help;
    double least, most; /* of a number */
};

typedef struct string_list {
    const char **items;
    size_t count;
} string_list;

store_fn store_flag;      /* bool */
store_fn store_string;    /* const char * */
store_fn store_item;      /* string_list */
store_fn store_whole;     /* uint32_t */
store_fn store_real;      /* double */
store_fn store_seed;      /* uint64_t */
store_fn store_precision; /* graft_precision */

const char *precision_name(graft_precision precision);

/* Complains that the option takes what is `wanted`, and returns an exit status. */
int bad_value(const option_spec *which, const char *wanted, const char *value);

typedef struct command_syntax {
    const option_spec *options;
    size_t option_count;
    unsigned command; /* its bit in option_spec.commands */
    bool has_operand; /* it takes one argument that is not an option */
} command_syntax;

/* Parses what follows the command's name, argv[0], into the struct at `into`. It stops at --help.
 * Complains and returns an exit status. Call arguments_free in any case. */
int arguments_parse(const command_syntax *syntax, char **argv, void *into, const char **operand,
                    bool *help);
void arguments_free(const command_syntax *syntax, void *parsed);

/* A line for each option, to standard output. */
void arguments_print_help(const command_syntax *syntax);

#endif
