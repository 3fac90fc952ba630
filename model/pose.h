/* Where a probe stands: the rigid motion that takes a point from the probe's coordinates, which are
 * those of the acquisition, to fixed ones. */
#ifndef SONO_MODEL_POSE_H
#define SONO_MODEL_POSE_H

#include "model/acquisition.h"

SONO_BEGIN_C

/* Stored as the field `pose` is: by rows, with the translation in the last column, in metres. */
typedef struct sono_pose {
    double m[4][4];
} sono_pose;

/* Turns a direction. */
SONO_INLINE sono_point sono_pose_turn(const sono_pose *pose, sono_point p)
{
    const double(*m)[4] = pose->m;
    sono_point turned = {m[0][0] * p.x + m[0][1] * p.y + m[0][2] * p.z,
                         m[1][0] * p.x + m[1][1] * p.y + m[1][2] * p.z,
                         m[2][0] * p.x + m[2][1] * p.y + m[2][2] * p.z};
    return turned;
}

SONO_INLINE sono_point sono_pose_origin(const sono_pose *pose)
{
    sono_point origin = {pose->m[0][3], pose->m[1][3], pose->m[2][3]};
    return origin;
}

SONO_INLINE sono_point sono_pose_apply(const sono_pose *pose, sono_point p)
{
    return sono_step(sono_pose_origin(pose), 1, sono_pose_turn(pose, p));
}

/* From the probe's origin and its unit x and y axes, all in fixed coordinates. */
sono_pose sono_pose_of(sono_point origin_m, sono_point x, sono_point y);

sono_pose sono_pose_identity(void);
sono_pose sono_pose_inverse(const sono_pose *pose);

/* The motion that is `first` and then `second`. */
sono_pose sono_pose_then(const sono_pose *first, const sono_pose *second);

bool sono_pose_is_same(const sono_pose *a, const sono_pose *b);

/* NULL for a rigid motion. Otherwise it says what is wrong, in words that follow "its pose". */
const char *sono_pose_fault(const sono_pose *pose);

/* A tracker that has lost the probe gives NaN. */
bool sono_pose_is_known(const sono_pose *pose);

/* The box round a moved box. */
sono_box sono_pose_box(const sono_pose *pose, const sono_box *box);

/* The moved grid has the same counts. If it is turned, it lists its pixels. Destroy it after a
 * failure too. */
sono_status sono_pose_grid(sono_grid *out, const sono_pose *pose, const sono_grid *grid,
                           sono_error *err);

/* A list of points has no rows, unlike a grid that has been turned. */
static inline bool sono_grid_is_list(const sono_grid *grid)
{
    return grid->kind == SONO_GRID_POINTS && grid->y.count * grid->z.count == 1;
}

/* A copy of an acquisition whose probe and waves are moved, and which shares all else with the
 * original. Free it, after a failure too. */
sono_status sono_pose_acquisition(sono_acquisition *out, const sono_pose *pose,
                                  const sono_acquisition *a, sono_error *err);
void sono_posed_acquisition_free(sono_acquisition *moved);

SONO_END_C

#endif
