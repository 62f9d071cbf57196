/* Gives each NAME=VALUE of the command line to the input or output that it names. */
#ifndef GRAFT_TOOLS_PORTS_H
#define GRAFT_TOOLS_PORTS_H

#include "options.h"

/* graft_graph_input or graft_graph_output. */
typedef const graft_port *port_fn(const graft_graph *graph, size_t index);

bool ports_find(const graft_graph *graph, port_fn *port_at, const char *name, size_t *index);

/* What follows NAME= if that is a port's name, or else NULL. Names and paths may both hold '=', so
 * the longest name that fits wins. */
const char *ports_find_value(const graft_graph *graph, port_fn *port_at, const char *argument,
                             size_t *index);

/* True for an argument without '=', or one that names a file that exists or a place in a folder
 * that does. */
bool ports_is_path(const char *argument);

/* Sets values[i] for each port i that an argument of `option` names. NAME= may be left out for the
 * only port, or the only one that neither another argument nor `taken` has; that has a pointer or
 * NULL for each port. Complains and returns an exit status. */
int ports_assign(const graft_graph *graph, port_fn *port_at, const char *option,
                 const string_list *arguments, const char *const *taken, const char **values);

/* Finds the pairs of --state. Each of the arrays, of inputs and of outputs, gets the name of a
 * port's partner. Complains and returns an exit status. */
int ports_pair(const graft_graph *graph, const string_list *states, const char **of_inputs,
               const char **of_outputs);

typedef struct port_names {
    char text[512];
} port_names;

/* As "x, w, s". */
port_names ports_list(const graft_graph *graph, port_fn *port_at);

#endif
