/* The tables of the form that is being compiled. For *_kernels.c and form.c alone. */
#ifndef SIMD_FORM_H
#define SIMD_FORM_H

#include "simd.h"
#include "vec.h"

extern const struct simd_activation_kernels SIMD_NAME(simd_activation_kernels);

#endif
