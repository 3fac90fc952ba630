/* Demodulation of a span of one trace by one warp, for any kernel to call. Reference:
 * sono_demodulate_ref.
 *
 *   __shared__ sono_iq_span<11> spans[WARPS];
 *   sono_iq_span<11> &span = spans[threadIdx.x / 32];
 *   sono_demodulate_span(span, d, frame_rf, trace, SONO_NO_TRACE, first);
 *   for (int i = threadIdx.x % 32; i < span.LENGTH; i += 32)
 *       use(first + i, span.iq[i]);
 *
 * Layout:  RF is cut into rows of `decimation` samples, so that output m is a sum over rows m,
 *          m + 1, ... One to four columns at a time are staged in shared memory as floats.
 * Threads: each lane makes RUN neighbouring outputs from a window of rows that slides through its
 *          registers: a step loads one row and does 2 RUN multiply-adds for each column. RUN is
 *          odd, which spreads the lanes over the banks. */
#ifndef SONO_KERNELS_CUDA_DEMODULATE_CUH
#define SONO_KERNELS_CUDA_DEMODULATE_CUH

#include "kernels/demodulate.h"

/* A demodulation as kernels take it, by value. */
struct sono_gpu_demodulation {
    sono_dtype dtype;
    int64_t n_samples, n_iq;
    int64_t n_whole_rows; /* n_samples / decimation */
    int decimation;
    int width;              /* columns staged together: 4, 2 or 1, dividing decimation */
    int n_steps, lead_rows; /* the rows under the filter, and those before the output's own */
    float2 *taps;           /* [column / width][step][column % width], and one step more */
    uint32_t *phases;       /* [trace], in turns times 2^32 */
    uint64_t phase_step;    /* from one output to the next, in turns times 2^64 */
};

/* Uploads the tables. Destroy takes a zeroed one too, and one whose create failed. */
sono_status sono_gpu_demodulation_create(sono_gpu_demodulation *out, const sono_demodulation *d,
                                         sono_error *err);
void sono_gpu_demodulation_destroy(sono_gpu_demodulation *d);

/* An upper bound on the device memory that create takes. */
size_t sono_gpu_demodulation_bytes(const sono_demodulation *d);

constexpr int64_t SONO_NO_TRACE = -1;

/* One warp's shared memory: 512 (RUN + 1) bytes. */
template <int RUN> union sono_iq_span {
    static_assert(RUN % 2 == 1, "an even run would put lanes on the same banks");
    static constexpr int LENGTH = 32 * RUN;
    float2 iq[LENGTH];
    float4 rows[LENGTH + 32];
};

namespace sono_demodulate_detail
{

constexpr int MAX_STEPS = 33; /* that the rows staged at one time reach to */

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) pack {
    T values[N];
};

/* What is staged at one time. */
struct patch {
    const void *frame;
    int64_t trace, twin;
    int64_t first_row;
    int column;
    int n_rows;     /* that outputs inside the record need */
    int begin, end; /* those of them that lie wholly inside it */
};

__device__ inline int lane()
{
    int index;
    asm("mov.u32 %0, %%laneid;" : "=r"(index));
    return index;
}

__device__ inline int clamp(int64_t value, int most) { return min(max(value, 0L), (int64_t)most); }

template <class T, int WIDTH, bool ALIGNED> __device__ inline pack<T, WIDTH> load(const T *at)
{
    pack<T, WIDTH> row;
    if constexpr (ALIGNED) {
        row = *(const pack<T, WIDTH> *)at;
    } else {
#pragma unroll
        for (int c = 0; c < WIDTH; c++)
            row.values[c] = at[c];
    }
    return row;
}

/* Stores, or adds, the rows inside the record; `start` is where row 0 of the patch would be. */
template <int RUN, class T, int WIDTH, bool ALIGNED, bool ADD>
__device__ inline void stage_inside(pack<float, WIDTH> *rows, const T *start, const patch &p,
                                    int decimation)
{
    /* Loads in flight together, as far as registers allow. */
    constexpr int BATCH = ALIGNED && sizeof(T) <= 4 ? RUN + 1 : (RUN + 1) / 2;
#pragma unroll 1
    for (int first = lane(); first < 32 * (RUN + 1); first += 32 * BATCH) {
        pack<T, WIDTH> raw[BATCH] = {};
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if ((unsigned)(first + 32 * i - p.begin) < (unsigned)(p.end - p.begin))
                raw[i] = load<T, WIDTH, ALIGNED>(start + (first + 32 * i) * decimation);
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            pack<float, WIDTH> row;
#pragma unroll
            for (int c = 0; c < WIDTH; c++)
                row.values[c] = ADD ? rows[first + 32 * i].values[c] + (float)raw[i].values[c]
                                    : (float)raw[i].values[c];
            rows[first + 32 * i] = row;
        }
    }
}

template <int RUN, class T, int WIDTH, bool ADD>
__device__ inline void stage_trace(pack<float, WIDTH> *rows, const T *trace, const patch &p,
                                   int decimation)
{
    const T *start = trace + p.first_row * decimation + p.column;
    if (WIDTH == 1 || (uintptr_t)trace % alignof(pack<T, WIDTH>) == 0)
        stage_inside<RUN, T, WIDTH, true, ADD>(rows, start, p, decimation);
    else
        stage_inside<RUN, T, WIDTH, false, ADD>(rows, start, p, decimation);
}

template <int RUN, class T, int WIDTH>
__device__ inline void stage(pack<float, WIDTH> *rows, const sono_gpu_demodulation &d,
                             const patch &p)
{
    const T *trace = (const T *)p.frame + p.trace * d.n_samples;
    const T *twin = (const T *)p.frame + p.twin * d.n_samples;
    stage_trace<RUN, T, WIDTH, false>(rows, trace, p, d.decimation);
    if (p.twin >= 0)
        stage_trace<RUN, T, WIDTH, true>(rows, twin, p, d.decimation);
    __syncwarp();
    /* Rows that reach past either end hold the end values. */
    int n_outside = WIDTH * (p.begin + p.n_rows - p.end);
#pragma unroll 1
    for (int i = lane(); i < n_outside; i += 32) {
        int row = i / WIDTH < p.begin ? i / WIDTH : i / WIDTH - p.begin + p.end;
        int64_t n = (p.first_row + row) * d.decimation + p.column + i % WIDTH;
        n = min(max(n, 0L), d.n_samples - 1);
        rows[row].values[i % WIDTH] = (float)trace[n] + (p.twin >= 0 ? (float)twin[n] : 0.f);
    }
}

/* sums[r] += the sum over steps and columns of taps[step][column] * rows[r + step][column]. */
template <int RUN, int WIDTH>
__device__ inline void filter(float2 (&sums)[RUN], const pack<float, WIDTH> *rows,
                              const pack<float2, WIDTH> *taps, int n_steps)
{
    pack<float, WIDTH> window[RUN];
    pack<float2, WIDTH> next = taps[0];
#pragma unroll
    for (int r = 0; r < RUN - 1; r++)
        window[r] = rows[r];
#pragma unroll 1
    for (;; rows += RUN, taps += RUN, n_steps -= RUN)
#pragma unroll
        for (int step = 0; step < RUN; step++) {
            pack<float2, WIDTH> tap = next;
            next = taps[step + 1];
            window[(step + RUN - 1) % RUN] = rows[step + RUN - 1];
#pragma unroll
            for (int c = 0; c < WIDTH; c++)
#pragma unroll
                for (int r = 0; r < RUN; r++) {
                    float x = window[(step + r) % RUN].values[c];
                    sums[r].x = fmaf(tap.values[c].x, x, sums[r].x);
                    sums[r].y = fmaf(tap.values[c].y, x, sums[r].y);
                }
            if (step + 1 == n_steps)
                return;
        }
}

template <int RUN, int WIDTH>
__device__ inline void filter_span(float2 (&sums)[RUN], sono_iq_span<RUN> &span,
                                   const sono_gpu_demodulation &d, patch p, int64_t first)
{
    auto *rows = (pack<float, WIDTH> *)span.rows;
    auto *taps = (const pack<float2, WIDTH> *)d.taps;
    int n_outputs = clamp(d.n_iq - first, span.LENGTH);
#pragma unroll 1
    for (p.column = 0; p.column < d.decimation; p.column += WIDTH, taps += d.n_steps)
#pragma unroll 1
        for (int step = 0; step < d.n_steps; step += MAX_STEPS) {
            int n_steps = min(d.n_steps - step, MAX_STEPS);
            p.first_row = first - d.lead_rows + step;
            p.n_rows = n_outputs + n_steps - 1;
            p.begin = clamp(-p.first_row, p.n_rows);
            p.end = clamp(d.n_whole_rows - p.first_row, p.n_rows);
            __syncwarp();
            switch (d.dtype) {
            case SONO_I16: stage<RUN, int16_t, WIDTH>(rows, d, p); break;
            case SONO_I32: stage<RUN, int32_t, WIDTH>(rows, d, p); break;
            case SONO_F32: stage<RUN, float, WIDTH>(rows, d, p); break;
            default: stage<RUN, double, WIDTH>(rows, d, p); break;
            }
            __syncwarp();
            filter<RUN, WIDTH>(sums, rows + RUN * lane(), taps + step, n_steps);
        }
}

/* Phases are whole numbers that wrap at a turn, so a long record gathers no error. */
template <int RUN>
__device__ inline void mix(float2 *iq, const float2 (&sums)[RUN], const sono_gpu_demodulation &d,
                           uint32_t phase, int64_t first)
{
    phase += (uint32_t)((uint64_t)first * d.phase_step >> 32);
    int begin = clamp(-first, RUN), end = clamp(d.n_iq - first, RUN);
#pragma unroll
    for (int r = 0; r < RUN; r++, phase += (uint32_t)(d.phase_step >> 32)) {
        float sine, cosine;
        __sincosf((float)(int32_t)phase * (float)(SONO_PI / (1u << 31)), &sine, &cosine);
        iq[r] = {sums[r].x * cosine + sums[r].y * sine, sums[r].y * cosine - sums[r].x * sine};
    }
    if (end - begin < RUN)
#pragma unroll 1
        for (int r = 0; r < RUN; r++)
            if (r < begin || r >= end)
                iq[r] = {0, 0};
}

} // namespace sono_demodulate_detail

/* Sets span.iq[i] to IQ sample first + i of one trace of a frame, or to 0 where that is before or
 * after the record. Unless it is SONO_NO_TRACE, `twin` is a second trace with the same phase_rad,
 * which is added before filtering. All 32 lanes of a warp call with the same arguments; on return
 * each may read the whole span, and may call again with no barrier. */
template <int RUN>
__device__ inline void sono_demodulate_span(sono_iq_span<RUN> &span, const sono_gpu_demodulation &d,
                                            const void *frame, int64_t trace, int64_t twin,
                                            int64_t first)
{
    using namespace sono_demodulate_detail;
    uint32_t phase = d.phases[trace];
    patch p = {frame, trace, twin, 0, 0, 0, 0, 0};
    float2 sums[RUN] = {};
    switch (d.width) {
    case 4: filter_span<RUN, 4>(sums, span, d, p, first); break;
    case 2: filter_span<RUN, 2>(sums, span, d, p, first); break;
    default: filter_span<RUN, 1>(sums, span, d, p, first); break;
    }
    __syncwarp();
    mix<RUN>(span.iq + RUN * lane(), sums, d, phase, first + RUN * lane());
    __syncwarp();
}

#endif
