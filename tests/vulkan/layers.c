#include "layers.h"

#include "core/scene.h"
#include "vulkan/session.h"

static void (*posing)(vulkan_features *features);

/* In place of the plugin's, which would fail where nothing runs, and takes long where it does. */
graft_status vulkan_self_test(vulkan_session *session, const graft_host *host,
                              const vulkan_features *features, graft_reason *reason) {
    (void)host, (void)features, (void)reason;
    if (posing)
        posing(&session->device->features);
    return GRAFT_OK;
}

graft_runtime *layer_runtime(void (*pose)(vulkan_features *features)) {
    graft_runtime_options options = {.size = sizeof options, .no_default_plugins = true};
    graft_runtime *runtime;
    posing = pose;
    assert_ok(graft_runtime_create(&options, &runtime, &error));
    assert_ok(
        graft_plugin_load(runtime, BUILD_DIR "/core/.libs/graft/cpu_ref" PLUGIN_SUFFIX, &error));
    assert_ok(graft_plugin_register(runtime, graft_vulkan_entry, &error));
    return runtime;
}

graft_graph *layer_graph(graft_runtime *runtime, const layer *l) {
    const char *const shapes[] = {l->x, l->w, l->bias};
    char *inputs = NULL, *names = test_format("'first'");
    for (int i = 0; i < TEST_COUNT(shapes) && shapes[i]; i++) {
        test_append(&inputs, "%s{'name':'in%d','dtype':'%s','shape':[%s]}", i ? "," : "", i,
                    l->dtype, shapes[i]);
        if (i)
            test_append(&names, ",'in%d'", i);
    }
    const char *border = l->channels_last ? "transpose" : "identity";
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'inputs':[%s],'outputs':['y'],'nodes':["
        "{'op':'%s','inputs':['in0'],'outputs':['first'],'attrs':{%s}},"
        "{'op':'%s','inputs':[%s],'outputs':['layer'],'attrs':{%s}},"
        "{'op':'leaky_relu','inputs':['layer'],'outputs':['last'],'attrs':{'alpha':0.5}},"
        "{'op':'%s','inputs':['last'],'outputs':['y'],'attrs':{%s}}]}",
        inputs, border, l->channels_last ? "'perm':[0,3,1,2]" : "", l->op, names, l->attrs, border,
        l->channels_last ? "'perm':[0,2,3,1]" : "");
    free(inputs);
    free(names);
    return graph;
}

graft_graph *attention_graph(graft_runtime *runtime, const char *dtype, int heads, int queries,
                             int keys, int depth) {
    return test_graph(runtime,
                      "{'graft':1,'outputs':['layer'],'inputs':["
                      "{'name':'q','dtype':'%s','shape':[%d,%d,%d]},"
                      "{'name':'k','dtype':'%s','shape':[%d,%d,%d]},"
                      "{'name':'v','dtype':'%s','shape':[%d,%d,%d]},"
                      "{'name':'m','dtype':'%s','shape':[%d,%d]}],'nodes':["
                      "{'op':'matmul','inputs':['q','k'],'outputs':['s'],"
                      "'attrs':{'transpose_b':true}},"
                      "{'op':'add','inputs':['s','m'],'outputs':['a']},"
                      "{'op':'softmax','inputs':['a'],'outputs':['p']},"
                      "{'op':'matmul','inputs':['p','v'],'outputs':['layer']}]}",
                      dtype, heads, queries, depth, dtype, heads, keys, depth, dtype, heads, keys,
                      depth, dtype, queries, keys);
}

graft_executor *layer_executor(graft_graph *graph, graft_executor_options options,
                               const test_tensors *inputs, size_t first_fixed) {
    graft_binding bindings[TEST_MAX_TENSORS];
    options.bindings = bindings;
    options.binding_count = test_fix_inputs(graph, inputs, first_fixed, bindings);
    options.size = sizeof options;
    options.backends = "vulkan";
    graft_executor *executor;
    assert_ok(graft_executor_create(graph, &options, &executor, &error));
    return executor;
}

char *layer_kernel(const graft_executor *executor) {
    graft_report *report;
    assert_ok(graft_report_create(executor, &report, &error));
    const int32_t step = test_find_node(report, "layer")->step;
    char *kernel = test_format("%s", "");
    for (size_t i = 0; i < report->node_count; i++)
        if (report->nodes[i]->step == step)
            test_append(&kernel, "%s", report->nodes[i]->kernel);
    graft_report_destroy(report);
    return kernel;
}
