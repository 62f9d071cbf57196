/* The schema offers what the op tables hold: every op, attribute, type, choice and default. */
#include "ops.h"
#include "support/support.h"

#include <cJSON.h>

static cJSON *schema;

static void read_schema(void) {
    char *text = test_read_file(SOURCE_DIR "/ops/graph.schema.json", NULL);
    schema = cJSON_Parse(text);
    free(text);
}

static void drop_schema(void) {
    cJSON_Delete(schema);
}

/* Follows keys such as "a/b/c", all of which must be there. */
static const cJSON *find(const cJSON *item, const char *path) {
    for (const char *rest = path; *rest; rest += *rest == '/') {
        char *key = test_format("%.*s", (int)strcspn(rest, "/"), rest);
        item = cJSON_GetObjectItemCaseSensitive(item, key);
        ck_assert_msg(item, "the schema lacks %s", path);
        rest += strlen(key);
        free(key);
    }
    return item;
}

/* As "a|b|c": the strings of a list, or else the `key` of each item that has one. */
static void assert_words(const cJSON *list, const char *key, const char *expected) {
    char *words = NULL;
    for (const cJSON *item = list->child; item; item = item->next) {
        const cJSON *word = key ? cJSON_GetObjectItemCaseSensitive(item, key) : item;
        if (word)
            test_append(&words, "%s%s", words ? "|" : "", word->valuestring);
        if (word && key)
            find(item, "description");
    }
    ck_assert_pstr_eq(words, expected);
    free(words);
}

static void check_attribute(const cJSON *entry, const graft_attr_spec *spec) {
    static const char *const types[] = {[GRAFT_ATTR_INT] = "#/definitions/int",
                                        [GRAFT_ATTR_BOOL] = "#/definitions/bool",
                                        [GRAFT_ATTR_FLOAT] = "#/definitions/float",
                                        [GRAFT_ATTR_INTS] = "#/definitions/ints",
                                        [GRAFT_ATTR_FLOATS] = "#/definitions/floats"};
    ck_assert_str_ne(find(entry, "description")->valuestring, "");
    if (spec->type == GRAFT_ATTR_STRING)
        assert_words(find(entry, "enum"), NULL, spec->choices);
    else
        ck_assert_str_eq(find(find(entry, "allOf")->child, "$ref")->valuestring, types[spec->type]);

    /* The op itself fills in a list's default. */
    const cJSON *usual = cJSON_GetObjectItemCaseSensitive(entry, "default");
    if (!usual || spec->type == GRAFT_ATTR_INTS)
        return;
    ck_assert(!spec->required);
    if (spec->type == GRAFT_ATTR_STRING)
        ck_assert_str_eq(usual->valuestring, find(entry, "enum")->child->valuestring);
    else
        ck_assert_double_eq(cJSON_IsTrue(usual) ? 1 : usual->valuedouble, spec->default_number);
}

/* The first `skipped` attributes are not the node's to give. */
static void check_attributes(const char *rule, const op_def *op, size_t skipped) {
    char *path = test_format("definitions/op_%s/properties/attrs/properties", rule);
    const cJSON *entries = find(schema, path);
    ck_assert_int_eq(cJSON_GetArraySize(entries), (int)(op->attr_count - skipped));
    for (size_t i = skipped; i < op->attr_count; i++)
        check_attribute(find(entries, op->attrs[i].name), &op->attrs[i]);
    free(path);
}

START_TEST(every_op_and_attribute_is_offered_and_described) {
    char *names = NULL;
    for (size_t i = 0; graft_op_at(i); i++) {
        check_attributes(graft_op_at(i)->name, graft_op_at(i), 0);
        test_append(&names, "%s%s", i ? "|" : "", graft_op_at(i)->name);
    }
    const char *function;
    const op_def *unary = graft_op_find("unary", &function);
    const op_def *binary = graft_op_find("binary", &function);
    check_attributes("unary_function", unary, 1);
    check_attributes("binary_function", binary, 1);
    test_append(&names, "|%s|%s", unary->attrs[0].choices, binary->attrs[0].choices);
    assert_words(find(schema, "definitions/node/properties/op/anyOf"), "const", names);
    free(names);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_checked_fixture(tests, read_schema, drop_schema);
    tcase_add_test(tests, every_op_and_attribute_is_offered_and_described);
}

int main(void) {
    return test_main("schema", add);
}
