#include "base/os/spawn.h"

void sono_block_signals(sigset_t *before)
{
    /* Blocked, these would end the process without its crash handler. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < SONO_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, before);
}

sono_status sono_spawn(pthread_t *out, void *(*run)(void *), void *context, sono_error *err)
{
    sigset_t before;
    sono_block_signals(&before);
    int cause = pthread_create(out, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return cause ? sono_fail(err, SONO_ERR_MEMORY, NULL, "cannot start a thread") : SONO_OK;
}
