/* Stands in for <stdio.h> and <string.h> where clang-cl has none of Microsoft's headers. */
#ifndef GRAFT_TESTS_WINDOWS_C_LIBRARY_H
#define GRAFT_TESTS_WINDOWS_C_LIBRARY_H

#include <stdarg.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct FILE {
    char opaque[48];
} FILE;

FILE *__iob_func(void);
#define stderr (__iob_func() + 2)
#define snprintf _snprintf
#define vsnprintf _vsnprintf

int printf(const char *format, ...);
int fprintf(FILE *stream, const char *format, ...);
int snprintf(char *text, size_t size, const char *format, ...);
int vsnprintf(char *text, size_t size, const char *format, va_list arguments);
void *memcpy(void *to, const void *from, size_t bytes);
void *memset(void *to, int byte, size_t bytes);
int strcmp(const char *a, const char *b);
size_t strlen(const char *text);

#ifdef __cplusplus
}
#endif

#endif
