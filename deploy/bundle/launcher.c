/* Starts the collector on the bundle's own loader and libc, so that the system's may be older, or musl.
 * It is no shell script because dash drops variables with names like TF_VAR_my-name, and the job needs them. */
#define _GNU_SOURCE
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *inside(const char *folder, const char *name) {
    char *path;
    if (asprintf(&path, "%s/%s", folder, name) < 0) abort();
    return path;
}

int main(int count, char **arguments) {
    char *self = realpath("/proc/self/exe", NULL);
    if (!self) {
        perror("tflogs: /proc/self/exe");
        return 126;
    }
    const char *folder = dirname(self), *preload = getenv("LD_PRELOAD");
    if (preload) { /* built for the system's libc; entry.py gives it back to the job */
        setenv("LD_PRELOAD_ORIG", preload, 1);
        unsetenv("LD_PRELOAD");
    }
    char *command[count + 4];
    command[0] = inside(folder, "lib/" LOADER);
    command[1] = "--library-path";
    command[2] = inside(folder, "lib");
    command[3] = inside(folder, "tflogs-collector");
    memcpy(command + 4, arguments + 1, count * sizeof *arguments);
    execv(command[0], command);
    perror(command[0]);
    return 126;
}
