/* The solver's step is from a wavelength down to a quarter of one, by the medium's contrast,
 * which keeps times within 1/16 period of Snell's law. It refines a coarse volume to at most 3
 * million nodes. Tables take 4 bytes for each element and node, and 8 for each wave, and are
 * thinned above 2.2 GB. The kernel does without its own tables if the total would pass 6 GB, so
 * 1,024 elements on 128^3 pixels fit in 8 GB. A live change of other keys solves nothing again,
 * while the map and the grid are those of the start. */
#include "stages/beamform/medium_map.h"

#include <stdio.h>

#include "base/json_build.h"
#include "base/list.h"
#include "kernels/sample_points.h"

static sono_status find_column(sono_layers *out, const sono_speed_map *map, const sono_probe *probe,
                               sono_error *err)
{
    sono_point top = sono_step(probe->box.low_m, 0.5, sono_box_size(&probe->box));
    top.z = probe->box.high_m.z;
    const double least_depth_m = 1e-4, deepest_m = 9;
    const double depth_m = fmin(map->axes[2].last, deepest_m) - top.z;
    const int n = map->axes[2].count > 1 && depth_m > least_depth_m && top.z > -deepest_m
                      ? SONO_MAX_LAYERS
                      : 1;
    cJSON *list = cJSON_CreateArray();
    for (int k = 0; k < n; k++) {
        const sono_point bottom = {top.x, top.y, top.z + (n > 1 ? depth_m / n : 0)};
        const double speed = 1 / sono_speed_map_slowness(map, top, bottom);
        cJSON *layer = sono_json_add_object(list, NULL);
        sono_json_add_number(layer, "sound_speed_m_per_s", rint(1e3 * speed) / 1e3);
        if (k + 1 < n)
            sono_json_add_number(layer, "bottom_m", bottom.z);
        top = bottom;
    }
    const bool failed = sono_json_check_built(list, err) || sono_layers_parse(out, list, err);
    cJSON_Delete(list);
    return failed ? err->status : SONO_OK;
}

sono_status sono_medium_map_create(sono_medium_map *out, sono_layers *column, sono_stage *stage,
                                   const cJSON *json, const sono_probe *probe, sono_error *err)
{
    *out = (sono_medium_map){.json = json};
    SONO_TRY(sono_speed_map_load(&out->map, stage, json, err));
    return find_column(column, &out->map, probe, err);
}

void sono_medium_map_destroy(sono_medium_map *m)
{
    sono_map_legs_destroy(&m->legs);
    sono_speed_map_destroy(&m->map);
}

void sono_medium_map_clip(sono_grid *grid, const sono_medium_map *m, const cJSON *grid_json)
{
    static const char *const keys[] = {"x_m", "y_m", "z_m"};
    sono_axis *axes[] = {&grid->x, &grid->y, &grid->z};
    for (int i = 0; i < 3 && m->json && grid->kind == SONO_GRID_CARTESIAN; i++) {
        const sono_axis *mapped = &m->map.axes[i];
        sono_axis *a = axes[i];
        const double first_m = fmax(a->first, mapped->first), last_m = fmin(a->last, mapped->last);
        if (sono_json_get(grid_json, keys[i]) || mapped->count == 1 || last_m <= first_m)
            continue;
        const double n_steps = ceil((last_m - first_m) / sono_axis_step(a) - 1e-6);
        *a = (sono_axis){first_m, last_m, 1 + (size_t)fmax(n_steps, 1)};
    }
}

double sono_medium_map_median(const sono_medium_map *m, const sono_grid *grid)
{
    double speeds[255];
    const size_t n = SONO_MIN(SONO_COUNT(speeds), sono_grid_size(grid));
    for (size_t i = 0; i < n; i++)
        speeds[i] = sono_speed_map_at(
            &m->map, sono_grid_pixel(grid, sono_sample_point(i, n, sono_grid_size(grid))));
    sono_sort_doubles(speeds, n);
    return speeds[n / 2];
}

static void warn_of_outsiders(sono_stage *stage, const sono_speed_map *map, const sono_probe *probe)
{
    const sono_box box = sono_speed_map_box(map);
    size_t n = 0;
    double furthest_m = 0;
    for (size_t e = 0; e < probe->n_elements; e++) {
        sono_box with = box;
        sono_box_add(&with, probe->positions_m[e]);
        double outside_m = 0;
        for (int i = 0; i < 3; i++)
            if (map->axes[i].count > 1)
                outside_m = hypot(outside_m, sono_coordinate(sono_box_size(&with), i) -
                                                 sono_coordinate(sono_box_size(&box), i));
        n += outside_m > 0;
        furthest_m = fmax(furthest_m, outside_m);
    }
    if (n)
        sono_stage_warn(stage,
                        "sound_speed_map: %zu of the %zu elements lie up to %.3g mm outside it; "
                        "the speeds at its edge are taken to go on",
                        n, probe->n_elements, 1e3 * furthest_m);
}

/* Refuses a map that covers the scan, but would give one of its voxels or rows for the whole
 * medium: its axes are in millimetres, or it lies at right angles to the scan's plane. */
static sono_status check_placed(const sono_speed_map *map, sono_box box, const sono_probe *probe,
                                sono_error *err)
{
    sono_box_add(&box, probe->box.low_m);
    sono_box_add(&box, probe->box.high_m);
    const double least_suspect_m = 3, most_times = 30;
    for (int i = 0; i < 3; i++) {
        const sono_axis *a = &map->axes[i];
        if (a->last - a->first >
            fmax(least_suspect_m, most_times * sono_length(sono_box_size(&box))))
            return sono_refuse(
                err, NULL, "spans %c %g to %g m, far more than the scan; need its axes in metres",
                'x' + i, a->first, a->last);
    }
    for (int own = 1, other = 2; own <= 2; own++, other--)
        if (map->axes[own].count > 1 && map->axes[other].count == 1 &&
            sono_coordinate(sono_box_size(&box), own) == 0 &&
            sono_coordinate(sono_box_size(&box), other) > 0)
            return sono_refuse(err, NULL,
                               "lies in the plane of x and %c, and the scan in that of x and %c; "
                               "give its x_m and %c_m",
                               'x' + own, 'x' + other, 'x' + other);
    return SONO_OK;
}

static void describe(sono_stage *stage, const sono_map_legs *legs)
{
    const sono_map_cells *c = sono_map_legs_cells(legs);
    const int *count = c->nodes.count;
    sono_stage_note(stage,
                    "first arrivals through speeds of %.5g to %.5g m/s, solved on %d x %d x %d "
                    "nodes up to %.3g mm apart",
                    c->least_speed_m_per_s, c->most_speed_m_per_s, count[0], count[1], count[2],
                    1e3 * sono_map_cells_step_m(c));
    sono_stage_note(stage, "their tables keep 1 node in %d along each axis, and take %.3g MB",
                    c->kept_stride, 1e-6 * (double)sono_map_legs_table_bytes(legs));
    const double coarseness = sono_map_cells_step_m(c) / c->wanted_step_m, most_coarseness = 4;
    if (coarseness > most_coarseness)
        sono_stage_warn(stage,
                        "sound_speed_map: the probe and the grid span so much that the solver's "
                        "steps are %.2g times what this frequency asks for, and the focus may "
                        "suffer; give a finer map, or a smaller grid",
                        coarseness);
}

sono_status sono_medium_map_apply(sono_medium_map *m, sono_stage *stage, sono_das_setup *setup,
                                  const sono_acquisition *a, sono_error *err)
{
    const sono_box pixels = sono_grid_box(&setup->problem.grid);
    if (check_placed(&m->map, pixels, &a->probe, err) ||
        sono_speed_map_check_covers(&m->map, &pixels, "the grid", err) ||
        sono_map_legs_create(&m->legs, &setup->legs, &m->map, a, &pixels, err))
        return sono_speed_map_blame(m->json, err);
    sono_stage_declare_held(stage, sono_speed_map_size(&m->map) * sizeof(float));
    warn_of_outsiders(stage, &m->map, &a->probe);
    describe(stage, m->legs);
    return SONO_OK;
}
