/* Comes between the tests and Check, to leave out those that left_out.txt names. With
 * GRAFT_TEST_ISOLATE set it also gives each case a process of its own, as fork does elsewhere. */
#undef _tcase_add_test
#include <check.h>
#include <process.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define ONLY_CASE "GRAFT_TEST_ONLY_CASE"

static bool is_left_out(const char *name, bool quietly) {
    char line[256];
    FILE *list = fopen(SOURCE_DIR "/tests/windows/left_out.txt", "r");
    if (!list)
        abort();
    bool found = false;
    while (!found && fgets(line, sizeof line, list))
        found = strncmp(line, name, strlen(name)) == 0 && line[strlen(name)] == ':';
    fclose(list);
    if (found && !quietly)
        printf("LEFT OUT: %s", line);
    return found;
}

static intptr_t run_alone(int number, const char *verbosity) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    setenv(ONLY_CASE, text, 1);
    setenv("CK_VERBOSITY", verbosity, 1);
    fflush(stdout);
    return _spawnl(_P_WAIT, _pgmptr, "test", NULL);
}

static void run_in_new_process(int number) {
    intptr_t status = run_alone(number, "silent");
    if (status)
        run_alone(number, "normal"); /* only to show why */
    ck_assert_msg(status == 0, "its process ended with %#x", (unsigned)status);
}

void windows_add_test(TCase *tests, const TTest *test, int signal, int status, int first, int end);

void windows_add_test(TCase *tests, const TTest *test, int signal, int status, int first, int end) {
    static int count;
    const char *only = getenv(ONLY_CASE);
    if (is_left_out(test->name, only))
        return;
    int before = count;
    count += end - first;
    if (only) {
        int index = first + (int)strtol(only, NULL, 10) - before;
        if (index >= first && index < end)
            _tcase_add_test(tests, test, signal, status, index, index + 1);
    } else if (getenv("GRAFT_TEST_ISOLATE")) {
        TTest *launcher = malloc(sizeof *launcher);
        if (!launcher)
            abort();
        *launcher = (TTest){test->name, run_in_new_process, test->file, test->line};
        _tcase_add_test(tests, launcher, 0, 0, before, count);
    } else {
        _tcase_add_test(tests, test, signal, status, first, end);
    }
}
