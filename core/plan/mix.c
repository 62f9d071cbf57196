#include "plan/mix.h"

#include <math.h>

/* A copy or a conversion takes `least` and more for each byte. */
typedef struct move_cost {
    double least, milliseconds, bytes;
} move_cost;

/* Arrays are by position in the schedule. */
typedef struct lane {
    double *cost;
    const location **where;
    move_cost transfer, conversion;
    size_t *came_from; /* the lane before this position, on the cheapest way here */
    double total, next_total;
} lane;

static void note_move(move_cost *kind, const step *move) {
    kind->least = kind->bytes ? fmin(kind->least, move->milliseconds) : move->milliseconds;
    kind->milliseconds += move->milliseconds;
    kind->bytes += 1 + (double)graft_tensor_bytes(&move->operands->tensor);
}

static double time_to_move(const move_cost *kind, double bytes) {
    return kind->bytes ? fmax(kind->least, bytes * kind->milliseconds / kind->bytes) : 0;
}

/* A copy or a conversion counts with the step that needs it. */
static void read_steps(const plan *planned, lane *into, bool *spanned) {
    size_t position = 0;
    double waiting = 0;
    for (size_t i = 0; i < planned->steps.count; i++) {
        const step *each = planned->steps.items[i];
        waiting += each->milliseconds;
        if (!each->by || each->nodes[0]->node->index == NONE) {
            note_move(each->by ? &into->conversion : &into->transfer, each);
            continue;
        }
        position = each->nodes[0]->node->position;
        into->cost[position] += waiting;
        waiting = 0;
        size_t last = each->nodes[each->call.node_count - 1]->node->position;
        for (size_t at = position; at <= last; at++) {
            spanned[at] |= at > position;
            into->where[at] = each->location;
        }
    }
    into->cost[position] += waiting;
}

/* The bytes that are computed before each position, and read there or later. */
static double *find_live_bytes(const program *bound, region *memory) {
    size_t length = bound->schedule.count;
    double *live = NEW(memory, double, length + 1);
    bool *counted = NEW(memory, bool, bound->value_count);
    for (size_t at = length; live && counted && at-- > 0;) {
        const node *reader = bound->schedule.items[at];
        for (size_t i = 0; i < reader->bound.input_count; i++) {
            const value *read = input_of(reader, i) ? viewed(input_of(reader, i)) : NULL;
            if (!read || !read->producer || counted[read->index])
                continue;
            counted[read->index] = true;
            live[read->producer->position + 1] += (double)graft_tensor_bytes(&read->tensor);
            live[at + 1] -= (double)graft_tensor_bytes(&read->tensor);
        }
    }
    for (size_t at = 1; live && at < length; at++)
        live[at] += live[at - 1];
    return counted ? live : NULL;
}

static const device *device_at(const lane *of, size_t position) {
    return of->where[position] ? of->where[position]->device : NULL;
}

static double time_to_change(const lane *from, const lane *to, size_t position, double bytes) {
    double conversion =
        fmax(time_to_move(&from->conversion, bytes), time_to_move(&to->conversion, bytes));
    const device *left = device_at(from, position - 1), *entered = device_at(to, position);
    if (left == entered)
        return conversion;
    return conversion + (left ? time_to_move(&from->transfer, bytes) : 0) +
           (entered ? time_to_move(&to->transfer, bytes) : 0);
}

/* One step of Viterbi's algorithm. */
static void extend(lane *lanes, size_t count, size_t position, double bytes, double caution) {
    for (lane *to = lanes; to < lanes + count; to++) {
        to->next_total = to->total;
        to->came_from[position] = (size_t)(to - lanes);
        for (const lane *from = lanes; caution && from < lanes + count; from++) {
            double total = from->total + caution * time_to_change(from, to, position, bytes);
            if (total < to->next_total) {
                to->next_total = total;
                to->came_from[position] = (size_t)(from - lanes);
            }
        }
    }
    for (lane *each = lanes; each < lanes + count; each++)
        each->total = each->next_total + each->cost[position];
}

static const char *compare(const timed_plan *plans, const lane *lanes, size_t count, size_t start,
                           size_t end, region *into) {
    graft_reason said = {0};
    for (size_t i = 0; i < count; i++) {
        double sum = 0;
        for (size_t at = start; at < end; at++)
            sum += lanes[i].cost[at];
        graft_append(said.text, sizeof said.text, "%s%s %s", i ? ", " : "", plans[i].name,
                     graft_time_text(sum).text);
    }
    return graft_region_string(into, said.text);
}

static size_t start_at(const program *bound, size_t position) {
    return ((const node *)bound->schedule.items[position])->tuned_position;
}

bool graft_mix_plans(const timed_plan *plans, size_t count, double caution, region *into,
                     tuning *mixed) {
    const program *bound = plans->planned->basis.program;
    size_t length = bound->schedule.count;
    lane *lanes = NEW(into, lane, count);
    bool *spanned = NEW(into, bool, length);
    choice *choices = NEW(into, choice, length);
    const double *live = find_live_bytes(bound, into);
    if (!lanes || !spanned || !choices || !live)
        return false;
    for (size_t i = 0; i < count; i++) {
        lanes[i].cost = NEW(into, double, length + 1);
        lanes[i].where = NEW(into, const location *, length);
        lanes[i].came_from = NEW(into, size_t, length);
        if (!lanes[i].cost || !lanes[i].where || !lanes[i].came_from)
            return false;
        read_steps(plans[i].planned, &lanes[i], spanned);
    }
    for (size_t at = 0; at < length; at++) {
        bool may_change = at && !spanned[at] && start_at(bound, at) > start_at(bound, at - 1);
        extend(lanes, count, at, live[at], may_change ? caution : 0);
    }
    size_t on = 0;
    for (size_t i = 1; i < count; i++)
        on = lanes[i].total < lanes[on].total ? i : on;
    choice *first = choices + length;
    for (size_t at = length, end = length; at-- > 0; on = lanes[on].came_from[at]) {
        if (at && lanes[on].came_from[at] == on)
            continue;
        *--first = (choice){start_at(bound, at), plans[on].backend,
                            compare(plans, lanes, count, at, end, into)};
        if (!first->reason)
            return false;
        end = at;
    }
    mixed->choices = first;
    mixed->choice_count = (size_t)(choices + length - first);
    return true;
}
