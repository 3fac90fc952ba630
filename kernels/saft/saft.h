/* Delay and sum for pulse-echo scans over level layers, as in SAFT. A flight then depends only on
 * the pixel's depth and its distance from the position's axis, so one small table serves all
 * positions, and a pixel sums only those whose cones hold it. Reference: sono_das_ref. */
#ifndef SONO_KERNELS_SAFT_SAFT_H
#define SONO_KERNELS_SAFT_SAFT_H

#include "kernels/das/das.h"

SONO_BEGIN_C

/* It runs on every unit, takes IQ only, and reads no tables of rays, so its problem need not have
 * been placed. It declines scans that the ordinary kernels tabulate quickly. */
extern const sono_das_variant sono_das_saft;

SONO_END_C

#endif
