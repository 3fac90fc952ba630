/* What the CPU variants of delay and sum share, whatever their instruction set: the tables, the
 * packed copies of the traces, and the order of a call's work. */
#ifndef SONO_KERNELS_DAS_CPU_DAS_PLAN_H
#define SONO_KERNELS_DAS_CPU_DAS_PLAN_H

#include "kernels/das/cpu/das_tiles.h"

enum {
    SONO_STRIP_RECEIVERS = 16,
    SONO_MAX_DELAY_SAMPLES = 1 << 29, /* of one leg in a table, so that sums of two fit 32 bits */
    SONO_PLANE_PAD = 48, /* zeros on each side of a plane's record: more than any window */
    SONO_SLAB_PAD = 4,   /* likewise in a slab: one cubic's taps */
};

/* The traces of one transmit on a block of neighbouring receivers. With the fold, the trace of a
 * pair with receiver < transmit holds both directions, and the other is absent. */
typedef struct {
    size_t first_row; /* the packed row of receiver `begin`; the others follow, present or not */
    uint16_t present; /* a bit for each receiver */
    uint8_t begin, end;
} sono_strip;

/* The whole parts of some delays, in samples; first > last if there are none. */
typedef struct {
    int32_t first, last;
} sono_reach;

#define SONO_NO_REACH ((sono_reach){SONO_MAX_DELAY_SAMPLES, -SONO_MAX_DELAY_SAMPLES})

static inline void sono_reach_extend(sono_reach *reach, sono_reach more)
{
    reach->first = SONO_MIN(reach->first, more.first);
    reach->last = SONO_MAX(reach->last, more.last);
}

typedef struct sono_das_plan sono_das_plan;

/* One instruction set's code. Each loop body takes the plan as its context. */
typedef struct {
    size_t lanes, cell_pixels;
    size_t term_bytes, head_bytes; /* for one leg in one cell */
    size_t scratch_bytes;          /* for one worker, without its sums */
    sono_loop_body *tabulate;      /* a tile */
    sono_loop_body *pack_planes;   /* a strip of the call */
    sono_loop_body *sum_planes;    /* a tile */
    sono_loop_body *pack_slab;     /* a receiver of a strip of the call */
    sono_loop_body *sum_slab;      /* a tile */
} sono_das_code;

struct sono_das_plan {
    const sono_das_problem *problem;
    const sono_das_code *code;
    sono_threads *threads;
    sono_tiling tiling;
    size_t n_legs; /* the transmits, then the receivers */

    /* Tables are kept for every tile, or else made for one tile at a time by each worker. A slot
     * holds one tile's, and its cells start at first_cell[slot]. */
    bool keeps_tables;
    size_t *first_cell;
    void *terms, *heads;    /* [cell][leg] */
    bool *wild;             /* [cell]: its delays do not fit the table, so the reference sums it */
    sono_reach *tile_reach; /* [slot][leg] */
    sono_reach *grid_reach; /* [leg] */

    size_t n_blocks;    /* of receivers */
    sono_strip *strips; /* [block][transmit] */
    size_t n_rows;

    /* One frame: [row][real, imaginary][sample]. */
    float *planes;
    size_t plane_floats, row_floats;

    /* Several frames: [row][sample][frame], complex. max_slab_frames is 0 if there is none. */
    float *slab;
    size_t max_slab_frames, slab_row_samples;

    char *scratch; /* [worker]: the code's own, then a tile's powers and sums */
    size_t worker_bytes;

    /* The frames being summed. */
    sono_das_call call;
};

/* The range of samples, padding included, that a pair of legs reads. The fractions of their delays
 * may add up to one more sample. */
static inline sono_reach sono_samples_read(sono_reach a, sono_reach b, size_t n_samples)
{
    if (a.first > a.last || b.first > b.last)
        return (sono_reach){0, -1};
    int64_t low = 1 - SONO_SLAB_PAD, high = (int64_t)n_samples + 1;
    return (sono_reach){(int32_t)SONO_MIN(SONO_MAX(a.first + b.first, low), high) - 1,
                        (int32_t)SONO_MIN(SONO_MAX(a.last + b.last + 1, low), high) + 2};
}

/* The traces of the call's first frame that a packed row is the sum of; returns how many. */
size_t sono_das_sources(const float *sources[2], const sono_das_plan *plan, size_t transmit,
                        size_t receiver);

/* Writes a cell's sums over some transmits to each of the call's frames. The sum for a pixel and
 * a frame has its real part at sums[pixel * pixel_floats + 2 * frame]. Where the call
 * has powers it has one frame, and they are at powers[pixel]. */
void sono_das_store(const sono_das_plan *plan, const sono_position *corner, bool wild,
                    size_t first_transmit, size_t n_transmits, float *sums, size_t pixel_floats,
                    float *powers);

/* These implement the members of a sono_das_variant. */
const char *sono_das_plan_declines(const sono_das_problem *problem, const sono_target *target);
size_t sono_das_plan_bytes(const sono_das_code *code, bool keeps_tables,
                           const sono_das_problem *problem, const sono_target *target);
sono_status sono_das_plan_create(void **out, const sono_das_code *code, bool keeps_tables,
                                 const sono_das_problem *problem, const sono_target *target,
                                 sono_error *err);
sono_status sono_das_plan_run(void *state, const sono_das_call *call, sono_error *err);
void sono_das_plan_destroy(void *state);

#endif
