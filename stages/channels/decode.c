/* decode: the echoes of single elements, recovered from coded or delayed transmits. */
#include "base/json_build.h"
#include "kernels/decode/decode_setup.h"
#include "kernels/fft/fft.h"
#include "stages/input.h"
#include "stages/list.h"

typedef struct {
    double regularization;

    sono_decode_setup setup;
    sono_decoder *decoders[SONO_MAX_DECODE_GROUPS];
    sono_acquisition *acquisition; /* of the output */
} decode;

static const sono_option options[] = {
    {SONO_OPTION(decode, regularization), .live = true, .def = NAN, .max = 100,
     .help = "Tikhonov damping, as a share of the code's root-mean-square singular value; "
             "default 0.05 with delays, and none without\n"
             "Raise it if the image is noisy: nothing is amplified by more than 1 / (2 x this) "
             "times the average. With delays, less than 0.0001 counts as that. A code of too low "
             "a rank needs it, and then gives the least-norm estimate."},
    {0},
};

/* Adds the list unless it is what the acquisition takes by default: all the elements, in order. */
static void add_elements(cJSON *to, const char *key, const size_t *elements, size_t n,
                         const sono_probe *probe)
{
    bool is_default = n == probe->n_elements;
    for (size_t i = 0; i < n; i++)
        is_default &= elements[i] == i;
    cJSON *list = is_default ? NULL : sono_json_add_list(to, key);
    for (size_t i = 0; list && i < n; i++)
        sono_json_add_number(list, NULL, (double)elements[i]);
}

static sono_status describe_output(cJSON *json, const sono_decode_setup *s,
                                   const sono_acquisition *a, sono_error *err)
{
    cJSON *transmits = cJSON_CreateObject();
    sono_json_add_text(transmits, "type", "single_element");
    add_elements(transmits, "elements", s->elements, s->n_elements, &a->probe);
    SONO_TRY(sono_json_put(json, "transmits", transmits, err));

    bool start_together = true;
    for (size_t i = 1; i < s->n_elements; i++)
        start_together &= s->t0_s[i] == s->t0_s[0];
    SONO_TRY(sono_json_put(json, "t0_s",
                           start_together ? cJSON_CreateNumber(s->t0_s[0])
                                          : cJSON_CreateDoubleArray(s->t0_s, (int)s->n_elements),
                           err));

    const cJSON *channels = sono_json_get(json, "channel_elements");
    if (s->channel_elements) {
        cJSON_DeleteItemFromObjectCaseSensitive(json, "pairs");
        cJSON_DeleteItemFromObjectCaseSensitive(json, "channel_elements");
        add_elements(json, "channel_elements", s->channel_elements, s->n_channels, &a->probe);
    } else if (channels && cJSON_IsArray(channels->child)) {
        SONO_TRY(
            sono_json_put(json, "channel_elements", cJSON_Duplicate(channels->child, true), err));
    }
    return sono_json_check_built(json, err);
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    decode *d = state;
    const sono_decode_setup *s = &d->setup;
    const sono_decoding *first = &s->groups[0];
    SONO_TRY(sono_stage_need_channels(stage, "put it before beamform", err));
    if (!sono_format_holds(in, SONO_SIGNAL))
        return sono_stage_refuse_input(stage, "it needs RF or IQ; take the envelope after it", err);
    SONO_TRY(sono_decode_setup_create(&d->setup, in, d->regularization, err));
    SONO_TRY(sono_format_of_channels(out, sono_dtype_is_complex(in->dtype) ? SONO_C64 : SONO_F32,
                                     s->n_elements, s->n_channels, in->n_samples, err));
    out->center = in->center;
    out->n_wavelengths = in->n_wavelengths;
    if (first->delays_samples) {
        SONO_TRY(sono_fft_check(sono_stage_graph_target(stage), err));
        sono_stage_note(stage,
                        "recovers %zu elements from %zu transmits, frequency by frequency: FFTs of "
                        "%zu, regularization %.3g",
                        s->n_elements, in->acquisition->n_transmits, first->fft_length,
                        first->regularization);
    } else {
        sono_stage_note(stage, "recovers %zu elements from %zu transmits, by one real matrix",
                        s->n_elements, in->acquisition->n_transmits);
    }
    for (const sono_decoding *p = first; p < first + s->n_groups; p++)
        sono_stage_declare_held(stage, p->n_transmits * (2 * p->n_elements * sizeof(double) +
                                                         p->n_channels * sizeof *p->trace_of));
    cJSON *json = cJSON_Duplicate(in->acquisition->json, true);
    sono_status status =
        json ? describe_output(json, s, in->acquisition, err) : sono_fail_memory(err);
    if (status == SONO_OK)
        status = sono_format_attach(&d->acquisition, out, json, err);
    cJSON_Delete(json);
    return status;
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    const decode *d = state;
    const sono_target *target = sono_stage_plan(stage)->target;
    size_t bytes = 0;
    (void)err;
    for (size_t g = 0; g < d->setup.n_groups; g++)
        bytes += sono_decoder_bytes(&d->setup.groups[g], target);
    sono_stage_declare_memory(stage, sono_target_space(target), bytes);
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    decode *d = state;
    for (size_t g = 0; g < d->setup.n_groups; g++)
        SONO_TRY(sono_decoder_create(&d->decoders[g], &d->setup.groups[g],
                                     sono_stage_plan(stage)->target, err));
    return SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const decode *d = state;
    (void)stage;
    for (size_t g = 0; g < d->setup.n_groups; g++)
        SONO_TRY(sono_decoder_run(d->decoders[g], work->out.data, work->in.data, work->in.n_frames,
                                  work->stream, err));
    return SONO_OK;
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    const decode *d = state;
    for (size_t g = 0; g < d->setup.n_groups; g++) {
        sono_decoding problem = d->setup.groups[g];
        problem.dtype = query->in.format->dtype;
        /* The inverse amplifies float32's rounding as it does any noise. */
        if (problem.regularization > 0)
            query->tolerance_db =
                fmax(query->tolerance_db, ceil(-130 - 20 * log10(problem.regularization)));
        SONO_TRY(sono_decode_ref(query->values, query->indices, query->n_values, query->in.data,
                                 &problem, sono_stage_threads(stage), err));
    }
    return SONO_OK;
}

static void release(void *state)
{
    decode *d = state;
    for (size_t g = 0; g < d->setup.n_groups; g++)
        sono_decoder_destroy(&d->decoders[g]);
    sono_decode_setup_destroy(&d->setup);
    sono_acquisition_destroy(&d->acquisition);
}

/* It does not take groups of transmits: every element's echoes need all of them. */
const sono_stage_class sono_stage_decode = {
    .name = "decode",
    .help = "Recovers the full matrix of single elements from coded transmits: Hadamard, or any "
            "amplitudes and delays (REFoCUS)\n"
            "It gives single_element transmits of amplitude 1. If no element's delay changes "
            "between transmits, as in Hadamard and S-matrix codes, it applies one real matrix, "
            "and t0_s then counts from each element's own firing.\n\n"
            "Otherwise it applies a complex matrix at each frequency. That needs KISS FFT or "
            "cuFFT, and 4 bytes x transmits x elements for each sample of RF, or twice that for "
            "IQ. All transmits then get the input's earliest t0_s, if some record starts then. "
            "Delays act on the Nyquist zone of center_frequency_hz.",
    .state_bytes = sizeof(decode),
    .options = options,
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .process = process,
    .reference = reference,
    .release = release,
};
