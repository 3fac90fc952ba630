/* gate: the strongest echo between two depths under each point, which is a C-scan; or the depth of
 * that echo, which is a thickness map. */
#include <string.h>

#include "kernels/pixels/pixels.h"
#include "kernels/scan/scan.h"
#include "model/keys.h"
#include "stages/image/magnitude.h"
#include "stages/list.h"
#include "stages/reference.h"

typedef struct {
    const cJSON *z_m;
    int quantity;
    double threshold, surface_m;

    sono_gate_problem problem;
    double ends_m[2]; /* the depths of the first and last rows */
} gate;

static const sono_field_spec ends_field = {
    .name = "gate_z_m", .unit = "m", .type = SONO_NUMBER_F64, .shape = {2}};

enum { PEAK, DEPTH };
static const char *const quantities[] = {"peak", "depth", NULL};

static const sono_option options[] = {
    {SONO_OPTION(gate, z_m), .required = true, .live = true, .json_types = "array",
     .help = "[first, last]: the depths between which the peak is sought"},
    {SONO_OPTION(gate, quantity), .choices = quantities,
     .help = "the peak's level, which is a C-scan, or its depth, which is a thickness map\n"
             "The depth is in metres, refined by a parabola through three pixels."},
    {SONO_OPTION(gate, threshold), .live = true, .def = NAN, .min = -1e30, .max = 1e30,
     .help = "a level in the input's units. A depth is NaN where the peak is no higher; by "
             "default, where there is no echo at all"},
    {SONO_OPTION(gate, surface_m), .live = true, .min = -SONO_MAX_DISTANCE_M,
     .max = SONO_MAX_DISTANCE_M, .help = "the z from which depths are counted"},
    {0},
};

static sono_status choose_rows(gate *g, const sono_axis *z, sono_error *err)
{
    const double slack_m = 1e-9;
    double ends_m[2];
    if (!cJSON_IsArray(g->z_m) || sono_json_length(g->z_m) != 2)
        return sono_json_mismatch(err, "z_m", "[first, last]", g->z_m);
    for (int i = 0; i < 2; i++)
        SONO_TRY(sono_json_number(&ends_m[i], cJSON_GetArrayItem(g->z_m, i), -SONO_MAX_DISTANCE_M,
                                  SONO_MAX_DISTANCE_M, "z_m", err));
    if (ends_m[0] > ends_m[1])
        return sono_refuse(err, "z_m", "its first depth, %g m, lies below its last", ends_m[0]);
    sono_gate_problem *p = &g->problem;
    for (size_t row = z->count; row-- > 0;)
        if (sono_axis_at(z, row) >= ends_m[0] - slack_m &&
            sono_axis_at(z, row) <= ends_m[1] + slack_m) {
            p->first_row = row;
            p->n_gated++;
        }
    if (!p->n_gated)
        return sono_refuse(err, "z_m",
                           "no row of the image lies from %.4g to %.4g mm; its %zu rows lie from "
                           "%.4g to %.4g mm",
                           1e3 * ends_m[0], 1e3 * ends_m[1], z->count, 1e3 * z->first,
                           1e3 * z->last);
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    gate *g = state;
    const sono_axis *z = &in->grid.z;
    const bool is_decibels = sono_format_holds(in, SONO_DECIBELS);
    if (!sono_format_has_grid(in) || in->grid.kind != SONO_GRID_CARTESIAN)
        return sono_stage_refuse_input(
            stage, "gate needs an image or volume with an axis z_m; stitch resamples a sector",
            err);
    if (!is_decibels)
        SONO_TRY(sono_need_envelope(stage, in, err));
    const double silence = is_decibels ? -in->range_db : 0;
    g->problem =
        (sono_gate_problem){.dtype = in->dtype,
                            .is_signed = is_decibels,
                            .n_rows = z->count,
                            .n_columns = in->grid.x.count * in->grid.y.count,
                            .gives_depth = g->quantity == DEPTH,
                            .first_depth_m = z->first - g->surface_m,
                            .step_m = sono_axis_step(z),
                            .threshold = (float)(isnan(g->threshold) ? silence : g->threshold)};
    SONO_TRY(choose_rows(g, z, err));
    const double first_m = sono_axis_at(z, g->problem.first_row);
    const double last_m = sono_axis_at(z, g->problem.first_row + g->problem.n_gated - 1);
    sono_stage_note(stage, "%zu rows, from %.4g to %.4g mm", g->problem.n_gated, 1e3 * first_m,
                    1e3 * last_m);
    out->grid.z = (sono_axis){0.5 * (first_m + last_m), 0.5 * (first_m + last_m), 1};
    g->ends_m[0] = fmin(first_m, last_m);
    g->ends_m[1] = fmax(first_m, last_m);
    SONO_TRY(sono_format_add_field(out, &ends_field, err));
    out->dtype = SONO_F32;
    out->layers = NULL;
    out->outline = NULL;
    if (g->quantity == DEPTH) {
        sono_format_set_quantity(out, quantities[DEPTH]);
        return sono_unit_copy(out->unit, "m", "unit", err);
    }
    if (sono_format_holds(in, SONO_SIGNAL))
        sono_format_set_quantity(out, SONO_MAGNITUDE);
    return SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const gate *g = state;
    const size_t n_frames = work->in.n_frames;
    (void)stage;
    for (size_t i = 0; i < n_frames; i++)
        memcpy(sono_frames_field(&work->out, ends_field.name, i), g->ends_m, sizeof g->ends_m);
    if (sono_frames_levels(&work->out))
        SONO_TRY(sono_target_copy(work->target, sono_frames_levels(&work->out),
                                  sono_frames_levels(&work->in), n_frames * sizeof(float),
                                  work->stream, err));
    return sono_gate_peaks(work->out.data, work->in.data, n_frames * work->in.format->n_transmits,
                           &g->problem, work->target, work->stream, err);
}

static void exact_value(double out[2], const void *state, const sono_frames *in, size_t index)
{
    out[0] = sono_gate_ref(&((const gate *)state)->problem, in->data, in->format->dtype, index);
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    (void)err;
    if (sono_frames_levels(&query->in))
        query->level = *sono_frames_levels(&query->in);
    sono_answer_each(stage, query, exact_value, state);
    return SONO_OK;
}

const sono_stage_class sono_stage_gate = {
    .name = "gate",
    .help = "The peak between two depths, or its depth: a C-scan or a thickness map\n"
            "It gives [z][y][x], with one row in z.",
    .state_bytes = sizeof(gate),
    .options = options,
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .process = process,
    .reference = reference,
};
