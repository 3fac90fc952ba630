/* Tolerances and sample points, for checking a kernel at some of its pixels. */
#ifndef SONO_KERNELS_SAMPLE_POINTS_H
#define SONO_KERNELS_SAMPLE_POINTS_H

#include "kernels/das/das.h"

/* The largest ratio of error power to signal power that a kernel may have. */
static inline double sono_tolerance_db(sono_precision precision)
{
    return precision == SONO_PRECISION_AUTO ? -55 : -70;
}

/* The other methods square or cube a sum, which doubles or triples its relative error. The square
 * root of a real sample is infinitely steep at zero, where any rounding of a delay can show. */
static inline double sono_das_tolerance_db(const sono_das_problem *p)
{
    if (p->method == SONO_METHOD_REAL_DMAS)
        return sono_tolerance_db(SONO_PRECISION_AUTO);
    return p->method != SONO_METHOD_DAS && p->precision == SONO_PRECISION_AUTO
               ? -50
               : sono_tolerance_db(p->precision);
}

/* Divides n pixels into n_points equal runs, and returns one pixel of run `point`. It lies at a
 * pseudo-random offset in its run, so that the points do not follow a column. */
size_t sono_sample_point(size_t point, size_t n_points, size_t n);

/* Counts of the sums at n_points pixels: all that are recorded, those with a weight, and the
 * weighted ones whose delay lies before or after the record. */
typedef struct {
    size_t n_sums, n_weighted, n_early, n_late;
} sono_das_reach;

sono_das_reach sono_das_find_reach(const sono_das_problem *problem, size_t n_points);

#endif
