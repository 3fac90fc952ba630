/* vector_doppler: each pixel's velocity along the axes, from how its speckle moves. */
#include "stages/flow/motion.h"
#include "stages/list.h"

typedef struct {
    const cJSON *kernel_m;
    double range_db, min_coherence;

    sono_motion_stage motion;
    cJSON *components;
} vector_doppler;

static const sono_option options[] = {
    {SONO_OPTION(vector_doppler, kernel_m), .live = true, .json_types = "number array",
     .help = "the width to average over: one for all axes, [x, z] or [x, y, z]; default 4 "
             "wavelengths\n"
             "It is measured as for color_doppler."},
    {SONO_OPTION(vector_doppler, range_db), .live = true, .max = 400,
     .help = "a pixel whose power is more than this under the strongest pixel's gets velocity 0; "
             "0 = keep them all"},
    {SONO_OPTION(vector_doppler, min_coherence), .live = true, .has_auto = true, .def = NAN,
     .max = 1,
     .help = "a pixel whose frames are less alike than this gets velocity 0; auto is what noise "
             "seldom reaches\n"
             "That is from 0.15 to 0.6, and `sonopipe check` prints it."},
    {0},
};

static sono_status check_grid(sono_stage *stage, const sono_motion *m, sono_error *err)
{
    const double good_wavelengths = 1.05, most_wavelengths = 2;
    const size_t counts[3] = {m->grid.x.count, m->grid.y.count, m->grid.z.count};
    if (m->grid.kind == SONO_GRID_POINTS)
        return sono_stage_refuse_input(
            stage, "motion across the beam needs a regular grid, and not a list of points", err);
    for (int axis = 0; axis < 3; axis++) {
        double step = sono_motion_step_m(&m->grid, axis) / m->wavelength_m;
        if (axis == 1 && counts[axis] == 1)
            continue;
        if (counts[axis] < sono_motion_least_count(m, axis) || !step)
            return sono_refuse(err, "input",
                               "its grid has %zu pixels along %c, %.3g wavelengths apart; a vector "
                               "needs them to span about %s",
                               counts[axis], "xyz"[axis], step,
                               axis < 2 ? "four wavelengths, and 5 pixels"
                                        : "a wavelength, and 3 pixels");
        if (axis < 2 && step > most_wavelengths)
            return sono_refuse(err, "input",
                               "its pixels are %.3g wavelengths apart along %c, so speckle "
                               "cannot be followed between them; beamform on a step of one or less",
                               step, "xyz"[axis]);
        if (axis < 2 && step > good_wavelengths)
            sono_stage_warn(
                stage,
                "input: its pixels are %.3g wavelengths apart along %c. Unless the beam is "
                "1.5 pixels wide or more, that component will read low",
                step, "xyz"[axis]);
    }
    return SONO_OK;
}

/* White noise in n independent products has a coherence over c about exp(-n c^2) of the time. The
 * floor allows for the colour that a clutter filter gives it. */
static double find_least_coherence(const sono_motion *m)
{
    const double share = 1e-3, least = 0.15, most = 0.6;
    const double speckle_wavelengths[3] = {2, 2, 1.2}, hann_span = 4.0 / 3;
    double n = (double)m->n_frames - 1;
    for (int axis = 0; axis < 3; axis++) {
        double cell_m =
            fmax(speckle_wavelengths[axis] * m->wavelength_m, sono_motion_step_m(&m->grid, axis));
        n *=
            axis == 1 && m->grid.y.count == 1 ? 1 : fmax(hann_span * m->kernel_m[axis] / cell_m, 1);
    }
    return fmin(fmax(sqrt(-log(share) / n), least), most);
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    static const char *const in_a_volume[] = {"x", "y", "z"}, *const in_a_plane[] = {"x", "z"};
    vector_doppler *v = state;
    sono_motion *p = &v->motion.problem;
    SONO_TRY(sono_need_velocities(&out->nyquist_m_per_s, stage, in, err));
    SONO_TRY(sono_motion_stage_configure(&v->motion, stage, in, SONO_MOTION_VECTOR, v->kernel_m, 4,
                                         err));
    SONO_TRY(check_grid(stage, p, err));
    p->range_db = v->range_db;
    p->least_coherence = isnan(v->min_coherence) ? find_least_coherence(p) : v->min_coherence;
    sono_stage_note(stage, "gives 0 where the coherence is under %.2g", p->least_coherence);
    size_t n = sono_motion_components(p);
    if (!(v->components = cJSON_CreateStringArray(n == 3 ? in_a_volume : in_a_plane, (int)n)))
        return sono_fail_memory(err);
    sono_give_map(out, SONO_VELOCITY_VECTOR);
    SONO_TRY(sono_unit_copy(out->unit, "m/s", "unit", err));
    return sono_format_add_axis(
        out, &(sono_frame_axis){.name = "component", .length = n, .values = v->components}, err);
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    (void)err;
    sono_stage_declare_memory(stage, sono_target_space(sono_stage_plan(stage)->target),
                              sono_motion_stage_prepare(&((vector_doppler *)state)->motion, 1));
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    return sono_motion_stage_start(&((vector_doppler *)state)->motion, stage, err);
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    vector_doppler *v = state;
    (void)stage;
    for (size_t i = 0; i < work->in.n_frames; i++) {
        sono_frames in = sono_frames_part(&work->in, i, 1);
        SONO_TRY(sono_motion_stage_run(&v->motion, sono_frame_at(&work->out, i), in.data,
                                       sono_second_image(&in), 1, work, err));
    }
    return SONO_OK;
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    return sono_motion_stage_answer(&((const vector_doppler *)state)->motion, stage, query,
                                    query->in.data, sono_second_image(&query->in), err);
}

static void release(void *state)
{
    vector_doppler *v = state;
    sono_motion_stage_release(&v->motion);
    cJSON_Delete(v->components);
}

const sono_stage_class sono_stage_vector_doppler = {
    .name = "vector_doppler",
    .help = "Velocity in m/s along x and z, and y in a volume, from an ensemble; +z is away "
            "from the probe\n"
            "The output's quantity is velocity_vector.",
    .state_bytes = sizeof(vector_doppler),
    .options = options,
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .process = process,
    .reference = reference,
    .release = release,
};
