/* Chooses the device that a thread's CUDA calls go to. Each thread has its own current device, at
 * first device 0. The first call on a device takes hundreds of megabytes of its memory. */
#ifndef SONO_BASE_DEVICE_H
#define SONO_BASE_DEVICE_H

#include "base/error.h"

/* Does sono_gpu_select for a thread of our own. The thread's calls then neither fail nor spoil the
 * capture while another thread of the host program captures a CUDA graph. */
sono_status sono_device_adopt(int index, sono_error *err);

/* Whether NVIDIA's driver is installed and does not report that there is no device. It may still be
 * unusable. *version is the newest CUDA that it runs, as 1000 x major + 10 x minor, or 0. */
bool sono_device_has_driver(int *version);

typedef struct {
    bool has_moved;
    void *context; /* the thread's earlier context, or NULL */
} sono_device_visit;

/* Put these around calls that use a device's objects on a thread of the host program, such as a
 * garbage collector's, whose current device must not change. If the device cannot be selected,
 * those calls fail. */
sono_device_visit sono_device_enter(int index);
void sono_device_leave(sono_device_visit visit);

#endif
