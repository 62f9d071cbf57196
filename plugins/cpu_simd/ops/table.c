#include "table.h"
#include "../dequantize.h"
#include "ops.h"

#define ENTRY(op, plan, dtypes, layouts, terms) {#op, simd_plan_##plan},

static const struct {
    const char *op;
    simd_plan_fn *build;
} plans[] = {SIMD_PLANNED_OPS(ENTRY)};

graft_status simd_prepare_planned(const simd_isa *isa, graft_step *step, graft_reason *reason) {
    const char *op = step->nodes[simd_skip_dequantize(step, 0)]->op;
    for (size_t i = 0; i < sizeof plans / sizeof *plans; i++)
        if (strcmp(op, plans[i].op) == 0)
            return simd_prepare_plan(isa, step, plans[i].build, reason);
    return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "there is no kernel for %s", op);
}
