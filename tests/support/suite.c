/* Running a suite, and text. */
#include "support.h"

#include <stdio.h>

/* Long enough for a loaded machine under the sanitizers. */
enum { TIMEOUT_SECONDS = 300 };

int test_main(const char *name, void (*add)(TCase *tests)) {
    Suite *suite = suite_create(name);
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    add(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

char *test_vformat(const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = malloc(size);
    if (!text)
        abort();
    (void)vsnprintf(text, size, format, arguments);
    return text;
}

char *test_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = test_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void test_append(char **text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *tail = test_vformat(format, arguments);
    va_end(arguments);
    char *whole = test_format("%s%s", *text ? *text : "", tail);
    free(tail);
    free(*text);
    *text = whole;
}

char *test_read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file, "cannot open %s", path);
    ck_assert_int_eq(fseek(file, 0, SEEK_END), 0);
    long length = ftell(file);
    ck_assert(length >= 0 && fseek(file, 0, SEEK_SET) == 0);
    char *text = calloc((size_t)length + 1, 1);
    ck_assert(text && fread(text, 1, (size_t)length, file) == (size_t)length);
    (void)fclose(file);
    if (size)
        *size = (size_t)length;
    return text;
}
