/* Recording a plan's steps once, for <graft/ext/replay.h>. */
#ifndef VULKAN_REPLAY_H
#define VULKAN_REPLAY_H

#include <graft/ext/replay.h>

extern const graft_replay_ext graft_vk_replay;

#endif
