/* Making a plan that fits the memory at hand, and releasing it. */
#include "executor.h"

/* From the fastest plan to the one that needs least. None depends on the limit, and each is given
 * up at the first allocation that fails, so a larger limit never fails where a smaller one worked.
 */
typedef struct economy {
    bool lean;
    double packed_share; /* of the weights; past it, nodes go to backends that do not pack */
} economy;

#define ANY_SHARE (-1.0)

/* The second follows the freeing of other executors' idle packs. */
static const economy economies[] = {{false, ANY_SHARE}, {false, ANY_SHARE}, {true, ANY_SHARE},
                                    {true, 0.75},       {true, 0.5},        {true, 0.25},
                                    {true, 0}};

static size_t pack_budget(const graft_executor *executor, const economy *thrift) {
    double weights = (double)executor->graph->weight_bytes;
    for (size_t i = 0; i < executor->input_count; i++)
        weights += (double)executor->options.bindings[i].values_size;
    return thrift->packed_share == ANY_SHARE ? SIZE_MAX : (size_t)(weights * thrift->packed_share);
}

static size_t count_failed_sites(const graft_executor *executor) {
    size_t count = 0;
    for (const site *each = &executor->host; each; each = each->next)
        count += each->failure != GRAFT_OK;
    return count;
}

static bool make_once(graft_executor *executor, const economy *thrift, bool measure_only,
                      fault *raised) {
    graft_plan_release(executor);
    executor->plan.lean = thrift->lean;
    executor->plan.pack_budget = pack_budget(executor, thrift);
    for (size_t i = 0; i < executor->port_count; i++) {
        const port *each = &executor->ports[i];
        if (each->site->failure != GRAFT_OK)
            return RAISE(
                raised, each->site->failure,
                "the buffer for '%s' lies only on the device '%s', so no other backend can "
                "take over: %s",
                each->public.name, each->site->domain, each->site->why.text);
    }
    if (!graft_place_all(executor, raised))
        return false;
    if (!executor->options.no_rewrites)
        graft_drop_concatenations(executor);
    return graft_arena_lay_out(executor) && (measure_only || graft_arena_take(executor));
}

/* A device that fails on the way is left out of the next attempt. */
static bool make_with(graft_executor *executor, const economy *thrift, bool measure_only,
                      fault *raised) {
    bool made = false;
    for (size_t failed = NONE; !raised->status && failed != count_failed_sites(executor);) {
        failed = count_failed_sites(executor);
        made = make_once(executor, thrift, measure_only, raised) &&
               failed == count_failed_sites(executor);
    }
    return made;
}

static bool make_what_fits(graft_executor *executor, bool measure_only, fault *raised) {
    size_t needed = 0; /* by the fastest plan that got as far as its arena */
    for (const economy *thrift = economies;; thrift++) {
        if (make_with(executor, thrift, measure_only, raised))
            return true;
        if (raised->status && raised->status != GRAFT_OUT_OF_MEMORY)
            return false;
        if (!needed && executor->host.arena_bytes && !executor->host.arena)
            needed = graft_memory_of(executor).total;
        if (thrift == economies + COUNT_OF(economies) - 1)
            break;
        raised->status = GRAFT_OK;
        raised->kind = NULL;
        graft_plan_release(executor);
        graft_packs_evict(&executor->program.constants);
    }
    if (!needed)
        return false;
    raised->status = GRAFT_OK;
    raised->kind = NULL;
    return RAISE(raised, GRAFT_OUT_OF_MEMORY, "out of memory: it needs %zu bytes%s", needed,
                 executor->runtime->heap.limit ? ", more than the memory limit" : "");
}

bool graft_plan_make(graft_executor *executor, bool measure_only, fault *raised) {
    bool made = make_what_fits(executor, measure_only, raised);
    graft_log_refusals(executor);
    for (const step *each = executor->plan.prepared; made && each; each = each->prepared_before)
        graft_packs_trim(executor->runtime, each->packs);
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
