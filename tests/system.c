#include "tests/system.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support.h"

int test_enter_new_folder(char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "/tmp/sonopipe-test-XXXXXX");
    return !mkdtemp(path) || chdir(path);
}

void test_make_heap_countable(char **argv)
{
    /* Blocks in a thread's cache count as in use, and the CUDA driver's threads fill theirs over
     * thousands of lives. Only a process that is yet to start can be told to keep none. */
    if (!getenv("GLIBC_TUNABLES")) {
        setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", 1);
        execv("/proc/self/exe", argv);
    }
}

size_t test_heap_bytes(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

size_t test_count_open_files(void)
{
    DIR *folder = opendir("/proc/self/fd");
    size_t n = 0;
    if (!folder)
        test_fail("cannot list the open files");
    while (readdir(folder))
        n++;
    closedir(folder);
    return n;
}
