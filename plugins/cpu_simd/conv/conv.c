#include "conv.h"

graft_status simd_prepare_conv(const simd_form *form, graft_step *step, graft_reason *reason) {
    (void)step;
    return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "the %s form has no conv", form->name);
}
