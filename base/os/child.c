/* A host that calls wait() must get only its own children. Linux hides a child that was cloned
 * with no exit signal, but only until it calls exec. So the host's child is a keeper that never
 * does: it shares the host's memory, starts the program as its own child, and waits for it. */
#include "base/os/child.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/disk.h"

#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

/* clone, by the name that a sanitizer does not take for a fork. */
int plain_clone(int (*run)(void *), void *stack, int flags, void *context, ...) __asm__("__clone");

static atomic_bool needs_no_keeper;

typedef struct {
    const char *path;
    char *const *words;
    const posix_spawn_file_actions_t *actions;
} command;

typedef struct {
    sono_child *child;
    const command *program;
    int cause;
} order;

void sono_children_need_no_keeper(void) { needs_no_keeper = true; }

static int spawn(pid_t *out, const command *p)
{
    return posix_spawnp(out, p->path, p->actions, NULL, p->words, environ);
}

/* It has the starting thread's errno and other thread-local data, and may use them only while that
 * thread waits. After that it makes bare system calls, which cannot fail, and never returns. */
UNSANITIZED static int keep(void *context)
{
    order *o = context;
    atomic_int *is_starting = &o->child->is_starting;
    int *status = &o->child->status;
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
        syscall(SYS_wait4, pid, status, 0, NULL);
    return (int)syscall(SYS_exit, 0);
}

/* The kernel clears is_starting if the keeper is killed. No sanitizer's code may run meanwhile,
 * since the keeper has its record of this thread too. */
UNSANITIZED static int start_keeper(sono_child *child, const command *program)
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

/* The program starts with every signal blocked. */
static int start_blocked(sono_child *child, const command *program)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int cause = needs_no_keeper ? spawn(&child->pid, program) : start_keeper(child, program);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return cause;
}

/* The host's standard descriptors may be closed, and the child's are about to be replaced. */
static int open_program(const char *name)
{
    int low = memfd_create(name, MFD_CLOEXEC);
    if (low < 0 || low > STDERR_FILENO)
        return low;
    int high = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(low);
    return high;
}

static int write_program(int fd, sono_bytes program)
{
    if (program.bytes > sono_disk_size_limit())
        return EFBIG;
    return sono_disk_write(fd, program.data, program.bytes, 0);
}

static int start_connected(sono_child *child, command program, int socket, bool hears_errors)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    program.actions = &actions;
    int cause = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    for (int fd = STDOUT_FILENO; !cause && fd <= STDERR_FILENO; fd++)
        cause = hears_errors && fd == STDERR_FILENO
                    ? posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, fd)
                    : posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_WRONLY, 0);
    if (!cause)
        cause = start_blocked(child, &program);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

/* Gives the child's end of the connection. */
static int connect_child(int *other_end, sono_child *child)
{
    int ends[2];
    child->pid = 0;
    child->parent_pid = getpid();
    child->socket = child->status = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    child->socket = ends[0];
    *other_end = ends[1];
    return 0;
}

int sono_child_start(sono_child *child, const char *name, sono_bytes program)
{
    char path[32];
    int other_end = -1, cause = connect_child(&other_end, child);
    if (cause)
        return cause;
    int fd = open_program(name);
    cause = fd < 0 ? errno : write_program(fd, program);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (!cause)
        cause = start_connected(child, (command){path, (char *[]){(char *)name, NULL}, NULL},
                                other_end, false);
    if (fd >= 0 && close(fd) != 0 && !cause)
        cause = errno;
    close(other_end);
    return cause;
}

static int start_named(sono_child *child, const char *const *words, bool hears_errors)
{
    int other_end = -1, cause = connect_child(&other_end, child);
    if (cause)
        return cause;
    cause = start_connected(child, (command){words[0], (char *const *)words, NULL}, other_end,
                            hears_errors);
    close(other_end);
    return cause;
}

int sono_child_start_file(sono_child *child, const char *const *words)
{
    return start_named(child, words, false);
}

int sono_child_start_installed(sono_child *child, const char *const *words)
{
    return start_named(child, words, true);
}

bool sono_child_is_ours(const sono_child *child) { return child->parent_pid == getpid(); }

void sono_child_end(sono_child *child)
{
    if (sono_child_is_ours(child)) {
        shutdown(child->socket, SHUT_RDWR);
        /* A keeper has noted the program's status, and its own says nothing. */
        if (child->pid)
            TEMP_FAILURE_RETRY(
                waitpid(child->pid, needs_no_keeper ? &child->status : NULL, __WALL));
    }
    if (child->socket >= 0)
        close(child->socket);
    child->pid = 0;
    child->socket = -1;
}

bool sono_child_finish(sono_child *child, char *errors, size_t size)
{
    char rest[256];
    size_t n = 0;
    shutdown(child->socket, SHUT_WR);
    for (ssize_t more = 1; more > 0;) {
        bool is_kept = n + 1 < size;
        more = TEMP_FAILURE_RETRY(recv(child->socket, is_kept ? errors + n : rest,
                                       is_kept ? size - n - 1 : sizeof rest, 0));
        n += is_kept && more > 0 ? (size_t)more : 0;
    }
    errors[n] = '\0';
    sono_child_end(child);
    return child->status == 0;
}

/* passed_fd goes with the first byte, unless it is negative. */
static bool send_parts(int socket, struct iovec *parts, size_t n_parts, int passed_fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof passed_fd)] = {0};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = n_parts};
    if (passed_fd >= 0) {
        const struct cmsghdr header = {CMSG_LEN(sizeof passed_fd), SOL_SOCKET, SCM_RIGHTS};
        memcpy(control, &header, sizeof header);
        memcpy(control + CMSG_LEN(0), &passed_fd, sizeof passed_fd);
        message.msg_control = control;
        message.msg_controllen = sizeof control;
    }
    while (message.msg_iovlen) {
        ssize_t n = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
        if (n < 0)
            return false;
        message.msg_controllen = 0;
        for (; message.msg_iovlen && (size_t)n >= message.msg_iov->iov_len; message.msg_iovlen--)
            n -= (ssize_t)message.msg_iov++->iov_len;
        if (message.msg_iovlen)
            *message.msg_iov = (struct iovec){(char *)message.msg_iov->iov_base + n,
                                              message.msg_iov->iov_len - (size_t)n};
    }
    return true;
}

bool sono_child_send(sono_child *child, const sono_bytes *parts, size_t n_parts, int passed_fd)
{
    struct iovec vectors[SONO_CHILD_MAX_PARTS];
    for (size_t i = 0; i < n_parts; i++)
        vectors[i] = (struct iovec){(void *)parts[i].data, parts[i].bytes};
    bool is_sent = send_parts(child->socket, vectors, n_parts, passed_fd);
    if (!is_sent)
        shutdown(child->socket, SHUT_WR);
    return is_sent;
}

bool sono_child_receive(sono_child *child, void *to, size_t bytes)
{
    for (size_t at = 0; at < bytes;) {
        ssize_t n =
            TEMP_FAILURE_RETRY(recv(child->socket, (char *)to + at, bytes - at, MSG_WAITALL));
        if (n <= 0)
            return false;
        at += (size_t)n;
    }
    return true;
}
