/* The POSIX calls that the tests use and MinGW lacks. Every test for Windows is compiled with this
 * first. They run under Wine, so links, pipes and shell lines are left to the host's shell. */
#ifndef GRAFT_TESTS_WINDOWS_POSIX_H
#define GRAFT_TESTS_WINDOWS_POSIX_H

#include <io.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/stat.h>

/* Runs a line in the host's shell, in the working directory, and returns its status. */
int host_shell(const char *line);

#undef P_tmpdir
#define P_tmpdir "/tmp"
#define mkdir(path, mode) mkdir(path)
#define aligned_alloc(alignment, bytes) _aligned_malloc(bytes, alignment)
#define aligned_free _aligned_free

char *mkdtemp(char *pattern);
int symlink(const char *target, const char *path);
int mkfifo(const char *path, int mode);
int setenv(const char *name, const char *value, int replace);
int unsetenv(const char *name);
char *strsep(char **rest, const char *separators);
int feenableexcept(int traps);
int fedisableexcept(int traps);

/* What Linux keeps under /proc/self and in getrusage. */
int process_thread_count(void);
long process_peak_kilobytes(void);
int process_has_library(const char *part_of_name);

/* Check cannot fork here; cases.c stands in for that, and leaves out what left_out.txt names. */
#define _tcase_add_test windows_add_test /* NOLINT(bugprone-reserved-identifier) */

#endif
