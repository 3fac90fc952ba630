/* Windows cannot copy a process. */
#include "base/os/program/background.h"

bool sono_background_start(sono_background *out, bool (*prepare)(void *context),
                           void (*run)(void *context), void *context)
{
    (void)out, (void)prepare, (void)run, (void)context;
    return false;
}

void sono_background_stop(sono_background *background) { (void)background; }
