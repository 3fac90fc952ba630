/* The sums of cuda_views, whose arrays kernels/views/cuda/sums.cu lays out.
 * Threads: one for each pixel and view; a warp is a patch of 8 x 4 pixels, and a block a tile of
 *          4 x 4 patches. A thread keeps the legs of a chunk of receivers in registers while it
 * goes through the transmits. Neighbouring blocks are the views of one tile, which share its legs
 * in L2. Staged:  a block copies the samples that its tile reads to shared memory, a stage ahead.
 * Direct:  if those are too many, or before sm_80, threads read them through the L1 cache. Bound:
 * instruction issue, at seven for each staged sum, and the 8 bytes that each reads. */
#ifndef SONO_KERNELS_VIEWS_CUDA_SUM_TILES_CUH
#define SONO_KERNELS_VIEWS_CUDA_SUM_TILES_CUH

#include <limits.h>

#include "kernels/das/cuda/das_scene.cuh"
#include "kernels/views/cuda/packed_leg.cuh"
#include "model/refraction/views.h"

namespace
{

using namespace sono_das;
using namespace sono_views;

constexpr int CHUNK = 16, TILE_THREADS = 512;
constexpr unsigned HALF_ONE = 0x3C00; /* the bits of 1 as a half */

/* A stage holds a window of each of a chunk's traces, for each of some transmits. Two stages and
 * the lists fit 99 KB. */
constexpr int WINDOW = 96, STAGE_TRANSMITS = 4, MOST_STAGED_TRANSMITS = 128;

/* The value at a fraction f of the way to the next sample is start + (1 + f) step. */
struct alignas(8) entry {
    __half2 start, step;
};

/* A transmit or a receiver. */
struct alignas(16) terminal {
    unsigned row; /* in a path's table */
    int offset;   /* in the fixed point of a packed leg */
    float2 factor;
};

struct view_arrays {
    const packed_leg *send, *hear;
    const int2 *send_reach, *hear_reach;
    const entry *traces;
    bool is_folded;
};

struct shape {
    int n_transmits, n_receivers, n_samples;
    int spread; /* of the delays within a chunk, in samples */
    int lead,
        stride; /* the entries before a trace's first sample, and from one trace to the next */
    unsigned n_pixels, n_columns, n_lines;
    unsigned patch_width, tile_width, tiles_across, n_tiles;
    unsigned n_views;
    const terminal *transmits, *receivers;
    const float *peak; /* of the frame */
    float gain;        /* that the factors were divided by */
    view_arrays views[SONO_MAX_VIEWS];
};

/* A power of two that brings the frame's peak to 512 or less. Then 16 folded terms still fit a
 * half.
 */
__device__ float scale_for(float peak)
{
    int exponent;
    frexpf(peak, &exponent);
    return ldexpf(1, 9 - max(exponent, -110));
}

/* As volatile, a load stays ahead of the work that is to hide its latency. */
template <class T> __device__ T load_pair(const T *at)
{
    uint2 bits;
    asm volatile("ld.global.nc.v2.u32 {%0, %1}, [%2];" : "=r"(bits.x), "=r"(bits.y) : "l"(at));
    T value;
    memcpy((void *)&value, &bits, sizeof value);
    return value;
}

__device__ entry load_shared(const entry *at)
{
    const uint2 bits = *(const uint2 *)at;
    return {*(const __half2 *)&bits.x, *(const __half2 *)&bits.y};
}

__device__ bool is_lit(packed_leg leg) { return (*(const unsigned *)&leg.turn & 0x7FFF7FFF) != 0; }

/* 1 and the fraction of a delay, in both halves. */
__device__ __half2 one_and_fraction(unsigned delay, unsigned one)
{
    unsigned bits;
    asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(bits) : "r"(delay), "n"(ONE_SAMPLE - 1), "r"(one));
    return __low2half2(*(const __half2 *)&bits);
}

/* A tile's pixel for one of its threads. Off the grid it is the nearest one on it. */
__device__ unsigned find_pixel(bool &is_inside, const shape &s, unsigned tile, unsigned thread)
{
    const unsigned lane = thread % WARP, warp = thread / WARP;
    const bool is_row = s.patch_width == WARP;
    const unsigned column =
        tile % s.tiles_across * s.tile_width + (is_row ? thread : warp % 4 * 8 + lane % 8);
    const unsigned line =
        is_row ? tile / s.tiles_across : tile / s.tiles_across * 16 + warp / 4 * 4 + lane / 8;
    is_inside = column < s.n_columns && line < s.n_lines;
    return min(line, s.n_lines - 1) * s.n_columns + min(column, s.n_columns - 1);
}

/* reach[row][tile] is the least and the greatest delay of a table's lit pixels there. The first is
 * the greater if there are none. A warp takes one row of one tile, which is 32 x 16 pixels. */
__global__ void find_reach(int2 *reach, const packed_leg *table, unsigned n_rows,
                           const __grid_constant__ shape s)
{
    const size_t item = (size_t(blockIdx.x) * blockDim.x + threadIdx.x) / WARP;
    if (item >= size_t(n_rows) * s.n_tiles)
        return;
    const unsigned tile = unsigned(item % s.n_tiles), first_line = tile / s.tiles_across * 16;
    const packed_leg *column =
        table + item / s.n_tiles * s.n_pixels +
        min(tile % s.tiles_across * WARP + threadIdx.x % WARP, s.n_columns - 1);
    int least = INT_MAX, most = INT_MIN;
#pragma unroll
    for (unsigned i = 0; i < 16; i++) {
        const packed_leg leg = load_pair(column + min(first_line + i, s.n_lines - 1) * s.n_columns);
        least = is_lit(leg) ? min(least, leg.delay) : least;
        most = is_lit(leg) ? max(most, leg.delay) : most;
    }
    for (int apart = WARP / 2; apart; apart /= 2) {
        least = min(least, __shfl_xor_sync(ALL_LANES, least, apart));
        most = max(most, __shfl_xor_sync(ALL_LANES, most, apart));
    }
    if (threadIdx.x % WARP == 0)
        reach[item] = {least, most};
}

/* The sum over a chunk's receivers, as its products with the real and the imaginary part of each
 * receiver's turn. */
struct partial_sum {
    __half2 by_real = __float2half2_rn(0), by_imaginary = __float2half2_rn(0);

    __device__ void add(entry e, unsigned delay, __half2 real, __half2 imaginary, unsigned one)
    {
        const __half2 value = __hfma2(e.step, one_and_fraction(delay, one), e.start);
        by_real = __hfma2(value, real, by_real);
        by_imaginary = __hfma2(value, imaginary, by_imaginary);
    }

    __device__ float2 added_to(float2 sum, __half2 transmit_turn) const
    {
        const float2 a = __half22float2(by_real), b = __half22float2(by_imaginary);
        return add_product(sum, {a.x - b.y, a.y + b.x}, __half22float2(transmit_turn));
    }
};

/* ---- Direct ---- */

/* A chunk's receivers at one pixel. */
struct chunk_legs {
    unsigned places[CHUNK]; /* counted from the chunk's first trace, when the latest has delay 0 */
    __half2 turns[CHUNK];
    int latest;
};

/* Returns false if no pixel of the warp is heard. */
__device__ bool load_chunk(chunk_legs &c, const shape &s, const packed_leg *hear, int first)
{
    int delays[CHUNK], latest = INT_MIN;
#pragma unroll
    for (int i = 0; i < CHUNK; i++) {
        const int r = min(first + i, s.n_receivers - 1);
        const packed_leg leg = load_pair(hear + size_t(r) * s.n_pixels);
        delays[i] = leg.delay + __ldg(&s.receivers[r].offset);
        c.turns[i] = leg.turn; /* A receiver past the last has only zeros to read. */
        latest = is_lit(leg) ? max(latest, delays[i]) : latest;
    }
    c.latest = latest == INT_MIN ? 0 : latest;
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
        c.places[i] = min(max(delays[i] - c.latest, -s.spread * ONE_SAMPLE), 0) +
                      (i * s.stride + s.lead) * ONE_SAMPLE;
    return __any_sync(ALL_LANES, latest != INT_MIN);
}

/* A chunk's delays differ by less than the zeros between traces, so holding the transmit's keeps
 * all 16 reads inside the array. */
__device__ float2 sum_directly(const shape &s, const view_arrays &view, unsigned pixel,
                               unsigned one)
{
    const packed_leg *send = view.send + pixel;
    const int earliest = -2 * ONE_SAMPLE, last = (s.n_samples + s.spread) * ONE_SAMPLE;
    float2 sum = {0, 0};
    for (int first = 0; first < s.n_receivers; first += CHUNK) {
        chunk_legs c;
        if (!load_chunk(c, s, view.hear + pixel, first))
            continue;
        const int n = view.is_folded ? min(first + CHUNK, s.n_transmits) : s.n_transmits;
        const entry *traces = view.traces + size_t(first) * s.n_transmits * s.stride;
        packed_leg next = load_pair(send + size_t(__ldg(&s.transmits[0].row)) * s.n_pixels);
#pragma unroll 1
        for (int t = 0; t < n; t++, traces += CHUNK * s.stride) {
            /* The list of transmits has one more, whose row is read ahead and not used. */
            const packed_leg leg = next;
            next = load_pair(send + size_t(__ldg(&s.transmits[t + 1].row)) * s.n_pixels);
            if (!__any_sync(ALL_LANES, is_lit(leg)))
                continue;
            const int delay =
                min(max(leg.delay + __ldg(&s.transmits[t].offset) + c.latest, earliest), last);
            entry entries[CHUNK];
            partial_sum part;
#pragma unroll
            for (int i = 0; i < CHUNK; i++)
                entries[i] = load_pair(traces + ((c.places[i] + delay) >> FRACTION_BITS));
#pragma unroll
            for (int i = 0; i < CHUNK; i++)
                part.add(entries[i], c.places[i] + delay, __low2half2(c.turns[i]),
                         __high2half2(c.turns[i]), one);
            sum = part.added_to(sum, leg.turn);
        }
    }
    return sum;
}

/* ---- Staged ---- */

/* One terminal's delays in a tile. A pair's window starts at the sum of their starts. */
struct alignas(16) span {
    int start;  /* an even sample */
    int length; /* from there to the greatest delay, in fixed point; -1 if no pixel is lit */
    int shift;  /* takes a packed leg's delay to one from `start` */
    int index;  /* of the terminal */
};

__device__ span find_span(const terminal *terminals, int index, const int2 *reach, const shape &s,
                          unsigned tile)
{
    const terminal own = terminals[index];
    const int2 ends = reach[size_t(own.row) * s.n_tiles + tile];
    if (ends.x > ends.y)
        return {0, -1, 0, index};
    const int start = (ends.x + own.offset) >> FRACTION_BITS & ~1,
              shift = own.offset - start * ONE_SAMPLE;
    return {start, ends.y + shift, shift, index};
}

/* The sample goes to the upper half, where one instruction turns it into an address. A delay that
 * is not lit may be anything, and is held inside what has been copied. */
__device__ unsigned place_in_window(int delay, const span &within)
{
    const unsigned held = max(min(delay + within.shift, within.length), 0);
    return held + (held & ~(ONE_SAMPLE - 1U)) * ((1 << (16 - FRACTION_BITS)) - 1);
}

/* After the transmits that light the tile come some that do not, to fill the last stage and to be
 * read ahead. */
constexpr int MOST_SENDS = MOST_STAGED_TRANSMITS + STAGE_TRANSMITS;

struct staging {
    entry windows[2][STAGE_TRANSMITS][CHUNK][WINDOW];
    span sends[MOST_SENDS]; /* in order, with the offset of their traces for an index */
    alignas(16) unsigned rows[MOST_SENDS]; /* the offsets of their legs */
    span hears[CHUNK];
    int n_lit[MOST_STAGED_TRANSMITS / WARP], longest[2];
};

static_assert(sizeof(staging) <= 99 * 1024, "the shared memory of sm_86 and sm_89");

/* Lists the transmits that light the tile, and returns their number, or -1 if a window is too
 * short.
 */
__device__ int list_sends(staging &shared, const shape &s, const view_arrays &view, unsigned tile)
{
    const int i = (int)threadIdx.x;
    if (i < 2)
        shared.longest[i] = 0;
    if (i < MOST_SENDS) {
        shared.sends[i] = {0, -WINDOW * ONE_SAMPLE, 0, 0};
        shared.rows[i] = 0;
    }
    /* Those read what is left in the windows, which must be finite. */
    for (unsigned k = i; k < sizeof shared.windows / sizeof(uint4); k += TILE_THREADS)
        ((uint4 *)shared.windows)[k] = {0, 0, 0, 0};
    const span own =
        i < s.n_transmits ? find_span(s.transmits, i, view.send_reach, s, tile) : span{0, -1, 0, 0};
    const unsigned lit_lanes = __ballot_sync(ALL_LANES, own.length >= 0);
    if (i % WARP == 0 && i < MOST_STAGED_TRANSMITS)
        shared.n_lit[i / WARP] = __popc(lit_lanes);
    const int n_lit = __syncthreads_count(own.length >= 0);
    if (own.length >= 0) {
        int place = __popc(lit_lanes & ((1U << i % WARP) - 1));
        for (int warp = 0; warp < i / WARP; warp++)
            place += shared.n_lit[warp];
        shared.sends[place] = {own.start, own.length, own.shift, i * CHUNK * s.stride};
        shared.rows[place] = s.transmits[i].row * s.n_pixels;
        atomicMax(&shared.longest[0], own.length);
    }
    for (int r = i; r < s.n_receivers; r += TILE_THREADS)
        atomicMax(&shared.longest[1], find_span(s.receivers, r, view.hear_reach, s, tile).length);
    __syncthreads();
    return shared.longest[0] + shared.longest[1] < WINDOW * ONE_SAMPLE ? n_lit : -1;
}

/* A warp copies the windows of one receiver, two entries for each lane at a time. */
struct copier {
    const entry *from; /* this lane's part of that receiver's trace in transmit 0 */
    unsigned to;
    int start, room; /* the receiver's span, with the lane's place taken off its length */
};

constexpr unsigned TRANSMIT_BYTES = CHUNK * WINDOW * sizeof(entry),
                   STAGE_BYTES = STAGE_TRANSMITS * TRANSMIT_BYTES;

/* Beyond the record a window is all zeros, and may as well be the ones beside it. */
__device__ void copy_stage(const copier &c, const span *sends, unsigned stage_offset,
                           int last_start)
{
#if __CUDA_ARCH__ >= 800
#pragma unroll
    for (int k = 0; k < STAGE_TRANSMITS; k++) {
        const span send = sends[k];
        const entry *from =
            c.from + (send.index + min(max(send.start + c.start, -WINDOW - 2), last_start));
#pragma unroll
        for (int first = 0; first < WINDOW; first += 2 * WARP)
            asm volatile(
                "{ .reg .pred p; setp.ge.s32 p, %2, %3;"
                "@p cp.async.cg.shared.global [%0], [%1], 16; }"
                :
                : "r"(c.to + stage_offset + k * TRANSMIT_BYTES + first * (unsigned)sizeof(entry)),
                  "l"(from + first), "r"(send.length), "r"(first * ONE_SAMPLE - c.room)
                : "memory");
    }
#endif
}

/* One half of a turn in both halves of a register. A product with that can go to either of two
 * units, where one that picks the half itself can go to only one. */
__device__ __half2 both_halves(__half2 turn, unsigned selector)
{
    const unsigned bits = __byte_perm(*(const unsigned *)&turn, 0, selector);
    return *(const __half2 *)&bits;
}

/* The same pointer, which the compiler must now keep in registers and not work out at each use. */
template <class T> __device__ const T *pinned(const T *at)
{
    const size_t bits = (size_t)at;
    return (const T *)(size_t(kept(unsigned(bits >> 32))) << 32 | kept((unsigned)bits));
}

__device__ void await_stage()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

/* `one` gives the selectors too, so that the compiler cannot fold them into the products. */
__device__ float2 sum_staged(staging &shared, int n_lit, const shape &s, const view_arrays &view,
                             unsigned tile, unsigned pixel, unsigned one)
{
    static_assert(TILE_THREADS == CHUNK * WARP, "a warp for each receiver");
    /* These bits carry the sum of two fractions up to the sample. */
    constexpr unsigned CARRY = 0xFFFF & -ONE_SAMPLE, TO_BYTES = sizeof(entry) << 8;
    const int thread = (int)threadIdx.x, lane = thread % WARP, warp = thread / WARP;
    const unsigned windows = shared_address(shared.windows);
    const unsigned low_half = 0x1010 + one - HALF_ONE, high_half = 0x3232 + one - HALF_ONE;
    const packed_leg *send = pinned(view.send + pixel);
    float2 sum = {0, 0};
    for (int first = 0; first < s.n_receivers; first += CHUNK) {
        /* This barrier waits for the last chunk's sums too. A folded trace is zeros if its transmit
         * comes after its receiver, so a stage may run past n. */
        const int end = view.is_folded ? (first + CHUNK) * CHUNK * s.stride : INT_MAX;
        const int n = __syncthreads_count(thread < n_lit && shared.sends[thread].index < end);
        const span hear =
            find_span(s.receivers, min(first + warp, s.n_receivers - 1), view.hear_reach, s, tile);
        if (lane == 0)
            shared.hears[warp] = hear;
        if (!__syncthreads_or(hear.length >= 0) || n == 0)
            continue;
        const copier c = {pinned(view.traces + (size_t(first) * s.n_transmits + warp) * s.stride +
                                 s.lead + 2 * lane),
                          kept(windows + (warp * WINDOW + 2 * lane) * (unsigned)sizeof(entry)),
                          hear.start, max(hear.length, 0) - 2 * lane * ONE_SAMPLE};
        copy_stage(c, shared.sends, 0, s.stride - s.lead);
        unsigned places[CHUNK];
        __half2 reals[CHUNK], imaginaries[CHUNK];
#pragma unroll
        for (int i = 0; i < CHUNK; i++) {
            const span own = shared.hears[i];
            const packed_leg leg = load_pair(view.hear + size_t(own.index) * s.n_pixels + pixel);
            places[i] = place_in_window(leg.delay, own) + CARRY + (i * WINDOW << 16);
            reals[i] = both_halves(leg.turn, low_half);
            imaginaries[i] = both_halves(leg.turn, high_half);
        }
        packed_leg legs[STAGE_TRANSMITS];
#pragma unroll
        for (int k = 0; k < STAGE_TRANSMITS; k++)
            legs[k] = load_pair(send + shared.rows[k]);
        unsigned stage_offset = 0;
#pragma unroll 1
        for (int t = 0; t < n; t += STAGE_TRANSMITS, stage_offset = STAGE_BYTES - stage_offset) {
            const int next = t + STAGE_TRANSMITS;
            unsigned delays[STAGE_TRANSMITS];
            __half2 turns[STAGE_TRANSMITS];
#pragma unroll
            for (int k = 0; k < STAGE_TRANSMITS; k++) {
                const span own = shared.sends[t + k];
                delays[k] = place_in_window(legs[k].delay, own);
                turns[k] = own.length >= 0 ? legs[k].turn : __float2half2_rn(0);
                legs[k] = load_pair(send + shared.rows[next + k]);
            }
            await_stage();
            if (next < n)
                copy_stage(c, shared.sends + next, STAGE_BYTES - stage_offset, s.stride - s.lead);
#pragma unroll
            for (int k = 0; k < STAGE_TRANSMITS; k++) {
                partial_sum part;
#pragma unroll
                for (int i = 0; i < CHUNK; i++) {
                    const unsigned place = places[i] + delays[k];
                    const entry *e =
                        shared_at<entry>(__dp2a_lo(place, TO_BYTES, windows + stage_offset));
                    part.add(load_shared(e + k * CHUNK * WINDOW), place, reals[i], imaginaries[i],
                             one);
                }
                sum = part.added_to(sum, turns[k]);
            }
        }
    }
    return sum;
}

/* `one` is HALF_ONE. As an argument it stays in a register. */
__global__ void __launch_bounds__(TILE_THREADS, 1)
    sum_views(float2 *out, const __grid_constant__ shape s, bool may_stage, unsigned one,
              unsigned first_block)
{
    extern __shared__ __align__(16) char shared_bytes[];
    staging &shared = *(staging *)shared_bytes;
    const unsigned block = first_block + blockIdx.x;
    const unsigned v = block % s.n_views, tile = block / s.n_views;
    const view_arrays &view = s.views[v];
    bool is_inside;
    const unsigned pixel = find_pixel(is_inside, s, tile, threadIdx.x);
    const int n_lit = may_stage ? list_sends(shared, s, view, tile) : -1;
    float2 sum = {0, 0};
    if (n_lit >= 0)
        sum = sum_staged(shared, n_lit, s, view, tile, pixel, one);
    else if (__any_sync(ALL_LANES, is_inside))
        sum = sum_directly(s, view, pixel, one);
    if (is_inside)
        out[size_t(v) * s.n_pixels + pixel] = add_scaled({0, 0}, sum, s.gain / scale_for(*s.peak));
}

} // namespace

#endif
