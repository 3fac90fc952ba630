#include "base/os/clock.h"

#include "base/os/timespec.h"

static double read_clock_s(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double sono_now_s(void) { return read_clock_s(CLOCK_MONOTONIC); }
double sono_unix_time_s(void) { return read_clock_s(CLOCK_REALTIME); }

void sono_sleep(double duration_s)
{
    struct timespec duration = sono_timespec(duration_s);
    nanosleep(&duration, NULL);
}

void sono_sleep_until(double deadline_s)
{
    struct timespec deadline = sono_timespec(deadline_s);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
}

void sono_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool sono_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, double deadline_s)
{
    if (isinf(deadline_s))
        return pthread_cond_wait(cond, lock) == 0;
    struct timespec deadline = sono_timespec(deadline_s);
    return pthread_cond_timedwait(cond, lock, &deadline) == 0;
}
