/* Poses in frames' stamps and in configs. */
#ifndef SONO_MODEL_POSE_FIELD_H
#define SONO_MODEL_POSE_FIELD_H

#include "model/frames.h"
#include "model/pose.h"

/* These two read and write the field, which the format must have. */
sono_pose sono_frames_pose(const sono_frames *frames, size_t frame);
void sono_stamp_set_pose(sono_stamp *stamp, const sono_format *format, const sono_pose *pose);

/* Reads a list of n poses, each a 4 x 4 matrix or a position [x, y, z], for the caller to free
 * after a failure too. */
sono_status sono_poses_parse(sono_pose **out, const struct cJSON *json, size_t n, const char *key,
                             sono_error *err);

#endif
