/* localize: the microbubbles in each image of an ensemble, as a table. */
#include <stdlib.h>

#include "base/own_memory.h"
#include "kernels/localize/localize.h"
#include "model/keys.h"
#include "stages/list.h"
#include "stages/ulm/bubbles.h"

typedef struct {
    double threshold_db, range_db;
    size_t max_bubbles;

    sono_localization problem;
    sono_space space;
    void *scratch;
} localize;

static const sono_option options[] = {
    {SONO_OPTION(localize, threshold_db), .live = true, .has_auto = true, .def = NAN, .max = 100,
     .help = "the least power of a bubble over the noise at its depth. auto is the level that "
             "noise alone reaches in one image of twenty, or up to 5 dB less where most bubbles "
             "are weak\n"
             "auto comes to between 10 and 13 dB."},
    {SONO_OPTION(localize, range_db), .live = true, .def = 22, .min = 1, .max = 200,
     .help = "how far a bubble may be under the strongest pixel of its image; a quarter of a "
             "decibel more for each wavelength of depth between them"},
    {SONO_OPTION(localize, max_bubbles), .min = 1, .max = 16384,
     .help = "the most bubbles in one image; an image with more gives none, and they count as "
             "overflowed. Default as many as fit two wavelengths apart, from 64 to 2048"},
    {0},
};

static sono_status check_input(const sono_stage *stage, const sono_format *in, sono_error *err)
{
    if (!sono_format_is_stack(in, SONO_ENSEMBLE) && !sono_format_is_image(in))
        return sono_stage_refuse_input(
            stage, "localize needs an ensemble or an image; put it after clutter_filter", err);
    if (!sono_format_holds(in, in->dtype == SONO_C64 ? SONO_SIGNAL : SONO_MAGNITUDE))
        return sono_stage_refuse_input(stage, "bubbles are found in complex IQ or in its envelope",
                                       err);
    const sono_grid *g = &in->grid;
    if (g->kind == SONO_GRID_POINTS || g->x.count == 2 || g->y.count == 2 || g->z.count == 2 ||
        sono_grid_size(g) == 1)
        return sono_stage_refuse_input(
            stage,
            "a peak is fitted to its neighbours, so it needs a raster of three pixels a side", err);
    return SONO_OK;
}

/* In the middle of the grid, if it is a sector. */
static void find_steps(double steps_m[3], const sono_grid *g)
{
    steps_m[0] = fabs(sono_axis_step(&g->x)) *
                 (g->kind == SONO_GRID_SECTOR ? 0.5 * (g->z.first + g->z.last) : 1);
    steps_m[1] = fabs(sono_axis_step(&g->y));
    steps_m[2] = fabs(sono_axis_step(&g->z));
}

static float choose_threshold(const sono_localization *p)
{
    const float peaks_per_image = 0.05F;
    float threshold = 10;
    for (int i = 0; i < 8; i++)
        threshold =
            fmaxf(threshold + logf(sono_count_noise_peaks(p, threshold) / peaks_per_image), 10);
    return threshold;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    localize *l = state;
    const localize *first = sono_stage_first_state(stage);
    sono_localization *p = &l->problem;
    double wavelength_m, steps_m[3];
    SONO_TRY(check_input(stage, in, err));
    SONO_TRY(sono_bubbles_wavelength(&wavelength_m, in, err));
    *p = (sono_localization){.grid = in->grid,
                             .dtype = in->dtype,
                             .lowers_threshold = isnan(l->threshold_db),
                             .n_frames = in->n_transmits,
                             .max_bubbles = first ? first->problem.max_bubbles : l->max_bubbles,
                             .range = (float)pow(10, l->range_db / 10)};
    find_steps(steps_m, &in->grid);
    for (int a = 0; a < 3; a++)
        p->wavelength_px[a] = steps_m[a] > 0 ? (float)fmin(wavelength_m / steps_m[a], 1e6) : 0;
    p->threshold =
        (float)(isnan(l->threshold_db) ? choose_threshold(p) : pow(10, l->threshold_db / 10));
    /* Half of the rows are left for the bubbles that track holds over from an earlier table. */
    size_t most_bubbles = SONO_MAX_ROWS / 2 / p->n_frames;
    if (!p->max_bubbles)
        p->max_bubbles =
            SONO_MIN((size_t)fmin(fmax(sono_localize_count_cells(p, 2), 64), 2048), most_bubbles);
    if (p->max_bubbles > most_bubbles)
        return sono_refuse(err, "max_bubbles", "ensembles of %zu frames have room for %zu in each",
                           p->n_frames, most_bubbles);
    if (steps_m[2] > 0.65 * wavelength_m)
        sono_stage_warn(stage,
                        "its input's rows are %.2g wavelengths apart, which is long beside a "
                        "pulse; half a wavelength places bubbles better in depth",
                        steps_m[2] / wavelength_m);
    sono_stage_note(stage, "up to %zu bubbles an image, with a threshold of %.3g dB over the noise",
                    p->max_bubbles, 10 * log10f(p->threshold));
    return sono_bubbles_set_table(out, in, false, p->n_frames * p->max_bubbles, err);
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    localize *l = state;
    (void)err;
    l->space = sono_target_space(sono_stage_plan(stage)->target);
    sono_stage_declare_memory(stage, l->space, sono_localize_scratch_bytes(&l->problem));
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    localize *l = state;
    (void)stage;
    return sono_own_memory_create(&l->scratch, l->space, sono_localize_scratch_bytes(&l->problem),
                                  err);
}

/* An ensemble has the stamp of its last frame. */
static uint64_t first_sequence(const sono_localization *p, const sono_stamp *stamp)
{
    return stamp->sequence - SONO_MIN(stamp->sequence, p->n_frames - 1);
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const localize *l = state;
    (void)stage;
    for (size_t i = 0; i < work->in.n_frames; i++) {
        const sono_frames in = sono_frames_part(&work->in, i, 1);
        void *table = sono_frames_part(&work->out, i, 1).data;
        SONO_TRY(sono_localize(table, (uint64_t *)sono_table_count_of(work->out.format, table),
                               in.data, first_sequence(&l->problem, in.stamps), &l->problem,
                               l->scratch, work->target, work->stream, err));
    }
    return SONO_OK;
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    const sono_localization *p = &((const localize *)state)->problem;
    double(*rows)[5] = calloc(p->n_frames * p->max_bubbles, sizeof *rows);
    (void)stage;
    if (!rows)
        return sono_fail_memory(err);
    sono_status status =
        sono_localize_ref(rows, &query->n_rows, query->in.data, query->in.format->dtype, p, err);
    for (size_t row = 0; row < query->n_rows; row++) {
        rows[row][0] += (double)first_sequence(p, query->in.stamps);
        for (size_t column = 0; column < SONO_COUNT(*rows); column++)
            query->values[row * SONO_COUNT(*rows) + column][0] = rows[row][column];
    }
    free(rows);
    return status;
}

static void release(void *state)
{
    localize *l = state;
    sono_memory_destroy(l->scratch, l->space);
}

const sono_stage_class sono_stage_localize = {
    .name = "localize",
    .help = "A table of the microbubbles in a filtered ensemble, each placed within its pixel",
    .state_bytes = sizeof(localize),
    .options = options,
    .size_key = "max_bubbles",
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .process = process,
    .reference = reference,
    .release = release,
};
