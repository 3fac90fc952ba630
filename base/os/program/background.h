/* Work that runs in a copy of this process. */
#ifndef SONO_BASE_OS_PROGRAM_BACKGROUND_H
#define SONO_BASE_OS_PROGRAM_BACKGROUND_H

#include "base/common.h"

/* It starts zeroed. */
typedef struct {
    int id;
} sono_background;

/* Runs `prepare`, and then `run`, in another process that has a copy of our memory and ends when
 * ours does. It returns once `prepare` has, and gives false if that or the start failed. */
bool sono_background_start(sono_background *out, bool (*prepare)(void *context),
                           void (*run)(void *context), void *context);

/* Ends the process at once, if there is one. */
void sono_background_stop(sono_background *background);

#endif
