#include "pipeline/run/streams.h"

#include <stdlib.h>

#include "base/device.h"
#include "base/os/clock.h"
#include "base/os/spawn.h"
#include "pipeline/run/overflow.h"

/* One more than may be queued: a job is timed from the first event of the one before, because
 * CUDA's float32 milliseconds from the start of a long run would be too coarse. */
enum { N_JOBS = SONO_GPU_BUFFERS + 1 };

typedef struct {
    sono_stream stream;
    sono_event link; /* this group and all before it are done */
    sono_event begin[N_JOBS], end[N_JOBS];
} group_stream;

typedef struct {
    sono_buffer *ins[SONO_MAX_INPUTS];
    sono_buffer *outs[SONO_MAX_OUTPUTS]; /* none for a sink, or if the stage emitted nothing */
    uint64_t sequence;
    size_t n_groups; /* that it used; 0 if it was cut short */
} job;

struct sono_streams {
    sono_node *stage;
    sono_event forked;

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    job jobs[N_JOBS];
    size_t n_submitted, n_retired;
    bool has_thread, closing;

    /* The retiring thread's: an event whose time on the host's clock is known, if there is one. */
    sono_event landmark;
    double landmark_s, busy_until_s;

    size_t n_entered; /* by the buffer that is being queued */
    size_t n_streams, n_groups;
    group_stream groups[];
};

/* Groups overlap, so a stage counts as busy while any of them runs. */
static sono_status time_job(sono_streams *l, size_t slot, sono_error *err)
{
    sono_node *s = l->stage;
    sono_event first = l->groups[0].begin[slot];
    double step_s;
    SONO_TRY(sono_event_finish(l->groups[0].end[slot], err));
    if (l->n_groups == 1 && !s->graph->trace.spans) {
        SONO_TRY(sono_event_elapsed(&step_s, first, l->groups[0].end[slot], err));
        s->run.metrics.busy_ns += (uint64_t)(1e9 * fmax(0, step_s));
        return SONO_OK;
    }
    SONO_TRY(
        sono_event_elapsed(&step_s, l->landmark ? l->landmark : s->graph->start_event, first, err));
    l->landmark_s = step_s + (l->landmark ? l->landmark_s : s->graph->start_s);
    l->landmark = first;
    uint64_t sequence = l->jobs[slot].sequence;
    for (size_t g = 0; g < l->jobs[slot].n_groups; g++) {
        sono_span span = {s, g % l->n_streams, sequence, 0, 0};
        SONO_TRY(sono_event_finish(l->groups[g].end[slot], err));
        SONO_TRY(sono_event_elapsed(&span.begin_s, first, l->groups[g].begin[slot], err));
        SONO_TRY(sono_event_elapsed(&span.end_s, first, l->groups[g].end[slot], err));
        span.begin_s += l->landmark_s;
        span.end_s += l->landmark_s;
        sono_trace_add(&s->graph->trace, &span);
        double busy_s = span.end_s - fmax(span.begin_s, l->busy_until_s);
        s->run.metrics.busy_ns += (uint64_t)(1e9 * fmax(0, busy_s));
        l->busy_until_s = fmax(l->busy_until_s, span.end_s);
    }
    return SONO_OK;
}

static void retire(sono_streams *l, size_t slot)
{
    sono_node *s = l->stage;
    const job *j = &l->jobs[slot];
    const sono_buffer *result = s->type->role == SONO_SINK ? j->ins[0] : j->outs[0];
    sono_error err;
    if (!j->n_groups)
        l->landmark = NULL;
    else if (sono_node_blame(s, time_job(l, slot, &err), &err) != SONO_OK)
        sono_graph_fail(s->graph, &err);
    else if (s->plan.is_last && result)
        sono_metrics_add_latency(&s->run.metrics, sono_now_s() - result->whole_s,
                                 sono_buffer_count(result));
    if (j->n_groups && j->outs[0] && sono_node_copies(s))
        sono_count_overflow(s->plan.input, j->outs[0]);
    for (size_t i = 0; i < SONO_MAX_INPUTS && j->ins[i]; i++)
        sono_buffer_release(j->ins[i]);
    for (size_t i = 0; i < SONO_MAX_OUTPUTS && j->outs[i]; i++)
        sono_buffer_release(j->outs[i]);
}

void sono_streams_retire(sono_streams *streams, size_t n_left)
{
    for (; streams->n_submitted - streams->n_retired > n_left; streams->n_retired++)
        retire(streams, streams->n_retired % N_JOBS);
}

static void *retire_jobs(void *argument)
{
    sono_streams *l = argument;
    sono_graph *graph = l->stage->graph;
    sono_error err;
    if (sono_device_adopt(graph->target.gpu.index, &err) != SONO_OK)
        sono_graph_fail(graph, &err);
    pthread_mutex_lock(&l->lock);
    for (;;) {
        while (l->n_retired == l->n_submitted && !l->closing)
            pthread_cond_wait(&l->changed, &l->lock);
        if (l->n_retired == l->n_submitted)
            break;
        pthread_mutex_unlock(&l->lock);
        retire(l, l->n_retired % N_JOBS);
        pthread_mutex_lock(&l->lock);
        l->n_retired++;
        pthread_cond_broadcast(&l->changed);
    }
    pthread_mutex_unlock(&l->lock);
    return NULL;
}

sono_status sono_streams_create(sono_streams **out, sono_node *stage, sono_error *err)
{
    size_t n = sono_node_n_groups(stage);
    sono_streams *l = *out = calloc(1, sizeof *l + n * sizeof(group_stream));
    if (!l)
        return sono_fail_memory(err);
    l->stage = stage;
    l->n_groups = n;
    l->n_streams = sono_node_n_streams(stage);
    pthread_mutex_init(&l->lock, NULL);
    pthread_cond_init(&l->changed, NULL);
    const unsigned waiting = stage->plan.retires_in_call ? 0 : SONO_EVENT_SLEEPS;
    SONO_TRY(sono_event_create(&l->forked, 0, err));
    for (group_stream *at = l->groups; at < l->groups + n; at++) {
        if (at < l->groups + l->n_streams)
            SONO_TRY(sono_stream_create(&at->stream, err));
        else
            at->stream = l->groups[0].stream;
        SONO_TRY(sono_event_create(&at->link, 0, err));
        for (size_t slot = 0; slot < N_JOBS; slot++) {
            SONO_TRY(sono_event_create(&at->begin[slot], SONO_EVENT_TIMED, err));
            SONO_TRY(sono_event_create(&at->end[slot], SONO_EVENT_TIMED | waiting, err));
        }
    }
    if (stage->plan.retires_in_call)
        return SONO_OK;
    SONO_TRY(sono_spawn(&l->thread, retire_jobs, l, err));
    l->has_thread = true;
    return SONO_OK;
}

void sono_streams_destroy(sono_streams **streams)
{
    sono_streams *l = *streams;
    if (!l)
        return;
    pthread_mutex_lock(&l->lock);
    l->closing = true;
    pthread_cond_broadcast(&l->changed);
    pthread_mutex_unlock(&l->lock);
    if (l->has_thread)
        pthread_join(l->thread, NULL);
    else
        sono_streams_retire(l, 0);
    for (group_stream *at = l->groups; at < l->groups + l->n_groups; at++) {
        for (size_t slot = 0; slot < N_JOBS; slot++) {
            sono_event_destroy(at->begin[slot]);
            sono_event_destroy(at->end[slot]);
        }
        sono_event_destroy(at->link);
        if (at < l->groups + l->n_streams)
            sono_stream_destroy(at->stream);
    }
    sono_event_destroy(l->forked);
    pthread_cond_destroy(&l->changed);
    pthread_mutex_destroy(&l->lock);
    free(l);
    *streams = NULL;
}

void sono_streams_wait_for_slot(sono_streams *streams)
{
    if (!streams->has_thread)
        sono_streams_retire(streams, SONO_GPU_BUFFERS - 1);
    pthread_mutex_lock(&streams->lock);
    while (streams->n_submitted - streams->n_retired == SONO_GPU_BUFFERS)
        pthread_cond_wait(&streams->changed, &streams->lock);
    pthread_mutex_unlock(&streams->lock);
}

bool sono_streams_are_busy(sono_streams *streams)
{
    pthread_mutex_lock(&streams->lock);
    bool busy = streams->n_submitted > streams->n_retired;
    pthread_mutex_unlock(&streams->lock);
    return busy;
}

sono_stream sono_streams_get(const sono_streams *streams, size_t group)
{
    return streams->groups[group].stream;
}

sono_status sono_streams_join(sono_streams *streams, sono_error *err)
{
    if (streams->n_streams == 1)
        return SONO_OK;
    return sono_stream_wait(streams->groups[0].stream, streams->groups[streams->n_streams - 1].link,
                            err);
}

sono_status sono_streams_fork(sono_streams *streams, sono_error *err)
{
    if (streams->n_streams > 1)
        SONO_TRY(sono_event_record(streams->forked, streams->groups[0].stream, err));
    for (size_t g = 1; g < streams->n_streams; g++)
        SONO_TRY(sono_stream_wait(streams->groups[g].stream, streams->forked, err));
    return SONO_OK;
}

sono_status sono_streams_enter(sono_streams *streams, size_t group, sono_event after,
                               sono_error *err)
{
    const group_stream *at = &streams->groups[group];
    streams->n_entered = group + 1;
    if (after)
        SONO_TRY(sono_stream_wait(at->stream, after, err));
    return sono_event_record(at->begin[streams->n_submitted % N_JOBS], at->stream, err);
}

sono_status sono_streams_gather(sono_streams *streams, size_t group, sono_error *err)
{
    const group_stream *at = &streams->groups[group];
    return group > 0 && streams->n_streams > 1 ? sono_stream_wait(at->stream, at[-1].link, err)
                                               : SONO_OK;
}

sono_status sono_streams_leave(sono_streams *streams, size_t group, const sono_event *ready,
                               size_t n_ready, sono_error *err)
{
    const group_stream *at = &streams->groups[group];
    SONO_TRY(sono_event_record(at->end[streams->n_submitted % N_JOBS], at->stream, err));
    SONO_TRY(sono_streams_gather(streams, group, err));
    if (streams->n_streams > 1)
        SONO_TRY(sono_event_record(at->link, at->stream, err));
    for (size_t i = 0; i < n_ready; i++)
        SONO_TRY(sono_event_record(ready[i], at->stream, err));
    return SONO_OK;
}

void sono_streams_submit(sono_streams *streams, sono_buffer *const *ins, size_t n_ins,
                         sono_buffer *const *outs, size_t n_outs, bool whole)
{
    /* Work that was cut short has no last event to follow, so it is waited for here. */
    sono_error err;
    for (size_t g = 0; g < streams->n_streams && !whole; g++)
        if (sono_node_blame(streams->stage, sono_stream_finish(streams->groups[g].stream, &err),
                            &err))
            sono_graph_fail(streams->stage->graph, &err);
    const sono_buffer *named = n_outs ? outs[0] : n_ins ? ins[0] : NULL;
    job j = {.sequence = named ? named->frames.stamps[0].sequence : 0,
             .n_groups = whole ? streams->n_entered : 0};
    for (size_t i = 0; i < n_outs; i++)
        j.outs[i] = outs[i];
    for (size_t i = 0; i < n_ins; i++)
        j.ins[i] = ins[i];
    pthread_mutex_lock(&streams->lock);
    streams->jobs[streams->n_submitted++ % N_JOBS] = j;
    pthread_cond_broadcast(&streams->changed);
    pthread_mutex_unlock(&streams->lock);
}
