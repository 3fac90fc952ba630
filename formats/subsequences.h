/* The keys `subsequence` and `subsequences`, for any format whose frames can hold several images. A
 * format that calls this takes SONO_TAKES_SUBSEQUENCES. */
#ifndef SONO_FORMATS_SUBSEQUENCES_H
#define SONO_FORMATS_SUBSEQUENCES_H

#include "formats/input.h"
#include "formats/repeats.h"

typedef struct {
    size_t first, n_transmits, n_repeats;
    size_t *shots; /* [repeat][transmit]; lasts until the format's `open` returns */
} sono_subsequence;

/* Finds the subsequences among the n shots of one of the scanner's frames, or takes the user's.
 * Lists them in the contents, and gives the one that was asked for. For a summary of shots that can
 * be read in two ways, it notes the problem and gives the first shot alone. */
sono_status sono_subsequence_choose(sono_subsequence *out, sono_input *input,
                                    const sono_shot *shots, size_t n, sono_error *err);

/* Whether the user's frame_rate_hz differs from a spacing that the file's times show. The frames
 * then need their timestamps, by which a stage that depends on the rate finds that out. */
bool sono_subsequence_is_rate_contradicted(const sono_input *input, double spacing_s);

#endif
