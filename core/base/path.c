#include "base/path.h"

#include <stdio.h>
#include <string.h>

/* A colon ends a drive, as in C:name, or starts the name of a hidden stream within a file. */
#ifdef _WIN32
#define DRIVE_MARKS ":"
#else
#define DRIVE_MARKS ""
#endif

/* Up to and including the last separator. */
static int folder_length(const char *path) {
    size_t length = strlen(path);
    while (length && !strchr(OS_SEPARATORS DRIVE_MARKS, path[length - 1]))
        length--;
    return (int)length;
}

/* Whether the file is in the owner's folder, at any depth. In a download cache, the two are links
 * into one other folder, so the folder of the owner's target counts too. */
static bool is_inside(path_search *found, const char *owner) {
    char *resolved = found->resolved;
    os_cause ignored;
    if (graft_os_real_path(owner, resolved, &ignored) &&
        strncmp(found->real, resolved, (size_t)folder_length(resolved)) == 0)
        return true;
    (void)snprintf(found->folder, OS_PATH_MAX, "%.*s.", folder_length(owner), owner);
    if (!graft_os_real_path(found->folder, resolved, &ignored))
        return false;
    size_t length = strlen(resolved);
    length -= resolved[length - 1] == '/'; /* a root */
    return strncmp(found->real, resolved, length) == 0 && found->real[length] == '/';
}

path_place graft_path_beside(const char *owner, const char *name, path_search *found,
                             os_cause *cause) {
    char *joined = found->joined;
    if (snprintf(joined, OS_PATH_MAX, "%.*s%s", folder_length(owner), owner, name) >= OS_PATH_MAX) {
        (void)snprintf(cause->text, sizeof cause->text, "the path is too long");
        return PATH_MISSING;
    }
    char *relative = joined + folder_length(owner);
    for (char *c = relative; (c = strchr(c, '\\'));)
        *c = '/';
    if (relative[0] == '/' || strpbrk(relative, DRIVE_MARKS))
        return PATH_OUTSIDE;
    if (graft_os_real_path(joined, found->real, cause))
        return is_inside(found, owner) ? PATH_INSIDE : PATH_OUTSIDE;
    /* A name that climbs gets the same answer whether or not a file is there. */
    bool climbs = strncmp(relative, "../", strlen("../")) == 0 || strstr(relative, "/../");
    return climbs ? PATH_OUTSIDE : PATH_MISSING;
}
