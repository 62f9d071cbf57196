/* Files take their places all or none, on file systems with unnamed files and without. */
#define _GNU_SOURCE
#include "../../tools/common/files.h"
#include "user.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static bool has_unnamed_files;

/* The linker sends files.c's calls of open here. */
int __wrap_open(const char *path, int flags, mode_t mode);
int __wrap_open(const char *path, int flags, mode_t mode) {
    errno = EOPNOTSUPP;
    return (flags & O_TMPFILE) == O_TMPFILE && !has_unnamed_files
               ? -1
               : openat(AT_FDCWD, path, flags, mode);
}
__typeof__(__wrap_open) __wrap_open64 __attribute__((alias("__wrap_open")));

static const char *const paths[] = {"out/new", "out/old", "last/new"};
enum { FILES = TEST_COUNT(paths) };

static void write_all(output_file *files) {
    graft_error error;
    shell(0, "mkdir out last; echo old >out/old");
    for (int i = 0; i < FILES; i++) {
        ck_assert(output_open(&files[i], paths[i], &error));
        fputs("new\n", files[i].stream);
        ck_assert(output_close(&files[i], &error));
    }
}

static void expect_folder(const char *names_and_contents) {
    shell(0, "ls -A out; cat out/*");
    ck_assert_str_eq(printed, names_and_contents);
}

START_TEST(all_take_their_places_or_none) {
    has_unnamed_files = _i % 2;
    bool last_fails = _i / 2;
    output_file files[FILES];
    graft_error error;
    write_all(files);
    if (last_fails)
        shell(0, "rm -r last");
    ck_assert(output_commit_all(files, FILES, &error) != last_fails);
    for (int i = 0; i < FILES; i++)
        output_discard(&files[i]);
    expect_folder(last_fails ? "old\nold\n" : "new\nold\nnew\nnew\n");
}
END_TEST

static void *interrupt(void *unused) {
    raise(SIGTERM);
    return unused;
}

/* The signal may reach any thread. */
START_TEST(a_signal_removes_named_temporary_files) {
    pid_t child = fork();
    if (child == 0) {
        signal(SIGTERM, SIG_DFL);
        has_unnamed_files = false;
        output_file files[FILES];
        write_all(files);
        shell(0, "ls out/.graft-*");
        pthread_t other;
        if (_i == 0)
            interrupt(NULL);
        else if (pthread_create(&other, NULL, interrupt, NULL) == 0)
            pthread_join(other, NULL);
        sleep(2);
        _exit(0);
    }
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
    expect_folder("old\nold\n");
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_loop_test(tests, all_take_their_places_or_none, 0, 4);
    tcase_add_loop_test(tests, a_signal_removes_named_temporary_files, 0, 2);
}

int main(void) {
    return test_main("files", add);
}
