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
} sono_shared_event;

static inline void sono_shared_event_ring(sono_shared_event *event)
{
    event->n_rung++;
    if (event->has_waiter)
        syscall(SYS_futex, &event->n_rung, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* The waiter reads n_rung, looks for what it needs, and then sleeps unless the event has rung
 * since. True if it has rung. */
static inline bool sono_shared_event_wait(sono_shared_event *event, uint32_t n_rung,
                                          double timeout_s)
{
    struct timespec timeout = sono_timespec(timeout_s);
    event->has_waiter = 1;
    syscall(SYS_futex, &event->n_rung, FUTEX_WAIT, n_rung, &timeout, NULL, 0);
    event->has_waiter = 0;
    return event->n_rung != n_rung;
}

#endif
