/* The float64 reference of views. A surface that is to be found is found on the CPU, whose rays
 * through it are float64 too. */
#include <stdlib.h>

#include "kernels/pixels/pixels.h"
#include "kernels/sample_points.h"
#include "stages/beamform/method_reference.h"
#include "stages/beamform/views_state.h"

/* The values of one pixel belong to its views, or else to its transmits. */
static double answer_pixel(const void *context, const sono_query *q, size_t pixel,
                           const size_t *indices, size_t n)
{
    const sono_views *v = context;
    double term_power = 0;
    for (size_t i = 0; i < n; i++) {
        const size_t index = q->indices ? q->indices[indices[i]] : indices[i];
        const size_t image = index / sono_grid_size(&v->grid);
        const sono_das_problem p = sono_view_problem(&v->job, v->keys.views ? image : 0);
        double *value = q->values[indices[i]];
        if (v->keys.views) {
            sono_das_sums sums;
            const double power = sono_das_ref_sums(&sums, &p, q->in.data, q->in.format->dtype,
                                                   pixel, 0, p.n_transmits);
            sono_method_share(value, p.method, sums, sums);
            term_power += power * pow(sono_method_factor(p.method, sums), 2);
        } else {
            term_power += sono_das_ref(value, &p, q->in.data, q->in.format->dtype, pixel, image, 1);
        }
        if (!sono_dtype_is_complex(v->in->dtype))
            value[1] = 0;
    }
    return term_power;
}

static sono_status find_surface(sono_views *v, const sono_frames *in, sono_error *err)
{
    const size_t n = sono_format_size(v->in);
    sono_survey_plan(&v->survey, v->target, 0);
    SONO_TRY(sono_views_place(v, err));
    SONO_TRY(sono_views_start_tracer(v, err));
    SONO_TRY(sono_memory_create(&v->samples, SONO_HOST, n * sono_dtype_bytes(SONO_C64), err));
    SONO_TRY(sono_to_complex(v->samples, in->data, in->format->dtype, n, v->target, NULL, err));
    SONO_TRY(sono_survey_begin(&v->survey, v->samples, NULL, err));
    SONO_TRY(sono_survey_finish(&v->survey, v->samples, NULL, err));
    return v->survey.surface.n_points && v->tracer.target
               ? sono_tracer_run(&v->tracer, v->survey.nodes, v->survey.n_nodes, NULL, err)
               : SONO_OK;
}

sono_status sono_views_reference(const sono_views *views, sono_stage *stage, sono_query *query,
                                 sono_error *err)
{
    const size_t n_pixels = sono_grid_size(&views->grid);
    query->tolerance_db = sono_das_tolerance_db(views->job.paths[views->job.views.list->send]);
    if (!views->layers.has_auto)
        return sono_answer_by_pixel(stage, query, n_pixels, answer_pixel, views, err);
    /* Rounding moves the surface by nanometres, which turns the phase of every pixel under it. */
    query->tolerance_db = fmax(query->tolerance_db, sono_tolerance_db(SONO_PRECISION_AUTO));
    const sono_target host = {.unit = sono_cpu_unit(), .threads = sono_stage_threads(stage)};
    sono_views *own = NULL;
    sono_status status = sono_views_create(&own, &views->keys, views->in, err);
    if (status == SONO_OK) {
        own->target = &host;
        status = find_surface(own, &query->in, err);
    }
    if (status == SONO_OK && own->survey.surface.n_points)
        status = sono_answer_by_pixel(stage, query, n_pixels, answer_pixel, own, err);
    sono_views_destroy(&own);
    return status;
}
