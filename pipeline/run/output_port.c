#include "pipeline/run/output_port.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/os/clock.h"

void sono_outlet_connect(sono_outlet *outlet, sono_edge *edge)
{
    sono_edge **link = &outlet->edges;
    while (*link)
        link = &(*link)->next;
    *link = edge;
    edge->outlet = outlet;
}

/* Each may be at work on one, and they keep the same one. */
size_t sono_outlet_parcels_on_demand(const sono_outlet *outlet)
{
    size_t n = 0;
    for (const sono_edge *e = outlet->edges; e; e = e->next)
        n += e->is_on_demand;
    return n + (n > 0);
}

size_t sono_outlet_parcels_needed(const sono_outlet *outlet)
{
    /* Receivers that get every parcel all hold some of the latest ones; one that drops may hold
     * others. */
    size_t shared = 0, apart = sono_outlet_parcels_on_demand(outlet);
    for (const sono_edge *e = outlet->edges; e; e = e->next) {
        size_t n = e->is_on_demand ? 0 : e->policy.depth + e->n_held;
        if (e->gate || e->policy.overflow == SONO_DROP_OLDEST)
            apart += n;
        else
            shared = SONO_MAX(shared, n);
    }
    return 1 + SONO_MAX(shared, (size_t)outlet->written_by_gpu) + apart;
}

static size_t data_bytes(const sono_outlet *outlet)
{
    return outlet->batch_frames * sono_format_bytes(outlet->format);
}

size_t sono_outlet_parcel_bytes(const sono_outlet *outlet)
{
    size_t n_levels = outlet->format->quantity == SONO_DECIBELS ? outlet->batch_frames : 0;
    return outlet->reclaim ? 0 : data_bytes(outlet) + n_levels * sizeof(float);
}

static sono_status open_parcel(sono_parcel *p, sono_outlet *outlet, sono_error *err)
{
    p->outlet = outlet;
    p->capacity_frames = outlet->batch_frames;
    p->frames.stamps = calloc(outlet->batch_frames, sizeof(sono_stamp));
    p->places = calloc(outlet->batch_frames, sizeof(sono_place));
    if (!p->frames.stamps || !p->places)
        return sono_fail_memory(err);
    if (!outlet->reclaim) {
        SONO_TRY(
            sono_memory_create(&p->memory, outlet->space, sono_outlet_parcel_bytes(outlet), err));
        if (outlet->format->quantity == SONO_DECIBELS)
            p->frames.levels = (float *)((char *)p->memory + data_bytes(outlet));
    }
    if (!outlet->written_by_gpu)
        return SONO_OK;
    p->ready = calloc(outlet->n_groups, sizeof(sono_event));
    if (!p->ready)
        return sono_fail_memory(err);
    for (size_t g = 0; g < outlet->n_groups; g++)
        SONO_TRY(sono_event_create(&p->ready[g], 0, err));
    return SONO_OK;
}

sono_status sono_outlet_open(sono_outlet *outlet, sono_error *err)
{
    outlet->opened = true;
    pthread_mutex_init(&outlet->lock, NULL);
    sono_cond_init(&outlet->room);
    outlet->parcels = calloc(outlet->n_parcels, sizeof(sono_parcel));
    bool allocated = outlet->parcels;
    for (sono_edge *e = outlet->edges; e; e = e->next) {
        sono_cond_init(&e->changed);
        e->capacity = e->policy.depth;
        e->queue = calloc(e->capacity, sizeof(sono_parcel *));
        allocated &= e->queue != NULL;
    }
    return allocated ? SONO_OK : sono_fail_memory(err);
}

sono_status sono_outlet_fill(sono_outlet *outlet, sono_error *err)
{
    for (sono_parcel *p = outlet->parcels; p < outlet->parcels + outlet->n_parcels; p++) {
        SONO_TRY(open_parcel(p, outlet, err));
        p->next_free = outlet->free;
        outlet->free = p;
    }
    return SONO_OK;
}

static void free_extra_parcel(sono_parcel *p)
{
    sono_memory_destroy(p->memory, SONO_HOST);
    free(p->places);
    free(p->frames.stamps);
    free(p);
}

/* With memory of its own it holds one frame, so these parcels take no more than the backlog that
 * they stand in for. If memory runs out, nothing is added and the sender waits for the pool. */
static void add_extra_parcel(sono_outlet *outlet)
{
    sono_error ignored;
    sono_parcel *p = calloc(1, sizeof *p);
    if (!p)
        return;
    p->outlet = outlet;
    p->capacity_frames = outlet->reclaim ? outlet->batch_frames : 1;
    p->frames.stamps = calloc(p->capacity_frames, sizeof(sono_stamp));
    p->places = calloc(p->capacity_frames, sizeof(sono_place));
    if (!p->frames.stamps || !p->places ||
        (!outlet->reclaim &&
         sono_memory_create(&p->memory, SONO_HOST, sono_format_bytes(outlet->format), &ignored))) {
        free_extra_parcel(p);
        return;
    }
    p->next_extra = outlet->extra;
    outlet->extra = outlet->free = p;
}

void sono_outlet_close(sono_outlet *outlet)
{
    if (!outlet->opened)
        return;
    for (size_t i = 0; outlet->parcels && i < outlet->n_parcels; i++) {
        sono_parcel *p = &outlet->parcels[i];
        for (size_t g = 0; p->ready && g < outlet->n_groups; g++)
            sono_event_destroy(p->ready[g]);
        sono_memory_destroy(p->memory, outlet->space);
        free(p->ready);
        free(p->places);
        free(p->frames.stamps);
    }
    free(outlet->parcels);
    for (sono_parcel *p; (p = outlet->extra); free_extra_parcel(p))
        outlet->extra = p->next_extra;
    for (sono_edge *e = outlet->edges; e; e = e->next) {
        free(e->queue);
        pthread_cond_destroy(&e->changed);
    }
    pthread_cond_destroy(&outlet->room);
    pthread_mutex_destroy(&outlet->lock);
    outlet->opened = false;
}

sono_parcel *sono_outlet_take(sono_outlet *outlet)
{
    pthread_mutex_lock(&outlet->lock);
    if (!outlet->free && outlet->may_grow)
        add_extra_parcel(outlet);
    while (!outlet->free)
        pthread_cond_wait(&outlet->room, &outlet->lock);
    sono_parcel *p = outlet->free;
    outlet->free = p->next_free;
    p->n_holders = 1;
    p->n_ready = 0;
    p->abandoned = p->is_repeat = p->looks_back = false;
    p->frames.format = outlet->format;
    p->frames.data = p->memory;
    p->frames.n_frames = p->capacity_frames;
    pthread_mutex_unlock(&outlet->lock);
    return p;
}

static void release_locked(sono_parcel *p)
{
    sono_outlet *outlet = p->outlet;
    if (--p->n_holders)
        return;
    if (outlet->reclaim && p->frames.data)
        outlet->reclaim(outlet->state, &p->frames);
    if (p->edition)
        p->edition->n_parcels--;
    p->edition = NULL;
    if (!outlet->free)
        pthread_cond_signal(&outlet->room);
    p->next_free = outlet->free;
    outlet->free = p;
}

void sono_parcel_hold(sono_parcel *parcel)
{
    pthread_mutex_lock(&parcel->outlet->lock);
    parcel->n_holders++;
    pthread_mutex_unlock(&parcel->outlet->lock);
}

void sono_parcel_release(sono_parcel *parcel)
{
    sono_outlet *outlet = parcel->outlet;
    pthread_mutex_lock(&outlet->lock);
    release_locked(parcel);
    pthread_mutex_unlock(&outlet->lock);
}

static sono_parcel *dequeue(sono_edge *e)
{
    sono_parcel *p = e->queue[e->head];
    e->head = (e->head + 1) % e->capacity;
    e->n_queued--;
    return p;
}

static bool is_full(const sono_edge *e) { return e->n_queued >= e->policy.depth; }

static void drop_oldest(sono_edge *e)
{
    sono_parcel *oldest = dequeue(e);
    e->dropped += oldest->abandoned ? 0 : sono_parcel_count(oldest);
    release_locked(oldest);
}

/* Makes a place for one more parcel beyond the queue's depth. False if memory ran out. */
static bool lengthen(sono_edge *e)
{
    if (e->n_queued == e->capacity) {
        sono_parcel **longer = calloc(2 * e->capacity, sizeof(sono_parcel *));
        if (!longer)
            return false;
        for (size_t i = 0; i < e->n_queued; i++)
            longer[i] = e->queue[(e->head + i) % e->capacity];
        free(e->queue);
        e->queue = longer;
        e->head = 0;
        e->capacity *= 2;
    }
    e->outlet->may_grow = true;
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
    sono_outlet *outlet = e->outlet;
    while (is_full(e)) {
        pthread_mutex_unlock(&outlet->lock);
        sono_relief relief = e->relieve(e->receiver, sequence, sono_now_s() - since_s);
        pthread_mutex_lock(&outlet->lock);
        if (relief == SONO_LENGTHEN_QUEUE && lengthen(e))
            return;
        while (relief == SONO_DROP_OLD_FRAMES && is_full(e))
            drop_oldest(e);
        if (is_full(e))
            sono_cond_wait_until(&outlet->room, &outlet->lock, sono_now_s() + moment_s);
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
           sono_cond_wait_until(&e->outlet->room, &e->outlet->lock, deadline_s))
        continue;
    e->slack.used_s += sono_now_s() - begin_s;
    return !is_full(e);
}

/* A repeat gives way to anything newer but a look back, and costs no frame its place. */
static sono_status make_room(sono_edge *e, const sono_parcel *p, sono_error *err)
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
        if (!sono_cond_wait_until(&e->outlet->room, &e->outlet->lock, deadline_s) && is_full(e))
            return sono_edge_check_wait(e, sequence, INFINITY, err);
    return SONO_OK;
}

static bool skips(const sono_edge *e, const sono_parcel *p)
{
    return (p->is_repeat && e->skips_repeats) || (p->looks_back && e->skips_looks_back);
}

static bool wants(const sono_edge *e, const sono_parcel *p)
{
    return !e->took_newest && !e->refusing && !e->is_on_demand && (!e->gate || *e->gate) &&
           !skips(e, p);
}

static bool is_demanded(const sono_edge *e)
{
    return e->demand == SONO_WANTS_ANY || e->demand == SONO_WANTS_NEW;
}

/* Scarce memory is kept only for one who waits: its owner may have no more. */
static void keep(sono_edge *e, sono_parcel *p)
{
    if ((e->outlet->is_scarce && !is_demanded(e)) || skips(e, p))
        return;
    if (e->kept)
        release_locked(e->kept);
    e->kept = p;
    e->kept_is_new = true;
    p->n_holders++;
    if (is_demanded(e))
        pthread_cond_signal(&e->changed);
}

/* Queues that have room get the parcel before the sender waits for any that has none. */
static sono_status enqueue_everywhere(sono_parcel *p, sono_error *err)
{
    sono_status status = SONO_OK;
    for (sono_edge *e = p->outlet->edges; e; e = e->next) {
        e->took_newest = false;
        if (e->slack_frames)
            measure_slack(e);
    }
    for (int may_wait = 0; may_wait < 2; may_wait++)
        for (sono_edge *e = p->outlet->edges; e; e = e->next) {
            if (!wants(e, p) || (is_full(e) && !may_wait))
                continue;
            if (is_full(e) && make_room(e, p, err) != SONO_OK) {
                status = SONO_ERR_OVERFLOW;
                e->refusing = true;
                continue;
            }
            e->queue[(e->head + e->n_queued++) % e->capacity] = p;
            e->took_newest = true;
            p->n_holders++;
            pthread_cond_signal(&e->changed);
        }
    return status;
}

static void pass_locked(sono_outlet *outlet, uint64_t horizon)
{
    if (horizon <= outlet->horizon)
        return;
    outlet->horizon = horizon;
    for (sono_edge *e = outlet->edges; e; e = e->next)
        if (e->hears_horizon)
            pthread_cond_signal(&e->changed);
}

void sono_outlet_pass(sono_outlet *outlet, uint64_t horizon)
{
    pthread_mutex_lock(&outlet->lock);
    pass_locked(outlet, horizon);
    pthread_mutex_unlock(&outlet->lock);
}

uint64_t sono_outlet_horizon(sono_outlet *outlet)
{
    pthread_mutex_lock(&outlet->lock);
    uint64_t horizon = outlet->ended ? SONO_NEVER : outlet->horizon;
    pthread_mutex_unlock(&outlet->lock);
    return horizon;
}

sono_status sono_parcel_publish(sono_parcel *parcel, size_t n_ready, sono_error *err)
{
    sono_outlet *outlet = parcel->outlet;
    sono_status status = SONO_OK;
    pthread_mutex_lock(&outlet->lock);
    size_t n_before = parcel->n_ready;
    parcel->n_ready = n_ready;
    if (n_before == 0 && n_ready > 0)
        status = enqueue_everywhere(parcel, err);
    for (sono_edge *e = outlet->edges; e && n_ready > n_before; e = e->next) {
        if (n_before > 0 && e->took_newest)
            pthread_cond_signal(&e->changed);
        if (n_ready == outlet->n_groups && e->is_on_demand) {
            keep(e, parcel);
        } else if (n_ready == outlet->n_groups) {
            e->frames_in += sono_parcel_count(parcel);
            e->dropped += e->took_newest ? 0 : sono_parcel_count(parcel);
        }
    }
    if (n_ready == outlet->n_groups)
        pass_locked(outlet, sono_parcel_horizon(parcel));
    pthread_mutex_unlock(&outlet->lock);
    return status;
}

static void raise_flag(sono_outlet *outlet, bool *flag)
{
    pthread_mutex_lock(&outlet->lock);
    *flag = true;
    for (sono_edge *e = outlet->edges; e; e = e->next)
        pthread_cond_signal(&e->changed);
    pthread_mutex_unlock(&outlet->lock);
}

void sono_parcel_abandon(sono_parcel *parcel) { raise_flag(parcel->outlet, &parcel->abandoned); }

void sono_outlet_end(sono_outlet *outlet) { raise_flag(outlet, &outlet->ended); }

void sono_edge_demand(sono_edge *edge, bool again)
{
    pthread_mutex_lock(&edge->outlet->lock);
    if (edge->demand == SONO_NO_DEMAND || edge->demand == SONO_WANTS_NEW)
        edge->demand = again ? SONO_WANTS_ANY : SONO_WANTS_NEW;
    pthread_cond_signal(&edge->changed);
    pthread_mutex_unlock(&edge->outlet->lock);
}

void sono_edge_end_demand(sono_edge *edge)
{
    pthread_mutex_lock(&edge->outlet->lock);
    edge->demand = SONO_NO_DEMAND;
    pthread_mutex_unlock(&edge->outlet->lock);
}

static bool can_serve(const sono_edge *e)
{
    return e->kept && is_demanded(e) && (e->kept_is_new || e->demand == SONO_WANTS_ANY);
}

/* Once the stream has ended, a parcel is served one last time at most. */
static sono_parcel *pop_on_demand(sono_edge *e)
{
    sono_outlet *outlet = e->outlet;
    pthread_mutex_lock(&outlet->lock);
    while (!can_serve(e) && !outlet->ended)
        pthread_cond_wait(&e->changed, &outlet->lock);
    sono_parcel *p = can_serve(e) ? e->kept : NULL;
    if (p) {
        p->n_holders++;
        e->kept_is_new = false;
        e->demand = SONO_BEING_SERVED;
    }
    if (e->kept && (outlet->ended || outlet->is_scarce)) {
        release_locked(e->kept);
        e->kept = NULL;
    }
    pthread_mutex_unlock(&outlet->lock);
    return p;
}

size_t sono_edge_n_queued(const sono_edge *edge)
{
    pthread_mutex_lock(&edge->outlet->lock);
    size_t n = edge->n_queued;
    pthread_mutex_unlock(&edge->outlet->lock);
    return n;
}

/* A queue that has overflowed gets no more, and a join must not wait for it. */
static bool has_ended(const sono_edge *e) { return e->outlet->ended || e->refusing; }

static bool is_settled(const sono_edge *e)
{
    if (!e->n_queued)
        return has_ended(e);
    const sono_parcel *p = e->queue[e->head];
    return p->abandoned || p->n_ready == e->outlet->n_groups;
}

static sono_news read_news(const sono_edge *e, uint64_t *horizon)
{
    if (is_settled(e))
        return SONO_CAN_POP;
    if (!horizon || e->n_queued || e->outlet->horizon <= *horizon)
        return SONO_TIMED_OUT;
    *horizon = e->outlet->horizon;
    return SONO_HORIZON_MOVED;
}

sono_news sono_edge_await(sono_edge *edge, double deadline_s, uint64_t *horizon)
{
    sono_outlet *outlet = edge->outlet;
    pthread_mutex_lock(&outlet->lock);
    sono_news news = read_news(edge, horizon);
    for (bool has_time = true; news == SONO_TIMED_OUT && has_time; news = read_news(edge, horizon))
        has_time = sono_cond_wait_until(&edge->changed, &outlet->lock, deadline_s);
    pthread_mutex_unlock(&outlet->lock);
    return news;
}

sono_parcel *sono_edge_pop(sono_edge *edge)
{
    sono_outlet *outlet = edge->outlet;
    if (edge->is_on_demand)
        return pop_on_demand(edge);
    pthread_mutex_lock(&outlet->lock);
    while (!edge->n_queued && !has_ended(edge))
        pthread_cond_wait(&edge->changed, &outlet->lock);
    bool was_full = is_full(edge);
    sono_parcel *p = edge->n_queued ? dequeue(edge) : NULL;
    pthread_mutex_unlock(&outlet->lock);
    if (was_full)
        pthread_cond_signal(&outlet->room);
    return p;
}

bool sono_edge_wait(sono_edge *edge, sono_parcel *parcel, size_t n_groups)
{
    sono_outlet *outlet = edge->outlet;
    if (outlet->n_groups == 1)
        return true;
    pthread_mutex_lock(&outlet->lock);
    while (parcel->n_ready < n_groups && !parcel->abandoned)
        pthread_cond_wait(&edge->changed, &outlet->lock);
    bool arrived = !parcel->abandoned;
    pthread_mutex_unlock(&outlet->lock);
    return arrived;
}

bool sono_parcel_is_whole(sono_parcel *parcel)
{
    pthread_mutex_lock(&parcel->outlet->lock);
    bool whole = parcel->n_ready == parcel->outlet->n_groups;
    pthread_mutex_unlock(&parcel->outlet->lock);
    return whole;
}
