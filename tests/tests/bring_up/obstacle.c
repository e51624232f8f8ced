// Loaded ahead of ibsim's library, it stands in for what ibsim cannot show. Opening a path that contains
// $OBSTACLE_PATH opens $OBSTACLE_FILE instead, or else fails with $OBSTACLE_ERRNO.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

int open(const char *path, int flags, unsigned mode) {
    int (*next)(const char *, int, ...) = dlsym(RTLD_NEXT, "open");
    if (!strstr(path, getenv("OBSTACLE_PATH"))) {
        return next(path, flags, mode);
    }
    if (getenv("OBSTACLE_FILE")) {
        return next(getenv("OBSTACLE_FILE"), flags, mode);
    }
    errno = atoi(getenv("OBSTACLE_ERRNO"));
    return -1;
}
