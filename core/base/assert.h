/* Invariants. They are checked under --enable-assertions, and compiled out of releases, since the
 * library never aborts. */
#ifndef GRAFT_BASE_ASSERT_H
#define GRAFT_BASE_ASSERT_H

#include <assert.h>

#if defined(GRAFT_ASSERTIONS) || defined(__clang_analyzer__)
#define ASSERT(condition) assert(condition)
#else
#define ASSERT(condition) ((void)sizeof(!(condition)))
#endif

#endif
