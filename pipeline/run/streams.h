/* A GPU stage's streams, one for each group of transmits, and the buffers that it has queued on
 * them. The stage's thread only queues work. A second thread waits for each buffer's work to end,
 * times it, and lets the buffer go, so a buffer in a pool is never still in use. A stage that
 * `retires_in_call` has neither thread, and the caller's does both jobs. */
#ifndef SONO_PIPELINE_RUN_STREAMS_H
#define SONO_PIPELINE_RUN_STREAMS_H

#include "pipeline/run/run.h"

sono_status sono_streams_create(sono_streams **out, sono_node *stage, sono_error *err);

/* Waits for everything that was submitted. */
void sono_streams_destroy(sono_streams **streams);

/* Waits until another buffer may be queued. */
void sono_streams_wait_for_slot(sono_streams *streams);

/* With no second thread: waits for all the buffers but the newest n_left, and lets them go. */
void sono_streams_retire(sono_streams *streams, size_t n_left);

/* Whether an earlier buffer is still queued. */
bool sono_streams_are_busy(sono_streams *streams);

sono_stream sono_streams_get(const sono_streams *streams, size_t group);

/* Around a stage's `begin`: it follows the buffer before, and precedes every group. */
sono_status sono_streams_join(sono_streams *streams, sono_error *err);
sono_status sono_streams_fork(sono_streams *streams, sono_error *err);

/* Around the work on one group. `after` may be NULL. The `ready` events are recorded once this
 * group and all before it are done. */
sono_status sono_streams_enter(sono_streams *streams, size_t group, sono_event after,
                               sono_error *err);
sono_status sono_streams_leave(sono_streams *streams, size_t group, const sono_event *ready,
                               size_t n_ready, sono_error *err);

/* What is queued next on this group's stream follows all the groups before it. */
sono_status sono_streams_gather(sono_streams *streams, size_t group, sono_error *err);

/* Takes over a hold on each buffer. `whole` is false if the work was cut short. */
void sono_streams_submit(sono_streams *streams, sono_buffer *const *ins, size_t n_ins,
                         sono_buffer *const *outs, size_t n_outs, bool whole);

#endif
