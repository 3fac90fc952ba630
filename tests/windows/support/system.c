#include "tests/system.h"

#include <direct.h>
#include <malloc.h>

#include "base/os/windows/system.h"

int test_enter_new_folder(char path[PATH_MAX])
{
    DWORD n = GetTempPathA(MAX_PATH, path);
    snprintf(path + n, PATH_MAX - n, "sonopipe-test-%lu-%llu", GetCurrentProcessId(),
             GetTickCount64());
    return _mkdir(path) || _chdir(path);
}

void test_make_heap_countable(char **argv) { (void)argv; }

size_t test_heap_bytes(void)
{
    HANDLE heap = (HANDLE)_get_heap_handle();
    size_t bytes = 0;
    HeapLock(heap);
    for (PROCESS_HEAP_ENTRY entry = {0}; HeapWalk(heap, &entry);)
        bytes += entry.wFlags & PROCESS_HEAP_ENTRY_BUSY ? entry.cbData : 0;
    HeapUnlock(heap);
    return bytes;
}

/* Wine's GetProcessHandleCount always gives 0. Handles are small multiples of 4. */
size_t test_count_open_files(void)
{
    size_t n = 0;
    for (int fd = 4; fd < 1 << 14; fd += 4)
        n += GetHandleInformation(sono_handle(fd), &(DWORD){0}) != 0;
    return n;
}
