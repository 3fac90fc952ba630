/* The plan of saft.h, and its kernel as each unit gives it. */
#ifndef SONO_KERNELS_SAFT_SAFT_UNIT_H
#define SONO_KERNELS_SAFT_SAFT_UNIT_H

#include "kernels/saft/saft.h"

SONO_BEGIN_C

/* Depths are taken in blocks of this many, which every unit's number of lanes divides. */
enum { SONO_SAFT_DEPTHS = 32 };

typedef struct {
    double x_m, y_m;
    float offset_samples, gain;
    float ends_m[2][2]; /* along x and y: sono_ends' before_m and after_m */
    int32_t trace;
} sono_saft_position;

/* A block of depths, straight below a position. */
typedef struct {
    int32_t whole[SONO_SAFT_DEPTHS];
    float fraction[SONO_SAFT_DEPTHS], re[SONO_SAFT_DEPTHS], im[SONO_SAFT_DEPTHS];
    float squared_reach_m2[SONO_SAFT_DEPTHS]; /* of the positions that count; negative for none */
    double reach_m;                           /* the largest */
} sono_saft_block;

/* The same block at one distance from the axis. */
typedef struct {
    float delay[SONO_SAFT_DEPTHS]; /* in samples, beyond that on the axis */
    float slope[SONO_SAFT_DEPTHS]; /* in samples for each step of distance */

    /* For a window: the way in which the ray leaves, as sono_cone_weight is given it. Its sideways
     * part is a multiple of the distance. */
    float sideways[SONO_SAFT_DEPTHS], ahead_m[SONO_SAFT_DEPTHS];
} sono_saft_ray;

/* Arrays are in the target's space. */
typedef struct {
    sono_grid grid;
    size_t n_positions, n_blocks, n_distances, frame_size;
    const sono_saft_position *positions; /* by x */
    const sono_saft_block *blocks;
    const sono_saft_ray *rays; /* [block][distance] */
    float steps_per_m, turns_per_sample, cone_tangent;
    int n_samples;
    bool is_cubic;
    sono_window window; /* rect unless it varies within a cone */
} sono_saft_job;

typedef sono_status sono_saft_kernel(const sono_saft_job *job, const sono_das_call *call,
                                     sono_threads *threads, sono_error *err);

extern sono_saft_kernel sono_saft_portable, sono_saft_avx2, sono_saft_avx512, sono_saft_cuda;

SONO_END_C

#endif
