#include "stages/beamform/views.h"

#include <stdlib.h>

#include "base/own_memory.h"
#include "kernels/pixels/pixels.h"
#include "model/refraction/wedge.h"
#include "stages/beamform/coverage.h"
#include "stages/beamform/flight.h"
#include "stages/beamform/views_state.h"

bool sono_views_are_wanted(const cJSON *views, const cJSON *layers, const sono_acquisition *a)
{
    return views || sono_layers_seek_surface(layers, a);
}

static sono_status make_path(sono_views *v, sono_path path, sono_error *err)
{
    sono_path_legs *legs = &v->paths[path];
    sono_das_problem *p = &legs->setup.problem;
    legs->layers = sono_path_layers(&v->layers, path);
    SONO_TRY(sono_das_setup_create(&legs->setup, v->in, &v->grid, &v->keys.aperture, err));
    SONO_TRY(sono_das_setup_refract(&legs->setup, &legs->layers, v->in->acquisition, err));
    p->interpolation = v->keys.interpolation;
    p->precision = v->keys.precision;
    p->method = v->keys.method == SONO_METHOD_DMAS && !sono_dtype_is_complex(v->in->dtype)
                    ? SONO_METHOD_REAL_DMAS
                    : v->keys.method;
    p->per_transmit = !v->keys.views;
    p->reciprocal &= p->method == SONO_METHOD_DAS && !p->per_transmit;
    v->job.paths[path] = p;
    v->job.moves[path] = legs->layers.has_auto;
    v->job.slowness_s_per_m = fmax(v->job.slowness_s_per_m, legs->layers.slowness_s_per_m[0]);
    v->job.part_slowness_s_per_m =
        fmax(v->job.part_slowness_s_per_m, legs->layers.slowness_s_per_m[legs->layers.count - 1]);
    return SONO_OK;
}

sono_status sono_views_create(sono_views **out, const sono_views_keys *keys, const sono_format *in,
                              sono_error *err)
{
    const sono_acquisition *a = in->acquisition;
    sono_views *v = *out = calloc(1, sizeof *v);
    if (!v)
        return sono_fail_memory(err);
    v->keys = *keys;
    v->in = in;
    SONO_TRY(sono_layers_choose_part(&v->layers, keys->layers, a, err));
    if (!v->layers.count)
        v->layers = (sono_layers){.count = 1, .slowness_s_per_m = {1 / a->sound_speed_m_per_s}};
    SONO_TRY(sono_view_list_parse(&v->job.views, keys->views, &v->layers, err));
    SONO_TRY(sono_view_list_check_wave(&v->job.views, a->wave, keys->views, err));
    SONO_TRY(sono_views_choose_grid(&v->grid, sono_moving_own_grid(keys->moving, keys->grid), in,
                                    &v->layers, &v->job.views, err));
    SONO_TRY(sono_moving_place_grid(&v->grid, keys->moving, keys->grid, err));
    if (v->layers.has_auto)
        SONO_TRY(sono_survey_create(&v->survey, in, &v->layers, &v->grid, err));
    for (sono_path path = 0; path < SONO_N_PATHS; path++)
        if (sono_view_list_uses(&v->job.views, path))
            SONO_TRY(make_path(v, path, err));
    return SONO_OK;
}

void sono_views_destroy(sono_views **views)
{
    sono_views *v = *views;
    if (!v)
        return;
    sono_view_sums_destroy(&v->sums);
    sono_tracer_destroy(&v->tracer);
    sono_survey_destroy(&v->survey);
    if (v->target) {
        sono_memory_destroy(v->samples, sono_target_space(v->target));
        sono_memory_destroy(v->images, sono_target_space(v->target));
    }
    sono_memory_destroy(v->device_points, SONO_DEVICE);
    for (sono_path path = 0; path < SONO_N_PATHS; path++)
        sono_das_setup_destroy(&v->paths[path].setup);
    cJSON_Delete(v->names);
    cJSON_Delete(v->outline);
    sono_grid_destroy(&v->grid);
    sono_layers_destroy(&v->layers);
    free(v);
    *views = NULL;
}

/* Some views stay dark in an ordinary inspection, as longitudinal ones do under a steep wedge. Only
 * a grid on which all of them would is refused. */
static sono_status check_coverage(const sono_views *v, sono_stage *stage, sono_error *err)
{
    const bool is_live_change = sono_stage_first_state(stage);
    size_t n_dark = 0;
    sono_error first;
    for (; n_dark < v->job.views.count; n_dark++) {
        const sono_das_problem p = sono_view_problem(&v->job, n_dark);
        if (sono_check_coverage(&p, v->in, &v->layers, is_live_change, n_dark ? err : &first) ==
            SONO_OK)
            return SONO_OK;
    }
    *err = first;
    return err->status;
}

static sono_status describe_output(sono_views *v, sono_format *out, sono_error *err)
{
    const sono_format *in = v->in;
    const sono_acquisition *a = in->acquisition;
    const sono_box box = sono_grid_box(&v->grid);
    *out = (sono_format){.dtype = sono_dtype_is_complex(in->dtype) ? SONO_C64 : SONO_F32,
                         .grid = v->grid,
                         .mixer_hz = fmax(a->demodulation_frequency_hz, 0),
                         .sound_speed_m_per_s = 1 / v->layers.slowness_s_per_m[v->layers.count - 1],
                         .center_frequency_hz = fmax(a->center_frequency_hz, 0),
                         .frame_rate_hz = fmax(a->frame_rate_hz, 0),
                         .center = in->center};
    v->names = sono_view_list_describe(&v->job.views);
    v->outline = sono_layers_outline(&v->layers, box.low_m.x, box.high_m.x);
    if (!v->names || !v->outline)
        return sono_fail_memory(err);
    out->outline = v->outline->child ? v->outline : NULL;
    if (v->keys.views) {
        sono_format_stack(out, SONO_VIEW, v->job.views.count);
        out->axes[0].values = v->names;
    } else {
        sono_format_stack(out, SONO_TRANSMIT, a->n_transmits);
    }
    return v->layers.has_auto ? sono_format_add_field(out, &sono_field_surface, err) : SONO_OK;
}

static void describe_job(const sono_views *v, sono_stage *stage)
{
    char text[128];
    size_t n_paths = 0;
    for (sono_path path = 0; path < SONO_N_PATHS; path++)
        n_paths += v->job.paths[path] != NULL;
    sono_warn_of_coarse_rows(
        stage, &v->grid,
        1 / (v->job.part_slowness_s_per_m * v->in->acquisition->center_frequency_hz));
    sono_stage_note(stage, "%s", sono_grid_text(text, sizeof text, &v->grid));
    sono_stage_note(stage, "f_number %g%s", v->keys.aperture.f_number,
                    v->keys.aperture.f_number > 0 ? "" : " (the whole aperture)");
    if (v->keys.views)
        sono_stage_note(stage, "%zu view%s, from the legs of %zu path%s", v->job.views.count,
                        v->job.views.count > 1 ? "s" : "", n_paths, n_paths > 1 ? "s" : "");
    if (v->layers.has_auto)
        sono_stage_note(stage, "each frame's surface is looked for in %s",
                        sono_grid_text(text, sizeof text, &v->survey.grid));
}

sono_status sono_views_configure(sono_views **out, sono_stage *stage, const sono_views_keys *keys,
                                 const sono_format *in, sono_format *format, sono_error *err)
{
    SONO_TRY(sono_views_create(out, keys, in, err));
    sono_views *v = *out;
    sono_layers all = v->layers;
    all.count += all.has_back_wall;
    SONO_TRY(sono_flight_check_layers(stage, &all, in->acquisition, err));
    if (!v->layers.has_auto && keys->moving->checks_coverage)
        SONO_TRY(check_coverage(v, stage, err));
    sono_stage_hold_groups(stage);
    describe_job(v, stage);
    return describe_output(v, format, err);
}

void sono_views_sum_transmits(sono_views *v)
{
    sono_das_problem *p = &v->paths[SONO_PATH_L].setup.problem;
    if (v->keys.views)
        return;
    p->per_transmit = false;
    p->reciprocal = p->method == SONO_METHOD_DAS &&
                    sono_aperture_is_reciprocal(v->in->acquisition, &v->keys.aperture) &&
                    sono_acquisition_has_one_polarity(v->in->acquisition);
}

/* The tracer writes straight into the joint kernel's tables, unless waves are made of its rays. */
static bool needs_tables(const sono_views *v, sono_path path)
{
    const sono_refraction *r = v->paths[path].setup.refraction;
    return r && !(v->sums.is_joint && v->job.moves[path] && !r->n_wavefronts);
}

static sono_tracer_job list_moving_paths(const sono_views *v)
{
    const sono_das_problem *any = v->job.paths[v->job.views.list->send];
    sono_tracer_job job = {.layers = &v->layers,
                           .grid = &v->grid,
                           .sample_rate_hz = any->sample_rate_hz,
                           .radians_per_sample = any->radians_per_sample};
    for (sono_path path = 0; path < SONO_N_PATHS; path++) {
        const sono_das_setup *setup = &v->paths[path].setup;
        if (v->job.moves[path])
            job.paths[job.n_paths++] = (sono_traced_path){
                path, setup->refraction, setup->device_rays ? setup->device_rays : setup->host_rays,
                sono_view_sums_legs(&v->sums, path)};
    }
    return job;
}

static size_t count_ray_bytes(const sono_views *v)
{
    const sono_tracer_job moving = list_moving_paths(v);
    size_t bytes = moving.n_paths ? sono_tracer_bytes(&moving) : 0;
    for (sono_path path = 0; path < SONO_N_PATHS; path++) {
        const sono_refraction *r = v->paths[path].setup.refraction;
        if (needs_tables(v, path))
            bytes += sono_refraction_table_bytes(r, sono_grid_size(&v->grid)) +
                     sono_refraction_contour_bytes(r);
    }
    return bytes;
}

static size_t count_images(const sono_views *v)
{
    return v->job.views.count * sono_das_count_images(v->job.paths[v->job.views.list->send]);
}

static size_t samples_bytes(const sono_views *v)
{
    return v->in->dtype == SONO_C64 ? 0 : sono_format_size(v->in) * sono_dtype_bytes(SONO_C64);
}

static size_t images_bytes(const sono_views *v)
{
    return sono_dtype_is_complex(v->in->dtype)
               ? 0
               : count_images(v) * sono_grid_size(&v->grid) * sono_dtype_bytes(SONO_C64);
}

sono_status sono_views_prepare(sono_views *v, sono_stage *stage)
{
    const sono_plan *plan = sono_stage_plan(stage);
    v->target = plan->target;
    for (sono_path path = 0; path < SONO_N_PATHS; path++) {
        v->paths[path].setup.problem.deterministic = plan->deterministic;
        v->paths[path].setup.problem.exact_samples = plan->exact_samples;
    }
    size_t bytes = samples_bytes(v) + images_bytes(v);
    if (v->layers.has_auto)
        bytes += sono_survey_plan(&v->survey, v->target, plan->free_bytes / 4);
    v->sums.is_joint = false;
    const size_t taken_bytes = SONO_MIN(bytes + count_ray_bytes(v), plan->free_bytes);
    sono_view_sums_plan(&v->sums, &v->job, v->target, plan->free_bytes - taken_bytes);
    sono_stage_declare_memory(stage, sono_target_space(v->target),
                              bytes + count_ray_bytes(v) + v->sums.bytes);
    sono_stage_name_kernel(stage, v->sums.kernel);
    sono_stage_note(stage, "kernel %s", v->sums.kernel);
    return SONO_OK;
}

sono_status sono_views_place(sono_views *v, sono_error *err)
{
    if (v->grid.points_m.host && sono_target_is_gpu(v->target))
        SONO_TRY(sono_gpu_duplicate(&v->device_points, v->grid.points_m.host,
                                    sono_grid_size(&v->grid) * sizeof(sono_point), err));
    v->grid.points_m.device = v->device_points;
    for (sono_path path = 0; path < SONO_N_PATHS; path++) {
        sono_das_setup *setup = &v->paths[path].setup;
        setup->problem.grid.points_m.device = v->device_points;
        if (v->job.paths[path] && (!setup->refraction || needs_tables(v, path)))
            SONO_TRY(sono_das_setup_place(setup, v->target, err));
    }
    return v->layers.has_auto ? sono_survey_start(&v->survey, err) : SONO_OK;
}

sono_status sono_views_start_tracer(sono_views *v, sono_error *err)
{
    const sono_tracer_job job = list_moving_paths(v);
    return job.n_paths ? sono_tracer_create(&v->tracer, &job, v->target, err) : SONO_OK;
}

sono_status sono_views_start(sono_views *v, sono_stage *stage, sono_error *err)
{
    const sono_space space = sono_target_space(v->target);
    v->stage = stage;
    if (samples_bytes(v))
        SONO_TRY(sono_own_memory_create(&v->samples, space, samples_bytes(v), err));
    if (images_bytes(v))
        SONO_TRY(sono_own_memory_create(&v->images, space, images_bytes(v), err));
    SONO_TRY(sono_views_place(v, err));
    SONO_TRY(sono_view_sums_start(&v->sums, err));
    return sono_views_start_tracer(v, err);
}

/* A probe that is lifted off gives many such frames in a row, and one warning. */
static void count_missing_surface(sono_views *v, const sono_stamp *stamp)
{
    const size_t most_warnings = 10;
    sono_stage_tally(v->stage, SONO_TALLY_NO_SURFACE, 1);
    if (!v->has_lost_surface && v->n_warnings++ < most_warnings)
        sono_stage_warn(v->stage,
                        "layers: no surface is seen in frame %llu, so its image is blank; the "
                        "report counts such frames as no_surface",
                        (unsigned long long)stamp->sequence);
}

/* Sets *is_seen, and if so solves the rays through the surface. */
static sono_status follow_surface(bool *is_seen, sono_views *v, const sono_frames *out,
                                  const void *iq, sono_stream stream, sono_error *err)
{
    SONO_TRY(sono_survey_finish(&v->survey, iq, stream, err));
    sono_survey_describe(sono_frames_field(out, sono_field_surface.name, 0), &v->survey);
    *is_seen = v->survey.surface.n_points > 0;
    if (!*is_seen)
        count_missing_surface(v, out->stamps);
    v->has_lost_surface = !*is_seen;
    return *is_seen && v->tracer.target
               ? sono_tracer_run(&v->tracer, v->survey.nodes, v->survey.n_nodes, stream, err)
               : SONO_OK;
}

static sono_status image_frame(sono_views *v, const sono_frames *out, const void *iq,
                               sono_stream stream, sono_error *err)
{
    bool is_seen = true;
    if (v->samples) {
        SONO_TRY(sono_to_complex(v->samples, iq, v->in->dtype, sono_format_size(v->in), v->target,
                                 stream, err));
        iq = v->samples;
    }
    if (v->layers.has_auto)
        SONO_TRY(sono_survey_begin(&v->survey, iq, stream, err));
    SONO_TRY(sono_view_sums_load(&v->sums, iq, stream, err));
    if (v->layers.has_auto)
        SONO_TRY(follow_surface(&is_seen, v, out, iq, stream, err));
    if (!is_seen)
        return sono_target_clear(v->target, out->data, sono_format_bytes(out->format), stream, err);
    SONO_TRY(sono_view_sums_run(&v->sums, v->images ? v->images : out->data, iq, stream, err));
    return v->images ? sono_real_part(out->data, v->images, sono_format_size(out->format),
                                      v->target, stream, err)
                     : SONO_OK;
}

sono_status sono_views_end(sono_views *v, const sono_work *work, sono_error *err)
{
    for (size_t f = 0; f < work->in.n_frames; f++) {
        const sono_frames out = sono_frames_part(&work->out, f, 1);
        SONO_TRY(image_frame(v, &out, sono_frames_part(&work->in, f, 1).data, work->stream, err));
    }
    return SONO_OK;
}
