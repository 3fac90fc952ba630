/* For the files of base/os alone. */
#ifndef SONO_BASE_OS_TIMESPEC_H
#define SONO_BASE_OS_TIMESPEC_H

#include <time.h>

static inline struct timespec sono_timespec(double s)
{
    time_t whole = (time_t)s;
    return (struct timespec){whole, (long)((s - (double)whole) * 1e9)};
}

#endif
