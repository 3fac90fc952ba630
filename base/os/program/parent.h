/* The side of base/os/child.h that the started program uses. */
#ifndef SONO_BASE_OS_PROGRAM_PARENT_H
#define SONO_BASE_OS_PROGRAM_PARENT_H

#include "base/common.h"

enum { SONO_PASSED_PATH_BYTES = 32 };

/* Call it first. It lets go of whatever else the process inherited, which would keep the parent's
 * files locked and its ports bound, and names the process for `ps`. */
void sono_parent_attach(const char *name);

/* Each moves all the bytes, or returns false because the parent has gone. If passed_fd is not NULL,
 * it gets the file that was sent with the bytes, or -1. Sending is safe in the handlers below. */
bool sono_parent_receive(void *to, size_t bytes, int *passed_fd);
bool sono_parent_send(const void *from, size_t bytes);

/* A path by which a library can open a file that was passed. */
void sono_parent_path_of(char out[SONO_PASSED_PATH_BYTES], int passed_fd);

/* Calls on_crash, which must end the process, when it faults, aborts or overflows its stack. Calls
 * on_tick each time that it has used tick_s of CPU time, which is less than 1. Both run as signal
 * handlers. */
bool sono_watch_self(void (*on_crash)(void), void (*on_tick)(void), double tick_s);

#endif
