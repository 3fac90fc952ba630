/* Memory that comes straight from the system: large private blocks, and memory that processes
 * share. A function that returns an int returns 0 or an errno value. */
#ifndef SONO_BASE_OS_MEMORY_H
#define SONO_BASE_OS_MEMORY_H

#include <limits.h>
#include <stdatomic.h>

#include "base/common.h"

size_t sono_page_bytes(void);

/* Returns zeroed memory, in large pages if there are any, or NULL. Untouched parts cost nothing. */
void *sono_pages_allocate(size_t bytes);

/* The same for memory that a device will read and write. A forked child does not get it, so the
 * parent's pages are never replaced by copies. Returns NULL on Windows, whose large pages need a
 * privilege. */
void *sono_pages_allocate_for_device(size_t bytes);

/* Frees those pages, or unmaps shared memory. */
void sono_pages_free(void *pages, size_t bytes);

/* Shared memory has a name that starts with a slash. Once open it is a file of base/os/file.h, with
 * a size, an owner and locks. With `may_create`, absent memory is created, empty and private to
 * this user. *fd is -1 after a failure. */
int sono_shared_memory_open(int *fd, const char *name, bool may_create);

/* Where its file lies, for a user who has to remove it. */
void sono_shared_memory_path(char out[PATH_MAX], const char *name);

/* Frees the name. Whoever has the memory open keeps it. */
int sono_shared_memory_remove(const char *name);

/* Maps it for reading and writing, with every page present. *out is set only on success. */
int sono_shared_memory_map(void **out, int fd, size_t bytes);

/* A wake-up for one waiter. It may lie in shared memory, and survives the death of either side. */
typedef struct {
    _Alignas(64) _Atomic uint32_t n_signals;
    _Atomic uint32_t has_waiter;
} sono_shared_event;

void sono_shared_event_signal(sono_shared_event *event);

/* The waiter reads n_signals, looks for what it needs, and then calls this, which sleeps unless the
 * event has been signalled since. Returns whether it has. */
bool sono_shared_event_wait(sono_shared_event *event, uint32_t n_signals, double timeout_s);

#endif
