/* The tables: 8 bytes for each leg and pixel, a delay in fixed point and a weighted phasor as two
 * 16-bit numbers. Both are relative to a head for each leg and cell, so their errors stay near
 * -90 dB however long the record, fast the carrier or small the weight. */
#ifndef SONO_KERNELS_DAS_CPU_DAS_TERMS_H
#define SONO_KERNELS_DAS_CPU_DAS_TERMS_H

#include "kernels/das/cpu/das_cones.h"
#include "kernels/das/cpu/das_plan.h"

enum {
    WINDOW_VECTORS = 2, /* that share a window of polyphase planes, and so a first sample */
    FRACTION_BITS = 14,
    ONE_SAMPLE = 1 << FRACTION_BITS,
    MAX_SPREAD_SAMPLES = 1 << (31 - FRACTION_BITS), /* within a vector */
    SPREAD_BITS = 8,
    PHASOR_ONE = 32760, /* leaves room for the error of turn_phasor */
};

typedef struct {
    vu delay[CELL_VECTORS];  /* after the vector's first sample */
    vu phasor[CELL_VECTORS]; /* the real part in the upper half */
} term;

typedef struct {
    sono_reach reach; /* of the lit pixels; the others read their vector's first sample */
    int32_t vector_first[CELL_VECTORS];
    float scale; /* of the phasors; 0 if no pixel is lit */
    /* Bounds on the delay after the first sample of the cell and of a vector, with SPREAD_BITS
     * of fraction. They saturate far beyond any window. */
    uint16_t spread, vector_spread;
    uint8_t lit; /* a bit for each vector with a lit pixel */
} head;

typedef struct {
    vf re, im;
} complex_lanes;

static inline complex_lanes unscaled_phasor(const term *t, int v)
{
    return (complex_lanes){to_float((vi)t->phasor[v]), to_float((vi)(t->phasor[v] << 16))};
}

static inline complex_lanes read_phasor(const term *t, const head *h, int v)
{
    complex_lanes phasor = unscaled_phasor(t, v);
    return (complex_lanes){phasor.re * h->scale, phasor.im * h->scale};
}

static inline vi clamp(vi v, int32_t low, int32_t high)
{
    return min_lanes(max_lanes(v, every_lane(low)), every_lane(high));
}

static inline vi whole_samples(vu delay) { return (vi)(delay >> FRACTION_BITS); }

/* The fraction's bits are put under those of 512, whose last place is worth as much as theirs. */
static inline vf fraction(vu delay)
{
    return (vf)((delay & (ONE_SAMPLE - 1)) | (vu)((vf){0} + 512)) - 512;
}

/* One leg over one cell, before it is made relative to its head. */
typedef struct {
    _Alignas(vf) int32_t whole[CELL_PIXELS];
    uint32_t part[CELL_PIXELS];
    float weight[CELL_PIXELS], turns[CELL_PIXELS], rough_samples[CELL_PIXELS];
} leg_values;

/* Pixels outside the grid repeat the nearest inside it. */
static void place_cell(sono_cell_points *points, const sono_das_plan *plan,
                       const sono_position *corner)
{
    const size_t *count = plan->tiling.count;
    for (size_t i = 0; i < CELL_PIXELS; i++) {
        sono_position place;
        sono_cell_place(&place, &plan->tiling, corner, i);
        sono_pixel p =
            sono_pixel_at(&plan->problem->grid, SONO_MIN(place.at[0], count[0] - 1),
                          SONO_MIN(place.at[1], count[1] - 1), SONO_MIN(place.at[2], count[2] - 1));
        points->x[i] = p.at_m.x;
        points->y[i] = p.at_m.y;
        points->z[i] = p.at_m.z;
        points->index[i] = p.index;
    }
}

/* False if it is known that no pixel is lit. The commonest legs have loops that are vectorised. */
SPECIALISED bool evaluate_terms(double *time_s, double *weight, const sono_leg *leg,
                                const sono_cell_points *points)
{
    const bool is_straight = leg->timing == SONO_TIMING_STRAIGHT && leg->area == 0;
    FOR_EACH (i)
        weight[i] = leg->gain;
    if (is_straight && leg->kind == SONO_LEG_ELEMENT) {
        if (leg->f_number > 0 && !weigh_by_cone(weight, leg, points))
            return false;
        FOR_EACH (i)
            time_s[i] = sono_length(way_to(leg, points, i)) * leg->slowness_s_per_m + leg->offset_s;
    } else if (is_straight && leg->kind == SONO_LEG_PLANE && leg->edge_m == 0) {
        FOR_EACH (i)
            time_s[i] = sono_dot(point_of(points, i), leg->direction) * leg->slowness_s_per_m +
                        leg->offset_s;
    } else {
        sono_das_evaluate_terms(time_s, weight, leg, points, CELL_PIXELS);
    }
    return true;
}

/* Adding 1.5 * 2^(52 - n) to a double rounds it to n bits of fraction and leaves it, in two's
 * complement, at the bottom of the sum's bits. Unlike a cast, that is defined for any value.
 * Returns what evaluate_terms does. */
static bool evaluate_leg(leg_values *restrict values, const sono_das_problem *p, sono_leg leg,
                         double phase_rad, const sono_cell_points *restrict points)
{
    const double to_whole = 0x1.8p52, to_fixed = to_whole / ONE_SAMPLE;
    double time_s[CELL_PIXELS], weight[CELL_PIXELS];
    if (!evaluate_terms(time_s, weight, &leg, points))
        return false;
    double turns_per_sample = p->radians_per_sample / (2 * SONO_PI);
    FOR_EACH (i) {
        double samples = time_s[i] * p->sample_rate_hz, shifted = samples + to_fixed;
        double turns = samples * turns_per_sample + phase_rad / (2 * SONO_PI);
        uint64_t bits;
        memcpy(&bits, &shifted, sizeof bits);
        values->whole[i] = (int32_t)(uint32_t)(bits >> FRACTION_BITS);
        values->part[i] = (uint32_t)bits & (ONE_SAMPLE - 1);
        values->weight[i] = (float)weight[i];
        values->turns[i] = (float)(turns - ((turns + to_whole) - to_whole));
        values->rough_samples[i] = (float)samples;
    }
    return true;
}

/* For up to half a turn either way: the series of the half angle, then doubled. */
static inline complex_lanes turn_phasor(vf turns)
{
    vf x = turns * (float)SONO_PI, q = x * x;
    vf s = x * (1 - q * (1.F / 6 - q * (1.F / 120 - q * (1.F / 5040 - q * (1.F / 362880)))));
    vf c = 1 - q * (1.F / 2 -
                    q * (1.F / 24 - q * (1.F / 720 - q * (1.F / 40320 - q * (1.F / 3628800)))));
    return (complex_lanes){1 - 2 * s * s, 2 * s * c};
}

static inline vu rounded_16(vf v) { return (vu)(v + 0x1.8p23F) & 0xFFFF; }

static inline int32_t least(vi v)
{
    int32_t lanes[LANES], found = INT32_MAX;
    memcpy(lanes, &v, sizeof v);
    ROLLED /* unrolled, it would not be seen as a reduction and vectorised */
        for (int i = 0; i < LANES; i++) found = SONO_MIN(found, lanes[i]);
    return found;
}

static inline int32_t greatest(vi v) { return ~least(~v); }

/* The bits of a magnitude, which order as it does, with NaN above all. */
static inline vi magnitude_bits(vf v) { return (vi)v & INT32_MAX; }

static inline uint16_t spread_bound(int64_t delay)
{
    return SONO_MIN((delay >> (FRACTION_BITS - SPREAD_BITS)) + 1, UINT16_MAX);
}

/* False if the values do not fit. Then, or if no pixel is lit, the head is left as it is. */
static bool encode_leg(term *t, head *h, const leg_values *values, bool is_polyphase)
{
    const vf *weight = (const vf *)values->weight, *turns = (const vf *)values->turns;
    const vi *whole = (const vi *)values->whole;
    const vi too_far = (vi)((vf){0} + (float)SONO_MAX_DELAY_SAMPLES);
    vi lit[CELL_VECTORS], heaviest = {0}, unfit = {0};
    for (int v = 0; v < CELL_VECTORS; v++) {
        /* Lighter weights would make the scale subnormal. */
        lit[v] = magnitude_bits(weight[v]) > (vi)((vf){0} + 0x1p-90F);
        heaviest = max_lanes(heaviest, lit[v] & magnitude_bits(weight[v]));
        unfit |= lit[v] & (magnitude_bits(((const vf *)values->rough_samples)[v]) >= too_far);
    }
    float top = ((vf)every_lane(greatest(heaviest)))[0];
    if (least(unfit) || !isfinite(top))
        return false;
    if (top == 0)
        return true;

    head made = {.reach = SONO_NO_REACH, .scale = top / PHASOR_ONE * 0x1p-16F};
    int64_t latest = INT64_MIN;
    int32_t firsts[CELL_VECTORS];
    for (int v = 0; v < CELL_VECTORS; v++)
        firsts[v] = least(choose(lit[v], whole[v], every_lane(SONO_MAX_DELAY_SAMPLES)));
    for (int v = 0; v < CELL_VECTORS; v++) {
        int32_t first = firsts[v];
        for (int other = 0; is_polyphase && other < WINDOW_VECTORS; other++)
            first = SONO_MIN(first, firsts[v ^ other]) & ~1;
        vu after = (vu)lit[v] & ((vu)whole[v] - (uint32_t)first);
        unfit |= (vi)after >= MAX_SPREAD_SAMPLES;
        t->delay[v] = after << FRACTION_BITS | ((vu)lit[v] & ((const vu *)values->part)[v]);
        complex_lanes phasor = turn_phasor(turns[v]);
        vf length = weight[v] * (PHASOR_ONE / top);
        t->phasor[v] =
            (vu)lit[v] & (rounded_16(length * phasor.re) << 16 | rounded_16(length * phasor.im));
        made.vector_first[v] = first;
        made.lit |= (firsts[v] < SONO_MAX_DELAY_SAMPLES) << v;
        if (first < SONO_MAX_DELAY_SAMPLES) {
            int32_t spread = greatest((vi)t->delay[v]);
            sono_reach_extend(&made.reach, (sono_reach){first, first + (spread >> FRACTION_BITS)});
            made.vector_spread = SONO_MAX(made.vector_spread, spread_bound(spread));
            latest = SONO_MAX(latest, (int64_t)first * ONE_SAMPLE + spread);
        }
    }
    if (least(unfit))
        return false;
    for (int v = 0; v < CELL_VECTORS; v++)
        if (made.vector_first[v] == SONO_MAX_DELAY_SAMPLES)
            made.vector_first[v] = made.reach.first;
    made.spread = spread_bound(latest - (int64_t)made.reach.first * ONE_SAMPLE);
    *h = made;
    return true;
}

/* One tile's part of the tables. */
typedef struct {
    size_t n_cells, n_legs;
    sono_position corners[SONO_MAX_TILE_PIXELS / CELL_PIXELS];
    term *terms;       /* [cell][leg] */
    head *heads;       /* [cell][leg] */
    bool *wild;        /* [cell] */
    sono_reach *reach; /* [leg] */
} tile_table;

static void find_table(tile_table *table, const sono_das_plan *plan, size_t tile, size_t worker)
{
    size_t slot = plan->keeps_tables ? tile : worker, cell = plan->first_cell[slot];
    table->n_cells = sono_tile_cells(table->corners, &plan->tiling, tile);
    table->n_legs = plan->n_legs;
    table->terms = (term *)plan->terms + cell * plan->n_legs;
    table->heads = (head *)plan->heads + cell * plan->n_legs;
    table->wild = plan->wild + cell;
    table->reach = plan->tile_reach + slot * plan->n_legs;
}

/* Its reads fall in the zeros after the record, and not on samples that were never packed. */
static inline head unlit_head(void)
{
    head h = {.reach = SONO_NO_REACH};
    for (int v = 0; v < CELL_VECTORS; v++)
        h.vector_first[v] = SONO_MAX_DELAY_SAMPLES;
    return h;
}

static void tabulate(void *context, size_t tile, size_t worker)
{
    const sono_das_plan *plan = context;
    const sono_das_problem *p = plan->problem;
    tile_table table;
    find_table(&table, plan, tile, worker);
    for (size_t leg = 0; leg < table.n_legs; leg++)
        table.reach[leg] = SONO_NO_REACH;
    for (size_t cell = 0; cell < table.n_cells; cell++) {
        sono_cell_points points;
        place_cell(&points, plan, &table.corners[cell]);
        table.wild[cell] = false;
        for (size_t leg = 0, at = cell * table.n_legs; leg < table.n_legs; leg++, at++) {
            leg_values values;
            bool sends = leg < p->n_transmits;
            table.heads[at] = unlit_head();
            if (!evaluate_leg(&values, p,
                              sends ? p->transmit_legs[leg] : p->receive_legs[leg - p->n_transmits],
                              sends ? p->phase_rad[leg] : 0, &points))
                continue;
            table.wild[cell] |= !encode_leg(&table.terms[at], &table.heads[at], &values,
                                            HAS_POLYPHASE && plan->layout == SONO_LAYOUT_POLYPHASE);
            sono_reach_extend(&table.reach[leg], table.heads[at].reach);
        }
    }
}

#endif
