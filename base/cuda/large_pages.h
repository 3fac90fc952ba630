/* SONO_PINNED memory in the system's large pages. The driver's own is in small ones, which take it
 * twice as long to supply and lock, and that is much of a short run. */
#ifndef SONO_BASE_CUDA_LARGE_PAGES_H
#define SONO_BASE_CUDA_LARGE_PAGES_H

#include "base/common.h"

/* Returns NULL if the size is too small to gain, or if such memory cannot be had or locked. */
void *sono_large_pages_create(size_t bytes);

/* Returns false, and does nothing, if the memory is not from sono_large_pages_create. */
bool sono_large_pages_destroy(void *memory);

#endif
