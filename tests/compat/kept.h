/* What the two hosts share. They see only the kept headers, so tests/support is not for them. */
#ifndef GRAFT_TESTS_KEPT_H
#define GRAFT_TESTS_KEPT_H

#include <graft/graft.h>

#include <check.h>
#include <stdlib.h>
#include <string.h>

#define KEPT_PLUGIN BUILD_DIR "/tests/compat/.libs/kept" PLUGIN_SUFFIX
#define KEPT_FOLDER SOURCE_DIR "/tests/compat/v1"

/* For a call that takes `&error` as its last argument. */
#define must(call)                                                                                 \
    do {                                                                                           \
        graft_error error = {""};                                                                  \
        ck_assert_msg((call) == GRAFT_OK, "%s", error.message);                                    \
    } while (0)

/* tests/support/suite.c, which calls nothing of Graft's. */
int test_main(const char *name, void (*add)(TCase *tests));
char *test_read_file(const char *path, size_t *size);

#endif
