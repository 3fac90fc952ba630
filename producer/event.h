/* A wake-up for one waiter, which works between processes and survives the death of either. */
#ifndef SONO_PRODUCER_EVENT_H
#define SONO_PRODUCER_EVENT_H

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/clock.h"

typedef struct {
    _Alignas(64) _Atomic uint32_t n_rung;
    _Atomic uint32_t has_waiter;
} sono_bell;

static inline void sono_bell_ring(sono_bell *bell)
{
    bell->n_rung++;
    if (bell->has_waiter)
        syscall(SYS_futex, &bell->n_rung, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* The waiter reads n_rung, looks for what it needs, and then sleeps unless the bell has rung since.
 * True if it has rung. */
static inline bool sono_bell_wait(sono_bell *bell, uint32_t n_rung, double timeout_s)
{
    struct timespec timeout = sono_timespec(timeout_s);
    bell->has_waiter = 1;
    syscall(SYS_futex, &bell->n_rung, FUTEX_WAIT, n_rung, &timeout, NULL, 0);
    bell->has_waiter = 0;
    return bell->n_rung != n_rung;
}

#endif
