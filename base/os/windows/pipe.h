/* Whole reads and writes on a pipe. Each returns false if the other side has gone. */
#ifndef SONO_BASE_OS_WINDOWS_PIPE_H
#define SONO_BASE_OS_WINDOWS_PIPE_H

#include "base/os/windows/system.h"

static inline DWORD sono_pipe_piece(size_t bytes)
{
    return (DWORD)SONO_MIN(bytes, (size_t)1 << 20);
}

static inline bool sono_pipe_read(HANDLE pipe, void *to, size_t bytes)
{
    DWORD n;
    for (size_t at = 0; at < bytes; at += n)
        if (!ReadFile(pipe, (char *)to + at, sono_pipe_piece(bytes - at), &n, NULL))
            return false;
    return true;
}

static inline bool sono_pipe_write(HANDLE pipe, const void *from, size_t bytes)
{
    DWORD n;
    for (size_t at = 0; at < bytes; at += n)
        if (!WriteFile(pipe, (const char *)from + at, sono_pipe_piece(bytes - at), &n, NULL))
            return false;
    return true;
}

#endif
