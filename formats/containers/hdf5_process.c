#include "formats/containers/hdf5_process.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/child.h"
#include "base/os/disk.h"

/* From cmake/hdf5_program.cmake. */
extern const unsigned char sono_hdf5_program[];
extern const size_t sono_hdf5_program_bytes;

enum { MOST_IDLE = 2 };

struct sono_hdf5_process {
    sono_child child;
    pid_t parent;
    int socket;
    pthread_mutex_t lock;
    bool has_failed; /* at any call, after which the library's state is not to be trusted */
    sono_error end;  /* why it can answer no more; its status is SONO_OK until then */
};

/* These take no lock, which a host's fork could leave held. */
static _Atomic(sono_hdf5_process *) idle[MOST_IDLE];
static atomic_size_t n_holds;

/* The host's standard descriptors may be closed, and the child's are about to be replaced. */
static int open_program(void)
{
    int low = memfd_create("sonopipe-hdf5", MFD_CLOEXEC);
    if (low < 0 || low > STDERR_FILENO)
        return low;
    int high = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(low);
    return high;
}

static int write_program(int fd)
{
    if (sono_hdf5_program_bytes > sono_disk_size_limit())
        return EFBIG;
    return sono_disk_write(fd, sono_hdf5_program, sono_hdf5_program_bytes, 0);
}

/* Returns 0 or an errno value. The child blocks every signal, so that Ctrl-C, which goes to the
 * whole group, leaves it serving a run that is still stopping. It ends when its socket closes. */
static int spawn(sono_child *child, int program, int socket)
{
    char path[32], name[] = "sonopipe-hdf5";
    posix_spawn_file_actions_t actions;
    snprintf(path, sizeof path, "/proc/self/fd/%d", program);
    posix_spawn_file_actions_init(&actions);
    int cause = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    for (int fd = STDOUT_FILENO; !cause && fd <= STDERR_FILENO; fd++)
        cause = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_WRONLY, 0);
    if (!cause)
        cause = sono_child_start(child, &(sono_program){path, (char *[]){name, NULL}, &actions});
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

static int start(sono_hdf5_process *p)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    p->socket = ends[0];
    int program = open_program();
    int cause = program < 0 ? errno : write_program(program);
    if (!cause)
        cause = spawn(&p->child, program, ends[1]);
    if (program >= 0 && close(program) != 0 && !cause)
        cause = errno;
    close(ends[1]);
    return cause;
}

static sono_status create(sono_hdf5_process **out, sono_error *err)
{
    char buffer[128];
    sono_hdf5_process *p = *out = calloc(1, sizeof *p);
    if (!p)
        return sono_fail_memory(err);
    p->parent = getpid();
    p->socket = -1;
    pthread_mutex_init(&p->lock, NULL);
    int cause = start(p);
    if (cause)
        sono_error_set(&p->end, SONO_ERR_IO, NULL, "cannot start the process that reads HDF5: %s",
                       strerror_r(cause, buffer, sizeof buffer));
    return SONO_OK;
}

/* A fork of the host has a copy of the socket, but the child is not its own. */
static bool is_ours(const sono_hdf5_process *p) { return p->parent == getpid(); }

static void destroy(sono_hdf5_process *p)
{
    if (!p)
        return;
    if (is_ours(p)) {
        shutdown(p->socket, SHUT_RDWR);
        sono_child_wait(&p->child);
        pthread_mutex_destroy(&p->lock);
    }
    if (p->socket >= 0)
        close(p->socket);
    free(p);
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

static bool send_request(const sono_hdf5_process *p, sono_hdf5_call *call, int passed_fd)
{
    struct iovec parts[1 + SONO_HDF5_MAX_TEXTS] = {{&call->request, sizeof call->request}};
    size_t n = 0;
    for (; n < SONO_HDF5_MAX_TEXTS && call->texts[n]; n++) {
        parts[1 + n] = (struct iovec){(char *)call->texts[n], strlen(call->texts[n]) + 1};
        call->request.text_bytes += parts[1 + n].iov_len;
    }
    return send_parts(p->socket, parts, 1 + n, passed_fd);
}

static sono_status note_lost(sono_hdf5_process *p)
{
    return sono_fail(&p->end, SONO_ERR_IO, NULL,
                     "the process that reads HDF5 was killed, or could not load the library");
}

static sono_status receive(sono_hdf5_process *p, void *to, size_t bytes)
{
    for (size_t at = 0; at < bytes;) {
        ssize_t n = TEMP_FAILURE_RETRY(recv(p->socket, (char *)to + at, bytes - at, MSG_WAITALL));
        if (n <= 0)
            return note_lost(p);
        at += (size_t)n;
    }
    return SONO_OK;
}

/* Damage can make the library write over the child's own records. */
static sono_status note_nonsense(sono_hdf5_process *p)
{
    return sono_refuse(&p->end, NULL, "the file is damaged: the HDF5 library lost its way in it");
}

static sono_status receive_failure(sono_hdf5_process *p, const sono_hdf5_reply_header *header,
                                   sono_error *err)
{
    if (header->bytes >= sizeof err->message)
        return note_nonsense(p);
    SONO_TRY(receive(p, err->message, header->bytes));
    err->message[header->bytes] = '\0';
    err->status = header->status == SONO_ERR_MEMORY ? SONO_ERR_MEMORY
                  : header->status == SONO_ERR_IO   ? SONO_ERR_IO
                                                    : SONO_ERR_INPUT;
    if (header->is_last)
        p->end = *err;
    return err->status;
}

static sono_status receive_answer(sono_hdf5_process *p, sono_hdf5_call *call, size_t bytes)
{
    bool fits = call->may_be_shorter ? bytes <= call->answer_bytes : bytes == call->answer_bytes;
    if (call->answer ? !fits : bytes > SIZE_MAX / 2)
        return note_nonsense(p);
    call->answer_bytes = bytes;
    if (call->answer)
        return receive(p, call->answer, bytes);
    char *answer = malloc(bytes + 1);
    sono_status status = answer ? receive(p, answer, bytes) : sono_fail_memory(&p->end);
    if (status == SONO_OK) {
        answer[bytes] = '\0';
        call->answer = answer;
    } else {
        free(answer);
    }
    return status;
}

/* A failure that ends the conversation is put in p->end, and any other in err. */
static sono_status exchange(sono_hdf5_process *p, sono_hdf5_call *call, int passed_fd,
                            sono_error *err)
{
    sono_hdf5_reply_header header;
    SONO_TRY(p->end.status);
    /* If the child has exited, its last reply may still be there to say why. */
    if (!send_request(p, call, passed_fd))
        shutdown(p->socket, SHUT_WR);
    if (call->request.operation == SONO_HDF5_CLOSE_DATASET)
        return SONO_OK;
    SONO_TRY(receive(p, &header, sizeof header));
    return header.status == SONO_OK ? receive_answer(p, call, header.bytes)
                                    : receive_failure(p, &header, err);
}

static sono_status call_with(sono_hdf5_process *p, sono_hdf5_call *call, int passed_fd,
                             sono_error *err)
{
    if (!is_ours(p))
        return sono_fail(err, SONO_ERR_IO, NULL, "was opened before a fork; open it again");
    pthread_mutex_lock(&p->lock);
    sono_status status = exchange(p, call, passed_fd, err);
    p->has_failed |= status != SONO_OK;
    if (p->end.status != SONO_OK)
        *err = p->end;
    pthread_mutex_unlock(&p->lock);
    return status;
}

sono_status sono_hdf5_process_call(sono_hdf5_process *process, sono_hdf5_call *call,
                                   sono_error *err)
{
    return call_with(process, call, -1, err);
}

sono_status sono_hdf5_process_check(sono_hdf5_process *process, sono_error *err)
{
    pthread_mutex_lock(&process->lock);
    sono_status status = process->end.status;
    if (status != SONO_OK)
        *err = process->end;
    pthread_mutex_unlock(&process->lock);
    return status;
}

static sono_status call_for_nothing(sono_hdf5_process *p, sono_hdf5_operation operation,
                                    int passed_fd, sono_error *err)
{
    sono_hdf5_call call = {.request.operation = operation};
    sono_status status = call_with(p, &call, passed_fd, err);
    free(call.answer);
    return status;
}

static void destroy_idle(void)
{
    for (size_t i = 0; i < MOST_IDLE; i++)
        destroy(atomic_exchange(&idle[i], NULL));
}

void sono_hdf5_processes_hold(void) { n_holds++; }

void sono_hdf5_processes_release(void)
{
    if (--n_holds == 0)
        destroy_idle();
}

sono_status sono_hdf5_process_open(sono_hdf5_process **out, int fd, sono_error *err)
{
    /* A used child may have been killed since, so only a new one's error counts. */
    for (size_t i = 0; i < MOST_IDLE; i++) {
        *out = atomic_exchange(&idle[i], NULL);
        if (*out && call_for_nothing(*out, SONO_HDF5_OPEN_FILE, fd, err) == SONO_OK)
            return SONO_OK;
        destroy(*out);
    }
    SONO_TRY(create(out, err));
    return call_for_nothing(*out, SONO_HDF5_OPEN_FILE, fd, err);
}

void sono_hdf5_process_close(sono_hdf5_process **process)
{
    sono_hdf5_process *p = *process;
    sono_error ignored;
    *process = NULL;
    sono_hdf5_processes_hold();
    if (p && !p->has_failed && call_for_nothing(p, SONO_HDF5_CLOSE_FILE, -1, &ignored) == SONO_OK)
        for (size_t i = 0; p && i < MOST_IDLE; i++)
            p = atomic_exchange(&idle[i], p);
    destroy(p);
    sono_hdf5_processes_release();
}
