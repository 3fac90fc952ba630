#include "stages/beamform/adaptive.h"

#include "kernels/sample_points.h"
#include "model/pose.h"
#include "stages/beamform/method_reference.h"
#include "stages/reference.h"

enum { KEEP_NONE, KEEP_TRANSMIT, KEEP_CHANNEL };
const char *const sono_keep_choices[] = {"none", SONO_TRANSMIT, SONO_KEPT_CHANNEL, NULL};

/* By sono_delayed_output. */
static const char *const kernel_names[] = {"delayed_channels", "minimum_variance", "slsc",
                                           "phase_coherence"};

static sono_status check_whole(double value, const char *key, sono_error *err)
{
    return isnan(value) || value == floor(value)
               ? SONO_OK
               : sono_refuse(err, key, "need a whole number or \"auto\", got %g", value);
}

/* A lag counts elements, so each must lie beside the one before. A probe may have one gap, as a
 * row-column probe or a pair of arrays does. */
static bool lies_in_line(const sono_probe *probe)
{
    size_t n_gaps = 0;
    for (size_t e = 1; e < probe->n_elements; e++)
        n_gaps +=
            sono_distance(probe->positions_m[e], probe->positions_m[e - 1]) > 2.5 * probe->pitch_m;
    return n_gaps <= 1;
}

static sono_status check_method(const sono_adaptive *a, const sono_format *in, sono_error *err)
{
    const char *method = kernel_names[a->options.output];
    if (a->keep == KEEP_CHANNEL || (a->keep == KEEP_TRANSMIT && in->acquisition->n_transmits > 1))
        return sono_refuse(err, "keep", "%s makes one image of all channels and transmits", method);
    if (a->options.output == SONO_DELAYED_PHASE_COHERENCE && !sono_dtype_is_complex(in->dtype))
        return sono_refuse(err, "method", "phase_coherence needs IQ; add demodulate before it");
    if (a->options.output == SONO_DELAYED_SLSC && !lies_in_line(&in->acquisition->probe))
        return sono_refuse(err, "method",
                           "slsc counts lags in elements, so they must be numbered along one row "
                           "or curve; coherence_factor and phase_coherence take any probe");
    return SONO_OK;
}

static sono_status choose_rows(sono_adaptive *a, sono_stage *stage, const sono_grid *grid,
                               double wavelength_m, sono_error *err)
{
    const double most_by_default = 8, step_m = fabs(sono_axis_step(&grid->z));
    double n_rows = a->axial_averaging;
    if (sono_grid_is_list(grid) && n_rows > 0)
        return sono_refuse(err, "axial_averaging", "a list of points has no rows to average");
    if (step_m == 0)
        n_rows = 0;
    if (isnan(n_rows) && isnan(wavelength_m))
        return sono_refuse(err, "axial_averaging",
                           "auto needs the acquisition's center_frequency_hz; state that, or a "
                           "number of rows");
    if (isnan(n_rows))
        n_rows = fmin(floor(0.5 * wavelength_m / step_m + 1e-6), most_by_default);
    a->options.n_rows_averaged = (size_t)n_rows;
    sono_stage_note(stage, "axial_averaging %g", n_rows);
    return SONO_OK;
}

sono_status sono_adaptive_configure(sono_adaptive *a, sono_stage *stage,
                                    const sono_das_problem *problem, sono_format *out,
                                    double wavelength_m, sono_error *err)
{
    sono_delayed_options *o = &a->options;
    SONO_TRY(check_whole(a->axial_averaging, "axial_averaging", err));
    SONO_TRY(check_whole(a->max_lag, "max_lag", err));
    a->is_on = o->output != SONO_DELAYED_CHANNELS || a->keep == KEEP_CHANNEL;
    if (!a->is_on)
        return SONO_OK;
    sono_stage_hold_groups(stage);
    if (o->output == SONO_DELAYED_CHANNELS) {
        sono_format_stack(out, SONO_KEPT_CHANNEL, problem->n_receivers);
        return problem->method == SONO_METHOD_DAS
                   ? SONO_OK
                   : sono_refuse(err, "keep",
                                 "channels add up to the image only with the methods das and "
                                 "back_projection");
    }
    SONO_TRY(check_method(a, sono_stage_input(stage, 0), err));
    o->subarray_size = a->subarray_size;
    o->diagonal_loading = a->diagonal_loading;
    o->max_lag = isnan(a->max_lag) ? 0 : (size_t)a->max_lag;
    o->phase_sensitivity = a->phase_sensitivity;
    return o->output == SONO_DELAYED_PHASE_COHERENCE
               ? SONO_OK
               : choose_rows(a, stage, &out->grid, wavelength_m, err);
}

void sono_adaptive_prepare(sono_adaptive *a, sono_stage *stage, const sono_das_problem *problem,
                           size_t other_bytes)
{
    const sono_plan *plan = sono_stage_plan(stage);
    a->free_bytes = plan->free_bytes - SONO_MIN(other_bytes, plan->free_bytes);
    sono_stage_declare_memory(
        stage, sono_target_space(plan->target),
        other_bytes + sono_delayed_bytes(&a->options, problem, plan->target, a->free_bytes));
    sono_stage_name_kernel(stage, kernel_names[a->options.output]);
    sono_stage_note(stage, "kernel %s", kernel_names[a->options.output]);
}

sono_status sono_adaptive_start(sono_adaptive *a, sono_stage *stage,
                                const sono_das_problem *problem, sono_error *err)
{
    return sono_delayed_create(&a->kernel, &a->options, problem, sono_stage_plan(stage)->target,
                               a->free_bytes, err);
}

typedef struct {
    const sono_delayed_options *options;
    const sono_photoacoustic *photoacoustic;
    const sono_das_problem *problem;
    const uint32_t *places;
    size_t n_pixels;
} images;

static double answer_channels(const void *context, const sono_query *q, size_t pixel,
                              const size_t *indices, size_t n)
{
    const images *of = context;
    size_t place = of->places ? of->places[pixel] : pixel;
    double scale = sono_photoacoustic_scale_ref(of->photoacoustic, of->problem, place), power = 0;
    for (size_t i = 0; i < n; i++) {
        double *value = q->values[indices[i]];
        power += sono_delayed_channel_ref(value, of->problem, q->in.data, q->in.format->dtype,
                                          place, sono_query_index(q, indices[i]) / of->n_pixels);
        value[0] *= scale;
    }
    return power * scale * scale;
}

static double answer_parts(const void *context, const sono_query *q, size_t pixel,
                           const size_t *indices, size_t n)
{
    const images *of = context;
    double value[2];
    if (!sono_delayed_method_ref(value, of->options, of->problem, q->in.data, q->in.format->dtype,
                                 of->places ? of->places[pixel] : pixel))
        return -1;
    for (size_t i = 0; i < 2 * n; i++)
        q->values[indices[i / 2]][i % 2] = value[i % 2] / (double)of->problem->n_transmits;
    return 0;
}

/* The error that verify allows. Solving for the weights magnifies rounding by the condition of the
 * covariance, and phase coherence jumps where a phase passes the end of its range. */
static double tolerance_db(const sono_delayed_options *o)
{
    if (o->output == SONO_DELAYED_MINIMUM_VARIANCE)
        return -50 + 20 * log10(fmax(0.01 / o->diagonal_loading, 1));
    return o->output == SONO_DELAYED_CHANNELS ? sono_tolerance_db(SONO_PRECISION_FLOAT32) : -50;
}

sono_status sono_adaptive_answer(const sono_adaptive *a, const sono_photoacoustic *photoacoustic,
                                 sono_stage *stage, sono_query *query,
                                 const sono_das_problem *problem, const uint32_t *places,
                                 size_t n_pixels, sono_error *err)
{
    const images of = {&a->options, photoacoustic, problem, places, n_pixels};
    query->tolerance_db = tolerance_db(&a->options);
    return sono_answer_by_pixel(
        stage, query, n_pixels,
        a->options.output == SONO_DELAYED_CHANNELS ? answer_channels : answer_parts, &of, err);
}
