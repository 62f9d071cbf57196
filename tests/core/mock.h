/* Test plugins that compute with cpu_ref's kernels and misbehave on request.
 *
 *   mock    priority 600, host memory; its table is `mock.rows`, or everything
 *   vault   priority 500, a device whose handles are not addresses and whose queue works only when
 *           it is awaited; it gains from f16, and records
 *   keeper  priority 550, convolution alone, on vault's domain
 *   cellar  priority 450, like vault, on a domain of its own
 *
 * Tests register these two themselves:
 *
 *   picker        priority 700, host memory; it is offered subgraphs, and claims by `mock.claim`
 *   vault_picker  priority 650, the same on vault's domain */
#ifndef GRAFT_TESTS_MOCK_H
#define GRAFT_TESTS_MOCK_H

#include "support/support.h"

#include <graft/ext/device.h>

#include <stdatomic.h>

graft_plugin_entry_fn mock_entry, vault_entry, keeper_entry, cellar_entry, picker_entry,
    vault_picker_entry;

typedef enum mock_moment {
    AT_NO_TIME,
    AT_OPEN,
    AT_PREPARE,
    AT_LAUNCH,
    AT_AWAIT,
    AT_COPY,     /* `node` is ignored; `skip` copies succeed first */
    AT_ALLOCATE, /* likewise */
    AT_RESULT    /* no status: the first element is simply wrong */
} mock_moment;

typedef struct mock_control {
    const graft_row *rows;
    size_t row_count;
    bool fuses; /* `mock` claims all that it is offered, and then refuses or not: */
    bool refuses_fused;
    const char *refuses_insisting;             /* a plugin that defers, and then cannot after all */
    uint32_t (*claim)(const graft_step *step); /* a set of the offered nodes; 0 refuses */
    void (*watch)(const graft_step *step);     /* sees each offer to `mock` */

    bool amends; /* devices also record steps that touch ports */

    const char *plugin; /* the fault; NULL: any */
    const char *node;
    mock_moment moment;
    graft_status status;
    int skip;

    atomic_int faults, fills, kernels, devices, blocks, copies, replays, launches;
    size_t longest_offer;
    atomic_size_t reserved_copies;
    void *host_queue;
    const char *host_queue_taker; /* the provider that was given it */
    int host_queue_count;
} mock_control;

extern mock_control mock;

/* The build tree's CPU plugins and the four above, with `options` if that is not NULL. */
graft_runtime *mock_runtime(const graft_runtime_options *options);

void mock_fail(const char *plugin, const char *node, mock_moment moment, graft_status status);

/* ---- Between the two files ---- */

graft_status mock_fault(const char *plugin, const char *node, mock_moment moment,
                        graft_reason *reason);
const void *mock_device_extension(void *instance, const char *id);

/* Defers a call until the queue is awaited. */
graft_status mock_enqueue(void *onto, graft_status (*work)(void *argument, graft_reason *reason),
                          void *argument);

/* Device memory, also for tests that play a host with buffers of its own there. */
void *mock_device_allocate(size_t bytes);
void mock_device_release(void *handle);
void *mock_address(const graft_buffer *buffer);

#endif
