/* A program that runs in a process of its own, and a connection to it. The host program
 * does not notice that process. base/os/program/parent.h is the other side. */
#ifndef SONO_BASE_OS_CHILD_H
#define SONO_BASE_OS_CHILD_H

#include <stdatomic.h>

#include "base/common.h"

enum { SONO_KEEPER_STACK_BYTES = 1 << 16, SONO_CHILD_MAX_PARTS = 8 };

/* Only base/os reads its members. It must stay where it is until it has been ended. */
typedef struct {
    int pid, parent_pid, socket, status;
    atomic_int is_starting;
    _Alignas(16) char keeper_stack[SONO_KEEPER_STACK_BYTES];
} sono_child;

typedef struct {
    const void *data;
    size_t bytes;
} sono_bytes;

/* Starts a program whose file is held in memory. It ignores Ctrl-C, so it goes on serving a run
 * that is stopping, and its output is discarded. Returns 0 or an errno value. The caller ends the
 * child, after a failure too. */
int sono_child_start(sono_child *child, const char *name, sono_bytes program);

/* The same for a program's file, which the first of the NULL-terminated words names. */
int sono_child_start_file(sono_child *child, const char *const *words);

/* Starts the installed program that the first of the NULL-terminated words names, with no shell. It
 * reads the connection as its standard input, and writes its errors to it. The rest is as above. */
int sono_child_start_installed(sono_child *child, const char *const *words);

/* Ends such a program's input, and waits for it to exit. Gives the start of its errors, and returns
 * whether its status was 0. It is ended by this. */
bool sono_child_finish(sono_child *child, char *errors, size_t size);

/* Closes the connection, at which the program must exit, and waits for that. */
void sono_child_end(sono_child *child);

/* This is false in a fork of the host, which may only end its copy. */
bool sono_child_is_ours(const sono_child *child);

/* Sends up to SONO_CHILD_MAX_PARTS parts, and with them an open file unless passed_fd is negative.
 * If that fails it returns false, and what the child has already sent can still be received. */
bool sono_child_send(sono_child *child, const sono_bytes *parts, size_t n_parts, int passed_fd);

/* Returns false if the child has gone before it has sent this much. */
bool sono_child_receive(sono_child *child, void *to, size_t bytes);

/* For a process that is all ours, where children need not be hidden. Hiding one takes a further
 * process, which `ps` lists with the whole of our memory. */
void sono_children_need_no_keeper(void);

#endif
