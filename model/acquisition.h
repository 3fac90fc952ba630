/* How channel data was taken. Sample n of a trace holds the echo whose flight time is
 * t0_s + n / sample_rate_hz; docs/physics.md defines flight time. */
#ifndef SONO_MODEL_ACQUISITION_H
#define SONO_MODEL_ACQUISITION_H

#include "base/error.h"
#include "model/grid.h"

struct cJSON;

typedef enum { SONO_WAVE_UNKNOWN, SONO_WAVE_SINGLE_ELEMENT, SONO_WAVE_PLANE } sono_wave;

typedef struct {
    size_t n_elements; /* 0 = not stated */
    sono_point *positions_m, *normals;
    double width_m; /* NAN = not stated */
} sono_probe;

typedef struct {
    double t0_s;                     /* NAN = not stated */
    size_t element;                  /* single_element */
    double steer_rad, elevation_rad; /* plane */
} sono_transmit;

typedef struct {
    size_t transmit, element;
} sono_pair;

/* A quantity that nobody stated is NAN; only the sample rate is always there. */
typedef struct {
    double sample_rate_hz, center_frequency_hz, sound_speed_m_per_s, frame_rate_hz;
    double demodulation_frequency_hz; /* stated whenever the samples are complex */
    bool phase_from_flight_time;      /* iq_phase_zero; otherwise from the first sample */
    sono_probe probe;
    sono_wave wave;
    bool time_from_first_firing; /* transmits.time_zero; otherwise from the origin */
    size_t n_transmits;
    sono_transmit *transmits;
    size_t n_traces;
    sono_pair *traces; /* what each trace of a frame holds */
    bool has_pairs;    /* false: trace t * n_elements + e is transmit t on element e */

    struct cJSON *json; /* the same, in a config's words */
} sono_acquisition;

/* Reads a config's `acquisition` for frames of n_rows x n_channels traces. With both 0, as for a
 * simulator, the acquisition itself says how many there are. */
sono_status sono_acquisition_create(sono_acquisition **out, const struct cJSON *json, size_t n_rows,
                                    size_t n_channels, bool is_complex, sono_error *err);
void sono_acquisition_destroy(sono_acquisition **acquisition);

/* Each fails, naming the key, if it was not stated. Geometry is the sound speed, t0_s, the probe
 * and the transmits. */
sono_status sono_acquisition_need_geometry(const sono_acquisition *a, sono_error *err);
sono_status sono_acquisition_need_frequency(const sono_acquisition *a, sono_error *err);

/* The box that holds the elements' centres, and their spacing: 0 for a single element. */
typedef struct {
    sono_point low_m, high_m;
    double pitch_m;
} sono_extent;

sono_extent sono_probe_extent(const sono_probe *probe);

/* The way a plane wave goes, as a unit vector. */
sono_point sono_transmit_direction(const sono_transmit *t);

/* What to add to a flight time counted from the origin, to count it from transmit t's own zero. */
double sono_acquisition_time_shift_s(const sono_acquisition *a, size_t t);

/* Fills trace_of[transmit][element] with the trace that holds each pair, or -1. A half matrix
 * stands for the full one: both directions of a pair name the same trace. */
sono_status sono_acquisition_map_traces(int32_t *trace_of, const sono_acquisition *a,
                                        sono_error *err);

#endif
