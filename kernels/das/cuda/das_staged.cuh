/* sum_tile: delay and sum from windows of traces staged in shared memory. Reference: sono_das_ref.
 * Layout:  reads the rows of das_rows.cuh and the tables of das_tiles.cuh. A stage of shared memory
 *          holds a few rows: for each, the receiver's terms over the tile and a window of each
 *          quarter. One stage is copied while the other is summed. Where windows are long, a row is
 *          staged one or two quarters at a time.
 * Threads: a block per tile (grid.x), bundle and range of receivers (grid.y), and frame (grid.z).
 *          It leaves out what has no weight or no record in the tile. A thread keeps the bundle's
 *          16 delays and phases for each of its pixels in registers, sums over them, and applies
 *          the receiver's phase and the row's scale to that sum in float32. Neighbouring lanes
 *          take a quarter's transmits in different orders, which spreads them over the banks.
 *          Blocks add to the image atomically.
 * Bound:   instruction issue, at seven for a sum in half precision; shared memory, of which a sum
 *          reads one piece, is close behind. The coherence factor adds four instructions, and one
 *          more for weights; DMAS adds seven and a half. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_STAGED_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_STAGED_CUH

#include "kernels/das/cuda/das_copies.cuh"
#include "kernels/das/cuda/das_rows.cuh"
#include "kernels/das/cuda/das_tiles.cuh"

namespace sono_das
{

constexpr int MOST_ENTRIES = 128;            /* in a block's list */
constexpr int ENTRY_COPIES = 1 + N_QUARTERS; /* the terms, and the windows */
constexpr unsigned ALL_QUARTERS = (1 << N_QUARTERS) - 1;

/* All that the kernel needs of a plan. */
struct staging {
    sono_das_problem scene;
    tile_tables tables;
    row_store store;
    float radians_per_sample;
    unsigned row_cuts;                               /* a row is listed as 1 << row_cuts entries */
    unsigned terms_bytes, window_bytes, entry_bytes; /* in a stage */
    unsigned stage_entries;
};

/* Where a quarter's window lies in a staged entry. */
__device__ inline unsigned window_offset(const staging &plan, unsigned quarter)
{
    return plan.terms_bytes + (quarter & ((N_QUARTERS >> plan.row_cuts) - 1)) * plan.window_bytes;
}

/* How a tile's rows are dealt out to blocks. */
struct division {
    unsigned most_rows;
    unsigned first_block, n_blocks; /* those of each tile in this launch */
};

struct assignment {
    unsigned bundle, first_receiver, n_receivers;
};

/* Short blocks come last: the early bundles of a fold, or else a bundle that is not full. */
__device__ inline assignment assign(const sono_das_problem &scene, portion work, division split)
{
    unsigned part = split.first_block + blockIdx.y;
    for (unsigned i = 0;; i++) {
        const unsigned bundle = scene.reciprocal ? work.end_bundle - 1 - i : work.first_bundle + i;
        const unsigned n_rows = count_rows(scene, bundle);
        const unsigned n_parts = (n_rows + split.most_rows - 1) / split.most_rows;
        if (part < n_parts) {
            const unsigned each = n_rows / n_parts, over = n_rows % n_parts;
            return {bundle, part * each + min(part, over), each + (part < over)};
        }
        part -= n_parts;
    }
}

__device__ inline size_t table_entry(const leg_table &table, unsigned leg)
{
    return size_t(blockIdx.x) * table.n_legs + leg;
}

/* Some quarters of a row, to be summed. */
struct alignas(8) entry {
    float phase_rad;
    unsigned unit_and_quarters; /* a power of two has room in its mantissa */
};

/* Most lists begin with a long run of plain entries: they have no receive weights, and all hold the
 * same first few quarters. */
struct work_list {
    copy copies[MOST_ENTRIES][ENTRY_COPIES];
    entry entries[MOST_ENTRIES];
    unsigned n_from_warp[MOST_ENTRIES / WARP];
    unsigned n_plain; /* or more, if all are */
};

/* The block's entry i, and its copies as if it were the first of a stage. */
template <class Format, sono_method METHOD>
__device__ entry describe_entry(copy (&copies)[ENTRY_COPIES], const staging &plan, assignment job,
                                unsigned i)
{
    constexpr unsigned KNOT_BYTES = QUARTER * sizeof(typename Format::piece);
    const row_store &store = plan.store;
    const leg_table &out = plan.tables.transmit, &back = plan.tables.receive;
    const unsigned receiver = job.first_receiver + (i >> plan.row_cuts);
    const unsigned cut = i & ((1 << plan.row_cuts) - 1);
    const size_t frame_row = first_row(plan.scene, job.bundle) + receiver;
    const size_t row = blockIdx.z * store.n_rows + frame_row, leg = table_entry(back, receiver);
    const span b = back.spans[leg];
    const unsigned filled = store.quarters[frame_row];
    entry e = {b.phase_rad, __float_as_uint(Format::SCALED ? store.units[row] : 1)};
    if (Format::SCALED && sono_method_takes_roots(METHOD))
        e.unit_and_quarters = __float_as_uint(sqrtf(store.units[row])) & ~ALL_QUARTERS;
    copies[0] = {(const char *)back.terms + leg * plan.terms_bytes, 0, plan.terms_bytes};
#pragma unroll
    for (unsigned q = 0; q < N_QUARTERS; q++) {
        const span a = out.spans[table_entry(out, job.bundle * BUNDLE + q * QUARTER)];
        const int first = a.first + b.first - store.first_sample;
        const int length = window_length(a.reach, b.reach);
        const bool wanted = (q << plan.row_cuts) / N_QUARTERS == cut && (filled >> q & 1) &&
                            a.reach >= 0 && b.reach >= 0 && first > -length &&
                            first < store.n_knots;
        e.unit_and_quarters |= wanted << q;
        copies[1 + q] = {store.pieces + (first_knot(store, row, q) + first) * KNOT_BYTES,
                         window_offset(plan, q), wanted ? length * KNOT_BYTES : 0};
    }
    return e;
}

/* Every thread calls this, and gets the length of the list. n_plain is ready one barrier later. */
template <class Format, sono_method METHOD>
__device__ unsigned list_work(work_list &list, const staging &plan, assignment job)
{
    const unsigned i = threadIdx.x;
    copy copies[ENTRY_COPIES] = {};
    entry e = {};
    if (i < job.n_receivers << plan.row_cuts)
        e = describe_entry<Format, METHOD>(copies, plan, job, i);
    const bool wanted = e.unit_and_quarters & ALL_QUARTERS;
    const unsigned in_warp = __ballot_sync(ALL_LANES, wanted);
    if (i < MOST_ENTRIES && i % WARP == 0)
        list.n_from_warp[i / WARP] = __popc(in_warp);
    if (i == 0)
        list.n_plain = plan.tables.receive.n_planes > 1 ? 0 : MOST_ENTRIES;
    __syncthreads();
    unsigned n_entries = 0, place = __popc(in_warp & ((1u << i % WARP) - 1));
    for (unsigned warp = 0; warp < MOST_ENTRIES / WARP; warp++) {
        n_entries += list.n_from_warp[warp];
        place += warp < i / WARP ? list.n_from_warp[warp] : 0;
    }
    if (wanted) {
        const unsigned offset = place % plan.stage_entries * plan.entry_bytes;
        list.entries[place] = e;
#pragma unroll
        for (int c = 0; c < ENTRY_COPIES; c++)
            list.copies[place][c] = {copies[c].from, copies[c].to + offset, copies[c].n_bytes};
    }
    __syncthreads();
    if (wanted) {
        const unsigned quarters = e.unit_and_quarters & ALL_QUARTERS;
        const unsigned of_first = list.entries[0].unit_and_quarters & ALL_QUARTERS;
        if (quarters != of_first || (quarters & (quarters + 1)))
            atomicMin(&list.n_plain, place);
    }
    return n_entries;
}

/* A thread's M pixels, which lie a warp apart in the tile. */
template <class Format, sono_method METHOD, int M, int PIXELS> struct pixel_sums {
    static constexpr bool ROOTS = METHOD == SONO_METHOD_DMAS || METHOD == SONO_METHOD_REAL_DMAS;
    static constexpr bool POWERS = METHOD != SONO_METHOD_DAS && METHOD != SONO_METHOD_DMAS;

    /* The rarer kernels have one loop for every kind of entry, which keeps the build short. */
    static constexpr bool IS_TUNED =
        METHOD == SONO_METHOD_DAS || (Format::SCALED && Format::TAPS == 2);
    static constexpr unsigned PIECE_BYTES = sizeof(typename Format::piece);
    static constexpr unsigned DELAY_PER_BYTE = Format::KNOT / (QUARTER * PIECE_BYTES);

    /* An entry's place in shared memory. */
    struct staged_at {
        unsigned terms; /* the address of the thread's first */
        unsigned delay;
    };

    unsigned delay[M][BUNDLE]; /* with the window's place in a staged entry */
    typename Format::turn turn[M][BUNDLE];
    float gain[M]; /* taken out of the transmit weights, so that half precision holds small ones */
    float2 sum[M];
    float power[M];
    typename Format::turn strength[M][BUNDLE / 2]; /* two transmits' factors before the square */
    unsigned lit_quarters;                         /* for the warp */
    const unsigned selected = kept(Format::select(rotation()));
    const unsigned terms_offset = kept(place(0) * sizeof(float));

    static __device__ unsigned place(int m)
    {
        return threadIdx.x / WARP * WARP * M + m * WARP + threadIdx.x % WARP;
    }

    static __device__ unsigned rotation() { return rotation_at(threadIdx.x, PIECE_BYTES); }

    static __device__ uint32_t pixel_at(const staging &plan, unsigned place)
    {
        return __ldg(plan.tables.pixels + size_t(blockIdx.x) * PIXELS + place);
    }

    static __device__ float2 turn_at(const staging &plan, float samples, float phase_rad,
                                     float weight)
    {
        return phasor(fmaf(samples, plan.radians_per_sample, phase_rad), weight);
    }

    template <bool WEIGHTED> __device__ void load_transmits(const staging &plan, unsigned bundle)
    {
        constexpr int STRIDE = (1 + WEIGHTED) * PIXELS;
        const leg_table &table = plan.tables.transmit;
        const size_t first = table_entry(table, bundle * BUNDLE);
        const float *terms = table.terms + first * STRIDE + place(0);
        const float lane_phase_rad = table.spans[first + threadIdx.x % BUNDLE].phase_rad;
        /* A warp's first place is its nearest to the grid's origin. */
        const bool inside = pixel_at(plan, threadIdx.x / WARP * WARP * M) != NO_PIXEL;
        float samples[M][BUNDLE], weight[M][BUNDLE];
        lit_quarters = 0;
#pragma unroll
        for (int m = 0; m < M; m++) {
            sum[m] = {0, 0};
            power[m] = 0;
            gain[m] = 0x1p-100f;
#pragma unroll
            for (int t = 0; t < BUNDLE; t++) {
                samples[m][t] = __ldg(terms + t * STRIDE + m * WARP);
                weight[m][t] = WEIGHTED ? __ldg(terms + t * STRIDE + m * WARP + PIXELS) : 1;
                gain[m] = fmaxf(gain[m], fabsf(weight[m][t]));
                lit_quarters |= unsigned(weight[m][t] != 0) << t / QUARTER;
            }
        }
        for (int step = 1; WEIGHTED && step < WARP; step *= 2)
            lit_quarters |= __shfl_xor_sync(ALL_LANES, lit_quarters, step);
        if (!inside)
            lit_quarters = 0;
#pragma unroll
        for (unsigned t = 0; t < BUNDLE; t++) {
            /* add_quarter steps on into the next knot where the rotation wraps. */
            const unsigned rotated = t % QUARTER + rotation(), quarter = t / QUARTER;
            const unsigned knot =
                window_offset(plan, quarter) / (QUARTER * PIECE_BYTES) - rotated / QUARTER;
            const float phase_rad =
                __shfl_sync(ALL_LANES, lane_phase_rad, quarter * QUARTER + rotated % QUARTER);
#pragma unroll
            for (int m = 0; m < M; m++) {
                const float share = WEIGHTED ? weight[m][t] * __fdividef(1, gain[m]) : 1;
                delay[m][t] = Format::transmit_delay(samples[m][t], knot);
                turn[m][t] = Format::make_turn(turn_at(plan, samples[m][t], phase_rad, share));
                weight[m][t] = ROOTS ? share : sqrtf(fabsf(share));
                if (POWERS && t % 2)
                    strength[m][t / 2] = Format::make_turn({weight[m][t - 1], weight[m][t]});
            }
        }
    }

    /* One receiver's part of a pixel's S and P. */
    struct partial {
        typename Format::sum sum;
        float power;
    };

    template <bool WEIGHTED>
    __device__ void add_quarter(partial (&part)[M], const unsigned (&back)[M], staged_at at,
                                int quarter) const
    {
#pragma unroll
        for (int i = 0, t = quarter * QUARTER; i < QUARTER; i++, t++) {
            typename Format::sample x[M];
#pragma unroll
            for (int m = 0; m < M; m++)
                x[m] = Format::read(i, selected, add_three(delay[m][t], back[m], at.delay));
            if (ROOTS)
                Format::take_roots(x);
#pragma unroll
            for (int m = 0; m < M; m++) {
                Format::add(part[m].sum, x[m], turn[m][t]);
                if (POWERS && WEIGHTED)
                    x[m] = Format::times(x[m], strength[m][t / 2], t % 2);
                if (POWERS)
                    part[m].power = add_power(part[m].power, Format::widen(x[m]));
            }
        }
    }

    /* KNOWN is the quarters of a plain entry, which is summed with no branch, or else 0. */
    template <unsigned KNOWN> __device__ void add_entry(const staging &plan, staged_at at, entry e)
    {
        const float *terms = shared_at<float>(at.terms);
        const unsigned quarters = KNOWN ? KNOWN : e.unit_and_quarters & lit_quarters;
        const float unit =
            Format::SCALED ? __uint_as_float(e.unit_and_quarters & ~ALL_QUARTERS) : 1;
        float samples[M], weight[M];
        unsigned back[M];
        partial part[M];
#pragma unroll
        for (int m = 0; m < M; m++) {
            samples[m] = terms[m * WARP];
            weight[m] = unit;
            back[m] = Format::receive_delay(samples[m]);
            asm volatile("" : "+r"(back[m])); /* or it is worked out for each quarter */
            part[m] = {Format::zero(), 0};
        }
        if (!KNOWN && plan.tables.receive.n_planes > 1) {
            bool heard = false;
#pragma unroll
            for (int m = 0; m < M; m++) {
                weight[m] *= terms[PIXELS + m * WARP];
                heard |= weight[m] != 0;
            }
            if (!__any_sync(ALL_LANES, heard))
                return;
        }
        if (quarters == ALL_QUARTERS && (KNOWN || IS_TUNED)) {
#pragma unroll
            for (int q = 0; q < N_QUARTERS; q++)
                add_quarter<!KNOWN>(part, back, at, q);
        } else {
#pragma unroll
            for (int q = 0; q < N_QUARTERS; q++)
                if (quarters >> q & 1)
                    add_quarter<!KNOWN>(part, back, at, q);
        }
#pragma unroll
        for (int m = 0; m < M; m++) {
            sum[m] = add_product(sum[m], Format::total(part[m].sum),
                                 turn_at(plan, samples[m], e.phase_rad, weight[m]));
            if (POWERS)
                power[m] = fmaf(part[m].power * fabsf(weight[m]), ROOTS ? fabsf(weight[m]) : unit,
                                power[m]);
        }
    }

    template <unsigned KNOWN>
    __device__ void add_entries(const staging &plan, staged_at &at, const work_list &list,
                                unsigned first, unsigned end)
    {
#pragma unroll 1
        for (const entry *e = list.entries + first; e < list.entries + end; e++) {
            add_entry<KNOWN>(plan, at, *e);
            at.terms += plan.entry_bytes;
            at.delay += plan.entry_bytes * DELAY_PER_BYTE;
        }
    }

    /* Entries first to end - 1, which are staged from the address `stage` on. */
    __device__ void add_stage(const staging &plan, unsigned stage, const work_list &list,
                              unsigned first, unsigned end)
    {
        if (!__any_sync(ALL_LANES, lit_quarters))
            return;
        staged_at at = {stage + terms_offset, stage * DELAY_PER_BYTE};
        unsigned plain_end = min(max(uniform(list.n_plain), first), end);
        const unsigned quarters = uniform(list.entries[0].unit_and_quarters) & ALL_QUARTERS;
        if constexpr (METHOD == SONO_METHOD_DAS) {
            switch (quarters) {
            case 1: add_entries<1>(plan, at, list, first, plain_end); break;
            case 3: add_entries<3>(plan, at, list, first, plain_end); break;
            case 7: add_entries<7>(plan, at, list, first, plain_end); break;
            default: add_entries<15>(plan, at, list, first, plain_end); break;
            }
        } else if (IS_TUNED && quarters == ALL_QUARTERS &&
                   !(POWERS && plan.tables.transmit.n_planes > 1)) {
            add_entries<15>(plan, at, list, first, plain_end);
        } else {
            plain_end = first;
        }
        add_entries<0>(plan, at, list, plain_end, end);
    }

    __device__ void add_to(portion work, const staging &plan, unsigned) const
    {
        const size_t first = blockIdx.z * sono_grid_size(&plan.scene.grid);
#pragma unroll
        for (int m = 0; m < M; m++) {
            const unsigned pixel = pixel_at(plan, place(m));
            if (pixel == NO_PIXEL)
                continue;
            add_atomically(work.out + first + pixel, {sum[m].x * gain[m], sum[m].y * gain[m]});
            if (POWERS && work.powers)
                atomicAdd(work.powers + first + pixel, power[m] * gain[m] * (ROOTS ? gain[m] : 1));
        }
    }
};

template <class Format, sono_method METHOD, template <int> class Copier, int THREADS, int M,
          int BLOCKS, template <class, sono_method, int, int> class Sums = pixel_sums>
__global__ void __launch_bounds__(THREADS, BLOCKS)
    sum_tile(const __grid_constant__ staging plan, portion work, division split)
{
    extern __shared__ __align__(128) char stages[];
    __shared__ work_list list;
    Copier<THREADS> copies;
    const assignment job = assign(plan.scene, work, split);
    const unsigned n_entries = list_work<Format, METHOD>(list, plan, job);
    if (n_entries == 0)
        return;

    auto stage_end = [&](unsigned first) { return min(first + plan.stage_entries, n_entries); };
    auto fetch = [&](unsigned first, unsigned into) {
        const copy *all = list.copies[0];
        copies.start(into, all + first * ENTRY_COPIES, all + stage_end(first) * ENTRY_COPIES);
    };
    unsigned stage = uniform(shared_address(stages));
    fetch(0, stage);
    Sums<Format, METHOD, M, THREADS * M> pixels;
    if (plan.tables.transmit.n_planes > 1)
        pixels.template load_transmits<true>(plan, job.bundle);
    else
        pixels.template load_transmits<false>(plan, job.bundle);

    const unsigned both_stages = 2 * stage + plan.stage_entries * plan.entry_bytes;
    for (unsigned i = 0; i < n_entries; i = stage_end(i), stage = both_stages - stage) {
        copies.finish();
        if (stage_end(i) < n_entries)
            fetch(stage_end(i), both_stages - stage);
        pixels.add_stage(plan, stage, list, i, stage_end(i));
    }
    pixels.add_to(work, plan, job.bundle);
}

} // namespace sono_das

#endif
