/* The library is stuck when it has computed for a while without reading the file or finishing an
 * item. Only CPU time counts, so a slow disk or a busy machine is never taken for damage. */
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "formats/containers/hdf5/child.h"

enum { TICK_US = 20000, SIGNAL_STACK_BYTES = 1 << 16 };

/* A step of a sound file takes about a millisecond. Sorting or walking what has been read takes
 * time in proportion to it, at many times the rate below. */
static const double step_cpu_s = 0.3, least_bytes_per_s = 20e6;

static atomic_bool is_busy;
static _Atomic double used_cpu_s, allowed_cpu_s;
static size_t n_bytes_read, most_bytes_read;

static void give_up(const char *message)
{
    sono_hdf5_reply_header header = {SONO_ERR_INPUT, true, strlen(message)};
    _exit(!is_busy || write(STDIN_FILENO, &header, sizeof header) < 0 ||
          write(STDIN_FILENO, message, header.bytes) < 0);
}

/* Exiting from here also leaves no core file. */
static void on_fault(int number)
{
    (void)number;
    give_up("the file is damaged: the HDF5 library crashed on it");
}

static void on_tick(int number)
{
    (void)number;
    used_cpu_s = used_cpu_s + 1e-6 * TICK_US;
    if (is_busy && used_cpu_s > allowed_cpu_s)
        give_up("the file is damaged: the HDF5 library was stuck in it");
}

static bool handle(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK | SA_RESTART};
    sigset_t one;
    sigfillset(&action.sa_mask);
    sigemptyset(&one);
    sigaddset(&one, number);
    return sigaction(number, &action, NULL) == 0 && sigprocmask(SIG_UNBLOCK, &one, NULL) == 0;
}

bool watchdog_start(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
    /* Records that refer to each other in a ring overflow the usual stack. */
    static char stack[SIGNAL_STACK_BYTES];
    const struct itimerval ticks = {{.tv_usec = TICK_US}, {.tv_usec = TICK_US}};
    bool ok = sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0;
    for (size_t i = 0; i < SONO_COUNT(faults); i++)
        ok = ok && handle(faults[i], on_fault);
    return ok && handle(SIGPROF, on_tick) && setitimer(ITIMER_PROF, &ticks, NULL) == 0;
}

void watchdog_begin_request(size_t file_bytes)
{
    n_bytes_read = 0;
    most_bytes_read = file_bytes;
    used_cpu_s = 0;
    allowed_cpu_s = step_cpu_s;
    is_busy = true;
}

void watchdog_end_request(void) { is_busy = false; }

void watchdog_note_progress(void) { used_cpu_s = 0; }

void watchdog_allow(double cpu_s) { allowed_cpu_s = allowed_cpu_s + cpu_s; }

/* A loop may read the same records for ever, so no more than the file's size counts. */
void watchdog_note_read(size_t bytes)
{
    if (bytes > most_bytes_read - n_bytes_read)
        return;
    n_bytes_read += bytes;
    watchdog_note_progress();
    watchdog_allow((double)bytes / least_bytes_per_s);
}
