/* This process and its user. */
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

#endif
