/* What the stages that gather windows learn of the scanner's clock before the run. */
#include "pipeline/run/run.h"
#include "pipeline/upstream.h"

/* Gives a file's stamps in turn, and none unless they are the scanner's. */
typedef struct {
    const sono_node *source;
    size_t position, n, next;
    sono_stamp stamps[16];
} stamp_reader;

/* *out is NULL at the end. */
static sono_status read_stamp(const sono_stamp **out, stamp_reader *r, sono_error *err)
{
    const sono_node *source = r->source;
    size_t format = 0;
    *out = NULL;
    if (r->next == r->n) {
        if (!source->type->job || !source->type->job->number ||
            r->position == source->plan.traits.n_positions)
            return SONO_OK;
        r->n = SONO_MIN(r->position ? SONO_COUNT(r->stamps) : 1,
                        source->plan.traits.n_positions - r->position);
        SONO_TRY(source->type->job->number(source->first.state, r->position, r->stamps, &r->n,
                                           &format, err));
        r->position += r->n;
        r->next = 0;
    }
    if (r->stamps[r->next].clock == SONO_CLOCK_SCANNER)
        *out = &r->stamps[r->next++];
    return SONO_OK;
}

/* From then on, the file's frames are held to the spacing that its first ones have. */
static sono_status settle_spacing(sono_node *source, double stated_hz, sono_error *err)
{
    stamp_reader r = {.source = source};
    sono_cadence trial = {.stated_s = stated_hz > 0 ? 1 / stated_hz : 0};
    const sono_stamp *stamp = NULL;
    for (size_t n = 0; n <= SONO_CADENCE_STEPS; n++) {
        SONO_TRY(read_stamp(&stamp, &r, err));
        if (!stamp)
            break;
        sono_cadence_follow(&trial, *stamp, n > 0);
    }
    source->source_run.contradicted_hz = trial.contradicts ? stated_hz : 0;
    if (trial.contradicts || trial.stated_s == 0)
        trial.stated_s = trial.measured_s;
    source->source_run.cadence.stated_s = trial.stated_s;
    source->source_run.cadence.settled_s = source->plan.traits.n_positions ? trial.stated_s : 0;
    source->source_run.follows_clock = true;
    return SONO_OK;
}

/* The frames between two pauses are a block. */
typedef struct {
    size_t n_read, first, longest; /* `first` is the position at which the last block began */
} blocks;

/* Reads on until a block has n_wanted frames. */
static sono_status find_blocks(blocks *out, const sono_node *source, size_t n_wanted,
                               sono_error *err)
{
    stamp_reader r = {.source = source};
    const sono_stamp *stamp = NULL;
    sono_stamp before = {0};
    size_t n = 0, first = 0, longest = 0;
    for (; longest < n_wanted; before = *stamp) {
        SONO_TRY(read_stamp(&stamp, &r, err));
        if (!stamp)
            break;
        if (n && stamp->sequence > before.sequence &&
            sono_cadence_has_pause(&source->source_run.cadence, before, *stamp))
            first = n;
        n++;
        longest = SONO_MAX(longest, n - first);
    }
    *out = (blocks){n, first, longest};
    return SONO_OK;
}

sono_status sono_graph_count_block(size_t *out, sono_graph *graph, sono_error *err)
{
    enum { MOST_FRAMES = 4096 };
    sono_node *source = graph->nodes[0]->config.source;
    const sono_format *f = &source->first.out;
    blocks found;
    SONO_TRY(settle_spacing(
        source, f->acquisition ? fmax(f->acquisition->frame_rate_hz, 0) : f->frame_rate_hz, err));
    SONO_TRY(find_blocks(&found, source, MOST_FRAMES, err));
    *out = found.n_read ? found.longest : source->plan.traits.n_positions;
    *out = *out < MOST_FRAMES ? *out : SIZE_MAX;
    return SONO_OK;
}

/* Refuses a file that pauses too often for any window, and notes where the first one begins. */
static sono_status find_first_window(sono_node *stage, const char *hint, sono_error *err)
{
    sono_node *source = stage->config.source;
    blocks found;
    SONO_TRY(find_blocks(&found, source, stage->plan.window.n_frames, err));
    const size_t first = found.first, longest = found.longest;
    if (found.n_read == source->plan.traits.n_positions && first &&
        longest < stage->plan.window.n_frames)
        return sono_refuse(err, stage->type->size_key,
                           "\"%s\" never has more than %zu frame%s between pauses on the scanner's "
                           "clock, too few for one %s of %zu; %s",
                           source->name, longest, longest == 1 ? "" : "s", stage->type->name,
                           stage->plan.window.n_frames, hint);
    source->source_run.first_origin = SONO_MAX(source->source_run.first_origin, first);
    return SONO_OK;
}

sono_status sono_stage_follow_clock(double *rate_hz, sono_stage *stage, const char *hint,
                                    sono_error *err)
{
    /* A copy that is made for a live change goes by what the stage itself found. */
    sono_node *source = stage->node->config.source;
    if (sono_instance_is_first(stage)) {
        stage->node->plan.window.follows_clock = true;
        if (!source->source_run.follows_clock)
            SONO_TRY(settle_spacing(source, *rate_hz, err));
        SONO_TRY(find_first_window(stage->node, hint, err));
    }
    /* To a picosecond, so that a round rate comes out round. */
    if (source->source_run.cadence.settled_s > 0 &&
        (*rate_hz == 0 || source->source_run.contradicted_hz > 0))
        *rate_hz = 1e12 / fmax(round(1e12 * source->source_run.cadence.settled_s), 1e3);
    return SONO_OK;
}

bool sono_stage_need_true_rate(sono_stage *stage, double *stated_s, double *measured_s)
{
    if (!sono_instance_is_first(stage))
        return true;
    SONO_EACH_NODE (s, stage->node->graph) {
        if (!s->plan.window.follows_clock || !sono_node_follows(stage->node, s))
            continue;
        s->plan.window.needs_true_rate = true;
        const sono_source_run *source = &s->config.source->source_run;
        if (source->contradicted_hz > 0) {
            *stated_s = 1 / source->contradicted_hz;
            *measured_s = source->cadence.settled_s;
            return false;
        }
    }
    return true;
}

/* A file of windows states their rate, and has too few timestamps to check it later. */
static bool is_stored(const sono_node *s)
{
    SONO_EACH_NODE (next, s->graph)
        if (next->type->writes_files && sono_node_follows(next, s) &&
            sono_format_is_stack(&next->first.in, s->first.out.axes[0].name))
            return true;
    return false;
}

size_t sono_stage_input_window(const sono_stage *stage)
{
    size_t n_frames = 0;
    SONO_EACH_NODE (s, stage->node->graph)
        if (s != stage->node && s->plan.window.n_frames && sono_node_follows(stage->node, s))
            n_frames = SONO_MAX(n_frames, s->plan.window.n_frames);
    return n_frames;
}

sono_window_plan sono_stage_window_plan(const sono_stage *stage)
{
    const sono_node *s = stage->node;
    const sono_window_shape *w = &s->plan.window;
    const sono_shard *shard = s->graph->options.shard;
    sono_window_plan plan = {.n_frames = w->n_frames,
                             .stride = w->stride,
                             .follows_clock = w->follows_clock,
                             .needs_true_rate =
                                 w->follows_clock && (w->needs_true_rate || is_stored(s)),
                             .stated_spacing_s = s->config.source->source_run.cadence.stated_s,
                             .end = UINT64_MAX};
    if (shard) {
        plan.begin = sono_window_first_since(s, shard->windows_sequence - shard->stream_sequence,
                                             shard->windows_origin);
        plan.begin_origin = sono_window_origin(s, shard->windows_origin);
        plan.end = sono_window_first_since(s, shard->end_sequence - shard->stream_sequence,
                                           shard->end_origin);
    }
    return plan;
}
