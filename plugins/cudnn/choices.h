/* The engine that each problem got. Timings vary and engines round differently, so a session keeps
 * its first choice, and all its executors give the same bits. */
#ifndef DNN_CHOICES_H
#define DNN_CHOICES_H

#include "problem.h"
#include "session.h"

typedef struct dnn_choice {
    struct dnn_choice *next;
    dnn_problem problem;
    bool last_resort; /* which of cuDNN's two lists it is in */
    int64_t place;    /* in that list */
} dnn_choice;

/* Fills in the choice for its problem, if there is one. */
bool dnn_choice_recall(dnn_session *session, dnn_choice *choice);

/* Keeps the choice, or replaces it with one that another thread has made meanwhile. */
graft_status dnn_choice_settle(dnn_session *session, dnn_choice *choice, graft_reason *reason);

void dnn_choices_release(dnn_session *session);

#endif
