/* The POSIX calls that the tests use and MinGW lacks. Every test for Windows is compiled with this
 * first. They run under Wine, so links, pipes and shell lines are left to the host's shell. */
#ifndef GRAFT_TESTS_WINDOWS_POSIX_H
#define GRAFT_TESTS_WINDOWS_POSIX_H

#include <ftw.h>
#include <io.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Runs a line in the host's shell, in the working directory, and returns its status. */
int host_shell(const char *line);

/* For the host's shell. */
#define SIGHUP 1
#define SIGKILL 9

#undef P_tmpdir
#define P_tmpdir "/tmp"
#define mkdir(path, mode) mkdir(path)
#define aligned_alloc(alignment, bytes) _aligned_malloc(bytes, alignment)
#define aligned_free _aligned_free

/* The tests walk a tree only to remove it. */
#define nftw(folder, visit, depth, flags) ((void)(visit), remove_tree(folder))
int remove_tree(const char *folder);

/* Wine's removes what a link leads to, and not the link. */
#define remove remove_link_or_file
int remove(const char *path);

/* MinGW's writes out every zero. */
#undef truncate
#define truncate truncate_sparsely
int truncate(const char *path, long long bytes);

/* One at a time, and its text is there only once it is closed. */
FILE *open_memstream(char **text, size_t *size);
#define fclose close_any_stream
int fclose(FILE *stream);

/* Not clock_gettime: Check brings one that does nothing. */
#define timespec_get(now, base) read_clock(now)
void read_clock(struct timespec *now);

char *stpcpy(char *to, const char *text);
char *mkdtemp(char *pattern);
int symlink(const char *target, const char *path);
int mkfifo(const char *path, int mode);
int setenv(const char *name, const char *value, int replace);
int unsetenv(const char *name);
char *strsep(char **rest, const char *separators);
FILE *fmemopen(void *bytes, size_t size, const char *mode); /* only to read */
int feenableexcept(int traps);
int fedisableexcept(int traps);

/* What Linux keeps under /proc/self and in getrusage. */
int process_thread_count(void);
long process_peak_kilobytes(void);
int process_has_library(const char *part_of_name);

/* Check cannot fork here; cases.c stands in for that, and leaves out what left_out.txt names. */
#define _tcase_add_test windows_add_test /* NOLINT(bugprone-reserved-identifier) */

#endif
