#include "stages/beamform/moving.h"

#include <stdlib.h>

#include "model/keys.h"
#include "pipeline/trial.h"
#include "stages/beamform/coverage.h"
#include "stages/fusion.h"
#include "stages/list.h"
#include "stages/scan/unplaced.h"

enum { AUTO, FIXED, PROBE };
const char *const sono_coordinates_choices[] = {"auto", "fixed", "probe", NULL};

/* Whether a row of elements stays in one plane of constant y, which a default grid can cover. */
static bool keeps_to_plane(const sono_format *in)
{
    const sono_probe *probe = &in->acquisition->probe;
    const sono_box plane = {probe->box.low_m,
                            sono_step(probe->box.high_m, 0.1, (sono_point){0, 0, 1})};
    sono_box swept = sono_box_empty();
    for (size_t i = 0; i < in->n_poses; i++) {
        if (sono_pose_fault(&in->poses[i]))
            continue;
        const sono_box moved = sono_pose_box(&in->poses[i], &plane);
        sono_box_add(&swept, moved.low_m);
        sono_box_add(&swept, moved.high_m);
    }
    return swept.low_m.y <= swept.high_m.y && sono_box_size(&swept).y <= 0.5 * probe->pitch_m &&
           !sono_probe_has_crossed_strips(probe);
}

static bool is_fixed(const sono_moving *m, const sono_stage *stage, const cJSON *grid,
                     const sono_format *in)
{
    if (m->coordinates != AUTO)
        return m->coordinates == FIXED;
    if (!sono_grid_is_partial(grid) || sono_json_get(grid, "x_m") || sono_json_get(grid, "y_m"))
        return true;
    return keeps_to_plane(in) && !sono_stage_feeds(stage, &sono_stage_stitch);
}

/* Layers that begin with a lens belong to the probe. */
static bool has_fixed_medium(const sono_moving_keys *keys)
{
    const cJSON *first = keys->layers ? keys->layers->child : NULL;
    return keys->has_map || (first && !cJSON_IsTrue(sono_json_get(first, "lens")));
}

static sono_status take_over(sono_moving *m, sono_stage *stage, const void *state,
                             const sono_moving_keys *keys, const sono_format *in, sono_error *err)
{
    if (keys->has_tables)
        return sono_refuse(err, "tables",
                           "they hold for one placement of the probe, and these frames have a "
                           "pose; set coordinates to \"probe\" for a grid that moves with it");
    if (!(m->unconfigured = malloc(sono_stage_beamform.state_bytes)))
        return sono_fail_memory(err);
    memcpy(m->unconfigured, state, sono_stage_beamform.state_bytes);
    m->offset = (size_t)((const char *)m - (const char *)state);
    m->is_on = true;
    m->checks_coverage = false;
    m->stage = stage;
    m->moves_probe = has_fixed_medium(keys);
    m->pose = sono_pose_identity();
    for (size_t i = in->n_poses; i-- > 0;)
        m->pose = sono_pose_fault(&in->poses[i]) ? m->pose : in->poses[i];
    sono_stage_hold_groups(stage);
    return SONO_OK;
}

sono_status sono_moving_configure(sono_moving *m, sono_stage *stage, const void *state,
                                  const sono_moving_keys *keys, const sono_format **in,
                                  sono_error *err)
{
    const bool has_pose = sono_format_field(*in, sono_field_pose.name);
    m->in = *in;
    if (!m->parent) {
        m->checks_coverage = true;
        if (has_pose && is_fixed(m, stage, keys->grid, *in))
            SONO_TRY(take_over(m, stage, state, keys, *in, err));
        else if (has_pose)
            sono_stage_note(stage, "the grid moves with the probe, and each image keeps its pose");
    }
    if (!m->moves_probe)
        return SONO_OK;
    m->channels = **in;
    m->channels.acquisition = &m->acquisition;
    SONO_TRY(sono_pose_acquisition(&m->acquisition, &m->pose, (*in)->acquisition, err));
    *in = &m->channels;
    return SONO_OK;
}

/* The default grid at every pose that is known. `own` is that of the stage's own pose. */
static sono_grid cover_scan(const sono_moving *m, const sono_grid *own)
{
    const sono_pose back = m->moves_probe ? sono_pose_inverse(&m->pose) : sono_pose_identity();
    const sono_box box = sono_grid_box(own);
    sono_box all = sono_box_empty();
    for (size_t i = 0; i <= m->in->n_poses; i++) {
        const sono_pose *pose = i < m->in->n_poses ? &m->in->poses[i] : &m->pose;
        if (sono_pose_fault(pose))
            continue;
        const sono_pose there = sono_pose_then(&back, pose);
        const sono_box moved = sono_pose_box(&there, &box);
        sono_box_add(&all, moved.low_m);
        sono_box_add(&all, moved.high_m);
    }
    const double step_m =
        fmax(sono_axis_step(&own->x), fmax(sono_axis_step(&own->y), sono_axis_step(&own->z)));
    if (keeps_to_plane(m->in))
        all.low_m.y = all.high_m.y = 0.5 * (all.low_m.y + all.high_m.y);
    return sono_grid_spanning(&all, step_m);
}

const cJSON *sono_moving_own_grid(const sono_moving *m, const cJSON *json)
{
    return (m->is_on || m->parent) && sono_grid_is_partial(json) ? NULL : json;
}

sono_status sono_moving_place_grid(sono_grid *grid, sono_moving *m, const cJSON *json,
                                   sono_error *err)
{
    if (!m->is_on && !m->parent)
        return SONO_OK;
    if (m->parent) {
        sono_grid_destroy(grid);
    } else if (sono_grid_is_partial(json)) {
        const sono_grid whole = cover_scan(m, grid);
        SONO_TRY(sono_complete_grid(&m->grid, json, &whole, err));
    } else {
        m->grid = *grid;
    }
    const sono_pose back = m->moves_probe ? sono_pose_identity() : sono_pose_inverse(&m->pose);
    return sono_pose_grid(grid, &back, m->parent ? &m->parent->grid : &m->grid, err);
}

void sono_moving_describe(sono_format *out, const sono_moving *m)
{
    char text[128];
    out->poses = m->in->poses;
    out->n_poses = m->in->n_poses;
    if (!m->is_on)
        return;
    out->is_fixed = true;
    if (!m->moves_probe) {
        out->grid = m->grid;
        /* They move, and so cannot be drawn over the grid. */
        out->layers = NULL;
        out->outline = NULL;
    }
    sono_stage_note(m->stage, "the grid is fixed at %s, and is planned again for each new pose",
                    sono_grid_text(text, sizeof text, &out->grid));
}

static sono_moving *moving_of(const sono_moving *m, void *copy)
{
    return (sono_moving *)((char *)copy + m->offset);
}

static void destroy_copy(void **copy, sono_stage **stage)
{
    if (*copy)
        sono_stage_beamform.release(*copy);
    free(*copy);
    *copy = NULL;
    sono_stage_destroy_trial(stage);
}

/* Destroy it after a failure too. */
static sono_status configure_copy(void **copy, sono_stage **stage, const sono_moving *m,
                                  const sono_pose *pose, bool checks_coverage, sono_error *err)
{
    sono_format out = *m->in;
    SONO_TRY(sono_stage_create_trial(stage, m->stage, err));
    if (!(*copy = malloc(sono_stage_beamform.state_bytes)))
        return sono_fail_memory(err);
    memcpy(*copy, m->unconfigured, sono_stage_beamform.state_bytes);
    *moving_of(m, *copy) = (sono_moving){.parent = m,
                                         .checks_coverage = checks_coverage,
                                         .pose = *pose,
                                         .moves_probe = m->moves_probe};
    return sono_stage_beamform.configure(*stage, *copy, m->in, &out, err);
}

/* A probe may well stand away from the grid for a while, so that is only a warning, and it is
 * looked for only at the first pose. */
static sono_status start_copy(sono_moving *m, const sono_pose *pose, sono_error *err)
{
    sono_status status = configure_copy(&m->copy, &m->copy_stage, m, pose, !m->has_placed, err);
    if (status == SONO_ERR_INPUT && !m->has_placed) {
        const sono_error why = *err;
        destroy_copy(&m->copy, &m->copy_stage);
        status = configure_copy(&m->copy, &m->copy_stage, m, pose, false, err);
        if (status == SONO_OK)
            sono_stage_warn(m->stage,
                            "the grid is in fixed coordinates, unless coordinates is \"probe\"; "
                            "seen from the first pose, %s",
                            why.message);
    }
    m->has_placed = true;
    SONO_TRY(status);
    if (m->sums_transmits)
        sono_beamform_sum_transmits(m->copy);
    SONO_TRY(sono_stage_beamform.prepare(m->copy_stage, m->copy, err));
    return sono_stage_beamform.start(m->copy_stage, m->copy, err);
}

static sono_status move_to(sono_moving *m, const sono_pose *pose, const sono_work *work,
                           sono_error *err)
{
    if (m->copy && sono_pose_is_same(pose, &moving_of(m, m->copy)->pose))
        return SONO_OK;
    if (sono_target_is_gpu(work->target))
        SONO_TRY(sono_stream_finish(work->stream, err));
    destroy_copy(&m->copy, &m->copy_stage);
    sono_status status = start_copy(m, pose, err);
    if (status != SONO_OK) {
        destroy_copy(&m->copy, &m->copy_stage);
        sono_error_prefix(err, "at the pose of frame %" PRIu64, work->in.stamps->sequence);
    }
    return status;
}

/* In the groups of transmits that the copy has planned for. */
static sono_status image_frames(const sono_moving *m, sono_work work, sono_error *err)
{
    const size_t n = m->in->n_transmits, group = sono_stage_plan(m->stage)->group_transmits;
    SONO_TRY(sono_stage_beamform.begin(m->copy, &work, err));
    for (work.first_transmit = 0; work.first_transmit < n; work.first_transmit += group) {
        work.n_transmits = SONO_MIN(group, n - work.first_transmit);
        SONO_TRY(sono_stage_beamform.process(m->copy_stage, m->copy, &work, err));
    }
    work.first_transmit = n - work.n_transmits;
    return sono_stage_beamform.end(m->copy, &work, err);
}

sono_status sono_moving_run(sono_moving *m, const sono_work *work, sono_error *err)
{
    for (size_t first = 0, end; first < work->in.n_frames; first = end) {
        const sono_pose pose = sono_frames_pose(&work->in, first);
        bool is_placed;
        SONO_TRY(sono_check_pose(&is_placed, &m->n_unplaced, m->stage, &pose,
                                 &work->in.stamps[first], "gives a blank image", err));
        for (end = first + 1; is_placed && end < work->in.n_frames; end++) {
            const sono_pose next = sono_frames_pose(&work->in, end);
            if (!sono_pose_is_same(&pose, &next))
                break;
        }
        sono_work part = *work;
        part.in = sono_frames_part(&work->in, first, end - first);
        part.out = sono_frames_part(&work->out, first, end - first);
        part.positions += first;
        if (is_placed) {
            SONO_TRY(move_to(m, &pose, &part, err));
            SONO_TRY(image_frames(m, part, err));
        } else {
            SONO_TRY(sono_target_clear(work->target, part.out.data,
                                       sono_format_bytes(part.out.format), work->stream, err));
        }
    }
    return SONO_OK;
}

sono_status sono_moving_answer(const sono_moving *m, sono_query *query, sono_error *err)
{
    const sono_pose pose = sono_frames_pose(&query->in, 0);
    if (sono_pose_fault(&pose))
        return SONO_OK;
    void *copy = NULL;
    sono_stage *stage = NULL;
    sono_status status = configure_copy(&copy, &stage, m, &pose, false, err);
    if (status == SONO_OK)
        status = sono_stage_beamform.reference(stage, copy, query, err);
    destroy_copy(&copy, &stage);
    return status;
}

void sono_moving_release(sono_moving *m)
{
    destroy_copy(&m->copy, &m->copy_stage);
    free(m->unconfigured);
    sono_posed_acquisition_free(&m->acquisition);
    sono_grid_destroy(&m->grid);
}
