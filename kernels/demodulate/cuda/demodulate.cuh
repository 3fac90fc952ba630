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
#ifndef SONO_KERNELS_DEMODULATE_CUDA_DEMODULATE_CUH
#define SONO_KERNELS_DEMODULATE_CUDA_DEMODULATE_CUH

#include "kernels/demodulate/demodulate.h"

/* A demodulation as kernels take it, by value. */
struct sono_gpu_demodulation {
    sono_dtype dtype;
    int n_samples, n_iq;
    int n_whole_rows; /* n_samples / decimation */
    int decimation;
    int width;              /* columns staged together: 4, 2 or 1, dividing decimation */
    int n_steps, lead_rows; /* the rows under the filter, and those before the output's own */
    float2 *taps;           /* [plane][step][column of the plane], and one step more */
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

constexpr int MAX_PLANE = 2;  /* columns filtered together; more would take too many registers */
constexpr int MAX_STEPS = 33; /* that the rows staged at one time reach to */

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) pack {
    T values[N];
};

/* What is staged at one time. */
struct patch {
    const void *trace, *twin;
    int first_row, column;
    int n_rows;     /* that outputs inside the record need */
    int begin, end; /* those of them that lie wholly inside it */
};

__device__ inline int lane()
{
    int index;
    asm("mov.u32 %0, %%laneid;" : "=r"(index));
    return index;
}

__device__ inline int clamp(int value, int most) { return min(max(value, 0), most); }

template <class T, int WIDTH, bool ALIGNED> __device__ inline pack<T, WIDTH> load(const void *at)
{
    pack<T, WIDTH> row;
    if constexpr (ALIGNED) {
        row = *(const pack<T, WIDTH> *)at;
    } else {
#pragma unroll
        for (int c = 0; c < WIDTH; c++)
            row.values[c] = ((const T *)at)[c];
    }
    return row;
}

/* Shared memory holds WIDTH columns as planes of up to PLANE. */
template <int RUN, int WIDTH> struct staged {
    static constexpr int PLANE = WIDTH < MAX_PLANE ? WIDTH : MAX_PLANE, N_PLANES = WIDTH / PLANE;
    pack<float, PLANE> rows[N_PLANES][32 * (RUN + 1)];
};

/* Stores, or adds, the rows inside the record, of which `inside` is the first. Places outside it
 * get the last of those rows, which costs less than leaving them out. */
template <class T, bool ALIGNED, bool ADD, int RUN, int WIDTH>
__device__ inline void stage_inside(staged<RUN, WIDTH> &to, const T *inside, const patch &p,
                                    int decimation)
{
    /* Loads in flight together, as far as registers allow. */
    constexpr int BATCH = (ALIGNED ? sizeof(T) : 8) * WIDTH <= 8 ? RUN + 1 : (RUN + 1) / 2;
    constexpr int PLANE = staged<RUN, WIDTH>::PLANE;
    unsigned row_bytes = decimation * sizeof(T), last = p.end - p.begin - 1;
#pragma unroll 1
    for (int done = 0; done <= RUN; done += BATCH) {
        int first = 32 * done + lane();
        pack<T, WIDTH> raw[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            unsigned row = min((unsigned)(first - p.begin + 32 * i), last);
            raw[i] = load<T, WIDTH, ALIGNED>((const char *)inside + (uint64_t)row * row_bytes);
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++)
#pragma unroll
            for (int plane = 0; plane < to.N_PLANES; plane++) {
                pack<float, PLANE> &place = to.rows[plane][first + 32 * i], row;
#pragma unroll
                for (int c = 0; c < PLANE; c++) {
                    float value = (float)raw[i].values[plane * PLANE + c];
                    row.values[c] = ADD ? place.values[c] + value : value;
                }
                place = row;
            }
    }
}

template <class T, bool ADD, int RUN, int WIDTH>
__device__ inline void stage_trace(staged<RUN, WIDTH> &to, const T *trace, const patch &p,
                                   int decimation)
{
    const T *inside = trace + (p.first_row + p.begin) * decimation + p.column;
    if (WIDTH == 1 || (unsigned)(uintptr_t)trace % alignof(pack<T, WIDTH>) == 0)
        stage_inside<T, true, ADD>(to, inside, p, decimation);
    else
        stage_inside<T, false, ADD>(to, inside, p, decimation);
}

template <class T, int RUN, int WIDTH>
__device__ inline void stage(staged<RUN, WIDTH> &to, const sono_gpu_demodulation &d, const patch &p)
{
    const T *trace = (const T *)p.trace, *twin = (const T *)p.twin;
    if (p.begin < p.end) {
        stage_trace<T, false>(to, trace, p, d.decimation);
        if (twin)
            stage_trace<T, true>(to, twin, p, d.decimation);
    }
    __syncwarp();
    /* Rows that reach past either end hold the end values. */
    unsigned n_outside = WIDTH * (p.begin + p.n_rows - p.end);
#pragma unroll 1
    for (unsigned i = lane(); i < n_outside; i += 32) {
        int row = i / WIDTH, c = i % WIDTH;
        row += row < p.begin ? 0 : p.end - p.begin;
        int n = clamp((p.first_row + row) * d.decimation + p.column + c, d.n_samples - 1);
        to.rows[c / to.PLANE][row].values[c % to.PLANE] =
            twin ? (float)trace[n] + (float)twin[n] : (float)trace[n];
    }
}

/* Volatile, so that the load stays a step ahead of its use. */
template <int WIDTH> __device__ inline pack<float2, WIDTH> load_taps(const pack<float2, WIDTH> *at)
{
    pack<float2, WIDTH> t;
    if constexpr (WIDTH == 1)
        asm volatile("ld.global.ca.v2.f32 {%0, %1}, [%2];"
                     : "=f"(t.values[0].x), "=f"(t.values[0].y)
                     : "l"(at));
    else
        asm volatile("ld.global.ca.v4.f32 {%0, %1, %2, %3}, [%4];"
                     : "=f"(t.values[0].x), "=f"(t.values[0].y), "=f"(t.values[1].x),
                       "=f"(t.values[1].y)
                     : "l"(at));
    return t;
}

/* sums[r] += the sum over steps and columns of taps[step][column] * rows[r + step][column]. */
template <int RUN, int WIDTH>
__device__ inline void filter(float2 (&sums)[RUN], const pack<float, WIDTH> *rows,
                              const pack<float2, WIDTH> *taps, int n_steps)
{
    pack<float, WIDTH> window[RUN];
    pack<float2, WIDTH> next = load_taps(taps);
#pragma unroll
    for (int r = 0; r < RUN - 1; r++)
        window[r] = rows[r];
#pragma unroll 1
    for (;; rows += RUN, taps += RUN, n_steps -= RUN)
#pragma unroll
        for (int step = 0; step < RUN; step++) {
            pack<float2, WIDTH> tap = next;
            next = load_taps(taps + step + 1);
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
                                   const sono_gpu_demodulation &d, patch p, int first)
{
    auto &to = *(staged<RUN, WIDTH> *)span.rows;
    auto *taps = (const pack<float2, staged<RUN, WIDTH>::PLANE> *)d.taps;
    int n_outputs = clamp(d.n_iq - first, span.LENGTH);
#pragma unroll 1
    for (p.column = 0; p.column < d.decimation; p.column += WIDTH, taps += to.N_PLANES * d.n_steps)
#pragma unroll 1
        for (int step = 0; step < d.n_steps; step += MAX_STEPS) {
            int n_steps = min(d.n_steps - step, MAX_STEPS);
            p.first_row = first - d.lead_rows + step;
            p.n_rows = n_outputs + n_steps - 1;
            p.begin = clamp(-p.first_row, p.n_rows);
            p.end = clamp(d.n_whole_rows - p.first_row, p.n_rows);
            __syncwarp();
            switch (d.dtype) {
            case SONO_I16: stage<int16_t>(to, d, p); break;
            case SONO_I32: stage<int32_t>(to, d, p); break;
            case SONO_F32: stage<float>(to, d, p); break;
            default: stage<double>(to, d, p); break;
            }
            __syncwarp();
#pragma unroll 1
            for (int plane = 0; plane < to.N_PLANES; plane++)
                filter(sums, to.rows[plane] + RUN * lane(), taps + plane * d.n_steps + step,
                       n_steps);
        }
}

/* Phases are whole numbers that wrap at a turn, so a long record gathers no error. */
template <int RUN>
__device__ inline void mix(float2 *iq, const float2 (&sums)[RUN], const sono_gpu_demodulation &d,
                           uint32_t phase, int first)
{
    phase += (uint32_t)((uint64_t)(int64_t)first * d.phase_step >> 32);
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
                                            int first)
{
    using namespace sono_demodulate_detail;
    uint32_t phase = d.phases[trace];
    size_t trace_bytes = d.n_samples * sono_dtype_bytes(d.dtype);
    patch p = {};
    p.trace = (const char *)frame + trace * trace_bytes;
    p.twin = twin < 0 ? nullptr : (const char *)frame + twin * trace_bytes;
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
