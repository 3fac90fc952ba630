/* Pacing, pausing and seeking for a source that can give a frame at any time, such as a file. */
#include "base/os/clock.h"
#include "pipeline/run/run.h"

typedef enum { PLAY, STEP, REPEAT, LOOK_BACK, END } move;

bool sono_playback_is_at_end(const sono_node *source)
{
    return !source->source_run.playback.seeks &&
           source->source_run.playback.position >= source->plan.traits.n_frames;
}

void sono_playback_cue(sono_node *source, const sono_cue *cue)
{
    sono_playback *p = &source->source_run.playback;
    if (cue->sets_paused)
        p->paused = cue->paused;
    if (cue->seeks) {
        p->seeks = true;
        p->shown = cue->position;
    }
}

static double due_s(sono_playback *p, double rate_hz)
{
    if (!p->n_timed)
        p->start_s = sono_now_s();
    return p->start_s + (double)p->n_timed / rate_hz;
}

static move await_move(sono_node *s)
{
    sono_graph *graph = s->graph;
    sono_playback *p = &s->source_run.playback;
    while (!graph->stopping) {
        if (p->seeks) {
            p->position = p->shown;
            p->n_timed = 0;
            p->seeks = false;
            p->has_jumped = true;
        }
        bool is_at_end = sono_playback_is_at_end(s);
        p->paused |= is_at_end && graph->options.holds;
        double until_s = INFINITY;
        if (p->paused) {
            p->n_timed = 0;
            if (p->has_jumped)
                return STEP;
            /* A file whose format changes on the way makes generations of its own. */
            if (p->n_back && p->change_sent == graph->generation->last_change)
                return LOOK_BACK;
            if (s->run.metrics.frames_out &&
                (p->n_back || p->generation_sent < graph->generation->last_visible))
                return REPEAT;
        } else if (is_at_end) {
            if (!sono_caller_may_seek(s))
                return END;
        } else if (!s->plan.traits.rate_hz ||
                   (until_s = due_s(p, s->plan.traits.rate_hz)) <= sono_now_s()) {
            return PLAY;
        }
        sono_cond_wait_until(&graph->changed, &graph->lock, until_s);
    }
    return END;
}

static size_t count_due(const sono_node *s, size_t capacity)
{
    const sono_playback *p = &s->source_run.playback;
    capacity = SONO_MIN(capacity, s->plan.traits.n_frames - p->position);
    if (!s->plan.traits.rate_hz)
        return capacity;
    double n_due =
        1 + floor((sono_now_s() - p->start_s) * s->plan.traits.rate_hz) - (double)p->n_timed;
    return (size_t)fmin(fmax(n_due, 1), (double)capacity);
}

bool sono_stage_take_turn(sono_turn *turn, sono_stage *stage)
{
    sono_graph *graph = stage->node->graph;
    const sono_playback *p = &stage->node->source_run.playback;
    sono_frames *frames = sono_stage_take(stage);
    if (!frames)
        return false;
    pthread_mutex_lock(&graph->lock);
    move next = await_move(stage->node);
    size_t n_back = next == LOOK_BACK ? p->n_back : next == REPEAT;
    sono_buffer_set_generation(stage->node->run.buffer, graph->generation, stage->node);
    frames->n_frames = next == PLAY ? count_due(stage->node, frames->n_frames)
                                    : SONO_MIN(frames->n_frames, SONO_MAX(n_back, 1));
    size_t n_skipped = p->n_skipped + (graph->options.shard ? graph->options.shard->first : 0);
    *turn = (sono_turn){.frames = frames,
                        .position = p->position - n_back,
                        .n_before = n_skipped + stage->node->run.metrics.frames_out - (n_back > 0),
                        .has_jumped = p->has_jumped,
                        .repeats = n_back > 0};
    pthread_mutex_unlock(&graph->lock);
    stage->node->run.buffer->is_repeat = turn->repeats;
    stage->node->run.buffer->looks_back = next == LOOK_BACK;
    for (size_t f = 0; turn->repeats && f < frames->n_frames; f++)
        frames->stamps[f].sequence = turn->position + f;
    return next != END;
}

void sono_stage_skip_turn(sono_stage *stage)
{
    sono_playback *p = &stage->node->source_run.playback;
    sono_buffer *buffer = stage->node->run.buffer;
    /* The frame keeps its position, so that windows lie where they would have lain. */
    sono_positions_assign(stage->node, buffer, 1);
    sono_positions_pass(stage->node, buffer);
    pthread_mutex_lock(&stage->node->graph->lock);
    p->position++;
    p->n_timed++;
    p->n_skipped++;
    /* A paused source that was to show this frame shows the next instead. */
    p->has_jumped &= p->paused && p->position < stage->node->plan.traits.n_frames;
    pthread_mutex_unlock(&stage->node->graph->lock);
    sono_stage_count_dropped(stage, 1);
    sono_stage_abandon(stage);
}

/* The longest window, as far as the frames since the start of the file reach. */
static size_t count_back(const sono_node *source)
{
    size_t n = 0, n_positions = source->plan.traits.n_positions;
    uint64_t position = source->source_run.playback.position;
    SONO_EACH_CONFIGURED (s, source->graph)
        if (s->config.source == source &&
            s->plan.window.n_frames <= (n_positions ? (position - 1) % n_positions + 1 : position))
            n = SONO_MAX(n, s->plan.window.n_frames);
    return n;
}

void sono_playback_advance(sono_node *source, const sono_buffer *buffer)
{
    sono_playback *p = &source->source_run.playback;
    size_t n = sono_buffer_count(buffer);
    pthread_mutex_lock(&source->graph->lock);
    p->position += n;
    p->n_timed += n;
    if (buffer->looks_back)
        p->n_back -= buffer->frames.n_frames;
    else
        p->n_back = buffer->is_repeat || (p->paused && p->has_jumped) ? count_back(source) : 0;
    p->has_jumped = false;
    p->change_sent = buffer->generation->last_change;
    p->generation_sent = buffer->generation->number;
    p->last_stamp = buffer->frames.stamps[buffer->frames.n_frames - 1];
    if (source->plan.traits.n_positions && !p->seeks)
        p->shown = (p->position - 1) % source->plan.traits.n_positions;
    pthread_mutex_unlock(&source->graph->lock);
}
