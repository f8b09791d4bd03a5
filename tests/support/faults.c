// Preloaded into the learner, to make its clock step, its disk fail and its power go.
// The test steers it through the file named in FAULTS, which both sides share.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// In the order of `Control` in faults.rs.
static volatile struct {
    int64_t clock_offset_s;
    int64_t calls_to_spare;  // Disk calls that succeed before the fault starts.
    int64_t calls_to_fail;
    int64_t error;           // The errno to fail with; 0 kills the process instead.
    int64_t calls_failed;
    int64_t sync_delay_ms;
    int64_t keep_synced;     // Copy each synced file to NAME.synced: all that a power cut would leave.
} *control;

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

__attribute__((constructor)) static void attach(void) {
    int file = open(getenv("FAULTS"), O_RDWR);
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

// A full disk fails only the calls that need space.
static int fails(int needs_space) {
    if (control->calls_to_fail == 0 || (control->error == ENOSPC && !needs_space)) return 0;
    if (control->calls_to_spare > 0) {
        control->calls_to_spare--;
        return 0;
    }
    control->calls_to_fail--;
    control->calls_failed++;
    if (control->error == 0) raise(SIGKILL);
    errno = control->error;
    return 1;
}

static void keep_synced(int file) {
    char link[64], path[PATH_MAX] = {0}, draft[PATH_MAX + 16], kept[PATH_MAX + 16];
    struct stat status;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (fstat(file, &status) || !S_ISREG(status.st_mode) || readlink(link, path, PATH_MAX - 1) < 0) return;
    snprintf(draft, sizeof draft, "%s.syncing", path);
    snprintf(kept, sizeof kept, "%s.synced", path);
    int copy = open(draft, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (off_t done = 0; sendfile(copy, file, &done, 1 << 24) > 0;) {}
    close(copy);
    REAL(rename)(draft, kept);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    static __typeof__(&clock_gettime) real;
    if (!real) real = REAL(clock_gettime);
    int result = real(clock, time);
    if (control && clock == CLOCK_REALTIME) time->tv_sec += control->clock_offset_s;
    return result;
}

int fsync(int file) {
    if (control->sync_delay_ms) usleep(control->sync_delay_ms * 1000);
    if (fails(0)) return -1;
    if (control->keep_synced) keep_synced(file);
    return REAL(fsync)(file);
}

int fdatasync(int file) { return fsync(file); }

#define FALLIBLE(type, name, needs_space, parameters, arguments) \
    type name parameters { return fails(needs_space) ? -1 : REAL(name) arguments; }

FALLIBLE(ssize_t, pwrite64, 1, (int file, const void *from, size_t size, off64_t at), (file, from, size, at))
FALLIBLE(ssize_t, pread64, 0, (int file, void *to, size_t size, off64_t at), (file, to, size, at))
FALLIBLE(int, ftruncate64, 0, (int file, off64_t size), (file, size))
FALLIBLE(int, unlink, 0, (const char *path), (path))
FALLIBLE(int, rename, 0, (const char *from, const char *to), (from, to))
FALLIBLE(int, linkat, 0, (int a, const char *from, int b, const char *to, int flags), (a, from, b, to, flags))
