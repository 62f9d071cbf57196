#include "choices.h"

/* The session must be locked. */
static bool find(const dnn_session *session, dnn_choice *choice) {
    for (const dnn_choice *each = session->choices; each; each = each->next)
        if (memcmp(&each->problem, &choice->problem, sizeof each->problem) == 0) {
            *choice = *each;
            return true;
        }
    return false;
}

bool dnn_choice_recall(dnn_session *session, dnn_choice *choice) {
    dnn_lock_take(&session->lock);
    bool found = find(session, choice);
    dnn_lock_give(&session->lock);
    return found;
}

graft_status dnn_choice_settle(dnn_session *session, dnn_choice *choice, graft_reason *reason) {
    dnn_choice *added = session->host->allocate(session->host, sizeof *added);
    if (!added)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory to note an engine");
    dnn_lock_take(&session->lock);
    bool known = find(session, choice);
    if (!known) {
        *added = *choice;
        added->next = session->choices;
        session->choices = added;
    }
    dnn_lock_give(&session->lock);
    if (known)
        session->host->release(session->host, added);
    return GRAFT_OK;
}

void dnn_choices_release(dnn_session *session) {
    for (dnn_choice *next, *each = session->choices; each; each = next) {
        next = each->next;
        session->host->release(session->host, each);
    }
}
