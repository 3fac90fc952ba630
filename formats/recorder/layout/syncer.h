/* A thread that commits what a writer has added to a file: it waits for the rows to reach the disk,
 * and only then writes the head that shows them. So the file is valid whichever of the later writes
 * a power cut lets through, and the writer need not wait for the disk. Functions that give an int
 * give 0, or the errno value of the thread's first failure, after which it commits nothing. */
#ifndef SONO_FORMATS_RECORDER_LAYOUT_SYNCER_H
#define SONO_FORMATS_RECORDER_LAYOUT_SYNCER_H

#include "formats/recorder/layout/growing_file.h"

typedef struct sono_syncer sono_syncer;

/* Both are called on the thread, and never once a withdrawal has returned. */
typedef struct {
    void (*committed)(void *context, size_t n_frames); /* that the file now shows */

    /* ESTALE if the file has been removed or truncated, which is looked for while no rows come. */
    void (*failed)(void *context, int errnum);
    void *context;
} sono_sync_listener;

sono_status sono_syncer_create(sono_syncer **out, sono_sync_listener listener, sono_error *err);
void sono_syncer_destroy(sono_syncer **syncer);

/* Takes charge of a file whose head is on the disk. */
void sono_syncer_watch(sono_syncer *syncer, const sono_file_head *head);

/* The head is copied, and takes the place of any that is still waiting. */
int sono_syncer_post(sono_syncer *syncer, const sono_file_head *head);

/* Returns once the file shows this many frames, which the last head must have. */
int sono_syncer_wait(sono_syncer *syncer, size_t n_frames);

/* Drops any head that is waiting, and returns once the thread has let go of the file. */
int sono_syncer_withdraw(sono_syncer *syncer);

#endif
