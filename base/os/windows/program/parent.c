#include "base/os/program/parent.h"

#include <fcntl.h>
#include <io.h>
#include <signal.h>

#include "base/os/windows/pipe.h"

static const char passed_prefix[] = "passed:";
static HANDLE to_parent;

/* A library that prints must not write into the connection. */
void sono_parent_attach(const char *name)
{
    (void)name;
    DuplicateHandle(GetCurrentProcess(), GetStdHandle(STD_OUTPUT_HANDLE), GetCurrentProcess(),
                    &to_parent, 0, FALSE, DUPLICATE_SAME_ACCESS);
    freopen("NUL", "w", stdout);
}

/* Only the first part of what was sent is received with passed_fd. */
bool sono_parent_receive(void *to, size_t bytes, int *passed_fd)
{
    HANDLE from_parent = GetStdHandle(STD_INPUT_HANDLE);
    return (!passed_fd || sono_pipe_read(from_parent, passed_fd, sizeof *passed_fd)) &&
           sono_pipe_read(from_parent, to, bytes);
}

bool sono_parent_send(const void *from, size_t bytes)
{
    return sono_pipe_write(to_parent, from, bytes);
}

void sono_parent_path_of(char out[SONO_PASSED_PATH_BYTES], int passed_fd)
{
    snprintf(out, SONO_PASSED_PATH_BYTES, "%s%d", passed_prefix, passed_fd);
}

/* No real path names a handle, so the linker diverts the function by which HDF5 opens files. */
// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name
int __wrap_Wopen_utf8(const char *path, int flags, ...)
{
    HANDLE copy, self = GetCurrentProcess();
    (void)flags;
    if (strncmp(path, passed_prefix, strlen(passed_prefix)) == 0 &&
        DuplicateHandle(self, sono_handle(atoi(path + strlen(passed_prefix))), self, &copy, 0,
                        FALSE, DUPLICATE_SAME_ACCESS))
        return _open_osfhandle((intptr_t)copy, _O_RDONLY);
    errno = ENOENT;
    return -1;
}

static void (*crash_handler)(void), (*tick_handler)(void);
static double tick_cpu_s;

static LONG on_exception(EXCEPTION_POINTERS *exception)
{
    (void)exception;
    crash_handler();
    return EXCEPTION_EXECUTE_HANDLER;
}

static void on_abort(int number)
{
    (void)number;
    crash_handler();
}

static double user_cpu_s(HANDLE thread)
{
    FILETIME created, ended, in_kernel, in_user = {0};
    GetThreadTimes(thread, &created, &ended, &in_kernel, &in_user);
    return 1e-7 * (0x1p32 * in_user.dwHighDateTime + in_user.dwLowDateTime);
}

/* Windows has no timer of CPU time, so a thread looks at the main one's. If it looks late, the
 * ticks that it missed are dropped, since they may belong to work that is over. */
static DWORD tick(void *watched)
{
    for (double last_s = user_cpu_s(watched);; Sleep(sono_milliseconds(tick_cpu_s))) {
        double used_s = user_cpu_s(watched);
        if (used_s >= last_s + tick_cpu_s) {
            last_s = used_s;
            tick_handler();
        }
    }
    return 0;
}

bool sono_watch_self(void (*on_crash)(void), void (*on_tick)(void), double tick_s)
{
    HANDLE self = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, GetCurrentThreadId());
    crash_handler = on_crash;
    tick_handler = on_tick;
    tick_cpu_s = tick_s;
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    SetUnhandledExceptionFilter(on_exception);
    signal(SIGABRT, on_abort);
    return self && SetThreadStackGuarantee(&(ULONG){1 << 16}) &&
           CreateThread(NULL, 0, tick, self, 0, NULL);
}
