/* The surface is the strongest long, thin ridge, or a shallower one that is at least a fifth as
 * strong. It is fitted by a line if that will do, and otherwise by the smoothest curve, and is
 * extrapolated beyond the part whose normals meet the probe. Noise, the firing pulse and pins
 * give no such ridge.
 *
 * In the first layer, two further tests apply (kernels/views/moveout.h). One rejects a flaw
 * under a surface that gives no echo, given single-element transmits or two fronts that differ
 * by a wavelength across the probe. The other rejects grating lobes, which make false ridges
 * above a pitch of 2.1 wavelengths, or half that with waves or SAFT. */
#include "stages/beamform/survey.h"

#include <stdlib.h>

#include "base/own_memory.h"
#include "kernels/pixels/pixels.h"
#include "kernels/views/fronts.h"
#include "model/refraction/wedge.h"

enum { FIELD_POINTS = 32 };

const sono_field_spec sono_field_surface = {
    .name = "surface_m", .unit = "m", .type = SONO_NUMBER_F32, .shape = {FIELD_POINTS, 2}};

static const char key[] = "layers";

static sono_status check_job(const sono_format *channels, const sono_box *span, sono_error *err)
{
    const sono_acquisition *a = channels->acquisition;
    if (!sono_dtype_is_complex(channels->dtype))
        return sono_refuse(err, key, "bottom_m \"auto\" needs IQ; add demodulate after the source");
    if (a->wave == SONO_WAVE_NONE)
        return sono_refuse(err, key, "bottom_m \"auto\" needs an echo, and nothing is sent");
    if (sono_box_size(span).y > SONO_IN_PLANE_M || a->probe.n_elements < 4 ||
        !sono_probe_spreads(&a->probe, sono_box_size(&a->probe.box).x))
        return sono_refuse(
            err, key,
            "bottom_m \"auto\" needs a row of at least 4 elements along x, and a grid "
            "in their plane");
    return sono_acquisition_need_frequency(a, err);
}

/* From under the probe or the interface above, as deep as the record goes, and no deeper than the
 * next interface whose place is known. */
static void find_depths(double *first_m, double *last_m, const sono_survey *s,
                        const sono_format *channels)
{
    const sono_acquisition *a = channels->acquisition;
    const sono_layers *layers = s->layers;
    const int k = layers->auto_layer;
    const sono_box *probe = &a->probe.box;
    double start_s = INFINITY, end_s = -INFINITY;
    for (const sono_transmit *t = a->transmits; t < a->transmits + a->n_transmits; t++) {
        start_s = fmin(start_s, t->t0_s);
        end_s = fmax(end_s, t->t0_s + (double)channels->n_samples / a->sample_rate_hz);
    }
    /* A record may start just before the surface's echo, which needs some darkness over it. */
    start_s -= 8 / a->center_frequency_hz;
    *first_m = fmax(k ? layers->bottoms[k - 1].most_z_m : probe->high_m.z,
                    sono_layers_depth_after(&s->above, probe->low_m, start_s / 2));
    *last_m = sono_layers_depth_after(&s->above, probe->high_m, end_s / 2);
    for (int below = k + 1; below < layers->count - !layers->has_back_wall; below++)
        if (layers->thickness_m[below] == 0)
            *last_m = fmin(*last_m, layers->bottoms[below].most_z_m);
}

/* The surface is seen where its normals meet the probe, which is to one side if it is tilted. */
static sono_status lay_out(sono_survey *s, const sono_format *channels, sono_error *err)
{
    const double least_wavelengths = 6, most_rows = 1 << 16;
    const sono_acquisition *a = channels->acquisition;
    const double wavelength_m =
        1 / (s->layers->slowness_s_per_m[s->layers->auto_layer] * a->center_frequency_hz);
    double first_m, last_m;
    find_depths(&first_m, &last_m, s, channels);
    const double row_m = wavelength_m / SONO_SURFACE_ROWS_A_WAVELENGTH;
    const double n_rows = ceil((last_m - first_m) / row_m);
    if (!(last_m - first_m > least_wavelengths * wavelength_m) || n_rows > most_rows)
        return sono_refuse(
            err, key,
            "bottom_m \"auto\" is looked for between depths of %.4g and %.4g mm, which "
            "is too %s; check t0_s and the other layers",
            1e3 * first_m, 1e3 * last_m, n_rows > most_rows ? "much" : "little");
    const double aperture_m = sono_box_size(&a->probe.box).x;
    const double half_m = 0.5 * aperture_m + fmin(aperture_m, 0.35 * last_m);
    const double middle_m = a->probe.box.low_m.x + 0.5 * aperture_m;
    const double step_m = fmin(fmax(a->probe.pitch_m, 0.5 * wavelength_m), aperture_m / 32);
    const size_t n_columns =
        (size_t)fmin(floor(2 * half_m / step_m) + 1, SONO_MOST_SURFACE_COLUMNS);
    s->search =
        (sono_surface_search){.x = {middle_m - half_m, middle_m + half_m, n_columns},
                              .z = {first_m + row_m, first_m + n_rows * row_m, (size_t)n_rows},
                              .wavelength_m = wavelength_m,
                              .period_s = 1 / a->center_frequency_hz,
                              .aperture_m = aperture_m,
                              .probe_z_m = a->probe.box.high_m.z};
    return SONO_OK;
}

/* Rays in one layer are straight, and need no tables unless they make up a wave. */
static sono_status make_cone(sono_das_setup *setup, const sono_survey *s,
                             const sono_format *channels, double f_number, double angle_rad,
                             sono_error *err)
{
    const sono_acquisition *a = channels->acquisition;
    const sono_aperture aperture = {f_number, SONO_WINDOW_HANN, true};
    const bool is_straight =
        s->above.count == 1 && !s->above.has_lens &&
        (a->wave == SONO_WAVE_SINGLE_ELEMENT || a->wave == SONO_WAVE_PULSE_ECHO);
    SONO_TRY(sono_das_setup_create(setup, channels, &s->grid, &aperture, err));
    setup->problem.precision = SONO_PRECISION_FLOAT32;
    for (size_t i = 0; i < a->n_transmits + a->probe.n_elements; i++) {
        sono_leg *leg = i < a->n_transmits ? &setup->legs.transmit[i]
                                           : &setup->legs.receive[i - a->n_transmits];
        if (leg->kind != SONO_LEG_ELEMENT)
            continue;
        leg->direction = sono_tilt(leg->direction, angle_rad);
        leg->sideways = sono_tilt(leg->sideways, angle_rad);
        if (is_straight)
            leg->slowness_s_per_m = (leg->is_round_trip ? 2 : 1) * s->above.slowness_s_per_m[0];
    }
    return is_straight ? SONO_OK : sono_das_setup_refract(setup, &s->above, a, err);
}

/* A probe that suits steel is coarse in water, and its grating lobes need a narrow cone. */
static sono_status make_cones(sono_survey *s, const sono_format *channels, sono_error *err)
{
    const double widest_f_number = 0.6, wide_f_number = 0.75, narrowest_f_number = 4;
    const sono_acquisition *a = channels->acquisition;
    const double pitch = a->probe.pitch_m / s->search.wavelength_m;
    const double f_number =
        !a->probe.has_normals
            ? 0
            : fmin(fmax((a->wave == SONO_WAVE_PULSE_ECHO ? 2 : 0.5) * pitch, widest_f_number),
                   narrowest_f_number);
    const double half_angle_rad = atan2(0.5, f_number), ways[] = {0, -0.65, 0.65};
    s->n_cones = f_number > wide_f_number ? SONO_COUNT(ways) : 1;
    s->ample_slope = tan(0.3 * half_angle_rad);
    for (size_t i = 0; i < s->n_cones; i++)
        SONO_TRY(
            make_cone(&s->cones[i].setup, s, channels, f_number, ways[i] * half_angle_rad, err));
    return SONO_OK;
}

sono_status sono_survey_create(sono_survey *out, const sono_format *channels,
                               const sono_layers *layers, const sono_grid *grid, sono_error *err)
{
    const sono_acquisition *a = channels->acquisition;
    *out = (sono_survey){.layers = layers, .above = *layers, .span = sono_grid_box(grid)};
    out->above.count = layers->auto_layer + 1;
    out->above.has_auto = out->above.has_back_wall = false;
    sono_layers_count_level(&out->above);
    sono_box_add(&out->span, a->probe.box.low_m);
    sono_box_add(&out->span, a->probe.box.high_m);
    SONO_TRY(check_job(channels, &out->span, err));
    SONO_TRY(lay_out(out, channels, err));
    out->grid = (sono_grid){
        .x = out->search.x, .y = {out->span.low_m.y, out->span.low_m.y, 1}, .z = out->search.z};
    SONO_TRY(make_cones(out, channels, err));
    if (layers->auto_layer == 0)
        sono_gathers_choose(out->gathers, &out->cones->setup.problem, &out->search,
                            a->probe.pitch_m);
    return SONO_OK;
}

void sono_survey_destroy(sono_survey *s)
{
    for (sono_survey_cone *cone = s->cones; cone < s->cones + s->n_cones; cone++) {
        if (cone->variant)
            cone->variant->destroy(cone->plan);
        sono_das_setup_destroy(&cone->setup);
    }
    if (s->target) {
        sono_memory_destroy(s->image, sono_target_space(s->target));
        sono_memory_destroy(s->envelope, SONO_DEVICE);
        sono_memory_destroy(s->on_host, sono_target_is_gpu(s->target) ? SONO_PINNED : SONO_HOST);
    }
    sono_event_destroy(s->is_on_host);
    free(s->nodes);
    *s = (sono_survey){0};
}

static size_t envelope_bytes(const sono_survey *s)
{
    return sono_grid_size(&s->grid) * sizeof(float);
}

static size_t trace_bytes(const sono_survey *s)
{
    return s->cones->setup.problem.n_samples * sono_dtype_bytes(SONO_C64);
}

static size_t gather_bytes(const sono_survey *s)
{
    size_t n_traces = 0;
    for (size_t i = 0; i < SONO_N_GATHERS; i++)
        n_traces += s->gathers[i].n_traces;
    return n_traces * trace_bytes(s);
}

/* On a CPU, the cones that are seldom tried get no tables. */
size_t sono_survey_plan(sono_survey *s, const sono_target *target, size_t free_bytes)
{
    size_t bytes = 4 * envelope_bytes(s);
    s->target = target;
    for (sono_survey_cone *cone = s->cones; cone < s->cones + s->n_cones; cone++) {
        const sono_refraction *r = cone->setup.refraction;
        const bool has_tables = cone == s->cones || sono_target_is_gpu(target);
        cone->variant =
            sono_das_select(&cone->setup.problem, target, has_tables ? free_bytes / s->n_cones : 0);
        bytes += cone->variant->bytes(&cone->setup.problem, target);
        if (r)
            bytes += sono_refraction_table_bytes(r, sono_grid_size(&s->grid)) +
                     sono_refraction_contour_bytes(r);
    }
    return bytes;
}

sono_status sono_survey_start(sono_survey *s, sono_error *err)
{
    const bool is_gpu = sono_target_is_gpu(s->target);
    s->nodes = calloc((size_t)s->layers->count * SONO_MOST_NODES, sizeof *s->nodes);
    if (!s->nodes)
        return sono_fail_memory(err);
    SONO_TRY(sono_own_memory_create(&s->image, sono_target_space(s->target), 2 * envelope_bytes(s),
                                    err));
    SONO_TRY(sono_memory_create((void **)&s->on_host, is_gpu ? SONO_PINNED : SONO_HOST,
                                2 * envelope_bytes(s) + gather_bytes(s), err));
    if (is_gpu) {
        SONO_TRY(sono_own_memory_create(&s->envelope, SONO_DEVICE, envelope_bytes(s), err));
        SONO_TRY(sono_event_create(&s->is_on_host, 0, err));
    }
    for (sono_survey_cone *cone = s->cones; cone < s->cones + s->n_cones; cone++) {
        SONO_TRY(sono_das_setup_place(&cone->setup, s->target, err));
        SONO_TRY(cone->variant->create(&cone->plan, &cone->setup.problem, s->target, err));
    }
    return SONO_OK;
}

static sono_status form_image(sono_survey *s, const sono_survey_cone *cone, const void *iq,
                              sono_stream stream, sono_error *err)
{
    const sono_das_call call = {.out = s->image,
                                .in = iq,
                                .n_frames = 1,
                                .n_transmits = cone->setup.problem.n_transmits,
                                .stream = stream};
    SONO_TRY(cone->variant->run(cone->plan, &call, err));
    SONO_TRY(sono_magnitude(s->envelope ? s->envelope : s->on_host, s->image, SONO_C64,
                            sono_grid_size(&s->grid), s->target, stream, err));
    if (!s->envelope)
        return SONO_OK;
    SONO_TRY(sono_gpu_copy(s->on_host, s->envelope, envelope_bytes(s), stream, err));
    return sono_event_record(s->is_on_host, stream, err);
}

/* Consecutive traces take one copy. */
static sono_status fetch_gather(char *to, const sono_gather *g, const sono_survey *s,
                                const char *iq, sono_stream stream, sono_error *err)
{
    const size_t bytes = trace_bytes(s);
    for (size_t first = 0, end = 1; first < g->n_traces; first = end++) {
        while (end < g->n_traces && g->pairs[end].trace == g->pairs[end - 1].trace + 1)
            end++;
        const char *from = iq + g->pairs[first].trace * bytes;
        if (s->envelope)
            SONO_TRY(sono_gpu_copy(to + first * bytes, from, (end - first) * bytes, stream, err));
        else
            memcpy(to + first * bytes, from, (end - first) * bytes);
    }
    return SONO_OK;
}

sono_status sono_survey_begin(sono_survey *s, const void *iq, sono_stream stream, sono_error *err)
{
    float *samples = s->on_host + 2 * sono_grid_size(&s->grid);
    for (sono_gather *g = s->gathers; g < s->gathers + SONO_N_GATHERS; g++) {
        SONO_TRY(fetch_gather((char *)samples, g, s, iq, stream, err));
        g->samples = samples;
        samples += g->n_traces * trace_bytes(s) / sizeof *samples;
    }
    return form_image(s, s->cones, iq, stream, err);
}

/* Waits for the image that was formed last. */
static sono_status search_image(sono_surface *out, const sono_survey *s, sono_error *err)
{
    if (s->is_on_host)
        SONO_TRY(sono_event_finish(s->is_on_host, err));
    sono_surface_find(out, s->on_host, s->on_host + sono_grid_size(&s->grid), &s->search);
    sono_gathers_check(out, s->gathers, &s->cones->setup.problem, &s->search);
    return SONO_OK;
}

static bool is_seen_well(const sono_survey *s)
{
    const sono_ridge_point *first = s->surface.points, *end = first + s->surface.n_points;
    return end > first &&
           fabs(end[-1].z_m - first->z_m) <= s->ample_slope * (end[-1].x_m - first->x_m);
}

/* A ray crosses an interface between the feet of the normals from its two ends. Those lie aside by
 * the slope times their distance from it. */
static double find_margin_m(const sono_survey *s)
{
    const sono_layers *layers = s->layers;
    const sono_surface *found = &s->surface;
    const double steepest = 1.5;
    double slope = 0, deepest_m = s->span.high_m.z, under_m = 0;
    for (size_t i = 1; i < found->n_points; i++) {
        const sono_ridge_point a = found->points[i - 1], b = found->points[i];
        slope = fmax(slope, fabs(b.z_m - a.z_m) / (b.x_m - a.x_m));
        under_m = fmax(under_m, b.z_m);
    }
    for (int k = 0; k < layers->count - !layers->has_back_wall; k++) {
        under_m += k > layers->auto_layer ? layers->thickness_m[k] : 0;
        slope = fmax(slope, layers->bottoms[k].steepest);
        deepest_m = fmax(deepest_m, fmax(under_m, layers->bottoms[k].most_z_m));
    }
    return fmin(slope, steepest) * (deepest_m - s->span.low_m.z);
}

/* The nodes lie at multiples of their spacing, so that a pixel's rays do not depend on the grid. */
static void place_nodes(sono_survey *s)
{
    const sono_layers *layers = s->layers;
    const double margin_m = find_margin_m(s), n_spare = 4;
    const double first_m = s->span.low_m.x - margin_m, last_m = s->span.high_m.x + margin_m;
    const double step_m = fmax(fmin(2 * s->search.wavelength_m, sono_axis_step(&s->search.x)),
                               (last_m - first_m) / (SONO_MOST_NODES - 2 * n_spare - 4));
    const double first = floor(first_m / step_m) - n_spare;
    const size_t n = s->n_nodes = (size_t)(ceil(last_m / step_m) + n_spare - first) + 1;
    for (int k = 0; k < layers->count - !layers->has_back_wall; k++) {
        sono_vertex *nodes = s->nodes + (size_t)k * n;
        if (k > layers->auto_layer && layers->thickness_m[k] > 0) {
            sono_offset_line(nodes, nodes - n, n, layers->thickness_m[k]);
            continue;
        }
        for (size_t i = 0; i < n; i++) {
            const double x_m = (first + (double)i) * step_m;
            nodes[i] =
                (sono_vertex){x_m, k == layers->auto_layer ? sono_surface_depth(&s->surface, x_m)
                                                           : sono_interface_z(layers, k, x_m)};
        }
    }
}

sono_status sono_survey_finish(sono_survey *s, const void *iq, sono_stream stream, sono_error *err)
{
    SONO_TRY(search_image(&s->surface, s, err));
    const size_t n_cones = is_seen_well(s) ? 1 : s->n_cones;
    for (const sono_survey_cone *cone = s->cones + 1; cone < s->cones + n_cones; cone++) {
        sono_surface other;
        SONO_TRY(form_image(s, cone, iq, stream, err));
        SONO_TRY(search_image(&other, s, err));
        if (other.n_points && (!s->surface.n_points || other.strength > s->surface.strength))
            s->surface = other;
    }
    if (s->surface.n_points)
        place_nodes(s);
    return SONO_OK;
}

void sono_survey_describe(void *field, const sono_survey *s)
{
    const sono_surface *found = &s->surface;
    float points_m[FIELD_POINTS][2];
    for (size_t i = 0; i < FIELD_POINTS; i++) {
        points_m[i][0] = points_m[i][1] = NAN;
        if (!found->n_points)
            continue;
        const sono_axis seen = {found->points[0].x_m, found->points[found->n_points - 1].x_m,
                                FIELD_POINTS};
        points_m[i][0] = (float)sono_axis_at(&seen, i);
        points_m[i][1] = (float)sono_surface_depth(found, sono_axis_at(&seen, i));
    }
    memcpy(field, points_m, sizeof points_m);
}
