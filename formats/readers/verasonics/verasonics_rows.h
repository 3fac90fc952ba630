/* Reads one frame's rows from RcvData, with memory for about that frame and not for its block. */
#ifndef SONO_FORMATS_READERS_VERASONICS_VERASONICS_ROWS_H
#define SONO_FORMATS_READERS_VERASONICS_VERASONICS_ROWS_H

#include "formats/framing.h"
#include "formats/readers/verasonics/verasonics_buffer.h"

/* Starts zeroed. */
typedef struct {
    const sono_receive_buffer *buffer;
    sono_lazy_array *array;
    sono_framing *framing; /* if a frame is most of its block, which is then read whole */

    /* The rows of one frame, with one acquisition after another. */
    sono_receive_buffer gathered;
    char *samples;

    /* The rows that were last read, as they are stored. */
    char *window;
    size_t capacity, slot, first_row, n_rows;
} sono_vs_rows;

/* Returns the memory that reading will take. Its arguments outlive `rows`. */
size_t sono_vs_rows_plan(sono_vs_rows *rows, const sono_receive_buffer *buffer,
                         sono_lazy_array *array, sono_framing *framing);

/* Decodes a frame of the block in that slot of the ring. */
sono_status sono_vs_rows_read(sono_vs_rows *rows, void *to, size_t slot, size_t repeat,
                              sono_threads *threads, sono_error *err);

void sono_vs_rows_release(sono_vs_rows *rows);

#endif
