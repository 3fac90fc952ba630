/* Where the elements are, and which way they face. */
#ifndef SONO_MODEL_PROBE_H
#define SONO_MODEL_PROBE_H

#include "base/error.h"
#include "model/strip.h"

struct cJSON;

typedef struct {
    size_t n_elements; /* 0 = not stated */
    sono_point *positions_m, *normals;
    sono_segment *strips; /* all zero unless has_strips */
    bool has_strips;
    bool *is_dead;
    double *delay_s, *gain; /* of each element, each way; 0 and 1 unless stated */
    double width_m;         /* NAN = not stated */
    double pitch_m;         /* between near neighbours; 0 for a single element */
    sono_box box;           /* of the elements' centres */
    bool has_normals;       /* they were stated, or follow from the probe's shape */
} sono_probe;

/* Reads a config's `acquisition.probe`. Destroy it after a failure too. */
sono_status sono_probe_parse(sono_probe *out, const struct cJSON *json, sono_error *err);
void sono_probe_destroy(sono_probe *probe);

/* Sets the box and the pitch from the elements' positions. */
void sono_probe_measure(sono_probe *probe);

/* Whether an extent of span_m along some direction means that the elements are at different
 * positions along it. */
static inline bool sono_probe_spreads(const sono_probe *probe, double span_m)
{
    return span_m > 0.5 * probe->pitch_m;
}

/* Whether it has strips that run in different directions, as a row-column probe does. */
static inline bool sono_probe_has_crossed_strips(const sono_probe *probe)
{
    for (size_t e = 1; e < probe->n_elements; e++)
        if (!sono_strips_are_parallel(&probe->strips[0], &probe->strips[e]))
            return true;
    return false;
}

/* One end of an element, for a side of -1 or 1. Both ends of a point are the point. */
static inline sono_point sono_element_end(const sono_probe *probe, size_t element, int side)
{
    const sono_segment *strip = &probe->strips[element];
    return sono_step(probe->positions_m[element], side * strip->half_length_m, strip->along);
}

#endif
