#include "plan/select.h"

#include "loader/deny.h"
#include "loader/table.h"
#include "plan/offer.h"

/* How far down the schedule the nodes of a subgraph are sought. */
enum { LOOKAHEAD = 2 * LONGEST_OFFER };

typedef struct refusal {
    graft_refusal public; /* first: reports read this */
    candidate *by;
    bool deferred; /* it may be asked again */
} refusal;

static void log_refusal(const plan *planned, const placement *refused, candidate *by,
                        const graft_refusal *said) {
    bool failed = graft_is_failure(said->status);
    graft_log_level level = failed ? GRAFT_LOG_WARNING : GRAFT_LOG_INFO;
    /* Recovery has logged the failures of runs and devices, and the first plan all choices. */
    if (by->status != GRAFT_OK && !by->logged)
        graft_log(planned->basis.order->runtime,
                  by->location && by->location->failure ? GRAFT_LOG_INFO : level,
                  "%s is unavailable: %s", by->name, said->reason);
    else if (by->status == GRAFT_OK &&
             (failed ? said->cause != GRAFT_CAUSE_RUN : planned->basis.logs_choices))
        graft_log(planned->basis.order->runtime, level, "node '%s': %s %s: %s",
                  refused->node->bound.name, by->name,
                  failed ? "failed, so a later backend is tried" : "passes", said->reason);
    by->logged |= by->status != GRAFT_OK;
}

static void log_refusals_of(const plan *planned, const placement *each) {
    for (size_t i = 0; i < each->refusals.count; i++) {
        const refusal *said = each->refusals.items[i];
        log_refusal(planned, each, said->by, &said->public);
    }
}

void graft_log_refusals(const plan *planned) {
    for (size_t i = 0; planned->placements && i < planned->basis.program->schedule.count; i++)
        log_refusals_of(planned, scheduled_at(planned, i));
    for (const step *each = planned->prepared; each; each = each->prepared_before)
        if (each->nodes[0]->node->index == NONE)
            log_refusals_of(planned, each->nodes[0]);
}

static refusal *record_refusal(plan *planned, placement *refused, candidate *by, graft_cause cause,
                               graft_status status, const graft_reason *why) {
    region *memory = &planned->memory;
    bool lasts = why == &by->why; /* it outlives the plan, and serves all nodes */
    refusal *added = NEW(memory, refusal, 1);
    const char *attribute = lasts ? why->attribute : graft_region_string(memory, why->attribute);
    const char *text = lasts ? why->text : graft_region_string(memory, why->text);
    if (!added || !attribute || !text)
        return NULL;
    added->public = (graft_refusal){sizeof added->public, by->name, status, attribute, text, cause};
    added->by = by;
    return graft_list_add(&refused->refusals, memory, added) ? added : NULL;
}

static const exclusion *find_exclusion(const plan *planned, const placement *each,
                                       const candidate *entry, bool on_fusion) {
    const exclusion *found = exclusions_of(planned->basis.excluded, each->node);
    while (found && (found->of != entry || (found->fusion != NULL) != on_fusion))
        found = found->next;
    return found;
}

/* Whether the host's rules and the backend's table let it see the node. */
static bool admits(const plan *planned, const candidate *entry, placement *each) {
    if (each->tested_on == entry)
        return each->row >= 0;
    each->tested_on = entry;
    each->row = -1;
    if (entry->backend && graft_denies(&planned->basis.order->deny_rules, entry->name,
                                       each->node->op, &each->node->bound, NULL))
        return false;
    const graft_session *table = &entry->session->answer;
    if (planned->basis.options->precision == GRAFT_PRECISION_F16 && !each->node->f32_reason &&
        each->node->op != &graft_op_convert && (entry->plugin->flags & GRAFT_PLUGIN_FAST_F16))
        each->row = graft_table_admits(table, each->node->op, &each->node->bound, true, NULL);
    each->as_f16 = each->row >= 0;
    if (!each->as_f16)
        each->row = graft_table_admits(table, each->node->op, &each->node->bound, false, NULL);
    return each->row >= 0;
}

static bool may_be_offered(const plan *planned, const candidate *entry, placement *each) {
    return entry->status == GRAFT_OK && !find_exclusion(planned, each, entry, false) &&
           admits(planned, entry, each);
}

/* Few backends know frames, and a device is not opened only to learn that. */
static bool lists_op(const candidate *entry, const node *each) {
    for (size_t i = 0; entry->plugin && i < entry->plugin->row_count; i++)
        if (graft_is_op(&each->bound,
                        ((const graft_row *)graft_sized_at(entry->plugin->rows, i))->op))
            return true;
    return false;
}

/* The backend that a tuning asks first, or NULL. For a frame, the core stands in for one on the
 * host that knows no frames. */
static candidate *preferred_for(const plan *planned, const placement *each) {
    const choice *chosen =
        graft_choice_for(planned->basis.tuned, planned->basis.program, each->node);
    if (!chosen || chosen->backend == NONE)
        return NULL;
    candidate *entry = planned->basis.order->candidates.items[chosen->backend];
    if (each->node->op != &graft_op_pixels || lists_op(entry, each->node))
        return entry;
    return entry->plugin && !entry->plugin->domain ? &planned->basis.order->converter : NULL;
}

/* Records why a backend is not offered a node. */
static bool record_not_offered(plan *planned, candidate *entry, placement *each) {
    if (entry->status != GRAFT_OK)
        return record_refusal(planned, each, entry,
                              entry->denied     ? GRAFT_CAUSE_DENIED
                              : entry->rejected ? GRAFT_CAUSE_MEASURED
                                                : GRAFT_CAUSE_UNAVAILABLE,
                              entry->status, &entry->why);
    const exclusion *excluded = find_exclusion(planned, each, entry, false);
    if (excluded)
        return record_refusal(planned, each, entry, GRAFT_CAUSE_RUN, excluded->status,
                              &excluded->why);
    /* If nothing objects, this is a fused node that is_wanted_earlier has offered in vain. */
    graft_reason why = {"", "it does not run this node alone"};
    graft_cause cause = GRAFT_CAUSE_PREPARE;
    if (graft_denies(&planned->basis.order->deny_rules, entry->name, each->node->op,
                     &each->node->bound, &why))
        cause = GRAFT_CAUSE_DENIED;
    else if (graft_table_admits(&entry->session->answer, each->node->op, &each->node->bound, false,
                                &why) < 0)
        cause = GRAFT_CAUSE_TABLE;
    else if (each->step && each->step->by == preferred_for(planned, each))
        cause = GRAFT_CAUSE_MEASURED;
    if (cause == GRAFT_CAUSE_MEASURED)
        graft_fail(
            &why, GRAFT_UNSUPPORTED, NULL, "measured: %s",
            graft_choice_for(planned->basis.tuned, planned->basis.program, each->node)->reason);
    return record_refusal(planned, each, entry, cause, GRAFT_UNSUPPORTED, &why);
}

/* In a run of nodes, none reads another's output through a view. */
static bool views_from(const node *reader, size_t first_position) {
    for (size_t i = 0; i < reader->bound.input_count; i++) {
        value *input = input_of(reader, i);
        const node *source = input && viewed(input) != input ? viewed(input)->producer : NULL;
        if (source && source->position >= first_position)
            return true;
    }
    return false;
}

/* Fusing must not take a node from a backend that comes earlier in the order. A table may list an
 * elementwise op only as an epilogue, so for those, which are cheap to prepare, the backend is
 * asked. */
static bool is_wanted_earlier(plan *planned, const candidate *entry, placement *each) {
    candidate *preferred = preferred_for(planned, each);
    if (preferred && !graft_candidate_reach(planned->basis.order, preferred))
        return planned->starved = true;
    if (preferred && may_be_offered(planned, preferred, each))
        return preferred != entry;
    for (candidate **earlier = (candidate **)planned->basis.order->candidates.items;
         *earlier != entry; earlier++) {
        step *trial;
        /* The search for a frame's backend passes over those that have no row for frames. */
        if (!graft_candidate_reach(planned->basis.order, *earlier))
            return planned->starved = true;
        if (!may_be_offered(planned, *earlier, each))
            continue;
        if (!has_trait(each->node, OP_ELEMENTWISE))
            return true;
        const plan before = *planned;
        if (graft_offer(planned, *earlier, &each, 1, false, &trial, &(graft_reason){0}) ==
            GRAFT_OK) {
            graft_offers_undo(planned, &before);
            return true;
        }
    }
    return false;
}

/* Adds to `offered`, which holds one node, those that the backend may fuse with it: the run that
 * follows it, or for a backend that takes subgraphs any that come soon. Gives their number. */
static size_t extend_offer(plan *planned, const candidate *entry, placement **offered) {
    const placement *first = offered[0];
    bool subgraphs = entry->plugin->flags & GRAFT_PLUGIN_FUSES_SUBGRAPHS;
    if (planned->basis.options->no_fusion ||
        !(subgraphs || (entry->plugin->flags & GRAFT_PLUGIN_FUSES)) || first->node->index == NONE ||
        find_exclusion(planned, first, entry, true))
        return 1;
    size_t count = 1;
    size_t start = first->node->position;
    for (size_t at = start + 1; at < planned->basis.program->schedule.count &&
                                at < start + LOOKAHEAD && count < LONGEST_OFFER;
         at++) {
        placement *next = scheduled_at(planned, at);
        if (!next->step && !find_exclusion(planned, next, entry, true) &&
            (subgraphs || !views_from(next->node, start)) &&
            !is_wanted_earlier(planned, entry, next) && may_be_offered(planned, entry, next) &&
            next->as_f16 == first->as_f16)
            offered[count++] = next;
        else if (!subgraphs)
            break;
    }
    return count;
}

/* A node that was fused into a step, or that a tuning placed, was never offered to the backends
 * before that step's. */
static bool explain_skipped(plan *planned, const candidate *entry, placement *each) {
    backend_order *order = planned->basis.order;
    for (candidate **earlier = (candidate **)order->candidates.items;
         entry->backend && *earlier != entry; earlier++)
        if (!graft_candidate_reach(order, *earlier) || !record_not_offered(planned, *earlier, each))
            return false;
    return true;
}

typedef struct search {
    plan *planned;
    placement *first;
    candidate *preferred; /* asked before all others */
    step *accepted;
} search;

/* False only if memory ran out. */
static bool ask(search *query, candidate *entry, bool insist) {
    plan *planned = query->planned;
    placement *first = query->first;
    const exclusion *unfused = find_exclusion(planned, first, entry, true);
    if (entry->status == GRAFT_OK && !insist && unfused && unfused->fusion == unfused &&
        !unfused->explained &&
        !record_refusal(planned, first, entry, GRAFT_CAUSE_RUN, unfused->status, &unfused->why))
        return false;
    if (!may_be_offered(planned, entry, first))
        return record_not_offered(planned, entry, first);
    graft_reason why;
    placement *offered[LONGEST_OFFER] = {first};
    size_t count = extend_offer(planned, entry, offered);
    graft_status status =
        graft_offer(planned, entry, offered, count, insist, &query->accepted, &why);
    if (status != GRAFT_OK && status != GRAFT_DEVICE_LOST && count > 1)
        status = graft_offer(planned, entry, offered, 1, insist, &query->accepted, &why);
    if (status == GRAFT_OK || planned->starved)
        return !planned->starved;
    refusal *said = record_refusal(planned, first, entry, GRAFT_CAUSE_PREPARE, status, &why);
    if (said && status == GRAFT_DEFERRED && !insist)
        said->deferred = true;
    return said;
}

/* Deferring is meant to find a better kernel, never a trip off the device or the reference. */
static bool is_no_better(const candidate *later, const candidate *deferred) {
    if (!later->plugin)
        return false;
    const char *domain = later->plugin->domain;
    const char *own = deferred->location->domain;
    return (later->plugin->flags & GRAFT_PLUGIN_REFERENCE) ||
           (own && (!domain || strcmp(domain, own) != 0));
}

/* Insists with each backend that deferred, unless `later` is still to come and may do better. */
static bool ask_deferred_again(search *query, const candidate *later) {
    list *refusals = &query->first->refusals;
    for (size_t i = 0; !query->accepted && i < refusals->count;) {
        const refusal *said = refusals->items[i];
        candidate *entry = said->by;
        if (!said->deferred || (later && !is_no_better(later, entry))) {
            i++;
            continue;
        }
        refusals->count--;
        memmove(&refusals->items[i], &refusals->items[i + 1],
                (refusals->count - i) * sizeof(void *));
        if (!graft_candidate_reach(query->planned->basis.order, entry) || !ask(query, entry, true))
            return false;
    }
    return true;
}

static void raise_nobody_left(const placement *unplaced, fault *raised) {
    const list *refusals = &unplaced->refusals;
    graft_fault_about(raised, "node", unplaced->node->bound.name);
    graft_raise(raised, GRAFT_UNSUPPORTED, "no backend can run this %s%s", unplaced->node->bound.op,
                refusals->count ? ":" : "");
    for (size_t i = 0; i < refusals->count; i++) {
        const graft_refusal *said = refusals->items[i];
        graft_append(raised->error.message, sizeof raised->error, "\n  %s: %s", said->backend,
                     said->reason);
        if (said->cause == GRAFT_CAUSE_RUN || said->status == GRAFT_OUT_OF_MEMORY)
            raised->status = said->status;
    }
}

/* With `near` set, asks only the backends that do, or do not, work at one of its two locations. */
static bool ask_in_order(search *query, const location *const *near, bool wanted) {
    const list *order = &query->planned->basis.order->candidates;
    for (size_t i = 0; !query->accepted && i < order->count; i++) {
        candidate *entry = order->items[i];
        if (entry == query->preferred || (entry->by_tuning_only && !wanted) ||
            (query->first->node->op == &graft_op_pixels && !lists_op(entry, query->first->node)))
            continue;
        if (!ask_deferred_again(query, entry))
            return false;
        if (query->accepted)
            break;
        if (!graft_candidate_reach(query->planned->basis.order, entry))
            return false;
        bool is_near = near && entry->status == GRAFT_OK &&
                       (entry->location == near[0] || entry->location == near[1]);
        if (is_near == wanted && !ask(query, entry, false))
            return false;
    }
    return ask_deferred_again(query, NULL);
}

step *graft_select(plan *planned, placement *first, const location *const *near, fault *raised) {
    search query = {planned, first, preferred_for(planned, first), NULL};
    if (query.preferred && (!graft_candidate_reach(planned->basis.order, query.preferred) ||
                            !ask(&query, query.preferred, true)))
        return NULL;
    if ((near && !ask_in_order(&query, near, true)) ||
        (!query.accepted && !ask_in_order(&query, near, false)))
        return NULL;
    if (!query.accepted && first->node->op == &graft_op_pixels &&
        !ask(&query, &planned->basis.order->converter, true))
        return NULL;
    step *chosen = query.accepted;
    if (!chosen)
        raise_nobody_left(first, raised);
    for (size_t i = 0; chosen && i < chosen->call.node_count; i++) {
        ASSERT(!chosen->nodes[i]->step);
        chosen->nodes[i]->step = chosen;
        if ((i || chosen->by == query.preferred) &&
            !explain_skipped(planned, chosen->by, chosen->nodes[i]))
            return NULL;
    }
    return chosen;
}
