/* A few frames on a coarse grid, where a cell's delays span more samples than a window holds.
 * These are inner loops for das_planes.h, for linear interpolation and SONO_METHOD_DAS.
 *
 * Polyphase: of two neighbouring samples one is even and one is odd. With those in separate cache
 *            lines, the same four permutes reach twice as far. Two vectors share a window.
 * Complex:   each pixel loads both of its samples in 16 bytes, wherever they lie.
 * Bound:     the vector ports, and the second cache's rate. A vector of sums takes 17 to 19
 *            operations from polyphase blocks, and 7 more for each register past two. From complex
 *            samples it takes 23 with AVX2 and 30 with AVX-512. Two frames share about 5 of those.
 */
#ifndef SONO_KERNELS_DAS_CPU_DAS_COARSE_H
#define SONO_KERNELS_DAS_CPU_DAS_COARSE_H

#include "kernels/das/cpu/das_receivers.h"

#if HAS_POLYPHASE

/* Registers of each plane that a window may take. */
enum { MAX_REGISTERS = 4, BLOCK_FLOATS = 4 * LANES };

_Static_assert(STRIP - LANES == 0, "a vector holds the starts of a strip's windows");
_Static_assert(SONO_POLYPHASE_PAD > MAX_REGISTERS * LANES,
               "a window outside the record must read zeros");

/* Where a pair of legs starts to read a trace. */
typedef struct {
    _Alignas(vf) int32_t block[STRIP]; /* in floats, from the first trace */
    /* The first sample's lane in that block, plus 2^23. Adding a delay to it rounds the sum to a
     * whole number in the lowest bits, which is an index. */
    float origin[STRIP];
    uint32_t lanes_before[STRIP]; /* a bit for each */
} window_starts;

/* The lanes of a plane's line from the window's first on, and those before it from a later line. */
static inline vf load_wrapped(const float *line, size_t n_later, uint32_t lanes_before)
{
    return load_over(*(const vf *)line, line + n_later * BLOCK_FLOATS, lanes_before);
}

/* Each lane's entry of a window, for the vectors that share it. Lines are loaded whole, as a load
 * across two takes twice as long. A window of n registers lies in n + 1 lines, but a permute
 * ignores an index's upper bits, so the end can go in the lanes that the start leaves free. With
 * n_registers above 2, n_read says how many are needed. */
SPECIALISED void look_up_window(vf found[WINDOW_VECTORS], const float *line,
                                const vi index[WINDOW_VECTORS], vi origin, uint32_t lanes_before,
                                int n_registers, int n_read)
{
    vf low = n_registers == 1 ? *(const vf *)line : load_wrapped(line, 2, lanes_before);
    vf high = *(const vf *)(line + BLOCK_FLOATS);
    IN_REGISTER(low);
    IN_REGISTER(high);
    UNROLLED
    for (int v = 0; v < WINDOW_VECTORS; v++)
        found[v] = look_up_wide(low, high, index[v]);
    UNROLLED
    for (int n = 2; n < n_registers; n++) {
        if (n > 2 && n >= n_read)
            break;
        vf more = load_wrapped(line + n * (size_t)BLOCK_FLOATS, 1, lanes_before);
        UNROLLED
        for (int v = 0; v < WINDOW_VECTORS; v++)
            found[v] = look_up_from(found[v], more, index[v], origin + n * LANES);
    }
}

SPECIALISED void add_by_phases(visit to, const receivers *b, const trace_rows *in, int n_registers,
                               int n_read, int n_frames)
{
    enum { N = WINDOW_VECTORS };
    const size_t n_traces = in->end - in->begin, frame_floats = in->frame_floats;
    const float *traces = in->re;
    vf two = (vf){0} + 2;
    IN_REGISTER(two); /* or GCC would add, and then subtract */
    window_starts starts[CELL_VECTORS / N];
    const vi rows = ((vi){EACH_LANE(LANE_NUMBER)} - (int32_t)in->begin) * (int32_t)in->row_floats;
    for (int first = 0; first < CELL_VECTORS; first += N) {
        vi sample = (vi)load((const float *)b->vector_first[first]) + to.head->vector_first[first];
        vi at = clamp(sample >> 1, 1 - SONO_POLYPHASE_PAD, in->last_delay / 2 + 1),
           lane = at & (LANES - 1);
        window_starts *start = &starts[first / N];
        *(vi *)start->block = rows + 4 * (at - lane);
        *(vf *)start->origin = to_float(lane) + 0x1p23F;
        *(vi *)start->lanes_before = (1 << lane) - 1;
    }
    ROLLED
    for (int first = 0; first < CELL_VECTORS; first += N) {
        vf transmit[N];
        complex_lanes sum[2][N] = {0};
        UNROLLED
        for (int v = 0; v < N; v++)
            transmit[v] = half_delay_samples(to.term, first + v);
        trickle ahead = start_trickle(in->ahead, in->n_due, n_traces, N * n_frames);
        const open_term *open = &b->open[in->begin][first];
        const window_starts *start = &starts[first / N];
        ROLLED
        for (size_t k = in->begin, end = in->end; k < end; k++, open += CELL_VECTORS) {
            vi even[N], odd[N];
            vf share[N];
            const vf origin = start->origin[k] - (vf){0};
            IN_POINTER(open);
            prefetch_turn(&ahead, N * n_frames);
            UNROLLED
            for (int v = 0; v < N; v++) {
                vf half = transmit[v] + open[v].delay_samples;
                even[v] = (vi)sum_to_nearest(origin, half);
                odd[v] = (vi)sum_rounded_down(origin, half);
                /* Half of the odd sample's, which is why that is stored doubled. */
                share[v] = (vf)magnitude_bits(from_nearest(half));
            }
            UNROLLED
            for (int frame = 0; frame < n_frames; frame++) {
                const float *block = traces + frame * frame_floats + start->block[k];
                IN_POINTER(block);
                vf x[4][N];
                UNROLLED
                for (int plane = 0; plane < 4; plane++)
                    look_up_window(x[plane], block + plane * (size_t)LANES, plane < 2 ? even : odd,
                                   (vi)origin, start->lanes_before[k], n_registers, n_read);
                UNROLLED
                for (int v = 0; v < N; v++) {
                    complex_lanes value = {x[0][v] + share[v] * (x[2][v] - two * x[0][v]),
                                           x[1][v] + share[v] * (x[3][v] - two * x[1][v])};
                    add_product(&sum[frame][v], value, open[v].phasor);
                }
            }
        }
        UNROLLED
        for (int i = 0; i < n_frames * N; i++)
            add_transmit(in_frame(to, i / N), first + i % N, sum[i / N][i % N], (vf){0},
                         SONO_METHOD_DAS);
    }
}

static inline vi place_in_blocks(vi at) { return 4 * at - 3 * (at & (LANES - 1)); }

/* For the rare cell whose delays fit no window. */
static __attribute__((noinline)) void add_by_gathering(visit to, const receivers *b,
                                                       const trace_rows *in, size_t frame)
{
    ROLLED
    for (int v = 0; v < CELL_VECTORS; v++) {
        split_sum sum = {0};
        const float *row = in->re + frame * in->frame_floats;
        ROLLED
        for (size_t k = in->begin; k < in->end; k++, row += in->row_floats) {
            vu delay = to.term->delay[v] + b->terms[k].delay[v];
            vi n = clamp(whole_samples(delay) + (to.head->vector_first[v] + b->vector_first[v][k]),
                         -2, in->last_delay);
            vf f = fraction(delay), share = (vf)choose((n & 1) != 0, (vi)(1 - f), (vi)f);
            vi even = place_in_blocks((n + 1) >> 1), odd = place_in_blocks(n >> 1) + 2 * LANES;
            vf re = gather(row, even), im = gather(row + LANES, even);
            complex_lanes value = {re + share * (0.5F * gather(row, odd) - re),
                                   im + share * (0.5F * gather(row + LANES, odd) - im)};
            add_split(&sum, value, b->open[k][v].phasor);
        }
        add_transmit(in_frame(to, frame), v, joined(sum), (vf){0}, SONO_METHOD_DAS);
    }
}

SPECIALISED void add_by_window(visit to, const receivers *b, const trace_rows *in, int n_read,
                               int n_frames)
{
    if (n_read == 1)
        add_by_phases(to, b, in, 1, 1, n_frames);
    else if (n_read == 2)
        add_by_phases(to, b, in, 2, 2, n_frames);
    else
        add_by_phases(to, b, in, MAX_REGISTERS, n_read, n_frames);
}

/* For one frame or two. */
static __attribute__((noinline)) void add_polyphase_strip(visit to, const receivers *b,
                                                          const trace_rows *in, bool has_two)
{
    /* The nearest even sample may be the later one. */
    unsigned spread = to.head->vector_spread + b->vector_spread + (1U << SPREAD_BITS);
    int n_read = (int)sono_ceil_div(spread, 2 * LANES << SPREAD_BITS);
    if (n_read > MAX_REGISTERS)
        for (int frame = 0; frame <= has_two; frame++)
            add_by_gathering(to, b, in, frame);
    else if (!has_two)
        add_by_window(to, b, in, n_read, 1);
    else
        add_by_window(to, b, in, n_read, 2);
}

#endif

/* The lanes of a real and an imaginary vector, from complex numbers for the even and the odd lanes.
 */
#define REAL_OF_BOTH(i) ((i) % 2 ? (i)-1 + LANES : (i))
#define IMAGINARY_OF_BOTH(i) ((i) % 2 ? (i) + LANES : (i) + 1)

SPECIALISED void add_by_pixel(visit to, const receivers *b, const trace_rows *in, int n_frames)
{
    enum { PAD = 2 };
    _Alignas(vf) int32_t start[CELL_VECTORS][STRIP], at[STRIP][CELL_VECTORS][LANES];
    vf fractions[STRIP][CELL_VECTORS];
    vu transmit[CELL_VECTORS];
    const vu last = (vu)every_lane(in->last_delay) + PAD;
    UNROLLED
    for (int v = 0; v < CELL_VECTORS; v++) {
        transmit[v] = to.term->delay[v];
        for (int k = 0; k < STRIP; k += LANES)
            *(vi *)(start[v] + k) =
                (vi)load((const float *)b->vector_first[v] + k) + (to.head->vector_first[v] + PAD);
    }
    const term *terms = b->terms;
    ROLLED
    for (size_t k = in->begin, end = in->end; k < end; k++) {
        UNROLLED
        for (int v = 0; v < CELL_VECTORS; v++) {
            vu delay = transmit[v] + terms[k].delay[v];
            /* What lies before the record wraps round, and reads the zeros after it. */
            *(vu *)at[k][v] = min_unsigned((vu)(whole_samples(delay) + start[v][k]), last);
            fractions[k][v] = fraction(delay);
        }
    }
    ROLLED
    for (int v = 0; v < CELL_VECTORS; v++) {
        /* For each frame, the even pixels and then the odd. */
        vf by_re[2][2] = {0}, by_im[2][2] = {0};
        const float *row = in->re - 2 * (size_t)PAD;
        trickle ahead = start_trickle(in->ahead, in->n_due, in->end - in->begin, n_frames);
        ROLLED
        for (size_t k = in->begin; k < in->end; k++, row += in->row_floats) {
            prefetch_turn(&ahead, n_frames);
            UNROLLED
            for (int odd = 0; odd < 2; odd++) {
                vf f = load_doubled(&fractions[k][v], odd);
                vf re = load_doubled(&b->open[k][v].phasor.re, odd);
                vf im = load_doubled(&b->open[k][v].phasor.im, odd);
                UNROLLED
                for (int frame = 0; frame < n_frames; frame++) {
                    const float *from = row + frame * in->frame_floats;
                    IN_POINTER(from);
                    vf a = load_quads(from, at[k][v] + odd, 2),
                       c = load_quads(from, at[k][v] + odd + 2, 2);
                    vf tap = SHUFFLE(a, c, LOW_PAIRS_OF_QUADS),
                       next = SHUFFLE(a, c, HIGH_PAIRS_OF_QUADS);
                    vf value = tap + f * (next - tap);
                    by_re[frame][odd] += value * re;
                    by_im[frame][odd] += value * im;
                }
            }
        }
        UNROLLED
        for (int frame = 0; frame < n_frames; frame++) {
            vf even = by_re[frame][0] + times_j(by_im[frame][0]),
               odd = by_re[frame][1] + times_j(by_im[frame][1]);
            complex_lanes sum = {SHUFFLE(even, odd, REAL_OF_BOTH),
                                 SHUFFLE(even, odd, IMAGINARY_OF_BOTH)};
            add_transmit(in_frame(to, frame), v, sum, (vf){0}, SONO_METHOD_DAS);
        }
    }
}

/* For one frame or two. */
static inline void add_complex_strip(visit to, const receivers *b, const trace_rows *in,
                                     bool has_two)
{
    if (!has_two)
        add_by_pixel(to, b, in, 1);
    else
        add_by_pixel(to, b, in, 2);
}

#endif
