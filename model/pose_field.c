#include "model/pose_field.h"

#include <stdlib.h>

#include "model/keys.h"

sono_pose sono_frames_pose(const sono_frames *frames, size_t frame)
{
    sono_pose pose;
    memcpy(&pose, sono_frames_field(frames, sono_field_pose.name, frame), sizeof pose);
    if (sono_pose_fault(&pose))
        return pose;
    /* Rounding in the axes would be magnified by the distance from the origin. */
    const sono_point x = sono_unit_vector(sono_pose_turn(&pose, (sono_point){1, 0, 0})),
                     y = sono_pose_turn(&pose, (sono_point){0, 1, 0});
    return sono_pose_of(sono_pose_origin(&pose), x,
                        sono_unit_vector(sono_step(y, -sono_dot(x, y), x)));
}

void sono_stamp_set_pose(sono_stamp *stamp, const sono_format *format, const sono_pose *pose)
{
    memcpy(stamp->fields + sono_format_field(format, sono_field_pose.name)->offset, pose,
           sizeof *pose);
}

static bool read_numbers(double *out, const cJSON *list, size_t n)
{
    if (!cJSON_IsArray(list) || sono_json_length(list) != n)
        return false;
    for (const cJSON *item = list->child; item; item = item->next) {
        if (!cJSON_IsNumber(item))
            return false;
        *out++ = item->valuedouble;
    }
    return true;
}

static bool read_pose(sono_pose *out, const cJSON *json)
{
    double position[3] = {0};
    *out = sono_pose_identity();
    if (read_numbers(position, json, 3)) {
        for (int i = 0; i < 3; i++)
            out->m[i][3] = position[i];
        return true;
    }
    bool is_matrix = cJSON_IsArray(json) && sono_json_length(json) == 4;
    for (int i = 0; is_matrix && i < 4; i++)
        is_matrix = read_numbers(out->m[i], cJSON_GetArrayItem(json, i), 4);
    return is_matrix;
}

sono_status sono_poses_parse(sono_pose **out, const cJSON *json, size_t n, const char *key,
                             sono_error *err)
{
    sono_pose only;
    /* An array in a file loses its axes of length 1. */
    const bool is_bare = n == 1 && read_pose(&only, json);
    if (!is_bare && (!cJSON_IsArray(json) || sono_json_length(json) != n))
        return sono_refuse(err, key, "need one for each of the %zu frames, got %zu", n,
                           sono_json_length(json));
    if (!(*out = calloc(SONO_MAX(n, 1), sizeof **out)))
        return sono_fail_memory(err);
    size_t i = 0;
    for (const cJSON *item = is_bare ? json : json->child; i < n; item = item->next, i++) {
        if (!read_pose(*out + i, item))
            return sono_refuse(err, key, "frame %zu needs a 4 x 4 matrix, or a position [x, y, z]",
                               i);
        if (sono_pose_fault(*out + i))
            return sono_refuse(err, key, "the pose of frame %zu %s", i, sono_pose_fault(*out + i));
    }
    return SONO_OK;
}
