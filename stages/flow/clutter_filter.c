/* clutter_filter: takes tissue out of an ensemble. Fused with power_doppler, it gives the power. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "stages/flow/slow_time.h"
#include "stages/flow/windows.h"
#include "stages/fusion.h"
#include "stages/list.h"
#include "stages/reference.h"

typedef struct {
    int method, solver;
    double n_removed, cutoff_hz;

    sono_clutter problem;
    bool gives_count;
    sono_clutter_filter *filter;
} clutter_filter;

/* The basis of a larger filter would take minutes to find. */
enum { MOST_SVD_FRAMES = 4096, MOST_TONES = 1024 };

enum { NOT_GIVEN = -1, SOLVER_FULL = 1 };

/* In the order of sono_clutter_method. */
static const char *const methods[] = {"svd", "polynomial", "highpass", NULL};
static const char *const solvers[] = {"auto", "full", NULL};

static const sono_field_spec count_field = {.name = "n_removed", .type = SONO_NUMBER_I32};

static const sono_option options[] = {
    {SONO_OPTION(clutter_filter, method), .live = true, .choices = methods,
     .help = "svd removes the ensemble's strongest singular components; polynomial removes each "
             "pixel's best-fitting polynomial in time; highpass removes its low frequencies\n"
             "svd needs liblapack.so.3 on a CPU, or cuBLAS and cuSOLVER on a GPU."},
    {SONO_OPTION(clutter_filter, n_removed), .live = true, .has_auto = true, .def = NOT_GIVEN,
     .max = 1e9,
     .help = "how many components are removed, or terms of the polynomial: 1 is the mean, 2 a "
             "straight line. With auto, svd finds each ensemble's own number. Only highpass does "
             "without it\n"
             "It is less than the ensemble's n_frames, and auto removes up to half of them."},
    {SONO_OPTION(clutter_filter, cutoff_hz), .live = true, .has_auto = true, .def = NAN,
     .min = 1e-6, .max = 1e9,
     .help = "where highpass is 3 dB down. auto follows a number in n_removed, and is otherwise "
             "a twentieth of the frame rate\n"
             "It moves in steps of up to the frame rate over n_frames. Longer ensembles give a "
             "sharper filter, and there is no transient."},
    {SONO_OPTION(clutter_filter, solver), .choices = solvers,
     .help = "auto lets a GPU find only the strongest components of a long ensemble; full finds "
             "them all\n"
             "auto does so from 384 frames on, for a number under about a fifth of them, and may "
             "change a pixel's power by up to 0.3 dB. "
             "A CPU finds them in float64. A GPU finds those of up to 192 frames by Jacobi "
             "rotations in float32, or of up to 1,024 if its float64 is slow, as on RTX cards. "
             "For all components of a longer ensemble it uses cuSOLVER in float64."},
    {0},
};

static sono_status read_count(clutter_filter *c, sono_error *err)
{
    sono_clutter *p = &c->problem;
    if (c->n_removed == NOT_GIVEN)
        return sono_refuse(err, "n_removed", "missing; give a number%s",
                           p->method == SONO_CLUTTER_SVD ? " or \"auto\"" : "");
    if (isnan(c->n_removed) && p->method != SONO_CLUTTER_SVD)
        return sono_refuse(err, "n_removed",
                           "\"auto\" reads the singular values, so it needs the method \"svd\"");
    if (isnan(c->n_removed)) {
        p->method = SONO_CLUTTER_AUTO_SVD;
        p->n_removed = SONO_MIN(p->n_frames, p->n_pixels) / 2;
        return SONO_OK;
    }
    p->n_removed = (size_t)c->n_removed;
    if (c->n_removed != floor(c->n_removed))
        return sono_refuse(err, "n_removed", "need a whole number, got %g", c->n_removed);
    if (p->n_removed >= p->n_frames)
        return sono_refuse(err, "n_removed",
                           "%zu would leave nothing of an ensemble of %zu frames; it must be fewer",
                           p->n_removed, p->n_frames);
    if (p->method == SONO_CLUTTER_SVD && p->n_removed >= p->n_pixels)
        return sono_refuse(err, "n_removed",
                           "%zu would leave nothing, since an image of %zu pixels has no more "
                           "singular components than that; use a larger grid or \"polynomial\"",
                           p->n_removed, p->n_pixels);
    if (p->method == SONO_CLUTTER_SVD && c->solver == SOLVER_FULL)
        p->method = SONO_CLUTTER_FULL_SVD;
    return SONO_OK;
}

static sono_status read_cutoff(clutter_filter *c, sono_stage *stage, double rate_hz,
                               sono_error *err)
{
    sono_clutter *p = &c->problem;
    double cycles = 0.05;
    if (!isnan(c->cutoff_hz)) {
        if (!rate_hz)
            return sono_refuse(err, "acquisition.frame_rate_hz",
                               "cutoff_hz needs it, and the source does not state it");
        SONO_TRY(sono_windows_need_true_rate(stage, err));
        cycles = c->cutoff_hz / rate_hz;
    }
    if (cycles >= 0.5)
        return sono_refuse(err, "cutoff_hz",
                           "%g would leave nothing; it must be under half the "
                           "frame rate of %g Hz",
                           c->cutoff_hz, rate_hz);
    p->n_removed = SONO_MIN(sono_highpass_count(p->n_frames, cycles), p->n_frames - 1);
    sono_stage_note(stage, "%zu time courses, for a cutoff near %.3g %s", p->n_removed,
                    rate_hz ? cycles * rate_hz : cycles, rate_hz ? "Hz" : "of the frame rate");
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    clutter_filter *c = state;
    const clutter_filter *first = sono_stage_first_state(stage);
    sono_clutter *p = &c->problem;
    SONO_TRY(sono_need_ensemble(stage, in, err));
    *p = (sono_clutter){(sono_clutter_method)c->method, in->n_transmits, sono_grid_size(&in->grid),
                        0, false};
    bool is_highpass = p->method == SONO_CLUTTER_HIGHPASS;
    /* A live change of method leaves the other methods' keys in place. */
    if (!first && !is_highpass && !isnan(c->cutoff_hz))
        return sono_refuse(err, "cutoff_hz", "it needs \"method\": \"highpass\"");
    bool has_cutoff = is_highpass && !(isnan(c->cutoff_hz) && c->n_removed >= 0);
    SONO_TRY(has_cutoff ? read_cutoff(c, stage, in->frame_rate_hz, err) : read_count(c, err));
    if (sono_clutter_is_svd(p) && p->n_frames > MOST_SVD_FRAMES)
        return sono_refuse(err, "method", "\"svd\" takes ensembles of up to %d frames, not %zu",
                           MOST_SVD_FRAMES, p->n_frames);
    if (is_highpass && p->n_removed > MOST_TONES)
        return sono_refuse(err, "method",
                           "\"highpass\" removes up to %d time courses, not %zu; "
                           "use a shorter ensemble or a lower cutoff",
                           MOST_TONES, p->n_removed);
    sono_stage_request_exact_samples(stage);
    /* A live change cannot add a field or take one away. */
    c->gives_count = first ? first->gives_count : p->method == SONO_CLUTTER_AUTO_SVD;
    return c->gives_count ? sono_format_add_field(out, &count_field, err) : SONO_OK;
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
    if (sono_clutter_block(&c->problem, target))
        sono_stage_note(stage, "the truncated solver, with a block of %zu vectors",
                        sono_clutter_block(&c->problem, target));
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
    for (size_t i = 0; i < work->in.n_frames; i++) {
        SONO_TRY(sono_clutter_filter_run(c->filter, sono_frame_at(&work->out, i),
                                         sono_frame_at(&work->in, i), work->stream, err));
        if (c->gives_count)
            sono_number_store(sono_frames_field(&work->out, count_field.name, i), count_field.type,
                              (double)sono_clutter_filter_count(c->filter));
    }
    return SONO_OK;
}

/* No tolerance is wider than this, or the check could not fail. */
static const double useless_db = -6;

/* float32 rounds in proportion to the tissue that is removed, and to the length of its sums. */
static void allow_for_rounding(sono_query *q, double power_in, double power_out)
{
    const double of_64_frames_db = -125;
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

static size_t count_removed(const sono_clutter *p, const sono_component *list, const double *basis,
                            const sono_ensemble_view *x)
{
    if (p->method != SONO_CLUTTER_AUTO_SVD)
        return p->n_removed;
    double spreads[MOST_SVD_FRAMES / 2];
    size_t n = sono_count_candidates(list, p->n_removed, p->n_frames);
    for (size_t j = 0; j < n; j++)
        spreads[j] = sono_spread_ref(basis + 2 * j * p->n_frames, x);
    return sono_count_tissue(list, spreads, n, p->n_removed, p->n_frames);
}

static sono_status answer_by_svd(sono_stage *stage, const sono_clutter *p, sono_query *q,
                                 sono_error *err)
{
    const double truncated_floor_db = -45; /* of its float32 iteration */
    sono_ensemble_view x = sono_view_of(&q->in);
    sono_component *list = calloc(p->n_frames, sizeof *list);
    double *basis = NULL;
    sono_status status =
        list ? sono_svd_ref(&basis, list, p->n_removed, &x, sono_stage_threads(stage), err)
             : sono_fail_memory(err);
    if (status == SONO_OK && sono_clutter_block(p, sono_stage_graph_target(stage))) {
        double error_db = 10 * log10(sono_truncation_error(list, p->n_frames, p->n_removed));
        q->tolerance_db = fmin(ceil(fmax(error_db, truncated_floor_db)), useless_db);
    }
    if (status == SONO_OK)
        status = answer(q, basis, count_removed(p, list, basis, &x), err);
    free(basis);
    free(list);
    return status;
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    const sono_clutter *p = &((const clutter_filter *)state)->problem;
    if (sono_clutter_is_svd(p))
        return answer_by_svd(stage, p, query, err);
    double *basis;
    sono_status status = sono_clutter_basis_ref(&basis, p, NULL, NULL, err);
    if (status == SONO_OK)
        status = answer(query, basis, p->n_removed, err);
    free(basis);
    return status;
}

static void release(void *state)
{
    sono_clutter_filter_destroy(&((clutter_filter *)state)->filter);
}

const sono_stage_class sono_stage_clutter_filter = {
    .name = "clutter_filter",
    .help = "Takes the strong, slow echoes of tissue out of an ensemble\n"
            "highpass rejects by over 40 dB below 0.3 of the cutoff with 32 frames, and by over "
            "80 dB with 97 or more. It loses under 1.2 dB above 1.4 times the cutoff.\n\n"
            "With \"n_removed\": \"auto\", svd cuts where the fall of the singular values slows "
            "to 250 / n_frames dB a component, or 3 dB if that is less. It goes on through the "
            "weak components of deforming tissue, which fill the image and stay in the "
            "tissue's Doppler band. It cuts sooner at a component that has a Doppler frequency "
            "of its own, or is confined to a few pixels. It removes nothing from noise or "
            "sparse bubbles alone.\n\n"
            "A pixel that is not finite spoils no other. Before this stage, beamform never "
            "rounds its samples to half precision. From int16 RF, a GPU may keep them as 16-bit "
            "integers, which adds noise 98 dB under each frame's peak, about as much as the "
            "RF's own rounding. accumulate.deterministic keeps float32.",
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
