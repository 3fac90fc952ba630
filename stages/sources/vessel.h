/* simulate's vessels: branching trees, through which microbubbles pass one by one. */
#ifndef SONO_STAGES_SOURCES_VESSEL_H
#define SONO_STAGES_SOURCES_VESSEL_H

#include "base/options.h"
#include "model/acquisition.h"

typedef struct sono_vessel sono_vessel;

typedef struct {
    sono_vessel *list;
    size_t n_vessels;
    size_t n_bubbles; /* the most that can be in them at once */
    sono_box box_m;   /* that they stay in */
} sono_vessels;

extern const sono_option sono_vessel_options[];

/* `json` is a list, or NULL. Destroy *out after a failure too. */
sono_status sono_vessels_create(sono_vessels *out, const cJSON *json, uint64_t seed,
                                const sono_acquisition *a, sono_error *err);
void sono_vessels_destroy(sono_vessels *vessels);

/* Fills n_bubbles places and amplitudes. Those that no bubble has at this time get amplitude 0. */
void sono_vessels_place(sono_point *at_m, double *amplitudes, const sono_vessels *vessels,
                        double time_s);

#endif
