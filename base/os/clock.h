#ifndef SONO_BASE_OS_CLOCK_H
#define SONO_BASE_OS_CLOCK_H

#include <math.h>
#include <pthread.h>
#include <stdbool.h>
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

/* A condition whose deadlines are on sono_now_s's clock. */
static inline void sono_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* False if the deadline, which may be INFINITY, passed. */
static inline bool sono_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock,
                                        double deadline_s)
{
    if (isinf(deadline_s))
        return pthread_cond_wait(cond, lock) == 0;
    struct timespec deadline = sono_timespec(deadline_s);
    return pthread_cond_timedwait(cond, lock, &deadline) == 0;
}

#endif
