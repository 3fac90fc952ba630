/* A dataset names its scales by their addresses, which HDF5 keeps in a heap. The frames' scale is
 * part of each snapshot, so each snapshot needs an object in such a heap. */
#ifndef SONO_FORMATS_RECORDER_LAYOUT_REFERENCE_HEAP_H
#define SONO_FORMATS_RECORDER_LAYOUT_REFERENCE_HEAP_H

#include "base/common.h"

enum { SONO_REFERENCE_HEAP_BYTES = 4096 };

/* Starts zeroed. */
typedef struct {
    size_t address;
    size_t n_used; /* also the index of the newest object */
} sono_reference_heap;

/* Whether the next reference needs a new heap. */
bool sono_reference_heap_is_full(const sono_reference_heap *heap);

/* Stores an address, in a new heap at new_at if that is not 0. Returns 0 or an errno value. */
int sono_reference_heap_add(sono_reference_heap *heap, int fd, size_t new_at, size_t target);

#endif
