/* Gives each NAME=VALUE of the command line to the input or output that it names. */
#ifndef GRAFT_TOOLS_PORTS_H
#define GRAFT_TOOLS_PORTS_H

#include "options.h"

/* graft_graph_input or graft_graph_output. */
typedef const graft_port *port_fn(const graft_graph *graph, size_t index);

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
