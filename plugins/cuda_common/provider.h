/* What lets a plugin provide the domain "cuda": ext/device.h and ext/replay.h.
 * The native device is the primary CUcontext, a native queue a CUstream, a handle a CUdeviceptr. */
#ifndef CUDA_COMMON_PROVIDER_H
#define CUDA_COMMON_PROVIDER_H

#include <graft/plugin.h>

#define CUDA_DOMAIN "cuda"

/* For graft_plugin.create and .extension. The instance is the graft_host, and needs no destroy. */
graft_status cuda_provider_create(const graft_host *host, void **instance, graft_reason *reason);
const void *cuda_provider_extension(void *instance, const char *id);

#endif
