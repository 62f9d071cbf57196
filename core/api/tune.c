/* Tuning. Each backend is tried as the first one, and its result is checked. Those that are right
 * and not far slower are profiled, which suggests mixed plans. A race of whole runs then decides.
 */
#include "api/trial.h"
#include "api/verify.h"
#include "plan/mix.h"

#include <math.h>
#include <stdlib.h>

enum { FAR_SLOWER = 8, LEAST_PATIENCE = 50000, MOST_ROUNDS = 15, PROFILED_RUNS = 5 };
#define CLEARLY_FASTER 0.95
#define LONG_SHARE 0.75

/* The costs of moving between plans are estimates, so a second mix trusts them less. */
static const double cautions[] = {1, 8};

typedef struct contender {
    char name[NAME_MAX_BYTES + 1];
    tuning tried;
    choice first;
    trial timed;
    double times[MOST_ROUNDS]; /* in milliseconds */
    size_t rounds;
    graft_reason dropped; /* why it is out of the race, or empty */
    bool out_of_time;     /* the budget ended before it was judged */
} contender;

typedef struct tuner {
    test_bed bed;
    trial survey; /* it gives the order of backends, and is never run */
    backend_order *order;
    const char **rejections;
    contender *field; /* the default order, each backend, and the mixes */
    size_t field_size;
    double fastest; /* first run, in microseconds */
    run_check check;
    double reference_share; /* of the time that is left */
    bool disputed;          /* two results differ, and the reference has not finished */
    fault *raised;
} tuner;

typedef struct result {
    graft_tuning public; /* first */
    graft_runtime *runtime;
    region memory;
} result;

static void allow(tuner *work, double share_of_rest) {
    double now = graft_os_microseconds();
    work->bed.deadline = now + share_of_rest * (work->bed.start + work->bed.budget - now);
}

static bool is_racing(const contender *each) {
    return each->timed.executor;
}

static bool is_out(const contender *each) {
    return each->dropped.text[0];
}

/* A contender's failure is its own, but the host's cancelling and its bad inputs end everything. */
static bool drop(tuner *work, contender *failed, fault *cause) {
    graft_status status = graft_conclude(false, cause, NULL, NULL);
    graft_trial_close(&failed->timed);
    graft_fail(&failed->dropped, status, NULL, "%.400s", cause->error.message);
    failed->out_of_time =
        status == GRAFT_CANCELLED && graft_os_microseconds() >= work->bed.start + work->bed.budget;
    if (work->bed.cancelled)
        return RAISE(work->raised, GRAFT_CANCELLED, "tuning was cancelled");
    return status != GRAFT_INVALID ||
           INVALID(work->raised, "%s; give tuning typical inputs", cause->error.message);
}

static const char *runner_at(const plan *planned, size_t position) {
    const step *runs = scheduled_at(planned, position)->step;
    return runs->by ? runs->by->name : "";
}

static bool same_placement(const graft_executor *a, const graft_executor *b) {
    for (size_t i = 0; i < a->first.program.schedule.count; i++)
        if (strcmp(runner_at(&a->first.plan, i), runner_at(&b->first.plan, i)) != 0)
            return false;
    return !a->first.program.is_later;
}

/* ---- Checking ---- */

/* A second try is for a driver that compiles in the first run, a device that has to wake, and a
 * thread that the system has put aside. `spent` grows to the run's microseconds; without it,
 * the run may be as slow as the budget allows. */
static bool run_in_time(tuner *work, const trial *tried, double *spent, fault *cause) {
    for (int tries = 2;;) {
        double start = graft_os_microseconds();
        allow(work, 1);
        double end = work->bed.deadline;
        if (spent && work->fastest)
            work->bed.deadline =
                fmin(end, start + fmax(FAR_SLOWER * work->fastest, LEAST_PATIENCE));
        bool ran = graft_trial_run(&work->bed, tried, cause);
        if (ran && spent)
            *spent = fmax(*spent, graft_os_microseconds() - start);
        if (cause->status != GRAFT_CANCELLED)
            return ran;
        cause->status = GRAFT_OK;
        if (!--tries || work->bed.cancelled || work->bed.deadline == end)
            return RAISE(cause, GRAFT_CANCELLED, "over %s",
                         graft_time_text(fmax(work->bed.deadline - start, 0) / 1e3).text);
    }
}

/* Where the reference is too slow, the first result stands in for it, as long as all agree. */
static bool judge(tuner *work, const trial *tried, fault *cause) {
    run_check *check = &work->check;
    allow(work, work->reference_share);
    if (!check->expected && !graft_expect_reference(check, tried->executor, &(fault){0})) {
        graft_check_clear(check);
        return graft_expect_outputs(check, tried->executor, tried->outputs);
    }
    graft_comparison worst;
    allow(work, LONG_SHARE); /* only a result that looks wrong takes any time */
    if (graft_check_outputs(check, tried->executor, tried->outputs, &worst, cause))
        return true;
    work->disputed |= cause->status == GRAFT_MISMATCH && !check->reference;
    return false;
}

/* Another backend that has a part in the plan and has not proved itself, or NULL. */
static contender *find_suspect(const tuner *work, const contender *judged,
                               const graft_executor *ran) {
    for (contender *each = work->field + 1; each < work->field + work->field_size; each++) {
        if (each == judged || is_racing(each) || each->first.backend == NONE)
            continue;
        for (const stage *at = &ran->first; at; at = at->later)
            for (const step *done = at->plan.prepared; done; done = done->prepared_before)
                if (strcmp(done->by->name, each->name) == 0)
                    return each;
    }
    return NULL;
}

/* Whether the contender's result is right. If it is wrong, `culprit` is the backend to blame, or
 * NULL if that is unknown. To find it, suspects are left out one by one. */
static bool check(tuner *work, contender *each, double *spent, contender **culprit, fault *cause) {
    trial checked = {0};
    allow(work, 1);
    bool ran =
        (graft_bed_goes_on(&work->bed) || RAISE(cause, GRAFT_CANCELLED, "not tried in time")) &&
        graft_trial_open(&work->bed, TRIAL_CHECKED, &each->tried, &checked, cause) &&
        run_in_time(work, &checked, spent, cause);
    bool right = ran && judge(work, &checked, cause);
    bool wrong =
        ran && cause->status == GRAFT_MISMATCH && !work->disputed && each->first.backend != NONE;
    contender *suspect = wrong ? find_suspect(work, each, checked.executor) : NULL;
    graft_trial_close(&checked);
    *culprit = wrong ? each : NULL;
    if (!suspect)
        return right;
    work->rejections[suspect->first.backend] = "it is under suspicion";
    if (check(work, each, NULL, culprit, &(fault){0}))
        *culprit = suspect;
    work->rejections[suspect->first.backend] = NULL;
    return false;
}

/* Leaves the contender racing or out. False only if tuning must end. */
static bool qualify(tuner *work, contender *each) {
    fault cause = {0};
    contender *culprit;
    double spent = 0;
    if (check(work, each, &spent, &culprit, &cause) &&
        graft_trial_open(&work->bed, TRIAL_TIMED, &each->tried, &each->timed, &cause) &&
        run_in_time(work, &each->timed, &spent, &cause)) {
        work->fastest = work->fastest ? fmin(work->fastest, spent) : spent;
        return true;
    }
    if (!culprit)
        return drop(work, each, &cause);
    return (work->rejections[culprit->first.backend] =
                graft_region_string(&work->bed.memory, cause.error.message)) &&
           drop(work, culprit, &cause) && (culprit == each || qualify(work, each));
}

static contender *enter(tuner *work, const char *name, size_t place) {
    contender *added = &work->field[work->field_size++];
    *added = (contender){.first = {0, place, ""}};
    added->tried = (tuning){&added->first, 1, work->rejections, NULL, work->order};
    graft_append(added->name, sizeof added->name, "%s", name);
    return added;
}

static void clear_field(tuner *work) {
    while (work->field_size)
        graft_trial_close(&work->field[--work->field_size].timed);
    graft_check_clear(&work->check);
}

static bool is_worth_trying(const candidate *entry) {
    return entry->status == GRAFT_OK && !(entry->plugin->flags & GRAFT_PLUGIN_REFERENCE) &&
           !(entry->by_tuning_only && entry->session->answer.emulated);
}

/* Later backends are the plainer ones, on which the earlier fall back, so they are judged first.
 * Those that the host has not asked for count as the earliest. */
static bool qualify_backends(tuner *work) {
    const list *order = &work->order->candidates;
    clear_field(work);
    work->disputed = false;
    enter(work, "the default order", NONE);
    for (size_t turn = 0; turn < 2 * order->count; turn++) {
        candidate *entry = order->items[turn % order->count];
        if (!graft_candidate_reach(work->order, entry))
            return false;
        if (entry->by_tuning_only == (turn < order->count) && is_worth_trying(entry))
            enter(work, entry->name, turn % order->count);
    }
    for (contender *each = work->field + work->field_size - 1; each > work->field; each--)
        if (!work->disputed && !is_out(each) && !qualify(work, each))
            return false;
    return true;
}

/* The earliest backend that the host has asked for, or with `on_host` the earliest that needs no
 * device. NULL if there is none. */
static const contender *find_earliest(const tuner *work, bool on_host) {
    for (const contender *each = work->field + 1;
         each < work->field + work->field_size && each->first.backend != NONE; each++) {
        const candidate *entry = work->order->candidates.items[each->first.backend];
        if (!entry->by_tuning_only && !(on_host && entry->plugin->domain))
            return each;
    }
    return NULL;
}

/* The default is most often the plan of its first backend, which then races in its name. */
static bool qualify_default(tuner *work, contender **incumbent) {
    fault cause = {0};
    contender *own = *incumbent = work->field;
    if (!graft_trial_open(&work->bed, TRIAL_TIMED, &own->tried, &own->timed, &cause))
        return drop(work, own, &cause);
    for (contender *each = own + 1; each < work->field + work->field_size; each++)
        if (*incumbent == own && is_racing(each) &&
            same_placement(own->timed.executor, each->timed.executor))
            *incumbent = each;
    graft_trial_close(&own->timed);
    return *incumbent != own || qualify(work, own);
}

/* ---- Mixing ---- */

/* Leaves each step with its least time, which is the one that noise disturbs least. Waiting after
 * each step slows a device, so the times are scaled to those of a whole run. */
static bool profile(tuner *work, const contender *each, trial *profiled, fault *cause) {
    double whole, sum = 0, ignored;
    if (!graft_trial_time(&each->timed, &whole, cause) ||
        !graft_trial_open(&work->bed, TRIAL_PROFILED, &each->tried, profiled, cause))
        return false;
    const list *steps = &profiled->executor->first.plan.steps;
    double *least = NEW(&profiled->memory, double, steps->count);
    for (int run = 0; least && run < PROFILED_RUNS && (!run || graft_bed_goes_on(&work->bed));
         run++) {
        if (!graft_trial_time(profiled, &ignored, cause))
            return false;
        sum = 0;
        for (size_t i = 0; i < steps->count; i++) {
            double time = ((const step *)steps->items[i])->milliseconds;
            sum += least[i] = run ? fmin(least[i], time) : time;
        }
    }
    for (size_t i = 0; least && i < steps->count; i++)
        ((step *)steps->items[i])->milliseconds = least[i] * (sum > whole ? whole / sum : 1);
    return least;
}

static bool enter_mixes(tuner *work, const timed_plan *plans, size_t count) {
    size_t choices_before = 1;
    for (size_t i = 0; count > 1 && i < COUNT_OF(cautions); i++) {
        tuning mixed = {.rejections = work->rejections, .order = work->order};
        if (!graft_mix_plans(plans, count, cautions[i], &work->bed.memory, &mixed))
            return false;
        if (mixed.choice_count <= 1 || mixed.choice_count == choices_before)
            break;
        choices_before = mixed.choice_count;
        contender *added = enter(work, i ? "a coarser mix" : "a mix", NONE);
        added->tried = mixed;
        if (!qualify(work, added))
            return false;
    }
    return true;
}

static bool qualify_mixes(tuner *work) {
    size_t singles = work->field_size, count = 0, racing = 0;
    trial *profiled = NEW(&work->bed.memory, trial, singles);
    timed_plan *plans = NEW(&work->bed.memory, timed_plan, singles);
    for (size_t i = 1; i < singles; i++)
        racing += is_racing(&work->field[i]);
    if (!profiled || !plans || racing < 2 || work->survey.executor->first.program.is_later)
        return profiled && plans;
    allow(work, 1.0 / 3);
    for (size_t i = 1; i < singles && graft_bed_goes_on(&work->bed); i++) {
        const contender *each = &work->field[i];
        if (is_racing(each) && profile(work, each, &profiled[i], &(fault){0}))
            plans[count++] =
                (timed_plan){&profiled[i].executor->first.plan, each->name, each->first.backend};
    }
    bool entered = enter_mixes(work, plans, count);
    for (size_t i = 1; i < singles; i++)
        graft_trial_close(&profiled[i]);
    return entered;
}

/* ---- The race ---- */

/* Turns are interleaved, so that a disturbance slows every contender alike. */
static bool race(tuner *work) {
    allow(work, 1);
    for (size_t round = 0; round < MOST_ROUNDS; round++) {
        double start = graft_os_microseconds();
        for (contender *each = work->field; each < work->field + work->field_size; each++) {
            fault cause = {0};
            if (is_racing(each) &&
                !graft_trial_time(&each->timed, &each->times[each->rounds++], &cause) &&
                !drop(work, each, &cause))
                return false;
        }
        if (!graft_bed_goes_on(&work->bed) ||
            2 * graft_os_microseconds() - start > work->bed.deadline)
            break;
    }
    return !work->bed.cancelled || RAISE(work->raised, GRAFT_CANCELLED, "tuning was cancelled");
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_of(const contender *each) {
    double times[MOST_ROUNDS];
    memcpy(times, each->times, sizeof times);
    qsort(times, each->rounds, sizeof *times, ascending);
    return times[(each->rounds - 1) / 2];
}

static bool is_clearly_faster(const contender *challenger, const contender *incumbent) {
    size_t wins = 0;
    for (size_t i = 0; i < challenger->rounds; i++)
        wins += challenger->times[i] < incumbent->times[i];
    return 3 * wins >= 2 * challenger->rounds &&
           median_of(challenger) < CLEARLY_FASTER * median_of(incumbent);
}

/* ---- The result ---- */

/* As "vulkan 4.1 ms, cpu_simd 0.9 ms", or with a line for each. */
static const char *list_times(const tuner *work, const char *before, const char *between,
                              const char *after, region *into) {
    size_t capacity = (work->field_size + 1) * sizeof(graft_error);
    char *text = NEW(into, char, capacity);
    for (const contender *each = work->field; text && each < work->field + work->field_size;
         each++) {
        bool rejected = each->first.backend != NONE && work->rejections[each->first.backend];
        if (is_racing(each) || is_out(each))
            graft_append(text, capacity, "%s%s%s%s%s", text[0] ? between : "", each->name, before,
                         rejected ? "rejected: " : "",
                         is_out(each) ? each->dropped.text : graft_time_text(median_of(each)).text);
    }
    if (text)
        graft_append(text, capacity, "%s", after);
    return text;
}

/* Trials fail once the plugins change, which says nothing of the contenders. */
static bool has_same_plugins(tuner *work) {
    trial last = {0};
    bool same = graft_trial_open(&work->bed, TRIAL_SURVEYED, &(tuning){.order = work->order}, &last,
                                 work->raised);
    graft_trial_close(&last);
    return same;
}

static bool write_result(tuner *work, const contender *winner, bool is_default, result *made) {
    graft_error verdict = {""};
    graft_append(verdict.message, sizeof verdict, "\nchosen: %s%s\n",
                 is_default ? work->field->name : winner->name,
                 work->disputed
                     ? ", since results differ and the reference needs more time to judge"
                 : work->check.reference ? ""
                                         : " (the reference was too slow to be compared with)");
    const char *times = list_times(work, " ", ", ", "", &work->bed.memory);
    choice only = {0, is_default ? NONE : winner->first.backend, times};
    tuning single = {&only, 1, work->rejections, NULL, work->order};
    made->public = (graft_tuning){sizeof made->public, NULL,
                                  list_times(work, ": ", "\n", verdict.message, &made->memory)};
    return times && made->public.summary && has_same_plugins(work) &&
           (made->public.text = graft_tuning_write(
                !is_default && winner->tried.choice_count > 1 ? &winner->tried : &single,
                work->order, &work->survey.executor->first.program, &made->memory));
}

static bool tune(tuner *work, result *made) {
    if (!graft_bed_open(&work->bed, work->raised) ||
        !graft_trial_open(&work->bed, TRIAL_SURVEYED, &(tuning){0}, &work->survey, work->raised))
        return false;
    work->order = &work->survey.executor->order;
    size_t backends = work->order->candidates.count;
    work->rejections = NEW(&work->bed.memory, const char *, backends);
    work->field = NEW(&work->bed.memory, contender, 1 + backends + COUNT_OF(cautions));
    work->check.inputs = work->bed.tensors;
    work->reference_share = 0.25;
    if (!work->rejections || !work->field || !qualify_backends(work))
        return false;
    work->reference_share = LONG_SHARE;
    if (work->disputed && !qualify_backends(work))
        return false;
    if (work->disputed) { /* nobody knows who is right, but a driver is the likelier to be wrong */
        const contender *safest = find_earliest(work, true);
        return race(work) &&
               write_result(work, safest, !safest || safest == find_earliest(work, false), made);
    }
    contender *incumbent;
    if (!qualify_default(work, &incumbent) || !qualify_mixes(work) || !race(work))
        return false;
    /* A default that there was no time for stays, unless its first backend is known to be bad. */
    const contender *winner = incumbent, *earliest = find_earliest(work, false);
    bool stays =
        incumbent->out_of_time && (!earliest || !is_out(earliest) || earliest->out_of_time);
    for (const contender *each = work->field; !stays && each < work->field + work->field_size;
         each++)
        if (is_racing(each) && (!is_racing(winner) || is_clearly_faster(each, winner)))
            winner = each;
    return write_result(work, winner, winner == incumbent, made);
}

graft_status graft_tune(const graft_executor *like, const graft_tune_options *options,
                        graft_tuning **tuned, graft_error *error) {
    if (tuned)
        *tuned = NULL;
    if (!like || !tuned)
        return graft_null_argument(__func__, error);
    heap *memory = &like->runtime->heap;
    fault raised = {.file = like->graph->name};
    tuner work = {.bed = {like, .memory.heap = memory}, .raised = &raised};
    work.check =
        (run_check){.memory.heap = memory, .goes_on = graft_bed_goes_on, .argument = &work.bed};
    if (!graft_read_sized(&work.bed.options, sizeof work.bed.options, options))
        return graft_misuse("graft_tune_options.size is not set", error);
    result *made = graft_heap_take_zeroed(memory, sizeof *made);
    if (!made)
        return graft_conclude(false, &raised, memory, error);
    graft_runtime_hold(made->runtime = like->runtime);
    made->memory.heap = memory;
    os_float_state host = graft_os_enter_default_floats();
    bool done = tune(&work, made);
    graft_os_leave_default_floats(host);
    clear_field(&work);
    graft_trial_close(&work.survey);
    graft_region_clear(&work.bed.memory);
    if (done)
        *tuned = &made->public;
    else
        graft_tuning_destroy(&made->public);
    return graft_conclude(done, &raised, memory, error);
}

void graft_tuning_destroy(graft_tuning *tuned) {
    result *made = (result *)tuned;
    if (!made)
        return;
    graft_runtime *runtime = made->runtime;
    graft_region_clear(&made->memory);
    graft_heap_give(&runtime->heap, made);
    graft_runtime_destroy(runtime);
}
