#include "base/os/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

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
