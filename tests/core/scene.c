#include "scene.h"

#include <math.h>
#include <stdio.h>

const char small_modconv[] =
    "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[2,6,3,4]},"
    "{'name':'w','dtype':'f32','shape':[6,5,3,3]},{'name':'s','dtype':'f32','shape':[2]}],'nodes':["
    "{'op':'reshape','inputs':['s'],'outputs':['s5'],'attrs':{'shape':[2,1,1,1,1]}},"
    "{'op':'mul','inputs':['w','s5'],'outputs':['scaled']},"
    "{'op':'reshape','inputs':['scaled'],'outputs':['stacked'],'attrs':{'shape':[12,5,3,3]}},"
    "{'op':'reshape','inputs':['x'],'outputs':['x1'],'attrs':{'shape':[1,12,3,4]}},"
    "{'op':'conv','inputs':['x1','stacked'],'outputs':['up'],'attrs':{'transposed':true,"
    "'groups':2,'stride':2,'padding':1,'output_padding':1}},"
    "{'op':'reshape','inputs':['up'],'outputs':['y'],'attrs':{'shape':[2,5,6,8]}}],'outputs':['y']"
    "}";

static void find_answer(scene *in) {
    graft_executor *as_written =
        scene_executor(in, OPTIONS(.backends = "cpu_ref", .no_rewrites = true));
    in->expected = test_run(as_written, &in->inputs);
    graft_executor_destroy(as_written);
}

scene scene_of(graft_runtime *runtime, const char *json) {
    scene made = {.runtime = runtime, .graph = test_graph(runtime, "%s", json)};
    made.inputs = test_random_inputs(made.graph, 1);
    find_answer(&made);
    return made;
}

scene scene_of_node(graft_runtime *runtime, const char *op, const char *inputs, const char *attrs) {
    char *json = test_node_json(op, inputs, attrs);
    scene made = scene_of(runtime, json);
    free(json);
    return made;
}

static void add_item(const char *item, char **parts, uint64_t *random) {
    char name[32];
    char rest[512];
    char kind;
    ck_assert_int_eq(sscanf(item, " %31[a-z0-9]%c%511[^;]", name, &kind, rest), 3);
    bool is_node = kind == '=' && rest[0] >= 'a';
    char **part = &parts[kind == '[' ? 0 : is_node ? 2 : 1];
    test_append(part, "%s{'name':'%s',", **part ? "," : "", name);
    if (kind == '[') {
        test_append(part, "'dtype':'f32','shape':[%s}", rest);
    } else if (kind == ':') {
        long count = 1;
        for (char *at = rest; *at != ']';)
            count *= strtol(at + 1, &at, 10);
        test_append(part, "'dtype':'f32','shape':%s,'values':[", rest);
        for (long i = 0; i < count; i++)
            test_append(part, "%s%.3f", i ? "," : "", 1 + test_random_real(random) / 2);
        test_append(part, "]}");
    } else if (!is_node) {
        test_append(part, "'dtype':'f32','shape':[],'values':[%s]}", rest);
    } else {
        char *attrs = strchr(rest, '{');
        test_append(part, "'attrs':%s,'outputs':['%s'],", attrs ? attrs : "{}", name);
        *(attrs ? attrs : rest + strlen(rest)) = '\0';
        test_append(part, "'op':'%s','inputs':[", strtok(rest, " "));
        for (char *input, *comma = ""; (input = strtok(NULL, " ")); comma = ",")
            test_append(part, "%s'%s'", comma, input);
        test_append(part, "]}");
    }
}

scene scene_of_text(const char *text) {
    char *parts[] = {test_format("%s", ""), test_format("%s", ""), test_format("%s", "")};
    uint64_t random = 1;
    for (; *text; text = strchr(text, ';') + 1)
        add_item(text, parts, &random);
    char *json =
        test_format("{'graft':1,'inputs':[%s],'constants':[%s],'nodes':[%s],'outputs':['y']}",
                    parts[0], parts[1], parts[2]);
    scene made = scene_of(mock_runtime(NULL), json);
    for (int i = 0; i < 3; i++)
        free(parts[i]);
    free(json);
    return made;
}

scene scene_upscaler(graft_runtime *runtime, int64_t height, int64_t width) {
    scene made = {.runtime = runtime,
                  .shape = {sizeof made.shape, .rank = 4, .shape = {1, 3, height, width}}};
    assert_ok(graft_graph_load(runtime, UPSCALER, NULL, &made.graph, &error));
    made.inputs.at[made.inputs.count++] = test_tensor_create(GRAFT_F32, 4, made.shape.shape);
    test_fill_random(&made.inputs.at[0], &(uint64_t){1});
    find_answer(&made);
    return made;
}

void scene_end(scene *over) {
    graft_runtime_destroy(over->runtime);
    graft_graph_destroy(over->graph);
    graft_report_destroy(over->report);
    test_tensors_free(&over->inputs);
    test_tensors_free(&over->expected);
    ck_assert_int_eq(mock.kernels, 0);
    ck_assert_int_eq(mock.blocks, 0);
    ck_assert_int_eq(mock.devices, 0);
}

graft_executor *scene_executor(const scene *in, const graft_executor_options *options) {
    graft_executor_options own = *options;
    if (!own.bindings && in->shape.size) {
        own.bindings = &in->shape;
        own.binding_count = 1;
    }
    graft_executor *executor;
    assert_ok(graft_executor_create(in->graph, &own, &executor, &error));
    return executor;
}

graft_status scene_derive(const graft_executor *from, const graft_executor_options *edits,
                          graft_executor **executor, graft_error *error) {
    graft_executor_options options = {.size = sizeof options};
    graft_binding binding = {.size = sizeof binding};
    graft_executor_get_options(from, &options);
    options.backends = edits->backends ? edits->backends : options.backends;
    options.deny = edits->deny ? edits->deny : options.deny;
    if (edits->binding_count) {
        binding.name = edits->bindings->name;
        ck_assert_int_eq(graft_executor_get_binding(from, &binding, NULL), GRAFT_OK);
        memcpy(binding.shape, edits->bindings->shape, sizeof binding.shape);
        options.bindings = &binding;
        options.binding_count = 1;
    }
    return graft_executor_derive(from, &options, executor, error);
}

double scene_error(const scene *in, graft_executor *executor) {
    test_tensors results = test_run(executor, &in->inputs);
    double worst = 0;
    for (size_t i = 0; i < results.count; i++)
        worst = fmax(worst, test_error(&results.at[i], &in->expected.at[i]));
    test_tensors_free(&results);
    return worst;
}

static void refresh(scene *in, const graft_executor *executor) {
    graft_report_destroy(in->report);
    assert_ok(graft_report_create(executor, &in->report, &error));
}

const graft_node_info *scene_node(scene *in, const graft_executor *executor, const char *name) {
    refresh(in, executor);
    return test_find_node(in->report, name);
}

int scene_count(scene *in, const graft_executor *executor, const char *op) {
    refresh(in, executor);
    int count = 0;
    for (size_t i = 0; i < in->report->node_count; i++)
        count +=
            in->report->nodes[i]->step >= 0 && (!op || strcmp(in->report->nodes[i]->op, op) == 0);
    return count;
}

static void *allocate(void *user, size_t bytes, size_t alignment) {
    ledger *book = user;
    long call = ++book->calls;
    if (call == book->fail_at || (book->for_good && book->fail_at && call > book->fail_at))
        return NULL;
    book->blocks++;
    book->bytes += bytes;
    return aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

static void release(void *user, void *memory, size_t bytes) {
    ledger *book = user;
    book->blocks--;
    book->bytes -= bytes;
    aligned_free(memory);
}

static void note(void *user, graft_log_level level, const char *message) {
    ledger *book = user;
    size_t used = strlen(book->log);
    (void)snprintf(book->log + used, sizeof book->log - used, "%d %s\n", (int)level, message);
}

graft_runtime_options ledger_options(ledger *book) {
    return (graft_runtime_options){sizeof(graft_runtime_options), .threads = 2,       .user = book,
                                   .allocate = allocate,          .release = release, .log = note};
}
