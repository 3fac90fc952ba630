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

    /* Give a place for the answer and its size, which the answer must have unless it may be
     * shorter. With no place, the caller frees the answer, and a zero byte follows it. */
    void *answer;
    size_t answer_bytes;
    bool may_be_shorter;
} sono_hdf5_call;

/* From any thread. Once the child has ended, every call fails with the same cause. */
sono_status sono_hdf5_process_call(sono_hdf5_process *process, sono_hdf5_call *call,
                                   sono_error *err);

/* Fails with that cause if the child has ended. */
sono_status sono_hdf5_process_check(sono_hdf5_process *process, sono_error *err);

/* A start takes milliseconds. Between these two, which may nest, a child whose file has been closed
 * waits for the next one. With no hold and no open file, no child is left. */
void sono_hdf5_processes_hold(void);
void sono_hdf5_processes_release(void);

#endif
