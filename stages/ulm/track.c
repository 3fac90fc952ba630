/* track: links localize's bubbles from frame to frame, and from one ensemble to the next. */
#include <inttypes.h>

#include "kernels/track/tracker.h"
#include "model/keys.h"
#include "stages/flow/windows.h"
#include "stages/list.h"
#include "stages/ulm/bubbles.h"

typedef struct {
    double max_speed_m_per_s;
    size_t max_gap_frames, min_length, max_length_frames;

    sono_tracking settings;
    sono_tracker *tracker;
    bool checks_clock; /* with no ensemble above it, only the tables' timestamps show a pause */

    /* Of the last table. A frame's number is its sequence number plus `offset`, so that it goes on
     * rising when a producer starts again. */
    bool has_table;
    sono_stamp stamp;
    sono_position position;
    uint64_t offset;
    size_t n_pauses; /* in a row */
    bool has_warned_of_empty, has_warned_of_loss;
} track;

static const sono_option options[] = {
    {SONO_OPTION(track, max_speed_m_per_s), .has_auto = true, .def = NAN, .min = 1e-9, .max = 1e4,
     .help = "the greatest speed of a bubble; auto is one and a half wavelengths a frame"},
    {SONO_OPTION(track, max_gap_frames), .def = 2, .max = 32,
     .help = "the most frames in a row that a track may go on without its bubble"},
    {SONO_OPTION(track, min_length), .def = 5, .min = 2, .max = 256,
     .help = "the fewest bubbles in a track; shorter ones are left out"},
    {SONO_OPTION(track, max_length_frames), .def = 2000, .min = 128, .max = 1e9,
     .help = "the most frames under one track number; a track of over half of this may go on "
             "under a new one. It sets the lead-in of a shard"},
    {0},
};

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    const double default_wavelengths_per_frame = 1.5;
    track *t = state;
    const track *first = sono_stage_first_state(stage);
    sono_tracking *s = &t->settings;
    if (!sono_format_is_bubbles(in, false) || in->capacity < in->n_source_frames)
        return sono_stage_refuse_input(stage, "track needs the table that localize gives", err);
    if (!in->frame_rate_hz)
        return sono_refuse(err, "acquisition.frame_rate_hz",
                           "a velocity needs it, and the source does not state it; add "
                           "{\"frame_rate_hz\": <number>} to its acquisition (--acquisition)");
    SONO_TRY(sono_windows_need_true_rate(stage, err));
    *s = (sono_tracking){.frame_rate_hz = in->frame_rate_hz,
                         .max_speed_m_per_s = t->max_speed_m_per_s,
                         .max_gap = t->max_gap_frames,
                         .min_length = t->min_length,
                         .max_length = t->max_length_frames,
                         .max_bubbles = in->capacity / in->n_source_frames,
                         .max_frames = in->n_source_frames};
    SONO_TRY(sono_bubbles_wavelength(&s->wavelength_m, in, err));
    if (first && first->settings.frame_rate_hz != s->frame_rate_hz)
        return sono_refuse(err, "acquisition.frame_rate_hz",
                           "cannot change while bubbles are being tracked");
    if (isnan(s->max_speed_m_per_s))
        s->max_speed_m_per_s = default_wavelengths_per_frame * s->wavelength_m * s->frame_rate_hz;
    if (sono_tracker_max_points(s) > SONO_MAX_ROWS)
        return sono_refuse(err, "min_length",
                           "the bubbles of tracks that are still too short might not fit a table; "
                           "lower it, max_gap_frames or localize's max_bubbles");
    t->checks_clock = !sono_stage_is_sparse(stage);
    sono_stage_declare_source_lead_in(stage, sono_tracker_lead_in(s) + 2 * s->max_frames);
    sono_stage_note(stage, "bubbles of up to %.3g mm/s", 1e3 * s->max_speed_m_per_s);
    return sono_bubbles_set_table(out, in, true, sono_tracker_max_points(s), err);
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    (void)err;
    sono_stage_declare_memory(stage, SONO_HOST, sono_tracker_bytes(&((track *)state)->settings));
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    track *t = state;
    return sono_stage_first_state(stage) ? SONO_OK
                                         : sono_tracker_create(&t->tracker, &t->settings, err);
}

static bool follows_pause(const track *t, const sono_stamp *stamp, const sono_position *at)
{
    double n_spacings = (stamp->timestamp_s - t->stamp.timestamp_s) * t->settings.frame_rate_hz;
    double n_frames = (double)(stamp->sequence - t->stamp.sequence);
    return at->run != t->position.run || at->origin != t->position.origin ||
           (t->checks_clock && stamp->clock == SONO_CLOCK_SCANNER &&
            fabs(n_spacings - n_frames) > 0.5 + 0.02 * n_frames);
}

/* Breaks the tracks unless this table goes straight on from the last. Returns the sequence number
 * of its first frame that is new, since ensembles may overlap. */
static uint64_t turn_to(sono_stage *stage, track *t, const sono_stamp *stamp,
                        const sono_position *at)
{
    uint64_t first = stamp->sequence - SONO_MIN(stamp->sequence, t->settings.max_frames - 1);
    const uint64_t next = t->stamp.sequence + 1;
    const bool is_lost = t->has_table && first > next;
    if (t->has_table && (is_lost || stamp->sequence < next || follows_pause(t, stamp, at))) {
        sono_tracker_break(t->tracker);
        sono_stage_tally(stage, SONO_TALLY_BREAKS, 1);
        if (is_lost && !follows_pause(t, stamp, at) && !t->has_warned_of_loss) {
            t->has_warned_of_loss = true;
            sono_stage_warn(stage,
                            "frames %" PRIu64 " to %" PRIu64 " did not reach it, so its tracks end "
                            "there; the report counts such breaks",
                            next, first - 1);
        }
        t->offset += next - SONO_MIN(first, next);
    } else if (t->has_table) {
        first = next;
    }
    t->has_table = true;
    t->stamp = *stamp;
    t->position = *at;
    return first;
}

/* Single images that are never one frame spacing apart would give no track at all. */
static sono_status check_rate(track *t, const sono_stamp *stamp, const sono_position *at,
                              sono_error *err)
{
    enum { MOST_PAUSES = 8 };
    bool is_pause = t->has_table && t->checks_clock && t->settings.max_frames == 1 &&
                    at->run == t->position.run && follows_pause(t, stamp, at);
    t->n_pauses = is_pause ? t->n_pauses + 1 : 0;
    if (t->n_pauses < MOST_PAUSES)
        return SONO_OK;
    return sono_refuse(
        err, "acquisition.frame_rate_hz",
        "is %.6g, but the scanner's timestamps are %.4g s apart, so a velocity would "
        "be wrong by one of them; correct it, or if the timestamps are wrong put an "
        "ensemble with \"ignore_timestamps\": true before localize",
        t->settings.frame_rate_hz, stamp->timestamp_s - t->stamp.timestamp_s);
}

static void count_empty(sono_stage *stage, track *t)
{
    sono_stage_tally(stage, SONO_TALLY_EMPTY_TABLES, 1);
    if (t->settings.max_frames == 1)
        return;
    sono_tracker_break(t->tracker);
    if (!t->has_warned_of_empty)
        sono_stage_warn(stage,
                        "the ensemble that ends at frame %" PRIu64 " has no bubble, so its tracks "
                        "end there; the report counts such ensembles as empty_tables",
                        t->stamp.sequence);
    t->has_warned_of_empty = true;
}

static bool is_finite(const sono_bubble *b) { return isfinite(b->x_m + b->y_m + b->z_m); }

static sono_status add_table(sono_stage *stage, track *t, const sono_frames *in, uint64_t first,
                             sono_error *err)
{
    const sono_bubble *row = in->data, *end = row + sono_table_n_rows(in->format, in->data);
    const bool is_crowded = sono_table_n_overflowed(in->format, in->data);
    if (row == end && !is_crowded)
        count_empty(stage, t);
    while (row < end && row->sequence < first)
        row++;
    for (uint64_t k = 0, n; k <= t->stamp.sequence - first; k++, row += n) {
        for (n = 0; row + n < end && row[n].sequence == first + k && is_finite(&row[n]) &&
                    n < t->settings.max_bubbles;)
            n++;
        /* An image with too many bubbles has no rows, and no gap is closed over it. */
        if (!n && is_crowded)
            sono_tracker_break(t->tracker);
        sono_tracker_add_frame(t->tracker, first + k + t->offset, row, n);
    }
    if (row < end)
        return sono_refuse(err, "input",
                           "frame %" PRIu64 " has rows that are out of order, not finite, or more "
                           "than %zu for one image",
                           t->stamp.sequence, t->settings.max_bubbles);
    return SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    track *t = state;
    for (size_t i = 0; i < work->in.n_frames; i++) {
        const sono_frames in = sono_frames_part(&work->in, i, 1);
        void *table = sono_frames_part(&work->out, i, 1).data;
        SONO_TRY(check_rate(t, in.stamps, &work->positions[i], err));
        SONO_TRY(add_table(stage, t, &in, turn_to(stage, t, in.stamps, &work->positions[i]), err));
        *sono_table_count_of(work->out.format, table) =
            (sono_table_count){.n_rows = sono_tracker_collect(t->tracker, table)};
    }
    return SONO_OK;
}

static void release(void *state) { sono_tracker_destroy(&((track *)state)->tracker); }

const sono_stage_class sono_stage_track = {
    .name = "track",
    .help = "Links bubbles into tracks, across ensembles too, and gives each its velocity\n"
            "Rows are grouped by track, in order of time, and track numbers are not "
            "consecutive. A velocity is the slope of a line through about three wavelengths of "
            "the track, or 7 to 33 points. Where ensembles overlap, each frame is used once. "
            "Single images must be one frame spacing apart.",
    .state_bytes = sizeof(track),
    .options = options,
    .placement = SONO_ON_HOST,
    .has_memory = true,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .process = process,
    .release = release,
};
