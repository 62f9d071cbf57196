/* Tiles against the whole picture. */
#include "scene.h"

#include <graft/tiles.h>
#include <math.h>

enum { RANDOM_GRAPHS = 300 };

static graft_runtime *runtime;

static void start(void) {
    runtime = test_runtime();
}

static void finish(void) {
    graft_runtime_destroy(runtime);
}

/* `nodes` lead from x to y, and may use the constant `one`. */
static graft_graph *picture_graph(const char *shape, const char *constants, const char *nodes) {
    return test_graph(runtime,
                      "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[%s]}],'constants':["
                      "%s{'name':'one','dtype':'f32','shape':[],'values':[1]}],'nodes':[%s],"
                      "'outputs':['y']}",
                      shape, constants, nodes);
}

static graft_status try_tiles(graft_graph *graph, const test_tensor *x, graft_tile_options tiling,
                              graft_tiles **tiles, graft_error *error) {
    graft_binding shape = {sizeof shape, .rank = x->rank};
    memcpy(shape.shape, x->shape, sizeof x->shape);
    tiling.size = sizeof tiling;
    return graft_tiles_create(graph, OPTIONS(.bindings = &shape, .binding_count = 1), &tiling,
                              tiles, error);
}

static test_tensor picture(int64_t channels, int64_t height, int64_t width, uint64_t seed) {
    test_tensor x = test_tensor_create(GRAFT_F32, 4, (int64_t[]){1, channels, height, width});
    test_fill_random(&x, &seed);
    return x;
}

static void run_tiles(graft_tiles *tiles, const test_tensor *x, test_tensor *y,
                      const graft_tile_run *how) {
    const graft_port *port = graft_tiles_output(tiles, 0);
    if (!y->data)
        *y = test_tensor_create(port->dtype, port->rank, port->shape);
    graft_error error;
    ck_assert_msg(!graft_tiles_run(tiles, &(graft_input){x->data, .bytes = x->bytes}, 1,
                                   &(graft_output){y->data, .bytes = y->bytes}, 1, how, &error),
                  "%s", error.message);
}

/* The largest difference of any element, since a seam is thin. */
static double gap_to_whole(graft_graph *graph, const test_tensor *x, const test_tensor *y) {
    graft_binding shape = {sizeof shape, .rank = x->rank};
    memcpy(shape.shape, x->shape, sizeof x->shape);
    graft_executor *executor;
    ck_assert(!graft_executor_create(graph, OPTIONS(.bindings = &shape, .binding_count = 1),
                                     &executor, NULL));
    test_tensors whole = test_run(executor, &(test_tensors){1, {*x}});
    ck_assert_mem_eq(whole.at->shape, y->shape, (size_t)y->rank * sizeof *y->shape);
    double gap = 0, largest = 1e-6;
    for (size_t i = 0; i < y->count; i++) {
        double own = fabs(test_get(y, i) - test_get(whole.at, i));
        gap = own <= gap ? gap : isnan(own) ? INFINITY : own;
        largest = fmax(largest, fabs(test_get(whole.at, i)));
    }
    test_tensors_free(&whole);
    graft_executor_destroy(executor);
    return gap / largest;
}

typedef struct network {
    char *constants, *nodes;
    int last; /* its values are v1, v2 and so on, with two channels each; v0 is x */
    int halvings;
    uint64_t random;
} network;

static int pick(network *net, int least, int most) {
    return (int)test_random_int(&net->random, least, most);
}

/* `more` is the rest of the list of inputs. */
GRAFT_PRINTF(4, 5)
static void add_node(network *net, const char *op, const char *more, const char *attrs, ...) {
    va_list arguments;
    va_start(arguments, attrs);
    char *text = test_vformat(attrs, arguments);
    va_end(arguments);
    test_append(&net->nodes, "{'op':'%s','inputs':['v%d'%s],'outputs':['v%d'],'attrs':{%s}},", op,
                net->last, more, net->last + 1, text);
    net->last++;
    free(text);
}

static const char *add_weights(network *net, int out, int in, int height, int width) {
    static char name[32];
    snprintf(name, sizeof name, ",'w%d'", net->last);
    test_append(&net->constants, "{'name':%s,'dtype':'f32','shape':[%d,%d,%d,%d],'values':[",
                name + 1, out, in, height, width);
    for (int i = 0; i < out * in * height * width; i++)
        test_append(&net->constants, "%s%d", i ? "," : "", pick(net, 0, 1) ? 1 : -2);
    test_append(&net->constants, "]},");
    return name;
}

static void add_layer(network *net) {
    static const char *const modes[] = {"nearest", "linear", "cubic"};
    static const char *const coordinates[] = {"half_pixel", "asymmetric", "tf_half_pixel_for_nn"};
    static const char *const borders[] = {"constant", "reflect", "edge"};
    static const double scales[] = {2, 3, 1.5, 0.5, 0.75};
    int kind = pick(net, 0, 7), a = pick(net, 1, 4), b = pick(net, 1, 4), c = pick(net, 0, 2);
    int stride = net->halvings < 2 ? pick(net, 1, 3) : 1, from = net->last, d = pick(net, 0, 2);
    char skip[32];
    snprintf(skip, sizeof skip, ",'v%d'", from);
    net->halvings += stride > 1;
    if (kind <= 1)
        add_node(net, "conv", add_weights(net, 2, 2, a, b),
                 "'transposed':%s,'stride':[%d,%d],'dilation':%d,'padding':[%d,%d,%d,1]",
                 kind ? "true" : "false", stride, 1 + (stride > 1), 1 + c / 2, c, d, a / 2);
    else if (kind == 2)
        add_node(net, "pool", "",
                 "'function':'%s','kernel':3,'stride':%d,'padding':%d,'ceil_mode':%s",
                 a % 2 ? "max" : "average", stride, c % 2, b % 2 ? "true" : "false");
    else if (kind == 3)
        add_node(net, "resize", "",
                 "'mode':'%s','coordinates':'%s','scales':[1,1,%g,%g],'antialias':%s", modes[c],
                 coordinates[d], scales[stride > 1 ? a : 0], scales[stride > 1 ? b : 2],
                 a % 2 ? "true" : "false");
    else if (kind == 4)
        add_node(net, "pad", "", "'mode':'%s','padding':[0,0,%d,%d,0,0,%d,%d]", borders[c], a - 2,
                 b, d, a);
    else if (kind == 5)
        add_node(net, "slice", "", "'axes':[2,3],'starts':[%d,%d],'ends':[-%d,9999],'steps':[%d,1]",
                 c, d, a, stride);
    else if (kind == 6)
        add_node(net, "conv", add_weights(net, 8, 2, 1, 2), "'groups':1");
    else
        add_node(net, "conv", add_weights(net, 2, 2, 3, 3), "'padding':%d,'dilation':%d", a, a);
    if (kind == 6)
        add_node(net, "depth_to_space", "", "'block':2");
    if (kind == 7)
        add_node(net, "max", skip, "%s", "");
}

static graft_graph *random_graph(network *net) {
    test_append(&net->constants, "%s", "");
    test_append(&net->nodes, "{'op':'identity','inputs':['x'],'outputs':['v0']},");
    for (int layers = pick(net, 1, 4); layers--;)
        add_layer(net);
    test_append(&net->nodes, "{'op':'identity','inputs':['v%d'],'outputs':['y']}", net->last);
    return picture_graph("1,2,'H','W'", net->constants, net->nodes);
}

/* With the smallest tiles that are allowed, and then after a stroke of a brush. */
START_TEST(tiles_give_the_whole_result) {
    network net = {.random = (uint64_t)_i};
    graft_graph *graph = random_graph(&net);
    test_tensor x = picture(2, pick(&net, 70, 110), pick(&net, 70, 110), 1), y = {0};
    graft_tiles *tiles;
    graft_error error;
    uint32_t tile = (uint32_t)pick(&net, 4, 24);
    while (try_tiles(graph, &x, (graft_tile_options){.tile = tile++}, &tiles, &error))
        ck_assert_msg(strstr(error.message, "too small"), "%s in %s", error.message, net.nodes);
    run_tiles(tiles, &x, &y, NULL);
    ck_assert_msg(gap_to_whole(graph, &x, &y) < 1e-4, "tile %u of %s", tile - 1, net.nodes);

    for (int stroke = 0; stroke < 3; stroke++) {
        graft_rectangle brush = {pick(&net, 0, (int)x.shape[3] - 3), stroke ? pick(&net, 0, 66) : 3,
                                 3, 2};
        for (int64_t row = brush.y; row < brush.y + brush.height; row++)
            for (int64_t column = brush.x; column < brush.x + brush.width; column++)
                test_set(&x, (size_t)(row * x.shape[3] + column), 5 + stroke);
        run_tiles(tiles, &x, &y, &(graft_tile_run){sizeof(graft_tile_run), .changed = &brush});
        ck_assert_msg(gap_to_whole(graph, &x, &y) < 1e-4, "the brush in %s", net.nodes);
    }
    graft_tiles_destroy(tiles);
    graft_graph_destroy(graph);
    free(x.data), free(y.data), free(net.nodes), free(net.constants);
}
END_TEST

#define BLUR(to)                                                                                   \
    "{'op':'pool','inputs':['x'],'outputs':['" to                                                  \
    "'],'attrs':{'function':'average','kernel':5,'padding':2}}"

typedef struct watcher {
    int calls, stop_at;
    int64_t final_rows;
    double share;
} watcher;

static bool watch(void *user, double share, int64_t final_rows) {
    watcher *own = user;
    ck_assert(share > own->share && final_rows >= own->final_rows);
    own->share = share;
    own->final_rows = final_rows;
    return ++own->calls != own->stop_at;
}

START_TEST(a_brush_costs_one_tile_and_a_run_can_be_cancelled) {
    graft_graph *graph = picture_graph("1,1,'H','W'", "", BLUR("y"));
    test_tensor x = picture(1, 100, 200, 1), y = {0};
    graft_tiles *tiles;
    ck_assert(!try_tiles(graph, &x, (graft_tile_options){.tile = 24}, &tiles, NULL));
    watcher seen = {0};
    graft_rectangle brush = {58, 38, 8, 8}, redone;
    graft_tile_run how = {sizeof how, .redone = &redone, .progress = watch, .user = &seen};
    run_tiles(tiles, &x, &y, &how);
    ck_assert(seen.calls == 5 * 10 && seen.share == 1 && seen.final_rows == 100);
    ck_assert_int_eq(graft_tiles_info(tiles)->overlap[0], 4);

    seen = (watcher){0};
    how.changed = &brush;
    run_tiles(tiles, &x, &y, &how);
    ck_assert_int_eq(seen.calls, 1);
    ck_assert_mem_eq(&redone, (&(graft_rectangle){56, 36, 12, 12}), sizeof redone);

    seen = (watcher){.stop_at = 3};
    how.changed = NULL;
    graft_input in = {x.data, .bytes = x.bytes};
    graft_output out = {y.data, .bytes = y.bytes};
    ck_assert_int_eq(graft_tiles_run(tiles, &in, 1, &out, 1, &how, NULL), GRAFT_CANCELLED);
    out.bytes--;
    ck_assert_int_eq(graft_tiles_run(tiles, &in, 1, &out, 1, NULL, NULL), GRAFT_INVALID);
    graft_tiles_destroy(tiles);
    graft_graph_destroy(graph);
    free(x.data), free(y.data);
}
END_TEST

static const char *const unbounded[] = {
    "{'op':'group_norm','name':'far','inputs':['x'],'outputs':['y']}",
    "{'op':'softmax','name':'far','inputs':['x'],'outputs':['y']}",
    "{'op':'pool','name':'far','inputs':['x'],'outputs':['m'],'attrs':{'function':'max'}},"
    "{'op':'mul','inputs':['x','m'],'outputs':['y']}",
    "{'op':'resize','name':'far','inputs':['x'],'outputs':['y'],'attrs':{'mode':'linear',"
    "'coordinates':'align_corners','scales':[1,1,2,2]}}",
    "{'op':'resize','name':'far','inputs':['x'],'outputs':['y'],'attrs':{'sizes':[1,1,32,32]}}",
    "{'op':'shape','inputs':['x'],'outputs':['s']},{'op':'random','inputs':['s'],'outputs':['r']},"
    "{'op':'add','name':'far','inputs':['x','r'],'outputs':['y']}",
    "{'op':'shape','inputs':['x'],'outputs':['s'],'attrs':{'start':3}},{'op':'cast','inputs':['s','"
    "x'],"
    "'outputs':['w']},{'op':'div','name':'far','inputs':['x','w'],'outputs':['y']}",
    "{'op':'shape','inputs':['x'],'outputs':['s']},{'op':'random','inputs':['s'],'outputs':['r']},"
    "{'op':'reduce','name':'far','inputs':['r'],'outputs':['m'],'attrs':{'function':'sum'}},"
    "{'op':'add','inputs':['x','m'],'outputs':['y']}",
    "{'op':'transpose','inputs':['x'],'outputs':['t'],'attrs':{'perm':[0,1,3,2]}},"
    "{'op':'add','name':'far','inputs':['x','t'],'outputs':['y']}",
    "{'op':'pad','name':'far','inputs':['x'],'outputs':['y'],'attrs':{'mode':'wrap',"
    "'padding':[0,0,1,1,0,0,1,1]}}"};

START_TEST(an_unbounded_reach_names_its_node) {
    graft_graph *graph = picture_graph("1,1,'H','W'", "", unbounded[_i]);
    test_tensor x = picture(1, 64, 64, 1), y = {0};
    graft_tiles *tiles;
    graft_error error;
    ck_assert_int_eq(try_tiles(graph, &x, (graft_tile_options){.tile = 32}, &tiles, &error),
                     GRAFT_UNSUPPORTED);
    test_assert_contains(error.message, "node 'far'");
    ck_assert(!try_tiles(graph, &x, (graft_tile_options){.tile = 64}, &tiles, NULL));
    run_tiles(tiles, &x, &y, NULL);
    ck_assert(gap_to_whole(graph, &x, &y) == 0);
    graft_tiles_destroy(tiles);
    graft_graph_destroy(graph);
    free(x.data), free(y.data);
}
END_TEST

START_TEST(an_output_that_only_has_the_size_is_refused) {
    graft_graph *graph = picture_graph("1,1,'H','W'", "",
                                       _i ? "{'op':'shape','inputs':['x'],'outputs':['y']}"
                                          : "{'op':'shape','inputs':['x'],'outputs':['s']},"
                                            "{'op':'expand','inputs':['one','s'],'outputs':['y']}");
    test_tensor x = {.rank = 4, .shape = {1, 1, 64, 64}};
    graft_tiles *tiles;
    assert_fails(try_tiles(graph, &x, (graft_tile_options){.tile = 32}, &tiles, &error),
                 GRAFT_UNSUPPORTED, "output 'y'");
    graft_graph_destroy(graph);
}
END_TEST

/* For a graph that is exact, and for one that must be blended. */
START_TEST(every_allocation_may_fail) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    graft_runtime_destroy(runtime);
    runtime = mock_runtime(&hooks);
    graft_graph *graph = picture_graph("1,1,'H','W'", "", _i ? unbounded[0] : BLUR("y"));
    test_tensor x = {.rank = 4, .shape = {1, 1, 40, 40}};
    for (long failing = 1; book.calls >= book.fail_at; failing++) {
        graft_tiles *tiles;
        book.fail_at = book.calls + failing;
        graft_status status = try_tiles(graph, &x, (graft_tile_options){0, 20, 4}, &tiles, NULL);
        ck_assert(status ? status == GRAFT_OUT_OF_MEMORY : graft_tiles_info(tiles)->blended == _i);
        graft_tiles_destroy(tiles);
    }
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    runtime = NULL;
    ck_assert_int_eq(book.blocks, 0);
}
END_TEST

/* Each tile gives its own mean, so on a slope the tiles differ by steps that blending must smooth.
 */
START_TEST(blending_leaves_no_step) {
    graft_graph *graph =
        picture_graph("1,1,'H','W'", "",
                      "{'op':'pool','inputs':['x'],'outputs':['m'],'attrs':{'function':'average'}},"
                      "{'op':'sub','inputs':['x','x'],'outputs':['z']},{'op':'add','inputs':['z','"
                      "m'],'outputs':['y']}");
    enum { HEIGHT = 75, WIDTH = 90, TILE = 32, OVERLAP = 8 };
    test_tensor x = picture(1, HEIGHT, WIDTH, 1), y = {0};
    for (size_t row = 0; row < HEIGHT; row++)
        for (size_t column = 0; column < WIDTH; column++)
            test_set(&x, row * WIDTH + column, (double)(row + column));
    graft_tiles *tiles;
    ck_assert(!try_tiles(graph, &x, (graft_tile_options){0, TILE, OVERLAP}, &tiles, NULL));
    ck_assert(graft_tiles_info(tiles)->blended);
    run_tiles(tiles, &x, &y, NULL);
    ck_assert_double_eq_tol(test_get(&y, 0), TILE - 1, 1e-3);
    ck_assert_double_eq_tol(test_get(&y, y.count - 1), HEIGHT + WIDTH - TILE - 1, 1e-3);
    double steepest = (double)(TILE - OVERLAP) / OVERLAP + 1e-3;
    for (size_t i = WIDTH; i < y.count; i++) {
        ck_assert_double_le(fabs(test_get(&y, i) - test_get(&y, i - WIDTH)), steepest);
        ck_assert(i % WIDTH == 0 || fabs(test_get(&y, i) - test_get(&y, i - 1)) <= steepest);
    }
    graft_tiles_destroy(tiles);
    graft_graph_destroy(graph);
    free(x.data), free(y.data);
}
END_TEST

START_TEST(a_model_of_fixed_size_covers_any_picture) {
    graft_graph *fixed = picture_graph("1,1,16,20", "", BLUR("y"));
    graft_graph *free_size = picture_graph("1,1,'H','W'", "", BLUR("y"));
    test_tensor x = picture(1, 45, 61, 1), y = {0}, small = picture(1, 3, 50, 2), narrow = {0};
    graft_tiles *tiles;
    ck_assert(!try_tiles(fixed, &x, (graft_tile_options){0}, &tiles, NULL));
    run_tiles(tiles, &x, &y, NULL);
    ck_assert(gap_to_whole(free_size, &x, &y) < 1e-6);
    graft_tiles_destroy(tiles);

    for (size_t i = 0; i < small.count; i++)
        test_set(&small, i, 7);
    ck_assert(!try_tiles(fixed, &small, (graft_tile_options){0}, &tiles, NULL));
    run_tiles(tiles, &small, &narrow, NULL);
    ck_assert(gap_to_whole(free_size, &small, &narrow) < 1e-6);
    graft_tiles_destroy(tiles);
    graft_graph_destroy(fixed);
    graft_graph_destroy(free_size);
    free(x.data), free(y.data), free(small.data), free(narrow.data);
}
END_TEST

START_TEST(frames_are_tiled_to_fit_the_memory_limit) {
    enum { HEIGHT = 301, WIDTH = 403, PITCH = 4 * WIDTH + 12, BYTES = 16 * HEIGHT * WIDTH };
    graft_binding frames[] = {
        {sizeof *frames, .rank = 4, .shape = {1, 3, HEIGHT, WIDTH}, .pixels = GRAFT_PIXELS_RGBA8},
        {sizeof *frames, .output = true, .pixels = GRAFT_PIXELS_BGRA8}};
    graft_executor_options options = {sizeof options, frames, 2, .backends = "cpu_simd,cpu_ref"};
    unsigned char *small = malloc((size_t)PITCH * HEIGHT), *tiled = malloc(BYTES),
                  *whole = malloc(BYTES);
    uint64_t seed = 1;
    for (int i = 0; i < PITCH * HEIGHT; i++)
        small[i] = (unsigned char)test_random(&seed);
    graft_input in = {small, (size_t)PITCH * HEIGHT, .row_pitch = PITCH};
    graft_graph *graph;
    graft_executor *executor;
    graft_tiles *tiles;
    ck_assert(!graft_graph_load(runtime, SOURCE_DIR "/graphs/upscale.json", NULL, &graph, NULL));
    graft_runtime_set_memory_limit(runtime, 6000000);
    ck_assert(!graft_tiles_create(graph, &options, NULL, &tiles, NULL));
    ck_assert_int_gt(graft_tiles_info(tiles)->count[1], 1);
    ck_assert_int_eq(graft_tiles_output(tiles, 0)->bytes, BYTES);
    ck_assert_int_eq(graft_tiles_output(tiles, 0)->shape[3], (int64_t)2 * WIDTH);
    ck_assert(
        !graft_tiles_run(tiles, &in, 1, &(graft_output){tiled, .bytes = BYTES}, 1, NULL, NULL));
    graft_runtime_set_memory_limit(runtime, 0);
    ck_assert(!graft_executor_create(graph, &options, &executor, NULL));
    ck_assert(!graft_run(executor, &in, 1, &(graft_output){whole, .bytes = BYTES}, 1, NULL));
    int gap = 0;
    for (int i = 0; i < BYTES; i++)
        gap |= abs(tiled[i] - whole[i]);
    ck_assert_int_le(gap, 1);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_tiles_destroy(tiles);
    free(small), free(tiled), free(whole);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_checked_fixture(tests, start, finish);
    tcase_add_loop_test(tests, tiles_give_the_whole_result, 0, RANDOM_GRAPHS);
    tcase_add_test(tests, a_brush_costs_one_tile_and_a_run_can_be_cancelled);
    tcase_add_loop_test(tests, an_unbounded_reach_names_its_node, 0, TEST_COUNT(unbounded));
    tcase_add_loop_test(tests, an_output_that_only_has_the_size_is_refused, 0, 2);
    tcase_add_loop_test(tests, every_allocation_may_fail, 0, 2);
    tcase_add_test(tests, blending_leaves_no_step);
    tcase_add_test(tests, a_model_of_fixed_size_covers_any_picture);
    tcase_add_test(tests, frames_are_tiled_to_fit_the_memory_limit);
}

int main(void) {
    return test_main("tiles", add);
}
