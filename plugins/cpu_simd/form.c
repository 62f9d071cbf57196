#include "form.h"

#define QUOTE_EXPANDED(name) #name
#define QUOTE(name) QUOTE_EXPANDED(name)

const simd_form SIMD_NAME(simd_form) = {
    .name = QUOTE(SIMD_FORM),
    .lanes = VEC_LANES,
    .activation = &SIMD_NAME(simd_activation_kernels),
};
