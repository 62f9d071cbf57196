/* A plugin that stands for a driver with a bug: it accepts transposed convolutions, and fails as
 * soon as it has to run one. */
#ifndef LIVE_FAULTY_H
#define LIVE_FAULTY_H

#include <graft/graft.h>

#define FAULTY_NAME "faulty"

graft_plugin_entry_fn faulty_entry;

#endif
