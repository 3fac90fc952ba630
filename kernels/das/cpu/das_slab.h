/* Many frames at once, with the frames across the lanes. Reference: sono_das_ref.
 * Layout:  the traces are transposed, and folded, into a slab [trace][sample][frame] of complex
 *          numbers, so a pixel reads whole aligned vectors however coarse the grid is.
 * Threads: a part of a tile each. For a vector of pixels and a strip, the weights are worked out
 * once; then each pixel runs over the strip's receivers with its frames' sums in registers. The
 *          share of one tap is moved into the phasor, so that tap needs no multiply.
 * Bound:   the multiply-add ports: 3 for a vector of complex sums, or 5 if cubic. */
#ifndef SONO_KERNELS_DAS_CPU_DAS_SLAB_H
#define SONO_KERNELS_DAS_CPU_DAS_SLAB_H

#include "kernels/das/cpu/das_pack.h"

enum { VECTOR_FRAMES = LANES / 2 };

/* The vectors that one sample of every frame takes. */
static inline size_t slab_vectors(const sono_das_plan *plan)
{
    return sono_ceil_div(plan->call.n_frames, VECTOR_FRAMES);
}

static inline vf *slab_sample(const sono_das_plan *plan, size_t row, ptrdiff_t sample)
{
    size_t at = row * plan->slab_row_samples + (size_t)(SONO_SLAB_PAD + sample);
    return (vf *)plan->slab + at * slab_vectors(plan);
}

static void pack_slab(void *context, size_t item, size_t worker)
{
    const sono_das_plan *plan = context;
    const size_t n_vectors = slab_vectors(plan), n_samples = plan->problem->n_samples;
    /* Only whole cache lines can be streamed quickly. */
    const bool is_streamed = plan->is_streamed && (sizeof(vf) == LINE_BYTES || n_vectors == 1);
    row_source from;
    (void)worker;
    if (!find_row(&from, plan, item) || !from.n_traces)
        return;
    /* The padding moves with the number of frames. */
    size_t pad_bytes = SONO_SLAB_PAD * n_vectors * sizeof(vf);
    if (from.samples.first < 0)
        memset(slab_sample(plan, from.row, -SONO_SLAB_PAD), 0, pad_bytes);
    if (from.samples.last >= (ptrdiff_t)n_samples)
        memset(slab_sample(plan, from.row, (ptrdiff_t)n_samples), 0, pad_bytes);

    for (size_t first = from.first; first < from.end; first += SPAN)
        for (size_t v = 0; v < n_vectors; v++) {
            iq_span room[VECTOR_FRAMES];
            const float *iq[VECTOR_FRAMES];
            for (size_t f = 0; f < VECTOR_FRAMES; f++)
                iq[f] = read_span(&room[f], plan, &from, v * VECTOR_FRAMES + f, first);
            vf *to = slab_sample(plan, from.row, (ptrdiff_t)first) + v;
            const size_t n = SONO_MIN(from.end - first, (size_t)SPAN);
            for (size_t i = 0; i < n; i += VECTOR_FRAMES) {
                vf square[VECTOR_FRAMES];
                UNROLLED
                for (size_t f = 0; f < VECTOR_FRAMES; f++)
                    square[f] = load(iq[f] + 2 * i);
                transpose_complex(square);
                UNROLLED
                for (size_t k = 0; k < VECTOR_FRAMES; k++, to += n_vectors)
                    put(to, square[k], is_streamed);
            }
        }
    if (is_streamed)
        finish_streams();
}

/* One trace's part in a vector of pixels. */
typedef struct {
    uint32_t offset_bytes[LANES]; /* of the first tap, from the strip's start */
    float re[LANES], im[LANES];   /* the phasor times the share of the main tap */
    float ratio[3][LANES];        /* the other taps' shares over that one */
} weights;

/* The main tap is the sample at or before the delay. Its share is at least 2^-15. */
SPECIALISED void weigh(weights *out, vf f, complex_lanes a, complex_lanes b, float scale,
                       int n_taps)
{
    vf share = 1 - f;
    if (n_taps == 2) {
        *(vf *)out->ratio[0] = f / share;
    } else {
        vf shares[4];
        cubic_shares(shares, f);
        share = shares[1];
        vf inverse = 1 / share;
        *(vf *)out->ratio[0] = shares[0] * inverse;
        *(vf *)out->ratio[1] = shares[2] * inverse;
        *(vf *)out->ratio[2] = shares[3] * inverse;
    }
    share *= scale;
    *(vf *)out->re = share * (a.re * b.re - a.im * b.im);
    *(vf *)out->im = share * (a.re * b.im + a.im * b.re);
}

/* Some of the frames of n_pixels pixels. Few frames leave registers for several pixels, whose sums
 * do not wait for each other. */
SPECIALISED void add_pixel(vf *sums, const vf *samples, size_t n_vectors, const weights *traces,
                           size_t n_traces, int first, int n_taps, int n_held, int n_pixels)
{
    vf by_re[HELD_VECTORS], by_im[HELD_VECTORS];
    UNROLLED
    for (int i = 0; i < n_pixels * n_held; i++) {
        by_re[i] = sums[i / n_held * n_vectors + i % n_held];
        by_im[i] = (vf){0};
    }
    /* Moved along its arrays, so that their index is a constant. */
    const weights *w = (const weights *)((const float *)traces + first), *end = w + n_traces;
    const vf *later = samples + n_vectors;
    IN_POINTER(samples);
    IN_POINTER(later);
    do {
        UNROLLED
        for (int pixel = 0; pixel < n_pixels; pixel++) {
            const vf *tap = (const vf *)((const char *)samples + w->offset_bytes[pixel]);
            const vf *next = (const vf *)((const char *)later + w->offset_bytes[pixel]);
            const vf *third = next + n_vectors, *fourth = third + n_vectors;
            if (n_pixels == 1) {
                IN_POINTER(tap);
                IN_POINTER(next);
            }
            if (n_taps == 4) {
                IN_POINTER(third);
                IN_POINTER(fourth);
            }
            UNROLLED
            for (int v = 0; v < n_held; v++) {
                vf value = n_taps == 2
                               ? tap[v] + w->ratio[0][pixel] * next[v]
                               : next[v] + w->ratio[0][pixel] * tap[v] +
                                     w->ratio[1][pixel] * third[v] + w->ratio[2][pixel] * fourth[v];
                by_re[pixel * n_held + v] += w->re[pixel] * value;
                by_im[pixel * n_held + v] += w->im[pixel] * value;
            }
        }
    } while (++w < end);
    UNROLLED
    for (int i = 0; i < n_pixels * n_held; i++)
        sums[i / n_held * n_vectors + i % n_held] = by_re[i] + times_j(by_im[i]);
}

/* A vector of pixels and one strip. */
typedef struct {
    vf *sums;
    const vf *samples;
    size_t n_vectors, n_traces;
    prefetcher *ahead;
    size_t lines_per_pixel;
    _Alignas(vf) weights traces[STRIP];
} slab_job;

SPECIALISED void add_pixels(const slab_job *job, size_t v, int n_taps, int n_held)
{
    const int n_pixels = n_taps == 2 && n_held <= 2 ? 4 / n_held : 1;
    ROLLED
    for (int pixel = 0; pixel < LANES; pixel += n_pixels) {
        if (v == 0)
            prefetch_lines(job->ahead, n_pixels * job->lines_per_pixel);
        add_pixel(job->sums + pixel * job->n_vectors + v, job->samples + v, job->n_vectors,
                  job->traces, job->n_traces, pixel, n_taps, n_held, n_pixels);
    }
}

SPECIALISED void add_frames(const slab_job *job, int n_taps)
{
    for (size_t v = 0, n_held; v < job->n_vectors; v += n_held) {
        /* Some counts of registers get a loop of their own. */
        const size_t n_left = job->n_vectors - v;
        if (HELD_VECTORS == 8 && n_left >= 8)
            add_pixels(job, v, n_taps, (int)(n_held = HELD_VECTORS));
        else if (n_left >= 4)
            add_pixels(job, v, n_taps, (int)(n_held = 4));
        else if (n_taps == 2 && n_left == 3)
            add_pixels(job, v, n_taps, (int)(n_held = 3));
        else if (n_left >= 2)
            add_pixels(job, v, n_taps, (int)(n_held = 2));
        else
            add_pixels(job, v, n_taps, (int)(n_held = 1));
    }
}

/* Apart from their callers, these have every register to themselves. */
static __attribute__((noinline)) void add_frames_linear(const slab_job *job) { add_frames(job, 2); }
static __attribute__((noinline)) void add_frames_cubic(const slab_job *job) { add_frames(job, 4); }

/* The traces of a strip that add something to a cell. */
typedef struct {
    size_t n;
    const term *terms[STRIP];
    float scale[STRIP];
    uint8_t lit[STRIP];
    int32_t row_start[STRIP]; /* the first tap's sample in the strip, for no delay */
    int32_t first[STRIP][CELL_VECTORS];
} heard_traces;

static inline void list_heard(heard_traces *heard, const walk *w, step s, size_t cell, int n_taps)
{
    const sono_strip *strip = strip_of(w->plan, s.block, s.first_transmit);
    size_t at = cell * w->table.n_legs, receiver = at + first_leg_of(w->plan, s.block);
    const head *a = &w->table.heads[at + s.first_transmit];
    size_t n = 0;
    for (unsigned rest = a->scale != 0 ? strip->present : 0; rest; rest &= rest - 1) {
        size_t k = __builtin_ctz(rest);
        const head *b = &w->table.heads[receiver + k];
        if (b->scale == 0 || a->reach.first + b->reach.first >= last_delay(w->plan))
            continue;
        heard->terms[n] = &w->table.terms[receiver + k];
        heard->scale[n] = b->scale;
        heard->lit[n] = a->lit & b->lit;
        heard->row_start[n] = (int32_t)((k - strip->begin) * w->plan->slab_row_samples) +
                              SONO_SLAB_PAD - (n_taps == 4);
        for (int v = 0; v < CELL_VECTORS; v++)
            heard->first[n][v] = a->vector_first[v] + b->vector_first[v];
        n++;
    }
    heard->n = n;
}

SPECIALISED void weigh_traces(slab_job *job, const heard_traces *heard, const term *a,
                              const head *a_head, int v, size_t next_bytes, int32_t last,
                              int n_taps)
{
    const complex_lanes phasor = read_phasor(a, a_head, v);
    const vu a_delay = a->delay[v];
    const int32_t sample_bytes = (int32_t)(job->n_vectors * sizeof(vf));
    size_t n = 0;
    ROLLED
    for (size_t k = 0, n_heard = heard->n; k < n_heard; k++) {
        const term *b = heard->terms[k];
        /* The next vector's, which may be the first of the next cell. */
        const char *soon = (const char *)&b->delay[v] + next_bytes;
        __builtin_prefetch(soon);
        __builtin_prefetch(soon + offsetof(term, phasor));
        vu delay = a_delay + b->delay[v];
        vi sample = clamp(whole_samples(delay) + heard->first[k][v], 1 - SONO_SLAB_PAD, last);
        *(vi *)job->traces[n].offset_bytes = (sample + heard->row_start[k]) * sample_bytes;
        weigh(&job->traces[n], fraction(delay), phasor, unscaled_phasor(b, v), heard->scale[k],
              n_taps);
        n += heard->lit[k] >> v & 1;
    }
    job->n_traces = n;
}

SPECIALISED void add_slab_taps(const walk *w, step s, int n_taps)
{
    const sono_das_plan *plan = w->plan;
    slab_job job;
    job.n_vectors = slab_vectors(plan);
    job.samples =
        slab_sample(plan, strip_of(plan, s.block, s.first_transmit)->first_row, -SONO_SLAB_PAD);
    job.ahead = w->ahead;
    job.lines_per_pixel = sono_ceil_div(w->ahead->n_lines, w->table.n_cells * CELL_PIXELS);
    for (size_t cell = 0; cell < w->table.n_cells; cell++) {
        size_t at = cell * w->table.n_legs + s.first_transmit;
        heard_traces heard;
        list_heard(&heard, w, s, cell, n_taps);
        for (int v = 0; v < CELL_VECTORS && heard.n; v++) {
            const size_t next_bytes =
                v + 1 < CELL_VECTORS ? sizeof(vu) : plan->n_legs * sizeof(term) - v * sizeof(vu);
            weigh_traces(&job, &heard, &w->table.terms[at], &w->table.heads[at], v, next_bytes,
                         last_delay(plan), n_taps);
            job.sums = w->sums + (cell * CELL_VECTORS + v) * LANES * job.n_vectors;
            if (job.n_traces)
                (n_taps == 2 ? add_frames_linear : add_frames_cubic)(&job);
        }
    }
}

static void add_slab_step(const walk *w, step s)
{
    if (w->plan->problem->interpolation == SONO_CUBIC)
        add_slab_taps(w, s, 4);
    else
        add_slab_taps(w, s, 2);
}

static void prefetch_slab_later(const walk *w, size_t row, sono_reach samples)
{
    prefetch_later(w->ahead, slab_sample(w->plan, row, samples.first),
                   (samples.last - samples.first + 1) * slab_vectors(w->plan) * sizeof(vf));
}

static void sum_slab(void *context, size_t item, size_t worker)
{
    const walker kernel = {.step_transmits = 1,
                           .cell_floats = slab_vectors(context) * LANES * CELL_PIXELS,
                           .frame_floats = 2,
                           .pixel_floats = slab_vectors(context) * LANES,
                           .prefetch_trace_later = prefetch_slab_later,
                           .add_step = add_slab_step};
    walk_tile(context, &kernel, item, worker);
}

#endif
