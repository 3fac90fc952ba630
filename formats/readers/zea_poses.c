/* zea's metadata/probe_pose: a tracker's samples on a clock of their own, from which each frame
 * gets the pose at its first transmit. */
#include "formats/readers/zea.h"

typedef struct {
    double w;
    sono_point v;
} quaternion;

typedef struct {
    size_t count;
    double *times_s, *translations_m;
    quaternion *rotations;
} track;

static quaternion multiply(quaternion a, quaternion b)
{
    return (quaternion){a.w * b.w - sono_dot(a.v, b.v),
                        sono_step(sono_step(sono_cross(a.v, b.v), a.w, b.v), b.w, a.v)};
}

static double dot(quaternion a, quaternion b) { return a.w * b.w + sono_dot(a.v, b.v); }

/* About the fixed x, y and z in turn. */
static quaternion from_angles(const double *rad)
{
    const quaternion x = {cos(rad[0] / 2), {sin(rad[0] / 2), 0, 0}},
                     y = {cos(rad[1] / 2), {0, sin(rad[1] / 2), 0}},
                     z = {cos(rad[2] / 2), {0, 0, sin(rad[2] / 2)}};
    return multiply(z, multiply(y, x));
}

static sono_point rotate(quaternion q, sono_point p)
{
    const sono_point turned = sono_cross(q.v, sono_step(sono_cross(q.v, p), q.w, p));
    return sono_step(p, 2 / dot(q, q), turned);
}

static sono_status read_rotations(track *t, sono_field group, sono_error *err)
{
    sono_input *s = group.input;
    sono_field kind = sono_field_in(group, "rotation_representation");
    sono_field field = sono_field_in(group, "rotation");
    const bool is_euler = sono_field_is_labelled(kind, "", "euler_xyz");
    const bool w_is_first = sono_field_is_labelled(kind, "", "quaternion_wxyz");
    if (!is_euler && !w_is_first && !sono_field_is_labelled(kind, "", "quaternion_xyzw"))
        return sono_refuse(err, kind.name, "need euler_xyz, quaternion_wxyz or quaternion_xyzw");
    double *values = NULL;
    const size_t width = is_euler ? 3 : 4;
    SONO_TRY(sono_field_table(
        &values, field, (sono_table_shape){t->count, width, INFINITY, "", SONO_REQUIRED}, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&t->rotations, s, t->count, err));
    bool depends_on_order = false;
    for (size_t i = 0; i < t->count; i++) {
        const double *r = values + i * width;
        t->rotations[i] = is_euler     ? from_angles(r)
                          : w_is_first ? (quaternion){r[0], {r[1], r[2], r[3]}}
                                       : (quaternion){r[3], {r[0], r[1], r[2]}};
        if (is_euler && fmax(fabs(r[0]), fmax(fabs(r[1]), fabs(r[2]))) > 4 * SONO_PI)
            return sono_refuse(err, field.name, "need radians, got %g, %g, %g", r[0], r[1], r[2]);
        depends_on_order |= is_euler && (r[0] != 0) + (r[1] != 0) + (r[2] != 0) > 1;
    }
    if (depends_on_order)
        sono_input_warn(s,
                        "%s: zea does not say how euler_xyz turns; it is read as radians about "
                        "the fixed x, y and z in turn",
                        field.name);
    return SONO_OK;
}

static sono_status read_times(track *t, sono_field group, sono_error *err)
{
    sono_field stamps = sono_field_in(group, "timestamps");
    sono_field rate = sono_field_in(group, "sampling_frequency");
    double start_s, rate_hz, *stated_s = NULL;
    SONO_TRY(sono_field_scalar(&start_s, sono_field_in(group, "start_time_offset"), 1e9, "seconds",
                               SONO_OPTIONAL, err));
    SONO_TRY(sono_field_number(&rate_hz, rate, err));
    SONO_TRY(sono_field_table(&stated_s, stamps,
                              (sono_table_shape){1, t->count, 1e9, "seconds", SONO_OPTIONAL}, err));
    if (!stated_s && !(rate_hz > 0))
        return sono_refuse(err, rate.name, "missing, as is timestamps");
    SONO_TRY(SONO_INPUT_SCRATCH(&t->times_s, group.input, t->count, err));
    for (size_t i = 0; i < t->count; i++) {
        t->times_s[i] = start_s + (stated_s ? stated_s[i] : (double)i / rate_hz);
        if (i && !(t->times_s[i] > t->times_s[i - 1]))
            return sono_refuse(err, stated_s ? stamps.name : rate.name, "the times must rise");
    }
    return SONO_OK;
}

/* Between samples a and b, along the shorter arc. */
static sono_pose blend(const track *t, size_t a, size_t b, double share)
{
    const quaternion p = t->rotations[a], q = t->rotations[b];
    const double cosine = dot(p, q) / sqrt(dot(p, p) * dot(q, q));
    const double angle = fmax(acos(SONO_MIN(1, fabs(cosine))), 1e-6);
    const double of_p = sin((1 - share) * angle) / sqrt(dot(p, p));
    const double of_q = copysign(sin(share * angle), cosine) / sqrt(dot(q, q));
    const quaternion mixed = {of_p * p.w + of_q * q.w,
                              sono_step(sono_step((sono_point){0, 0, 0}, of_p, p.v), of_q, q.v)};
    const double *from = t->translations_m + 3 * a, *to = t->translations_m + 3 * b;
    const sono_point origin = {from[0] + share * (to[0] - from[0]),
                               from[1] + share * (to[1] - from[1]),
                               from[2] + share * (to[2] - from[2])};
    return sono_pose_of(origin, rotate(mixed, (sono_point){1, 0, 0}),
                        rotate(mixed, (sono_point){0, 1, 0}));
}

/* It is not known more than half a sample's spacing beyond the tracker's record. */
static sono_pose pose_at(const track *t, double time_s)
{
    size_t a = 0, b = t->count - 1;
    while (b - a > 1)
        *(t->times_s[(a + b) / 2] <= time_s ? &a : &b) = (a + b) / 2;
    const double share = a == b ? 0 : (time_s - t->times_s[a]) / (t->times_s[b] - t->times_s[a]);
    sono_pose pose = blend(t, a, b, fmin(fmax(share, 0), 1));
    for (int i = 0; i < 16 && fabs(share - 0.5) > 1; i++)
        pose.m[i / 4][i % 4] = NAN;
    return pose;
}

sono_status sono_zea_read_poses(sono_input *s, const double *frame_times_s, sono_error *err)
{
    sono_field group = sono_field_at(s, "metadata/probe_pose");
    sono_field translation = sono_field_in(group, "translation");
    const size_t n_frames = s->contents.n_frames;
    sono_numbers all;
    SONO_TRY(sono_field_numbers(&all, translation, err));
    if (!all.count || !n_frames)
        return SONO_OK;
    track t = {.count = sono_ceil_div(all.count, 3)};
    SONO_TRY(sono_field_table(&t.translations_m, translation,
                              (sono_table_shape){t.count, 3, INFINITY, "", SONO_REQUIRED}, err));
    SONO_TRY(read_rotations(&t, group, err));
    SONO_TRY(read_times(&t, group, err));
    const bool is_timed = frame_times_s || n_frames == 1 || t.count == 1;
    if (!is_timed)
        sono_input_warn(
            s, "without time_to_next_transmit the frames have no times, so %s",
            t.count == n_frames
                ? "each takes the sample of probe_pose that has its number"
                : "probe_pose is not read; replay's key poses takes one for each frame");
    if (!is_timed && t.count != n_frames)
        return SONO_OK;
    SONO_TRY(sono_input_create_poses(s, err));
    for (size_t f = 0; f < n_frames; f++)
        s->contents.poses[f] =
            is_timed ? pose_at(&t, frame_times_s ? frame_times_s[f] : 0) : blend(&t, f, f, 0);
    return sono_input_note(s, err, "each frame has a pose, from the %zu samples of %s", t.count,
                           group.name);
}
