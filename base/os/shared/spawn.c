#include "base/os/spawn.h"

sono_status sono_spawn(pthread_t *out, void *(*run)(void *), void *context, sono_error *err)
{
    sono_signal_mask before;
    sono_block_signals(&before);
    int cause = pthread_create(out, NULL, run, context);
    sono_restore_signals(&before);
    return cause ? sono_fail(err, SONO_ERR_MEMORY, NULL, "cannot start a thread") : SONO_OK;
}
