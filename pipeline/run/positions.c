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
static void place_repeats(sono_stage *source, sono_parcel *parcel, size_t n_frames)
{
    for (size_t f = 0; f < n_frames; f++) {
        sono_stamp own = parcel->frames.stamps[f];
        if (own.sequence != source->last_repeat.sequence + 1)
            source->repeat_origin = 0;
        else if (sono_cadence_has_pause(&source->cadence, source->last_repeat, own))
            source->repeat_origin = own.sequence;
        source->last_repeat = own;
        parcel->places[f] =
            (sono_place){.serial = source->n_serials + f,
                         .index = own.sequence,
                         .origin = source->repeat_origin,
                         .n_to_come = parcel->looks_back ? source->playback.n_back - f - 1 : 0};
        parcel->frames.stamps[f] = source->playback.last_stamp;
    }
}

void sono_places_assign(sono_stage *source, sono_parcel *parcel, size_t n_frames)
{
    if (parcel->is_repeat) {
        place_repeats(source, parcel, n_frames);
        return;
    }
    sono_place place = source->last_place;
    sono_cadence cadence = source->cadence;
    uint64_t before = source->last_sequence;
    const sono_share *share = source->graph->options.share;
    for (size_t f = 0; f < n_frames; f++) {
        sono_stamp stamp = parcel->frames.stamps[f];
        bool follows = place.run && stamp.sequence > before && !jumps(source, f);
        if (follows)
            place.index += stamp.sequence - before;
        else
            place = (sono_place){.run = place.run + 1,
                                 .index = share ? stamp.sequence - share->stream_sequence : 0,
                                 .origin = share ? share->first_origin : 0};
        if (source->follows_clock && sono_cadence_follow(&cadence, stamp, follows))
            place.origin = place.index;
        place.other_spacing_s = cadence.contradicts ? cadence.measured_s : 0;
        place.n_steps = cadence.n_steps;
        place.serial = source->n_serials + f;
        parcel->places[f] = place;
        before = stamp.sequence;
    }
}

void sono_places_commit(sono_stage *source, const sono_parcel *parcel)
{
    source->n_serials = sono_parcel_horizon(parcel);
    sono_places_pass(source, parcel);
}

void sono_places_pass(sono_stage *source, const sono_parcel *parcel)
{
    for (size_t f = 0; f < parcel->frames.n_frames && !parcel->is_repeat; f++) {
        if (source->follows_clock)
            sono_cadence_follow(&source->cadence, parcel->frames.stamps[f],
                                parcel->places[f].run == source->last_place.run);
        source->last_place = parcel->places[f];
        source->last_sequence = parcel->frames.stamps[f].sequence;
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
    sono_places_assign(stage, stage->parcel, n_frames);
    SONO_EACH_STAGE (s, stage->graph) {
        if (s->source != stage)
            continue;
        if (s->watched && !s->is_sparse)
            return false;
        for (size_t f = 0; s->window.n_frames && f < n_frames; f++)
            if (ends_window(s, stage->parcel->places[f].index, stage->parcel->places[f].origin))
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

void sono_places_note_changes(sono_graph *graph)
{
    SONO_EACH_STAGE (s, graph)
        if (s->window.n_frames && s->source == graph->pushed &&
            graph->edition->stages[s->index]->made_in == graph->edition->number)
            s->unaltered_from = s->source->n_serials;
}
