/* Known-answer tests, which run when the plugin opens on a device. */
#ifndef VULKAN_SELF_TEST_H
#define VULKAN_SELF_TEST_H

#include "kernel.h"

typedef struct vulkan_session vulkan_session;

/* Runs the tests, and withdraws what fails them. Any status but GRAFT_OK closes the plugin. */
graft_status vulkan_self_test(vulkan_session *session, const graft_host *host,
                              const vulkan_features *features, graft_reason *reason);

/* Prepares one node, runs it and waits. Each tensor's `data` is host memory, in the layout and type
 * that the tensor has on entry, and a kernel that picks another is refused. An input with
 * `constant` may be packed. `kernel_name`, of 64 bytes, receives the kernel's. */
graft_status vulkan_run_node(vulkan_session *session, const graft_node *node, char *kernel_name,
                             graft_reason *reason);

/* From now on the session refuses every node of `op`, a string that lasts, with this reason. */
void vulkan_withdraw(vulkan_session *session, const char *op, const graft_reason *why);

#endif
