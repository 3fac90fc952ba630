/* overlay: power or velocity over a B-mode image, where there is flow. */
#include "kernels/flow/overlay.h"

#include "base/own_memory.h"
#include "stages/flow/slow_time.h"
#include "stages/list.h"
#include "stages/reference.h"

typedef struct {
    double threshold_db, min_speed_m_per_s;

    size_t velocity, power, ensemble; /* which input has each; 0 for none */
    double shown_db;
    sono_space space;
    void *peaks; /* [frame], for a power that is not in decibels */

    /* A velocity alone cannot show which pixels are noise, so it is worked out again from its
     * ensemble, with those set to 0, and gates the input. */
    sono_velocity gate;
    void *gated; /* [frame][pixel], and then the kernel's levels */
} overlay;

static const sono_option options[] = {
    {SONO_OPTION(overlay, threshold_db), .live = true, .def = 20, .min = 1e-3, .max = 400,
     .help = "flow is shown where its power is within this of the frame's strongest, or of 0 dB if "
             "it comes from log_compress"},
    {SONO_OPTION(overlay, min_speed_m_per_s), .live = true, .max = 1e4,
     .help = "only a faster velocity is shown"},
    {0},
};

/* A velocity with a range_db has had its weak pixels cleared already. */
static bool wants_earlier_input(const sono_stage_class *other, const cJSON *other_keys)
{
    return other == &sono_stage_color_doppler &&
           !(cJSON_GetNumberValue(sono_json_get(other_keys, "range_db")) > 0);
}

/* White noise in n frames has a lag-one coherence over c about exp(-n c^2) of the time. The limit
 * lets 1% of it through, but is never so high that it would cut a vessel's broad spectrum. */
static double find_least_coherence(size_t n_frames)
{
    const double share = 0.01, most = 0.6;
    return fmin(sqrt(-log(share) / (double)n_frames), most);
}

static sono_status gate_velocity(sono_stage *stage, overlay *o, sono_error *err)
{
    const sono_format *velocity = sono_stage_input(stage, o->velocity);
    const overlay *first = sono_stage_first_state(stage);
    bool has_least_speed = (first ? first : o)->min_speed_m_per_s > 0;
    if (!o->ensemble && !has_least_speed && !velocity->flow_range_db)
        return sono_refuse(err, "input",
                           "a velocity alone does not tell flow from noise; add a power_doppler as "
                           "the third input");
    if (!o->ensemble)
        return SONO_OK;
    size_t n_frames = sono_stage_input(stage, o->ensemble)->n_transmits;
    o->gate = (sono_velocity){
        .n_frames = n_frames,
        .n_pixels = sono_grid_size(&velocity->grid),
        .nyquist = velocity->nyquist_m_per_s,
        .range_db = velocity->flow_range_db ? velocity->flow_range_db : o->threshold_db,
        .least_coherence = has_least_speed ? 0 : find_least_coherence(n_frames)};
    sono_stage_note(stage,
                    "shows a velocity where its power is within %.3g dB of the strongest, and its "
                    "coherence is at least %.2g",
                    o->gate.range_db, o->gate.least_coherence);
    return SONO_OK;
}

static sono_status find_flow(sono_stage *stage, overlay *o, const sono_format *bmode,
                             sono_error *err)
{
    const sono_format *f;
    for (size_t i = 1; (f = sono_stage_input(stage, i)); i++) {
        if (sono_stage_asked_for_input(stage, i)) {
            o->ensemble = i;
            continue;
        }
        size_t *role = sono_format_holds(f, SONO_VELOCITY) ? &o->velocity
                       : sono_format_is_power(f)           ? &o->power
                                                           : NULL;
        if (!role || *role || !sono_format_is_image(f))
            return sono_stage_refuse_input_at(
                stage, i,
                "after the B-mode image, overlay takes a power, a velocity, or one of each", err);
        if (!sono_grid_is_same(&f->grid, &bmode->grid))
            return sono_stage_refuse_input_at(stage, i, "its grid is not the B-mode image's", err);
        *role = i;
    }
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    overlay *o = state;
    if (!sono_stage_input(stage, 1))
        return sono_refuse(err, "input",
                           "need a list: a B-mode image and then flow, as in [\"db\", \"power\"] "
                           "or [\"db\", \"velocity\", \"power\"]");
    if (!sono_format_is_image(in) || !sono_format_holds(in, SONO_DECIBELS) || in->of_power)
        return sono_stage_refuse_input(
            stage, "overlay's first input is a B-mode image in decibels, from log_compress", err);
    SONO_TRY(find_flow(stage, o, in, err));
    const sono_format *power = o->power ? sono_stage_input(stage, o->power) : NULL;
    bool has_floor = power && sono_format_holds(power, SONO_DECIBELS);
    o->shown_db = has_floor ? fmin(o->threshold_db, power->range_db) : o->threshold_db;
    if (!power)
        SONO_TRY(gate_velocity(stage, o, err));
    sono_format_stack(out, SONO_PLANE, 2);
    sono_format_set_quantity(out, o->velocity ? SONO_VELOCITY_OVERLAY : SONO_POWER_OVERLAY);
    out->flow_range_db = o->velocity ? 0 : o->shown_db;
    out->nyquist_m_per_s = o->velocity ? sono_stage_input(stage, o->velocity)->nyquist_m_per_s : 0;
    return SONO_OK;
}

static bool needs_peaks(const sono_stage *stage, const overlay *o)
{
    return o->power && sono_format_holds(sono_stage_input(stage, o->power), SONO_POWER);
}

static size_t gated_bytes(const overlay *o, const sono_plan *plan)
{
    return o->ensemble ? ((plan->batch_frames + 1) * o->gate.n_pixels + 1) * sizeof(float) : 0;
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    const sono_plan *plan = sono_stage_plan(stage);
    (void)err;
    sono_stage_declare_memory(stage, sono_target_space(plan->target), gated_bytes(state, plan));
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    overlay *o = state;
    const sono_plan *plan = sono_stage_plan(stage);
    o->space = sono_target_space(plan->target);
    if (o->ensemble)
        return sono_own_memory_create(&o->gated, o->space, gated_bytes(o, plan), err);
    return needs_peaks(stage, o) ? sono_own_memory_create(&o->peaks, o->space,
                                                          plan->batch_frames * sizeof(float), err)
                                 : SONO_OK;
}

static sono_overlay_job make_job(const overlay *o, const sono_frames *bmode,
                                 const sono_frames *others)
{
    return (sono_overlay_job){.bmode = bmode->data,
                              .velocity = o->velocity ? others[o->velocity - 1].data : NULL,
                              .power = o->power ? others[o->power - 1].data : NULL,
                              .peaks = o->peaks,
                              .threshold_db = (float)o->shown_db,
                              .min_speed = (float)o->min_speed_m_per_s,
                              .n_frames = bmode->n_frames,
                              .n_pixels = sono_format_size(bmode->format)};
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const overlay *o = state;
    sono_overlay_job job = make_job(o, &work->in, work->others);
    (void)stage;
    job.out = work->out.data;
    for (size_t i = 0; o->ensemble && i < job.n_frames; i++) {
        float *gated = o->gated;
        job.gate = gated;
        SONO_TRY(sono_color_doppler(gated + i * job.n_pixels, gated + job.n_frames * job.n_pixels,
                                    sono_frame_at(&work->others[o->ensemble - 1], i), &o->gate,
                                    work->target, work->stream, err));
    }
    if (o->peaks)
        SONO_TRY(sono_peaks(o->peaks, job.power, SONO_F32, job.n_frames, job.n_pixels, work->target,
                            work->stream, err));
    return sono_overlay(&job, work->target, work->stream, err);
}

typedef struct {
    sono_overlay_job job;
    const double *peak;
    sono_exact_velocity gate; /* if it has an ensemble */
} exact_frame;

static void exact_value(double out[2], const void *context, const sono_frames *in, size_t index)
{
    const exact_frame *e = context;
    size_t n = e->job.n_pixels;
    (void)in;
    out[0] = index < n ? e->job.bmode[index] : sono_overlay_ref(&e->job, e->peak, index - n);
    if (index >= n && e->gate.x.data && sono_velocity_ref(&e->gate, index - n) == 0)
        out[0] = NAN;
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    double peak = 0;
    const overlay *o = state;
    exact_frame e = {.job = make_job(o, &query->in, query->others),
                     .peak = needs_peaks(stage, o) ? &peak : NULL};
    (void)err;
    if (o->ensemble)
        e.gate = sono_exact_velocity_of(sono_view_of(&query->others[o->ensemble - 1]), &o->gate);
    if (e.peak)
        sono_peaks_ref(&peak, e.job.power, SONO_F32, 1, e.job.n_pixels);
    sono_answer_each(stage, query, exact_value, &e);
    return SONO_OK;
}

static void release(void *state)
{
    overlay *o = state;
    sono_memory_destroy(o->peaks, o->space);
    sono_memory_destroy(o->gated, o->space);
}

const sono_stage_class sono_stage_overlay = {
    .name = "overlay",
    .help = "Flow over B-mode, as two planes. Its input is a list: log_compress's image, and "
            "then a power, a velocity, or both\n"
            "The inputs share one grid, and may be named bmode, flow and power. It gives "
            "[plane][z][x]: first the B-mode of the ensemble's last frame, and then the flow in "
            "decibels or m/s, with NaN where none is shown.\n\n"
            "Given a velocity and no power, it takes the power from the ensemble, and also "
            "hides pixels whose frames are no more alike than noise. min_speed_m_per_s replaces "
            "that second test, and color_doppler's range_db replaces both.",
    .state_bytes = sizeof(overlay),
    .options = options,
    .placement = SONO_ON_TARGET,
    .inputs = {"bmode", "flow", "power"},
    .lead_input = 1,
    .wants_earlier_input = wants_earlier_input,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .process = process,
    .reference = reference,
    .release = release,
};
