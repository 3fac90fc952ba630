/* The adjoint on a fine grid, where a cell of neighbouring slots reads only a few samples.
 * Layout:  lanes are receivers, each with its delays shifted by whole samples so that they lie near
 *          those of the others. A cell's sums stay in registers. With d a term's delay in the cell,
 *          sum n is that of the term times min(d, n), and the second differences of these sums are
 *          the shares of linear interpolation. So no term needs an address of its own.
 * Bound:   multiply-adds, at four for a vector of terms and two more for each sample.
 * The including file defines least_lanes. */
#ifndef SONO_KERNELS_ADJOINT_CPU_ADJOINT_CELLS_H
#define SONO_KERNELS_ADJOINT_CPU_ADJOINT_CELLS_H

#include "kernels/adjoint/cpu/adjoint_planes.h"

enum {
    CELL_SLOTS = 16,
    CELLS = SONO_TILE_SLOTS / CELL_SLOTS,
    MOST_INTERVALS = LANES == 16 ? 9 : 5, /* in a cell, whose sums must fit the registers */
    LONGEST_FINE_SPAN = 4 * MOST_INTERVALS,
    ROWS = LANES > BUNDLE ? LANES : BUNDLE,
};

/* The delays of each cell's slots that have a weight. The least is infinite if there are none. */
typedef struct {
    float least[CELLS], greatest[CELLS];
} cell_ranges;

/* A vector of receivers in one tile. */
typedef struct {
    vf delays[SONO_TILE_SLOTS], shifts;
    vc phasors[SONO_TILE_SLOTS];
    cell_ranges ranges; /* of the delays less the shifts */
} receiver_lanes;

SPECIALISED void transpose(vf rows[LANES])
{
    UNROLLED
    for (int n = 1; n < LANES; n *= 2) {
        vf zipped[LANES];
        UNROLLED
        for (ptrdiff_t k = 0; k < LANES / 2; k++) {
            zipped[2 * k] = SHUFFLE(rows[k], rows[k + LANES / 2], LOW_COMPLEX);
            zipped[2 * k + 1] = SHUFFLE(rows[k], rows[k + LANES / 2], HIGH_COMPLEX);
        }
        UNROLLED
        for (int k = 0; k < LANES; k++)
            rows[k] = zipped[k];
    }
}

static inline vi is_lit(vc phasors) { return (phasors.real != 0) | (phasors.imaginary != 0); }

/* Takes a vector into a cell's extremes so far: its least delays, and its greatest ones negated. */
static inline void extend(vf extremes[2], vf delays, vi counts)
{
    const vi none = (vi)((vf){0} + INFINITY);
    extremes[0] = least_lanes(extremes[0], (vf)choose(counts, (vi)delays, none));
    extremes[1] = least_lanes(extremes[1], (vf)choose(counts, (vi)-delays, none));
}

/* Each step halves the lanes that a cell has, and so the number of vectors. */
static inline void find_ranges(cell_ranges *out, vf extremes[CELLS][2])
{
    for (int side = 0; side < 2; side++) {
        for (ptrdiff_t n = CELLS / 2; n >= CELLS / LANES; n /= 2)
            for (ptrdiff_t k = 0; k < n; k++) {
                const vf a = extremes[2 * k][side], b = extremes[2 * k + 1][side];
                extremes[k][side] =
                    least_lanes(SHUFFLE(a, b, REAL_PARTS), SHUFFLE(a, b, IMAGINARY_PARTS));
            }
        for (ptrdiff_t k = 0; k < CELLS / LANES; k++) {
            const vf found = side ? -extremes[k][1] : extremes[k][0];
            memcpy((side ? out->greatest : out->least) + k * LANES, &found, sizeof found);
        }
    }
}

static inline void clear_extremes(vf extremes[CELLS][2])
{
    for (int cell = 0; cell < CELLS; cell++)
        extremes[cell][0] = extremes[cell][1] = (vf){0} + INFINITY;
}

/* From the rows and phasors of n receivers. The other lanes get no weight. */
static void turn_to_lanes(receiver_lanes *out, const sono_tile_row *rows, const plane *phasors,
                          size_t n, const sono_slot *slots)
{
    vf extremes[CELLS][2];
    for (size_t j = 0; j < LANES; j++)
        out->shifts[j] = j < n ? floorf(0.5F * (float)rows[j].span.length) : 0;
    for (ptrdiff_t v = 0; v < VECTORS; v++)
        for (int part = 0; part < 3; part++) {
            vf square[LANES];
            UNROLLED
            for (size_t j = 0; j < LANES; j++)
                if (j >= n || rows[j].span.length < 0)
                    square[j] = (vf){0};
                else if (part == 2)
                    square[j] = row_vector(rows[j].delays, (int)v);
                else
                    square[j] = ((const vf *)&phasors[j].at[v])[part];
            transpose(square);
            UNROLLED
            for (ptrdiff_t i = 0; i < LANES; i++)
                *(part == 2 ? &out->delays[v * LANES + i]
                            : (vf *)&out->phasors[v * LANES + i] + part) = square[i];
        }
    clear_extremes(extremes);
    for (int i = 0; i < SONO_TILE_SLOTS; i++)
        if (slots[i].place >= 0)
            extend(extremes[i / CELL_SLOTS], out->delays[i] - out->shifts, is_lit(out->phasors[i]));
    find_ranges(&out->ranges, extremes);
}

/* The samples that each cell reads through one transmit, in the shifted delays. */
typedef struct {
    int32_t firsts[CELLS], n_intervals[CELLS]; /* none if the cell adds nothing */
    sono_trace_window window;                  /* of them all */
} cell_windows;

/* False if some cell reads too many. */
static inline bool find_windows(cell_windows *out, const receiver_lanes *b, const float *delays,
                                const plane *transmit)
{
    vf extremes[CELLS][2];
    cell_ranges a;
    clear_extremes(extremes);
    for (int v = 0; v < VECTORS; v++)
        extend(extremes[v * LANES / CELL_SLOTS], row_vector(delays, v), is_lit(transmit->at[v]));
    find_ranges(&a, extremes);
    int32_t first = INT32_MAX, last = INT32_MIN, most = 0;
    for (int cell = 0; cell < CELLS; cell++) {
        const float least = a.least[cell] + b->ranges.least[cell],
                    greatest = a.greatest[cell] + b->ranges.greatest[cell];
        out->n_intervals[cell] = 0;
        if (!(least <= greatest))
            continue;
        out->firsts[cell] = (int32_t)floorf(least);
        out->n_intervals[cell] = SONO_MAX((int32_t)floorf(greatest) + 1 - out->firsts[cell], 2);
        first = SONO_MIN(first, out->firsts[cell]);
        last = SONO_MAX(last, out->firsts[cell] + out->n_intervals[cell]);
        most = SONO_MAX(most, out->n_intervals[cell]);
    }
    out->window = most ? (sono_trace_window){first, last - first + 1} : (sono_trace_window){0};
    return most <= MOST_INTERVALS;
}

SPECIALISED void scatter_cell(vc *samples, const receiver_lanes *b, const float *delays,
                              const plane *transmit, int first_slot, vf origin, int n_intervals)
{
    vc all = {0}, sums[MOST_INTERVALS + 2] = {0};
#pragma GCC unroll 2
    for (int i = first_slot; i < first_slot + CELL_SLOTS; i++) {
        const float *a = (const float *)&transmit->at[(unsigned)i / LANES] + (unsigned)i % LANES;
        const vc phasor = b->phasors[i];
        const vc term = {phasor.real * a[0] - phasor.imaginary * a[LANES],
                         phasor.imaginary * a[0] + phasor.real * a[LANES]};
        const vf delay = (b->delays[i] + delays[i]) - origin;
        all = (vc){all.real + term.real, all.imaginary + term.imaginary};
        UNROLLED
        for (int n = 1; n <= n_intervals; n++) {
            vf share = delay;
            if (n < n_intervals)
                share = least_lanes(delay, (vf){0} + (float)n);
            sums[n] =
                (vc){sums[n].real + share * term.real, sums[n].imaginary + share * term.imaginary};
        }
    }
    sums[n_intervals + 1] = sums[n_intervals];
    UNROLLED
    for (int n = 0; n <= n_intervals; n++) {
        const vc beyond = {sums[n + 1].real - sums[n].real,
                           sums[n + 1].imaginary - sums[n].imaginary};
        samples[n].real += all.real - beyond.real;
        samples[n].imaginary += all.imaginary - beyond.imaginary;
        all = beyond;
    }
}

#define CELL_CASE(n)                                                                               \
    if ((n) <= MOST_INTERVALS && w->n_intervals[cell] == (n))                                      \
    scatter_cell(samples + (w->firsts[cell] - w->window.first), b, delays, transmit,               \
                 cell * CELL_SLOTS, b->shifts + (float)w->firsts[cell],                            \
                 SONO_MIN(n, MOST_INTERVALS))

/* Adds to samples, which start at the windows' first. */
static void scatter_cells(vc *samples, const cell_windows *w, const receiver_lanes *b,
                          const float *delays, const plane *transmit)
{
    for (int cell = 0; cell < CELLS; cell++) {
        CELL_CASE(2);
        CELL_CASE(3);
        CELL_CASE(4);
        CELL_CASE(5);
        CELL_CASE(6);
        CELL_CASE(7);
        CELL_CASE(8);
        CELL_CASE(9);
    }
}

#endif
