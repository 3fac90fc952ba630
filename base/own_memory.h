#ifndef SONO_BASE_OWN_MEMORY_H
#define SONO_BASE_OWN_MEMORY_H

#include "base/gpu.h"

/* Does sono_memory_create for memory that a stage or kernel keeps to itself, and therefore frees at
 * a live change. On a GPU it is pooled, because freeing other memory waits for all work on the
 * device, including the host program's. */
static inline sono_status sono_own_memory_create(void **out, sono_space space, size_t bytes,
                                                 sono_error *err)
{
    return space == SONO_DEVICE ? sono_gpu_create_pooled(out, bytes, err)
                                : sono_memory_create(out, space, bytes, err);
}

#endif
