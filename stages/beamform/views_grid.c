/* The default grid of views: the part, from its surface to its back wall. */
#include "model/keys.h"
#include "stages/beamform/coverage.h"
#include "stages/beamform/views_state.h"

static sono_axis spanning(double first_m, double last_m, double step_m)
{
    return (sono_axis){first_m, last_m,
                       1 + (size_t)fmin(ceil((last_m - first_m) / step_m), SONO_MAX_AXIS - 1)};
}

/* Where the probe faces the part, and the sine of the angle at which it does. */
static double find_footprint(sono_box *box, const sono_probe *probe, const sono_layers *layers)
{
    const int top = layers->count - 2;
    double sine = 0;
    *box = sono_box_empty();
    for (size_t e = 0; e < probe->n_elements; e++) {
        sono_point at = probe->positions_m[e];
        const sono_point way = probe->normals[e];
        if (top >= 0 && way.z > 0) {
            const double x_m = at.x, z_m = sono_interface_z(layers, top, x_m), near_m = 1e-4;
            const double slope = (sono_interface_z(layers, top, x_m + near_m) - z_m) / near_m;
            sine += (way.x + slope * way.z) / hypot(1, slope) / (double)probe->n_elements;
            at = sono_step(at, (z_m - at.z) / way.z, way);
        }
        sono_box_add(box, at);
    }
    return sine;
}

/* A skip at 45 degrees goes two thicknesses aside, and one at 55 degrees three. */
static sono_box cover_part(const sono_probe *probe, const sono_layers *layers)
{
    const double least_sine = 0.05;
    const int wall = layers->count - 1;
    sono_box box;
    const double sine = find_footprint(&box, probe, layers);
    const double middle_m = 0.5 * (box.low_m.x + box.high_m.x);
    const double thickness_m = sono_interface_z(layers, wall, middle_m) -
                               (wall ? sono_interface_z(layers, wall - 1, middle_m) : box.high_m.z);
    box.low_m.x -= thickness_m * (sine < -least_sine ? 3 : sine <= least_sine);
    box.high_m.x += thickness_m * (sine > least_sine ? 3 : sine >= -least_sine);
    for (int i = 0; i <= 64; i++) {
        const double x_m = box.low_m.x + (box.high_m.x - box.low_m.x) * i / 64;
        box.high_m.z = fmax(box.high_m.z, sono_interface_z(layers, wall, x_m));
        box.low_m.z = fmin(box.low_m.z, wall ? sono_interface_z(layers, wall - 1, x_m) : INFINITY);
    }
    return box;
}

/* Wherever the record lets the surface be, and the part under it. */
static sono_box cover_any_part(const sono_format *in, const sono_layers *layers)
{
    const sono_acquisition *a = in->acquisition;
    const int wall = layers->count - 1;
    const double start_s = a->transmits->t0_s / 2,
                 end_s = start_s + 0.5 * (double)in->n_samples / a->sample_rate_hz;
    sono_layers above = *layers;
    sono_box box = a->probe.box;
    above.count = layers->auto_layer + 1;
    box.low_m.z = sono_layers_depth_after(&above, a->probe.box.high_m, fmax(start_s, 0));
    box.high_m.z = sono_layers_depth_after(layers, a->probe.box.high_m, end_s);
    double aside_m = 0.25 * sono_box_size(&box).x;
    if (layers->has_back_wall && layers->auto_layer < wall) {
        double deepest_m = sono_layers_depth_after(&above, a->probe.box.high_m, end_s);
        for (int k = layers->auto_layer + 1; k <= wall; k++)
            deepest_m = layers->thickness_m[k] > 0 ? deepest_m + layers->thickness_m[k]
                                                   : layers->bottoms[k].most_z_m;
        box.high_m.z = fmin(box.high_m.z, deepest_m);
        aside_m = fmax(aside_m, layers->thickness_m[wall]);
    }
    box.low_m.x -= aside_m;
    box.high_m.x += aside_m;
    return box;
}

sono_status sono_views_choose_grid(sono_grid *out, const cJSON *json, const sono_format *in,
                                   const sono_layers *layers, const sono_view_list *views,
                                   sono_error *err)
{
    const double pleasant_pixels = 300;
    const sono_acquisition *a = in->acquisition;
    const int part = layers->count - 1;
    if (!sono_grid_is_partial(json))
        return sono_grid_parse(out, json, err);
    const bool has_shear =
        sono_view_list_uses(views, SONO_PATH_T) || sono_view_list_uses(views, SONO_PATH_LT) ||
        sono_view_list_uses(views, SONO_PATH_TL) || sono_view_list_uses(views, SONO_PATH_TT);
    if (!(layers->has_back_wall || layers->has_auto) || isnan(a->center_frequency_hz) ||
        sono_probe_spreads(&a->probe, sono_box_size(&a->probe.box).y))
        return sono_choose_grid(out, json, in, layers, err);
    const double wavelength_m =
        1 / (a->center_frequency_hz *
             (has_shear ? layers->shear_slowness_s_per_m : layers->slowness_s_per_m[part]));
    sono_box box = layers->has_auto ? cover_any_part(in, layers) : cover_part(&a->probe, layers);
    box.high_m.z = fmax(box.high_m.z, box.low_m.z) + wavelength_m;
    const sono_point size_m = sono_box_size(&box);
    const double step_m =
        fmin(fmax(fmax(size_m.x, size_m.z) / pleasant_pixels, wavelength_m / 8), wavelength_m / 4);
    const double y_m = 0.5 * (box.low_m.y + box.high_m.y);
    const sono_grid whole = {.x = spanning(box.low_m.x, box.high_m.x, step_m),
                             .y = {y_m, y_m, 1},
                             .z = spanning(box.low_m.z, box.high_m.z, step_m)};
    *out = whole;
    if (json)
        SONO_TRY(sono_grid_parse_over(out, json, &whole, err));
    return sono_grid_size(out) <= SONO_MAX_PIXELS
               ? SONO_OK
               : sono_refuse(err, "grid",
                             "missing, and one over the part would have too many pixels");
}
