#ifndef SONO_BASE_CLOCK_H
#define SONO_BASE_CLOCK_H

#include <time.h>

static inline double sono_clock_s(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* For durations and deadlines; all processes of a machine share it. */
static inline double sono_now_s(void) { return sono_clock_s(CLOCK_MONOTONIC); }

static inline struct timespec sono_timespec(double s)
{
    time_t whole = (time_t)s;
    struct timespec t = {whole, (long)((s - (double)whole) * 1e9)};
    return t;
}

#endif
