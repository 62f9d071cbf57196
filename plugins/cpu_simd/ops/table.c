#include "table.h"
#include "../dequantize.h"
#include "ops.h"
#include "rows.h"

#define ENTRY(op, plan, dtypes, layouts, terms) {#op, simd_plan_##plan},

static const struct {
    const char *op;
    simd_plan_fn *build;
} plans[] = {SIMD_PLANNED_OPS(ENTRY)};

static void build(simd_plan *plan, const graft_node *node) {
    if (simd_try_rows(plan, node))
        return;
    for (size_t i = 0; i < sizeof plans / sizeof *plans; i++)
        if (strcmp(node->op, plans[i].op) == 0) {
            plans[i].build(plan, node);
            return;
        }
    plan->status =
        graft_fail(plan->reason, GRAFT_UNSUPPORTED, NULL, "there is no kernel for %s", node->op);
}

graft_status simd_prepare_planned(const simd_isa *isa, graft_step *step, graft_reason *reason) {
    return simd_prepare_plan(isa, step, build, reason);
}
