/* Where a source's frames stand in its stream, and at which of them windows end. */
#include "pipeline/run/run.h"

/* A file that seeks or loops goes on numbering, but its frames do not follow from the last. */
static bool jumps(const sono_node *source, size_t frame)
{
    const sono_playback *p = &source->source_run.playback;
    size_t n_positions = source->plan.traits.n_positions;
    return (frame == 0 && p->has_jumped) ||
           (n_positions && (p->position + frame) % n_positions == 0);
}

/* Each repeat gets the stamp of the frame at which the source is paused. The stamp that it came
 * with is used only to find pauses among the repeats. */
static void assign_repeats(sono_node *source, sono_buffer *buffer, size_t n_frames)
{
    for (size_t f = 0; f < n_frames; f++) {
        sono_stamp own = buffer->frames.stamps[f];
        if (own.sequence != source->source_run.last_repeat.sequence + 1)
            source->source_run.repeat_origin = 0;
        else if (sono_cadence_has_pause(&source->source_run.cadence, source->source_run.last_repeat,
                                        own))
            source->source_run.repeat_origin = own.sequence;
        source->source_run.last_repeat = own;
        buffer->positions[f] = (sono_position){
            .serial = source->source_run.n_serials + f,
            .index = own.sequence,
            .order = buffer->positions[f].order,
            .origin = source->source_run.repeat_origin,
            .n_to_come = buffer->looks_back ? source->source_run.playback.n_back - f - 1 : 0};
        buffer->frames.stamps[f] = source->source_run.playback.last_stamp;
    }
}

void sono_positions_assign(sono_node *source, sono_buffer *buffer, size_t n_frames)
{
    if (buffer->is_repeat) {
        assign_repeats(source, buffer, n_frames);
        return;
    }
    sono_position at = source->source_run.last_position;
    sono_cadence cadence = source->source_run.cadence;
    uint64_t before = source->source_run.last_sequence;
    const sono_shard *shard = source->graph->options.shard;
    for (size_t f = 0; f < n_frames; f++) {
        sono_stamp stamp = buffer->frames.stamps[f];
        bool follows = at.run && stamp.sequence > before && !jumps(source, f);
        if (follows)
            at.index += stamp.sequence - before;
        else
            at = (sono_position){.run = at.run + 1,
                                 .index = shard ? stamp.sequence - shard->stream_sequence : 0,
                                 .origin = shard ? shard->first_origin : 0};
        if (source->source_run.follows_clock && sono_cadence_follow(&cadence, stamp, follows))
            at.origin = at.index;
        at.other_spacing_s = cadence.contradicts ? cadence.measured_s : 0;
        at.n_steps = cadence.n_steps;
        at.serial = source->source_run.n_serials + f;
        at.order = buffer->positions[f].order;
        buffer->positions[f] = at;
        before = stamp.sequence;
    }
}

void sono_stage_set_order(sono_stage *stage, size_t frame, double order)
{
    stage->node->run.buffer->positions[frame].order = order;
}

void sono_positions_commit(sono_node *source, const sono_buffer *buffer)
{
    source->source_run.n_serials = buffer->positions[buffer->frames.n_frames - 1].serial + 1;
    sono_positions_pass(source, buffer);
}

void sono_positions_pass(sono_node *source, const sono_buffer *buffer)
{
    for (size_t f = 0; f < buffer->frames.n_frames && !buffer->is_repeat; f++) {
        if (source->source_run.follows_clock)
            sono_cadence_follow(&source->source_run.cadence, buffer->frames.stamps[f],
                                buffer->positions[f].run == source->source_run.last_position.run);
        source->source_run.last_position = buffer->positions[f];
        source->source_run.last_sequence = buffer->frames.stamps[f].sequence;
    }
}

static bool ends_window(const sono_node *s, uint64_t index, uint64_t origin)
{
    return sono_window_first_since(s, index, origin) + s->plan.window.n_frames == index + 1;
}

bool sono_stage_may_hold(sono_stage *stage, size_t n_frames)
{
    if (!stage->node->plan.fills_batches || sono_stage_is_stopping(stage))
        return false;
    sono_positions_assign(stage->node, stage->node->run.buffer, n_frames);
    SONO_EACH_CONFIGURED (s, stage->node->graph) {
        if (s->config.source != stage->node)
            continue;
        if (s->run.watched && !s->plan.is_sparse)
            return false;
        for (size_t f = 0; s->plan.window.n_frames && f < n_frames; f++)
            if (ends_window(s, stage->node->run.buffer->positions[f].index,
                            stage->node->run.buffer->positions[f].origin))
                return false;
    }
    return true;
}

bool sono_node_gives_since(const sono_node *stage, uint64_t index, uint64_t origin)
{
    SONO_EACH_CONFIGURED (s, stage->graph)
        if (s->plan.window.n_frames && sono_node_follows(stage, s) &&
            !(ends_window(s, index, origin) &&
              index + 1 - s->plan.window.n_frames >= s->run.unaltered_from))
            return false;
    return true;
}

bool sono_node_gives_at(const sono_node *stage, uint64_t index)
{
    uint64_t origin = stage->config.source->source_run.first_origin;
    return index >= origin && sono_node_gives_since(stage, index, origin);
}

void sono_positions_note_changes(sono_graph *graph)
{
    SONO_EACH_NODE (s, graph)
        if (s->plan.window.n_frames && s->config.source == graph->pushed &&
            graph->generation->instances[s->index]->made_in == graph->generation->number)
            s->run.unaltered_from = s->config.source->source_run.n_serials;
}
