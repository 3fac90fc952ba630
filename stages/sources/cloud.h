/* simulate's scatterers, and the clouds that stand for many of them: tissue, or blood in a vessel.
 */
#ifndef SONO_STAGES_SOURCES_CLOUD_H
#define SONO_STAGES_SOURCES_CLOUD_H

#include <math.h>

#include "base/options.h"
#include "model/acquisition.h"

typedef struct {
    double position_m[3], velocity_m_per_s[3], amplitude;

    /* In a cloud it also runs along a path from that position, and starts again at its end. */
    double path_m[3], first_lap, laps_per_s;
} sono_scatterer;

static inline sono_point sono_scatterer_at(const sono_scatterer *s, double time_s)
{
    const double *x = s->position_m, *v = s->velocity_m_per_s, *path = s->path_m;
    double laps = s->first_lap + s->laps_per_s * time_s, along = laps - floor(laps);
    return (sono_point){x[0] + v[0] * time_s + path[0] * along,
                        x[1] + v[1] * time_s + path[1] * along,
                        x[2] + v[2] * time_s + path[2] * along};
}

/* Reads a `velocity_m_per_s`, or leaves `out` alone if json is NULL. */
sono_status sono_scatterer_read_velocity(double out[3], const cJSON *json,
                                         const sono_acquisition *a, sono_error *err);

extern const sono_option sono_cloud_options[];

/* Adds the scatterers of a list of clouds to *points, which it reallocates. The same list always
 * gives the same ones. */
sono_status sono_clouds_read(sono_scatterer **points, size_t *n_points, const cJSON *clouds,
                             const sono_acquisition *a, sono_error *err);

#endif
