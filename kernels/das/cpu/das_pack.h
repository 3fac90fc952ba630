/* What the kernels share as they pack a pass's traces: each row's IQ, demodulated and folded, a
 * span at a time so that it never leaves the cache. */
#ifndef SONO_KERNELS_DAS_CPU_DAS_PACK_H
#define SONO_KERNELS_DAS_CPU_DAS_PACK_H

#include "kernels/das/cpu/das_walk.h"

enum { SPAN = SONO_SPAN_SAMPLES };

typedef struct {
    _Alignas(64) float values[2 * SPAN];
} iq_span;

/* A row to pack, and the samples of it that some pixel reads. */
typedef struct {
    size_t row, n_traces;
    int32_t traces[2];
    sono_reach samples; /* padding included */
    size_t first, end;  /* without it; first is a multiple of SONO_PACK_SAMPLES */
} row_source;

/* False if there is nothing to pack. A row between two of its strip's traces may have none. */
static bool find_row(row_source *out, const sono_das_plan *plan, size_t item)
{
    const size_t n_blocks = plan->end_block - plan->first_block, n = plan->problem->n_samples;
    size_t k = item % STRIP, block = plan->first_block + item / STRIP % n_blocks;
    size_t t = plan->call.first_transmit + item / STRIP / n_blocks;
    const sono_strip *strip = strip_of(plan, block, t);
    if (k < strip->begin || k >= strip->end)
        return false;
    out->samples =
        sono_samples_read(plan->grid_reach[t], plan->grid_reach[first_leg_of(plan, block) + k], n);
    out->row = row_of(strip, k);
    out->n_traces = sono_das_pair_traces(out->traces, plan->problem, t, block * STRIP + k);
    out->first = (size_t)SONO_MAX(out->samples.first, 0) / SONO_PACK_SAMPLES * SONO_PACK_SAMPLES;
    out->end = SONO_MIN(sono_round_up(SONO_MAX(out->samples.last + 1, 0), SONO_PACK_SAMPLES), n);
    return out->samples.first <= out->samples.last;
}

static const float *read_trace(iq_span *room, const sono_das_plan *plan, size_t frame, size_t trace,
                               size_t first, size_t n)
{
    const sono_das_problem *p = plan->problem;
    const char *in = (const char *)plan->call.in + frame * sono_das_frame_bytes(p);
    if (!p->demodulation)
        return (const float *)in + 2 * (trace * p->n_samples + first);
    plan->code->demodulator->make(room->values, plan->demodulator, in, trace, first, n);
    return room->values;
}

/* Returns a row's IQ from `first` on, up to a span of it, and then zeros up to a multiple of
 * SONO_PACK_SAMPLES. It lies in the input or in `room`. Frames beyond the call's are zeros. */
static __attribute__((noinline)) const float *read_span(iq_span *room, const sono_das_plan *plan,
                                                        const row_source *from, size_t frame,
                                                        size_t first)
{
    static const iq_span zeros;
    if (!from->n_traces || frame >= plan->call.n_frames)
        return zeros.values;
    const size_t n = SONO_MIN(from->end - first, (size_t)SPAN);
    const float *iq = read_trace(room, plan, frame, from->traces[0], first, n);
    if (from->n_traces == 2) {
        iq_span other_room;
        const float *other = read_trace(&other_room, plan, frame, from->traces[1], first, n);
        size_t i = 0;
        for (; i + LANES <= 2 * n; i += LANES)
            *(vf *)(room->values + i) = load(iq + i) + load(other + i);
        for (; i < 2 * n; i += 2) {
            room->values[i] = iq[i] + other[i];
            room->values[i + 1] = iq[i + 1] + other[i + 1];
        }
        iq = room->values;
    }
    if (n % SONO_PACK_SAMPLES == 0)
        return iq;
    if (iq != room->values)
        memcpy(room->values, iq, 2 * n * sizeof(float));
    memset(room->values + 2 * n, 0, 2 * (sono_round_up(n, SONO_PACK_SAMPLES) - n) * sizeof(float));
    return room->values;
}

static inline void put(vf *to, vf v, bool is_streamed)
{
    if (is_streamed)
        stream(to, v);
    else
        *to = v;
}

/* How many samples read_span gives. */
static inline size_t span_samples(const row_source *from, size_t first)
{
    return sono_round_up(SONO_MIN(from->end - first, (size_t)SPAN), SONO_PACK_SAMPLES);
}

#endif
