/* What the engine does for a stage while frames flow. */
#include "base/os/clock.h"
#include "pipeline/run/run.h"

sono_frames *sono_stage_take(sono_stage *stage)
{
    size_t n_left = stage->plan.n_frames - stage->node->run.metrics.frames_out -
                    stage->node->source_run.playback.n_skipped;
    if (!n_left || (sono_stage_is_stopping(stage) && !stage->node->plan.traits.live))
        return NULL;
    stage->node->run.buffer = sono_node_take_buffer(stage->node);
    sono_frames *frames = &stage->node->run.buffer->frames;
    frames->n_frames = SONO_MIN(frames->n_frames, n_left);
    return frames;
}

sono_status sono_stage_send(sono_stage *stage, size_t n_transmits, sono_error *err)
{
    sono_buffer *p = stage->node->run.buffer;
    if (!p->generation) {
        pthread_mutex_lock(&stage->node->graph->lock);
        sono_buffer_set_generation(p, stage->node->graph->generation, stage->node);
        pthread_mutex_unlock(&stage->node->graph->lock);
    }
    if (!p->is_repeat)
        sono_changes_begin(stage->node, p);
    if (!p->is_repeat && !p->n_ready && n_transmits >= stage->plan.group_transmits)
        sono_caller_await(stage->node);
    if (!p->n_ready)
        sono_positions_assign(stage->node, p, p->frames.n_frames);
    if (n_transmits < stage->out.n_transmits)
        return sono_buffer_publish(p, n_transmits / stage->plan.group_transmits, err);
    p->whole_s = sono_now_s();
    sono_positions_commit(stage->node, p);
    sono_metrics_count_out(&stage->node->run.metrics, p->frames.stamps, sono_buffer_count(p));
    if (stage->node->plan.traits.takes_turns)
        sono_playback_advance(stage->node, p);
    sono_status status = sono_buffer_publish(p, stage->node->output_port.n_groups, err);
    stage->node->run.buffer = NULL;
    sono_buffer_release(p);
    return status;
}

sono_status sono_stage_mark_queued(sono_stage *stage, sono_stream stream, sono_error *err)
{
    return sono_event_record(stage->node->run.buffer->ready[0], stream, err);
}

uint64_t sono_stage_n_sent(const sono_stage *stage) { return stage->node->run.metrics.frames_out; }

void sono_stage_abandon(sono_stage *stage)
{
    if (!stage->node->run.buffer)
        return;
    sono_buffer_abandon(stage->node->run.buffer);
    sono_buffer_release(stage->node->run.buffer);
    stage->node->run.buffer = NULL;
}

void sono_stage_count_dropped(sono_stage *stage, size_t n_frames)
{
    stage->node->run.metrics.dropped += n_frames;
}

void sono_stage_count_committed(sono_stage *stage, int64_t n_frames)
{
    stage->node->run.metrics.committed += (uint64_t)n_frames;
}

void sono_stage_tally(sono_stage *stage, sono_tally tally, uint64_t n)
{
    stage->node->run.metrics.tallies[tally] += n;
}

void sono_stage_count_busy(sono_stage *stage, double begin_s, uint64_t sequence)
{
    sono_span span = {stage->node, 0, sequence, begin_s, sono_now_s()};
    stage->node->run.metrics.busy_ns += (uint64_t)(1e9 * (span.end_s - begin_s));
    sono_trace_add(&stage->node->graph->trace, &span);
}

void sono_stage_fail_run(sono_stage *stage, sono_error *err)
{
    sono_node_blame(stage->node, err->status, err);
    sono_graph_fail(stage->node->graph, err);
}

bool sono_stage_is_stopping(const sono_stage *stage) { return stage->node->graph->stopping; }

bool sono_stage_sleep_until(sono_stage *stage, double time_s)
{
    sono_graph *graph = stage->node->graph;
    pthread_mutex_lock(&graph->lock);
    while (!graph->stopping && sono_now_s() < time_s)
        sono_cond_wait_until(&graph->changed, &graph->lock, time_s);
    pthread_mutex_unlock(&graph->lock);
    return !graph->stopping;
}

void sono_stage_set_watched(sono_stage *stage, bool watched) { stage->node->run.watched = watched; }

void sono_stage_set_disk_free(sono_stage *stage, size_t bytes)
{
    /* 0 stands for no disk. */
    stage->node->run.metrics.disk_free_bytes = SONO_MAX(bytes, 1);
}

bool sono_stage_needs_checksums(const sono_stage *source) { return source->node->run.origin; }
