/* This process, and work that runs in a copy of it. */
#ifndef SONO_BASE_OS_PROCESS_H
#define SONO_BASE_OS_PROCESS_H

#include <errno.h>

#include "base/common.h"

typedef uint32_t sono_user;
#define SONO_UNKNOWN_USER UINT32_MAX

uint32_t sono_process_id(void);
sono_user sono_process_user(void);

/* Repeats a call for as long as a signal makes it return -1, and gives its last result. */
#define SONO_RETRY_INTERRUPTED(call)                                                               \
    __extension__({                                                                                \
        long retried_result;                                                                       \
        while ((retried_result = (call)) == -1 && errno == EINTR)                                  \
            continue;                                                                              \
        retried_result;                                                                            \
    })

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
