/* Ordinary memory that stands in for SONO_PINNED memory when the driver refuses to page-lock more,
 * as Windows does past half of the machine's memory. Copies from and to it are slower. */
#ifndef SONO_BASE_CUDA_UNLOCKED_H
#define SONO_BASE_CUDA_UNLOCKED_H

#include "base/common.h"

/* The size is a multiple of 256, and so is the address. Returns NULL if there is no memory. */
void *sono_unlocked_create(size_t bytes);

/* Returns false, and does nothing, if the memory is not from sono_unlocked_create. */
bool sono_unlocked_destroy(void *memory);

bool sono_unlocked_holds(const void *address);

#endif
