#include "stages/flow/motion.h"

#include <stdlib.h>

#include "base/own_memory.h"
#include "kernels/flow/steps.h"
#include "model/refraction/layers.h"
#include "stages/flow/windows.h"
#include "stages/reference.h"

static sono_status need_frequency(const sono_format *in, sono_error *err)
{
    if (in->center != SONO_CENTER_REMOVED)
        return SONO_OK;
    return sono_refuse(err, "input",
                       "a velocity needs the echoes' frequency, and pulse_inversion or bandpass "
                       "removed the stated %.4g MHz; give demodulate their center_frequency_hz",
                       1e-6 * in->center_frequency_hz);
}

sono_status sono_need_velocities(double *nyquist_m_per_s, sono_stage *stage, const sono_format *in,
                                 sono_error *err)
{
    SONO_TRY(sono_need_ensemble(stage, in, err));
    if (in->n_transmits < 2)
        return sono_stage_refuse_input(stage, "a velocity needs two frames or more", err);
    SONO_TRY(need_frequency(in, err));
    SONO_TRY(sono_windows_need_true_rate(stage, err));
    SONO_TRY(sono_format_nyquist(nyquist_m_per_s, in, err));
    sono_stage_note(stage, "Nyquist limit %.4g m/s, from %.6g frames/s at %.4g MHz and %.5g m/s",
                    *nyquist_m_per_s, in->frame_rate_hz, 1e-6 * in->center_frequency_hz,
                    in->sound_speed_m_per_s);
    return SONO_OK;
}

double sono_relative_speed(const sono_format *in, size_t pixel)
{
    if (!in->layers)
        return 1;
    int layer = sono_layer_at(in->layers, sono_grid_pixel(&in->grid, pixel));
    return 1 / in->layers->slowness_s_per_m[layer] / in->sound_speed_m_per_s;
}

sono_status sono_read_xyz(double out_m[3], const cJSON *json, const sono_grid *grid,
                          const char *key, sono_error *err)
{
    const double limit_m = 1e3;
    size_t n = cJSON_IsArray(json) ? sono_json_length(json) : 0;
    double pair[2];
    if (n == 3)
        return sono_json_numbers(out_m, 3, json, limit_m, key, err);
    if (n != 2 || grid->y.count > 1)
        return sono_json_mismatch(err, key, grid->y.count > 1 ? "[x, y, z]" : "[x, z] or [x, y, z]",
                                  json);
    SONO_TRY(sono_json_numbers(pair, 2, json, limit_m, key, err));
    out_m[0] = pair[0], out_m[2] = pair[1];
    return SONO_OK;
}

sono_status sono_read_kernel(double out_m[3], const cJSON *json, double default_m,
                             const sono_grid *grid, sono_error *err)
{
    const double most_m = 1;
    double width_m = default_m;
    if (json && !cJSON_IsArray(json))
        SONO_TRY(sono_json_number(&width_m, json, 0, most_m, "kernel_m", err));
    out_m[0] = out_m[1] = out_m[2] = width_m;
    if (!cJSON_IsArray(json))
        return SONO_OK;
    out_m[1] = 0;
    SONO_TRY(sono_read_xyz(out_m, json, grid, "kernel_m", err));
    for (int axis = 0; axis < 3; axis++)
        if (out_m[axis] < 0 || out_m[axis] > most_m)
            return sono_json_mismatch(err, "kernel_m", "widths from 0 to 1 m", json);
    return SONO_OK;
}

sono_status sono_motion_stage_configure(sono_motion_stage *m, sono_stage *stage,
                                        const sono_format *in, sono_motion_kind kind,
                                        const cJSON *kernel_m, double n_wavelengths,
                                        sono_error *err)
{
    /* Coarser rows leave the echoes too little alike to measure their frequency. */
    const double most_step_wavelengths = 0.55;
    sono_motion *p = &m->problem;
    sono_format one_a_second = *in;
    double half_cycle_m;
    one_a_second.frame_rate_hz = 1;
    SONO_TRY(need_frequency(in, err));
    SONO_TRY(sono_format_nyquist(&half_cycle_m, &one_a_second, err));
    *p = (sono_motion){kind,
                       in->grid,
                       .n_frames = kind == SONO_MOTION_DISPLACEMENT ? 2 : in->n_transmits,
                       .frame_rate_hz = in->frame_rate_hz,
                       .wavelength_m = in->sound_speed_m_per_s / in->center_frequency_hz,
                       .radians_per_m = SONO_PI / half_cycle_m};
    bool is_list = in->grid.kind == SONO_GRID_POINTS;
    double step_m = is_list ? 0 : sono_motion_step_m(&in->grid, 2);
    /* Only images that were beamformed here are known to keep their carrier. */
    p->measures_frequency =
        in->mixer_hz && step_m > 0 && step_m < most_step_wavelengths * p->wavelength_m;
    SONO_TRY(sono_read_kernel(p->kernel_m, kernel_m, is_list ? 0 : n_wavelengths * p->wavelength_m,
                              &in->grid, err));
    bool averages = p->kernel_m[0] + p->kernel_m[1] + p->kernel_m[2] > 0;
    if (is_list && averages)
        return sono_refuse(err, "kernel_m", "a list of points has no neighbours to average over");
    if (averages)
        sono_stage_note(stage, "averages over %.3g mm across and %.3g mm in depth",
                        1e3 * p->kernel_m[0], 1e3 * p->kernel_m[2]);
    if (!in->layers)
        return SONO_OK;
    size_t n = sono_grid_size(&in->grid);
    if (!(m->speeds = calloc(n, sizeof *m->speeds)))
        return sono_fail_memory(err);
    for (size_t pixel = 0; pixel < n; pixel++)
        m->speeds[pixel] = (float)sono_relative_speed(in, pixel);
    sono_stage_declare_held(stage, n * sizeof *m->speeds);
    return SONO_OK;
}

static size_t speeds_bytes(const sono_motion_stage *m)
{
    return sono_grid_size(&m->problem.grid) * sizeof(float);
}

size_t sono_motion_stage_prepare(sono_motion_stage *m, size_t n_estimates)
{
    const size_t most_pixels = 1 << 19;
    m->n_at_once =
        SONO_MIN(n_estimates, sono_ceil_div(most_pixels, sono_grid_size(&m->problem.grid)));
    return sono_motion_bytes(&m->problem, m->n_at_once) + speeds_bytes(m);
}

sono_status sono_motion_stage_start(sono_motion_stage *m, sono_stage *stage, sono_error *err)
{
    m->space = sono_target_space(sono_stage_plan(stage)->target);
    m->speeds_to_place = m->speeds;
    SONO_TRY(sono_own_memory_create(&m->placed_speeds, m->space, speeds_bytes(m), err));
    return sono_own_memory_create(&m->scratch, m->space,
                                  sono_motion_bytes(&m->problem, m->n_at_once), err);
}

void sono_motion_stage_retune(sono_motion_stage *m, const sono_motion_stage *from)
{
    m->problem = from->problem;
    m->speeds_to_place = from->speeds;
    m->speeds_in_force = NULL;
}

sono_status sono_motion_stage_run(sono_motion_stage *m, float *out, const float *before,
                                  const float *next, size_t n_estimates, const sono_work *work,
                                  sono_error *err)
{
    size_t n = sono_grid_size(&m->problem.grid);
    /* On the stream, so that earlier frames keep the speeds that they were made with. */
    if (m->speeds_to_place) {
        SONO_TRY(sono_queue_copy(&(sono_step_queue){work->target, work->stream, err},
                                 m->placed_speeds, m->speeds_to_place, speeds_bytes(m)));
        m->speeds_in_force = m->placed_speeds;
        m->speeds_to_place = NULL;
    }
    for (size_t i = 0; i < n_estimates; i += m->n_at_once) {
        sono_motion_call call = {out + i * n,        before + 2 * i * n,
                                 next + 2 * i * n,   SONO_MIN(n_estimates - i, m->n_at_once),
                                 m->speeds_in_force, m->scratch};
        SONO_TRY(sono_motion_run(&m->problem, &call, work->target, work->stream, err));
    }
    return SONO_OK;
}

sono_status sono_motion_stage_answer(const sono_motion_stage *m, sono_stage *stage,
                                     sono_query *query, const void *before, const void *next,
                                     sono_error *err)
{
    sono_ensemble_view views[2] = {sono_view_of(&query->in), sono_view_of(&query->in)};
    size_t size = sono_motion_components(&m->problem) * views->n_pixels;
    sono_status status = SONO_OK;
    /* A vector rests on small differences between correlations. */
    query->tolerance_db = m->problem.kind == SONO_MOTION_VECTOR ? -40 : -55;
    for (size_t i = 0; i < query->n_values && status == SONO_OK;) {
        size_t estimate = sono_query_index(query, i) / size;
        size_t offset = estimate * views->n_pixels * sono_dtype_bytes(views->dtype);
        double *exact;
        views[0].data = (const char *)before + offset;
        views[1].data = (const char *)next + offset;
        status = sono_motion_ref(&exact, &m->problem, views, views + 1, m->speeds,
                                 sono_stage_threads(stage), err);
        for (; status == SONO_OK && i < query->n_values &&
               sono_query_index(query, i) / size == estimate;
             i++)
            query->values[i][0] = exact[sono_query_index(query, i) % size];
        free(exact);
    }
    return status;
}

void sono_motion_stage_release(sono_motion_stage *m)
{
    free(m->speeds);
    sono_memory_destroy(m->scratch, m->space);
    sono_memory_destroy(m->placed_speeds, m->space);
}
