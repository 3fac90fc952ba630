#include "base/os/spawn.h"

#include <sched.h>
#include <signal.h>
#include <string.h>

_Static_assert(sizeof(sono_signal_mask) == sizeof(sigset_t), "");

void sono_block_signals(sono_signal_mask *before)
{
    /* Blocked, these would end the process without its crash handler. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked, mask = {0};
    sigfillset(&blocked);
    for (size_t i = 0; i < SONO_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &mask);
    memcpy(before, &mask, sizeof mask);
}

void sono_restore_signals(const sono_signal_mask *before)
{
    sigset_t mask;
    memcpy(&mask, before, sizeof mask);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void sono_yield(void) { sched_yield(); }
