/* The plugin on one device: its table, and finding the kernel for a node. */
#ifndef VULKAN_SESSION_H
#define VULKAN_SESSION_H

#include "device.h"
#include "ops/rows.h"
#include "products/rows.h"
#include "self_test.h"

#define VULKAN_ROWS(ROW) VULKAN_PRODUCT_ROWS(ROW) VULKAN_OP_ROWS(ROW)
#define ONE_MORE(...) +1 /* NOLINT(bugprone-macro-parentheses) */

enum { VULKAN_ROW_COUNT = 0 VULKAN_ROWS(ONE_MORE) };

extern const graft_row graft_vk_rows[VULKAN_ROW_COUNT];

struct vulkan_session {
    graft_vk_device *device;
    bool withdrawn[VULKAN_ROW_COUNT];
    graft_reason withdrawals[VULKAN_ROW_COUNT];
    char note[512];
};

graft_status graft_vk_session_open(void *instance, graft_session *request, graft_reason *reason);
void graft_vk_session_close(void *state);
graft_status graft_vk_prepare(void *state, graft_step *step, graft_reason *reason);

#endif
