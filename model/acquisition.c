/* What follows from an acquisition. */
#include "model/acquisition.h"

#include "model/json/advice.h"

sono_status sono_acquisition_need_geometry(const sono_acquisition *a, sono_error *err)
{
    const char *key = isnan(a->sound_speed_m_per_s)  ? "sound_speed_m_per_s"
                      : !a->probe.n_elements         ? "probe"
                      : a->wave == SONO_WAVE_UNKNOWN ? "transmits"
                      : a->wave == SONO_WAVE_DELAYS && isnan(sono_acquisition_wavelength_m(a))
                          ? "center_frequency_hz"
                      : isnan(a->transmits[0].t0_s) ? "t0_s"
                                                    : NULL;
    return key ? sono_acquisition_missing(err, a->json, key, false) : SONO_OK;
}

sono_status sono_acquisition_need_frequency(const sono_acquisition *a, sono_error *err)
{
    return isnan(a->center_frequency_hz)
               ? sono_acquisition_missing(err, a->json, "center_frequency_hz", false)
               : SONO_OK;
}

double sono_acquisition_wavelength_m(const sono_acquisition *a)
{
    double frequency_hz = a->center_frequency_hz;
    if (isnan(frequency_hz) && a->demodulation_frequency_hz > 0)
        frequency_hz = a->demodulation_frequency_hz;
    return a->sound_speed_m_per_s / frequency_hz;
}

/* Whether each two transmitting elements have one trace between them, in one direction only. */
static bool is_half_matrix(const int32_t *trace_of, const sono_acquisition *a)
{
    if (!a->has_pairs || a->wave != SONO_WAVE_SINGLE_ELEMENT)
        return false;
    size_t n = a->probe.n_elements;
    for (size_t i = 0; i < a->n_transmits; i++)
        for (size_t j = 0; j < i; j++)
            if ((trace_of[i * n + a->transmits[j].element] < 0) ==
                (trace_of[j * n + a->transmits[i].element] < 0))
                return false;
    return true;
}

sono_status sono_acquisition_map_traces(int32_t *trace_of, const sono_acquisition *a,
                                        sono_error *err)
{
    size_t n = a->probe.n_elements;
    for (size_t i = 0; i < a->n_transmits * n; i++)
        trace_of[i] = -1;
    for (size_t i = 0; i < a->n_traces; i++) {
        sono_pair pair = a->traces[i];
        if (pair.element == SONO_NO_ELEMENT)
            continue;
        if (trace_of[pair.transmit * n + pair.element] >= 0)
            return sono_refuse(
                err, a->has_pairs ? "acquisition.pairs" : "acquisition.channel_elements",
                "element %zu is listed twice for transmit %zu", pair.element, pair.transmit);
        trace_of[pair.transmit * n + pair.element] = (int32_t)i;
    }
    if (!is_half_matrix(trace_of, a))
        return SONO_OK;
    if (!sono_acquisition_has_one_polarity(a))
        return sono_refuse(err, "acquisition.transmits.apodization",
                           "a half matrix needs the same sign for every transmit");
    for (size_t i = 0; i < a->n_transmits; i++)
        for (size_t j = 0; j < i; j++) {
            if (a->transmits[i].t0_s != a->transmits[j].t0_s)
                return sono_refuse(err, "acquisition.t0_s",
                                   "a half matrix needs the same value for every transmit");
            int32_t *there = &trace_of[i * n + a->transmits[j].element];
            int32_t *back = &trace_of[j * n + a->transmits[i].element];
            *there = *back = SONO_MAX(*there, *back);
        }
    return SONO_OK;
}
