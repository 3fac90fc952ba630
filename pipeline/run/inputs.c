/* Inputs from one source are merged in its order: frames that some input has gone past are let go,
 * and only the input that is furthest behind is waited for. So whatever a join holds up comes after
 * what it waits for, and no depth or policy can deadlock it. A single input is the simplest case.
 *
 * Inputs from different sources are joined by time: each frame of the lead input is paired with the
 * newest frame of each other input that is no later. */
#include "pipeline/run/inputs.h"

#include "base/os/clock.h"
#include "pipeline/run/streams.h"

void sono_inputs_init(sono_inputs *inputs, sono_node *node)
{
    *inputs = (sono_inputs){.node = node, .n = 1 + node->config.n_ports};
    for (size_t i = 0; i < inputs->n; i++) {
        inputs->at[i].port = i ? node->config.ports[i - 1] : node;
        if (inputs->at[i].port == sono_node_lead(node))
            inputs->lead = &inputs->at[i];
    }
}

static void advance(sono_cursor *in, size_t n_frames, size_t n_used, size_t n_dropped)
{
    sono_buffer *p = in->buffer;
    if (!p->is_repeat) {
        in->port->run.metrics.used += n_used;
        in->port->run.metrics.dropped += n_dropped;
    }
    in->frame += n_frames;
    if (in->frame < p->frames.n_frames) {
        in->next = sono_position_key(&p->positions[in->frame]);
        return;
    }
    in->next = sono_buffer_watermark(p);
    in->buffer = NULL;
    in->frame = 0;
    sono_buffer_release(p);
}

/* Lets go of a frame for which there is no more use. */
static void skip(const sono_node *s, sono_cursor *in)
{
    bool is_dropped = !in->was_used && s->run.failed;
    in->port->run.metrics.unused += !in->was_used && !is_dropped && !in->buffer->is_repeat;
    advance(in, 1, in->was_used, is_dropped);
    in->was_used = false;
}

/* Returns the next buffer, or NULL if it was abandoned or the input has ended. */
static sono_buffer *pop(sono_cursor *in, bool needs_whole)
{
    sono_edge *edge = &in->port->edge;
    sono_buffer *p = sono_edge_pop(edge);
    if (!p) {
        in->next = SONO_NEVER;
    } else if (needs_whole && !sono_edge_wait(edge, p, edge->output_port->n_groups)) {
        sono_buffer_release(p);
        return NULL;
    }
    return p;
}

/* Tells the stage's receivers how far it has come. Once nothing more can match, its output ends,
 * unless it has yet to flush. The laggard then shows the progress. */
static void pass_on(sono_node *s, uint64_t wanted, uint64_t laggard)
{
    if (s->type->role == SONO_SINK)
        return;
    if (wanted == SONO_NEVER && (s->run.failed || !s->type->flush))
        sono_node_end_outputs(s);
    else if (s->edge.hears_watermark || sono_node_has_memory(s))
        sono_node_pass(s, wanted == SONO_NEVER ? laggard : wanted);
}

/* ---- By sequence ---- */

static void hear(sono_node *s, sono_cursor *in)
{
    sono_edge *edge = &in->port->edge;
    if (edge->hears_watermark && sono_edge_await(edge, INFINITY, &in->next) == SONO_WATERMARK_MOVED)
        return;
    /* A stage with one input in the short form pops a buffer only when it can queue it on the
     * GPU. */
    bool streams = !s->config.n_ports && !s->type->consume && !s->run.failed;
    if (streams && s->plan.on_gpu)
        sono_streams_wait_for_slot(s->run.streams);
    if ((in->buffer = pop(in, !streams)))
        in->next = sono_position_key(in->buffer->positions);
}

/* How many frames all the inputs have in common, from those at hand on. */
static size_t count_matches(const sono_inputs *inputs)
{
    const sono_cursor *first = inputs->at;
    if (inputs->n == 1)
        return first->buffer->frames.n_frames - first->frame;
    for (size_t n = 1;; n++)
        for (const sono_cursor *in = first; in < first + inputs->n; in++)
            if (in->frame + n == in->buffer->frames.n_frames ||
                sono_position_key(&in->buffer->positions[in->frame + n]) !=
                    sono_position_key(&first->buffer->positions[first->frame + n]))
                return n;
}

/* Lets go of what cannot be matched, and gives the input to wait for, if there is one. */
static sono_cursor *find_laggard(sono_inputs *inputs, uint64_t wanted)
{
    sono_cursor *laggard = NULL;
    for (sono_cursor *in = inputs->at; in < inputs->at + inputs->n; in++) {
        while (in->buffer && in->next < wanted)
            skip(inputs->node, in);
        if (!in->buffer && (!laggard || in->next < laggard->next))
            laggard = in;
    }
    return laggard;
}

static uint64_t furthest(const sono_inputs *inputs)
{
    uint64_t key = 0;
    for (size_t i = 0; i < inputs->n; i++)
        key = SONO_MAX(key, inputs->at[i].next);
    return key;
}

static size_t await_by_sequence(sono_inputs *inputs)
{
    sono_node *s = inputs->node;
    for (;;) {
        uint64_t wanted = s->run.failed ? SONO_NEVER : furthest(inputs);
        sono_cursor *laggard = find_laggard(inputs, wanted);
        if (wanted < furthest(inputs))
            continue;
        if (!laggard)
            return count_matches(inputs);
        if (laggard->next == SONO_NEVER)
            return 0;
        pass_on(s, wanted, laggard->next);
        hear(s, laggard);
    }
}

/* ---- By time ---- */

static const sono_node *source_of(const sono_cursor *in)
{
    return in->port->config.fed_by->config.source;
}

static uint64_t count_sent(const sono_cursor *in)
{
    return sono_serial_key(source_of(in)->source_run.n_serials);
}

/* A file that plays is sure to give its next frame, unless its thread also feeds the other input.
 * Of any other source, only the frames that it has already sent may be waited for. */
static bool is_sure_to_go_on(const sono_cursor *in, const sono_cursor *other)
{
    const sono_node *source = sono_node_owner(source_of(in));
    if (!source->plan.traits.takes_turns || source == sono_node_owner(source_of(other)))
        return false;
    pthread_mutex_lock(&source->graph->lock);
    bool is_paused = source->source_run.playback.paused;
    pthread_mutex_unlock(&source->graph->lock);
    return !is_paused;
}

/* Returns the next whole buffer if there is one now, and otherwise notes the watermark. */
static sono_buffer *poll(sono_cursor *in)
{
    sono_buffer *p = NULL;
    while (!p && in->next != SONO_NEVER &&
           sono_edge_await(&in->port->edge, 0, &in->next) == SONO_CAN_POP)
        p = pop(in, true);
    return p;
}

/* The ports of one source are joined in its own order, which holds where timestamps start again. */
static double time_of(const sono_inputs *inputs, const sono_buffer *p, size_t frame)
{
    for (size_t i = 1; i < inputs->n; i++)
        if (sono_node_stage(source_of(&inputs->at[i])) != sono_node_stage(source_of(inputs->at)))
            return p->frames.stamps[frame].timestamp_s;
    return p->positions[frame].order;
}

static double time_at(const sono_inputs *inputs, const sono_cursor *in)
{
    return time_of(inputs, in->buffer, in->frame);
}

/* Whether this frame is to replace the one that is held. */
static bool is_due(const sono_inputs *inputs, const sono_cursor *in, const sono_buffer *p,
                   size_t frame)
{
    const sono_cursor *lead = inputs->lead;
    if (lead->next == SONO_NEVER)
        return true;
    /* The lead's next frame may need an older one, so frames stay while the queue has room. */
    if (!lead->buffer)
        return sono_edge_n_queued(&in->port->edge) >= in->port->edge.policy.depth &&
               lead->next >= in->lead_sent && !is_sure_to_go_on(lead, in);
    /* After a seek or a loop, time may go back on both inputs. */
    double time_s = time_of(inputs, p, frame);
    bool jumps = !p->is_repeat && p->positions[frame].run != in->run;
    if (lead->run != in->lead_run && (jumps || time_at(inputs, in) > time_at(inputs, lead)))
        return true;
    return time_s <= time_at(inputs, lead) && !(jumps && time_s < time_at(inputs, in));
}

/* Moves an input on as far as it may go. True if the lead's frame need not wait for it. */
static bool catch_up(sono_inputs *inputs, sono_cursor *in)
{
    for (;;) {
        bool has_more = in->buffer && in->frame + 1 < in->buffer->frames.n_frames;
        if (!has_more && !in->ahead && (in->ahead = poll(in)))
            in->lead_sent = count_sent(inputs->lead);
        if (!has_more && !in->ahead)
            return in->next == SONO_NEVER ||
                   (in->next >= in->sent && !is_sure_to_go_on(in, inputs->lead));
        if (in->buffer &&
            !is_due(inputs, in, has_more ? in->buffer : in->ahead, has_more ? in->frame + 1 : 0))
            return true;
        if (in->buffer)
            skip(inputs->node, in);
        if (!has_more) {
            in->buffer = in->ahead;
            in->ahead = NULL;
        }
        if (!in->buffer->is_repeat && in->buffer->positions[in->frame].run != in->run) {
            in->run = in->buffer->positions[in->frame].run;
            in->lead_run = SONO_MAX(inputs->lead->run, 1);
        }
    }
}

static void poll_lead(sono_inputs *inputs)
{
    sono_cursor *lead = inputs->lead;
    if (!lead->buffer && (lead->buffer = poll(lead))) {
        lead->next = sono_position_key(lead->buffer->positions);
        for (sono_cursor *in = inputs->at; in < inputs->at + inputs->n; in++)
            in->sent = count_sent(in);
    }
    if (lead->buffer && !lead->buffer->is_repeat)
        lead->run = lead->buffer->positions[lead->frame].run;
}

static size_t await_by_time(sono_inputs *inputs)
{
    const double look_interval_s = 0.05; /* A source that pauses wakes nobody. */
    sono_node *s = inputs->node;
    sono_cursor *lead = inputs->lead;
    for (;;) {
        bool is_settled = true, is_whole = !s->run.failed, has_ended = true;
        poll_lead(inputs);
        for (sono_cursor *in = inputs->at; in < inputs->at + inputs->n; in++) {
            is_settled &= in == lead || catch_up(inputs, in);
            is_whole &= in->buffer != NULL;
            has_ended &= in->next == SONO_NEVER;
        }
        if (has_ended)
            break;
        if (is_settled && is_whole)
            return 1;
        if (is_settled && lead->buffer) {
            skip(s, lead);
            continue;
        }
        pass_on(s, lead->next, count_sent(lead));
        sono_waker_wait(s->edge.waker, &inputs->n_wakes, sono_now_s() + look_interval_s);
    }
    for (sono_cursor *in = inputs->at; in < inputs->at + inputs->n; in++)
        if (in->buffer)
            skip(s, in);
    return 0;
}

size_t sono_inputs_await(sono_inputs *inputs)
{
    return inputs->node->config.joins_by_time ? await_by_time(inputs) : await_by_sequence(inputs);
}

void sono_inputs_advance(sono_inputs *inputs, size_t n_frames, size_t n_used, size_t n_dropped)
{
    for (sono_cursor *in = inputs->at; in < inputs->at + inputs->n; in++)
        if (in == inputs->lead || !inputs->node->config.joins_by_time)
            advance(in, n_frames, n_used, n_dropped);
        else
            in->was_used |= n_used > 0;
}
