/* `graft conform`: tests a plugin against its own capability table. */
#ifndef GRAFT_TOOLS_CONFORM_H
#define GRAFT_TOOLS_CONFORM_H

/* `argv[0]` is "conform". Returns the exit status: 0 if the plugin passed, 1 if it failed or is
 * unavailable, 2 for bad usage or a bad file. The plugin runs in forked processes, so the caller
 * must have started no threads and opened no device. */
int conform_main(char **argv);

#endif
