/* The amplitudes with which the elements send a UFF wave: a vector, or one of USTB's windows. */
#ifndef SONO_FORMATS_READERS_UFF_APODIZATION_H
#define SONO_FORMATS_READERS_UFF_APODIZATION_H

#include "formats/field.h"

typedef struct {
    const sono_probe *probe;
    double radius_m;            /* of a uff.curvilinear_array; otherwise 0 */
    const sono_point *source_m; /* NULL for a plane wave */
} sono_uff_sender;

/* Fills amplitudes[element] from a uff.apodization object. If that is absent, or does not single
 * any elements out, they are all 1 and *is_stated is false. */
sono_status sono_uff_read_apodization(double *amplitudes, bool *is_stated, sono_field apodization,
                                      const sono_uff_sender *sender, sono_error *err);

#endif
