/* Threads copy runs of traces into the ring and check them there. A few runs make a piece, which
 * fills one slot. The caller's thread queues each whole piece's copy, and frees the slots. */
#include "stages/sources/uploader.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/threads_linger.h"
#include "kernels/pixels/pixels.h"

enum { N_SLOTS = 8, MOST_THREADS = 16 };

/* A run stays in a core's own cache from its copy to its check. */
static const size_t run_bytes = 256 << 10, most_slot_bytes = 4 << 20;

typedef struct {
    char *memory;
    sono_event uploaded;
    size_t n_filled; /* runs */
} slot;

/* One call's work. Pieces are counted from the uploader's first, so slots are used in turn. */
typedef struct {
    sono_array from;
    char *to;
    size_t n_traces, n_runs, piece_runs, first_piece, end_piece;
    sono_status status;
    sono_error *err;
} upload;

struct sono_uploader {
    sono_threads *threads;
    size_t trace_bytes, run_traces, slot_runs;
    void *memory;
    sono_stream stream;
    atomic_bool *is_heard; /* [frame] */
    upload job;

    /* Guards the rest, and the job's status. */
    pthread_mutex_t lock;
    pthread_cond_t filled, freed;
    slot slots[N_SLOTS];
    size_t n_taken;           /* of the job's runs */
    size_t n_queued, n_freed; /* pieces */
    size_t first_bad;         /* frame */
};

bool sono_uploader_suits(const sono_array *frames)
{
    enum { LINE_BYTES = 64 };
    const sono_array a = sono_array_strided(frames);
    for (size_t i = 0; i + 2 < a.rank; i++)
        if (a.shape[i] > 1 && a.strides[i] && llabs(a.strides[i]) < LINE_BYTES)
            return false;
    return a.shape[a.rank - 1] * sono_dtype_bytes(a.dtype) <= run_bytes;
}

/* The first piece sets off when a small share of the frames has been copied. */
static size_t count_piece_runs(const sono_uploader *u, size_t n_traces)
{
    return SONO_MIN(sono_ceil_div(sono_ceil_div(n_traces, u->run_traces), N_SLOTS), u->slot_runs);
}

static size_t lay_out(sono_uploader *u, const sono_format *format, size_t max_frames)
{
    const size_t max_traces = max_frames * format->n_transmits * format->n_channels;
    u->trace_bytes = format->n_samples * sono_dtype_bytes(format->dtype);
    u->run_traces = SONO_MIN(run_bytes / u->trace_bytes, max_traces);
    u->slot_runs = most_slot_bytes / (u->run_traces * u->trace_bytes);
    u->slot_runs = count_piece_runs(u, max_traces);
    return sono_round_up(u->slot_runs * u->run_traces * u->trace_bytes, 256);
}

size_t sono_uploader_bytes(const sono_format *format, size_t max_frames)
{
    sono_uploader u;
    return N_SLOTS * lay_out(&u, format, max_frames);
}

sono_status sono_uploader_create(sono_uploader **out, const sono_format *format, size_t max_frames,
                                 const sono_target *target, sono_error *err)
{
    sono_uploader *u = *out = calloc(1, sizeof *u);
    if (!u)
        return sono_fail_memory(err);
    u->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    pthread_cond_init(&u->filled, NULL);
    pthread_cond_init(&u->freed, NULL);
    u->threads = target->threads;
    if (!(u->is_heard = calloc(max_frames, sizeof *u->is_heard)))
        return sono_fail_memory(err);
    const size_t slot_bytes = lay_out(u, format, max_frames);
    SONO_TRY(sono_memory_create(&u->memory, SONO_PINNED, N_SLOTS * slot_bytes, err));
    for (size_t i = 0; i < N_SLOTS; i++) {
        u->slots[i].memory = (char *)u->memory + i * slot_bytes;
        SONO_TRY(sono_event_create(&u->slots[i].uploaded, 0, err));
    }
    return sono_stream_create(&u->stream, err);
}

void sono_uploader_destroy(sono_uploader **uploader)
{
    sono_uploader *u = *uploader;
    sono_error ignored;
    if (!u)
        return;
    if (u->stream)
        sono_stream_finish(u->stream, &ignored);
    sono_stream_destroy(u->stream);
    for (size_t i = 0; i < N_SLOTS; i++)
        sono_event_destroy(u->slots[i].uploaded);
    sono_memory_destroy(u->memory, SONO_PINNED);
    free(u->is_heard);
    pthread_cond_destroy(&u->freed);
    pthread_cond_destroy(&u->filled);
    pthread_mutex_destroy(&u->lock);
    free(u);
    *uploader = NULL;
}

sono_stream sono_uploader_stream(const sono_uploader *uploader) { return uploader->stream; }

/* Copies n traces of one transmit, from the job's trace `first` on. */
static void gather(char *to, const sono_array *from, size_t first, size_t n)
{
    const size_t n_transmits = from->shape[1], transmit = first / from->shape[2];
    const ptrdiff_t offset = (ptrdiff_t)(transmit / n_transmits) * from->strides[0] +
                             (ptrdiff_t)(transmit % n_transmits) * from->strides[1] +
                             (ptrdiff_t)(first % from->shape[2]) * from->strides[2];
    const sono_array traces = {.data = (char *)from->data + offset,
                               .imaginary =
                                   from->imaginary ? (char *)from->imaginary + offset : NULL,
                               .dtype = from->dtype,
                               .rank = 2,
                               .shape = {n, from->shape[3]},
                               .has_strides = true,
                               .strides = {from->strides[2], from->strides[3]}};
    const sono_array packed = sono_array_packed(&traces, to);
    sono_array_move(&packed, &traces, NULL);
}

/* Returns the first frame in which the run has a value that is not finite, or SIZE_MAX. */
static size_t copy_run(const sono_uploader *u, char *to, size_t run)
{
    const sono_array *from = &u->job.from;
    const size_t n_transmits = from->shape[1], n_channels = from->shape[2],
                 n_samples = from->shape[3];
    const size_t end = SONO_MIN((run + 1) * u->run_traces, u->job.n_traces);
    size_t first_bad = SIZE_MAX;
    for (size_t first = run * u->run_traces, n; first < end; first += n, to += n * u->trace_bytes) {
        const size_t frame = first / (n_transmits * n_channels);
        n = SONO_MIN(end - first, n_channels - first % n_channels);
        gather(to, from, first, n);
        if (sono_dtype_is_integer(from->dtype) && u->is_heard[frame])
            continue;
        const sono_scan_result found = sono_scan(to, from->dtype, n * n_samples, NULL);
        if (!found.silent && !u->is_heard[frame])
            u->is_heard[frame] = true;
        if (found.first_bad < n * n_samples)
            first_bad = SONO_MIN(first_bad, frame);
    }
    return first_bad;
}

/* ---- These are called with the lock held, and give it up while they work or wait ---- */

static size_t next_piece(const sono_uploader *u)
{
    return u->job.first_piece + u->n_taken / u->job.piece_runs;
}

static bool has_runs_left(const sono_uploader *u)
{
    return u->n_taken < u->job.n_runs && u->job.status == SONO_OK;
}

static bool has_room(const sono_uploader *u) { return next_piece(u) < u->n_freed + N_SLOTS; }

static bool can_queue(const sono_uploader *u)
{
    const upload *job = &u->job;
    const size_t n_before = (u->n_queued - job->first_piece) * job->piece_runs;
    return job->status == SONO_OK && u->n_queued < job->end_piece &&
           u->slots[u->n_queued % N_SLOTS].n_filled ==
               SONO_MIN(job->piece_runs, job->n_runs - n_before);
}

static void fill_run(sono_uploader *u)
{
    slot *s = &u->slots[next_piece(u) % N_SLOTS];
    const size_t run = u->n_taken++;
    pthread_mutex_unlock(&u->lock);
    const size_t first_bad =
        copy_run(u, s->memory + run % u->job.piece_runs * u->run_traces * u->trace_bytes, run);
    pthread_mutex_lock(&u->lock);
    u->first_bad = SONO_MIN(u->first_bad, first_bad);
    if (++s->n_filled == u->job.piece_runs)
        pthread_cond_signal(&u->filled);
}

static void queue_piece(sono_uploader *u)
{
    upload *job = &u->job;
    slot *s = &u->slots[u->n_queued % N_SLOTS];
    const size_t piece_traces = job->piece_runs * u->run_traces;
    const size_t first = (u->n_queued - job->first_piece) * piece_traces;
    const size_t bytes = SONO_MIN(piece_traces, job->n_traces - first) * u->trace_bytes;
    pthread_mutex_unlock(&u->lock);
    sono_status status =
        sono_gpu_copy(job->to + first * u->trace_bytes, s->memory, bytes, u->stream, job->err);
    if (status == SONO_OK)
        status = sono_event_record(s->uploaded, u->stream, job->err);
    pthread_mutex_lock(&u->lock);
    job->status = status;
    s->n_filled = 0;
    u->n_queued++;
}

static void free_slot(sono_uploader *u)
{
    pthread_mutex_unlock(&u->lock);
    sono_status status = sono_event_finish(u->slots[u->n_freed % N_SLOTS].uploaded, u->job.err);
    pthread_mutex_lock(&u->lock);
    u->job.status = status;
    u->n_freed++;
    pthread_cond_broadcast(&u->freed);
}

/* A slot is freed some pieces before it is needed, so that the other threads need not stop. */
static void lead(sono_uploader *u)
{
    const size_t n_ahead = 2;
    while (has_runs_left(u)) {
        const bool needs_slot =
            u->n_freed + N_SLOTS < SONO_MIN(next_piece(u) + 1 + n_ahead, u->job.end_piece);
        if (can_queue(u))
            queue_piece(u);
        else if (needs_slot && u->n_freed < u->n_queued)
            free_slot(u);
        else if (has_room(u))
            fill_run(u);
        else
            pthread_cond_wait(&u->filled, &u->lock);
    }
    pthread_cond_broadcast(&u->freed);
}

static void help(sono_uploader *u)
{
    while (has_runs_left(u))
        if (has_room(u))
            fill_run(u);
        else
            pthread_cond_wait(&u->freed, &u->lock);
}

/* ---- The call ---- */

static void work(void *context, size_t item, size_t worker)
{
    sono_uploader *u = context;
    (void)worker;
    pthread_mutex_lock(&u->lock);
    (item ? help : lead)(u);
    pthread_mutex_unlock(&u->lock);
}

sono_status sono_uploader_run(sono_uploader *uploader, sono_uploaded *found, void *to,
                              const sono_array *frames, sono_error *err)
{
    sono_uploader *u = uploader;
    upload *job = &u->job;
    const size_t n_frames = frames->shape[0],
                 n_traces = n_frames * frames->shape[1] * frames->shape[2];
    *job = (upload){.from = sono_array_strided(frames),
                    .to = to,
                    .n_traces = n_traces,
                    .piece_runs = count_piece_runs(u, n_traces),
                    .first_piece = u->n_queued,
                    .err = err};
    job->n_runs = sono_ceil_div(job->n_traces, u->run_traces);
    job->end_piece = job->first_piece + sono_ceil_div(job->n_runs, job->piece_runs);
    u->n_taken = 0;
    u->first_bad = n_frames;
    for (size_t i = 0; i < N_SLOTS; i++)
        u->slots[i].n_filled = 0;
    for (size_t f = 0; f < n_frames; f++)
        atomic_init(&u->is_heard[f], false);

    /* Waking a thread takes about as long as copying a run or two. */
    sono_threads_for_and_linger(
        u->threads, SONO_MIN(sono_ceil_div(job->n_runs, 2), (size_t)MOST_THREADS), work, u);
    pthread_mutex_lock(&u->lock);
    while (can_queue(u))
        queue_piece(u);
    pthread_mutex_unlock(&u->lock);

    *found = (sono_uploaded){.first_bad = u->first_bad};
    while (found->first_silent < n_frames && u->is_heard[found->first_silent])
        found->first_silent++;
    return job->status;
}
