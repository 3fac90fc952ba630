/* The thread of a stage that makes one frame of each window of consecutive ones. Windows lie on a
 * fixed grid from the start of a run, or from its latest pause, so a loss costs those that span it
 * and moves no other. */
#include <stdlib.h>

#include "pipeline/run/worker.h"

typedef struct {
    sono_node *stage;
    uint64_t run, version; /* of the frames in the window; a version is the stage's tuned_to */
    uint64_t first;        /* the window's first index */
    uint64_t origin;       /* the index at which its grid starts */
    uint64_t begin, end;   /* windows that begin elsewhere are another shard's */
    uint64_t begin_origin; /* of the grid that `begin` lies on */
    bool needs_true_rate;
    uint64_t broken_until; /* frames before this index belong to a window that was dropped */
    size_t n_filled;       /* until there is an open buffer, they are the end of `last` */
    size_t n_fresh;        /* of those: in no window that has been sent */
    sono_buffer *open, *last;
    uint64_t *checksums; /* of a window's frames, by index; NULL if the source gives none */

    /* The window of a look back. */
    sono_buffer *shown;
    uint64_t shown_end, shown_version;
    size_t n_shown;
} gatherer;

static void let_go(sono_buffer **buffer)
{
    if (*buffer)
        sono_buffer_release(*buffer);
    *buffer = NULL;
}

static void empty(gatherer *g, atomic_uint_least64_t *count)
{
    *count += g->n_fresh;
    g->n_filled = g->n_fresh = 0;
}

/* Windows that would have been whole before the pause have lost frames. Others were never due. */
static void start_again(gatherer *g, uint64_t origin)
{
    sono_node *s = g->stage;
    uint64_t end = g->first + s->plan.window.n_frames;
    if (end <= origin)
        s->run.metrics.windows_dropped += 1 + (origin - end) / s->plan.window.stride;
    empty(g, end <= origin ? &s->run.metrics.dropped : &s->run.metrics.unused);
    g->first = g->origin = origin;
    g->broken_until = 0;
}

/* Moves on to the first window that can still be whole, now that this frame is the next. */
static void turn_to(gatherer *g, sono_position place)
{
    sono_node *s = g->stage;
    if (place.run != g->run) {
        empty(g, &s->run.metrics.unused);
        g->run = place.run;
        g->first = g->begin;
        g->origin = g->begin_origin;
        g->broken_until = 0;
    }
    if (sono_window_origin(s, place.origin) > g->origin)
        start_again(g, place.origin);
    bool is_altered = g->version != s->run.tuned_to;
    g->version = s->run.tuned_to;
    if (place.index > g->first + g->n_filled || (is_altered && g->n_filled)) {
        uint64_t first = g->origin + sono_round_up(place.index - g->origin, s->plan.window.stride);
        s->run.metrics.windows_dropped +=
            (SONO_MIN(first, g->end) - SONO_MIN(g->first, g->end)) / s->plan.window.stride;
        g->broken_until = first - s->plan.window.stride + s->plan.window.n_frames;
        g->first = first;
        empty(g, &s->run.metrics.dropped);
    }
}

static sono_work make_work(const sono_node *s, sono_frames in, const sono_buffer *to, size_t place)
{
    sono_work work = {.in = in,
                      .out = to->frames,
                      .n_transmits = in.format->n_transmits,
                      .first_place = place,
                      .target = s->first.plan.target};
    work.out.format = &s->run.generation->instances[s->index]->out;
    return work;
}

static bool carry_over(const gatherer *g, const sono_buffer *in)
{
    sono_node *s = g->stage;
    sono_frames tail = {
        .format = in->frames.format, .n_frames = g->n_filled, .stamps = g->last->frames.stamps};
    tail.data =
        (char *)g->last->frames.data + s->plan.window.stride * sono_format_bytes(tail.format);
    sono_work work = make_work(s, tail, g->open, 0);
    return sono_worker_call(s, &work, &g->last, 1, NULL);
}

static void label(sono_buffer *out, const sono_node *s, const sono_buffer *in, size_t frame)
{
    sono_buffer_set_generation(out, in->generation, s);
    out->frames.stamps[0] = in->frames.stamps[frame];
    out->places[0] = in->places[frame];
    out->whole_s = in->whole_s;
    out->is_repeat = in->is_repeat;
}

/* A paused source shows a change or a seek on the window that ends at its frame. That is made
 * apart, so the one that is open can go on when the source does. */
static void look_back(gatherer *g, sono_buffer *in, size_t frame)
{
    sono_node *s = g->stage;
    sono_position place = in->places[frame];
    if (place.n_to_come + 1 == s->plan.window.n_frames) {
        g->shown = g->shown ? g->shown : sono_output_port_take(&s->output_port);
        g->shown_end = place.index + place.n_to_come;
        g->shown_version = s->run.tuned_to;
        g->n_shown = 0;
    }
    if (!g->shown || g->n_shown + place.n_to_come + 1 != s->plan.window.n_frames ||
        place.index + place.n_to_come != g->shown_end || s->run.tuned_to != g->shown_version ||
        sono_window_origin(s, place.origin) + g->n_shown > place.index)
        return;
    sono_work work = make_work(s, sono_frames_part(&in->frames, frame, 1), g->shown, g->n_shown++);
    if (!place.n_to_come)
        label(g->shown, s, in, frame);
    sono_worker_call(s, &work, &in, 1, place.n_to_come ? NULL : g->shown);
    if (!place.n_to_come)
        let_go(&g->shown);
}

static void close_window(gatherer *g)
{
    sono_node *s = g->stage;
    empty(g, &s->run.metrics.used);
    g->first += s->plan.window.stride;
    g->n_filled =
        s->plan.window.n_frames - SONO_MIN(s->plan.window.stride, s->plan.window.n_frames);
    if (g->n_filled)
        g->last = g->open;
    else
        sono_buffer_release(g->open);
    g->open = NULL;
}

/* Fails the run rather than send a window whose stated rate is wrong. Frames that come much too
 * slowly fill no window, since each step is a pause; a few such steps in a row settle it. */
static bool check_rate(const gatherer *g, sono_position place, bool completes)
{
    enum { LEAST_STEPS = 3, MOST_STEPS = 8 };
    sono_node *s = g->stage;
    size_t n_needed = SONO_MIN(SONO_MAX(s->plan.window.n_frames - 1, LEAST_STEPS), MOST_STEPS);
    if (!g->needs_true_rate || place.other_spacing_s == 0 ||
        (!completes && place.n_steps < n_needed))
        return true;
    sono_error err;
    sono_refuse_frame_rate(s->config.source->source_run.cadence.stated_s, place.other_spacing_s,
                           &err);
    sono_stage_fail_run(&s->first, &err);
    s->run.failed = true;
    return false;
}

static uint64_t add_checksums(const gatherer *g)
{
    uint64_t sum = 0;
    for (size_t i = 0; g->checksums && i < g->stage->plan.window.n_frames; i++)
        sum += g->checksums[i];
    return sum;
}

/* Adds the consecutive frames from this one on, as far as the window's end; returns how many. */
static size_t fill(gatherer *g, sono_buffer *in, size_t frame)
{
    sono_node *s = g->stage;
    const sono_position *places = in->places + frame;
    size_t n = 1,
           most = SONO_MIN(in->frames.n_frames - frame, s->plan.window.n_frames - g->n_filled);
    while (n < most && places[n].run == g->run && places[n].index == places[0].index + n &&
           sono_window_origin(s, places[n].origin) == g->origin)
        n++;
    g->n_fresh += n;
    if (!check_rate(g, places[n - 1], g->n_filled + n == s->plan.window.n_frames))
        return n;
    if (!g->open) {
        g->open = sono_output_port_take(&s->output_port);
        if (g->n_filled && !carry_over(g, in))
            return n;
        let_go(&g->last);
    }
    sono_work work = make_work(s, sono_frames_part(&in->frames, frame, n), g->open, g->n_filled);
    g->n_filled += n;
    bool completes = g->n_filled == s->plan.window.n_frames;
    for (size_t i = 0; g->checksums && i < n; i++)
        g->checksums[places[i].index % s->plan.window.n_frames] = work.in.stamps[i].checksum;
    if (completes) {
        label(g->open, s, in, frame + n - 1);
        g->open->frames.stamps->checksum = add_checksums(g);
    }
    if (sono_worker_call(s, &work, &in, 1, completes ? g->open : NULL) && completes)
        close_window(g);
    return n;
}

static void take_in(gatherer *g, sono_buffer *in)
{
    sono_node *s = g->stage;
    size_t frame = 0, n_frames = sono_buffer_count(in);
    sono_worker_follow(s, in);
    for (size_t f = 0; in->looks_back && f < in->frames.n_frames && !s->run.failed; f++)
        look_back(g, in, f);
    while (frame < n_frames && !s->run.failed) {
        uint64_t index = in->places[frame].index;
        turn_to(g, in->places[frame]);
        if (index >= g->first) {
            frame += fill(g, in, frame);
            continue;
        }
        ++*(index < g->broken_until ? &s->run.metrics.dropped : &s->run.metrics.unused);
        frame++;
    }
    s->run.metrics.dropped += n_frames - frame;
    sono_output_port_pass(&s->output_port, sono_buffer_watermark(in));
}

/* A file of windows states their rate, and has too few timestamps to check it later. */
static bool needs_true_rate(const sono_node *s)
{
    bool is_stored = false;
    SONO_EACH_NODE (next, s->graph)
        is_stored |= next->type->writes_files && sono_node_follows(next, s) &&
                     next->first.in.n_axes &&
                     strcmp(next->first.in.axes->name, s->first.out.axes->name) == 0;
    return s->plan.window.follows_clock && (s->plan.window.needs_true_rate || is_stored);
}

void sono_worker_gather(sono_node *s)
{
    const sono_shard *shard = s->graph->options.shard;
    gatherer g = {.stage = s, .end = UINT64_MAX, .needs_true_rate = needs_true_rate(s)};
    if (shard) {
        g.begin = sono_window_first_since(s, shard->own_sequence - shard->stream_sequence,
                                          shard->own_origin);
        g.begin_origin = sono_window_origin(s, shard->own_origin);
        g.end = sono_window_first_since(s, shard->end_sequence - shard->stream_sequence,
                                        shard->end_origin);
    }
    if (sono_stage_needs_checksums(&s->config.source->first) &&
        !(g.checksums = calloc(s->plan.window.n_frames, sizeof *g.checksums))) {
        sono_error err;
        sono_node_blame(s, sono_fail_memory(&err), &err);
        sono_graph_fail(s->graph, &err);
        s->run.failed = true;
    }
    for (sono_buffer *in; !s->run.failed && (in = sono_edge_pop(&s->edge)); sono_buffer_release(in))
        if (sono_edge_wait(&s->edge, in, in->output_port->n_groups))
            take_in(&g, in);
    empty(&g, s->run.failed ? &s->run.metrics.dropped : &s->run.metrics.unused);
    let_go(&g.open);
    let_go(&g.last);
    let_go(&g.shown);
    free(g.checksums);
}
