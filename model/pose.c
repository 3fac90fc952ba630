#include "model/pose.h"

#include <stdlib.h>

#include "model/keys.h"

sono_pose sono_pose_of(sono_point origin_m, sono_point x, sono_point y)
{
    const sono_point z = sono_cross(x, y);
    return (sono_pose){{{x.x, y.x, z.x, origin_m.x},
                        {x.y, y.y, z.y, origin_m.y},
                        {x.z, y.z, z.z, origin_m.z},
                        {0, 0, 0, 1}}};
}

sono_pose sono_pose_identity(void)
{
    return sono_pose_of((sono_point){0, 0, 0}, (sono_point){1, 0, 0}, (sono_point){0, 1, 0});
}

static sono_point row_of(const sono_pose *pose, int row)
{
    return (sono_point){pose->m[row][0], pose->m[row][1], pose->m[row][2]};
}

static sono_point column_of(const sono_pose *pose, int column)
{
    return (sono_point){pose->m[0][column], pose->m[1][column], pose->m[2][column]};
}

sono_pose sono_pose_inverse(const sono_pose *pose)
{
    const sono_point origin = sono_pose_origin(pose);
    const sono_point back = {-sono_dot(column_of(pose, 0), origin),
                             -sono_dot(column_of(pose, 1), origin),
                             -sono_dot(column_of(pose, 2), origin)};
    return sono_pose_of(back, row_of(pose, 0), row_of(pose, 1));
}

sono_pose sono_pose_then(const sono_pose *first, const sono_pose *second)
{
    return sono_pose_of(sono_pose_apply(second, sono_pose_origin(first)),
                        sono_pose_turn(second, column_of(first, 0)),
                        sono_pose_turn(second, column_of(first, 1)));
}

bool sono_pose_is_same(const sono_pose *a, const sono_pose *b)
{
    for (int i = 0; i < 16; i++)
        if (a->m[i / 4][i % 4] != b->m[i / 4][i % 4])
            return false;
    return true;
}

bool sono_pose_is_known(const sono_pose *pose)
{
    for (int i = 0; i < 16; i++)
        if (!isfinite(pose->m[i / 4][i % 4]))
            return false;
    return true;
}

const char *sono_pose_fault(const sono_pose *pose)
{
    /* A tracker may print only a few digits. */
    const double slack = 2e-3;
    if (!sono_pose_is_known(pose))
        return "is not known";
    if (sono_length(row_of(pose, 3)) > 1e-9 || fabs(pose->m[3][3] - 1) > slack)
        return "does not end in the row [0, 0, 0, 1]; the translation is its last column";
    const sono_point x = column_of(pose, 0), y = column_of(pose, 1);
    if (fabs(sono_length(x) - 1) > slack || fabs(sono_length(y) - 1) > slack ||
        fabs(sono_dot(x, y)) > slack || sono_distance(sono_cross(x, y), column_of(pose, 2)) > slack)
        return "stretches or mirrors, and is no rotation";
    if (sono_length(sono_pose_origin(pose)) > SONO_MAX_DISTANCE_M)
        return "lies too far from the origin; check its unit (metres)";
    return NULL;
}

sono_box sono_pose_box(const sono_pose *pose, const sono_box *box)
{
    const sono_point ends[2] = {box->low_m, box->high_m};
    sono_box moved = sono_box_empty();
    for (int i = 0; i < 8; i++)
        sono_box_add(&moved, sono_pose_apply(pose, (sono_point){ends[i % 2].x, ends[i / 2 % 2].y,
                                                                ends[i / 4].z}));
    return moved;
}

static void shift_axis(sono_axis *axis, double by_m)
{
    axis->first += by_m;
    axis->last += by_m;
}

sono_status sono_pose_grid(sono_grid *out, const sono_pose *pose, const sono_grid *grid,
                           sono_error *err)
{
    const bool turns = sono_distance(column_of(pose, 0), (sono_point){1, 0, 0}) > 1e-9 ||
                       sono_distance(column_of(pose, 1), (sono_point){0, 1, 0}) > 1e-9;
    *out = *grid;
    out->points_m = (sono_mirrored){0};
    if (!turns && grid->kind == SONO_GRID_CARTESIAN) {
        shift_axis(&out->x, pose->m[0][3]);
        shift_axis(&out->y, pose->m[1][3]);
        shift_axis(&out->z, pose->m[2][3]);
    } else if (!turns && grid->kind == SONO_GRID_SECTOR) {
        out->apex_m = sono_pose_apply(pose, grid->apex_m);
    } else {
        sono_point *points = calloc(sono_grid_size(grid), sizeof *points);
        if (!points)
            return sono_fail_memory(err);
        for (size_t i = 0; i < sono_grid_size(grid); i++)
            points[i] = sono_pose_apply(pose, sono_grid_pixel(grid, i));
        out->kind = SONO_GRID_POINTS;
        out->points_m.host = points;
    }
    return SONO_OK;
}

static void move_transmit(sono_transmit *t, const sono_pose *pose, const sono_acquisition *a)
{
    t->source_m = sono_pose_apply(pose, t->source_m);
    t->strip.along = sono_pose_turn(pose, t->strip.along);
    if (t->front != SONO_LEG_PLANE)
        return;
    const sono_point way = sono_pose_turn(pose, sono_transmit_direction(t));
    t->steer_rad = atan2(way.x, way.z);
    t->elevation_rad = atan2(way.y, hypot(way.x, way.z));
    t->passage_s -= sono_dot(way, sono_pose_origin(pose)) / sono_transmit_speed(t, a);
}

sono_status sono_pose_acquisition(sono_acquisition *out, const sono_pose *pose,
                                  const sono_acquisition *a, sono_error *err)
{
    const size_t n = a->probe.n_elements;
    sono_probe *probe = &out->probe;
    *out = *a;
    probe->positions_m = calloc(n, sizeof *probe->positions_m);
    probe->normals = calloc(n, sizeof *probe->normals);
    probe->strips = calloc(n, sizeof *probe->strips);
    out->transmits = calloc(a->n_transmits, sizeof *out->transmits);
    if (!probe->positions_m || !probe->normals || !probe->strips || !out->transmits)
        return sono_fail_memory(err);
    probe->box = sono_box_empty();
    for (size_t e = 0; e < n; e++) {
        probe->positions_m[e] = sono_pose_apply(pose, a->probe.positions_m[e]);
        probe->normals[e] = sono_pose_turn(pose, a->probe.normals[e]);
        probe->strips[e] = (sono_segment){sono_pose_turn(pose, a->probe.strips[e].along),
                                          a->probe.strips[e].half_length_m};
        sono_box_add(&probe->box, probe->positions_m[e]);
    }
    for (size_t t = 0; t < a->n_transmits; t++) {
        out->transmits[t] = a->transmits[t];
        move_transmit(&out->transmits[t], pose, a);
    }
    if (a->has_field_of_view)
        out->field_of_view_m = sono_pose_box(pose, &a->field_of_view_m);
    return SONO_OK;
}

void sono_posed_acquisition_free(sono_acquisition *moved)
{
    free(moved->probe.positions_m);
    free(moved->probe.normals);
    free(moved->probe.strips);
    free(moved->transmits);
    *moved = (sono_acquisition){0};
}
