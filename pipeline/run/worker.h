/* What a stage's thread shares between the short form (worker.c) and the long one (emit.c). */
#ifndef SONO_PIPELINE_RUN_WORKER_H
#define SONO_PIPELINE_RUN_WORKER_H

#include "pipeline/run/inputs.h"

/* Unless the status is SONO_OK, the stage has failed and the run stops. */
void sono_worker_check(sono_node *s, sono_status status, sono_error *err);

/* The work on n_frames from where the inputs stand. It points to `others`. */
sono_work sono_worker_make_work(const sono_inputs *inputs, size_t n_frames,
                                sono_frames others[SONO_MAX_INPUTS - 1]);

/* Adds to an output's stamps what the inputs other than the lead have in theirs. */
void sono_worker_join_stamps(sono_buffer *out, const sono_inputs *inputs, size_t first);

/* Has the stage wait for the GPU's work on its inputs, from this one on. */
sono_status sono_worker_await_inputs(const sono_inputs *inputs, size_t first, sono_error *err);

/* On a GPU: holds these buffers until the work that has just been queued is done. */
void sono_worker_submit(const sono_inputs *inputs, sono_buffer *const *outs, size_t n_outs,
                        bool whole);

/* Sends the first n_groups of a buffer from one of the stage's output nodes. */
void sono_worker_publish(sono_node *s, sono_buffer *out, size_t n_groups);

/* emit.c: one call of `consume` or `look_back` on up to n_frames, and the call of `flush`. */
void sono_worker_consume(sono_inputs *inputs, size_t n_frames);
void sono_worker_flush(sono_inputs *inputs);

#endif
