/* Clocks, sleeping, and waits with a deadline. */
#ifndef SONO_BASE_OS_CLOCK_H
#define SONO_BASE_OS_CLOCK_H

#include <math.h>
#include <pthread.h>

#include "base/common.h"

SONO_BEGIN_C

/* A steady clock for durations and deadlines. All processes of a machine share it. */
double sono_now_s(void);

/* Seconds since 1970. This clock can be set, so it may jump. */
double sono_unix_time_s(void);

/* A signal may end either early. The deadline is on sono_now_s's clock. */
void sono_sleep(double duration_s);
void sono_sleep_until(double deadline_s);

/* Initialises a condition whose deadlines are on sono_now_s's clock. */
void sono_cond_init(pthread_cond_t *cond);

/* Returns false if the deadline, which may be INFINITY, passed. */
bool sono_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, double deadline_s);

SONO_END_C

#endif
