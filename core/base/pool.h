/* Parallel loops, on the host's job system or on the runtime's own threads. */
#ifndef GRAFT_POOL_H
#define GRAFT_POOL_H

#include "base/os/os.h"

#include <graft/graft.h>
#include <graft/plugin.h>

#include <stdatomic.h>

enum { MAX_WORKERS = 64 };

typedef struct pool_thread {
    struct pool *pool;
    uint32_t worker;
    os_thread thread;
} pool_thread;

typedef struct pool {
    const graft_runtime_options *options;
    os_owner owner;
    os_mutex lock;
    os_condition woken;

    os_mutex threads_lock; /* for these three */
    pool_thread threads[MAX_WORKERS];
    uint32_t thread_count, threads_wanted;
    /* The threads were lost in a fork, or started at a low priority, and a run may start anew. */
    atomic_bool restart;

    atomic_bool taken;            /* one loop at a time; others run on their callers */
    _Atomic(struct loop *) loop;  /* open for threads to join */
    atomic_uint generation;       /* counts loops */
    atomic_uint joined, sleeping; /* threads */
    atomic_uint busy_callers;     /* threads spin between loops only while this is not zero */
    atomic_bool stopping;
} pool;

void graft_pool_init(pool *threads, const graft_runtime_options *options);
void graft_pool_destroy(pool *threads);

/* One executor's access to the pool. */
typedef struct team {
    graft_workers workers;
    pool *pool;
    bool alone;             /* keep loops on the calling thread */
    int busy_in;            /* the process whose busy_callers counts it, or 0 */
    atomic_bool *cancelled; /* while set, loops watch it */
    double first_loop;      /* when this call first had pieces to share, or 0 */
    bool was_brief;         /* the last call that had any */
} team;

/* Starts the threads that `count` workers need. `threads` may be NULL for a count of 1. */
void graft_team_init(team *members, pool *threads, uint32_t count);

/* Lets the threads sleep. Called before control returns to the host. */
void graft_team_rest(team *members);

#endif
