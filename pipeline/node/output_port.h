/* A stage's output: its pool of buffers, and a bounded queue of them for each receiver.
 *
 * A buffer holds one frame or a batch. It enters the queues when its first group of transmits is
 * ready and goes on filling, so receivers work on it while the rest arrives. Receivers share it,
 * read-only, and it returns to the pool when the last lets go. Edges count a frame only once it is
 * whole, so one that is abandoned is counted where it was lost and nowhere else.
 *
 * Below a window or a join many of the source's frames give no buffer. So that nobody waits for one
 * of those, an output port has a watermark: every frame that the source sent before it has been
 * dealt with. */
#ifndef SONO_PIPELINE_NODE_OUTPUT_PORT_H
#define SONO_PIPELINE_NODE_OUTPUT_PORT_H

#include <pthread.h>
#include <stdatomic.h>

#include "pipeline/node/generation.h"

typedef struct sono_output_port sono_output_port;

/* A key orders the frames of a source: it is a serial and then a part. Watermarks are keys. */
enum { SONO_PART_BITS = 20 };
#define SONO_NEVER UINT64_MAX

static inline uint64_t sono_serial_key(uint64_t serial) { return serial << SONO_PART_BITS; }

static inline uint64_t sono_position_key(const sono_position *at)
{
    return sono_serial_key(at->serial) + at->part;
}

/* The least key that a later frame can have. */
static inline uint64_t sono_position_end(const sono_position *at)
{
    return at->has_parts ? sono_position_key(at) + 1 : sono_serial_key(at->serial + 1);
}

/* Makes it the first part of its serial whose key is at least this. */
static inline void sono_position_make_part(sono_position *at, uint64_t least_key)
{
    uint64_t key = SONO_MAX(sono_serial_key(at->serial), least_key);
    at->has_parts = true;
    at->serial = key >> SONO_PART_BITS;
    at->part = (uint32_t)(key - sono_serial_key(at->serial));
}

/* Wakes the threads that wait on several edges at once. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t n_wakes;
} sono_waker;

/* Waits until there has been a wake since *n_seen, and then updates that count. */
void sono_waker_wait(sono_waker *waker, uint64_t *n_seen, double deadline_s);

typedef struct sono_buffer {
    sono_frames frames;
    sono_position *positions; /* [frame] */
    double whole_s;           /* when its source had the last of it in host memory */
    sono_event *ready; /* [group]: it and all before it are written; NULL if the host writes it */
    sono_output_port *output_port;
    void *memory;
    size_t capacity_frames;
    struct sono_buffer *next_extra; /* The buffers made beyond the pool form a list. */
    sono_generation *generation;
    bool is_repeat;   /* of a paused source's last frame, for watchers */
    bool looks_back;  /* a repeat of the frames up to that one, so that windows can be shown too */
    bool is_borrowed; /* its data lie in the caller's memory, so no receiver on demand keeps it */

    /* Under the output port's lock. */
    size_t n_holders, n_ready;
    bool abandoned;
    bool is_kept; /* A receiver has taken its memory for good. */
    struct sono_buffer *next_free;
} sono_buffer;

static inline size_t sono_buffer_count(const sono_buffer *p)
{
    return p->is_repeat ? 0 : p->frames.n_frames;
}

static inline uint64_t sono_buffer_watermark(const sono_buffer *p)
{
    return sono_position_end(&p->positions[p->frames.n_frames - 1]);
}

typedef enum { SONO_NO_DEMAND, SONO_WANTS_NEW, SONO_WANTS_ANY, SONO_BEING_SERVED } sono_demand;

typedef enum { SONO_BLOCK, SONO_DROP_OLDEST, SONO_FAIL } sono_overflow;

typedef struct {
    size_t depth;
    int overflow;      /* sono_overflow */
    double max_wait_s; /* that SONO_BLOCK holds the sender; 0 = no limit */
} sono_queue_policy;

/* What a full queue does under a live source, whose frames cannot be had again. */
typedef enum {
    SONO_KEEP_WAITING,
    SONO_DROP_OLD_FRAMES,
    SONO_LENGTHEN_QUEUE, /* Only for a source's output port, whose pool then grows as well. */
} sono_relief;

typedef struct sono_edge {
    sono_queue_policy policy;
    const char *receiver_name;
    const atomic_bool *gate; /* if set and false, buffers pass it by */
    size_t n_held;           /* the most buffers that the receiver holds at once */
    size_t slack_frames;     /* how far the sender may fall behind before a gated queue drops */
    bool may_keep;           /* and it may take one more out of the pool */
    bool skips_repeats, skips_looks_back, hears_watermark;
    sono_waker *waker; /* if set, it is woken whenever the receiver would be */
    bool is_on_demand; /* in place of a queue it keeps the newest whole buffer, and counts none */

    /* If this is set, a sender that finds the queue full asks it what to do, at once and then every
     * moment, with no lock held. The queue then never refuses a buffer. */
    sono_relief (*relieve)(void *receiver, uint64_t sequence, double waited_s);
    void *receiver;

    atomic_uint_least64_t frames_in, dropped;
    sono_output_port *output_port;
    struct sono_edge *next;

    /* Under the output port's lock. */
    pthread_cond_t changed;
    sono_buffer **queue;
    size_t head, n_queued, capacity;
    bool took_newest, refusing;
    struct {
        uint64_t mark_frames;    /* frames_in at which slack_frames have passed once more */
        double mark_s, period_s; /* when they last had, and how long they took */
        double used_s;           /* in waits, since the receiver was last up to date */
    } slack;
    sono_buffer *kept;
    bool kept_is_new;
    sono_demand demand;
} sono_edge;

struct sono_output_port {
    /* Set by the planner. */
    const sono_format *format;
    sono_space space;
    size_t batch_frames, n_groups, n_buffers;
    size_t own_frames; /* that a buffer's memory holds, if only borrowed ones hold a batch; or 0 */
    bool written_by_gpu;
    void (*reclaim)(void *state, const sono_frames *frames); /* set if the memory is lent */
    bool is_scarce;
    void *state;
    sono_edge *edges;

    pthread_mutex_t lock;
    pthread_cond_t freed; /* A buffer has left a queue or returned to the pool. */
    sono_buffer *buffers, *extra, *free;
    uint64_t watermark;
    bool opened, ended, may_grow;
};

void sono_output_port_connect(sono_output_port *output_port, sono_edge *edge);

/* Enough that the sender never waits for the pool while every queue has room. */
size_t sono_output_port_buffers_needed(const sono_output_port *output_port);
size_t sono_output_port_buffers_on_demand(const sono_output_port *output_port); /* of those */
size_t sono_output_port_buffer_bytes(const sono_output_port *output_port);

/* `open` allocates the queues, and `fill` allocates the buffers. */
sono_status sono_output_port_open(sono_output_port *output_port, sono_error *err);
sono_status sono_output_port_fill(sono_output_port *output_port, sono_error *err);

/* The sender may open and fill a port again, if it had no buffers, for the edges that have been
 * connected since. */
sono_status sono_output_port_reopen(sono_output_port *output_port, sono_error *err);

void sono_output_port_close(sono_output_port *output_port);

/* The sender's side. It fills one buffer at a time, which it holds until sono_buffer_release. */
sono_buffer *sono_output_port_take(sono_output_port *output_port);

/* The first n_ready groups are written, or queued on the GPU. An error names the receiver whose
 * queue overflowed; the others still get the buffer. */
sono_status sono_buffer_publish(sono_buffer *buffer, size_t n_ready, sono_error *err);

/* Gives a whole buffer to the receivers on demand alone. */
void sono_buffer_offer(sono_buffer *buffer);

void sono_buffer_abandon(sono_buffer *buffer);
void sono_output_port_pass(sono_output_port *output_port, uint64_t watermark);
uint64_t
sono_output_port_watermark(sono_output_port *output_port); /* SONO_NEVER once it has ended */
void sono_output_port_end(sono_output_port *output_port);

/* Fails if the edge's policy does not let a frame wait this long for room. */
sono_status sono_edge_check_wait(const sono_edge *edge, uint64_t sequence, double waited_s,
                                 sono_error *err);

/* The edge gets no more buffers, and its receiver sees the end of the stream. */
void sono_edge_cut(sono_edge *edge);

/* The receiver's side. NULL at the end of the stream. */
sono_buffer *sono_edge_pop(sono_edge *edge);

typedef enum { SONO_TIMED_OUT, SONO_CAN_POP, SONO_WATERMARK_MOVED } sono_news;

/* Waits until a whole buffer can be popped or the stream has ended. If `watermark` is not NULL, it
 * also returns once the queue is empty and the port's watermark has passed *watermark, which it
 * then updates. */
sono_news sono_edge_await(sono_edge *edge, double deadline_s, uint64_t *watermark);

/* An edge on demand gives one buffer, and takes no other demand until that one is ended. */
void sono_edge_demand(sono_edge *edge, bool again);
void sono_edge_end_demand(sono_edge *edge);

size_t sono_edge_n_queued(const sono_edge *edge);

/* The least key that the receiver may still get. */
uint64_t sono_edge_next_key(const sono_edge *edge);

/* False if the buffer was abandoned first. */
bool sono_edge_wait(sono_edge *edge, sono_buffer *buffer, size_t n_groups);

bool sono_buffer_is_whole(sono_buffer *buffer);

void sono_buffer_hold(sono_buffer *buffer); /* once more */
void sono_buffer_keep(sono_buffer *buffer); /* for good: closing the port leaves its memory */
void sono_buffer_release(sono_buffer *buffer);

#endif
