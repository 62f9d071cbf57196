#include "pool.h"

/* About a millisecond: a longer gap between loops dwarfs the cost of being woken. */
enum { MOST_SPINS = 1 << 15 };

/* Each worker starts on a share of its own, for its cache's sake, and then helps the others. */
typedef struct share {
    _Alignas(64) atomic_size_t next;
    size_t end;
} share;

typedef struct loop {
    graft_piece_fn *function;
    void *argument;
    atomic_bool *cancelled;
    uint32_t worker_count;
    share shares[MAX_WORKERS];
} loop;

static bool is_cancelled(atomic_bool *flag) {
    return flag && atomic_load_explicit(flag, memory_order_relaxed);
}

static void work_on(void *argument, uint32_t worker) {
    loop *job = argument;
    for (uint32_t i = 0; worker < job->worker_count && i < job->worker_count; i++) {
        share *from = &job->shares[(worker + i) % job->worker_count];
        while (!is_cancelled(job->cancelled)) {
            size_t piece = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed);
            if (piece >= from->end)
                break;
            job->function(job->argument, piece, worker);
        }
    }
}

static unsigned await_next_loop(pool *threads, unsigned seen) {
    for (unsigned turn = 0; turn < MOST_SPINS && atomic_load(&threads->busy_callers); turn++) {
        if (atomic_load(&threads->generation) != seen)
            return atomic_load(&threads->generation);
        graft_os_spin(turn);
    }
    graft_os_lock(&threads->lock);
    atomic_fetch_add(&threads->sleeping, 1);
    while (atomic_load(&threads->generation) == seen)
        graft_os_sleep_on(&threads->woken, &threads->lock);
    atomic_fetch_sub(&threads->sleeping, 1);
    graft_os_unlock(&threads->lock);
    return atomic_load(&threads->generation);
}

static void *serve(void *argument) {
    const pool_thread *self = argument;
    pool *threads = self->pool;
    for (unsigned seen = 0;
         seen = await_next_loop(threads, seen), !atomic_load(&threads->stopping);) {
        /* Joining comes before looking, so a caller that has closed its loop sees every guest. */
        atomic_fetch_add(&threads->joined, 1);
        loop *job = atomic_load(&threads->loop);
        if (job)
            work_on(job, self->worker);
        atomic_fetch_sub(&threads->joined, 1);
    }
    return NULL;
}

static void announce(pool *threads) {
    atomic_fetch_add(&threads->generation, 1);
    if (atomic_load(&threads->sleeping)) {
        graft_os_lock(&threads->lock);
        graft_os_unlock(&threads->lock);
        graft_os_wake_all(&threads->woken);
    }
}

static void run_on_pool(crew *team, loop *job) {
    pool *threads = team->pool;
    if (atomic_exchange(&threads->taken, true)) {
        work_on(job, 0);
        return;
    }
    if (!team->busy)
        atomic_fetch_add(&threads->busy_callers, 1);
    team->busy = true;
    atomic_store(&threads->loop, job);
    announce(threads);
    work_on(job, 0);
    atomic_store(&threads->loop, NULL);
    for (unsigned turn = 0; atomic_load(&threads->joined); turn++)
        graft_os_spin(turn);
    atomic_store(&threads->taken, false);
}

static void parallel_for(const graft_workers *workers, size_t pieces, graft_piece_fn *function,
                         void *argument) {
    crew *team = (crew *)workers;
    uint32_t count = pieces < workers->count ? (uint32_t)pieces : workers->count;
    if (count <= 1 || team->alone) {
        for (size_t piece = 0; piece < pieces && !is_cancelled(team->cancelled); piece++)
            function(argument, piece, 0);
        return;
    }
    loop job; /* not initialised whole: most shares go unused */
    job.function = function;
    job.argument = argument;
    job.cancelled = team->cancelled;
    job.worker_count = count;
    for (uint32_t i = 0; i < count; i++) {
        atomic_init(&job.shares[i].next, pieces * i / count);
        job.shares[i].end = pieces * (i + 1) / count;
    }
    const graft_runtime_options *host = team->pool->options;
    if (host->parallel_for)
        host->parallel_for(host->user, count, work_on, &job);
    else
        run_on_pool(team, &job);
}

void graft_pool_init(pool *threads, const graft_runtime_options *options) {
    threads->options = options;
    graft_os_mutex_init(&threads->lock);
    graft_os_condition_init(&threads->woken);
}

void graft_pool_destroy(pool *threads) {
    atomic_store(&threads->stopping, true);
    announce(threads);
    for (uint32_t i = 0; i < threads->thread_count; i++)
        graft_os_thread_join(threads->threads[i].thread);
    graft_os_condition_destroy(&threads->woken);
    graft_os_mutex_destroy(&threads->lock);
}

void graft_crew_init(crew *team, pool *threads, uint32_t count) {
    *team = (crew){.workers = {sizeof team->workers, count, parallel_for}, .pool = threads};
    if (count <= 1 || threads->options->parallel_for)
        return;
    graft_os_lock(&threads->lock);
    /* A thread that does not start costs only speed: the others take its share. */
    while (threads->thread_count + 1 < count) {
        pool_thread *next = &threads->threads[threads->thread_count];
        *next = (pool_thread){.pool = threads, .worker = threads->thread_count + 1};
        if (!graft_os_thread_start(&next->thread, serve, next))
            break;
        threads->thread_count++;
    }
    graft_os_unlock(&threads->lock);
}

void graft_crew_rest(crew *team) {
    if (team->busy)
        atomic_fetch_sub(&team->pool->busy_callers, 1);
    team->busy = false;
}
