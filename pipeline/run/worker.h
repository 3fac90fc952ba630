/* What the three kinds of stage thread share: one frame for one, windows, and joins. */
#ifndef SONO_PIPELINE_RUN_WORKER_H
#define SONO_PIPELINE_RUN_WORKER_H

#include "pipeline/run/run.h"

/* Turns to the buffer's generation. False if the stage cannot work on it. */
bool sono_worker_follow(sono_node *s, const sono_buffer *in);

/* One call of `process` on parts of whole buffers, which the caller goes on holding. If it
 * completes `out`, whose stamps are set, that is sent. False if the stage has failed. */
bool sono_worker_call(sono_node *s, sono_work *work, sono_buffer *const *ins, size_t n_ins,
                      sono_buffer *out);

/* Each returns at the end of its input, or once the stage has failed. */
void sono_worker_gather(sono_node *s); /* windows.c */
void sono_worker_join(sono_node *s);   /* join.c */

#endif
