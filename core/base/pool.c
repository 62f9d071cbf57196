#include "base/pool.h"

/* About a millisecond: a longer gap between loops dwarfs the cost of being woken. */
enum { MOST_SPINS = 1 << 15 };

/* Waking a thread costs the caller a few microseconds, and the help comes tens of them later. So
 * after a call whose loops were over this soon, the next begins alone, for up to twice as long. */
enum { BRIEF_MICROSECONDS = 25 };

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

static void work_on_hosts_thread(void *argument, uint32_t worker) {
    os_float_state host = graft_os_enter_default_floats();
    work_on(argument, worker);
    graft_os_leave_default_floats(host);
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

static void serve(void *argument) {
    const pool_thread *self = argument;
    pool *threads = self->pool;
    (void)graft_os_enter_default_floats();
    for (unsigned seen = 0;
         seen = await_next_loop(threads, seen), !atomic_load(&threads->stopping);) {
        /* Joining comes before looking, so a caller that has closed its loop sees every guest. */
        atomic_fetch_add(&threads->joined, 1);
        loop *job = atomic_load(&threads->loop);
        if (job)
            work_on(job, self->worker);
        atomic_fetch_sub(&threads->joined, 1);
    }
}

static void announce(pool *threads) {
    atomic_fetch_add(&threads->generation, 1);
    if (atomic_load(&threads->sleeping)) {
        graft_os_lock(&threads->lock);
        graft_os_unlock(&threads->lock);
        graft_os_wake_all(&threads->woken);
    }
}

/* A thread that does not start costs only speed: the others take its share. */
static void start_threads(pool *threads) {
    if (threads->thread_count >= threads->threads_wanted)
        return;
    os_cpus cpus = graft_os_process_cpus();
    bool demoted = threads->thread_count && atomic_load(&threads->restart);
    while (threads->thread_count < threads->threads_wanted) {
        pool_thread *next = &threads->threads[threads->thread_count];
        *next = (pool_thread){.pool = threads, .worker = threads->thread_count + 1};
        if (!graft_os_thread_start(&next->thread, serve, next, &cpus, &demoted))
            break;
        threads->thread_count++;
    }
    atomic_store(&threads->restart, demoted);
}

static void stop_threads(pool *threads) {
    atomic_store(&threads->stopping, true);
    announce(threads);
    while (threads->thread_count)
        graft_os_thread_join(threads->threads[--threads->thread_count].thread);
    atomic_store(&threads->stopping, false);
}

/* Makes the pool one without threads. In the child of a fork they are gone, whatever they held. */
static void reset(void *object) {
    pool *threads = object;
    graft_os_condition_init(&threads->woken);
    threads->thread_count = 0;
    atomic_store(&threads->restart, true);
    atomic_store(&threads->taken, false);
    atomic_store(&threads->stopping, false);
    atomic_store(&threads->loop, NULL);
    atomic_store(&threads->joined, 0);
    atomic_store(&threads->sleeping, 0);
    atomic_store(&threads->busy_callers, 0);
}

/* No loop may be open. */
static void restart_threads(pool *threads) {
    graft_os_lock(&threads->threads_lock);
    bool can_do_better = graft_os_has_process_priority();
    if (can_do_better)
        stop_threads(threads);
    if (!threads->thread_count)
        start_threads(threads);
    /* If this caller could not raise them, none will. */
    if (can_do_better)
        atomic_store(&threads->restart, false);
    graft_os_unlock(&threads->threads_lock);
}

static void run_on_pool(team *members, loop *job) {
    pool *threads = members->pool;
    if (!members->busy_in)
        graft_os_claim(&threads->owner, reset, threads);
    if (atomic_exchange(&threads->taken, true)) {
        work_on(job, 0);
        return;
    }
    if (!members->busy_in) {
        if (atomic_load(&threads->restart))
            restart_threads(threads);
        atomic_fetch_add(&threads->busy_callers, 1);
        members->busy_in = atomic_load(&threads->owner);
    }
    atomic_store(&threads->loop, job);
    announce(threads);
    work_on(job, 0);
    atomic_store(&threads->loop, NULL);
    for (unsigned turn = 0; atomic_load(&threads->joined); turn++)
        graft_os_spin(turn);
    atomic_store(&threads->taken, false);
}

/* Whether the next piece should still be done without waking anyone. */
static bool goes_on_alone(team *members) {
    if (members->pool->options->parallel_for || members->busy_in)
        return false;
    double now = graft_os_microseconds();
    members->first_loop = members->first_loop ? members->first_loop : now;
    return members->was_brief && now - members->first_loop < 2 * BRIEF_MICROSECONDS;
}

static void parallel_for(const graft_workers *workers, size_t pieces, graft_piece_fn *function,
                         void *argument) {
    team *members = (team *)workers;
    size_t first = 0;
    for (; first < pieces && !is_cancelled(members->cancelled); first++) {
        if (first + 1 < pieces && workers->count > 1 && !members->alone && !goes_on_alone(members))
            break;
        function(argument, first, 0);
    }
    if (first == pieces || is_cancelled(members->cancelled))
        return;
    pieces -= first;
    uint32_t count = pieces < workers->count ? (uint32_t)pieces : workers->count;
    loop job; /* not initialised whole: most shares go unused */
    job.function = function;
    job.argument = argument;
    job.cancelled = members->cancelled;
    job.worker_count = count;
    for (uint32_t i = 0; i < count; i++) {
        atomic_init(&job.shares[i].next, first + (size_t)((uint64_t)pieces * i / count));
        job.shares[i].end = first + (size_t)((uint64_t)pieces * (i + 1) / count);
    }
    const graft_runtime_options *host = members->pool->options;
    if (!host->parallel_for) {
        run_on_pool(members, &job);
        return;
    }
    /* While it waits, a job system may run the host's other jobs on this thread. */
    os_float_state own = graft_os_enter_default_floats();
    host->parallel_for(host->user, count, work_on_hosts_thread, &job);
    graft_os_leave_default_floats(own);
}

void graft_pool_init(pool *threads, const graft_runtime_options *options) {
    threads->options = options;
    graft_os_mutex_init(&threads->lock);
    graft_os_mutex_init(&threads->threads_lock);
}

void graft_pool_destroy(pool *threads) {
    graft_os_claim(&threads->owner, reset, threads);
    stop_threads(threads);
    graft_os_condition_destroy(&threads->woken);
    graft_os_mutex_destroy(&threads->threads_lock);
    graft_os_mutex_destroy(&threads->lock);
}

void graft_team_init(team *members, pool *threads, uint32_t count) {
    *members = (team){.workers = {sizeof members->workers, count, parallel_for}, .pool = threads};
    if (count <= 1 || threads->options->parallel_for)
        return;
    graft_os_claim(&threads->owner, reset, threads);
    graft_os_lock(&threads->threads_lock);
    if (threads->threads_wanted < count - 1)
        threads->threads_wanted = count - 1;
    start_threads(threads);
    graft_os_unlock(&threads->threads_lock);
}

void graft_team_rest(team *members) {
    if (members->busy_in && members->busy_in == atomic_load(&members->pool->owner))
        atomic_fetch_sub(&members->pool->busy_callers, 1);
    members->busy_in = 0;
    if (members->first_loop)
        members->was_brief = graft_os_microseconds() - members->first_loop <
                             (members->was_brief ? 2 : 1) * BRIEF_MICROSECONDS;
    members->first_loop = 0;
}
