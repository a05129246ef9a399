/* Preloaded into a bridge, to give it faults that otherwise need root to set up. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The number of bytes in the working directory's file `room`, or -1 if there is none. */
static off_t stated_room(void) {
    char number[32] = "";
    int file = openat(AT_FDCWD, "room", O_RDONLY | O_CLOEXEC);
    if (file < 0) return -1;
    ssize_t length = read(file, number, sizeof number - 1);
    close(file);
    return length > 0 ? atoll(number) : -1;
}

/* While the working directory has a file `disk-full`, no file but the log can start a new block. */
static ssize_t what_fits(int fd, size_t count, off_t at) {
    struct stat file;
    if (fd <= 2 || fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || access("disk-full", F_OK) != 0) return count;
    off_t room = (file.st_size + 4095) / 4096 * 4096 - (at < 0 ? lseek(fd, 0, SEEK_CUR) : at);
    if (room > 0) return count < (size_t)room ? count : (size_t)room;
    errno = ENOSPC;
    return -1;
}

ssize_t write(int fd, const void *bytes, size_t count) {
    __typeof__(write) *real = dlsym(RTLD_NEXT, "write");
    ssize_t fits = what_fits(fd, count, -1);
    return fits < 0 ? -1 : real(fd, bytes, fits);
}

/* SQLite writes by this one. */
ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t at) {
    __typeof__(pwrite64) *real = dlsym(RTLD_NEXT, "pwrite64");
    struct stat file;
    off_t room = stated_room(), end = at + count;
    /* With a file `room`, no file can grow to more than that. */
    if (room >= 0 && end > room && fstat(fd, &file) == 0 && end > file.st_size) {
        errno = ENOSPC;
        return -1;
    }
    ssize_t fits = what_fits(fd, count, at);
    return fits < 0 ? -1 : real(fd, bytes, fits, at);
}

/* `both.test` is ::1 and then 127.0.0.1, and `six.test` is ::1 alone. No other name exists. */
int getaddrinfo(const char *name, const char *port, const struct addrinfo *hints, struct addrinfo **found) {
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    int both = strcmp(name, "both.test") == 0;
    if (!both && strcmp(name, "six.test") != 0) return EAI_AGAIN;
    int error = real("::1", port, hints, found);
    if (error || !both) return error;
    struct addrinfo *last = *found;
    while (last->ai_next) last = last->ai_next;
    return real("127.0.0.1", port, hints, &last->ai_next);
}

/* While the working directory has a file `hang`, opening anything under the path in it does not return. */
static void hang_under(const char *path) {
    char start[4096];
    int file = openat(AT_FDCWD, "hang", O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    ssize_t length = read(file, start, sizeof start);
    close(file);
    while (length > 0 && strncmp(path, start, length) == 0 && access("hang", F_OK) == 0) usleep(50000);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    hang_under(path);
    return ((__typeof__(open64) *)dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
}

DIR *opendir(const char *path) {
    hang_under(path);
    return ((__typeof__(opendir) *)dlsym(RTLD_NEXT, "opendir"))(path);
}
