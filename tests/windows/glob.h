/* As much of <glob.h> as the tests use. */
#ifndef GRAFT_TESTS_WINDOWS_GLOB_H
#define GRAFT_TESTS_WINDOWS_GLOB_H

#include <stddef.h>

enum { GLOB_APPEND = 1 };

typedef struct glob_t {
    size_t gl_pathc;
    char **gl_pathv;
} glob_t;

int glob(const char *pattern, int flags, void *unused, glob_t *found);
void globfree(glob_t *found);

#endif
