/* accumulate: the sum over transmits. It runs only where beamform cannot take it on. */
#include "kernels/pixels/pixels.h"
#include "stages/beamform/adaptive.h"
#include "stages/fusion.h"
#include "stages/image/magnitude.h"
#include "stages/input.h"
#include "stages/list.h"
#include "stages/reference.h"

typedef struct {
    int mode;
    bool deterministic;
} accumulate;

enum { COHERENT, INCOHERENT };
static const char *const modes[] = {"coherent", "incoherent", NULL};

static const sono_option options[] = {
    {SONO_OPTION(accumulate, mode), .choices = modes, .help = "incoherent sums magnitudes"},
    {SONO_OPTION(accumulate, deterministic),
     .help = "fix kernel, grouping and order, so that one device always gives the same bits\n"
             "Otherwise groups of transmits are added in any order, so an image's last bits vary "
             "between runs. "
             "On a CPU they also depend on the batch size and the number of threads."},
    {0},
};

bool sono_accumulate_is_coherent(const void *state)
{
    return ((const accumulate *)state)->mode == COHERENT;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    const accumulate *a = state;
    if (a->mode == COHERENT &&
        (sono_format_is_stack(in, SONO_KEPT_CHANNEL) || sono_format_is_stack(in, SONO_VIEW))) {
        sono_stage_bypass(stage); /* beamform has summed its transmits */
        return SONO_OK;
    }
    if (sono_format_is_stack(in, SONO_VIEW))
        return sono_refuse(err, "mode",
                           "beamform has summed the transmits of its views coherently");
    SONO_TRY(sono_stage_need_images(stage, SONO_TRANSMIT, "put it after beamform", err));
    if (a->mode == INCOHERENT || !sono_format_holds(in, SONO_SIGNAL)) {
        SONO_TRY(sono_need_envelope(stage, in, err));
        out->dtype = SONO_F32;
        sono_format_set_quantity(out, SONO_MAGNITUDE);
    }
    sono_format_stack(out, NULL, 0);
    if (a->deterministic)
        sono_stage_request_deterministic(stage);
    return SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const sono_format *in = work->in.format;
    (void)stage;
    return sono_sum_transmits(work->out.data, work->in.data, in->dtype,
                              !sono_accumulate_is_coherent(state), work->in.n_frames,
                              in->n_transmits, sono_grid_size(&in->grid), work->target,
                              work->stream, err);
}

static void exact_value(double out[2], const void *state, const sono_frames *in, size_t pixel)
{
    const sono_format *f = in->format;
    for (size_t t = 0; t < f->n_transmits; t++) {
        double term[2] = {0, 0};
        sono_sum_transmits_ref(term, sono_value_at(in, t * sono_grid_size(&f->grid) + pixel),
                               f->dtype, !sono_accumulate_is_coherent(state), 1, 1, 1);
        out[0] += term[0];
        out[1] += term[1];
    }
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    (void)err;
    sono_answer_each(stage, query, exact_value, state);
    return SONO_OK;
}

const sono_stage_class sono_stage_accumulate = {
    .name = "accumulate",
    .help = "Sum over transmits",
    .state_bytes = sizeof(accumulate),
    .options = options,
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .process = process,
    .reference = reference,
    .reference_by_pixel = true,
};
