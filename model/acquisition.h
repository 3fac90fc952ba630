/* How channel data was taken. Sample n of a trace holds the echo whose flight time is
 * t0_s + n / sample_rate_hz; docs/reference/time-zero.md defines flight time. */
#ifndef SONO_MODEL_ACQUISITION_H
#define SONO_MODEL_ACQUISITION_H

#include "model/leg.h"
#include "model/probe.h"

/* transmits.type */
typedef enum {
    SONO_WAVE_UNKNOWN,
    SONO_WAVE_SINGLE_ELEMENT,
    SONO_WAVE_PLANE,
    SONO_WAVE_POINT,
    SONO_WAVE_DELAYS,
    SONO_WAVE_NONE,
    SONO_WAVE_PULSE_ECHO, /* one transmit, whose channels are the positions of a single element */
} sono_wave;

/* The signs of the apodization of the elements that send a transmit. */
typedef enum { SONO_POLARITY_POSITIVE, SONO_POLARITY_NEGATIVE, SONO_POLARITY_MIXED } sono_polarity;

typedef struct {
    double t0_s;    /* NAN = not stated */
    size_t element; /* single_element */

    double sound_speed_m_per_s; /* on its way to a pixel; 0 = the medium's */

    /* [element]: when it fires, on any clock but for `delays`; NAN if it is silent. NULL if all of
     * them send a plane or a point, and for the kinds that have no aperture. */
    double *delays_s;

    /* [element]: the signed amplitude that it fires with. NULL if none was stated. */
    double *apodization;
    sono_polarity polarity;

    /* The wavefront, however the config described it. These are valid once the geometry has been
     * stated. */
    sono_leg_kind front;
    double steer_rad, elevation_rad; /* of a plane */
    sono_point source_m;             /* the element, the virtual source or the focus */
    double passage_s;                /* the flight time at source_m, or for a plane at the origin */
    sono_segment strip; /* of the strips that send, if they are parallel: source_m is then a line */
} sono_transmit;

/* The range of optical_wavelengths_m: from X-rays to microwaves, which heat tissue too. */
#define SONO_LEAST_LIGHT_M 1e-12
#define SONO_MOST_LIGHT_M 1.0

#define SONO_NO_ELEMENT SIZE_MAX

typedef struct {
    size_t transmit, element; /* SONO_NO_ELEMENT on a channel that is not used */
} sono_pair;

/* A quantity that nobody stated is NAN; only the sample rate is always there. */
typedef struct {
    double sample_rate_hz, center_frequency_hz, sound_speed_m_per_s, frame_rate_hz;
    double demodulation_frequency_hz; /* stated whenever the samples are complex */
    double lens_delay_s;              /* in the lens, out and back; t0_s has it taken off already */
    bool phase_from_flight_time;      /* iq_phase_zero; otherwise from the first sample */
    bool from_first_firing;           /* transmits.time_zero */
    bool has_field_of_view;
    sono_box field_of_view_m; /* what the default grid is to cover */
    sono_probe probe;
    sono_wave wave;
    size_t n_transmits;
    sono_transmit *transmits;
    size_t n_traces;
    sono_pair *traces; /* what each trace of a frame holds */
    bool has_pairs;    /* false: a frame's rows are its transmits */
    bool is_dense;     /* trace t * n_elements + e is transmit t on element e */

    struct cJSON *json; /* the same acquisition, as a config would give it */
} sono_acquisition;

/* Reads a config's `acquisition` for frames of n_rows x n_channels traces. With both 0, as for a
 * simulator, the acquisition itself says how many there are. */
sono_status sono_acquisition_create(sono_acquisition **out, const struct cJSON *json, size_t n_rows,
                                    size_t n_channels, bool is_complex, sono_error *err);
void sono_acquisition_destroy(sono_acquisition **acquisition);

/* Each fails, naming the key, if something was not stated. The geometry is the sound speed, t0_s,
 * the probe and the transmits. For `delays` it includes the frequency, which sets how closely a
 * wave must fit them. */
sono_status sono_acquisition_need_geometry(const sono_acquisition *a, sono_error *err);
sono_status sono_acquisition_need_frequency(const sono_acquisition *a, sono_error *err);

/* NAN if the acquisition states no frequency. */
double sono_acquisition_wavelength_m(const sono_acquisition *a);

/* Whether t0_s differs between transmits. */
static inline bool sono_acquisition_t0_varies(const sono_acquisition *a)
{
    for (size_t t = 1; t < a->n_transmits; t++)
        if (a->transmits[t].t0_s != a->transmits[0].t0_s)
            return true;
    return false;
}

static inline double sono_transmit_speed(const sono_transmit *t, const sono_acquisition *a)
{
    return t->sound_speed_m_per_s > 0 ? t->sound_speed_m_per_s : a->sound_speed_m_per_s;
}

/* The way a plane wave goes, as a unit vector. */
sono_point sono_transmit_direction(const sono_transmit *t);

static inline bool sono_transmit_uses(const sono_transmit *t, size_t element)
{
    return !t->delays_s || !isnan(t->delays_s[element]);
}

/* The signed amplitude with which an element fires in a transmit; 0 if it is silent. */
static inline double sono_acquisition_amplitude(const sono_acquisition *a, size_t transmit,
                                                size_t element)
{
    const sono_transmit *t = &a->transmits[transmit];
    bool sends = a->wave == SONO_WAVE_SINGLE_ELEMENT ? element == t->element
                                                     : sono_transmit_uses(t, element);
    return !sends ? 0 : t->apodization ? t->apodization[element] : 1;
}

/* The first transmit whose elements fire with both signs, or n_transmits if there is none. */
static inline size_t sono_acquisition_find_mixed_signs(const sono_acquisition *a)
{
    size_t t = 0;
    while (t < a->n_transmits && a->transmits[t].polarity != SONO_POLARITY_MIXED)
        t++;
    return t;
}

/* Whether every transmit has the polarity of the first. */
static inline bool sono_acquisition_has_one_polarity(const sono_acquisition *a)
{
    for (size_t t = 1; t < a->n_transmits; t++)
        if (a->transmits[t].polarity != a->transmits[0].polarity)
            return false;
    return true;
}

/* Whether a transmit's trace on an element is left out, because that element or the one that sent
 * it is dead. */
static inline bool sono_acquisition_is_dead(const sono_acquisition *a, size_t transmit,
                                            size_t element)
{
    const sono_transmit *t = &a->transmits[transmit];
    return a->probe.is_dead[element] ||
           (t->front == SONO_LEG_ELEMENT && a->probe.is_dead[t->element]);
}

/* Fills trace_of[transmit][element] with the trace that holds each pair, or -1. In a half matrix,
 * both directions of a pair map to the same trace. The traces of dead elements are included. */
sono_status sono_acquisition_map_traces(int32_t *trace_of, const sono_acquisition *a,
                                        sono_error *err);

#endif
