/* The operator of include/sonopipe_operator.h, and what the files of this folder share.
 *
 * It configures the default graph for its samples, so that every key means what it does in a
 * pipeline. It never runs that graph, but takes the stages' problems and calls the kernels itself,
 * on the caller's thread and stream. */
#ifndef SONO_ANALYSIS_OPERATOR_OPERATOR_H
#define SONO_ANALYSIS_OPERATOR_OPERATOR_H

#include "analysis/operator/geometry.h"
#include "kernels/adjoint/trace_adjoints.h"
#include "pipeline/engine.h"
#include "stages/beamform/linear.h"

/* Memory in the target's space that grows to the most that a call has needed. */
typedef struct {
    void *data;
    size_t bytes;
} sono_scratch;

/* The fastest forward kernel, which may work in half precision. */
typedef struct {
    sono_das_problem problem;
    sono_dtype dtype; /* of the samples that it was chosen for */
    const sono_das_variant *variant;
    void *plan;
} sono_fast_forward;

enum { SONO_N_REAL_DTYPES = SONO_F64 + 1, SONO_N_TABLES = SONO_N_PARAMETERS - SONO_N_GEOMETRIC };

struct sono_operator {
    sono_graph_options options;
    sono_graph *graph;
    const sono_target *target;
    cJSON *about;
    char *about_text;
    sono_linear_beamformer das;
    sono_array samples, images; /* of one frame */
    size_t n_iq, n_pixels;      /* complex values in a frame, and in all of its images */

    /* Real RF is demodulated, by a kernel for its dtype. Analytic RF is only mixed down. */
    const sono_demodulation *demodulation;
    sono_demodulation typed[SONO_N_REAL_DTYPES];
    sono_demodulator *demodulators[SONO_N_REAL_DTYPES];
    sono_remodulation remodulation;
    double mixer_turns; /* for each sample; 0 if there is no mixer */
    sono_scratch mixer; /* the phasors down, and then those up */

    bool has_tried, is_started;
    sono_adjoint *plan;
    bool has_shaded_plan;
    sono_fast_forward fast;
    sono_geometry *geometry; /* NULL until a parameter is set or differentiated by */
    sono_leg_tables tables;

    /* On a GPU. A call on another stream than the last waits for `done`. */
    sono_stream stream, own_stream;
    sono_event done;
    bool has_begun, has_worked; /* this call; and any before it */

    sono_scratch iq, complex_images, staged_samples, staged_images;
    sono_scratch staged_tables[SONO_N_TABLES], gradients[3][2];
};

/* ---- setup.c ---- */

/* Destroy it after a failure too. */
sono_status sono_operator_open(sono_operator **out, const cJSON *keys, const sono_options *options,
                               const sono_catalog *catalog, sono_error *err);
void sono_operator_close(sono_operator *op);

/* Put these around a call's work. `array` is one of the call's, whose stream it takes, or NULL. */
sono_status sono_operator_begin(sono_operator *op, const sono_array *array, sono_error *err);
sono_status sono_operator_end(sono_operator *op, sono_status status, sono_error *err);

/* Makes the adjoint's plan unless there is one that will do. */
sono_status sono_operator_need_plan(sono_operator *op, bool may_be_shaded, sono_error *err);

/* ---- arrays.c ---- */

sono_status sono_scratch_grow(sono_scratch *s, sono_operator *op, size_t bytes, sono_error *err);

/* Where kernels are to read or write the caller's array: in place if they can, and else in the
 * scratch memory. sono_operator_give then copies an output back. */
sono_status sono_operator_take(void **out, sono_operator *op, sono_scratch *s, const sono_array *a,
                               bool is_input, sono_error *err);
sono_status sono_operator_give(sono_operator *op, const sono_array *a, void *from, sono_error *err);

/* Checks that the arrays are the operator's and have as many frames, and counts those. */
sono_status sono_operator_count_frames(size_t *out, const sono_operator *op,
                                       const sono_array *samples, const sono_array *images,
                                       bool writes_samples, sono_error *err);

/* ---- products.c ---- */

/* A call's frames, in the target's space. They are worked on `step` at a time. */
typedef struct {
    void *samples, *images;
    sono_dtype dtype; /* of the samples */
    size_t n_frames, step;
} sono_operands;

sono_status sono_operator_take_operands(sono_operands *out, sono_operator *op,
                                        const sono_array *samples, const sono_array *images,
                                        bool writes_samples, bool writes_images, sono_error *err);

/* Give n frames from `first` on as the kernels take them, in complex64. */
sono_status sono_operator_make_iq(const float **out, sono_operator *op, const sono_operands *o,
                                  size_t first, size_t n, sono_error *err);
sono_status sono_operator_make_images(const float **out, sono_operator *op, const sono_operands *o,
                                      size_t first, size_t n, sono_error *err);

sono_status sono_operator_run_forward(sono_operator *op, const sono_array *images,
                                      const sono_array *samples, sono_error *err);
sono_status sono_operator_run_adjoint(sono_operator *op, const sono_array *samples,
                                      const sono_array *images, sono_error *err);

/* ---- parameters.c ---- */

sono_status sono_operator_run_set(sono_operator *op, const sono_array *values, sono_error *err);
sono_status sono_operator_run_gradient(sono_operator *op, const sono_array *out,
                                       const sono_array *samples, const sono_array *by_images,
                                       sono_error *err);

#endif
