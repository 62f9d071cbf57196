/* Where the suites of this folder find their plugins. */
#ifndef GRAFT_TESTS_CONFORM_KIT_H
#define GRAFT_TESTS_CONFORM_KIT_H

#include "tools/user.h"

#define KIT_DIR BUILD_DIR "/tests/conform"
#define EXAMPLES_DIR SOURCE_DIR "/examples"

/* These are words for the shell. */
#define FAULTY(name) "'" KIT_DIR "/faulty/" name ".so'"
#define MIXED "'" EXAMPLES_DIR "/plugin/mixed.json'"

#define expect_printed(part)                                                                       \
    ck_assert_msg(strstr(printed, part), "no \"%s\" in %.3000s", part, printed)

#endif
