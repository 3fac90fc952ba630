/* A thread that commits what a writer has added to a file: it waits for the rows to reach the disk,
 * and only then writes the head that shows them. So the file is valid whichever of the later writes
 * a power cut lets through, and the writer need not wait for the disk. Functions that give an int
 * give 0, or the errno value of the thread's first failure, after which it commits nothing. */
#ifndef SONO_FORMATS_SYNCER_H
#define SONO_FORMATS_SYNCER_H

#include "formats/growing_file.h"

typedef struct sono_syncer sono_syncer;

/* Called on the thread, with the number of frames that the file now shows. */
typedef void sono_commit_listener(void *context, size_t n_frames);

sono_status sono_syncer_create(sono_syncer **out, sono_commit_listener *listener, void *context,
                               sono_error *err);
void sono_syncer_destroy(sono_syncer **syncer);

/* The head is copied, and takes the place of any that is still waiting. */
int sono_syncer_post(sono_syncer *syncer, const sono_file_head *head);

/* Returns once a file shows this many frames, which a head that was posted must have. */
int sono_syncer_wait(sono_syncer *syncer, size_t n_frames);

/* Drops any head that is waiting, and returns once the thread has let go of the file. */
int sono_syncer_withdraw(sono_syncer *syncer);

#endif
