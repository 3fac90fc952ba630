/* sum_tile: delay and sum from windows of traces staged in shared memory. Reference: sono_das_ref.
 * Layout:  reads the rows of das_rows.cuh and the tables of das_tiles.cuh. A stage of shared memory
 *          holds a few rows: for each, the receiver's terms over the tile and 16 windows. One stage
 *          is copied while the other is summed.
 * Threads: a block per tile, bundle and range of receivers, less those that have no weight or no
 *          record in the tile; grid.y is the frame. A thread keeps the bundle's 16 delays and
 * phases for each of its pixels in registers, sums over them, and applies the receiver's phase and
 * the row's scale to that sum in float32. Blocks add to the image atomically. Bound:   shared
 * memory, of which a sum reads one piece; instruction issue is close behind. */
#ifndef SONO_KERNELS_CUDA_DAS_STAGED_CUH
#define SONO_KERNELS_CUDA_DAS_STAGED_CUH

#include <cuda_pipeline_primitives.h>
#include <limits.h>

#include "kernels/cuda/das_rows.cuh"
#include "kernels/cuda/das_tiles.cuh"

namespace sono_das
{

constexpr int MOST_ROWS = 128; /* for one block */
constexpr int COPY_BYTES = 16;
constexpr unsigned ALL_QUARTERS = 15;

/* All that the kernel needs of a plan. */
struct staging {
    sono_das_problem scene;
    tile_tables tables;
    row_store store;
    float radians_per_sample;
    unsigned terms_bytes, window_bytes, row_bytes; /* in a stage */
    unsigned stage_rows, most_rows;
};

/* How a tile's rows are dealt out to blocks. */
struct division {
    unsigned most_rows;
    unsigned first_block, n_blocks; /* those of each tile in this launch */
};

struct assignment {
    unsigned tile, bundle, first_receiver, n_receivers;
};

/* Later bundles come first, since a fold makes them the longest. */
__device__ inline assignment assign(const sono_das_problem &scene, portion work, division split)
{
    unsigned part = split.first_block + blockIdx.x % split.n_blocks;
    for (unsigned bundle = work.end_bundle - 1;; bundle--) {
        const unsigned n_rows = count_rows(scene, bundle);
        const unsigned n_parts = (n_rows + split.most_rows - 1) / split.most_rows;
        if (part < n_parts) {
            const unsigned each = n_rows / n_parts, over = n_rows % n_parts;
            return {blockIdx.x / split.n_blocks, bundle, part * each + min(part, over),
                    each + (part < over)};
        }
        part -= n_parts;
    }
}

/* Where a bundle's delays lie over a tile, and which of its quarters have any weight there. */
struct coverage {
    int first, end;
    unsigned quarters;
};

/* Lane i brings the span of transmit i % 16. */
__device__ inline coverage cover(span s)
{
    coverage all = {INT_MAX / 2, INT_MIN / 2, 0};
    if (s.reach >= 0)
        all = {s.first, end_of(s), 1u << threadIdx.x % BUNDLE / QUARTER};
    for (int step = 1; step < BUNDLE; step *= 2)
        all = {min(all.first, __shfl_xor_sync(ALL_LANES, all.first, step)),
               max(all.end, __shfl_xor_sync(ALL_LANES, all.end, step)),
               all.quarters | __shfl_xor_sync(ALL_LANES, all.quarters, step)};
    return all;
}

/* A row that a block has to sum, as one 8-byte load. */
struct alignas(8) row_entry {
    float phase_rad;
    unsigned unit_and_quarters; /* a power of two has room in its mantissa */
};

/* What a tile reads of one trace. */
struct alignas(8) window {
    unsigned start; /* in COPY_BYTES, from the block's first row */
    int n_bytes;
};

struct row_list {
    row_entry rows[MOST_ROWS];
    uint8_t receivers[MOST_ROWS]; /* from the block's first */
    int2 spans[MOST_ROWS];
    unsigned n_from_warp[MOST_ROWS / WARP];
};

/* Every thread calls this, and gets the length of the list. */
template <class Format>
__device__ unsigned list_rows(row_list &list, const staging &plan, assignment job, coverage bundle)
{
    const unsigned i = threadIdx.x, receiver = job.first_receiver + i;
    span s = NO_SPAN;
    unsigned quarters = 0;
    float unit = 1;
    if (i < job.n_receivers) {
        const size_t row = first_row(plan.scene, job.bundle) + receiver;
        s = plan.tables.receive.spans[size_t(job.tile) * plan.tables.receive.n_legs + receiver];
        quarters = plan.store.quarters[row];
        if (Format::SCALED)
            unit = plan.store.units[blockIdx.y * plan.store.n_rows + row];
    }
    quarters &= bundle.quarters;
    const bool recorded = bundle.first + s.first < plan.store.first_sample + plan.store.n_pieces &&
                          bundle.end + end_of(s) > plan.store.first_sample;
    const bool wanted = s.reach >= 0 && quarters && recorded;
    const unsigned in_warp = __ballot_sync(ALL_LANES, wanted);
    if (i < MOST_ROWS && i % WARP == 0)
        list.n_from_warp[i / WARP] = __popc(in_warp);
    __syncthreads();
    unsigned n_rows = 0, place = __popc(in_warp & ((1u << i % WARP) - 1));
    for (unsigned warp = 0; warp < MOST_ROWS / WARP; warp++) {
        n_rows += list.n_from_warp[warp];
        place += warp < i / WARP ? list.n_from_warp[warp] : 0;
    }
    if (wanted) {
        list.rows[place] = {s.phase_rad, __float_as_uint(unit) | quarters};
        list.receivers[place] = (uint8_t)i;
        list.spans[place] = {s.first, s.reach};
    }
    __syncthreads();
    return n_rows;
}

/* Fills windows[row][transmit]; thread i brings the span of transmit i % 16. A window beyond the
 * record is moved to the zeros beside it. */
template <class Format>
__device__ void list_windows(window *windows, const row_list &list, unsigned n_rows,
                             const staging &plan, span out)
{
    constexpr unsigned PIECE_BYTES = sizeof(typename Format::piece);
    const row_store &store = plan.store;
    const unsigned slot = threadIdx.x % BUNDLE;
    for (unsigned i = threadIdx.x / BUNDLE; i < n_rows; i += blockDim.x / BUNDLE) {
        const int2 back = list.spans[i];
        const int first =
            min(max(out.first + back.x - store.first_sample, -store.gap), store.n_pieces);
        const size_t start = trace_start(store, list.receivers[i], slot) + first;
        const unsigned n_bytes = window_length(max(out.reach, 0), back.y) * PIECE_BYTES;
        const bool wanted = list.rows[i].unit_and_quarters >> slot / QUARTER & 1;
        windows[i * BUNDLE + slot] = {unsigned(start * PIECE_BYTES / COPY_BYTES),
                                      wanted ? (int)sono_round_up(n_bytes, COPY_BYTES) : 0};
    }
    __syncthreads();
}

/* Copies listed rows into a stage. */
template <class Format, int THREADS, int PIXELS> struct copier {
    const uint4 *pieces, *terms;

    __device__ copier(const staging &plan, assignment job)
    {
        const size_t row =
            blockIdx.y * plan.store.n_rows + first_row(plan.scene, job.bundle) + job.first_receiver;
        const size_t entry = size_t(job.tile) * plan.tables.receive.n_legs + job.first_receiver;
        const size_t first_piece = trace_start(plan.store, row, 0) - plan.store.gap;
        pieces = (const uint4 *)((const typename Format::piece *)plan.store.pieces + first_piece);
        terms = (const uint4 *)plan.tables.receive.terms + entry * (plan.terms_bytes / COPY_BYTES);
    }

    __device__ void start(char *stage, const staging &plan, row_list &list, const window *windows,
                          unsigned first, unsigned end)
    {
        constexpr int LANES = THREADS / BUNDLE, STEP = LANES * COPY_BYTES;
        const unsigned slot = threadIdx.x / LANES, lane = threadIdx.x % LANES;
        const uint4 *mine = pieces + lane;
        char *to = stage + plan.terms_bytes + slot * plan.window_bytes + lane * COPY_BYTES;
#pragma unroll 2
        for (unsigned i = first; i < end; i++, to += plan.row_bytes) {
            const window w = windows[i * BUNDLE + slot];
            const char *from = (const char *)(mine + w.start);
            const int left = w.n_bytes - lane * COPY_BYTES;
#pragma unroll
            for (int at = 0; at < 2 * STEP; at += STEP)
                if (at < left)
                    __pipeline_memcpy_async(to + at, from + at, COPY_BYTES);
#pragma unroll 1
            for (int at = 2 * STEP; at < left; at += STEP)
                __pipeline_memcpy_async(to + at, from + at, COPY_BYTES);
        }
        /* Two warps copy a row's terms. */
        constexpr int TEAM = 2 * WARP, PLANE = PIXELS * sizeof(float) / COPY_BYTES;
#pragma unroll 1
        for (unsigned i = threadIdx.x / TEAM; first + i < end; i += THREADS / TEAM) {
            const unsigned n_planes = plan.tables.receive.n_planes, member = threadIdx.x % TEAM;
            const uint4 *from = terms + (list.receivers[first + i] * n_planes * PLANE + member);
            uint4 *into = (uint4 *)(stage + i * plan.row_bytes) + member;
#pragma unroll
            for (int at = 0; at < 2 * PLANE; at += TEAM)
                if (at < PLANE || n_planes > 1)
                    __pipeline_memcpy_async(into + at, from + at, COPY_BYTES);
        }
        __pipeline_commit();
    }

    /* On return the last stage started is whole, and no thread still reads the other. */
    __device__ void finish() const
    {
        __pipeline_wait_prior(0);
        __syncthreads();
    }
};

/* A thread's pixels, which lie a warp apart in the tile. */
template <class Format, int M, int PIXELS> struct pixel_sums {
    unsigned delay[M][BUNDLE]; /* with the window's place in a staged row */
    typename Format::turn turn[M][BUNDLE];
    float gain[M]; /* taken out of the transmit weights, so that half precision holds small ones */
    float2 sum[M];
    unsigned lit_quarters; /* for the warp */

    static __device__ unsigned place(int m)
    {
        return threadIdx.x / WARP * WARP * M + m * WARP + threadIdx.x % WARP;
    }

    static __device__ unsigned as_delay(unsigned bytes)
    {
        return bytes * unsigned(65536 / sizeof(typename Format::piece));
    }

    static __device__ float2 turn_at(const staging &plan, float samples, float phase_rad,
                                     float weight)
    {
        return phasor(fmaf(samples, plan.radians_per_sample, phase_rad), weight);
    }

    /* Lane i holds the phase of transmit i's span. */
    template <bool WEIGHTED>
    __device__ void load(const staging &plan, assignment job, float lane_phase_rad)
    {
        constexpr int STRIDE = (1 + WEIGHTED) * PIXELS;
        const leg_table &table = plan.tables.transmit;
        const float *terms = table.terms +
                             (size_t(job.tile) * table.n_legs + job.bundle * BUNDLE) * STRIDE +
                             place(0);
        float samples[M][BUNDLE], weight[M][BUNDLE];
#pragma unroll
        for (int m = 0; m < M; m++)
#pragma unroll
            for (int t = 0; t < BUNDLE; t++) {
                samples[m][t] = __ldg(terms + t * STRIDE + m * WARP);
                weight[m][t] = WEIGHTED ? __ldg(terms + t * STRIDE + m * WARP + PIXELS) : 1;
            }
        lit_quarters = 0;
#pragma unroll
        for (int m = 0; m < M; m++) {
            sum[m] = {0, 0};
            gain[m] = 0x1p-100f;
#pragma unroll
            for (int t = 0; t < BUNDLE; t++) {
                gain[m] = fmaxf(gain[m], fabsf(weight[m][t]));
                lit_quarters |= unsigned(weight[m][t] != 0) << t / QUARTER;
            }
        }
        for (int step = 1; WEIGHTED && step < WARP; step *= 2)
            lit_quarters |= __shfl_xor_sync(ALL_LANES, lit_quarters, step);
#pragma unroll
        for (int t = 0; t < BUNDLE; t++) {
            const unsigned window = plan.terms_bytes + t * plan.window_bytes;
            const float phase_rad = __shfl_sync(ALL_LANES, lane_phase_rad, t);
#pragma unroll
            for (int m = 0; m < M; m++) {
                const float share = WEIGHTED ? weight[m][t] * __fdividef(1, gain[m]) : 1;
                delay[m][t] = Format::transmit_delay(samples[m][t]) + as_delay(window);
                turn[m][t] = Format::make_turn(turn_at(plan, samples[m][t], phase_rad, share));
            }
        }
    }

    __device__ void add_quarter(typename Format::sum (&part)[M], const char *staged,
                                const unsigned (&back)[M], int quarter) const
    {
#pragma unroll
        for (int t = quarter * QUARTER; t < (quarter + 1) * QUARTER; t++)
#pragma unroll
            for (int m = 0; m < M; m++)
                Format::add(part[m], staged, delay[m][t] + back[m], turn[m][t]);
    }

    __device__ void add_row(const staging &plan, const char *staged, row_entry row)
    {
        const float *terms = (const float *)staged;
        const unsigned quarters = row.unit_and_quarters & lit_quarters;
        float samples[M], weight[M];
        unsigned back[M];
        typename Format::sum part[M];
#pragma unroll
        for (int m = 0; m < M; m++) {
            samples[m] = terms[place(m)];
            weight[m] = __uint_as_float(row.unit_and_quarters & ~ALL_QUARTERS);
            back[m] = Format::receive_delay(samples[m]);
            asm volatile("" : "+r"(back[m])); /* or it is worked out again for each quarter */
            part[m] = Format::zero();
        }
        if (plan.tables.receive.n_planes > 1) {
            bool heard = false;
#pragma unroll
            for (int m = 0; m < M; m++) {
                weight[m] *= terms[PIXELS + place(m)];
                heard |= weight[m] != 0;
            }
            if (!__any_sync(ALL_LANES, heard))
                return;
        }
        if (quarters == ALL_QUARTERS) {
#pragma unroll
            for (int q = 0; q < 4; q++)
                add_quarter(part, staged, back, q);
        } else {
#pragma unroll
            for (int q = 0; q < 4; q++)
                if (quarters >> q & 1)
                    add_quarter(part, staged, back, q);
        }
#pragma unroll
        for (int m = 0; m < M; m++)
            sum[m] = add_product(sum[m], Format::total(part[m]),
                                 turn_at(plan, samples[m], row.phase_rad, weight[m]));
    }

    __device__ void add_to(float2 *image, const staging &plan, unsigned tile) const
    {
        const sono_grid &grid = plan.scene.grid;
#pragma unroll
        for (int m = 0; m < M; m++) {
            const uint3 at = locate(plan.tables.tiles, tile, place(m));
            if (at.x < grid.x.count && at.y < grid.y.count && at.z < grid.z.count)
                add_atomically(image + (at.z * grid.y.count + at.y) * grid.x.count + at.x,
                               {sum[m].x * gain[m], sum[m].y * gain[m]});
        }
    }
};

__device__ inline span transmit_span(const leg_table &table, assignment job, unsigned slot)
{
    return table.spans[size_t(job.tile) * table.n_legs + job.bundle * BUNDLE + slot];
}

template <class Format, int THREADS, int M, int BLOCKS>
__global__ void __launch_bounds__(THREADS, BLOCKS)
    sum_tile(const __grid_constant__ staging plan, portion work, division split)
{
    extern __shared__ __align__(128) char stages[];
    __shared__ row_list list;
    const assignment job = assign(plan.scene, work, split);
    const span of_lane = transmit_span(plan.tables.transmit, job, threadIdx.x % BUNDLE);
    copier<Format, THREADS, THREADS * M> copies(plan, job);
    const unsigned n_rows = list_rows<Format>(list, plan, job, cover(of_lane));
    if (n_rows == 0)
        return;
    const unsigned stage_bytes = plan.stage_rows * plan.row_bytes;
    window *windows = (window *)(stages + 2 * stage_bytes);
    list_windows<Format>(windows, list, n_rows, plan, of_lane);

    auto fetch = [&](unsigned first, unsigned stage) {
        copies.start(stages + stage, plan, list, windows, first,
                     min(first + plan.stage_rows, n_rows));
    };
    fetch(0, 0);
    pixel_sums<Format, M, THREADS * M> pixels;
    if (plan.tables.transmit.n_planes > 1)
        pixels.template load<true>(plan, job, of_lane.phase_rad);
    else
        pixels.template load<false>(plan, job, of_lane.phase_rad);
    for (unsigned i = 0, stage = 0; i < n_rows; stage = stage_bytes - stage) {
        const unsigned end = min(i + plan.stage_rows, n_rows);
        copies.finish();
        fetch(end, stage_bytes - stage);
#pragma unroll 1
        for (const char *staged = stages + stage; i < end; i++, staged += plan.row_bytes)
            pixels.add_row(plan, staged, list.rows[i]);
    }
    pixels.add_to(work.out + blockIdx.y * sono_grid_size(&plan.scene.grid), plan, job.tile);
}

} // namespace sono_das

#endif
