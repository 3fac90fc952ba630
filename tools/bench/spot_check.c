#include "tools/bench/spot_check.h"

#include <stdlib.h>

#include "kernels/sample_points.h"

sono_status spot_check_create(spot_check *out, const workload *w, bool rf, sono_error *err)
{
    *out = (spot_check){0};
    SONO_TRY(workload_grid(&out->grid, w, err));
    if (out->grid.kind == SONO_GRID_POINTS)
        SONO_TRY(sono_arrangement_create(&out->arranged, &out->grid, err));
    const sono_grid *grid = out->arranged.places ? &out->arranged.grid : &out->grid;
    SONO_TRY(workload_format(&out->iq, &out->iq_acquisition, w, false, err));
    SONO_TRY(sono_das_setup_create(&out->setup, &out->iq, grid, &w->aperture, err));
    cJSON *layers = workload_layers(w, 0);
    sono_status status = sono_layers_parse(&out->layers, layers, err);
    cJSON_Delete(layers);
    SONO_TRY(status);
    SONO_TRY(sono_das_setup_refract(&out->setup, &out->layers, out->iq_acquisition, err));
    out->setup.problem.interpolation = w->interpolation;
    out->setup.problem.precision = w->precision;
    out->setup.problem.method = w->method;
    out->setup.problem.per_transmit = w->per_transmit;
    out->setup.problem.reciprocal &=
        !w->unfolded && !w->per_transmit && w->method == SONO_METHOD_DAS;
    out->input = out->iq;
    if (!rf)
        return SONO_OK;
    SONO_TRY(workload_format(&out->input, &out->rf_acquisition, w, true, err));
    return sono_demodulation_create(&out->demodulation, &out->input, workload_decimation(w), 0,
                                    err);
}

void spot_check_destroy(spot_check *check)
{
    sono_demodulation_destroy(&check->demodulation);
    sono_das_setup_destroy(&check->setup);
    sono_layers_destroy(&check->layers);
    sono_arrangement_destroy(&check->arranged);
    sono_grid_destroy(&check->grid);
    sono_acquisition_destroy(&check->rf_acquisition);
    sono_acquisition_destroy(&check->iq_acquisition);
}

size_t spot_check_pixel(const spot_check *check, size_t point)
{
    return sono_sample_point(point, N_SAMPLE_POINTS, sono_grid_size(&check->setup.problem.grid));
}

typedef struct {
    sampled_image *out;
    const spot_check *check;
    const void *frame;
    double *iq; /* NULL if the frame is IQ */
} job;

static void demodulate_trace(void *context, size_t trace, size_t worker)
{
    const job *j = context;
    sono_demodulation one = j->check->demodulation;
    (void)worker;
    one.n_traces = 1;
    one.phase_rad += trace;
    sono_demodulate_ref(
        j->iq + 2 * trace * sono_demodulation_n_iq(&one),
        (const char *)j->frame + trace * one.n_samples * sono_dtype_bytes(one.dtype), &one);
}

static void beamform_point(void *context, size_t point, size_t worker)
{
    const job *j = context;
    const sono_das_problem *p = &j->check->setup.problem;
    (void)worker;
    sono_das_ref(j->out->values[point], p, j->iq ? j->iq : j->frame, j->iq ? SONO_C128 : SONO_C64,
                 spot_check_pixel(j->check, point), 0, p->n_transmits);
}

sono_status spot_check_reference(sampled_image *out, const spot_check *check, const void *frame,
                                 sono_threads *threads, sono_error *err)
{
    job j = {out, check, frame, NULL};
    if (check->rf_acquisition) {
        j.iq = calloc(sono_format_size(&check->iq), 2 * sizeof *j.iq);
        if (!j.iq)
            return sono_fail_memory(err);
        sono_threads_for(threads, check->setup.problem.n_traces, demodulate_trace, &j);
    }
    sono_threads_for(threads, N_SAMPLE_POINTS, beamform_point, &j);
    free(j.iq);
    return SONO_OK;
}

sono_status spot_check_compare(double *error_db, const spot_check *check, const sampled_image *got,
                               const sampled_image *want, const char *what, sono_error *err)
{
    double error = 0, power = 0;
    for (size_t i = 0; i < N_SAMPLE_POINTS; i++)
        for (size_t part = 0; part < 2; part++) {
            error += pow(got->values[i][part] - want->values[i][part], 2);
            power += pow(want->values[i][part], 2);
        }
    *error_db = 10 * log10(error / power);
    double bar_db = sono_das_tolerance_db(&check->setup.problem);
    if (*error_db < bar_db)
        return SONO_OK;
    return sono_fail(err, SONO_ERR_DEVICE, what, "differs from the reference by %.1f dB, over %.0f",
                     *error_db, bar_db);
}

double spot_check_sums(const spot_check *check)
{
    const sono_das_problem *p = &check->setup.problem;
    return (double)(p->n_traces * sono_grid_size(&p->grid));
}

double spot_check_needed_share(const spot_check *check)
{
    sono_das_reach reach = sono_das_find_reach(&check->setup.problem, N_SAMPLE_POINTS);
    return (double)(reach.n_weighted - reach.n_early - reach.n_late) / (double)reach.n_sums;
}
