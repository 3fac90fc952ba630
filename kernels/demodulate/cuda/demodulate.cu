/* The GPU's demodulator, and the tables of demodulate.cuh. */
#include "base/cuda/pieces.h"
#include "kernels/demodulate/cuda/demodulate.cuh"
#include "kernels/demodulate/demodulate_unit.h"

#include <math.h>
#include <stdlib.h>

namespace
{

constexpr int RUN = 11, WARPS = 4;
constexpr size_t MAX_GRID_FRAMES = 65535;
constexpr size_t MAX_SAMPLES = 1 << 30; /* places in a trace, and some way past it, fit an int */
using span_type = sono_iq_span<RUN>;

struct plan {
    sono_gpu_demodulation tables;
    size_t n_traces;
};

/* demodulate_spans: RF to complex64 IQ. Reference: sono_demodulate_ref.
 * Layout:  [frame][trace][sample] in and out, with only the alignment of the dtype and of a float2.
 * Threads: a warp for each span of a trace, with no barrier between warps, so that some load while
 *          others filter; grid.x over spans, grid.y over frames.
 * Bound:   the larger of DRAM traffic and float32 issue, at two multiply-adds a tap and output.
 *          Pairing symmetric taps would only turn half of those into adds. */
__global__ void __launch_bounds__(32 * WARPS, 6)
    demodulate_spans(float *iq, const char *rf, sono_gpu_demodulation d, size_t traces_per_frame,
                     size_t first_trace, unsigned spans_per_trace, unsigned n_spans)
{
    __shared__ span_type spans[WARPS];
    span_type &span = spans[threadIdx.x / 32];
    unsigned index = blockIdx.x * WARPS + threadIdx.x / 32;
    if (index >= n_spans)
        return;
    size_t trace = first_trace + index / spans_per_trace, before = blockIdx.y * traces_per_frame;
    int first = index % spans_per_trace * span.LENGTH;
    sono_demodulate_span(span, d, rf + before * d.n_samples * sono_dtype_bytes(d.dtype), trace,
                         SONO_NO_TRACE, first);

    float2 *out = (float2 *)iq + (before + trace) * d.n_iq + first;
    int n = min(d.n_iq - first, span.LENGTH);
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        int i = 32 * r + threadIdx.x % 32;
        if (i < n)
            out[i] = span.iq[i];
    }
}

/* The fraction of a turn, times 2^64. */
uint64_t fixed_turns(double radians)
{
    double turns = radians / (2 * SONO_PI);
    return 2 * (uint64_t)llround(ldexp(turns - round(turns), 63));
}

sono_gpu_demodulation shape_of(const sono_demodulation *d)
{
    size_t decimation = d->filter.decimation, half = d->filter.n_taps / 2;
    sono_gpu_demodulation g = {};
    g.dtype = d->dtype;
    g.n_samples = d->n_samples;
    g.n_iq = sono_demodulation_n_iq(d);
    g.n_whole_rows = d->n_samples / decimation;
    g.decimation = decimation;
    g.width = decimation % 4 == 0 ? 4 : decimation % 2 == 0 ? 2 : 1;
    g.lead_rows = sono_ceil_div(half, decimation);
    g.n_steps = g.lead_rows + half / decimation + 1;
    g.phase_step = fixed_turns(d->filter.radians_per_sample * decimation);
    return g;
}

/* The filter reads its taps one step ahead. */
size_t taps_bytes(const sono_gpu_demodulation &g)
{
    return ((size_t)g.n_steps * g.decimation + g.width) * sizeof(float2);
}

void fill_tables(float2 *taps, uint32_t *phases, const sono_gpu_demodulation &g,
                 const sono_demodulation *d)
{
    size_t plane = SONO_MIN(g.width, sono_demodulate_detail::MAX_PLANE);
    size_t padding = (size_t)g.lead_rows * g.decimation - d->filter.n_taps / 2;
    for (size_t k = 0; k < d->filter.n_taps; k++) {
        size_t step = (k + padding) / g.decimation, column = (k + padding) % g.decimation;
        taps[(column / plane * g.n_steps + step) * plane + column % plane] = {
            (float)d->filter.taps[k][0], (float)d->filter.taps[k][1]};
    }
    for (size_t trace = 0; trace < d->n_traces; trace++)
        phases[trace] = fixed_turns(d->phase_rad[trace]) >> 32;
}

sono_status create(void **out, const sono_demodulation *d, const sono_target *, sono_error *err)
{
    plan *p = (plan *)calloc(1, sizeof *p);
    if (!(*out = p))
        return sono_fail_memory(err);
    p->n_traces = d->n_traces;
    return sono_gpu_demodulation_create(&p->tables, d, err);
}

sono_status run(const void *state, const sono_demodulate_call *call, sono_error *err)
{
    const plan *p = (const plan *)state;
    const sono_gpu_demodulation &d = p->tables;
    size_t spans_per_trace = sono_ceil_div(d.n_iq, span_type::LENGTH);
    size_t n_spans = call->n_traces * spans_per_trace;
    if (n_spans > INT32_MAX)
        return sono_refuse(err, NULL, "a frame of %zu traces is too large to demodulate on a GPU",
                           call->n_traces);
    for (size_t frame = 0; frame < call->n_frames; frame += MAX_GRID_FRAMES) {
        size_t before = frame * p->n_traces;
        size_t n_frames = SONO_MIN(call->n_frames - frame, MAX_GRID_FRAMES);
        const auto launch = [&](size_t first, size_t count) {
            dim3 grid(sono_ceil_div(count * spans_per_trace, WARPS), n_frames);
            demodulate_spans<<<grid, 32 * WARPS, 0, call->stream>>>(
                call->iq + 2 * before * d.n_iq,
                (const char *)call->rf + before * d.n_samples * sono_dtype_bytes(d.dtype), d,
                p->n_traces, call->first_trace + first, spans_per_trace, count * spans_per_trace);
        };
        double trace_cycles = 2 * SONO_TAP_CYCLES * d.n_iq * d.n_steps * d.decimation * n_frames;
        SONO_TRY(sono_in_pieces("demodulate_spans", call->n_traces, trace_cycles, call->stream, err,
                                launch));
    }
    return SONO_OK;
}

void destroy(void *state)
{
    if (state)
        sono_gpu_demodulation_destroy(&((plan *)state)->tables);
    free(state);
}

} // namespace

const sono_demodulate_unit sono_demodulate_cuda = {create, run, destroy};

size_t sono_gpu_demodulation_bytes(const sono_demodulation *d)
{
    return sono_round_up(taps_bytes(shape_of(d)) + d->n_traces * sizeof(uint32_t), 256);
}

sono_status sono_gpu_demodulation_create(sono_gpu_demodulation *out, const sono_demodulation *d,
                                         sono_error *err)
{
    *out = shape_of(d);
    if (d->n_samples > MAX_SAMPLES)
        return sono_refuse(err, NULL, "traces of %zu samples are too long to demodulate on a GPU",
                           d->n_samples);
    size_t bytes = sono_gpu_demodulation_bytes(d);
    SONO_TRY(sono_gpu_create_pooled((void **)&out->taps, bytes, err));
    out->phases = (uint32_t *)((char *)out->taps + taps_bytes(*out));
    char *tables = (char *)calloc(1, bytes);
    if (!tables)
        return sono_fail_memory(err);
    fill_tables((float2 *)tables, (uint32_t *)(tables + taps_bytes(*out)), *out, d);
    sono_status status = sono_gpu_copy(out->taps, tables, bytes, cudaStreamPerThread, err);
    if (status == SONO_OK)
        status = sono_stream_finish(cudaStreamPerThread, err);
    free(tables);
    return status;
}

void sono_gpu_demodulation_destroy(sono_gpu_demodulation *d)
{
    sono_memory_destroy(d->taps, SONO_DEVICE);
    *d = {};
}
