/* A few frames at a time, with a pixel in each lane. Reference: sono_das_ref.
 * Layout:  each trace is copied, and folded, into a real and an imaginary plane between zeros.
 *          Coarse grids have the layouts and inner loops of das_coarse.h.
 * Threads: a part of a tile each. For a cell and a transmit, the inner loop runs over a strip's
 *          receivers with the sums in registers, and the transmit's phasor is applied once after
 *          it. Samples come from a window of the trace held in one or two registers and indexed by
 *          a permute. The whole cell shares the window if the tables say that it fits; else each
 *          vector has its own; else each pixel loads its own samples.
 * Bound:   the vector ports: 12 operations for a vector of sums, and 4 for each shared window. The
 *          coherence factor adds 3, and DMAS 9. */
#ifndef SONO_KERNELS_DAS_CPU_DAS_PLANES_H
#define SONO_KERNELS_DAS_CPU_DAS_PLANES_H

#include "kernels/das/cpu/das_coarse.h"
#include "kernels/das/cpu/das_pack.h"

_Static_assert(SONO_PLANE_PAD >= 2 * LANES + 8, "a window outside the record must read zeros");

static inline float *plane_trace(const sono_das_plan *plan, size_t row, size_t frame)
{
    return plan->planes + (frame * plan->n_rows + row) * plan->trace_floats;
}

static inline complex_lanes load_parts(const float *iq)
{
    vf low = load(iq), high = load(iq + LANES);
    return (complex_lanes){SHUFFLE(low, high, REAL_PARTS), SHUFFLE(low, high, IMAGINARY_PARTS)};
}

static void pack_planes(void *context, size_t item, size_t worker)
{
    const sono_das_plan *plan = context;
    const size_t plane_vectors = plan->plane_floats / LANES;
    const sono_trace_layout layout = plan->layout;
    const bool is_streamed = plan->is_streamed;
    row_source from;
    (void)worker;
    const size_t frame = item % plan->call.n_frames;
    if (!find_row(&from, plan, item / plan->call.n_frames))
        return;
    vf *row = (vf *)(plane_trace(plan, from.row, frame));
    for (size_t first = from.first; first < from.end; first += SPAN) {
        iq_span room;
        const float *iq = read_span(&room, plan, &from, frame, first);
        const size_t end = (first + span_samples(&from, first)) / LANES;
        for (size_t i = first / LANES; i < end; i += 2, iq += 4 * (size_t)LANES) {
            if (layout == SONO_LAYOUT_COMPLEX) {
                for (size_t k = 0; k < 4; k++)
                    put(&row[2 * i + k], load(iq + k * LANES), is_streamed);
                continue;
            }
            complex_lanes a = load_parts(iq), b = load_parts(iq + 2 * (size_t)LANES);
            if (HAS_POLYPHASE && layout == SONO_LAYOUT_POLYPHASE) {
                put(&row[2 * i], SHUFFLE(a.re, b.re, REAL_PARTS), is_streamed);
                put(&row[2 * i + 1], SHUFFLE(a.im, b.im, REAL_PARTS), is_streamed);
                put(&row[2 * i + 2], 2 * SHUFFLE(a.re, b.re, IMAGINARY_PARTS), is_streamed);
                put(&row[2 * i + 3], 2 * SHUFFLE(a.im, b.im, IMAGINARY_PARTS), is_streamed);
            } else {
                put(&row[i], a.re, is_streamed);
                put(&row[i + 1], b.re, is_streamed);
                put(&row[i + plane_vectors], a.im, is_streamed);
                put(&row[i + 1 + plane_vectors], b.im, is_streamed);
            }
        }
    }
    if (is_streamed)
        finish_streams();
}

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
    /* A small cell's share of the lines is too few to stall for. */
    enum { N_LINES = CELL_PIXELS >= 64 };
    trickle ahead = start_trickle(in->ahead, in->n_due, in->end - in->begin, N_LINES);
    ROLLED
    for (size_t k = in->begin; k < in->end; k++, row += in->row_floats) {
        prefetch_turn(&ahead, N_LINES);
        lines re = load_lines(row + start[k], kind);
        lines im = load_lines(row + start[k] + in->plane_floats, kind);
        UNROLLED
        for (int v = 0; v < CELL_VECTORS; v++) {
            vf d = delay_samples[v] + b->open[k][v].delay_samples;
            vi i = truncated(d);
            complex_lanes value = {pick(re.intercept, i, kind) + d * pick(re.slope, i, kind),
                                   pick(im.intercept, i, kind) + d * pick(im.slope, i, kind)};
            value = combine(&power[v], value, &b->power_weight[k][v], method);
            add_product(&sum[v], value, b->open[k][v].phasor);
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
            taps[n] = load_quads(from, at + n, 1);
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
    ROLLED
    for (int v = 0; v < CELL_VECTORS; v++) {
        _Alignas(vf) int32_t start[STRIP], at[STRIP][LANES];
        if (kind != NO_WINDOW)
            place_windows(start, b->vector_first[v], h->vector_first[v], in);
        const size_t end_gathered = kind == NO_WINDOW ? in->end : 0;
        ROLLED
        for (size_t k = in->begin; k < end_gathered; k++) {
            vi index = whole_samples(t->delay[v] + b->terms[k].delay[v]) +
                       (h->vector_first[v] + b->vector_first[v][k]);
            *(vi *)at[k] = clamp(index, -4, in->last_delay);
        }
        split_sum sum = {0};
        vf power = {0};
        const float *row = in->re - (n_taps == 4);
        ROLLED
        for (size_t k = in->begin; k < in->end; k++, row += in->row_floats) {
            vu delay = t->delay[v] + b->terms[k].delay[v];
            const float *from = kind == NO_WINDOW ? row : row + start[k];
            vf re[4], im[4], f = fraction(delay);
            load_taps(re, from, whole_samples(delay), at[k], n_taps, kind);
            load_taps(im, from + in->plane_floats, whole_samples(delay), at[k], n_taps, kind);
            complex_lanes value = {interpolate(re, f, n_taps), interpolate(im, f, n_taps)};
            value = combine(&power, value, &b->power_weight[k][v], method);
            add_split(&sum, value, b->open[k][v].phasor);
        }
        add_transmit(to, v, joined(sum), power, method);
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
    else if ((n_taps == 4 || !WIDE_IS_CHEAP) && fits(vector_spread, LANES - spare))
        add_by_vector(to, b, in, n_taps, NARROW_WINDOW, method);
    else if (fits(vector_spread, 2 * LANES - spare))
        add_by_vector(to, b, in, n_taps, WIDE_WINDOW, method);
    else
        add_by_vector(to, b, in, n_taps, NO_WINDOW, method);
}

/* A cell's receivers are opened by the first step that needs them. If no other does, every cell
 * uses the same memory, which stays in the nearest cache. */
static __attribute__((noinline)) const receivers *find_receivers(const walk *w, step s, size_t cell)
{
    receivers *b = (receivers *)w->scratch + (s.opens_block && s.closes_block ? 0 : cell);
    const size_t at = cell * w->table.n_legs + first_leg_of(w->plan, s.block);
    if (s.opens_block)
        open_receivers(b, &w->table.terms[at], &w->table.heads[at], receivers_of(w->plan, s.block),
                       w->plan->layout, w->plan->problem->method);
    return b;
}

SPECIALISED void add_strips(const walk *w, step s, sono_trace_layout layout, int n_taps,
                            sono_method method)
{
    const sono_das_plan *plan = w->plan;
    /* The loops for coarse grids take two frames at a time. */
    const size_t n_frames = plan->call.n_frames, unit = layout == SONO_LAYOUT_PLANES ? 1 : 2;
    const size_t n_groups = sono_ceil_div(n_frames, unit);
    const size_t n_visits = w->table.n_cells * n_groups * (s.end_transmit - s.first_transmit);
    const size_t lines_per_visit = sono_ceil_div(w->ahead->n_lines, n_visits);
    const sono_strip *strips = strip_of(plan, s.block, 0);
    trace_rows in = {.plane_floats = plan->plane_floats,
                     .frame_floats = plan->n_rows * plan->trace_floats,
                     .row_floats = plan->trace_floats,
                     .last_delay = last_delay(plan),
                     .ahead = w->ahead};
    for (size_t cell = 0; cell < w->table.n_cells; cell++) {
        const receivers *b = find_receivers(w, s, cell);
        for (size_t frame = 0; frame < n_frames; frame += unit) {
            const float *traces = plane_trace(plan, 0, frame);
            const term *terms = w->table.terms + cell * w->table.n_legs;
            const head *heads = w->table.heads + cell * w->table.n_legs;
            complex_lanes *sums =
                (complex_lanes *)w->sums + (cell * n_frames + frame) * CELL_VECTORS;
            vf *powers = w->powers + cell * CELL_VECTORS;
            for (size_t t = s.first_transmit; t < s.end_transmit; t++) {
                const visit to = {&terms[t], &heads[t], sums, powers};
                prefetch_until(in.ahead, in.n_due);
                in.n_due += lines_per_visit;
                in.begin = SONO_MAX(b->begin, strips[t].begin);
                in.end = SONO_MIN(b->end, strips[t].end);
                if (in.begin >= in.end || to.head->scale == 0 ||
                    to.head->reach.first + b->earliest >= in.last_delay)
                    continue;
                in.re = traces + row_of(&strips[t], in.begin) * in.row_floats;
                if (layout == SONO_LAYOUT_PLANES)
                    add_strip(to, b, &in, n_taps, method);
                else if (layout == SONO_LAYOUT_COMPLEX)
                    add_complex_strip(to, b, &in, frame + 1 < n_frames);
#if HAS_POLYPHASE
                else
                    add_polyphase_strip(to, b, &in, frame + 1 < n_frames);
#endif
            }
        }
    }
    prefetch_until(in.ahead, in.n_due);
}

SPECIALISED void add_planes_by(const walk *w, step s, sono_method method)
{
    if (w->plan->problem->interpolation == SONO_CUBIC)
        add_strips(w, s, SONO_LAYOUT_PLANES, 4, method);
    else
        add_strips(w, s, SONO_LAYOUT_PLANES, 2, method);
}

static void add_das_step(const walk *w, step s) { add_planes_by(w, s, SONO_METHOD_DAS); }

static void add_coherence_step(const walk *w, step s)
{
    add_planes_by(w, s, SONO_METHOD_COHERENCE_FACTOR);
}

static void add_dmas_step(const walk *w, step s) { add_planes_by(w, s, SONO_METHOD_REAL_DMAS); }

static void add_polyphase_step(const walk *w, step s)
{
    add_strips(w, s, SONO_LAYOUT_POLYPHASE, 2, SONO_METHOD_DAS);
}

static void add_complex_step(const walk *w, step s)
{
    add_strips(w, s, SONO_LAYOUT_COMPLEX, 2, SONO_METHOD_DAS);
}

static void prefetch_planes_later(const walk *w, size_t row, sono_reach samples)
{
    const sono_das_plan *plan = w->plan;
    const size_t n = samples.last - samples.first + 1;
    for (size_t frame = 0; frame < plan->call.n_frames; frame++) {
        const float *trace = plane_trace(plan, row, frame);
        if (plan->layout == SONO_LAYOUT_PLANES) {
            prefetch_later(w->ahead, trace + samples.first, (n + LANES - 1) * sizeof(float));
            prefetch_later(w->ahead, trace + plan->plane_floats + samples.first,
                           (n + LANES - 1) * sizeof(float));
            continue;
        }
        /* Polyphase windows take whole blocks, and most go on into the next. */
        const ptrdiff_t unit = plan->layout == SONO_LAYOUT_POLYPHASE ? SONO_PACK_SAMPLES : 1;
        const ptrdiff_t first = samples.first & -unit, end = (samples.last & -unit) + 2 * unit;
        prefetch_later(w->ahead, trace + 2 * first, 2 * (end - first) * sizeof(float));
    }
}

static void interleave_sums(const walk *w)
{
    for (vf *sum = w->sums;
         sum < w->sums + 2 * w->table.n_cells * w->plan->call.n_frames * CELL_VECTORS; sum += 2) {
        vf re = sum[0], im = sum[1];
        sum[0] = SHUFFLE(re, im, LOW_COMPLEX);
        sum[1] = SHUFFLE(re, im, HIGH_COMPLEX);
    }
}

static void sum_planes(void *context, size_t item, size_t worker)
{
    sono_das_plan *plan = context;
    const sono_method method = plan->problem->method;
    const walker kernel = {
        .step_transmits = SONO_MAX(plan->step_transmits / plan->call.n_frames, (size_t)1),
        .cell_floats = plan->call.n_frames * 2 * CELL_PIXELS,
        .frame_floats = 2 * (size_t)CELL_PIXELS,
        .pixel_floats = 2,
        .prefetch_trace_later = prefetch_planes_later,

        .add_step = HAS_POLYPHASE && plan->layout == SONO_LAYOUT_POLYPHASE ? add_polyphase_step
                    : plan->layout == SONO_LAYOUT_COMPLEX                  ? add_complex_step
                    : method == SONO_METHOD_DAS                            ? add_das_step
                    : method == SONO_METHOD_COHERENCE_FACTOR               ? add_coherence_step
                                                                           : add_dmas_step,
        .finish = interleave_sums};
    walk_tile(plan, &kernel, item, worker);
}

#endif
