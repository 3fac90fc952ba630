#include "stages/flow/windows.h"

#include <stdlib.h>

sono_status sono_windows_start(sono_stage *stage, void *state, sono_error *err)
{
    sono_windows *w = state;
    *w = (sono_windows){.stage = stage, .plan = sono_stage_window_plan(stage)};
    w->checksums = calloc(w->plan.n_frames, sizeof *w->checksums);
    return w->checksums ? SONO_OK : sono_fail_memory(err);
}

void sono_windows_release(void *state) { free(((sono_windows *)state)->checksums); }

static uint64_t origin_of(const sono_windows *w, const sono_position *at)
{
    return w->plan.follows_clock ? at->origin : 0;
}

static void empty(sono_windows *w, sono_use use)
{
    sono_stage_count_use(w->stage, use, w->n_fresh);
    w->n_filled = w->n_fresh = 0;
}

/* Windows that would have been whole before the pause have lost frames. Others were never due. */
static void start_again(sono_windows *w, uint64_t origin)
{
    uint64_t end = w->first + w->plan.n_frames;
    if (end <= origin)
        sono_stage_count_use(w->stage, SONO_WINDOWS_DROPPED, 1 + (origin - end) / w->plan.stride);
    empty(w, end <= origin ? SONO_FRAMES_DROPPED : SONO_FRAMES_UNUSED);
    w->first = w->origin = origin;
    w->broken_until = 0;
}

/* Moves on to the first window that can still be whole, now that this frame is the next. */
static void turn_to(sono_windows *w, const sono_position *at, uint64_t generation)
{
    const sono_window_plan *plan = &w->plan;
    if (at->run != w->run) {
        empty(w, SONO_FRAMES_UNUSED);
        w->run = at->run;
        w->first = plan->begin;
        w->origin = plan->begin_origin;
        w->broken_until = 0;
    }
    if (origin_of(w, at) > w->origin)
        start_again(w, at->origin);
    bool is_altered = w->generation != generation;
    w->generation = generation;
    if (at->index > w->first + w->n_filled || (is_altered && w->n_filled)) {
        uint64_t first = w->origin + sono_round_up(at->index - w->origin, plan->stride);
        sono_stage_count_use(w->stage, SONO_WINDOWS_DROPPED,
                             (SONO_MIN(first, plan->end) - SONO_MIN(w->first, plan->end)) /
                                 plan->stride);
        w->broken_until = first - plan->stride + plan->n_frames;
        w->first = first;
        empty(w, SONO_FRAMES_DROPPED);
    }
}

/* Copies n_frames of the input's size into a window, from its frame `first` on. */
static sono_status copy(const sono_windows *w, const sono_work *work, const sono_frames *window,
                        size_t first, const void *from, size_t n_frames, sono_error *err)
{
    size_t frame_bytes = sono_format_bytes(work->in.format);
    char *to = (char *)window->data + first * frame_bytes;
    if (sono_target_is_gpu(work->target))
        return sono_gpu_copy(to, from, n_frames * frame_bytes, work->stream, err);
    sono_threads_copy(sono_stage_threads(w->stage), to, from, n_frames * frame_bytes);
    return SONO_OK;
}

/* Where windows overlap, the new one begins with the end of the last. */
static sono_status open_window(sono_windows *w, const sono_work *work, sono_error *err)
{
    size_t stride_bytes = w->plan.stride * sono_format_bytes(work->in.format);
    w->open = sono_stage_take_output(w->stage, 0);
    if (w->n_filled)
        SONO_TRY(copy(w, work, w->open, 0, (char *)w->last->data + stride_bytes, w->n_filled, err));
    sono_stage_release_output(&w->last);
    return SONO_OK;
}

static void close_window(sono_windows *w)
{
    sono_stage_emit(w->stage, w->open);
    w->open->stamps->checksum = 0;
    for (size_t i = 0; i < w->plan.n_frames; i++)
        w->open->stamps->checksum += w->checksums[i];
    empty(w, SONO_FRAMES_USED);
    w->first += w->plan.stride;
    w->n_filled = w->plan.n_frames - SONO_MIN(w->plan.stride, w->plan.n_frames);
    if (w->n_filled)
        sono_stage_hold_output(w->last = w->open);
    w->open = NULL;
}

static sono_status refuse_frame_rate(double stated_s, double measured_s, sono_error *err)
{
    return sono_refuse(err, "acquisition.frame_rate_hz",
                       "is %.6g, but the scanner's timestamps show %.4g frames a second, so a "
                       "velocity would be wrong by one of them; correct it, or if the timestamps "
                       "are wrong give ensemble \"ignore_timestamps\": true",
                       1 / stated_s, 1 / measured_s);
}

sono_status sono_windows_need_true_rate(sono_stage *stage, sono_error *err)
{
    double stated_s, measured_s;
    return sono_stage_need_true_rate(stage, &stated_s, &measured_s)
               ? SONO_OK
               : refuse_frame_rate(stated_s, measured_s, err);
}

/* Fails the run rather than send a window whose stated rate is wrong. Frames that come much too
 * slowly fill no window, since each step is a pause; a few such steps in a row settle it. */
static sono_status check_rate(const sono_windows *w, const sono_position *at, bool completes,
                              sono_error *err)
{
    enum { LEAST_STEPS = 3, MOST_STEPS = 8 };
    size_t n_needed = SONO_MIN(SONO_MAX(w->plan.n_frames - 1, LEAST_STEPS), MOST_STEPS);
    if (!w->plan.needs_true_rate || at->other_spacing_s == 0 ||
        (!completes && at->n_steps < n_needed))
        return SONO_OK;
    return refuse_frame_rate(w->plan.stated_spacing_s, at->other_spacing_s, err);
}

/* How many of the frames at hand are consecutive, up to `most`. */
static size_t count_consecutive(const sono_windows *w, const sono_work *work, uint64_t most)
{
    const sono_position *at = work->positions;
    size_t n = 1;
    while (n < SONO_MIN(work->in.n_frames, most) && at[n].run == w->run &&
           at[n].index == at->index + n && origin_of(w, &at[n]) == w->origin)
        n++;
    return n;
}

sono_status sono_windows_consume(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    sono_windows *w = state;
    const sono_position *at = work->positions;
    turn_to(w, at, work->generation);
    if (at->index < w->first) {
        bool is_lost = at->index < w->broken_until;
        uint64_t end = is_lost ? SONO_MIN(w->broken_until, w->first) : w->first;
        work->n_taken = count_consecutive(w, work, end - at->index);
        sono_stage_count_use(stage, is_lost ? SONO_FRAMES_DROPPED : SONO_FRAMES_UNUSED,
                             work->n_taken);
        return SONO_OK;
    }
    size_t n = work->n_taken = count_consecutive(w, work, w->plan.n_frames - w->n_filled);
    bool completes = w->n_filled + n == w->plan.n_frames;
    SONO_TRY(check_rate(w, &at[n - 1], completes, err));
    if (!w->open)
        SONO_TRY(open_window(w, work, err));
    SONO_TRY(copy(w, work, w->open, w->n_filled, work->in.data, n, err));
    for (size_t i = 0; i < n; i++)
        w->checksums[at[i].index % w->plan.n_frames] = work->in.stamps[i].checksum;
    w->n_filled += n;
    w->n_fresh += n;
    if (completes)
        close_window(w);
    return SONO_OK;
}

/* A paused source shows a change or a seek on the window that ends at its frame. That is made
 * apart, so the one that is open can go on when the source does. */
sono_status sono_windows_look_back(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    sono_windows *w = state;
    const sono_position *at = work->positions;
    if (at->n_to_come + 1 == w->plan.n_frames) {
        w->shown = w->shown ? w->shown : sono_stage_take_output(stage, 0);
        w->shown_end = at->index + at->n_to_come;
        w->shown_generation = work->generation;
        w->n_shown = 0;
    }
    if (!w->shown || w->n_shown + at->n_to_come + 1 != w->plan.n_frames ||
        at->index + at->n_to_come != w->shown_end || work->generation != w->shown_generation ||
        origin_of(w, at) + w->n_shown > at->index)
        return SONO_OK;
    SONO_TRY(copy(w, work, w->shown, w->n_shown++, work->in.data, 1, err));
    if (!at->n_to_come) {
        sono_stage_emit(stage, w->shown);
        w->shown = NULL;
    }
    return SONO_OK;
}
