/* Plans as values, which takes the core's own headers; and which device gets the host's queue. */
#include "scene.h"

#include "api/executor.h"
#include "run/buffers.h"
#include "run/run.h"

#define NETWORK                                                                                    \
    "x[1,4,6,6];w:[4,4,3,3];a=conv x w {'padding':1};b=tanh a;c=concat b x {'axis':1};"            \
    "f=reshape c {'shape':[8,36]};y=softmax f;"

/* A further plan of an executor's program, with backends and a run of its own. */
typedef struct other_plan {
    region memory;
    graft_executor_options options;
    backend_order order;
    exclusions excluded;
    location *port_locations[2];
    port_buffer ports[2];
    plan plan;
    run_state run;
    atomic_bool cancelled;
} other_plan;

static void make_other(other_plan *made, const plan *first, const char *backends) {
    fault raised = {0};
    *made = (other_plan){.memory.heap = first->memory.heap, .options = *first->basis.options};
    made->options.backends = backends;
    made->order = (backend_order){
        .runtime = first->basis.order->runtime, .memory = &made->memory, .options = &made->options};
    made->port_locations[0] = made->port_locations[1] = &made->order.host;
    made->plan.basis = first->basis;
    made->plan.basis.order = &made->order;
    made->plan.basis.options = &made->options;
    made->plan.basis.excluded = &made->excluded;
    made->plan.basis.port_locations = made->port_locations;
    made->run.plan = &made->plan;
    made->run.cancelled = &made->cancelled;
    made->run.ports = made->ports;
    ck_assert(graft_order_build(&made->order, &raised));
    ck_assert_msg(graft_plan_make(&made->plan, false, &raised), "%s", raised.error.message);
}

static void release_other(other_plan *over) {
    graft_plan_release(&over->plan);
    graft_order_release(&over->order);
    graft_region_clear(&over->memory);
}

static uint64_t add_bytes(uint64_t hash, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
    return hash;
}

static uint64_t hash_of(const program *bound) {
    uint64_t hash = add_bytes(0, bound, sizeof *bound);
    for (size_t i = 0; i < bound->nodes.count; i++) {
        const node *each = bound->nodes.items[i];
        hash = add_bytes(hash, each, sizeof *each);
        for (size_t j = 0; j < each->bound.input_count + each->bound.output_count; j++)
            if (graft_tensor_at(&each->bound, j))
                hash = add_bytes(hash, graft_tensor_at(&each->bound, j), sizeof(value));
    }
    return hash;
}

static test_tensor begin_run(run_state *run, const scene *in) {
    const test_tensor *x = &in->inputs.at[0], *like = &in->expected.at[0];
    test_tensor y = test_tensor_create(like->dtype, like->rank, like->shape);
    ck_assert(graft_buffers_take(run, &(graft_input){x->data, .bytes = x->bytes}, 1,
                                 &(graft_output){y.data, .bytes = y.bytes}, 1, NULL));
    graft_run_begin(run, false, false);
    return y;
}

START_TEST(two_plans_of_one_program_run_at_once) {
    static const char *const lists[][2] = {
        {"cpu_simd", "cpu_ref"}, {"vault", "cpu_simd"}, {"cpu_simd", "cpu_simd"}};
    scene s = scene_of_text(NETWORK);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "mock"));
    const plan *own = &executor->first.plan;
    const uint64_t before = hash_of(own->basis.program);
    other_plan others[2];
    test_tensors results = {.count = 2};
    for (int i = 0; i < 2; i++) {
        make_other(&others[i], own, lists[_i][i]);
        results.at[i] = begin_run(&others[i].run, &s);
    }
    /* They take turns, a step at a time. */
    int turns = 0;
    for (int over = 0; over < 2; turns++) {
        over = 0;
        for (int i = 0; i < 2; i++)
            over +=
                graft_run_proceed(&others[i].run, (allowance){.host_work = true, .timed = true});
    }
    ck_assert_int_gt(turns, 1);
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(others[i].run.status, GRAFT_OK);
        ck_assert_double_le(test_error(&results.at[i], &s.expected.at[0]), 1e-5);
        ck_assert_str_eq(scheduled_at(&others[i].plan, 0)->step->by->name, lists[_i][i]);
        release_other(&others[i]);
        assert_right(&s, executor);
    }
    ck_assert(test_ran_on(executor, "a", "mock"));
    ck_assert_uint_eq(hash_of(own->basis.program), before);
    test_tensors_free(&results);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(the_hosts_queue_reaches_its_own_domain_alone) {
    static const struct {
        const char *domain, *taker;
    } cases[] = {{"cellar", "cellar"}, {"vault", "keeper"}, {NULL, "keeper"}, {"cuda", NULL}};
    const int row = _i / 2;
    scene s = scene_of_text(NETWORK);
    char domain[16] = "";
    if (cases[row].domain)
        memcpy(domain, cases[row].domain, strlen(cases[row].domain));
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "keeper,cellar", .queue = &s,
                                   .queue_domain = cases[row].domain ? domain : NULL));
    domain[0] = '?'; /* the executor has a copy */
    if (_i % 2) {
        graft_executor *parent = executor;
        mock.host_queue_count = 0;
        ck_assert_int_eq(scene_derive(parent, OPTIONS(), &executor, NULL), GRAFT_OK);
        graft_executor_destroy(parent);
    }
    assert_right(&s, executor);
    ck_assert(test_ran_on(executor, "a", "keeper") && test_ran_on(executor, "y", "cellar"));
    ck_assert_int_eq(mock.host_queue_count, cases[row].taker != NULL);
    ck_assert_pstr_eq(mock.host_queue_taker, cases[row].taker);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_queue_for_no_known_domain_is_logged) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    scene s = scene_of_node(mock_runtime(&hooks), "relu", "f32[2]", "");
    graft_executor_destroy(scene_executor(&s, OPTIONS(.queue = &s, .queue_domain = "vualt")));
    test_assert_contains(book.log, "the queue is not used: no plugin has the domain 'vualt'");
    scene_end(&s);
}
END_TEST

static void count_slowly(void *counts, size_t piece, uint32_t worker) {
    (void)worker;
    for (double start = graft_os_microseconds(); graft_os_microseconds() - start < 10;)
        ;
    atomic_fetch_add((atomic_int *)counts + piece, 1);
}

/* After a brief call, the caller begins alone, and shares what is left once that takes long. */
START_TEST(a_loop_that_outlasts_a_brief_call_does_each_piece_once) {
    enum { PIECES = 41 };
    graft_runtime_options options = {.size = sizeof options};
    pool threads = {0};
    team members;
    atomic_int counts[PIECES] = {0};
    graft_pool_init(&threads, &options);
    graft_team_init(&members, &threads, 3);
    members.was_brief = true;
    members.workers.parallel_for(&members.workers, PIECES, count_slowly, counts);
    ck_assert(members.busy_in);
    graft_team_rest(&members);
    ck_assert(!members.was_brief);
    for (int i = 0; i < PIECES; i++)
        ck_assert_int_eq(counts[i], 1);
    graft_pool_destroy(&threads);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, a_loop_that_outlasts_a_brief_call_does_each_piece_once);
    tcase_add_test(tests, a_queue_for_no_known_domain_is_logged);
    tcase_add_loop_test(tests, two_plans_of_one_program_run_at_once, 0, 3);
    tcase_add_loop_test(tests, the_hosts_queue_reaches_its_own_domain_alone, 0, 8);
}

int main(void) {
    return test_main("plans", add);
}
