/* clutter_filter: takes tissue out of an ensemble. Fused with power_doppler, it gives the power. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "stages/flow/slow_time.h"
#include "stages/fusion.h"
#include "stages/list.h"
#include "stages/reference.h"

typedef struct {
    int method;
    size_t n_removed;

    sono_clutter problem;
    sono_clutter_filter *filter;
} clutter_filter;

/* The eigenvectors of a longer one would take minutes. */
enum { MOST_SVD_FRAMES = 4096 };

/* In the order of sono_clutter_method. */
static const char *const methods[] = {"svd", "polynomial", NULL};

static const sono_option options[] = {
    {SONO_OPTION(clutter_filter, method), .live = true, .choices = methods,
     .help = "svd removes the ensemble's strongest singular components; polynomial removes each "
             "pixel's best-fitting polynomial in time"},
    {SONO_OPTION(clutter_filter, n_removed), .required = true, .live = true, .max = 1e9,
     .help = "components, or terms of the polynomial: 1 is the mean, 2 a straight line"},
    {0},
};

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    clutter_filter *c = state;
    (void)out;
    SONO_TRY(sono_need_ensemble(stage, in, err));
    size_t n_frames = in->n_transmits, n_pixels = sono_grid_size(&in->grid);
    bool is_svd = c->method == SONO_CLUTTER_SVD;
    if (c->n_removed >= n_frames)
        return sono_refuse(err, "n_removed",
                           "%zu would leave nothing of an ensemble of %zu frames; it must be fewer",
                           c->n_removed, n_frames);
    if (is_svd && c->n_removed >= n_pixels)
        return sono_refuse(err, "n_removed",
                           "%zu would leave nothing, since an image of %zu pixels has no more "
                           "singular components than that; use a larger grid or \"polynomial\"",
                           c->n_removed, n_pixels);
    if (is_svd && n_frames > MOST_SVD_FRAMES)
        return sono_refuse(err, "method", "\"svd\" takes ensembles of up to %d frames, not %zu",
                           MOST_SVD_FRAMES, n_frames);
    c->problem =
        (sono_clutter){(sono_clutter_method)c->method, n_frames, n_pixels, c->n_removed, false};
    sono_stage_request_exact_samples(stage);
    return SONO_OK;
}

void sono_clutter_filter_give_power(void *state)
{
    clutter_filter *c = state;
    c->problem.gives_power = true;
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    const clutter_filter *c = state;
    const sono_target *target = sono_stage_plan(stage)->target;
    if (sono_clutter_check(&c->problem, target, err) != SONO_OK) {
        sono_error_prefix(err, "method");
        return err->status;
    }
    sono_stage_declare_memory(stage, sono_target_space(target),
                              sono_clutter_bytes(&c->problem, target));
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    clutter_filter *c = state;
    return sono_clutter_filter_create(&c->filter, &c->problem, sono_stage_plan(stage)->target, err);
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const clutter_filter *c = state;
    (void)stage;
    for (size_t i = 0; i < work->in.n_frames; i++)
        SONO_TRY(sono_clutter_filter_run(c->filter, sono_frame_at(&work->out, i),
                                         sono_frame_at(&work->in, i), work->stream, err));
    return SONO_OK;
}

/* float32 rounds in proportion to the tissue that is removed, and to the length of its sums. */
static void allow_for_rounding(sono_query *q, double power_in, double power_out)
{
    const double of_64_frames_db = -125, useless_db = -6;
    double growth = fmax((double)q->in.format->n_transmits / 64, 1);
    if (!(power_in > 0))
        return;
    double rounding_db = of_64_frames_db + 20 * log10(growth) + 10 * log10(power_in / power_out);
    q->is_rounding = rounding_db > useless_db;
    q->tolerance_db = fmax(q->tolerance_db, ceil(fmin(rounding_db, useless_db)));
}

/* Pixels are filtered whole, each once, and `row_of` says where: counted from 1, or 0 if not yet.
 */
static sono_status answer(sono_query *q, const double *basis, size_t n_removed, sono_error *err)
{
    sono_ensemble_view x = sono_view_of(&q->in);
    size_t *row_of = calloc(x.n_pixels, sizeof *row_of), n_rows = 0;
    double(*rows)[2] = calloc(SONO_MIN(q->n_values, x.n_pixels) * x.n_frames, sizeof *rows);
    double power_in = 0;
    bool is_allocated = row_of && rows;
    for (size_t i = 0; is_allocated && i < q->n_values; i++) {
        size_t index = sono_query_index(q, i), pixel = index % x.n_pixels;
        if (!row_of[pixel]) {
            sono_clutter_ref(rows[n_rows * x.n_frames], basis, n_removed, &x, pixel);
            row_of[pixel] = ++n_rows;
            power_in += sono_power_doppler_ref(&x, pixel);
        }
        memcpy(q->values[i], rows[(row_of[pixel] - 1) * x.n_frames + index / x.n_pixels],
               sizeof *rows);
    }
    sono_ensemble_view y = {rows, SONO_C128, n_rows * x.n_frames, 1};
    if (is_allocated)
        allow_for_rounding(q, power_in, sono_power_doppler_ref(&y, 0) * (double)n_rows);
    free(row_of);
    free(rows);
    return is_allocated ? SONO_OK : sono_fail_memory(err);
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    const clutter_filter *c = state;
    sono_ensemble_view x = sono_view_of(&query->in);
    double *basis;
    sono_status status =
        sono_clutter_basis_ref(&basis, &c->problem, &x, sono_stage_threads(stage), err);
    if (status == SONO_OK)
        status = answer(query, basis, c->n_removed, err);
    free(basis);
    return status;
}

static void release(void *state)
{
    sono_clutter_filter_destroy(&((clutter_filter *)state)->filter);
}

const sono_stage_class sono_stage_clutter_filter = {
    .name = "clutter_filter",
    .help = "Takes the strong, slow echoes of tissue out of an ensemble",
    .state_bytes = sizeof(clutter_filter),
    .options = options,
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .process = process,
    .reference = reference,
    .release = release,
};
