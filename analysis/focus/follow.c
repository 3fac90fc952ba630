/* Keeps all but the focus the same while a sound speed is swept. */
#include "analysis/focus/scene.h"
#include "base/json_build.h"
#include "model/refraction/wedge.h"
#include "model/transmits/transmits.h"

static cJSON *describe_firings(const sono_transmit *t, const sono_acquisition *a)
{
    cJSON *row = cJSON_CreateArray();
    for (size_t e = 0; e < a->probe.n_elements; e++) {
        double travel_s =
            sono_front_travel_m(t, a->probe.positions_m[e]) / sono_transmit_speed(t, a);
        sono_json_add(row, NULL,
                      sono_transmit_uses(t, e) ? cJSON_CreateNumber(t->passage_s + travel_s)
                                               : cJSON_CreateNull());
    }
    return row;
}

sono_status sono_focus_hold_firings(cJSON *json, const sono_acquisition *a, sono_error *err)
{
    cJSON *transmits = cJSON_CreateObject();
    sono_json_add_text(transmits, "type", "delays");
    sono_json_add_text(transmits, "time_zero", "origin");
    cJSON *delays = sono_json_add_list(transmits, "delays_s");
    for (size_t t = 0; delays && t < a->n_transmits; t++)
        sono_json_add(delays, NULL, describe_firings(&a->transmits[t], a));
    SONO_TRY(sono_json_put(json, "transmits", sono_json_if_built(transmits), err));
    return sono_json_put(json, "t0_s", cJSON_Duplicate(sono_json_get(a->json, "t0_s"), true), err);
}

/* The medium straight down from the probe. */
typedef struct {
    double top_m;
    const cJSON *first; /* the objects that give the speeds: layers, or else the acquisition */
    const cJSON *under_wedge; /* the acquisition, if `first` is its wedge */
    bool is_layered;
} column;

static column find_column(const cJSON *beamform, const cJSON *acquisition, const sono_probe *probe)
{
    const cJSON *layers = sono_json_get(beamform, "layers");
    bool is_layered = layers && layers->child;
    const cJSON *wedge = sono_json_get(acquisition, "wedge");
    double top_m = (probe->box.low_m.z + probe->box.high_m.z) / 2;
    if (wedge && !is_layered)
        return (column){top_m, wedge, acquisition, false};
    return (column){top_m, is_layered ? layers->child : acquisition, NULL, is_layered};
}

/* NULL under the last layer. */
static const cJSON *next_layer(const column *c, const cJSON *layer)
{
    return c->is_layered ? layer->next : layer == c->first ? c->under_wedge : NULL;
}

static double speed_of(const cJSON *layer)
{
    return cJSON_GetNumberValue(sono_json_get(layer, "sound_speed_m_per_s"));
}

/* Of an interface that is not flat, the mean depth. */
static double bottom_m(const column *c, const cJSON *layer)
{
    const cJSON *bottom = sono_json_get(layer, "bottom_m");
    if (!next_layer(c, layer))
        return INFINITY;
    if (!bottom && c->is_layered)
        return (layer == c->first ? 0 : bottom_m(c, layer->prev)) +
               cJSON_GetNumberValue(sono_json_get(layer, "thickness_m"));
    if (!cJSON_IsArray(bottom))
        return cJSON_GetNumberValue(bottom);
    double sum_m = 0;
    for (const cJSON *point = bottom->child; point; point = point->next)
        sum_m += cJSON_GetNumberValue(cJSON_GetArrayItem(point, 1));
    return sum_m / (double)sono_json_length(bottom);
}

/* The time that sound takes from the top down to z_m. */
static double descent_s(const column *c, double z_m)
{
    double time_s = 0, top_m = c->top_m;
    const cJSON *layer = c->first;
    for (; bottom_m(c, layer) < z_m; top_m = bottom_m(c, layer), layer = next_layer(c, layer))
        time_s += (bottom_m(c, layer) - top_m) / speed_of(layer);
    return time_s + (z_m - top_m) / speed_of(layer);
}

/* Where `to` puts the echo that `from` puts at z_m. */
static double move_depth(const column *from, const column *to, double z_m)
{
    double time_s = descent_s(from, z_m), top_m = to->top_m;
    const cJSON *layer = to->first;
    for (; top_m + time_s * speed_of(layer) > bottom_m(to, layer); layer = next_layer(to, layer)) {
        time_s -= (bottom_m(to, layer) - top_m) / speed_of(layer);
        top_m = bottom_m(to, layer);
    }
    return top_m + time_s * speed_of(layer);
}

/* The least between two depths. */
static double least_speed(const column *c, double from_m, double to_m)
{
    double least = INFINITY;
    for (const cJSON *layer = c->first;; layer = next_layer(c, layer)) {
        if (bottom_m(c, layer) >= from_m)
            least = fmin(least, speed_of(layer));
        if (bottom_m(c, layer) >= to_m)
            return least;
    }
}

static void resample(sono_axis *axis, double step)
{
    if (axis->count > 1)
        axis->count = (size_t)fmin(ceil(fabs(axis->last - axis->first) / step) + 1, INT32_MAX);
}

/* On a coarser grid, a point between pixels would be brighter a little out of focus than in it. */
static void choose_steps(sono_grid *g, const column *c, const sono_acquisition *a,
                         double part_speed_m_per_s)
{
    const double pixels_a_wavelength = 3;
    double top_m = g->apex_m.z + fmin(g->z.first, g->z.last), far_m = fmax(g->z.first, g->z.last);
    double step_m =
        sono_acquisition_wavelength_m(a) / a->sound_speed_m_per_s *
        (part_speed_m_per_s > 0 ? part_speed_m_per_s : least_speed(c, top_m, g->apex_m.z + far_m)) /
        pixels_a_wavelength;
    /* Far out in a sector, the aperture sets how narrow a beam can be. */
    double lever_m = sono_length(sono_box_size(&a->probe.box)) + sono_length(g->apex_m);
    resample(&g->x, g->kind == SONO_GRID_SECTOR ? step_m / fmin(far_m, lever_m) : step_m);
    resample(&g->y, step_m);
    resample(&g->z, step_m);
}

static double scale_angle(double angle_rad, double scale)
{
    double sine = sin(angle_rad) * scale;
    return fabs(sine) < 1 && cos(angle_rad) > 0 ? asin(sine) : angle_rad;
}

/* In views, under a wedge that has an angle, and under a surface that is found, an echo does not
 * move straight down with the speed. This gives the least speed in the part for those, and else 0.
 */
static double find_part_speed(const cJSON *beamform, const sono_acquisition *a)
{
    const cJSON *layers = sono_json_get(beamform, "layers"),
                *views = sono_json_get(beamform, "views");
    if (!views && !sono_layers_seek_surface(layers, a) &&
        !sono_json_get_path(a->json, "wedge.angle_rad"))
        return 0;
    const cJSON *part = layers && layers->child ? layers->child->prev : a->json;
    return fmin(speed_of(part),
                views ? cJSON_GetNumberValue(sono_json_get(part, "shear_speed_m_per_s")) : NAN);
}

sono_status sono_focus_follow_echoes(cJSON *beamform, const cJSON *acquisition,
                                     const focus_scene *scene, sono_error *err)
{
    const sono_acquisition *a = scene->acquisition;
    column from = find_column(focus_beamform(scene->config), a->json, &a->probe);
    column to = find_column(beamform, acquisition, &a->probe);
    sono_grid g = *scene->grid;
    const double part_speed_m_per_s = find_part_speed(focus_beamform(scene->config), a);
    choose_steps(&g, &from, a, part_speed_m_per_s);
    /* Targets that are seen from all sides stay where they are. */
    if (scene->is_enclosed || part_speed_m_per_s > 0)
        return sono_json_put(beamform, "grid", sono_grid_describe(&g), err);

    g.z.first = move_depth(&from, &to, g.apex_m.z + g.z.first) - g.apex_m.z;
    g.z.last = move_depth(&from, &to, g.apex_m.z + g.z.last) - g.apex_m.z;
    if (g.kind == SONO_GRID_SECTOR) {
        g.z.first = fmax(g.z.first, 0);
        g.z.last = fmax(g.z.last, 0);
    }
    /* A flat probe tells a direction by the slope of the echo's delay along it. */
    if (g.kind == SONO_GRID_SECTOR && sono_box_size(&a->probe.box).z == 0) {
        g.x.first = scale_angle(g.x.first, speed_of(to.first) / speed_of(from.first));
        g.x.last = scale_angle(g.x.last, speed_of(to.first) / speed_of(from.first));
    }
    return sono_json_put(beamform, "grid", sono_grid_describe(&g), err);
}
