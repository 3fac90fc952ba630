/* A medium whose sound speed is given at evenly spaced points. */
#ifndef SONO_MODEL_MAP_SPEED_MAP_H
#define SONO_MODEL_MAP_SPEED_MAP_H

#include "base/error.h"
#include "model/map/lattice.h"

SONO_BEGIN_C

#define SONO_LEAST_SPEED_M_PER_S 50
#define SONO_MOST_SPEED_M_PER_S 25000
#define SONO_MOST_MAP_VALUES ((size_t)1 << 28)

/* Axes 0, 1 and 2 are x, y and z. */
static inline double sono_coordinate(sono_point p, int axis)
{
    return axis == 0 ? p.x : axis == 1 ? p.y : p.z;
}

/* Each value holds for the voxel around its point. Along an axis with one point the medium is the
 * same everywhere, and beyond the others' ends it goes on as it is at the end. */
typedef struct sono_speed_map {
    sono_axis axes[3];     /* x, y and z, all rising */
    float *speeds_m_per_s; /* [z][y][x] */
} sono_speed_map;

/* An array of speeds as a file or a config has it, before its axes have been settled. */
typedef struct sono_stored_map {
    float *speeds_m_per_s;
    size_t shape[3]; /* slowest first, and padded with ones */
    bool
        may_be_reversed; /* its writer counts axes fastest first, and may have meant either order */
    bool has_affine;     /* the file itself says which axis is which */
    sono_axis axes[3];   /* x, y and z; the count is 0 if nothing states that axis */
} sono_stored_map;

/* Reads an axis from [first, last, count], or from evenly spaced coordinates. */
sono_status sono_map_axis_from(sono_axis *out, const double *v, size_t n, const char *key,
                               sono_error *err);

/* Whether the array has the counts of the axes, from z to x or else in reverse. Axes of one value
 * are passed over. */
bool sono_stored_map_fits(const sono_stored_map *stored, bool in_reverse);

/* Reorders the array's axes: axis i of the result is axis order[i] of the array as it was. */
sono_status sono_stored_map_permute(sono_stored_map *stored, const size_t order[3],
                                    sono_error *err);

/* Takes the stored values, after a failure too. It refuses axes that do not fit the array, and a
 * speed that is out of range, with its place. */
sono_status sono_speed_map_create(sono_speed_map *out, sono_stored_map *stored, sono_error *err);
void sono_speed_map_destroy(sono_speed_map *map);

static inline size_t sono_speed_map_size(const sono_speed_map *map)
{
    return map->axes[0].count * map->axes[1].count * map->axes[2].count;
}

bool sono_speed_map_is_same(const sono_speed_map *a, const sono_speed_map *b);

/* The box that its voxels fill. It is infinite along an axis with one point. */
sono_box sono_speed_map_box(const sono_speed_map *map);

/* Refuses a box that reaches beyond that one, and says where. `what` is in it, as in "the grid". */
sono_status sono_speed_map_check_covers(const sono_speed_map *map, const sono_box *box,
                                        const char *what, sono_error *err);

/* That of the nearest point. */
double sono_speed_map_at(const sono_speed_map *map, sono_point p);

/* The mean slowness along a straight line. */
double sono_speed_map_slowness(const sono_speed_map *map, sono_point from, sono_point to);

SONO_END_C

#endif
