#include "stages/beamform/coverage.h"

#include <stdio.h>
#include <stdlib.h>

#include "model/aperture.h"
#include "model/detectors.h"
#include "model/keys.h"
#include "model/transmits/beams.h"
#include "model/transmits/transmits.h"

/* About when a wave leaves the middle of the elements that send it. */
static double departure_s(const sono_transmit *t, const sono_acquisition *a)
{
    if (t->front == SONO_LEG_ELEMENT || t->front == SONO_LEG_FLASH)
        return 0;
    sono_sender sender = sono_transmit_sender(t, &a->probe);
    if (t->front == SONO_LEG_FIRST_ARRIVAL) {
        double first_s = INFINITY;
        for (size_t e = 0; e < a->probe.n_elements; e++)
            first_s = fmin(first_s, t->delays_s[e]);
        return t->passage_s + first_s;
    }
    return t->passage_s + sono_front_travel_m(t, sender.centre_m) / sono_transmit_speed(t, a);
}

/* Straight down from the element that it takes furthest. */
static double distance_after(const sono_acquisition *a, const sono_layers *layers, double time_s)
{
    double most_m = layers->count ? -INFINITY : a->sound_speed_m_per_s * time_s;
    for (size_t e = 0; e < a->probe.n_elements && layers->count; e++) {
        sono_point from = a->probe.positions_m[e];
        most_m = fmax(most_m, sono_layers_depth_after(layers, from, time_s) - from.z);
    }
    return most_m;
}

double sono_wavelength_between(const sono_acquisition *a, const sono_layers *layers,
                               double first_z_m, double last_z_m)
{
    double wavelength_m = sono_acquisition_wavelength_m(a);
    return layers->count ? wavelength_m * sono_layers_least_speed(layers, first_z_m, last_z_m) /
                               a->sound_speed_m_per_s
                         : wavelength_m;
}

/* How long sound travels away from the probe, for the first and last echoes of the record. */
static void find_times(double *first_s, double *last_s, const sono_format *channels,
                       const sono_layers *layers)
{
    const sono_acquisition *a = channels->acquisition;
    double start_s = INFINITY, end_s = -INFINITY;
    for (size_t t = 0; t < a->n_transmits; t++) {
        double t0_s = a->transmits[t].t0_s - departure_s(&a->transmits[t], a);
        start_s = fmin(start_s, t0_s);
        end_s = fmax(end_s, t0_s + (double)(channels->n_samples - 1) / a->sample_rate_hz);
    }
    double lens_s = layers->has_lens && !isnan(a->lens_delay_s) ? a->lens_delay_s : 0;
    double n_ways = a->wave == SONO_WAVE_NONE ? 1 : 2;
    *first_s = (start_s + lens_s) / n_ways;
    *last_s = (end_s + lens_s) / n_ways;
}

/* The distances straight in front of the probe whose echoes the record holds. */
static void find_depths(double *first_m, double *last_m, const sono_format *channels,
                        const sono_layers *layers)
{
    double first_s, last_s;
    find_times(&first_s, &last_s, channels, layers);
    *first_m = distance_after(channels->acquisition, layers, first_s);
    *last_m = distance_after(channels->acquisition, layers, last_s);
}

/* Whether the elements stand round what they look at, in a ring or a deep bowl. */
static bool encloses(const sono_probe *probe)
{
    sono_point size_m = sono_box_size(&probe->box), facing = {0, 0, 0};
    for (size_t e = 0; e < probe->n_elements; e++)
        facing = sono_step(facing, 1 / (double)probe->n_elements, probe->normals[e]);
    sono_point middle = sono_step(probe->box.low_m, 0.5, size_m);
    bool inward = sono_dot(sono_step(middle, -1, probe->positions_m[0]), probe->normals[0]) > 0;
    return probe->has_normals ? sono_length(facing) < 0.5 && inward : size_m.z > 0.75 * size_m.x;
}

static sono_box field_of_view(const sono_format *channels, const sono_acquisition *a,
                              const sono_layers *layers, double first_m, double last_m)
{
    const sono_probe *probe = &a->probe;
    sono_box surrounded;
    if (a->has_field_of_view)
        return a->field_of_view_m;
    bool is_level = !sono_probe_spreads(probe, sono_box_size(&probe->box).z);
    if ((a->wave == SONO_WAVE_NONE || is_level) && sono_detectors_surround(&surrounded, a, last_m))
        return surrounded;
    if (encloses(probe))
        return probe->box;
    sono_box box = sono_box_empty();
    for (size_t e = 0; e < probe->n_elements; e++) {
        sono_box_add(&box, sono_step(probe->positions_m[e], first_m, probe->normals[e]));
        sono_box_add(&box, sono_step(probe->positions_m[e], last_m, probe->normals[e]));
    }
    /* Rows and columns both send and hear only in front of the probe. */
    if (sono_probe_has_crossed_strips(probe))
        return box;
    double first_s, last_s;
    find_times(&first_s, &last_s, channels, layers);
    sono_box_add_beams(&box, a, layers, last_s);
    sono_point size_m = sono_box_size(&probe->box),
               middle = sono_step(probe->box.low_m, 0.5, size_m);
    double reach_m =
        sono_is_phased_array(a) ? last_m * sin(SONO_PI / 4) : sono_acquisition_wavelength_m(a);
    const bool has_y = sono_probe_spreads(probe, size_m.y);
    const bool is_along_y = has_y && !sono_probe_spreads(probe, size_m.x) && !probe->has_strips;
    sono_point reach = {is_along_y ? 0 : reach_m, has_y ? reach_m : 0, 0};
    middle.z = box.high_m.z;
    sono_box_add(&box, sono_step(middle, -1, reach));
    sono_box_add(&box, sono_step(middle, 1, reach));
    return box;
}

/* An odd count, so that the middle is a pixel. */
static sono_axis spanning(double first_m, double last_m, double step_m)
{
    if (last_m - first_m < step_m)
        return (sono_axis){0.5 * (first_m + last_m), 0.5 * (first_m + last_m), 1};
    double n_steps = fmin(2 * ceil(0.5 * (last_m - first_m) / step_m), SONO_MAX_AXIS);
    return (sono_axis){first_m, last_m, 1 + (size_t)n_steps};
}

/* Waves that spread or are steered can light a very large volume. Far from a probe its beams are
 * some wavelengths wide, so the columns of such a volume may be up to one wavelength apart. */
static void thin_columns(sono_grid *grid, const sono_acquisition *a, double wavelength_m)
{
    const double ample_voxels = 1 << 24;
    double excess =
        (double)grid->x.count * (double)grid->y.count * (double)grid->z.count / ample_voxels;
    bool has_beams =
        a->transmits[0].front != SONO_LEG_ELEMENT && a->transmits[0].front != SONO_LEG_FLASH;
    if (excess <= 1 || grid->y.count == 1 || !has_beams || encloses(&a->probe))
        return;
    double step_m = fmin(0.5 * sqrt(excess), 1) * wavelength_m;
    grid->x = spanning(grid->x.first, grid->x.last, step_m);
    grid->y = spanning(grid->y.first, grid->y.last, step_m);
}

static sono_status cover_record(sono_grid *out, const sono_format *channels,
                                const sono_layers *layers, sono_error *err)
{
    /* Photoacoustic data has no carrier, and is taken to reach a quarter of its sample rate. */
    sono_acquisition nominal = *channels->acquisition;
    const sono_acquisition *a = &nominal;
    bool is_broadband = a->wave == SONO_WAVE_NONE && isnan(sono_acquisition_wavelength_m(a));
    if (is_broadband)
        nominal.center_frequency_hz = a->sample_rate_hz / 4;
    double wavelength_m = sono_acquisition_wavelength_m(a), first_m, last_m;
    if (isnan(wavelength_m))
        return sono_refuse(
            err, "grid", "missing, and none can be chosen without acquisition.center_frequency_hz");
    find_depths(&first_m, &last_m, channels, layers);
    first_m = fmax(first_m, 0);
    if (last_m <= first_m)
        return sono_refuse(err, "grid",
                           "missing, and the record spans no depth below the probe; check t0_s");

    sono_box box = field_of_view(channels, a, layers, first_m, last_m);
    sono_point size_m = sono_box_size(&box);
    /* Nothing is looked for inside a lens. */
    double top_m = layers->has_lens && layers->count > 1 ? layers->bottoms[0].most_z_m : -INFINITY;
    wavelength_m =
        sono_wavelength_between(a, layers, fmax(box.low_m.z, top_m), fmax(box.high_m.z, top_m));
    /* A small plane gets finer pixels, so that its picture is smooth. */
    const double pleasant_pixels = 600;
    double coarsest_m = wavelength_m / 2, step_m = coarsest_m;
    if (fmin(size_m.y, size_m.z) < coarsest_m)
        step_m =
            fmin(fmax(fmax(size_m.x, fmax(size_m.y, size_m.z)) / pleasant_pixels, wavelength_m / 8),
                 coarsest_m);
    const double most_broadband_voxels = 256.0 * 256 * 256;
    if (is_broadband)
        step_m = fmax(step_m, cbrt(size_m.x * size_m.y * size_m.z / most_broadband_voxels));
    *out = (sono_grid){
        .x = spanning(box.low_m.x, box.high_m.x, step_m),
        .y = spanning(box.low_m.y, box.high_m.y, size_m.y < coarsest_m ? coarsest_m : step_m),
        .z = spanning(box.low_m.z, box.high_m.z, step_m)};
    thin_columns(out, a, wavelength_m);
    return SONO_OK;
}

sono_status sono_choose_grid(sono_grid *out, const cJSON *json, const sono_format *channels,
                             const sono_layers *layers, sono_error *err)
{
    if (!sono_grid_is_partial(json))
        return sono_grid_parse(out, json, err);
    sono_acquisition facing = *channels->acquisition;
    sono_format seen = *channels;
    seen.acquisition = &facing;
    sono_point *normals = calloc(facing.probe.n_elements, sizeof *normals);
    if (!normals)
        return sono_fail_memory(err);
    if (sono_detectors_infer_normals(normals, &facing)) {
        facing.probe.normals = normals;
        facing.probe.has_normals = true;
    }
    sono_grid whole;
    const sono_status status = cover_record(&whole, &seen, layers, err);
    free(normals);
    SONO_TRY(status);
    return sono_complete_grid(out, json, &whole, err);
}

/* A span that is a whole number of steps keeps those steps, whatever the rounding. */
static sono_axis stepping(double first_m, double last_m, double step_m)
{
    const double n_steps = (last_m - first_m) / step_m;
    if (!(n_steps > 0.5))
        return spanning(first_m, last_m, INFINITY);
    return (sono_axis){first_m, last_m, 1 + (size_t)fmin(ceil(n_steps - 1e-6), SONO_MAX_AXIS)};
}

sono_grid sono_grid_spanning(const sono_box *box, double step_m)
{
    return (sono_grid){.x = stepping(box->low_m.x, box->high_m.x, step_m),
                       .y = stepping(box->low_m.y, box->high_m.y, step_m),
                       .z = stepping(box->low_m.z, box->high_m.z, step_m)};
}

sono_status sono_complete_grid(sono_grid *out, const cJSON *json, const sono_grid *whole,
                               sono_error *err)
{
    *out = *whole;
    if (json)
        SONO_TRY(sono_grid_parse_over(out, json, whole, err));
    if (SONO_MAX(out->x.count, SONO_MAX(out->y.count, out->z.count)) > SONO_MAX_AXIS ||
        sono_grid_size(out) > SONO_MAX_PIXELS)
        return sono_refuse(err, "grid",
                           "missing, and one over the whole record would have too many pixels");
    return SONO_OK;
}

char *sono_grid_text(char *text, size_t size, const sono_grid *grid)
{
    sono_box box = sono_grid_box(grid);
    char across[48] = "";
    if (grid->y.count > 1)
        snprintf(across, sizeof across, "y %.4g to %.4g mm, ", 1e3 * box.low_m.y,
                 1e3 * box.high_m.y);
    snprintf(text, size, "x %.4g to %.4g mm, %sz %.4g to %.4g mm", 1e3 * box.low_m.x,
             1e3 * box.high_m.x, across, 1e3 * box.low_m.z, 1e3 * box.high_m.z);
    return text;
}

typedef struct {
    double first, last; /* in samples; first > last if no leg has any weight */
} delays;

static delays span_of(const sono_leg *legs, size_t n, sono_pixel p, double sample_rate_hz,
                      bool guesses)
{
    delays d = {INFINITY, -INFINITY};
    for (size_t i = 0; i < n; i++) {
        sono_term term = guesses ? sono_leg_guess(&legs[i], p) : sono_leg_term(&legs[i], p);
        if (term.weight != 0)
            d = (delays){fmin(d.first, term.time_s * sample_rate_hz),
                         fmax(d.last, term.time_s * sample_rate_hz)};
    }
    return d;
}

/* Sets *weighed if a pixel has a weight, whether or not its echo is in the record. */
static bool any_echo_reaches(bool *weighed, const sono_das_problem *p, bool guesses)
{
    /* A stride that is prime and above any pixel count visits every pixel, well scattered. The
     * first one that is reached ends the search, so only a grid that is refused takes long. */
    const size_t stride = 2654435761u, most_legs = (size_t)1 << 25, least_tried = 64;
    size_t n_pixels = sono_grid_size(&p->grid);
    size_t n_legs = p->n_transmits + p->n_receivers;
    for (size_t t = 0; t < p->n_transmits; t++)
        n_legs += p->transmit_legs[t].n_firings;
    if (p->receive_legs->timing == SONO_TIMING_REFRACTED)
        n_legs *= 16 + p->n_transmits / 16;
    size_t n_tried = SONO_MIN(n_pixels, SONO_MAX(most_legs / n_legs, least_tried));
    for (size_t i = 0; i < n_tried; i++) {
        sono_pixel at = sono_pixel_of(&p->grid, i * stride % n_pixels);
        delays there = span_of(p->transmit_legs, p->n_transmits, at, p->sample_rate_hz, guesses);
        delays back = span_of(p->receive_legs, p->n_receivers, at, p->sample_rate_hz, guesses);
        if (there.first > there.last || back.first > back.last)
            continue;
        if (there.first + back.first < (double)p->n_samples && there.last + back.last > -1)
            return true;
        *weighed = true;
    }
    return false;
}

/* A grid in millimetres may have a pixel or a column at the probe, and nothing else in range. */
static bool dwarfs_record(const sono_grid *grid, const sono_probe *probe, double depth_m)
{
    const double most_times = 30, least_suspect_m = 1;
    sono_box box = sono_grid_box(grid);
    double reach_m = fmax(depth_m, 0) + sono_length(sono_box_size(&probe->box));
    return grid->kind != SONO_GRID_POINTS &&
           sono_length(sono_box_size(&box)) > fmax(most_times * reach_m, least_suspect_m);
}

sono_status sono_check_coverage(const sono_das_problem *p, const sono_format *channels,
                                const sono_layers *layers, bool is_urgent, sono_error *err)
{
    double first_m, last_m;
    find_depths(&first_m, &last_m, channels, layers);
    /* A live change of layers has no time to solve rays on the host, and a guess seldom fails. */
    bool weighed = false, reached = (is_urgent && any_echo_reaches(&weighed, p, true)) ||
                                    any_echo_reaches(&weighed, p, false);
    bool too_large = dwarfs_record(&p->grid, &channels->acquisition->probe, last_m);
    if (reached && !too_large)
        return SONO_OK;
    char text[128];
    return sono_refuse(
        err, "grid",
        "no echo reaches %s: it spans %s, and the record holds depths of %.4g to %.4g mm; %s",
        reached ? "most of it" : "it", sono_grid_text(text, sizeof text, &p->grid), 1e3 * first_m,
        1e3 * last_m,
        weighed && !too_large && p->receive_legs->timing == SONO_TIMING_GIVEN
            ? "check the tables' units (seconds), t0_s and the sample rate"
        : weighed || too_large ? "check its units (metres), t0_s and the sample rate"
        : p->receive_legs->timing == SONO_TIMING_GIVEN
            ? "the tables and the f_number give every pixel weight 0"
        : layers->count ? "no refracted ray reaches any pixel inside the transmitted waves and the "
                          "f_number's cones"
                        : "every pixel lies outside the transmitted waves or the f_number's cones");
}
