/* The thread of a stage with several inputs. It merges them in the source's order: frames that some
 * input has gone past are let go, and it only ever waits for the input that is furthest behind. So
 * whatever it holds up comes after what it waits for, and no depth or policy can deadlock it. */

#include "pipeline/run/worker.h"

typedef struct {
    sono_node *port;
    sono_buffer *buffer;
    size_t frame;
    uint64_t next; /* the serial of that frame; with no buffer, none before this one will come */
} inlet;

static void advance(inlet *in, size_t n_frames, atomic_uint_least64_t *count)
{
    sono_buffer *p = in->buffer;
    *count += p->is_repeat ? 0 : n_frames;
    in->frame += n_frames;
    if (in->frame < p->frames.n_frames) {
        in->next = p->places[in->frame].serial;
        return;
    }
    in->next = sono_buffer_watermark(p);
    in->buffer = NULL;
    sono_buffer_release(p);
}

static void hear(inlet *in)
{
    sono_edge *edge = &in->port->edge;
    if (sono_edge_await(edge, INFINITY, &in->next) == SONO_WATERMARK_MOVED)
        return;
    sono_buffer *p = sono_edge_pop(edge);
    if (!p) {
        in->next = SONO_NEVER;
    } else if (sono_edge_wait(edge, p, edge->output_port->n_groups)) {
        *in = (inlet){in->port, p, 0, p->places[0].serial};
    } else {
        sono_buffer_release(p);
    }
}

/* How many frames all the inputs have in common, from those at hand on. */
static size_t count_matches(const inlet *inlets, size_t n_inlets)
{
    for (size_t n = 1;; n++)
        for (const inlet *in = inlets; in < inlets + n_inlets; in++)
            if (in->frame + n == in->buffer->frames.n_frames ||
                in->buffer->places[in->frame + n].serial != inlets->next + n)
                return n;
}

static bool work_on(sono_node *s, const inlet *inlets, size_t n_inlets, size_t n_frames)
{
    sono_frames frames[SONO_MAX_INPUTS] = {0};
    sono_buffer *ins[SONO_MAX_INPUTS] = {0};
    const sono_buffer *first = inlets->buffer;
    if (!sono_worker_follow(s, first))
        return false;
    for (size_t i = 0; i < n_inlets; i++) {
        ins[i] = inlets[i].buffer;
        frames[i] = sono_frames_part(&ins[i]->frames, inlets[i].frame, n_frames);
    }
    sono_buffer *out = sono_output_port_take(&s->output_port);
    sono_buffer_inherit(out, s, first, inlets->frame, n_frames);
    out->whole_s = first->whole_s;
    for (size_t i = 1; i < n_inlets; i++)
        for (size_t f = 0; f < n_frames; f++)
            out->frames.stamps[f].checksum += frames[i].stamps[f].checksum;
    sono_work work = {.in = frames[0],
                      .others = frames + 1,
                      .out = out->frames,
                      .n_transmits = first->frames.format->n_transmits,
                      .target = s->first.plan.target};
    bool went_well = sono_worker_call(s, &work, ins, n_inlets, out);
    sono_buffer_release(out);
    return went_well;
}

/* Lets go of what cannot be matched, and gives the input to wait for, if there is one. */
static inlet *find_laggard(sono_node *s, inlet *inlets, size_t n_inlets, uint64_t wanted)
{
    inlet *laggard = NULL;
    for (inlet *in = inlets; in < inlets + n_inlets; in++) {
        while (in->buffer && in->next < wanted)
            advance(in, 1,
                    s->run.failed ? &in->port->run.metrics.dropped : &in->port->run.metrics.unused);
        if (!in->buffer && (!laggard || in->next < laggard->next))
            laggard = in;
    }
    return laggard;
}

static uint64_t furthest(const inlet *inlets, size_t n_inlets)
{
    uint64_t serial = 0;
    for (size_t i = 0; i < n_inlets; i++)
        serial = SONO_MAX(serial, inlets[i].next);
    return serial;
}

/* After a failure too, it drains every input to its end. */
void sono_worker_join(sono_node *s)
{
    inlet inlets[SONO_MAX_INPUTS] = {{.port = s}};
    size_t n_inlets = 1 + s->config.n_ports;
    for (size_t i = 0; i < s->config.n_ports; i++)
        inlets[1 + i].port = s->config.ports[i];
    for (;;) {
        uint64_t wanted = s->run.failed ? SONO_NEVER : furthest(inlets, n_inlets);
        inlet *laggard = find_laggard(s, inlets, n_inlets, wanted);
        if (wanted < furthest(inlets, n_inlets))
            continue;
        if (wanted == SONO_NEVER)
            sono_output_port_end(&s->output_port);
        if (laggard && laggard->next == SONO_NEVER)
            return;
        if (laggard) {
            sono_output_port_pass(&s->output_port, wanted);
            hear(laggard);
            continue;
        }
        size_t n_frames = count_matches(inlets, n_inlets);
        bool went_well = work_on(s, inlets, n_inlets, n_frames);
        for (inlet *in = inlets; in < inlets + n_inlets; in++)
            advance(in, n_frames,
                    went_well ? &in->port->run.metrics.used : &in->port->run.metrics.dropped);
    }
}
