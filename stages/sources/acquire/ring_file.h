/* The shared memory behind a shm:// ring, on its owner's side. */
#ifndef SONO_STAGES_SOURCES_ACQUIRE_RING_FILE_H
#define SONO_STAGES_SOURCES_ACQUIRE_RING_FILE_H

#include "base/error.h"
#include "producer/ring.h"

/* The caller fills the first seven. A producer can write anywhere in the ring, so these are never
 * read back from it. */
typedef struct {
    const char *endpoint;
    char path[SONO_RING_PATH_BYTES];
    size_t n_slots, n_transmits, frame_bytes;
    sono_frame_type frame_type;
    bool has_fields;

    sono_ring *ring;
    char *frames;
    int fd;
    bool is_owned, is_page_locked;
    sono_error lock_error; /* not every system can lock a shared mapping, and uploads need none */
} sono_ring_file;

size_t sono_ring_file_bytes(const sono_ring_file *file);

/* Replaces a ring that a dead process left. The caller closes it, after a failure too. */
sono_status sono_ring_file_open(sono_ring_file *file, bool for_gpu, sono_error *err);
void sono_ring_file_close(sono_ring_file *file);

#endif
