/* Windows sends no signals to a thread. */
#include "base/os/spawn.h"

#include "base/os/windows/system.h"

void sono_block_signals(sono_signal_mask *before) { (void)before; }
void sono_restore_signals(const sono_signal_mask *before) { (void)before; }

void sono_yield(void) { SwitchToThread(); }
