/* The rows of conv, matmul and attention: see kernel.h. */
#ifndef VULKAN_PRODUCTS_ROWS_H
#define VULKAN_PRODUCTS_ROWS_H

#include "../kernel.h"

#define VULKAN_PRODUCT_ROWS(ROW)

#endif
