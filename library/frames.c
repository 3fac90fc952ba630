/* Frames into and out of a public pipeline. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/os/clock.h"
#include "library/pipeline.h"
#include "pipeline/loan.h"
#include "stages/sources/staging.h"

static sono_array with_frame_axis(const sono_array *frame, size_t n_frames)
{
    sono_array out = sono_array_strided(frame);
    memmove(out.shape + 1, out.shape, out.rank * sizeof *out.shape);
    memmove(out.strides + 1, out.strides, out.rank * sizeof *out.strides);
    out.rank++;
    out.shape[0] = n_frames;
    out.strides[0] = (ptrdiff_t)sono_array_bytes(frame);
    return out;
}

/* The first of some frames that were pulled. */
static sono_array view(const sono_pipeline *p, const sono_frames *frames)
{
    sono_array a = sono_format_array(frames->format);
    a.data = frames->data;
    a.on_device = sono_graph_output_space(p->graph) == SONO_DEVICE;
    a.card = sono_graph_target(p->graph)->gpu.index;
    return a;
}

typedef struct {
    sono_array frames;   /* the caller's, for sono_array_frames */
    bool has_frame_axis; /* the result */
    sono_array result;
} request;

/* Gives the caller's frames in the form that sono_array_frames takes. */
static sono_status split(request *r, sono_pipeline *p, const sono_array *frames, sono_error *err)
{
    SONO_TRY(sono_pipeline_plan(p, frames, err));
    return sono_graph_split(&r->frames, &r->has_frame_axis, p->graph, frames, err);
}

static sono_status read_request(request *r, sono_pipeline *p, const sono_array *frames,
                                sono_error *err)
{
    SONO_TRY(split(r, p, frames, err));
    sono_graph_ends ends = sono_graph_describe_ends(p->graph);
    if (ends.is_optional) {
        r->result = (sono_array){.rank = r->has_frame_axis, .shape = {SONO_UNKNOWN_COUNT}};
        return SONO_OK;
    }
    r->result = sono_format_array(sono_graph_format(p->graph, NULL));
    if (r->result.rank == SONO_MAX_AXES)
        return sono_refuse(err, "output",
                           "its %d axes leave none to count frames; use push and pull",
                           SONO_MAX_AXES);
    r->has_frame_axis |= ends.is_sparse;
    const size_t n_frames = sono_array_count_frames(&r->frames);
    const sono_stamp *stamps = p->n_stamps == n_frames ? p->stamps : NULL;
    if (r->has_frame_axis)
        r->result =
            with_frame_axis(&r->result, sono_graph_count_output(p->graph, n_frames, stamps));
    if (ends.is_irregular)
        r->result.shape[0] = SONO_UNKNOWN_COUNT;
    r->result.has_strides = false;
    r->result.on_device = frames->on_device;
    r->result.card = frames->card;
    r->result.stream = frames->stream;
    return SONO_OK;
}

sono_status sono_pipeline_prepare(sono_pipeline *p, sono_array *out, const sono_array *frames,
                                  sono_error *err)
{
    request r;
    SONO_TRY(read_request(&r, p, frames, err));
    *out = r.result;
    return SONO_OK;
}

/* Pushes frames from `first` on, as many as travel together. */
static sono_status push(sono_pipeline *p, size_t *n_sent, const sono_array *all, size_t first,
                        sono_error *err)
{
    sono_array rest = sono_array_frames(all, first, sono_array_count_frames(all) - first);
    sono_status status =
        sono_graph_push(p->graph, n_sent, &rest, p->stamps ? p->stamps + first : NULL, err);
    if (*n_sent) {
        p->sequence += *n_sent - !p->has_frame;
        p->has_frame = true;
    }
    return status == SONO_END ? sono_refuse(err, NULL, "the pipeline has been finished") : status;
}

static sono_status start_for(sono_pipeline *p, const request *r, const sono_array *frames,
                             sono_error *err)
{
    SONO_TRY(sono_pipeline_check_fields(p, sono_array_count_frames(&r->frames), err));
    return p->is_finished ? sono_refuse(err, NULL, "the pipeline has been finished")
                          : sono_pipeline_start(p, frames, err);
}

static sono_status push_one(sono_pipeline *p, const sono_array *frame, sono_error *err)
{
    request r;
    size_t n_sent;
    SONO_TRY(split(&r, p, frame, err));
    if (sono_array_count_frames(&r.frames) != 1)
        return sono_refuse(err, "shape", "push takes one frame, got %zu; process takes many",
                           sono_array_count_frames(&r.frames));
    SONO_TRY(start_for(p, &r, frame, err));
    return push(p, &n_sent, &r.frames, 0, err);
}

sono_status sono_pipeline_push(sono_pipeline *p, const sono_array *frame, sono_error *err)
{
    return sono_pipeline_drop_fields(p, push_one(p, frame, err));
}

static sono_status push_batch(sono_pipeline *p, const sono_array *frames, size_t *next,
                              sono_error *err)
{
    request r;
    size_t n_sent;
    SONO_TRY(split(&r, p, frames, err));
    size_t n_all = sono_array_count_frames(&r.frames);
    if (*next >= n_all)
        return sono_fail(err, SONO_END, NULL, "every frame has been pushed");
    SONO_TRY(start_for(p, &r, frames, err));
    sono_status status = push(p, &n_sent, &r.frames, *next, err);
    *next += n_sent;
    if (*next == n_all)
        sono_pipeline_drop_fields(p, status);
    return status;
}

sono_status sono_pipeline_push_batch(sono_pipeline *p, const sono_array *frames, size_t *next,
                                     sono_error *err)
{
    sono_status status = push_batch(p, frames, next, err);
    return status == SONO_OK ? status : sono_pipeline_drop_fields(p, status);
}

sono_status sono_pipeline_flush(sono_pipeline *p, sono_error *err)
{
    (void)err;
    p->is_finished = true;
    if (p->is_started)
        sono_graph_flush(p->graph);
    return SONO_OK;
}

/* Pushes the frames, and lets go of whatever they give. */
static sono_status push_unheeded(sono_pipeline *p, const sono_array *frames, sono_error *err)
{
    sono_status status;
    sono_frames unused;
    for (size_t next = 0; (status = sono_pipeline_push_batch(p, frames, &next, err)) == SONO_OK;) {
        while (sono_graph_pull(p->graph, &unused, SIZE_MAX, INFINITY, err) == SONO_OK)
            continue;
        SONO_TRY(sono_graph_status(p->graph, err));
    }
    return status == SONO_END ? SONO_OK : status;
}

static sono_status check_result(const request *r, const sono_array *out, sono_error *err)
{
    char want[SONO_ARRAY_TEXT], got[SONO_ARRAY_TEXT];
    sono_status status = out->rank || r->result.rank ? sono_array_check(out, err) : SONO_OK;
    if (status == SONO_OK && (!sono_array_is_like(out, &r->result) || !out->data))
        status =
            sono_refuse(err, NULL, "need memory for %s, got %s", sono_array_text(want, &r->result),
                        out->data ? sono_array_text(got, out) : "NULL");
    if (status != SONO_OK)
        sono_error_prefix(err, "out");
    return status;
}

/* The first frames of a result this large have left the cache by the time the caller reads them. */
static const size_t beyond_cache_bytes = 16 << 20;

static sono_status deliver(const sono_pipeline *p, const sono_array *all, size_t first,
                           const sono_frames *frames, sono_error *err)
{
    sono_array frame = view(p, frames), from = with_frame_axis(&frame, frames->n_frames);
    sono_array to = sono_array_rows(all, first, frames->n_frames);
    if (to.data == from.data) /* the last stage has written them in their place */
        return SONO_OK;
    from.stream = to.on_device && to.card == from.card ? to.stream : NULL;
    sono_threads *threads = sono_graph_target(p->graph)->threads;
    bool is_plain = !to.on_device && !from.on_device && sono_array_is_packed(&to) &&
                    (uintptr_t)to.data % sizeof(int16_t) == 0;
    if (!is_plain)
        return sono_array_transfer(&to, &from, threads, err);
    /* As integers, the values are not checked. */
    sono_staging_copy(to.data, from.data, SONO_I16, sono_array_bytes(&from) / sizeof(int16_t),
                      sono_array_bytes(all) >= beyond_cache_bytes, threads);
    return SONO_OK;
}

/* One batch is copied in while another is worked on. After a refusal the frames that are on their
 * way are still taken, so that the next call starts clean. */
static sono_status run_through(sono_pipeline *p, const sono_array *out, const sono_array *in,
                               sono_error *err)
{
    sono_status status = SONO_OK;
    size_t n_all = sono_array_count_frames(in), n_pushed = 0;
    for (size_t n_pulled = 0, n;
         (status == SONO_OK && n_pushed < n_all) || sono_graph_describe_ends(p->graph).n_waiting;) {
        if (status == SONO_OK && n_pushed < n_all && sono_graph_can_push(p->graph)) {
            status = push(p, &n, in, n_pushed, err);
            n_pushed += n;
            continue;
        }
        sono_frames frames;
        SONO_TRY(sono_graph_pull(p->graph, &frames, SIZE_MAX, INFINITY, err));
        if (out && status == SONO_OK)
            status = deliver(p, out, n_pulled, &frames, err);
        n_pulled += frames.n_frames;
    }
    return status;
}

static sono_status process(sono_pipeline *p, const sono_array *out, const sono_array *frames,
                           sono_error *err)
{
    request r;
    SONO_TRY(read_request(&r, p, frames, err));
    if (sono_graph_describe_ends(p->graph).is_irregular)
        return out ? sono_refuse(err, "out",
                                 "a stage emits as it chooses, so the output's size is not known; "
                                 "use push_batch and pull")
                   : push_unheeded(p, frames, err);
    if (r.has_frame_axis && !r.result.shape[0])
        out = NULL;
    if (out)
        SONO_TRY(check_result(&r, out, err));
    SONO_TRY(start_for(p, &r, frames, err));
    SONO_TRY(sono_graph_status(p->graph, err));
    if (sono_graph_describe_ends(p->graph).n_waiting)
        return sono_refuse(err, NULL, "a frame that was pushed is waiting; pull it first");
    sono_array all = !out ? r.result : r.has_frame_axis ? *out : with_frame_axis(out, 1);
    if (!out)
        return run_through(p, NULL, &r.frames, err);
    SONO_TRY(sono_loan_begin(p->graph, &all, &r.frames, err));
    return sono_loan_end(p->graph, run_through(p, &all, &r.frames, err), err);
}

sono_status sono_pipeline_process(sono_pipeline *p, const sono_array *out, const sono_array *frames,
                                  sono_error *err)
{
    return sono_pipeline_drop_fields(p, process(p, out, frames, err));
}

sono_status sono_pipeline_pull(sono_pipeline *p, sono_frame *out, double timeout_s, sono_error *err)
{
    sono_frames frames;
    SONO_TRY(sono_pipeline_start(p, NULL, err));
    sono_status status = sono_graph_pull(p->graph, &frames, 1, timeout_s, err);
    p->has_moved_on = status == SONO_NOT_YET && !sono_graph_describe_ends(p->graph).is_pushed;
    SONO_TRY(status);
    p->peek_is_owed = false;
    out->array = view(p, &frames);
    if (!sono_graph_describe_ends(p->graph).is_pushed) {
        p->sequence = frames.stamps->sequence;
        p->has_frame = true;
    }
    return sono_pipeline_hold(out, &p->pulled, &frames, err);
}

static sono_status keep(sono_pipeline *p, const sono_frames *frame, sono_error *err)
{
    size_t bytes = sono_format_bytes(frame->format);
    void *memory = p->peeked.array.data;
    if (bytes > p->peeked_bytes) {
        free(memory);
        memory = malloc(bytes);
        p->peeked_bytes = memory ? bytes : 0;
    }
    p->peeked.array = sono_format_array(frame->format);
    p->peeked.array.data = memory;
    if (!memory)
        return sono_fail_memory(err);
    memcpy(memory, frame->data, bytes);
    return sono_pipeline_hold(&p->peeked, &p->peeked_info, frame, err);
}

void sono_pipeline_show(void *pipeline, const sono_shown *shown)
{
    sono_pipeline *p = pipeline;
    sono_error *err = &p->peek_error;
    pthread_mutex_lock(&p->lock);
    if (p->awaits_answer && strcmp(p->asked, shown->stage_name) == 0) {
        err->status =
            shown->frame ? keep(p, shown->frame, err) : sono_refuse(err, NULL, "%s", shown->error);
        p->awaits_answer = false;
        pthread_cond_signal(&p->answered);
    }
    sono_watcher watcher = p->watcher;
    pthread_mutex_unlock(&p->lock);
    if (watcher.context)
        watcher.show(watcher.context, shown);
}

/* A graph that fails or ends gives no answer, so its state is looked at now and then. */
static sono_status await_answer(sono_pipeline *p, double deadline_s, sono_error *err)
{
    const double poll_s = 0.05;
    for (;;) {
        bool has_ended = sono_graph_wait(p->graph, 0);
        pthread_mutex_lock(&p->lock);
        if (p->awaits_answer && !has_ended)
            sono_cond_wait_until(&p->answered, &p->lock, fmin(deadline_s, sono_now_s() + poll_s));
        bool is_answered = !p->awaits_answer;
        pthread_mutex_unlock(&p->lock);
        if (is_answered) {
            *err = p->peek_error;
            return err->status;
        }
        SONO_TRY(sono_graph_status(p->graph, err));
        if (has_ended)
            return sono_fail(err, SONO_END, NULL, "the stream has ended");
        if (sono_now_s() >= deadline_s)
            return sono_fail(err, SONO_NOT_YET, NULL, "no frame came in time");
    }
}

/* Takes the name. True if the last peek asked for it too, and its answer has come since. */
static bool begin_asking(sono_pipeline *p, char *stage)
{
    pthread_mutex_lock(&p->lock);
    bool came_late = p->peek_is_owed && !p->awaits_answer && strcmp(p->asked, stage) == 0;
    free(p->asked);
    p->asked = stage;
    p->awaits_answer = true;
    pthread_mutex_unlock(&p->lock);
    return came_late;
}

/* A query outlives its timeout, or a caller that never waits long would never get a frame. */
static sono_status ask(sono_pipeline *p, const char *stage, double deadline_s, sono_error *err)
{
    char *name = strdup(stage);
    if (!name)
        return sono_fail_memory(err);
    bool came_late = begin_asking(p, name);
    sono_status status = sono_graph_ask(p->graph, stage, true, err);
    if (status == SONO_OK)
        status = await_answer(p, deadline_s, err);
    p->peek_is_owed = status == SONO_NOT_YET && !came_late;
    if (p->peek_is_owed)
        return status;
    pthread_mutex_lock(&p->lock);
    p->awaits_answer = false;
    pthread_mutex_unlock(&p->lock);
    if (status != SONO_NOT_YET)
        return status;
    *err = p->peek_error;
    return err->status;
}

static sono_status nap(sono_pipeline *p, double deadline_s, sono_error *err)
{
    SONO_TRY(sono_graph_status(p->graph, err));
    if (sono_now_s() >= deadline_s)
        return sono_fail(err, SONO_NOT_YET, NULL, "no frame came in time");
    sono_sleep(1e-3);
    return SONO_OK;
}

sono_status sono_pipeline_peek(sono_pipeline *p, sono_frame *out, const char *stage,
                               double timeout_s, sono_error *err)
{
    if (!stage)
        return sono_refuse(err, "stage", "need a name, got NULL");
    bool is_live = p->is_started && sono_graph_describe_ends(p->graph).is_live;
    if (!p->has_frame && !is_live)
        return sono_refuse(err, NULL, "there is nothing to look at until a frame has been through");
    double deadline_s = sono_now_s() + fmax(timeout_s, 0);
    sono_standing standing = SONO_EACH_FRAME;
    while (!is_live && (standing = sono_graph_standing(p->graph, stage)) == SONO_BEHIND)
        SONO_TRY(nap(p, deadline_s, err));
    if (standing == SONO_NONE_YET)
        return sono_refuse(err, "stage",
                           "\"%s\" has given no frame yet, as when an ensemble is not yet whole or "
                           "a stage waits to flush",
                           stage);
    sono_status status;
    /* A branch beside the output's may still be on an earlier frame. */
    while ((status = ask(p, stage, deadline_s, err)) == SONO_OK && !is_live && !p->has_moved_on &&
           standing == SONO_EACH_FRAME && p->peeked.sequence != p->sequence)
        SONO_TRY(nap(p, deadline_s, err));
    if (status == SONO_OK)
        *out = p->peeked;
    if (status == SONO_END)
        return sono_refuse(err, NULL, "the stream has ended, and its frames are gone");
    return status;
}
