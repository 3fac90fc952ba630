/* Where a source's frames stand in its stream, and at which of them windows end. */
#include "pipeline/graph.h"

/* A file that seeks or loops goes on numbering, but its frames do not follow from the last. */
static bool jumps(const sono_stage *source, size_t frame)
{
    const sono_playback *p = &source->playback;
    size_t n_positions = source->traits.n_positions;
    return (frame == 0 && p->has_jumped) ||
           (n_positions && (p->position + frame) % n_positions == 0);
}

/* Each repeat bears the stamp of the frame at which the source stands. Its own shows any pause. */
static void place_repeats(sono_stage *source, sono_buffer *buffer, size_t n_frames)
{
    for (size_t f = 0; f < n_frames; f++) {
        sono_stamp own = buffer->frames.stamps[f];
        if (own.sequence != source->last_repeat.sequence + 1)
            source->repeat_origin = 0;
        else if (sono_cadence_has_pause(&source->cadence, source->last_repeat, own))
            source->repeat_origin = own.sequence;
        source->last_repeat = own;
        buffer->places[f] =
            (sono_position){.serial = source->n_serials + f,
                            .index = own.sequence,
                            .origin = source->repeat_origin,
                            .n_to_come = buffer->looks_back ? source->playback.n_back - f - 1 : 0};
        buffer->frames.stamps[f] = source->playback.last_stamp;
    }
}

void sono_positions_assign(sono_stage *source, sono_buffer *buffer, size_t n_frames)
{
    if (buffer->is_repeat) {
        place_repeats(source, buffer, n_frames);
        return;
    }
    sono_position place = source->last_place;
    sono_cadence cadence = source->cadence;
    uint64_t before = source->last_sequence;
    const sono_shard *share = source->graph->options.shard;
    for (size_t f = 0; f < n_frames; f++) {
        sono_stamp stamp = buffer->frames.stamps[f];
        bool follows = place.run && stamp.sequence > before && !jumps(source, f);
        if (follows)
            place.index += stamp.sequence - before;
        else
            place = (sono_position){.run = place.run + 1,
                                    .index = share ? stamp.sequence - share->stream_sequence : 0,
                                    .origin = share ? share->first_origin : 0};
        if (source->follows_clock && sono_cadence_follow(&cadence, stamp, follows))
            place.origin = place.index;
        place.other_spacing_s = cadence.contradicts ? cadence.measured_s : 0;
        place.n_steps = cadence.n_steps;
        place.serial = source->n_serials + f;
        buffer->places[f] = place;
        before = stamp.sequence;
    }
}

void sono_positions_commit(sono_stage *source, const sono_buffer *buffer)
{
    source->n_serials = sono_buffer_watermark(buffer);
    sono_positions_pass(source, buffer);
}

void sono_positions_pass(sono_stage *source, const sono_buffer *buffer)
{
    for (size_t f = 0; f < buffer->frames.n_frames && !buffer->is_repeat; f++) {
        if (source->follows_clock)
            sono_cadence_follow(&source->cadence, buffer->frames.stamps[f],
                                buffer->places[f].run == source->last_place.run);
        source->last_place = buffer->places[f];
        source->last_sequence = buffer->frames.stamps[f].sequence;
    }
}

static bool ends_window(const sono_stage *s, uint64_t index, uint64_t origin)
{
    return sono_window_first_since(s, index, origin) + s->window.n_frames == index + 1;
}

bool sono_stage_may_hold(sono_stage *stage, size_t n_frames)
{
    if (!stage->fills_batches || sono_stage_is_stopping(stage))
        return false;
    sono_positions_assign(stage, stage->buffer, n_frames);
    SONO_EACH_STAGE (s, stage->graph) {
        if (s->source != stage)
            continue;
        if (s->watched && !s->is_sparse)
            return false;
        for (size_t f = 0; s->window.n_frames && f < n_frames; f++)
            if (ends_window(s, stage->buffer->places[f].index, stage->buffer->places[f].origin))
                return false;
    }
    return true;
}

bool sono_stage_gives_since(const sono_stage *stage, uint64_t index, uint64_t origin)
{
    SONO_EACH_STAGE (s, stage->graph)
        if (s->window.n_frames && sono_stage_follows(stage, s) &&
            !(ends_window(s, index, origin) && index + 1 - s->window.n_frames >= s->unaltered_from))
            return false;
    return true;
}

bool sono_stage_gives_at(const sono_stage *stage, uint64_t index)
{
    uint64_t origin = stage->source->first_origin;
    return index >= origin && sono_stage_gives_since(stage, index, origin);
}

void sono_positions_note_changes(sono_graph *graph)
{
    SONO_EACH_STAGE (s, graph)
        if (s->window.n_frames && s->source == graph->pushed &&
            graph->generation->stages[s->index]->made_in == graph->generation->number)
            s->unaltered_from = s->source->n_serials;
}
