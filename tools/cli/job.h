/* One job of `graft run`: a file for each input, and the files that the outputs go to. The model
 * runs once, or once for each frame of a video or block of a sound. */
#ifndef GRAFT_TOOLS_JOB_H
#define GRAFT_TOOLS_JOB_H

#include "../common/files.h"
#include "../common/progress.h"
#include "../formats/y4m.h"
#include "session.h"

/* Where an output goes. */
typedef struct destination {
    char path[PATH_BYTES]; /* "": nowhere */
    file_kind kind;
    image_layout layout;
    image picture;     /* the size, channels and depth of its file, with no samples */
    y4m_format format; /* once its header is written */
    /* For .npy, the results of all runs so far. The type's first axis counts them. */
    ndarray stack;
    size_t stack_capacity;
} destination;

/* A bar for several jobs. */
typedef struct job_progress {
    progress_bar bar;
    size_t done, count;
} job_progress;

typedef struct job {
    session *active;
    destination *destinations; /* for each output */
    output_file *files;        /* likewise */
    job_progress *progress;
    bool in_folder;   /* the command named the destinations, and may rename them */
    bool is_sequence; /* there may be many runs */
    size_t runs;
    y4m_format video; /* of the input, or all zero */
} job;

/* All that return an int complain, and give an exit status. */

/* `paths` has one or NULL for each output. Call job_close in any case. */
int job_open(job *work, const char *const *paths);
void job_close(job *work);

/* For an output that cannot be what its destination is. In a folder it then goes to a .npy file. */
int job_refuse_kind(job *work, size_t output, const char *why);

/* Opens the files, unless they are open. */
int job_begin(job *work);

/* Keeps the last run's results, where a sequence goes to .npy files. */
int job_stack(job *work);

/* Writes the .npy files, and puts all files in their places. */
int job_finish(job *work);

/* `share` is that of this job. */
void job_show(const job *work, double share);

/* The kinds of job, each in a file of its own. `input` is the one that has the sound or video. */
int run_pictures(job *work);
int run_video(job *work, size_t input);
int run_sound(job *work, size_t input);

/* Picks the kind by the inputs' files. */
int run_job(job *work, const char *const *paths);

/* A job for each file in the inputs that are folders. */
int run_folders(session *active, const char *const *paths);

#endif
