/* A host plugin that each test shapes as it likes, by changing `puppet` before it is registered. As
 * it comes, it takes every `neg` in f32 and writes nothing. */
#ifndef GRAFT_TESTS_PUPPET_H
#define GRAFT_TESTS_PUPPET_H

#include "scene.h"

extern graft_plugin puppet;
graft_plugin_entry_fn puppet_entry;

/* The build tree's plugins, and the puppet. */
graft_runtime *puppet_runtime(void);

#endif
