/* Decides whether `graft run` works in tiles, and runs them. Each call complains, and returns an
 * exit status. */
#ifndef GRAFT_TOOLS_TILING_H
#define GRAFT_TOOLS_TILING_H

#include "session.h"

/* Gives the session either tiles or an executor, for the inputs that it has. */
int tiling_choose(session *active);

/* Gives the session tiles if they are exact. It does not complain. */
bool tiling_try(session *active);

/* Makes the tiles anew, once outputs have been given frames. */
int tiling_bind_again(session *active);

int tiling_run(session *active, bool (*progress)(void *user, double share, int64_t final_rows),
               void *user);

#endif
