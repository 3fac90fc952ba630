/* What follows from an acquisition. */
#include "model/acquisition.h"

#include <math.h>
#include <stdlib.h>

static sono_status missing(const char *key, sono_error *err)
{
    return sono_refuse(err, key, "missing; give it in the source's acquisition");
}

sono_status sono_acquisition_need_geometry(const sono_acquisition *a, sono_error *err)
{
    if (isnan(a->sound_speed_m_per_s))
        return missing("acquisition.sound_speed_m_per_s", err);
    if (!a->probe.n_elements)
        return missing("acquisition.probe", err);
    if (a->wave == SONO_WAVE_UNKNOWN)
        return missing("acquisition.transmits", err);
    return isnan(a->transmits[0].t0_s) ? missing("acquisition.t0_s", err) : SONO_OK;
}

sono_status sono_acquisition_need_frequency(const sono_acquisition *a, sono_error *err)
{
    return isnan(a->center_frequency_hz) ? missing("acquisition.center_frequency_hz", err)
                                         : SONO_OK;
}

sono_point sono_transmit_direction(const sono_transmit *t)
{
    return (sono_point){sin(t->steer_rad) * cos(t->elevation_rad), sin(t->elevation_rad),
                        cos(t->steer_rad) * cos(t->elevation_rad)};
}

double sono_acquisition_time_shift_s(const sono_acquisition *a, size_t t)
{
    if (a->wave != SONO_WAVE_PLANE || !a->time_from_first_firing)
        return 0;
    sono_point u = sono_transmit_direction(&a->transmits[t]);
    double first_m = INFINITY;
    for (size_t e = 0; e < a->probe.n_elements; e++) {
        sono_point p = a->probe.positions_m[e];
        first_m = fmin(first_m, u.x * p.x + u.y * p.y + u.z * p.z);
    }
    return -first_m / a->sound_speed_m_per_s;
}

sono_extent sono_probe_extent(const sono_probe *probe)
{
    const sono_point *p = probe->positions_m;
    sono_extent box = {p[0], p[0], 0};
    double least_step_m = INFINITY;
    for (size_t e = 1; e < probe->n_elements; e++) {
        box.low_m = (sono_point){fmin(box.low_m.x, p[e].x), fmin(box.low_m.y, p[e].y),
                                 fmin(box.low_m.z, p[e].z)};
        box.high_m = (sono_point){fmax(box.high_m.x, p[e].x), fmax(box.high_m.y, p[e].y),
                                  fmax(box.high_m.z, p[e].z)};
    }
    /* From one element to its nearest neighbour, so that the order of the list does not matter. */
    for (size_t e = 1; e < probe->n_elements; e++) {
        double step_m = hypot(hypot(p[e].x - p[0].x, p[e].y - p[0].y), p[e].z - p[0].z);
        if (step_m > 0)
            least_step_m = fmin(least_step_m, step_m);
    }
    box.pitch_m = isinf(least_step_m) ? 0 : least_step_m;
    return box;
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
        if (trace_of[pair.transmit * n + pair.element] >= 0)
            return sono_refuse(err, "acquisition.pairs", "[%zu, %zu] is listed twice",
                               pair.transmit, pair.element);
        trace_of[pair.transmit * n + pair.element] = (int32_t)i;
    }
    if (!is_half_matrix(trace_of, a))
        return SONO_OK;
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
