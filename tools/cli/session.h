/* What run, explain, verify and bench share: a model, its inputs, an executor and its outputs. */
#ifndef GRAFT_TOOLS_SESSION_H
#define GRAFT_TOOLS_SESSION_H

#include "model.h"

typedef struct session {
    const options *given;
    model loaded;
    size_t input_count, output_count;
    ndarray *inputs, *outputs;
    /* For each port, the name of its partner in --state, or NULL. */
    const char **input_states, **output_states;
    source_image original;
    graft_executor *executor;
    double prepare_ms;
    size_t run_limit; /* the runtime's memory limit during a run that makes stages, or 0 */
    graft_input *input_buffers;
    graft_output *output_buffers;
    graft_report *report;
    graft_memory_info memory; /* the report's, with the weights that the graph only borrows */
} session;

/* Loads the model, calls `use` and frees everything. Returns an exit status. */
int session_with(const options *given, int (*use)(session *active));

/* For a caller that sets `given` and `loaded` itself. Closing closes the model too. */
int session_open(session *active);
void session_close(session *active);

/* The stages of a session, in order. Each complains and returns an exit status. */
int session_prepare(session *active, bool need_files, graft_verify verify);
int session_allocate(
    session *active); /* the outputs, and random values for inputs without a file */
int session_run(session *active);
int session_collect(session *active); /* copies state, and outputs whose shapes vary */
int session_report(session *active);  /* replaces active->report */

/* True if data decides the shape of some output. */
bool session_shapes_vary(const session *active);

/* Replaces the executor with one for `graph`, which has the same ports, on the same inputs. */
int session_create_executor(session *active, graft_graph *graph, graft_verify verify);

#endif
