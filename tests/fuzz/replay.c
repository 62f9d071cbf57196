/* Stands in for libFuzzer: gives a fuzzer the files that are named, or else all of its seeds. Those
 * of NAME_fuzz are in tests/fuzz/NAME/, where the input of each fault that it found is kept. */
#define _POSIX_C_SOURCE 200809L
#include "fuzz.h"

#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool replay(const char *path) {
    struct stat info;
    FILE *file = stat(path, &info) == 0 ? fopen(path, "rb") : NULL;
    if (!file) {
        perror(path);
        return false;
    }
    size_t size = (size_t)info.st_size;
    uint8_t *data = malloc(size ? size : 1);
    bool whole = data && fread(data, 1, size, file) == size;
    fclose(file);
    fprintf(stderr, "%s\n", path);
    if (whole)
        LLVMFuzzerTestOneInput(data, size);
    free(data);
    return whole;
}

static int replay_all(char *const *paths) {
    bool done = true;
    for (; *paths; paths++)
        done &= replay(*paths);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    if (argc > 1)
        return replay_all(argv + 1);
    const char *name = argv[0];
    while (strpbrk(name, "/\\"))
        name++;
    name += strncmp(name, "lt-", 3) == 0 ? 3 : 0; /* as some versions of libtool call it */
    char pattern[4096];
    snprintf(pattern, sizeof pattern, "%s/tests/fuzz/%.*s/*", SOURCE_DIR,
             (int)(strstr(name, "_fuzz") - name), name);
    glob_t seeds;
    if (glob(pattern, 0, NULL, &seeds) != 0) {
        fprintf(stderr, "no seeds in %s\n", pattern);
        return EXIT_FAILURE;
    }
    int status = replay_all(seeds.gl_pathv);
    globfree(&seeds);
    return status;
}
