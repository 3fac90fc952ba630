/* The acquisition of some of a frame's transmits. */
#ifndef SONO_MODEL_SUBSET_H
#define SONO_MODEL_SUBSET_H

#include "model/acquisition.h"

/* Gives a's JSON with the `kept` transmits alone, in that order, in all that is listed for each
 * transmit. `pairs` is left as it was. The caller deletes *out, after a failure too. */
sono_status sono_acquisition_subset(struct cJSON **out, const sono_acquisition *a,
                                    const size_t *kept, size_t n_kept, sono_error *err);

#endif
