/* What run, explain, verify and bench share: a model, its inputs, an executor and its outputs. */
#ifndef GRAFT_TOOLS_JOB_H
#define GRAFT_TOOLS_JOB_H

#include "model.h"

typedef struct job {
    const options *given;
    model loaded;
    size_t input_count, output_count;
    ndarray *inputs, *outputs;
    pixel_origin origin;
    graft_executor *executor;
    double prepare_ms;
    graft_input *input_buffers;
    graft_output *output_buffers;
    graft_report *report;
    graft_memory_info memory; /* the report's, with the weights that the graph only borrows */
} job;

/* Loads the model, calls `use` and frees everything. Returns an exit status. */
int job_with(const options *given, int (*use)(job *work));

/* The stages of a job, in order. Each complains and returns an exit status. */
int job_prepare(job *work, bool need_files, graft_verify verify);
int job_allocate(job *work); /* the outputs, and random values for inputs without a file */
int job_run(job *work);
int job_report(job *work); /* replaces work->report */

#endif
