#include "engines.h"

#include "choices.h"
#include "known_bad.h"
#include "trial.h"

enum {
    MAX_CANDIDATES = 48,
    MAX_NOTES = 32,
    MAX_FAILED_TRIALS = 8,
    TIMING_BUDGET_MS = 150, /* of the GPU, for one problem */
    GENERIC_ENGINE = 0,     /* takes everything, slowly */
    MAX_WORKSPACE_BYTES = 256 << 20
};

/* Within the noise of a timing, the heuristics' order decides. */
#define CLEARLY_FASTER 0.97F

#define NOTE(name) GRAFT_BIT(CUDNN_NUMERICAL_NOTE_##name)
#define WINOGRAD_NOTES (NOTE(WINOGRAD) | NOTE(WINOGRAD_TILE_4x4))

/* Why engines are passed over. */
enum { INEXACT, NOT_COMPILED, KNOWN_BAD, TOO_LARGE, DROPS_NAN, OBJECTIONS };
static const char *const objections[OBJECTIONS] = {[INEXACT] = "inexact or nondeterministic",
                                                   [NOT_COMPILED] = "compiled at run time",
                                                   [KNOWN_BAD] = "known to be faulty",
                                                   [TOO_LARGE] =
                                                       "over the workspace cap of 256 MiB",
                                                   [DROPS_NAN] = "turning NaN into a number"};

typedef struct search {
    dnn_lane *lane;
    dnn_plan *plan;
    int most_timed;          /* 0: the first engine that can be planned will do */
    const dnn_choice *given; /* not NULL: only this one will */
    int timed;
    float best_ms, spent_ms;
    int64_t best_place, best_workspace_bytes;
    dnn_descriptor graph;
    int passed_over[OBJECTIONS], failed_trials;
    graft_reason complaint; /* the last thing that cuDNN said against the problem */
} search;

/* Beyond these, an engine cannot meet the bounds of docs/accuracy.md, or repeat its own bits. */
static uint32_t allowed_notes(const dnn_problem *problem) {
    bool half = problem->dtype == GRAFT_F16;
    return NOTE(STRICT_NAN_PROP) | (half || problem->tf32 ? NOTE(TENSOR_CORE) : 0) |
           (half || problem->exact ? 0 : WINOGRAD_NOTES);
}

/* Notes of either kind, as a set. */
static uint32_t get_notes(dnn_group *group, dnn_descriptor engine, cudnnBackendAttributeName_t name,
                          cudnnBackendAttributeType_t type) {
    uint32_t notes[MAX_NOTES], set = 0;
    for (int64_t i = dnn_get(group, engine, name, type, MAX_NOTES, notes); i-- > 0;)
        set |= GRAFT_BIT(notes[i] < MAX_NOTES ? notes[i] : MAX_NOTES - 1);
    return set;
}

static graft_status pass_over(search *state, int objection) {
    state->passed_over[objection]++;
    return GRAFT_UNSUPPORTED;
}

/* Notes the group's failure, if it has one. */
static graft_status outcome(search *state, const dnn_group *group) {
    if (group->status != GRAFT_OK)
        state->complaint = group->reason;
    return group->status;
}

static graft_status vet_engine(search *state, dnn_descriptor config) {
    const dnn_session *session = state->lane->session;
    dnn_plan *plan = state->plan;
    dnn_group *group = &plan->descriptors;
    dnn_descriptor engine = dnn_create(group, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    DNN_GET(group, config, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, &engine);
    DNN_GET(group, engine, ENGINE_GLOBAL_INDEX, INT64, 1, &plan->engine);
    uint32_t notes =
        get_notes(group, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
    uint32_t behaviour =
        get_notes(group, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
    if (outcome(state, group) != GRAFT_OK)
        return group->status;
    if (plan->engine == GENERIC_ENGINE && !plan->last_resort)
        return GRAFT_UNSUPPORTED;
    if (notes & ~allowed_notes(&plan->problem))
        return pass_over(state, INEXACT);
    /* Compiling takes up to seconds for each layer, and needs NVRTC on the player's machine. */
    if (behaviour & GRAFT_BIT(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION))
        return pass_over(state, NOT_COMPILED);
    if (dnn_is_known_bad(session->library.version, session->gpu.capability, &plan->problem,
                         plan->engine))
        return pass_over(state, KNOWN_BAD);
    plan->accuracy = plan->problem.tf32 && (notes & NOTE(TENSOR_CORE)) ? GRAFT_ACCURACY_TF32
                     : notes & WINOGRAD_NOTES                          ? GRAFT_ACCURACY_WINOGRAD
                                                                       : GRAFT_ACCURACY_STANDARD;
    return GRAFT_OK;
}

static graft_status plan_candidate(search *state, dnn_descriptor config) {
    dnn_plan *plan = state->plan;
    dnn_group *group = &plan->descriptors;
    graft_status status = vet_engine(state, config);
    if (status != GRAFT_OK)
        return status;
    const dnn_setting settings[] = {
        DNN_SET(EXECUTION_PLAN_HANDLE, HANDLE, 1, &state->lane->handle),
        DNN_SET(EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR, 1, &config)};
    plan->execution = DNN_MAKE(group, EXECUTION_PLAN, "planning", settings);
    DNN_GET(group, plan->execution, EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1,
            &plan->workspace_bytes);
    if (outcome(state, group) != GRAFT_OK)
        return group->status;
    if (plan->workspace_bytes < 0 || plan->workspace_bytes > MAX_WORKSPACE_BYTES)
        return pass_over(state, TOO_LARGE);
    return GRAFT_OK;
}

static bool is_best(const search *state, float ms) {
    const dnn_plan *plan = state->plan;
    if (plan->problem.lean && plan->workspace_bytes != state->best_workspace_bytes)
        return plan->workspace_bytes < state->best_workspace_bytes;
    return ms < CLEARLY_FASTER * state->best_ms;
}

/* A fused ReLU may be a plain maximum, whatever its descriptor asks for. Few engines have the note
 * of strict NaN propagation, so each shows what it does. */
static graft_status time_candidate(search *state, int64_t place) {
    dnn_trial trial;
    graft_status status = dnn_trial_time(state->lane, state->plan, &trial, &state->complaint);
    if (status == GRAFT_OK && state->plan->problem.relu && !trial.keeps_nan)
        status = pass_over(state, DROPS_NAN);
    state->spent_ms += trial.total_ms;
    state->failed_trials += status != GRAFT_OK;
    if (status == GRAFT_OK && (!state->timed++ || is_best(state, trial.best_ms))) {
        state->best_ms = trial.best_ms;
        state->best_place = place;
        state->best_workspace_bytes = state->plan->workspace_bytes;
    }
    return status;
}

/* Returns how many `configs` it filled, best first. */
static int64_t list_candidates(search *state, dnn_group *group, dnn_descriptor *configs) {
    cudnnBackendHeurMode_t mode =
        state->plan->last_resort ? CUDNN_HEUR_MODE_FALLBACK : CUDNN_HEUR_MODE_A;
    const dnn_setting settings[] = {
        DNN_SET(ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR, 1, &state->graph),
        DNN_SET(ENGINEHEUR_MODE, HEUR_MODE, 1, &mode)};
    (void)dnn_take_complaint(group->library); /* an older one */
    dnn_descriptor heuristics = DNN_MAKE(group, ENGINEHEUR, "asking for engines", settings);
    for (int i = 0; i < MAX_CANDIDATES; i++)
        configs[i] = dnn_create(group, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    int64_t count =
        DNN_GET(group, heuristics, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, MAX_CANDIDATES, configs);
    if (outcome(state, group) == GRAFT_OK && count == 0)
        (void)graft_fail(&state->complaint, GRAFT_UNSUPPORTED, NULL, "%s",
                         dnn_take_complaint(group->library).text);
    return count;
}

static bool ends_search(graft_status status) {
    return status == GRAFT_OK || status == GRAFT_DEVICE_LOST || status == GRAFT_OUT_OF_MEMORY;
}

static bool has_timed_enough(const search *state) {
    return state->timed &&
           (state->timed == state->most_timed || state->spent_ms >= TIMING_BUDGET_MS);
}

/* After timing, the plan is that of the last candidate and not of the best. */
static graft_status try_candidates(search *state) {
    dnn_group *group = &state->plan->descriptors;
    dnn_descriptor configs[MAX_CANDIDATES];
    size_t before_list = group->count;
    int64_t end = list_candidates(state, group, configs), first = 0;
    size_t after_list = group->count;
    graft_status status = group->status == GRAFT_OK ? GRAFT_UNSUPPORTED : group->status;
    if (state->given) {
        first = state->given->place;
        end = first < end ? first + 1 : 0;
    }
    state->failed_trials = 0;
    for (int64_t i = first; i < end && state->failed_trials < MAX_FAILED_TRIALS; i++) {
        dnn_group_trim(group, after_list);
        status = plan_candidate(state, configs[i]);
        if (status == GRAFT_OK && state->most_timed)
            status = time_candidate(state, i);
        if (status == GRAFT_OK && state->most_timed ? has_timed_enough(state) : ends_search(status))
            break;
    }
    if (state->timed && status != GRAFT_DEVICE_LOST)
        status = GRAFT_OK;
    if (status != GRAFT_OK)
        dnn_group_trim(group, before_list);
    return status;
}

/* A fused problem has no last resort: the bare convolution and a second kernel do better. */
static graft_status find_engine(search *state) {
    dnn_plan *plan = state->plan;
    dnn_group *group = &plan->descriptors;
    group->library = &state->lane->session->library;
    state->graph = dnn_make_graph(group, state->lane->handle, &plan->problem);
    graft_status status = outcome(state, group);
    if (status == GRAFT_OK) {
        status = try_candidates(state);
        if (!ends_search(status) && !state->given && !dnn_is_fused(&plan->problem)) {
            plan->last_resort = true;
            status = try_candidates(state);
        }
    }
    if (status != GRAFT_OK)
        dnn_group_trim(group, 0);
    return ends_search(status) ? status : GRAFT_UNSUPPORTED;
}

static void explain(const search *state, graft_reason *reason) {
    char tally[160] = "";
    for (int i = 0; i < OBJECTIONS; i++) {
        size_t used = strlen(tally);
        if (state->passed_over[i])
            (void)snprintf(tally + used, sizeof tally - used, "%d %s; ", state->passed_over[i],
                           objections[i]);
    }
    (void)graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "%s%s", tally,
                     state->complaint.text[0] ? state->complaint.text : "no other is offered");
}

static graft_status make_choice(search *state, dnn_choice *choice) {
    graft_status status = find_engine(state);
    dnn_group_trim(&state->plan->descriptors, 0);
    choice->last_resort = state->plan->last_resort;
    choice->place = state->best_place;
    return status == GRAFT_OK ? dnn_choice_settle(state->lane->session, choice, &state->complaint)
                              : status;
}

graft_status dnn_choose_engine(dnn_lane *lane, dnn_plan *plan, int most_timed,
                               graft_reason *reason) {
    search state = {.lane = lane, .plan = plan, .most_timed = most_timed};
    dnn_choice choice = {.problem = plan->problem};
    graft_status status = DNN_CALL(&lane->session->library, &state.complaint, cudnnSetStream,
                                   lane->handle, lane->stream);
    if (status == GRAFT_OK && !dnn_choice_recall(lane->session, &choice))
        status = make_choice(&state, &choice);
    if (status == GRAFT_OK) {
        plan->last_resort = choice.last_resort;
        state = (search){.lane = lane, .plan = plan, .given = &choice};
        status = find_engine(&state);
    }
    if (status == GRAFT_UNSUPPORTED)
        explain(&state, reason);
    else if (status != GRAFT_OK)
        *reason = state.complaint;
    return dnn_diagnose(lane, status, reason);
}

static bool has_engine(dnn_lane *lane, const dnn_problem *problem) {
    dnn_plan plan = {.problem = *problem};
    graft_status status = find_engine(&(search){.lane = lane, .plan = &plan});
    dnn_group_trim(&plan.descriptors, 0);
    return status == GRAFT_OK;
}

const char *dnn_blame(dnn_lane *lane, const dnn_problem *problem) {
    if (has_engine(lane, problem)) /* then it was the trial runs that failed */
        return NULL;
    for (size_t i = 0; dnn_suspect(i); i++) {
        dnn_problem simpler = *problem;
        if (dnn_problem_simplify(&simpler, i) && has_engine(lane, &simpler))
            return dnn_suspect(i);
    }
    return NULL;
}
