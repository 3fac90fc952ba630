/* The terminal and the signals of a command. A library leaves these to its host program. */
#ifndef SONO_BASE_OS_PROGRAM_CONSOLE_H
#define SONO_BASE_OS_PROGRAM_CONSOLE_H

#include "base/common.h"

/* Whether standard error is a terminal, and its width in characters, or 0 if that is unknown. */
bool sono_console_is_terminal(void);
int sono_console_width(void);

/* Makes a write past the limit on a file's size fail, as on a full disk, and not end the process.
 */
void sono_console_survive_size_limit(void);

/* Calls on_stop at Ctrl-C or a request to terminate, and with is_hang_up when the terminal closes,
 * unless the command was started with nohup. It runs as a signal handler. The process then also
 * outlives whatever reads its output. */
void sono_console_catch_stops(void (*on_stop)(bool is_hang_up));

#endif
