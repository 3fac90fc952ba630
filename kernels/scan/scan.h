/* The kernels of scans: the peak within a gate of depths, and images joined by their poses. Arrays
 * are in the target's space, and values are float32 or complex64. On a GPU a call is queued on the
 * stream. None allocates. */
#ifndef SONO_KERNELS_SCAN_SCAN_H
#define SONO_KERNELS_SCAN_SCAN_H

#include "base/dtype.h"
#include "base/target.h"
#include "model/pose.h"

SONO_BEGIN_C

/* Takes [image][row][column], and gives float32 [image][column]. */
typedef struct {
    sono_dtype dtype;
    bool is_signed; /* the values are decibels, so the peak is the largest and not the strongest */
    size_t n_rows, n_columns;
    size_t first_row, n_gated;

    /* A depth is that of the vertex of the parabola through the peak and its neighbours. It is NaN
     * unless the peak exceeds the threshold. */
    bool gives_depth;
    double first_depth_m, step_m; /* of row 0, and between rows */
    float threshold;
} sono_gate_problem;

sono_status sono_gate_peaks(float *out, const float *in, size_t n_images,
                            const sono_gate_problem *p, const sono_target *target,
                            sono_stream stream, sono_error *err);

/* In float64, from any dtype. `index` counts the output's values. */
double sono_gate_ref(const sono_gate_problem *p, const void *in, sono_dtype dtype, size_t index);

typedef enum {
    SONO_STITCH_MAX, /* the value of the largest magnitude */
    SONO_STITCH_MEAN,
    SONO_STITCH_SUM,
} sono_stitch_mode;

/* Adds n_images on the grid `from` to as many on the Cartesian grid `to`. Values are interpolated
 * linearly along each axis. Along an axis of one pixel, an image is half_thickness_m thick to each
 * side. A value that is not finite counts as not seen. */
typedef struct {
    sono_grid from, to;
    size_t n_images;
    sono_dtype dtype;
    bool is_coherent; /* complex values stay complex; otherwise their magnitudes are joined */
    bool zero_is_unseen;
    sono_stitch_mode mode;
    double half_thickness_m;
} sono_stitch_problem;

/* `joined` is [image][pixel], and starts as zero. So do the float32 `counts` of the frames that saw
 * each value, which only SONO_STITCH_MEAN needs. The pose takes `from` to the coordinates of `to`.
 * Sets *overlaps to whether the boxes round the two grids meet. */
sono_status sono_stitch(float *joined, float *counts, bool *overlaps, const float *in,
                        const sono_pose *pose, const sono_stitch_problem *p,
                        const sono_target *target, sono_stream stream, sono_error *err);

/* In float64, from any dtype: what one frame brings to value `index` of the joined images.
 * Returns whether the frame saw that pixel. */
bool sono_stitch_ref(double out[2], const sono_stitch_problem *p, const sono_pose *pose,
                     const void *in, sono_dtype dtype, size_t index);

/* Rounding may put a pixel this many steps outside an image's edge. */
#define SONO_STITCH_SLACK 1e-6

SONO_END_C

#endif
