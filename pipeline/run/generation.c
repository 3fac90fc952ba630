/* How buffers carry their generation, and with it the live changes, from stage to stage. */
#include <string.h>

#include "pipeline/run/run.h"

void sono_buffer_set_generation(sono_buffer *buffer, sono_generation *generation,
                                const sono_node *sender)
{
    generation->n_buffers++;
    buffer->generation = generation;
    buffer->frames.format = &generation->instances[sender->plan.last_fused->index]->out;
}

void sono_buffer_inherit(sono_buffer *out, const sono_node *sender, const sono_buffer *in,
                         size_t first, size_t n_frames)
{
    sono_buffer_set_generation(out, in->generation, sender);
    out->is_repeat = in->is_repeat;
    out->looks_back = in->looks_back && !sender->plan.is_sparse;
    out->frames.n_frames = n_frames;
    /* Most of a stamp is room for fields, and most frames have none. */
    const size_t stamp_bytes =
        out->frames.format->n_fields ? sizeof(sono_stamp) : offsetof(sono_stamp, fields);
    for (size_t f = 0; f < n_frames; f++)
        memcpy(&out->frames.stamps[f], &in->frames.stamps[first + f], stamp_bytes);
    memcpy(out->positions, in->positions + first, n_frames * sizeof(sono_position));
}

static sono_logged_change *advance(sono_node *s, const sono_generation *generation)
{
    if (!s->run.change_seen)
        s->run.change_seen = &s->graph->no_change;
    while (s->run.change_seen != generation->last_change) {
        s->run.change_seen = s->run.change_seen->next;
        if (s->run.change_seen->source == s->config.source)
            return s->run.change_seen;
    }
    return NULL;
}

void sono_changes_begin(sono_node *source, const sono_buffer *buffer)
{
    for (sono_logged_change *entry; (entry = advance(source, buffer->generation));)
        entry->change.sequence = buffer->frames.stamps[0].sequence;
}

const sono_change *sono_stage_next_change(sono_stage *stage)
{
    const sono_logged_change *entry = advance(stage->node, stage->node->run.generation);
    return entry ? &entry->change : NULL;
}
