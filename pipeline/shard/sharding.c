/* Which frames a sink gets follows from the source's sequence numbers alone. So what is missing is
 * found by holding those against the output, and no record of progress is kept. */
#include "pipeline/shard/sharding.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/list.h"
#include "pipeline/shard/shard.h"

/* Frames of one format with no gap or pause among them. A window is whole only within one. */
typedef struct {
    size_t position, n_frames, format;
    uint64_t sequence;
    uint64_t origin; /* as in a sono_position */
} stretch;

typedef struct {
    sono_node *stage;
    size_t n_needed;   /* consecutive frames, for one of its own */
    size_t not_before; /* a position */
} sink;

/* A shard, before it is cut to size. Each sink lacks all of its frames from some position on. */
typedef struct {
    size_t first, end, lacks_from[SONO_MAX_STAGES];
} hole;

struct sono_sharding {
    sono_graph *graph;
    size_t n_frames, n_stretches, n_sinks, n_holes, n_shards;
    stretch *stretches;
    sink sinks[SONO_MAX_STAGES];
    hole *holes;
    sono_shard *shards;
    size_t *skipped, n_skipped; /* the positions of the frames that the source skips, rising */
    uint64_t *checksums;        /* of the source's frames; 0 until one has been read */
};

static sono_status add_frames(sono_sharding *d, stretch next, sono_error *err)
{
    stretch *last = d->n_stretches ? &d->stretches[d->n_stretches - 1] : NULL;
    if (last && next.sequence < last->sequence + last->n_frames)
        return sono_refuse(err, "path",
                           "its sequence numbers do not rise at the file's frame %zu, so they do "
                           "not tell which frames an output holds",
                           next.position);
    if (next.sequence > INT64_MAX)
        return sono_refuse(err, "path", "the file's frame %zu has too large a sequence number",
                           next.position);
    if (last && next.sequence == last->sequence + last->n_frames && next.format == last->format &&
        next.origin == last->origin) {
        last->n_frames += next.n_frames;
        return SONO_OK;
    }
    if (!(last = SONO_LIST_EXTEND(d->stretches, d->n_stretches)))
        return sono_fail_memory(err);
    *last = next;
    return SONO_OK;
}

static sono_status number_frames(sono_sharding *d, const sono_node *source, sono_error *err)
{
    sono_stamp stamps[64] = {0}, before = {0};
    uint64_t origin = 0;
    d->n_frames = source->first.plan.n_frames;
    if (!d->n_frames)
        return sono_refuse(err, NULL, "it has no frames");
    if (!source->type->job)
        return add_frames(d, (stretch){.n_frames = d->n_frames}, err);
    for (size_t at = 0, n, format; at < d->n_frames; at += n) {
        n = SONO_MIN(SONO_COUNT(stamps), d->n_frames - at);
        SONO_TRY(source->type->job->number(source->first.state, at, stamps, &n, &format, err));
        for (size_t i = 0; i < n; before = stamps[i++]) {
            if (source->source_run.follows_clock && d->stretches &&
                sono_cadence_has_pause(&source->source_run.cadence, before, stamps[i]))
                origin = stamps[i].sequence - d->stretches->sequence;
            SONO_TRY(add_frames(d, (stretch){at + i, 1, format, stamps[i].sequence, origin}, err));
        }
    }
    return SONO_OK;
}

static sono_status find_skipped(sono_sharding *d, sono_node *source, sono_error *err)
{
    const sono_job_class *job = source->type->job;
    for (size_t position = 0; job && job->skips && position < d->n_frames; position++) {
        bool skips;
        SONO_TRY(job->skips(&skips, &source->first, source->first.state, position, err));
        if (!skips)
            continue;
        size_t *entry = SONO_LIST_EXTEND(d->skipped, d->n_skipped);
        if (!entry)
            return sono_fail_memory(err);
        *entry = position;
    }
    if (d->n_skipped == d->n_frames)
        return sono_refuse(err, NULL, "every frame would be skipped, since none is finite");
    if (d->n_skipped)
        sono_stage_warn(&source->first, "it skips %zu of its %zu frames, which no output will have",
                        d->n_skipped, d->n_frames);
    return SONO_OK;
}

/* The position after the last skipped frame that comes before this one, or 0. */
static size_t after_skipped(const sono_sharding *d, size_t position)
{
    size_t low = 0;
    for (size_t high = d->n_skipped; low < high;) {
        size_t middle = (low + high) / 2;
        if (d->skipped[middle] < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? d->skipped[low - 1] + 1 : 0;
}

/* The last that begins at or before a position, or a sequence number. */
static const stretch *find_stretch(const sono_sharding *d, uint64_t key, bool is_sequence)
{
    size_t low = 0;
    for (size_t high = d->n_stretches; low + 1 < high;) {
        size_t middle = (low + high) / 2;
        if ((is_sequence ? d->stretches[middle].sequence : d->stretches[middle].position) > key)
            high = middle;
        else
            low = middle;
    }
    return &d->stretches[low];
}

static uint64_t sequence_at(const sono_sharding *d, size_t position)
{
    const stretch *s = find_stretch(d, position, false);
    return s->sequence + (position - s->position);
}

static uint64_t sequence_after(const sono_sharding *d, size_t n_frames)
{
    return n_frames ? sequence_at(d, n_frames - 1) + 1 : d->stretches->sequence;
}

static uint64_t origin_after(const sono_sharding *d, size_t n_frames)
{
    return n_frames ? find_stretch(d, n_frames - 1, false)->origin : 0;
}

/* Of the first frame whose index, on the windows' grid, is at least this. */
static size_t position_of(const sono_sharding *d, uint64_t index)
{
    uint64_t sequence = d->stretches->sequence + index;
    const stretch *s = find_stretch(d, sequence, true);
    return s->position + SONO_MIN(sequence - s->sequence, s->n_frames);
}

static bool gets_frame(const sono_sharding *d, const sink *k, size_t position)
{
    if (d->n_skipped && after_skipped(d, position + 1) + SONO_MAX(k->n_needed, 1) > position + 1)
        return false;
    if (position < k->not_before || !k->stage->plan.is_sparse)
        return position >= k->not_before;
    const stretch *s = find_stretch(d, position, false);
    size_t n_before = position - s->position;
    return n_before + 1 >= k->n_needed &&
           sono_node_gives_since(k->stage, s->sequence + n_before - d->stretches->sequence,
                                 s->origin);
}

static void add_sink(sono_sharding *d, sono_node *stage)
{
    sink *k = &d->sinks[d->n_sinks++];
    k->stage = stage;
    SONO_EACH_NODE (s, d->graph)
        if (s->plan.window.n_frames && sono_node_follows(stage, s))
            k->n_needed = SONO_MAX(k->n_needed, s->plan.window.n_frames);
    size_t last = d->n_frames - 1;
    while (stage->plan.keeps_last_only && last && !gets_frame(d, k, last))
        last--;
    k->not_before = stage->plan.keeps_last_only ? last : 0;
}

static sono_status open_sink(const sono_sharding *d, sono_node *s, bool resumes, sono_error *err)
{
    uint64_t end = sequence_after(d, d->n_frames);
    return sono_node_blame(s, s->type->job->open(&s->first, s->first.state, resumes, end, err),
                           err);
}

static sono_status find_held(bool *out, const sono_sharding *d, sono_node *s, size_t position,
                             sono_error *err)
{
    return sono_node_blame(
        s, s->type->job->holds(out, &s->first, s->first.state, sequence_at(d, position), err), err);
}

/* Adds what the stamp of a stage's frame would have if it were made now. */
static sono_status add_checksum(uint64_t *sum, sono_sharding *d, sono_node *s, size_t position,
                                sono_error *err)
{
    if (!s->config.fed_by) {
        uint64_t *known = &d->checksums[position];
        if (!*known)
            SONO_TRY(sono_node_blame(s,
                                     s->type->job->read_checksum(known, &s->first, s->first.state,
                                                                 position, sequence_at(d, position),
                                                                 err),
                                     err));
        *sum += *known;
        return SONO_OK;
    }
    for (size_t i = 0; i < SONO_MAX(s->plan.window.n_frames, 1) && i <= position; i++)
        SONO_TRY(add_checksum(sum, d, s->config.fed_by, position - i, err));
    for (size_t i = 0; i < s->config.n_ports; i++)
        SONO_TRY(add_checksum(sum, d, s->config.ports[i]->config.fed_by, position, err));
    return SONO_OK;
}

/* Refuses a frame that a sink holds, if the input that it was made from has changed. */
static sono_status check_input(sono_sharding *d, const sink *k, size_t position, sono_error *err)
{
    sono_node *s = k->stage;
    const sono_job_class *source = s->config.source->type->job;
    uint64_t stored = 0, now = 0, sequence = sequence_at(d, position);
    const char *path = NULL;
    if (!source || !source->read_checksum)
        return SONO_OK;
    if (!d->checksums && !(d->checksums = calloc(d->n_frames, sizeof *d->checksums)))
        return sono_fail_memory(err);
    SONO_TRY(sono_node_blame(
        s, s->type->job->stored_checksum(&stored, &path, &s->first, s->first.state, sequence, err),
        err));
    if (!path)
        return sono_node_blame(
            s,
            sono_refuse(err, "path",
                        "frame %zu was skipped when the output was made, and would not be now; "
                        "resume with the same input and keys, or %s",
                        position, SONO_START_AFRESH),
            err);
    SONO_TRY(add_checksum(&now, d, s, position, err));
    if (now == stored)
        return SONO_OK;
    return sono_node_blame(
        s,
        sono_refuse(
            err, "path", "\"%s\": was made from another input, whose frame %zu%s differs; %s", path,
            position, k->n_needed > 1 ? " or one before it in its window" : "", SONO_START_AFRESH),
        err);
}

static hole *add_hole(sono_sharding *d, size_t first, size_t lacks_from)
{
    hole *h = SONO_LIST_EXTEND(d->holes, d->n_holes);
    if (!h)
        return NULL;
    *h = (hole){.first = first, .end = d->n_frames};
    for (size_t k = 0; k < d->n_sinks; k++)
        h->lacks_from[k] = lacks_from;
    return h;
}

/* A hole begins just after the last frame that some sink has, and ends before one that is held by
 * a sink which lacked the one before. */
static sono_status find_holes(sono_sharding *d, sono_error *err)
{
    hole *open = NULL;
    bool lacks[SONO_MAX_STAGES] = {0};
    for (size_t position = 0, settled = 0; position < d->n_frames; position++) {
        bool any_holds = false;
        for (size_t k = 0; k < d->n_sinks; k++) {
            bool holds = false, gets = gets_frame(d, &d->sinks[k], position);
            if (gets)
                SONO_TRY(find_held(&holds, d, d->sinks[k].stage, position, err));
            if (holds)
                SONO_TRY(check_input(d, &d->sinks[k], position, err));
            if (holds && open && open->lacks_from[k] != SIZE_MAX)
                open = NULL;
            lacks[k] = gets && !holds;
            any_holds |= holds;
        }
        for (size_t k = 0; k < d->n_sinks; k++) {
            if (!lacks[k])
                continue;
            if (!open && !(open = add_hole(d, settled, SIZE_MAX)))
                return sono_fail_memory(err);
            open->lacks_from[k] = SONO_MIN(open->lacks_from[k], position);
            settled = open->end = position + 1;
        }
        /* A shard goes on over the frames that are skipped after it, and so counts them. */
        if (open && open->end == position && after_skipped(d, position + 1) == position + 1)
            settled = open->end = position + 1;
        if (any_holds)
            settled = position + 1;
    }
    return SONO_OK;
}

/* Goes back over the frames that the stages with memory need. Skipped ones do not count. */
static void add_lead_in(sono_shard *shard, const sono_sharding *d)
{
    size_t n_needed = 0;
    SONO_EACH_NODE (s, d->graph)
        n_needed += SONO_MIN(s->plan.lead_in_frames, d->n_frames);
    for (; n_needed && shard->first; shard->first--) {
        bool is_skipped = after_skipped(d, shard->first) == shard->first;
        shard->n_skipped_before += is_skipped;
        n_needed -= !is_skipped;
    }
}

/* The position from which the stages that have a lead-in in sequence numbers need their input. */
static size_t find_needed(const sono_sharding *d, size_t own)
{
    uint64_t index = sequence_after(d, own) - d->stretches->sequence, needed = index;
    SONO_EACH_NODE (s, d->graph)
        needed -= SONO_MIN(s->plan.source_lead_in_frames, needed);
    return needed == index ? own : position_of(d, needed);
}

static sono_status add_shard(sono_sharding *d, const hole *h, size_t rank, size_t own, size_t end,
                             sono_error *err)
{
    sono_shard *shard = SONO_LIST_EXTEND(d->shards, d->n_shards);
    if (!shard)
        return sono_fail_memory(err);
    size_t needed = find_needed(d, own);
    *shard = (sono_shard){.rank = rank,
                          .first = needed,
                          .own = own,
                          .end = end,
                          .stream_sequence = d->stretches->sequence,
                          .own_sequence = sequence_after(d, own),
                          .end_sequence = sequence_after(d, end),
                          .own_origin = origin_after(d, own),
                          .end_origin = origin_after(d, end),
                          .windows_sequence = sequence_after(d, needed),
                          .windows_origin = origin_after(d, needed)};
    SONO_EACH_NODE (s, d->graph) {
        if (!s->plan.window.n_frames)
            continue;
        uint64_t first = sono_window_first_since(
            s, shard->windows_sequence - shard->stream_sequence, shard->windows_origin);
        shard->first = SONO_MIN(shard->first, position_of(d, first));
    }
    shard->first = SONO_MAX(shard->first, after_skipped(d, needed));
    for (size_t i = 0; i < d->n_skipped; i++)
        shard->n_skipped_before += d->skipped[i] >= needed && d->skipped[i] < own;
    add_lead_in(shard, d);
    shard->first_origin = origin_after(d, shard->first + 1);
    for (size_t k = 0; k < d->n_sinks; k++) {
        size_t position = SONO_MAX(SONO_MAX(own, h->lacks_from[k]), d->sinks[k].not_before);
        while (position < end && !gets_frame(d, &d->sinks[k], position))
            position++;
        const sono_node *s = d->sinks[k].stage;
        shard->keep_from[s->index] = position < end ? sequence_at(d, position) : SONO_NO_FRAME;
        if (s->type->job->generation)
            shard->generations[s->index] = (uint32_t)s->type->job->generation(s->first.state);
    }
    return SONO_OK;
}

/* Moves a cut to the nearest end of the longest window, where it costs the least lead-in. */
static size_t align_cut(const sono_sharding *d, size_t position)
{
    sono_window_shape w = {0};
    SONO_EACH_NODE (s, d->graph)
        if (s->plan.window.n_frames > w.n_frames &&
            s->plan.window.stride <= s->plan.window.n_frames)
            w = s->plan.window;
    if (!w.n_frames)
        return position;
    uint64_t index = SONO_MAX(sequence_after(d, position) - d->stretches->sequence, w.n_frames);
    return position_of(d, w.n_frames + (index - w.n_frames + w.stride / 2) / w.stride * w.stride);
}

/* The holes are laid end to end, and each rank takes an equal length. */
static sono_status deal(sono_sharding *d, size_t n_ranks, sono_error *err)
{
    size_t total = 0, n_before = 0, rank = 0;
    for (size_t i = 0; i < d->n_holes; i++)
        total += d->holes[i].end - d->holes[i].first;
    for (size_t i = 0; i < d->n_holes; i++) {
        const hole *h = &d->holes[i];
        for (size_t own = h->first; own < h->end;) {
            size_t quota = total / n_ranks * (rank + 1) + SONO_MIN(total % n_ranks, rank + 1);
            bool is_cut = quota < n_before + (h->end - h->first);
            size_t cut = !is_cut            ? h->end
                         : quota > n_before ? align_cut(d, h->first + quota - n_before)
                                            : own;
            cut = SONO_MIN(SONO_MAX(cut, own), h->end);
            if (cut > own)
                SONO_TRY(add_shard(d, h, rank, own, cut, err));
            own = cut;
            rank += is_cut;
        }
        n_before += h->end - h->first;
    }
    return SONO_OK;
}

static sono_status check_graph(sono_sharding *d, size_t n_ranks, sono_error *err)
{
    sono_node *source = d->graph->nodes[0]->config.source;
    SONO_TRY(sono_graph_check_divisible(d->graph, err));
    SONO_EACH_NODE (s, d->graph)
        if (s->config.json && s->type->watches && n_ranks > 1)
            return sono_node_blame(s,
                                   sono_refuse(err, "type",
                                               "every rank's %s would bind the one endpoint, and "
                                               "show frames out of order; leave the stage out",
                                               s->type->name),
                                   err);
    SONO_TRY(sono_node_blame(source, number_frames(d, source, err), err));
    return sono_node_blame(source, find_skipped(d, source, err), err);
}

sono_status sono_sharding_create(sono_sharding **out, sono_graph *graph, size_t n_ranks,
                                 bool resumes, sono_error *err)
{
    sono_sharding *d = *out = calloc(1, sizeof *d);
    if (!d)
        return sono_fail_memory(err);
    d->graph = graph;
    if (check_graph(d, n_ranks, err) != SONO_OK) {
        sono_error_prefix(err, n_ranks > 1 ? "cannot be divided among ranks" : "cannot be resumed");
        return err->status;
    }
    SONO_EACH_NODE (s, graph)
        if (s->type->writes_files && !s->plan.bypassed) {
            add_sink(d, s);
            SONO_TRY(open_sink(d, s, resumes, err));
        }
    if (resumes && !d->n_sinks)
        return sono_refuse(err, "--resume", "no stage writes a file, so there is nothing to go by");
    if (resumes)
        SONO_TRY(find_holes(d, err));
    else if (!add_hole(d, 0, 0))
        return sono_fail_memory(err);
    return deal(d, n_ranks, err);
}

void sono_sharding_destroy(sono_sharding **sharding)
{
    if (!*sharding)
        return;
    free((*sharding)->stretches);
    free((*sharding)->holes);
    free((*sharding)->skipped);
    free((*sharding)->checksums);
    free((*sharding)->shards);
    free(*sharding);
    *sharding = NULL;
}

const sono_shard *sono_sharding_shards(const sono_sharding *sharding, size_t *count)
{
    *count = sharding->n_shards;
    return sharding->shards;
}

static sono_status close_sink(const sono_sharding *d, const sink *k, sono_error *err)
{
    sono_node *s = k->stage;
    SONO_TRY(open_sink(d, s, true, err));
    for (size_t position = 0; position < d->n_frames; position++) {
        bool holds = true;
        if (gets_frame(d, k, position))
            SONO_TRY(find_held(&holds, d, s, position, err));
        if (!holds)
            return sono_node_blame(s,
                                   sono_fail(err, SONO_ERR_IO, "path",
                                             "no part has frame %" PRIu64
                                             "; every rank must see the same folder",
                                             sequence_at(d, position)),
                                   err);
    }
    return sono_node_blame(s, s->type->job->close(&s->first, s->first.state, err), err);
}

sono_status sono_sharding_end(sono_sharding *sharding, sono_error *err)
{
    for (size_t k = 0; k < sharding->n_sinks; k++)
        if (sharding->sinks[k].stage->type->job->close)
            SONO_TRY(close_sink(sharding, &sharding->sinks[k], err));
    return SONO_OK;
}
