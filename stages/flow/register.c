/* register: moves each image back to where the tissue was in a reference image. */
#include <stdlib.h>

#include "kernels/fft/fft.h"
#include "kernels/flow/shift.h"
#include "kernels/flow/steps.h"
#include "pipeline/job.h"
#include "stages/flow/slow_time.h"
#include "stages/list.h"
#include "stages/reference.h"

enum { FIRST_FRAME, ENSEMBLE };
static const char *const references[] = {"first_frame", "ensemble", NULL};

typedef struct {
    int reference;

    sono_shift problem;
    sono_grid grid;
    sono_shifter *shifter;
    bool has_reference;
    float (*shifts)[3]; /* of each image of a call */
} registration;

static const sono_field_spec shift_field = {
    .name = "shift_m", .unit = "m", .type = SONO_NUMBER_F32, .shape = {3}};

static const sono_option options[] = {
    {SONO_OPTION(registration, reference), .choices = references,
     .help = "what images are moved to: the run's first that is not blank, or the middle one of "
             "their own ensemble\n"
             "first_frame rules out MPI and --resume, and takes a new image if the grid changes. "
             "ensemble leaves the motion between ensembles."},
    {0},
};

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    registration *r = state;
    const sono_grid *g = &in->grid;
    if (r->reference == ENSEMBLE)
        SONO_TRY(sono_stage_need_images(stage, SONO_ENSEMBLE,
                                        "put it after ensemble, or leave out reference", err));
    else if (!sono_format_is_stack(in, SONO_ENSEMBLE))
        SONO_TRY(sono_stage_need_images(stage, NULL, "put it after accumulate or ensemble", err));
    if (g->kind != SONO_GRID_CARTESIAN)
        return sono_stage_refuse_input(
            stage, "a shift moves every pixel alike only on a Cartesian grid", err);
    if (in->dtype != SONO_C64 && in->dtype != SONO_F32)
        return sono_stage_refuse_input(stage, "register needs float32 or complex64", err);
    bool is_decibels = sono_format_holds(in, SONO_DECIBELS);
    bool is_positive = sono_format_holds(in, SONO_MAGNITUDE) || sono_format_holds(in, SONO_POWER);
    r->grid = *g;
    r->problem = (sono_shift){{(int)g->x.count, (int)g->y.count, (int)g->z.count},
                              .is_complex = in->dtype == SONO_C64,
                              .least = is_decibels   ? (float)-in->range_db
                                       : is_positive ? 0
                                                     : -INFINITY,
                              .most = is_decibels ? 0 : INFINITY};
    if (r->reference == FIRST_FRAME)
        sono_stage_need_whole_stream(
            stage, "reference: first_frame is known only to a run that makes that "
                   "frame; put register after ensemble, with \"reference\": \"ensemble\"");
    return sono_format_add_field(out, &shift_field, err);
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    registration *r = state;
    const sono_plan *plan = sono_stage_plan(stage);
    r->problem.max_frames = plan->batch_frames * sono_stage_input(stage, 0)->n_transmits;
    sono_stage_declare_memory(stage, sono_target_space(plan->target),
                              sono_shifter_bytes(&r->problem, plan->target));
    return sono_fft_check(plan->target, err);
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    registration *r = state;
    if (!(r->shifts = calloc(r->problem.max_frames, sizeof *r->shifts)))
        return sono_fail_memory(err);
    return sono_shifter_create(&r->shifter, &r->problem, sono_stage_plan(stage)->target, err);
}

/* The reference holds across a live change, unless that moves the grid or the range of decibels. */
static sono_status retune(sono_stage *stage, void *state, const void *new_state,
                          const sono_format *in, sono_error *err)
{
    registration *r = state;
    const sono_shift *problem = &((const registration *)new_state)->problem;
    (void)stage, (void)err;
    r->has_reference &=
        sono_grid_is_same(&r->grid, &in->grid) && problem->least == r->problem.least;
    r->grid = in->grid;
    r->problem.least = problem->least;
    sono_shifter_set_least(r->shifter, problem->least);
    return SONO_OK;
}

/* Takes n of the call's images, counted over all its frames. */
static sono_status move_back(registration *r, const sono_work *work, size_t first, size_t n,
                             sono_error *err)
{
    const sono_format *f = work->in.format;
    size_t n_floats = sono_format_bytes(f) / f->n_transmits / sizeof(float);
    const float *in = (const float *)work->in.data + first * n_floats;
    if (!r->has_reference) {
        bool is_blank;
        size_t middle = r->reference == ENSEMBLE ? n / 2 : 0;
        SONO_TRY(sono_shifter_set_reference(r->shifter, &is_blank, in + middle * n_floats,
                                            work->stream, err));
        r->has_reference = r->reference == FIRST_FRAME && !is_blank;
    }
    return sono_shifter_run(r->shifter, (float *)work->out.data + first * n_floats,
                            r->shifts + first, in, n, work->stream, err);
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    registration *r = state;
    const sono_axis *axes[3] = {&r->grid.x, &r->grid.y, &r->grid.z};
    size_t n_frames = work->in.n_frames, n_each = work->in.format->n_transmits,
           n_all = n_frames * n_each;
    (void)stage;
    for (size_t i = 0, n; i < n_all; i += n) {
        n = r->has_reference ? n_all - i : r->reference == ENSEMBLE ? n_each : 1;
        SONO_TRY(move_back(r, work, i, n, err));
    }
    /* As with the other fields, an ensemble has that of its last frame. */
    for (size_t f = 0; f < n_frames; f++) {
        float shift_m[3];
        for (int axis = 0; axis < 3; axis++)
            shift_m[axis] =
                r->shifts[(f + 1) * n_each - 1][axis] * (float)sono_axis_step(axes[axis]);
        memcpy(sono_frames_field(&work->out, shift_field.name, f), shift_m, sizeof shift_m);
    }
    if (!sono_frames_levels(&work->in))
        return SONO_OK;
    return sono_queue_copy(&(sono_step_queue){work->target, work->stream, err},
                           sono_frames_levels(&work->out), sono_frames_levels(&work->in),
                           n_frames * sizeof(float));
}

/* Moves the view on to its first image that is not blank, and returns whether it has one. */
static bool skip_blank_images(sono_ensemble_view *x)
{
    size_t n = x->n_pixels * (sono_dtype_is_complex(x->dtype) ? 2 : 1);
    for (; x->n_frames;
         x->n_frames--, x->data = (const char *)x->data + x->n_pixels * sono_dtype_bytes(x->dtype))
        for (size_t i = 0; i < n; i++)
            if (isnormal(sono_dtype_load(x->data, x->dtype, i)))
                return true;
    return false;
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    const registration *r = state;
    sono_ensemble_view x = sono_view_of(&query->in), from = x;
    if (r->reference == FIRST_FRAME) {
        from.data = query->earlier.data;
        from.n_frames *= query->earlier.n_frames;
        if (!skip_blank_images(&from) && (from = x, !skip_blank_images(&from)))
            return SONO_OK;
    }
    double *exact;
    sono_status status = sono_shift_ref(&exact, &r->problem, &x, &from,
                                        r->reference == ENSEMBLE ? x.n_frames / 2 : 0,
                                        sono_stage_threads(stage), err);
    for (size_t i = 0; status == SONO_OK && i < query->n_values; i++)
        memcpy(query->values[i], exact + 2 * sono_query_index(query, i), sizeof *query->values);
    free(exact);
    query->tolerance_db = -50; /* a shift that is off by a thousandth of a pixel */
    query->level = sono_frames_levels(&query->in) ? sono_frames_levels(&query->in)[0] : 0;
    return status;
}

static void release(void *state)
{
    registration *r = state;
    sono_shifter_destroy(&r->shifter);
    free(r->shifts);
}

const sono_stage_class sono_stage_register = {
    .name = "register",
    .help = "Removes the shift of tissue from images or ensembles, to a fraction of a pixel; "
            "the field shift_m has it\n"
            "An ensemble's shift_m is that of its last frame.\n\n"
            "It takes Cartesian grids. Complex images take the reference's phase, and pixels "
            "that have left the view are filled from the reference.",
    .state_bytes = sizeof(registration),
    .options = options,
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .retune = retune,
    .process = process,
    .reference = reference,
    .reference_reads_earlier = true,
    .release = release,
};
