/* What the two kernels share as they walk a tile: its images, its steps, and the prefetching of
 * each step's memory during the step before. A tile reads a short piece of each of thousands of
 * traces, which no hardware prefetcher foresees. */
#ifndef SONO_KERNELS_DAS_CPU_DAS_WALK_H
#define SONO_KERNELS_DAS_CPU_DAS_WALK_H

#include "kernels/das/cpu/das_terms.h"

enum {
    STRIP = SONO_STRIP_RECEIVERS,
    MAX_PREFETCHED = 1 << 14,
    LINE_BYTES = SONO_LINE_BYTES,
};

/* Some transmits on one block of receivers. */
typedef struct {
    size_t block, first_transmit, end_transmit;
    bool opens_block, closes_block; /* it is the first or the last step on it */
} step;

/* The cache lines that the next step reads. The inner loops ask for a few at a time, since a long
 * burst would stall them until most had arrived. */
typedef struct {
    const uint64_t *base;
    size_t next, n_lines;
    uint32_t lines[MAX_PREFETCHED + LANES]; /* from base; one that wraps round does no harm */
} prefetcher;

static inline void prefetch_later(prefetcher *ahead, const void *from, size_t bytes)
{
    enum { LINE = LINE_BYTES / sizeof *ahead->base };
    const size_t n = SONO_MIN(sono_ceil_div((uintptr_t)from % LINE_BYTES + bytes, LINE_BYTES),
                              MAX_PREFETCHED - ahead->n_lines);
    vu lines = (vu){EACH_LANE(LANE_NUMBER)} * LINE +
               (uint32_t)(((uintptr_t)from - (uintptr_t)ahead->base) / sizeof *ahead->base);
    for (size_t i = 0; i < n; i += LANES, lines += LANES * LINE)
        memcpy(ahead->lines + ahead->n_lines + i, &lines, sizeof lines);
    ahead->n_lines += n;
}

static inline void prefetch_until(prefetcher *ahead, size_t end)
{
    size_t i = ahead->next;
    for (end = SONO_MIN(end, ahead->n_lines); i < end; i++)
        __builtin_prefetch(ahead->base + ahead->lines[i], 0, 2);
    ahead->next = i;
}

static inline void prefetch_lines(prefetcher *ahead, size_t n_lines)
{
    prefetch_until(ahead, ahead->next + n_lines);
}

/* Lines for an inner loop to ask for, a fixed number in each turn. */
typedef struct {
    const uint64_t *base;
    const uint32_t *lines;
    size_t stride; /* 0 if none are due, and the same lines are asked for again */
} trickle;

static inline trickle start_trickle(prefetcher *ahead, size_t n_due, size_t n_turns, size_t n_each)
{
    const bool is_due =
        n_each && ahead->next < n_due && ahead->next + n_turns * n_each <= ahead->n_lines;
    static const uint32_t none[4];
    trickle t = {ahead->base, is_due ? ahead->lines + ahead->next : none, is_due ? n_each : 0};
    ahead->next += n_turns * t.stride;
    return t;
}

SPECIALISED void prefetch_turn(trickle *t, size_t n_each)
{
    UNROLLED
    for (size_t i = 0; i < n_each; i++)
        __builtin_prefetch(t->base + t->lines[i], 0, 2);
    t->lines += t->stride;
}

/* One image of one tile, from some transmits on some blocks of receivers. */
typedef struct {
    const sono_das_plan *plan;
    tile_table table;
    size_t first_block, end_block, first_transmit, end_transmit, step_transmits;
    prefetcher *ahead;
    void *scratch;
    vf *powers; /* [cell][pixel] */
    vf *sums;   /* [cell], and then as the kernel has them */
} walk;

static inline const sono_strip *strip_of(const sono_das_plan *plan, size_t block, size_t transmit)
{
    return &plan->strips[block * plan->problem->n_transmits + transmit];
}

static inline size_t first_leg_of(const sono_das_plan *plan, size_t block)
{
    return plan->problem->n_transmits + block * STRIP;
}

static inline size_t receivers_of(const sono_das_plan *plan, size_t block)
{
    return SONO_MIN((size_t)STRIP, plan->problem->n_receivers - block * STRIP);
}

/* The samples of a strip's k-th trace that some legs read, or none if it is absent. */
static inline sono_reach samples_read(const sono_das_plan *plan, const sono_reach *legs,
                                      size_t block, size_t transmit, size_t k)
{
    if (!(strip_of(plan, block, transmit)->present >> k & 1))
        return SONO_NO_REACH;
    return sono_samples_read(legs[transmit], legs[first_leg_of(plan, block) + k],
                             plan->problem->n_samples);
}

static inline size_t row_of(const sono_strip *strip, size_t k)
{
    return strip->first_row + k - strip->begin;
}

static bool block_is_lit(const walk *w, size_t block)
{
    const sono_reach *reach = w->table.reach + first_leg_of(w->plan, block);
    for (size_t k = 0; k < receivers_of(w->plan, block); k++)
        if (reach[k].first <= reach[k].last)
            return true;
    return false;
}

/* The first step with work in it from a place on; its block is end_block if there is none. */
static step find_step(const walk *w, size_t block, size_t transmit)
{
    for (; block < w->end_block; block++, transmit = w->first_transmit) {
        if (!block_is_lit(w, block))
            continue;
        for (; transmit < w->end_transmit; transmit++)
            if (strip_of(w->plan, block, transmit)->present &&
                w->table.reach[transmit].first <= w->table.reach[transmit].last)
                return (step){.block = block,
                              .first_transmit = transmit,
                              .end_transmit =
                                  SONO_MIN(transmit + w->step_transmits, w->end_transmit)};
    }
    return (step){.block = block};
}

/* Where many terms may be unlit, their heads are read at once to leave those out. */
static void prefetch_legs_later(const walk *w, size_t first_leg, size_t n_legs)
{
    for (size_t cell = 0; cell < w->table.n_cells; cell++) {
        size_t at = cell * w->table.n_legs + first_leg;
        size_t end = at + n_legs;
        if (w->plan->is_weighted) {
            while (at < end && w->table.heads[at].scale == 0)
                at++;
            while (at < end && w->table.heads[end - 1].scale == 0)
                end--;
        } else {
            prefetch_later(w->ahead, &w->table.heads[at], n_legs * sizeof(head));
        }
        prefetch_later(w->ahead, &w->table.terms[at], (end - at) * sizeof(term));
    }
}

/* What differs between the kernels. */
typedef struct {
    size_t step_transmits;
    size_t cell_floats, pixel_floats, frame_floats; /* the strides of the finished sums */
    void (*prefetch_trace_later)(const walk *w, size_t row, sono_reach samples);
    void (*add_step)(const walk *w, step s);
    void (*finish)(const walk *w); /* leaves the sums as complex numbers */
} walker;

static void plan_prefetch(const walk *w, const walker *kernel, step next, size_t block_now,
                          size_t first_block)
{
    w->ahead->next = w->ahead->n_lines = 0;
    if (next.block == w->end_block)
        return;
    if (next.block != block_now)
        prefetch_legs_later(w, first_leg_of(w->plan, next.block),
                            receivers_of(w->plan, next.block));
    /* On a coarse grid the samples push the transmits' terms out of the cache. */
    if (next.block == first_block || w->plan->layout != SONO_LAYOUT_PLANES)
        prefetch_legs_later(w, next.first_transmit, next.end_transmit - next.first_transmit);
    for (size_t t = next.first_transmit; t < next.end_transmit; t++)
        for (size_t k = 0; k < STRIP; k++) {
            sono_reach samples = samples_read(w->plan, w->table.reach, next.block, t, k);
            if (samples.first <= samples.last)
                kernel->prefetch_trace_later(w, row_of(strip_of(w->plan, next.block, t), k),
                                             samples);
        }
}

static void add_steps(const walk *w, const walker *kernel)
{
    step now = find_step(w, w->first_block, w->first_transmit);
    for (size_t first_block = now.block, open = SIZE_MAX; now.block < w->end_block;) {
        step next = find_step(w, now.block, now.end_transmit);
        plan_prefetch(w, kernel, next, now.block, first_block);
        now.opens_block = now.block != open;
        now.closes_block = now.block != next.block;
        open = now.block;
        kernel->add_step(w, now);
        now = next;
    }
}

static void store_sums(const walk *w, const walker *kernel)
{
    if (kernel->finish)
        kernel->finish(w);
    for (size_t cell = 0; cell < w->table.n_cells; cell++)
        sono_das_store(w->plan, &w->table.corners[cell], w->table.wild[cell], w->first_transmit,
                       w->end_transmit - w->first_transmit,
                       (float *)w->sums + cell * kernel->cell_floats, kernel->pixel_floats,
                       kernel->frame_floats, (float *)w->powers + cell * CELL_PIXELS);
}

/* Narrows a range to one of n_parts even parts of it. */
static void take_part(size_t *first, size_t *end, size_t part, size_t n_parts)
{
    const size_t n = *end - *first;
    *end = *first + n * (part + 1) / n_parts;
    *first += n * part / n_parts;
}

/* The parts are added up in order, so no result depends on which thread took which. */
static void walk_part(walk *w, const walker *kernel, size_t item, size_t n_floats)
{
    const sono_das_plan *plan = w->plan;
    const size_t part = item / plan->tiling.n_tiles, n_parts = sono_das_count_parts(plan);
    w->sums = (vf *)(plan->partial_sums + item * plan->tile_floats);
    if (plan->first_block == 0)
        memset(w->sums, 0, n_floats * sizeof(float));
    if (plan->first_block == plan->end_block) {
        for (size_t other = 1; other < n_parts; other++) {
            const vf *more = w->sums + other * plan->tiling.n_tiles * plan->tile_floats / LANES;
            for (size_t i = 0; i < n_floats / LANES; i++)
                w->sums[i] += more[i];
        }
        store_sums(w, kernel);
        return;
    }
    take_part(&w->first_block, &w->end_block, part / plan->transmit_parts, plan->block_parts);
    take_part(&w->first_transmit, &w->end_transmit, part % plan->transmit_parts,
              plan->transmit_parts);
    add_steps(w, kernel);
    if (n_parts == 1 && plan->end_block == plan->n_blocks)
        store_sums(w, kernel);
}

static void walk_tile(sono_das_plan *plan, const walker *kernel, size_t item, size_t worker)
{
    const sono_das_call *call = &plan->call;
    const size_t tile = item % plan->tiling.n_tiles, tile_pixels = plan->tiling.tile_pixels;
    char *scratch = plan->scratch + worker * plan->worker_bytes;
    prefetcher ahead;
    ahead.base = (const uint64_t *)plan;
    walk w = {.plan = plan,
              .first_block = plan->first_block,
              .end_block = plan->end_block,
              .first_transmit = call->first_transmit,
              .end_transmit = call->first_transmit + call->n_transmits,
              .step_transmits = kernel->step_transmits,
              .ahead = &ahead,
              .scratch = scratch,
              .powers =
                  (vf *)(scratch + tile_pixels / CELL_PIXELS * plan->code->cell_scratch_bytes)};
    w.sums = w.powers + tile_pixels / LANES;
    if (!plan->keeps_tables)
        tabulate(plan, tile, worker);
    find_table(&w.table, plan, tile, worker);
    const size_t n_pixels = w.table.n_cells * CELL_PIXELS;
    if (plan->partial_sums) {
        walk_part(&w, kernel, item, w.table.n_cells * kernel->cell_floats);
        return;
    }
    size_t image_transmits = plan->problem->per_transmit ? 1 : call->n_transmits;
    for (size_t done = 0; done < call->n_transmits; done += image_transmits) {
        w.first_transmit = call->first_transmit + done;
        w.end_transmit = w.first_transmit + image_transmits;
        memset(w.sums, 0, w.table.n_cells * kernel->cell_floats * sizeof(float));
        if (plan->problem->method != SONO_METHOD_DAS)
            memset(w.powers, 0, n_pixels * sizeof(float));
        add_steps(&w, kernel);
        store_sums(&w, kernel);
    }
}

/* Catmull-Rom, for the samples from one before the delay's whole part. */
SPECIALISED void cubic_shares(vf shares[4], vf f)
{
    vf g = 1 - f, both = -0.5F * f * g;
    shares[0] = both * g;
    shares[1] = g - both * (2 - 3 * f);
    shares[2] = f - both * (2 - 3 * g);
    shares[3] = both * f;
}

/* The last whole delay worth telling from later ones: all its taps read padding. */
static inline int32_t last_delay(const sono_das_plan *plan)
{
    return SONO_MIN(plan->problem->n_samples + 1, (size_t)INT32_MAX);
}

#endif
