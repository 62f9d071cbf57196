#include "program/build.h"

#include "program/bind.h"
#include "program/precision.h"
#include "program/rewrite/rewrite.h"
#include "program/schedule.h"
#include "program/sliding.h"

bool graft_program_build(program *built, fault *raised) {
    built->raised = raised;
    bool done = graft_bind(built) &&
                (built->options->no_rewrites ||
                 (graft_rewrite(built) && graft_find_sliding_state(built))) &&
                graft_schedule(built);
    if (done)
        graft_choose_precision(built);
    built->raised = NULL;
    return done;
}
