#include "base/os/child.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

/* clone, by the name that a sanitizer does not take for a fork. */
int plain_clone(int (*run)(void *), void *stack, int flags, void *context, ...) __asm__("__clone");

static atomic_bool needs_no_keeper;

typedef struct {
    sono_child *child;
    const sono_program *program;
    int cause;
} order;

void sono_children_need_no_keeper(void) { needs_no_keeper = true; }

static int spawn(pid_t *out, const sono_program *p)
{
    return posix_spawn(out, p->path, p->actions, NULL, p->words, environ);
}

/* It has the starting thread's errno and other thread-local data, and may use them only while that
 * thread waits. After that it makes bare system calls, which cannot fail, and never returns. */
UNSANITIZED static int keep(void *context)
{
    order *o = context;
    atomic_int *is_starting = &o->child->is_starting;
    pid_t pid = 0;
    /* The kernel's sigaction, all zero, is the default. A host may have SIGCHLD ignored. */
    const unsigned long by_default[4] = {0};
    syscall(SYS_rt_sigaction, SIGCHLD, by_default, NULL, NSIG / 8);
    syscall(SYS_prctl, PR_SET_NAME, "sonopipe-keeper");
    int cause = o->cause = spawn(&pid, o->program);
    closefrom(0);
    *is_starting = false;
    syscall(SYS_futex, is_starting, FUTEX_WAKE, 1);
    if (!cause)
        syscall(SYS_wait4, pid, NULL, 0, NULL);
    return (int)syscall(SYS_exit, 0);
}

/* The kernel clears is_starting if the keeper is killed. No sanitizer's code may run meanwhile,
 * since the keeper has its record of this thread too. */
UNSANITIZED static int start_keeper(sono_child *child, const sono_program *program)
{
    order o = {child, program, ECHILD};
    child->is_starting = true;
    pid_t pid = plain_clone(keep, child->keeper_stack + sizeof child->keeper_stack,
                            CLONE_VM | CLONE_CHILD_CLEARTID, &o, NULL, NULL, &child->is_starting);
    if (pid < 0)
        return errno;
    while (child->is_starting)
        syscall(SYS_futex, &child->is_starting, FUTEX_WAIT, true, NULL);
    child->pid = pid;
    return o.cause;
}

int sono_child_start(sono_child *child, const sono_program *program)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int cause = needs_no_keeper ? spawn(&child->pid, program) : start_keeper(child, program);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return cause;
}

void sono_child_wait(sono_child *child)
{
    if (child->pid)
        TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, __WALL));
    child->pid = 0;
}
