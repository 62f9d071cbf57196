#include "api/stage.h"

#include "api/executor.h"
#include "program/build.h"
#include "run/replay.h"

enum { MOST_KEPT = 4 };   /* of the stages that may follow one */
enum { MOST_FORKS = 32 }; /* in all, or their number would multiply with each stage in a row */

/* Finding it opens backends, so this is only for those who need it. `first` starts as NULL. */
static bool find_first_backend(backend_order *order, const candidate **first) {
    for (size_t i = 0; !*first && i < order->candidates.count; i++) {
        candidate *entry = order->candidates.items[i];
        if (!graft_candidate_reach(order, entry))
            return false;
        *first = entry->status == GRAFT_OK ? entry : NULL;
    }
    return true;
}

static bool build_program(graft_executor *executor, stage *made, fault *raised) {
    const stage *previous = made->previous;
    const candidate *first = NULL;
    if (executor->order.deny_rules.count && !executor->options.no_rewrites &&
        !find_first_backend(&executor->order, &first))
        return false;
    made->program = (program){.graph = executor->graph,
                              .memory = &made->memory,
                              .options = &executor->options,
                              .constants = &made->constants,
                              .reference = executor->order.reference,
                              .workers = &executor->team.workers,
                              .definers = &executor->order.held,
                              .deny_rules = &executor->order.deny_rules,
                              .first_backend = first ? first->name : NULL,
                              .previous = previous ? &previous->program : NULL,
                              .previous_outputs = previous ? previous->buffers : NULL};
    return graft_program_build(&made->program, raised);
}

/* State follows the work onto the host's device only where ports lie there too. Losing the device
 * then ends the executor anyway; any other must be able to go on without it. */
static bool locate_state(graft_executor *executor, const program *bound, location **found) {
    const candidate *first = NULL;
    if (!executor->options.device || bound->is_later || bound->previous)
        return true;
    if (!find_first_backend(&executor->order, &first))
        return false;
    location *at = first ? first->location : &executor->order.host;
    for (size_t i = 0; at->has_ports && at->device->calls.flush && i < bound->port_count; i++)
        if (bound->bindings[i].state)
            found[i] = at;
    return true;
}

static bool locate_ports(graft_executor *executor, stage *made, fault *raised) {
    const program *bound = &made->program;
    location **found = NEW(&made->memory, location *, bound->port_count);
    for (size_t i = 0; found && i < bound->port_count; i++) {
        graft_fault_about(raised, i < bound->input_count ? "input" : "output",
                          bound->ports[i].name);
        if (!(found[i] = graft_location_for(&executor->order, bound->bindings[i].domain, raised)))
            return false;
        if (bound->bindings[i].image && !found[i]->device->calls.copy_image)
            return RAISE(raised, GRAFT_UNSUPPORTED, "the domain '%s' has no images",
                         found[i]->domain);
    }
    graft_fault_about(raised, NULL, NULL);
    made->plan.basis.port_locations = found;
    return found && locate_state(executor, bound, found);
}

static void point_port(stage *of, size_t port, void *memory) {
    of->buffers[port] = memory;
    of->run.ports[port].buffer =
        (graft_buffer){.handle = memory, .bytes = of->program.ports[port].bytes};
}

/* The caller's buffers serve the graph's own ports in the first stage. A later stage reads what the
 * one before it wrote, and every other port gets memory here. */
static bool allocate_ports(stage *made) {
    const program *bound = &made->program;
    made->run.ports = NEW(&made->memory, port_buffer, bound->port_count);
    made->buffers = NEW(&made->memory, void *, bound->port_count);
    if (!made->run.ports || !made->buffers)
        return false;
    for (size_t i = bound->input_count + (made->previous ? 0 : bound->graph->output_count);
         i < bound->port_count; i++) {
        point_port(made, i, graft_region_block(&made->memory, bound->ports[i].bytes));
        if (!made->buffers[i])
            return false;
    }
    if (!made->previous)
        return true;
    const list *handovers = &made->previous->program.handovers;
    made->deciding = NEW(&made->memory, void *, handovers->count);
    for (size_t i = 0, port = 0; made->deciding && i < handovers->count; i++) {
        const handover *given = handovers->items[i];
        if (is_an_input(given))
            point_port(made, port++, made->previous->buffers[given->port]);
        else if (given->decides_shape && !(made->deciding[i] = graft_region_copy(
                                               &made->memory, made->previous->buffers[given->port],
                                               graft_tensor_bytes(&given->value->tensor))))
            return false;
    }
    return made->deciding;
}

bool graft_stage_bind(graft_executor *executor, stage *made, stage *previous, fault *raised) {
    made->previous = previous;
    made->memory.heap = executor->memory.heap;
    graft_store_open(&made->constants, executor->runtime);
    made->plan.basis = (plan_basis){.program = &made->program,
                                    .order = &executor->order,
                                    .excluded = &made->excluded,
                                    .tuned = &executor->tuned,
                                    .options = &executor->options,
                                    .team = &executor->team,
                                    .logs_choices = !previous || !previous->later};
    made->run.plan = &made->plan;
    made->run.cancelled = &executor->cancelled;
    return build_program(executor, made, raised) && locate_ports(executor, made, raised) &&
           allocate_ports(made);
}

bool graft_stage_plan(stage *made, bool measure_only, fault *raised) {
    if (!graft_plan_make(&made->plan, measure_only, raised))
        return false;
    if (!measure_only)
        graft_record_steps(&made->run);
    return true;
}

static void release_one(stage *gone) {
    graft_plan_release(&gone->plan);
    graft_store_close(&gone->constants);
    graft_region_clear(&gone->memory);
}

/* Frees a later stage that is in no list, and all after it. A stage uses the constants of those
 * before it, so the last goes first. There may be very many, so this does not recurse. */
static void discard(stage *first) {
    heap *memory = first->memory.heap;
    for (stage *at = first; at;) {
        stage *later = at->later;
        if (later) {
            at->later = later->sibling;
            at = later;
            continue;
        }
        stage *previous = at == first ? NULL : at->previous;
        release_one(at);
        graft_heap_give(memory, at);
        at = previous;
    }
}

/* `kept` may be NULL. */
static void forget_later(stage *of, const stage *kept) {
    for (stage **link = &of->later; *link;) {
        stage *each = *link;
        if (each == kept) {
            link = &each->sibling;
            continue;
        }
        *link = each->sibling;
        discard(each);
    }
}

void graft_stage_forget_others(graft_executor *executor, stage *kept) {
    for (stage *at = kept, *after = NULL; at; after = at, at = at->previous)
        forget_later(at, after);
    executor->forks = 0;
}

void graft_stage_release(stage *gone) {
    forget_later(gone, NULL);
    if (gone->plan.basis.order)
        release_one(gone);
}

static bool was_made_for(const stage *later, const stage *done) {
    for (size_t i = 0; i < done->program.handovers.count; i++) {
        const handover *given = done->program.handovers.items[i];
        if (given->decides_shape && memcmp(later->deciding[i], done->buffers[given->port],
                                           graft_tensor_bytes(&given->value->tensor)) != 0)
            return false;
    }
    return true;
}

static stage *make_after(graft_executor *executor, stage *done, fault *raised) {
    stage *made = graft_heap_take_zeroed(executor->memory.heap, sizeof *made);
    os_float_state host = graft_os_enter_default_floats();
    if (made && !(graft_stage_bind(executor, made, done, raised) &&
                  graft_stage_plan(made, false, raised))) {
        discard(made);
        made = NULL;
    }
    graft_os_leave_default_floats(host);
    graft_team_rest(&executor->team);
    return made;
}

stage *graft_stage_next(graft_executor *executor, stage *done, fault *raised) {
    stage **link = &done->later;
    for (size_t seen = 1; *link && !was_made_for(*link, done) && seen < MOST_KEPT; seen++)
        link = &(*link)->sibling;
    stage *next = *link;
    if (next)
        *link = next->sibling;
    else if (done->later && ++executor->forks > MOST_FORKS)
        graft_stage_forget_others(executor, done);
    if (next && !was_made_for(next, done)) {
        discard(next);
        next = NULL;
    }
    if (!next && !(next = make_after(executor, done, raised)) && executor->forks &&
        (!raised->status || raised->status == GRAFT_OUT_OF_MEMORY)) {
        graft_stage_forget_others(executor, done);
        *raised = (fault){0};
        next = make_after(executor, done, raised);
    }
    if (next) {
        next->sibling = done->later;
        done->later = next;
    }
    return next;
}

void graft_stage_withdraw(const stage *first, graft_port *outputs) {
    const program *bound = &first->program;
    for (size_t i = 0; bound->is_later && i < bound->graph->output_count; i++)
        if (outputs[i].shape_varies)
            outputs[i] = bound->ports[bound->input_count + i];
}

void graft_stage_publish(const stage *last, graft_port *outputs) {
    for (const stage *at = last; at->previous; at = at->previous) {
        const program *bound = &at->program;
        const program *before = &at->previous->program;
        for (size_t i = 0; i < bound->graph->output_count; i++) {
            const graft_port *own = &bound->ports[bound->input_count + i];
            if (own->shape_varies || !before->ports[before->input_count + i].shape_varies)
                continue;
            outputs[i] = *own;
            outputs[i].data = at->buffers[bound->input_count + i];
            outputs[i].shape_varies = true;
        }
    }
}
