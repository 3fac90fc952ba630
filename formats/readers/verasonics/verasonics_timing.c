/* The timestamps and rate of frames, from the times of their events. */
#include <math.h>

#include "base/list.h"
#include "formats/readers/verasonics/verasonics.h"

/* The first event of the block that lies at this place among the steps. */
static sono_vs_event *find_start(const sono_verasonics *v, size_t block)
{
    sono_vs_event *const *steps = v->steps + block * v->n_steps, *start = steps[0];
    for (size_t i = 1; i < v->n_steps; i++)
        start = steps[i] < start ? steps[i] : start;
    return start;
}

/* Until the sequencer next comes to `to`; NAN if the file does not say. */
static double find_gap_s(const sono_verasonics *v, const sono_vs_event *from,
                         const sono_vs_event *to)
{
    bool wraps = to->turn <= from->turn;
    bool may_skip = v->n_saved < v->n_slots && (wraps || from->slot != to->slot);
    if (!from->turn || !to->turn || may_skip ||
        to->n_unknown_waits + (wraps ? v->lap.n_unknown_waits : 0) != from->n_unknown_waits)
        return NAN;
    return to->time_s + (wraps ? v->lap.time_s : 0) - from->time_s;
}

/* Blocks count from the oldest, and go on round the ring. */
static size_t place_block(const sono_verasonics *v, size_t block)
{
    return (v->oldest + block) % v->n_blocks;
}

static const sono_vs_event *find_firing(const sono_verasonics *v, size_t block, size_t repeat,
                                        size_t transmit)
{
    const sono_vs_event *first = NULL;
    for (const sono_vs_acquisition *a = sono_vs_chosen(v, repeat, transmit); a;
         a = sono_vs_next_part(v, a)) {
        const sono_vs_event *e = v->steps[place_block(v, block) * v->n_steps + a->first_step];
        first = !first || e < first ? e : first;
    }
    return first;
}

/* A frame has the time of its first firing. With no subsequence, a frame is a whole block. */
static const sono_vs_event *find_frame(const sono_verasonics *v, size_t frame)
{
    size_t n_repeats = v->chosen.n_repeats;
    if (!n_repeats)
        return find_start(v, place_block(v, frame));
    const sono_vs_event *first = find_firing(v, frame / n_repeats, frame % n_repeats, 0);
    for (size_t t = 1; t < v->chosen.n_transmits; t++) {
        const sono_vs_event *e = find_firing(v, frame / n_repeats, frame % n_repeats, t);
        first = e < first ? e : first;
    }
    return first;
}

static bool differ(double a_s, double b_s) { return !(fabs(a_s - b_s) <= 1e-6 * b_s); }

/* The time from each block to the next, if the first n_periods are alike; otherwise NAN. */
static double find_period_s(const sono_verasonics *v, size_t n_periods)
{
    double period_s = NAN;
    for (size_t block = 0; block < n_periods; block++) {
        double gap_s = find_gap_s(v, find_start(v, place_block(v, block)),
                                  find_start(v, place_block(v, block + 1)));
        if (isnan(gap_s) || (block && differ(gap_s, period_s)))
            return NAN;
        period_s = gap_s;
    }
    return period_s;
}

/* Packets that are fired at different rates give a frame no one spacing. */
static bool are_packets_uneven(const sono_verasonics *v)
{
    size_t last = v->chosen.n_repeats - 1;
    double first_s = find_gap_s(v, find_firing(v, 0, 0, 0), find_firing(v, 0, last, 0));
    for (size_t t = 1; t < v->chosen.n_transmits; t++)
        if (find_firing(v, 0, 0, t) > find_firing(v, 0, last, 0) &&
            fabs(find_gap_s(v, find_firing(v, 0, 0, t), find_firing(v, 0, last, t)) - first_s) >
                1e-6 * first_s)
            return true;
    return false;
}

/* The median of the known gaps within blocks; NAN if there are none. */
static sono_status find_spacing_s(double *out, const sono_verasonics *v, const double *gaps_s,
                                  size_t n_frames, sono_error *err)
{
    double *known_s = NULL;
    size_t n = 0;
    SONO_TRY(SONO_INPUT_SCRATCH(&known_s, v->input, n_frames, err));
    for (size_t f = 0; f < n_frames; f++)
        if (f % v->chosen.n_repeats && !isnan(gaps_s[f]))
            known_s[n++] = gaps_s[f];
    sono_sort_doubles(known_s, n);
    *out = n ? known_s[(n - 1) / 2] : NAN;
    return SONO_OK;
}

/* Turns the gap before each frame into its time. No length is made up for an unknown wait: the
 * clock starts again after it, and so steps back, which marks a pause. Returns how often it does.
 */
static size_t add_up(sono_verasonics *v, size_t n_frames)
{
    const double least_step_s = 1e-12;
    double *times_s = v->timestamps_s;
    size_t n_unknown = 0;
    for (size_t f = 0; f < n_frames; f++) {
        if (isnan(times_s[f])) {
            double since_s = find_frame(v, f)->time_s;
            bool steps_back = !f || since_s < times_s[f - 1];
            times_s[f] = steps_back ? since_s : fmin(0, times_s[f - 1] - least_step_s);
            n_unknown += f > 0;
        } else if (f) {
            times_s[f] += times_s[f - 1];
        }
    }
    return n_unknown;
}

static void put_stamps(sono_verasonics *v, size_t n_unknown)
{
    v->input->contents.has_stamps = true;
    if (n_unknown && v->input->request->purpose != SONO_READ_LAYOUT)
        sono_input_warn(v->input, "SeqControl does not say how long the scanner paused between "
                                  "runs of frames, so the timestamps start again with each run");
}

static sono_status put_rate(sono_verasonics *v, double spacing_s, sono_error *err)
{
    /* Sums of waits are rounded to a picosecond, so that a round rate comes out round. */
    if (!isnan(spacing_s))
        return sono_input_put_number(v->input, "frame_rate_hz",
                                     1e12 / fmax(round(1e12 * spacing_s), 1), err);
    return sono_input_note(v->input, err,
                           "frame_rate_hz is unknown: SeqControl does not fix one time from each "
                           "frame to the next");
}

/* The user's frame rate stands in for a spacing that the file does not give. */
static sono_status time_repeats(sono_verasonics *v, size_t n_frames, sono_error *err)
{
    double spacing_s = NAN, *times_s = v->timestamps_s;
    double given_s = 1 / cJSON_GetNumberValue(sono_vs_given(v, "frame_rate_hz"));
    given_s = given_s > 0 && given_s <= 1e6 ? given_s : NAN;
    if (!are_packets_uneven(v))
        SONO_TRY(find_spacing_s(&spacing_s, v, times_s, n_frames, err));
    else if (!isnan(given_s))
        return sono_input_refuse(v->input, err, "acquisition.frame_rate_hz",
                                 "cannot be true of packets that SeqControl fires at different "
                                 "rates; list those of one rate in subsequences");
    SONO_TRY(put_rate(v, spacing_s, err));
    if (isnan(spacing_s) && isnan(given_s))
        return SONO_OK;
    for (size_t f = 1; isnan(spacing_s) && f < n_frames; f++)
        times_s[f] = f % v->chosen.n_repeats ? given_s : NAN;
    put_stamps(v, add_up(v, n_frames));
    return SONO_OK;
}

/* A lone subsequence whose frames are evenly spaced needs no stamps beside its rate, unless the
 * user has replaced that rate with another. */
static sono_status time_blocks(sono_verasonics *v, size_t n_frames, sono_error *err)
{
    sono_read_purpose purpose = v->input->request->purpose;
    double period_s =
        find_period_s(v, purpose == SONO_READ_LAYOUT || n_frames == 1 ? n_frames : n_frames - 1);
    bool has_others = sono_json_length(v->input->contents.subsequences) > 1;
    bool is_contradicted = sono_subsequence_is_rate_contradicted(v->input, period_s);
    bool tells_more =
        has_others || v->timestamps_s[0] > 0 ||
        (n_frames > 1 && (isnan(period_s) || is_contradicted || purpose == SONO_READ_AS_SENT));
    size_t n_unknown = add_up(v, n_frames);
    if (tells_more && (!n_unknown || n_unknown < n_frames - 1))
        put_stamps(v, n_unknown);
    return put_rate(v, period_s, err);
}

sono_status sono_vs_time_frames(sono_verasonics *v, sono_error *err)
{
    size_t n_frames = v->input->contents.n_frames;
    if (!(v->timestamps_s = calloc(n_frames, sizeof *v->timestamps_s)))
        return sono_fail_memory(err);
    const sono_vs_event *before = find_start(v, place_block(v, 0));
    for (size_t f = 0; f < n_frames; f++) {
        const sono_vs_event *e = find_frame(v, f);
        v->timestamps_s[f] = !f && e == before ? 0 : find_gap_s(v, before, e);
        before = e;
    }
    SONO_TRY(v->chosen.n_repeats > 1 ? time_repeats(v, n_frames, err)
                                     : time_blocks(v, n_frames, err));
    bool has_offsets = v->input->contents.has_stamps || v->chosen.n_repeats == 1;
    v->buffer.offsets_s = has_offsets ? v->timestamps_s : NULL;
    v->buffer.period_s =
        find_period_s(v, v->lap.n_unknown_waits ? SONO_MAX(v->n_blocks - 1, 1) : v->n_blocks);
    return SONO_OK;
}
