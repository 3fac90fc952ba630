/* gather_frames: the sums of das_gather.cuh. Reference: sono_das_ref.
 * Layout:  packed frames in lines; complex64 [frame][pixel] out. A patch's window of a row is
 *          copied whole into one of a ring of buffers in shared memory.
 * Threads: a block for each patch, share of the rows and one or more chunks of frames. A thread has
 *          two pixels of one or two chunks, or one of four. It keeps a group's receive terms in
 *          registers over all the transmits, sums a row in the samples' own precision, and applies
 *          the transmit's turn in float32.
 * Bound:   shared memory, of which a sum reads 8 bytes, or 16 in float32. Instruction issue is
 *          close behind: a sum takes under seven instructions, or eleven with a single frame or
 *          with integers. */
#ifndef SONO_KERNELS_DAS_CUDA_GATHER_DAS_GATHER_KERNEL_CUH
#define SONO_KERNELS_DAS_CUDA_GATHER_DAS_GATHER_KERNEL_CUH

#include <cuda_pipeline_primitives.h>
#include <type_traits>

#include "kernels/das/cuda/das_pieces.cuh"
#include "kernels/das/cuda/das_tensor_hopper.cuh"
#include "kernels/das/cuda/gather/das_gather.cuh"

namespace das_gather
{

using sono_das::shared_at, sono_das::WARP;

constexpr unsigned MOST_BUFFERS = 4;

/* Shared memory starts with this, and the buffers follow. */
struct alignas(LINE_BYTES) ring_head {
    uint64_t filled[MOST_BUFFERS]; /* barriers */
    unsigned n_finished[MOST_BUFFERS];
};

/* The windows of a block's rows, one after another. All threads call begin and end in turn. */
template <int CHUNKS> struct window_ring {
    const char *lines; /* of the first chunk */
    size_t chunk_bytes;
    const row_window *windows;
    unsigned n_windows, n_buffers, window_bytes;
    unsigned head; /* its address */
    unsigned buffer = 0;

    __device__ unsigned address_of(unsigned index) const
    {
        return head + sizeof(ring_head) + index * CHUNKS * window_bytes;
    }

    __device__ row_window window_at(unsigned i) const
    {
        const uint2 bits = __ldg((const uint2 *)windows + min(i, n_windows - 1));
        return {bits.x, bits.y};
    }

#if __CUDA_ARCH__ >= 900
    /* The last warp to finish with a buffer has the copy engine fill it again, so that no warp
     * waits for another. */
    unsigned lap = 0;
    row_window refill = {};

    __device__ void fill(unsigned index, row_window from) const
    {
        const unsigned barrier = head + index * sizeof(uint64_t);
        hopper::barrier_expect(barrier, CHUNKS * from.n_bytes);
        const char *first = lines + (size_t)from.first_line * LINE_BYTES;
#pragma unroll
        for (int c = 0; c < CHUNKS; c++)
            hopper::copy_bytes(address_of(index) + c * window_bytes, first + c * chunk_bytes,
                               from.n_bytes, barrier);
    }

    __device__ void start()
    {
        const row_window first = window_at(threadIdx.x % MOST_BUFFERS);
        if (threadIdx.x < n_buffers) {
            shared_at<ring_head>(head)->n_finished[threadIdx.x] = 0;
            hopper::barrier_init(head + threadIdx.x * sizeof(uint64_t), 1);
            hopper::publish_barriers();
        }
        __syncthreads();
        if (threadIdx.x < min(n_buffers, n_windows))
            fill(threadIdx.x, first);
        __syncwarp();
    }

    __device__ unsigned begin(unsigned i)
    {
        refill = window_at(i + n_buffers);
        hopper::barrier_wait(head + buffer * sizeof(uint64_t), lap);
        return address_of(buffer);
    }

    __device__ void end(unsigned i)
    {
        const unsigned last = blockDim.x / WARP - 1;
        __syncwarp();
        if (i + n_buffers < n_windows && hopper::elected()) {
            unsigned before;
            asm volatile("atom.acq_rel.cta.shared.inc.u32 %0, [%1], %2;"
                         : "=r"(before)
                         : "r"(head + (unsigned)offsetof(ring_head, n_finished) + 4 * buffer),
                           "r"(last)
                         : "memory");
            if (before == last)
                fill(buffer, refill);
        }
        __syncwarp();
        if (++buffer == n_buffers) {
            buffer = 0;
            lap ^= 1;
        }
    }
#else
    /* Two buffers: all threads copy the next window while they sum this one. */
    row_window next = {};

    __device__ void fill(unsigned index, row_window from) const
    {
        const char *first = lines + (size_t)from.first_line * LINE_BYTES;
#pragma unroll 2
        for (unsigned at = threadIdx.x * SLOT_BYTES; at < from.n_bytes;
             at += blockDim.x * SLOT_BYTES)
#pragma unroll
            for (int c = 0; c < CHUNKS; c++)
                __pipeline_memcpy_async(shared_at<char>(address_of(index) + c * window_bytes + at),
                                        first + c * chunk_bytes + at, SLOT_BYTES);
        __pipeline_commit();
    }

    __device__ void start()
    {
        fill(0, window_at(0));
        next = window_at(1);
    }

    __device__ unsigned begin(unsigned i)
    {
        __pipeline_wait_prior(0);
        __syncthreads();
        if (i + 1 < n_windows)
            fill(buffer ^ 1, next);
        next = window_at(i + 2);
        return address_of(buffer);
    }

    __device__ void end(unsigned) { buffer ^= 1; }
#endif
};

/* A chunk's sum over a row, in half precision. */
template <int N_FRAMES> struct half_sum {
    static constexpr int FRAMES = N_FRAMES;
    struct alignas(4 * FRAMES) sample {
        unsigned frames[FRAMES]; /* not half2, which the compiler would move one at a time */
    };
    half2 by_cos[FRAMES] = {}, by_sin[FRAMES] = {};

    /* past_one is 1 plus the fraction of a sample. */
    __device__ void add(sample before, sample after, half2 past_one, half2 turn)
    {
        const half2 fraction = __hsub2(past_one, __float2half2_rn(1));
#pragma unroll
        for (int f = 0; f < FRAMES; f++) {
            const half2 a = from_bits(before.frames[f]), b = from_bits(after.frames[f]);
            const half2 z = __hfma2(__hsub2(b, a), fraction, a);
            by_cos[f] = __hfma2(z, __low2half2(turn), by_cos[f]);
            by_sin[f] = __hfma2(z, __high2half2(turn), by_sin[f]);
        }
    }

    __device__ float2 total(int f) const
    {
        return __half22float2(
            __hfma2(__lowhigh2highlow(by_sin[f]), __floats2half2_rn(-1, 1), by_cos[f]));
    }
};

struct float_sum {
    static constexpr int FRAMES = 2;
    struct alignas(16) sample {
        float2 frames[FRAMES];
    };
    float2 sums[FRAMES] = {};

    __device__ void add(sample before, sample after, half2 past_one, half2 turn)
    {
        const float fraction = __low2float(past_one) - 1;
#pragma unroll
        for (int f = 0; f < FRAMES; f++) {
            const float2 a = before.frames[f], b = after.frames[f];
            const float2 z = {fmaf(fraction, b.x - a.x, a.x), fmaf(fraction, b.y - a.y, a.y)};
            sums[f] = sono_das::add_product(sums[f], z, __half22float2(turn));
        }
    }

    __device__ float2 total(int f) const { return sums[f]; }
};

/* Of 16-bit samples. They are interpolated exactly, with shares of 8 bits. The result is offset to
 * lie between 0 and 2^24, where the bits of a whole number are those of a float, 2^149 times
 * smaller. */
struct integer_sum {
    static constexpr int FRAMES = 4, OFFSET = 1 << 23;
    static constexpr float WHOLE_SHARE = 255, TURN_GAIN = 0x1p15f;
    using sample = half_sum<FRAMES>::sample;
    float2 sums[FRAMES] = {}, turns = {};

    __device__ void add(sample before, sample after, half2 past_one, half2 turn)
    {
        /* From 1024 to 2048, a half is rounded to a whole number, which is in its low bits. */
        const half2 rounded =
            __hfma2(past_one, __floats2half2_rn(-WHOLE_SHARE, WHOLE_SHARE),
                    __floats2half2_rn(1024 + 2 * WHOLE_SHARE, 1024 - WHOLE_SHARE));
        const unsigned shares = __byte_perm(bits_of(rounded), 0, 0x20);
        const float2 w = __half22float2(turn * __float2half2_rn(TURN_GAIN));
        turns = {turns.x + w.x, turns.y + w.y};
#pragma unroll
        for (int f = 0; f < FRAMES; f++) {
            const auto interpolate = [&](unsigned part) {
                int value;
                asm("dp2a.lo.s32.u32 %0, %1, %2, %3;"
                    : "=r"(value)
                    : "r"(__byte_perm(before.frames[f], after.frames[f], part)), "r"(shares),
                      "n"(OFFSET));
                return __int_as_float(value);
            };
            sums[f] = sono_das::add_product(sums[f], {interpolate(0x5410), interpolate(0x7632)}, w);
        }
    }

    __device__ float2 total(int f) const
    {
        constexpr float TO_SAMPLES = float(0x1p149 / WHOLE_SHARE / TURN_GAIN),
                        OF_OFFSET = OFFSET / WHOLE_SHARE / TURN_GAIN;
        return {fmaf(sums[f].x, TO_SAMPLES, OF_OFFSET * (turns.y - turns.x)),
                fmaf(sums[f].y, TO_SAMPLES, OF_OFFSET * (-turns.x - turns.y))};
    }
};

/* One leg at a thread's pixels. */
template <int PIXELS> struct alignas(PIXELS * sizeof(term)) leg_terms {
    term at[PIXELS];

    __device__ leg_terms load() const
    {
        if constexpr (PIXELS == 1) {
            const uint2 bits = __ldg((const uint2 *)this);
            return {{{bits.x, bits.y}}};
        } else {
            const uint4 bits = __ldg((const uint4 *)this);
            return {{{bits.x, bits.y}, {bits.z, bits.w}}};
        }
    }

    /* Zero if the leg has no weight at any of them. */
    __device__ unsigned turns() const { return at[0].turn | at[PIXELS - 1].turn; }
};

/* The last chunk is summed as Last. If that has fewer frames, its slots hold copies of them. */
template <class Sum, int PIXELS, int CHUNKS, class Last = Sum> struct pixel_sums {
    using terms = leg_terms<PIXELS>;
    using ring_type = window_ring<CHUNKS>;
    using sample = typename Sum::sample;
    using last_sample = typename Last::sample;
    static constexpr int TRANSMITS = SLOT_BYTES / sizeof(sample),
                         COPIES = Sum::FRAMES / Last::FRAMES;
    static constexpr int BEFORE_LAST = (CHUNKS - 1) * Sum::FRAMES,
                         FRAMES = BEFORE_LAST + Last::FRAMES;

    /* One logical operation puts these between the parts of a delay. The low half is then the
     * half-precision number 1 + fraction, but for its sign, and the bits from ADDRESS_SHIFT up are
     * an address. */
    static constexpr unsigned ONE = 0x3C00, ADDRESS_SHIFT = LINE_SHIFT - 7;
    unsigned between[TRANSMITS];

    float2 sums[PIXELS][FRAMES] = {};
    terms heard[GROUP_RECEIVERS];

    __device__ pixel_sums()
    {
#pragma unroll
        for (int t = 0; t < TRANSMITS; t++) {
            const unsigned place =
                first_slot() * TRANSMITS + (first_in_set(TRANSMITS) + t) % TRANSMITS;
            between[t] = sono_das::kept(place * sizeof(sample) << ADDRESS_SHIFT | ONE);
        }
    }

    /* Returns whether the group has weight at any pixel of the thread. */
    __device__ bool load_group(const terms *first)
    {
        unsigned turns = 0;
#pragma unroll
        for (int k = 0; k < GROUP_RECEIVERS; k++) {
            heard[k] = first[k * blockDim.x].load();
            turns |= heard[k].turns();
        }
        return turns;
    }

    __device__ void add_transmit(unsigned buffer, unsigned window_bytes, const terms &sent, int t)
    {
#pragma unroll
        for (int m = 0; m < PIXELS; m++) {
            Sum row[CHUNKS]; /* one more than is used */
            Last last;
#pragma unroll
            for (int k = 0; k < GROUP_RECEIVERS; k++) {
                const term back = heard[k].at[m];
                const unsigned word = sono_das::keep_and_set(
                    sono_das::add_three(back.delay, sent.at[m].delay, buffer << ADDRESS_SHIFT),
                    ~CARRY_MASK, between[t]);
                const half2 past_one = __low2half2(from_bits(word));
                const unsigned address =
                    (word >> ADDRESS_SHIFT) - (ONE >> ADDRESS_SHIFT) + k * SLOT_BYTES;
                const auto add = [&](auto &sum, unsigned first) {
                    using type = typename std::remove_reference_t<decltype(sum)>::sample;
                    sum.add(*shared_at<type>(first), *shared_at<type>(first + LINE_BYTES),
                            TRANSMITS > 2 ? __habs2(past_one) : past_one, from_bits(back.turn));
                };
#pragma unroll
                for (int c = 0; c < CHUNKS - 1; c++)
                    add(row[c], address + c * window_bytes);
                add(last, address + (CHUNKS - 1) * window_bytes +
                              first_in_set(COPIES) * (unsigned)sizeof(last_sample));
            }
            const float2 turn = __half22float2(from_bits(sent.at[m].turn));
#pragma unroll
            for (int i = 0; i < FRAMES; i++)
                sums[m][i] = sono_das::add_product(sums[m][i],
                                                   i < BEFORE_LAST
                                                       ? row[i / Sum::FRAMES].total(i % Sum::FRAMES)
                                                       : last.total(i % Last::FRAMES),
                                                   turn);
        }
    }

    __device__ void add_rows(const patch_tables &g, size_t patch, const row_legs *legs,
                             ring_type &ring)
    {
        const terms *all_sent =
            (const terms *)g.sent + patch * g.n_sets * TRANSMITS * blockDim.x + threadIdx.x;
        const terms *all_heard = (const terms *)g.heard +
                                 patch * g.n_groups * GROUP_RECEIVERS * blockDim.x + threadIdx.x;
        asm("" : "+l"(all_sent), "+l"(all_heard)); /* or they are worked out for every row */
        const auto legs_at = [&](unsigned i) {
            const unsigned bits = __ldg((const unsigned *)legs + min(i, ring.n_windows - 1));
            return row_legs{uint16_t(bits), uint16_t(bits >> 16)};
        };
        row_legs next = legs_at(0), after_next = legs_at(1);
        terms sent[TRANSMITS], sent_next[TRANSMITS];
        const auto load_next_set = [&] {
#pragma unroll
            for (int t = 0; t < TRANSMITS; t++)
                sent_next[t] = all_sent[(next.set * TRANSMITS + t) * blockDim.x].load();
        };
        load_next_set();
        ring.start();
        for (unsigned i = 0; i < ring.n_windows;) {
            const unsigned group = next.group;
            const bool hears = load_group(all_heard + group * GROUP_RECEIVERS * blockDim.x);
#pragma unroll 1
            do {
                unsigned turns = 0;
#pragma unroll
                for (int t = 0; t < TRANSMITS; t++) {
                    sent[t] = sent_next[t];
                    turns |= sent[t].turns();
                }
                next = after_next;
                after_next = legs_at(i + 2);
                load_next_set();
                const unsigned buffer = ring.begin(i);
                if (__any_sync(ALL_LANES, hears && turns))
#pragma unroll
                    for (int t = 0; t < TRANSMITS; t++)
                        add_transmit(buffer, ring.window_bytes, sent[t], t);
                ring.end(i);
            } while (++i < ring.n_windows && next.group == group);
        }
    }

    __device__ void write(const gather_job &work, size_t patch, unsigned first_frame) const
    {
#pragma unroll
        for (int m = 0; m < PIXELS; m++) {
            const int pixel =
                __ldg(work.tables.pixels + (patch * PIXELS + m) * blockDim.x + threadIdx.x);
            float scales[FRAMES];
#pragma unroll
            for (int i = 0; i < FRAMES; i++)
                scales[i] = work.frames.output_scales[min(first_frame + i, work.n_frames - 1)];
#pragma unroll
            for (int i = 0; i < FRAMES; i++) {
                if (pixel < 0 || first_frame + i >= work.n_frames)
                    continue;
                const float2 sum = sums[m][i];
                const float2 value = {sum.x * scales[i], sum.y * scales[i]};
                float2 *out = work.out + (size_t)(first_frame + i) * work.tables.n_pixels + pixel;
                if (work.n_shares > 1)
                    sono_das::add_atomically(out, value);
                else
                    *out = value;
            }
        }
    }
};

/* Whether a last chunk of one or two frames reads only those. */
template <class Sum> constexpr bool SHORTENS_LAST_CHUNK = std::is_same_v<Sum, half_sum<4>>;

/* grid.x counts the blocks that go together and then the patches, grid.y the shares, and grid.z the
 * further frames. */
template <class Sum, int PIXELS, int CHUNKS>
__global__ void __launch_bounds__(MOST_THREADS, 1)
    gather_frames(const __grid_constant__ gather_job work)
{
    extern __shared__ ring_head head[];
    const patch_tables &g = work.tables;
    /* Deep patches go first: behind an f-number they have the most to do. */
    const unsigned block = work.first_block + blockIdx.x;
    const size_t patch = (work.n_blocks - 1 - block) / work.n_together;
    const unsigned chunk = (blockIdx.z * work.n_together + block % work.n_together) * CHUNKS;
    if (chunk * Sum::FRAMES >= work.n_frames)
        return;
    const size_t n_live = g.n_live[patch];
    const unsigned first = unsigned(n_live * blockIdx.y / work.n_shares);
    const unsigned end = unsigned(n_live * (blockIdx.y + 1) / work.n_shares);
    const auto sum_with = [&](auto pixels) {
        typename decltype(pixels)::ring_type ring = {
            (const char *)first_line_of(work.frames, chunk),
            work.frames.n_traces * work.frames.pitch_samples * SLOT_BYTES,
            g.windows + patch * g.n_rows + first,
            end - first,
            work.n_buffers,
            g.longest_lines * LINE_BYTES,
            sono_das::shared_address(head)};
        if (first < end)
            pixels.add_rows(g, patch, g.legs + patch * g.n_rows + first, ring);
        pixels.write(work, patch, chunk * Sum::FRAMES);
    };
    if constexpr (SHORTENS_LAST_CHUNK<Sum>) {
        const int n_in_last = int(work.n_frames - (chunk + CHUNKS - 1) * Sum::FRAMES);
        if constexpr (CHUNKS > 1)
            if (n_in_last <= 0)
                return sum_with(pixel_sums<Sum, PIXELS, CHUNKS - 1>());
        if (n_in_last == 1)
            return sum_with(pixel_sums<Sum, PIXELS, CHUNKS, half_sum<1>>());
        if (n_in_last == 2)
            return sum_with(pixel_sums<Sum, PIXELS, CHUNKS, half_sum<2>>());
    }
    sum_with(pixel_sums<Sum, PIXELS, CHUNKS>());
}

} // namespace das_gather

#endif
