/* A stage's inputs, which give it the frames that belong together. */
#ifndef SONO_PIPELINE_RUN_INPUTS_H
#define SONO_PIPELINE_RUN_INPUTS_H

#include "pipeline/run/run.h"

/* How far one input has been read. */
typedef struct {
    sono_node *port;
    sono_buffer *buffer;
    size_t frame;
    uint64_t next; /* the key of that frame; with no buffer, none before this one will come */

    /* For a join by time, where `buffer` has the frame that is paired with the lead's. */
    sono_buffer *ahead;     /* the buffer after that one */
    bool was_used;          /* the frame has been paired */
    uint64_t run, lead_run; /* the runs of this input and of the lead when they last jumped */
    uint64_t sent;          /* what its source had sent when the lead's frame came, as a key */
    uint64_t lead_sent;     /* what the lead's source had sent when its newest buffer came */
} sono_cursor;

typedef struct {
    sono_node *node;
    size_t n;
    uint64_t n_wakes;  /* of the graph's waker, when it was last waited for */
    sono_cursor *lead; /* the output takes its stamps, positions and generation from this one */
    sono_cursor at[SONO_MAX_INPUTS];
} sono_inputs;

void sono_inputs_init(sono_inputs *inputs, sono_node *node);

/* Waits until every cursor stands at frames that belong together, and returns how many there are.
 * Returns 0 once every input has ended. After the stage has failed, it drops all that comes. The
 * buffers are whole, unless the stage has one input and the short form. */
size_t sono_inputs_await(sono_inputs *inputs);

/* Moves past n_frames of those, of which so many are counted as used and as dropped. */
void sono_inputs_advance(sono_inputs *inputs, size_t n_frames, size_t n_used, size_t n_dropped);

#endif
