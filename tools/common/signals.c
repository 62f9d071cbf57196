#define _XOPEN_SOURCE 700
#include "signals.h"

#include "text.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static const int fatal_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE, SIGALRM,
                                    SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};

static temporary_file *temporaries;
static pthread_t writer;
static sigset_t mask_before;

static void remove_and_end(int number) {
    /* Only the writer holds signals back, so another thread passes them on. */
    if (!pthread_equal(pthread_self(), writer)) {
        pthread_kill(writer, number);
        return;
    }
    for (const temporary_file *file = temporaries; file; file = file->next)
        unlink(file->path);
    signal(number, SIG_DFL);
    raise(number);
}

void signals_hold(void) {
    writer = pthread_self();
    struct sigaction action = {.sa_handler = remove_and_end, .sa_flags = SA_RESTART}, before;
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        sigaddset(&action.sa_mask, fatal_signals[i]);
        /* One that is ignored, as under nohup, stays ignored. */
        if (sigaction(fatal_signals[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal_signals[i], &action, NULL);
    }
    pthread_sigmask(SIG_BLOCK, &action.sa_mask, &mask_before);
}

void signals_release(void) {
    pthread_sigmask(SIG_SETMASK, &mask_before, NULL);
}

void signals_remove_on_exit(temporary_file *file) {
    file->next = temporaries;
    temporaries = file;
}

void signals_forget(const temporary_file *file) {
    temporary_file **link = &temporaries;
    while (*link && *link != file)
        link = &(*link)->next;
    if (*link)
        *link = file->next;
}
