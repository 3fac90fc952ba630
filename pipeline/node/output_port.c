#include "pipeline/node/output_port.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/os/clock.h"

void sono_output_port_connect(sono_output_port *output_port, sono_edge *edge)
{
    sono_edge **link = &output_port->edges;
    while (*link)
        link = &(*link)->next;
    *link = edge;
    edge->output_port = output_port;
}

/* Each receiver on demand may be at work on one buffer. They all keep the same newest buffer, which
 * is one more. */
size_t sono_output_port_buffers_on_demand(const sono_output_port *output_port)
{
    size_t n = 0;
    for (const sono_edge *e = output_port->edges; e; e = e->next)
        n += e->is_on_demand;
    return n + (n > 0);
}

size_t sono_output_port_buffers_needed(const sono_output_port *output_port)
{
    /* Receivers that get every buffer all hold some of the latest ones; one that drops may hold
     * others. */
    size_t shared = 0, apart = sono_output_port_buffers_on_demand(output_port);
    for (const sono_edge *e = output_port->edges; e; e = e->next) {
        size_t n = e->is_on_demand ? 0 : e->policy.depth + e->n_held;
        apart += e->may_keep;
        if (e->gate || e->policy.overflow == SONO_DROP_OLDEST)
            apart += n;
        else
            shared = SONO_MAX(shared, n);
    }
    return 1 + SONO_MAX(shared, (size_t)output_port->written_by_gpu) + apart;
}

static size_t count_own_frames(const sono_output_port *output_port)
{
    return output_port->own_frames ? output_port->own_frames : output_port->batch_frames;
}

size_t sono_output_port_buffer_bytes(const sono_output_port *output_port)
{
    return output_port->reclaim
               ? 0
               : sono_frames_bytes(output_port->format, count_own_frames(output_port));
}

static sono_status open_buffer(sono_buffer *p, sono_output_port *output_port, sono_error *err)
{
    p->output_port = output_port;
    p->capacity_frames = count_own_frames(output_port);
    p->frames.stamps = calloc(output_port->batch_frames, sizeof(sono_stamp));
    p->positions = calloc(output_port->batch_frames, sizeof(sono_position));
    if (!p->frames.stamps || !p->positions)
        return sono_fail_memory(err);
    if (!output_port->reclaim) {
        SONO_TRY(sono_memory_create(&p->memory, output_port->space,
                                    sono_output_port_buffer_bytes(output_port), err));
        sono_frames_place(&p->frames, output_port->format, p->memory, p->capacity_frames);
    }
    if (!output_port->written_by_gpu)
        return SONO_OK;
    p->ready = calloc(output_port->n_groups, sizeof(sono_event));
    if (!p->ready)
        return sono_fail_memory(err);
    for (size_t g = 0; g < output_port->n_groups; g++)
        SONO_TRY(sono_event_create(&p->ready[g], 0, err));
    return SONO_OK;
}

sono_status sono_output_port_open(sono_output_port *output_port, sono_error *err)
{
    output_port->opened = true;
    pthread_mutex_init(&output_port->lock, NULL);
    sono_cond_init(&output_port->freed);
    return sono_output_port_reopen(output_port, err);
}

sono_status sono_output_port_reopen(sono_output_port *output_port, sono_error *err)
{
    size_t n_buffers = output_port->n_buffers;
    output_port->buffers = n_buffers ? calloc(n_buffers, sizeof(sono_buffer)) : NULL;
    bool allocated = output_port->buffers || !n_buffers;
    for (sono_edge *e = output_port->edges; e; e = e->next) {
        if (e->queue)
            continue;
        sono_cond_init(&e->changed);
        e->capacity = e->policy.depth;
        e->queue = calloc(e->capacity, sizeof(sono_buffer *));
        allocated &= e->queue != NULL;
    }
    return allocated ? SONO_OK : sono_fail_memory(err);
}

sono_status sono_output_port_fill(sono_output_port *output_port, sono_error *err)
{
    for (size_t i = 0; i < output_port->n_buffers; i++) {
        sono_buffer *p = &output_port->buffers[i];
        SONO_TRY(open_buffer(p, output_port, err));
        p->next_free = output_port->free;
        output_port->free = p;
    }
    return SONO_OK;
}

static void free_extra_buffer(sono_buffer *p)
{
    sono_memory_destroy(p->is_kept ? NULL : p->memory, SONO_HOST);
    free(p->positions);
    free(p->frames.stamps);
    free(p);
}

/* With memory of its own it holds one frame, so these buffers take no more than the backlog that
 * they stand in for. If memory runs out, nothing is added and the sender waits for the pool. */
static void add_extra_buffer(sono_output_port *output_port)
{
    sono_error ignored;
    sono_buffer *p = calloc(1, sizeof *p);
    if (!p)
        return;
    p->output_port = output_port;
    p->capacity_frames = output_port->reclaim ? output_port->batch_frames : 1;
    p->frames.stamps = calloc(p->capacity_frames, sizeof(sono_stamp));
    p->positions = calloc(p->capacity_frames, sizeof(sono_position));
    if (!p->frames.stamps || !p->positions ||
        (!output_port->reclaim &&
         sono_memory_create(&p->memory, SONO_HOST, sono_frames_bytes(output_port->format, 1),
                            &ignored))) {
        free_extra_buffer(p);
        return;
    }
    if (p->memory)
        sono_frames_place(&p->frames, output_port->format, p->memory, 1);
    p->next_extra = output_port->extra;
    output_port->extra = output_port->free = p;
}

void sono_output_port_close(sono_output_port *output_port)
{
    if (!output_port->opened)
        return;
    for (size_t i = 0; output_port->buffers && i < output_port->n_buffers; i++) {
        sono_buffer *p = &output_port->buffers[i];
        for (size_t g = 0; p->ready && g < output_port->n_groups; g++)
            sono_event_destroy(p->ready[g]);
        sono_memory_destroy(p->is_kept ? NULL : p->memory, output_port->space);
        free(p->ready);
        free(p->positions);
        free(p->frames.stamps);
    }
    free(output_port->buffers);
    for (sono_buffer *p; (p = output_port->extra); free_extra_buffer(p))
        output_port->extra = p->next_extra;
    for (sono_edge *e = output_port->edges; e; e = e->next) {
        free(e->queue);
        pthread_cond_destroy(&e->changed);
    }
    pthread_cond_destroy(&output_port->freed);
    pthread_mutex_destroy(&output_port->lock);
    output_port->opened = false;
}

sono_buffer *sono_output_port_take(sono_output_port *output_port)
{
    pthread_mutex_lock(&output_port->lock);
    if (!output_port->free && output_port->may_grow)
        add_extra_buffer(output_port);
    while (!output_port->free)
        pthread_cond_wait(&output_port->freed, &output_port->lock);
    sono_buffer *p = output_port->free;
    output_port->free = p->next_free;
    p->n_holders = 1;
    p->n_ready = 0;
    p->abandoned = p->is_repeat = p->looks_back = p->is_borrowed = false;
    p->frames.format = output_port->format;
    p->frames.data = p->memory;
    p->frames.n_frames = p->capacity_frames;
    pthread_mutex_unlock(&output_port->lock);
    return p;
}

static void release_locked(sono_buffer *p)
{
    sono_output_port *output_port = p->output_port;
    if (--p->n_holders)
        return;
    if (output_port->reclaim && p->frames.data)
        output_port->reclaim(output_port->state, &p->frames);
    if (p->generation)
        p->generation->n_buffers--;
    p->generation = NULL;
    if (!output_port->free)
        pthread_cond_signal(&output_port->freed);
    p->next_free = output_port->free;
    output_port->free = p;
}

void sono_buffer_hold(sono_buffer *buffer)
{
    pthread_mutex_lock(&buffer->output_port->lock);
    buffer->n_holders++;
    pthread_mutex_unlock(&buffer->output_port->lock);
}

void sono_buffer_keep(sono_buffer *buffer)
{
    pthread_mutex_lock(&buffer->output_port->lock);
    buffer->n_holders++;
    buffer->is_kept = true;
    pthread_mutex_unlock(&buffer->output_port->lock);
}

void sono_buffer_release(sono_buffer *buffer)
{
    sono_output_port *output_port = buffer->output_port;
    pthread_mutex_lock(&output_port->lock);
    release_locked(buffer);
    pthread_mutex_unlock(&output_port->lock);
}

static void wake(sono_edge *e)
{
    pthread_cond_signal(&e->changed);
    if (!e->waker)
        return;
    pthread_mutex_lock(&e->waker->lock);
    e->waker->n_wakes++;
    pthread_cond_broadcast(&e->waker->changed);
    pthread_mutex_unlock(&e->waker->lock);
}

void sono_waker_wait(sono_waker *waker, uint64_t *n_seen, double deadline_s)
{
    pthread_mutex_lock(&waker->lock);
    if (waker->n_wakes == *n_seen)
        sono_cond_wait_until(&waker->changed, &waker->lock, deadline_s);
    *n_seen = waker->n_wakes;
    pthread_mutex_unlock(&waker->lock);
}

static sono_buffer *dequeue(sono_edge *e)
{
    sono_buffer *p = e->queue[e->head];
    e->head = (e->head + 1) % e->capacity;
    e->n_queued--;
    return p;
}

static bool is_full(const sono_edge *e) { return e->n_queued >= e->policy.depth; }

static void drop_oldest(sono_edge *e)
{
    sono_buffer *oldest = dequeue(e);
    e->dropped += oldest->abandoned ? 0 : sono_buffer_count(oldest);
    release_locked(oldest);
}

/* Lets the queue hold one more buffer beyond its depth. False if memory ran out. */
static bool lengthen(sono_edge *e)
{
    if (e->n_queued == e->capacity) {
        sono_buffer **longer = calloc(2 * e->capacity, sizeof(sono_buffer *));
        if (!longer)
            return false;
        for (size_t i = 0; i < e->n_queued; i++)
            longer[i] = e->queue[(e->head + i) % e->capacity];
        free(e->queue);
        e->queue = longer;
        e->head = 0;
        e->capacity *= 2;
    }
    e->output_port->may_grow = true;
    return true;
}

sono_status sono_edge_check_wait(const sono_edge *edge, uint64_t sequence, double waited_s,
                                 sono_error *err)
{
    if (edge->policy.overflow == SONO_FAIL)
        return sono_fail(err, SONO_ERR_OVERFLOW, NULL,
                         "stage \"%s\": queue: full at frame %" PRIu64 ", and overflow is \"fail\"",
                         edge->receiver_name, sequence);
    if (edge->policy.max_wait_s && waited_s >= edge->policy.max_wait_s)
        return sono_fail(err, SONO_ERR_OVERFLOW, NULL,
                         "stage \"%s\": queue.max_wait_s: it held up frame %" PRIu64
                         " for %g s, too long to keep up with the source",
                         edge->receiver_name, sequence, edge->policy.max_wait_s);
    return SONO_OK;
}

static void await_relief(sono_edge *e, uint64_t sequence)
{
    const double moment_s = 0.05, since_s = sono_now_s();
    sono_output_port *output_port = e->output_port;
    while (is_full(e)) {
        pthread_mutex_unlock(&output_port->lock);
        sono_relief relief = e->relieve(e->receiver, sequence, sono_now_s() - since_s);
        pthread_mutex_lock(&output_port->lock);
        if (relief == SONO_LENGTHEN_QUEUE && lengthen(e))
            return;
        while (relief == SONO_DROP_OLD_FRAMES && is_full(e))
            drop_oldest(e);
        if (is_full(e))
            sono_cond_wait_until(&output_port->freed, &output_port->lock, sono_now_s() + moment_s);
    }
}

static void measure_slack(sono_edge *e)
{
    if (!e->n_queued)
        e->slack.used_s = 0;
    if (e->frames_in < e->slack.mark_frames)
        return;
    double now_s = sono_now_s();
    e->slack.period_s = now_s - e->slack.mark_s;
    e->slack.mark_s = now_s;
    e->slack.mark_frames = e->frames_in + e->slack_frames;
}

/* A watcher's queue also fills when its thread has only been kept from a core, or when frames come
 * in a burst. A short wait then saves the frame. A watcher that is simply too slow never catches
 * up, so it uses the slack once and holds up nothing after that. False if there is still no room.
 */
static bool await_watcher(sono_edge *e)
{
    const double most_s = 0.5, begin_s = sono_now_s();
    double deadline_s = begin_s + fmin(e->slack.period_s, most_s) - e->slack.used_s;
    while (deadline_s > begin_s && is_full(e) &&
           sono_cond_wait_until(&e->output_port->freed, &e->output_port->lock, deadline_s))
        continue;
    e->slack.used_s += sono_now_s() - begin_s;
    return !is_full(e);
}

/* A queued repeat is dropped for any newer buffer that is not a look back. A new repeat waits for a
 * queue with no gate, so that it never displaces a frame. */
static sono_status handle_full_queue(sono_edge *e, const sono_buffer *p, sono_error *err)
{
    uint64_t sequence = p->frames.stamps[0].sequence;
    int overflow = p->is_repeat && !e->gate ? SONO_BLOCK : e->policy.overflow;
    bool gives_way = e->queue[e->head]->is_repeat && !p->looks_back;
    if (e->slack_frames && !gives_way && await_watcher(e))
        return SONO_OK;
    if (overflow == SONO_DROP_OLDEST || gives_way) {
        drop_oldest(e);
        return SONO_OK;
    }
    if (e->relieve) {
        await_relief(e, sequence);
        return SONO_OK;
    }
    if (overflow == SONO_FAIL)
        return sono_edge_check_wait(e, sequence, 0, err);
    double deadline_s = e->policy.max_wait_s ? sono_now_s() + e->policy.max_wait_s : INFINITY;
    while (is_full(e))
        if (!sono_cond_wait_until(&e->output_port->freed, &e->output_port->lock, deadline_s) &&
            is_full(e))
            return sono_edge_check_wait(e, sequence, INFINITY, err);
    return SONO_OK;
}

static bool skips(const sono_edge *e, const sono_buffer *p)
{
    return (p->is_repeat && e->skips_repeats) || (p->looks_back && e->skips_looks_back);
}

static bool wants(const sono_edge *e, const sono_buffer *p)
{
    return !e->took_newest && !e->refusing && !e->is_on_demand && (!e->gate || *e->gate) &&
           !skips(e, p);
}

static bool is_demanded(const sono_edge *e)
{
    return e->demand == SONO_WANTS_ANY || e->demand == SONO_WANTS_NEW;
}

/* A buffer of scarce memory is kept only while a receiver waits for one, because its source may
 * have no other to fill. */
static void keep(sono_edge *e, sono_buffer *p)
{
    if ((e->output_port->is_scarce && !is_demanded(e)) || skips(e, p) || p->is_borrowed)
        return;
    if (e->kept)
        release_locked(e->kept);
    e->kept = p;
    e->kept_is_new = true;
    p->n_holders++;
    if (is_demanded(e))
        wake(e);
}

/* Queues that have room get the buffer before the sender waits for any that has none. */
static sono_status enqueue_everywhere(sono_buffer *p, sono_error *err)
{
    sono_status status = SONO_OK;
    for (sono_edge *e = p->output_port->edges; e; e = e->next) {
        e->took_newest = false;
        if (e->slack_frames)
            measure_slack(e);
    }
    for (int may_wait = 0; may_wait < 2; may_wait++)
        for (sono_edge *e = p->output_port->edges; e; e = e->next) {
            if (!wants(e, p) || (is_full(e) && !may_wait))
                continue;
            if (is_full(e) && handle_full_queue(e, p, err) != SONO_OK) {
                status = SONO_ERR_OVERFLOW;
                e->refusing = true;
                continue;
            }
            e->queue[(e->head + e->n_queued++) % e->capacity] = p;
            e->took_newest = true;
            p->n_holders++;
            wake(e);
        }
    return status;
}

static void pass_locked(sono_output_port *output_port, uint64_t watermark)
{
    if (watermark <= output_port->watermark)
        return;
    output_port->watermark = watermark;
    for (sono_edge *e = output_port->edges; e; e = e->next)
        if (e->hears_watermark)
            wake(e);
}

void sono_output_port_pass(sono_output_port *output_port, uint64_t watermark)
{
    pthread_mutex_lock(&output_port->lock);
    pass_locked(output_port, watermark);
    pthread_mutex_unlock(&output_port->lock);
}

uint64_t sono_output_port_watermark(sono_output_port *output_port)
{
    pthread_mutex_lock(&output_port->lock);
    uint64_t watermark = output_port->ended ? SONO_NEVER : output_port->watermark;
    pthread_mutex_unlock(&output_port->lock);
    return watermark;
}

sono_status sono_buffer_publish(sono_buffer *buffer, size_t n_ready, sono_error *err)
{
    sono_output_port *output_port = buffer->output_port;
    sono_status status = SONO_OK;
    pthread_mutex_lock(&output_port->lock);
    size_t n_before = buffer->n_ready;
    buffer->n_ready = n_ready;
    if (n_before == 0 && n_ready > 0)
        status = enqueue_everywhere(buffer, err);
    for (sono_edge *e = output_port->edges; e && n_ready > n_before; e = e->next) {
        if (n_before > 0 && e->took_newest)
            wake(e);
        if (n_ready == output_port->n_groups && e->is_on_demand) {
            keep(e, buffer);
        } else if (n_ready == output_port->n_groups) {
            e->frames_in += sono_buffer_count(buffer);
            e->dropped += e->took_newest ? 0 : sono_buffer_count(buffer);
        }
    }
    if (n_ready == output_port->n_groups)
        pass_locked(output_port, sono_buffer_watermark(buffer));
    pthread_mutex_unlock(&output_port->lock);
    return status;
}

void sono_buffer_offer(sono_buffer *buffer)
{
    sono_output_port *output_port = buffer->output_port;
    pthread_mutex_lock(&output_port->lock);
    buffer->n_ready = output_port->n_groups;
    for (sono_edge *e = output_port->edges; e; e = e->next)
        if (e->is_on_demand)
            keep(e, buffer);
    pthread_mutex_unlock(&output_port->lock);
}

static void raise_flag(sono_output_port *output_port, bool *flag)
{
    pthread_mutex_lock(&output_port->lock);
    *flag = true;
    for (sono_edge *e = output_port->edges; e; e = e->next)
        wake(e);
    pthread_mutex_unlock(&output_port->lock);
}

void sono_buffer_abandon(sono_buffer *buffer)
{
    raise_flag(buffer->output_port, &buffer->abandoned);
}

void sono_output_port_end(sono_output_port *output_port)
{
    raise_flag(output_port, &output_port->ended);
}

void sono_edge_cut(sono_edge *edge) { raise_flag(edge->output_port, &edge->refusing); }

void sono_edge_demand(sono_edge *edge, bool again)
{
    pthread_mutex_lock(&edge->output_port->lock);
    if (edge->demand == SONO_NO_DEMAND || edge->demand == SONO_WANTS_NEW)
        edge->demand = again ? SONO_WANTS_ANY : SONO_WANTS_NEW;
    pthread_cond_signal(&edge->changed);
    pthread_mutex_unlock(&edge->output_port->lock);
}

void sono_edge_end_demand(sono_edge *edge)
{
    pthread_mutex_lock(&edge->output_port->lock);
    edge->demand = SONO_NO_DEMAND;
    pthread_mutex_unlock(&edge->output_port->lock);
}

static bool can_serve(const sono_edge *e)
{
    return e->kept && is_demanded(e) && (e->kept_is_new || e->demand == SONO_WANTS_ANY);
}

/* Once the stream has ended, a buffer is served one last time at most. */
static sono_buffer *pop_on_demand(sono_edge *e)
{
    sono_output_port *output_port = e->output_port;
    pthread_mutex_lock(&output_port->lock);
    while (!can_serve(e) && !output_port->ended)
        pthread_cond_wait(&e->changed, &output_port->lock);
    sono_buffer *p = can_serve(e) ? e->kept : NULL;
    if (p) {
        p->n_holders++;
        e->kept_is_new = false;
        e->demand = SONO_BEING_SERVED;
    }
    if (e->kept && (output_port->ended || output_port->is_scarce)) {
        release_locked(e->kept);
        e->kept = NULL;
    }
    pthread_mutex_unlock(&output_port->lock);
    return p;
}

size_t sono_edge_n_queued(const sono_edge *edge)
{
    pthread_mutex_lock(&edge->output_port->lock);
    size_t n = edge->n_queued;
    pthread_mutex_unlock(&edge->output_port->lock);
    return n;
}

/* A queue that has overflowed gets no more, and a join must not wait for it. */
static bool has_ended(const sono_edge *e) { return e->output_port->ended || e->refusing; }

uint64_t sono_edge_next_key(const sono_edge *edge)
{
    pthread_mutex_lock(&edge->output_port->lock);
    uint64_t key = edge->n_queued    ? sono_position_key(edge->queue[edge->head]->positions)
                   : has_ended(edge) ? SONO_NEVER
                                     : edge->output_port->watermark;
    pthread_mutex_unlock(&edge->output_port->lock);
    return key;
}

static bool is_settled(const sono_edge *e)
{
    if (!e->n_queued)
        return has_ended(e);
    const sono_buffer *p = e->queue[e->head];
    return p->abandoned || p->n_ready == e->output_port->n_groups;
}

static sono_news read_news(const sono_edge *e, uint64_t *watermark)
{
    if (is_settled(e))
        return SONO_CAN_POP;
    if (!watermark || e->n_queued || e->output_port->watermark <= *watermark)
        return SONO_TIMED_OUT;
    *watermark = e->output_port->watermark;
    return SONO_WATERMARK_MOVED;
}

sono_news sono_edge_await(sono_edge *edge, double deadline_s, uint64_t *watermark)
{
    sono_output_port *output_port = edge->output_port;
    pthread_mutex_lock(&output_port->lock);
    sono_news news = read_news(edge, watermark);
    for (bool has_time = deadline_s > 0; news == SONO_TIMED_OUT && has_time;
         news = read_news(edge, watermark))
        has_time = sono_cond_wait_until(&edge->changed, &output_port->lock, deadline_s);
    pthread_mutex_unlock(&output_port->lock);
    return news;
}

sono_buffer *sono_edge_pop(sono_edge *edge)
{
    sono_output_port *output_port = edge->output_port;
    if (edge->is_on_demand)
        return pop_on_demand(edge);
    pthread_mutex_lock(&output_port->lock);
    while (!edge->n_queued && !has_ended(edge))
        pthread_cond_wait(&edge->changed, &output_port->lock);
    bool was_full = is_full(edge);
    sono_buffer *p = edge->n_queued ? dequeue(edge) : NULL;
    pthread_mutex_unlock(&output_port->lock);
    if (was_full)
        pthread_cond_signal(&output_port->freed);
    return p;
}

bool sono_edge_wait(sono_edge *edge, sono_buffer *buffer, size_t n_groups)
{
    sono_output_port *output_port = edge->output_port;
    if (output_port->n_groups == 1)
        return true;
    pthread_mutex_lock(&output_port->lock);
    while (buffer->n_ready < n_groups && !buffer->abandoned)
        pthread_cond_wait(&edge->changed, &output_port->lock);
    bool arrived = !buffer->abandoned;
    pthread_mutex_unlock(&output_port->lock);
    return arrived;
}

bool sono_buffer_is_whole(sono_buffer *buffer)
{
    pthread_mutex_lock(&buffer->output_port->lock);
    bool whole = buffer->n_ready == buffer->output_port->n_groups;
    pthread_mutex_unlock(&buffer->output_port->lock);
    return whole;
}
