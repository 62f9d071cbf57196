/* docs/ops.md names every op, and in each op's entry every attribute and choice. */
#include "ops.h"
#include "support/support.h"

/* The text under the heading that names the op, or else its row of a table. */
static char *entry_of(const char *page, const char *op) {
    static const char *const marks[][3] = {{"### ", "\n", "\n#"},
                                           {"### ", ", ", "\n#"},
                                           {", ", "\n\n", "\n#"},
                                           {"\n| `", "` |", "\n"}};
    for (int i = 0; i < TEST_COUNT(marks); i++) {
        char *mark = test_format("%s%s%s", marks[i][0], op, marks[i][1]);
        const char *start = strstr(page, mark);
        free(mark);
        if (start)
            return test_format("%.*s", (int)(strstr(start + 1, marks[i][2]) - start), start);
    }
    return NULL;
}

static void assert_names(const char *entry, const char *op, const char *word, size_t length) {
    char *quoted = test_format("`%.*s`", (int)length, word);
    ck_assert_msg(strstr(entry, quoted), "the entry of %s does not name %s", op, quoted);
    free(quoted);
}

START_TEST(the_page_names_everything) {
    char *page = test_read_file(SOURCE_DIR "/docs/ops.md", NULL);
    ck_assert_ptr_nonnull(graft_op_at(0));
    for (size_t index = 0; graft_op_at(index); index++) {
        const op_def *op = graft_op_at(index);
        char *entry = entry_of(page, op->name);
        ck_assert_msg(entry, "%s has no entry", op->name);
        for (size_t i = 0; i < op->attr_count; i++) {
            assert_names(entry, op->name, op->attrs[i].name, strlen(op->attrs[i].name));
            for (const char *choice = op->attrs[i].choices; choice && *choice;) {
                size_t length = strcspn(choice, "|");
                assert_names(entry, op->name, choice, length);
                choice += length + (choice[length] == '|');
            }
        }
        free(entry);
    }
    free(page);
}
END_TEST

START_TEST(functions_are_found_by_name) {
    const char *function = NULL;
    ck_assert_str_eq(graft_op_find("relu", &function)->name, "unary");
    ck_assert_str_eq(function, "relu");
    ck_assert_str_eq(graft_op_find("or", &function)->name, "binary");
    ck_assert_str_eq(function, "or");
    ck_assert_str_eq(graft_op_find("conv", &function)->name, "conv");
    ck_assert_ptr_null(function);
    ck_assert_ptr_null(graft_op_find("convert", &function));
    ck_assert_ptr_null(graft_op_find("", &function));
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, the_page_names_everything);
    tcase_add_test(tests, functions_are_found_by_name);
}

int main(void) {
    return test_main("op docs", add);
}
