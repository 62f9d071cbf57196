#ifndef SIMD_CONV_H
#define SIMD_CONV_H

#include "../simd.h"

simd_prepare_fn simd_prepare_conv;

#endif
