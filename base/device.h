/* Which card a thread's CUDA calls go to. Each thread has its own, which starts as card 0, and the
 * first call on a card takes hundreds of megabytes of it. */
#ifndef SONO_BASE_DEVICE_H
#define SONO_BASE_DEVICE_H

#include "base/error.h"

/* sono_gpu_select for a thread of our own. Its calls then neither fail nor spoil the capture while
 * another thread of the host captures a CUDA graph. */
sono_status sono_device_adopt(int index, sono_error *err);

/* Whether NVIDIA's driver is installed and does not say that there is no card. It may still be
 * unusable. *version is the newest CUDA that it runs, as 1000 x major + 10 x minor, or 0. */
bool sono_device_has_driver(int *version);

typedef struct {
    bool has_moved;
    void *context; /* the thread's before, or NULL */
} sono_device_visit;

/* Around calls that use a card's objects on any thread of the host, such as a garbage collector's,
 * which must find its own card unchanged. If the card cannot be had, those calls fail. */
sono_device_visit sono_device_enter(int index);
void sono_device_leave(sono_device_visit visit);

#endif
