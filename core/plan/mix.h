/* Finding the cheapest way through a program, given what its steps took in several plans. */
#ifndef GRAFT_PLAN_MIX_H
#define GRAFT_PLAN_MIX_H

#include "plan/plan.h"

/* A plan of the same program as the others, whose steps have their `milliseconds`. */
typedef struct timed_plan {
    const plan *planned;
    const char *name;
    size_t backend; /* as a choice has it */
} timed_plan;

/* Gives choices that follow one plan or another, and change only where no step of any plan spans
 * the change. A change costs the conversions and transfers that it is expected to need, times
 * `caution`. False if memory ran out. */
bool graft_mix_plans(const timed_plan *plans, size_t count, double caution, region *into,
                     tuning *mixed);

#endif
