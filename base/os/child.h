/* Starting a process inside another program's, without that program's noticing.
 *
 * A host that calls wait() must get only its own children. Linux hides a child that was cloned
 * with no exit signal, but only until it calls exec. So the host's child is a keeper that never
 * does: it shares the host's memory, starts the program as its own child, and waits for it. */
#ifndef SONO_BASE_OS_CHILD_H
#define SONO_BASE_OS_CHILD_H

#include <spawn.h>
#include <stdatomic.h>

#include "base/common.h"

enum { SONO_KEEPER_STACK_BYTES = 1 << 16 };

/* It starts zeroed, and must stay where it is until it has been waited for. */
typedef struct {
    pid_t pid;
    atomic_int is_starting;
    _Alignas(16) char keeper_stack[SONO_KEEPER_STACK_BYTES];
} sono_child;

typedef struct {
    const char *path;
    char *const *words;
    const posix_spawn_file_actions_t *actions;
} sono_program;

/* The program starts with every signal blocked. Returns 0 or an errno value. The caller waits for
 * the child, after a failure too. */
int sono_child_start(sono_child *child, const sono_program *program);
void sono_child_wait(sono_child *child);

/* For a process that is all ours. Its children need no keeper, which `ps` would list with the whole
 * of the process's memory. */
void sono_children_need_no_keeper(void);

#endif
