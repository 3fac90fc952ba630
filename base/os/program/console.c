#include "base/os/program/console.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

static void (*_Atomic stop_handler)(bool is_hang_up);

bool sono_console_is_terminal(void) { return isatty(STDERR_FILENO); }

int sono_console_width(void)
{
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return size.ws_col;
}

void sono_console_survive_size_limit(void) { signal(SIGXFSZ, SIG_IGN); }

static void on_signal(int number) { stop_handler(number == SIGHUP); }

void sono_console_catch_stops(void (*on_stop)(bool is_hang_up))
{
    struct sigaction before, action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    stop_handler = on_stop;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
}
