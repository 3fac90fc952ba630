/* One frame at a time, with a pixel in each lane. Reference: sono_das_ref.
 * Layout:  each trace is copied, and folded, into a real and an imaginary plane between zeros.
 * Threads: a tile each. For a cell and a transmit, the inner loop runs over a strip's receivers
 *          with the sums in registers, and the transmit's phasor is applied once after it.
 *          Samples come from a window of the trace held in one or two registers and indexed by a
 *          permute. The whole cell shares the window if the tables say that it fits; else each
 *          vector has its own; else each pixel loads its own samples.
 * Bound:   the vector ports: 12 operations for a vector of sums, and 4 for each shared window.
 *          The coherence factor adds 3, and DMAS 9. */
#ifndef SONO_KERNELS_DAS_CPU_DAS_PLANES_H
#define SONO_KERNELS_DAS_CPU_DAS_PLANES_H

#include "kernels/das/cpu/das_combine.h"
#include "kernels/das/cpu/das_walk.h"

_Static_assert(SONO_PLANE_PAD >= 2 * LANES + 8, "a window outside the record must read zeros");

SPECIALISED void pack_trace(float *re, float *im, const float *sources[2], bool folds, size_t first,
                            size_t end)
{
    const float *a = sources[0], *b = sources[folds];
    size_t n = first;
    for (; n + LANES <= end; n += LANES) {
        vf low = load(a + 2 * n), high = load(a + 2 * n + LANES);
        if (folds) {
            low += load(b + 2 * n);
            high += load(b + 2 * n + LANES);
        }
        *(vf *)(re + n) = SHUFFLE(low, high, REAL_PARTS);
        *(vf *)(im + n) = SHUFFLE(low, high, IMAGINARY_PARTS);
    }
    for (; n < end; n++) {
        re[n] = folds ? a[2 * n] + b[2 * n] : a[2 * n];
        im[n] = folds ? a[2 * n + 1] + b[2 * n + 1] : a[2 * n + 1];
    }
}

static void pack_planes(void *context, size_t item, size_t worker)
{
    const sono_das_plan *plan = context;
    size_t block = item % plan->n_blocks, t = plan->call.first_transmit + item / plan->n_blocks;
    (void)worker;
    for (size_t k = 0; k < STRIP; k++) {
        sono_reach samples = samples_read(plan, plan->grid_reach, block, t, k);
        if (samples.last < SONO_MAX(samples.first, 0))
            continue;
        size_t first = (size_t)SONO_MAX(samples.first, 0) / LANES * LANES;
        size_t end = SONO_MIN(sono_round_up(samples.last + 1, LANES), plan->problem->n_samples);
        float *re = plan->planes + row_of(strip_of(plan, block, t), k) * plan->row_floats;
        const float *sources[2];
        if (sono_das_sources(sources, plan, t, block * STRIP + k) == 2)
            pack_trace(re, re + plan->plane_floats, sources, true, first, end);
        else
            pack_trace(re, re + plan->plane_floats, sources, false, first, end);
    }
}

/* A leg's terms as the inner loops use them. */
typedef struct {
    vf delay_samples[CELL_VECTORS]; /* after the cell's first sample */
    complex_lanes phasor[CELL_VECTORS];
} open_term;

/* A block of receivers over one cell. */
typedef struct {
    open_term open[STRIP];
    int32_t first[STRIP], vector_first[CELL_VECTORS][STRIP];
    const term *terms;
    size_t begin, end; /* the lit receivers lie between these */
    int32_t earliest;
    unsigned spread, vector_spread;
    vf power_weight[STRIP][CELL_VECTORS]; /* not for SONO_METHOD_DAS */
} receivers;

/* One transmit over one cell, and the cell's S and P. */
typedef struct {
    const term *term;
    const head *head;
    complex_lanes *sums;
    vf *powers;
} visit;

static inline vf cell_delay_samples(const term *t, const head *h, int v)
{
    return to_float((vi)t->delay[v]) * (1.F / ONE_SAMPLE) +
           (float)(h->vector_first[v] - h->reach.first);
}

static void open_receivers(receivers *b, const term *terms, const head *heads, size_t n,
                           sono_method method)
{
    b->terms = terms;
    b->begin = b->end = b->spread = b->vector_spread = 0;
    b->earliest = SONO_MAX_DELAY_SAMPLES;
    for (size_t k = 0; k < n; k++) {
        /* One that is not lit has a phasor of zero. */
        head h = heads[k];
        b->first[k] = h.reach.first;
        if (h.scale != 0) {
            b->begin = b->end ? b->begin : k;
            b->end = k + 1;
            b->earliest = SONO_MIN(b->earliest, h.reach.first);
            b->spread = SONO_MAX(b->spread, h.spread);
            b->vector_spread = SONO_MAX(b->vector_spread, h.vector_spread);
        }
        for (int v = 0; v < CELL_VECTORS; v++) {
            b->vector_first[v][k] = h.vector_first[v];
            b->open[k].phasor[v] = read_phasor(&terms[k], &h, v);
            if (HAS_LOOK_UP)
                b->open[k].delay_samples[v] = cell_delay_samples(&terms[k], &h, v);
        }
        for (int v = 0; v < CELL_VECTORS && method != SONO_METHOD_DAS; v++)
            b->power_weight[k][v] = power_weight(&terms[k], &h, v, method);
    }
}

/* The traces that an inner loop runs over. */
typedef struct {
    const float *re; /* of receiver `begin` */
    size_t plane_floats, row_floats;
    size_t begin, end;
    int32_t last_delay;
} trace_rows;

/* A window that would start outside the padding reads zeros all the same. */
static inline void place_windows(int32_t *start, const int32_t *receiver_first, int32_t first,
                                 const trace_rows *in)
{
    for (int k = 0; k < STRIP; k += LANES) {
        vi at = (vi)load((const float *)receiver_first + k) + first;
        at = clamp(at, 1 - SONO_PLANE_PAD, in->last_delay);
        memcpy(start + k, &at, sizeof at);
    }
}

typedef enum { NARROW_WINDOW, WIDE_WINDOW, NO_WINDOW } window_kind;

/* A window as the straight line through each sample and the next, so that the delay itself, with
 * no fraction taken, gives the value. */
typedef struct {
    vf intercept[2], slope[2];
} lines;

SPECIALISED lines load_lines(const float *from, window_kind kind)
{
    lines l = {0};
    UNROLLED
    for (int half = 0; half <= (kind == WIDE_WINDOW); half++) {
        vf sample = load(from + half * LANES);
        IN_REGISTER(sample);
        l.slope[half] = load(from + half * LANES + 1) - sample;
        l.intercept[half] = sample - (lane_numbers() + (float)(half * LANES)) * l.slope[half];
    }
    return l;
}

SPECIALISED vf pick(const vf window[2], vi index, window_kind kind)
{
    return kind == WIDE_WINDOW ? look_up_wide(window[0], window[1], index)
                               : look_up(window[0], index);
}

static inline void add_product(complex_lanes *sum, complex_lanes a, complex_lanes b)
{
    sum->re += a.re * b.re;
    sum->im += a.re * b.im;
    sum->re -= a.im * b.im;
    sum->im += a.im * b.re;
}

/* Applies the transmit's phasor and weight to sums over receivers. */
SPECIALISED void add_transmit(visit to, int v, complex_lanes sum, vf power, sono_method method)
{
    add_product(&to.sums[v], sum, read_phasor(to.term, to.head, v));
    if (method != SONO_METHOD_DAS)
        to.powers[v] += power * power_weight(to.term, to.head, v, method);
}

SPECIALISED void add_by_cell(visit to, const receivers *b, const trace_rows *in, window_kind kind,
                             sono_method method)
{
    const term *t = to.term;
    const head *h = to.head;
    _Alignas(vf) int32_t start[STRIP];
    vf delay_samples[CELL_VECTORS], power[CELL_VECTORS];
    complex_lanes sum[CELL_VECTORS];
    place_windows(start, b->first, h->reach.first, in);
    UNROLLED
    for (int v = 0; v < CELL_VECTORS; v++) {
        delay_samples[v] = cell_delay_samples(t, h, v);
        sum[v] = (complex_lanes){0};
        power[v] = (vf){0};
    }
    const float *row = in->re;
    for (size_t k = in->begin; k < in->end; k++, row += in->row_floats) {
        lines re = load_lines(row + start[k], kind);
        lines im = load_lines(row + start[k] + in->plane_floats, kind);
        UNROLLED
        for (int v = 0; v < CELL_VECTORS; v++) {
            vf d = delay_samples[v] + b->open[k].delay_samples[v];
            vi i = truncated(d);
            complex_lanes value = {pick(re.intercept, i, kind) + d * pick(re.slope, i, kind),
                                   pick(im.intercept, i, kind) + d * pick(im.slope, i, kind)};
            value = combine(&power[v], value, &b->power_weight[k][v], method);
            add_product(&sum[v], value, b->open[k].phasor[v]);
        }
    }
    UNROLLED
    for (int v = 0; v < CELL_VECTORS; v++)
        add_transmit(to, v, sum[v], power[v], method);
}

/* Tap n of each lane is from[index + n]. Without a window, `at` holds the indices. */
SPECIALISED void load_taps(vf taps[4], const float *from, vi index, const int32_t *at, int n_taps,
                           window_kind kind)
{
    if (kind == NO_WINDOW) {
        UNROLLED
        for (int n = 0; n < 4; n++)
            taps[n] = load_quads(from, at + n);
        transpose_quads(taps);
        return;
    }
    UNROLLED
    for (int n = 0; n < n_taps; n++) {
        const float *shifted = from + (TAPS_SHARE_WINDOW ? 0 : n);
        vf window[2] = {load(shifted), load(shifted + LANES)};
        taps[n] = pick(window, index + (TAPS_SHARE_WINDOW ? n : 0), kind);
    }
}

SPECIALISED vf interpolate(const vf taps[4], vf f, int n_taps)
{
    if (n_taps == 2)
        return taps[0] + f * (taps[1] - taps[0]);
    vf shares[4];
    cubic_shares(shares, f);
    return shares[0] * taps[0] + shares[1] * taps[1] + shares[2] * taps[2] + shares[3] * taps[3];
}

SPECIALISED void add_by_vector(visit to, const receivers *b, const trace_rows *in, int n_taps,
                               window_kind kind, sono_method method)
{
    const term *t = to.term;
    const head *h = to.head;
    for (int v = 0; v < CELL_VECTORS; v++) {
        _Alignas(vf) int32_t start[STRIP], at[STRIP][LANES];
        if (kind != NO_WINDOW)
            place_windows(start, b->vector_first[v], h->vector_first[v], in);
        for (size_t k = in->begin; kind == NO_WINDOW && k < in->end; k++) {
            vi index = whole_samples(t->delay[v] + b->terms[k].delay[v]) +
                       (h->vector_first[v] + b->vector_first[v][k]);
            *(vi *)at[k] = clamp(index, -4, in->last_delay);
        }
        /* Four sums, so that no multiply waits for the one before. */
        complex_lanes by_re = {0}, by_im = {0};
        vf power = {0};
        const float *row = in->re - (n_taps == 4);
        for (size_t k = in->begin; k < in->end; k++, row += in->row_floats) {
            vu delay = t->delay[v] + b->terms[k].delay[v];
            const float *from = kind == NO_WINDOW ? row : row + start[k];
            vf re[4], im[4], f = fraction(delay);
            load_taps(re, from, whole_samples(delay), at[k], n_taps, kind);
            load_taps(im, from + in->plane_floats, whole_samples(delay), at[k], n_taps, kind);
            complex_lanes value = {interpolate(re, f, n_taps), interpolate(im, f, n_taps)};
            value = combine(&power, value, &b->power_weight[k][v], method);
            complex_lanes phasor = b->open[k].phasor[v];
            by_re.re += value.re * phasor.re;
            by_re.im += value.im * phasor.re;
            by_im.re += value.re * phasor.im;
            by_im.im += value.im * phasor.im;
        }
        complex_lanes sum = {by_re.re - by_im.im, by_re.im + by_im.re};
        add_transmit(to, v, sum, power, method);
    }
}

static inline bool fits(unsigned spread, unsigned window_samples)
{
    return HAS_LOOK_UP && spread <= window_samples << SPREAD_BITS;
}

SPECIALISED void add_strip(visit to, const receivers *b, const trace_rows *in, int n_taps,
                           sono_method method)
{
    const head *h = to.head;
    unsigned spread = h->spread + b->spread, vector_spread = h->vector_spread + b->vector_spread;
    unsigned spare = TAPS_SHARE_WINDOW ? n_taps - 1 : 0;
    if (n_taps == 2 && fits(spread, LANES))
        add_by_cell(to, b, in, NARROW_WINDOW, method);
    else if (n_taps == 2 && WIDE_IS_CHEAP && fits(spread, 2 * LANES))
        add_by_cell(to, b, in, WIDE_WINDOW, method);
    else if (fits(vector_spread, LANES - spare))
        add_by_vector(to, b, in, n_taps, NARROW_WINDOW, method);
    else if (fits(vector_spread, 2 * LANES - spare))
        add_by_vector(to, b, in, n_taps, WIDE_WINDOW, method);
    else
        add_by_vector(to, b, in, n_taps, NO_WINDOW, method);
}

SPECIALISED void add_planes_taps(const walk *w, step s, int n_taps, sono_method method)
{
    const sono_das_plan *plan = w->plan;
    size_t n_visits = w->table.n_cells * (s.end_transmit - s.first_transmit);
    size_t lines_per_visit = sono_ceil_div(w->ahead->n_lines, n_visits);
    trace_rows in = {.plane_floats = plan->plane_floats,
                     .row_floats = plan->row_floats,
                     .last_delay = last_delay(plan)};
    for (size_t cell = 0; cell < w->table.n_cells; cell++) {
        const receivers *b = (const receivers *)w->scratch + cell;
        complex_lanes *sums = (complex_lanes *)w->sums + cell * CELL_VECTORS;
        vf *powers = w->powers + cell * CELL_VECTORS;
        for (size_t t = s.first_transmit; t < s.end_transmit; t++) {
            const sono_strip *strip = strip_of(plan, s.block, t);
            size_t at = cell * w->table.n_legs + t;
            const head *h = &w->table.heads[at];
            prefetch_lines(w->ahead, lines_per_visit);
            in.begin = SONO_MAX(b->begin, strip->begin);
            in.end = SONO_MIN(b->end, strip->end);
            if (in.begin >= in.end || h->scale == 0 ||
                h->reach.first + b->earliest >= in.last_delay)
                continue;
            in.re = plan->planes + row_of(strip, in.begin) * in.row_floats;
            add_strip((visit){&w->table.terms[at], h, sums, powers}, b, &in, n_taps, method);
        }
    }
}

SPECIALISED void add_planes_by(const walk *w, step s, sono_method method)
{
    if (w->plan->problem->interpolation == SONO_CUBIC)
        add_planes_taps(w, s, 4, method);
    else
        add_planes_taps(w, s, 2, method);
}

static __attribute__((noinline)) void add_coherence_step(const walk *w, step s)
{
    add_planes_by(w, s, SONO_METHOD_COHERENCE_FACTOR);
}

static __attribute__((noinline)) void add_dmas_step(const walk *w, step s)
{
    add_planes_by(w, s, SONO_METHOD_REAL_DMAS);
}

static void add_planes_step(const walk *w, step s)
{
    if (w->plan->problem->method == SONO_METHOD_DAS)
        add_planes_by(w, s, SONO_METHOD_DAS);
    else if (w->plan->problem->method == SONO_METHOD_COHERENCE_FACTOR)
        add_coherence_step(w, s);
    else
        add_dmas_step(w, s);
}

static void open_block(const walk *w, size_t block)
{
    for (size_t cell = 0; cell < w->table.n_cells; cell++) {
        size_t at = cell * w->table.n_legs + first_leg_of(w->plan, block);
        open_receivers((receivers *)w->scratch + cell, &w->table.terms[at], &w->table.heads[at],
                       receivers_of(w->plan, block), w->plan->problem->method);
    }
}

static void prefetch_planes_later(const walk *w, size_t row, sono_reach samples)
{
    const float *re = w->plan->planes + row * w->plan->row_floats + samples.first;
    size_t bytes = (samples.last - samples.first + LANES) * sizeof(float);
    prefetch_later(w->ahead, re, bytes);
    prefetch_later(w->ahead, re + w->plan->plane_floats, bytes);
}

static void interleave_sums(const walk *w)
{
    for (vf *sum = w->sums; sum < w->sums + 2 * w->table.n_cells * CELL_VECTORS; sum += 2) {
        vf re = sum[0], im = sum[1];
        sum[0] = SHUFFLE(re, im, LOW_COMPLEX);
        sum[1] = SHUFFLE(re, im, HIGH_COMPLEX);
    }
}

static void sum_planes(void *context, size_t tile, size_t worker)
{
    const walker kernel = {.step_transmits = STEP_TRANSMITS,
                           .pixel_floats = 2,
                           .prefetch_trace_later = prefetch_planes_later,
                           .open_block = open_block,
                           .add_step = add_planes_step,
                           .finish = interleave_sums};
    walk_tile(context, &kernel, tile, worker);
}

#endif
