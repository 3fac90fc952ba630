/* The benchmark's workloads: geometry and seeded noise. */
#ifndef SONO_TOOLS_BENCH_WORKLOADS_H
#define SONO_TOOLS_BENCH_WORKLOADS_H

#include "base/json.h"
#include "kernels/das/das.h"
#include "kernels/traces/traces.h"
#include "model/aperture.h"
#include "model/format.h"

typedef struct {
    size_t elements_x, elements_y;
    double pitch_mm, center_mhz, iq_rate_mhz;
    size_t n_angles; /* transmits; 0 = each element fires alone */
    double max_angle_deg;
    size_t n_samples; /* of IQ */
    double half_width_mm, first_z_mm, last_z_mm;
} scan;

typedef enum {
    WORKLOAD_KERNEL,    /* the beamformer alone, on a round shape */
    WORKLOAD_OFF_ROUND, /* the same with odd sizes, weights, cubic interpolation or other geometry
                         */
    WORKLOAD_STREAM,    /* the whole pipeline, from RF in host memory */
    WORKLOAD_TRACES,    /* one operation on a frame of RF, or of IQ if rf_dtype is complex */
    WORKLOAD_DECODE,    /* a stream of coded frames to their full matrix */
    WORKLOAD_CHANGE,    /* live changes of a stream's layers */
    WORKLOAD_DRAWN,     /* a job of the sweep: what the planner would run, from RF or IQ */
    WORKLOAD_ENGINE,    /* queues and threads, with no arithmetic */
} workload_kind;

typedef struct {
    const char *name;
    workload_kind kind;
    const scan *scan;
    size_t nx, ny, nz, n_frames;
    sono_aperture aperture;
    sono_method method;
    sono_interpolation interpolation;
    sono_precision precision;
    bool unfolded, per_transmit;
    size_t n_removed; /* if not 0, an SVD filter and power Doppler follow the beamformer */
    enum { WORKLOAD_UNIFORM, WORKLOAD_LEVEL_HEAD, WORKLOAD_SAMPLED_HEAD } medium;

    /* In place of plane waves, sources along the probe at this depth: foci, each of half the
     * aperture, or behind it diverging waves. */
    double source_z_mm;
    double radius_mm; /* of a curved probe */
    bool is_row_column;

    /* A sector of the scan's angle about the centre of curvature; or as many points as the
     * raster has, strewn over it at random. */
    sono_grid_kind pixels;
    sono_dtype rf_dtype;
    bool to_overlay; /* a stream lays its power over the B-mode image of every frame */
    sono_trace_operation operation;

    /* These are for a job of the sweep. */
    const char *description;
    size_t decimation; /* if it starts from RF; otherwise 0 */
    double lead_us;    /* the record starts this much earlier */
} workload;

/* RF is sampled this many times faster than IQ. */
static inline size_t workload_decimation(const workload *w)
{
    return w->decimation ? w->decimation : 4;
}

extern const workload workloads[]; /* ends with a NULL name */

/* The workload's RF or IQ. The caller destroys *acquisition, which the format points to. */
sono_status workload_format(sono_format *out, sono_acquisition **acquisition, const workload *w,
                            bool rf, sono_error *err);

/* A config's layers, empty if it has none: lens, skin, bone and brain. Each step moves the bone a
 * little. The caller deletes them. */
cJSON *workload_layers(const workload *w, size_t step);

/* The caller destroys it. */
sono_status workload_grid(sono_grid *out, const workload *w, sono_error *err);

/* The next of a sequence of numbers that are uniform in -1..1. */
double workload_noise(uint64_t *state);

/* Fills frames with noise that depends only on each value's index. */
void workload_fill(void *frames, const sono_format *format, size_t n_frames, sono_threads *threads);

#endif
