/* Choosing a backend for each node, and recording why the ones before it were passed over. */
#include "executor.h"

static uint32_t flags_of(const candidate *entry) {
    return plugin_of(entry->backend)->flags;
}

static bool is_convert(const node *each) {
    return graft_is_op(&each->bound, "convert");
}

typedef struct refusal {
    graft_refusal public; /* first: reports read this */
    candidate *by;
    bool deferred; /* it may be asked again */
} refusal;

static void log_refusal(const graft_executor *executor, const node *refused, candidate *by,
                        const graft_refusal *said) {
    bool failed = graft_is_failure(said->status);
    graft_log_level level = failed ? GRAFT_LOG_WARNING : GRAFT_LOG_INFO;
    /* Recovery has logged the failures of runs and devices, and the first plan all choices. */
    if (by->status != GRAFT_OK && !by->logged)
        graft_log(executor->runtime, by->site && by->site->failure ? GRAFT_LOG_INFO : level,
                  "%s is unavailable: %s", by->name, said->reason);
    else if (by->status == GRAFT_OK &&
             (failed ? said->cause != GRAFT_CAUSE_RUN : !executor->recoveries))
        graft_log(executor->runtime, level, "node '%s': %s %s: %s", refused->bound.name, by->name,
                  failed ? "failed, so a later backend is tried" : "passes", said->reason);
    by->logged |= by->status != GRAFT_OK;
}

static void log_refusals_of(const graft_executor *executor, const node *each) {
    for (size_t i = 0; i < each->refusals.count; i++) {
        const refusal *said = each->refusals.items[i];
        log_refusal(executor, each, said->by, &said->public);
    }
}

void graft_log_refusals(const graft_executor *executor) {
    for (size_t i = 0; i < executor->program.schedule.count; i++)
        log_refusals_of(executor, executor->program.schedule.items[i]);
    for (const step *each = executor->plan.prepared; each; each = each->prepared_before)
        if (is_convert(each->nodes[0]))
            log_refusals_of(executor, each->nodes[0]);
}

static refusal *record_refusal(graft_executor *executor, node *refused, candidate *by,
                               graft_cause cause, graft_status status, const graft_reason *why) {
    region *memory = &executor->plan.memory;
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

static const ban *find_ban(const node *each, const candidate *entry, bool on_fusion) {
    const ban *found = is_convert(each) ? entry->convert_ban : each->bans;
    while (found && (found->of != entry || (found->fusion != NULL) != on_fusion))
        found = found->next;
    return found;
}

/* Whether the host's rules and the backend's table let it see the node. */
static bool admits(const graft_executor *executor, const candidate *entry, node *each) {
    if (each->tested_on == entry)
        return each->row >= 0;
    each->tested_on = entry;
    each->row = -1;
    if (graft_denies(&executor->deny_rules, entry->name, &each->bound, NULL))
        return false;
    const graft_session *table = &entry->session->answer;
    if (executor->program.prefers_f16 && !each->f32_reason && !is_convert(each) &&
        (flags_of(entry) & GRAFT_PLUGIN_FAST_F16))
        each->row = graft_table_admits(table, &each->bound, true, NULL);
    each->as_f16 = each->row >= 0;
    if (!each->as_f16)
        each->row = graft_table_admits(table, &each->bound, false, NULL);
    return each->row >= 0;
}

static bool may_be_offered(const graft_executor *executor, const candidate *entry, node *each) {
    return entry->status == GRAFT_OK && !find_ban(each, entry, false) &&
           admits(executor, entry, each);
}

/* Records why a backend is not offered a node. */
static bool record_exclusion(graft_executor *executor, candidate *entry, node *each) {
    if (entry->status != GRAFT_OK)
        return record_refusal(executor, each, entry,
                              entry->denied ? GRAFT_CAUSE_DENIED : GRAFT_CAUSE_UNAVAILABLE,
                              entry->status, &entry->why);
    const ban *banned = find_ban(each, entry, false);
    if (banned)
        return record_refusal(executor, each, entry, GRAFT_CAUSE_RUN, banned->status, &banned->why);
    /* If nothing objects, this is a fused node that is_wanted_earlier has offered in vain. */
    graft_reason why = {"", "it does not run this node alone"};
    graft_cause cause = GRAFT_CAUSE_PREPARE;
    if (graft_denies(&executor->deny_rules, entry->name, &each->bound, &why))
        cause = GRAFT_CAUSE_DENIED;
    else if (graft_table_admits(&entry->session->answer, &each->bound, false, &why) < 0)
        cause = GRAFT_CAUSE_TABLE;
    return record_refusal(executor, each, entry, cause, GRAFT_UNSUPPORTED, &why);
}

/* A step's own values have no memory, so none of its nodes can read one through a view. */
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
static bool is_wanted_earlier(graft_executor *executor, const candidate *entry, node *each) {
    for (candidate **earlier = (candidate **)executor->candidates.items; *earlier != entry;
         earlier++) {
        step *trial;
        if (!may_be_offered(executor, *earlier, each))
            continue;
        if (!graft_is_elementwise(&each->bound))
            return true;
        region mark = executor->plan.memory;
        if (graft_offer(executor, *earlier, &each, 1, false, &trial, &(graft_reason){0}) ==
            GRAFT_OK) {
            executor->plan.prepared = trial->prepared_before;
            graft_step_release(trial);
            graft_region_rewind(&executor->plan.memory, mark);
            return true;
        }
    }
    return false;
}

static size_t offer_length(graft_executor *executor, const candidate *entry, node *const *nodes,
                           size_t available) {
    if (executor->options.no_fusion || !(flags_of(entry) & GRAFT_PLUGIN_FUSES) ||
        find_ban(nodes[0], entry, true))
        return 1;
    size_t count = 1;
    for (; count < available && count < LONGEST_OFFER; count++) {
        node *next = nodes[count];
        if (find_ban(next, entry, true) || views_from(next, nodes[0]->position) ||
            is_wanted_earlier(executor, entry, next) || !may_be_offered(executor, entry, next) ||
            next->as_f16 != nodes[0]->as_f16)
            break;
    }
    return count;
}

/* A node that was fused into a step was never offered to the backends before that step's. */
static bool explain_follower(graft_executor *executor, const candidate *entry, node *follower) {
    for (candidate **earlier = (candidate **)executor->candidates.items; *earlier != entry;
         earlier++)
        if (!record_exclusion(executor, *earlier, follower))
            return false;
    return true;
}

typedef struct search {
    graft_executor *executor;
    node *const *nodes;
    size_t available;
    step *accepted;
} search;

/* False only if memory ran out. */
static bool ask(search *hunt, candidate *entry, bool insist) {
    graft_executor *executor = hunt->executor;
    node *first = hunt->nodes[0];
    const ban *unfused = find_ban(first, entry, true);
    if (entry->status == GRAFT_OK && !insist && unfused && unfused->fusion == unfused &&
        !unfused->explained &&
        !record_refusal(executor, first, entry, GRAFT_CAUSE_RUN, unfused->status, &unfused->why))
        return false;
    if (!may_be_offered(executor, entry, first))
        return record_exclusion(executor, entry, first);
    graft_reason why;
    size_t count = offer_length(executor, entry, hunt->nodes, hunt->available);
    graft_status status =
        graft_offer(executor, entry, hunt->nodes, count, insist, &hunt->accepted, &why);
    if (status != GRAFT_OK && status != GRAFT_DEVICE_LOST && count > 1)
        status = graft_offer(executor, entry, hunt->nodes, 1, insist, &hunt->accepted, &why);
    if (status == GRAFT_OK || executor->plan.starved)
        return !executor->plan.starved;
    refusal *said = record_refusal(executor, first, entry, GRAFT_CAUSE_PREPARE, status, &why);
    if (said && status == GRAFT_DEFERRED && !insist)
        said->deferred = true;
    return said;
}

/* Deferring is meant to find a better kernel, never a trip off the device or the reference. */
static bool is_no_better(const candidate *later, const candidate *deferred) {
    if (!later->backend)
        return false;
    const char *domain = plugin_of(later->backend)->domain;
    const char *own = deferred->site->domain;
    return (flags_of(later) & GRAFT_PLUGIN_REFERENCE) ||
           (own && (!domain || strcmp(domain, own) != 0));
}

/* Insists with each backend that deferred, unless `later` is still to come and may do better. */
static bool ask_deferred_again(search *hunt, const candidate *later) {
    list *refusals = &hunt->nodes[0]->refusals;
    for (size_t i = 0; !hunt->accepted && i < refusals->count;) {
        const refusal *said = refusals->items[i];
        candidate *entry = said->by;
        if (!said->deferred || (later && !is_no_better(later, entry))) {
            i++;
            continue;
        }
        refusals->count--;
        memmove(&refusals->items[i], &refusals->items[i + 1],
                (refusals->count - i) * sizeof(void *));
        if (!graft_candidate_reach(hunt->executor, entry) || !ask(hunt, entry, true))
            return false;
    }
    return true;
}

static bool raise_nobody_left(const node *unplaced, fault *raised) {
    const list *refusals = &unplaced->refusals;
    graft_fault_about(raised, "node", unplaced->bound.name);
    graft_raise(raised, GRAFT_UNSUPPORTED, "no backend can run this %s%s", unplaced->bound.op,
                refusals->count ? ":" : ": no plugin is loaded");
    for (size_t i = 0; i < refusals->count; i++) {
        const graft_refusal *said = refusals->items[i];
        graft_append(raised->error.message, sizeof raised->error, "\n  %s: %s", said->backend,
                     said->reason);
        if (said->cause == GRAFT_CAUSE_RUN || said->status == GRAFT_OUT_OF_MEMORY)
            raised->status = said->status;
    }
    return false;
}

/* With `near` set, asks only the backends that do, or do not, work at one of its two sites. */
static bool ask_in_order(search *hunt, const site *const *near, bool wanted) {
    const list *order = &hunt->executor->candidates;
    for (size_t i = 0; !hunt->accepted && i < order->count; i++) {
        candidate *entry = order->items[i];
        if (!ask_deferred_again(hunt, entry))
            return false;
        if (hunt->accepted)
            break;
        if (!graft_candidate_reach(hunt->executor, entry))
            return false;
        bool is_near =
            near && entry->status == GRAFT_OK && (entry->site == near[0] || entry->site == near[1]);
        if (is_near == wanted && !ask(hunt, entry, false))
            return false;
    }
    return ask_deferred_again(hunt, NULL);
}

bool graft_place_convert(graft_executor *executor, node *convert, const site *from, const site *to,
                         fault *raised) {
    const site *near[] = {from, to};
    search hunt = {executor, &convert, 1, NULL};
    if (!ask_in_order(&hunt, near, true) || (!hunt.accepted && !ask_in_order(&hunt, near, false)))
        return false;
    return hunt.accepted ? graft_step_join(executor, hunt.accepted, raised)
                         : raise_nobody_left(convert, raised);
}

bool graft_place_all(graft_executor *executor, fault *raised) {
    const list *schedule = &executor->program.schedule;
    if (!graft_ports_enter(executor))
        return false;
    for (size_t i = 0; i < schedule->count;) {
        search hunt = {executor, (node **)schedule->items + i, schedule->count - i, NULL};
        if (!ask_in_order(&hunt, NULL, false))
            return false;
        if (!hunt.accepted)
            return raise_nobody_left(hunt.nodes[0], raised);
        if (!graft_step_join(executor, hunt.accepted, raised))
            return false;
        for (size_t j = 1; j < hunt.accepted->call.node_count; j++)
            if (!explain_follower(executor, hunt.accepted->by, hunt.nodes[j]))
                return false;
        i += hunt.accepted->call.node_count;
    }
    return graft_ports_leave(executor, raised);
}
