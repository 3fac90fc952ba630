/* The child describes a file's objects and locates its chunks. This process reads plain, gzip and
 * Blosc samples directly, and gets other samples from the child.
 *
 * The file counts as damaged if the child crashes, cannot read an object that is listed, or uses
 * 0.3 s of CPU time without progress, or more for a large index or chunk. SIGKILL gives an I/O
 * error instead. The child blocks other signals, so Ctrl-C cannot cut a read short. */
#include "formats/containers/hdf5_process.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/child.h"
#include "base/os/library.h"

/* From cmake/hdf5_program.cmake. */
extern const unsigned char sono_hdf5_program[];
extern const size_t sono_hdf5_program_bytes;

enum { MOST_IDLE = 2 };

struct sono_hdf5_process {
    sono_child child;
    pthread_mutex_t lock;
    bool has_failed; /* at any call, after which the library's state is not to be trusted */
    sono_error end;  /* why it can answer no more; its status is SONO_OK until then */
};

/* These take no lock, which a host's fork could leave held. */
static _Atomic(sono_hdf5_process *) idle[MOST_IDLE];
static atomic_size_t n_holds;

/* A wheel has the program as a file, which is linked to the wheel's own HDF5, and its filters. */
static int start(sono_child *child)
{
    static const char name[] = "sonopipe-hdf5";
    char program[PATH_MAX], filters[PATH_MAX];
    if (!sono_library_find_beside(program, name))
        return sono_child_start(child, name,
                                (sono_bytes){sono_hdf5_program, sono_hdf5_program_bytes});
    bool has_filters = sono_library_find_beside(filters, "hdf5-plugins");
    return sono_child_start_file(child,
                                 (const char *[]){program, has_filters ? filters : NULL, NULL});
}

static sono_status create(sono_hdf5_process **out, sono_error *err)
{
    char buffer[128];
    sono_hdf5_process *p = *out = calloc(1, sizeof *p);
    if (!p)
        return sono_fail_memory(err);
    pthread_mutex_init(&p->lock, NULL);
    int cause = start(&p->child);
    if (cause)
        sono_error_set(&p->end, SONO_ERR_IO, NULL, "cannot start the process that reads HDF5: %s",
                       strerror_r(cause, buffer, sizeof buffer));
    return SONO_OK;
}

static void destroy(sono_hdf5_process *p)
{
    if (!p)
        return;
    if (sono_child_is_ours(&p->child))
        pthread_mutex_destroy(&p->lock);
    sono_child_end(&p->child);
    free(p);
}

static void send_request(sono_hdf5_process *p, sono_hdf5_call *call, int passed_fd)
{
    _Static_assert(1 + SONO_HDF5_MAX_TEXTS <= SONO_CHILD_MAX_PARTS, "");
    sono_bytes parts[1 + SONO_HDF5_MAX_TEXTS] = {{&call->request, sizeof call->request}};
    size_t n = 0;
    for (; n < SONO_HDF5_MAX_TEXTS && call->texts[n]; n++) {
        parts[1 + n] = (sono_bytes){call->texts[n], strlen(call->texts[n]) + 1};
        call->request.text_bytes += parts[1 + n].bytes;
    }
    sono_child_send(&p->child, parts, 1 + n, passed_fd);
}

static sono_status note_lost(sono_hdf5_process *p)
{
    return sono_fail(&p->end, SONO_ERR_IO, NULL,
                     "the process that reads HDF5 was killed, or could not load the library");
}

static sono_status receive(sono_hdf5_process *p, void *to, size_t bytes)
{
    return sono_child_receive(&p->child, to, bytes) ? SONO_OK : note_lost(p);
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
    send_request(p, call, passed_fd);
    if (call->request.operation == SONO_HDF5_CLOSE_DATASET)
        return SONO_OK;
    SONO_TRY(receive(p, &header, sizeof header));
    return header.status == SONO_OK ? receive_answer(p, call, header.bytes)
                                    : receive_failure(p, &header, err);
}

static sono_status call_with(sono_hdf5_process *p, sono_hdf5_call *call, int passed_fd,
                             sono_error *err)
{
    if (!sono_child_is_ours(&p->child))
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
