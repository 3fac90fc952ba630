/* The GPU's operations on traces. Reference: sono_traces_ref.
 * Layout:  [trace][sample] in and out, with only the alignment of one real number.
 * Threads: a warp for each span of a trace, with no barrier between warps. A lane loads every 32nd
 *          number, and all its loads are in flight together.
 * Bound:   DRAM, but for the filter, which is bound by float32 issue at the usual lengths. */
#include "base/cuda/pieces.h"
#include "kernels/traces/cuda/block_sum.cuh"
#include "kernels/traces/trace_job.h"

namespace
{

constexpr int WARPS = 4;

/* The numbers that a lane makes. 4 times an odd number, so that in the filter the lanes' float4
 * lie on different banks. */
constexpr int RUN = 12, SPAN = 32 * RUN;
constexpr int CHUNK = 128; /* numbers of the taps that one staging of a span serves */

/* A warp's share: SPAN numbers of a trace from `first` on, or as many as there are. */
template <class T> struct share {
    size_t trace;
    const T *in; /* these two are the traces' starts */
    float *out;
    int first, length;
};

template <class T> __device__ inline bool find_share(share<T> &s, const sono_trace_job &job)
{
    unsigned spans_per_trace = sono_ceil_div(job.length, SPAN);
    unsigned span = blockIdx.x * WARPS + threadIdx.x / 32, row = span / spans_per_trace;
    s.trace = job.first_trace + row;
    s.in = (const T *)job.in + sono_trace_source(&job.problem, s.trace) * job.length;
    s.out = job.out + s.trace * job.length;
    s.first = span % spans_per_trace * SPAN;
    s.length = job.length;
    return row < job.n_traces;
}

/* Stores value(i) for the lane's places i in the trace. */
template <class T, class F> __device__ inline void map_share(const share<T> &s, F value)
{
    int first = s.first + threadIdx.x % 32;
    float values[RUN];
#pragma unroll
    for (int r = 0; r < RUN; r++)
        values[r] = value(min(first + 32 * r, s.length - 1));
#pragma unroll
    for (int r = 0; r < RUN; r++)
        if (first + 32 * r < s.length)
            s.out[first + 32 * r] = values[r];
}

/* sono_trace_offset of RF, by the whole warp. */
template <class T> __device__ inline float find_offset(const share<T> &s)
{
    const float first = s.in[0];
    float sum = 0;
#pragma unroll 8
    for (int i = threadIdx.x % 32; i < s.length; i += 32)
        sum += (float)s.in[i] - first;
    return first + (float)sono_warp_sum(sum) / s.length;
}

template <class T> __global__ void __launch_bounds__(32 * WARPS) gain_traces(sono_trace_job job)
{
    share<T> s;
    if (!find_share(s, job))
        return;
    const sono_trace_problem &p = job.problem;
    const float *gains = job.weights + job.curve_of[s.trace % p.n_traces] * p.n_samples;
    int shift = sono_dtype_is_complex(p.dtype);
    const float offset = p.removes_offset && !shift ? find_offset(s) : 0;
    map_share(s, [&](int i) { return ((float)s.in[i] - offset) * gains[i >> shift]; });
}

/* Twins nearly cancel, so they are added in a type WIDE that holds them exactly. */
template <class T, class WIDE>
__global__ void __launch_bounds__(32 * WARPS) pair_traces(sono_trace_job job)
{
    share<T> s;
    if (!find_share(s, job))
        return;
    const T *twin = s.in + job.problem.twin_traces * job.length;
    map_share(s, [&](int i) { return (float)((WIDE)s.in[i] + twin[i]); });
}

/* row[i] = number first + i of the trace, for i below n. Outside its record the trace is held at
 * its end samples, or with RESTS is `offset`. */
template <int PARTS, bool RESTS, class T>
__device__ inline void stage_row(float *row, const share<T> &s, float offset, int first, int n)
{
    constexpr int LOADS = (SPAN + CHUNK) / 32;
    int lane = threadIdx.x % 32, part = lane % PARTS;
    T raw[LOADS];
#pragma unroll
    for (int r = 0; r < LOADS; r++)
        raw[r] = r <= RUN || 32 * r < n
                     ? s.in[min(max(first + 32 * r + lane, part), s.length - PARTS + part)]
                     : T();
#pragma unroll
    for (int r = 0; r < LOADS; r++)
        if (r <= RUN || 32 * r < n)
            row[32 * r + lane] = RESTS && unsigned(first + 32 * r + lane) >= unsigned(s.length)
                                     ? offset
                                     : (float)raw[r];
}

/* Adds the products of four numbers of the taps with a window that starts at the first of them. */
template <int PARTS>
__device__ inline void apply_taps(float (&sums)[RUN], const float (&x)[RUN + 4], float4 taps)
{
    const float t[4] = {taps.x, taps.y, taps.z, taps.w};
#pragma unroll
    for (int k = 0; k < 4; k += PARTS)
#pragma unroll
        for (int r = 0; r < RUN; r++) {
            sums[r] = fmaf(t[k], x[k + r], sums[r]);
            if constexpr (PARTS == 2)
                sums[r] = fmaf(r % 2 ? t[k + 1] : -t[k + 1], x[k + (r ^ 1)], sums[r]);
        }
}

/* Each lane makes RUN neighbouring numbers from a window that slides through its registers: a step
 * is two 16-byte loads and 4 RUN multiply-adds. */
template <int PARTS>
__device__ inline void filter_row(float (&sums)[RUN], const float4 *row, const float4 *taps,
                                  int n_steps)
{
    float x[RUN + 4];
    auto load = [&](int to, float4 v) {
        x[to] = v.x, x[to + 1] = v.y, x[to + 2] = v.z, x[to + 3] = v.w;
    };
#pragma unroll
    for (int r = 0; r < RUN; r += 4)
        load(r, row[r / 4]);
#pragma unroll(RUN / 4 + 1)
    for (int step = 0; step < n_steps; step++) {
        load(RUN, row[step + RUN / 4]);
        apply_taps<PARTS>(sums, x, __ldg(taps + step));
#pragma unroll
        for (int r = 0; r < RUN; r++)
            x[r] = x[r + 4];
    }
}

template <class T, int PARTS, bool RESTS>
__global__ void __launch_bounds__(32 * WARPS) filter_traces(sono_trace_job job)
{
    __shared__ float4 rows[WARPS][(SPAN + CHUNK) / 4];
    share<T> s;
    if (!find_share(s, job))
        return;
    float *row = (float *)rows[threadIdx.x / 32];
    float4 *own = rows[threadIdx.x / 32] + threadIdx.x % 32 * (RUN / 4);
    int n_weights = job.n_weights, start = s.first - (int)(job.problem.n_weights / 2) * PARTS;
    float sums[RUN] = {}, offset = 0;
    if (RESTS && PARTS == 1 && (start < 0 || start + SPAN + n_weights > s.length))
        offset = find_offset(s);
#pragma unroll 1
    for (int k = 0; k < n_weights; k += CHUNK) {
        int n_steps = (min(n_weights - k, CHUNK) + 3) / 4;
        stage_row<PARTS, RESTS>(row, s, offset, start + k, SPAN + 4 * n_steps);
        __syncwarp();
        filter_row<PARTS>(sums, own, (const float4 *)(job.weights + k), n_steps);
        __syncwarp();
    }
#pragma unroll
    for (int r = 0; r < RUN; r += 4)
        own[r / 4] = {sums[r], sums[r + 1], sums[r + 2], sums[r + 3]};
    __syncwarp();
    map_share(s, [&](int i) { return row[i - s.first]; });
}

using kernel = void (*)(sono_trace_job);

template <class T, class WIDE> kernel kernel_for(const sono_trace_problem &p)
{
    if (p.operation == SONO_TRACES_FILTER && sono_dtype_is_complex(p.dtype))
        return p.rests_at_offset ? filter_traces<T, 2, true> : filter_traces<T, 2, false>;
    if (p.operation == SONO_TRACES_FILTER)
        return p.rests_at_offset ? filter_traces<T, 1, true> : filter_traces<T, 1, false>;
    return p.operation == SONO_TRACES_GAIN ? gain_traces<T> : pair_traces<T, WIDE>;
}

kernel kernel_for(const sono_trace_problem &p)
{
    switch (sono_dtype_real(p.dtype)) {
    case SONO_I16: return kernel_for<int16_t, int32_t>(p);
    case SONO_I32: return kernel_for<int32_t, int64_t>(p);
    case SONO_F32: return kernel_for<float, float>(p);
    default: return kernel_for<double, double>(p);
    }
}

} // namespace

sono_status sono_traces_cuda(const sono_trace_job *job, sono_stream stream, sono_error *err)
{
    /* A launch numbers its spans in 32 bits. */
    size_t spans_per_trace = sono_ceil_div(job->length, SPAN);
    size_t most_traces = INT32_MAX / spans_per_trace;
    const size_t n_taps = job->problem.operation == SONO_TRACES_FILTER ? job->n_weights : 1;
    for (size_t done = 0; done < job->n_traces; done += most_traces) {
        const auto launch = [&](size_t first, size_t count) {
            sono_trace_job part = *job;
            part.first_trace += done + first;
            part.n_traces = count;
            unsigned n_blocks = sono_ceil_div(count * spans_per_trace, WARPS);
            kernel_for(job->problem)<<<n_blocks, 32 * WARPS, 0, stream>>>(part);
        };
        SONO_TRY(sono_in_pieces("trace kernel", SONO_MIN(job->n_traces - done, most_traces),
                                SONO_TAP_CYCLES * job->length * n_taps, stream, err, launch));
    }
    return SONO_OK;
}
