/* Elements that are long and narrow, as in a row-column probe. */
#ifndef SONO_MODEL_STRIP_H
#define SONO_MODEL_STRIP_H

#include "model/grid.h"

/* A straight line about an element's centre. It is all zero for an element that is a point. */
typedef struct {
    sono_point along; /* unit */
    double half_length_m;
} sono_segment;

/* The vector to p from the nearest point of a strip. Sound follows this path, both out and back. */
SONO_INLINE sono_point sono_way_from_strip(sono_point centre_m, const sono_segment *strip,
                                           sono_point p)
{
    const sono_point way = sono_step(p, -1, centre_m);
    if (strip->half_length_m == 0)
        return way;
    const double at_m = sono_dot(way, strip->along), half_m = strip->half_length_m;
    return sono_step(way, -SONO_MAX(SONO_MIN(at_m, half_m), -half_m), strip->along);
}

/* The part of a vector that is perpendicular to the strip. */
SONO_INLINE sono_point sono_across_strip(const sono_segment *strip, sono_point way)
{
    return sono_step(way, -sono_dot(way, strip->along), strip->along);
}

/* Two points count as parallel too. */
static inline bool sono_strips_are_parallel(const sono_segment *a, const sono_segment *b)
{
    const double slack_rad = 1e-3;
    return sono_length(sono_across_strip(a, b->along)) < slack_rad;
}

#endif
