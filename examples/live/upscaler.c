#include "upscaler.h"

#include "faulty.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BACKENDS = 16, NAME_BYTES = 64 };

typedef enum task { TASK_DERIVE, TASK_RECOVER, TASK_RETIRE, TASK_QUIT } task;

struct upscaler {
    graft_runtime *runtime;
    journal *events;
    char backends[MOST_BACKENDS][NAME_BYTES]; /* the usable ones, best first */
    unsigned backend_count;

    settings wanted;
    bool requested;
    pipeline *active; /* not switched while the planner is busy, which may derive from it */

    /* The planner thread owns the members below `busy` while that is set. */
    SDL_Thread *planner;
    SDL_sem *wake;
    atomic_bool busy;
    task task;
    settings target;
    pipeline *handed; /* to recover or to retire */
    pipeline *ready;  /* to switch to */
};

/* ---- Pipelines ---- */

static void pipeline_destroy(pipeline *gone) {
    if (!gone)
        return;
    graft_executor_destroy(gone->executor); /* first: it abandons a run that uses the buffers */
    graft_report_destroy(gone->report);
    free(gone->small);
    free(gone->large);
    free(gone);
}

/* Takes over the executor. */
static pipeline *pipeline_create(graft_executor *executor, settings made_for, graft_error *error) {
    pipeline *made = calloc(1, sizeof *made);
    snprintf(error->message, sizeof error->message, "out of memory");
    if (!made) {
        graft_executor_destroy(executor);
        return NULL;
    }
    made->made_for = made_for;
    made->executor = executor;
    made->small = calloc(1, graft_executor_input(executor, 0)->bytes);
    made->large = calloc(1, graft_executor_output(executor, 0)->bytes);
    if (made->small && made->large && !graft_report_create(executor, &made->report, error))
        return made;
    pipeline_destroy(made);
    return NULL;
}

bool pipeline_advance(pipeline *active, uint32_t microseconds) {
    graft_executor *executor = active->executor;
    graft_status status = GRAFT_OK;
    if (!active->running) {
        graft_input in = {active->small, .bytes = graft_executor_input(executor, 0)->bytes};
        graft_output out = {active->large, .bytes = graft_executor_output(executor, 0)->bytes};
        status = graft_submit(executor, &in, 1, &out, 1, NULL);
    }
    if (status == GRAFT_OK)
        status = graft_poll(executor, microseconds, NULL);
    active->running = status == GRAFT_PENDING;
    active->failed = status != GRAFT_OK && !active->running; /* graft_recover logs the cause */
    return status == GRAFT_OK;
}

/* ---- The planner thread ---- */

static void reload_plugins(upscaler *self) {
    for (unsigned i = 0; i < self->backend_count; i++) {
        graft_error error;
        if (graft_plugin_reload(self->runtime, self->backends[i], &error) == GRAFT_OK)
            journal_add(self->events, false, "reloaded %s", self->backends[i]);
        else
            journal_add(self->events, true, "%s", error.message);
    }
}

static pipeline *derive(upscaler *self, settings target, graft_error *error) {
    char order[(MOST_BACKENDS + 1) * NAME_BYTES] = "";
    char deny[2 * NAME_BYTES] = "";
    if (target.inject_failure)
        SDL_strlcat(order, FAULTY_NAME, sizeof order);
    for (unsigned i = target.skipped % self->backend_count; i < self->backend_count; i++) {
        SDL_strlcat(order, order[0] ? "," : "", sizeof order);
        SDL_strlcat(order, self->backends[i], sizeof order);
    }
    if (target.deny_transposed)
        snprintf(deny, sizeof deny, "%s:conv:transposed", self->backends[0]);
    if (target.reload)
        reload_plugins(self);

    const graft_executor *from = self->active->executor;
    graft_binding input = {.size = sizeof input};
    graft_executor_options options = {.size = sizeof options};
    if (graft_executor_get_binding(from, &input, error) != GRAFT_OK)
        return NULL;
    input.shape[2] = target.height;
    input.shape[3] = target.width;
    graft_executor_get_options(from, &options);
    options.bindings = &input;
    options.binding_count = 1;
    options.backends = order;
    options.deny = deny;
    graft_executor *executor;
    if (graft_executor_derive(from, &options, &executor, error) != GRAFT_OK)
        return NULL;
    journal_add(self->events, false, "derived %dx%d on %s%s%s", target.width, target.height, order,
                deny[0] ? ", denying " : "", deny);
    return pipeline_create(executor, target, error);
}

/* One that cannot recover comes back all the same, since a derivation starts from it. */
static bool recover(pipeline *broken, graft_error *error) {
    graft_report *moved;
    if (graft_recover(broken->executor, error) ||
        graft_report_create(broken->executor, &moved, error))
        return false;
    graft_report_destroy(broken->report);
    broken->report = moved;
    broken->failed = false;
    return true;
}

static int plan(void *argument) {
    upscaler *self = argument;
    while (SDL_SemWait(self->wake) == 0 && self->task != TASK_QUIT) {
        graft_error error;
        bool done = true;
        if (self->task == TASK_DERIVE) {
            self->ready = derive(self, self->target, &error);
            done = self->ready; /* if not, the active pipeline goes on as it was */
        } else if (self->task == TASK_RECOVER) {
            done = recover(self->handed, &error);
            self->ready = self->handed;
        } else {
            pipeline_destroy(self->handed);
        }
        if (!done)
            journal_add(self->events, true, "%s", error.message);
        atomic_store(&self->busy, false);
    }
    return 0;
}

/* ---- The frame thread ---- */

static void hand_over(upscaler *self, task next, pipeline *handed) {
    self->task = next;
    self->handed = handed;
    atomic_store(&self->busy, true);
    SDL_SemPost(self->wake);
}

pipeline *upscaler_begin_frame(upscaler *self) {
    bool idle = !atomic_load(&self->busy);
    pipeline *previous = self->active;
    if (idle && self->ready) {
        self->active = self->ready;
        self->ready = NULL;
        hand_over(self, TASK_RETIRE, previous);
    } else if (idle && self->requested) {
        self->target = self->wanted;
        self->requested = self->wanted.inject_failure = self->wanted.reload = false;
        hand_over(self, TASK_DERIVE, NULL);
    } else if (idle && previous->failed) {
        self->active = NULL;
        hand_over(self, TASK_RECOVER, previous);
    }
    return self->active && !self->active->failed ? self->active : NULL;
}

settings *upscaler_wanted(upscaler *self) {
    return &self->wanted;
}

void upscaler_request(upscaler *self) {
    self->requested = true;
}

bool upscaler_is_settled(const upscaler *self) {
    return !atomic_load(&self->busy) && !self->ready && !self->requested && !self->active->failed;
}

/* ---- Starting and stopping ---- */

static void log_warnings(void *events, graft_log_level level, const char *message) {
    if (level >= GRAFT_LOG_WARNING)
        journal_add(events, true, "%s", message);
}

static void note_backend(void *argument, const graft_plugin_info *plugin) {
    upscaler *self = argument;
    if (plugin->available && self->backend_count < MOST_BACKENDS)
        SDL_strlcpy(self->backends[self->backend_count++], plugin->name, NAME_BYTES);
}

static bool enlarges_as_expected(const graft_executor *executor, settings from,
                                 graft_error *error) {
    const int64_t *shape = graft_executor_output(executor, 0)->shape;
    if (graft_executor_output(executor, 0)->rank == 4 && shape[2] == UPSCALE * from.height &&
        shape[3] == UPSCALE * from.width)
        return true;
    snprintf(error->message, sizeof error->message, "the graph must enlarge [1,3,H,W] %d times",
             UPSCALE);
    return false;
}

static bool start_graft(upscaler *self, const char *graph_path, graft_error *error) {
    graft_runtime_options hooks = {.size = sizeof hooks, .user = self->events, .log = log_warnings};
    graft_binding frames[] = {
        {.size = sizeof *frames,
         .rank = 4,
         .shape = {1, 3, self->wanted.height, self->wanted.width},
         .pixels = GRAFT_PIXELS_RGBA8},
        {.size = sizeof *frames, .output = true, .pixels = GRAFT_PIXELS_RGBA8}};
    graft_executor_options options = {
        .size = sizeof options, .bindings = frames, .binding_count = 2};
    graft_graph *graph = NULL;
    graft_executor *executor = NULL;
    bool failed = graft_runtime_create(&hooks, &self->runtime, error) ||
                  graft_plugin_list(self->runtime, true, note_backend, self, error) ||
                  graft_graph_load(self->runtime, graph_path, NULL, &graph, error) ||
                  graft_executor_create(graph, &options, &executor, error) ||
                  graft_plugin_register(self->runtime, faulty_entry, error) ||
                  !enlarges_as_expected(executor, self->wanted, error);
    graft_graph_destroy(graph); /* its executors keep it alive */
    if (failed)
        graft_executor_destroy(executor);
    else
        self->active = pipeline_create(executor, self->wanted, error);
    return self->active;
}

upscaler *upscaler_create(const char *graph_path, settings first, journal *events,
                          graft_error *error) {
    upscaler *self = calloc(1, sizeof *self);
    snprintf(error->message, sizeof error->message, "out of memory");
    if (!self)
        return NULL;
    self->events = events;
    self->wanted = first;
    if (start_graft(self, graph_path, error)) {
        self->wake = SDL_CreateSemaphore(0);
        self->planner = self->wake ? SDL_CreateThread(plan, "graft planner", self) : NULL;
        if (self->planner)
            return self;
        snprintf(error->message, sizeof error->message, "%s", SDL_GetError());
    }
    upscaler_destroy(self);
    return NULL;
}

void upscaler_destroy(upscaler *self) {
    if (!self)
        return;
    if (self->planner) {
        while (atomic_load(&self->busy))
            SDL_Delay(1);
        hand_over(self, TASK_QUIT, NULL);
        SDL_WaitThread(self->planner, NULL);
    }
    SDL_DestroySemaphore(self->wake);
    pipeline_destroy(self->ready);
    pipeline_destroy(self->active);
    graft_runtime_destroy(self->runtime);
    free(self);
}
