#include "base/os/machine.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The number after `label` at the start of a line, times `unit`; SIZE_MAX if there is none. */
static size_t read_size(const char *path, const char *label, size_t unit)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return SIZE_MAX;
    size_t size = SIZE_MAX;
    for (char line[256], *end; size == SIZE_MAX && fgets(line, sizeof line, file);)
        if (strncmp(line, label, strlen(label)) == 0) {
            size_t value = strtoull(line + strlen(label), &end, 10);
            size = end > line + strlen(label) ? value * unit : SIZE_MAX;
        }
    fclose(file);
    return size;
}

size_t sono_host_free_bytes(void)
{
    size_t available = read_size("/proc/meminfo", "MemAvailable:", 1024);
    size_t container = read_size("/sys/fs/cgroup/memory.max", "", 1);
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    size_t mapped =
        limit.rlim_cur == RLIM_INFINITY ? 0 : read_size("/proc/self/status", "VmSize:", 1024);
    size_t unmapped = limit.rlim_cur - (mapped == SIZE_MAX ? 0 : SONO_MIN(mapped, limit.rlim_cur));
    return SONO_MIN(SONO_MIN(available, container), unmapped);
}

_Static_assert(sizeof(sono_cores) == sizeof(cpu_set_t), "");

static sono_cores cores_of(pid_t process)
{
    cpu_set_t set;
    sono_cores cores = {0};
    if (sched_getaffinity(process, sizeof set, &set) == 0)
        memcpy(&cores, &set, sizeof set);
    return cores;
}

sono_cores sono_cores_own(void) { return cores_of(0); }
sono_cores sono_cores_of_parent(void) { return cores_of(getppid()); }

bool sono_cores_bind(const sono_cores *cores)
{
    cpu_set_t set;
    memcpy(&set, cores, sizeof set);
    return sched_setaffinity(0, sizeof set, &set) == 0;
}

void sono_machine_name(char *name, size_t size)
{
    memset(name, 0, size);
    gethostname(name, size - 1);
}

int sono_random_bytes(void *out, size_t bytes) { return getentropy(out, bytes) ? errno : 0; }
