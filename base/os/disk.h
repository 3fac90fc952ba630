/* Whole reads and writes on a descriptor. Each returns 0 or an errno value. */
#ifndef SONO_BASE_OS_DISK_H
#define SONO_BASE_OS_DISK_H

#include "base/threads.h"

/* A read gives ENODATA if the file ends early. The first shares the work among threads. */
int sono_disk_read(int fd, void *to, size_t bytes, size_t offset, sono_threads *threads);
int sono_disk_read_alone(int fd, void *to, size_t bytes, size_t offset);
int sono_disk_write(int fd, const void *from, size_t bytes, size_t offset);

/* The largest file that this process may make. Writing beyond it would end the process. */
size_t sono_disk_size_limit(void);

/* Fails with SONO_ERR_IO and the text of an errno value. The message names no key. */
sono_status sono_disk_fail(sono_error *err, int errnum);

#endif
