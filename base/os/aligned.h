/* Aligned memory, which on Windows cannot be given to free. */
#ifndef SONO_BASE_OS_ALIGNED_H
#define SONO_BASE_OS_ALIGNED_H

#include "base/common.h"

/* The size is a multiple of the alignment. Returns NULL if there is no memory. */
void *sono_aligned_allocate(size_t alignment, size_t bytes);
void sono_aligned_free(void *memory);

#endif
