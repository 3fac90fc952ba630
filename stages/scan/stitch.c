/* stitch: the run's images, joined on one fixed grid by their poses. */
#include <stdlib.h>

#include "base/list.h"
#include "base/own_memory.h"
#include "kernels/scan/scan.h"
#include "model/keys.h"
#include "pipeline/trial.h"
#include "stages/beamform/coverage.h"
#include "stages/list.h"
#include "stages/reference.h"
#include "stages/scan/unplaced.h"

typedef struct {
    const cJSON *grid;
    int mode;
    double thickness_m;
    size_t every;

    sono_stitch_problem problem;
    bool applies_poses;
    size_t joined_bytes, counts_bytes;
    sono_space space;
    void *joined, *counts;
    uint64_t n_taken, n_joined, n_unplaced;
    size_t n_unsent;
} stitch;

/* In the order of sono_stitch_mode. */
static const char *const modes[] = {"max", "mean", "sum", NULL};

static const sono_option options[] = {
    {SONO_OPTION(stitch, grid), .json_types = "object",
     .help = "x_m, y_m and z_m in fixed coordinates, each [first, last, count]. For a file that "
             "states its poses, an axis that is left out covers the scan\n"
             "Values are interpolated linearly, so a grid that is coarser than the images' can "
             "miss a narrow peak."},
    {SONO_OPTION(stitch, mode), .choices = modes,
     .help = "where frames overlap: the strongest value, their mean, or their sum. Only sum "
             "keeps the phase of complex images\n"
             "On a fixed grid, mean leaves out a frame's zeros."},
    {SONO_OPTION(stitch, thickness_m), .min = 1e-9, .max = SONO_MAX_DISTANCE_M,
     .help = "the thickness of the slice that a flat image stands for; default the grid's "
             "largest step\n"
             "Raise it if the scan leaves gaps."},
    {SONO_OPTION(stitch, every), .min = 1, .max = 1e15,
     .help = "gives the result so far after this many frames, and at the end; default only at the "
             "end of a file, and otherwise after each frame"},
    {0},
};

static sono_status check_input(const sono_stage *stage, const sono_format *in, sono_error *err)
{
    if (!sono_format_has_grid(in) || in->grid.kind == SONO_GRID_POINTS)
        return sono_stage_refuse_input(stage, "stitch needs images with axes, or sectors", err);
    if (sono_format_holds(in, SONO_DECIBELS) || sono_format_is_overlay(in))
        return sono_stage_refuse_input(
            stage, "each frame's decibels have a level of their own; put log_compress after stitch",
            err);
    if (!in->is_fixed && !sono_format_field(in, sono_field_pose.name))
        return sono_stage_refuse_input(
            stage, "its frames have no pose; give replay the key poses, or declare the field pose",
            err);
    if (in->n_wavelengths)
        return sono_stage_refuse_input(
            stage, "its frames take several wavelengths in turn; give the source one of them", err);
    return SONO_OK;
}

/* The finest step of an image, in metres. */
static double find_step_m(const sono_grid *grid)
{
    const sono_axis *axes[] = {&grid->z, &grid->y, &grid->x};
    double step_m = INFINITY;
    for (size_t i = 0; i < (grid->kind == SONO_GRID_SECTOR ? 1 : 3); i++)
        if (axes[i]->count > 1)
            step_m = fmin(step_m, fabs(sono_axis_step(axes[i])));
    return isinf(step_m) ? 1e-3 : step_m; /* A single pixel has no step to keep. */
}

/* The spacing of slices that leaves none empty, but for pauses between stretches of the scan. It
 * reorders the values, and is 0 if none lie over least_m apart. */
static double find_spacing_m(double *y_m, size_t n, double least_m)
{
    size_t n_gaps = 0;
    sono_sort_doubles(y_m, n);
    for (size_t i = 0; i + 1 < n; i++)
        if (y_m[i + 1] - y_m[i] > least_m)
            y_m[n_gaps++] = y_m[i + 1] - y_m[i];
    sono_sort_doubles(y_m, n_gaps);
    for (size_t i = n_gaps; i-- > 0;)
        if (y_m[i] <= 3 * y_m[(n_gaps - 1) / 2])
            return y_m[i];
    return 0;
}

/* Flat images that are stacked get one slice each. Those that fan out get a volume, whose steps
 * grow until it is of a size to keep. */
static sono_status cover_scan(sono_grid *out, const sono_format *in, sono_error *err)
{
    const double most_voxels = 1 << 26;
    const sono_box own = sono_grid_box(&in->grid);
    sono_box all = sono_box_empty();
    double *y_m = calloc(in->n_poses, sizeof *y_m), step_m = find_step_m(&in->grid);
    size_t n = 0;
    bool are_stacked = true;
    if (!y_m)
        return sono_fail_memory(err);
    for (const sono_pose *pose = in->poses; pose < in->poses + in->n_poses; pose++) {
        if (sono_pose_fault(pose))
            continue;
        const sono_box moved = sono_pose_box(pose, &own);
        sono_box_add(&all, moved.low_m);
        sono_box_add(&all, moved.high_m);
        are_stacked &= sono_box_size(&moved).y < step_m;
        y_m[n++] = moved.low_m.y;
    }
    const double spacing_m = are_stacked ? find_spacing_m(y_m, n, 1e-6) : 0;
    free(y_m);
    do {
        *out = sono_grid_spanning(&all, step_m);
        if (spacing_m > step_m)
            out->y = (sono_axis){all.low_m.y, all.high_m.y,
                                 1 + (size_t)ceil(sono_box_size(&all).y / spacing_m - 1e-3)};
        step_m *= 1.05;
    } while ((double)out->x.count * (double)out->y.count * (double)out->z.count > most_voxels);
    return SONO_OK;
}

static bool knows_poses(const sono_format *in)
{
    for (size_t i = 0; i < in->n_poses; i++)
        if (!sono_pose_fault(&in->poses[i]))
            return true;
    return false;
}

static sono_status choose_grid(sono_grid *out, const cJSON *json, const sono_format *in,
                               sono_error *err)
{
    if (!sono_grid_is_partial(json)) {
        SONO_TRY(sono_grid_parse(out, json, err));
    } else if (in->is_fixed || knows_poses(in)) {
        const sono_box box = sono_grid_box(&in->grid);
        sono_grid whole = in->grid;
        if (!in->is_fixed)
            SONO_TRY(cover_scan(&whole, in, err));
        else if (whole.kind != SONO_GRID_CARTESIAN)
            whole = sono_grid_spanning(&box, find_step_m(&in->grid));
        SONO_TRY(sono_complete_grid(out, json, &whole, err));
    } else {
        return sono_refuse(err, "grid",
                           "missing (x_m and z_m, and perhaps y_m, that cover the scan; its poses "
                           "are not known beforehand)");
    }
    return out->kind == SONO_GRID_CARTESIAN
               ? SONO_OK
               : sono_refuse(err, "grid", "need x_m, z_m and perhaps y_m");
}

static void warn_of_grids(const stitch *s, sono_stage *stage, const sono_format *in)
{
    const sono_grid *from = &s->problem.from, *to = &s->problem.to;
    const sono_box seen = sono_grid_box(from), wanted = sono_grid_box(to);
    const sono_point extra = sono_step(sono_box_size(&wanted), -1.5, sono_box_size(&seen));
    if (in->is_fixed && fmax(extra.x, extra.y) > 1e-9)
        sono_stage_warn(stage,
                        "its images are on a fixed grid, which covers only part of this one; "
                        "set beamform's coordinates to \"probe\" for a grid that moves");
    if (s->problem.is_coherent && !(in->is_fixed && sono_grid_is_same(from, to)))
        sono_stage_warn(stage, "mode: sum interpolates complex images, whose rows must then lie "
                               "within a sixteenth of a wavelength; or beamform on this grid");
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    stitch *s = state;
    sono_stitch_problem *p = &s->problem;
    SONO_TRY(check_input(stage, in, err));
    const stitch *first = sono_stage_first_state(stage);
    if (first)
        p->to = first->problem.to;
    else
        SONO_TRY(choose_grid(&p->to, s->grid, in, err));
    p->from = in->grid;
    p->n_images = in->n_transmits;
    p->dtype = in->dtype;
    p->mode = (sono_stitch_mode)s->mode;
    p->is_coherent = in->dtype == SONO_C64 && p->mode == SONO_STITCH_SUM;
    const double step_m =
        fmax(fabs(sono_axis_step(&p->to.x)),
             fmax(fabs(sono_axis_step(&p->to.y)), fabs(sono_axis_step(&p->to.z))));
    p->half_thickness_m = (0.5 + SONO_STITCH_SLACK) * (s->thickness_m ? s->thickness_m : step_m);
    s->applies_poses = !in->is_fixed;
    p->zero_is_unseen = in->is_fixed; /* Such a grid says nothing of what a frame covers. */
    warn_of_grids(s, stage, in);

    if (!s->every)
        s->every = sono_stage_source_has_end(stage) ? SIZE_MAX : 1;
    if (s->every == 1 && !sono_stage_is_sparse(stage))
        SONO_TRY(sono_stage_gather(stage, 1, 1, err));
    sono_stage_declare_source_lead_in(stage, SONO_WHOLE_RUN);

    char text[128];
    sono_stage_note(stage, "%s", sono_grid_text(text, sizeof text, &p->to));
    out->grid = p->to;
    out->is_fixed = true;
    out->layers = NULL;
    out->outline = in->is_fixed ? in->outline : NULL;
    if (in->dtype == SONO_C64 && !p->is_coherent) {
        out->dtype = SONO_F32;
        sono_format_set_quantity(out, SONO_MAGNITUDE);
    }
    s->joined_bytes = sono_format_bytes(out);
    s->counts_bytes = p->mode == SONO_STITCH_MEAN ? sono_format_size(out) * sizeof(float) : 0;
    return SONO_OK;
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    stitch *s = state;
    (void)err;
    s->space = sono_target_space(sono_stage_plan(stage)->target);
    sono_stage_declare_memory(stage, s->space, s->joined_bytes + s->counts_bytes);
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    stitch *s = state;
    if (sono_stage_first_state(stage))
        return SONO_OK;
    if (s->counts_bytes)
        SONO_TRY(sono_own_memory_create(&s->counts, s->space, s->counts_bytes, err));
    return sono_own_memory_create(&s->joined, s->space, s->joined_bytes, err);
}

static sono_status send_joined(sono_stage *stage, stitch *s, const sono_work *work, sono_error *err)
{
    sono_frames *out = sono_stage_take_output(stage, 0);
    sono_status status =
        sono_target_copy(work->target, out->data, s->joined, s->joined_bytes, work->stream, err);
    sono_stage_emit(stage, out);
    s->n_unsent = 0;
    return status;
}

static sono_status consume(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    stitch *s = state;
    if (s->n_taken++ == 0) {
        SONO_TRY(sono_target_clear(work->target, s->joined, s->joined_bytes, work->stream, err));
        if (s->counts)
            SONO_TRY(
                sono_target_clear(work->target, s->counts, s->counts_bytes, work->stream, err));
    }
    /* A live change or a file's next span may have moved the images' grid. */
    s->problem.from = work->in.format->grid;
    const sono_pose pose = s->applies_poses ? sono_frames_pose(&work->in, 0) : sono_pose_identity();
    bool is_placed, overlaps = false;
    SONO_TRY(sono_check_pose(&is_placed, &s->n_unplaced, stage, &pose, work->in.stamps,
                             "is left out", err));
    if (is_placed)
        SONO_TRY(sono_stitch(s->joined, s->counts, &overlaps, work->in.data, &pose, &s->problem,
                             work->target, work->stream, err));
    s->n_joined += overlaps;
    sono_stage_count_use(stage, overlaps ? SONO_FRAMES_USED : SONO_FRAMES_UNUSED, 1);
    return ++s->n_unsent == s->every ? send_joined(stage, s, work, err) : SONO_OK;
}

static sono_status flush(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    stitch *s = state;
    char text[128];
    sono_report_unplaced(s->n_unplaced, stage);
    if (!s->n_joined)
        sono_stage_warn(stage, "no frame lay on its grid, which spans %s; check the poses' unit",
                        sono_grid_text(text, sizeof text, &s->problem.to));
    return s->n_unsent ? send_joined(stage, s, work, err) : SONO_OK;
}

typedef struct {
    const stitch *stage;
    const sono_frames *earlier;
} history;

static void exact_value(double out[2], const void *context, const sono_frames *in, size_t index)
{
    const history *h = context;
    const sono_stitch_problem *p = &h->stage->problem;
    double n_seen = 0;
    for (size_t f = 0; f <= h->earlier->n_frames; f++) {
        const sono_frames frame =
            f < h->earlier->n_frames ? sono_frames_part(h->earlier, f, 1) : *in;
        const sono_pose pose =
            h->stage->applies_poses ? sono_frames_pose(&frame, 0) : sono_pose_identity();
        double value[2] = {0, 0};
        if (sono_pose_fault(&pose) ||
            !sono_stitch_ref(value, p, &pose, frame.data, frame.format->dtype, index))
            continue;
        n_seen++;
        if (p->mode == SONO_STITCH_MAX)
            out[0] = fabs(value[0]) > fabs(out[0]) ? value[0] : out[0];
        for (int k = 0; k < 2 && p->mode != SONO_STITCH_MAX; k++)
            out[k] += value[k];
    }
    out[0] /= p->mode == SONO_STITCH_MEAN ? fmax(n_seen, 1) : 1;
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    (void)err;
    sono_answer_each(stage, query, exact_value, &(history){state, &query->earlier});
    return SONO_OK;
}

static void release(void *state)
{
    stitch *s = state;
    sono_grid_destroy(&s->problem.to);
    sono_memory_destroy(s->joined, s->space);
    sono_memory_destroy(s->counts, s->space);
}

const sono_stage_class sono_stage_stitch = {
    .name = "stitch",
    .help = "Joins the run's images on one fixed grid, by their poses\n"
            "It takes images, volumes and sectors, with any axes in front. A pixel that no "
            "frame saw is 0.",
    .state_bytes = sizeof(stitch),
    .options = options,
    .size_key = "grid",
    .placement = SONO_ON_TARGET,
    .counts_use = true,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .consume = consume,
    .flush = flush,
    .reference = reference,
    .reference_reads_earlier = true,
    .release = release,
};
