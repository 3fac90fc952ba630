/* A 64-bit checksum that is about as fast as reading memory. It notices accidents, not forgeries.
 * Files store it, so its value for given bytes must not change. */
#ifndef SONO_BASE_CHECKSUM_H
#define SONO_BASE_CHECKSUM_H

#include "base/threads.h"

/* The result does not depend on the number of threads. */
uint64_t sono_checksum(uint64_t seed, const void *data, size_t bytes, sono_threads *threads);

#endif
