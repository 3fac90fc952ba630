/* An overlapped call on a file, and the wait for its end. Each returns 0 or an errno value. */
#ifndef SONO_BASE_OS_WINDOWS_OVERLAPPED_H
#define SONO_BASE_OS_WINDOWS_OVERLAPPED_H

#include "base/os/windows/system.h"

/* Several threads may use one file, so each call has an event of its own. */
static inline int sono_overlapped_begin(OVERLAPPED *call, uint64_t offset)
{
    *call = (OVERLAPPED){.Offset = (DWORD)offset,
                         .OffsetHigh = (DWORD)(offset >> 32),
                         .hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    return sono_errno_unless(call->hEvent != NULL);
}

/* `is_done` is what the call returned. *bytes is set if it had to be waited for. */
static inline int sono_overlapped_end(OVERLAPPED *call, int fd, BOOL is_done, DWORD *bytes)
{
    int errnum =
        sono_errno_unless(is_done || (GetLastError() == ERROR_IO_PENDING &&
                                      GetOverlappedResult(sono_handle(fd), call, bytes, TRUE)));
    CloseHandle(call->hEvent);
    return errnum;
}

#endif
