/* From an acquisition to the problems that decode its transmits. */
#ifndef SONO_KERNELS_DECODE_DECODE_SETUP_H
#define SONO_KERNELS_DECODE_DECODE_SETUP_H

#include "kernels/decode/decode.h"
#include "model/format.h"

/* A multiplexer gives only a few receive apertures. A walking aperture would need an inverse for
 * each element. */
enum { SONO_MAX_DECODE_GROUPS = 16, SONO_MAX_DECODE_SIZE = 4096 };

typedef struct {
    /* The output's transmits are the elements that send, in rising order. */
    size_t n_elements, *elements;
    double *t0_s; /* [element] */

    /* The element on each of the output's channels. NULL if they are the input's. */
    size_t n_channels, *channel_elements;

    /* One for each set of channels that heard the same transmits. */
    size_t n_groups;
    sono_decoding groups[SONO_MAX_DECODE_GROUPS];
} sono_decode_setup;

/* `regularization` is NAN if it was not given. Destroy *out after a failure too. */
sono_status sono_decode_setup_create(sono_decode_setup *out, const sono_format *channels,
                                     double regularization, sono_error *err);
void sono_decode_setup_destroy(sono_decode_setup *setup);

#endif
