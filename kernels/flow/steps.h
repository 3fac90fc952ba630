/* Kernels that are written once for every unit. A step is a function that gives the n outputs from
 * `first` on in one line of an array. A CPU calls it for runs of up to SONO_RUN outputs, which the
 * compiler vectorises. A GPU calls it for one output in each thread. */
#ifndef SONO_KERNELS_FLOW_STEPS_H
#define SONO_KERNELS_FLOW_STEPS_H

#include <math.h>

#include "base/target.h"

SONO_BEGIN_C

#ifdef __CUDACC__
enum { SONO_RUN = 1 };
#else
enum { SONO_RUN = 128 };
#endif

/* This goes before a long loop, so that a GPU's thread need not wait for each load in turn. */
#ifdef __CUDA_ARCH__
#define SONO_MANY_LOADS _Pragma("unroll 16")
#else
#define SONO_MANY_LOADS
#endif

/* Each step's function is sono_NAME_step, and takes a job of the type beside it. */
#define SONO_STEPS(X)                                                                              \
    X(sum_shares, sono_spread_job)                                                                 \
    X(correlate, sono_motion_job)                                                                  \
    X(average, sono_motion_job)                                                                    \
    X(estimate, sono_motion_job)                                                                   \
    X(mask, sono_motion_job)                                                                       \
    X(gather_gate, sono_spectrum_job)                                                              \
    X(sum_spectra, sono_spectrum_job)                                                              \
    X(sum_levels, sono_shift_job)                                                                  \
    X(taper, sono_shift_job)                                                                       \
    X(rotate_axes, sono_shift_job)                                                                 \
    X(cross_spectra, sono_shift_job)                                                               \
    X(column_peaks, sono_shift_job)                                                                \
    X(first_guess, sono_shift_job)                                                                 \
    X(sum_carrier, sono_shift_job)                                                                 \
    X(find_carrier, sono_shift_job)                                                                \
    X(to_baseband, sono_shift_job)                                                                 \
    X(interpolate, sono_shift_job)                                                                 \
    X(find_slopes, sono_shift_job)                                                                 \
    X(sum_fit, sono_shift_job)                                                                     \
    X(total_sums, sono_shift_job)                                                                  \
    X(refine, sono_shift_job)                                                                      \
    X(give_frame, sono_shift_job)

#define SONO_STEP_NAME(name, job) SONO_STEP_##name,
typedef enum { SONO_STEPS(SONO_STEP_NAME) SONO_N_STEPS } sono_step_name;

/* Where steps run, and where their errors go. */
typedef struct {
    const sono_target *target;
    sono_stream stream;
    sono_error *err;
} sono_step_queue;

/* Runs a step for n_lines of `length` outputs. On a GPU it is queued, with a copy of the job. */
sono_status sono_run_step(const sono_step_queue *queue, sono_step_name name, const void *job,
                          size_t n_lines, size_t length);

/* Copies within the target's space, or between that and the host. On a GPU it is queued. */
sono_status sono_queue_copy(const sono_step_queue *queue, void *to, const void *from, size_t bytes);
sono_status sono_copy_and_wait(const sono_step_queue *queue, void *to, const void *from,
                               size_t bytes);

/* ---- For the units ---- */

typedef void sono_cpu_step(const void *job, size_t line, size_t first, size_t n);

extern sono_cpu_step *const sono_steps_portable[], *const sono_steps_avx2[],
                                                       *const sono_steps_avx512[];

sono_status sono_run_step_cuda(const sono_step_queue *queue, sono_step_name name, const void *job,
                               size_t n_lines, size_t length);

SONO_END_C

#endif
