/* The tables of a plan, and the arithmetic that its CPU and CUDA kernels share.
 *
 * The grid is cut into tiles of neighbouring pixels. For each tile and leg a table has a span, and
 * for each of the tile's slots a float32 delay beyond the span's first sample. Legs that have
 * weights have a float32 for those too. A slot's phase follows from its delay. */
#ifndef SONO_KERNELS_ADJOINT_ADJOINT_TABLES_H
#define SONO_KERNELS_ADJOINT_ADJOINT_TABLES_H

#include "kernels/adjoint/adjoint.h"

enum {
    SONO_TILE_SLOTS = 256,
    SONO_FURTHEST_FIRST = 1 << 29, /* in samples, so that the sum of two legs fits 32 bits */
    SONO_LONGEST_SPAN = 1 << 21,   /* a delay further into its tile's span is cut to this */
};

typedef struct {
    uint32_t pixel; /* of the grid */
    int32_t place;  /* in an image, or -1 for a slot that only fills the tile */
} sono_slot;

typedef struct {
    int32_t first;  /* in samples */
    int32_t length; /* no delay is larger; -1 if the leg adds nothing to the tile */
    float turns;    /* the phase at `first` */
    float heaviest; /* of the weights' sizes */
} sono_tile_span;

/* The transmits or the receivers. */
typedef struct {
    size_t n_legs, first_leg;
    size_t pair_stride;      /* in trace_of */
    sono_tile_span *spans;   /* [tile][leg] */
    float *delays, *weights; /* [tile][leg][slot]; there are no weights if they are all 1 */
    sono_leg_table given_times_s, given_weights;
} sono_table_side;

/* Plain data, whose pointers are to the target's space. */
typedef struct {
    sono_grid grid;
    sono_table_side sides[2];
    sono_leg *legs;
    double *phase_rad;
    int32_t *trace_of;
    sono_slot *slots; /* [tile][slot], for the whole grid */
    size_t n_traces, n_samples, n_points;
    size_t first_tile, n_tiles; /* those that the tables hold now */
    double sample_rate_hz, turns_per_sample;
    int n_taps;
    sono_kept kept;
} sono_adjoint_tables;

/* One leg's entries in one tile. */
typedef struct {
    sono_tile_span span;
    const float *delays, *weights;
} sono_tile_row;

SONO_INLINE sono_tile_row sono_tile_row_of(const sono_table_side *side, size_t tile, size_t leg)
{
    const size_t row = tile * side->n_legs + leg;
    const sono_tile_row r = {side->spans[row], side->delays + row * SONO_TILE_SLOTS,
                             side->weights ? side->weights + row * SONO_TILE_SLOTS : NULL};
    return r;
}

SONO_INLINE const sono_slot *sono_tile_slots(const sono_adjoint_tables *t, size_t tile)
{
    return t->slots + (t->first_tile + tile) * SONO_TILE_SLOTS;
}

SONO_INLINE size_t sono_kept_images(const sono_adjoint_tables *t)
{
    return t->kept == SONO_KEPT_NONE ? 1 : t->sides[t->kept == SONO_KEPT_RECEIVERS].n_legs;
}

SONO_INLINE double sono_leg_table_at(sono_leg_table table, size_t index)
{
    return table.dtype == SONO_F64 ? ((const double *)table.data)[index]
                                   : ((const float *)table.data)[index];
}

/* A leg's term before any given weights. `entry` is its index in the given tables. */
SONO_INLINE sono_term sono_own_term(const sono_table_side *side, const sono_leg *leg, sono_pixel p,
                                    size_t entry)
{
    if (!side->given_times_s.data)
        return sono_leg_term(leg, p);
    sono_term term = {sono_leg_table_at(side->given_times_s, entry) + leg->offset_s, leg->gain};
    if (leg->f_number > 0)
        term.weight *=
            sono_cone_weight(leg, sono_way_from_strip(leg->position_m, &leg->strip, p.at_m));
    if (leg->area != 0)
        term.weight *= sono_solid_angle_share(leg, p);
    return term;
}

/* What tabulating finds for one slot. It counts towards the span unless its weight is 0. */
typedef struct {
    double delay_samples;
    float weight;
} sono_slot_term;

/* A given weight of 0 still has a gradient, so it becomes a negligible one. That is left out where
 * the time is only a filler for a pixel that has no path. */
SONO_INLINE double sono_given_weight(const sono_table_side *side, size_t entry)
{
    const double negligible = 1e-15, longest_s = 1e-3;
    const double weight = sono_leg_table_at(side->given_weights, entry);
    if (weight != 0 || !side->given_times_s.data)
        return weight != 0 ? weight : negligible;
    const double time_s = fabs(sono_leg_table_at(side->given_times_s, entry));
    return time_s > 0 && time_s < longest_s ? negligible : 0;
}

SONO_INLINE sono_slot_term sono_slot_term_of(const sono_adjoint_tables *t,
                                             const sono_table_side *side, size_t leg,
                                             sono_slot slot, sono_pixel p)
{
    sono_slot_term s = {0, 0};
    if (slot.place < 0)
        return s;
    const size_t entry = leg * t->n_points + (size_t)slot.place;
    const sono_term term = sono_own_term(side, &t->legs[side->first_leg + leg], p, entry);
    const double delay = term.time_s * t->sample_rate_hz, furthest = SONO_FURTHEST_FIRST;
    s.delay_samples = delay < -furthest ? -furthest : delay > furthest ? furthest : delay;
    s.weight =
        (float)(term.weight * (side->given_weights.data ? sono_given_weight(side, entry) : 1));
    return s;
}

/* From the least and the greatest delay of the slots that count. If one of those delays was not a
 * number then neither is the phase, so that the fault shows in the image. */
SONO_INLINE sono_tile_span sono_tile_span_of(const sono_adjoint_tables *t, size_t leg_of_all,
                                             double least, double greatest, float heaviest,
                                             bool has_nan)
{
    sono_tile_span span = {0, has_nan ? 0 : -1, has_nan ? NAN : 0, heaviest};
    if (!(least <= greatest))
        return span;
    const double first = floor(least), length = ceil(greatest - first);
    const double turns =
        first * t->turns_per_sample +
        (leg_of_all < t->sides[0].n_legs ? t->phase_rad[leg_of_all] / (2 * SONO_PI) : 0);
    span.first = (int32_t)first;
    span.length = length < SONO_LONGEST_SPAN ? (int32_t)length : SONO_LONGEST_SPAN;
    span.turns += (float)(turns - rint(turns));
    return span;
}

SONO_INLINE float sono_slot_delay(sono_slot_term term, sono_tile_span span)
{
    const double delay = term.delay_samples - span.first;
    return term.weight == 0 || !(delay > 0) ? 0 : (float)SONO_MIN(delay, (double)span.length);
}

/* The samples of a trace that a tile may read through two legs. */
typedef struct {
    int32_t first, length;
} sono_trace_window;

SONO_INLINE sono_trace_window sono_trace_window_of(sono_tile_span a, sono_tile_span b, int n_taps)
{
    const sono_trace_window w = {a.first + b.first - (n_taps / 2 - 1),
                                 a.length + b.length + n_taps};
    return w;
}

SONO_INLINE bool sono_window_meets_record(sono_trace_window w, size_t n_samples)
{
    return w.first + w.length > 0 && w.first < (int32_t)n_samples;
}

/* The share of tap k at a fraction f of a sample, and its derivative. f is a float or a vector. */
#define SONO_TAP(n_taps, k, f)                                                                     \
    ((n_taps) == 2 ? ((k) ? (f)-0 : 1 - (f))                                                       \
     : (k) == 0    ? ((1 - 0.5F * (f)) * (f)-0.5F) * (f)                                           \
     : (k) == 1    ? (1.5F * (f)-2.5F) * (f) * (f) + 1                                             \
     : (k) == 2    ? ((2 - 1.5F * (f)) * (f) + 0.5F) * (f)                                         \
                   : (0.5F * (f)-0.5F) * (f) * (f))
#define SONO_CUBIC_SLOPE(k, f)                                                                     \
    ((k) == 0   ? (2 - 1.5F * (f)) * (f)-0.5F                                                      \
     : (k) == 1 ? (4.5F * (f)-5) * (f)                                                             \
     : (k) == 2 ? (4 - 4.5F * (f)) * (f) + 0.5F                                                    \
                : (1.5F * (f)-1) * (f))

SONO_INLINE void sono_add_shared(float *to, float value)
{
#ifdef __CUDA_ARCH__
    atomicAdd(to, value);
#else
    *to += value;
#endif
}

/* Where one side's gradient goes. */
typedef struct {
    float *times, *weights, *phases;
} sono_side_gradient;

SONO_INLINE sono_side_gradient sono_side_gradient_of(const sono_leg_gradient *g, int side)
{
    const sono_side_gradient s = {g->times[side], g->weights[side], g->phases[side]};
    return s;
}

/* Adds a leg's gradient at one pixel. (real, imaginary) is the sum over its pairs of conj(by_image)
 * times the pair's term without this leg's weight. `slope` is the real part of the same sum with
 * each trace's derivative. The tables have no delay, and so no gradient, where the weight is 0. */
SONO_INLINE void sono_add_leg_gradient(sono_side_gradient out, const sono_adjoint_tables *t,
                                       size_t entry, float weight, float real, float imaginary,
                                       float slope)
{
    const float by_phase = -weight * imaginary;
    const float radians_per_sample = (float)(2 * SONO_PI * t->turns_per_sample);
    if (weight == 0)
        return;
    if (out.times)
        sono_add_shared(out.times + entry, (float)t->sample_rate_hz *
                                               (weight * slope + radians_per_sample * by_phase));
    if (out.weights)
        sono_add_shared(out.weights + entry, real);
    if (out.phases)
        sono_add_shared(out.phases + entry, by_phase);
}

#endif
