/* pack_iq_lines and pack_rf_lines: frames of IQ or RF to the lines of das_gather.cuh.
 * Layout:  [frame][trace][sample] in; packed_frames out, holding only the samples of a row that are
 *          read, with reciprocal traces added together.
 * Threads: a block for a stretch of a row and a quad of values. A thread keeps to one slot, so a
 *          warp stores four whole lines at a time. RF is first demodulated into shared memory, by a
 *          warp for each trace.
 * Bound:   DRAM for IQ, at 12 bytes moved for a sample; the filter's multiply-adds for RF. */
#include "kernels/das/cuda/das_levels.cuh"
#include "kernels/das/cuda/gather/das_gather.cuh"

namespace das_gather
{

constexpr int BLOCK_LINES = PACK_THREADS / GROUP_RECEIVERS; /* that it stores at a time */
constexpr int IQ_RUN = 4, RF_RUN = 7;                       /* lines for a thread */

/* A stretch of a row. Samples count from the first that is packed. */
struct stretch {
    size_t row;
    int first, end;
};

__device__ static stretch stretch_of(const packed_frames &to, const input &from, size_t part,
                                     unsigned length)
{
    const unsigned n_stretches = (from.n_used + length - 1) / length;
    const window used = used_samples(to, part / n_stretches);
    const int first = used.first + int(part % n_stretches * length);
    return {part / n_stretches, first, min(first + (int)length, used.last + 1)};
}

__device__ static trace_source source_at(const packed_frames &to, stretch at, unsigned slot,
                                         unsigned value)
{
    return to.sources[(at.row * GROUP_RECEIVERS + slot) * to.set_transmits +
                      value * to.set_transmits / QUAD];
}

/* Whole warps call this; samples past the stretch's end are zeros, and are passed over. */
__device__ static void store_scaled(const packed_frames &to, stretch at, int sample,
                                    float2 (&z)[QUAD], const float (&scale)[QUAD])
{
    note_overflows(to, z, scale);
#pragma unroll
    for (int f = 0; f < QUAD; f++)
        z[f] = {z[f].x * scale[f], z[f].y * scale[f]};
    if (sample < at.end)
        store_slot(to, to.order, slot_of(to, blockIdx.y, at.row, threadIdx.x % GROUP_RECEIVERS),
                   sample, z);
}

__global__ static void __launch_bounds__(PACK_THREADS, 3)
    pack_iq_lines(packed_frames to, input from, size_t n_parts, bool second_pass)
{
    if (second_pass && !begin_second_pass(to))
        return;
    for (size_t part = blockIdx.x; part < n_parts; part += gridDim.x) {
        const stretch at = stretch_of(to, from, part, IQ_RUN * BLOCK_LINES);
        trace_source sources[QUAD];
#pragma unroll
        for (int v = 0; v < QUAD; v++)
            sources[v] = source_at(to, at, threadIdx.x % GROUP_RECEIVERS, v);
        /* A warp's lines follow each other, so that it reads whole sectors. */
        constexpr int WARP_LINES = 32 / GROUP_RECEIVERS;
        const int first =
            at.first + threadIdx.x / 32 * IQ_RUN * WARP_LINES + threadIdx.x % 32 / GROUP_RECEIVERS;
        float2 z[IQ_RUN][QUAD] = {};
        const auto add = [&](int32_t trace_source::*which) {
#pragma unroll
            for (int v = 0; v < QUAD; v++) {
                const unsigned frame = frame_of(to, v);
                const int trace = sources[v].*which, end = trace >= 0 ? at.end : 0;
                const float2 *samples = (const float2 *)(from.frames + frame * from.frame_bytes) +
                                        trace * from.trace_samples + from.first_sample + first;
#pragma unroll
                for (int i = 0; i < IQ_RUN; i++) {
                    const float2 value = first + i * WARP_LINES < end
                                             ? __ldg(samples + i * WARP_LINES)
                                             : float2{0, 0};
                    z[i][v] = sono_das::add_scaled(z[i][v], value, 1);
                }
            }
        };
        add(&trace_source::trace);
        if ((sources[0].twin & sources[1].twin & sources[2].twin & sources[3].twin) >= 0)
            add(&trace_source::twin);
        float scale[QUAD];
        read_scales(scale, to, second_pass);
#pragma unroll
        for (int i = 0; i < IQ_RUN; i++)
            store_scaled(to, at, first + i * WARP_LINES, z[i], scale);
    }
}

__global__ static void __launch_bounds__(PACK_THREADS, 2)
    pack_rf_lines(packed_frames to, input from, size_t n_parts, bool second_pass)
{
    /* The padding puts the traces on different banks. */
    __shared__ struct {
        sono_iq_span<RF_RUN> span;
        char padding[16];
    } traces[GROUP_RECEIVERS];
    if (second_pass && !begin_second_pass(to))
        return;
    for (size_t part = blockIdx.x; part < n_parts; part += gridDim.x) {
        const stretch at = stretch_of(to, from, part, RF_RUN * BLOCK_LINES);
        if (at.first >= at.end)
            continue;
        const unsigned slot = threadIdx.x % GROUP_RECEIVERS, line = threadIdx.x / GROUP_RECEIVERS;
        float2 z[RF_RUN][QUAD] = {};
#pragma unroll 1
        for (unsigned v = 0; v < QUAD; v++) {
            const unsigned frame = frame_of(to, v);
            const trace_source filtered = source_at(to, at, threadIdx.x / 32, v);
            const bool has_trace = source_at(to, at, slot, v).trace >= 0;
            if (filtered.trace >= 0)
                sono_demodulate_span(traces[threadIdx.x / 32].span, to.demodulation,
                                     from.frames + frame * from.frame_bytes, filtered.trace,
                                     filtered.twin, from.first_sample + at.first);
            __syncthreads();
#pragma unroll
            for (int i = 0; i < RF_RUN; i++) {
                const int n = line + i * BLOCK_LINES;
                const float2 value =
                    has_trace && at.first + n < at.end ? traces[slot].span.iq[n] : float2{0, 0};
#pragma unroll
                for (int known = 0; known < QUAD; known++) /* which keeps z in registers */
                    z[i][known] = known == v ? value : z[i][known];
            }
            __syncthreads();
        }
        float scale[QUAD];
        read_scales(scale, to, second_pass);
#pragma unroll
        for (int i = 0; i < RF_RUN; i++)
            store_scaled(to, at, at.first + line + i * BLOCK_LINES, z[i], scale);
    }
}

/* Chunks are made for whole quads. */
static size_t count_chunks(const sono_das_problem *p, sample_order order, unsigned set_transmits,
                           unsigned block_chunks)
{
    const size_t n_quads = sono_ceil_div(p->max_frames, QUAD / set_transmits);
    return sono_round_up(n_quads * (order == FLOAT_LINES ? 2 : 1), block_chunks);
}

size_t lines_bytes(const sono_das_problem *p, sample_order order, unsigned set_transmits,
                   unsigned block_chunks, unsigned most_lines)
{
    const size_t n_rows = SONO_MIN(count_most_rows(p, set_transmits), count_traces(p));
    const size_t n_lines = n_rows * (sono_round_up(p->n_samples, STEP_SAMPLES) + most_lines);
    return (count_chunks(p, order, set_transmits, block_chunks) * n_lines + most_lines) *
               LINE_BYTES +
           packing_bytes(p, n_rows * GROUP_RECEIVERS * set_transmits);
}

sono_status lines_create(packed_frames *frames, const sono_das_problem *problem,
                         const row_list &rows, unsigned block_chunks, bool has_mma, sono_error *err)
{
    frames->set_transmits = rows.set_transmits;
    frames->block_frames = QUAD / rows.set_transmits;
    frames->n_traces = rows.count * GROUP_RECEIVERS;
    const size_t n_lines = count_chunks(problem, frames->order, rows.set_transmits, block_chunks) *
                               rows.count * frames->pitch_samples +
                           frames->gap_lines;
    SONO_TRY(make_array(&frames->data, n_lines * GROUP_RECEIVERS, nullptr, err));
    return prepare_packing(frames, problem, rows.sources, has_mma, err);
}

} // namespace das_gather

das_tensor::packer das_tensor::choose_line_packer(const packed_frames &to, bool rf)
{
    using namespace das_gather;
    const size_t n_stretches =
        sono_ceil_div(to.record.last - to.record.first + 1, (rf ? RF_RUN : IQ_RUN) * BLOCK_LINES);
    return {rf ? pack_rf_lines : pack_iq_lines, to.n_traces / GROUP_RECEIVERS * n_stretches};
}
