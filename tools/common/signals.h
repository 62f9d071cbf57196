/* Removes temporary files when a signal ends the command. Only one thread may call these. Windows
 * has none of them, since there the system removes such files. */
#ifndef GRAFT_TOOLS_SIGNALS_H
#define GRAFT_TOOLS_SIGNALS_H

typedef struct temporary_file {
    char *path;
    struct temporary_file *next;
} temporary_file;

/* A signal that arrives between these two takes effect at the second. They do not nest. */
void signals_hold(void);
void signals_release(void);

/* Call these while signals are held. `file` must stay in place until it is forgotten. */
void signals_remove_on_exit(temporary_file *file);
void signals_forget(const temporary_file *file);

#endif
