/* What the CPU variants of delay and sum share, whatever their instruction set: the tables, the
 * packed copies of the traces, and the order of a call's work. */
#ifndef SONO_KERNELS_DAS_CPU_DAS_PLAN_H
#define SONO_KERNELS_DAS_CPU_DAS_PLAN_H

#include "kernels/das/cpu/das_tiles.h"
#include "kernels/demodulate/cpu/demodulate_spans.h"

enum {
    SONO_STRIP_RECEIVERS = 16,
    SONO_MAX_DELAY_SAMPLES = 1 << 29, /* of one leg in a table, so that sums of two fit 32 bits */
    SONO_PLANE_PAD = 48,     /* zeros on each side of a plane's record: more than any window */
    SONO_POLYPHASE_PAD = 80, /* likewise for polyphase blocks, in pairs of samples */
    SONO_SLAB_PAD = 4,       /* likewise in a slab: one cubic's taps */
    SONO_PACK_SAMPLES = 32,  /* planes are packed in multiples of this */
    SONO_LINE_BYTES = 64,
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

/* How a trace is packed where frames are too few for a slab. The coarser the grid, the later the
 * entry. */
typedef enum {
    SONO_LAYOUT_PLANES,    /* [real, imaginary][sample] */
    SONO_LAYOUT_POLYPHASE, /* blocks of 32 samples: [even, twice the odd][real, imaginary][16] */
    SONO_LAYOUT_COMPLEX,   /* [sample][real, imaginary] */
} sono_trace_layout;

typedef struct sono_das_plan sono_das_plan;

/* One instruction set's code. Each loop body takes the plan as its context. */
typedef struct {
    size_t lanes, cell_pixels;
    size_t term_bytes, head_bytes; /* for one leg in one cell */
    size_t cell_scratch_bytes;     /* for each cell of a worker's tile, without its sums */
    double most_planes_spread;     /* in samples, of a cell that suits SONO_LAYOUT_PLANES */
    double most_polyphase_spread;  /* and of a vector that suits SONO_LAYOUT_POLYPHASE */
    size_t least_slab_frames[2];   /* that beat planes: on a fine grid, and on a coarse one */
    const sono_span_demodulator *demodulator;
    sono_loop_body *tabulate;    /* a tile */
    sono_loop_body *pack_planes; /* a row of the pass, in one frame */
    sono_loop_body *sum_planes;  /* a part of a tile */
    sono_loop_body *pack_slab;   /* a row of the pass */
    sono_loop_body *sum_slab;    /* a part of a tile */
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
    bool is_weighted; /* some receivers may not hear some cells */
    size_t *first_cell;
    void *terms, *heads;    /* [cell][leg] */
    bool *wild;             /* [cell]: its delays do not fit the table, so the reference sums it */
    sono_reach *tile_reach; /* [slot][leg] */
    sono_reach *grid_reach; /* [leg] */

    /* The traces are packed and summed in passes over some blocks of receivers each, which all use
     * the same rows. That bounds the memory, and keeps more of it in the cache. */
    size_t n_blocks, pass_blocks;
    sono_strip *strips; /* [block][transmit] */
    size_t n_rows;

    /* Where tiles are too few to keep the threads busy, a pass's strips are shared out in parts.
     * Small tiles would instead read each sample many times. */
    size_t block_parts, transmit_parts;
    float *partial_sums; /* [part][tile]; NULL with one pass and one part */
    size_t tile_floats;  /* of the sums of a tile */

    /* A few frames: [frame][row], each trace as the layout says. A step takes step_transmits of one
     * frame, or fewer of several. */
    sono_trace_layout layout;
    float *planes;
    size_t max_plane_frames, plane_floats, trace_floats, step_transmits;

    /* More frames: [row][sample][frame], complex. max_slab_frames is 0 if there is none. */
    float *slab;
    size_t max_slab_frames, slab_row_samples, min_slab_frames;

    void *demodulator; /* the plan of code->demodulator, if the frames are RF */

    char *scratch; /* [worker]: the code's own, then a tile's powers and sums */
    size_t worker_bytes;

    /* The frames being summed, and the pass. One over no blocks adds up the parts. */
    sono_das_call call;
    size_t first_block, end_block;
    bool is_streamed; /* the rows are too large for the cache, so packing bypasses it */
};

static inline size_t sono_das_vector_frames(const sono_das_plan *plan)
{
    return plan->code->lanes / 2;
}

static inline size_t sono_das_most_frames(const sono_das_plan *plan)
{
    return SONO_MAX(plan->max_slab_frames, plan->max_plane_frames);
}

static inline size_t sono_das_count_parts(const sono_das_plan *plan)
{
    return plan->block_parts * plan->transmit_parts;
}

static inline size_t sono_das_frame_bytes(const sono_das_problem *p)
{
    const sono_demodulation *d = p->demodulation;
    return p->n_traces *
           (d ? d->n_samples * sono_dtype_bytes(d->dtype) : p->n_samples * 2 * sizeof(float));
}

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

typedef struct {
    double x[SONO_MAX_CELL_PIXELS], y[SONO_MAX_CELL_PIXELS], z[SONO_MAX_CELL_PIXELS];
    size_t index[SONO_MAX_CELL_PIXELS];
} sono_cell_points;

/* A leg's terms at a cell's first n pixels, one by one. It is for any leg, and no instruction set
 * would make it much faster. */
void sono_das_evaluate_terms(double *time_s, double *weight, const sono_leg *leg,
                             const sono_cell_points *points, size_t n);

/* Chooses everything about a plan that is not given, up to the sizes of its arrays. */
void sono_das_plan_choose(sono_das_plan *plan);

/* Returns the most rows that a pass has; `strips` may be NULL. */
size_t sono_das_list_strips(sono_strip *strips, const sono_das_problem *problem,
                            size_t pass_blocks);

/* The traces that a packed row is the sum of; returns how many. */
size_t sono_das_pair_traces(int32_t traces[2], const sono_das_problem *problem, size_t transmit,
                            size_t receiver);

/* Writes a cell's sums over some transmits to each of the call's frames. The sum for a pixel and
 * a frame has its real part at sums[pixel * pixel_floats + frame * frame_floats]. Where the call
 * has powers it has one frame, and they are at powers[pixel]. */
void sono_das_store(const sono_das_plan *plan, const sono_position *corner, bool wild,
                    size_t first_transmit, size_t n_transmits, float *sums, size_t pixel_floats,
                    size_t frame_floats, float *powers);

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
