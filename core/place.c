/* Choosing a backend for each node, and recording why the ones before it were passed over. */
#include "executor.h"

static uint32_t flags_of(const candidate *entry) {
    return entry->backend->module->plugin.flags;
}

static bool is_convert(const node *each) {
    return graft_is_op(&each->bound, "convert");
}

static bool record_refusal(graft_executor *executor, node *refused, candidate *by,
                           graft_status status, const graft_reason *why) {
    region *memory = &executor->plan.memory;
    bool is_general = why == &by->why; /* it outlives the plan, and is said once for all nodes */
    graft_refusal *refusal = NEW(memory, graft_refusal, 1);
    if (!refusal)
        return false;
    *refusal =
        (graft_refusal){sizeof *refusal, by->name, status,
                        is_general ? why->attribute : graft_region_string(memory, why->attribute),
                        is_general ? why->text : graft_region_string(memory, why->text)};
    if (is_general && !by->logged)
        graft_log(executor->runtime, GRAFT_LOG_INFO, "%s is unavailable: %s", by->name, why->text);
    else if (!is_general && !executor->recoveries)
        graft_log(executor->runtime, GRAFT_LOG_INFO, "node '%s': %s passes: %s",
                  refused->bound.name, by->name, why->text);
    by->logged |= is_general;
    return refusal->attribute && refusal->reason &&
           graft_list_add(&refused->refusals, memory, refusal);
}

static const ban *find_ban(const node *each, const candidate *entry, bool on_fusion) {
    const ban *found = is_convert(each) ? entry->convert_ban : each->bans;
    while (found && (found->of != entry || (found->fusion != NULL) != on_fusion))
        found = found->next;
    return found;
}

/* Whether the host's rules and the backend's table let it see the node. */
static bool admits(const graft_executor *executor, const candidate *entry, node *each,
                   graft_reason *why) {
    if (each->tested_on == entry && (each->row >= 0 || !why))
        return each->row >= 0;
    each->tested_on = entry;
    each->row = -1;
    if (graft_denies(&executor->deny_rules, entry->name, &each->bound, why))
        return false;
    const graft_session *table = &entry->session->answer;
    if (executor->options.precision == GRAFT_PRECISION_F16 && !is_convert(each) &&
        (flags_of(entry) & GRAFT_PLUGIN_FAST_F16))
        each->row = graft_table_admits(table, &each->bound, true, NULL);
    each->as_f16 = each->row >= 0;
    if (!each->as_f16)
        each->row = graft_table_admits(table, &each->bound, false, why);
    return each->row >= 0;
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
        if ((*earlier)->status != GRAFT_OK || find_ban(each, *earlier, false) ||
            !admits(executor, *earlier, each, NULL))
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
        if (find_ban(next, entry, false) || find_ban(next, entry, true) ||
            views_from(next, nodes[0]->position) || is_wanted_earlier(executor, entry, next) ||
            !admits(executor, entry, next, NULL) || next->as_f16 != nodes[0]->as_f16)
            break;
    }
    return count;
}

/* A node that was fused into a step was never offered to the backends before that step's. */
static bool explain_follower(graft_executor *executor, const candidate *entry, node *follower) {
    for (candidate **earlier = (candidate **)executor->candidates.items; *earlier != entry;
         earlier++) {
        const ban *banned = find_ban(follower, *earlier, false);
        graft_reason why =
            banned ? banned->why : (graft_reason){"", "it does not run this node alone"};
        bool usable = (*earlier)->status == GRAFT_OK;
        if (usable && !banned &&
            !graft_denies(&executor->deny_rules, (*earlier)->name, &follower->bound, &why))
            graft_table_admits(&(*earlier)->session->answer, &follower->bound, false, &why);
        graft_status status = banned   ? banned->status
                              : usable ? GRAFT_UNSUPPORTED
                                       : (*earlier)->status;
        if (!record_refusal(executor, follower, *earlier, status, usable ? &why : &(*earlier)->why))
            return false;
    }
    return true;
}

typedef struct search {
    graft_executor *executor;
    node *const *nodes;
    size_t available;
    step *accepted;
    candidate *deferred; /* the first that would rather not, and its refusal */
    size_t deferral;
    graft_status gravest; /* what to report if nobody is left */
} search;

/* False only if memory ran out. */
static bool ask(search *hunt, candidate *entry, bool insist) {
    graft_executor *executor = hunt->executor;
    node *first = hunt->nodes[0];
    if (entry->status != GRAFT_OK)
        return record_refusal(executor, first, entry, entry->status, &entry->why);
    const ban *banned = find_ban(first, entry, false);
    graft_reason why = banned ? banned->why : (graft_reason){0};
    graft_status status = banned ? banned->status : GRAFT_UNSUPPORTED;
    if (!banned && admits(executor, entry, first, &why)) {
        size_t count = offer_length(executor, entry, hunt->nodes, hunt->available);
        status = graft_offer(executor, entry, hunt->nodes, count, insist, &hunt->accepted, &why);
        if (status != GRAFT_OK && status != GRAFT_DEVICE_LOST && count > 1)
            status = graft_offer(executor, entry, hunt->nodes, 1, insist, &hunt->accepted, &why);
    }
    const ban *unfused = find_ban(first, entry, true);
    if (unfused && unfused->fusion == unfused && !unfused->explained &&
        !record_refusal(executor, first, entry, unfused->status, &unfused->why))
        return false;
    if (status == GRAFT_OK)
        return true;
    if (status == GRAFT_DEFERRED && !insist && !hunt->deferred) {
        hunt->deferred = entry;
        hunt->deferral = first->refusals.count;
    }
    if (banned || status == GRAFT_OUT_OF_MEMORY)
        hunt->gravest = status;
    return record_refusal(executor, first, entry, status, &why);
}

static bool ask_deferred_again(search *hunt) {
    list *refusals = &hunt->nodes[0]->refusals;
    candidate *entry = hunt->deferred;
    hunt->deferred = NULL;
    if (!entry)
        return true;
    refusals->count--;
    memmove(&refusals->items[hunt->deferral], &refusals->items[hunt->deferral + 1],
            (refusals->count - hunt->deferral) * sizeof(void *));
    return ask(hunt, entry, true);
}

/* Deferring is meant to find a better kernel, never a trip off the device or the reference. */
static bool is_no_better(const candidate *later, const candidate *deferred) {
    if (!later->backend)
        return false;
    const char *domain = later->backend->module->plugin.domain;
    const char *own = deferred->site->domain;
    return (flags_of(later) & GRAFT_PLUGIN_REFERENCE) ||
           (own && (!domain || strcmp(domain, own) != 0));
}

static bool raise_nobody_left(const search *hunt, fault *raised) {
    const node *unplaced = hunt->nodes[0];
    graft_fault_about(raised, "node", unplaced->bound.name);
    graft_raise(raised, hunt->gravest, "no backend can run this %s%s", unplaced->bound.op,
                unplaced->refusals.count ? ":" : ": no plugin is loaded");
    for (size_t i = 0; i < unplaced->refusals.count; i++) {
        const graft_refusal *refusal = unplaced->refusals.items[i];
        graft_append(raised->error.message, sizeof raised->error, "\n  %s: %s", refusal->backend,
                     refusal->reason);
    }
    return false;
}

/* With `near` set, asks only the backends that do, or do not, work at one of its two sites. */
static bool ask_in_order(search *hunt, const site *const *near, bool wanted) {
    const list *order = &hunt->executor->candidates;
    for (size_t i = 0; !hunt->accepted && i < order->count; i++) {
        candidate *entry = order->items[i];
        if (hunt->deferred && is_no_better(entry, hunt->deferred) && !ask_deferred_again(hunt))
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
    return hunt->accepted || ask_deferred_again(hunt);
}

bool graft_place_convert(graft_executor *executor, node *convert, const site *from, const site *to,
                         fault *raised) {
    const site *near[] = {from, to};
    search hunt = {executor, &convert, 1, .gravest = GRAFT_UNSUPPORTED};
    if (!ask_in_order(&hunt, near, true) || (!hunt.accepted && !ask_in_order(&hunt, near, false)))
        return false;
    return hunt.accepted ? graft_step_join(executor, hunt.accepted, raised)
                         : raise_nobody_left(&hunt, raised);
}

static bool place_all(graft_executor *executor, fault *raised) {
    const list *schedule = &executor->program.schedule;
    if (!graft_ports_enter(executor))
        return false;
    for (size_t i = 0; i < schedule->count;) {
        search hunt = {executor, (node **)schedule->items + i, schedule->count - i,
                       .gravest = GRAFT_UNSUPPORTED};
        if (!ask_in_order(&hunt, NULL, false))
            return false;
        if (!hunt.accepted)
            return raise_nobody_left(&hunt, raised);
        if (!graft_step_join(executor, hunt.accepted, raised))
            return false;
        for (size_t j = 1; j < hunt.accepted->call.node_count; j++)
            if (!explain_follower(executor, hunt.accepted->by, hunt.nodes[j]))
                return false;
        i += hunt.accepted->call.node_count;
    }
    return graft_ports_leave(executor, raised);
}

static size_t count_failed_sites(const graft_executor *executor) {
    size_t count = 0;
    for (const site *each = &executor->host; each; each = each->next)
        count += each->failure != GRAFT_OK;
    return count;
}

static bool make_once(graft_executor *executor, bool measure_only, fault *raised) {
    graft_plan_release(executor);
    for (size_t i = 0; i < executor->port_count; i++) {
        const port *each = &executor->ports[i];
        if (each->site->failure != GRAFT_OK)
            return RAISE(
                raised, each->site->failure,
                "the buffer for '%s' lies only on the device '%s', so no other backend can "
                "take over: %s",
                each->public.name, each->site->domain, each->site->why.text);
    }
    if (!place_all(executor, raised))
        return false;
    if (!executor->options.no_rewrites)
        graft_drop_concatenations(executor);
    return graft_arena_lay_out(executor) && (measure_only || graft_arena_take(executor, raised));
}

bool graft_plan_make(graft_executor *executor, bool measure_only, fault *raised) {
    /* A device that fails on the way is left out of the next attempt. */
    bool made = false;
    for (size_t failed = NONE; !raised->status && failed != count_failed_sites(executor);) {
        failed = count_failed_sites(executor);
        made = make_once(executor, measure_only, raised) && failed == count_failed_sites(executor);
    }
    if (made && !measure_only)
        graft_record_steps(executor);
    graft_crew_rest(&executor->crew);
    return executor->plan.complete = made;
}

static void forget_placement(const program *bound) {
    for (size_t i = 0; i < bound->nodes.count; i++) {
        node *each = bound->nodes.items[i];
        each->refusals = (list){0};
        each->step = NULL;
        for (size_t j = 0; j < each->bound.output_count; j++)
            ((value *)each->bound.outputs[j])->forms = NULL;
    }
}

void graft_plan_release(graft_executor *executor) {
    plan *old = &executor->plan;
    for (site *each = executor->host.next; each; each = each->next)
        if (each->has_queue && !atomic_load(&each->device->lost))
            (void)each->device->calls.wait(each->queue, true, &(graft_reason){0});
    for (step *each = old->prepared; each; each = each->prepared_before) {
        const device *on = each->site->device;
        if (each->recording)
            on->replay.release(on->state, each->recording);
    }
    for (step *each = old->prepared; each; each = each->prepared_before)
        graft_step_release(each);
    graft_arena_release(executor);
    forget_placement(&executor->program);
    graft_region_clear(&old->memory);
    *old = (plan){.memory = old->memory};
}
