#include "plan/plan.h"

#include "plan/arena.h"
#include "plan/concat.h"
#include "plan/offer.h"
#include "plan/select.h"
#include "plan/transfer.h"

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

static size_t pack_budget(const plan *planned, const economy *thrift) {
    double weights = (double)planned->basis.program->graph->weight_bytes;
    for (size_t i = 0; i < planned->basis.program->input_count; i++)
        weights += (double)planned->basis.program->bindings[i].values_size;
    return thrift->packed_share == ANY_SHARE ? SIZE_MAX : (size_t)(weights * thrift->packed_share);
}

static size_t count_failed_locations(const plan *planned) {
    size_t count = 0;
    for (const location *each = &planned->basis.order->host; each; each = each->next)
        count += each->failure != GRAFT_OK;
    return count;
}

static bool place_nodes(plan *planned, fault *raised) {
    const program *bound = planned->basis.program;
    placement *placements = NEW(&planned->memory, placement, bound->node_count);
    planned->residences = NEW(&planned->memory, residence, bound->value_count);
    if (!placements || !planned->residences)
        return false;
    planned->placements = placements;
    for (size_t i = 0; i < bound->nodes.count; i++) {
        const node *each = bound->nodes.items[i];
        placements[each->index].node = each;
        /* This keeps it from every offer. */
        step *none = each->window_port ? NEW(&planned->memory, step, 1) : NULL;
        if (each->window_port && !none)
            return false;
        if (none)
            *none = (step){.dropped = true};
        placements[each->index].step = none;
    }
    if (!graft_ports_enter(planned))
        return false;
    for (size_t position = 0; position < bound->schedule.count; position++) {
        placement *next = scheduled_at(planned, position);
        if (next->node->window_port) {
            if (!graft_window_join(planned, next->node, raised))
                return false;
            continue;
        }
        step *chosen = next->step ? next->step : graft_select(planned, next, NULL, raised);
        if (!chosen || (chosen->position == position && !graft_step_join(planned, chosen, raised)))
            return false;
    }
    return graft_ports_leave(planned, raised);
}

static bool make_once(plan *planned, const economy *thrift, bool measure_only, fault *raised) {
    graft_plan_release(planned);
    planned->lean = thrift->lean;
    planned->pack_budget = pack_budget(planned, thrift);
    for (size_t i = 0; i < planned->basis.program->port_count; i++) {
        const location *at = planned->basis.port_locations[i];
        if (at->failure != GRAFT_OK)
            return RAISE(
                raised, at->failure,
                "the buffer for '%s' lies only on the device '%s', so no other backend can "
                "take over: %s",
                planned->basis.program->ports[i].name, at->domain, at->why.text);
    }
    if (!place_nodes(planned, raised))
        return false;
    if (!planned->basis.options->no_rewrites)
        graft_drop_concatenations(planned);
    return graft_arena_lay_out(planned) && (measure_only || graft_arena_take(planned));
}

/* A device that fails on the way is left out of the next attempt. */
static bool make_with(plan *planned, const economy *thrift, bool measure_only, fault *raised) {
    bool made = false;
    for (size_t failed = NONE; !raised->status && failed != count_failed_locations(planned);) {
        failed = count_failed_locations(planned);
        made = make_once(planned, thrift, measure_only, raised) &&
               failed == count_failed_locations(planned);
    }
    return made;
}

graft_memory_info graft_plan_memory(const plan *planned) {
    const program *bound = planned->basis.program;
    graft_runtime *runtime = planned->basis.order->runtime;
    graft_memory_info memory = {.size = sizeof memory,
                                .arena = planned->host_arena.bytes,
                                .total = atomic_load(&runtime->heap.used)};
    memory.total += planned->host_arena.memory ? 0 : memory.arena + MEMORY_ALIGNMENT;
    graft_os_lock(&runtime->lock);
    memory.weights = bound->graph->constants.bytes + bound->constants->bytes;
    graft_os_unlock(&runtime->lock);
    for (size_t i = 0; i < bound->input_count + bound->graph->output_count; i++)
        memory.ports += planned->basis.port_locations[i]->device ? 0 : bound->ports[i].bytes;
    for (const arena *block = planned->host_arena.next; block; block = block->next)
        memory.device += block->bytes;
    for (const step *each = planned->prepared; each; each = each->prepared_before)
        *(each->location->device ? &memory.device : &memory.packed) += each->packed_bytes;
    return memory;
}

static bool make_what_fits(plan *planned, bool measure_only, fault *raised) {
    size_t needed = 0; /* by the fastest plan that got as far as its arena */
    for (const economy *thrift = economies;; thrift++) {
        if (make_with(planned, thrift, measure_only, raised))
            return true;
        if (raised->status && raised->status != GRAFT_OUT_OF_MEMORY)
            return false;
        if (!needed && planned->host_arena.bytes && !planned->host_arena.memory)
            needed = graft_plan_memory(planned).total;
        if (thrift == economies + COUNT_OF(economies) - 1)
            break;
        raised->status = GRAFT_OK;
        raised->kind = NULL;
        graft_plan_release(planned);
        graft_packs_evict(planned->basis.order->runtime);
    }
    if (!needed)
        return false;
    raised->status = GRAFT_OK;
    raised->kind = NULL;
    return RAISE(raised, GRAFT_OUT_OF_MEMORY, "out of memory: it needs %zu bytes%s", needed,
                 planned->basis.order->runtime->heap.limit ? ", more than the memory limit" : "");
}

bool graft_plan_make(plan *planned, bool measure_only, fault *raised) {
    bool made = make_what_fits(planned, measure_only, raised);
    graft_log_refusals(planned);
    for (const step *each = planned->prepared; made && each; each = each->prepared_before)
        graft_packs_trim(each->packs);
    graft_team_rest(planned->basis.team);
    return planned->complete = made;
}

void graft_plan_release(plan *planned) {
    for (location *each = planned->basis.order->host.next; each; each = each->next)
        if (each->has_queue && !atomic_load(&each->device->lost))
            (void)each->device->calls.wait(each->queue, true, &(graft_reason){0});
    for (step *each = planned->prepared; each; each = each->prepared_before) {
        const device *on = each->location->device;
        if (each->recording)
            on->replay.release(on->state, each->recording);
    }
    for (step *each = planned->prepared; each; each = each->prepared_before)
        graft_step_release(each);
    graft_arena_release(planned);
    graft_region_clear(&planned->memory);
    *planned = (plan){.basis = planned->basis,
                      .memory.heap = planned->basis.order->memory->heap,
                      .host_arena.location = &planned->basis.order->host};
}
