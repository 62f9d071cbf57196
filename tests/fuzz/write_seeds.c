/* Writes the cases of other suites as seeds, into graph/, onnx/ and safetensors/ under the working
 * directory, and checks that every op is among them. */
#define _POSIX_C_SOURCE 200809L
#include "onnx/writer.h"
#include "ops.h"
#include "support/support.h"

#include <stdio.h>

static char *all_graphs;

static void save(const char *fuzzer, const char *source, int line, const void *bytes, size_t size) {
    char *path = test_format("%s/%s-%d", fuzzer, source, line);
    writer_save(path, bytes, size);
    free(path);
}

static void save_fixture(char *text, int line) {
    const char *fields[3];
    for (int i = 0; i < TEST_COUNT(fields); i++) {
        fields[i] = text;
        text += strcspn(text, "\t");
        *text++ = '\0';
    }
    char *json = test_node_json(fields[0], fields[1], fields[2]);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    save("graph", "fixture", line, json, strlen(json));
    test_append(&all_graphs, "%s", json);
    free(json);
}

static void save_case(char *description, int line) {
    if (strncmp(description, "opset", strlen("opset")) != 0)
        return;
    model_run run = {.job = plain_job()};
    onnx_text model = writer_model(&run, description);
    save("onnx", "case", line, model.data, model.size);
    onnx_import import = writer_import(description, GRAFT_OK);
    ck_assert_int_eq(remove("model.onnx"), 0);
    onnx_text graph = plain_text();
    onnx_text_add(&graph, import.json, import.json_size);
    if (import.weights) {
        onnx_text_add(&graph, "", 1);
        onnx_text_add(&graph, import.weights, import.weights_size);
        save("safetensors", "case", line, import.weights, import.weights_size);
    }
    save("graph", "case", line, graph.data, graph.size);
    test_append(&all_graphs, "%s", import.json);
    free(graph.data);
    free(model.data);
    onnx_import_free(&import);
    harness_free(&run);
}

static void for_each_line(const char *path, void (*visit)(char *text, int line)) {
    char *text = test_read_file(path, NULL);
    char *rest = NULL;
    int count = 0;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        visit(line, ++count);
    free(text);
}

START_TEST(every_op_gets_a_seed) {
    for_each_line(SOURCE_DIR "/tests/cpu_ref/fixtures.tsv", save_fixture);
    for_each_line(SOURCE_DIR "/tests/onnx/cases.txt", save_case);
    static const char *const kept[] = {SOURCE_DIR "/tests/fuzz/graph/other_ops",
                                       SOURCE_DIR "/tests/fuzz/graph/later_ops"};
    for (int i = 0; i < TEST_COUNT(kept); i++) {
        char *json = test_read_file(kept[i], NULL);
        test_append(&all_graphs, "%s", json);
        free(json);
    }
    for (size_t i = 0; graft_op_at(i); i++) {
        char *quoted = test_format("\"%s\"", graft_op_at(i)->name);
        ck_assert_msg(strstr(all_graphs, quoted), "no seed has the op %s", quoted);
        free(quoted);
    }
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, every_op_gets_a_seed);
}

int main(void) {
    return test_main("fuzz seeds", add);
}
