#include "analysis/verify/sample_points.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/pixels/pixels.h"
#include "kernels/sample_points.h"
#include "stages/reference.h"

enum { UNSEEN, SPREAD, PICKED };

/* A place's rank is the top half of its brightness as a float32, which sorts as the float does. */
enum { N_RANKS = 1 << 15 };

typedef struct {
    size_t n;
    uint16_t *ranks;
    uint8_t *marks;
    size_t *n_of_rank;
} survey;

double sono_comparable(double value, const sono_format *f, size_t plane)
{
    const double hidden = -2;
    if (!sono_format_is_overlay(f))
        return isnan(value) && !sono_format_must_be_finite(f) ? 0 : value;
    if (plane == 0)
        return value / f->range_db;
    return isnan(value) ? hidden
                        : value / (sono_format_holds(f, SONO_POWER_OVERLAY) ? f->flow_range_db
                                                                            : f->nyquist_m_per_s);
}

void sono_frame_value(double out[2], const sono_frames *frame, size_t index, bool linear)
{
    sono_to_complex_ref(out, sono_value_at(frame, index), frame->format->dtype, 1);
    if (sono_format_is_overlay(frame->format) || isnan(out[0]))
        out[0] = sono_comparable(out[0], frame->format,
                                 index / sono_format_transmit_size(frame->format));
    if (linear && sono_format_holds(frame->format, SONO_DECIBELS))
        out[0] = sono_amplitude(out[0], sono_frames_levels(frame)[0]);
}

/* In the transmit where it is greatest; infinite if a value that must be finite is not. */
static double brightness(const sono_frames *frame, size_t place, size_t n_places)
{
    const sono_format *f = frame->format;
    double most = 0;
    if (sono_format_is_table(f))
        return 0;
    for (size_t t = 0; t < f->n_transmits; t++) {
        double v[2];
        sono_frame_value(v, frame, t * n_places + place, false);
        if (!isfinite(v[0]) || !isfinite(v[1]))
            return sono_format_must_be_finite(f) ? INFINITY : most;
        double size = sono_format_holds(f, SONO_DECIBELS) ? sono_amplitude(v[0], 1)
                                                          : sqrt(v[0] * v[0] + v[1] * v[1]);
        most = SONO_MAX(most, size);
    }
    return most;
}

static void rank_places(sono_sample_points *out, const survey *s, const sono_frames *frame)
{
    double most = 0;
    for (size_t i = 0; i < s->n; i++) {
        double size = brightness(frame, i, s->n);
        float rounded = (float)size;
        uint32_t bits;
        memcpy(&bits, &rounded, sizeof bits);
        s->ranks[i] = (uint16_t)(bits >> 16);
        s->n_of_rank[s->ranks[i]]++;
        if (size > most) {
            most = size;
            out->brightest = i;
        }
    }
    out->is_finite =
        isfinite(most) && (!sono_frames_levels(frame) || isfinite(sono_frames_levels(frame)[0]));
}

static void pick_brightest(const survey *s, size_t n_left)
{
    size_t least = N_RANKS - 1;
    for (; least > 0 && s->n_of_rank[least] < n_left; least--)
        n_left -= s->n_of_rank[least];
    for (size_t i = 0; i < s->n; i++) {
        bool fills_up = s->ranks[i] == least && n_left > 0;
        n_left -= fills_up;
        if (s->ranks[i] > least || fills_up)
            s->marks[i] = PICKED;
    }
}

/* A kernel that loses a target leaves its flanks as the brightest pixels, and the hole beside
 * them. The two ends are where a loop's bounds go wrong. */
static void pick_suspects(const survey *s, const sono_format *f, size_t brightest)
{
    size_t row = sono_format_is_channels(f) ? f->n_samples : f->grid.x.count;
    size_t steps[] = {0, 1, row, sono_format_is_channels(f) ? 0 : row * f->grid.y.count};
    for (size_t i = 0; i < SONO_COUNT(steps); i++) {
        s->marks[brightest - SONO_MIN(steps[i], brightest)] = PICKED;
        s->marks[SONO_MIN(brightest + steps[i], s->n - 1)] = PICKED;
    }
    s->marks[0] = s->marks[s->n - 1] = PICKED;
}

static sono_status gather(sono_sample_points *out, const survey *s, sono_error *err)
{
    size_t n_marked[PICKED + 1] = {0};
    for (size_t i = 0; i < s->n; i++)
        n_marked[s->marks[i]]++;
    size_t n = SONO_MAX(s->n - n_marked[UNSEEN], 1);
    out->places = calloc(n, sizeof *out->places);
    out->weights = calloc(n, sizeof *out->weights);
    if (!out->places || !out->weights)
        return sono_fail_memory(err);
    for (size_t i = 0; i < s->n; i++) {
        if (s->marks[i] == UNSEEN)
            continue;
        out->places[out->n] = i;
        out->weights[out->n++] =
            s->marks[i] == PICKED ? 1 : 1 + (double)n_marked[UNSEEN] / (double)n_marked[SPREAD];
    }
    return SONO_OK;
}

static sono_status choose(sono_sample_points *out, const survey *s, const sono_frames *frame,
                          size_t n_wanted, sono_error *err)
{
    rank_places(out, s, frame);
    if (n_wanted >= s->n) {
        memset(s->marks, PICKED, s->n);
        return gather(out, s, err);
    }
    for (size_t i = 0; i < n_wanted / 2; i++)
        s->marks[sono_sample_point(i, n_wanted / 2, s->n)] = SPREAD;
    pick_brightest(s, n_wanted / 2);
    pick_suspects(s, frame->format, out->brightest);
    return gather(out, s, err);
}

sono_status sono_sample_points_create(sono_sample_points *out, const sono_frames *frame,
                                      size_t n_wanted, sono_error *err)
{
    size_t n = sono_format_transmit_size(frame->format);
    survey s = {n, calloc(n, sizeof *s.ranks), calloc(n, 1), calloc(N_RANKS, sizeof *s.n_of_rank)};
    *out = (sono_sample_points){0};
    sono_status status = s.ranks && s.marks && s.n_of_rank ? choose(out, &s, frame, n_wanted, err)
                                                           : sono_fail_memory(err);
    free(s.ranks);
    free(s.marks);
    free(s.n_of_rank);
    return status;
}

void sono_sample_points_destroy(sono_sample_points *spots)
{
    free(spots->places);
    free(spots->weights);
    *spots = (sono_sample_points){0};
}
