/* CLAP's headers. With the whole set, <clap/clap.h> can take this file's place. */
#ifndef CLAP_API_H
#define CLAP_API_H

#if __has_include(<clap/clap.h>)
#include <clap/clap.h>
#else
/* Debian has only a part of them, in dpf-source, and the log extension is not in it. */
#include <clap/entry.h>
#include <clap/ext/audio-ports.h>
#include <clap/ext/latency.h>
#include <clap/ext/state.h>
#include <clap/plugin-factory.h>
#include <clap/plugin-features.h>

#define CLAP_EXT_LOG "clap.log"
enum { CLAP_LOG_ERROR = 3 };
typedef struct {
    void (*log)(const clap_host_t *host, int32_t severity, const char *message);
} clap_host_log_t;
#endif

#endif
