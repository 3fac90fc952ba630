/* What the inner loops for a single frame work on: a block of receivers over a cell, in the form
 * that they read, and one transmit's traces on it. */
#ifndef SONO_KERNELS_DAS_CPU_DAS_RECEIVERS_H
#define SONO_KERNELS_DAS_CPU_DAS_RECEIVERS_H

#include "kernels/das/cpu/das_combine.h"
#include "kernels/das/cpu/das_walk.h"

/* A leg's terms for a vector, as the inner loops use them. */
typedef struct {
    vf delay_samples; /* as cell_delay_samples or half_delay_samples gives them */
    complex_lanes phasor;
} open_term;

/* A block of receivers over one cell. */
typedef struct {
    open_term open[STRIP][CELL_VECTORS];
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
    complex_lanes *sums; /* [frame][vector] */
    vf *powers;
} visit;

/* After the cell's first sample. */
static inline vf cell_delay_samples(const term *t, const head *h, int v)
{
    return to_float((vi)t->delay[v]) * (1.F / ONE_SAMPLE) +
           (float)(h->vector_first[v] - h->reach.first);
}

/* In pairs of samples, after the vector's first. */
static inline vf half_delay_samples(const term *t, int v)
{
    return to_float((vi)t->delay[v]) * (0.5F / ONE_SAMPLE);
}

static void open_receivers(receivers *b, const term *terms, const head *heads, size_t n,
                           sono_trace_layout layout, sono_method method)
{
    b->terms = terms;
    b->begin = b->end = b->spread = b->vector_spread = 0;
    b->earliest = SONO_MAX_DELAY_SAMPLES;
    ROLLED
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
        for (int v = 0; v < CELL_VECTORS; v++)
            b->vector_first[v][k] = h.vector_first[v];
    }
    ROLLED
    for (size_t k = b->begin; k < b->end; k++) {
        const head h = heads[k];
        for (int v = 0; v < CELL_VECTORS; v++) {
            b->open[k][v].phasor = read_phasor(&terms[k], &h, v);
            if (HAS_POLYPHASE && layout == SONO_LAYOUT_POLYPHASE)
                b->open[k][v].delay_samples = half_delay_samples(&terms[k], v);
            else if (HAS_LOOK_UP && layout == SONO_LAYOUT_PLANES)
                b->open[k][v].delay_samples = cell_delay_samples(&terms[k], &h, v);
        }
        for (int v = 0; v < CELL_VECTORS && method != SONO_METHOD_DAS; v++)
            b->power_weight[k][v] = power_weight(&terms[k], &h, v, method);
    }
}

/* The traces that an inner loop runs over. */
typedef struct {
    const float *re; /* of receiver `begin` */
    size_t plane_floats, frame_floats, row_floats;
    size_t begin, end;
    int32_t last_delay;
    prefetcher *ahead;
    size_t n_due; /* of its lines, by the end of this visit */
} trace_rows;

static inline void add_product(complex_lanes *sum, complex_lanes a, complex_lanes b)
{
    sum->re += a.re * b.re;
    sum->im += a.re * b.im;
    sum->re -= a.im * b.im;
    sum->im += a.im * b.re;
}

/* A complex sum in four parts, so that no multiply waits for the one before. */
typedef struct {
    complex_lanes by_re, by_im;
} split_sum;

static inline void add_split(split_sum *sum, complex_lanes value, complex_lanes phasor)
{
    sum->by_re.re += value.re * phasor.re;
    sum->by_re.im += value.im * phasor.re;
    sum->by_im.re += value.re * phasor.im;
    sum->by_im.im += value.im * phasor.im;
}

static inline complex_lanes joined(split_sum sum)
{
    return (complex_lanes){sum.by_re.re - sum.by_im.im, sum.by_re.im + sum.by_im.re};
}

static inline visit in_frame(visit to, size_t frame)
{
    to.sums += frame * CELL_VECTORS;
    return to;
}

/* Applies the transmit's phasor and weight to sums over receivers. */
SPECIALISED void add_transmit(visit to, int v, complex_lanes sum, vf power, sono_method method)
{
    add_product(&to.sums[v], sum, read_phasor(to.term, to.head, v));
    if (method != SONO_METHOD_DAS)
        to.powers[v] += power * power_weight(to.term, to.head, v, method);
}

#endif
