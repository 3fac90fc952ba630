#include "model/json/fitting_axes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text/append.h"
#include "model/acquisition.h"

static bool is_iq(const cJSON *json) { return sono_json_get(json, "demodulation_frequency_hz"); }

static bool fits(const cJSON *json, size_t n_transmits, size_t n_channels)
{
    sono_acquisition *a = NULL;
    sono_error ignored;
    /* Photoacoustic data fits any number of transmits, but seldom has more than one. */
    const bool is_fit = sono_acquisition_create(&a, json, n_transmits, n_channels, is_iq(json),
                                                &ignored) == SONO_OK &&
                        a->probe.n_elements && (a->wave != SONO_WAVE_NONE || n_transmits == 1);
    sono_acquisition_destroy(&a);
    return is_fit;
}

/* The longest of the axes that have no name yet holds the samples, and the others count frames or
 * hold I and Q. Returns false if they cannot. */
static bool name_the_rest(sono_fitting_axes *axes, const cJSON *json, sono_unnamed_array array)
{
    static const char *const counters[] = {"frame", "repeat", "wavelength"};
    size_t sample = array.rank, n_counters = 0;
    for (size_t i = 0; i < array.rank; i++)
        if (!axes->names[i] && (sample == array.rank || array.lengths[i] >= array.lengths[sample]))
            sample = i;
    if (sample == array.rank || array.lengths[sample] == 1)
        return false;
    axes->sample = sample;
    axes->names[sample] = "sample";
    axes->n_samples = array.lengths[sample];
    axes->n_frames = 1;
    bool is_complex = array.is_complex;
    for (size_t i = array.rank; i-- > 0;)
        if (!axes->names[i] && array.lengths[i] == 2 && !is_complex && is_iq(json)) {
            axes->names[i] = "iq";
            is_complex = true;
        }
    for (size_t i = 0; i < array.rank && n_counters < SONO_COUNT(counters); i++)
        if (!axes->names[i]) {
            axes->names[i] = counters[n_counters++];
            axes->n_frames *= array.lengths[i];
        }
    return is_complex == is_iq(json);
}

/* A full matrix has as many transmits as channels. Its channels then lie nearer to the samples. */
static bool is_likelier(const sono_fitting_axes *axes, const sono_fitting_axes *best)
{
    if (axes->n_samples != best->n_samples)
        return axes->n_samples > best->n_samples;
    return abs((int)axes->sample - (int)axes->channel) <
           abs((int)best->sample - (int)best->channel);
}

bool sono_acquisition_fit_axes(sono_fitting_axes *out, const cJSON *json, sono_unnamed_array array)
{
    *out = (sono_fitting_axes){0};
    const size_t absent = array.rank;
    for (size_t transmit = 0; transmit <= absent && array.rank <= SONO_MAX_AXES; transmit++)
        for (size_t channel = 0; channel < array.rank; channel++) {
            sono_fitting_axes axes = {.channel = channel};
            if (channel == transmit)
                continue;
            axes.names[channel] = "channel";
            if (transmit != absent)
                axes.names[transmit] = "transmit";
            if (name_the_rest(&axes, json, array) && is_likelier(&axes, out) &&
                fits(json, transmit == absent ? 1 : array.lengths[transmit],
                     array.lengths[channel]))
                *out = axes;
        }
    return out->n_samples;
}

void sono_acquisition_suggest_axes(sono_error *err, const cJSON *json, sono_unnamed_array array)
{
    sono_fitting_axes axes;
    /* An error about the key `axes` has advice of its own. */
    if (err->status != SONO_ERR_INPUT || strncmp(err->message, "axes:", 5) == 0 ||
        !sono_acquisition_fit_axes(&axes, json, array))
        return;
    char lengths[128] = "", names[128] = "", frames[48] = "";
    for (size_t i = 0; i < array.rank; i++) {
        SONO_APPEND(lengths, "%s%zu", i ? ", " : "", array.lengths[i]);
        SONO_APPEND(names, "%s\"%s\"", i ? ", " : "", axes.names[i]);
    }
    if (axes.n_frames > 1)
        snprintf(frames, sizeof frames, " as %zu frames,", axes.n_frames);
    err->message[strcspn(err->message, ";")] = '\0';
    SONO_APPEND(err->message, "; an array of [%s] would fit%s with \"axes\": [%s]", lengths, frames,
                names);
}
