/* Finds a file that another one names. That one may come from a stranger, so it must not be able to
 * read files beyond its own folder. */
#ifndef GRAFT_PATH_H
#define GRAFT_PATH_H

#include "base/os/os.h"

typedef enum path_place { PATH_INSIDE, PATH_OUTSIDE, PATH_MISSING } path_place;

/* Too large for a fiber's stack. */
typedef struct path_search {
    char joined[OS_PATH_MAX];                        /* the folder and the name, for messages */
    char real[OS_PATH_MAX];                          /* the path to open */
    char folder[OS_PATH_MAX], resolved[OS_PATH_MAX]; /* scratch */
} path_search;

/* `name` starts at the folder of the file `owner`, and may have Windows' backslashes. Where the
 * file is missing, `cause` says why. */
path_place graft_path_beside(const char *owner, const char *name, path_search *found,
                             os_cause *cause);

#endif
