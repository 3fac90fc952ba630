/* pulse_inversion: adds each transmit to its inverted twin, which leaves the even harmonics. */
#include <stdio.h>
#include <stdlib.h>

#include "model/transmits/subset.h"
#include "stages/channels/traces.h"
#include "stages/list.h"

typedef struct {
    sono_trace_stage traces;
    int order;
} pulse_inversion;

enum { ADJACENT, HALVES };
static const char *const orders[] = {"adjacent", "halves", NULL};

static const sono_option options[] = {
    {SONO_OPTION(pulse_inversion, order), .choices = orders,
     .help = "adjacent: each transmit is followed by its twin; halves: the twins are the second "
             "half of the frame\n"
             "That is A, -A, B, -B or A, B, -A, -B, and the acquisition lists all four. With "
             "pairs, traces come in runs of one length, each followed by its twins."},
    {0},
};

/* A transmit's twin comes this many after it. */
static size_t twin_distance(const sono_acquisition *a, int order)
{
    return order == ADJACENT ? 1 : SONO_MAX(a->n_transmits / 2, 1);
}

static bool is_twin(size_t transmit, size_t distance) { return transmit / distance % 2; }

/* What was not stated, or is silent, is NAN in both or in neither. */
static bool differ(double a, double b, double tolerance)
{
    return isnan(a) != isnan(b) || fabs(a - b) > tolerance;
}

/* The key in which two transmits differ by more than rounding, or NULL. */
static const char *find_difference(const sono_acquisition *a, size_t first, size_t second)
{
    const double same_s = 1e-3 / a->sample_rate_hz, same_rad = 1e-6, same_m = 1e-7;
    const sono_transmit *t = &a->transmits[first], *u = &a->transmits[second];
    if (a->wave == SONO_WAVE_SINGLE_ELEMENT && t->element != u->element)
        return "transmits.elements";
    if (a->wave == SONO_WAVE_PLANE && differ(t->steer_rad, u->steer_rad, same_rad))
        return "transmits.steer_rad";
    if (a->wave == SONO_WAVE_PLANE && differ(t->elevation_rad, u->elevation_rad, same_rad))
        return "transmits.elevation_rad";
    if (a->wave == SONO_WAVE_POINT && sono_distance(t->source_m, u->source_m) > same_m)
        return "transmits.source_m";
    for (size_t e = 0; t->delays_s && e < a->probe.n_elements; e++)
        if (differ(t->delays_s[e], u->delays_s[e], same_s))
            return a->wave == SONO_WAVE_DELAYS ? "transmits.delays_s" : "transmits.apodization";
    size_t n_channels = a->has_pairs ? 0 : a->n_traces / a->n_transmits;
    for (size_t c = 0; c < n_channels; c++)
        if (a->traces[first * n_channels + c].element != a->traces[second * n_channels + c].element)
            return "channel_elements";
    return differ(t->t0_s, u->t0_s, same_s) ? "t0_s" : NULL;
}

/* The same for the first transmit that differs from its twin. */
static const char *find_mismatch(size_t *transmit, const sono_acquisition *a, int order)
{
    size_t distance = twin_distance(a, order);
    for (size_t t = 0; t < a->n_transmits; t++) {
        const char *key = is_twin(t, distance) ? NULL : find_difference(a, t, t + distance);
        *transmit = t;
        if (key)
            return key;
    }
    return NULL;
}

static sono_status check_twins(const sono_acquisition *a, int order, sono_error *err)
{
    if (a->n_transmits % 2)
        return sono_refuse(err, "input", "a frame has %zu transmit%s, so not each has a twin",
                           a->n_transmits, a->n_transmits == 1 ? "" : "s");
    size_t t = 0, ignored;
    const char *key = find_mismatch(&t, a, order);
    if (!key)
        return SONO_OK;
    char hint[64] = "";
    if (!find_mismatch(&ignored, a, !order))
        snprintf(hint, sizeof hint, "; \"%s\" would fit", orders[!order]);
    return sono_refuse(err, "order",
                       "\"%s\" makes twins of transmits %zu and %zu, which differ in "
                       "acquisition.%s%s",
                       orders[order], t, t + twin_distance(a, order), key, hint);
}

static bool are_twins(sono_pair first, sono_pair second, size_t distance)
{
    return !is_twin(first.transmit, distance) && second.transmit == first.transmit + distance &&
           second.element == first.element;
}

/* A trace's twin comes this many after it, in runs of that length. */
static sono_status find_twin_traces(size_t *out, const sono_acquisition *a, size_t distance,
                                    sono_error *err)
{
    const sono_pair *traces = a->traces;
    size_t n = 1;
    while (n < a->n_traces && !are_twins(traces[0], traces[n], distance))
        n++;
    for (size_t i = 0; i < a->n_traces; i++)
        if (!is_twin(i, n) &&
            (i + n >= a->n_traces || !are_twins(traces[i], traces[i + n], distance)))
            return sono_refuse(err, "acquisition.pairs",
                               "trace %zu is not followed by its twin as the others are; list "
                               "runs of one length, each followed by its twins in the same order",
                               i);
    *out = n;
    return SONO_OK;
}

static void drop_twin_pairs(cJSON *pairs, const sono_acquisition *a, size_t distance)
{
    const sono_pair *trace = a->traces;
    for (cJSON *item = pairs->child, *next; item; item = next, trace++) {
        size_t t = trace->transmit, kept = t - t / distance / 2 * distance;
        next = item->next;
        if (is_twin(t, distance))
            cJSON_Delete(cJSON_DetachItemViaPointer(pairs, item));
        else
            cJSON_SetNumberHelper(item->child, (double)kept);
    }
}

/* The acquisition of the first of each two twins. The caller deletes *out, after a failure too. */
static sono_status drop_twins(cJSON **out, const sono_acquisition *a, size_t distance,
                              sono_error *err)
{
    size_t n = a->n_transmits / 2, *kept = calloc(n + 1, sizeof *kept);
    if (!kept)
        return sono_fail_memory(err);
    for (size_t i = 0; i < n; i++)
        kept[i] = i + i / distance * distance;
    sono_status status = sono_acquisition_subset(out, a, kept, n, err);
    free(kept);
    if (status == SONO_OK && a->has_pairs)
        drop_twin_pairs(sono_json_get(*out, "pairs"), a, distance);
    return status;
}

/* The even harmonics have the same sign whichever twin was sent first, so beamform must not invert
 * the sum. A code stays as it is. */
static void drop_signs(cJSON *row)
{
    bool has_positive = false;
    for (const cJSON *item = row->child; item; item = item->next)
        has_positive |= item->valuedouble > 0;
    for (cJSON *item = row->child; item && !has_positive; item = item->next)
        cJSON_SetNumberHelper(item, fabs(item->valuedouble));
}

static void drop_all_signs(cJSON *acquisition, sono_wave wave)
{
    cJSON *transmits = sono_json_get(acquisition, "transmits");
    cJSON *table = sono_json_get(transmits, "apodization");
    if (wave == SONO_WAVE_SINGLE_ELEMENT)
        cJSON_DeleteItemFromObjectCaseSensitive(transmits, "apodization");
    else if (table && !cJSON_IsArray(table->child))
        drop_signs(table);
    else
        for (cJSON *row = table ? table->child : NULL; row; row = row->next)
            drop_signs(row);
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    pulse_inversion *p = state;
    const sono_acquisition *a = in->acquisition;
    SONO_TRY(sono_trace_stage_configure(stage, &p->traces, in, out, err));
    SONO_TRY(check_twins(a, p->order, err));
    size_t distance = twin_distance(a, p->order);
    p->traces.problem.operation = SONO_TRACES_PAIR;
    p->traces.problem.twin_traces = distance * in->n_channels;
    if (a->has_pairs)
        SONO_TRY(find_twin_traces(&p->traces.problem.twin_traces, a, distance, err));
    p->traces.problem.n_traces /= 2;
    /* Only pairs can come in an odd number of rows. */
    if (in->n_transmits % 2)
        out->n_channels /= 2;
    else
        sono_format_stack(out, SONO_TRANSMIT, in->n_transmits / 2);
    if (in->center != SONO_CENTER_CHOSEN)
        out->center = SONO_CENTER_REMOVED;

    cJSON *json = NULL;
    sono_status status = drop_twins(&json, a, distance, err);
    if (status == SONO_OK) {
        drop_all_signs(json, a->wave);
        status = sono_format_attach(&p->traces.acquisition, out, json, err);
    }
    cJSON_Delete(json);
    return status;
}

/* It does not take groups: those after it would have to be half the size of those before it. */
const sono_stage_class sono_stage_pulse_inversion = {
    .name = "pulse_inversion",
    .help = "Adds each transmit to its inverted twin, which leaves the second harmonic\n"
            "It halves the number of transmits, and adds integers exactly. Twins must have the "
            "same wave, aperture, channels and t0_s.",
    .state_bytes = sizeof(pulse_inversion),
    .options = options,
    .configure = configure,
    SONO_TRACE_STAGE,
};
