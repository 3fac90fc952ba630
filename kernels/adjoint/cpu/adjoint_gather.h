/* The forward product and the gradient by the legs.
 * References: sono_das_ref and sono_adjoint_gradient_ref.
 * Layout:  lanes are a tile's slots. A bundle of one side's legs is held, with a sum for each,
 *          while the other side's go by. The held side is the one whose images are kept apart.
 * Threads: an item is a tile and, for the forward product, a frame.
 * Bound:   permutes, where a window fits two vectors, and otherwise a load for each pair of taps.
 *
 * The including file defines load_quads, and look_up_wide if HAS_LOOK_UP is 1. */
#ifndef SONO_KERNELS_ADJOINT_CPU_ADJOINT_GATHER_H
#define SONO_KERNELS_ADJOINT_CPU_ADJOINT_GATHER_H

#include "kernels/adjoint/cpu/adjoint_planes.h"

/* See sono_add_leg_gradient. The forward product uses the first alone. */
typedef struct {
    plane terms;
    vf slopes[VECTORS];
} leg_sums;

typedef struct {
    plane held[BUNDLE], passing, image;
    leg_sums held_sums[BUNDLE];
    float padded[2 * (LONGEST_WINDOW + 2 * LANES)];
    leg_sums passing_sums[]; /* of each of that side's legs, for the gradient */
} gather_scratch;

typedef enum { FROM_VECTORS, FROM_MEMORY, FROM_RECORD } sample_source;

/* A window of a trace, in the form that suits its length. */
typedef struct {
    vf real[2], imaginary[2];
    const float *samples; /* the window's or, FROM_RECORD, the trace's */
    int32_t first, n_samples;
} opened_window;

SPECIALISED void read_taps(vc taps[4], const opened_window *w, vi index, int n_taps,
                           sample_source source)
{
#if HAS_LOOK_UP
    UNROLLED
    for (int k = 0; k < n_taps && source == FROM_VECTORS; k++)
        taps[k] = (vc){look_up_wide(w->real[0], w->real[1], index + k),
                       look_up_wide(w->imaginary[0], w->imaginary[1], index + k)};
#endif
    int32_t at[LANES + 4];
    index = source == FROM_MEMORY ? 2 * index : index + w->first;
    memcpy(at, &index, sizeof index);
    for (int k = 0; k < n_taps && source == FROM_MEMORY; k += 2) {
        vf rows[4];
        UNROLLED
        for (int i = 0; i < 4; i++)
            rows[i] = load_quads(w->samples + 2 * (ptrdiff_t)k, at + i);
        transpose_quads(rows);
        taps[k] = (vc){rows[0], rows[1]};
        taps[k + 1] = (vc){rows[2], rows[3]};
    }
    for (int k = 0; k < n_taps && source == FROM_RECORD; k++) {
        taps[k] = (vc){0};
        for (int i = 0; i < LANES; i++) {
            const ptrdiff_t n = at[i] + k;
            if (n < 0 || n >= w->n_samples)
                continue;
            taps[k].real[i] = w->samples[2 * n];
            taps[k].imaginary[i] = w->samples[2 * n + 1];
        }
    }
}

/* One pair of legs in one tile. */
typedef struct {
    const sono_tile_row *held, *passing;
    const plane *held_phasors, *passing_phasors;
    leg_sums *held_sums, *passing_sums;
} gathered_pair;

static inline void add_weighted(leg_sums *to, int v, vc term, vf slope, vf weight)
{
    to->terms.at[v].real += weight * term.real;
    to->terms.at[v].imaginary += weight * term.imaginary;
    to->slopes[v] += weight * slope;
}

SPECIALISED void sum_window(gathered_pair p, const opened_window *w, int n_taps,
                            sample_source source, bool differentiates)
{
    const sono_tile_row held = *p.held, passing = *p.passing;
    for (int v = 0; v < VECTORS; v++) {
        const vf delay = row_vector(held.delays, v) + row_vector(passing.delays, v);
        const vi index = truncated(delay);
        const vf f = delay - to_float(index);
        vc taps[4] = {0}, x = {0}, slope = {0};
        read_taps(taps, w, index, n_taps, source);
        if (n_taps == 2) {
            slope = (vc){taps[1].real - taps[0].real, taps[1].imaginary - taps[0].imaginary};
            x = (vc){taps[0].real + f * slope.real, taps[0].imaginary + f * slope.imaginary};
        }
        UNROLLED
        for (int k = 0; k < 4 && n_taps == 4; k++) {
            const vf share = SONO_TAP(4, k, f), change = SONO_CUBIC_SLOPE(k, f);
            x.real += share * taps[k].real;
            x.imaginary += share * taps[k].imaginary;
            slope.real += change * taps[k].real;
            slope.imaginary += change * taps[k].imaginary;
        }
        const vc b = p.passing_phasors->at[v];
        if (!differentiates) {
            vc *sum = &p.held_sums->terms.at[v];
            *sum = (vc){sum->real + b.real * x.real - b.imaginary * x.imaginary,
                        sum->imaginary + b.real * x.imaginary + b.imaginary * x.real};
            continue;
        }
        const vc both = product(p.held_phasors->at[v], b), term = product(both, x);
        const vf term_slope = product(both, slope).real;
        add_weighted(p.held_sums, v, term, term_slope, weights_of(&passing, v));
        add_weighted(p.passing_sums, v, term, term_slope, weights_of(&held, v));
    }
}

SPECIALISED void sum_pair(gathered_pair pair, const float *trace, sono_trace_window window,
                          int32_t n_samples, float *padded, int n_taps, bool differentiates)
{
    opened_window w = {.samples = trace, .first = window.first, .n_samples = n_samples};
    if (window.length > LONGEST_WINDOW) {
        sum_window(pair, &w, n_taps, FROM_RECORD, differentiates);
        return;
    }
    const int32_t length = SONO_MAX(window.length, 2 * LANES);
    const ptrdiff_t begin = SONO_MAX(window.first, 0),
                    end = SONO_MIN(window.first + length, n_samples);
    w.samples = end - begin == length ? trace + 2 * begin : padded;
    if (end - begin < length) {
        memset(padded, 0, 2 * sizeof(float) * (size_t)length);
        memcpy(padded + 2 * (begin - window.first), trace + 2 * begin,
               2 * sizeof(float) * (size_t)(end - begin));
    }
    if (!HAS_LOOK_UP || window.length > 2 * LANES) {
        sum_window(pair, &w, n_taps, FROM_MEMORY, differentiates);
        return;
    }
    for (ptrdiff_t half = 0; half < 2; half++) {
        const float *from = w.samples + half * 2 * LANES;
        const vf low = load(from), high = load(from + LANES);
        w.real[half] = SHUFFLE(low, high, REAL_PARTS);
        w.imaginary[half] = SHUFFLE(low, high, IMAGINARY_PARTS);
    }
    sum_window(pair, &w, n_taps, FROM_VECTORS, differentiates);
}

/* A bundle of the held side's legs, in one tile of one frame. */
typedef struct {
    const sono_adjoint_call *call;
    gather_scratch *scratch;
    int held_side;
    size_t tile, frame, first, count;
    sono_tile_row rows[BUNDLE];
} held_bundle;

/* Takes the bundle that starts at b->first, and clears its sums. */
static inline void hold_bundle(held_bundle *b)
{
    const sono_table_side *side = &b->call->tables->sides[b->held_side];
    b->count = SONO_MIN((size_t)BUNDLE, side->n_legs - b->first);
    for (size_t k = 0; k < b->count; k++)
        b->rows[k] = sono_tile_row_of(side, b->tile, b->first + k);
    memset(b->scratch->held_sums, 0, b->count * sizeof(leg_sums));
}

SPECIALISED void sum_bundle(const held_bundle *b, bool differentiates)
{
    const sono_adjoint_tables *t = b->call->tables;
    const sono_table_side *held = &t->sides[b->held_side], *passing = &t->sides[!b->held_side];
    const float *frame = b->call->iq + 2 * t->n_samples * t->n_traces * b->frame;
    gather_scratch *s = b->scratch;
    for (size_t leg = 0; leg < passing->n_legs; leg++) {
        const sono_tile_row row = sono_tile_row_of(passing, b->tile, leg);
        bool has_phasors = false;
        for (size_t k = 0; k < b->count; k++) {
            sono_trace_window window;
            const size_t index = (b->first + k) * held->pair_stride + leg * passing->pair_stride;
            const int32_t trace = reached_trace(&window, t, index, &b->rows[k], &row);
            if (trace < 0)
                continue;
            for (int v = 0; v < VECTORS && !has_phasors; v++)
                s->passing.at[v] =
                    differentiates ? unit_phasors(t, &row, v) : weighted_phasors(t, &row, v);
            has_phasors = true;
            const gathered_pair pair = {&b->rows[k],      &row,
                                        &s->held[k],      &s->passing,
                                        &s->held_sums[k], &s->passing_sums[leg]};
            const float *samples = frame + 2 * t->n_samples * (size_t)trace;
            /* The next leg is a neighbour, and reads nearly the same window of its trace. */
            const int32_t next =
                leg + 1 < passing->n_legs ? t->trace_of[index + passing->pair_stride] : -1;
            if (next >= 0)
                prefetch_window(frame + 2 * t->n_samples * (size_t)next, window, t->n_samples);
            if (t->n_taps == 2)
                sum_pair(pair, samples, window, (int32_t)t->n_samples, s->padded, 2,
                         differentiates);
            else
                sum_pair(pair, samples, window, (int32_t)t->n_samples, s->padded, 4,
                         differentiates);
        }
    }
}

static size_t scratch_bytes(const sono_adjoint_tables *t);

static inline held_bundle first_bundle(const sono_adjoint_call *call, size_t worker)
{
    return (held_bundle){
        .call = call,
        .scratch = (gather_scratch *)(call->scratch + worker * scratch_bytes(call->tables)),
        .held_side = call->tables->kept == SONO_KEPT_RECEIVERS};
}

/* Adds the plane to an image, and clears it. */
static inline void move_to_image(float *image, plane *from, const sono_slot *slots)
{
    for (int i = 0; i < SONO_TILE_SLOTS; i++) {
        const ptrdiff_t place = slots[i].place;
        if (place < 0)
            continue;
        image[2 * place] += from->at[i / LANES].real[i % LANES];
        image[2 * place + 1] += from->at[i / LANES].imaginary[i % LANES];
    }
    memset(from, 0, sizeof *from);
}

static void image_tile(void *context, size_t item, size_t worker)
{
    held_bundle b = first_bundle(context, worker);
    const sono_adjoint_tables *t = b.call->tables;
    const size_t n_held = t->sides[b.held_side].n_legs;
    plane *image = &b.scratch->image;
    b.tile = item % t->n_tiles;
    b.frame = item / t->n_tiles;
    memset(image, 0, sizeof *image);
    for (; b.first < n_held; b.first += BUNDLE) {
        hold_bundle(&b);
        sum_bundle(&b, false);
        for (size_t k = 0; k < b.count; k++) {
            for (int v = 0; v < VECTORS; v++) {
                const vc term = product(weighted_phasors(t, &b.rows[k], v),
                                        b.scratch->held_sums[k].terms.at[v]);
                image->at[v].real += term.real;
                image->at[v].imaginary += term.imaginary;
            }
            if (t->kept != SONO_KEPT_NONE || b.first + k + 1 == n_held)
                move_to_image(b.call->out + image_start(t, b.frame, b.first + k), image,
                              sono_tile_slots(t, b.tile));
        }
    }
}

static inline void add_gradient(const held_bundle *b, int side, size_t leg, const leg_sums *sums)
{
    const sono_adjoint_tables *t = b->call->tables;
    const sono_tile_row row = sono_tile_row_of(&t->sides[side], b->tile, leg);
    const sono_slot *slots = sono_tile_slots(t, b->tile);
    for (int i = 0; i < SONO_TILE_SLOTS && row.span.length >= 0; i++) {
        const vc *term = &sums->terms.at[i / LANES];
        if (slots[i].place >= 0)
            sono_add_leg_gradient(sono_side_gradient_of(&b->call->gradient, side), t,
                                  leg * t->n_points + (size_t)slots[i].place,
                                  row.weights ? row.weights[i] : 1, term->real[i % LANES],
                                  term->imaginary[i % LANES], sums->slopes[i / LANES][i % LANES]);
    }
}

static void differentiate_tile(void *context, size_t tile, size_t worker)
{
    held_bundle b = first_bundle(context, worker);
    const sono_adjoint_tables *t = b.call->tables;
    const size_t n_passing = t->sides[!b.held_side].n_legs;
    gather_scratch *s = b.scratch;
    b.tile = tile;
    memset(s->passing_sums, 0, n_passing * sizeof(leg_sums));
    for (; b.first < t->sides[b.held_side].n_legs; b.first += BUNDLE) {
        hold_bundle(&b);
        for (b.frame = 0; b.frame < b.call->n_frames; b.frame++) {
            for (size_t k = 0; k < b.count; k++) {
                if (k == 0 || t->kept != SONO_KEPT_NONE)
                    read_image(&s->image, b.call->images + image_start(t, b.frame, b.first + k),
                               sono_tile_slots(t, tile));
                for (int v = 0; v < VECTORS; v++)
                    s->held[k].at[v] =
                        product(conjugate(s->image.at[v]), unit_phasors(t, &b.rows[k], v));
            }
            sum_bundle(&b, true);
        }
        for (size_t k = 0; k < b.count; k++)
            add_gradient(&b, b.held_side, b.first + k, &s->held_sums[k]);
    }
    for (size_t leg = 0; leg < n_passing; leg++)
        add_gradient(&b, !b.held_side, leg, &s->passing_sums[leg]);
}

static sono_status run_forward(const sono_adjoint_call *call, sono_error *err)
{
    (void)err;
    sono_threads_for(call->target->threads, call->n_frames * call->tables->n_tiles, image_tile,
                     (void *)call);
    return SONO_OK;
}

static sono_status run_gradient(const sono_adjoint_call *call, sono_error *err)
{
    (void)err;
    sono_threads_for(call->target->threads, call->tables->n_tiles, differentiate_tile,
                     (void *)call);
    return SONO_OK;
}

#endif
