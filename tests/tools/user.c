#define _XOPEN_SOURCE 700
#include "user.h"

#include <stdio.h>
#include <unistd.h>
#ifndef _WIN32
#include <spawn.h>
#include <sys/wait.h>

extern char **environ;
#endif

char *printed, *complained;
static char *scratch;
static cJSON *parsed;

/* Takes `line`, and frees it. */
static int spawn_shell(char *line) {
#ifdef _WIN32
    int status = host_shell(line);
    free(line);
    return status;
#else
    char name[] = "sh", option[] = "-c";
    char *arguments[] = {name, option, line, NULL};
    pid_t child = 0;
    int status = 0;
    ck_assert_int_eq(posix_spawn(&child, "/bin/sh", NULL, NULL, arguments, environ), 0);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    free(line);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
#endif
}

static void enter_scratch_folder(void) {
    scratch = test_format("%s/tests/tools/scratch-XXXXXX", BUILD_DIR);
    ck_assert(mkdtemp(scratch) && chdir(scratch) == 0);
    ck_assert_int_eq(symlink(SOURCE_DIR "/graphs", "graphs"), 0);
    ck_assert_int_eq(symlink("../.libs/flawed" PLUGIN_SUFFIX, "flawed.so"), 0);
    ck_assert_int_eq(symlink("../.libs/absent" PLUGIN_SUFFIX, "absent.so"), 0);
    char *path = test_format("%s/tools:%s", BUILD_DIR, getenv("PATH"));
    ck_assert(setenv("PATH", path, 1) == 0 && unsetenv("GRAFT_PLUGIN_PATH") == 0);
    free(path);
}

static void leave_scratch_folder(void) {
    ck_assert_int_eq(chdir(BUILD_DIR), 0);
    ck_assert_int_eq(spawn_shell(test_format("rm -rf '%s'", scratch)), 0);
    free(scratch);
}

void add_scratch_folder(TCase *tests) {
    tcase_add_checked_fixture(tests, enter_scratch_folder, leave_scratch_folder);
}

void shell(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *line = test_vformat(format, arguments);
    va_end(arguments);
    int actual = spawn_shell(test_format("(%s) >stdout 2>stderr </dev/null", line));
    free(printed);
    free(complained);
    printed = test_read_file("stdout", NULL);
    complained = test_read_file("stderr", NULL);
    /* A sanitizer's exit status is 1 too. */
    bool sanitized = strstr(complained, "Sanitizer") || strstr(complained, "runtime error");
    ck_assert_msg(actual == status && !sanitized, "`%s` gave %d, not %d: %.1500s%.500s", line,
                  actual, status, complained, printed);
    free(line);
}

void expect_refusal(int status, const char *line, const char *part) {
    shell(status, "%s", line);
    ck_assert_msg(!printed[0], "`%s` printed %s", line, printed);
    ck_assert_msg(strstr(complained, part), "`%s` said \"%s\", not \"%s\"", line, complained, part);
}

const cJSON *printed_json(void) {
    cJSON_Delete(parsed);
    parsed = cJSON_ParseWithOpts(printed, NULL, true);
    ck_assert_msg(parsed, "not JSON: %.2000s", printed);
    return parsed;
}

const cJSON *member(const cJSON *object, const char *key) {
    const cJSON *found = cJSON_GetObjectItemCaseSensitive(object, key);
    ck_assert_msg(found, "no member '%s'", key);
    return found;
}

const char *text_member(const cJSON *object, const char *key) {
    ck_assert_msg(cJSON_IsString(member(object, key)), "'%s' is no string", key);
    return member(object, key)->valuestring;
}

double number_member(const cJSON *object, const char *key) {
    ck_assert_msg(cJSON_IsNumber(member(object, key)), "'%s' is no number", key);
    return member(object, key)->valuedouble;
}

const cJSON *find_item(const cJSON *object, const char *list, const char *key, const char *value) {
    const cJSON *item = member(object, list)->child;
    while (item && strcmp(text_member(item, key), value) != 0)
        item = item->next;
    ck_assert_msg(item, "'%s' has no item whose %s is '%s'", list, key, value);
    return item;
}

void write_bytes(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

void write_graph(const char *path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *body = test_vformat(format, arguments);
    va_end(arguments);
    char *text = test_format("{'graft': 1, %s}", body);
    for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    write_bytes(path, text, strlen(text));
    free(text);
    free(body);
}

void write_identity(const char *dtype, const char *shape) {
    write_graph("same.json",
                "'inputs': [{'name': 'x', 'dtype': '%s', 'shape': [%s]}], 'outputs': ['y'],"
                "'nodes': [{'op': 'identity', 'inputs': ['x'], 'outputs': ['y']}]",
                dtype, shape);
}

void write_npy(const char *path, int version, const char *header, const void *data, size_t size) {
    size_t length = strlen(header) + 1;
    unsigned char start[] = {0x93,    'N', 'U',           'M',         'P', 'Y',
                             version, 0,   length & 0xff, length >> 8, 0,   0};
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    fwrite(start, 1, sizeof start - (version == 1 ? 2 : 0), file);
    fprintf(file, "%s\n", header);
    ck_assert(fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

void write_floats(const char *path, const char *shape, const float *values, size_t count) {
    char *header = test_format("{'descr': '<f4', 'fortran_order': False, 'shape': %s}", shape);
    write_npy(path, 1, header, values, count * sizeof *values);
    free(header);
}

/* The caller frees the file, whose last `size` bytes are the data. */
static char *read_npy(const char *path, const char *header_part, size_t size, size_t *start) {
    size_t file_size = 0;
    char *file = test_read_file(path, &file_size);
    ck_assert_mem_eq(file, "\x93NUMPY\1\0", 8);
    *start = 10 + (unsigned char)file[8] + 256 * (size_t)(unsigned char)file[9];
    ck_assert_uint_eq(*start % 64, 0);
    ck_assert_uint_eq(file_size, *start + size);
    ck_assert_int_eq(file[*start - 1], '\n');
    file[*start - 1] = '\0';
    test_assert_contains(&file[10], header_part);
    return file;
}

void expect_npy(const char *path, const char *header_part, const void *data, size_t size) {
    size_t start = 0;
    char *file = read_npy(path, header_part, size, &start);
    ck_assert_mem_eq(file + start, data, size);
    free(file);
}

void expect_floats(const char *path, const char *shape, const float *values, size_t count) {
    size_t start = 0;
    char *header = test_format("{'descr': '<f4', 'fortran_order': False, 'shape': %s, }", shape);
    char *file = read_npy(path, header, count * sizeof *values, &start);
    for (size_t i = 0; i < count; i++) {
        float found;
        memcpy(&found, file + start + i * sizeof found, sizeof found);
        ck_assert_float_eq_tol(found, values[i], 1e-6F);
    }
    free(file);
    free(header);
}
