/* The plugin's state for one GPU, and for each executor on it. */
#ifndef DNN_SESSION_H
#define DNN_SESSION_H

#include "cuda_common/launch.h"
#include "library.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
typedef SRWLOCK dnn_lock;
#define dnn_lock_create(lock) (InitializeSRWLock(lock), true)
#define dnn_lock_destroy(lock) ((void)(lock))
#define dnn_lock_take AcquireSRWLockExclusive
#define dnn_lock_give ReleaseSRWLockExclusive
#else
#include <pthread.h>
typedef pthread_mutex_t dnn_lock;
#define dnn_lock_create(lock) (pthread_mutex_init(lock, NULL) == 0)
#define dnn_lock_destroy(lock) ((void)pthread_mutex_destroy(lock))
#define dnn_lock_take(lock) ((void)pthread_mutex_lock(lock))
#define dnn_lock_give(lock) ((void)pthread_mutex_unlock(lock))
#endif

typedef struct dnn_session {
    const graft_host *host;
    cuda_gpu gpu;
    dnn_library library;
    CUmodule convert, epilogue;
    char note[256];
    uint32_t relu_types; /* GRAFT_BITs: the types in which a fused ReLU keeps a NaN */
    dnn_lock lock;       /* guards the rest */
    struct dnn_lane *idle;
    struct dnn_choice *choices;
} dnn_session;

/* A handle and its plans, which only one thread may use at a time, and so only one executor. A lane
 * outlives its executor and serves the next, since a handle is slow to make and to destroy. */
typedef struct dnn_lane {
    dnn_session *session;
    struct dnn_lane *next_idle;
    cudnnHandle_t handle;
    CUstream stream;        /* for trial runs, which must not wait for the host's work */
    struct dnn_plan *plans; /* the one last asked for comes first */
} dnn_lane;

/* The calls of graft_plugin. */
graft_status dnn_open(void *instance, graft_session *answer, graft_reason *reason);
void dnn_close(void *opened);
graft_status dnn_attach(void *opened, void *queue, void **lane, graft_reason *reason);
void dnn_detach(void *attached);

/* cuDNN's statuses do not tell a lost device from a failed call, so this asks the driver. Returns
 * GRAFT_DEVICE_LOST with its reason, or else `status`. The GPU's context must be current. */
graft_status dnn_diagnose(const dnn_lane *lane, graft_status status, graft_reason *reason);

#endif
