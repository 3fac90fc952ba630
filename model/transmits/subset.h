/* The acquisition of some of a frame's transmits. */
#ifndef SONO_MODEL_TRANSMITS_SUBSET_H
#define SONO_MODEL_TRANSMITS_SUBSET_H

#include "model/acquisition.h"

/* Makes a's JSON with only the `kept` transmits, in that order, in every key that has a value for
 * each transmit. `pairs` is left unchanged. The caller deletes *out, after a failure too. */
sono_status sono_acquisition_subset(struct cJSON **out, const sono_acquisition *a,
                                    const size_t *kept, size_t n_kept, sono_error *err);

#endif
