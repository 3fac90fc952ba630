/* The child process in which the HDF5 library reads a file.
 *
 * The library trusts a file's records, and damage to them can crash it or send it into an endless
 * loop. So this process never lets it see an input. The child's program (formats/containers/hdf5/)
 * is held in ours as data and started afresh, not forked, and so shares no memory or lock with the
 * host. */
#ifndef SONO_FORMATS_CONTAINERS_HDF5_PROCESS_H
#define SONO_FORMATS_CONTAINERS_HDF5_PROCESS_H

#include "formats/containers/hdf5_protocol.h"

typedef struct sono_hdf5_process sono_hdf5_process;

/* Gives a child that has this file open. The caller closes *out, after a failure too. */
sono_status sono_hdf5_process_open(sono_hdf5_process **out, int fd, sono_error *err);
void sono_hdf5_process_close(sono_hdf5_process **process);

typedef struct {
    sono_hdf5_request request;
    const char *texts[SONO_HDF5_MAX_TEXTS];

    /* The caller gives a buffer for the answer and its size. The answer must fill it, unless
     * may_be_shorter is set. If the buffer is NULL, the call allocates one that ends in a zero
     * byte, and the caller frees it. */
    void *answer;
    size_t answer_bytes;
    bool may_be_shorter;
} sono_hdf5_call;

/* Any thread may call it. Once the child has ended, every call fails with the same cause. */
sono_status sono_hdf5_process_call(sono_hdf5_process *process, sono_hdf5_call *call,
                                   sono_error *err);

/* Fails with that cause if the child has ended. */
sono_status sono_hdf5_process_check(sono_hdf5_process *process, sono_error *err);

/* Starting a child takes milliseconds. So between these two calls, which may nest, a child whose
 * file has been closed is kept for the next file. With no hold and no open file, no child
 * remains. */
void sono_hdf5_processes_hold(void);
void sono_hdf5_processes_release(void);

#endif
