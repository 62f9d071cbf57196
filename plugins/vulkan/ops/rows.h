/* The rows of every op but the products: see kernel.h. */
#ifndef VULKAN_OPS_ROWS_H
#define VULKAN_OPS_ROWS_H

#include "../kernel.h"

vulkan_prepare_fn vulkan_prepare_relu;

#define VULKAN_OP_ROWS(ROW)                                                                        \
    ROW(vulkan_prepare_relu, "unary", GRAFT_BIT(GRAFT_F32), 0, 0, "function=relu")

#endif
