/* What run, explain, verify and bench share: a model, its inputs, an executor and its outputs. */
#ifndef GRAFT_TOOLS_SESSION_H
#define GRAFT_TOOLS_SESSION_H

#include "model.h"

#include <graft/tiles.h>

typedef struct session {
    const options *given;
    model loaded;
    size_t input_count, output_count;
    ndarray *inputs, *outputs;
    /* For each port, the name of its partner in --state, or NULL. */
    const char **input_states, **output_states;
    const char **files, **shapes; /* of each input, from --in and --shape; or NULL */
    source_image *pictures;       /* of each input */
    graft_executor *executor;
    /* Only `run` has tiles, in place of the executor. Its ports may then be frames, whose tensors
     * have a shape but no data. */
    graft_tiles *tiles;
    rgba_frame *input_frames, *output_frames;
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
int session_collect(session *active, bool with_state); /* copies outputs whose shapes vary */
int session_report(session *active);                   /* replaces active->report */

/* Gives the session an executor for its inputs, and describes the outputs. The one that it has is
 * kept if it fits, and starts afresh. */
int session_bind(session *active);
bool session_executor_fits(const session *active);

/* What an executor with the fastest kernels would take. It does not complain. */
graft_status session_measure(const session *active, graft_memory_info *memory);

/* Frees the executor or the tiles, and the frames. */
void session_unbind(session *active);

/* Gives the output tensors their shapes, where those are known, and no data. */
void session_describe_outputs(session *active);

/* Writes the inputs that are state into the executor. */
int session_start_state(session *active);

/* That of the executor or of the tiles. */
const graft_port *session_output(const session *active, size_t index);

/* The first input that is a picture, or one that is all zero. */
const source_image *session_original(const session *active);

/* An executor's options, and the memory that they point to. */
typedef struct executor_request {
    graft_executor_options options;
    graft_binding *bindings;
    char *backends, *deny, *tuning;
} executor_request;

/* False if there is no memory. Free it in any case. */
bool session_request(const session *active, executor_request *request);
void session_request_free(const executor_request *request);

/* True if data decides the shape of some output. */
bool session_shapes_vary(const session *active);

/* Replaces the executor with one for `graph`, which has the same ports, on the same inputs. */
int session_create_executor(session *active, graft_graph *graph, graft_verify verify);

#endif
