/* What the two kernels share as they walk a tile: its images, its steps, and the prefetching of
 * each step's memory during the step before. A tile reads a short piece of each of thousands of
 * traces, which no hardware prefetcher foresees. */
#ifndef SONO_KERNELS_DAS_CPU_DAS_WALK_H
#define SONO_KERNELS_DAS_CPU_DAS_WALK_H

#include "kernels/das/cpu/das_terms.h"

enum {
    STRIP = SONO_STRIP_RECEIVERS,
    STEP_TRANSMITS = 8,
    TILE_CELLS = SONO_MAX_TILE_PIXELS / CELL_PIXELS,
    LINE_BYTES = 64,
};

/* Some transmits on one block of receivers. */
typedef struct {
    size_t block, first_transmit, end_transmit;
} step;

typedef struct {
    const char *at, *end;
} span;

typedef struct {
    span spans[2 * STEP_TRANSMITS * STRIP + 4 * TILE_CELLS];
    size_t n_spans, next, n_lines;
} prefetcher;

static inline void prefetch_later(prefetcher *ahead, const void *from, size_t bytes)
{
    size_t skew = (uintptr_t)from % LINE_BYTES;
    ahead->spans[ahead->n_spans++] = (span){(const char *)from - skew, (const char *)from + bytes};
    ahead->n_lines += sono_ceil_div(skew + bytes, LINE_BYTES);
}

static inline void prefetch_lines(prefetcher *ahead, size_t n_lines)
{
    for (; ahead->next < ahead->n_spans; ahead->next++) {
        span *s = &ahead->spans[ahead->next];
        const char *at = s->at;
        for (; n_lines && at < s->end; n_lines--, at += LINE_BYTES)
            __builtin_prefetch(at, 0, 2);
        s->at = at;
        if (!n_lines)
            return;
    }
}

/* One image of one tile. */
typedef struct {
    const sono_das_plan *plan;
    tile_table table;
    size_t first_transmit, end_transmit, step_transmits;
    prefetcher *ahead;
    void *scratch;
    vf *powers; /* [cell][pixel] */
    vf *sums;   /* [cell][pixel][frame], complex */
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

/* The first step with work in it from a place on; its block is n_blocks if there is none. */
static step find_step(const walk *w, size_t block, size_t transmit)
{
    for (; block < w->plan->n_blocks; block++, transmit = w->first_transmit) {
        if (!block_is_lit(w, block))
            continue;
        for (; transmit < w->end_transmit; transmit++)
            if (strip_of(w->plan, block, transmit)->present &&
                w->table.reach[transmit].first <= w->table.reach[transmit].last)
                return (step){block, transmit,
                              SONO_MIN(transmit + w->step_transmits, w->end_transmit)};
    }
    return (step){.block = block};
}

static void prefetch_legs_later(const walk *w, size_t first_leg, size_t n_legs)
{
    for (size_t cell = 0; cell < w->table.n_cells; cell++) {
        size_t at = cell * w->table.n_legs + first_leg;
        prefetch_later(w->ahead, &w->table.heads[at], n_legs * sizeof(head));
        prefetch_later(w->ahead, &w->table.terms[at], n_legs * sizeof(term));
    }
}

/* What differs between the kernels. */
typedef struct {
    size_t step_transmits, pixel_floats;
    void (*prefetch_trace_later)(const walk *w, size_t row, sono_reach samples);
    void (*open_block)(const walk *w, size_t block);
    void (*add_step)(const walk *w, step s);
    void (*finish)(const walk *w); /* leaves the sums as `walk` describes them */
} walker;

SPECIALISED void plan_prefetch(const walk *w, const walker *kernel, step now, step next,
                               size_t first_block)
{
    w->ahead->n_spans = w->ahead->next = w->ahead->n_lines = 0;
    if (next.block == w->plan->n_blocks)
        return;
    if (next.block != now.block)
        prefetch_legs_later(w, first_leg_of(w->plan, next.block),
                            receivers_of(w->plan, next.block));
    if (next.block == first_block)
        prefetch_legs_later(w, next.first_transmit, next.end_transmit - next.first_transmit);
    for (size_t t = next.first_transmit; t < next.end_transmit; t++)
        for (size_t k = 0; k < STRIP; k++) {
            sono_reach samples = samples_read(w->plan, w->table.reach, next.block, t, k);
            if (samples.first <= samples.last)
                kernel->prefetch_trace_later(w, row_of(strip_of(w->plan, next.block, t), k),
                                             samples);
        }
}

SPECIALISED void sum_image(const walk *w, const walker *kernel)
{
    size_t cell_floats = CELL_PIXELS * kernel->pixel_floats;
    memset(w->sums, 0, w->table.n_cells * cell_floats * sizeof(float));
    if (w->plan->problem->method != SONO_METHOD_DAS)
        memset(w->powers, 0, w->table.n_cells * CELL_PIXELS * sizeof(float));
    step now = find_step(w, 0, w->first_transmit);
    for (size_t first_block = now.block, open = SIZE_MAX; now.block < w->plan->n_blocks;) {
        step next = find_step(w, now.block, now.end_transmit);
        plan_prefetch(w, kernel, now, next, first_block);
        if (now.block != open && kernel->open_block)
            kernel->open_block(w, open = now.block);
        kernel->add_step(w, now);
        now = next;
    }
    if (kernel->finish)
        kernel->finish(w);
    for (size_t cell = 0; cell < w->table.n_cells; cell++)
        sono_das_store(w->plan, &w->table.corners[cell], w->table.wild[cell], w->first_transmit,
                       w->end_transmit - w->first_transmit, (float *)w->sums + cell * cell_floats,
                       kernel->pixel_floats, (float *)w->powers + cell * CELL_PIXELS);
}

SPECIALISED void walk_tile(sono_das_plan *plan, const walker *kernel, size_t tile, size_t worker)
{
    const sono_das_call *call = &plan->call;
    char *scratch = plan->scratch + worker * plan->worker_bytes;
    prefetcher ahead;
    walk w = {.plan = plan,
              .step_transmits = kernel->step_transmits,
              .ahead = &ahead,
              .scratch = scratch,
              .powers = (vf *)(scratch + plan->code->scratch_bytes),
              .sums =
                  (vf *)(scratch + plan->code->scratch_bytes) + plan->tiling.tile_pixels / LANES};
    if (!plan->keeps_tables)
        tabulate(plan, tile, worker);
    find_table(&w.table, plan, tile, worker);
    size_t image_transmits = plan->problem->per_transmit ? 1 : call->n_transmits;
    for (size_t done = 0; done < call->n_transmits; done += image_transmits) {
        w.first_transmit = call->first_transmit + done;
        w.end_transmit = w.first_transmit + image_transmits;
        sum_image(&w, kernel);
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
