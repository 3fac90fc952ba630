#include "base/os/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/aligned.h"
#include "base/os/timespec.h"

void *sono_aligned_allocate(size_t alignment, size_t bytes)
{
    return aligned_alloc(alignment, bytes);
}

void sono_aligned_free(void *memory) { free(memory); }

size_t sono_page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

void *sono_pages_allocate(size_t bytes)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    (void)madvise(pages, bytes, MADV_HUGEPAGE);
    return pages;
}

void *sono_pages_allocate_for_device(size_t bytes)
{
    void *pages = sono_pages_allocate(bytes);
    if (!pages || madvise(pages, bytes, MADV_DONTFORK) == 0)
        return pages;
    sono_pages_free(pages, bytes);
    return NULL;
}

void sono_pages_free(void *pages, size_t bytes) { munmap(pages, bytes); }

int sono_shared_memory_open(int *fd, const char *name, bool may_create)
{
    *fd = shm_open(name, O_RDWR | (may_create ? O_CREAT : 0), S_IRUSR | S_IWUSR);
    return *fd < 0 ? errno : 0;
}

void sono_shared_memory_path(char out[PATH_MAX], const char *name)
{
    snprintf(out, PATH_MAX, "/dev/shm%s", name);
}

int sono_shared_memory_remove(const char *name) { return shm_unlink(name) ? errno : 0; }

int sono_shared_memory_map(void **out, int fd, size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (memory == MAP_FAILED)
        return errno;
    *out = memory;
    return 0;
}

void sono_shared_event_signal(sono_shared_event *event)
{
    event->n_signals++;
    if (event->has_waiter)
        syscall(SYS_futex, &event->n_signals, FUTEX_WAKE, 1, NULL, NULL, 0);
}

bool sono_shared_event_wait(sono_shared_event *event, uint32_t n_signals, double timeout_s)
{
    struct timespec timeout = sono_timespec(timeout_s);
    event->has_waiter = 1;
    syscall(SYS_futex, &event->n_signals, FUTEX_WAIT, n_signals, &timeout, NULL, 0);
    event->has_waiter = 0;
    return event->n_signals != n_signals;
}
