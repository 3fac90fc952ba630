#include "base/os/program/parent.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

/* The connection is a socket, as standard input. */
void sono_parent_attach(const char *name)
{
    closefrom(STDERR_FILENO + 1);
    prctl(PR_SET_NAME, name);
}

static ssize_t receive_with_file(void *to, size_t bytes, int *passed_fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *passed_fd)];
    struct msghdr message = {.msg_iov = &(struct iovec){to, bytes},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t n = recvmsg(STDIN_FILENO, &message, 0);
    *passed_fd = -1;
    if (n > 0 && CMSG_FIRSTHDR(&message))
        memcpy(passed_fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof *passed_fd);
    return n;
}

bool sono_parent_receive(void *to, size_t bytes, int *passed_fd)
{
    for (size_t at = 0; at < bytes;) {
        ssize_t n = passed_fd && !at ? receive_with_file(to, bytes, passed_fd)
                                     : read(STDIN_FILENO, (char *)to + at, bytes - at);
        if (n <= 0)
            return false;
        at += (size_t)n;
    }
    return true;
}

bool sono_parent_send(const void *from, size_t bytes)
{
    ssize_t n = 0;
    for (size_t at = 0; at < bytes && n >= 0; at += (size_t)n)
        n = write(STDIN_FILENO, (const char *)from + at, bytes - at);
    return n >= 0;
}

void sono_parent_path_of(char out[SONO_PASSED_PATH_BYTES], int passed_fd)
{
    snprintf(out, SONO_PASSED_PATH_BYTES, "/proc/self/fd/%d", passed_fd);
}

static void (*crash_handler)(void), (*tick_handler)(void);

static void on_signal(int number) { (number == SIGPROF ? tick_handler : crash_handler)(); }

static bool handle(int number)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK | SA_RESTART};
    sigset_t one;
    sigfillset(&action.sa_mask);
    sigemptyset(&one);
    sigaddset(&one, number);
    return sigaction(number, &action, NULL) == 0 && sigprocmask(SIG_UNBLOCK, &one, NULL) == 0;
}

bool sono_watch_self(void (*on_crash)(void), void (*on_tick)(void), double tick_s)
{
    static const int numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGPROF};
    static char stack[1 << 16];
    const struct timeval tick = {.tv_usec = (suseconds_t)(1e6 * tick_s)};
    crash_handler = on_crash;
    tick_handler = on_tick;
    bool ok = sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0;
    for (size_t i = 0; i < SONO_COUNT(numbers); i++)
        ok = ok && handle(numbers[i]);
    return ok && setitimer(ITIMER_PROF, &(struct itimerval){tick, tick}, NULL) == 0;
}
