/* Draws a session's report for Graphviz: nodes coloured by backend, with copies marked. */
#ifndef GRAFT_TOOLS_DOT_H
#define GRAFT_TOOLS_DOT_H

#include "session.h"

/* To standard output. Returns an exit status. */
int dot_print(const session *active);

#endif
