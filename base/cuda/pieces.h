/* Cutting long launches into pieces. A card that drives a display has a watchdog, which resets it
 * when a kernel runs for two seconds. On Windows nearly every card has one.
 *
 * A kernel whose time can grow faster than the memory that it touches is launched through
 * sono_in_pieces. Its caller estimates the work from the costs below. They are cycles of one
 * multiprocessor on the weakest card that we support, which has 64 lanes of float32 and 2 of
 * float64. A piece is planned to take a tenth of the watchdog's limit. Without a watchdog nothing
 * is cut. SONOPIPE_WATCHDOG_S sets the limit for any card, and 0 means that there is none. */
#ifndef SONO_BASE_CUDA_PIECES_H
#define SONO_BASE_CUDA_PIECES_H

#include "base/gpu.h"

#define SONO_TAP_CYCLES 0.05         /* a product of a filter or a matrix, with its reads */
#define SONO_STAGED_TERM_CYCLES 0.5  /* a pixel's sample of a trace, from shared memory */
#define SONO_TERM_CYCLES 2.0         /* the same, through the cache */
#define SONO_SCATTERED_TERM_CYCLES 8 /* the same, added atomically to the trace */
#define SONO_LEG_CYCLES 200.0        /* a leg's time and weight at a pixel, in float64 */
#define SONO_RAY_CYCLES 5000.0       /* a ray's search through layers */

SONO_BEGIN_C

/* How many of n_items one launch on the calling thread's device may take, which is at least 1. It
 * is SIZE_MAX if there is no watchdog, or if the work is too short to matter to one. */
sono_status sono_piece_size(size_t *out, size_t n_items, double item_cycles, sono_error *err);

/* Hands the stream's work to the card. Windows collects launches, and times them as one. */
sono_status sono_piece_submit(sono_stream stream, sono_error *err);

SONO_END_C

#ifdef __CUDACC__
/* Calls launch(first, count), which launches a kernel on the stream, until the items are done. */
template <class Launch>
sono_status sono_in_pieces(const char *kernel, size_t n_items, double item_cycles,
                           sono_stream stream, sono_error *err, Launch launch)
{
    size_t most;
    SONO_TRY(sono_piece_size(&most, n_items, item_cycles, err));
    for (size_t first = 0; first < n_items; first += most) {
        launch(unsigned(first), unsigned(SONO_MIN(most, n_items - first)));
        SONO_TRY(sono_gpu_check(cudaGetLastError(), kernel, err));
        if (most != SIZE_MAX)
            SONO_TRY(sono_piece_submit(stream, err));
    }
    return SONO_OK;
}
#endif

#endif
