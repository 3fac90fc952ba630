/* Frames as the rows of a UFF file, both ways. Channel data is [wave][element][sample], whichever
 * traces the frames have. An image is [wave][1][pixel], with depth running fastest. */
#ifndef SONO_FORMATS_RECORDER_UFF_ROWS_H
#define SONO_FORMATS_RECORDER_UFF_ROWS_H

#include "base/threads.h"
#include "model/format.h"

typedef struct {
    const sono_format *format;
    size_t shape[3];
    bool is_plain; /* a row holds its frame's values as they are, and in their order */

    /* Channel data. UFF has no place for the traces of unused channels and dead elements, so a row
     * has zeros there, and those are kept beside it as they came. */
    int32_t *trace_of; /* [wave][element]: the frame's, or -1 */
    size_t *spares, n_spares;

    /* Images from IQ: [depth or point][real, imaginary] of the factor that USTB's carry. */
    float *turns;
} sono_uff_rows;

/* The format outlives them. Free them after a failure too. */
sono_status sono_uff_rows_init(sono_uff_rows *rows, const sono_format *format, sono_error *err);
void sono_uff_rows_free(sono_uff_rows *rows);

static inline size_t sono_uff_trace_bytes(const sono_uff_rows *rows)
{
    return rows->shape[2] * sono_dtype_bytes(rows->format->dtype);
}

/* Where a UFF scan has a pixel of the grid. */
size_t sono_uff_pixel_index(const sono_grid *grid, size_t pixel);

typedef struct {
    char *parts[2]; /* real and, for complex values, imaginary; zeroed at first */
    char *spares;
} sono_uff_packed;

void sono_uff_rows_pack(const sono_uff_packed *to, const sono_uff_rows *rows, const void *frames,
                        size_t n_frames, sono_threads *threads);

/* One frame, from a row whose complex values are pairs. */
void sono_uff_rows_unpack(void *frame, const sono_uff_rows *rows, const void *row,
                          const void *spares);

/* Refuses a frame that is neither channel data nor images along an axis that UFF has. */
sono_status sono_uff_check_frame(const sono_format *format, sono_error *err);

#endif
