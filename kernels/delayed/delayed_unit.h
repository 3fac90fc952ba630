/* How the work of delayed.h is divided, and the kernels as each unit gives them.
 *
 * The grid is taken a strip at a time: some of its columns, over its whole depth. A strip's legs
 * are tabulated, its channels are delayed into scratch memory, and a method combines them there. */
#ifndef SONO_KERNELS_DELAYED_DELAYED_UNIT_H
#define SONO_KERNELS_DELAYED_DELAYED_UNIT_H

#include "kernels/delayed/delayed.h"

SONO_BEGIN_C

/* Every unit's number of lanes divides this, and arrays are padded to it. */
enum { SONO_MOST_LANES = 32 };

/* A table has these planes for each leg: the delay's whole samples and its fraction, and the
 * complex factor that holds the weight and the carrier's phase. */
enum { SONO_TABLE_PLANES = 4 };

/* Scratch has these planes of channels for each pixel: the real and imaginary parts of the weighted
 * mean over transmits, and the sum of those transmits' weights, which is 0 outside the aperture. */
enum { SONO_SCRATCH_PLANES = 3 };

typedef struct {
    sono_das_problem problem; /* with its arrays in the target's space */
    sono_delayed_options options;

    /* Unless rows are averaged, the whole grid counts as one row. */
    size_t n_rows, n_columns;
    size_t strip_columns, n_strips;
    size_t n_padded; /* channels in a plane of scratch */

    /* In floats: one strip's table and scratch, and what a method needs for one pixel. */
    size_t table_size, scratch_size, workspace_size;

    bool keeps_tables;
    size_t n_workers, n_workspaces;
    float *tables;  /* [strip], or [worker] unless they are kept */
    float *scratch; /* [worker] */
    float *workspaces;
} sono_delayed_plan;

/* One strip of one frame. Its pixels are numbered row by row. */
typedef struct {
    size_t first_column, n_columns, n_pixels;
    float *table, *scratch, *workspace;
    const float *in;
    float *out;
} sono_strip;

/* A grid has under 2^31 pixels, and a GPU divides 32 bits far sooner than 64. */
SONO_INLINE size_t sono_strip_row(const sono_strip *strip, size_t i)
{
    return (uint32_t)i / (uint32_t)strip->n_columns;
}

SONO_INLINE size_t sono_strip_pixel(const sono_delayed_plan *plan, const sono_strip *strip,
                                    size_t i)
{
    return sono_strip_row(strip, i) * (plan->n_columns - strip->n_columns) + strip->first_column +
           i;
}

typedef sono_status sono_strip_step(const sono_delayed_plan *plan, const sono_strip *strip,
                                    sono_stream stream, sono_error *err);

typedef struct {
    sono_strip_step *tabulate, *delay, *combine;
} sono_delayed_unit;

extern const sono_delayed_unit sono_delayed_portable, sono_delayed_avx2, sono_delayed_avx512,
    sono_delayed_cuda;

/* A GPU's warps keep workspaces of up to this many floats in shared memory. */
enum { SONO_SHARED_WORKSPACE = 48 * 1024 / sizeof(float) };

/* Copies a problem's arrays to the device. Destroy the copy after a failure too. */
sono_status sono_delayed_upload(sono_das_problem *out, const sono_das_problem *problem,
                                sono_error *err);
void sono_delayed_unload(const sono_das_problem *copy);

SONO_END_C

#endif
